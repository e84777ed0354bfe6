//! What the planner knows of the rows on an edge.
//!
//! Each column and each set of rows has a *meaning*: a hash of all that went into it. Meanings say which
//! fields are read downstream, and whether stored state still fits a node after an edit.

use std::{collections::BTreeSet, sync::Arc};

use serde::Serialize;
use weir_expr::Expression;
use weir_model::{
    access_log::IMPLICIT_FIELDS,
    problem::Problem,
    time::{Millis, Tz},
    topology::Sql,
    value::{Column, Type},
};

use crate::{batch::KeyLayout, operators::TimeWindows, state::stable_hash};

pub fn meaning_of(parts: impl Serialize) -> u64 {
    stable_hash(&serde_json::to_vec(&parts).expect("options are plain data"))
}

#[derive(Clone)]
pub struct Shape {
    pub zone: Tz,
    pub columns: Vec<Column>,
    pub meanings: Vec<u64>,
    /// An implicit column, as `event_date` is, reaches an output only if it is kept by name.
    pub implicit: Vec<bool>,
    /// The meanings of the exact columns that release 0.1.0 computed as floats.
    pub were_floats: BTreeSet<u64>,
    /// The meaning of which rows there are, and of their times.
    pub rows: u64,
    /// The windows whose results these are. Rows that were read have none.
    pub producers: Vec<Producer>,
    pub has_read_rows: bool,
    /// Why two of these results could have one key, if they could.
    pub collision: Option<Problem>,
    /// Rows with a time before this may be missing.
    pub complete_from: Millis,
    /// Windows that begin before this lack rows.
    pub whole_from: Millis,
}

#[derive(Clone)]
pub struct Producer {
    pub node: String,
    pub state: u64,
    pub layout: Arc<KeyLayout>,
    pub windows: Option<Arc<TimeWindows>>,
    /// The splits on the way here, each with the port taken.
    pub routes: Vec<(String, usize)>,
}

impl Shape {
    pub fn new(zone: Tz, rows: u64, complete_from: Millis) -> Self {
        let (columns, meanings, implicit, producers) = Default::default();
        Self {
            zone,
            columns,
            meanings,
            implicit,
            were_floats: BTreeSet::new(),
            rows,
            producers,
            has_read_rows: false,
            collision: None,
            complete_from,
            whole_from: complete_from,
        }
    }

    pub fn push(&mut self, name: &str, kind: Type, meaning: u64, implicit: bool) {
        self.columns.push(Column { name: name.to_owned(), kind });
        self.meanings.push(meaning);
        self.implicit.push(implicit);
    }

    /// Adds a column that an option names. An access log's implicit `host` gives way to it, as `source.host`.
    pub fn add(&mut self, name: &str, kind: Type, meaning: u64) -> Result<(), Problem> {
        if let Some(at) = self.position(name).filter(|at| self.implicit[*at] && IMPLICIT_FIELDS.contains(&name)) {
            self.columns[at].name = format!("source.{name}");
        }
        if name.is_empty() || self.position(name).is_some() {
            return Err(Problem::new(
                format!("the name `{name}` is empty, or is that of another column"),
                "choose another name",
            ));
        }
        self.push(name, kind, meaning, false);
        Ok(())
    }

    /// Adds the implicit columns whose names are free, and gives those names.
    pub fn add_implicit(&mut self, columns: &[(&'static str, Type)]) -> Vec<&'static str> {
        let free: Vec<_> = columns.iter().filter(|(name, _)| self.position(name).is_none()).collect();
        free.iter().for_each(|(name, kind)| self.push(name, *kind, meaning_of((self.rows, name)), true));
        free.iter().map(|(name, _)| *name).collect()
    }

    pub fn position(&self, name: &str) -> Option<usize> {
        self.columns.iter().position(|column| column.name == name)
    }

    pub fn find(&self, name: &str) -> Result<usize, Problem> {
        self.position(name)
            .ok_or_else(|| Problem::unknown("column", name, self.columns.iter().map(|column| column.name.as_str())))
    }

    /// The columns that `option` lists.
    pub fn find_all<'a>(
        &self,
        option: &str,
        names: impl IntoIterator<Item = &'a String>,
        problems: &mut Vec<Problem>,
    ) -> Vec<usize> {
        let mut found = Vec::new();
        for name in names {
            match self.find(name) {
                Ok(column) if found.contains(&column) => {
                    problems.push(Problem::new(format!("`{name}` is listed twice"), "list it once").option(option))
                }
                Ok(column) => found.push(column),
                Err(problem) => problems.push(problem.option(option)),
            }
        }
        found
    }

    pub fn visible(&self) -> Vec<usize> {
        (0..self.columns.len()).filter(|&column| !self.implicit[column]).collect()
    }

    pub fn select(&self, columns: &[usize]) -> Vec<Column> {
        columns.iter().map(|&column| self.columns[column].clone()).collect()
    }

    pub fn meanings_of(&self, columns: &[usize]) -> Vec<u64> {
        columns.iter().map(|&column| self.meanings[column]).collect()
    }

    pub fn compile(&self, option: &str, sql: &Sql) -> Result<Expression, Problem> {
        Expression::compile(&sql.0, &self.columns, self.zone).map_err(|problem| problem.option(option))
    }

    pub fn meaning(&self, expression: &Expression) -> u64 {
        meaning_of((expression.canonical(), self.meanings_of(expression.reads())))
    }

    pub fn was_float(&self, expression: &Expression) -> bool {
        let released = |&column: &usize| {
            let kind =
                if self.were_floats.contains(&self.meanings[column]) { Type::Float } else { self.columns[column].kind };
            Column { kind, ..self.columns[column].clone() }
        };
        expression.was_float(&expression.reads().iter().map(released).collect::<Vec<_>>())
    }

    /// The same columns, for rows that are picked by `choice`.
    pub fn narrowed(&self, choice: impl Serialize) -> Self {
        Self { rows: meaning_of((self.rows, choice)), ..self.clone() }
    }

    /// The types of the results' key, if all have the same.
    pub fn key_types(&self) -> Vec<Type> {
        let first = self.producers.first().filter(|first| self.producers.iter().all(|it| it.layout == first.layout));
        first.iter().flat_map(|producer| &producer.layout.columns).map(|column| column.kind).collect()
    }

    pub fn time_windows(&self) -> impl Iterator<Item = &Arc<TimeWindows>> {
        self.producers.iter().filter_map(|producer| producer.windows.as_ref())
    }

    pub fn is_changing(&self) -> bool {
        self.time_windows().any(|windows| windows.changed_by().is_some())
    }

    /// The problem of a node that would take a corrected result for another row.
    pub fn refuse_changing(&self) -> Option<Problem> {
        let (node, option) = self
            .producers
            .iter()
            .find_map(|producer| Some((&producer.node, producer.windows.as_ref()?.changed_by()?)))?;
        let message = format!(
            "the results of `{node}` can still change, because of its `{option}`, and this node cannot take a row back"
        );
        Some(
            Problem::new(message, format!("remove `{option}`, or give this node a window of its own to read"))
                .option("input"),
        )
    }
}
