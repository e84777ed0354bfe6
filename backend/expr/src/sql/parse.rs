//! Text to a syntax tree of bounded size.

use std::ops::ControlFlow;

use sqlparser::{
    ast::{Expr, Visit, Visitor},
    keywords::Keyword,
    parser::{Parser, ParserError},
    tokenizer::{Token, TokenWithSpan, Tokenizer},
};
use weir_model::{
    message::{Message, message},
    problem::Problem,
    spelling::ascii_for,
};

use super::dialect::Sql;
use crate::shortened;

const MAX_TOKENS: usize = 50_000;
const MAX_DEPTH: usize = 256;

/// Runs `work` on a thread with a large stack, since planning recurses for each level of an expression.
pub fn with_deep_stack<T: Send>(work: impl FnOnce() -> Result<T, Problem> + Send) -> Result<T, Problem> {
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().stack_size(256 << 20).spawn_scoped(scope, work);
        let planned = thread.ok().and_then(|thread| thread.join().ok());
        planned.unwrap_or_else(|| Err(Problem::new(message!("expression-not-planned"), message!("write-another-way"))))
    })
}

/// The words and signs of a text, each with its place.
pub fn tokenize(text: &str) -> Result<Vec<TokenWithSpan>, Problem> {
    let mut tokens = Tokenizer::new(&Sql::for_tokens(0), text)
        .tokenize_with_location()
        .map_err(|cause| not_sql(&cause.to_string()))?;
    tokens.retain(|token| !matches!(token.token, Token::Whitespace(_)));
    for TokenWithSpan { token, span } in &tokens {
        if let Token::Char(sign) = token
            && let Some(ascii) = ascii_for(*sign)
        {
            let remedy = message!("write-ascii-sign", ascii);
            let problem = Problem::new(message!("full-width-sign", sign), remedy);
            return Err(problem.at(span.start.line as u32, span.start.column as u32));
        }
    }
    if tokens.len() > MAX_TOKENS {
        return Err(Problem::new(message!("expression-too-long", limit = MAX_TOKENS), message!("use-lookup-for-list")));
    }
    Ok(tokens)
}

/// Parses all tokens by `rule`. A word that `is_column` is read as a name, even if it is a keyword.
pub fn parse<T: Visit>(
    mut tokens: Vec<TokenWithSpan>,
    is_column: &dyn Fn(&str) -> bool,
    rule: impl FnOnce(&mut Parser<'_>) -> Result<T, ParserError>,
) -> Result<T, Problem> {
    for at in 0..tokens.len() {
        if let Token::Word(word) = &tokens[at].token
            && is_column(&word.value)
            && stands_for_a_value(&tokens, at)
        {
            tokens[at].token = Token::make_word(&word.value, Some('"'));
        }
    }
    let dialect = Sql::for_tokens(tokens.len());
    let mut parser = Parser::new(&dialect).with_recursion_limit(4 * MAX_DEPTH).with_tokens_with_locations(tokens);
    let tree = rule(&mut parser).and_then(|tree| parser.expect_token(&Token::EOF).map(|_| tree));
    let tree = tree.map_err(|cause| match cause {
        ParserError::TokenizerError(cause) | ParserError::ParserError(cause) => not_sql(&cause),
        ParserError::RecursionLimitExceeded => too_deep(),
    })?;
    match tree.visit(&mut Depth(0)) {
        ControlFlow::Continue(()) => Ok(tree),
        ControlFlow::Break(()) => Err(too_deep()),
    }
}

fn not_sql(cause: &str) -> Problem {
    // The parser gives a position only as the end of its message.
    let (cause, place) = cause.rsplit_once(" at Line: ").unwrap_or((cause, ""));
    let (line, column) = place.split_once(", Column: ").unwrap_or_default();
    let cause = match cause.strip_prefix("No infix parser for token") {
        Some(_) => message!("operator-not-known"),
        None => {
            let plain = cause.replace("Expected:", "expected").replace("found:", "found").replace("EOF", "the end");
            Message::caught(shortened(&plain, 200))
        }
    };
    let remedy = message!("quote-text-and-names");
    Problem::new(message!("sql-invalid", cause), remedy).at(line.parse().unwrap_or(0), column.parse().unwrap_or(0))
}

fn too_deep() -> Problem {
    Problem::new(message!("expression-too-deep", limit = MAX_DEPTH), message!("use-in-for-or"))
}

/// Whether the word at `at` is no part of the syntax, so that `user` or `interval` may name a column.
fn stands_for_a_value(tokens: &[TokenWithSpan], at: usize) -> bool {
    use Keyword::*;
    let token = |at: usize| tokens.get(at).map(|token| &token.token);
    let keyword = |token: Option<&Token>| match token {
        Some(Token::Word(word)) => word.keyword,
        _ => NoKeyword,
    };
    let before = |steps: usize| at.checked_sub(steps).and_then(token);
    let grammar = [
        AND, OR, NOT, CASE, WHEN, THEN, ELSE, END, IN, IS, NULL, TRUE, FALSE, LIKE, FROM, AS, BETWEEN, DISTINCT, WHERE,
    ];
    !(grammar.contains(&keyword(token(at)))
        || keyword(before(1)) == AS
        || keyword(before(2)) == EXTRACT
        || keyword(before(2)) == INTERVAL && matches!(before(1), Some(Token::Word(_)))
        || matches!(keyword(before(1)), TO | RETURNING)
        || matches!(before(1), Some(Token::DoubleColon | Token::SingleQuotedString(_) | Token::Number(..)))
        || matches!(token(at + 1), Some(Token::LParen | Token::SingleQuotedString(_))))
}

/// Each step of `a.b[1]` is a level of the typed tree.
fn levels(expr: &Expr) -> usize {
    match expr {
        Expr::CompoundFieldAccess { access_chain, .. } => access_chain.len(),
        Expr::CompoundIdentifier(parts) => parts.len(),
        _ => 1,
    }
}

struct Depth(usize);

impl Visitor for Depth {
    type Break = ();

    fn pre_visit_expr(&mut self, expr: &Expr) -> ControlFlow<()> {
        self.0 += levels(expr);
        if self.0 > MAX_DEPTH { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }

    fn post_visit_expr(&mut self, expr: &Expr) -> ControlFlow<()> {
        self.0 -= levels(expr);
        ControlFlow::Continue(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_width_sign_is_refused_with_the_one_to_write() {
        for (text, sign, ascii) in [("count（*）", '（', '('), ("f(a，b)", '，', ','), ("city = ‘上海’", '‘', '\'')]
        {
            let Problem { message, remedy, .. } = tokenize(text).unwrap_err();
            assert_eq!(message.to_string(), format!("`{sign}` is a full-width sign, which SQL does not have"));
            assert_eq!(
                remedy.to_string(),
                format!("write `{ascii}`; outside quotes, type signs with the keyboard in English mode")
            );
        }
        assert!(tokenize("\"金额（元）\" > 0 and note = '好，' -- 注：").is_ok());
    }
}
