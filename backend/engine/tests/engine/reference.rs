//! Generates `docs/nodes.md` from the option structs. `WEIR_UPDATE_DOCS=1` writes it.

use serde_json::Value;
use weir_model::topology::{Operator, Settings, Wiring, schema_of};

const INTRODUCTION: &str = r#"# Node reference

<!-- Generated from the option structs: WEIR_UPDATE_DOCS=1 cargo test -p weir-engine reference -->

Every option of a topology and of its nodes. [Topologies](topologies.md) explains how they work together. In this one,
`name` is an option of the [topology](#topology), `id` and `input` are those of [every node](#every-node), and `where` is
the [filter's](#filter) own.

`large.yaml`:

```yaml
name: large
nodes:
  - {id: orders, type: source, stream: orders, fields: {amount: int}}
  - {id: large, type: filter, input: orders, where: amount > 100}
  - {id: out, type: output, input: large, stream: large-orders}
```

```console
$ printf '{"amount": 20}\n{"amount": 500}\n' > orders.jsonl
$ weir run large.yaml --input orders=orders.jsonl
{"amount":500}
```
"#;

fn one_line(text: &Value) -> String {
    text.as_str().unwrap_or_default().replace('\n', " ").replace('|', "\\|")
}

/// The words that an option may be, each with its meaning.
fn choices(schema: &Value) -> String {
    let variants = ["oneOf", "anyOf"].iter().filter_map(|list| schema[list].as_array()).flatten();
    let describe = |variant: &Value| match (variant["const"].as_str(), variant["required"][0].as_str()) {
        (Some(word), _) => format!(
            "<br>`{word}`{}",
            variant["description"].as_str().map(|text| format!(": {text}")).unwrap_or_default()
        ),
        (_, Some(key)) if variant["description"].is_string() => {
            format!("<br>`{{{key}: ...}}`: {}", one_line(&variant["description"]))
        }
        _ => choices(variant),
    };
    let words =
        schema["enum"].as_array().into_iter().flatten().filter_map(Value::as_str).map(|word| format!("<br>`{word}`"));
    variants.map(describe).chain(words).collect()
}

fn rows(schema: &Value, prefix: &str) -> String {
    let row = |(name, option): (&String, &Value)| {
        let default = match &option["default"] {
            _ if schema["required"].as_array().is_some_and(|required| required.contains(&name.as_str().into())) => {
                "required".to_owned()
            }
            Value::String(text) => format!("`{text}`"),
            Value::Number(number) => format!("`{number}`"),
            _ => String::new(),
        };
        format!(
            "| `{prefix}{name}` | {default} | {}{} |\n{}",
            one_line(&option["description"]),
            choices(option),
            rows(option, &format!("{name}."))
        )
    };
    schema["properties"].as_object().into_iter().flatten().map(row).collect()
}

#[test]
fn the_node_reference_is_up_to_date() {
    let mut page = INTRODUCTION.to_owned();
    for (name, schema) in [
        ("Topology", schema_of::<Settings>()),
        ("Test", schema_of::<weir_model::topology::Test>()),
        ("Every node", schema_of::<Wiring>()),
    ]
    .into_iter()
    .chain(Operator::schemas())
    {
        let schema = schema.to_value();
        page += &format!(
            "\n## {name}\n\n{}\n\n| option | default | meaning |\n|---|---|---|\n{}",
            one_line(&schema["description"]),
            rows(&schema, "")
        );
    }
    assert_current("docs/nodes.md", &page);
}

pub fn assert_current(file: &str, page: &str) {
    let path = &format!("{}/../../{file}", env!("CARGO_MANIFEST_DIR"));
    if std::env::var_os("WEIR_UPDATE_DOCS").is_some() {
        std::fs::write(path, page).unwrap();
    }
    assert!(
        std::fs::read_to_string(path).unwrap() == page,
        "{file} is out of date; run this test with WEIR_UPDATE_DOCS=1"
    );
}
