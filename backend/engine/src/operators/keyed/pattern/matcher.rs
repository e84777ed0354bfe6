//! Runs a pattern's program over rows, by backtracking.
//!
//! Alternatives are tried in the order that the pattern prefers, so the first match found is the right one.
//! If a preferred alternative runs out of rows, the outcome is left open until more rows are known.

use std::collections::HashSet;

use arrow::array::ArrayRef;
use weir_columns::{Builder, Cell, Cells};
use weir_expr::{Expression, Failures};
use weir_model::{
    fault::Fault,
    message::{Message, message},
    time::{Millis, Tz},
    value::Type,
};
use weir_plan::{Condition, Edge, Instruction, Pick, Reference, Resume, Search};

use super::super::{
    aggregate::{Bags, Total},
    time_of,
};
use crate::state::{KeyedState, decode, encode};

/// Bounds the backtracking, which can take exponential time if conditions read the match so far.
const MAX_STEPS: usize = 10_000_000;

/// Evaluating a condition that reads the match so far takes about as long as this many other steps.
const STEPS_PER_CONDITION: usize = 50;

/// Seeks a pattern in one key's sorted rows.
pub struct Matcher {
    search: Search,
    /// For each variable, its condition if that reads the match so far.
    expressions: Vec<Option<Expression>>,
    time: usize,
    types: Vec<Type>,
    zone: Tz,
    steps: usize,
}

/// The result of seeking a match that begins at one row.
pub enum Outcome {
    /// A match, with its encoded measures. The search goes on `resume` rows after the match's first.
    Match {
        measures: Vec<u8>,
        time: Millis,
        resume: usize,
    },
    NoMatch,
    /// More rows are needed to tell. If none come, the outcome is known once the time `until` is reached.
    Undecided {
        until: Option<Millis>,
    },
}

/// The rows that a match has taken so far: each one's position and variable.
type Taken = Vec<(usize, usize)>;

impl Matcher {
    pub fn new(search: &Search, time: usize, input: &Edge) -> Result<Self, Fault> {
        let compile = |condition: &Condition| match condition {
            Condition::OfRow(_) => Ok(None),
            Condition::OfMatch(tree, _) => Expression::new(tree.clone(), input.zone).map(Some).map_err(Fault::from),
        };
        let expressions = search.variables.iter().map(compile).collect::<Result<_, _>>()?;
        let types = input.fields.iter().map(|field| field.kind).collect();
        Ok(Self { search: search.clone(), expressions, time, types, zone: input.zone, steps: 0 })
    }

    /// Seeks a match that begins with the first row. `rows` are all that have a time before `known_until`.
    pub fn attempt(&mut self, rows: &[Vec<Cell<'_>>], known_until: Millis) -> Result<Outcome, Message> {
        let time = self.time;
        let deadline = self.search.within.map(|within| time_of(rows[0][time]) + within);
        let rows = &rows[..rows.partition_point(|row| deadline.is_none_or(|deadline| time_of(row[time]) < deadline))];
        let is_complete = known_until >= deadline.unwrap_or(Millis::MAX);
        // If no condition reads the match so far, a fork that has failed at a row would fail there again, so it is
        // tried only once.
        let (forgets_ways, mut tried) = (self.expressions.iter().all(Option::is_none), HashSet::new());
        // The backtracking stack: an instruction, a row, and how many rows were taken by then.
        let (mut ways, mut taken) = (vec![(0, 0, 0)], Taken::new());
        self.steps = 0;
        while let Some((mut at, mut row, length)) = ways.pop() {
            taken.truncate(length);
            let mut ended = None;
            loop {
                self.steps += 1;
                if self.steps > MAX_STEPS {
                    return Err(message!("pattern-too-many-ways"));
                }
                let Some(instruction) = self.search.program.get(at).cloned() else {
                    return self.matched(rows, &taken, ended);
                };
                match instruction {
                    Instruction::Jump(to) => at = to,
                    Instruction::Fork(..) if forgets_ways && !tried.insert((at, row)) => break,
                    Instruction::Fork(first, second) => {
                        ways.push((second, row, taken.len()));
                        at = first;
                    }
                    _ if row == rows.len() && !is_complete => return Ok(Outcome::Undecided { until: deadline }),
                    Instruction::Deadline if row == rows.len() => (at, ended) = (at + 1, deadline),
                    Instruction::Take(variable)
                        if row < rows.len() && self.meets(variable, row, rows, &mut taken)? =>
                    {
                        taken.push((row, variable));
                        (at, row) = (at + 1, row + 1);
                    }
                    Instruction::Skip(unless)
                        if row < rows.len() && !self.meets_any(&unless, row, rows, &mut taken)? =>
                    {
                        (at, row) = (at + 1, row + 1)
                    }
                    Instruction::Unless(variable)
                        if row == rows.len() || !self.meets(variable, row, rows, &mut taken)? =>
                    {
                        at += 1
                    }
                    Instruction::Take(_) | Instruction::Skip(_) | Instruction::Deadline | Instruction::Unless(_) => {
                        break;
                    }
                }
            }
        }
        Ok(Outcome::NoMatch)
    }

    /// Builds the outcome of a successful match. `ended` is the deadline, if the match had to wait for it.
    fn matched(&self, rows: &[Vec<Cell<'_>>], taken: &Taken, ended: Option<Millis>) -> Result<Outcome, Message> {
        let Some(&(last, _)) = taken.last() else { return Ok(Outcome::NoMatch) };
        let of = |variable: usize| taken.iter().filter(move |(_, own)| *own == variable).map(|(row, _)| *row);
        let resume = match self.search.resume {
            Resume::PastLastRow => Some(last + 1),
            Resume::NextRow => Some(1),
            Resume::First(variable) => of(variable).next(),
            Resume::Last(variable) => of(variable).next_back(),
        };
        let resume = resume.filter(|resume| *resume > 0).ok_or(message!("pattern-skip-impossible"))?;
        let measures = values(&self.search.measures, rows, taken)?;
        Ok(Outcome::Match { measures, time: ended.unwrap_or(time_of(rows[last][self.time])), resume })
    }

    fn meets_any(
        &mut self,
        variables: &[usize],
        row: usize,
        rows: &[Vec<Cell<'_>>],
        taken: &mut Taken,
    ) -> Result<bool, Message> {
        variables.iter().try_fold(false, |met, variable| Ok(met || self.meets(*variable, row, rows, taken)?))
    }

    /// Whether a row could be taken next, for this variable.
    fn meets(
        &mut self,
        variable: usize,
        row: usize,
        rows: &[Vec<Cell<'_>>],
        taken: &mut Taken,
    ) -> Result<bool, Message> {
        let references = match &self.search.variables[variable] {
            Condition::OfRow(column) => return Ok(rows[row][*column] == Cell::Int(1)),
            Condition::OfMatch(_, references) => references,
        };
        self.steps += STEPS_PER_CONDITION + taken.len() / 8;
        taken.push((row, variable));
        let encoded = values(references, rows, taken);
        taken.pop();
        let column = |(cell, reference): (Cell<'_>, &Reference)| {
            let kind = match &reference.pick {
                Pick::First(column, _) | Pick::Last(column, _) => self.types[*column],
                Pick::Aggregate(call) => call.result,
            };
            let mut builder = Builder::new(kind, self.zone);
            builder.push(cell);
            builder.finish()
        };
        let (columns, mut failures): (Vec<ArrayRef>, _) =
            (decode(&encoded?).zip(references).map(column).collect(), Failures::new());
        let verdict =
            self.expressions[variable].as_ref().map(|condition| condition.evaluate(&columns, 1, &mut failures));
        let is_true = verdict.is_some_and(|verdict| Cells::new(&verdict).get(0) == Cell::Int(1));
        failures.into_values().next().map_or(Ok(is_true), Err)
    }
}

/// The encoded values of these references in a match.
fn values(references: &[Reference], rows: &[Vec<Cell<'_>>], taken: &Taken) -> Result<Vec<u8>, Message> {
    let mut values = Vec::new();
    for Reference { variable, pick } in references {
        let mut own =
            taken.iter().filter(|(_, own)| variable.is_none_or(|variable| *own == variable)).map(|(row, _)| *row);
        match pick {
            Pick::First(column, offset) => {
                encode(own.nth(*offset).map_or(Cell::Null, |row| rows[row][*column]), &mut values)
            }
            Pick::Last(column, offset) => {
                encode(own.nth_back(*offset).map_or(Cell::Null, |row| rows[row][*column]), &mut values)
            }
            Pick::Aggregate(call) => {
                let (mut total, mut scratch) = (Total::new(call, false), KeyedState::new(None));
                let bags = &mut Bags { state: &mut scratch, key: &[], number: 0 };
                own.for_each(|row| total.update(call, |column| rows[row][column], row, 1, bags));
                total.result(call, bags, &mut values)?;
            }
        }
    }
    Ok(values)
}
