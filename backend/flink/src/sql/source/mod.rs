//! `source`: a table of text, and views that give its fields their types and its rows their time.
//!
//! What the embedded engine would set aside is dropped here, and counted. Flink's formats drop what they cannot read
//! without a trace, so a second table reads the same topic as plain text to find those records.

mod changes;
pub(super) mod formats;
mod times;
mod usual;
pub(super) mod values;

use weir_model::{
    dead_letter::Reason,
    message::message,
    problem::Problem,
    time::{INSTANTS, Millis},
    topology::{Changes, Field, WhenIdle},
    value::Type,
};
use weir_plan::{Form, Operator, Source, SourceColumn};

pub(super) use self::changes::GONE;
use self::{changes::Envelope, formats::Layout, values::Typed};
use super::{
    Step, clock,
    order::{self, Order},
    rows::{Rows, Value},
    tasks::IDLE_TIMEOUT,
    text,
};

/// The columns that say where a record lies.
pub(super) const PLACE: [&str; 3] = [
    "`weir$partition` INT METADATA FROM 'partition' VIRTUAL",
    "`weir$offset` BIGINT METADATA FROM 'offset' VIRTUAL",
    "`weir$arrival` TIMESTAMP_LTZ(3) METADATA FROM 'timestamp' VIRTUAL",
];
/// What gives a table the message's key as text.
const KEY_COLUMN: &str = "`weir$key` STRING";
const KEY_OPTIONS: [(&str, &str); 3] =
    [("key.format", "raw"), ("key.fields", "weir$key"), ("value.fields-include", "EXCEPT_KEY")];

pub(super) fn arrival() -> String {
    clock::instant_of_zoned("`weir$arrival`")
}

impl Step<'_> {
    pub(super) fn source(&mut self, source: &Source) -> Result<Rows, Problem> {
        let (options, declared) = (&source.options, self.edge().fields.len() - source.added.len());
        if source.event_time.is_some() && options.when_idle == Some(WhenIdle::FollowClock) {
            let problem = Problem::new(message!("flink-watermark-by-clock"), message!("remove-or-use-embedded"));
            return Err(problem.option("when_idle"));
        }
        let (format, mut live) = (options.change_format(), self.vertex.downstream.live[0].clone());
        // The table after a feed takes every column. Those beyond the declared fields are needed only if read after it.
        if let Some(table) = self.plan.vertices.get(self.number + 1).filter(|_| format.is_some()) {
            live.iter_mut()
                .zip(table.downstream.live[0].iter().chain([&false]))
                .skip(declared)
                .for_each(|(own, live)| *own = *live);
        }
        source.event_time.iter().flat_map(|time| time.tree.columns()).for_each(|column| live[column] = true);
        let wanted: Vec<usize> = (0..declared).filter(|column| live[*column]).collect();
        let field = |column: &usize| {
            let weir_plan::Field { name, kind, .. } = &self.edge().fields[*column];
            (name.clone(), options.fields.get(name).cloned().unwrap_or(Field::from(*kind)))
        };
        let mut layout = formats::layout(options, wanted.iter().map(field).collect())?;
        let envelope = format.map(|format| Envelope::around(format, options, &mut layout));
        let mut typed: Vec<Option<Typed>> = (0..declared).map(|_| None).collect();
        for (at, column) in wanted.iter().enumerate() {
            typed[*column] = Some(self.field(options, &layout, at, envelope.as_ref())?);
        }

        let value = |column: usize| typed[column].as_ref().map(|typed| typed.value.clone()).unwrap_or_default();
        let time = source
            .event_time
            .as_ref()
            .map(|time| self.expression(&time.tree, &value).map_err(|it| it.option("event_time")));
        // A null time would fail the job. It becomes one that no row can have.
        let time = time.transpose()?.map_or(arrival(), |time| format!("COALESCE({time}, {})", INSTANTS.start() - 1));
        let readers = order::first_readers(self.plan, self.number);
        let is_timed = envelope.as_ref().is_none_or(|envelope| {
            envelope.rows.is_none() && readers.iter().any(|it| matches!(it, Operator::AsOfJoin(_)))
        });
        let dedups = readers.iter().filter(|reader| matches!(reader, Operator::Dedup(_))).count();
        // A `dedup` itself delays the watermark by `lag`. If only `dedup`s read this one, the source need not as well.
        let dedup_lag = if dedups > 0 && dedups == readers.len() { options.lag.0 } else { 0 };
        let topic = self.table_of(source, &layout, is_timed.then_some((&time, dedup_lag)))?;
        let instant = if is_timed { self.clock.instant_of_row_time("`weir$time`") } else { time };

        let part = envelope.as_ref().and_then(|envelope| envelope.rows.as_ref()).map_or("0", |_| "place");
        let at = is_timed.then_some(0);
        let column =
            |(column, field): (usize, &weir_plan::Field)| match column.checked_sub(declared).map(|at| source.added[at])
            {
                _ if !live[column] => Value::of(field, text::null(field.kind)),
                None if source.event_time.as_ref().is_some_and(|time| time.tree.form == Form::Column(column)) => {
                    Value::of(field, &instant).at(at)
                }
                None => Value::of(field, value(column)),
                Some(SourceColumn::EventTime) => Value::of(field, &instant).at(at),
                Some(SourceColumn::EventDate) => Value::of(field, clock::date(&instant)),
                Some(SourceColumn::Record(source)) => Value::of(field, record(source, part)),
                Some(SourceColumn::Change) => Value::of(field, text::null(field.kind)),
            };
        let mut rows = Rows {
            view: envelope.as_ref().map_or(topic.clone(), |envelope| envelope.changes(&topic)),
            columns: self.edge().fields.iter().enumerate().map(column).collect(),
            row_time: is_timed.then(|| "`weir$time`".to_owned()),
            on_clock: is_timed,
            in_log_order: true,
            sources: [self.number].into(),
            ..Rows::default()
        };
        if dedups > 0 || envelope.is_some() {
            rows.hide(
                "read_from",
                Type::Int,
                text::plus("CAST(`weir$partition` AS BIGINT)", (self.number as i64) << 32),
            );
            rows.hide("read_at", Type::Int, "`weir$offset`");
            rows.order = Order::of_source(options.lag.0);
        }
        let has_record =
            self.edge().fields.iter().zip(&live).any(|(field, live)| *live && field.name == weir_plan::RECORD);
        let lines = (options.format != "access_log" || format == Some(Changes::Upsert))
            .then(|| self.lines(source, has_record || format.is_some()))
            .transpose()?;
        if let Some(envelope) = &envelope {
            self.describe_changes(envelope, options, &layout, &mut rows, lines.as_deref())?;
        }
        let time_column = source
            .event_time
            .as_ref()
            .and_then(|time| if let Form::Column(column) = time.tree.form { Some(column) } else { None });
        let checks = typed.iter().enumerate().filter(|(column, _)| Some(*column) != time_column);
        let checks = checks.filter_map(|(column, typed)| Some((column, typed.as_ref()?.given.clone()?))).collect();
        let soundness = Soundness {
            checks,
            is_record: layout.condition,
            time: source.event_time.as_ref().map(|_| instant),
            max_future: options.max_future.0,
        };
        Ok(self.sound_rows(rows, soundness))
    }

    /// Adds the table, with a watermark if it has a `time`, and gives its name.
    fn table_of(
        &mut self,
        source: &Source,
        layout: &Layout,
        time: Option<(&String, Millis)>,
    ) -> Result<String, Problem> {
        let (options, mut columns) = (&source.options, layout.columns.clone());
        let idle_after = format!("{}ms", options.idle_after.0.max(1));
        let mut settings: Vec<_> = layout.options.iter().map(|(name, value)| (*name, value.as_str())).collect();
        if layout.reads_key {
            columns.push(KEY_COLUMN.to_owned());
            settings.extend(KEY_OPTIONS);
        }
        columns.extend(PLACE.map(str::to_owned));
        if let Some((time, dedup_lag)) = time {
            let (instant, arrival) = (self.clock.instant_of_row_time("`weir$time`"), arrival());
            let is_sound = format!("{instant} BETWEEN {} AND {arrival} + {}", INSTANTS.start(), options.max_future.0);
            // Flink closes a window on its last millisecond, and Weir on its end.
            let watermark =
                text::plus(&format!("LEAST({instant}, {arrival})"), dedup_lag - options.lag.0 - 1 - self.slack);
            let watermark = self.clock.row_time_of(&format!("(CASE WHEN {is_sound} THEN {watermark} END)"));
            columns.push(format!("`weir$time` AS CAST({} AS TIMESTAMP(3))", self.clock.row_time_of(time)));
            columns.push(format!("WATERMARK FOR `weir$time` AS CAST({watermark} AS TIMESTAMP(3))"));
            settings.push((IDLE_TIMEOUT, &idle_after));
        }
        let name = self.name("topic");
        let table = self.topic(&name, options.stream.as_deref(), options.connection.as_deref(), columns, &settings)?;
        self.script.add_table(table);
        self.probe("TableSourceScan", format!(" {name},")).ahead += time.map_or(0, |(_, dedup_lag)| dedup_lag);
        Ok(name)
    }

    /// Adds the table that has each message as text, counts those that Flink's format loses, and gives its name.
    /// The rows of an array share one offset, which is a loss where rows are known by their record.
    fn lines(&mut self, Source { options, .. }: &Source, needs_record: bool) -> Result<String, Problem> {
        let columns = ["line STRING", KEY_COLUMN].into_iter().chain(PLACE).map(str::to_owned).collect();
        let (name, settings) = (self.name("lines"), [&[("format", "raw")][..], &KEY_OPTIONS].concat());
        let table = self.topic(&name, options.stream.as_deref(), options.connection.as_deref(), columns, &settings)?;
        self.script.add_table(table);
        if options.format == "json" {
            let array = if needs_record { "" } else { " OR line IS JSON ARRAY" };
            let is_lost =
                format!(r"REGEXP(line, '\S') AND (NOT (line IS JSON OBJECT{array}) OR REGEXP(line, '\}}\s*\n\s*\{{'))");
            self.count_dropped(Reason::BadRecord, &name, &is_lost);
        } else if options.format == "csv" {
            let row = text::string(&formats::csv_row(options)?);
            self.count_dropped(Reason::BadRecord, &name, &format!(r"REGEXP(line, '\S') AND NOT REGEXP(line, {row})"));
        }
        Ok(name)
    }

    /// Keeps the rows that pass the checks, and counts the others as dropped. The columns are computed only once.
    fn sound_rows(&mut self, mut rows: Rows, Soundness { checks, is_record, time, max_future }: Soundness) -> Rows {
        let mut kept = rows.unseen.clone();
        checks.iter().for_each(|(column, given)| rows.hide(&format!("has{column}"), Type::Bool, given));
        is_record.iter().for_each(|condition| rows.hide("is_record", Type::Bool, condition));
        if let Some(time) = &time {
            rows.hide("instant", Type::Timestamp, time);
            rows.hide("latest", Type::Timestamp, text::plus(&arrival(), max_future));
        }
        let mut rows = self.select(&rows);
        let unfit = checks.iter().map(|(column, _)| format!("(has{column} AND {} IS NULL)", rows.columns[*column].sql));
        let mut faults: Vec<String> = unfit.chain(is_record.map(|_| "NOT is_record".to_owned())).collect();
        faults.extend(time.as_ref().map(|_| format!("instant < {}", INSTANTS.start())));
        let (is_bad, is_future) = (format!("({}) IS TRUE", faults.join(" OR ")), "instant > latest");
        let is_upsert = if kept.contains_key(GONE) { self.split_off_deletes(&mut rows) } else { "TRUE".to_owned() };
        let mut passes = vec![is_upsert.clone()];
        if !faults.is_empty() {
            self.count_dropped(Reason::BadRecord, &rows.view, &format!("{is_upsert} AND {is_bad}"));
            passes.push(format!("NOT ({is_bad})"));
        }
        if time.is_some() {
            self.count_dropped(Reason::Future, &rows.view, &format!("{} AND {is_future}", passes.join(" AND ")));
            passes.push(format!("NOT ({is_future})"));
        }
        kept.retain(|name, _| rows.unseen.contains_key(name));
        rows.unseen.retain(|name, _| kept.contains_key(name));
        if passes == ["TRUE"] { rows } else { self.keep(&rows, &passes.join(" AND ")) }
    }
}

/// What a record must have to be a row.
struct Soundness {
    /// The columns that may fail to convert, each with whether the record gives it a value.
    checks: Vec<(usize, String)>,
    is_record: Option<String>,
    /// The record's event time. A missing one is below all valid times.
    time: Option<String>,
    max_future: Millis,
}

/// A number that sorts by source, partition and offset, as on the embedded engine.
fn record(source: u32, part: &str) -> String {
    let (source, partition, offset) = (u128::from(source) << 96, 1_u128 << 80, 1 << 24);
    format!(
        "CAST(CAST(`weir$partition` AS DECIMAL(5, 0)) * CAST('{partition}' AS DECIMAL(25, 0)) \
         + CAST(`weir$offset` AS DECIMAL(19, 0)) * {offset} + {part} + CAST('{source}' AS DECIMAL(38, 0)) AS DECIMAL(38, 0))"
    )
}
