//! From a topology's document to its [`Plan`].
//!
//! Each node is planned after those that it reads, by its own file in `nodes`. A simple node adds one vertex through
//! the `builder`. One that joins, ranks or totals describes itself as a `relation`, just as `sql` does for a query, and
//! that is lowered to vertices. So a job gets the same operators whether it is drawn or written.

mod builder;
mod downstream;
mod graph;
mod nodes;
mod relation;
mod released;
pub mod script;
mod sql;

use weir_model::{
    engine::Scope,
    message::message,
    problem::Problem,
    topology::{Draft, Guarantee, Topology},
    units::Interval,
};
use weir_plan::Plan;

use crate::builder::Builder;
pub use crate::released::{Spelling, released_fingerprints};

const MIN_CHECKPOINT_EVERY: Interval = Interval(10);

/// The planner, for those who know it only as a [`weir_plan::Planner`].
#[derive(Debug, Clone, Copy, Default)]
pub struct Planner;

impl weir_plan::Planner for Planner {
    fn plan(&self, draft: &Draft) -> Plan {
        plan(draft, Scope::Live)
    }
}

/// Plans as much of a draft as can be, and names every problem.
pub fn plan(draft: &Draft, scope: Scope) -> Plan {
    plan_spelled(draft, scope, Spelling::Normalized)
}

fn plan_spelled(draft: &Draft, scope: Scope, spelling: Spelling) -> Plan {
    let empty = || Plan {
        settings: draft.topology.settings.clone(),
        scope,
        nodes: Vec::new(),
        vertices: Vec::new(),
        problems: [draft.problems.clone(), check_settings(draft)].concat(),
        warnings: Vec::new(),
    };
    let planned = weir_expr::sql::with_deep_stack(|| {
        let mut builder = Builder::new(&draft.topology, empty(), spelling);
        for (node, inputs) in graph::in_order(draft, &mut builder.plan.problems) {
            builder.add_node(node, inputs);
        }
        Ok(builder.plan)
    });
    let mut plan = planned.unwrap_or_else(|problem| Plan { problems: vec![problem], ..empty() });
    // An option that could not be parsed is absent from the draft. Do not also report it as missing.
    let is_unread = |problem: &Problem| {
        let same_place = |it: &Problem| (&it.node, &it.option) == (&problem.node, &problem.option);
        problem.option.is_some() && !draft.problems.contains(problem) && draft.problems.iter().any(same_place)
    };
    plan.problems.retain(|problem| !is_unread(problem));
    downstream::look_downstream(&mut plan);
    if plan.settings.guarantee == Guarantee::AtLeastOnce && plan.guarantee() == Guarantee::ExactlyOnce {
        let message = message!("runs-exactly-once");
        plan.warnings.push(Problem::new(message, message!("lower-checkpoint-every")).option("guarantee"));
    }
    plan
}

fn check_settings(draft: &Draft) -> Vec<Problem> {
    let Topology { settings, nodes } = &draft.topology;
    let mut problems = Vec::from_iter(builder::check_parallelism(settings.parallelism));
    problems.extend(weir_expr::check_functions(&settings.functions));
    if settings.checkpoint_every < MIN_CHECKPOINT_EVERY {
        let message = message!("below-limit", limit = MIN_CHECKPOINT_EVERY);
        let remedy = message!("use-1s-or-at-least-once");
        problems.push(Problem::new(message, remedy).option("checkpoint_every"));
    }
    if draft.topology.outputs().next().is_none() && draft.unreadable.is_empty() && !nodes.is_empty() {
        problems.push(Problem::new(message!("topology-without-output"), message!("add-output")).option("nodes"));
    }
    problems
}
