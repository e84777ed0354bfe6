//! From a document's text to a topology, naming every problem on the way.

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use super::{MAX_NODES, Node, Operator, Settings, Topology, Wiring, is_name, schema_of};
use crate::problem::Problem;

pub const MAX_DOCUMENT_BYTES: usize = 1 << 20;

/// Reads YAML or JSON. A key given twice is a problem, since one of the two would be lost.
pub fn parse_document(text: &str) -> Result<Value, Problem> {
    if text.len() > MAX_DOCUMENT_BYTES {
        return Err(Problem::new("the document is larger than the limit of 1 MiB", "split it in several"));
    }
    let unreadable = |cause: &dyn std::fmt::Display| {
        Problem::new(format!("the document cannot be read: {cause}"), "write YAML or JSON")
    };
    let text = text.trim_start_matches('\u{feff}');
    // YAML is not quite a superset: it has no surrogate pairs and no tabs as indentation.
    let mut document: serde_norway::Value =
        serde_json::from_str(text).or_else(|_| serde_norway::from_str(text)).map_err(|cause| unreadable(&cause))?;
    document.apply_merge().map_err(|cause| unreadable(&cause))?;
    serde_json::to_value(document).map_err(|cause| unreadable(&cause))
}

/// As much of a topology as could be read, so that later checks can add their problems to these.
#[derive(Debug, Clone)]
pub struct Draft {
    pub topology: Topology,
    /// The ids of the nodes that are left out of `topology`.
    pub unreadable: Vec<String>,
    pub problems: Vec<Problem>,
}

impl Draft {
    pub fn read(document: &Value) -> Self {
        let mut problems = Vec::new();
        let mut options = document.as_object().cloned().unwrap_or_default();
        let listed = match options.shift_remove("nodes") {
            Some(Value::Array(nodes)) if (1..=MAX_NODES).contains(&nodes.len()) => nodes,
            _ => {
                let message = format!("a topology has a list of 1 to {MAX_NODES} nodes");
                problems.push(Problem::new(message, "list a source, an output, and what lies between").option("nodes"));
                Vec::new()
            }
        };
        let settings = read_settings(options, &mut problems);
        let (mut nodes, mut unreadable) = (Vec::new(), Vec::new());
        for (index, node) in listed.iter().enumerate() {
            let id = node["id"].as_str().map_or_else(|| format!("#{}", index + 1), str::to_owned);
            let mut found = Vec::new();
            match read_node(node, &mut found) {
                Some(node) => nodes.push(node),
                None => unreadable.push(id.clone()),
            }
            problems.extend(found.into_iter().map(|problem| problem.node(&id)));
        }
        Self { topology: Topology { settings, nodes }, unreadable, problems }
    }
}

impl From<Topology> for Draft {
    fn from(topology: Topology) -> Self {
        Self { topology, unreadable: Vec::new(), problems: Vec::new() }
    }
}

impl Topology {
    /// Reads a document's options. Whether its nodes fit together is for an engine's `validate` to say.
    pub fn read(document: &Value) -> Result<Self, Vec<Problem>> {
        let draft = Draft::read(document);
        if draft.problems.is_empty() { Ok(draft.topology) } else { Err(draft.problems) }
    }
}

fn read_settings(mut options: Map<String, Value>, problems: &mut Vec<Problem>) -> Settings {
    let remedy = "use up to 100 lower-case letters, digits, `_` and `-`, beginning with a letter or digit";
    if !options.get("name").and_then(Value::as_str).is_some_and(is_name) {
        problems.push(Problem::new("the topology needs a valid name", remedy).option("name"));
        options.insert("name".to_owned(), json!("unnamed"));
    }
    let settings: Settings = read_options(options, problems).expect("only the name is required");
    if !is_name(&settings.project) {
        problems.push(Problem::new(format!("`{}` is not a valid name", settings.project), remedy).option("project"));
    }
    settings
}

fn read_node(node: &Value, problems: &mut Vec<Problem>) -> Option<Node> {
    let mut options = node.as_object().cloned().unwrap_or_default();
    let kind = options.shift_remove("type");
    let shared = schema_of::<Wiring>();
    let (wiring, options) =
        options.into_iter().partition(|(name, _)| shared.as_value()["properties"].get(name).is_some());
    let wiring = read_options(wiring, problems);
    let operator = Operator::read(kind.as_ref().and_then(Value::as_str).unwrap_or_default(), options, problems);
    Some(Node { wiring: wiring?, operator: operator? })
}

/// Reads a struct of options. Serde stops at the first fault, so each faulty option is reported and
/// taken out until the rest can be read.
pub fn read_options<T: DeserializeOwned + JsonSchema>(
    mut options: Map<String, Value>,
    problems: &mut Vec<Problem>,
) -> Option<T> {
    let schema = schema_of::<T>().to_value();
    let known = schema["properties"].as_object()?;
    let help = |name: &str| {
        format!("`{name}` is: {}", known[name]["description"].as_str().unwrap_or("described in the reference"))
    };
    options.retain(|name, value| {
        if !known.contains_key(name) {
            problems.push(Problem::unknown("option", name, known.keys().map(String::as_str)).option(name));
        }
        known.contains_key(name) && !value.is_null()
    });
    for name in schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str) {
        if !options.contains_key(name) {
            problems.push(Problem::new("this option is required", help(name)).option(name));
        }
    }
    loop {
        let fault = match serde_path_to_error::deserialize(Value::Object(options.clone())) {
            Ok(read) => return Some(read),
            Err(fault) => fault,
        };
        let mut path = fault.path().iter().map(ToString::to_string);
        let name = path.next()?;
        problems.push(Problem::new(fault.inner().to_string(), help(&name)).option(fault.path().to_string()));
        let entry = path.next().and_then(|entry| options.get_mut(&name)?.as_object_mut()?.shift_remove(&entry));
        if entry.is_none() {
            options.shift_remove(&name)?;
        }
    }
}
