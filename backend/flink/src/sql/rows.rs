//! The rows of a port, as Flink has them: a view, and where the plan's columns are in it.

use std::collections::BTreeSet;

use indexmap::{IndexMap, IndexSet};
use weir_model::{
    message::message,
    problem::Problem,
    time::Millis,
    value::{Column, Type},
};
use weir_plan::Field;

use super::{Step, json, order::Order, refusal, text};

/// One column of the plan's.
#[derive(Clone)]
pub struct Value {
    /// Over the view. Between two vertices it is a column's name, or a null if nothing reads it.
    pub sql: String,
    pub kind: Type,
    /// What its name in the next view is made of.
    label: String,
    /// How far it is after the instant of `row_time`, if that is the same in every row.
    pub at: Option<Millis>,
}

/// Where a port's rows are in Flink's views, and what is known of them there.
#[derive(Clone, Default)]
pub struct Rows {
    /// A view's name, or whatever else may follow `FROM`.
    pub view: String,
    pub columns: Vec<Value>,
    /// The columns that travel unseen beside those, by their names.
    pub unseen: IndexMap<String, Value>,
    /// The time attribute, if the rows still have one. In a view it is called `row_time`.
    pub row_time: Option<String>,
    /// Whether `row_time` is the rows' own time, as a window takes it.
    pub on_clock: bool,
    /// Whether Flink may take rows back. A window's results that change in the plan can be final here.
    pub changing: bool,
    pub results: Option<Results>,
    /// If the rows are the log of a change feed: the view of its deletes. See `source::changes`.
    pub deletes: Option<String>,
    /// Whether the rows are still in the order of their partition.
    pub in_log_order: bool,
    pub order: Order,
    /// The numbers of the sources that the rows come from.
    pub sources: BTreeSet<usize>,
    /// Whether one source's rows have parted and met again.
    pub rejoined: bool,
    pub united: bool,
    /// Whether an operator has held the rows until a watermark.
    pub released: bool,
    pub late: bool,
}

/// How the results of windows carry their key.
#[derive(Clone, PartialEq)]
pub enum Results {
    /// As the unseen `key_0`, `key_1` and so on, of which the window's start is at `bounds`.
    Keyed { key: Vec<Column>, bounds: usize },
    /// As the JSON text `result_key`, beside `result_start`. Both are null in a row that was read.
    Mixed,
}

impl Value {
    pub fn new(label: &str, kind: Type, sql: impl Into<String>) -> Self {
        Self { sql: sql.into(), kind, label: text::plain(label), at: None }
    }

    pub fn of(field: &Field, sql: impl Into<String>) -> Self {
        Self::new(&field.name, field.kind, sql)
    }

    pub fn at(self, at: Option<Millis>) -> Self {
        Self { at, ..self }
    }

    /// Another value in the same column.
    pub fn with(&self, sql: impl Into<String>) -> Self {
        Self { sql: sql.into(), ..self.clone() }
    }

    pub fn null(&self) -> Self {
        self.with(text::null(self.kind))
    }

    /// A column that nothing reads is in no view.
    pub fn is_absent(&self) -> bool {
        self.sql == text::null(self.kind)
    }
}

impl Rows {
    /// Rows that an operator has made of those of `inputs`, with nothing unseen and no time.
    pub fn made_of(inputs: &[&Self], view: String, columns: Vec<Value>) -> Self {
        let any = |has: fn(&Self) -> bool| inputs.iter().any(|rows| has(rows));
        let sources: BTreeSet<usize> = inputs.iter().flat_map(|rows| rows.sources.iter().copied()).collect();
        Self {
            view,
            columns: columns.into_iter().map(|value| value.at(None)).collect(),
            changing: any(|rows| rows.changing),
            rejoined: any(|rows| rows.rejoined) || sources.len() < inputs.iter().map(|rows| rows.sources.len()).sum(),
            united: any(|rows| rows.united) || inputs.len() > 1,
            released: any(|rows| rows.released),
            sources,
            ..Self::default()
        }
    }

    /// Without the columns that are not `live`.
    pub fn only(mut self, live: &[bool]) -> Self {
        self.columns.iter_mut().zip(live).filter(|(_, live)| !**live).for_each(|(value, _)| *value = value.null());
        self
    }

    /// Replaces `row_time` by this SQL, and forgets each column's distance to the old one.
    pub fn retimed(mut self, row_time: Option<&str>) -> Self {
        self.columns.iter_mut().for_each(|value| value.at = None);
        Self { row_time: row_time.map(str::to_owned), on_clock: false, ..self }
    }

    pub fn sql(&self, columns: &[usize]) -> Vec<String> {
        columns.iter().map(|column| self.columns[*column].sql.clone()).collect()
    }

    pub fn hide(&mut self, name: &str, kind: Type, sql: impl Into<String>) {
        self.unseen.insert(name.to_owned(), Value::new(name, kind, sql));
    }

    /// The names in the view, but for `row_time`.
    pub fn names(&self) -> Vec<String> {
        let present = self.columns.iter().filter(|value| !value.is_absent()).chain(self.unseen.values());
        present.map(|value| value.sql.clone()).collect::<IndexSet<_>>().into_iter().collect()
    }

    /// How far a column is after `row_time`, for an operator that needs Flink's time attribute.
    pub fn time_of(&self, column: usize) -> Result<Millis, Problem> {
        match self.columns[column].at.filter(|_| self.row_time.is_some() && !self.changing) {
            Some(at) => Ok(at),
            None => refusal(message!("flink-one-time-attribute")),
        }
    }

    /// Makes them results with this key.
    pub fn keyed(mut self, key: &[Field], bounds: usize, values: Vec<String>) -> Self {
        self.unseen.clear();
        key.iter()
            .zip(values)
            .enumerate()
            .for_each(|(at, (field, sql))| self.hide(&format!("key_{at}"), field.kind, sql));
        Self { results: Some(Results::Keyed { key: key.iter().map(Field::column).collect(), bounds }), ..self }
    }

    /// The SQL for a result's key as JSON, and for its window's start. Both are null in any other row.
    pub fn result_key(&self) -> [String; 2] {
        match &self.results {
            Some(Results::Keyed { key, bounds }) => {
                let members = key.iter().enumerate().map(|(at, column)| (column.clone(), format!("key_{at}")));
                [json::object(members), format!("key_{bounds}")]
            }
            Some(Results::Mixed) => ["result_key", "result_start"].map(str::to_owned),
            None => [Type::String, Type::Timestamp].map(text::null),
        }
    }

    /// Results as ordinary rows, with these places of their key added.
    pub fn exposing(mut self, places: &[usize]) -> Self {
        self.columns.extend(places.iter().filter_map(|place| self.unseen.get(&format!("key_{place}")).cloned()));
        Self { unseen: IndexMap::new(), results: None, order: Order::Unknown, ..self }
    }

    /// The query that computes the rows. It has only the columns of `like`, under the names that `like` has.
    pub fn query(&self, like: &Self) -> String {
        let named = |sql: &str, name: &str| if sql == name { name.to_owned() } else { format!("{sql} AS {name}") };
        let columns = self.columns.iter().zip(&like.columns).filter(|(_, like)| !like.is_absent());
        let mut selected: Vec<String> = columns.map(|(own, like)| named(&own.sql, &like.sql)).collect();
        selected.extend(like.unseen.keys().map(|name| named(&self.unseen[name].sql, name)));
        selected.extend(self.row_time.iter().zip(&like.row_time).map(|(own, name)| named(own, name)));
        selected.extend(selected.is_empty().then(|| "TRUE AS nothing".to_owned()));
        text::select(selected, &self.view)
    }

    /// The same rows with the names that they have in a view.
    fn named(&self) -> Self {
        let name = |(at, value): (usize, &Value)| match value.is_absent() {
            true => value.clone(),
            false => value.with(format!("c{at}_{}", value.label)),
        };
        Self {
            columns: self.columns.iter().enumerate().map(name).collect(),
            unseen: self.unseen.iter().map(|(name, value)| (name.clone(), value.with(name))).collect(),
            row_time: self.row_time.as_ref().map(|_| "row_time".to_owned()),
            ..self.clone()
        }
    }
}

impl Step<'_> {
    /// Makes a view of rows whose columns are expressions.
    pub(super) fn select(&mut self, rows: &Rows) -> Rows {
        self.select_all(rows, std::slice::from_ref(rows))
    }

    /// The same for the `UNION ALL` of several, which have all that `like` has.
    pub(super) fn select_all(&mut self, like: &Rows, branches: &[Rows]) -> Rows {
        let named = like.named();
        let queries: Vec<String> = branches.iter().map(|rows| rows.query(&named)).collect();
        Rows { view: self.view(&queries.join("\nUNION ALL\n")), ..named }
    }

    /// The rows that meet a condition.
    pub(super) fn keep(&mut self, rows: &Rows, condition: &str) -> Rows {
        self.select(&Rows { view: format!("{}\nWHERE {condition}", rows.view), ..rows.clone() })
    }

    /// Notes a step that holds these rows until the watermark, and gives them as they are after it.
    pub(super) fn release(&mut self, rows: Rows) -> Rows {
        self.script.idleness.wait_for(&rows);
        Rows { released: true, united: false, in_log_order: false, ..rows }
    }
}
