//! A source's options, proposed from sample text.
//!
//! A wrong guess gives wrong figures. So values count before names, a type that loses nothing is preferred, and
//! where the sample leaves a choice the proposal asks. It is then made again, with the answer.

mod feeds;
mod names;
mod text;
mod times;
mod types;

use indexmap::IndexMap;
use serde_json::{Map, Value, json, value::RawValue};
use weir_model::{
    engine::{Answers, Doubt, Proposal, Question},
    message::message,
    path,
    problem::Problem,
    time::{Tz, rfc3339},
    topology::Field,
    value::Type,
};

use crate::{access_log, framing::Framing, json::begins_array};

const MAX_RECORDS: usize = 200;
const MAX_FIELDS: usize = 200;
const MAX_NESTING: usize = 4;

/// What the sample shows of one field.
#[derive(Default)]
struct Seen {
    path: Option<String>,
    /// Without the null and the empty ones.
    values: Vec<String>,
    /// JSON says that it is text, or a structure.
    quoted: bool,
    nested: bool,
    /// Its type, where a schema or a known kind of log says it.
    declared: Option<Type>,
}

/// A proposal in the making.
struct Proposer<'a> {
    zone: Tz,
    answers: &'a Answers,
    options: Map<String, Value>,
    questions: Vec<Question>,
    seen: IndexMap<String, Seen>,
}

pub fn propose(sample: &str, zone: Tz, answers: &Answers) -> Result<Proposal, Problem> {
    let sample = sample.trim_start_matches('\u{feff}').trim_start_matches(['\r', '\n']);
    let lines: Vec<&str> = sample.lines().filter(|line| !line.trim().is_empty()).take(MAX_RECORDS).collect();
    let first = *lines.first().ok_or_else(|| Problem::new(message!("sample-empty"), message!("paste-log-lines")))?;
    let mut proposer = Proposer { zone, answers, options: Map::new(), questions: Vec::new(), seen: IndexMap::new() };
    if first.trim_start().starts_with('{') || begins_array(sample.as_bytes()) {
        let objects = Framing::Objects.all(sample.as_bytes()).take(MAX_RECORDS);
        proposer.read_json(&objects.map(|(object, _)| &sample[object]).collect::<Vec<_>>());
    } else if [sample, first].iter().any(|text| serde_json::from_str::<Vec<&RawValue>>(text).is_ok()) {
        return Err(Problem::new(message!("sample-array-without-objects"), message!("make-records-objects")));
    } else if let Some(time) = access_log::time_in(first).filter(|_| !text::is_known_log(&lines)) {
        proposer.set("format", "access_log");
        proposer.set("event_time", "time");
        let field = Field { format: Some(access_log::TIME_FORMAT.to_owned()), ..Type::Timestamp.into() };
        let first_time = times::instant(&field, time, zone).map(|time| rfc3339(zone, time));
        return Ok(Proposal { options: proposer.options, first_time, questions: Vec::new() });
    } else {
        proposer.read_text(&lines);
    }
    proposer.finish()
}

impl Proposer<'_> {
    fn set(&mut self, option: &str, value: impl Into<Value>) {
        self.options.insert(option.to_owned(), value.into());
    }

    /// Notes a question, unless there is only one choice. Gives the index of the user's answer among `choices`, or else
    /// 0.
    fn ask(&mut self, option: &str, doubt: Doubt, choices: Vec<Value>) -> usize {
        let chosen = choices.iter().position(|choice| Some(choice) == self.answers.get(option)).unwrap_or(0);
        if choices.len() > 1 {
            self.questions.push(Question { option: option.to_owned(), doubt, choices, chosen });
        }
        chosen
    }

    fn read_json(&mut self, objects: &[&str]) {
        self.set("format", "json");
        if !self.read_feed(objects) {
            objects.iter().for_each(|object| self.collect_members(object, &[]));
        }
    }

    fn collect_members(&mut self, object: &str, above: &[&str]) {
        for (key, value) in serde_json::from_str::<IndexMap<String, &RawValue>>(object).unwrap_or_default() {
            let (path, json) = ([above, &[key.as_str()]].concat(), value.get());
            if json.starts_with('{') && path.len() < MAX_NESTING {
                self.collect_members(json, &path);
            } else {
                let field = self.seen.entry(path.join("_")).or_default();
                field.path = (!above.is_empty()).then(|| path::through(&path));
                field.quoted |= json.starts_with('"');
                field.nested |= json.starts_with(['{', '[']);
                if !["null", "\"\""].contains(&json) {
                    field.values.push(serde_json::from_str(json).unwrap_or_else(|_| json.to_owned()));
                }
            }
        }
    }

    fn finish(mut self) -> Result<Proposal, Problem> {
        let seen = std::mem::take(&mut self.seen);
        if seen.is_empty() {
            let remedy = message!("paste-object-per-line");
            return Err(Problem::new(message!("sample-without-object"), remedy));
        }
        let is_feed = self.options.contains_key("changes");
        let mut fields = Vec::new();
        for (name, seen) in seen.iter().take(MAX_FIELDS) {
            let (doubt, mut choices) = types::choices_for(name, seen, self.zone, is_feed);
            choices.iter_mut().for_each(|field| field.path.clone_from(&seen.path));
            let chosen = self.ask(&format!("fields.{name}"), doubt, choices.iter().map(spelled).collect());
            fields.push((name.as_str(), seen, choices.swap_remove(chosen)));
        }
        self.set("fields", Map::from_iter(fields.iter().map(|(name, _, field)| ((*name).to_owned(), spelled(field)))));
        // A feed gets no event time: a time in a table's row says when the row was made, not when it changed.
        let candidates = if is_feed { Vec::new() } else { times::event_times(&fields, self.zone) };
        let names: Vec<Value> = candidates.iter().map(|(name, _)| json!(names::in_sql(name))).collect();
        let chosen = self.ask("event_time", Doubt::EventTime, names.clone());
        self.options.extend(names.get(chosen).map(|name| ("event_time".to_owned(), name.clone())));
        let first_time = candidates.get(chosen).map(|(_, first)| rfc3339(self.zone, *first));
        // What decides most comes first.
        self.questions.sort_by_key(|question| question.doubt);
        Ok(Proposal { options: self.options, first_time, questions: self.questions })
    }
}

/// A field as people write it: its type alone, if it has nothing else.
fn spelled(field: &Field) -> Value {
    if *field == field.kind.into() { json!(field.kind) } else { json!(field) }
}
