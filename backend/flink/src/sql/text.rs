//! Names and values as SQL text. Whatever a user wrote passes through here, and so stays text.

use weir_model::{
    message::message,
    problem::Problem,
    time::{DAY, Millis},
    value::Type,
};

pub fn identifier(name: &str) -> String {
    format!("`{}`", name.replace('`', "``"))
}

/// The part of a name that needs no quotes.
pub fn plain(name: &str) -> String {
    name.chars().filter(|c| c.is_ascii_alphanumeric() || *c == '_').take(24).collect::<String>().to_lowercase()
}

pub fn string(text: &str) -> String {
    let quoted = text.replace('\'', "''");
    if !text.contains(char::is_control) {
        return format!("'{quoted}'");
    }
    let escaped = |c: char| if c.is_control() || c == '\\' { format!("\\{:04X}", c as u32) } else { c.to_string() };
    format!("U&'{}'", quoted.chars().map(escaped).collect::<String>())
}

pub fn setting((name, value): &(String, String)) -> String {
    format!("{} = {}", string(name), string(value))
}

/// Text as a part of a Java regular expression that matches only that text.
pub fn verbatim(text: &str) -> String {
    text.chars().map(|c| if c.is_ascii_punctuation() { format!("\\{c}") } else { c.to_string() }).collect()
}

pub fn kind(kind: Type) -> String {
    shape(kind, &|plain| match plain {
        Type::Int | Type::Timestamp => "BIGINT".to_owned(),
        Type::Float => "DOUBLE".to_owned(),
        Type::Decimal { precision, scale } => format!("DECIMAL({precision}, {scale})"),
        Type::Bool => "BOOLEAN".to_owned(),
        Type::Date => "DATE".to_owned(),
        _ => "STRING".to_owned(),
    })
}

/// A type, with what `plain` gives for each of its parts that has no parts.
pub fn shape(kind: Type, plain: &dyn Fn(Type) -> String) -> String {
    match kind {
        Type::Array(element) => format!("ARRAY<{}>", shape(*element, plain)),
        Type::Map(element) => format!("MAP<STRING, {}>", shape(*element, plain)),
        Type::Row(members) => {
            let members = members.iter().map(|it| format!("{} {}", identifier(&it.name), shape(it.kind, plain)));
            format!("ROW<{}>", members.collect::<Vec<_>>().join(", "))
        }
        _ => plain(kind),
    }
}

/// Whether it has no times and no JSON in it, so that Flink reads and writes it as Weir does.
pub fn is_plain(kind: Type) -> bool {
    match kind {
        Type::Array(element) | Type::Map(element) => is_plain(*element),
        Type::Row(members) => members.iter().all(|member| is_plain(member.kind)),
        _ => !matches!(kind, Type::Timestamp | Type::Date | Type::Json),
    }
}

pub fn null(of: Type) -> String {
    format!("CAST(NULL AS {})", kind(of))
}

/// Text that is equal exactly when these values are.
pub fn key(values: &[String]) -> String {
    let parts: String = values.iter().map(|value| format!(", COALESCE(HEX(CAST({value} AS STRING)), '-')")).collect();
    format!("CONCAT_WS(' ', 'key'{parts})")
}

/// Each row of `from` so many times, with its number as `place`. If `outer`, a row of none is kept, with a null.
pub fn repeated(from: &str, count: &str, outer: bool) -> String {
    let places = format!("UNNEST(SPLIT(REPEAT('x', CAST({count} AS INT)), '')) WITH ORDINALITY AS places(sign, place)");
    if outer { format!("{from} LEFT JOIN {places} ON TRUE") } else { format!("{from} CROSS JOIN {places}") }
}

/// An int or a decimal as text.
pub fn digits(number: &str, kind: Type) -> String {
    let plain = format!("CAST({number} AS STRING)");
    if kind.is_quotient() { format!("REGEXP_REPLACE({plain}, '[.]?0*$', '')") } else { plain }
}

/// Flink's intervals have three digits for their days.
const MAX_INTERVAL_DAYS: Millis = 999;

pub fn checked_interval(length: Millis) -> Result<String, Problem> {
    if length / DAY > MAX_INTERVAL_DAYS {
        let message = message!("flink-interval-too-long", limit = MAX_INTERVAL_DAYS);
        return Err(Problem::new(message, message!("make-shorter")));
    }
    Ok(interval(length))
}

pub fn interval(length: Millis) -> String {
    let (seconds, millis) = (length / 1000, length % 1000);
    let (days, hours, minutes) = (seconds / 86_400, seconds / 3600 % 24, seconds / 60 % 60);
    match (days, hours, minutes, seconds % 60, millis) {
        (0, 0, 0, seconds, 0) => format!("INTERVAL '{seconds}' SECOND"),
        (0, 0, minutes, 0, 0) => format!("INTERVAL '{minutes}' MINUTE"),
        (0, hours, 0, 0, 0) => format!("INTERVAL '{hours}' HOUR"),
        (.., seconds, _) => {
            format!("INTERVAL '{days} {hours:02}:{minutes:02}:{seconds:02}.{millis:03}' DAY(3) TO SECOND(3)")
        }
    }
}

/// A window of a millisecond for each time in `view`. Flink ranks within windows, and then frees their state.
pub fn by_instant(view: &str) -> String {
    format!("TABLE(TUMBLE(TABLE {view}, DESCRIPTOR(row_time), {}))", interval(1))
}

/// The SQL for `value + constant`, without a `+ 0` or a `+ -1`.
pub fn plus(value: &str, constant: Millis) -> String {
    match constant {
        0 => value.to_owned(),
        1.. => format!("({value} + {constant})"),
        _ => format!("({value} - {})", constant.unsigned_abs()),
    }
}

/// What to sort by. Java compares UTF-16, which is not the order of code points; hexadecimal UTF-8 is.
pub fn sortable(value: &str, kind: Type) -> String {
    if kind == Type::String { format!("HEX({value})") } else { value.to_owned() }
}

pub fn select(columns: impl IntoIterator<Item = String>, from: &str) -> String {
    format!("SELECT\n  {}\nFROM {from}", columns.into_iter().collect::<Vec<_>>().join(",\n  "))
}

/// A group of a pattern that can match only once. `REGEXP_EXTRACT` would compile the pattern for each row.
pub fn extract(text: &str, pattern: &str, group: usize) -> String {
    format!("REGEXP_EXTRACT_ALL({text}, {}, {group})[1]", string(pattern))
}
