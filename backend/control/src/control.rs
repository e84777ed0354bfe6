//! Builds the areas, each from those before it, and starts their background work.

use std::sync::Arc;

use weir_model::engine::{Engine, Remote, Toolkit};
use weir_plan::Planner;
use weir_store::Store;

use crate::{
    Config, Result, access::Access, alerts::Alerts, audit::AuditLog, catalog::Catalog, cluster::Cluster,
    connections::Connections, delivery::Delivery, deployments::Deployments, editor::Editor, engines::Engines,
    graph::Dependencies, hosting::Hosting, jobs::Jobs, key_partitions::StoredKeyPartitions, live::Live,
    local::LocalWork, logs::Logs, metrics::Metrics, recompute::Recomputer, reconciliation::Reconciliations,
    replay::Replays, resolver::Resolver, revisions::Saves, secrets::Secrets, streams::Streams, topologies::Topologies,
    variables::ProjectVariables,
};

/// The areas that pages and REST call.
#[derive(Clone)]
pub struct Control {
    pub config: Arc<Config>,
    pub audit: Arc<AuditLog>,
    pub saves: Arc<Saves>,
    pub variables: Arc<ProjectVariables>,
    pub cluster: Arc<Cluster>,
    pub live: Arc<Live>,
    pub metrics: Arc<Metrics>,
    pub dependencies: Arc<Dependencies>,
    pub access: Arc<Access>,
    pub streams: Arc<Streams>,
    pub delivery: Arc<Delivery>,
    pub connections: Arc<Connections>,
    pub topologies: Arc<Topologies>,
    pub editor: Arc<Editor>,
    pub deployments: Arc<Deployments>,
    pub alerts: Arc<Alerts>,
    pub replays: Arc<Replays>,
    pub reconciliations: Arc<Reconciliations>,
}

impl Control {
    /// Joins the installation and starts the background work.
    pub async fn start(
        config: Config,
        store: Store,
        planner: Arc<dyn Planner>,
        embedded: Arc<dyn Engine>,
        remote: Arc<dyn Remote>,
        toolkit: Arc<dyn Toolkit>,
    ) -> Result<Self> {
        let secrets = Arc::new(Secrets::load(&config)?);
        let config = Arc::new(config);
        let audit = AuditLog::new(&store);
        let saves = Saves::new(&store);
        let variables = ProjectVariables::new(&store);
        let engines = Engines::new(&embedded, &remote);
        let key_partitions = StoredKeyPartitions::new(&store);
        let cluster = Cluster::new(&config, &store, &audit);
        let live = Live::new(&config, &store, &cluster);

        let resolver = Resolver::new(&config, &store, &secrets);
        let catalog = Catalog::new(&store, &planner, &engines, &resolver);
        let logs = Logs::new(&config, &store, &live, &resolver, &catalog);
        let local = Arc::new(LocalWork::default());
        let metrics = Metrics::new(&config, &store, &cluster, &live, &catalog, &local);
        let dependencies = Dependencies::new(&store, &resolver, &catalog, &metrics);

        let jobs = Jobs::new(&config, &store, &toolkit, &key_partitions, &resolver, &catalog, &logs);
        let recomputer = Recomputer::new(&config, &store, &engines, &catalog, &logs, &jobs);
        let hosting = Hosting::new(
            &config,
            &store,
            &engines,
            &key_partitions,
            &resolver,
            &catalog,
            &local,
            &metrics,
            &jobs,
            &recomputer,
        );

        let access = Access::new(&config, &store, &secrets, &audit, &saves, &resolver);
        let streams = Streams::new(&config, &store, &audit, &catalog, &dependencies);
        let delivery = Delivery::new(
            &config,
            &store,
            &toolkit,
            &audit,
            &live,
            &key_partitions,
            &resolver,
            &catalog,
            &logs,
            &local,
            &dependencies,
        );
        let connections = Connections::new(&store, &secrets, &audit, &resolver, &dependencies, &delivery);
        let topologies = Topologies::new(
            &config,
            &store,
            &engines,
            &audit,
            &variables,
            &cluster,
            &live,
            &resolver,
            &catalog,
            &logs,
            &local,
            &dependencies,
        );
        let editor =
            Editor::new(&config, &store, &toolkit, &engines, &variables, &resolver, &logs, &streams, &topologies);
        let deployments = Deployments::new(
            &store,
            &engines,
            &audit,
            &live,
            &resolver,
            &catalog,
            &logs,
            &access,
            &delivery,
            &recomputer,
            &topologies,
            &editor,
        );
        let alerts =
            Alerts::new(&config, &store, &secrets, &audit, &live, &resolver, &catalog, &logs, &metrics, &dependencies);
        let replays = Replays::new(&store, &audit, &live, &resolver, &catalog, &logs, &jobs, &recomputer, &deployments);
        let reconciliations = Reconciliations::new(
            &config,
            &store,
            &toolkit,
            &audit,
            &live,
            &resolver,
            &catalog,
            &logs,
            &metrics,
            &jobs,
            &recomputer,
            &alerts,
            &replays,
        );

        cluster.join(&secrets.fingerprint).await?;
        weir_model::conceal::begin_concealing();
        hosting.start(&cluster);
        streams.start(&cluster);
        // This subscribes to other nodes' questions, so it must come before `live` starts to receive them.
        topologies.start();
        live.start();
        logs.start(&cluster);
        delivery.start(&cluster);
        replays.start(&cluster);
        reconciliations.start(&cluster);
        alerts.start(&cluster);
        metrics.start();
        Ok(Self {
            config,
            audit,
            saves,
            variables,
            cluster,
            live,
            metrics,
            dependencies,
            access,
            streams,
            delivery,
            connections,
            topologies,
            editor,
            deployments,
            alerts,
            replays,
            reconciliations,
        })
    }

    /// Waits until all work has stopped, and hands it to the other nodes.
    pub async fn shut_down(&self) {
        self.cluster.leave(self.metrics.save_history()).await;
    }
}
