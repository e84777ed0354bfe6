//! What is known of the rows between two vertices.
//!
//! Each column and each set of rows has a *fingerprint*: a hash of all that went into it. Fingerprints say
//! which fields are read downstream, and whether stored state still fits a vertex after an edit.

use serde::Serialize;
use weir_model::{
    access_log::IMPLICIT_FIELDS,
    message::message,
    problem::Problem,
    time::{Millis, Tz},
    value::{Column, Type},
};

use crate::{Form, TimeWindows, Tree};

/// A hash of everything that went into a column, a set of rows or a state.
pub type Fingerprint = u64;

/// Checkpoints store fingerprints, so this must give the same answer in every release.
pub fn fingerprint_of(parts: impl Serialize) -> Fingerprint {
    xxhash_rust::xxh3::xxh3_64(&serde_json::to_vec(&parts).expect("a plan is plain data"))
}

/// The column that holds a row's event time, where it has one.
pub const EVENT_TIME: &str = "event_time";

/// The internal column that tells which record a row was read from. Its values sort by partition and offset.
pub const RECORD: &str = "$record";
pub const RECORD_TYPE: Type = Type::Decimal { precision: Type::MAX_PRECISION, scale: 0 };

/// The columns of the rows that leave a port, and what is known of those rows.
#[derive(Debug, Clone, Serialize)]
pub struct Edge {
    pub zone: Tz,
    pub fields: Vec<Field>,
    /// The fingerprint of which rows there are, and of their times.
    pub rows: Fingerprint,
    pub changes: Changes,
    /// Whether the fields that are `in_key` tell its rows apart. If none is, there is one row at most.
    pub keyed: bool,
    /// Whether the watermark follows the rows' own times, so that a window can take them as they are.
    pub timed: bool,
    /// The sources whose rows come here as they were read, each row still with its record and its partition's
    /// watermark.
    pub sources: Vec<Fingerprint>,
    /// The windows whose results come here as results, each row still with its key.
    pub producers: Vec<Producer>,
    /// Set if results of two `producers` could have the same key, with the problem to report where that matters.
    pub collision: Option<Problem>,
    /// A row that has not changed for this long never changes again.
    pub keep_for: Option<Millis>,
    /// Rows with a time before this may be missing.
    pub complete_from: Millis,
    /// Windows that begin before this lack rows.
    pub whole_from: Millis,
}

/// Whether rows can change after they are sent, and how a change travels.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
pub enum Changes {
    Appended,
    /// A window's result replaces the one under its key, or deletes that. The old values are not sent.
    Upserts,
    /// Each row has a weight: +1 adds it, and -1 takes back an equal row. An update is one of each.
    Weighted,
    /// Weighted rows from a change feed, each with the time at which the change took effect.
    Versions,
}

/// A column, and what is known of its values.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Field {
    pub name: String,
    pub kind: Type,
    pub fingerprint: Fingerprint,
    pub visibility: Visibility,
    pub in_key: bool,
    /// Rows sort by these fields, lowest number first, into the order in which they happened.
    pub sequence: Option<u32>,
    pub progress: Option<Progress>,
}

/// Where a column can be named, and whether an output writes it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
pub enum Visibility {
    Visible,
    /// Expressions may name it, as they may `event_date`. It reaches an output only if it is kept by name.
    Implicit,
    /// A key column that the user has dropped. It still appears in a message's key.
    Carried,
    /// A column that Weir has added for itself. In a message's key, all such columns are hashed into `row_id`.
    Internal,
}

/// How a timestamp column follows the watermark. State that is bound to its values can then be freed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
pub enum Progress {
    /// A source's event time. Only a late row has one below the watermark.
    EventTime,
    /// No row or change that is yet to come has a value below the watermark less `delay`.
    /// Columns with the same `clock` differ by a bounded amount, as a window's start and end do.
    Bounded { delay: Millis, clock: Fingerprint },
}

/// A window whose results are on an edge.
#[derive(Debug, Clone, Serialize)]
pub struct Producer {
    pub node: String,
    pub state: Fingerprint,
    /// The columns that identify a result. They travel beside the row, whatever becomes of its columns.
    pub key: Vec<Field>,
    /// Where the key has the window's start, with its end after it.
    pub bounds: usize,
    /// Absent for a window with a count.
    pub windows: Option<TimeWindows>,
    /// The splits on the way here, each with the port taken.
    pub routes: Vec<(String, usize)>,
}

impl Field {
    pub fn new(name: &str, kind: Type, fingerprint: Fingerprint) -> Self {
        let (name, visibility) = (name.to_owned(), Visibility::Visible);
        Self { name, kind, fingerprint, visibility, in_key: false, sequence: None, progress: None }
    }

    pub fn column(&self) -> Column {
        Column { name: self.name.clone(), kind: self.kind }
    }

    /// Whether an expression or an option may name it.
    pub fn is_named(&self) -> bool {
        matches!(self.visibility, Visibility::Visible | Visibility::Implicit)
    }

    /// How far its values may be behind the watermark, if that is bounded.
    pub fn delay(&self) -> Option<Millis> {
        if let Some(Progress::Bounded { delay, .. }) = self.progress { Some(delay) } else { None }
    }
}

impl Producer {
    pub fn key_columns(&self) -> Vec<Column> {
        self.key.iter().map(Field::column).collect()
    }
}

impl Edge {
    /// Appended rows without columns, of which nothing else is known.
    pub fn new(zone: Tz, rows: Fingerprint, complete_from: Millis) -> Self {
        Self {
            zone,
            fields: Vec::new(),
            rows,
            changes: Changes::Appended,
            keyed: false,
            timed: false,
            sources: Vec::new(),
            producers: Vec::new(),
            collision: None,
            keep_for: None,
            complete_from,
            whole_from: complete_from,
        }
    }

    /// Adds a column that an option names. An access log's implicit `host` gives way to it, as `source.host`.
    pub fn add(&mut self, name: &str, kind: Type, fingerprint: Fingerprint) -> Result<&mut Field, Problem> {
        let gives_way = |field: &&mut Field| field.name == name && field.visibility == Visibility::Implicit;
        if let Some(field) = self.fields.iter_mut().find(gives_way).filter(|_| IMPLICIT_FIELDS.contains(&name)) {
            field.name = format!("source.{name}");
        }
        if name.is_empty() || self.position(name).is_some() {
            return Err(Problem::new(message!("column-name-unusable", name), message!("choose-another-name")));
        }
        Ok(self.fields.push_mut(Field::new(name, kind, fingerprint)))
    }

    /// Adds an implicit column, if its name is free.
    pub fn add_implicit(&mut self, name: &str, kind: Type) -> Option<&mut Field> {
        let field = self.add(name, kind, fingerprint_of((self.rows, name))).ok()?;
        field.visibility = Visibility::Implicit;
        Some(field)
    }

    pub fn position(&self, name: &str) -> Option<usize> {
        self.fields.iter().position(|field| field.is_named() && field.name == name)
    }

    pub fn find(&self, name: &str) -> Result<usize, Problem> {
        let names = self.fields.iter().filter(|field| field.is_named()).map(|field| field.name.as_str());
        self.position(name).ok_or_else(|| Problem::unknown(message!("noun-column"), name, names))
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
                    problems.push(Problem::new(message!("listed-twice", name), message!("list-once")).option(option))
                }
                Ok(column) => found.push(column),
                Err(problem) => problems.push(problem.option(option)),
            }
        }
        found
    }

    /// The columns whose fields pass the test.
    pub fn those(&self, test: impl Fn(&Field) -> bool) -> Vec<usize> {
        (0..self.fields.len()).filter(|&column| test(&self.fields[column])).collect()
    }

    pub fn all(&self) -> Vec<usize> {
        (0..self.fields.len()).collect()
    }

    pub fn named(&self) -> Vec<usize> {
        self.those(Field::is_named)
    }

    pub fn visible(&self) -> Vec<usize> {
        self.those(|field| field.visibility == Visibility::Visible)
    }

    pub fn key(&self) -> Option<Vec<usize>> {
        self.keyed.then(|| self.those(|field| field.in_key))
    }

    /// The columns by which rows sort into the order in which they happened.
    pub fn sequence(&self) -> Vec<usize> {
        let mut columns = self.those(|field| field.sequence.is_some());
        columns.sort_by_key(|&column| self.fields[column].sequence);
        columns
    }

    pub fn set_key(&mut self, key: Option<&[usize]>) {
        self.keyed = key.is_some();
        for (column, field) in self.fields.iter_mut().enumerate() {
            field.in_key = key.is_some_and(|key| key.contains(&column));
        }
    }

    pub fn select(&self, columns: &[usize]) -> Vec<Column> {
        columns.iter().map(|&column| self.fields[column].column()).collect()
    }

    pub fn fingerprints(&self, columns: &[usize]) -> Vec<Fingerprint> {
        columns.iter().map(|&column| self.fields[column].fingerprint).collect()
    }

    /// The fingerprint of an expression over these rows. Neither its spelling nor its columns' names count.
    pub fn fingerprint(&self, tree: &Tree) -> Fingerprint {
        if let Form::Column(column) = tree.form {
            return self.fields[column].fingerprint;
        }
        let columns = tree.columns();
        let normalized = tree.clone().renumber(&|column| columns.iter().take_while(|known| **known != column).count());
        fingerprint_of((normalized, self.zone, self.fingerprints(&columns)))
    }

    /// The edge for a subset of these rows. `choice` describes the selection, and goes into the rows' fingerprint.
    pub fn narrowed(&self, choice: impl Serialize) -> Self {
        Self { rows: fingerprint_of((self.rows, choice)), ..self.clone() }
    }

    pub fn has_read_rows(&self) -> bool {
        !self.sources.is_empty()
    }

    pub fn is_changing(&self) -> bool {
        self.changes != Changes::Appended
    }

    pub fn is_weighted(&self) -> bool {
        matches!(self.changes, Changes::Weighted | Changes::Versions)
    }

    pub fn time_windows(&self) -> impl Iterator<Item = &TimeWindows> {
        self.producers.iter().filter_map(|producer| producer.windows.as_ref())
    }

    /// The progress of each column, for rows that are held until the watermark is `delay` past the column `until`.
    pub fn progress_when_held(&self, until: usize, delay: Millis) -> Vec<Option<Progress>> {
        let Some(Progress::Bounded { delay: before, clock }) = self.fields[until].progress else {
            return vec![None; self.fields.len()];
        };
        let held = |field: &Field| match field.progress? {
            Progress::Bounded { delay: own, clock: its } if its == clock => {
                Some(Progress::Bounded { delay: own.max(before) + delay - before, clock })
            }
            _ => None,
        };
        self.fields.iter().map(held).collect()
    }
}
