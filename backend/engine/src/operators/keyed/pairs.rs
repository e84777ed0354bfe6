//! Checks a join's condition for many pairs of rows at once.

use arrow::array::{Array, AsArray};
use weir_columns::{Builder, Cell};
use weir_expr::{Expression, Failures};
use weir_model::{dead_letter::Reason, fault::Fault};
use weir_plan::{Edge, Matching};

use crate::{
    batch::unread,
    runtime::{Context, Side},
    state::take_cell,
};

/// How many pairs a join gathers before it checks them.
pub const PAIRS_AT_A_TIME: usize = 16 << 10;

/// A join's condition, with buffers for the columns that it reads.
pub struct Pairs {
    condition: Option<Expression>,
    /// A builder for each column of a pair that the condition reads, and `None` for the others.
    builders: Vec<Option<Builder>>,
    left_width: usize,
    null_safe: Vec<bool>,
}

impl Pairs {
    /// `pair` has the columns of a left row, followed by those of a right row.
    pub fn new(on: &Matching, pair: &Edge) -> Result<Self, Fault> {
        let condition = on.condition.clone().map(|tree| Expression::new(tree, pair.zone)).transpose();
        let condition = condition.map_err(Fault::from)?.map(|it| it.named("`on`"));
        let reads = on.condition.iter().flat_map(|tree| tree.columns()).collect::<Vec<_>>();
        let builder =
            |column: usize| reads.contains(&column).then(|| Builder::new(pair.fields[column].kind, pair.zone));
        Ok(Self {
            condition,
            builders: pair.all().into_iter().map(builder).collect(),
            left_width: on.widths[0],
            null_safe: on.null_safe.clone(),
        })
    }

    /// Whether rows with this key can have partners. A null equals nothing, not even a null.
    #[inline]
    pub fn can_match(&self, mut key: &[u8]) -> bool {
        let mut can_match = true;
        for null_safe in &self.null_safe {
            take_cell(&mut key, |cell| can_match &= *null_safe || !matches!(cell, Cell::Null));
        }
        can_match
    }

    /// Whether each pair of encoded rows meets the condition. If evaluating the condition fails, the pair does not meet
    /// it, and is set aside unless its weight is negative.
    pub fn check<'a>(
        &mut self,
        pairs: impl ExactSizeIterator<Item = ([&'a [u8]; 2], i64)> + Clone,
        context: &mut Context,
    ) -> Vec<bool> {
        let count = pairs.len();
        let Some(condition) = self.condition.as_ref().filter(|_| count > 0) else { return vec![true; count] };
        let (lefts, rights) = self.builders.split_at_mut(self.left_width);
        for (side, builders) in [lefts, rights].into_iter().enumerate() {
            let needed = builders.iter().rposition(Option::is_some).map_or(0, |last| last + 1);
            for mut row in pairs.clone().map(|(rows, _)| rows[side]) {
                for builder in &mut builders[..needed] {
                    match builder {
                        Some(builder) => take_cell(
                            &mut row,
                            #[inline(always)]
                            |cell| builder.push(cell),
                        ),
                        None => take_cell(&mut row, drop),
                    };
                }
            }
        }
        let column = |builder: &mut Option<Builder>| builder.as_mut().map_or_else(|| unread(count), Builder::finish);
        let (columns, mut failures) = (self.builders.iter_mut().map(column).collect::<Vec<_>>(), Failures::new());
        let verdicts = condition.evaluate(&columns, count, &mut failures);
        if !failures.is_empty() {
            for (at, (rows, _)) in pairs.enumerate().filter(|(_, (_, weight))| *weight > 0) {
                if let Some(cause) = failures.remove(&at) {
                    context.set_encoded_aside(Reason::Error, cause, &rows, Side::Input);
                }
            }
        }
        let verdicts = verdicts.as_boolean();
        (0..count).map(|at| verdicts.is_valid(at) && verdicts.value(at)).collect()
    }
}
