//! An expression as plain data, which every engine reads.
//!
//! A tree is typed and normalized: each conversion is a `cast` in it, each function has its main name, and
//! what reads no column has been computed. So two spellings of one expression give equal trees.

use serde::{Deserialize, Serialize};
use weir_model::value::Type;

/// An expression, with the type of its value.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Tree {
    pub kind: Type,
    pub form: Form,
}

/// What a tree's root is.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Form {
    /// By its place in the row.
    Column(usize),
    Constant(Constant),
    /// A function or an operator. A `cast` converts to the type of its own tree.
    Call(String, Vec<Tree>),
}

/// A value of its tree's type.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Constant {
    Null,
    Bool(bool),
    /// Also a date's days and a timestamp's milliseconds since 1970.
    Int(i64),
    /// The bits, since floats have no `Eq`.
    Float(u64),
    /// The exact digits, such as `-12.50`.
    Decimal(String),
    Text(String),
}

impl Tree {
    pub fn column(index: usize, kind: Type) -> Self {
        Self { kind, form: Form::Column(index) }
    }

    pub fn constant(value: Constant, kind: Type) -> Self {
        Self { kind, form: Form::Constant(value) }
    }

    pub fn null(kind: Type) -> Self {
        Self::constant(Constant::Null, kind)
    }

    pub fn bool(value: bool) -> Self {
        Self::constant(Constant::Bool(value), Type::Bool)
    }

    pub fn int(value: i64) -> Self {
        Self::constant(Constant::Int(value), Type::Int)
    }

    pub fn text(value: impl Into<String>) -> Self {
        Self::constant(Constant::Text(value.into()), Type::String)
    }

    /// A call whose operands already have the types that it takes.
    pub fn typed_call(name: &str, operands: Vec<Tree>, kind: Type) -> Self {
        Self { kind, form: Form::Call(name.to_owned(), operands) }
    }

    pub fn as_call(&self) -> Option<(&str, &[Tree])> {
        if let Form::Call(name, operands) = &self.form { Some((name, operands)) } else { None }
    }

    pub fn as_int(&self) -> Option<i64> {
        if let Form::Constant(Constant::Int(value)) = self.form { Some(value) } else { None }
    }

    pub fn as_text(&self) -> Option<&str> {
        if let Form::Constant(Constant::Text(text)) = &self.form { Some(text) } else { None }
    }

    pub fn is_constant(&self) -> bool {
        matches!(self.form, Form::Constant(_))
    }

    pub fn is_null(&self) -> bool {
        self.form == Form::Constant(Constant::Null)
    }

    /// Whether it is SQL's bare `null`, which takes any type.
    pub fn is_bare_null(&self) -> bool {
        self.is_null() && self.kind == Type::String
    }

    /// The same root, over changed operands.
    pub fn map_operands(self, change: impl FnMut(Tree) -> Tree) -> Self {
        let Form::Call(name, operands) = self.form else { return self };
        Self { kind: self.kind, form: Form::Call(name, operands.into_iter().map(change).collect()) }
    }

    /// Shows `visitor` this tree, and then its operands from left to right.
    pub fn visit(&self, visitor: &mut impl FnMut(&Tree)) {
        visitor(self);
        if let Form::Call(_, operands) = &self.form {
            operands.iter().for_each(|operand| operand.visit(visitor));
        }
    }

    /// The columns that it reads, in the order of their first use.
    pub fn columns(&self) -> Vec<usize> {
        let (mut columns, mut seen) = (Vec::new(), std::collections::HashSet::new());
        self.visit(&mut |tree| match tree.form {
            Form::Column(index) if seen.insert(index) => columns.push(index),
            _ => {}
        });
        columns
    }

    /// The same expression over rows whose columns have moved.
    pub fn renumber(self, place: &impl Fn(usize) -> usize) -> Self {
        match self.form {
            Form::Column(index) => Self::column(place(index), self.kind),
            _ => self.map_operands(|operand| operand.renumber(place)),
        }
    }

    /// The conditions that `and` joins, or else this one.
    pub fn conjuncts(self) -> Vec<Tree> {
        match self.form {
            Form::Call(name, operands) if name == "and" => operands,
            _ => vec![self],
        }
    }

    /// The reverse of [`Self::conjuncts`].
    pub fn all(conditions: Vec<Tree>) -> Self {
        let mut conditions: Vec<Tree> = conditions.into_iter().flat_map(Self::conjuncts).collect();
        conditions.retain(|condition| *condition != Self::bool(true));
        match conditions.len() {
            0 => Self::bool(true),
            1 => conditions.remove(0),
            _ => Self::typed_call("and", conditions, Type::Bool),
        }
    }
}
