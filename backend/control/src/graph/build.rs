//! From the saved documents to the graph.

use std::collections::HashMap;

use indexmap::IndexMap;
use weir_model::{
    alert::AlertRule,
    mapping::MappingView,
    reconciliation::Reconciliation,
    sample::{MappingSample, TopologySample},
};
use weir_store::topologies::Current;

use super::{
    Dependencies, Graph, Link, Thing, ThingId,
    ThingKind::{self, *},
    tables::fills_table_of,
};
use crate::{Caller, Result, engines::cluster_of, resolver::connection_names};

#[derive(Default)]
struct Builder {
    things: IndexMap<ThingId, Thing>,
    links: IndexMap<(ThingId, ThingId), Link>,
    needs: Vec<(ThingId, ThingId)>,
}

impl Dependencies {
    pub(crate) async fn whole_graph(&self) -> Result<Graph> {
        let (system, store, mut graph) = (Caller::system(), &self.store, Builder::default());
        let (connections, streams, infos, topologies, mappings, reconciliations, rules, channels, now) = tokio::try_join!(
            async { Ok(store.connections().await?) },
            async { Ok(store.streams().await?) },
            async { Ok(store.topologies().await?) },
            async { Ok(store.current_topologies().await?) },
            self.catalog.all_mappings(),
            async { Ok(store.reconciliations(None).await?) },
            async { Ok(store.alert_rules().await?) },
            self.resolver.unsealed_channels(),
            self.metrics.overview(&system),
        )?;
        connections.iter().for_each(|it| _ = graph.add(Connection.named(&it.name), &it.project));
        for stream in &streams {
            graph.add(Stream.named(&stream.name), &stream.project).status = stream.is_full().then(|| "full".to_owned());
        }
        for info in &infos {
            graph.add(Topology.named(&info.name), &info.project).status = Some(info.status.name().to_owned());
        }
        for channel in channels {
            graph.add(Channel.named(channel.name), "").project = channel.project;
        }
        let samples: HashMap<_, _> = now.topologies.iter().map(|it| (&it.name, it)).collect();
        for current in &topologies {
            let sample = samples.get(&current.topology.settings.name).filter(|_| current.is_deployed);
            graph.add_topology(current, sample.copied());
        }
        // A stopped topology still has its place in the streams that it reads.
        for (stream, reader) in streams.iter().flat_map(|it| it.readers.iter().map(move |reader| (it, reader))) {
            let topology = reader.strip_prefix("topology/");
            graph.needs.extend(topology.map(|name| (Topology.named(name), Stream.named(&stream.name))));
        }
        mappings.iter().for_each(|it| graph.add_mapping(it, now.mappings.iter().find(|sample| sample.name == it.name)));
        reconciliations.iter().for_each(|it| graph.add_reconciliation(&it.document, &mappings));
        rules.iter().for_each(|rule| graph.add_rule(rule));
        Ok(Graph {
            things: graph.things.into_values().collect(),
            links: graph.links.into_values().collect(),
            needs: graph.needs,
        })
    }
}

impl Builder {
    /// Adds a thing, unless it is there already. Then it keeps the project that it has.
    fn add(&mut self, id: ThingId, project: &str) -> &mut Thing {
        self.things.entry(id.clone()).or_insert(Thing { id, project: Some(project.to_owned()), status: None })
    }

    fn link(&mut self, from: &ThingId, to: &ThingId) -> &mut Link {
        let link = Link { from: from.clone(), to: to.clone(), rate: None, backlog: None };
        self.links.entry((from.clone(), to.clone())).or_insert(link)
    }

    /// Links `used` to `user`, and notes that `user` would break without it.
    fn serve(&mut self, used: ThingId, user: &ThingId) {
        self.link(&used, user);
        self.needs.push((user.clone(), used));
    }

    /// Adds a topic, a table or a built-in stream. Gives its id, and the id of what its users depend on: its
    /// connection, or the built-in stream itself.
    fn place(
        &mut self,
        kind: ThingKind,
        (connection, name): (Option<&str>, &str),
        project: &str,
    ) -> (ThingId, ThingId) {
        let Some(connection) = connection else {
            let stream = self.add(Stream.named(name), project).id.clone();
            return (stream.clone(), stream);
        };
        let place = self.add(kind.named(format!("{connection}/{name}")), project).id.clone();
        self.link(&Connection.named(connection), &place);
        (place, Connection.named(connection))
    }

    fn add_topology(&mut self, Current { topology, is_deployed, .. }: &Current, sample: Option<&TopologySample>) {
        let (id, project, mut used) = (Topology.named(&topology.settings.name), &topology.settings.project, Vec::new());
        let node = |id: &str| sample?.nodes.iter().find(|node| node.totals.id == id);
        for (source_id, source) in topology.sources() {
            let partitions =
                sample.map(|it| it.partitions.iter().filter(|partition| partition.totals.node == source_id));
            let backlog = partitions.map(|own| own.filter_map(|partition| partition.totals.backlog).sum());
            for stream in source.streams() {
                let (stream, holder) = self.place(Topic, (source.connection.as_deref(), stream), project);
                let link = self.link(&stream, &id);
                link.rate = link.rate.into_iter().chain(node(source_id).map(|it| it.rows_in_rate)).reduce(f64::max);
                link.backlog = link.backlog.max(backlog);
                used.push(holder);
            }
        }
        for (output_id, output) in topology.outputs() {
            let (stream, holder) = self.place(Topic, output.place(), project);
            let link = self.link(&id, &stream);
            link.rate = link.rate.into_iter().chain(node(output_id).map(|it| it.rows_out_rate)).reduce(|a, b| a + b);
            used.push(holder);
        }
        for name in topology.lookups().map(|(_, lookup)| lookup.connection.as_str()).chain(cluster_of(topology)) {
            self.link(&Connection.named(name), &id);
        }
        used.extend(connection_names(topology).into_iter().map(|name| Connection.named(name)));
        self.needs.extend(used.into_iter().filter(|_| *is_deployed).map(|used| (id.clone(), used)));
    }

    fn add_mapping(&mut self, view: &MappingView, sample: Option<&MappingSample>) {
        let (id, mapping, rate) = (Mapping.named(&view.name), &view.mapping, sample.map(|it| it.delivered_rate));
        self.add(id.clone(), &mapping.project).status = serde_json::json!(view.status).as_str().map(str::to_owned);
        let (stream, holder) = self.place(Topic, mapping.from.place(), &mapping.project);
        let link = self.link(&stream, &id);
        (link.rate, link.backlog) = (rate, Some(view.delivery.backlog));
        let (target, connection) = self.target_of(view);
        self.link(&id, &target).rate = rate;
        self.needs.extend([holder, connection].map(|used| (id.clone(), used)));
    }

    /// Adds a mapping's target. Anything but a topic, such as an index or a folder, is shown as a table.
    fn target_of(&mut self, MappingView { mapping, .. }: &MappingView) -> (ThingId, ThingId) {
        let kind = if serde_json::json!(mapping.to)["topic"].is_string() { Topic } else { Table };
        self.place(kind, (Some(&mapping.to.connection), mapping.to.place()), &mapping.project)
    }

    fn add_reconciliation(&mut self, document: &Reconciliation, mappings: &[MappingView]) {
        let id = self.add(ThingKind::Reconciliation.named(&document.name), &document.project).id.clone();
        for mapping in mappings.iter().filter(|it| fills_table_of(&it.mapping, document)) {
            let (table, _) = self.target_of(mapping);
            self.link(&table, &id);
        }
        for connection in document.connections() {
            self.serve(Connection.named(connection), &id);
        }
        for topology in document.topology.iter().chain(document.offline.recompute.iter().map(|it| &it.topology)) {
            self.serve(Topology.named(topology), &id);
        }
    }

    fn add_rule(&mut self, rule: &AlertRule) {
        let id = self.add(Rule.named(&rule.name), &rule.project).id.clone();
        rule.topology.iter().for_each(|name| self.serve(Topology.named(name), &id));
        rule.mapping.iter().for_each(|name| self.serve(Mapping.named(name), &id));
        for channel in rule.channels.iter().map(|name| Channel.named(name)) {
            self.link(&id, &channel);
            self.needs.push((id.clone(), channel));
        }
    }
}
