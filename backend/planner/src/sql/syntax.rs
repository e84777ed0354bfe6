//! Text to syntax trees, with those of Flink's forms that `sqlparser` lacks.
//!
//! Each such form is put in terms that the parser does know, token by token, so every token keeps its place in the text.

use std::ops::ControlFlow;

use sqlparser::{
    ast::{Expr, ObjectName, OrderByExpr, Query, Spanned, TableFactor, Visit, Visitor},
    keywords::Keyword,
    tokenizer::{Location, Token, TokenWithSpan},
};
use weir_expr::sql::{parse, tokenize};
use weir_model::{
    problem::{Position, Problem},
    value::{Column, Type},
};

use super::{Scope, place};

/// The words of a query's clauses. A column of such a name needs its quotes, as `"order"` does.
const CLAUSE_WORDS: &str = "select with join left right full inner outer cross natural on using group by having order limit offset \
    fetch first last next asc desc nulls union all except intersect over partition window qualify rows range row current \
    preceding following unbounded interval table values for of match after skip one per measures pattern define";

/// The variable of a pattern whose definition is the time after `within`.
pub const WITHIN: &str = "$within";

/// The argument of a window function that lists the columns after `partition by`.
pub const PARTITION_BY: &str = "$partition_by";

pub fn parse_query(text: &str, is_column: &dyn Fn(&str) -> bool) -> Result<Box<Query>, Problem> {
    let mut tokens = tokenize(text)?;
    tokens.pop_if(|last| last.token == Token::SemiColon);
    for at in (0..tokens.len()).rev() {
        table_argument(&mut tokens, at);
        pattern_within(&mut tokens, at);
    }
    let is_column = |word: &str| is_column(word) && !CLAUSE_WORDS.split(' ').any(|it| it.eq_ignore_ascii_case(word));
    parse(tokens, &is_column, |parser| parser.parse_query())
}

pub fn parse_expression(text: &str, scope: &Scope) -> Result<Expr, Problem> {
    let columns: Vec<Column> =
        scope.0.iter().map(|name| Column { name: name.column.clone(), kind: Type::String }).collect();
    weir_expr::sql::parse_expression(text, &columns)
}

pub fn parse_sort_key(text: &str, scope: &Scope) -> Result<OrderByExpr, Problem> {
    let is_column =
        |word: &str| scope.0.iter().any(|name| name.column == word) && !["desc", "first", "last"].contains(&word);
    parse(tokenize(text)?, &is_column, |parser| parser.parse_order_by_expr())
}

fn keyword(tokens: &[TokenWithSpan], at: usize) -> Keyword {
    match tokens.get(at).map(|token| &token.token) {
        Some(Token::Word(word)) => word.keyword,
        _ => Keyword::NoKeyword,
    }
}

fn is(tokens: &[TokenWithSpan], at: usize, wanted: &Token) -> bool {
    tokens.get(at).is_some_and(|token| token.token == *wanted)
}

/// The place after the bracket that closes the one at `open`.
fn after_brackets(tokens: &[TokenWithSpan], open: usize) -> usize {
    let mut depth = 0;
    let closes = |token: &TokenWithSpan| {
        depth += i32::from(token.token == Token::LParen) - i32::from(token.token == Token::RParen);
        depth == 0
    };
    tokens[open..].iter().position(closes).map_or(tokens.len(), |length| open + length + 1)
}

fn insert(tokens: &mut Vec<TokenWithSpan>, at: usize, added: &[Token]) {
    let span = tokens[at.min(tokens.len() - 1)].span;
    tokens.splice(at..at, added.iter().map(|token| TokenWithSpan::new(token.clone(), span)));
}

/// `tumble(table t partition by k, ...)` becomes `tumble((select * from t), $partition_by(k), ...)`.
fn table_argument(tokens: &mut Vec<TokenWithSpan>, at: usize) {
    let is_first = at >= 2 && is(tokens, at - 1, &Token::LParen) && is_window_function(&tokens[at - 2].token);
    if keyword(tokens, at) != Keyword::TABLE
        || !(is_first || (at > 0 && is(tokens, at - 1, &Token::RArrow)))
        || at + 2 >= tokens.len()
    {
        return;
    }
    let is_query = is(tokens, at + 1, &Token::LParen);
    let end = if is_query { after_brackets(tokens, at + 1) } else { at + 2 };
    if [keyword(tokens, end), keyword(tokens, end + 1)] == [Keyword::PARTITION, Keyword::BY] && end + 2 < tokens.len() {
        if !is(tokens, end + 2, &Token::LParen) {
            insert(tokens, end + 3, &[Token::RParen]);
            insert(tokens, end + 2, &[Token::LParen]);
        }
        (tokens[end].token, tokens[end + 1].token) = (Token::Comma, Token::make_word(PARTITION_BY, Some('"')));
    }
    if !is_query {
        insert(tokens, end, &[Token::RParen]);
        insert(
            tokens,
            at + 1,
            &[Token::LParen, Token::make_keyword("SELECT"), Token::Mul, Token::make_keyword("FROM")],
        );
    }
    tokens.remove(at);
}

fn is_window_function(token: &Token) -> bool {
    matches!(token, Token::Word(word) if super::windows::NAMES.contains(&word.value.to_lowercase().as_str()))
}

/// `pattern (...) within interval '1' minute define` becomes `pattern (...) define $within as interval '1' minute,`.
fn pattern_within(tokens: &mut Vec<TokenWithSpan>, at: usize) {
    if [keyword(tokens, at), keyword(tokens, at + 1)] != [Keyword::WITHIN, Keyword::INTERVAL] {
        return;
    }
    if let Some(define) = (at..tokens.len()).find(|at| keyword(tokens, *at) == Keyword::DEFINE) {
        (tokens[define].token, tokens[at].token) = (Token::Comma, Token::make_keyword("AS"));
        insert(tokens, at, &[Token::make_keyword("DEFINE"), Token::make_word(WITHIN, Some('"'))]);
    }
}

/// A table's name, in which a dot parts a node from its port.
pub fn table_name(name: &ObjectName) -> String {
    name.0.iter().filter_map(|part| Some(part.as_ident()?.value.as_str())).collect::<Vec<_>>().join(".")
}

/// The names and places of the tables that a query reads, without those that its own `with` defines.
pub fn tables_of(query: &Query) -> Vec<(String, Option<Position>)> {
    #[derive(Default)]
    struct Finder {
        /// For each query around the present place, its `with` names and where each one's definition ends.
        defined: Vec<Vec<(String, Location)>>,
        tables: Vec<(String, Option<Position>)>,
    }

    impl Visitor for Finder {
        type Break = ();

        fn pre_visit_query(&mut self, query: &Query) -> ControlFlow<()> {
            let named = query.with.iter().flat_map(|with| &with.cte_tables);
            self.defined
                .push(named.map(|it| (it.alias.name.value.clone(), it.closing_paren_token.0.span.start)).collect());
            ControlFlow::Continue(())
        }

        fn post_visit_query(&mut self, _: &Query) -> ControlFlow<()> {
            self.defined.pop();
            ControlFlow::Continue(())
        }

        fn pre_visit_table_factor(&mut self, factor: &TableFactor) -> ControlFlow<()> {
            let TableFactor::Table { name: relation, args: None, .. } = factor else {
                return ControlFlow::Continue(());
            };
            let name = table_name(relation);
            let is_defined =
                self.defined.iter().flatten().any(|(own, end)| *own == name && *end < relation.span().start);
            self.tables.extend(
                (!is_defined && self.tables.iter().all(|(known, _)| *known != name)).then(|| (name, place(relation))),
            );
            ControlFlow::Continue(())
        }
    }

    let mut finder = Finder::default();
    _ = query.visit(&mut finder);
    finder.tables
}
