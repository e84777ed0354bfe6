//! Change feeds. Flink's own formats need every old value, and count a change twice that is delivered twice. So a
//! feed is read as a log of new rows beside a log of deleted keys, and a rank keeps the last entry of each key.
//!
//! The log goes through filters and maps as it is, since a join as of a time needs every version. It has the unseen
//! columns of [`ENTRY`] and [`GONE`].

use weir_model::{
    dead_letter::Reason,
    message::message,
    problem::Problem,
    topology::{Changes, Source},
    value::Type,
};
use weir_plan::SortKey;

use super::{
    arrival,
    formats::{Layout, Text},
};
use crate::sql::{
    Step,
    expression::Translated,
    order::Order,
    rank::Ranking,
    refusal,
    rows::{Rows, Value},
    text,
};

/// Whether a filter has turned the entry into a delete.
pub const GONE: &str = "gone";
/// An entry's key as text, and its place in the log.
const ENTRY: [&str; 5] = ["feed_key", "read_from", "read_at", "read_part", "arrived"];

/// How a record holds its rows. All of this is SQL over the table.
#[derive(Default)]
pub struct Envelope {
    /// For each field, its text in the row that the record replaces or deletes.
    old: Vec<Text>,
    /// What the record does, and the words for an upsert and for a delete. Bare rows have none.
    action: Option<(String, &'static str, &'static str)>,
    /// Whether the record changes no row, as a heartbeat.
    is_notice: String,
    /// Whether the record is of the table that the source wants.
    is_wanted: Option<String>,
    pub committed: Option<String>,
    /// How many rows the record has, if there can be several. The present one is at `place`.
    pub rows: Option<String>,
}

impl Envelope {
    /// Changes `layout`, which describes bare rows, to describe the envelopes of `format` around them.
    pub fn around(format: Changes, source: &Source, layout: &mut Layout) -> Self {
        let row = format!("ROW<{}>", layout.columns.join(", "));
        let (own, words) = (std::mem::take(&mut layout.paths), |names: &str| {
            names.split(' ').map(|name| format!("`{name}` STRING")).collect::<Vec<_>>()
        });
        let texts = |rows: &'static [&str]| own.iter().map(|path| reach(rows, path.clone())).collect::<Vec<Text>>();
        let either = |path: &str| format!("COALESCE({path}, payload.{path})");
        let (table, qualifiers, envelope);
        match format {
            Changes::Debezium => {
                let origin = format!("`source` ROW<{}>", words("table db schema ts_ms").join(", "));
                let members = [words("op"), vec![format!("`before` {row}"), format!("`after` {row}"), origin]].concat();
                layout.columns = [members.clone(), vec![format!("payload ROW<{}>", members.join(", "))]].concat();
                layout.texts = texts(&["`after`", "payload.`after`"]);
                (table, qualifiers) =
                    (either("`source`.`table`"), vec![either("`source`.db"), either("`source`.`schema`")]);
                envelope = Self {
                    old: texts(&["`before`", "payload.`before`"]),
                    action: Some((either("op"), "'c', 'r', 'u'", "'d'")),
                    is_notice: format!("COALESCE({}, 'm') = 'm'", either("op")),
                    committed: Some(format!("TRY_CAST({} AS BIGINT)", either("`source`.ts_ms"))),
                    ..Self::default()
                };
            }
            Changes::Canal => {
                layout.columns = [
                    words("type table database es"),
                    vec![format!("`data` ARRAY<{row}>"), format!("`old` ARRAY<{row}>")],
                ]
                .concat();
                layout.texts = texts(&["`data`[place]"]);
                (table, qualifiers) = ("`table`".to_owned(), vec!["`database`".to_owned()]);
                envelope = Self {
                    old: texts(&["`old`[place]"]),
                    action: Some(("`type`".to_owned(), "'INSERT', 'UPDATE', 'INIT'", "'DELETE'")),
                    is_notice: "`type` <> 'TRUNCATE' AND COALESCE(CARDINALITY(`data`), 0) = 0".to_owned(),
                    committed: Some("TRY_CAST(es AS BIGINT)".to_owned()),
                    rows: Some("COALESCE(CARDINALITY(`data`), CARDINALITY(`old`))".to_owned()),
                    ..Self::default()
                };
            }
            Changes::Maxwell => {
                layout.columns =
                    [words("type table database ts"), vec![format!("`data` {row}"), format!("`old` {row}")]].concat();
                layout.texts = texts(&["`data`"]);
                (table, qualifiers) = ("`table`".to_owned(), vec!["`database`".to_owned()]);
                envelope = Self {
                    old: texts(&["`old`"]),
                    action: Some(("`type`".to_owned(), "'insert', 'update', 'bootstrap-insert'", "'delete'")),
                    is_notice: "REGEXP(`type`, '^(bootstrap-|table-|database-|ddl|heartbeat)')".to_owned(),
                    committed: Some("TRY_CAST(ts AS BIGINT) * 1000".to_owned()),
                    ..Self::default()
                };
            }
            Changes::Upsert | Changes::None => {
                layout.reads_key = true;
                for (at, name) in source.key.iter().filter_map(|name| Some((layout.fields.get_index_of(name)?, name))) {
                    let (own, in_key) = (layout.texts[at](""), from_key(source, name));
                    layout.texts[at] = std::rc::Rc::new(move |_| format!("COALESCE({own}, {in_key})"));
                }
                return Self::default();
            }
        }
        let is_wanted = source.table.as_ref().map(|wanted| {
            let mut parts = wanted.rsplit('.').map(text::string);
            let name = parts.next().map(|name| format!("{table} = {name}"));
            let is_qualifier = |part: String| {
                format!("({})", qualifiers.iter().map(|it| format!("{it} = {part}")).collect::<Vec<_>>().join(" OR "))
            };
            let qualified = name.into_iter().chain(parts.map(is_qualifier)).collect::<Vec<_>>().join(" AND ");
            format!("({table} = {} OR ({qualified}))", text::string(wanted))
        });
        Self { is_wanted, ..envelope }
    }

    /// What follows `FROM` to give each row of each wanted record of the table.
    pub fn changes(&self, table: &str) -> String {
        let rows = self.rows.as_ref().map_or(table.to_owned(), |rows| text::repeated(table, rows, true));
        self.is_wanted.as_ref().map_or(rows.clone(), |wanted| format!("{rows}\nWHERE {wanted}"))
    }
}

/// A field's text in the first of these rows that has it.
fn reach(rows: &'static [&'static str], path: String) -> Text {
    std::rc::Rc::new(move |rest| match rows {
        [row] => format!("{row}{path}{rest}"),
        _ => {
            format!("COALESCE({})", rows.iter().map(|row| format!("{row}{path}{rest}")).collect::<Vec<_>>().join(", "))
        }
    })
}

/// A field's text in the message's key: a JSON object, or else the bare value of a key's only field.
fn from_key(source: &Source, name: &str) -> String {
    let column = source.fields.get(name).and_then(|field| field.path.as_deref()).unwrap_or(name);
    let member =
        format!("JSON_VALUE(`weir$key`, {})", text::string(&format!("$[{}]", serde_json::Value::from(column))));
    let bare = if source.key.len() == 1 {
        "CASE WHEN `weir$key` LIKE '\"%\"' THEN JSON_UNQUOTE(`weir$key`) ELSE `weir$key` END".to_owned()
    } else {
        text::null(Type::String)
    };
    format!("CASE WHEN `weir$key` IS JSON OBJECT THEN {member} ELSE {bare} END")
}

impl Step<'_> {
    /// Adds the unseen columns of a log, and those by which [`Self::split_off_deletes`] goes. `lines` has the tombstones.
    pub(super) fn describe_changes(
        &mut self,
        envelope: &Envelope,
        source: &Source,
        layout: &Layout,
        rows: &mut Rows,
        lines: Option<&str>,
    ) -> Result<(), Problem> {
        let key = |text: &dyn Fn(usize, &str) -> String| -> Result<Vec<String>, Problem> {
            let part = |name: &String| -> Translated {
                let Some((at, _, field)) = layout
                    .fields
                    .get_full(name)
                    .filter(|(_, _, field)| !field.is_of_message() && !field.kind.is_nested())
                else {
                    return refusal(message!("flink-change-key")).map_err(|it| it.option("key"));
                };
                super::values::typed(self.clock, &|_| text(at, name), field)
            };
            source.key.iter().map(part).collect()
        };
        let new_key = key(&|at, _| layout.texts[at](""))?;
        let is_complete =
            |key: &[String]| key.iter().map(|part| format!("{part} IS NOT NULL")).collect::<Vec<_>>().join(" AND ");
        rows.hide("feed_key", Type::String, text::key(&new_key));
        rows.hide("read_part", Type::Int, if envelope.rows.is_some() { "2 * place + 1" } else { "1" });
        rows.hide("arrived", Type::Timestamp, arrival());
        rows.hide(GONE, Type::Bool, "FALSE");
        let Some((action, upserts, deletes)) = &envelope.action else {
            let deleted = [
                text::key(&key(&|_, name| from_key(source, name))?),
                rows.unseen["read_from"].sql.clone(),
                "`weir$offset`".to_owned(),
                "0".to_owned(),
                arrival(),
            ];
            let deleted = deleted.iter().zip(ENTRY).map(|(sql, name)| format!("{sql} AS {name}"));
            rows.deletes =
                Some(self.view(&text::select(deleted, &format!("{}\nWHERE line IS NULL", lines.unwrap_or_default()))));
            // Only a message's own key can have a null in it.
            rows.hide("is_upsert", Type::Bool, format!("`weir$key` IS JSON OBJECT OR ({})", is_complete(&new_key)));
            rows.hide("is_known", Type::Bool, "FALSE");
            return Ok(());
        };
        let old_key = key(&|at, _| format!("COALESCE({}, {})", envelope.old[at](""), layout.texts[at]("")))?;
        let is_delete = format!("{action} IN ({deletes}) AND {}", is_complete(&old_key));
        rows.hide("is_upsert", Type::Bool, format!("({action} IN ({upserts}) AND {}) IS TRUE", is_complete(&new_key)));
        rows.hide("is_known", Type::Bool, format!("(({is_delete}) OR ({})) IS TRUE", envelope.is_notice));
        rows.hide("is_delete", Type::Bool, format!("({is_delete}) IS TRUE"));
        rows.hide("old_key", Type::String, text::key(&old_key));
        Ok(())
    }

    /// Gives the log its deletes, counts the records that are neither, and gives the condition for a new row.
    pub(super) fn split_off_deletes(&mut self, rows: &mut Rows) -> String {
        if rows.deletes.is_none() {
            let from = format!("{}\nWHERE is_delete OR (is_upsert AND old_key <> feed_key)", rows.view);
            let deleted = ["old_key AS feed_key", "read_from", "read_at", "read_part - 1 AS read_part", "arrived"];
            rows.deletes = Some(self.view(&text::select(deleted.map(str::to_owned), &from)));
        }
        self.count_dropped(Reason::BadRecord, &rows.view, "NOT is_upsert AND NOT is_known");
        rows.unseen.retain(|name, _| name == GONE || ENTRY.contains(&name.as_str()));
        "is_upsert".to_owned()
    }

    /// The rows that a log leaves standing. Within a partition the last entry counts, and among partitions the newest.
    pub(in crate::sql) fn current_rows(&mut self, log: &Rows) -> Result<Rows, Problem> {
        let mut log = Rows { order: Order::Unknown, ..log.clone().retimed(None) };
        let view = log.deletes.take().unwrap_or_default();
        let mut deletes = Rows { view, columns: log.columns.iter().map(Value::null).collect(), ..log.clone() };
        deletes.hide(GONE, Type::Bool, "TRUE");
        let mut rows = self.select_all(&log, &[log.clone(), deletes]);
        for (key, order) in [(&ENTRY[..2], ["read_at", "read_part"]), (&ENTRY[..1], ["arrived", "read_from"])] {
            let order = order
                .map(|name| SortKey { value: rows.unseen[name].clone(), descending: true, nulls_first: false })
                .to_vec();
            let key = key.iter().map(|name| (*name).to_owned()).collect();
            let (last, _) = self.first_rows(&rows, Ranking { key, order, limit: 1, per_instant: false })?;
            rows = self.select(&last);
        }
        rows.unseen.clear();
        Ok(self.keep(&rows, &format!("NOT {GONE}")))
    }
}
