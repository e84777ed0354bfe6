//! A function's signature, which is both its line in the manual and the declaration of its types.
//!
//! A parameter is `name: type`, `name?: type` if it may be left out, or `name...: type` for one or more. Its type
//! is that of a column, or one of `array`, `map`, `number`, `time` (a date or a timestamp), `word` (constant text) and `any`.

use weir_model::{
    message::{Message, message},
    problem::Problem,
    time::Tz,
    value::Type,
};

use crate::{
    Tree, cast, decimal,
    typing::{is_text, is_time},
};

/// A parsed signature, by which the operands of a call are checked and converted.
pub struct Signature {
    pub name: &'static str,
    /// Each one's name and type.
    parameters: Vec<(&'static str, &'static str)>,
    /// Absent where it depends on the operands.
    pub result: Option<Type>,
}

impl Signature {
    pub fn parse(text: &'static str) -> Self {
        let (name, rest) = text.split_once('(').expect("a signature has parameters");
        let (parameters, result) = rest.split_once(") -> ").expect("a signature has a result");
        let parameters = parameters.split(", ").filter_map(|parameter| parameter.split_once(": ")).collect();
        Self { name, parameters, result: result.parse().ok() }
    }

    /// Checks the operands, and converts each to its parameter's type. `usage` is shown as the remedy.
    pub fn convert(&self, called: &str, usage: &str, operands: Vec<Tree>, zone: Tz) -> Result<Vec<Tree>, Problem> {
        let least = self.parameters.iter().filter(|(name, _)| !name.contains('?')).count();
        let is_open = self.parameters.last().is_some_and(|(name, _)| name.ends_with("..."));
        if operands.len() < least || operands.len() > self.parameters.len() && !is_open {
            let count = if operands.len() == 1 {
                message!("one-argument")
            } else {
                message!("some-arguments", count = operands.len())
            };
            return Err(Problem::new(
                message!("argument-count-wrong", called, count),
                message!("write-this", text = usage),
            ));
        }
        let convert = |(at, operand): (usize, Tree)| {
            let (name, wanted) = self.parameters[at.min(self.parameters.len() - 1)];
            let name = name.trim_end_matches(['?', '.']);
            match target(&operand, wanted) {
                Some(kind) => cast(operand, kind, zone),
                None if wanted == "word" => Err(Problem::new(
                    message!("argument-not-constant", name, called),
                    message!("write-in-single-quotes", usage),
                )),
                None => Err(Problem::new(
                    message!("argument-type-wrong", called, wanted, name, kind = operand.kind),
                    message!("in-context", cause = usage, place = remedy(operand.kind, wanted)),
                )),
            }
        };
        operands.into_iter().enumerate().map(convert).collect()
    }
}

/// The type that an operand is converted to without being asked, if there is one.
fn target(operand: &Tree, wanted: &str) -> Option<Type> {
    let kind = operand.kind;
    let written = || Some(decimal::literal(operand.as_text()?.trim())?.kind);
    let number = if operand.is_bare_null() { Some(Type::Int) } else { written().or(kind.is_number().then_some(kind)) };
    match wanted {
        "any" => Some(kind),
        "word" => operand.as_text().map(|_| Type::String),
        "array" => matches!(kind, Type::Array(_)).then_some(kind),
        "map" => matches!(kind, Type::Map(_)).then_some(kind),
        "string" => (!kind.is_nested()).then_some(Type::String),
        "number" => number,
        "float" => number.map(|_| Type::Float),
        "int" => number.filter(|kind| *kind != Type::Float && kind.scale() == 0).map(|_| Type::Int),
        "bool" => (kind == Type::Bool || operand.is_bare_null()).then_some(Type::Bool),
        "time" if is_time(kind) => Some(kind),
        "time" => is_text(kind).then_some(Type::Timestamp),
        "date" | "timestamp" => wanted.parse().ok().filter(|_| is_time(kind) || is_text(kind)),
        _ => unreachable!("no signature has the type {wanted}"),
    }
}

fn remedy(given: Type, wanted: &str) -> Message {
    match wanted {
        "string" => message!("use-array-join"),
        "bool" => message!("write-comparison-with-zero"),
        "time" | "date" | "timestamp" if given.is_number() => {
            message!("read-number-as-time")
        }
        _ => message!("use-cast"),
    }
}
