//! `${var.name}` in a document.
//!
//! References are resolved after the document is parsed, one scalar at a time. So a value can neither add to the
//! document's structure nor refer to another variable. Within a SQL string it is escaped.

mod escaping;

use std::{collections::BTreeMap, sync::LazyLock};

use regex::{Captures, Regex};
use schemars::JsonSchema;
use serde_json::Value;

use self::escaping::{Escaper, Language};
use crate::{
    message::message,
    problem::{Problem, Refusals, nearest},
    topology::{MAX_DOCUMENT_BYTES, Operator, Settings, Wiring, default_project, schema_of},
};

/// Each name with its value, which is text, a number or a boolean.
pub type Variables = BTreeMap<String, Value>;

const REFERENCE_START: &str = "${var.";
const MAX_VARIABLES: usize = 200;
const MAX_NAME_BYTES: usize = 100;
const MAX_VALUE_BYTES: usize = 4 << 10;

/// A reference, an escaped one (`$${var.`), or the start of one that is malformed.
static REFERENCE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?<escaped>\$\$\{var\.)|\$\{var\.(?:(?<name>[A-Za-z0-9_-]+)\})?").expect("a valid pattern")
});

/// What is wrong with these names and values.
pub fn check(variables: &Variables) -> Result<(), Vec<Problem>> {
    let mut problems = Vec::new();
    let too_many = message!("too-many-variables", limit = MAX_VARIABLES);
    problems.refuse_if(variables.len() > MAX_VARIABLES, "variables", too_many, message!("leave-some-out"));
    for (name, value) in variables.iter().take(MAX_VARIABLES) {
        let option = format!("variables.{name}");
        let is_name = (1..=MAX_NAME_BYTES).contains(&name.len())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_' || c == '-');
        let remedy = message!("use-variable-name-signs", limit = MAX_NAME_BYTES);
        problems.refuse_if(!is_name, &option, message!("name-invalid"), remedy);
        let is_scalar = value.is_string() || value.is_number() || value.is_boolean();
        let remedy = message!("give-variable-value", limit = MAX_VALUE_BYTES >> 10);
        let is_fit = is_scalar && text_of(value).len() <= MAX_VALUE_BYTES;
        problems.refuse_if(!is_fit, &option, message!("variable-value-invalid"), remedy);
    }
    if problems.is_empty() { Ok(()) } else { Err(problems) }
}

/// A value as text, which has no quotes around it.
pub fn text_of(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

/// A line for each variable, for a comparison of two sets of values.
pub fn listed(variables: &Variables) -> String {
    variables.iter().map(|(name, value)| format!("{REFERENCE_START}{name}}} = {}\n", text_of(value))).collect()
}

/// The project whose variables a document takes.
pub fn project_of(document: &Value) -> String {
    document["project"].as_str().map_or_else(default_project, str::to_owned)
}

/// What came of resolving a document. A reference with a problem is left as it is.
#[derive(Debug, Default)]
pub struct Resolution {
    pub used: Variables,
    pub problems: Vec<Problem>,
}

/// Resolves the references in a document whose options are those of `T`.
pub fn resolve<T: JsonSchema>(document: &mut Value, variables: &Variables) -> Resolution {
    let mut resolver = Resolver::new(variables);
    resolver.walk(document, &[schema_of::<T>().as_value()], &Problem::default());
    resolver.resolution
}

/// Resolves the references in a topology, each of whose nodes has the options of its type.
pub fn resolve_topology(document: &mut Value, variables: &Variables) -> Resolution {
    static OPERATORS: LazyLock<Vec<(&str, schemars::Schema)>> = LazyLock::new(Operator::schemas);
    let (mut resolver, wiring) = (Resolver::new(variables), schema_of::<Wiring>());
    let mut nodes = document.get_mut("nodes").map(Value::take);
    resolver.walk(document, &[schema_of::<Settings>().as_value()], &Problem::default());
    for node in nodes.iter_mut().filter_map(Value::as_array_mut).flatten() {
        let operator = OPERATORS.iter().find(|(kind, _)| node["type"] == *kind).map(|(_, schema)| schema.as_value());
        let place = Problem { node: node["id"].as_str().map(str::to_owned), ..Problem::default() };
        resolver.walk(node, &Vec::from_iter(operator.into_iter().chain([wiring.as_value()])), &place);
    }
    if let Some(nodes) = nodes {
        document["nodes"] = nodes;
    }
    resolver.resolution
}

/// Resolves the references in a script, which has no structure to keep.
pub fn resolve_script(script: &str, variables: &Variables) -> Result<String, Problem> {
    let mut resolver = Resolver::new(variables);
    let resolved = resolver.substitute(script, Language::Sql, &Problem::default());
    resolver.resolution.problems.into_iter().next().map_or(Ok(resolved), Err)
}

/// Puts the references of the document as it was `written` back into the one that was made of it.
pub fn restore_references(resolved: &mut Value, written: &Value) {
    match (resolved, written) {
        (Value::Object(members), _) => {
            members.iter_mut().for_each(|(name, member)| restore_references(member, &written[name]));
        }
        (Value::Array(items), _) => {
            items.iter_mut().enumerate().for_each(|(index, item)| restore_references(item, &written[index]));
        }
        (scalar, Value::String(text)) if has_reference(text) => *scalar = written.clone(),
        _ => {}
    }
}

struct Resolver<'a> {
    variables: &'a Variables,
    resolution: Resolution,
    /// The bytes of all values that were put in. A short document could otherwise grow to gigabytes.
    inserted: usize,
}

impl<'a> Resolver<'a> {
    fn new(variables: &'a Variables) -> Self {
        Self { variables, resolution: Resolution::default(), inserted: 0 }
    }

    /// Resolves the references in `value`, which fits one of the JSON `schemas` if any is known. `place` names the node
    /// and the option, for problems.
    fn walk(&mut self, value: &mut Value, schemas: &[&Value], place: &Problem) {
        let schemas = Vec::from_iter(schemas.iter().flat_map(|schema| variants(schema)));
        match value {
            Value::Object(members) => {
                for (name, member) in members {
                    let path = place.option.as_ref().map_or_else(|| name.clone(), |outer| format!("{outer}.{name}"));
                    // `name` and `project` take no variables, since they decide whose variables the document takes.
                    let is_identity = place.node.is_none() && matches!(path.as_str(), "name" | "project");
                    let place = place.clone().option(path);
                    if has_reference(name) || (is_identity && member.as_str().is_some_and(has_reference)) {
                        self.refuse(Problem::new(message!("variable-misplaced"), message!("write-it-out")), &place);
                        continue;
                    }
                    let inner =
                        schemas.iter().map(|it| it["properties"].get(name).unwrap_or(&it["additionalProperties"]));
                    self.walk(member, &Vec::from_iter(inner), &place);
                }
            }
            Value::Array(items) => {
                let inner = Vec::from_iter(schemas.iter().map(|schema| &schema["items"]));
                items.iter_mut().for_each(|item| self.walk(item, &inner, place));
            }
            Value::String(text) if has_reference(text) => {
                let is_whole = REFERENCE.find(text).is_some_and(|found| found.len() == text.len());
                let resolved = self.substitute(text, language_of(&schemas, place), place);
                let typed = number_or_boolean(&resolved).filter(|_| is_whole && !takes_text(&schemas));
                *value = typed.unwrap_or(Value::String(resolved));
            }
            _ => {}
        }
    }

    fn substitute(&mut self, text: &str, language: Language, place: &Problem) -> String {
        let (mut resolved, mut copied) = (Escaper::new(language), 0);
        for found in REFERENCE.captures_iter(text) {
            let reference = found.get(0).expect("the whole match");
            resolved.push(&text[copied..reference.start()]);
            let replacement = self.replacement(&found, &resolved).unwrap_or_else(|problem| {
                self.refuse(problem, place);
                reference.as_str().to_owned()
            });
            resolved.push(&replacement);
            copied = reference.end();
        }
        resolved.text + &text[copied..]
    }

    fn replacement(&mut self, found: &Captures, before: &Escaper) -> Result<String, Problem> {
        if found.name("escaped").is_some() {
            return Ok(REFERENCE_START.to_owned());
        }
        let malformed = || Problem::new(message!("reference-malformed"), message!("write-reference"));
        let name = found.name("name").ok_or_else(malformed)?.as_str();
        let Some(value) = self.variables.get(name) else {
            let remedy = match nearest(name, self.variables.keys().map(String::as_str)) {
                Some(near) => message!("did-you-mean-variable", near, remedy = message!("define-variable", name)),
                None => message!("define-variable", name),
            };
            return Err(Problem::new(message!("not-found", kind = message!("noun-variable"), name), remedy));
        };
        let ambiguous = || Problem::new(message!("variable-not-escapable", name), message!("write-it-out"));
        let text = before.escaped(&text_of(value)).ok_or_else(ambiguous)?;
        self.inserted += text.len();
        if self.inserted > MAX_DOCUMENT_BYTES {
            return Err(Problem::new(message!("variables-too-large"), message!("split-document")));
        }
        self.resolution.used.insert(name.to_owned(), value.clone());
        Ok(text)
    }

    fn refuse(&mut self, problem: Problem, place: &Problem) {
        const MAX_PROBLEMS: usize = 50;
        let problem = Problem { message: problem.message, remedy: problem.remedy, ..place.clone() };
        let problems = &mut self.resolution.problems;
        if problems.len() < MAX_PROBLEMS && !problems.contains(&problem) {
            problems.push(problem);
        }
    }
}

pub fn has_reference(text: &str) -> bool {
    text.contains(REFERENCE_START)
}

/// A schema and all its alternatives. One that allows anything has none.
fn variants(schema: &Value) -> Vec<&Value> {
    let alternatives = ["anyOf", "oneOf"].into_iter().filter_map(|kind| schema[kind].as_array()).flatten();
    Some(schema).filter(|it| it.is_object()).into_iter().chain(alternatives.flat_map(variants)).collect()
}

/// What the option at `place` is written in.
fn language_of(schemas: &[&Value], place: &Problem) -> Language {
    /// The options of a reconciliation that a database runs.
    const QUERIES: [&str; 4] = ["realtime.query", "offline.query", "ready_when", "ready_when.query"];
    let is_sql = |schema: &Value| schema["format"] == "sql" || schema["format"] == "query";
    // A lone expression may stand for a list of them.
    if schemas.iter().any(|schema| is_sql(schema) || is_sql(&schema["items"])) {
        Language::Sql
    } else if place.option.as_deref().is_some_and(|option| QUERIES.contains(&option)) {
        Language::DatabaseSql
    } else {
        Language::Text
    }
}

/// Whether one of the schemas takes text. A list counts, since a lone name may stand for a list of names.
fn takes_text(schemas: &[&Value]) -> bool {
    let is_text = |kind: &Value| kind == "string" || kind == "array";
    schemas
        .iter()
        .any(|it| is_text(&it["type"]) || it["type"].as_array().is_some_and(|kinds| kinds.iter().any(is_text)))
}

fn number_or_boolean(text: &str) -> Option<Value> {
    serde_json::from_str(text).ok().filter(|value: &Value| value.is_number() || value.is_boolean())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::{mapping::Mapping, reconciliation::Reconciliation};

    #[test]
    fn a_value_is_escaped_in_options_that_hold_sql_and_in_no_others() {
        let variables = Variables::from([("city".to_owned(), json!("Xi'an"))]);
        let (written, escaped, plain) = ("'${var.city}'", "'Xi''an'", "'Xi'an'");
        let topology = |sql: &str, text: &str| {
            json!({"nodes": [
                {"type": "source", "pattern": text, "event_time": sql},
                {"type": "filter", "where": sql},
                {"type": "map", "set": {"city": sql}},
                {"type": "rank", "order_by": sql},
                {"type": "sql", "query": sql},
            ]})
        };
        let mapping = |sql: &str, text: &str| json!({"columns": {"city": sql}, "to": {"key": text}});
        let check =
            |sql: &str, text: &str| json!({"realtime": {"query": sql}, "offline": {"file": text}, "ready_when": sql});

        let mut documents = [topology(written, written), mapping(written, written), check(written, written)];
        resolve_topology(&mut documents[0], &variables);
        resolve::<Mapping>(&mut documents[1], &variables);
        resolve::<Reconciliation>(&mut documents[2], &variables);
        assert_eq!(documents, [topology(escaped, plain), mapping(escaped, plain), check(escaped, plain)]);
        assert_eq!(resolve_script(written, &variables).unwrap(), escaped);
    }
}
