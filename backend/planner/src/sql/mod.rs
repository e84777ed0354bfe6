//! SQL to a [`Relation`]: this *binds* a query, which is to give each name its column and each expression its type.
//!
//! `sqlparser` makes the syntax tree, and `weir_expr` types scalar expressions. What is left is here, one clause to a
//! file. Each problem gets the line and column of the part that it is about.

mod aggregates;
mod expressions;
mod from;
mod groups;
mod match_recognize;
mod over;
pub mod pattern;
mod query;
mod scope;
mod select;
mod syntax;
mod windows;

use sqlparser::ast::{Cte, Spanned};
use weir_expr::Library;
use weir_model::{
    message::{Message, message},
    problem::{Position, Problem},
};
use weir_plan::{Edge, PortId};

pub use self::{
    aggregates::{Arguments, aggregate_call},
    expressions::Level,
    from::unnest,
    scope::{Name, Scope, Table},
    syntax::{parse_expression, parse_query, parse_sort_key, tables_of},
    windows::length,
};
use crate::relation::Columns;

/// Limits on binding. A `with` query or an alias is bound anew at each use,
/// so a short text could expand to a vast query.
const MAX_TABLES: usize = 500;
const MAX_EXPRESSION_STEPS: usize = 1_000_000;

/// Binds one query: it holds the names that are in sight, and the columns made so far.
pub struct Binder<'a> {
    pub columns: Columns,
    library: Library,
    /// The ports that the query may read, by their names.
    inputs: &'a [(String, PortId, Edge)],
    /// The `with` queries in sight, each with the number of scopes around it.
    named_queries: Vec<(Cte, usize)>,
    /// The columns of the queries around the present one, outermost first.
    outer: Vec<Scope>,
    tables_read: usize,
    steps: usize,
}

impl<'a> Binder<'a> {
    pub fn new(columns: Columns, library: &Library, inputs: &'a [(String, PortId, Edge)]) -> Self {
        Self {
            columns,
            library: library.clone(),
            inputs,
            named_queries: Vec::new(),
            outer: Vec::new(),
            tables_read: 0,
            steps: 0,
        }
    }
}

/// Where a piece of syntax begins, if the parser kept that.
fn place(syntax: &impl Spanned) -> Option<Position> {
    let start = syntax.span().start;
    (start.line > 0).then_some(Position { line: start.line as u32, column: start.column as u32 })
}

/// Says where a problem is, unless it has a more exact place already.
fn located(syntax: &impl Spanned) -> impl FnOnce(Problem) -> Problem {
    move |problem| weir_expr::sql::located(problem, syntax)
}

fn refusal<T>(syntax: &impl Spanned, message: Message, remedy: Message) -> Result<T, Problem> {
    Err(located(syntax)(Problem::new(message, remedy)))
}

/// Refuses the first of these clauses that is given. The parser takes those of many dialects.
fn refuse_clauses(syntax: &impl Spanned, clauses: &[(Message, bool)]) -> Result<(), Problem> {
    match clauses.iter().find(|(_, is_given)| *is_given) {
        Some((clause, _)) => refusal(syntax, message!("clause-unknown", clause), message!("leave-out-or-standard-sql")),
        None => Ok(()),
    }
}
