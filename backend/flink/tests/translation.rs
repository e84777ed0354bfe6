//! What needs no cluster. Most of it: whatever Flink would answer differently is refused, at its node and option.

use weir_engine::Embedded;
use weir_flink::Flink;
use weir_model::{
    engine::{Checkpoint, Engine, Remote, Site, StateCompatibility},
    topology::{Draft, Topology, parse_document},
};

const SOURCE: &str = "{id: in, type: source, stream: s, connection: k, event_time: ts,
  fields: {ts: timestamp, k: string, n: int, x: float, d: 'decimal(30,8)'}}";
const OUTPUT: &str = "{id: out, type: output, input: it, stream: r, connection: k}";
const MINUTES: &str = "type: window, input: in, key: [k], length: 1m, aggregates: {n: count(*)}";

fn flink() -> Flink {
    Flink::default()
}

/// One that the embedded engine takes.
fn draft(settings: &str, nodes: &[&str]) -> Draft {
    let text = format!("{{name: t, engine: {{flink: f}}, {settings} nodes: [{}]}}", nodes.join(", "));
    let draft = Draft::read(&parse_document(&text).unwrap());
    assert_eq!(Embedded::new().validate(&draft).problems, [], "{text}");
    draft
}

/// Each problem as `node.option: message`.
fn refusals(settings: &str, nodes: &[&str]) -> Vec<String> {
    let problems = flink().validate(&draft(settings, nodes)).problems.into_iter();
    problems
        .map(|it| format!("{}.{}: {}", it.node.unwrap_or_default(), it.option.unwrap_or_default(), it.message))
        .collect()
}

#[track_caller]
fn assert_refused(settings: &str, nodes: &[&str], place: &str, words: &str) {
    let found = refusals(settings, nodes);
    assert!(matches!(&found[..], [one] if one.starts_with(place) && one.contains(words)), "{nodes:?}: {found:?}");
}

#[test]
fn nodes_and_options() {
    let window = |options: &str| format!("type: window, aggregates: {{n: count(*)}}, {options}");
    let aggregate = |call: &str| format!("type: window, length: 1m, aggregates: {{a: '{call}'}}");
    for (node, option, words) in [
        ("type: throttle, rate: 5".to_owned(), "", "`throttle`"),
        ("type: first_seen, key: k".to_owned(), "", "`first_seen`"),
        ("type: lookup, connection: c, table: t, key: k, fields: {f: int}".to_owned(), "", "`lookup`"),
        ("type: dedup, key: k, within: 1m, method: bloom".to_owned(), "method", "Bloom"),
        ("type: dedup, key: k, within: 600d".to_owned(), "within", "999 days"),
        ("type: dedup, key: k, within: 4s".to_owned(), "within", "5s out of order"),
        ("type: aggregate, key: k, aggregates: {n: count(*)}, keep_for: 1d".to_owned(), "keep_for", "wall clock"),
        (window("length: 5 rows"), "length", "count rows"),
        (window("length: 1mo"), "length", "weeks or months"),
        (window("length: 28d, slide: 1w"), "slide", "weeks or months"),
        (window("length: 1m, slide: 25s"), "slide", "divides"),
        (window("length: 1m, allowed_lateness: 1s"), "allowed_lateness", "drops"),
        (aggregate("sum(x)"), "aggregates.a", "last digits"),
        (aggregate("approx_count_distinct(k)"), "aggregates.a", "sketch"),
    ] {
        assert_refused(
            "",
            &[SOURCE, &format!("{{id: it, input: in, {node}}}"), OUTPUT],
            &format!("it.{option}:"),
            words,
        );
    }
}

#[test]
fn queries() {
    let pattern = |steps: &str| {
        format!(
            "select * from t match_recognize (order by ts measures b.n as n pattern ({steps}) define a as a.n > 0, b as b.n > 1)"
        )
    };
    for (query, words) in [
        ("select k, sum(x) as x from t group by k".to_owned(), "last digits"),
        ("select k, stddev(n) as x from t group by k".to_owned(), "a variance"),
        ("select k from t qualify rank() over (order by n) = 1".to_owned(), "without ties"),
        ("select lead(n) over (order by ts) as n from t".to_owned(), "looks ahead"),
        ("select (select n from t) as n from t".to_owned(), "several rows"),
        ("select l.k from t l join t r on array[l.n] = array[r.n]".to_owned(), "array<int>"),
        (pattern("a+ b"), "other matches"),
        (pattern("a | b"), "no alternatives"),
        (pattern("a b+"), "end with a repetition"),
    ] {
        let node = format!("{{id: it, type: sql, query: '{query}'}}");
        assert_refused("", &[&SOURCE.replace("id: in", "id: t"), &node, OUTPUT], "it.", words);
    }
}

#[test]
fn expressions() {
    let deep = (0..12).fold("ts".to_owned(), |inner, _| format!("date_trunc('day', {inner})"));
    for (expression, words) in [
        ("shard(k, 4)", "`shard`"),
        ("regexp_like(k, 'a+')", "`"),
        ("k ilike 'a%'", "`ilike`"),
        ("k like k", "`like`"),
        ("cast(x as string)", "float to a string"),
        ("cast(k as timestamp)", "string to a timestamp"),
        ("round(x)", "`round`"),
        ("d * d", "round"),
        ("substr(k, n)", "`substr`"),
        ("ts + interval '1 month'", "Flink is not known"),
        (&deep, "256 KiB"),
    ] {
        let map = format!("{{id: it, type: map, input: in, set: {{y: \"{expression}\"}}}}");
        assert_refused("", &[SOURCE, &map, OUTPUT], "it.set.y:", words);
    }
}

#[test]
fn a_function_in_javascript_is_refused_where_it_is_called() {
    let settings = "functions: {twice: {args: {n: int}, returns: int, js: return 2 * n}},";
    let map = "{id: it, type: map, input: in, set: {y: twice(n)}}";
    assert_refused(settings, &[SOURCE, map, OUTPUT], "it.set.y:", "JavaScript");
}

#[test]
fn sources() {
    for (options, option, words) in [
        ("fields: {a: int}", "connection", "built-in"),
        ("connection: k, fields: {a: json}", "fields.a", "as it came"),
        ("connection: k, fields: {a: string, b: {type: int, path: a.b}}", "fields.b", "whole and in parts"),
        ("connection: k, fields: {a: {type: timestamp, format: '%Y-%j'}}", "fields.a", "day of the year"),
        ("connection: k, fields: {a: int}, encoding: gbk", "encoding", "UTF-8"),
        ("connection: k, fields: {a: int}, format: regex, pattern: '(?<a>.*)'", "format", "Java"),
    ] {
        let source = format!("{{id: it, type: source, stream: s, {options}}}");
        assert_refused("", &[&source, OUTPUT], &format!("it.{option}:"), words);
    }
}

#[test]
fn what_depends_on_the_nodes_before() {
    let (minutes, right) = (format!("{{id: w, {MINUTES}}}"), format!("{{id: w, closed: right, {MINUTES}}}"));
    let late = "{id: it, type: filter, input: w.late, where: n > 0}";
    assert_refused("", &[SOURCE, &minutes, late, OUTPUT], "it.input:", "`late`");
    let hours = "{id: it, type: window, input: w, length: 1h, aggregates: {n: sum(n)}}";
    assert_refused("", &[SOURCE, &right, hours, OUTPUT], "it.input:", "closed: right");
    let keyed = "{id: out, type: output, input: w, stream: r, connection: k, key: [window_end]}";
    assert_refused("", &[SOURCE, &minutes, keyed], "out.key:", "overtake");
    let totals = "{id: w, type: aggregate, input: in, key: [k], aggregates: {n: count(*)}}";
    assert_refused("", &[SOURCE, totals, &keyed.replace("window_end", "n")], "out.key:", "overtake");
    assert_refused(
        "checkpoint_every: 1h,",
        &[SOURCE, &format!("{{id: it, {MINUTES}}}"), OUTPUT],
        ".checkpoint_every:",
        "time out",
    );
}

#[test]
fn dedup_takes_only_rows_whose_order_flink_can_know() {
    let dedup = |input: &str| format!("{{id: it, type: dedup, input: {input}, key: k, within: 1h}}");
    let (other, minutes) = (SOURCE.replace("id: in", "id: other"), format!("{{id: w, {MINUTES}}}"));
    let by_two = minutes.replace("[k]", "[k, x]");
    let split = "{id: s, type: split, input: in, routes: {a: n > 0, b: n < 0}}";
    let changed = |input: &str| format!("{{id: m, type: map, input: {input}, set: {{k: upper(k)}}}}");
    for (before, input, refused) in [
        (vec![other.as_str()], "[in, other]", None),
        (vec![split, &changed("[s.a, s.b]")], "[m, s.rest]", None),
        (vec![split, &changed("[s.a, s.b]")], "[m, s.b]", Some("it.input:")),
        (vec![&changed("in")], "[in, m]", Some("it.input:")),
        (vec![&minutes], "w", None),
        (vec![&by_two], "w", Some("it.key:")),
        (vec![&minutes, &changed("w")], "m", Some("it.key:")),
    ] {
        let dedup = dedup(input);
        let nodes = [&before[..], &[SOURCE, &dedup, OUTPUT]].concat();
        match refused {
            Some(place) => assert_refused("", &nodes, place, "keep another"),
            None => assert_eq!(refusals("", &nodes), [""; 0], "{input}"),
        }
    }
}

#[test]
fn a_zone_whose_clocks_change_takes_only_windows_that_divide_an_hour() {
    for (zone, length, runs) in [
        ("Asia/Shanghai", "1d", true),
        ("Europe/Berlin", "1h", true),
        ("Europe/Berlin", "1d", false),
        ("Europe/Berlin", "7m", false),
        ("Australia/Lord_Howe", "1h", false),
    ] {
        let window = format!("{{id: it, {}}}", MINUTES.replace("1m", length));
        assert_eq!(
            refusals(&format!("timezone: {zone},"), &[SOURCE, &window, OUTPUT]).is_empty(),
            runs,
            "{zone} {length}"
        );
    }
}

#[test]
fn a_job_is_never_idle_where_released_rows_meet() {
    let (window, first) = (format!("{{id: it, {MINUTES}}}"), format!("{{id: w, {MINUTES}}}"));
    let ranking = "{id: it, type: top_n, input: w, by: n, n: 1}";
    let dedup = "{id: it, type: dedup, input: in, key: k, within: 1m}";
    let (once, both) = (dedup.replace("id: it", "id: once"), window.replace("input: in", "input: [in, once]"));
    for (nodes, may_idle) in [
        (vec![window.as_str()], [true, true]),
        (vec![&first, ranking], [true, false]),
        (vec![dedup], [true, false]),
        (vec![&once, &both], [false, false]),
    ] {
        let found = [1, 2].map(|tasks| {
            let topology = draft(&format!("parallelism: {tasks},"), &[&nodes[..], &[SOURCE, OUTPUT]].concat()).topology;
            flink().script(&topology, &Site::default(), None, None).unwrap().contains("idle-timeout")
        });
        assert_eq!(found, may_idle, "{nodes:?}");
    }
}

/// A stored record with state, as the host hands it over, where `origin` is the topology that committed it.
fn adopted(format: &str, members: &str, origin: &Topology) -> Checkpoint {
    let manifest = format!(r#"{{"{format}": {{"connection": "f", "resume_from": "chk-6", {members}}}}}"#);
    flink().adopt(&Checkpoint { manifest, ..Checkpoint::default() }, origin).unwrap()
}

fn summing(settings: &str, aggregate: &str) -> Topology {
    let window = format!("{{id: it, type: window, input: in, length: 1m, aggregates: {{total: '{aggregate}'}}}}");
    draft(settings, &[SOURCE, &window, OUTPUT]).topology
}

#[test]
fn the_state_of_a_job_with_only_a_digest_is_kept_until_its_meaning_is_edited() {
    let checkpoint = adopted("flink-1", r#""meaning": "6dfebd2418ea07b602db0b24fbd398e2""#, &summing("", "sum(n)"));
    for (settings, aggregate, compatibility) in [
        ("", "sum(n)", StateCompatibility::Kept),
        ("parallelism: 4, checkpoint_every: 9s,", "SUM((n))", StateCompatibility::Kept),
        ("", "sum(n + 1)", StateCompatibility::Changed),
        ("timezone: Asia/Shanghai,", "sum(n)", StateCompatibility::Changed),
    ] {
        let plan = flink().state_plan(&summing(settings, aggregate), &checkpoint).unwrap();
        assert_eq!(
            Vec::from_iter(plan.iter().map(|node| node.compatibility)),
            [compatibility; 3],
            "{settings} {aggregate}"
        );
    }
}

#[test]
fn a_job_goes_on_with_its_stored_statements_and_todays_settings() {
    let stored = r#""script": {"idleness": {"up_to": null, "forks": false}, "probes": [], "warnings": [],
        "definitions": [{"view": {"node": "it", "name": "n1", "query": "SELECT 'as it was'"}}], "inserts": []}"#;
    let checkpoint = adopted("flink-2", stored, &summing("", "sum(n)"));
    let script = |topology| flink().script(&topology, &Site::default(), None, Some(&checkpoint)).unwrap();
    let resumed = script(summing("parallelism: 4,", "sum(n)"));
    assert!(resumed.contains("SELECT 'as it was'") && resumed.contains("'parallelism.default' = '4'"), "{resumed}");
    assert!(script(summing("", "max(n)")).contains("TUMBLE("));
}
