//! The operators. Columns are given by their places in the operator's input.

use serde::Serialize;
use weir_model::{time::Millis, topology, units::Size, value::Type};

use crate::{Aggregate, AsOfJoin, Fingerprint, Function, Join, Over, Pattern, Rank, Sessions, TimeWindows, Tree};

/// What a vertex does with its rows.
#[derive(Debug, Clone, Serialize)]
pub enum Operator {
    Source(Box<Source>),
    /// Sends each row to the port of the first condition that is true. One more port, if it has one, takes the rest.
    Filter(Vec<Scalar>),
    Project(Project),
    /// Lets so many rows a second pass.
    Throttle(f64),
    Window(Window),
    TopN(TopN),
    Dedup(Dedup),
    FirstSeen(FirstSeen),
    Lookup(Box<Lookup>),
    Output(Output),
    /// Holds the current row under each key, and so turns upserts into weighted rows.
    Table(Table),
    /// Turns a window's results into ordinary rows. The key columns at these indices are appended to each row.
    ExposeKey(Vec<usize>),
    /// Sets aside the rows whose event time is below their watermark.
    DropLate,
    /// Makes a column the rows' time, and holds the watermark back by as much as that column may be behind.
    Retime {
        time: usize,
        delay: Millis,
    },
    AssignWindows(AssignWindows),
    Unnest(Unnest),
    /// Gives a retraction the values that a lookup once gave its row. The number is how many columns the lookup's input
    /// has.
    Recall(usize),
    /// Constant rows.
    Values(Vec<Vec<Tree>>),
    Aggregate(Aggregate),
    Join(Join),
    AsOfJoin(AsOfJoin),
    Rank(Rank),
    Over(Over),
    Sessions(Sessions),
    Pattern(Pattern),
}

impl Operator {
    /// What pages and metrics call it.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Source(_) => "source",
            Self::Filter(_) => "filter",
            Self::Project(_) => "map",
            Self::Throttle(_) => "throttle",
            Self::Window(_) => "window",
            Self::TopN(_) => "top_n",
            Self::Dedup(_) => "dedup",
            Self::FirstSeen(_) => "first_seen",
            Self::Lookup(_) => "lookup",
            Self::Output(_) => "output",
            Self::Table(_) => "table",
            Self::ExposeKey(_) => "expose_key",
            Self::DropLate => "drop_late",
            Self::Retime { .. } => "retime",
            Self::AssignWindows(_) => "assign_windows",
            Self::Unnest(_) => "unnest",
            Self::Recall(_) => "recall",
            Self::Values(_) => "values",
            Self::Aggregate(_) => "aggregate",
            Self::Join(_) => "join",
            Self::AsOfJoin(_) => "as_of_join",
            Self::Rank(_) => "rank",
            Self::Over(_) => "over",
            Self::Sessions(_) => "sessions",
            Self::Pattern(_) => "pattern",
        }
    }

    /// Whether its two inputs are a left and a right side. Any other operator takes its inputs as one.
    pub fn has_sides(&self) -> bool {
        matches!(self, Self::Join(_) | Self::AsOfJoin(_))
    }
}

/// An expression, with a label that starts the error message of a row for which it fails.
#[derive(Debug, Clone, Serialize)]
pub struct Scalar {
    pub tree: Tree,
    pub text: String,
}

/// Reads a stream or files, and gives each row its time.
#[derive(Debug, Clone, Serialize)]
pub struct Source {
    pub options: topology::Source,
    pub event_time: Option<Scalar>,
    /// The fingerprint of its rows' times. Stored watermarks hold only for the same one.
    pub time_fingerprint: Fingerprint,
    /// The columns after the fields.
    pub added: Vec<SourceColumn>,
}

/// A column that a source adds after its fields.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
pub enum SourceColumn {
    EventTime,
    EventDate,
    /// The id of the row's record: this number, which stands for the source, then the partition and the offset.
    Record(u32),
    /// For a change feed: whether the row is an upsert, a delete or a truncate.
    Change,
}

/// Computes expressions, and picks the output's columns.
#[derive(Debug, Clone, Serialize)]
pub struct Project {
    pub expressions: Vec<Scalar>,
    /// Each output column's place among the input's columns and then the expressions.
    pub order: Vec<usize>,
}

/// Aggregates by key over time or over rows. A result has the key, `window_seq` for a count window, the bounds, the
/// calls' results, and the implicit columns.
#[derive(Debug, Clone, Serialize)]
pub struct Window {
    pub key: Vec<usize>,
    pub calls: Vec<WindowCall>,
    pub extent: Extent,
    pub implicit: Vec<&'static str>,
}

/// Which rows a window holds.
#[derive(Debug, Clone, Serialize)]
pub enum Extent {
    Time(TimeWindows),
    /// The length, the slide or both count rows.
    Count {
        length: Size,
        slide: Size,
        forget_after: Millis,
        keep_for: Option<Millis>,
    },
}

/// An aggregate that a window computes in slices.
#[derive(Debug, Clone, Serialize)]
pub struct WindowCall {
    pub function: Function,
    /// Null for the rows that `filter (where ...)` leaves out. Absent for a plain `count(*)`.
    pub argument: Option<Scalar>,
    pub result: Type,
    /// Whether a checkpoint of format 1 holds its argument as a float, though it is exact now.
    pub was_float: bool,
}

impl WindowCall {
    pub fn argument_type(&self) -> Type {
        self.argument.as_ref().map_or(Type::Bool, |argument| argument.tree.kind)
    }
}

/// Keeps the best `n` results of each window and group.
#[derive(Debug, Clone, Serialize)]
pub struct TopN {
    pub by: Scalar,
    pub descending: bool,
    pub n: usize,
    /// The columns that divide a window's results into groups, each with its own ranking.
    pub group: Vec<usize>,
}

/// Drops a row whose key equals that of a kept row at most `within` away in event time.
#[derive(Debug, Clone, Serialize)]
pub struct Dedup {
    pub key: Vec<usize>,
    pub within: Millis,
    /// The rate of false positives, if keys are kept in Bloom filters.
    pub bloom: Option<f64>,
}

/// Marks the earliest row with each key.
#[derive(Debug, Clone, Serialize)]
pub struct FirstSeen {
    pub key: Vec<usize>,
    /// Whether keys are new again each day, and whether the first row's date is added too.
    pub daily: bool,
    pub dated: bool,
}

/// Adds fields from a store to each row, by the columns in `key`.
#[derive(Debug, Clone, Serialize)]
pub struct Lookup {
    pub options: topology::Lookup,
    pub key: Vec<usize>,
}

/// Writes rows to a stream as messages.
#[derive(Debug, Clone, Serialize)]
pub struct Output {
    /// Its place among the topology's outputs.
    pub index: usize,
    pub stream: String,
    pub connection: Option<String>,
    /// The members of a message's value.
    pub value: Vec<usize>,
    pub key: MessageKey,
    /// Only windows within this range are whole, and so written.
    pub range: (Millis, Millis),
}

impl Output {
    /// Its connection and its stream.
    pub fn place(&self) -> (Option<&str>, &str) {
        (self.connection.as_deref(), &self.stream)
    }
}

/// What an output writes as a message's key.
#[derive(Debug, Clone, Serialize)]
pub enum MessageKey {
    /// The key that a window's result carries. Other rows have none.
    OfResults,
    /// These columns under these names, and perhaps a hash of some others as [`ROW_ID`].
    Columns { named: Vec<(String, usize)>, hashed: Option<Vec<usize>> },
}

/// The member of a message's key that stands for what has no name, such as the record that a row came from.
pub const ROW_ID: &str = "row_id";

/// What a `table` vertex holds: the current rows of a change feed, or a window's current results.
#[derive(Debug, Clone, Serialize)]
pub enum Table {
    /// The input ends with [`SourceColumn::Record`] and [`SourceColumn::Change`], and the latter is dropped.
    /// `format` is the fingerprint of how records are read.
    OfFeed { key: Vec<usize>, format: Fingerprint },
    /// The key columns at the indices `exposed` are appended to each row.
    /// A result is dropped when the watermark is more than `delay` past its time, since it is then final.
    OfResults { exposed: Vec<usize>, delay: Millis },
}

/// Gives each row once for each of its windows, with the start and end added.
#[derive(Debug, Clone, Serialize)]
pub struct AssignWindows {
    pub time: usize,
    pub windows: TimeWindows,
    /// Whether `time` is the event time of rows that were read, which can be late.
    pub has_late_rows: bool,
    /// Windows that begin before this would lack rows, and are left out.
    pub from: Millis,
}

/// Gives each row once for each element of a value. It adds a map's key, the element, and its position from 1.
#[derive(Debug, Clone, Serialize)]
pub struct Unnest {
    pub value: usize,
    /// Whether a row without elements is kept, with nulls.
    pub outer: bool,
    /// Whether an element's members are added in its place.
    pub spread: bool,
}
