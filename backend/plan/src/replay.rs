//! What a replay has to read, and what it cannot get right.

use weir_model::{
    engine::{Range, ReplayPlan, Scope},
    message::message,
    problem::Problem,
    time::{HOUR, Millis},
};

use crate::{History, MessageKey, Operator, Plan, Vertex};

/// The windows that a rebuild cannot make whole, and that keep their old values.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct KeptWindows {
    /// They begin before this time, and the last of them ends at `until`.
    pub before: Millis,
    pub until: Millis,
}

impl Plan {
    /// The windows of an output that a rebuild leaves as they are. `None` unless the scope is [`Scope::From`].
    pub fn kept_windows(&self, output: &str) -> Option<KeptWindows> {
        if let Scope::From(time) = self.scope { self.windows_lacking(output, time) } else { None }
    }

    /// The windows of an output that may have rows from before `time`.
    pub fn windows_lacking(&self, output: &str, time: Millis) -> Option<KeptWindows> {
        let windows = Vec::from_iter(self.windows_before(output));
        let (last, feeding) = windows.split_first()?;
        // Rows that are missing upstream also leave gaps in the results of each feeding window,
        // which moves the time on.
        let before = feeding.iter().rfold(time, |time, windows| windows.complete_from(time));
        Some(KeptWindows { before, until: last.complete_from(before) })
    }

    /// The event times of all rows that bear on the whole windows in `range`.
    pub fn rows_needed(&self, range: Range) -> Range {
        // For each vertex: how far its rows matter beyond the range, and whether they go into another's state.
        let mut needs: Vec<(Millis, Millis, bool)> = vec![(0, 0, false); self.vertices.len()];
        for (at, vertex) in self.vertices.iter().enumerate().rev() {
            let (mut back, mut ahead, mut feeds_more) = needs[at];
            match vertex.facts.history {
                // A window that feeds another may begin before the range. One more hour allows for a change of the clocks.
                History::Window(length) => {
                    back += if feeds_more { length + HOUR } else { 0 };
                    feeds_more = true;
                }
                History::Nearby(reach) => (back, ahead, feeds_more) = (back + reach, ahead + reach, true),
                History::None | History::Whole => {}
            }
            for input in &vertex.inputs {
                let known = &mut needs[input.port.vertex];
                *known = (known.0.max(back), known.1.max(ahead), known.2 || feeds_more);
            }
        }
        let (back, ahead) = needs.into_iter().fold((0, 0), |most, own| (most.0.max(own.0), most.1.max(own.1)));
        // The extra millisecond is for windows that are closed on the right, which include their end.
        Range { from: range.from.saturating_sub(back), to: range.to.saturating_add(ahead + 1) }
    }

    /// Whether a range of windows can be computed on its own. If not, only all results together can.
    pub fn has_ranges(&self) -> bool {
        self.vertices.iter().all(|vertex| obstacle(vertex).is_none())
    }

    pub fn replay(&self, range: Range) -> Result<ReplayPlan, Vec<Problem>> {
        let mut problems = self.problems.clone();
        problems.extend(self.vertices.iter().filter_map(|vertex| Some(obstacle(vertex)?.node(&vertex.node))));
        problems.dedup();
        let outputs = self.vertices.iter().filter(|vertex| matches!(vertex.operator, Operator::Output(_)));
        let reported = outputs.flat_map(|vertex| &vertex.input).flat_map(|input| input.time_windows());
        let settled_at = reported.filter_map(|windows| Some(windows.settled_at(windows.last_within(range)?))).max();
        if problems.is_empty() && settled_at.is_none() {
            problems.push(Problem::new(message!("range-without-window"), message!("widen-range")));
        }
        let ahead = self.vertices.iter().filter_map(|vertex| match &vertex.operator {
            Operator::Source(source) => source.event_time.as_ref().map(|_| source.options.max_future.0),
            _ => None,
        });
        let read_from = self.rows_needed(range).from.saturating_sub(ahead.max().unwrap_or(0));
        settled_at
            .filter(|_| problems.is_empty())
            .map(|settled_at| ReplayPlan { read_from, settled_at })
            .ok_or(problems)
    }
}

fn obstacle(vertex: &Vertex) -> Option<Problem> {
    let input = vertex.input.as_ref()?;
    let message = match &vertex.operator {
        Operator::Output(output) => match output.key {
            MessageKey::Columns { .. } if !input.is_weighted() => {
                message!("replay-key-not-of-window")
            }
            MessageKey::Columns { .. } => message!("replay-not-of-window"),
            MessageKey::OfResults if input.has_read_rows() || input.producers.is_empty() => {
                message!("replay-without-key")
            }
            MessageKey::OfResults => return None,
        },
        _ if vertex.facts.history == History::Whole => message!("state-needs-history"),
        _ => return None,
    };
    Some(Problem::new(message, message!("deploy-with-reset-and-start")))
}
