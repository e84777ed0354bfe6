//! The grammar: sqlparser's generic one, with a few forms of Flink and MySQL and a limit on backtracking.

use std::{any::TypeId, cell::Cell};

use sqlparser::{
    ast::{
        BinaryOperator, CastKind, Expr, Function, FunctionArg, FunctionArgumentList, FunctionArguments, Ident,
        ObjectName,
    },
    dialect::{Dialect, GenericDialect},
    keywords::Keyword,
    parser::{Parser, ParserError},
    tokenizer::{Token, Word},
};
use weir_model::message::message;

use super::types::parse_type;

/// The parser tries some forms in two ways, which would double its work with each level of them.
const STEPS_PER_TOKEN: usize = 16;

/// Parses what stands between the brackets after a name.
type Arguments = fn(Ident, &mut Parser) -> Result<Expr, ParserError>;

/// Weir's SQL dialect. It counts the parser's steps, so that backtracking cannot take for ever.
#[derive(Debug)]
pub struct Sql {
    steps_left: Cell<usize>,
}

impl Sql {
    pub fn for_tokens(count: usize) -> Self {
        Self { steps_left: Cell::new(STEPS_PER_TOKEN * (count + 1)) }
    }

    fn spend(&self, steps: usize) -> Result<(), ParserError> {
        let left = self.steps_left.get().checked_sub(steps);
        self.steps_left.set(left.unwrap_or(0));
        left.map(drop).ok_or(ParserError::RecursionLimitExceeded)
    }
}

macro_rules! enable {
    ($($feature:ident),* $(,)?) => {$(
        fn $feature(&self) -> bool {
            true
        }
    )*};
}

impl Dialect for Sql {
    enable!(
        allow_extract_custom,
        allow_extract_single_quotes,
        supports_array_typedef_with_brackets,
        supports_bitwise_shift_operators,
        supports_comma_separated_trim,
        supports_data_type_signed_suffix,
        supports_extract_comma_syntax,
        supports_filter_during_aggregation,
        supports_group_by_expr,
        supports_group_by_with_modifier,
        supports_limit_comma,
        supports_left_associative_joins_without_parens,
        supports_map_literal_with_angle_brackets,
        supports_match_recognize,
        supports_nested_comments,
        supports_parens_around_table_factor,
        supports_select_wildcard_except,
        supports_select_wildcard_exclude,
        supports_table_versioning,
        supports_string_escape_constant,
        supports_unicode_string_literal,
        supports_window_clause_named_window_reference,
        supports_window_function_null_treatment_arg,
    );

    fn dialect(&self) -> TypeId {
        TypeId::of::<GenericDialect>()
    }

    fn is_delimited_identifier_start(&self, sign: char) -> bool {
        GenericDialect.is_delimited_identifier_start(sign)
    }

    fn is_identifier_start(&self, sign: char) -> bool {
        GenericDialect.is_identifier_start(sign)
    }

    fn is_identifier_part(&self, sign: char) -> bool {
        GenericDialect.is_identifier_part(sign)
    }

    fn parse_prefix(&self, parser: &mut Parser) -> Option<Result<Expr, ParserError>> {
        if let Err(cause) = self.spend(1) {
            return Some(Err(cause));
        }
        let Token::Word(name @ Word { quote_style: None, .. }) = &parser.peek_token_ref().token else { return None };
        let (arguments, end): (Arguments, _) =
            match (name.value.to_lowercase().as_str(), &parser.peek_nth_token_ref(1).token) {
                ("cast" | "try_cast", Token::LParen) => (cast, Token::RParen),
                ("json_value", Token::LParen) => (json_value, Token::RParen),
                ("json_object", Token::LParen) => (json_object, Token::RParen),
                ("array", Token::LParen) => (|name, parser| list(name, parser, Token::RParen), Token::RParen),
                ("map", Token::LBracket) => (|name, parser| list(name, parser, Token::RBracket), Token::RBracket),
                _ => return None,
            };
        let name = parser.parse_identifier();
        parser.advance_token();
        Some(name.and_then(|name| {
            let call = arguments(name, parser)?;
            parser.expect_token(&end).map(|_| call)
        }))
    }

    fn parse_infix(&self, parser: &mut Parser, left: &Expr, precedence: u8) -> Option<Result<Expr, ParserError>> {
        parser.parse_keyword(Keyword::DIV).then(|| {
            // This hook must clone the left side, which is quadratic for a long chain of `div`,
            // so the copy counts as steps.
            self.spend(parser.get_current_index() / 64)?;
            let right = Box::new(parser.parse_subexpr(precedence)?);
            Ok(Expr::BinaryOp { left: Box::new(left.clone()), op: BinaryOperator::MyIntegerDivide, right })
        })
    }
}

fn call(name: Ident, arguments: Vec<Expr>) -> Expr {
    let args = arguments.into_iter().map(|argument| FunctionArg::Unnamed(argument.into())).collect();
    Expr::Function(Function {
        name: ObjectName::from(vec![name]),
        uses_odbc_syntax: false,
        parameters: FunctionArguments::None,
        args: FunctionArguments::List(FunctionArgumentList { duplicate_treatment: None, args, clauses: Vec::new() }),
        within_group: Vec::new(),
        filter: None,
        null_treatment: None,
        over: None,
    })
}

fn list(name: Ident, parser: &mut Parser, end: Token) -> Result<Expr, ParserError> {
    Ok(call(name, parser.parse_comma_separated0(Parser::parse_expr, end)?))
}

fn cast(name: Ident, parser: &mut Parser) -> Result<Expr, ParserError> {
    let kind = if name.value.eq_ignore_ascii_case("cast") { CastKind::Cast } else { CastKind::TryCast };
    let expr = Box::new(parser.parse_expr()?);
    parser.expect_keyword_is(Keyword::AS)?;
    Ok(Expr::Cast { kind, expr, data_type: parse_type(parser)?, format: None })
}

/// `json, path [returning type] [default value on empty] [default value on error]`
fn json_value(name: Ident, parser: &mut Parser) -> Result<Expr, ParserError> {
    let mut value = call(name, parser.parse_comma_separated(Parser::parse_expr)?);
    if parser.parse_keyword(Keyword::RETURNING) {
        let data_type = parse_type(parser)?;
        value = Expr::Cast { kind: CastKind::TryCast, expr: Box::new(value), data_type, format: None };
    }
    let mut defaults = Vec::new();
    while let Some(word) = parser.parse_one_of_keywords(&[Keyword::DEFAULT, Keyword::NULL]) {
        defaults.push(if word == Keyword::DEFAULT { Some(parser.parse_expr()?) } else { None });
        parser.expect_keyword_is(Keyword::ON)?;
        parser.expect_one_of_keywords(&[Keyword::EMPTY, Keyword::ERROR])?;
    }
    defaults.dedup();
    if defaults.len() > 1 {
        return Err(ParserError::ParserError(message!("json-value-defaults").thrown()));
    }
    Ok(match defaults.pop().flatten() {
        Some(default) => call(Ident::new("coalesce"), vec![value, default]),
        None => value,
    })
}

/// Pairs as `key 'a' value 1`, `'a' value 1` or `'a', 1`.
fn json_object(name: Ident, parser: &mut Parser) -> Result<Expr, ParserError> {
    let pair = |parser: &mut Parser| {
        let _ = parser.parse_keyword(Keyword::KEY);
        let key = parser.parse_expr()?;
        if !parser.parse_keyword(Keyword::VALUE) {
            parser.expect_token(&Token::Comma)?;
        }
        Ok([key, parser.parse_expr()?])
    };
    let pairs = parser.parse_comma_separated0(pair, Token::RParen)?;
    Ok(call(name, pairs.into_iter().flatten().collect()))
}
