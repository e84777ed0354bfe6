//! Generates `docs/functions.md` from the table of functions, and runs its examples.

use weir_expr::{FAMILIES, Scalar};

use crate::{expressions::evaluate, reference::assert_current};

const INTRODUCTION: &str = r#"# Functions

<!-- Generated from the table of functions: WEIR_UPDATE_DOCS=1 cargo test -p weir-engine reference -->

Every function and operator of an [expression](topologies.md#expressions). You can use them wherever a node takes one, and
in a query. Here two of them take an address apart.

`hosts.yaml`:

```yaml
name: hosts
nodes:
  - {id: views, type: source, stream: views, fields: {url: string}}
  - {id: parts, type: sql, query: "select parse_url(url, 'HOST') as host, starts_with(url, 'https') as secure from views"}
  - {id: out, type: output, input: parts, stream: hosts}
```

```console
$ echo '{"url": "https://shop.example/cart"}' > views.jsonl
$ weir run hosts.yaml --input views=views.jsonl
{"host":"shop.example","secure":true}
```

Each function below has an example, whose times are in Asia/Shanghai.

A null argument gives null, unless the function says otherwise. Where MySQL gives null for a bad argument, Weir sets the
row aside as `error`.

| in a signature | means |
|---|---|
| `x?`, `x...` | it may be left out; there may be several |
| `string` | any value but a nested one, as its text |
| `number`, `float` | an int, a decimal or a float |
| `time`, `date`, `timestamp` | a date, a timestamp, or text that is one. A date is the midnight that begins it |
| `array`, `map` | one with parts of any type |
| `word` | constant text |
"#;

fn row(scalar: &Scalar) -> String {
    let aliases: String = scalar.aliases.iter().map(|alias| format!("<br>also `{alias}`")).collect();
    let mysql = scalar.mysql.map(|difference| format!("<br>**In MySQL:** {difference}")).unwrap_or_default();
    let (sql, value) = scalar.example;
    let cells = [
        format!("`{}`{aliases}", scalar.syntax.unwrap_or(scalar.signature)),
        format!("{}{mysql}", scalar.about),
        format!("`{sql}` is `{value}`"),
    ];
    format!("| {} |\n", cells.map(|cell| cell.replace('|', "\\|")).join(" | "))
}

#[test]
fn the_function_reference_is_up_to_date() {
    let mut page = INTRODUCTION.to_owned();
    for family in FAMILIES.iter() {
        page += &format!("\n## {}\n\n| function | gives | example |\n|---|---|---|\n", family.title);
        page.extend(family.functions.iter().map(row));
    }
    assert_current("docs/functions.md", &page);
}

#[test]
fn every_example_gives_its_value() {
    let examples = FAMILIES.iter().flat_map(|family| &family.functions).map(|scalar| scalar.example);
    let value_of = |sql| evaluate(sql).map(|typed| typed.split_once(' ').unwrap().1.to_owned());
    let wrong: Vec<_> = examples
        .map(|(sql, value)| (sql, value, value_of(sql)))
        .filter(|(_, value, got)| got.as_deref() != Ok(*value))
        .collect();
    assert!(wrong.is_empty(), "{wrong:#?}");
}
