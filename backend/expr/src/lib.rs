//! SQL expressions: from text to a typed tree, and from the tree to values.
//!
//! [`sql`] parses text and binds it to a [`Tree`], by the rules of `typing`. An [`Expression`] evaluates a
//! tree over a batch of columns. Each function and operator is one entry in the table of `functions`, which
//! holds its types, its kernel and its line in the manual.

mod decimal;
mod eval;
mod functions;
mod javascript;
mod released;
pub mod sql;
mod typing;

use std::collections::BTreeMap;

use arrow::array::ArrayRef;
use sqlparser::ast;
use weir_model::{
    message::{Message, message},
    problem::Problem,
    time::Tz,
    value::{Column, Type},
};

pub use weir_plan::{Constant, Form, Tree};

use crate::eval::{Batch, Node, Setup};
pub use crate::{
    functions::{FAMILIES, Family, Scalar, function_names},
    javascript::{Library, check_functions},
    released::exact_value,
    typing::{call, cast, common_type},
};

/// The first failure of each failed row of a batch, by the row's index.
pub type Failures = BTreeMap<usize, Message>;

/// A tree that is ready to be evaluated.
#[derive(Clone)]
pub struct Expression {
    tree: Tree,
    root: Node,
    zone: Tz,
    reads: Vec<usize>,
    text: String,
}

impl Expression {
    /// Prepares a tree for evaluation. It refuses a constant that its function cannot use, such as a malformed pattern.
    pub fn new(tree: Tree, zone: Tz) -> Result<Self, Problem> {
        let root = Node::new(&tree, &mut Setup::new(zone))?;
        Ok(Self { reads: tree.columns(), tree, root, zone, text: String::new() })
    }

    /// Makes the messages of its failures begin with `text`.
    pub fn named(self, text: &str) -> Self {
        Self { text: text.to_owned(), ..self }
    }

    pub fn compile(text: &str, columns: &[Column], zone: Tz) -> Result<Self, Problem> {
        Self::compile_with(text, columns, zone, &Library::default())
    }

    /// The same, where it may also call a topology's own functions.
    pub fn compile_with(text: &str, columns: &[Column], zone: Tz, library: &Library) -> Result<Self, Problem> {
        sql::with_deep_stack(|| Self::of_syntax(&sql::parse_expression(text, columns)?, columns, zone, library))
    }

    pub fn of_syntax(syntax: &ast::Expr, columns: &[Column], zone: Tz, library: &Library) -> Result<Self, Problem> {
        let (tree, reads) = sql::bind_to_columns(syntax, columns, zone, library)?;
        Ok(Self { reads, text: syntax.to_string(), ..Self::new(tree, zone)? })
    }

    pub fn tree(&self) -> &Tree {
        &self.tree
    }

    pub fn kind(&self) -> Type {
        self.tree.kind
    }

    /// The places of the columns that it names, in the order in which it names them.
    pub fn reads(&self) -> &[usize] {
        &self.reads
    }

    /// The expression's text, which is the same whatever the spacing, the quoting or the case of keywords.
    pub fn canonical(&self) -> &str {
        &self.text
    }

    /// A row that fails is null in the result and listed in `failures`. The rows beside it are computed.
    pub fn evaluate(&self, columns: &[ArrayRef], rows: usize, failures: &mut Failures) -> ArrayRef {
        self.evaluate_in(&mut Batch::new(columns, rows, self.zone), failures)
    }

    /// Evaluates several expressions, which share the limits of one batch.
    pub fn evaluate_all<'a>(
        expressions: impl IntoIterator<Item = &'a Self>,
        columns: &[ArrayRef],
        rows: usize,
        failures: &mut Failures,
    ) -> Vec<ArrayRef> {
        let mut batch = None;
        let evaluate = |expression: &Self| {
            expression.evaluate_in(batch.get_or_insert_with(|| Batch::new(columns, rows, expression.zone)), failures)
        };
        expressions.into_iter().map(evaluate).collect()
    }

    fn evaluate_in(&self, batch: &mut Batch<'_>, failures: &mut Failures) -> ArrayRef {
        let (values, failed) = batch.evaluate(&self.root);
        if !failed.is_empty() {
            let place = (!self.text.is_empty()).then(|| Message::verbatim(shortened(&self.text, 200)));
            for (row, cause) in failed {
                failures.entry(row).or_insert_with(|| match &place {
                    Some(place) => message!("in-context", place, cause),
                    None => cause,
                });
            }
        }
        values
    }
}

impl std::fmt::Debug for Expression {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.tree.fmt(f)
    }
}

fn shortened(text: &str, characters: usize) -> String {
    text.char_indices().nth(characters).map_or_else(|| text.to_owned(), |(cut, _)| format!("{}…", &text[..cut]))
}

/// A short quotation for a message.
fn quoted(text: &str) -> String {
    format!("`{}`", shortened(text, 80))
}
