//! What a stream's messages hold.

use weir_model::{topology::Draft, value::Column};
use weir_plan::{Planner, TimeWindows};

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
    pub windows: Vec<TimeWindows>,
}

impl Schema {
    /// That of the topology's output to this stream.
    pub fn of(planner: &dyn Planner, draft: &Draft, stream: &str, connection: Option<&str>) -> Option<Self> {
        let topology = &draft.topology;
        let (id, _) =
            topology.outputs().find(|(_, it)| it.stream == stream && it.connection.as_deref() == connection)?;
        let plan = planner.plan(draft);
        let shape = plan.shape_of(id)?;
        let mut windows: Vec<TimeWindows> = plan.output(id)?.0.input.as_ref()?.time_windows().cloned().collect();
        if windows.is_empty() {
            // The results of a query do not say which windows they are of.
            windows.extend(plan.windows_before(id).next().cloned());
        }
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
