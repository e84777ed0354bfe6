//! What a stream's messages hold.

use weir_model::{
    engine::Engine,
    period::Period,
    topology::{Draft, Operator, Topology, Window},
    units::Size,
    value::Column,
};

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Schema {
    pub value: Vec<Column>,
    /// Empty if messages have no key.
    pub key: Vec<Column>,
    /// `None` if the columns are inferred from records.
    pub writer: Option<Writer>,
}

/// What is known of the topology that writes a stream.
#[derive(Debug, Clone, PartialEq)]
pub struct Writer {
    pub topology: String,
    /// Whether it may delete a result.
    pub changing: bool,
    /// The time windows whose results it writes.
    pub windows: Vec<Spacing>,
}

/// How one window's bounds follow those of the last.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Spacing {
    pub length: Period,
    pub slide: Period,
    pub step: Option<Period>,
}

impl Schema {
    /// That of the topology's output to this stream.
    pub fn of(engine: &dyn Engine, draft: &Draft, stream: &str, connection: Option<&str>) -> Option<Self> {
        let topology = &draft.topology;
        let (id, _) =
            topology.outputs().find(|(_, it)| it.stream == stream && it.connection.as_deref() == connection)?;
        let shape = engine.validate(draft).nodes.shift_remove(id)?;
        let windows = last_windows(topology, id).into_iter().filter_map(spacing).collect();
        let writer = Writer { topology: topology.settings.name.clone(), changing: shape.changing, windows };
        Some(Self { value: shape.columns, key: shape.key, writer: Some(writer) })
    }

    /// The members of the key that the value lacks.
    pub fn key_only(&self) -> impl Iterator<Item = &Column> {
        self.key.iter().filter(|member| self.value.iter().all(|column| column.name != member.name))
    }

    pub fn columns(&self) -> Vec<Column> {
        self.key_only().chain(&self.value).cloned().collect()
    }
}

/// The windows that lead to a node with no other window in between.
fn last_windows<'a>(topology: &'a Topology, id: &'a str) -> Vec<&'a Window> {
    let (mut windows, mut ids, mut next) = (Vec::new(), vec![id], 0);
    while let Some(node) = ids.get(next).and_then(|id| topology.nodes.iter().find(|node| node.id() == *id)) {
        next += 1;
        if let Operator::Window(window) = &node.operator {
            windows.push(window);
            continue;
        }
        for input in node.wiring.input.iter().filter_map(|input| input.split('.').next()) {
            ids.extend(Some(input).filter(|input| !ids.contains(input)));
        }
    }
    windows
}

fn spacing(window: &Window) -> Option<Spacing> {
    match (window.length, window.slide.unwrap_or(window.length)) {
        (Size::Time(length), Size::Time(slide)) => Some(Spacing { length, slide, step: window.step }),
        _ => None,
    }
}
