//! Functions on JSON, in a `json` column or in text. Values are found in place, and numbers keep their digits.

use std::borrow::Cow;

use jiter::Jiter;
use weir_columns::Cell;
use weir_model::{message::message, problem::Problem, time::Tz, value::Type};

use super::{Scalar, casts, function, operator, word};
use crate::{
    Tree, cast,
    eval::{Compiled, Out, Outcome, Row, by_row, by_row_with_nulls},
    quoted,
};

const MAX_STEPS: usize = 32;

pub fn all() -> Vec<Scalar> {
    vec![
        at_path(
            function(
                "json_value(json: string, path: string) -> string",
                "The text, number or bool at a path such as `$.a[0]` or `$['a b']`; else null. \
                 It takes `returning int` and `default 0 on empty`.",
            ),
            |found, out| out.put(found.filter(|json| !is_container(json)).and_then(scalar).as_deref()),
        )
        .example(r#"json_value('{"a": [5, 6]}', '$.a[1]')"#, "6"),
        at_path(
            function(
                "get_json_object(json: string, path: string) -> string",
                "The same, but an object or array is its JSON. Also `json ->> path`.",
            ),
            |found, out| out.put(found.and_then(scalar).as_deref()),
        )
        .example(r#"get_json_object('{"a": [5]}', '$.a')"#, "[5]"),
        at_path(
            function("json_extract(json: string, path: string) -> json", "The JSON at a path. Also `json -> path`."),
            |found, out| out.put(found),
        )
        .example(r#"json_extract('{"a": "x"}', '$.a')"#, r#""x""#),
        at_paths(function(
            "json_query(json: string, path: string) -> json",
            "The object or array at a path; else null. A path with `[*]` gives an array of all that it finds.",
        ))
        .example(r#"json_query('{"a": [5]}', '$.a')"#, "[5]"),
        at_path(
            function(
                "json_exists(json: string, path: string) -> bool",
                "Whether something other than null is at a path.",
            ),
            |found, out| out.put(found.is_some_and(|json| json != "null")),
        )
        .example(r#"json_exists('{"a": 1}', '$.b')"#, "false"),
        function("json_length(json: string) -> int", "The number of its elements or keys; 1 for any other JSON.")
            .example("json_length('[1, [2, 3]]')", "2")
            .rows(|row, out| {
                let (json, mut count) = (row.text(0).trim_ascii(), 0);
                let is_read = members(json, &mut |_, _| count += 1).is_some();
                out.put(is_read.then_some(if is_container(json) { count } else { 1 }))
            }),
        operator(
            "s is [not] json [object | array | scalar]",
            "is json(s: string, shape: word) -> bool",
            "Whether it is such JSON; false for null.",
        )
        .example("'[1' is json", "false")
        .kernel(|operands, _, _| {
            let shape = word(operands, 1).to_owned();
            Ok(by_row_with_nulls(move |row, out| {
                let json = row.text(0).trim_ascii();
                let has_shape = match shape.as_str() {
                    "object" => json.starts_with('{'),
                    "array" => json.starts_with('['),
                    "scalar" => !is_container(json),
                    _ => true,
                };
                out.put(!row.is_null(0) && has_shape && is_valid(json))
            }))
        }),
        function("json_valid(s: string) -> bool", "Whether it is JSON.")
            .example("json_valid('{}')", "true")
            .rows(|row, out| out.put(is_valid(row.text(0)))),
        function("json(s: string) -> json", "`cast(s as json)`.")
            .example("json_array(json('[1]'), '[1]')", r#"[[1],"[1]"]"#)
            .rule(|mut operands, zone| cast(operands.remove(0), Type::Json, zone)),
        function("json_string(x: any) -> string", "The value as JSON text.")
            .alias(&["json_quote", "to_json"])
            .example(r#"json_string('a"b')"#, r#""a\"b""#)
            .kernel(|_, _, setup| {
                let zone = setup.zone;
                Ok(by_row(move |row, out| write_value(row, 0, zone, out)))
            }),
        function("json_unquote(s: string) -> string", "The text in a JSON string; any other text as it is.")
            .example(r#"json_unquote('"a\u0062"')"#, "ab")
            .rows(|row, out| {
                let text = row.text(0);
                let inside = (text.starts_with('"') && is_valid(text)).then(|| scalar(text)).flatten();
                out.put(inside.as_deref().unwrap_or(text))
            }),
        function("json_array(x?...: any) -> json", "An array of the values.")
            .example("json_array(1, 'a', null)", r#"[1,"a",null]"#)
            .kernel(|_, _, setup| {
                let zone = setup.zone;
                Ok(by_row_with_nulls(move |row, out| compose(row, ["[", ",", "]"], zone, out)))
            }),
        function(
            "json_object(key_and_value?...: any) -> json",
            "An object of keys and values. Also `json_object(key 'a' value 1)`.",
        )
        .example("json_object('a', 1, 'b', true)", r#"{"a":1,"b":true}"#)
        .rule(|operands, zone| {
            if operands.len() % 2 == 1 {
                return Err(Problem::new(message!("json-object-key-without-value"), message!("write-json-object")));
            }
            let typed = |(at, operand)| if at % 2 == 0 { cast(operand, Type::String, zone) } else { Ok(operand) };
            let operands = operands.into_iter().enumerate().map(typed).collect::<Result<_, _>>()?;
            Ok(Tree::typed_call("json_object", operands, Type::Json))
        })
        .kernel(|_, _, setup| {
            let zone = setup.zone;
            Ok(by_row_with_nulls(move |row, out| match (0..row.count()).step_by(2).any(|at| row.is_null(at)) {
                true => Err(message!("key-is-null")),
                false => compose(row, ["{", ":", "}"], zone, out),
            }))
        }),
    ]
}

pub fn is_valid(text: &str) -> bool {
    let mut reader = Jiter::new(text.as_bytes());
    reader.next_skip().and_then(|()| reader.finish()).is_ok()
}

fn is_container(json: &str) -> bool {
    json.starts_with(['{', '['])
}

/// The text inside a string, nothing for null, and any other value as it is written.
pub fn scalar(json: &str) -> Option<Cow<'_, str>> {
    match json.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
        Some(inside) if !inside.contains('\\') => Some(inside.into()),
        Some(_) => serde_json::from_str::<String>(json).ok().map(Cow::from),
        None => (json != "null").then_some(json.into()),
    }
}

/// Puts an operand as JSON.
pub fn write_value(row: &Row<'_>, at: usize, zone: Tz, out: &mut Out) -> Outcome {
    match (row.cell(at), row.kind(at)) {
        (Cell::Null, _) => out.put("null"),
        (_, Type::String) => {
            out.expect(row.text(at).len()).and_then(|()| out.put(serde_json::to_string(row.text(at)).ok()))
        }
        (cell, kind @ (Type::Date | Type::Timestamp)) => {
            out.put('"')?;
            casts::write(cell, kind, zone, out)?;
            out.put('"')
        }
        (cell, kind) => casts::write(cell, kind, zone, out),
    }
}

/// Puts all operands as a JSON array or object. `inner` stands before every second operand,
/// and a comma before the others.
fn compose(row: &Row<'_>, [open, inner, close]: [&str; 3], zone: Tz, out: &mut Out) -> Outcome {
    out.put(open)?;
    for at in 0..row.count() {
        out.put([",", inner].get(at % 2).copied().filter(|_| at > 0))?;
        write_value(row, at, zone, out)?;
    }
    out.put(close)
}

#[derive(Clone, PartialEq)]
enum Step<'a> {
    Key(Cow<'a, str>),
    Index(usize),
}

/// A function of what its second operand, a path, finds in its first.
fn at_path(scalar: Scalar, put: fn(Option<&str>, &mut Out) -> Outcome) -> Scalar {
    scalar.kernel(move |operands, _, setup| {
        let mut path = Compiled::new(operands, 1, setup, |text, _| steps(text).ok_or_else(|| no_path(text)))?;
        Ok(by_row(move |row, out| {
            let found = find(row.text(0).trim_ascii(), path.get(row, out)?);
            put(found, out)
        }))
    })
}

/// The kernel of `json_query`. Its path is kept as the parts between its wildcards.
fn at_paths(scalar: Scalar) -> Scalar {
    scalar.kernel(|operands, _, setup| {
        let mut path = Compiled::new(operands, 1, setup, |text, _| {
            let (first, later) = text.split_once("[*]").map_or((text, None), |(first, later)| (first, Some(later)));
            let later = later.into_iter().flat_map(|later| later.split("[*]")).map(|part| steps(&format!("${part}")));
            let parts = steps(first).zip(later.collect::<Option<Vec<_>>>());
            parts.filter(|(_, later)| later.len() < MAX_STEPS).ok_or_else(|| no_path(text))
        })?;
        Ok(by_row(move |row, out| {
            let (first, later) = path.get(row, out)?;
            match find(row.text(0).trim_ascii(), first) {
                Some(json) if !later.is_empty() => {
                    let found = later.iter().fold(vec![json], |found, steps| in_each_member(&found, steps));
                    out.put(format!("[{}]", found.join(",")))
                }
                found => out.put(found.filter(|json| is_container(json))),
            }
        }))
    })
}

/// What these steps find in each element or entry of the containers.
fn in_each_member<'a>(containers: &[&'a str], steps: &[Step<'_>]) -> Vec<&'a str> {
    let mut found = Vec::new();
    containers.iter().for_each(|json| _ = members(json, &mut |_, member| found.extend(find(member, steps))));
    found
}

fn no_path(text: &str) -> Problem {
    Problem::new(message!("json-path-invalid", text = quoted(text)), message!("write-json-path", limit = MAX_STEPS))
}

fn steps(path: &str) -> Option<Vec<Step<'static>>> {
    let path = path.trim();
    let mut rest =
        path.strip_prefix("lax ").or(path.strip_prefix("strict ")).unwrap_or(path).trim_start().strip_prefix('$')?;
    let mut steps = Vec::new();
    while !rest.is_empty() && steps.len() < MAX_STEPS {
        let between = |open: &str, close: &str| rest.strip_prefix(open)?.split_once(close);
        let key = |(key, rest): (&str, _)| (Step::Key(key.to_owned().into()), rest);
        let bare = || {
            let name = rest.strip_prefix('.')?;
            Some(name.split_at(name.find(['.', '[']).unwrap_or(name.len()))).filter(|(key, _)| !["", "*"].contains(key))
        };
        let named = between("['", "']").or(between("[\"", "\"]")).or(between(".\"", "\"")).or_else(bare).map(key);
        let (step, after) = named.or_else(|| {
            between("[", "]").and_then(|(index, rest)| Some((Step::Index(index.trim().parse().ok()?), rest)))
        })?;
        steps.push(step);
        rest = after;
    }
    rest.is_empty().then_some(steps)
}

/// The JSON at a path. If an object has a key twice, the last one counts.
fn find<'a>(json: &'a str, steps: &[Step<'_>]) -> Option<&'a str> {
    if steps.is_empty() {
        return is_valid(json).then_some(json);
    }
    steps.iter().try_fold(json, |json, wanted| {
        let mut found = None;
        members(json, &mut |step, value| found = if step == wanted { Some(value) } else { found })?;
        found
    })
}

/// Shows `visit` each element or entry. `None` if the text is not JSON.
fn members<'a>(json: &'a str, visit: &mut dyn FnMut(&Step<'_>, &'a str)) -> Option<()> {
    let mut reader = Jiter::new(json.as_bytes());
    let skip = |reader: &mut Jiter<'_>| {
        let start = reader.peek().ok().map(|_| reader.current_index())?;
        reader.next_skip().ok().map(|()| &json[start..reader.current_index()])
    };
    if json.starts_with('{') {
        let mut key = String::new();
        let mut has_key = reader.next_object().ok()?.map(|first| first.clone_into(&mut key)).is_some();
        while has_key {
            visit(&Step::Key(key.as_str().into()), skip(&mut reader)?);
            has_key = reader.next_key().ok()?.map(|next| next.clone_into(&mut key)).is_some();
        }
    } else if json.starts_with('[') {
        let (mut index, mut next) = (0, reader.next_array().ok()?);
        while next.is_some() {
            visit(&Step::Index(index), skip(&mut reader)?);
            (index, next) = (index + 1, reader.array_step().ok()?);
        }
    } else {
        skip(&mut reader)?;
    }
    reader.finish().ok()
}
