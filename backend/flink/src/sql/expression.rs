//! An expression's typed tree as Flink SQL: its constants, operators and casts.
//!
//! Where the embedded engine sets a row aside, as after a division by zero, these give null: an exception
//! would fail the job, and again after every restart. An `int` is a `BIGINT` or a `DECIMAL` without
//! a fraction, since Flink's arithmetic on `BIGINT` wraps.

use weir_model::{
    message::{Message, message},
    problem::Problem,
    time::{DAY, Tz, rfc3339},
    value::Type,
};
use weir_plan::{Constant, Form, Tree};

use super::{
    USE_EMBEDDED,
    clock::{self, Clock},
    text,
};

/// Some translations repeat an operand, so nesting could double the text at every level.
const MAX_SQL_BYTES: usize = 256 << 10;
/// Flink gives up digits of the fraction, down to so many, for a result that would need more than 38.
const SAFE_SCALE: u8 = 6;
const INT_DIGITS: u8 = 19;

/// Flink SQL, or why there is none.
pub type Translated = Result<String, Problem>;

pub fn unchecked(what: Message) -> Problem {
    Problem::new(message!("flink-unchecked", what), message!("write-another-way-or", otherwise = USE_EMBEDDED))
}

/// Writes expressions as Flink SQL.
pub struct Writer<'a> {
    /// The SQL for the column at this place.
    pub column: &'a dyn Fn(usize) -> String,
    pub clock: &'a Clock,
}

impl Writer<'_> {
    pub fn sql(&self, tree: &Tree) -> Translated {
        let sql = match &tree.form {
            Form::Column(index) => (self.column)(*index),
            Form::Constant(Constant::Text(json)) if tree.kind.is_nested() => array(json, tree.kind)?,
            Form::Constant(value) => constant(value, tree.kind),
            Form::Call(name, operands) => self.operator(name, operands, tree.kind)?,
        };
        within_limit(sql.len()).map(|()| sql)
    }

    pub fn all(&self, trees: &[Tree]) -> Result<Vec<String>, Problem> {
        let mut bytes = 0;
        let counted = |tree: &Tree| {
            let sql = self.sql(tree)?;
            bytes += sql.len();
            within_limit(bytes).map(|()| sql)
        };
        trees.iter().map(counted).collect()
    }

    fn operator(&self, name: &str, operands: &[Tree], kind: Type) -> Translated {
        let ordered = |tree: &Tree| Ok::<_, Problem>(text::sortable(&self.sql(tree)?, tree.kind));
        let keyword = name.to_uppercase();
        Ok(match (name, operands) {
            ("and" | "or", _) => {
                let joined = self.all(operands)?.into_iter().reduce(|a, b| format!("({a} {keyword} {b})"));
                joined.unwrap_or_default()
            }
            ("=" | "<>" | "is not distinct from" | "in" | "case of", [a, ..]) if a.kind.is_nested() => {
                return Err(unchecked(message!("unchecked-comparison", kind = a.kind)));
            }
            ("=" | "<>" | "||" | "is not distinct from", [a, b]) => {
                format!("({} {keyword} {})", self.sql(a)?, self.sql(b)?)
            }
            ("<" | "<=" | ">" | ">=", [a, b]) => format!("({} {name} {})", ordered(a)?, ordered(b)?),
            ("between", [a, low, high]) => {
                format!("(({0} >= {1}) AND ({0} <= {2}))", ordered(a)?, ordered(low)?, ordered(high)?)
            }
            ("not", [a]) => format!("(NOT {})", self.sql(a)?),
            ("is null" | "is true" | "is false", [a]) => format!("({} {keyword})", self.sql(a)?),
            ("in", [a, list @ ..]) => format!("({} IN ({}))", self.sql(a)?, self.all(list)?.join(", ")),
            ("case", [branches @ .., otherwise]) => self.case("", branches, otherwise)?,
            ("case of", [subject, branches @ .., otherwise]) => {
                self.case(&format!("{} ", self.sql(subject)?), branches, otherwise)?
            }
            ("try_cast", [a]) if a.kind == Type::String => cast(&self.sql(a)?, a.kind, kind)?,
            ("cast", [a]) => cast(&self.sql(a)?, a.kind, kind)?,
            ("negative", [a]) if kind == Type::Int => arithmetic("-", "0", &self.sql(a)?, kind)?,
            ("negative", [a]) => format!("(- {})", self.sql(a)?),
            ("/", [a, b]) if matches!(kind, Type::Decimal { .. }) => self.quotient(a, b, kind)?,
            ("+" | "-" | "*" | "/" | "%", [a, b]) => arithmetic(name, &self.sql(a)?, &self.sql(b)?, kind)?,
            _ => self.function(name, operands, kind)?,
        })
    }

    fn case(&self, subject: &str, branches: &[Tree], otherwise: &Tree) -> Translated {
        let branches: String =
            self.all(branches)?.chunks(2).map(|branch| format!("WHEN {} ", branch.join(" THEN "))).collect();
        Ok(format!("(CASE {subject}{branches}ELSE {} END)", self.sql(otherwise)?))
    }

    /// A decimal division. Flink derives a quotient's scale from the dividend's type, so the dividend is cast first.
    fn quotient(&self, a: &Tree, b: &Tree, kind: Type) -> Translated {
        let digits =
            |kind| if let Type::Decimal { precision, scale } = kind { (precision - scale, scale) } else { (0, 0) };
        let ((whole, own), (room, scale), (_, places)) = (digits(a.kind), digits(kind), digits(b.kind));
        if own > scale + places || room.saturating_sub(places) < whole.min(INT_DIGITS) {
            return Err(too_many_digits(scale));
        }
        let (dividend, divisor) = (self.sql(a)?, self.sql(b)?);
        let quotient = format!("CAST({dividend} AS DECIMAL(38, {})) / NULLIF({divisor}, 0)", scale + places);
        Ok(format!("CAST({quotient} AS {})", text::kind(kind)))
    }
}

fn within_limit(bytes: usize) -> Result<(), Problem> {
    if bytes > MAX_SQL_BYTES {
        let message = message!("flink-sql-too-long", limit = MAX_SQL_BYTES >> 10);
        return Err(Problem::new(message, message!("make-simpler")));
    }
    Ok(())
}

fn too_many_digits(scale: u8) -> Problem {
    let message = message!("flink-rounds-decimal", scale);
    Problem::new(message, message!("cast-to-shorter-decimals"))
}

fn constant(value: &Constant, kind: Type) -> String {
    let typed = |text: &str| format!("CAST({text} AS {})", text::kind(kind));
    match value {
        Constant::Null => typed("NULL"),
        Constant::Bool(value) => value.to_string().to_uppercase(),
        Constant::Int(day) if kind == Type::Date => format!("DATE '{}'", &rfc3339(Tz::UTC, day * DAY)[..10]),
        Constant::Int(value) if *value < 0 => format!("({value})"),
        Constant::Int(value) if kind == Type::Int => value.to_string(),
        Constant::Int(instant) => typed(&instant.to_string()),
        Constant::Float(bits) => typed(&format!("'{:E}'", f64::from_bits(*bits))),
        Constant::Decimal(digits) => typed(digits),
        // A bare literal is a `CHAR`, which Flink may pad with spaces.
        Constant::Text(value) => typed(&text::string(value)),
    }
}

/// A constant array, which the plan holds as JSON.
fn array(json: &str, kind: Type) -> Translated {
    let element = |value: serde_json::Value| {
        value.as_str().map_or(value.to_string(), |it| constant(&Constant::Text(it.to_owned()), Type::String))
    };
    match (kind, serde_json::from_str::<Vec<serde_json::Value>>(json)) {
        (Type::Array(Type::Int | Type::String), Ok(values))
            if !values.is_empty() && !values.iter().any(|it| it.is_null()) =>
        {
            Ok(format!(
                "CAST(ARRAY[{}] AS {})",
                values.into_iter().map(element).collect::<Vec<_>>().join(", "),
                text::kind(kind)
            ))
        }
        _ => Err(unchecked(message!("unchecked-constant", kind))),
    }
}

fn arithmetic(operator: &str, a: &str, b: &str, kind: Type) -> Translated {
    let divisor = format!("NULLIF(CAST({b} AS {}), 0)", text::kind(kind));
    Ok(match (kind, operator) {
        (Type::Int, "/") => format!("(CAST({a} AS BIGINT) / {divisor})"),
        (Type::Int, "%") => format!("MOD(CAST({a} AS BIGINT), {divisor})"),
        (Type::Int, _) => format!("(CAST({a} AS DECIMAL(19, 0)) {operator} {b})"),
        (Type::Float, "/") => format!("({a} / {divisor})"),
        (Type::Float, "+" | "-" | "*") => format!("({a} {operator} {b})"),
        (Type::Decimal { precision, scale }, "+" | "-" | "*") => {
            if precision == Type::MAX_PRECISION && scale > SAFE_SCALE {
                return Err(too_many_digits(scale));
            }
            format!("CAST({a} {operator} {b} AS {})", text::kind(kind))
        }
        _ => return Err(unchecked(message!("unchecked-operator", operator, kind))),
    })
}

fn cast(value: &str, from: Type, to: Type) -> Translated {
    use Type::{Bool, Date, Decimal, Float, Int, Json, String, Timestamp};
    let plain = format!("CAST({value} AS {})", text::kind(to));
    Ok(match (from, to) {
        (Json, String) => value.to_owned(),
        (Int | Decimal { .. }, String) => text::digits(value, from),
        (Int | Decimal { .. }, Int | Float | Decimal { .. }) | (Float | Bool, Int) | (Date, String) => plain,
        (Int, Timestamp) | (Timestamp, Int | Float) => plain,
        (Bool, String) => format!("LOWER({plain})"),
        (String, Int | Float | Decimal { .. }) => format!("TRY_{plain}"),
        (Timestamp, Date) => clock::date(value),
        (Date, Timestamp) => clock::midnight(value),
        (from, to) => return Err(unchecked(message!("unchecked-cast", from, to))),
    })
}
