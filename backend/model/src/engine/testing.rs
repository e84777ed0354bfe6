//! Runs a topology's test as a preview, and compares the rows that then stand with those expected.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use indexmap::{IndexMap, IndexSet};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{
    Value as Json, json,
    value::{RawValue, to_raw_value},
};

use super::{LookupStore, Lookups, Preview, PreviewRows, Reply, Toolkit};
use crate::{
    fault::Fault,
    message::{Message, Worded, message},
    problem::Problem,
    time::{Tz, parse_moment},
    topology::{Lookup, MAX_TEST_ROWS, Operator, Row, Test, Topology, sample_lines},
    value::{Type, Value},
    variables::text_of,
};

/// How many of a node's missing rows a message lists, and how many of its unexpected ones.
const MAX_ROWS_WORDED: usize = 10;

/// The results of all of a topology's tests.
#[derive(Debug, Clone, Default, Serialize, JsonSchema)]
pub struct TestReport {
    /// What is wrong with the topology. While there is anything, no test runs.
    pub problems: Vec<Problem>,
    pub tests: Vec<TestResult>,
}

/// Whether one test has passed, and why not.
#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct TestResult {
    pub name: String,
    pub passed: bool,
    /// One for each node whose rows are not those expected.
    pub differences: Vec<RowDifference>,
    /// What else makes it fail.
    pub problems: Vec<Problem>,
}

/// How a node's rows differ from those that a test expects.
#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct RowDifference {
    /// A node's id, or `node.port`.
    pub node: String,
    /// Rows that are expected and are not there.
    pub missing: Vec<Box<RawValue>>,
    /// Rows that are there and are not expected.
    pub unexpected: Vec<Box<RawValue>>,
}

impl TestResult {
    /// Why it fails, one reason a line.
    pub fn reasons(&self) -> Vec<Message> {
        let mut reasons = Vec::new();
        for RowDifference { node, missing, unexpected } in &self.differences {
            reasons.extend(missing.iter().take(MAX_ROWS_WORDED).map(|row| message!("test-row-missing", node, row)));
            reasons
                .extend(unexpected.iter().take(MAX_ROWS_WORDED).map(|row| message!("test-row-unexpected", node, row)));
            let count =
                missing.len().saturating_sub(MAX_ROWS_WORDED) + unexpected.len().saturating_sub(MAX_ROWS_WORDED);
            reasons.extend((count > 0).then(|| message!("test-more-rows", node, count)));
        }
        reasons.extend(self.problems.iter().map(Problem::message));
        reasons
    }
}

/// Runs one of a topology's tests. No stream is read and no store asked, so the result is the same everywhere.
pub fn run_test(toolkit: &dyn Toolkit, topology: &Topology, test: &Test) -> TestResult {
    let (mut topology, mut lookups, zone) = (topology.clone(), Lookups::new(), topology.zone());
    for node in &mut topology.nodes {
        if let Operator::Lookup(lookup) = &mut node.operator {
            // A test gives each field as a row has it, and not as the store spells it.
            lookup.fields.values_mut().for_each(|field| field.format = None);
            let rows = test.input.get(&node.wiring.id).and_then(Json::as_array).cloned().unwrap_or_default();
            lookups.insert(node.wiring.id.clone(), Arc::new(GivenRows { lookup: Lookup::clone(lookup), rows, zone }));
        }
    }
    let samples = test.input.iter().map(|(id, records)| (id.clone(), sample_lines(records))).collect();
    let preview = toolkit.preview(&topology.into(), &samples, lookups);
    let (mut differences, mut problems) = (Vec::new(), preview.problems.clone());
    for (node, expected) in test.expect.iter().filter(|_| preview.problems.is_empty()) {
        let unknown =
            || Problem::unknown(message!("noun-node-or-port"), node, preview.nodes.keys().map(String::as_str));
        match preview.nodes.get(node).ok_or_else(unknown).and_then(|found| compare(node, expected, found, zone)) {
            Ok(difference) if difference.missing.is_empty() && difference.unexpected.is_empty() => {}
            Ok(difference) => differences.push(difference),
            Err(problem) => problems.push(problem),
        }
    }
    problems.extend(unexpected_dead_letters(test, &preview));
    TestResult { name: test.name.clone(), passed: differences.is_empty() && problems.is_empty(), differences, problems }
}

/// A problem if the test has another number of dead letters than it expects. Without this, a test whose input is
/// misspelled would pass wherever it expects no rows.
fn unexpected_dead_letters(test: &Test, preview: &Preview) -> Option<Problem> {
    let (count, expected) = (preview.dead_letters.len(), test.dead_letters as usize);
    let first = preview.dead_letters.first().map(|letter| {
        let cause = message!("in-node", node = letter.node, message = letter.message);
        message!("test-first-dead-letter", record = letter.record, cause)
    });
    let message = message!("test-dead-letters", count, expected, first = first.unwrap_or_default());
    (count != expected).then(|| Problem::new(message, message!("mend-input-or-count", count)))
}

fn compare(node: &str, expected: &[Row], found: &PreviewRows, zone: Tz) -> Result<RowDifference, Problem> {
    if found.total > found.rows.len() as u64 {
        let message = message!("test-too-many-rows", count = found.total, limit = MAX_TEST_ROWS);
        return Err(Problem::new(message, message!("use-less-input")).node(node));
    }
    let mut columns = Vec::new();
    for name in IndexSet::<&String>::from_iter(expected.iter().flat_map(Row::keys)) {
        let names = found.columns.iter().map(|column| column.name.as_str());
        let column = found.columns.iter().find(|column| column.name == *name);
        columns.push(column.ok_or_else(|| Problem::unknown(message!("noun-column"), name, names).node(node))?);
    }
    // Cells stay as they are written, since a float would lose the digits of a long decimal.
    let comparable_row = |row: &RawValue| {
        let cells: HashMap<String, &RawValue> = serde_json::from_str(row.get()).unwrap_or_default();
        Vec::from_iter(columns.iter().map(|it| comparable(cells.get(&it.name)?.get(), it.kind, zone)))
    };
    let mut left: IndexMap<_, Vec<_>> = IndexMap::new();
    found.rows.iter().for_each(|row| left.entry(comparable_row(row)).or_default().push(row.clone()));
    let mut missing = Vec::from_iter(expected.iter().filter_map(|row| to_raw_value(row).ok()));
    missing.retain(|row| left.get_mut(&comparable_row(row)).and_then(Vec::pop).is_none());
    Ok(RowDifference { node: node.to_owned(), missing, unexpected: left.into_values().flatten().collect() })
}

/// Text that is equal for all spellings of one value: for `1.50` and `1.5`, and for one instant in two zones.
fn comparable(json: &str, kind: Type, zone: Tz) -> Option<String> {
    let without_zeros = |digits: &str| match digits.contains('.') {
        true => digits.trim_end_matches('0').trim_end_matches('.').to_owned(),
        false => digits.to_owned(),
    };
    Some(match (serde_json::from_str(json).ok()?, kind) {
        (Json::Null, _) => return None,
        (Json::String(text), Type::Timestamp) => parse_moment(zone, &text).map_or(text, |instant| instant.to_string()),
        (Json::String(digits), Type::Decimal { .. }) => without_zeros(&digits),
        (Json::Number(_), Type::Decimal { .. }) if !json.contains(['e', 'E']) => without_zeros(json),
        (Json::String(text), _) => text,
        (other, _) => canonical(&other),
    })
}

/// JSON as text for comparing: an object's members are sorted, and `2.0` is `2`.
fn canonical(value: &Json) -> String {
    match value {
        Json::Number(number) if number.is_f64() => number.as_f64().unwrap_or_default().to_string(),
        Json::Array(items) => format!("{:?}", Vec::from_iter(items.iter().map(canonical))),
        Json::Object(members) => format!("{:?}", BTreeMap::from_iter(members.iter().map(|(k, v)| (k, canonical(v))))),
        other => other.to_string(),
    }
}

/// Stands in for a lookup's store. Each row has the lookup's key columns and its fields.
struct GivenRows {
    lookup: Lookup,
    rows: Vec<Json>,
    zone: Tz,
}

impl GivenRows {
    fn has_key(&self, row: &Json, key: &[Value]) -> bool {
        self.lookup.key.values().zip(key).all(|(column, value)| {
            let kind = match value {
                Value::Timestamp(_) => Type::Timestamp,
                Value::Decimal(_) => Type::Decimal { precision: Type::MAX_PRECISION, scale: 0 },
                _ => Type::String,
            };
            let comparable = |cell: &Json| comparable(&cell.to_string(), kind, self.zone);
            comparable(&row[column]) == comparable(&json!(value.text(self.zone)))
        })
    }
}

impl LookupStore for GivenRows {
    fn fetch(&self, keys: &[Vec<Value>]) -> Result<Vec<Reply>, Fault> {
        let fields = |row: &Json| {
            let cells = self.lookup.fields.keys().map(|name| &row[name]);
            Vec::from_iter(cells.map(|cell| (!cell.is_null()).then(|| text_of(cell))))
        };
        Ok(keys.iter().map(|key| self.rows.iter().find(|row| self.has_key(row, key)).map(fields).into()).collect())
    }
}
