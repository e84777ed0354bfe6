//! What a comparison means: a match, a mismatch and what to replay for it, or a side that is behind.

use weir_model::{
    engine::Range,
    message::{Message, message},
    reconciliation::{Outcome, Repair, Verdict},
};
use weir_store::storable;

use super::{
    compare::{Comparison, Layout},
    provenance::Provenance,
};
use crate::ranges::utc;

pub(super) struct Judgement {
    pub outcome: Outcome,
    /// The part of the range in which the differences lie, where that is known.
    pub differing: Option<Range>,
    /// The part in which all agrees: the whole of it, or what lies before the windows that are still open.
    pub agreed: Option<Range>,
}

impl Judgement {
    /// The judgement of a run that could not compare the sides.
    pub fn without_figures(status: Verdict, message: Message) -> Self {
        let message = Some(message.map_text(&|text| storable(text).into()));
        let outcome = Outcome { status, message, ..Outcome::default() };
        Self { outcome, differing: None, agreed: None }
    }
}

pub(super) fn judgement(layout: &Layout, provenance: &Provenance, comparison: Comparison) -> Judgement {
    let Comparison { mut outcome, rows, differing, stops_short, moved } = comparison;
    let differs = outcome.missing + outcome.extra + outcome.different > 0;
    // Whether a side that stops short may just be behind. That is ruled out for a recompute, and for a table whose
    // topology's progress is known.
    let may_lag = [provenance.settled_until.is_none(), layout.document.offline.recompute.is_none()];
    let side_name = |side: usize| if side == 0 { message!("side-real-time") } else { message!("side-offline") };
    (outcome.status, outcome.message) = match (rows.iter().position(|rows| *rows == 0), stops_short) {
        (Some(side), _) => (Verdict::Inconclusive, Some(message!("side-without-rows", side = side_name(side)))),
        (_, Some(side)) if may_lag[side] => {
            (Verdict::Inconclusive, Some(message!("side-behind", side = side_name(side))))
        }
        _ if differs => (Verdict::Mismatch, None),
        _ if moved > 0 && moved == outcome.unsettled => (
            if moved < outcome.compared { Verdict::Match } else { Verdict::Inconclusive },
            Some(message!("keys-changed-in-run", moved, compared = outcome.compared)),
        ),
        _ if outcome.unsettled > 0 => (Verdict::Inconclusive, Some(message!("open-windows-differ"))),
        _ => (Verdict::Match, None),
    };
    let settled = Range { to: layout.range.to.min(layout.settled_until), ..layout.range };
    if let Some(topology) = provenance.topology.clone().filter(|_| differs && rows[1] > 0) {
        // Unless the time column is a window's bound, one row may cover many windows, as in a query that groups by
        // hour. The repair then goes on to the end of the settled range.
        let is_window = layout.time_column().is_some_and(|at| layout.columns[at].to_lowercase().starts_with("window_"));
        let range = differing
            .map_or(settled, |span| if is_window { span } else { Range { to: span.to.max(settled.to), ..span } });
        let repair = Repair { topology, output: provenance.output.clone(), from: utc(range.from), to: utc(range.to) };
        outcome.repair = (range.from < range.to).then_some(repair);
    }
    let agreed = match outcome.status {
        Verdict::Match => Some(layout.range),
        _ => Some(settled).filter(|settled| !differs && !rows.contains(&0) && settled.from < settled.to),
    };
    // Differences outside the range come from queries that take no notice of it.
    let differing = differing.map(|span| Range { to: span.to.min(layout.range.to), ..span });
    let differing = differing.filter(|span| layout.range.from <= span.from && span.from < span.to);
    Judgement { outcome, differing, agreed }
}
