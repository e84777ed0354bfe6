//! `dedup`: drops a row whose key equals that of a kept row nearby in event time.

use weir_model::{
    message::message,
    topology::{Dedup, DedupMethod},
};
use weir_plan::{EmptyStart, Facts, History, Operator, State};

use super::timed_inflow;
use crate::builder::{Builder, Planned, Ports};

const DEFAULT_FALSE_POSITIVE_RATE: f64 = 0.001;

pub fn plan(options: &Dedup, builder: &mut Builder<'_>) -> Option<Ports> {
    let inflow = builder.inflow()?;
    let key = builder.key(&inflow.edge, options.key.iter());
    let (within, rate) = (options.within.0, options.false_positive_rate.unwrap_or(DEFAULT_FALSE_POSITIVE_RATE));
    builder.refuse_if(
        !(1e-9..=0.1).contains(&rate),
        "false_positive_rate",
        message!("error-rate-out-of-range"),
        message!("write-small-share"),
    );
    let bloom = (options.method == DedupMethod::Bloom).then_some(rate);
    builder.refuse_if(
        bloom.is_none() && options.false_positive_rate.is_some(),
        "false_positive_rate",
        message!("option-of-bloom"),
        message!("remove-or-set-bloom"),
    );
    let inflow = timed_inflow(builder, inflow, message!("use-rank-of-one"))?;
    let edge = inflow.edge.narrowed(("dedup", inflow.edge.fingerprints(&key), within, bloom));
    let facts = Facts {
        reads: key.clone(),
        state: Some(State { fingerprint: edge.rows, start: EmptyStart::IfNew }),
        // Twice `within`: whether a row is kept depends on its neighbours,
        // and whether those were kept depends on theirs.
        history: History::Nearby(2 * within),
        waits: true,
        deadline: None,
        keyed_by: Some(key.clone()),
        takes_first: true,
        makes_rows: false,
    };
    Some(builder.add_whole(inflow, Planned::new(Operator::Dedup(weir_plan::Dedup { key, within, bloom }), edge, facts)))
}
