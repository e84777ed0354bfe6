//! Spells out what a call means on Flink, wherever Weir's function of that name means something else.

use serde_json::{Map, json};
use weir_model::{
    message::{Message, message},
    problem::Problem,
    value::Type,
};

use super::{
    Script, json_forms,
    table::kind_of,
    tokens::{Item, at_line, begins, find, list, sql},
    types::WHOLE_SECONDS,
};

/// A function, its number of arguments, and what it stands for. `#1` is the first argument.
const FORMS: [(&str, usize, &str); 20] = [
    ("log", 1, "ln(#1)"),
    ("chr", 1, "case when #1 < 0 then '' else chr(#1 % 256) end"),
    ("split_index", 3, "split_index(nullif(#1, ''), #2, #3)"),
    ("split", 2, "case when #1 = '' then array_remove(split(#1, #2), '') else split(#1, #2) end"),
    ("from_unixtime", 1, "from_unixtime(#1, 'yyyy-MM-dd HH:mm:ss')"),
    ("to_timestamp", 1, "case when #1 like '____-%' then try_cast(#1 as timestamp) end"),
    (
        "to_timestamp",
        2,
        "coalesce(try(to_timestamp(#1, #2)), case when #1 like '____-%' then try_cast(#1 as timestamp) end)",
    ),
    ("to_date", 1, "try(to_date(#1))"),
    ("to_date", 2, "try(to_date(#1, #2))"),
    (
        "unix_timestamp",
        1,
        "case when #1 is not null then coalesce(case when #1 like '____-% %:%:%' then try(unix_timestamp(#1)) end, -9223372036854775808) end",
    ),
    (
        "unix_timestamp",
        2,
        "case when #1 is not null then coalesce(try(unix_timestamp(#1, #2)), -9223372036854775808) end",
    ),
    ("convert_tz", 3, "case when #1 like '____-% %:%:%' then try(convert_tz(#1, #2, #3)) end"),
    ("parse_url", 2, "case when #1 like '%://%' then parse_url(#1, #2) end"),
    ("parse_url", 3, "case when #1 like '%://%' then parse_url(#1, #2, #3) end"),
    (
        "json_query",
        2,
        r#"regexp_replace(cast(json_query(#1, #2) as string), '("(?:[^"\x5C]|\x5C.)*")|\s+', '$1', 'g')"#,
    ),
    ("url_decode", 1, "case when not regexp_like(#1, '%(?:.?[^0-9A-Fa-f]|.?$)') then url_decode(#1) end"),
    ("json", 1, "#1"),
    // Weir has no type for bytes and keeps them as text, so these two change nothing.
    ("encode", 2, "#1"),
    ("decode", 2, "#1"),
    ("unhex", 1, "try(unhex(#1))"),
];

/// Like `FORMS`, for functions that differ only where an argument after the first is not positive, or is empty.
const FORMS_AT_EDGES: [(&str, usize, &str); 9] = [
    ("left", 2, "left(#1, case when #2 < 0 then 0 else #2 end)"),
    ("right", 2, "right(#1, case when #2 < 0 then 0 else #2 end)"),
    ("lpad", 3, "case when #2 >= 0 and #3 <> '' then lpad(#1, #2, #3) end"),
    ("rpad", 3, "case when #2 >= 0 and #3 <> '' then rpad(#1, #2, #3) end"),
    (
        "replace",
        3,
        "case when #2 = '' then #3 || array_join(array_remove(split(#1, ''), ''), #3) || if(#1 = '', '', #3) else replace(#1, #2, #3) end",
    ),
    ("substr", 2, TAIL),
    ("substring", 2, TAIL),
    ("substr", 3, "case when #3 >= 0 then left(#tail, #3) end"),
    ("substring", 3, "case when #3 >= 0 then left(#tail, #3) end"),
];
const TAIL: &str = "case when #2 >= 0 then substr(#1, greatest(#2, 1)) when length(#1) + #2 >= 0 then right(#1, -#2) \
    when length(#1) + #2 < 0 then '' end";

/// What Weir lacks, with what to write instead.
const LACKING: &[(&str, Message)] = &[
    ("collect", message!("use-array-agg")),
    ("percentile", message!("use-approx-percentile")),
    ("current_watermark", message!("leave-lateness-condition-out")),
    ("typeof", message!("write-type-name")),
    ("ml_predict", message!("ask-model-by-lookup")),
];

/// A value as an operand, which needs brackets unless it is one name, constant or call.
fn operand(value: &[Item]) -> String {
    let is_name = value.iter().skip(1).step_by(2).all(|dot| dot.is(".")) && value.len() % 2 == 1;
    let is_call =
        matches!(value, [name, brackets] if name.name().is_some() && !name.is("not") && brackets.inside().is_some());
    if is_name || is_call { sql(value) } else { format!("({})", sql(value)) }
}

fn filled(form: &str, arguments: &[String]) -> String {
    let form = form.replace("#tail", TAIL);
    let mut pieces = form.split('#');
    let first = pieces.next().unwrap_or_default().to_owned();
    pieces.fold(first, |text, piece| text + &arguments[usize::from(piece.as_bytes()[0] - b'1')] + &piece[1..])
}

fn is_positive_or_text(value: &[Item]) -> bool {
    matches!(value, [one] if sql(value).parse::<u32>().is_ok_and(|it| it > 0) || one.string().is_some_and(|it| !it.is_empty()))
}

impl Script<'_> {
    /// `create function`, from after its name. Weir's own form has a body in JavaScript.
    pub(super) fn function(&mut self, name: &str, items: &[Item], line: u32) -> Result<(), Problem> {
        let Some(language) = find(items, "language javascript") else {
            self.functions.insert(name.to_owned(), line);
            return Ok(());
        };
        let unreadable = || at_line(line, message!("script-function-unreadable"), javascript_form(name, 1));
        let ([arguments, returns, result @ ..], [_, _, _, body]) = items.split_at(language) else {
            return Err(unreadable());
        };
        let (arguments, body) =
            arguments.inside().zip(body.string()).filter(|_| returns.is("returns")).ok_or_else(unreadable)?;
        let argument = |argument: &[Item]| {
            Ok((argument[0].name().ok_or_else(unreadable)?.to_owned(), json!(kind_of(&argument[1..], line)?)))
        };
        let arguments: Map<_, _> = list(arguments).into_iter().map(argument).collect::<Result<_, Problem>>()?;
        self.settings["functions"][name] = json!({"args": arguments, "returns": kind_of(result, line)?, "js": body});
        Ok(())
    }

    /// If the items begin with a call that means something else on Flink: the number of items in it,
    /// and the SQL to replace them.
    pub(super) fn call(&self, items: &[Item]) -> Result<Option<(usize, String)>, Problem> {
        let [name, brackets, after @ ..] = items else { return Ok(None) };
        let Some((function, inside)) = name.name().map(str::to_lowercase).zip(brackets.inside()) else {
            return Ok(None);
        };
        if let Some(line) = self.functions.get(&function) {
            let message = message!("script-function-foreign", function, line);
            return Err(at_line(
                name.line,
                message,
                message!("use-built-in-function", declare = javascript_form(&function, list(inside).len())),
            ));
        }
        if self.settings["functions"].get(&function).is_some() {
            return Ok(None);
        }
        if let Some((_, remedy)) = LACKING.iter().find(|(lacking, _)| *lacking == function) {
            return Err(at_line(name.line, message!("script-function-unknown", function), remedy.clone()));
        }
        let clauses = after.chunks_exact(2).take_while(|clause| clause[0].is("filter over")).count() * 2;
        if let Some(total) = self.aggregate(&function, inside, &after[..clauses]) {
            return Ok(Some((2 + clauses, total)));
        }
        let values = match function.as_str() {
            "substring" | "overlay" if find(inside, "from").is_some() => {
                inside.split(|it| it.is("placing from for")).collect()
            }
            _ => list(inside),
        };
        let spelled = self.scalar(&function, inside, &values).map_err(|problem| super::in_line(name.line, problem))?;
        Ok(spelled.map(|spelled| (2, spelled)))
    }

    fn scalar(&self, function: &str, inside: &[Item], values: &[&[Item]]) -> Result<Option<String>, Problem> {
        let arguments: Vec<String> = values.iter().copied().map(operand).collect();
        let at_edges = FORMS_AT_EDGES.iter().filter(|_| !values.iter().skip(1).all(|value| is_positive_or_text(value)));
        if ["encode", "decode"].contains(&function)
            && !arguments.last().is_some_and(|it| it.eq_ignore_ascii_case("'utf-8'"))
        {
            return Err(Problem::new(message!("script-text-is-utf8"), message!("name-that-charset")));
        }
        if let Some((.., form)) = FORMS.iter().chain(at_edges).find(|form| (form.0, form.1) == (function, values.len()))
        {
            return Ok(Some(filled(form, &arguments)));
        }
        let each =
            |form: &str, between: &str| Vec::from_iter(arguments.iter().map(|it| form.replace('#', it))).join(between);
        Ok(Some(match (function, &arguments[..]) {
            ("concat", [_, ..]) => format!("('' || {})", each("#", " || ")),
            ("greatest" | "least", [_, ..]) => {
                format!("case when {} then {function}({}) end", each("# is not null", " and "), each("#", ", "))
            }
            ("overlay", [text, new, from, ..]) => {
                let is_outside = format!("{new} is not null and {from} not between 1 and length({text})");
                format!("case when {is_outside} then {text} else overlay({}) end", sql(inside))
            }
            // Every match is replaced, and the new text is taken as it is.
            ("regexp_replace", [text, pattern, new]) => match values[2] {
                [new] if new.string().is_some_and(|new| !new.contains(['$', '\\'])) => {
                    format!("regexp_replace({}, 'g')", sql(inside))
                }
                _ => format!(r"regexp_replace({text}, {pattern}, replace(replace({new}, '\', '\\'), '$', '$$'), 'g')"),
            },
            ("date_format", [time, pattern]) => {
                let formatted = with_weeks(time, values[1]).unwrap_or(format!("date_format({time}, {pattern})"));
                match self.kind_of(values[0]) {
                    Some(Type::String) => format!("case when {time} like '____-% %:%:%' then try({formatted}) end"),
                    Some(_) => formatted,
                    None => format!("try({formatted})"),
                }
            }
            ("extract", _) if inside.len() > 2 => {
                return Ok(extract(&sql(&inside[..1]).to_lowercase(), &inside[2..]));
            }
            // Flink's weeks begin on Sunday.
            ("floor" | "ceil" | "ceiling", _)
                if let [time @ .., to, unit] = inside
                    && to.is("to")
                    && unit.is("week") =>
            {
                let rounding = if function == "floor" { "date_trunc" } else { "date_ceil" };
                format!("add_days({rounding}('week', add_days({}, 1)), -1)", sql(time))
            }
            ("json_value", [json, ..]) if find(inside, "default").is_some() => {
                format!("case when {json} is not null then json_value({}) end", sql(inside))
            }
            ("cast" | "try_cast", _) => return self.cast(function, inside),
            ("json_object", _) => json_forms::object(inside),
            ("json_array", _) => json_forms::array(inside),
            _ => match function.split_once('_') {
                Some(("tumble" | "hop" | "session", bound @ ("start" | "end"))) => format!("window_{bound}"),
                Some(("tumble" | "hop" | "session", "rowtime" | "proctime")) => "window_time".to_owned(),
                _ => return Ok(None),
            },
        }))
    }

    /// The SQL for an aggregate that means something else on Flink. `clauses` are the call's `filter` and `over`.
    fn aggregate(&self, function: &str, inside: &[Item], clauses: &[Item]) -> Option<String> {
        let over = |call: String| format!("{call} {}", sql(clauses)).trim_end().to_owned();
        let total = |name: &str| over(format!("{name}({})", sql(inside)));
        let kind = self.kind_of(inside);
        Some(match function {
            // Flink's `avg` has the type of its values, as a sum divided by a count has.
            "avg" => match (kind, format!("({} / {})", total("sum"), total("count"))) {
                (Some(Type::Float), _) => return None,
                (Some(Type::Decimal { scale, .. }), mean) => format!("cast({mean} as decimal(38,{}))", scale.max(6)),
                (_, mean) => mean,
            },
            // Flink computes the variance of ints in ints, at every step.
            "stddev" | "stddev_samp" | "stddev_pop" | "variance" | "var_samp" | "var_pop"
                if kind.is_none_or(|kind| kind == Type::Int) && !begins(inside, "distinct") =>
            {
                let (sum, count, value) = (total("sum"), total("count"), operand(inside));
                let squares =
                    format!("{} - {sum} * {sum} / nullif({count}, 0)", over(format!("sum({value} * {value})")));
                let variance = format!("(({squares}) / nullif({count} - {}, 0))", u8::from(!function.ends_with("pop")));
                let of_ints =
                    if function.starts_with("std") { format!("cast(sqrt({variance}) as int)") } else { variance };
                kind.map_or(format!("if(typeof({sum}) = 'int', {of_ints}, {})", total(function)), |_| of_ints)
            }
            "first_value" | "last_value" if begins(clauses, "over") && find(inside, "nulls").is_none() => {
                over(format!("{function}({} ignore nulls)", sql(inside)))
            }
            // Distinct values stay in the order in which they first came.
            "listagg" if begins(inside, "distinct") => {
                let arguments = Vec::from_iter(list(&inside[1..]).into_iter().map(sql));
                let (value, between) = (arguments.first()?, arguments.get(1).map_or("','", String::as_str));
                let (count, values) = (over(format!("count({value})")), over(format!("array_agg({value})")));
                format!("case when {count} > 0 then array_join(array_distinct({values}), {between}) end")
            }
            "json_arrayagg" => json_forms::array_aggregate(inside, over),
            "json_objectagg" => json_forms::object_aggregate(inside, over)?,
            _ => return None,
        })
    }

    fn cast(&self, function: &str, inside: &[Item]) -> Result<Option<String>, Problem> {
        let Some(at) = inside.iter().rposition(|item| item.is("as")) else { return Ok(None) };
        let (value, [name, rest @ ..]) = (&inside[..at], &inside[at + 1..]) else { return Ok(None) };
        let (text, from) = (sql(value), self.kind_of(value));
        let length = rest.first().and_then(Item::inside).and_then(|length| sql(length).parse::<u32>().ok());
        let cast = |kind: &str| format!("{function}({text} as {kind})");
        Ok(Some(match (name, length) {
            _ if name.is("decimal dec numeric") && rest.is_empty() => cast("decimal(10,0)"),
            _ if name.is("string varchar char") => {
                let text = match (from, self.time_type(value).map(|time| time.digits)) {
                    (_, Some(digits)) if digits != 3 => {
                        let fraction = format!(".{}", "S".repeat(digits));
                        format!(
                            "date_format({text}, 'yyyy-MM-dd HH:mm:ss{}')",
                            if digits == 0 { "" } else { &fraction }
                        )
                    }
                    (Some(Type::String | Type::Int | Type::Decimal { .. } | Type::Date), _) => cast("string"),
                    _ => format!("flink_string({text})"),
                };
                match length.or(name.is("char").then_some(1)).filter(|length| *length < i32::MAX as u32) {
                    Some(length) if name.is("char") => format!("rpad({text}, {length}, ' ')"),
                    Some(length) => format!("left({text}, {length})"),
                    None => text,
                }
            }
            // Text may have a fraction, which is dropped.
            _ if name.is("int integer bigint smallint tinyint") && from.is_none_or(|kind| kind == Type::String) => {
                format!("coalesce(try_cast({text} as int), {function}({} as int))", cast("decimal(38,18)"))
            }
            (_, Some(0)) if name.is("timestamp timestamp_ltz") => format!("{WHOLE_SECONDS}{})", cast("timestamp")),
            (_, None | Some(0)) if name.is("time") => format!("left({}, 8)", cast("time")),
            _ if name.is("bytes binary varbinary") => cast("string"),
            _ => return Ok(None),
        }))
    }
}

/// Rewrites `\w`, `\d` and `\s` in the pattern of a `regexp` call to match only ASCII, as they do in Java.
pub fn with_ascii_classes(arguments: &mut [Item]) {
    let Some(at) = arguments.iter().position(|item| item.is(",")) else { return };
    let Some(pattern) = arguments.get_mut(at + 1).filter(|pattern| pattern.string().is_some()) else { return };
    let (text, mut spelled) = (sql(std::slice::from_ref(pattern)), String::new());
    let mut signs = text.chars();
    while let Some(sign) = signs.next() {
        let escaped = if sign == '\\' { signs.next() } else { None };
        let class = [('w', "word"), ('d', "digit"), ('s', "space")]
            .into_iter()
            .find(|it| escaped.is_some_and(|own| own.eq_ignore_ascii_case(&it.0)));
        match class {
            Some((letter, class)) => {
                spelled += &format!("[[:{}{class}:]]", if escaped == Some(letter) { "" } else { "^" })
            }
            None => spelled.extend([sign].into_iter().chain(escaped)),
        }
    }
    *pattern = pattern.replaced_by(spelled);
}

fn extract(part: &str, value: &[Item]) -> Option<String> {
    let form = match part {
        "dow" => "dayofweek(#1)",
        "millisecond" => "(extract(millisecond from #1) % 1000)",
        "decade" => "(year(#1) / 10)",
        "century" => "((year(#1) + 99) / 100)",
        "millennium" => "((year(#1) + 999) / 1000)",
        // The local clock's reading counts as one in UTC, also for a time with a zone.
        "epoch" => "(datediff(#1, date '1970-01-01') * 86400 + hour(#1) * 3600 + minute(#1) * 60 + second(#1))",
        _ => return None,
    };
    Some(filled(form, &[operand(value)]))
}

fn javascript_form(name: &str, arguments: usize) -> Message {
    let more = String::from_iter((2..=arguments).map(|number| format!(", x{number} string")));
    message!("declare-javascript-function", name, more)
}

/// The SQL for a `date_format` whose pattern has `w` or `Y`. Java's weeks begin on Sunday,
/// and week 1 contains 1 January.
fn with_weeks(time: &str, pattern: &[Item]) -> Option<String> {
    let [pattern] = pattern else { return None };
    let pattern = pattern.string().filter(|pattern| pattern.contains(['Y', 'w']))?;
    let saturday = format!("add_days({time}, 7 - dayofweek({time}))");
    let mut is_quoted = false;
    let mut kind = |sign: char| {
        is_quoted ^= sign == '\'';
        Some(sign).filter(|_| !is_quoted && "Yw".contains(sign))
    };
    let signs: Vec<(Option<char>, char)> = pattern.chars().map(|sign| (kind(sign), sign)).collect();
    let part = |run: &[(Option<char>, char)]| {
        let (text, week) =
            (String::from_iter(run.iter().map(|(_, sign)| sign)), format!("(dayofyear({saturday}) + 6) / 7"));
        match run[0].0 {
            Some('Y') => format!("date_format({saturday}, '{}')", text.to_lowercase()),
            Some(_) if run.len() == 1 => format!("({week})"),
            Some(_) => format!("lpad({week}, {}, '0')", run.len()),
            None if !text.split('\'').step_by(2).any(|bare| bare.contains(char::is_alphabetic)) => {
                format!("'{}'", text.replace('\'', ""))
            }
            None => format!("date_format({time}, '{}')", text.replace('\'', "''")),
        }
    };
    Some(format!("('' || {})", Vec::from_iter(signs.chunk_by(|a, b| a.0 == b.0).map(part)).join(" || ")))
}
