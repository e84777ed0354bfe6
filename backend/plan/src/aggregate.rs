//! Totals over groups of rows.

use serde::Serialize;
use weir_model::{
    time::{Millis, Tz},
    value::Type,
};

use crate::SortKey;

/// What SQL calls the aggregate functions.
pub const AGGREGATES: &[&str] = &[
    "count",
    "sum",
    "min",
    "max",
    "avg",
    "approx_count_distinct",
    "approx_percentile",
    "arg_min",
    "arg_max",
    "min_by",
    "max_by",
    "array_agg",
    "string_agg",
    "listagg",
    "stddev",
    "stddev_samp",
    "stddev_pop",
    "variance",
    "var_samp",
    "var_pop",
    "bool_and",
    "bool_or",
    "count_if",
    "any_value",
    "first_value",
    "last_value",
];

/// An aggregate function. Fingerprints hash the variants' names, so renaming one would orphan stored state.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub enum Function {
    Count,
    CountDistinct,
    ApproxCountDistinct,
    Sum,
    Min,
    Max,
    Avg,
    ApproxPercentile(f64),
    /// The variance of a sample, or else of the whole population. With `root`, the standard deviation.
    Variance {
        sample: bool,
        root: bool,
    },
    /// The value in the first row of the call's order.
    First,
    Last,
    /// With the zone in which its times are written.
    ArrayAgg(Tz),
    /// With the text between two values.
    StringAgg(String),
}

impl Function {
    /// Whether it is an approximate aggregate. Its sketch keeps too little of each row to take one back.
    pub fn is_sketch(&self) -> bool {
        matches!(self, Self::ApproxCountDistinct | Self::ApproxPercentile(_))
    }

    /// Whether its result for no rows is 0, and not null.
    pub fn counts(&self) -> bool {
        matches!(self, Self::Count | Self::CountDistinct | Self::ApproxCountDistinct)
    }

    pub fn depends_on_order(&self) -> bool {
        matches!(self, Self::First | Self::Last | Self::ArrayAgg(_) | Self::StringAgg(_))
    }
}

/// One use of an aggregate function. `V` is how a value of the row is given: by its column, or by an expression.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Call<V = usize> {
    pub function: Function,
    /// Absent for `count(*)`.
    pub argument: Option<V>,
    pub argument_type: Type,
    /// Only rows for which this is true count.
    pub filter: Option<V>,
    /// Whether a null argument counts as a value.
    pub keeps_nulls: bool,
    /// Whether equal arguments count once.
    pub distinct: bool,
    pub order: Vec<SortKey<V>>,
    pub result: Type,
}

impl<V> Call<V> {
    /// A call without a filter or an order.
    pub fn plain(function: Function, argument: Option<V>, argument_type: Type, result: Type) -> Self {
        let (distinct, order) = (function == Function::CountDistinct, Vec::new());
        Self { function, argument, argument_type, filter: None, keeps_nulls: false, distinct, order, result }
    }

    pub fn values(&self) -> impl Iterator<Item = &V> {
        self.argument.iter().chain(&self.filter).chain(self.order.iter().map(|key| &key.value))
    }

    pub fn map<W>(self, mut convert: impl FnMut(V) -> W) -> Call<W> {
        let Self { function, argument, argument_type, filter, keeps_nulls, distinct, order, result } = self;
        let (argument, filter) = (argument.map(&mut convert), filter.map(&mut convert));
        let order = order.into_iter().map(|key| key.map(&mut convert)).collect();
        Call { function, argument, argument_type, filter, keeps_nulls, distinct, order, result }
    }

    /// Whether a window can compute it in slices and merge them.
    pub fn merges(&self) -> bool {
        let is_plain = !self.distinct || self.function == Function::CountDistinct;
        is_plain && !self.function.depends_on_order() && !matches!(self.function, Function::Variance { .. })
    }
}

/// Totals by key. A result row is the key and then each call's result.
#[derive(Debug, Clone, Serialize)]
pub struct Aggregate {
    pub key: Vec<usize>,
    pub calls: Vec<Call>,
    /// Whether rows may be taken back.
    pub retracts: bool,
    pub closing: Option<Closing>,
}

/// A time in the key, such as a window's end, that tells when no more rows can come for that key.
#[derive(Debug, Clone, Copy, Serialize)]
pub struct Closing {
    /// The time column's index in the key.
    pub place: usize,
    /// The key is closed, and its state freed, when the watermark is more than this past that time.
    pub delay: Millis,
    /// Whether results wait for that moment, and so are appended.
    pub once: bool,
}
