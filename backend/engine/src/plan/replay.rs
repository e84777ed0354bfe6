//! What a replay has to read, and what it cannot get right.

use weir_model::{
    engine::{Range, ReplayPlan},
    problem::Problem,
    time::{DAY, HOUR, Millis},
    topology::{Operator, Reset},
};

use super::{Plan, PlanNode};

impl Plan {
    /// The event times of all rows that bear on the whole windows in `range`.
    pub fn rows_needed(&self, range: Range) -> Range {
        let mut reach: Vec<(Millis, Millis)> = vec![(0, 0); self.nodes.len()];
        for (at, node) in self.nodes.iter().enumerate().rev() {
            let (mut back, mut ahead) = reach[at];
            match &node.document.operator {
                // A window that feeds another may begin before the range. One more hour allows for a change of the clocks.
                Operator::Window(_) if self.feeds_a_window(at) => {
                    back += node.planned.ports[0]
                        .shape
                        .time_windows()
                        .map(|windows| windows.length.longest() + HOUR)
                        .sum::<Millis>()
                }
                // Whether a row is kept depends on its neighbours, and whether they were kept on theirs.
                Operator::Dedup(dedup) => (back, ahead) = (back + 2 * dedup.within.0, ahead + 2 * dedup.within.0),
                Operator::FirstSeen(_) => (back, ahead) = (back + DAY + HOUR, ahead + DAY + HOUR),
                _ => {}
            }
            for input in &node.inputs {
                reach[input.node] = (reach[input.node].0.max(back), reach[input.node].1.max(ahead));
            }
        }
        let (back, ahead) = reach.into_iter().fold((0, 0), |most, node| (most.0.max(node.0), most.1.max(node.1)));
        // A window that is closed on the right holds its end.
        Range { from: range.from.saturating_sub(back), to: range.to.saturating_add(ahead + 1) }
    }

    fn feeds_a_window(&self, at: usize) -> bool {
        let reads_it = |node: &PlanNode| {
            node.input.iter().flat_map(|input| &input.producers).any(|producer| producer.node == self.nodes[at].id)
        };
        self.nodes.iter().any(|node| matches!(node.document.operator, Operator::Window(_)) && reads_it(node))
    }

    pub fn replay(self, range: Range) -> Result<ReplayPlan, Vec<Problem>> {
        let mut problems = self.problems.clone();
        problems.extend(self.nodes.iter().filter_map(|node| Some(obstacle(node)?.node(&node.id))));
        let outputs = self.nodes.iter().filter(|node| matches!(node.document.operator, Operator::Output(_)));
        let reported = outputs.filter_map(|node| node.input.as_ref()).flat_map(|input| input.time_windows());
        let settled_at = reported.filter_map(|windows| Some(windows.settled_at(windows.last_within(range)?))).max();
        if problems.is_empty() && settled_at.is_none() {
            problems.push(Problem::new("the range holds no whole window", "widen it"));
        }
        let ahead = self.nodes.iter().filter_map(|node| match &node.document.operator {
            Operator::Source(source) => source.event_time.as_ref().map(|_| source.max_future.0),
            _ => None,
        });
        let read_from = self.rows_needed(range).from.saturating_sub(ahead.max().unwrap_or(0));
        settled_at
            .filter(|_| problems.is_empty())
            .map(|settled_at| ReplayPlan { read_from, settled_at })
            .ok_or(problems)
    }
}

fn obstacle(node: &PlanNode) -> Option<Problem> {
    let rebuild = "deploy with `state: reset` and a `start` to rebuild from";
    match &node.document.operator {
        Operator::FirstSeen(first) if first.reset == Reset::Never => {
            Some(Problem::new("its state needs the whole history of the stream", rebuild))
        }
        Operator::Window(_) if node.planned.ports[0].shape.time_windows().next().is_none() => {
            Some(Problem::new("a window with a count needs the whole history of the stream", rebuild))
        }
        Operator::Output(output) if !output.key.is_empty() => {
            Some(Problem::new("its key is not a window's, so an old result could replace a newer one", rebuild))
        }
        Operator::Output(_) if node.input.as_ref()?.has_read_rows => {
            Some(Problem::new("its rows have no key, so a replay would append them again", rebuild))
        }
        _ => None,
    }
}
