//! Evaluates a tree over a batch, each node once.
//!
//! A node is evaluated for a *selection* of the batch's rows: `and`, `or`, `case` and `coalesce` narrow it for the
//! operands that they guard. Its result has a place for every row, and means nothing outside the selection. A
//! row that fails is noted and goes on as null, so no row is ever computed twice.

mod compiled;
mod rows;

use std::sync::Arc;

use arrow::{
    array::{Array, ArrayRef, AsArray, BooleanArray, Datum, new_null_array},
    buffer::BooleanBuffer,
    compute::{interleave, nullif},
    datatypes::DataType,
};
use weir_columns::{Builder, Cell, data_type};
use weir_model::{
    message::{Message, message},
    problem::Problem,
    time::Tz,
    value::Type,
};

pub use self::{
    compiled::Compiled,
    rows::{Failure, Out, Outcome, Row, by_row, by_row_with_nulls, compute_rows, vectorized},
};
use crate::{Constant, Failures, Form, Tree, decimal, functions, javascript};

const MAX_VALUE_BYTES: usize = 16 << 20;
/// The text of a batch's columns, and of the values that are computed from them.
const MAX_BATCH_BYTES: usize = 128 << 20;
/// The text that may be written for a batch, kept or not. Slow functions count their steps as bytes.
const MAX_WORK: usize = 1 << 30;
/// The weight of all the patterns of one expression; see `functions::regex`.
const MAX_PATTERN_WEIGHT: usize = 1_000_000;

/// Why a row failed when one of the limits above was reached.
const VALUE_TOO_LARGE: Message = message!("text-too-long");
const BATCH_TOO_LARGE: Message = message!("batch-too-large");
const TOO_MUCH_WORK: Message = message!("batch-too-much-work");

/// The rows for which a node is evaluated.
pub type Selection = BooleanBuffer;

/// Computes a call from its operands, which it evaluates as far as it needs them.
pub type Kernel = Arc<dyn Fn(&mut Batch<'_>, &Call, &Selection) -> Values + Send + Sync>;

/// A node's result: a value for each row, or one for all.
#[derive(Clone)]
pub struct Values {
    pub array: ArrayRef,
    pub is_constant: bool,
}

impl Values {
    pub fn of_rows(array: impl Array + 'static) -> Self {
        Self { array: Arc::new(array), is_constant: false }
    }

    /// The result of a kernel that was given `operands`.
    pub fn computed_from(operands: &[&Values], array: ArrayRef) -> Self {
        Self { array, is_constant: operands.iter().all(|operand| operand.is_constant) }
    }

    fn null(kind: Type, zone: Tz) -> Self {
        Self { array: new_null_array(&data_type(kind, zone), 1), is_constant: true }
    }

    /// The rows whose value is not null.
    pub fn known(&self, rows: usize) -> Selection {
        match self.array.nulls() {
            Some(nulls) if !self.is_constant => nulls.inner().clone(),
            Some(nulls) if nulls.is_null(0) => Selection::new_unset(rows),
            _ => Selection::new_set(rows),
        }
    }

    /// The rows whose value is `wanted`, and so not null.
    pub fn equal_to(&self, wanted: bool, rows: usize) -> Selection {
        let bits = self.array.as_boolean().values();
        match (self.is_constant, wanted) {
            (true, _) if bits.value(0) == wanted => self.known(rows),
            (true, _) => Selection::new_unset(rows),
            (false, true) => bits & &self.known(rows),
            (false, false) => &!bits & &self.known(rows),
        }
    }
}

impl Datum for Values {
    fn get(&self) -> (&dyn Array, bool) {
        (&self.array, self.is_constant)
    }
}

/// What the kernels of one expression are prepared with.
pub struct Setup {
    pub zone: Tz,
    /// What is left of the limit on patterns.
    pub pattern_weight: usize,
}

impl Setup {
    pub fn new(zone: Tz) -> Self {
        Self { zone, pattern_weight: MAX_PATTERN_WEIGHT }
    }
}

/// A tree with a kernel for each call.
#[derive(Clone)]
pub enum Node {
    Column(usize, Type),
    Constant(Values, Type),
    Call(Kernel, Arc<Call>),
}

/// What a kernel is asked to compute.
pub struct Call {
    pub kind: Type,
    pub operands: Vec<Node>,
}

impl Node {
    pub fn new(tree: &Tree, setup: &mut Setup) -> Result<Self, Problem> {
        Ok(match &tree.form {
            Form::Column(index) => Self::Column(*index, tree.kind),
            Form::Constant(value) => Self::Constant(constant(value, tree.kind, setup.zone), tree.kind),
            Form::Call(name, trees) => {
                let mut operands = Vec::with_capacity(trees.len());
                for operand in trees {
                    operands.push(Self::new(operand, setup)?);
                }
                let kernel = match name.as_str() {
                    javascript::NAME => javascript::prepare(trees, setup)?,
                    _ => functions::find(name)?.prepare(trees, tree.kind, setup)?,
                };
                Self::Call(kernel, Arc::new(Call { kind: tree.kind, operands }))
            }
        })
    }

    pub fn kind(&self) -> Type {
        match self {
            Self::Column(_, kind) | Self::Constant(_, kind) => *kind,
            Self::Call(_, call) => call.kind,
        }
    }

    pub fn evaluate(&self, batch: &mut Batch<'_>, selection: &Selection) -> Values {
        match self {
            Self::Constant(values, _) => values.clone(),
            Self::Column(index, kind) => batch.column(*index, *kind, selection),
            Self::Call(_, call) if selection.set_indices().next().is_none() => Values::null(call.kind, batch.zone),
            Self::Call(_, call) if batch.held > MAX_BATCH_BYTES => batch.fail_all(call.kind, selection),
            Self::Call(kernel, call) => {
                // A kernel drops its operands before it returns, so `held` grows only by the result.
                let held = batch.held;
                let values = kernel(batch, call, selection);
                let text = text_bytes(&values.array);
                batch.held = held + text + values.array.len() * values.array.data_type().primitive_width().unwrap_or(1);
                batch.work += text;
                values
            }
        }
    }
}

fn constant(value: &Constant, kind: Type, zone: Tz) -> Values {
    let mut column = Builder::new(kind, zone);
    column.push(match value {
        Constant::Null => Cell::Null,
        Constant::Bool(value) => Cell::Int((*value).into()),
        Constant::Int(value) => Cell::Int(*value),
        Constant::Float(bits) => Cell::Float(f64::from_bits(*bits)),
        Constant::Decimal(digits) => decimal::read(digits, kind.scale()).map_or(Cell::Null, Cell::number),
        Constant::Text(text) => Cell::Text(text.as_bytes()),
    });
    Values { array: column.finish(), is_constant: true }
}

pub fn text_bytes(array: &ArrayRef) -> usize {
    let offsets = array.as_string_opt::<i32>().map_or(&[0][..], |texts| texts.value_offsets());
    (offsets[offsets.len() - 1] - offsets[0]) as usize
}

/// The evaluation of one node's expressions over one batch of rows.
pub struct Batch<'a> {
    columns: &'a [ArrayRef],
    pub rows: usize,
    pub zone: Tz,
    failures: Failures,
    /// How much text the values may have, beside that of the columns.
    room: usize,
    /// The bytes of the values that are waiting to be used.
    held: usize,
    work: usize,
}

impl<'a> Batch<'a> {
    pub fn new(columns: &'a [ArrayRef], rows: usize, zone: Tz) -> Self {
        let room = MAX_BATCH_BYTES.saturating_sub(columns.iter().map(text_bytes).sum());
        Self { columns, rows, zone, failures: Failures::new(), room, held: 0, work: 0 }
    }

    /// One row without columns, to compute a constant that takes no more than `room` bytes or steps.
    pub fn for_constant(zone: Tz, room: usize) -> Self {
        Self { room, work: MAX_WORK.saturating_sub(room), ..Self::new(&[], 1, zone) }
    }

    /// A value for each row, which is null for those that failed.
    pub fn evaluate(&mut self, root: &Node) -> (ArrayRef, Failures) {
        let all = Selection::new_set(self.rows);
        let mut values = root.evaluate(self, &all);
        if values.is_constant {
            values = self.merge(root.kind(), &[(all, values)]);
            self.held += text_bytes(&values.array);
        }
        let failures = std::mem::take(&mut self.failures);
        if failures.is_empty() {
            return (values.array, failures);
        }
        let failed: BooleanArray = (0..self.rows).map(|row| Some(failures.contains_key(&row))).collect();
        (nullif(&values.array, &failed).expect("both have a value for each row"), failures)
    }

    /// Evaluates a node as `try` does: a row that fails is null. A row that hits a limit of the batch still fails.
    pub fn attempt(&mut self, node: &Node, selection: &Selection) -> Values {
        let earlier = std::mem::take(&mut self.failures);
        let values = node.evaluate(self, selection);
        let failed = std::mem::replace(&mut self.failures, earlier);
        if failed.is_empty() {
            return values;
        }
        let sound = Selection::collect_bool(self.rows, |row| !failed.contains_key(&row));
        for (row, cause) in failed.into_iter().filter(|(_, cause)| [BATCH_TOO_LARGE, TOO_MUCH_WORK].contains(cause)) {
            self.failures.entry(row).or_insert(cause);
        }
        self.merge(node.kind(), &[(selection & &sound, values)])
    }

    fn column(&mut self, index: usize, kind: Type, selection: &Selection) -> Values {
        let values = Values { array: self.columns[index].clone(), is_constant: false };
        match (values.array.data_type(), kind) {
            (DataType::Null, _) => Values::null(kind, self.zone),
            // Here a sum has outgrown 64 bits.
            (DataType::Decimal128(..), Type::Int) => {
                compute_rows(self, kind, &[(kind, values)], selection, &mut |row, out| out.put(row.number(0)))
            }
            _ => values,
        }
    }

    /// Whether a kernel may write so much more text.
    pub fn has_room_for(&self, bytes: usize) -> bool {
        self.held + bytes <= self.room && self.work + bytes <= MAX_WORK
    }

    fn fail_all(&mut self, kind: Type, selection: &Selection) -> Values {
        for row in selection.set_indices() {
            self.failures.entry(row).or_insert(BATCH_TOO_LARGE);
        }
        Values::null(kind, self.zone)
    }

    /// Takes each row from the part that selects it. A row that none selects is null.
    pub fn merge(&mut self, kind: Type, parts: &[(Selection, Values)]) -> Values {
        let null = Values::null(kind, self.zone);
        let mut sources = vec![(parts.len(), 0); self.rows];
        let mut most_text = 0;
        for (at, (selection, values)) in parts.iter().enumerate() {
            let step = usize::from(!values.is_constant);
            selection.set_indices().for_each(|row| sources[row] = (at, row * step));
            most_text += text_bytes(&values.array) * if values.is_constant { selection.count_set_bits() } else { 1 };
        }
        let arrays: Vec<&dyn Array> = parts.iter().map(|(_, part)| part).chain([&null]).map(|it| &*it.array).collect();
        if most_text > 0 && !self.has_room_for(most_text) {
            let mut bytes = 0;
            for (row, source) in sources.iter_mut().enumerate().filter(|(_, source)| source.0 < parts.len()) {
                let length = arrays[source.0].as_string::<i32>().value(source.1).len();
                if self.has_room_for(bytes + length) {
                    bytes += length;
                } else {
                    *source = (parts.len(), 0);
                    self.failures.entry(row).or_insert(BATCH_TOO_LARGE);
                }
            }
        }
        Values { array: interleave(&arrays, &sources).expect("the parts have one type"), is_constant: false }
    }
}
