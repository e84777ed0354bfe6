//! Each line of `postgres.txt` and `mysql.txt` is an expression, and after `=>` the database's spelling of it if that
//! differs. Both must give the same value for every generated row. `WEIR_SEED` picks other rows.

use std::collections::HashMap;

use chrono::DateTime;
use serde_json::{Map, Value, json, value::RawValue};
use sqlx::AssertSqlSafe;
use weir_tests::*;

use super::rows::{COLUMNS, ZONE, generate};

const ROWS: usize = 300;
const FAILED: &str = "failed";

fn pairs(list: &str) -> Vec<(&str, &str)> {
    let lines = list.lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
    lines.map(|line| line.split_once(" => ").unwrap_or((line, line))).collect()
}

fn table(system: usize) -> String {
    format!(
        "create table generated_rows ({})",
        COLUMNS.map(|(name, types)| format!("{name} {}", types[system])).join(", ")
    )
}

/// Each expression's JSON for each row, and whether it is a float.
async fn weirs_answers(pairs: &[(&str, &str)], rows: &[Map<String, Value>]) -> Vec<(Vec<String>, bool)> {
    let scratch = Scratch::new();
    scratch.write("in.jsonl", rows.iter().map(|row| format!("{}\n", json!(row))).collect::<String>());
    let fields: Map<String, Value> =
        COLUMNS.iter().map(|(name, types)| ((*name).to_owned(), json!(types[0]))).collect();
    let mut nodes = vec![json!({"id": "in", "type": "source", "stream": "in", "fields": fields})];
    for (at, (sql, _)) in pairs.iter().enumerate() {
        let set = json!({"id": "id", "value": sql, "type": format!("typeof({sql})")});
        nodes.push(
            json!({"id": format!("m{at}"), "type": "map", "input": "in", "set": set, "keep": ["id", "value", "type"]}),
        );
        nodes.push(
            json!({"id": format!("o{at}"), "type": "output", "input": format!("m{at}"), "stream": format!("o{at}")}),
        );
    }
    scratch
        .write("t.yaml", json!({"name": "t", "timezone": ZONE.name(), "parallelism": 1, "nodes": nodes}).to_string());
    let mut run = tokio::process::Command::from(weir_command());
    let ran =
        run.args(["run", "t.yaml", "--input", "in=in.jsonl", "--out", "out"]).current_dir(scratch.path()).output();
    let ran = ran.await.unwrap();
    let answers = |at: usize| {
        let lines = std::fs::read_to_string(scratch.path().join(format!("out/o{at}.jsonl")));
        let (mut values, mut is_float) = (vec![FAILED.to_owned(); rows.len()], false);
        for line in lines.unwrap_or_else(|_| panic!("{}", String::from_utf8_lossy(&ran.stderr))).lines() {
            let row: HashMap<&str, &RawValue> = serde_json::from_str(line).unwrap();
            values[row["id"].get().parse::<usize>().unwrap()] = row["value"].get().to_owned();
            is_float = row["type"].get() == "\"float\"";
        }
        (values, is_float)
    };
    (0..pairs.len()).map(answers).collect()
}

/// One spelling for each value. Exact numbers keep every digit.
fn plain(json: &str) -> String {
    match serde_json::from_str(json) {
        Ok(Value::String(text)) => {
            DateTime::parse_from_rfc3339(&text).map_or(format!("'{text}'"), |time| time.to_utc().to_string())
        }
        Ok(Value::Number(_)) if json.contains('.') => json.trim_end_matches('0').trim_end_matches('.').to_owned(),
        Ok(value @ (Value::Array(_) | Value::Object(_))) => value.to_string(),
        _ => json.to_owned(),
    }
}

/// `answers` gives the database's JSON for each row, and `adapt` makes Weir's comparable with that.
async fn compare(
    list: &str,
    rows: &[Map<String, Value>],
    answers: impl AsyncFn(&str) -> Vec<String>,
    adapt: fn(&str) -> &str,
) {
    let mut differences = Vec::new();
    for pairs in pairs(list).chunks(200) {
        for ((sql, theirs), (values, is_float)) in pairs.iter().zip(weirs_answers(pairs, rows).await) {
            assert!(values.iter().any(|value| value != FAILED && value != "null"), "{sql} has no value in any row");
            let expected = answers(theirs).await;
            assert_eq!(expected.len(), rows.len());
            let is_same = |ours: &str, theirs: &str| match (ours.parse::<f64>(), theirs.parse::<f64>()) {
                (Ok(a), Ok(b)) if is_float => (a - b).abs() <= 1e-13 * a.abs(),
                _ => plain(adapt(ours)) == plain(adapt(theirs)),
            };
            if let Some(id) = (0..rows.len()).find(|id| !is_same(&values[*id], &expected[*id])) {
                let is_named = |name: &str| sql.split(|sign: char| !sign.is_alphanumeric()).any(|word| word == name);
                let row: Map<_, _> = rows[id].clone().into_iter().filter(|(name, _)| is_named(name)).collect();
                differences.push(format!("{sql} is {}, not {}, for {}", values[id], expected[id], json!(row)));
            }
        }
    }
    assert!(differences.is_empty(), "{}", differences.join("\n"));
}

#[tokio::test]
async fn functions_give_what_postgres_gives() {
    let (database, rows) = (Postgres::shared().await.database().await, generate(ROWS));
    // Postgres has infinity and NaN where Weir fails the row.
    let attempt = format!(
        "create function attempt(expression text, wanted bigint) returns text language plpgsql set timezone = '{ZONE}' as $$
         declare answer text;
         begin
           execute format('select to_json(%s) from generated_rows where id = %s', expression, wanted) into answer;
           return case when answer ~ '^\"(-?Infinity|NaN)\"$' then '{FAILED}' else coalesce(answer, 'null') end;
         exception when data_exception then return '{FAILED}';
         end $$"
    );
    database.execute(&format!("{}; {attempt}", table(1))).await;
    let insert = "insert into generated_rows select * from jsonb_populate_recordset(null::generated_rows, $1)";
    sqlx::query(insert).bind(json!(rows)).execute(&database.pool).await.unwrap();
    let answers = async |sql: &str| {
        let query = sqlx::query_scalar("select attempt($1, id) from generated_rows order by id").bind(sql);
        query.fetch_all(&database.pool).await.unwrap_or_else(|error| panic!("{sql}: {error}"))
    };
    compare(include_str!("postgres.txt"), &rows, answers, |json| json).await;
}

#[tokio::test]
async fn functions_with_mysqls_names_give_what_it_gives() {
    let (database, rows) = (MySql::shared().await.database().await, generate(ROWS));
    // MySQL gets the clock's readings, without their offsets.
    let literal = |(name, value): (&String, &Value)| match value.as_str() {
        Some(time) if name == "t" || name == "u" => format!("'{}'", &time[..23]),
        Some(text) => format!("'{}'", text.replace('\\', r"\\")),
        None => value.to_string(),
    };
    let tuples = rows.iter().map(|row| format!("({})", row.iter().map(literal).collect::<Vec<_>>().join(", ")));
    let values = tuples.collect::<Vec<_>>().join(", ");
    database
        .execute(&format!("{} collate utf8mb4_0900_bin; insert into generated_rows values {values}", table(2)))
        .await;
    let answers = async |sql: &str| {
        let query =
            format!("select cast(json_extract(json_array({sql}), '$[0]') as char) from generated_rows order by id");
        let answers = sqlx::query_scalar(AssertSqlSafe(query)).fetch_all(&database.pool).await;
        answers.unwrap_or_else(|error| panic!("{sql}: {error}"))
    };
    compare(include_str!("mysql.txt"), &rows, answers, |json| if json == FAILED { "null" } else { json }).await;
}
