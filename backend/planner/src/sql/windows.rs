//! Flink's table functions for time windows: `tumble`, `hop`, `cumulate` and `session`.

use sqlparser::ast::{Expr, FunctionArg, FunctionArgExpr};
use weir_model::{
    message::message,
    period::Period,
    problem::Problem,
    time::{DAY, Millis},
    topology::Window,
    units::{Interval, Size},
    value::Type,
};
use weir_plan::{Extent, Tree};

use super::{
    Binder, Table,
    aggregates::{Arguments, name_of},
    expressions::Level,
    refusal,
    scope::Name,
    syntax::PARTITION_BY,
};
use crate::{
    nodes::window::extent,
    relation::{Id, Relation, Sessions, Windows},
};

pub const NAMES: [&str; 4] = ["tumble", "hop", "cumulate", "session"];

/// The names that Flink gives the arguments, in their order.
const ARGUMENTS: [&str; 7] = ["data", "", "timecol", "slide", "step", "size", "gap"];

impl Binder<'_> {
    /// The table's rows, each with `window_start`, `window_end` and `window_time`.
    pub(super) fn windows(&mut self, name: &str, arguments: &[FunctionArg]) -> Result<Table, Problem> {
        let name = name.to_lowercase();
        let sizes = match name.as_str() {
            "tumble" => "interval '1' minute",
            "hop" => "interval '10' second, interval '1' minute",
            "cumulate" => "interval '5' minute, interval '1' day",
            "session" => "interval '30' minute",
            _ => return Err(Problem::unknown(message!("noun-table-function"), &name, NAMES)),
        };
        let usage = || Problem::new(message!("arguments-wrong", name), message!("write-window-table", name, sizes));
        let arguments = in_order(arguments).ok_or_else(usage)?;
        let [Expr::Subquery(query), rest @ ..] = &arguments[..] else { return Err(usage()) };
        let mut level = Level::new(self.query(query)?);
        let (key, rest) = match rest {
            [Expr::Function(call), rest @ ..] if call.name.to_string().contains(PARTITION_BY) && name == "session" => {
                let key = Arguments::of(call)?.values.into_iter().flatten().map(|expr| self.column(expr, &mut level));
                (key.collect::<Result<Vec<Id>, _>>()?, rest)
            }
            _ => (Vec::new(), rest),
        };
        let [Expr::Function(descriptor), sizes @ ..] = rest else { return Err(usage()) };
        let ("descriptor", &[Some(time)]) = (name_of(descriptor).as_str(), &Arguments::of(descriptor)?.values[..])
        else {
            return Err(usage());
        };
        let time = self.typed(time, Type::Timestamp, &mut level)?;
        let Table { mut relation, mut scope } = level.table;
        let (time, bounds) = (self.columns.compute(&mut relation, "time", time), self.columns.add_bounds());
        let options = match (name.as_str(), sizes) {
            ("tumble", [length]) => Window { length: Some(size(length)?), ..Window::default() },
            ("hop", [slide, length]) => {
                Window { length: Some(size(length)?), slide: Some(size(slide)?), ..Window::default() }
            }
            ("cumulate", [step, length]) => {
                Window { length: Some(size(length)?), step: Some(period(step)?), ..Window::default() }
            }
            ("session", [gap]) => Window { gap: Some(Interval(length(gap)?.max(1))), ..Window::default() },
            ("tumble", [_, _]) | ("hop" | "cumulate", [_, _, _]) => {
                return Err(Problem::new(message!("window-offset"), message!("set-timezone")));
            }
            _ => return Err(usage()),
        };
        match (options.gap, extent(&options, self.columns.zone)) {
            (Some(Interval(gap)), _) => {
                relation.wrap(|input| Relation::Sessions(input, Sessions { key, time, gap, bounds }))
            }
            (None, Ok(Extent::Time(windows))) => {
                relation.wrap(|input| Relation::Windows(input, Windows { time, windows, bounds }))
            }
            (None, extent) => {
                let problem = extent.err().and_then(|problems| problems.into_iter().next()).unwrap_or_else(usage);
                return Err(Problem::new(
                    message!(
                        "in-window-option",
                        option = problem.option.unwrap_or_default(),
                        problem = problem.message
                    ),
                    problem.remedy,
                ));
            }
        }
        let last_instant = self.columns.call("add_millis", [self.columns.tree(bounds[1]), Tree::int(-1)])?;
        let added = [bounds[0], bounds[1], self.columns.compute(&mut relation, "window_time", last_instant)];
        let added = added.map(|id| Name::new(self.columns.name(id), id));
        // In a window of windows the new bounds take the place of the old.
        scope.0.retain(|name| added.iter().all(|new| new.column != name.column));
        scope.0.extend(added);
        Ok(Table { relation, scope })
    }
}

/// The arguments by position, also where they are given by name.
fn in_order(arguments: &[FunctionArg]) -> Option<Vec<&Expr>> {
    let placed = |argument| match argument {
        &FunctionArg::Unnamed(FunctionArgExpr::Expr(ref expr)) => Some((None, expr)),
        FunctionArg::Named { name, arg: FunctionArgExpr::Expr(expr), .. } => {
            Some((Some(ARGUMENTS.iter().position(|known| name.value.eq_ignore_ascii_case(known))?), expr))
        }
        _ => None,
    };
    let mut arguments: Vec<(Option<usize>, &Expr)> = arguments.iter().map(placed).collect::<Option<_>>()?;
    if arguments.first()?.0.is_some() {
        arguments.sort_by_key(|(place, _)| place.unwrap_or(1));
    }
    Some(arguments.into_iter().map(|(_, expr)| expr).collect())
}

/// The milliseconds of an interval without months, with a day as 24 hours.
pub fn length(interval: &Expr) -> Result<Millis, Problem> {
    match weir_expr::sql::interval(interval)? {
        (0, days, millis) if (0..1 << 50).contains(&(i128::from(days) * i128::from(DAY) + i128::from(millis))) => {
            Ok(days * DAY + millis)
        }
        _ => refusal(interval, message!("interval-not-fixed", interval), message!("write-fixed-interval")),
    }
}

fn size(interval: &Expr) -> Result<Size, Problem> {
    period(interval).map(Size::Time)
}

/// An interval as a window's period. Weeks and months follow the calendar, as in a `window` node.
fn period(interval: &Expr) -> Result<Period, Problem> {
    match weir_expr::sql::interval(interval)? {
        (months @ 1..=1200, 0, 0) => Ok(Period::Months(months)),
        (0, days @ 1..=36_500, 0) if interval.to_string().to_lowercase().contains("week") => {
            Ok(Period::Weeks(days / 7))
        }
        _ => Ok(Period::Fixed(Interval(length(interval)?))),
    }
}
