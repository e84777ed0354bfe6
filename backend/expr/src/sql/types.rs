//! SQL's names for types. A cast to `int`, `float` or `timestamp` means what a field of that type does.

use sqlparser::{
    ast::{ArrayElemTypeDef, DataType, ExactNumberInfo, Ident, ObjectName, ObjectNamePart},
    parser::{Parser, ParserError},
    tokenizer::Token,
};
use weir_model::{
    message::message,
    problem::Problem,
    value::{Column, Type},
};

use crate::{functions::sized, quoted};

/// Bounds the parser's recursion. It is more than the levels that a type may have.
const MAX_LEVELS: usize = 32;

/// Parses a type's name. A nested type such as `array<T>`,
/// `map<string, T>` or `row<name T, ...>` is given as a custom type under Weir's name for it.
pub fn parse_type(parser: &mut Parser<'_>) -> Result<DataType, ParserError> {
    if nested_word(parser).is_none() {
        return parser.parse_data_type();
    }
    let kind = NestedType { parser, is_half_closed: false }.parse(0)?;
    Ok(DataType::Custom(ObjectName::from(vec![Ident::with_quote('"', kind.to_string())]), Vec::new()))
}

fn nested_word(parser: &Parser<'_>) -> Option<String> {
    let Token::Word(word) = &parser.peek_token_ref().token else { return None };
    Some(word.value.to_lowercase()).filter(|word| ["array", "map", "row"].contains(&word.as_str()))
}

struct NestedType<'a, 'p> {
    parser: &'a mut Parser<'p>,
    /// Whether the second half of a `>>` is still to be used.
    is_half_closed: bool,
}

impl NestedType<'_, '_> {
    fn parse(&mut self, level: usize) -> Result<Type, ParserError> {
        let Some(word) = nested_word(self.parser).filter(|_| level <= MAX_LEVELS) else {
            return type_of(&self.parser.parse_data_type()?)
                .map_err(|problem| ParserError::ParserError(problem.message.thrown()));
        };
        self.parser.advance_token();
        let has_brackets = word == "row" && self.parser.consume_token(&Token::LParen);
        if !has_brackets {
            self.parser.expect_token(&Token::Lt)?;
        }
        let mut members = Vec::new();
        while members.is_empty() || !self.is_half_closed && self.parser.consume_token(&Token::Comma) {
            let name = if word == "row" { self.parser.parse_identifier()?.value } else { String::new() };
            members.push(Column { name, kind: self.parse(level + 1)? });
        }
        if !std::mem::take(&mut self.is_half_closed) {
            self.is_half_closed = level > 0 && self.parser.consume_token(&Token::ShiftRight);
            if !self.is_half_closed {
                self.parser.expect_token(if has_brackets { &Token::RParen } else { &Token::Gt })?;
            }
        }
        let kind = match (word.as_str(), members.as_slice()) {
            ("row", _) => Type::row(members),
            ("array", [element]) => Type::array(element.kind),
            ("map", [value] | [Column { kind: Type::String, .. }, value]) => Type::map(value.kind),
            _ => Err(message!("nested-type-rules")),
        };
        kind.map_err(|cause| ParserError::ParserError(cause.thrown()))
    }
}

pub fn type_of(name: &DataType) -> Result<Type, Problem> {
    use DataType::*;
    let unknown = || {
        Problem::new(
            message!("type-unknown", name = quoted(&name.to_string().to_lowercase())),
            message!("use-known-type"),
        )
    };
    Ok(match name {
        Char(_) | Character(_) | CharacterVarying(_) | CharVarying(_) | Varchar(_) | Nvarchar(_) | Text | String(_) => {
            Type::String
        }
        TinyInt(_) | SmallInt(_) | MediumInt(_) | Int(_) | Integer(_) | BigInt(_) | Int2(_) | Int4(_) | Int8(_)
        | Int64 | Signed | SignedInteger => Type::Int,
        TinyIntUnsigned(_) | SmallIntUnsigned(_) | IntUnsigned(_) | IntegerUnsigned(_) | BigIntUnsigned(_)
        | Unsigned | UnsignedInteger => Type::Int,
        Float(_) | Float4 | Float8 | Float64 | Real | Double(_) | DoublePrecision => Type::Float,
        Decimal(digits) | Numeric(digits) | Dec(digits) => {
            let (precision, scale) = match *digits {
                ExactNumberInfo::None => (38, 10),
                ExactNumberInfo::Precision(precision) => (precision, 0),
                ExactNumberInfo::PrecisionAndScale(precision, scale) => (precision, scale),
            };
            format!("decimal({precision},{scale})").parse().map_err(|_| unknown())?
        }
        Bool | Boolean => Type::Bool,
        Date => Type::Date,
        Timestamp(..) | Datetime(_) => Type::Timestamp,
        Custom(name, _) if name.to_string().eq_ignore_ascii_case("timestamp_ltz") => Type::Timestamp,
        Custom(name, _) if let [ObjectNamePart::Identifier(name)] = name.0.as_slice() => {
            name.value.parse().map_err(|_| unknown())?
        }
        Array(ArrayElemTypeDef::SquareBracket(element, _) | ArrayElemTypeDef::Qualified(element, _)) => {
            sized(Type::array(type_of(element)?))?
        }
        JSON | JSONB => Type::Json,
        _ => return Err(unknown()),
    })
}
