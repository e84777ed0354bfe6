//! What SQL means here.

use weir_engine::Embedded;
use weir_model::{
    engine::Toolkit,
    time::Tz,
    value::{Column, Value},
};

const ROW: &str = r#"{"i":7,"zero":0,"max":9223372036854775807,"min":-9223372036854775808,"none":null,"f":1.5,"huge":1e300,"price":"19.99",
    "s":"Abc","user":"li","date":"2024-05-02","城市":"杭州","ts":"2024-05-01T17:30:00.250Z","yes":true}"#;

pub fn evaluate(sql: &str) -> Result<String, String> {
    let types = [
        ("i", "int"),
        ("zero", "int"),
        ("max", "int"),
        ("min", "int"),
        ("none", "int"),
        ("f", "float"),
        ("huge", "float"),
        ("price", "decimal(10,2)"),
    ];
    let more = [
        ("s", "string"),
        ("user", "string"),
        ("date", "date"),
        ("城市", "string"),
        ("ts", "timestamp"),
        ("yes", "bool"),
    ];
    let columns: Vec<Column> = types
        .iter()
        .chain(&more)
        .map(|(name, kind)| Column { name: (*name).to_owned(), kind: kind.parse().unwrap() })
        .collect();
    let zone = Tz::Asia__Shanghai;
    let mut projection = Embedded
        .projection(&columns, &[("x".to_owned(), sql.to_owned())], zone)
        .map_err(|problems| format!("refused: {}", problems[0]))?;
    let value: Value =
        projection.apply(&[ROW.as_bytes()]).remove(0).map_err(|cause| format!("failed: {cause}"))?.remove(0);
    Ok(format!(
        "{} {}",
        projection.types()[0].to_string().split(['(', '<']).next().unwrap(),
        value.text(zone).unwrap_or("null".to_owned())
    ))
}

#[test]
fn expressions_give_what_the_manual_says() {
    let cases = [
        ("i / 2", "int 3"),
        ("-i / 2", "int -3"),
        ("i / 2.0", "decimal 3.5"),
        ("i * 1.0 / 3", "decimal 2.333333333333333333"),
        ("price * 3", "decimal 59.97"),
        ("price * 1.1", "decimal 21.989"),
        ("price + 0.01 = 20", "bool true"),
        ("coalesce(price, 0)", "decimal 19.99"),
        ("round(price, 1)", "decimal 20.0"),
        ("f * 0.1 > 0.14", "bool true"),
        ("huge > 0.5", "bool true"),
        ("huge between 0.5 and 1.5", "bool false"),
        ("coalesce(huge, 0.5) > 1", "bool true"),
        ("case when yes then f else 0.5 end", "float 1.5"),
        ("f in (0.5, 1.5)", "bool true"),
        ("max > 0.5", "bool true"),
        ("max = 9223372036854775806", "bool false"),
        ("cast('3000000000' as int)", "int 3000000000"),
        ("cast(f as int)", "int 1"),
        ("zero <> 0 and i / zero > 1", "bool false"),
        ("zero = 0 or i / zero > 1", "bool true"),
        ("case when zero = 0 then null else i / zero end", "int null"),
        ("coalesce(i, i / zero)", "int 7"),
        ("i / nullif(zero, 0)", "int null"),
        ("none > 1 or yes", "bool true"),
        ("nvl(none, 4)", "int 4"),
        ("UPPER(s) || '-' || i", "string ABC-7"),
        ("concat(s, none, 城市)", "string Abc杭州"),
        ("length(城市)", "int 2"),
        ("substring(s from 2 for 1)", "string b"),
        ("split_part('/a?b', '?', 1)", "string /a"),
        ("s like 'A%' and s ilike 'a_C' and s ~ '^A.c$' and regexp_like(s, 'b')", "bool true"),
        ("regexp_replace(s, '[a-z]', 'x', 'g')", "string Axx"),
        ("md5('')", "string d41d8cd98f00b204e9800998ecf8427e"),
        ("user || '!'", "string li!"),
        ("shard('abc', 1000)", "int 107"),
        ("shard(21, 1000) = shard('21', 1000)", "bool true"),
        ("extract(hour from ts)", "int 1"),
        ("cast(ts as date)", "date 2024-05-02"),
        ("cast(ts as date) = date", "bool true"),
        ("cast(date as timestamp)", "timestamp 2024-05-02T00:00:00+08:00"),
        ("date_trunc('day', ts)", "timestamp 2024-05-02T00:00:00+08:00"),
        ("ts > '2024-05-02 01:00:00' and ts < timestamp '2024-05-02 02:00:00'", "bool true"),
        ("ts >= date and ts > date '2024-05-02'", "bool true"),
        ("ts + interval '1' hour", "timestamp 2024-05-02T02:30:00.250+08:00"),
        ("date - interval '2' day", "date 2024-04-30"),
        ("to_char(ts, '%Y%m%d %H')", "string 20240502 01"),
        ("to_timestamp('2024-05-02 01:00:00')", "timestamp 2024-05-02T01:00:00+08:00"),
        ("to_timestamp('02/05/2024 01:00', '%d/%m/%Y %H:%M')", "timestamp 2024-05-02T01:00:00+08:00"),
        ("extract(hour from to_timestamp_millis(0))", "int 8"),
        ("extract(hour from from_unixtime(zero))", "int 8"),
        ("to_date(ts)", "date 2024-05-02"),
        ("extract(epoch from ts - date_trunc('day', ts))", "float 5400.25"),
        ("null", "string null"),
        ("cast('[[1], [\"2\"]]' as array<array<int>>)[2][1] + i", "int 9"),
        ("cast('{\"k\": {\"date\": \"2024/5/2\"}}' as map<string, row<date date>>)['k'].date = date", "bool true"),
        ("try_cast('[1.5]' as array<int>) is null", "bool true"),
        ("cast('{\"a\": [7]}' as json).a[1]", "json 7"),
        ("array[i, 1][none]", "int null"),
        ("array[i] = array[7.0] and array_contains(array[price], '19.99')", "bool true"),
        ("array_append(case when not yes then array[1] end, i)", "array null"),
        ("coalesce(str_to_map('a:1|b:2', '|', ':')['c'], 'none')", "string none"),
        ("price / 2", "decimal 9.995"),
        ("price / 19.99", "decimal 1"),
        ("-price / 3", "decimal -6.663333333333333333"),
        ("price / 3 * (price / 7)", "decimal 19.028576190476190473"),
        ("cast(price as decimal(38,2)) / 3", "decimal 6.663333333333"),
        ("cast(max as decimal(25,0)) * 1000 / 3.0", "decimal 3074457345618258602333.333333333333333"),
        ("price / f", "float 13.326666666666666"),
        ("round(price / 2, 2)", "decimal 10.00"),
        ("round(-2.5) + round(i, -1)", "decimal 7"),
        ("round(f * 1.7833333333333332, 2)", "float 2.68"),
        ("ceil(max) - floor(max) + trunc(max)", "int 9223372036854775807"),
        ("-f * 0 = 0", "bool true"),
        ("i * 1e3", "float 7000"),
        ("cast(price as string) > 9", "bool true"),
        ("cast(max as string) = max - 1", "bool false"),
        ("i in ('7.0', '8')", "bool true"),
        ("i not in (1, 2, 3, 4, 5, 6, null)", "bool null"),
        ("s in ('a', 'b', 'c', 'd', 'e', 'f', 'Abc')", "bool true"),
        ("cast(substr(s, 9) as int)", "int null"),
        ("coalesce(none, 'none')", "string none"),
        ("coalesce(none, '0')", "int 0"),
        ("date < '2024-05-02 00:00:01'", "bool true"),
        ("date + interval '1' hour", "timestamp 2024-05-02T01:00:00+08:00"),
        ("date + interval i day - 1", "date 2024-05-08"),
        ("ts - interval '1 02:30' day to minute", "timestamp 2024-04-30T23:00:00.250+08:00"),
        ("ts + i * interval '1' second", "timestamp 2024-05-02T01:30:07.250+08:00"),
        ("ts - date between interval '1' hour and interval '1' day", "bool true"),
        ("floor(ts to hour)", "timestamp 2024-05-02T01:00:00+08:00"),
        ("extract(epoch from date)", "float 1714579200"),
        ("to_timestamp(f)", "timestamp 1970-01-01T08:00:01.500+08:00"),
        ("to_timestamp('2024/5/2', 'dd.MM.yyyy', 'yyyy/M/d')", "timestamp 2024-05-02T00:00:00+08:00"),
        ("to_timestamp_ltz('2024-05-02 01', 'yyyy-MM-dd HH', 'UTC')", "timestamp 2024-05-02T09:00:00+08:00"),
        ("cast(ts as time)", "string 01:30:00.250"),
        ("encode(sha256(s), 'hex') = sha256(s)", "bool true"),
        ("encode(digest('', 'md5'), 'base64')", "string 1B2M2Y8AsgTpgAmY7PhCfg=="),
        (r#"json_value('{"a": "7"}', 'lax $.a' returning int default 0 on empty)"#, "int 7"),
        (r#"json_value('{"a": 1.10', '$.a')"#, "string null"),
        (r#"'{"a b": [{"c": 1.10}]}' ->> '$["a b"][0].c'"#, "string 1.10"),
        ("json_object(key 's' value s, 'date' value date)", r#"json {"s":"Abc","date":"2024-05-02"}"#),
        ("parse_url('http://li@[::1]:80/a?b#c', 'HOST') || parse_url('/a?bq=1&q=2', 'QUERY', 'q')", "string [::1]2"),
        ("ip_in('::ffff:10.0.0.1', '10.0.0.0/8') and not ip_in('2001:db8::1', '0.0.0.0/0')", "bool true"),
        ("ip_in('-', '10.0.0.0/8')", "bool null"),
        (
            "ua_is_robot('curl/8.5.0') and ua_is_robot('Mozilla/5.0 Chrome/116.0 Safari/537.36 (compatible; GPTBot/1.2)')",
            "bool true",
        ),
        ("ua_is_robot('Mozilla/5.0 (Linux; Android 10; CUBOT_X30) Chrome/120.0 Mobile Safari/537.36')", "bool false"),
    ];
    let wrong: Vec<_> = cases
        .iter()
        .map(|(sql, expected)| (sql, evaluate(sql), expected))
        .filter(|(_, got, expected)| got.as_deref() != Ok(**expected))
        .collect();
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn a_wrong_number_is_a_failure_and_never_a_result() {
    let failing = [
        "i / zero",
        "i % zero",
        "f / zero",
        "price / zero",
        "f / zero > 1",
        "lpad(s, 2000000000)",
        "s > 1",
        "cast(i || '.5' as int)",
        "cast(price as decimal(3,2))",
        "99999999999999999999999999999999999999 + price",
        "i << 64",
        "ln(zero)",
        "max + 1",
        "max * 2",
        "min - 1",
        "-min",
        "abs(min)",
        "min / -1",
        "huge * huge",
        "9223372036854775807 + 1",
        "cast(s as int)",
        "cast(huge as int)",
        "sqrt(-f)",
        "shard(s, 0)",
        "ts + interval '9000' year",
    ];
    let wrong: Vec<_> = failing
        .iter()
        .map(|sql| (sql, evaluate(sql)))
        .filter(|(_, got)| !got.as_ref().is_err_and(|cause| cause.starts_with("failed")))
        .collect();
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn what_cannot_work_is_refused_with_a_remedy() {
    let (deep, long) = (format!("{}1{}", "(".repeat(5000), ")".repeat(5000)), format!("i{}", " + 1".repeat(20_000)));
    let cases = [
        ("I + 1", "did you mean `i`"),
        ("uper(s)", "did you mean `upper`"),
        ("now()", "event_time"),
        ("sum(i)", "aggregates"),
        ("(select 1 from t)", "lookup"),
        ("1; drop table t", "not valid SQL"),
        ("s + 1", "cast"),
        ("ts > 'yesterday'", "yesterday"),
        ("ts - ts", "extract"),
        ("substr(s, -4)", "right(s, 4)"),
        (r"s rlike '\\d+'", r"write \d"),
        ("regexp_replace(s, 'a', 'b', 1)", "'g'"),
        ("date_format(ts, '%H:%i')", "%M"),
        ("str_to_date(s, '%Y-%m-%d %H:%i:%s')", "%M"),
        ("s = \"Abc\"", "single quotes"),
        ("date >= 20240101", "'2024-03-01'"),
        ("cast(i as date)", "yyyyMMdd"),
        ("year(i)", "to_timestamp"),
        ("if(i, 1, 0)", "x <> 0"),
        ("unix_timestamp()", "event_time"),
        ("current_date", "event_date"),
        ("iff(yes, 1, 0)", "list of functions"),
        ("isnan(f)", "no value is NaN"),
        ("upper(s, s)", "upper(s: string)"),
        ("date_trunc(s, ts)", "constant text"),
        ("date_trunc('fortnight', ts)", "week"),
        ("convert_tz(s, 'Shanghai', 'UTC')", "Asia/Shanghai"),
        ("regexp_like(s, '(a')", "unclosed group"),
        (r"regexp_like(s, '(\w{100}){100}')", "too large"),
        ("json_value(s, 'a.b')", "$.items[0].name"),
        ("ip_in(s, '10.0.0.0/33')", "10.0.0.0/8"),
        ("cast(s as blob)", "there is no type `blob`"),
        ("count(*) over ()", "aggregate"),
        ("upper(distinct s)", "only values"),
        ("array[1][0]", "count from 1"),
        ("array[i] < array[1]", "no order"),
        ("named_struct('name', s).nmae", "did you mean `name`"),
        ("s[1]", "json_value"),
        ("cast(s as map<int, int>)", "keys are text"),
        (r"split(s, '\\|')", "write '|'"),
        ("concat_ws(',', array[s])", "array_join"),
        ("i +", "found the end"),
        (&deep, "256 levels"),
        (&long, "256 levels"),
    ];
    for (sql, remedy) in cases {
        assert!(
            evaluate(sql).is_err_and(|cause| cause.starts_with("refused") && cause.contains(remedy)),
            "{sql:.40}: {:?}",
            evaluate(sql)
        );
    }
    assert_eq!(evaluate(&format!("i = 0{}", " or i = 1".repeat(250))).unwrap(), "bool false");
}
