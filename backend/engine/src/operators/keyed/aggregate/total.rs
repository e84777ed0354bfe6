//! One aggregate's running total over rows that come and go.
//!
//! Counts and sums simply subtract. The others must know all their values to take one back, so they keep them in a
//! *bag*: a sorted multiset in the keyed state, whose first or last entry is then the minimum or maximum.

use serde::{Deserialize, Serialize};
use serde_bytes::{ByteBuf, Bytes};
use weir_columns::{Cell, nested::Composer};
use weir_model::{
    message::{Message, message},
    records::MAX_RECORD_BYTES,
    value::Type,
};
use weir_plan::{Call, Function, SortKey};

use super::exact::{Exact, Term};
use crate::{
    operators::window::Accumulator,
    state::{KeyedState, decode, encode, encode_in_order, serialize},
};

/// The running total of one aggregate call for one key. This is part of the checkpoint format.
#[derive(Clone, Serialize, Deserialize)]
pub enum Total {
    Count(i64),
    /// `total` wraps around, and `wraps` counts how often.
    Sum {
        rows: i64,
        total: i128,
        wraps: i64,
    },
    /// For sums of floats, and for the variance.
    Moments {
        rows: i64,
        sum: Exact,
        squares: Exact,
    },
    /// The least or greatest of rows that are never taken back: its sort key, and its encoded value.
    Best(Option<(ByteBuf, ByteBuf)>),
    InBag,
    /// The accumulator that windows use. It serves only where no row is taken back.
    Folded(Accumulator),
}

/// Where one call keeps its values.
pub struct Bags<'a> {
    pub state: &'a mut KeyedState,
    pub key: &'a [u8],
    /// The call's index among the operator's calls.
    pub number: usize,
}

/// The first byte of an entry's name, for each kind of bag. A `RowSet` under the same key has a lower one.
const SORTED: u8 = 8;
const DISTINCT: u8 = 9;

impl Bags<'_> {
    fn prefix(&self, kind: u8) -> Vec<u8> {
        let mut name = Vec::with_capacity(48);
        name.push(kind);
        name.extend((self.number as u16).to_be_bytes());
        name
    }

    /// Adds `weight` to an entry's count. Gives whether the entry has appeared or disappeared.
    fn add(&mut self, name: &[u8], value: &[u8], weight: i64) -> bool {
        let (mut before, buffer) = (0, &mut Vec::new());
        self.state.update(self.key, name, |stored| {
            before = stored.map_or(0, |stored| read(stored).0);
            let buffer = buffer;
            serialize(&(before + weight, Bytes::new(value)), buffer);
            (before + weight > 0).then_some(buffer)
        });
        (before > 0) != (before + weight > 0)
    }

    /// Each value in order, as often as it was added.
    fn values(&self) -> impl Iterator<Item = Cell<'_>> {
        let prefix = self.prefix(SORTED);
        let entries = self.state.starting_at(self.key, &prefix).take_while(move |(name, _)| name.starts_with(&prefix));
        entries.map(|(_, stored)| read(stored)).flat_map(|(count, value)| std::iter::repeat_n(value, count as usize))
    }

    fn last(&self) -> Option<Cell<'_>> {
        let prefix = self.prefix(SORTED);
        // No sort key begins with 255, so this bound lies just after the bag's last entry.
        let (name, stored) = self.state.last_before(self.key, &[&prefix[..], &[u8::MAX]].concat())?;
        name.starts_with(&prefix).then(|| read(stored).1)
    }
}

/// How often a bag holds a value, and the value.
fn read(stored: &[u8]) -> (i64, Cell<'_>) {
    let (count, value): (i64, &Bytes) = postcard::from_bytes(stored).expect("a bag wrote it");
    (count, decode(value).next().unwrap_or(Cell::Null))
}

impl Total {
    pub fn new(call: &Call, retracts: bool) -> Self {
        let moments = || Self::Moments { rows: 0, sum: Exact::default(), squares: Exact::default() };
        match call.function {
            Function::Count | Function::CountDistinct => Self::Count(0),
            Function::Sum | Function::Avg if call.argument_type == Type::Float => moments(),
            Function::Sum | Function::Avg => Self::Sum { rows: 0, total: 0, wraps: 0 },
            Function::Variance { .. } => moments(),
            Function::ArrayAgg(_) | Function::StringAgg(_) => Self::InBag,
            Function::Min | Function::Max | Function::First | Function::Last if retracts => Self::InBag,
            Function::First | Function::Last => Self::Best(None),
            Function::Min | Function::Max | Function::ApproxCountDistinct | Function::ApproxPercentile(_) => {
                Self::Folded(Accumulator::new(&call.function, call.argument_type))
            }
        }
    }

    /// Adds a row, or takes it back. Rows that the call's own order leaves equal go by their `position`.
    #[inline]
    pub fn update<'a>(
        &mut self,
        call: &Call,
        row: impl Fn(usize) -> Cell<'a>,
        position: usize,
        weight: i64,
        bags: &mut Bags<'_>,
    ) {
        if call.filter.is_none_or(|filter| row(filter) == Cell::Int(1)) {
            self.add(call, call.argument.map_or(Cell::Int(1), &row), row, position, weight, bags);
        }
    }

    /// Like `update`, for a row that has passed the call's filter and whose argument is `value`.
    #[inline(always)]
    pub fn add<'a>(
        &mut self,
        call: &Call,
        value: Cell<'a>,
        row: impl Fn(usize) -> Cell<'a>,
        position: usize,
        weight: i64,
        bags: &mut Bags<'_>,
    ) {
        if matches!(value, Cell::Null) && !call.keeps_nulls {
            return;
        }
        if call.distinct {
            let mut name = bags.prefix(DISTINCT);
            encode(value, &mut name);
            if !bags.add(&name, &[], weight) {
                return;
            }
        }
        match self {
            Self::Count(rows) => *rows += weight,
            Self::Sum { rows, total, wraps } => {
                let change = value.as_number().unwrap_or_default() * i128::from(weight);
                let (sum, wrapped) = total.overflowing_add(change);
                (*rows, *total, *wraps) = (*rows + weight, sum, *wraps + i64::from(wrapped) * change.signum() as i64);
            }
            Self::Moments { rows, sum, squares } => {
                let value = match value {
                    Cell::Float(value) => value.into(),
                    number => Term { mantissa: number.as_number().unwrap_or_default(), exponent: 0 },
                };
                *rows += weight;
                sum.add_term(value, weight);
                if matches!(call.function, Function::Variance { .. }) {
                    squares.add(&Exact::from(value).times(&value.into()), weight);
                }
            }
            Self::Folded(accumulator) => accumulator.add(value),
            Self::Best(_) | Self::InBag => {
                let (mut name, mut encoded) = (bags.prefix(SORTED), Vec::new());
                call.order.iter().for_each(|key| encode_in_order(row(key.value), key, &mut name));
                if call.function.depends_on_order() && !call.distinct {
                    encode_in_order(Cell::Int(position as i64), &SortKey::ascending(0), &mut name);
                }
                encode_in_order(value, &SortKey::ascending(0), &mut name);
                encode(value, &mut encoded);
                match self {
                    Self::Best(best) if best.as_ref().is_none_or(|(known, _)| (name > **known) == takes_last(call)) => {
                        *best = Some((name.into(), encoded.into()))
                    }
                    Self::Best(_) => {}
                    _ => _ = bags.add(&name, &encoded, weight),
                }
            }
        }
    }

    /// Appends the encoded result.
    pub fn result(&self, call: &Call, bags: &Bags<'_>, out: &mut Vec<u8>) -> Result<(), Message> {
        let unit = || Exact::from(10i128.pow(call.argument_type.scale().into()));
        let text;
        let cell = match (self, &call.function) {
            (Self::Count(rows), _) => Cell::Int(*rows),
            (Self::Sum { rows: 0, .. } | Self::Moments { rows: 0, .. } | Self::Best(None), _) => Cell::Null,
            (Self::Sum { total, wraps, .. }, _) if *wraps != 0 || total.unsigned_abs() >= 10u128.pow(38) => {
                return Err(message!("sum-too-many-digits"));
            }
            (Self::Sum { rows, total, .. }, Function::Avg) => {
                finite(Exact::from(*total).divided_by(&unit().times(&i128::from(*rows).into())))?
            }
            (Self::Sum { total, .. }, _) => Cell::number(*total),
            (Self::Moments { rows: 1, .. }, Function::Variance { sample: true, .. }) => Cell::Null,
            (Self::Moments { rows, sum, squares }, Function::Variance { sample, root }) => {
                let rows = i128::from(*rows);
                let mut spread = squares.times(&rows.into());
                spread.add(&sum.times(sum), -1);
                let variance =
                    spread.divided_by(&unit().times(&unit()).times(&(rows * (rows - i128::from(*sample))).into()));
                finite(if *root { variance.sqrt() } else { variance })?
            }
            (Self::Moments { rows, sum, .. }, function) => {
                finite(sum.divided_by(&i128::from(if *function == Function::Avg { *rows } else { 1 }).into()))?
            }
            (Self::Best(Some((_, value))), _) => decode(value).next().unwrap_or(Cell::Null),
            (Self::Folded(accumulator), function) => accumulator.result(function, call.argument_type)?,
            (Self::InBag, Function::ArrayAgg(_) | Function::StringAgg(_)) => {
                text = collect(call, bags)?;
                text.as_deref().map_or(Cell::Null, Cell::Text)
            }
            (Self::InBag, _) => if takes_last(call) { bags.last() } else { bags.values().next() }.unwrap_or(Cell::Null),
        };
        encode(cell, out);
        Ok(())
    }
}

fn takes_last(call: &Call) -> bool {
    matches!(call.function, Function::Max | Function::Last)
}

fn finite(value: f64) -> Result<Cell<'static>, Message> {
    if value.is_finite() { Ok(Cell::Float(value)) } else { Err(message!("result-too-large-for-float")) }
}

/// All values as one array or text, or nothing if there are none.
fn collect(call: &Call, bags: &Bags<'_>) -> Result<Option<Vec<u8>>, Message> {
    let values: Vec<Cell<'_>> = bags.values().take(MAX_RECORD_BYTES).collect();
    let text = match &call.function {
        _ if values.is_empty() => return Ok(None),
        Function::StringAgg(between) => {
            let texts = values.iter().map(|value| if let Cell::Text(text) = value { *text } else { &[] });
            texts.collect::<Vec<_>>().join(between.as_bytes())
        }
        Function::ArrayAgg(zone) => {
            let mut array = Composer::new(call.result, *zone);
            values.into_iter().for_each(|value| array.push(value));
            if let Cell::Text(text) = array.finish()? { text.to_vec() } else { Vec::new() }
        }
        _ => unreachable!("no other function collects"),
    };
    match text.len() <= MAX_RECORD_BYTES {
        true => Ok(Some(text)),
        false => Err(message!("collected-too-long", limit = MAX_RECORD_BYTES >> 20)),
    }
}
