//! A syntax tree to a typed one: names, constants, operators and calls.

use sqlparser::ast::{
    BinaryOperator, Expr, Function, FunctionArg, FunctionArgExpr, FunctionArguments, Spanned, UnaryOperator, Value,
};
use weir_model::{message::message, problem::Problem, time::Tz, value::Type};

use super::interval::Length;
use crate::{
    Library, Tree, call, decimal,
    functions::{self, Unit},
    quoted,
    typing::{is_text, is_time},
};

/// A hook that the binder asks first about every node. It gives the tree for what it knows, such as a column, or
/// `None`.
pub type Resolve<'a> = &'a mut dyn FnMut(&Expr) -> Result<Option<Tree>, Problem>;

pub fn bind(syntax: &Expr, resolve: Resolve<'_>, zone: Tz, library: &Library) -> Result<Tree, Problem> {
    Binder { resolve, zone, library }.value(syntax)
}

/// Says that `problem` is where `syntax` begins, unless it already has a position.
pub fn located(problem: Problem, syntax: &impl Spanned) -> Problem {
    if problem.at.is_some() {
        return problem;
    }
    let start = syntax.span().start;
    problem.at(start.line as u32, start.column as u32)
}

/// What a part of an expression binds to: a value, or a length of time, which no column can hold.
pub enum Operand {
    Value(Tree),
    Length(Length),
}

impl Operand {
    fn value(self) -> Result<Tree, Problem> {
        match self {
            Self::Value(tree) => Ok(tree),
            Self::Length(_) => Err(Problem::new(message!("interval-alone"), message!("add-interval-to-time"))),
        }
    }
}

/// Turns an expression's syntax into a typed tree.
pub struct Binder<'a> {
    pub resolve: Resolve<'a>,
    pub zone: Tz,
    pub library: &'a Library,
}

impl Binder<'_> {
    pub fn value(&mut self, syntax: &Expr) -> Result<Tree, Problem> {
        self.operand(syntax)?.value().map_err(|problem| located(problem, syntax))
    }

    pub fn call<'e>(&mut self, name: &str, operands: impl IntoIterator<Item = &'e Expr>) -> Result<Tree, Problem> {
        let operands = operands.into_iter().map(|operand| self.value(operand)).collect::<Result<_, _>>()?;
        call(name, operands, self.zone)
    }

    pub fn operand(&mut self, syntax: &Expr) -> Result<Operand, Problem> {
        self.unlocated(syntax).map_err(|problem| located(problem, syntax))
    }

    fn unlocated(&mut self, syntax: &Expr) -> Result<Operand, Problem> {
        if let Some(tree) = (self.resolve)(syntax)? {
            return Ok(Operand::Value(tree));
        }
        Ok(Operand::Value(match syntax {
            Expr::Nested(inner) => return self.operand(inner),
            Expr::UnaryOp { op, expr } => return self.unary(op, expr),
            Expr::BinaryOp { left, op, right } => return self.binary(left, op, right),
            Expr::Interval(interval) => {
                return Length::new(interval, self.value(&interval.value)?, self.zone).map(Operand::Length);
            }
            Expr::Identifier(_) | Expr::CompoundIdentifier(_) => {
                return Err(Problem::unknown(message!("noun-column"), &syntax.to_string(), []));
            }
            Expr::Value(value) => literal(&value.value)?,
            Expr::Function(function) => self.function(function)?,
            _ => self.special_form(syntax)?,
        }))
    }

    fn unary(&mut self, operator: &UnaryOperator, operand: &Expr) -> Result<Operand, Problem> {
        let zone = self.zone;
        // Parse the sign with the digits, since `i64::MIN` has no positive counterpart to negate.
        if let (UnaryOperator::Minus, Expr::Value(value)) = (operator, operand)
            && let Value::Number(digits, _) = &value.value
        {
            return number(&format!("-{digits}")).map(Operand::Value);
        }
        let (name, operand) = match (operator, self.operand(operand)?) {
            (UnaryOperator::Plus, operand) => return Ok(operand),
            (UnaryOperator::Minus, Operand::Length(length)) => {
                return length.times(Tree::int(-1), zone).map(Operand::Length);
            }
            (UnaryOperator::Minus, operand) => ("negative", operand),
            (UnaryOperator::Not, operand) => ("not", operand),
            (UnaryOperator::BitwiseNot, operand) => ("bit_not", operand),
            _ => return Err(unknown_operator(operator)),
        };
        call(name, vec![operand.value()?], zone).map(Operand::Value)
    }

    fn binary(&mut self, left: &Expr, operator: &BinaryOperator, right: &Expr) -> Result<Operand, Problem> {
        use BinaryOperator::*;
        let (zone, left, right) = (self.zone, self.operand(left)?, self.operand(right)?);
        let symbol = operator.to_string().to_lowercase();
        let name = match operator {
            Plus | Minus | Multiply => return self.arithmetic(left, &symbol, right),
            Eq | NotEq | Lt | LtEq | Gt | GtEq => return self.compare(&symbol, vec![left, right]).map(Operand::Value),
            Divide | Modulo | StringConcat | And | Or | BitwiseAnd | BitwiseOr | BitwiseXor => &symbol,
            PGBitwiseShiftLeft | PGBitwiseShiftRight | MyIntegerDivide => &symbol,
            Spaceship => "is not distinct from",
            PGRegexMatch | PGRegexNotMatch | PGRegexIMatch | PGRegexNotIMatch => "regexp_like",
            PGLikeMatch | PGNotLikeMatch => "like",
            PGILikeMatch | PGNotILikeMatch => "ilike",
            Arrow => "json_extract",
            LongArrow => "get_json_object",
            _ => return Err(unknown_operator(operator)),
        };
        let mut operands = vec![left.value()?, right.value()?];
        operands.extend(matches!(operator, PGRegexIMatch | PGRegexNotIMatch).then(|| Tree::text("i")));
        self.negated(symbol.starts_with('!'), call(name, operands, zone)?).map(Operand::Value)
    }

    fn arithmetic(&self, left: Operand, operator: &str, right: Operand) -> Result<Operand, Problem> {
        use Operand::Value;
        let zone = self.zone;
        let signed = |length: Length| if operator == "-" { length.times(Tree::int(-1), zone) } else { Ok(length) };
        let is_span = |a: Type, b: Type| {
            [a, b].contains(&Type::Timestamp) && [a, b].into_iter().all(|kind| is_time(kind) || is_text(kind))
        };
        match (left, operator, right) {
            (Value(a), "-", Value(b)) if is_span(a.kind, b.kind) => Length::between(a, b, zone).map(Operand::Length),
            (Operand::Length(length), "*", Value(factor)) | (Value(factor), "*", Operand::Length(length)) => {
                length.times(factor, zone).map(Operand::Length)
            }
            (Value(time), "+" | "-", Operand::Length(length)) | (Operand::Length(length), "+", Value(time)) => {
                signed(length)?.add_to(time, zone).map(Value)
            }
            (Operand::Length(a), "+" | "-", Operand::Length(b)) => a.plus(signed(b)?, zone).map(Operand::Length),
            (a, _, b) => call(operator, vec![a.value()?, b.value()?], zone).map(Value),
        }
    }

    /// Compares values, or lengths of time with each other.
    pub fn compare(&self, name: &str, operands: Vec<Operand>) -> Result<Tree, Problem> {
        let are_lengths = operands.iter().all(|operand| matches!(operand, Operand::Length(_)));
        let operands = operands.into_iter().map(|operand| match operand {
            Operand::Length(length) if are_lengths => length.millis(self.zone),
            operand => operand.value(),
        });
        call(name, operands.collect::<Result<_, _>>()?, self.zone)
    }

    pub fn negated(&self, is_negated: bool, condition: Tree) -> Result<Tree, Problem> {
        if is_negated { call("not", vec![condition], self.zone) } else { Ok(condition) }
    }

    fn function(&mut self, function: &Function) -> Result<Tree, Problem> {
        let (zone, name) = (self.zone, function.name.to_string().trim_matches(['`', '"']).to_lowercase());
        let library = self.library;
        if let Some((own, arguments)) = library.find(&name).zip(plain_arguments(function)) {
            let operands = arguments.into_iter().map(|argument| self.value(argument)).collect::<Result<_, _>>()?;
            return library.call(&name, own, operands, zone);
        }
        let scalar = functions::find_named(&name).map_err(|problem| library.hinted(&name, problem))?;
        let arguments = plain_arguments(function).ok_or_else(|| {
            Problem::new(message!("arguments-not-values", name), message!("write-this", text = scalar.signature))
        })?;
        // A unit is a bare word, which may also be the name of a column.
        let unit = |syntax: &Expr, binder: &mut Self| match syntax {
            Expr::Identifier(word) => Ok(Tree::text(&word.value)),
            _ => binder.value(syntax),
        };
        match (scalar.name(), arguments.as_slice()) {
            ("timestampdiff" | "timestampadd", [first, a, b]) => {
                let operands = vec![unit(first, self)?, self.value(a)?, self.value(b)?];
                call(&name, operands, zone)
            }
            ("date_add" | "date_sub", [time, amount]) => {
                let (time, length) = match (self.operand(time)?, self.operand(amount)?) {
                    (time, Operand::Length(length)) => (time, length),
                    (time, Operand::Value(days)) => return call(&name, vec![time.value()?, days], zone),
                };
                let operator = if scalar.name() == "date_add" { "+" } else { "-" };
                self.arithmetic(time, operator, Operand::Length(length))?.value()
            }
            ("date_part", [part, time]) => {
                let part = self.value(part)?;
                self.extract(part, time)
            }
            _ => self.call(&name, arguments),
        }
    }

    /// A part of a time, or of a length of time.
    pub fn extract(&mut self, part: Tree, from: &Expr) -> Result<Tree, Problem> {
        let zone = self.zone;
        let millis = match self.operand(from)? {
            Operand::Value(time) => return call("date_part", vec![part, time], zone),
            Operand::Length(length) => length.millis(zone)?,
        };
        let part = part.as_text().unwrap_or_default().to_lowercase();
        match Unit::parse(&part) {
            _ if part == "epoch" => call("/", vec![crate::cast(millis, Type::Float, zone)?, Tree::int(1000)], zone),
            Ok(Unit::Days(1)) => call("/", vec![millis, Tree::int(weir_model::time::DAY)], zone),
            _ => Err(Problem::new(message!("interval-part-unknown"), message!("use-timestampdiff"))),
        }
    }
}

/// The arguments of a call that has no `distinct`, `filter`, `over` or the like.
fn plain_arguments(function: &Function) -> Option<Vec<&Expr>> {
    let FunctionArguments::List(list) = &function.args else { return None };
    let is_plain = list.duplicate_treatment.is_none()
        && list.clauses.is_empty()
        && function.parameters == FunctionArguments::None
        && function.within_group.is_empty()
        && function.filter.is_none()
        && function.over.is_none();
    let values = list.args.iter().map(|argument| match argument {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(value)) => Some(value),
        _ => None,
    });
    values.collect::<Option<_>>().filter(|_| is_plain)
}

fn unknown_operator(operator: &impl std::fmt::Display) -> Problem {
    Problem::new(message!("operator-unknown", operator), message!("see-operator-list"))
}

fn number(digits: &str) -> Result<Tree, Problem> {
    decimal::literal(&digits.replace('_', "")).ok_or_else(|| {
        Problem::new(message!("number-too-large", digits = quoted(digits)), message!("write-smaller-number"))
    })
}

pub fn literal(value: &Value) -> Result<Tree, Problem> {
    match value {
        Value::Null => Ok(Tree::null(Type::String)),
        Value::Boolean(value) => Ok(Tree::bool(*value)),
        Value::Number(digits, _) => number(digits),
        Value::SingleQuotedString(text)
        | Value::EscapedStringLiteral(text)
        | Value::UnicodeStringLiteral(text)
        | Value::NationalStringLiteral(text) => Ok(Tree::text(text)),
        Value::DollarQuotedString(text) => Ok(Tree::text(&text.value)),
        _ => Err(Problem::new(
            message!("constant-unreadable", value = quoted(&value.to_string())),
            message!("write-constant"),
        )),
    }
}
