//! An operand that must be compiled before it is used: a pattern, a path, a zone.

use std::sync::Arc;

use weir_model::problem::Problem;

use super::{Failure, Out, Row, Setup};
use crate::Tree;

/// How many texts a batch keeps compiled, where the operand is no constant.
const KEPT: usize = 16;
/// The work that is counted for compiling one unit of a pattern's weight.
const STEPS_PER_WEIGHT: usize = 256;

type Compile<T> = dyn Fn(&str, &mut Setup) -> Result<T, Problem> + Send + Sync;

/// An operand in compiled form. A constant is compiled once, so validation finds its errors.
/// Any other operand is compiled for each row, with a small cache.
#[derive(Clone)]
pub enum Compiled<T> {
    Constant(T),
    OfRow { at: usize, zone: weir_model::time::Tz, compile: Arc<Compile<T>>, known: Vec<(String, T)> },
}

impl<T> Compiled<T> {
    pub fn new(
        operands: &[Tree],
        at: usize,
        setup: &mut Setup,
        compile: impl Fn(&str, &mut Setup) -> Result<T, Problem> + Send + Sync + 'static,
    ) -> Result<Self, Problem> {
        Ok(match operands.get(at).and_then(Tree::as_text) {
            Some(text) => Self::Constant(compile(text, setup)?),
            None => Self::OfRow { at, zone: setup.zone, compile: Arc::new(compile), known: Vec::new() },
        })
    }

    #[inline]
    pub fn get(&mut self, row: &Row<'_>, out: &mut Out) -> Result<&mut T, Failure> {
        match self {
            Self::Constant(compiled) => Ok(compiled),
            Self::OfRow { at, zone, compile, known } => {
                let text = row.text(*at);
                if let Some(found) = known.iter().position(|(known, _)| known == text) {
                    return Ok(&mut known[found].1);
                }
                out.spend(text.len().saturating_mul(STEPS_PER_WEIGHT))?;
                let mut setup = Setup::new(*zone);
                let compiled = compile(text, &mut setup).map_err(|problem| problem.message)?;
                out.spend((Setup::new(*zone).pattern_weight - setup.pattern_weight) * STEPS_PER_WEIGHT)?;
                known.truncate(KEPT - 1);
                known.insert(0, (text.to_owned(), compiled));
                Ok(&mut known[0].1)
            }
        }
    }
}
