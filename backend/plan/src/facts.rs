//! What the rest of Weir needs to know of a vertex, whatever its operator is.

use serde::Serialize;
use weir_model::time::Millis;

use crate::{Fingerprint, TimeWindows};

/// What a vertex states of itself. It has no default, so a new operator cannot forget a fact.
#[derive(Debug, Clone, Serialize)]
pub struct Facts {
    /// The input columns that the vertex reads. Columns that it only passes on are not listed.
    pub reads: Vec<usize>,
    pub state: Option<State>,
    pub history: History,
    /// Whether it holds rows or state until the watermark passes them.
    pub waits: bool,
    /// From which watermark on a row is late for the vertex. `None` if no row ever is.
    pub deadline: Option<Deadline>,
    /// Rows that agree in these input columns must meet in one task.
    pub keyed_by: Option<Vec<usize>>,
    /// Whether its result depends on which row with a key comes first.
    pub takes_first: bool,
    /// Whether it passes on new rows in place of those that it takes.
    pub makes_rows: bool,
}

impl Facts {
    /// The facts of an operator that looks at one row at a time.
    pub fn stateless(reads: Vec<usize>) -> Self {
        Self {
            reads,
            state: None,
            history: History::None,
            waits: false,
            deadline: None,
            keyed_by: None,
            takes_first: false,
            makes_rows: false,
        }
    }
}

/// What identifies a vertex's state, and when the vertex may start without it.
#[derive(Debug, Clone, Copy, Serialize)]
pub struct State {
    /// Stored state fits only a vertex of the same fingerprint.
    pub fingerprint: Fingerprint,
    pub start: EmptyStart,
}

/// Whether a vertex may start with no state, in a topology whose sources go on from a checkpoint.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
pub enum EmptyStart {
    /// The vertex may start empty if an edit has added it. It then covers the rows from now on.
    IfNew,
    /// Like `IfNew`, and also in place of another vertex whose state is empty. This is for state that is only held
    /// briefly.
    IfNothingIsLost,
    /// Never: it would give wrong figures without the rows that were read before.
    Never,
}

/// Which other rows bear on what a vertex does with a row.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
pub enum History {
    None,
    /// The rows in the same time windows, which are at most this long.
    Window(Millis),
    /// The rows that are at most this far away in event time.
    Nearby(Millis),
    Whole,
}

/// The watermark from which a vertex no longer takes a row.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub enum Deadline {
    /// As soon as the watermark is past the row's time.
    Watermark,
    Windows(TimeWindows),
}

impl Deadline {
    /// The watermark from which none of these takes a row of this time. It never falls as the time rises.
    pub fn last(deadlines: &[Self], time: Millis) -> Millis {
        let of = |deadline: &Self| match deadline {
            Self::Watermark => time + 1,
            Self::Windows(windows) => windows.late_from(time),
        };
        deadlines.iter().map(of).max().unwrap_or(Millis::MIN)
    }
}

/// What the vertices downstream need of a vertex's output.
#[derive(Debug, Clone, Default, Serialize)]
pub struct Downstream {
    /// For each port, the columns that something reads.
    pub live: Vec<Vec<bool>>,
    /// The lateness rules of the next vertices downstream that have a deadline.
    pub deadlines: Vec<Deadline>,
    /// Whether a result depends on the order of its rows.
    pub order_matters: bool,
    /// Whether the vertex passes rows on in the order of its input, so that its input must be in order too.
    pub passes_order_on: bool,
    /// Whether an as-of join takes its rows as versions, so that a result depends on when each change took effect.
    pub change_times_matter: bool,
}
