//! Lengths of time. No column holds one, so they exist only while an expression is bound: adding one to a
//! time becomes a call of `add_months`, `add_days` or `add_millis`.

use arrow::compute::kernels::cast_utils::{IntervalParseConfig, IntervalUnit, parse_interval_month_day_nano_config};
use sqlparser::ast::{self, DateTimeField, Expr};
use weir_model::{
    message::message,
    problem::Problem,
    time::{DAY, Millis, Tz},
    value::Type,
};

use super::bind::{Binder, Operand};
use crate::{Library, Tree, call, cast, functions::Unit, quoted};

/// The functions that add a length's parts, in the order in which they are added.
const ADDERS: [&str; 3] = ["add_months", "add_days", "add_millis"];

/// Months, days and milliseconds. The first two follow the calendar, and have no fixed length.
#[derive(Default)]
pub struct Length([Option<Tree>; 3]);

/// The months, days and milliseconds of a constant interval.
pub fn interval(syntax: &Expr) -> Result<(i64, i64, Millis), Problem> {
    let refusal = || Problem::new(message!("interval-not-constant"), message!("write-interval"));
    let Operand::Length(length) =
        Binder { resolve: &mut |_| Ok(None), zone: Tz::UTC, library: &Library::default() }.operand(syntax)?
    else {
        return Err(refusal());
    };
    let [months, days, millis] = length.0.map(|part| part.map_or(Some(0), |part| part.as_int()).ok_or_else(refusal));
    Ok((months?, days?, millis?))
}

impl Length {
    /// `count` is what stands between `interval` and its unit.
    pub fn new(syntax: &ast::Interval, count: Tree, zone: Tz) -> Result<Self, Problem> {
        let unit = syntax.leading_field.as_ref().map(DateTimeField::to_string);
        let digits = cast(count.clone(), Type::String, zone)?;
        match (digits.as_text(), unit) {
            (Some(text), unit) => {
                let text = match (unit, &syntax.last_field) {
                    (Some(first), Some(_)) => spelt_out(text, &first),
                    (unit, _) => format!("{text} {}", unit.unwrap_or_default()),
                };
                Self::parse(text.trim())
            }
            (None, Some(unit)) if syntax.last_field.is_none() => Self::of(count, Unit::parse(&unit)?, zone),
            (None, _) => Err(Problem::new(message!("interval-needs-unit"), message!("write-interval-of-days"))),
        }
    }

    fn parse(text: &str) -> Result<Self, Problem> {
        let quarters = text.to_lowercase().strip_suffix(" quarter").and_then(|count| count.parse::<i32>().ok());
        let text = quarters.map_or(text.to_owned(), |count| format!("{} month", i64::from(count) * 3));
        let length = parse_interval_month_day_nano_config(&text, IntervalParseConfig::new(IntervalUnit::Second));
        let length = length.ok().filter(|length| length.nanoseconds % 1_000_000 == 0).ok_or_else(|| {
            Problem::new(
                message!("interval-invalid", text = quoted(&text.to_lowercase())),
                message!("write-interval-with-units"),
            )
        })?;
        let parts = [length.months.into(), length.days.into(), length.nanoseconds / 1_000_000];
        Ok(Self(parts.map(|part| (part != 0).then(|| Tree::int(part)))))
    }

    pub fn of(count: Tree, unit: Unit, zone: Tz) -> Result<Self, Problem> {
        let (part, factor) = match unit {
            Unit::Months(factor) => (0, factor),
            Unit::Days(factor) => (1, factor),
            Unit::Millis(factor) => (2, factor),
        };
        let mut length = Self::default();
        length.0[part] = Some(if factor == 1 { count } else { call("*", vec![count, Tree::int(factor)], zone)? });
        Ok(length)
    }

    pub fn between(later: Tree, earlier: Tree, zone: Tz) -> Result<Self, Problem> {
        Self::of(call("timestampdiff", vec![Tree::text("millisecond"), earlier, later], zone)?, Unit::Millis(1), zone)
    }

    pub fn times(self, factor: Tree, zone: Tz) -> Result<Self, Problem> {
        if !factor.is_constant() && self.0.iter().flatten().count() > 1 {
            return Err(Problem::new(message!("interval-multiplied"), message!("multiply-each-unit")));
        }
        let [a, b, c] = self.0.map(|part| part.map(|part| call("*", vec![part, factor.clone()], zone)).transpose());
        Ok(Self([a?, b?, c?]))
    }

    pub fn plus(mut self, other: Self, zone: Tz) -> Result<Self, Problem> {
        for (part, more) in self.0.iter_mut().zip(other.0) {
            *part = match (part.take(), more) {
                (Some(a), Some(b)) => Some(call("+", vec![a, b], zone)?),
                (a, b) => a.or(b),
            };
        }
        Ok(self)
    }

    pub fn add_to(self, time: Tree, zone: Tz) -> Result<Tree, Problem> {
        let mut parts = ADDERS.into_iter().zip(self.0).filter_map(|(adder, part)| Some((adder, part?)));
        parts.try_fold(time, |time, (adder, part)| call(adder, vec![time, part], zone))
    }

    /// The length in milliseconds, with a day as 24 hours. Months are refused.
    pub fn millis(self, zone: Tz) -> Result<Tree, Problem> {
        match self.0 {
            [Some(_), ..] => Err(Problem::new(message!("month-without-length"), message!("add-month-to-time"))),
            [_, None, millis] => Ok(millis.unwrap_or(Tree::int(0))),
            [_, Some(days), millis] => {
                call("+", vec![call("*", vec![days, Tree::int(DAY)], zone)?, millis.unwrap_or(Tree::int(0))], zone)
            }
        }
    }
}

/// The `1 02:30` of `interval '1 02:30' day to minute`, as `1 day 02 hour 30 minute`.
fn spelt_out(text: &str, first: &str) -> String {
    let (sign, digits) = text.strip_prefix('-').map_or(("", text), |digits| ("-", digits));
    let units = ["year", "month", "day", "hour", "minute", "second"].into_iter();
    let mut units = units.skip_while(|unit| !unit.eq_ignore_ascii_case(first));
    digits.split([' ', ':', '-']).map(|count| format!("{sign}{count} {} ", units.next().unwrap_or("?"))).collect()
}
