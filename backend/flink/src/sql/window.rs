//! Tumbling, sliding and stepped time windows, and sessions.

use weir_model::{
    message::{Message, message},
    period::Period,
    problem::Problem,
    time::{DAY, Millis},
    units::Interval,
    value::Type,
};
use weir_plan::{AssignWindows, Call, Extent, Field, Operator, Plan, Sessions, TimeWindows, Window, WindowCall};

use super::{
    Step,
    aggregate::{self, Groups, check_key},
    clock,
    order::Order,
    refusal,
    rows::{Rows, Value},
    text,
};

/// How often open windows report, if they can. Flink has one setting for a whole job, which only its older
/// syntax for tumbling and sliding windows obeys, and it would hold changing results in state that it never frees.
pub fn early_results(plan: &Plan) -> Option<Millis> {
    let wishes = plan.vertices.iter().filter_map(|vertex| match &vertex.operator {
        Operator::Window(Window { extent: Extent::Time(windows), .. }) => {
            Some(windows.emit_every.filter(|_| windows.step.is_none() && windows.shift == 0))
        }
        Operator::Source(_) | Operator::Dedup(_) | Operator::Output(_) => None,
        _ => vertex.facts.state.map(|_| None),
    });
    wishes.min().flatten()
}

/// A time window's sizes, in the terms of Flink's window functions.
#[derive(Clone, Copy)]
pub(super) struct Geometry {
    length: Millis,
    /// The time between two ends.
    every: Millis,
    stepped: bool,
    /// 1 if closed on the right: such a window is one that begins and ends a millisecond later.
    pub delay: Millis,
}

impl Geometry {
    pub fn of(windows: &TimeWindows) -> Result<Self, Problem> {
        let (Period::Fixed(Interval(length)), Period::Fixed(Interval(every))) = (windows.length, windows.ends.every)
        else {
            let option = if windows.length.is_calendar() { "length" } else { "slide" };
            return refusal(message!("flink-without-calendar-windows")).map_err(|problem| problem.option(option));
        };
        Ok(Self { length, every, stepped: windows.step.is_some(), delay: windows.shift })
    }

    /// For totals of a view's rows by window: what to select from, what to group by, and the columns for the bounds.
    pub fn grouping(self, view: &str, early: bool) -> (String, String, Vec<String>) {
        let (from, grouped, [start, end, time]) = if early {
            let (function, lengths) = self.function();
            let part = |part: &str| format!("{function}_{part}(row_time, {lengths})");
            (view.to_owned(), format!("{function}(row_time, {lengths})"), ["START", "END", "END"].map(part))
        } else {
            let bounds = ["window_start", "window_end", "window_time"];
            (self.table(view), bounds.join(", "), bounds.map(str::to_owned))
        };
        (
            from,
            grouped,
            vec![format!("{start} AS first_time"), format!("{end} AS end_time"), format!("{time} AS row_time")],
        )
    }

    /// The time between two starts.
    fn period(self) -> Millis {
        if self.stepped { self.length } else { self.every }
    }

    /// Flink's function, and the lengths that it takes.
    fn function(self) -> (&'static str, String) {
        let (length, every) = (text::interval(self.length), text::interval(self.every));
        match self.stepped {
            _ if self.length == self.every => ("TUMBLE", length),
            true => ("CUMULATE", format!("{every}, {length}")),
            false => ("HOP", format!("{every}, {length}")),
        }
    }

    /// The view's rows, each once for each of its windows.
    fn table(self, view: &str) -> String {
        let (function, lengths) = self.function();
        let offset = if self.delay == 0 { String::new() } else { format!(", {}", text::interval(self.delay)) };
        format!("TABLE({function}(TABLE {view}, DESCRIPTOR(row_time), {lengths}{offset}))")
    }

    /// How far the start and the end are after `window_time`.
    fn distances(self) -> [Option<Millis>; 2] {
        [(!self.stepped).then_some(1 - self.delay - self.length), Some(1 - self.delay)]
    }
}

impl Step<'_> {
    pub(super) fn window(&mut self, window: &Window, input: &Rows) -> Result<Rows, Problem> {
        let Extent::Time(windows) = &window.extent else {
            return refusal(message!("flink-without-count-windows")).map_err(|problem| problem.option("length"));
        };
        let geometry = self.geometry(windows)?;
        require_own_time(input)?;
        check_key(&input.columns, &window.key)?;
        let (from, grouped, bounds) = geometry.grouping(&input.view, self.early);
        let groups = Groups { from, key: input.sql(&window.key), window: Some((grouped, bounds)) };
        let call = |call: &WindowCall| {
            let argument = call.argument.as_ref().map_or(Ok("*".to_owned()), |it| self.over_rows(&it.tree, input))?;
            let call = Call::plain(call.function.clone(), None, call.argument_type(), call.result);
            aggregate::result(&call, &argument, &mut |total| total).map(|_| (call, argument))
        };
        let calls = window.calls.iter().zip(&self.edge().fields[window.key.len() + 2..]);
        let calls = calls.map(|(own, field)| call(own).map_err(|it| it.option(format!("aggregates.{}", field.name))));
        let calls: Vec<(Call, String)> = calls.collect::<Result<_, Problem>>()?;
        let (view, results) = self.totals(groups, calls.iter().map(|(call, argument)| (call, argument.clone())))?;

        let [start, end] = ["first_time", "end_time"].map(|reading| self.bound(reading, geometry));
        let ([from_start, from_end], last) = (geometry.distances(), text::plus(&end, -1));
        let key = [input.sql(&window.key), vec![start.clone(), end.clone()]].concat();
        let implicit = window.implicit.iter().map(|name| match *name {
            "window_date" => (clock::date(&start), None),
            "event_date" => (clock::date(&last), None),
            _ => (last.clone(), from_end.map(|end| end - 1)),
        });
        let distances = window.key.iter().map(|_| None).chain([from_start, from_end]);
        let values =
            key.iter().cloned().zip(distances).chain(results.into_iter().map(|sql| (sql, None))).chain(implicit);
        let live = &self.vertex.downstream.live[0];
        let rows = Rows {
            columns: self
                .edge()
                .fields
                .iter()
                .zip(values)
                .map(|(field, (sql, at))| Value::of(field, sql).at(at))
                .collect(),
            row_time: (!self.early).then(|| "row_time".to_owned()),
            on_clock: geometry.delay == 0,
            changing: self.early,
            order: Order::Time,
            ..Rows::made_of(&[input], view, Vec::new())
        };
        let rows = self.release(rows.only(live).keyed(&self.edge().producers[0].key, window.key.len(), key));
        Ok(self.select(&Rows { rejoined: false, ..rows }))
    }

    pub(super) fn assign_windows(&mut self, assign: &AssignWindows, input: Rows) -> Result<Rows, Problem> {
        let (geometry, fields) = (self.geometry(&assign.windows)?, &self.edge().fields[input.columns.len()..]);
        let with_bounds = |mut rows: Rows, bounds: [String; 2], distances: [Option<Millis>; 2]| {
            let value = |((field, sql), at): ((&Field, String), _)| Value::of(field, sql).at(at);
            rows.columns.extend(fields.iter().zip(bounds).zip(distances).map(value));
            Rows { order: Order::Unknown, ..rows }
        };
        let (mut rows, start);
        if input.time_of(assign.time) == Ok(0) {
            let bounds = ["window_start", "window_end"].map(|reading| self.bound(reading, geometry));
            start = bounds[0].clone();
            rows = Rows { view: geometry.table(&input.view), ..input.retimed(Some("window_time")) };
            rows = with_bounds(rows, bounds, geometry.distances());
        } else if assign.has_late_rows {
            return input.time_of(assign.time).and(refusal(message!("flink-window-own-time")));
        } else {
            let (count, bounds) = self.computed_windows(&input.columns[assign.time].sql, geometry);
            start = bounds[0].clone();
            rows = with_bounds(Rows { view: text::repeated(&input.view, &count, false), ..input }, bounds, [None; 2]);
        }
        rows = if assign.from == Millis::MIN {
            self.select(&rows)
        } else {
            self.keep(&rows, &format!("{start} >= {}", assign.from))
        };
        if assign.has_late_rows { self.drop_late(rows) } else { Ok(rows) }
    }

    /// For a time that is no time attribute: the number of its windows, and the bounds of the one at `place`.
    fn computed_windows(
        &self,
        time: &str,
        Geometry { length, every, stepped, delay }: Geometry,
    ) -> (String, [String; 2]) {
        let (time, reading) = (text::plus(time, -delay), text::plus(time, self.clock.shift() - delay));
        let floor = |period: Millis| format!("({time} - MOD(MOD({reading}, {period}) + {period}, {period}))");
        let end = format!("({} + CAST(place AS BIGINT) * {every})", floor(every));
        match stepped {
            true => (format!("({} + {length} - {}) / {every}", floor(length), floor(every)), [floor(length), end]),
            false => {
                (format!("CASE WHEN {time} IS NOT NULL THEN {} END", length / every), [text::plus(&end, -length), end])
            }
        }
    }

    pub(super) fn sessions(&mut self, sessions: &Sessions, input: Rows) -> Result<Rows, Problem> {
        check_key(&input.columns, &sessions.sorting.key)?;
        let (at, gap) = (input.time_of(sessions.sorting.order[0].value)?, text::checked_interval(sessions.gap)?);
        let key = input.sql(&sessions.sorting.key).join(", ");
        let key = if key.is_empty() { key } else { format!(" PARTITION BY ({key})") };
        let view = format!("TABLE(SESSION(TABLE {}{key}, DESCRIPTOR(row_time), {gap}))", input.view);
        let fields = &self.edge().fields[input.columns.len()..];
        let mut rows = Rows { view, order: Order::Unknown, ..input.retimed(Some("window_time")) };
        for ((field, reading), distance) in fields.iter().zip(["window_start", "window_end"]).zip([None, Some(at + 1)])
        {
            rows.columns.push(
                Value::new(&field.name, Type::Timestamp, text::plus(&self.clock.instant_of_row_time(reading), at))
                    .at(distance),
            );
        }
        let rows = self.release(rows);
        Ok(self.select(&rows))
    }

    fn bound(&self, reading: &str, geometry: Geometry) -> String {
        text::plus(&self.clock.instant_of_row_time(reading), -geometry.delay)
    }

    fn geometry(&mut self, windows: &TimeWindows) -> Result<Geometry, Problem> {
        let refused =
            |option: &str, message: Message, remedy: Message| Err(Problem::new(message, remedy).option(option));
        if windows.lateness() > 0 {
            let message = message!("flink-drops-corrections");
            return refused("allowed_lateness", message, message!("raise-lag-or-replay"));
        }
        let geometry @ Geometry { length, every, .. } = Geometry::of(windows)?;
        text::checked_interval(length).map_err(|problem| problem.option("length"))?;
        if length % every != 0 {
            return refused("slide", message!("flink-slide-must-divide"), message!("choose-dividing-step"));
        }
        if !self.clock.keeps(geometry.period()) || (length % DAY == 0 && !self.clock.is_steady()) {
            let zone = self.clock.zone;
            let message = message!("flink-zone-changes", zone);
            return refused("length", message, message!("use-hour-windows-or-fixed-zone"));
        }
        if windows.emit_every.is_some() && !self.early {
            self.warn(message!("flink-without-early-results"));
        }
        Ok(geometry)
    }
}

/// Refuses rows whose `row_time` is missing or is not their own time.
pub fn require_own_time(input: &Rows) -> Result<(), Problem> {
    if input.on_clock && input.row_time.is_some() {
        return Ok(());
    }
    let message = message!("flink-time-not-attribute");
    Err(Problem::new(message, message!("use-source-or-window-time")).option("input"))
}
