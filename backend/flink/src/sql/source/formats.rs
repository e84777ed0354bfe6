//! How Flink finds the text of each field in a record. Its formats would convert by rules of their own,
//! so they are only asked for strings.

use std::rc::Rc;

use indexmap::IndexMap;
use weir_model::{
    access_log::{beginnings, forwarded_after_agent},
    message::message,
    path::{Step, steps_to},
    problem::Problem,
    topology::{Field, Source, delimiter_byte},
    value::Type,
};

use crate::sql::{USE_EMBEDDED, text};

/// A source's fields, by name.
pub type Fields = IndexMap<String, Field>;

/// Gives the SQL for a field's text, or for that of the member to which its argument leads.
pub type Text = Rc<dyn Fn(&str) -> String>;

/// The columns and options of a source's table, and where each field's text is in it.
#[derive(Default)]
pub struct Layout {
    pub fields: Fields,
    pub columns: Vec<String>,
    pub options: Vec<(&'static str, String)>,
    /// For each field, its text in terms of the columns.
    pub texts: Vec<Text>,
    /// In JSON, the way to each field from the record, such as ``.`a`[1]``.
    pub paths: Vec<String>,
    /// What holds for a record that is a row.
    pub condition: Option<String>,
    pub reads_key: bool,
}

pub fn layout(source: &Source, mut fields: Fields) -> Result<Layout, Problem> {
    if source.encoding.as_ref().is_some_and(|name| !matches!(name.to_lowercase().as_str(), "utf-8" | "utf8")) {
        return Err(Problem::new(message!("flink-only-utf8"), USE_EMBEDDED).option("encoding"));
    }
    if source.streams().count() > 1 {
        return Err(Problem::new(message!("flink-one-topic"), message!("give-each-topic-a-source")).option("stream"));
    }
    if let Some((name, _)) = fields.iter().find(|(_, field)| field.kind.is_nested() && source.format != "json") {
        return Err(Problem::new(message!("flink-nested-needs-json"), USE_EMBEDDED).option(format!("fields.{name}")));
    }
    let layout = match source.format.as_str() {
        "json" => json(&fields),
        "csv" => csv(source, &fields),
        "access_log" => Ok(access_log(&mut fields)),
        "regex" => Err(Problem::new(message!("flink-regex-differs"), USE_EMBEDDED).option("format")),
        other => Err(Problem::new(message!("flink-format-unknown", format = other), USE_EMBEDDED).option("format")),
    }?;
    let reads_key = fields.values().any(|field| field.path.as_deref() == Some("$message.key"));
    Ok(Layout { fields, reads_key, ..layout })
}

fn text_at(sql: String) -> Text {
    Rc::new(move |rest| format!("{sql}{rest}"))
}

fn lenient(format: &str, errors: &'static str) -> Vec<(&'static str, String)> {
    vec![("format", format.to_owned()), (errors, "true".to_owned())]
}

fn locator<'a>((name, field): (&'a String, &'a Field)) -> &'a str {
    field.path.as_ref().unwrap_or(name)
}

/// The part of a JSON value that fields read.
#[derive(Default)]
enum Wanted {
    #[default]
    Nothing,
    /// With its type, in which every plain value is text.
    Whole(String),
    Members(IndexMap<String, Wanted>),
    Items(Box<Wanted>),
}

impl Wanted {
    /// Gives the SQL that reaches the value, or nothing if another field wants a value of another kind on the way.
    fn insert(&mut self, path: &[Step], kind: Type) -> Option<String> {
        if let ([], Type::Row(members)) = (path, kind) {
            members
                .iter()
                .try_for_each(|member| self.insert(&[Step::Key(member.name.clone())], member.kind).map(drop))?;
            return Some(String::new());
        }
        if let Self::Nothing = self {
            *self = match path.first() {
                None => Self::Whole(text::shape(kind, &|_| "STRING".to_owned())),
                Some(Step::Key(_)) => Self::Members(IndexMap::new()),
                Some(Step::Index(_)) => Self::Items(Box::default()),
            };
        }
        match (self, path) {
            (Self::Whole(own), []) if *own == text::shape(kind, &|_| "STRING".to_owned()) => Some(String::new()),
            (Self::Members(members), [Step::Key(key), rest @ ..]) if !key.contains(char::is_control) => {
                let rest = members.entry(key.clone()).or_default().insert(rest, kind)?;
                Some(format!(".{}{rest}", text::identifier(key)))
            }
            (Self::Items(item), [Step::Index(at), rest @ ..]) => {
                Some(format!("[{}]{}", i32::try_from(*at).ok()?.checked_add(1)?, item.insert(rest, kind)?))
            }
            _ => None,
        }
    }

    fn kind(&self) -> String {
        match self {
            Self::Nothing => "STRING".to_owned(),
            Self::Whole(kind) => kind.clone(),
            Self::Members(_) => format!("ROW<{}>", self.members().join(", ")),
            Self::Items(item) => format!("ARRAY<{}>", item.kind()),
        }
    }

    fn members(&self) -> Vec<String> {
        let Self::Members(members) = self else { return Vec::new() };
        members.iter().map(|(key, wanted)| format!("{} {}", text::identifier(key), wanted.kind())).collect()
    }
}

fn json(fields: &Fields) -> Result<Layout, Problem> {
    let (mut record, mut paths) = (Wanted::default(), Vec::new());
    for (name, field) in fields {
        let steps = steps_to(name, field.path.as_deref())?;
        let reached = if field.is_of_message() { Some(".".to_owned()) } else { record.insert(&steps, field.kind) };
        let refusal = || {
            let message = message!("flink-path-conflict");
            Problem::new(message, message!("remove-either-field")).option(format!("fields.{name}"))
        };
        paths.push(reached.ok_or_else(refusal)?);
    }
    // A table needs a column, even if only its rows are counted.
    let columns = Some(record.members()).filter(|members| !members.is_empty());
    Ok(Layout {
        columns: columns.unwrap_or_else(|| vec!["`weir$nothing` STRING".to_owned()]),
        options: lenient("json", "json.ignore-parse-errors"),
        texts: paths.iter().map(|path| text_at(path[1..].to_owned())).collect(),
        paths,
        ..Layout::default()
    })
}

fn csv(source: &Source, fields: &Fields) -> Result<Layout, Problem> {
    let columns = source.columns.as_deref().unwrap_or_default();
    let text = |field: (&String, &Field)| match columns.iter().position(|column| column == locator(field)) {
        _ if field.1.is_of_message() => Ok(String::new()),
        // Times skip `NULLIF`: neither spelling of null parses as a time, and their text is repeated so often in the
        // SQL that it would cost minutes of planning.
        Some(at) if matches!(field.1.kind, Type::Timestamp | Type::Date) => Ok(format!("cell_{at}")),
        Some(at) => Ok(format!(r"NULLIF(NULLIF(cell_{at}, ''), '\N')")),
        None => {
            let message = message!("flink-field-spelling");
            Err(Problem::new(message, message!("name-column-in-path")).option(format!("fields.{}", field.0)))
        }
    };
    let delimiter = match delimiter_byte(source.delimiter.as_deref().unwrap_or(","))? {
        b'\t' => "\\t".to_owned(),
        b'\\' => "\\\\".to_owned(),
        other => char::from(other).to_string(),
    };
    let mut options = lenient("csv", "csv.ignore-parse-errors");
    options.push(("csv.field-delimiter", delimiter));
    Ok(Layout {
        columns: (0..columns.len()).map(|at| format!("cell_{at} STRING")).collect(),
        options,
        texts: fields.iter().map(|field| text(field).map(text_at)).collect::<Result<_, _>>()?,
        ..Layout::default()
    })
}

/// A regular expression for a message that Flink reads whole: one row, with closed quotes and no cell too many.
pub fn csv_row(source: &Source) -> Result<String, Problem> {
    let between = format!(r"\x{:02X}", delimiter_byte(source.delimiter.as_deref().unwrap_or(","))?);
    let cell = format!(r#"(?:"(?:[^"]++|"")*+" *+|(?!")[^{between}\r\n]*+)"#);
    let more = source.columns.as_ref().map_or(0, |columns| columns.len().saturating_sub(1));
    Ok(format!(r"\A{cell}(?:{between}{cell}){{0,{more}}}+{between}?\s*\z"))
}

/// A quoted string. It is possessive, since Java would use a stack frame for every character it might backtrack over.
const QUOTED: &str = r#""((?:[^"\\]++|\\.)*+)""#;
const LINE_PARTS: [&str; 8] = ["ip", "user", "time", "request", "status", "bytes", "referrer", "agent"];
const REQUEST: &str = r"\A([A-Z-]+) (.+) (HTTP/[^ ]*)\z";
const REQUEST_PARTS: [&str; 3] = ["method", "path", "protocol"];
/// A request of HTTP/0.9, which names no protocol.
const BARE_REQUEST: &str = r"\A([A-Z-]+) (/[^ ]*)\z";
/// A line that begins with nothing but the client and the user.
const USUAL_CLIENT: &str = r"\A[^ ,:]+ - [^ \[]* \[";

const LOG_TIME: &str = "%d/%b/%Y:%H:%M:%S %z";

/// Whether the field is the time of an access log's `line`, as servers write it.
pub fn is_log_time(source: &Source, name: &String, field: &Field) -> bool {
    source.format == "access_log"
        && (locator((name, field)), field.kind, field.format.as_deref()) == ("time", Type::Timestamp, Some(LOG_TIME))
}

fn access_log(fields: &mut Fields) -> Layout {
    let line = format!(r"\A([^ ]+) [^ ]* ([^\[]*) \[([^\]]*)\] {QUOTED} ([^ ]+) ([^ \r\n]+)(?: {QUOTED} {QUOTED})?");
    let group = |text: &str, pattern: &str, parts: &[&str], part: &str| {
        let at = parts.iter().position(|known| *known == part)?;
        Some(text::extract(text, pattern, at + 1))
    };
    let of_line = |part: &str| group("line", &line, &LINE_PARTS, part);
    let mut texts = Vec::new();
    for (name, field) in fields {
        let part = locator((name, field)).to_owned();
        if field.kind == Type::Timestamp && part == "time" {
            field.format.get_or_insert_with(|| LOG_TIME.to_owned());
        }
        let request = of_line("request").unwrap_or_default();
        let usual = of_line(&part).or_else(|| group(&request, REQUEST, &REQUEST_PARTS, &part)).unwrap_or_default();
        let text = match part.as_str() {
            "ip" | "user" => {
                format!(
                    "(CASE WHEN REGEXP(line, {}) THEN {usual} ELSE {} END)",
                    text::string(USUAL_CLIENT),
                    client(&part)
                )
            }
            "method" | "path" => {
                format!(
                    "COALESCE({usual}, {})",
                    group(&request, BARE_REQUEST, &REQUEST_PARTS, &part).unwrap_or_default()
                )
            }
            "host" => client("host"),
            "forwarded_for" => {
                let after_agent =
                    text::extract("line", &(line.clone() + &forwarded_after_agent()), LINE_PARTS.len() + 1);
                let agent = of_line("agent").unwrap_or_default();
                format!("COALESCE({}, CASE WHEN {agent} IS NOT NULL THEN {after_agent} END)", client("forwarded"))
            }
            _ => usual,
        };
        texts.push(text_at(format!("NULLIF({text}, '-')")));
    }
    Layout {
        columns: vec!["line STRING".to_owned()],
        options: vec![("format", "raw".to_owned())],
        texts,
        condition: Some(format!("REGEXP(line, {})", text::string(&line))),
        ..Layout::default()
    }
}

/// A group of the first of the [`beginnings`] that the line has.
fn client(name: &str) -> String {
    let branch = |pattern: String| {
        let group = pattern.split("(?<").position(|piece| piece.starts_with(&format!("{name}>")));
        let value = group.map_or("CAST(NULL AS STRING)".to_owned(), |group| text::extract("line", &pattern, group));
        format!("WHEN REGEXP(line, {}) THEN {value} ", text::string(&pattern))
    };
    format!("(CASE {}END)", beginnings().into_iter().map(branch).collect::<String>())
}
