//! A topology's own functions.

use serde_json::{Value, json};
use weir_engine::Embedded;
use weir_model::{
    engine::{Engine, StateCompatibility},
    topology::Draft,
};

use crate::host::{Host, Log, topology};

fn document(function: Value, node: Value) -> Value {
    let source = json!({"id": "in", "type": "source", "stream": "s", "fields": {"x": function["args"]["x"]}});
    let output = json!({"id": "out", "type": "output", "input": "it", "stream": "r"});
    json!({"name": "t", "timezone": "Asia/Shanghai", "functions": {"f": function}, "nodes": [source, node, output]})
}

fn calling(sql: &str) -> Value {
    json!({"id": "it", "type": "map", "input": "in", "set": {"x": sql}})
}

/// The JSON of each result, and then why each other row was set aside. `signature` is `argument -> result`.
fn outcomes(signature: &str, js: &str, values: &[&str]) -> Vec<String> {
    let (argument, returns) = signature.split_once(" -> ").unwrap();
    let (bigint, argument) = (argument == "bigint", argument.replace("bigint", "int"));
    let function = json!({"args": {"x": argument}, "returns": returns, "js": js, "bigint": bigint});
    let rows: Vec<String> = values.iter().map(|value| format!("{{\"x\":{value}}}")).collect();
    let mut host = Host::reading(&document(function, calling("F(x)")).to_string(), &Log::ended(&[rows]));
    host.finish();
    let results =
        host.messages("out").into_iter().filter_map(|(_, row)| row).map(|row| row[5..row.len() - 1].to_owned());
    results
        .chain(host.letters().into_iter().map(|letter| letter.message.to_string().replace("F(\"x\"): ", "")))
        .collect()
}

#[test]
fn values_of_every_type_cross_unchanged() {
    for (kind, value) in [
        ("string", r#""杭州\n😀""#),
        ("string", "null"),
        ("int", "-9007199254740991"),
        ("float", "0.1"),
        ("decimal(10,2)", "19.90"),
        ("bool", "false"),
        ("date", r#""1969-12-31""#),
        ("timestamp", r#""2024-03-05T02:09:10.250+08:00""#),
        ("json", r#"{"constructor":[1.5,"a",null,true]}"#),
        ("array<row<at timestamp, n int>>", r#"[{"at":"2024-03-05T02:09:10+08:00","n":1},null]"#),
        ("map<decimal(4,2)>", r#"{"a":0.10}"#),
    ] {
        assert_eq!(outcomes(&format!("{kind} -> {kind}"), "return x", &[value]), [value]);
    }
    assert_eq!(outcomes("bigint -> int", "return x + 1n", &["9007199254740993"]), ["9007199254740994"]);
    assert_eq!(outcomes("bigint -> array<int>", "return [x]", &["9007199254740993"]), ["[9007199254740993]"]);
}

#[test]
fn the_language_is_there() {
    let fibonacci = "const f = (n) => (n < 2 ? n : f(n - 1) + f(n - 2)); return f(x)";
    for (signature, js, value, result) in [
        ("int -> int", fibonacci, "20", "6765"),
        ("int -> int", "const depth = (n) => (n ? depth(n - 1) + 1 : 0); return depth(x)", "30", "30"),
        ("string -> array<string>", r"return [...new Set(x.match(/\d+/g))].sort()", r#""7 a 10 7""#, r#"["10","7"]"#),
        ("string -> int", "return JSON.parse(decodeURIComponent(x)).a", r#""%7B%22a%22:1%7D""#, "1"),
        ("timestamp -> date", "return new Date(x.getTime() + 864e5)", r#""2024-03-05 02:00""#, r#""2024-03-06""#),
        ("int -> int", "if (x > 1) return x // else nothing", "1", "null"),
        ("float -> decimal(4,2)", "return x", "1.005", "1.01"),
    ] {
        assert_eq!(outcomes(signature, js, &[value]), [result], "{js}");
    }
}

#[test]
fn a_row_that_fails_is_set_aside_and_the_next_is_computed() {
    for (js, cause) in [
        ("\nthrow new RangeError('odd')", "RangeError: odd, in line 2"),
        ("throw 'odd'", "it threw odd"),
        ("null.length", "TypeError"),
        ("for (;;) try { for (;;); } catch {}", "a million steps"),
        ("/^(a+)+$/.test('a'.repeat(50) + 'b')", "a million steps"),
        ("const all = []; for (;;) all.push(new ArrayBuffer(1 << 20))", "32 MiB"),
        ("const again = () => again() + 1; again()", "stack"),
        ("Date.now()", "no clock"),
        ("new Date()", "no clock"),
        ("new (new Date(0).constructor)()", "no clock"),
        ("performance.now()", "not defined"),
        ("new Date(0).getHours()", "no zone"),
        ("new Date('2024-03-05 10:00')", "no zone"),
        ("Math.random()", "no randomness"),
        ("require('fs')", "not defined"),
        ("return 1.5", "does not fit the type int"),
        ("return 2 ** 53 + 1", "may have been rounded"),
        ("return 2n ** 64n", "does not fit the type int"),
        ("return 0 / 0", "NaN"),
        ("return {}", "an object"),
    ] {
        let found = outcomes("int -> int", &format!("if (x === 1) {{ {js} }} return x"), &["1", "2"]);
        assert!(matches!(&found[..], [next, failure] if next == "2" && failure.contains(cause)), "{js}: {found:?}");
    }
    for (signature, value) in [("int -> int", "9007199254740993"), ("json -> json", "[9007199254740993]")] {
        assert!(outcomes(signature, "return x", &[value])[0].contains("`bigint: true`"));
    }
    assert!(outcomes("decimal(20,2) -> string", "return x", &["123456789012345678.91"])[0].contains("as a string"));
}

#[test]
fn nothing_is_remembered_between_rows() {
    for place in [
        "globalThis",
        "Math",
        "Object.prototype",
        "Date.now",
        "Error",
        "Object.getPrototypeOf(globalThis)",
        "Object.getPrototypeOf([].values())",
        "Object.getPrototypeOf(function* () {}).prototype",
        "Object.getPrototypeOf(Uint8Array)",
        "((strings) => strings)`a`",
    ] {
        let js = format!("const it = {place}, seen = it.seen ?? 0; try {{ it.seen = x }} catch {{}} return seen");
        assert_eq!(outcomes("int -> int", &js, &["1", "2", "3"]), ["0"; 3], "{place}");
    }
}

#[test]
fn a_function_that_cannot_work_is_refused() {
    let function = |js: &str| json!({"args": {"x": "float"}, "returns": "int", "js": js});
    let renamed = |name: &str| document(function("return 1"), calling("x")).to_string().replace("\"f\":", name);
    for (document, words) in [
        (document(function("\nreturn x +* 1"), calling("f(x)")).to_string(), "`functions.f`: SyntaxError"),
        (
            document(function("}, ((n) => function () { return n++ })(0), function () {"), calling("x")).to_string(),
            "braces",
        ),
        (document(function("return 1"), calling("f(x, x)")).to_string(), "write f(x: float)"),
        (document(function("return 1"), calling("f(x > 1)")).to_string(), "needs float"),
        (document(function("return 1"), calling("ff(x)")).to_string(), "did you mean `f`"),
        (renamed("\"Upper\":"), "a function `upper` already"),
        (renamed("\"a-b\":"), "not a name"),
    ] {
        let problems = Embedded::new().validate(&Draft::read(&document.parse().unwrap())).problems;
        assert!(matches!(&problems[..], [one] if one.to_string().contains(words)), "{words}: {problems:?}");
    }
}

#[test]
fn state_is_kept_for_as_long_as_the_functions_text_is() {
    let function = json!({"args": {"x": "int"}, "returns": "int", "js": "return x % 2"});
    let query =
        json!({"id": "it", "type": "sql", "query": "select f(x) as odd, sum(f(x + 1)) as n from \"in\" group by f(x)"});
    let (text, log) =
        (document(function, query).to_string(), Log::ended(&[[1, 2, 4].map(|x| json!({"x": x})).to_vec()]));
    let mut host = Host::reading(&text, &log);
    host.finish();
    assert_eq!(host.table("out", &["odd", "n"]), ["0 2", "1 0"]);
    let checkpoint = host.disk.0.lock().checkpoint.clone().unwrap();
    let compatibility = |text: String| {
        let plan = Embedded::new().state_plan(&topology(&text), &checkpoint).unwrap();
        plan.into_iter().find(|state| state.node == "it").unwrap().compatibility
    };
    assert_eq!(compatibility(text.replace("f(", "parity(").replace("\"f\":", "\"parity\":")), StateCompatibility::Kept);
    assert_eq!(compatibility(text.replace("% 2", "% 3")), StateCompatibility::Changed);
}
