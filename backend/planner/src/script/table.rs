//! `create table`, as it is written.

use indexmap::IndexMap;
use weir_expr::sql::{parse, parse_type, tokenize, type_of};
use weir_model::{
    message::{Message, message},
    problem::Problem,
    units::Interval,
    value::Type,
};

use super::tokens::{Item, at_line, begins, find, list, names, skip, sql};

/// The names that options had before Flink 1.11, with today's. The others have only lost `connector.`.
const OLD_OPTIONS: [(&str, &str); 7] = [
    ("type", "connector"),
    ("format.type", "format"),
    ("format.field-delimiter", "csv.field-delimiter"),
    ("table", "table-name"),
    ("startup-mode", "scan.startup.mode"),
    ("startup-timestamp-millis", "scan.startup.timestamp-millis"),
    ("specific-offsets", "scan.startup.specific-offsets"),
];

/// A table that a script declares.
#[derive(Clone, Default)]
pub struct Table {
    /// The declared name, which a variant of the table keeps.
    pub name: String,
    pub line: u32,
    pub columns: IndexMap<String, Column>,
    /// The time column, and the expression of the watermark.
    pub watermark: Option<(String, Vec<Item>)>,
    pub key: Vec<String>,
    pub is_partitioned: bool,
    /// Whether each record is read as a new version of its key.
    pub is_versioned: bool,
    pub options: IndexMap<String, String>,
    /// For each column that is declared as a timestamp.
    pub times: IndexMap<String, TimeType>,
}

/// What Flink's types of timestamp tell apart, and Weir's one type does not.
#[derive(Clone, Copy, PartialEq)]
pub struct TimeType {
    /// How many digits the fraction of a second has.
    pub digits: usize,
    pub is_zoned: bool,
}

impl TimeType {
    pub fn of(kind: &[Item]) -> Option<Self> {
        let name = kind.first().filter(|name| name.is("timestamp timestamp_ltz"))?;
        let digits = kind.get(1).and_then(Item::inside).and_then(|digits| sql(digits).parse().ok());
        Some(Self {
            digits: digits.unwrap_or(6).min(9),
            is_zoned: name.is("timestamp_ltz") || find(kind, "with local").is_some(),
        })
    }
}

/// A declared column. Its type is a `Result`, since a type that Weir lacks is a problem only if the table is used.
#[derive(Clone)]
pub enum Column {
    Stored(Result<Type, Problem>),
    /// With the name of what it reads.
    Metadata(Result<Type, Problem>, String),
    Computed(Vec<Item>),
}

impl Table {
    /// Reads what follows the table's name, and leaves the query of `as select` in `rest`.
    pub fn read(name: &str, line: u32, rest: &mut &[Item], earlier: &IndexMap<String, Table>) -> Result<Self, Problem> {
        let mut table = Self { name: name.to_owned(), line, ..Self::default() };
        let mut like = None;
        while let Some(item) = rest.split_off_first().filter(|item| !item.is("as")) {
            let unreadable = || {
                let what = item.name().map_or(message!("this-place"), |word| Message::verbatim(format!("`{word}`")));
                at_line(item.line, message!("script-not-understood", what), message!("semicolon-may-be-missing"))
            };
            if let Some(elements) = item.inside() {
                for element in list(elements) {
                    match element {
                        [word, base @ ..] if word.is("like") => like = Some(base),
                        _ => table.add(element)?,
                    }
                }
            } else if item.is("with") {
                table.set_options(rest.split_off_first().and_then(Item::inside).ok_or_else(unreadable)?)?;
            } else if item.is("like") {
                like = Some(std::mem::take(rest));
            } else if item.is("comment partitioned distributed") {
                table.is_partitioned |= item.is("partitioned");
                *rest = &rest[rest.iter().position(|next| next.is("partitioned with like as")).unwrap_or(rest.len())..];
            } else {
                return Err(unreadable());
            }
        }
        like.map_or(Ok(()), |like| table.inherit(like, earlier))?;
        Ok(table)
    }

    pub fn set_options(&mut self, options: &[Item]) -> Result<(), Problem> {
        for option in list(options) {
            let pair = if let [key, _, value] = option { key.string().zip(value.string()) } else { None };
            let (key, value) = pair.ok_or_else(|| {
                at_line(option[0].line, message!("script-not-an-option"), message!("write-key-and-value"))
            })?;
            let key = key.strip_prefix("connector.").unwrap_or(key);
            let key = OLD_OPTIONS.iter().find(|(old, _)| *old == key).map_or(key, |(_, new)| new);
            self.options.insert(key.to_owned(), value.to_owned());
        }
        Ok(())
    }

    fn add(&mut self, element: &[Item]) -> Result<(), Problem> {
        let unreadable = || at_line(element[0].line, message!("script-not-a-column"), message!("write-name-and-type"));
        let mut rest = match element {
            [before @ .., word, text] if word.is("comment") && text.string().is_some() => before,
            _ => element,
        };
        if skip(&mut rest, "watermark for") {
            let [time, _, expression @ ..] = rest else { return Err(unreadable()) };
            self.watermark = Some((time.name().ok_or_else(unreadable)?.to_owned(), expression.to_vec()));
            return Ok(());
        }
        let key = find(rest, "primary key");
        if let Some(columns) = key.and_then(|at| names(rest.get(at + 2)?)) {
            self.key = columns;
            return Ok(());
        }
        let name = rest.split_off_first().and_then(Item::name).ok_or_else(unreadable)?.to_owned();
        self.key.extend(key.map(|_| name.clone()));
        let (kind, marks) =
            rest.split_at(rest.iter().position(|item| item.is("metadata primary constraint")).unwrap_or(rest.len()));
        self.times.extend(TimeType::of(kind).map(|time| (name.clone(), time)));
        let column = if skip(&mut rest, "as") {
            let is_zoned = begins(rest, "to_timestamp_ltz") || begins(rest, "proctime");
            self.times.extend(is_zoned.then(|| (name.clone(), TimeType { digits: 3, is_zoned })));
            Column::Computed(rest.to_vec())
        } else if begins(marks, "metadata") {
            Column::Metadata(
                kind_of(kind, element[0].line),
                marks.iter().find_map(Item::string).unwrap_or(&name).to_owned(),
            )
        } else {
            Column::Stored(kind_of(kind, element[0].line))
        };
        self.columns.insert(name, column);
        Ok(())
    }

    /// Copies columns and options from an earlier table, as `like base (excluding options)` asks.
    fn inherit(&mut self, mut like: &[Item], earlier: &IndexMap<String, Table>) -> Result<(), Problem> {
        let name = super::tokens::take_name(&mut like).unwrap_or_default();
        let unknown = || {
            super::in_line(
                self.line,
                Problem::unknown(message!("noun-table"), &name, earlier.keys().map(String::as_str)),
            )
        };
        let mut base = earlier.get(&name).ok_or_else(unknown)?.clone();
        let choices = like.first().and_then(Item::inside).unwrap_or_default();
        let takes = |part: &str| {
            let choice =
                |part: &str| choices.windows(2).find(|pair| pair[1].is(part)).map(|pair| !pair[0].is("excluding"));
            choice(part).or(choice("all")).unwrap_or(true)
        };
        base.columns.retain(|_, column| match column {
            Column::Stored(_) => true,
            Column::Metadata(..) => takes("metadata"),
            Column::Computed(_) => takes("generated"),
        });
        base.options.retain(|_, _| takes("options"));
        base.columns.extend(self.columns.drain(..));
        base.options.extend(self.options.drain(..));
        base.times.extend(self.times.drain(..));
        (self.columns, self.options, self.times) = (base.columns, base.options, base.times);
        self.watermark = self.watermark.take().or(base.watermark.filter(|_| takes("watermarks")));
        self.is_partitioned |= base.is_partitioned && takes("partitions");
        if self.key.is_empty() && takes("constraints") {
            self.key = base.key;
        }
        Ok(())
    }

    pub fn option(&self, name: &str) -> Option<&str> {
        self.options.get(name).map(String::as_str)
    }

    pub fn required(&self, name: &str) -> Result<&str, Problem> {
        self.option(name).ok_or_else(|| at_line(self.line, message!("script-option-missing", name), message!("add-it")))
    }

    pub fn connector(&self) -> &str {
        self.option("connector").unwrap_or_default()
    }

    pub fn format(&self) -> &str {
        self.of_value("format").unwrap_or("json").trim_start_matches("legacy-")
    }

    /// An option of the format, which has `value.` before it where the key has a format too.
    pub fn of_value(&self, name: &str) -> Option<&str> {
        self.option(&format!("value.{name}")).or(self.option(name))
    }

    /// The first of these options that it has, as a length of time.
    pub fn duration(&self, names: &[&str]) -> Result<Option<Interval>, Problem> {
        names
            .iter()
            .find_map(|name| self.option(name))
            .map(|text| super::settings::duration(text, self.line))
            .transpose()
    }

    pub fn has_changes(&self) -> bool {
        self.is_versioned || self.connector() == "upsert-kafka" || self.format().ends_with("-json")
    }

    /// Whether its rows can be looked up.
    pub fn is_store(&self) -> bool {
        self.connector() == "jdbc" || self.is_hbase()
    }

    pub fn is_hbase(&self) -> bool {
        self.connector().starts_with("hbase")
    }

    /// The columns in a message's key.
    pub fn message_key(&self) -> Vec<String> {
        self.option("key.fields").map_or(self.key.clone(), |key| key.split(';').map(str::to_owned).collect())
    }

    /// For a column that is in a message's key and not in its value: its name there.
    pub fn key_member<'a>(&self, column: &'a str) -> Option<&'a str> {
        self.option("value.fields-include").filter(|included| included.eq_ignore_ascii_case("except_key"))?;
        let member = column.strip_prefix(self.option("key.fields-prefix").unwrap_or_default());
        member.filter(|_| self.message_key().iter().any(|key| key == column))
    }

    /// Of a table in HBase: the column of the row key, and each cell's family and qualifier.
    pub fn cells(&self) -> Result<(String, Vec<(String, String)>), Problem> {
        let refusal = || {
            let message = message!("script-hbase-types");
            at_line(self.line, message, message!("declare-hbase-strings"))
        };
        let (mut key, mut cells) = (None, Vec::new());
        for (column, kind) in self.stored()? {
            match kind {
                Type::String if key.is_none() => key = Some(column),
                Type::Row(members) if members.iter().all(|member| member.kind == Type::String) => {
                    cells.extend(members.iter().map(|member| (column.clone(), member.name.clone())));
                }
                _ => return Err(refusal()),
            }
        }
        key.filter(|_| !cells.is_empty()).zip(Some(cells)).ok_or_else(refusal)
    }

    /// The columns that a record holds.
    pub fn stored(&self) -> Result<Vec<(String, Type)>, Problem> {
        let stored = |(name, column): (&String, &Column)| match column {
            Column::Stored(kind) => Some(kind.clone().map(|kind| (name.clone(), kind))),
            _ => None,
        };
        self.columns.iter().filter_map(stored).collect()
    }
}

/// Weir's type for one of Flink's. A time of day is text.
pub fn kind_of(items: &[Item], line: u32) -> Result<Type, Problem> {
    let (mut rest, mut words) = (items, Vec::new());
    while !rest.is_empty() {
        let is_needless =
            ["with local time zone", "without time zone", "not null", "null"].iter().any(|it| skip(&mut rest, it));
        let Some(item) = (!is_needless).then(|| rest.split_off_first()).flatten() else { continue };
        let (has_digits, is_type) = (
            rest.first().is_some_and(|next| next.inside().is_some()),
            rest.first().is_none_or(|next| next.name().is_none() || next.is("not null")),
        );
        words.push(match item {
            _ if item.string().is_some() => continue,
            _ if is_type && item.is("decimal dec numeric") && !has_digits => "decimal(10,0)".to_owned(),
            _ if is_type && item.is("time") => {
                rest = &rest[usize::from(has_digits)..];
                "string".to_owned()
            }
            _ => sql(std::slice::from_ref(item)),
        });
    }
    let parsed = tokenize(&words.join(" ")).and_then(|tokens| parse(tokens, &|_| false, parse_type));
    parsed.and_then(|name| type_of(&name)).map_err(|_| {
        let remedy = message!("leave-out-or-declare-string");
        at_line(line, message!("script-type-unknown", name = sql(items)), remedy)
    })
}
