//! Text to a syntax tree of bounded size.

use std::ops::ControlFlow;

use datafusion_sql::sqlparser::{
    ast::{Expr, Ident, Visit, Visitor},
    dialect::GenericDialect,
    keywords::Keyword,
    parser::Parser,
    tokenizer::{Token, Tokenizer},
};
use weir_model::{problem::Problem, value::Column};

const MAX_TOKENS: usize = 50_000;
const MAX_DEPTH: usize = 256;

/// Planning recurses once for each level of an expression, with large frames.
pub fn with_deep_stack<T: Send>(work: impl FnOnce() -> Result<T, Problem> + Send) -> Result<T, Problem> {
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().stack_size(256 << 20).spawn_scoped(scope, work);
        let planned = thread.ok().and_then(|thread| thread.join().ok());
        planned.unwrap_or_else(|| Err(Problem::new("the expression could not be planned", "write it another way")))
    })
}

pub fn parse(text: &str, columns: &[Column]) -> Result<Expr, Problem> {
    let is_column = |name: &str| columns.iter().any(|column| column.name == name);
    // YAML has already taken the quotes off `event_time: "@timestamp"`.
    if is_column(text) {
        return Ok(Expr::Identifier(Ident::with_quote('"', text)));
    }
    let not_sql = |cause: &dyn std::fmt::Display| {
        Problem::new(
            format!("this is not a SQL expression: {cause}"),
            "put text in 'single quotes' and odd column names in \"double quotes\"",
        )
    };
    let mut tokens = Tokenizer::new(&GenericDialect, text).tokenize().map_err(|cause| not_sql(&cause))?;
    tokens.retain(|token| !matches!(token, Token::Whitespace(_)));
    if tokens.len() > MAX_TOKENS {
        return Err(Problem::new(
            format!("the expression has more than {MAX_TOKENS} words and signs"),
            "use a lookup for a long list",
        ));
    }
    for at in 0..tokens.len() {
        if let Token::Word(word) = &tokens[at]
            && is_column(&word.value)
            && stands_for_a_value(&tokens, at)
        {
            tokens[at] = Token::make_word(&word.value, Some('"'));
        }
    }
    let mut parser = Parser::new(&GenericDialect).with_recursion_limit(4 * MAX_DEPTH).with_tokens(tokens);
    let tree = parser.parse_expr().map_err(|cause| not_sql(&cause))?;
    parser.expect_token(&Token::EOF).map_err(|cause| not_sql(&cause))?;
    match tree.visit(&mut Depth(0)) {
        ControlFlow::Continue(()) => Ok(tree),
        ControlFlow::Break(problem) => Err(problem),
    }
}

/// Whether the word at `at` is no part of the syntax, so that `user` or `interval` may name a column.
fn stands_for_a_value(tokens: &[Token], at: usize) -> bool {
    use Keyword::*;
    let keyword = |token: Option<&Token>| match token {
        Some(Token::Word(word)) => word.keyword,
        _ => NoKeyword,
    };
    let before = |steps: usize| at.checked_sub(steps).and_then(|at| tokens.get(at));
    let grammar = [
        AND, OR, NOT, CASE, WHEN, THEN, ELSE, END, IN, IS, NULL, TRUE, FALSE, LIKE, FROM, AS, BETWEEN, DISTINCT, WHERE,
    ];
    !(grammar.contains(&keyword(tokens.get(at)))
        || keyword(before(1)) == AS
        || keyword(before(2)) == EXTRACT
        || matches!(before(1), Some(Token::DoubleColon | Token::SingleQuotedString(_) | Token::Number(..)))
        || matches!(tokens.get(at + 1), Some(Token::LParen | Token::SingleQuotedString(_))))
}

struct Depth(usize);

impl Visitor for Depth {
    type Break = Problem;

    fn pre_visit_expr(&mut self, expr: &Expr) -> ControlFlow<Problem> {
        self.0 += 1;
        if self.0 > MAX_DEPTH {
            return ControlFlow::Break(Problem::new(
                format!("the expression is more than {MAX_DEPTH} levels deep"),
                "use `in (...)` for a chain of `or`, or spread it over several nodes",
            ));
        }
        if matches!(expr, Expr::Subquery(_) | Expr::InSubquery { .. } | Expr::Exists { .. }) {
            return ControlFlow::Break(Problem::new(
                "an expression cannot hold a query",
                "use a lookup to read a table",
            ));
        }
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, _: &Expr) -> ControlFlow<Problem> {
        self.0 -= 1;
        ControlFlow::Continue(())
    }
}
