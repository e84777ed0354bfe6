//! Arrays, maps and rows, from a record to an output and a store.

use weir_engine::Embedded;
use weir_model::{
    engine::Toolkit,
    time::Tz,
    value::{Column, Value},
};

use crate::{
    host::{Host, Log},
    input::read,
};

#[test]
fn each_part_is_converted_as_a_field_is() {
    for (kind, json, expected) in [
        ("'array<int>'", r#"[1, "2", 3.0, null, ""]"#, "[1,2,3,null,null]"),
        ("'array<string>'", r#""[7, \"\\u4e0a\", {\"a\": 1}]""#, r#"["7","上","{\"a\": 1}"]"#),
        ("'map<decimal(5,2)>'", r#"{"b": 1, "\u0061": "2.5", "b": 3}"#, r#"{"a":2.50,"b":3.00}"#),
        ("'map<json>'", r#"{"a": "x", "b": [1, 2]}"#, r#"{"a":"x","b":[1, 2]}"#),
        ("'map<int>'", "[]", "{}"),
        (
            "'row<b bool, a array<date>, c int>'",
            r#"{"a": ["2024/3/5"], "x": 1, "b": 1}"#,
            r#"{"b":true,"a":["2024-03-05"],"c":null}"#,
        ),
        (
            "{type: 'array<row<at timestamp>>', format: epoch_s}",
            r#"[{"at": 60}, null]"#,
            r#"[{"at":"1970-01-01T00:01:00Z"},null]"#,
        ),
        ("'array<int>'", r#""""#, "null"),
    ] {
        let rows = read(&format!("fields: {{v: {kind}}}"), format!(r#"{{"v": {json}}}"#));
        assert_eq!(rows.unwrap(), [format!(r#"{{"v":{expected}}}"#)]);
    }
    let csv = read("format: csv, fields: {v: 'array<row<n int>>'}", "v\n\"[{\"\"n\"\": 1.5}]\"\n{}\n[1\n\"[{},{}]\"");
    assert_eq!(
        csv.unwrap(),
        [
            r#"{"v":[{"n":null},{"n":null}]}"#,
            "2: field `v`: in element 1: in `n`: `1.5` does not fit the type int without loss",
            "3: field `v`: `{}` is not a JSON array",
            "4: field `v`: `[1` is not JSON",
        ]
    );
}

#[test]
fn equal_values_are_one_key_across_partitions_and_restarts() {
    let yaml = "timezone: Asia/Shanghai\nnodes:
      - {id: in, type: source, stream: s, fields: {k: 'map<timestamp>', t: timestamp}, event_time: t}
      - {id: w, type: window, input: in, key: [k], length: 1d, aggregates: {n: count(*)}}
      - {id: m, type: map, input: w, keep: [k, n]}
      - {id: out, type: output, input: m, stream: r}";
    let records = |key: &str| vec![format!(r#"{{"t": "2020-01-01", "k": {key}}}"#); 50];
    let log = Log::ended(&[
        records(r#"{"a": "2020-01-01T00:00:00Z", "b": null}"#),
        records(r#"{"b": "", "a": "2020-01-01 08:00"}"#),
    ]);
    let mut host = Host::reading(yaml, &log);
    host.batch_size = 3;
    host.finish_through_crashes(3, 40);
    assert_eq!(host.texts("out"), [r#"{"k":{"a":"2020-01-01T08:00:00+08:00","b":null},"n":100}"#]);
}

#[test]
fn a_mapping_takes_a_nested_value_as_json() {
    let input = [Column { name: "v".to_owned(), kind: "row<a array<int>>".parse().unwrap() }];
    let mut projection = Embedded.projection(&input, &[("c".to_owned(), "v".to_owned())], Tz::UTC).unwrap();
    assert_eq!(projection.types(), [input[0].kind]);
    assert_eq!(projection.apply(&[br#"{"v": {"a": [1]}}"#]), [Ok(vec![Value::Json(r#"{"a":[1]}"#.to_owned())])]);
}
