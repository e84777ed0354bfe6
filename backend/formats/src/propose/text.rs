//! Samples that are no JSON: a known kind of log, a table, or else plain lines.

use std::sync::LazyLock;

use regex::Regex;
use weir_model::value::Type;

use super::{Proposer, Seen};
use crate::csv;

const TIME: &str = r"\d{4}[-/]\d\d[-/]\d\d[T ]\d\d:\d\d:\d\d(?:[.,]\d+)?(?:Z|[+-]\d\d:?\d\d)?";
const LEVEL: &str = r"\[?(?P<level>(?i:trace|debug|info|notice|warn(?:ing)?|error|crit|fatal))\s*\]?:?\s+";
/// Syslog's older form has no year, so its time is only text.
const YEARLESS: &str = r"[A-Z][a-z]{2} +\d+ \d\d:\d\d:\d\d";
const PRIORITY: &str = r"^(?:<(?P<priority>\d+)>)?";
const PROGRAM: &str = r"(?P<host>[\w.-]+) (?P<program>[^\s\[:]+)(?:\[(?P<pid>\d+)\])?: (?P<message>.*)";
/// What AWS's classic and application load balancers write after the time. A number that is unknown is `-` or -1.
const AWS: &str = concat!(
    r"(?P<balancer>\S+) (?P<ip>\S+):\d+ (?P<target>\S+) (?P<request_seconds>-?[\d.]+) (?P<target_seconds>-?[\d.]+) ",
    r"(?P<response_seconds>-?[\d.]+) (?:(?P<status>\d+)|-) (?:(?P<target_status>\d+)|-) (?P<received_bytes>\d+) ",
    r#"(?P<sent_bytes>\d+) "(?P<method>\S+) (?P<url>\S+) [^"]*"(?: "(?P<agent>[^"]*)")?"#
);
const HAPROXY: &str = concat!(
    r"(?P<ip>\S+):\d+ \[(?P<time>\d\d/\w{3}/\d{4}:[\d:.]+)\] (?P<frontend>\S+) (?P<backend>[^\s/]+)/(?P<server>\S+) ",
    r"(?:-?\d+/)+\+?(?P<total_ms>\d+) (?P<status>-?\d+) \+?(?P<bytes>\d+) ",
    r#"[^"]*"(?P<method>[^\s"]+)(?: (?P<path>[^\s"]+))?"#
);
const ENVOY: &str = concat!(
    r#""(?P<method>\S+) (?P<path>\S+) [^"]*" (?P<status>\d+) (?P<flags>\S+) (?P<received_bytes>\d+) "#,
    r#"(?P<sent_bytes>\d+) (?P<total_ms>\d+) \S+ "(?P<forwarded_for>[^"]*)" "(?P<agent>[^"]*)""#
);

/// Logs of a known layout, the most particular first.
static KNOWN_LOGS: LazyLock<Vec<Regex>> = LazyLock::new(|| {
    compiled(&[
        format!(r"^(?:[a-z0-9]+ )?(?P<time>{TIME}) {AWS}"),
        HAPROXY.to_owned(),
        format!(r"^\[(?P<time>{TIME})\] {ENVOY}"),
        format!(
            r"{PRIORITY}1 (?P<time>{TIME}) (?P<host>\S+) (?P<program>\S+) (?P<process>\S+) (?P<kind>\S+) (?P<message>.*)"
        ),
        format!(r"{PRIORITY}(?P<logged>{YEARLESS}) {PROGRAM}"),
        format!(r"{PRIORITY}(?P<logged>{YEARLESS}) (?P<message>.*)"),
    ])
});

/// An application's log. A comma in its time or its words may make it look like a table.
static PLAIN_LOGS: LazyLock<Vec<Regex>> = LazyLock::new(|| {
    compiled(&[
        format!(r"^\[?(?P<time>{TIME})\]? +{LEVEL}(?P<message>.*)"),
        format!(r"{PRIORITY}(?P<time>{TIME}) {PROGRAM}"),
        format!(r"^\[?(?P<time>{TIME})\]? +(?P<message>[^|;,].*)"),
    ])
});

static OTHER_LINES: LazyLock<Vec<Regex>> =
    LazyLock::new(|| compiled(&[format!("^{LEVEL}(?P<message>.*)"), "(?P<message>.*)".to_owned()]));

fn compiled(patterns: &[String]) -> Vec<Regex> {
    patterns.iter().map(|pattern| Regex::new(pattern).expect("it is valid")).collect()
}

/// The pattern that matches the most lines, or the first on a tie. It must match the first line or half of all lines:
/// the rest may be stack traces.
fn best<'a>(patterns: &'a [Regex], lines: &[&str]) -> Option<&'a Regex> {
    let count = |regex: &Regex| lines.iter().filter(|line| regex.is_match(line)).count();
    let fitting = patterns.iter().filter(|regex| regex.is_match(lines[0]) || count(regex) * 2 >= lines.len());
    fitting.rev().max_by_key(|regex| count(regex))
}

pub fn is_known_log(lines: &[&str]) -> bool {
    best(&KNOWN_LOGS, lines).is_some()
}

fn type_of_group(name: &str) -> Option<Type> {
    match name.rsplit('_').next() {
        Some("time") => None,
        Some("priority" | "pid" | "status" | "bytes" | "ms") => Some(Type::Int),
        Some("seconds") => Some(Type::Float),
        _ => Some(Type::String),
    }
}

impl Proposer<'_> {
    pub(super) fn read_text(&mut self, lines: &[&str]) {
        let log = best(&KNOWN_LOGS, lines).or_else(|| best(&PLAIN_LOGS, lines));
        if log.is_none()
            && let Some((delimiter, rows)) = table_in(lines)
        {
            return self.read_table(delimiter, &rows);
        }
        let regex = log.or_else(|| best(&OTHER_LINES, lines)).expect("the last one matches any line");
        self.set("format", "regex");
        self.set("pattern", regex.as_str());
        for name in regex.capture_names().flatten() {
            let value = |line: &&str| Some(regex.captures(line)?.name(name)?.as_str().to_owned());
            let values = lines.iter().filter_map(value).collect();
            self.seen.insert(name.to_owned(), Seen { values, declared: type_of_group(name), ..Seen::default() });
        }
    }

    /// The columns' names are the first row's, unless that looks like data.
    fn read_table(&mut self, delimiter: char, rows: &[Vec<String>]) {
        let has_header = is_header(&rows[0]);
        let name = |(at, cell): (usize, &String)| match cell.trim() {
            name if has_header && !name.is_empty() => name.to_owned(),
            _ => format!("column{}", at + 1),
        };
        let names: Vec<String> = rows[0].iter().enumerate().map(name).collect();
        for (at, name) in names.iter().enumerate() {
            let cells = rows[usize::from(has_header)..].iter().filter_map(|row| row.get(at));
            let values = cells.filter(|cell| !["", "\\N"].contains(&cell.trim())).cloned().collect();
            self.seen.insert(name.clone(), Seen { values, ..Seen::default() });
        }
        self.set("format", "csv");
        self.set("columns", names);
        if delimiter != ',' {
            self.set("delimiter", delimiter.to_string());
        }
    }
}

fn is_header(row: &[String]) -> bool {
    let is_name = |cell: &String| {
        let is_value = cell.trim().starts_with(|first: char| first.is_ascii_digit() || "-/".contains(first));
        !is_value && !cell.contains([':', '=', '"']) && cell.split_whitespace().count() <= 5
    };
    row.iter().all(is_name)
}

/// Reads the lines as a table, by the delimiter that gives nearly all of them the same number of cells. If several do,
/// the one that gives the most cells wins.
///
/// Prose and user agents have commas and semicolons too. They are told by a first cell of more than three words.
fn table_in(lines: &[&str]) -> Option<(char, Vec<Vec<String>>)> {
    let cut = |delimiter: &u8| {
        let dialect = csv::Dialect::of(lines[0].as_bytes(), *delimiter);
        let rows: Vec<Vec<String>> = lines.iter().filter_map(|line| dialect.cells(line.as_bytes()).ok()).collect();
        let first = rows.first().filter(|row| row.len() > 1)?;
        let odd = rows.iter().filter(|row| row.len() != first.len()).count();
        let is_prose = first[0].split_whitespace().count() > 3 && !lines[0].starts_with('"') && !is_header(first);
        (odd * 4 <= rows.len() && !is_prose).then_some((char::from(*delimiter), rows))
    };
    csv::DELIMITERS.iter().filter_map(cut).max_by_key(|(_, rows)| rows[0].len())
}
