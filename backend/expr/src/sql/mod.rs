//! SQL text to a typed tree. `parse` gives sqlparser's syntax tree, within limits, and `bind` gives it a meaning.

mod bind;
mod dialect;
mod forms;
mod interval;
mod parse;
mod types;

use std::ops::ControlFlow;

use sqlparser::ast::{Expr, Ident, visit_expressions};
use weir_model::{message::message, problem::Problem, time::Tz, value::Column};

pub(crate) use self::interval::Length;
pub use self::{
    bind::{Resolve, bind, located},
    interval::interval,
    parse::{parse, tokenize, with_deep_stack},
    types::{parse_type, type_of},
};
use crate::{Library, Tree, call};

pub fn parse_expression(text: &str, columns: &[Column]) -> Result<Expr, Problem> {
    let is_column = |name: &str| columns.iter().any(|column| column.name == name);
    // Text that is exactly a column's name needs no SQL quotes:
    // YAML has already removed those of `event_time: "@timestamp"`.
    if is_column(text) {
        return Ok(Expr::Identifier(Ident::with_quote('"', text)));
    }
    parse(tokenize(text)?, &is_column, |parser| parser.parse_expr())
}

/// The tree of an expression over one row, and the columns that its text names.
pub(crate) fn bind_to_columns(
    syntax: &Expr,
    columns: &[Column],
    zone: Tz,
    library: &Library,
) -> Result<(Tree, Vec<usize>), Problem> {
    let find = |name: &str| columns.iter().position(|column| column.name == name);
    let unknown =
        |name: &str| Problem::unknown(message!("noun-column"), name, columns.iter().map(|column| column.name.as_str()));
    let mut resolve = |syntax: &Expr| match syntax {
        Expr::Identifier(name) => match find(&name.value) {
            Some(index) => Ok(Some(Tree::column(index, columns[index].kind))),
            None if name.quote_style == Some('"') => {
                let problem = unknown(&name.value);
                Err(Problem { remedy: message!("text-takes-single-quotes", remedy = problem.remedy), ..problem })
            }
            None => Err(unknown(&name.value)),
        },
        Expr::CompoundIdentifier(parts) if let Some(index) = find(&parts[0].value) => {
            let member = |row, name: &Ident| call("member", vec![row, Tree::text(&name.value)], zone);
            parts[1..].iter().try_fold(Tree::column(index, columns[index].kind), member).map(Some)
        }
        Expr::CompoundIdentifier(parts) => {
            let name = parts.iter().map(|part| part.value.as_str()).collect::<Vec<_>>().join(".");
            let remedy = message!("write-column-in-quotes", name);
            Err(Problem { remedy, ..unknown(&name) })
        }
        Expr::Subquery(_) | Expr::InSubquery { .. } | Expr::Exists { .. } => {
            Err(Problem::new(message!("query-in-expression"), message!("use-lookup-for-table")))
        }
        _ => Ok(None),
    };
    let tree = bind(syntax, &mut resolve, zone, library)?;
    let mut reads = Vec::new();
    let _: ControlFlow<()> = visit_expressions(syntax, |syntax| {
        let name = match syntax {
            Expr::Identifier(name) => Some(name),
            Expr::CompoundIdentifier(parts) => parts.first(),
            _ => None,
        };
        reads.extend(name.and_then(|name| find(&name.value)).filter(|index| !reads.contains(index)));
        ControlFlow::Continue(())
    });
    Ok((tree, reads))
}
