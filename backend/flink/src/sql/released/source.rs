//! `source`: one table, and one view with every field. Nothing counts the records that it drops.

use std::collections::BTreeSet;

use indexmap::IndexMap;
use weir_model::{
    access_log::IMPLICIT_FIELDS,
    problem::Problem,
    time::INSTANTS,
    topology::{Field, Node, Operator, Source, Topology},
    value::{Column, Type},
};

use super::{Rows, Step, column};
use crate::sql::{
    clock,
    expression::Writer,
    order::Order,
    source::{PLACE, arrival, formats, values},
    tasks::IDLE_TIMEOUT,
    text,
};

/// The implicit fields of an access log that a topology never names. They are in no view.
pub fn unnamed_fields(topology: &Topology) -> Vec<&'static str> {
    let nodes = serde_json::to_string(&topology.nodes).unwrap_or_default().replace(r"\n", " ");
    let is_named = |name: &str| nodes.split(|c: char| !c.is_alphanumeric() && c != '_').any(|word| word == name);
    IMPLICIT_FIELDS.into_iter().filter(|name| !is_named(name)).collect()
}

/// The windows and `dedup`s that are the first to take a source's rows.
fn first_readers<'a>(topology: &'a Topology, source: &'a str) -> Vec<&'a Operator> {
    let (mut found, mut seen, mut open) = (Vec::new(), BTreeSet::new(), vec![source]);
    while let Some(id) = open.pop() {
        let reads = |node: &&Node| node.wiring.input.iter().any(|port| port.split('.').next() == Some(id));
        for node in topology.nodes.iter().filter(reads).filter(|node| seen.insert(node.id())) {
            match node.operator {
                Operator::Dedup(_) | Operator::Window(_) => found.push(&node.operator),
                _ => open.push(node.id()),
            }
        }
    }
    found
}

impl Step<'_> {
    pub(super) fn source(&mut self, options: &Source) -> Result<Rows, Problem> {
        let declared = |Column { name, kind }: &Column| {
            (name.clone(), options.fields.get(name).cloned().unwrap_or(Field::from(*kind)))
        };
        let mut fields: formats::Fields = self.shape.columns.iter().map(declared).collect();
        if options.fields.is_empty() {
            let named = IMPLICIT_FIELDS.into_iter().filter(|name| !unnamed_fields(self.topology).contains(name));
            fields.extend(named.map(|name| (name.to_owned(), Type::String.into())));
        }
        let (layout, mut values) = (formats::layout(options, fields)?, IndexMap::new());
        for ((name, field), text) in layout.fields.iter().zip(&layout.texts) {
            values.insert(name.as_str(), values::of_field(self.clock, options, (name, field), &**text)?);
        }
        let time = options.event_time.as_ref().map_or(Ok(arrival()), |sql| {
            let expression = self.compiled(sql, &self.shape.columns)?;
            Writer { column: &|at| values[at].clone(), clock: self.clock }.sql(expression.tree())
        })?;
        let (time, arrival) = (format!("COALESCE({time}, {})", INSTANTS.start() - 1), arrival());
        let instant = self.clock.instant_of_row_time("`weir$time`");
        let is_sound = format!("{instant} BETWEEN {} AND {arrival} + {}", INSTANTS.start(), options.max_future.0);
        let readers = first_readers(self.topology, self.id);
        let dedups = readers.iter().filter(|reader| matches!(reader, Operator::Dedup(_))).count();
        let dedup_lag = if dedups > 0 && dedups == readers.len() { options.lag.0 } else { 0 };
        let watermark = text::plus(&format!("LEAST({instant}, {arrival})"), dedup_lag - options.lag.0 - 1);
        let watermark = self.clock.row_time_of(&format!("(CASE WHEN {is_sound} THEN {watermark} END)"));

        let (mut columns, mut unseen) = (layout.columns.clone(), vec!["`weir$time` AS row_time".to_owned()]);
        let mut order = Order::Unknown;
        if dedups > 0 {
            let partition = text::plus("CAST(`weir$partition` AS BIGINT)", (self.number as i64) << 32);
            unseen.extend([format!("{partition} AS read_from"), "`weir$offset` AS read_at".to_owned()]);
            order = Order::of_source(options.lag.0);
        }
        columns.extend(PLACE.map(str::to_owned));
        columns.push(format!("`weir$time` AS CAST({} AS TIMESTAMP(3))", self.clock.row_time_of(&time)));
        columns.push(format!("WATERMARK FOR `weir$time` AS CAST({watermark} AS TIMESTAMP(3))"));
        let idle_after = format!("{}ms", options.idle_after.0.max(1));
        let mut settings: Vec<_> = layout.options.iter().map(|(name, value)| (*name, value.as_str())).collect();
        settings.push((IDLE_TIMEOUT, &idle_after));
        let table = self.table("topic", (options.stream.as_ref(), options.connection.as_ref()), columns, &settings);
        self.probe("TableSourceScan", format!(" {},", table.name)).ahead += dedup_lag;

        values.entry("event_date").or_insert_with(|| clock::date(&instant));
        values.entry("event_time").or_insert(instant);
        let columns = values.iter().map(|(name, value)| format!("{value} AS {}", column(name)));
        let query = text::select(columns.chain(unseen), &table.name);
        self.script.add_table(table);
        let conditions = Vec::from_iter(layout.condition.iter().cloned().chain([is_sound]));
        let view = self.view("", &format!("{query}\nWHERE {}", conditions.join("\n  AND ")));
        Ok(Rows { view, sources: [self.number].into(), order, ..Rows::default() })
    }
}
