//! One aggregate's state for one group of rows. Accumulators merge, and the order of rows and merges
//! does not show in the result.

use serde::{Deserialize, Serialize};
use simple_hll::HyperLogLog;
use sketches_ddsketch::{Config, DDSketch};
use weir_columns::Cell;
use weir_model::{
    message::{Message, message},
    time::Millis,
    value::Type,
};
use weir_plan::{Function, Span};

use crate::state::{encode, float_order, stable_hash};

/// The state of one aggregate for one group of rows.
#[derive(Clone, Serialize, Deserialize)]
pub enum Accumulator {
    Count(u64),
    Sum {
        overflowed: bool,
        rows: u64,
        total: i128,
    },
    /// What each addition rounds away is summed in `error`, which gives twice a float's precision.
    FloatSum {
        rows: u64,
        total: f64,
        error: f64,
    },
    /// A float is held as the integer that sorts as it does.
    Extreme {
        greatest: bool,
        known: bool,
        value: i128,
    },
    TextExtreme {
        greatest: bool,
        #[serde(with = "serde_bytes")]
        value: Option<Box<[u8]>>,
    },
    /// A distinct count. `everywhere` counts the values that were new to all windows of the cell's span, and
    /// `elsewhere` those new only to the given windows. The window decides what is new, since that depends on other
    /// slices.
    Distinct {
        everywhere: u64,
        elsewhere: Box<[(Span, u64)]>,
    },
    ApproxDistinct(Box<Cardinality>),
    Percentile(Box<DDSketch>),
    /// Some rows came before the aggregate was added, so every window that holds them has null.
    Unknown,
}

/// The state of an approximate distinct count. It holds the hashes themselves while they take less room than a sketch.
#[derive(Clone, Serialize, Deserialize)]
pub enum Cardinality {
    Hashes(Vec<u64>),
    /// 2^14 registers: a standard error of 0.8%.
    Sketch(#[serde(with = "registers")] HyperLogLog<14>),
}

/// A sketch is stored as its registers.
mod registers {
    use serde::{Deserializer, Serializer};
    use simple_hll::HyperLogLog;

    pub fn serialize<S: Serializer>(sketch: &HyperLogLog<14>, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(sketch.get_registers())
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<HyperLogLog<14>, D::Error> {
        serde_bytes::deserialize(deserializer).map(HyperLogLog::with_registers)
    }
}

const MAX_EXACT_HASHES: usize = 2000;
const PERCENTILE_ERROR: f64 = 0.01;

impl Cardinality {
    fn add(&mut self, hash: u64) {
        match self {
            Self::Sketch(sketch) => sketch.add_hash(hash),
            Self::Hashes(hashes) => {
                if let Err(at) = hashes.binary_search(&hash) {
                    hashes.insert(at, hash);
                }
                if hashes.len() > MAX_EXACT_HASHES {
                    self.merge(&Self::Sketch(HyperLogLog::new()));
                }
            }
        }
    }

    fn merge(&mut self, other: &Self) {
        match (&mut *self, other) {
            (_, Self::Hashes(hashes)) => hashes.iter().for_each(|hash| self.add(*hash)),
            (Self::Sketch(sketch), Self::Sketch(other)) => sketch.merge(other),
            (Self::Hashes(_), Self::Sketch(_)) => {
                let hashes = std::mem::replace(self, other.clone());
                self.merge(&hashes);
            }
        }
    }
}

impl Accumulator {
    pub fn new(function: &Function, argument: Type) -> Self {
        let greatest = *function == Function::Max;
        match (function, argument) {
            (Function::Count, _) => Self::Count(0),
            (Function::CountDistinct, _) => Self::Distinct { everywhere: 0, elsewhere: Box::default() },
            (Function::ApproxCountDistinct, _) => Self::ApproxDistinct(Box::new(Cardinality::Hashes(Vec::new()))),
            (Function::ApproxPercentile(_), _) => {
                Self::Percentile(Box::new(DDSketch::new(Config::new(PERCENTILE_ERROR, 4096, 1e-12))))
            }
            (Function::Sum | Function::Avg, Type::Float) => Self::FloatSum { rows: 0, total: 0.0, error: 0.0 },
            (Function::Sum | Function::Avg, _) => Self::Sum { overflowed: false, rows: 0, total: 0 },
            (Function::Min | Function::Max, Type::String | Type::Json) => Self::TextExtreme { greatest, value: None },
            (Function::Min | Function::Max, _) => Self::Extreme { greatest, known: false, value: 0 },
            _ => unreachable!("no other aggregate is computed in slices"),
        }
    }

    /// `cell` is not null.
    #[inline(always)]
    pub fn add(&mut self, cell: Cell<'_>) {
        match (&mut *self, cell) {
            (Self::Count(rows), _) => *rows += 1,
            (Self::Sum { .. }, _) => self.add_sum(1, cell.as_number().unwrap_or_default(), false),
            (Self::FloatSum { .. }, Cell::Float(value)) => self.add_float_sum(1, value, 0.0),
            (Self::Extreme { .. }, Cell::Float(value)) => self.add_extreme(float_order(value.to_bits() as i64).into()),
            (Self::Extreme { .. }, _) => self.add_extreme(cell.as_number().unwrap_or_default()),
            _ => self.add_rarer(cell),
        }
    }

    fn add_rarer(&mut self, cell: Cell<'_>) {
        match (self, cell) {
            (Self::TextExtreme { greatest, value }, Cell::Text(text))
                if value.as_deref().is_none_or(|best| text != best && (text > best) == *greatest) =>
            {
                *value = Some(text.into())
            }
            (Self::ApproxDistinct(seen), Cell::Text(text)) => seen.add(stable_hash(text)),
            (Self::ApproxDistinct(seen), Cell::Int(value)) => seen.add(stable_hash(&value.to_le_bytes())),
            (Self::ApproxDistinct(seen), _) => {
                let mut bytes = Vec::new();
                encode(cell, &mut bytes);
                seen.add(stable_hash(&bytes));
            }
            (Self::Percentile(sketch), Cell::Float(value)) => sketch.add(value),
            (Self::Percentile(sketch), _) => sketch.add(cell.as_number().unwrap_or_default() as f64),
            _ => {}
        }
    }

    #[inline(always)]
    fn add_sum(&mut self, more_rows: u64, more: i128, more_overflowed: bool) {
        let Self::Sum { overflowed, rows, total } = self else { return };
        let (sum, wrapped) = total.overflowing_add(more);
        (*overflowed, *rows, *total) = (*overflowed | wrapped | more_overflowed, *rows + more_rows, sum);
    }

    #[inline(always)]
    fn add_float_sum(&mut self, more_rows: u64, more: f64, more_error: f64) {
        let Self::FloatSum { rows, total, error } = self else { return };
        let sum = *total + more;
        let lost = if total.abs() >= more.abs() { (*total - sum) + more } else { (more - sum) + *total };
        (*rows, *total, *error) = (*rows + more_rows, sum, *error + lost + more_error);
    }

    #[inline(always)]
    fn add_extreme(&mut self, candidate: i128) {
        if let Self::Extreme { greatest, known, value } = self
            && (!*known || (candidate > *value) == *greatest)
        {
            (*known, *value) = (true, candidate);
        }
    }

    /// Adds the rows of `other`. Distinct counts do not add up, and are left alone.
    #[inline(always)]
    pub fn merge(&mut self, other: &Self) {
        match (&mut *self, other) {
            (Self::Count(rows), Self::Count(more)) => *rows += more,
            (_, Self::Unknown) => *self = Self::Unknown,
            (_, Self::Sum { overflowed, rows, total }) => self.add_sum(*rows, *total, *overflowed),
            (_, Self::FloatSum { rows, total, error }) => self.add_float_sum(*rows, *total, *error),
            (_, Self::Extreme { known: true, value, .. }) => self.add_extreme(*value),
            (_, Self::TextExtreme { value: Some(text), .. }) => self.add_rarer(Cell::Text(text)),
            (Self::ApproxDistinct(seen), Self::ApproxDistinct(other)) => seen.merge(other),
            (Self::Percentile(sketch), Self::Percentile(other)) => {
                sketch.merge(other).expect("all sketches have one configuration")
            }
            _ => {}
        }
    }

    /// Like `merge`, but adds up distinct counts too. That is right for two parts of one cell, since a value that one
    /// part had was not counted in the other.
    pub fn merge_with_credits(&mut self, other: &Self) {
        let (Self::Distinct { everywhere, elsewhere }, Self::Distinct { everywhere: more, elsewhere: others }) =
            (&mut *self, other)
        else {
            return self.merge(other);
        };
        let mut credits = std::collections::BTreeMap::from_iter(elsewhere.iter().copied());
        others.iter().for_each(|(span, values)| *credits.entry(*span).or_default() += values);
        (*everywhere, *elsewhere) = (*everywhere + more, credits.into_iter().collect());
    }

    /// Adds what `slice` contributes to the window that ends at `end`.
    #[inline]
    pub fn merge_slice(&mut self, slice: &Self, end: Millis) {
        match (&mut *self, slice) {
            (Self::Distinct { everywhere: total, .. }, Self::Distinct { everywhere, elsewhere }) => {
                *total += everywhere
                    + elsewhere.iter().filter(|(span, _)| span.holds(end)).map(|(_, values)| values).sum::<u64>();
            }
            _ => self.merge(slice),
        }
    }

    /// Reads the accumulator and what it points to, so that both are in the processor's cache.
    #[inline(always)]
    pub fn touch(&self) -> u64 {
        if let Self::Distinct { elsewhere, .. } = self { elsewhere.first().map_or(0, |(_, values)| *values) } else { 0 }
    }

    /// Counts a distinct value for the windows `span`, or for all of the group's.
    #[inline]
    pub fn credit(&mut self, span: Option<Span>) {
        let Self::Distinct { everywhere, elsewhere } = self else { return };
        let Some(span) = span else { return *everywhere += 1 };
        match elsewhere.binary_search_by_key(&span, |(known, _)| *known) {
            Ok(at) => elsewhere[at].1 += 1,
            Err(at) => *elsewhere = [&elsewhere[..at], &[(span, 1)], &elsewhere[at..]].concat().into(),
        }
    }

    pub fn result(&self, function: &Function, argument: Type) -> Result<Cell<'_>, Message> {
        let unit = || if let Type::Decimal { scale, .. } = argument { 10f64.powi(scale.into()) } else { 1.0 };
        let mean = *function == Function::Avg;
        Ok(match self {
            Self::Count(count) | Self::Distinct { everywhere: count, .. } => Cell::Int(*count as i64),
            Self::Unknown
            | Self::Sum { rows: 0, .. }
            | Self::FloatSum { rows: 0, .. }
            | Self::Extreme { known: false, .. } => Cell::Null,
            Self::Sum { overflowed, total, .. } if *overflowed || total.unsigned_abs() >= 10u128.pow(38) => {
                return Err(message!("sum-too-many-digits"));
            }
            Self::Sum { rows, total, .. } if mean => Cell::Float(*total as f64 / (*rows as f64 * unit())),
            Self::Sum { total, .. } => Cell::number(*total),
            Self::FloatSum { total, error, .. } if !(total + error).is_finite() => {
                return Err(message!("sum-too-large-for-float"));
            }
            Self::FloatSum { rows, total, error } => {
                Cell::Float((total + error) / if mean { *rows as f64 } else { 1.0 })
            }
            Self::Extreme { value, .. } if argument == Type::Float => {
                Cell::Float(f64::from_bits(float_order(*value as i64) as u64))
            }
            Self::Extreme { value, .. } => Cell::number(*value),
            Self::TextExtreme { value, .. } => value.as_deref().map_or(Cell::Null, Cell::Text),
            Self::ApproxDistinct(seen) => Cell::Int(match &**seen {
                Cardinality::Hashes(hashes) => hashes.len(),
                Cardinality::Sketch(sketch) => sketch.count(),
            } as i64),
            Self::Percentile(sketch) => {
                let share = if let Function::ApproxPercentile(share) = *function { share } else { 0.5 };
                let estimate = sketch.quantile(share).ok().flatten().zip(sketch.min().zip(sketch.max()));
                estimate.map_or(Cell::Null, |(value, (least, most))| Cell::Float(value.clamp(least, most) / unit()))
            }
        })
    }

    fn heap_bytes(&self) -> usize {
        match self {
            Self::TextExtreme { value, .. } => value.as_ref().map_or(0, |text| text.len()),
            Self::Distinct { elsewhere, .. } => size_of_val(&**elsewhere),
            Self::ApproxDistinct(seen) => {
                size_of::<Cardinality>()
                    + if let Cardinality::Hashes(hashes) = &**seen { 8 * hashes.capacity() } else { 1 << 14 }
            }
            Self::Percentile(sketch) => size_of::<DDSketch>() + 8 * sketch.length(),
            _ => 0,
        }
    }

    /// The memory of groups of `width` accumulators. What they point to is estimated from a sample.
    pub fn bytes_of(all: &[Self], width: usize) -> usize {
        let stride = all.len() / width / 64 + 1;
        size_of_val(all) + stride * all.chunks(width).step_by(stride).flatten().map(Self::heap_bytes).sum::<usize>()
    }
}
