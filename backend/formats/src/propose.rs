//! A source's options, proposed from sample text. A person confirms them, so this may guess.

use indexmap::IndexMap;
use regex::Regex;
use serde_json::{Map, Value, json, value::RawValue};
use weir_columns::{Builder, Cell, Cells};
use weir_model::{
    engine::Proposal,
    path,
    problem::Problem,
    time::{Millis, TimeReader, Tz, rfc3339},
    topology::Field,
    value::Type,
};

use crate::{Converter, Raw, access_log, csv, framing::Framing, json::begins_array};

const MAX_LINES: usize = 200;
const MAX_FIELDS: usize = 200;
const MAX_NESTING: usize = 4;

/// From 2001 to 2100: a number in this range, in some unit, may be a time.
const LIKELY_TIMES: std::ops::Range<Millis> = 1_000_000_000_000..4_102_444_800_000;

const EPOCH_FORMATS: [&str; 4] = ["epoch_s", "epoch_ms", "epoch_us", "epoch_ns"];

/// The values seen for one field.
#[derive(Default)]
struct Seen {
    path: Option<String>,
    values: Vec<String>,
    /// JSON says that it is text, or a structure.
    quoted: bool,
    nested: bool,
}

pub fn propose(sample: &str, zone: Tz) -> Result<Proposal, Problem> {
    let sample = sample.trim_start_matches('\u{feff}');
    let lines: Vec<&str> = sample.lines().filter(|line| !line.trim().is_empty()).take(MAX_LINES).collect();
    let first = *lines.first().ok_or_else(|| Problem::new("the sample is empty", "paste a few lines of the log"))?;
    let mut seen = IndexMap::new();
    let mut options = Map::new();
    if first.trim_start().starts_with('{') || begins_array(sample.as_bytes()) {
        options.insert("format".to_owned(), json!("json"));
        let objects = Framing::Objects.all(sample.as_bytes()).take(MAX_LINES);
        objects.for_each(|(object, _)| collect_members(&sample[object], &[], &mut seen));
    } else if let Some(first_time) = access_log::time_in(first) {
        options.extend([("format".to_owned(), json!("access_log")), ("event_time".to_owned(), json!("time"))]);
        let time = Field { format: Some(access_log::TIME_FORMAT.to_owned()), ..Type::Timestamp.into() };
        return Ok(Proposal { options, first_time: instant(&time, first_time, zone).map(|time| rfc3339(zone, time)) });
    } else if let Some((delimiter, rows)) = table_in(&lines).filter(|_| !is_application_log(first)) {
        options.extend([
            ("format".to_owned(), json!("csv")),
            ("columns".to_owned(), json!(collect_columns(&rows, &mut seen))),
        ]);
        options.extend((delimiter != ',').then(|| ("delimiter".to_owned(), json!(delimiter))));
    } else {
        let pattern = collect_groups(&lines, &mut seen);
        options.extend([("format".to_owned(), json!("regex")), ("pattern".to_owned(), json!(pattern))]);
    }
    if seen.is_empty() {
        return Err(Problem::new("the sample has no whole JSON object with a member", "paste one object on each line"));
    }
    let fields: Vec<(&String, &Seen, Field)> =
        seen.iter().take(MAX_FIELDS).map(|(name, seen)| (name, seen, field_for(name, seen, zone))).collect();
    let spelled = |field: &Field| if *field == field.kind.into() { json!(field.kind) } else { json!(field) };
    options.insert(
        "fields".to_owned(),
        fields.iter().map(|(name, _, field)| ((*name).clone(), spelled(field))).collect::<Map<_, _>>().into(),
    );
    let time = fields.iter().find(|(_, _, field)| field.kind == Type::Timestamp);
    options.extend(time.map(|(name, ..)| ("event_time".to_owned(), Value::from(name.as_str()))));
    let first_time =
        time.and_then(|(_, seen, field)| instant(field, seen.values.first()?, zone)).map(|time| rfc3339(zone, time));
    Ok(Proposal { options, first_time })
}

fn collect_members(object: &str, above: &[&str], seen: &mut IndexMap<String, Seen>) {
    for (key, value) in serde_json::from_str::<IndexMap<String, &RawValue>>(object).unwrap_or_default() {
        let (path, json) = ([above, &[key.as_str()]].concat(), value.get());
        if json.starts_with('{') && path.len() < MAX_NESTING {
            collect_members(json, &path, seen);
        } else {
            let field = seen.entry(path.join("_")).or_default();
            field.path = (!above.is_empty()).then(|| path::through(&path));
            field.quoted |= json.starts_with('"');
            field.nested |= json.starts_with(['{', '[']);
            field
                .values
                .extend((json != "null").then(|| serde_json::from_str(json).unwrap_or_else(|_| json.to_owned())));
        }
    }
}

const LOG_TIME: &str = r"^\[?(?P<time>\d{4}[-/]\d\d[-/]\d\d[T ]\d\d:\d\d:\d\d(?:[.,]\d+)?(?:Z|[+-]\d\d:?\d\d)?)\]?\s+";
const LOG_LEVEL: &str = r"\[?(?P<level>TRACE|DEBUG|INFO|WARN(?:ING)?|ERROR|FATAL)\s*\]?:?\s+";

fn matches(pattern: &str, line: &str) -> bool {
    Regex::new(pattern).is_ok_and(|regex| regex.is_match(line))
}

/// A time and then words, though a comma in either may make it look like a table.
fn is_application_log(line: &str) -> bool {
    matches(LOG_TIME, line) && !line.contains('\t')
}

/// Gives a pattern for plain text: a time and a level where the first line begins with them, then the message.
fn collect_groups(lines: &[&str], seen: &mut IndexMap<String, Seen>) -> String {
    let starts = [format!("{LOG_TIME}{LOG_LEVEL}"), LOG_TIME.to_owned(), format!("^{LOG_LEVEL}")];
    let pattern = starts.into_iter().find(|start| matches(start, lines[0])).unwrap_or_default() + "(?P<message>.*)";
    let regex = Regex::new(&pattern).expect("its parts are valid");
    for name in regex.capture_names().flatten() {
        let values = lines.iter().filter_map(|line| Some(regex.captures(line)?[name].to_owned())).collect();
        seen.insert(name.to_owned(), Seen { values, quoted: true, ..Seen::default() });
    }
    pattern
}

/// The delimiter that cuts the first lines into the most cells, and as many each.
fn table_in(lines: &[&str]) -> Option<(char, Vec<Vec<String>>)> {
    let cut = |delimiter: &u8| {
        let rows: Vec<Vec<String>> = lines
            .iter()
            .filter_map(|line| csv::Dialect::of(lines[0].as_bytes(), *delimiter).cells(line.as_bytes()).ok())
            .collect();
        let width = rows.first()?.len();
        (width > 1 && rows.iter().take(3).all(|row| row.len() == width)).then_some((char::from(*delimiter), rows))
    };
    csv::DELIMITERS.iter().filter_map(cut).max_by_key(|(_, rows)| rows[0].len())
}

/// Gives the columns' names: the first row's, unless that looks like data.
fn collect_columns(rows: &[Vec<String>], seen: &mut IndexMap<String, Seen>) -> Vec<String> {
    let has_header = rows[0].iter().all(|cell| cell.trim().starts_with(|c: char| !c.is_ascii_digit() && c != '-'));
    let name =
        |(at, cell): (usize, &String)| if has_header { cell.trim().to_owned() } else { format!("column{}", at + 1) };
    let names: Vec<String> = rows[0].iter().enumerate().map(name).collect();
    for (at, name) in names.iter().enumerate() {
        let values = rows[usize::from(has_header)..].iter().filter_map(|row| row.get(at)).cloned().collect();
        seen.insert(name.clone(), Seen { values, ..Seen::default() });
    }
    names
}

fn field_for(name: &str, seen: &Seen, zone: Tz) -> Field {
    let field =
        |kind: Type, format: Option<&str>| Field { kind, path: seen.path.clone(), format: format.map(str::to_owned) };
    let values: Vec<&String> = seen.values.iter().filter(|value| !value.is_empty()).collect();
    if seen.nested || values.is_empty() {
        return field(if seen.nested { Type::Json } else { Type::String }, None);
    }
    let lower = name.to_lowercase();
    let named_like_a_time = ["time", "date", "时间"].iter().any(|word| lower.contains(word))
        || ["ts", "_at"].iter().any(|end| lower.ends_with(end));
    let is_time = |time: &Field| {
        values.iter().all(|value| {
            instant(time, value, zone).is_some_and(|at| time.format.is_none() || LIKELY_TIMES.contains(&at))
        })
    };
    let fits = |field: &Field| values.iter().all(|value| converted(field, value, zone).is_some());
    // Digits such as `20260301` may as well be an id.
    let may_be_a_time = named_like_a_time || values.iter().any(|value| value.parse::<u64>().is_err());
    let mut times = TimeReader::of_text(zone);
    let bare_dates = values.iter().all(|value| times.is_bare_date(value.as_bytes()));
    if may_be_a_time && bare_dates && fits(&field(Type::Date, None)) {
        return field(Type::Date, None);
    }
    let formats = [None]
        .into_iter()
        .chain(EPOCH_FORMATS.map(Some))
        .filter(|it| named_like_a_time || may_be_a_time && it.is_none());
    let time = formats.map(|format| field(Type::Timestamp, format)).find(is_time);
    // A leading zero marks a code, which as a number would lose it.
    let numeric = !seen.quoted && !values.iter().any(|value| matches!(value.as_bytes(), [b'0', b'0'..=b'9', ..]));
    let whole = !values.iter().any(|value| value.contains('.'));
    let money =
        ["amount", "price", "total", "cost", "fee", "revenue", "金额", "价"].iter().any(|word| lower.contains(word));
    let kinds = [
        (Type::Int, whole),
        (Type::Bool, true),
        (Type::Decimal { precision: 18, scale: 2 }, money),
        (Type::Float, !whole),
    ];
    let number =
        || kinds.into_iter().filter(|(_, likely)| numeric && *likely).map(|(kind, _)| field(kind, None)).find(fits);
    time.or_else(number).unwrap_or_else(|| field(Type::String, None))
}

fn converted(field: &Field, text: &str, zone: Tz) -> Option<arrow::array::ArrayRef> {
    let mut column = Builder::new(field.kind, zone);
    Converter::new(field, zone).ok()?.push(Raw::Text(text.as_bytes()), &mut column).ok()?;
    Some(column.finish())
}

fn instant(field: &Field, text: &str, zone: Tz) -> Option<Millis> {
    match Cells::new(&converted(field, text, zone)?).get(0) {
        Cell::Int(instant) => Some(instant),
        _ => None,
    }
}
