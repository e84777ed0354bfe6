//! What a stream's messages hold.

use std::collections::BTreeSet;

use weir_model::{topology::Draft, value::Column};
use weir_plan::{Plan, Planner, TimeWindows};
use weir_store::topologies::Rename;

/// The columns of a stream's keys and values, as its topology writes them or as they were inferred.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct StreamSchema {
    pub value: Vec<Column>,
    /// Empty if messages have no key.
    pub key: Vec<Column>,
    /// `None` if the columns are inferred from records.
    pub writer: Option<WritingTopology>,
    /// For each column that has been renamed, all the names that it has had.
    pub synonyms: Vec<Vec<String>>,
}

/// What is known of the topology that writes a stream.
#[derive(Debug, Clone, PartialEq)]
pub struct WritingTopology {
    pub topology: String,
    /// Whether it may delete a result.
    pub changing: bool,
    /// The time windows whose results it writes.
    pub windows: Vec<TimeWindows>,
}

impl StreamSchema {
    /// The schema that the topology writes to this stream, if it has an output to it.
    pub fn of(planner: &dyn Planner, draft: &Draft, stream: &str, connection: Option<&str>) -> Option<Self> {
        let (id, _) = draft.topology.outputs().find(|(_, it)| it.place() == (connection, stream))?;
        Self::of_output(&planner.plan(draft), id)
    }

    pub fn of_output(plan: &Plan, id: &str) -> Option<Self> {
        let shape = plan.output(id).and(plan.shape_of(id))?;
        let windows = plan.result_keys(id).map(|keys| keys.windows).unwrap_or_default();
        let writer = WritingTopology { topology: plan.settings.name.clone(), changing: shape.changing, windows };
        Some(Self { value: shape.columns, key: shape.key, writer: Some(writer), synonyms: Vec::new() })
    }

    /// Adds to `synonyms` the `renames` that apply to the stream at `place`.
    pub fn renamed(mut self, place: (Option<&str>, &str), renames: &[Rename]) -> Self {
        for rename in renames.iter().filter(|it| (it.connection.as_deref(), it.stream.as_str()) == place) {
            let joined = self.synonyms.extract_if(.., |names| rename.names.iter().any(|name| names.contains(name)));
            let names = BTreeSet::from_iter(joined.flatten().chain(rename.names.clone()));
            self.synonyms.push(names.into_iter().collect());
        }
        self
    }

    /// These columns, and each once more under its other names, which a mapping may go on using.
    pub fn under_all_names(&self, columns: &[Column]) -> Vec<Column> {
        let (mut all, present) = (columns.to_vec(), self.columns());
        for column in columns {
            let others = self.synonyms.iter().filter(|names| names.contains(&column.name)).flatten();
            for name in others.filter(|name| present.iter().all(|it| it.name != **name)) {
                all.extend(
                    all.iter().all(|it| it.name != *name).then(|| Column { name: name.clone(), kind: column.kind }),
                );
            }
        }
        all
    }

    /// The members of the key that the value lacks.
    pub fn key_only(&self) -> impl Iterator<Item = &Column> {
        self.key.iter().filter(|member| self.value.iter().all(|column| column.name != member.name))
    }

    pub fn columns(&self) -> Vec<Column> {
        self.key_only().chain(&self.value).cloned().collect()
    }
}
