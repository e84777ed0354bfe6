//! Flink's functions that build JSON, spelled out as text that is joined. Each takes what its call has in brackets.

use super::tokens::{Item, list, skip, sql};

/// `json_object`. Flink sorts the members by their keys.
pub fn object(inside: &[Item]) -> String {
    let (pairs, keeps_nulls) = on_null(inside, true);
    let members: Option<Vec<_>> = list(pairs).into_iter().map(|pair| member(pair, keeps_nulls)).collect();
    let Some(mut members) = members else { return format!("json_object({})", sql(inside)) };
    members.sort_by_key(|(key, _)| key[0].string());
    enclosed("{}", members.into_iter().map(|(_, member)| member))
}

/// `json_array`.
pub fn array(inside: &[Item]) -> String {
    let (values, keeps_nulls) = on_null(inside, false);
    enclosed("[]", list(values).into_iter().map(|value| as_json(value, keeps_nulls)))
}

/// `json_arrayagg`. `over` adds the call's `filter` and `over` to an aggregate.
pub fn array_aggregate(inside: &[Item], over: impl Fn(String) -> String) -> String {
    let (value, keeps_nulls) = on_null(inside, false);
    format!("('[' || coalesce({}, '') || ']')", over(format!("string_agg({}, ',')", as_json(value, keeps_nulls))))
}

/// `json_objectagg`, with `over` as for [`array_aggregate`].
pub fn object_aggregate(inside: &[Item], over: impl Fn(String) -> String) -> Option<String> {
    let (pair, keeps_nulls) = on_null(inside, true);
    let (key, member) = member(pair, keeps_nulls)?;
    let members = over(format!("string_agg({member}, ',' order by {})", sql(key)));
    Some(format!("('{{' || coalesce({members}, '') || '}}')"))
}

/// What is before `null on null` or `absent on null`, and whether nulls are kept.
fn on_null(inside: &[Item], usual: bool) -> (&[Item], bool) {
    match inside {
        [before @ .., choice, on, null] if on.is("on") && null.is("null") => (before, choice.is("null")),
        _ => (inside, usual),
    }
}

/// A value as JSON text. The result of a call that makes JSON goes in as it is, and is not quoted again.
fn as_json(value: &[Item], keeps_nulls: bool) -> String {
    let is_json = matches!(value, [call] if call.was("json json_object json_array"));
    let text = if is_json { sql(value) } else { format!("json_string({})", sql(value)) };
    if keeps_nulls { format!("coalesce({text}, 'null')") } else { text }
}

/// `key k value v`: the key, and the member's text.
fn member(mut pair: &[Item], keeps_nulls: bool) -> Option<(&[Item], String)> {
    skip(&mut pair, "key");
    let at = pair.iter().skip(1).position(|item| item.is("value :"))? + 1;
    Some((
        &pair[..at],
        format!("json_string({}) || ':' || {}", sql(&pair[..at]), as_json(&pair[at + 1..], keeps_nulls)),
    ))
}

/// The parts that are not null, with commas between them and these brackets around.
fn enclosed(brackets: &str, parts: impl Iterator<Item = String>) -> String {
    let parts: Vec<String> = parts.chain(["null".to_owned()]).collect();
    format!("('{}' || concat_ws(',', {}) || '{}')", &brackets[..1], parts.join(", "), &brackets[1..])
}
