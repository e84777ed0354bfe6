//! Comparing tables, queries and files.

mod repair;

use std::{fs::File, io::Write, sync::Arc};

use parquet::{
    data_type::{ByteArrayType, Int64Type},
    file::writer::SerializedFileWriter,
    schema::parser::parse_message_type,
};
use weir_tests::*;

use crate::shop::{await_alert, verdict};

const DAY: &str = "select * from figures where window_start >= :from and window_start < :to";

/// Four figures of 2024-03-01 in Shanghai, and one of the day after, in the connection `shop`.
async fn realtime(admin: &Client) -> Database<sqlx::Postgres> {
    let database = Postgres::shared().await.database().await;
    database
        .execute(
            "create table figures (city text, shop bigint, window_start timestamptz, gmv numeric(12, 2));
             insert into figures values
               ('上海', 9007199254740993, '2024-02-29 16:00Z', 10.10), ('上海', 9007199254740992, '2024-02-29 16:00Z', 20),
               (null, 1, '2024-03-01 02:00Z', null), ('=Oslo', 1, '2024-03-01 15:55Z', 1000), ('Lima', 1, '2024-03-01 16:00Z', 5)",
        )
        .await;
    admin.put("/connections/shop", json!({"type": "postgres", "url": database.url})).await.ok();
    database
}

fn against(offline: Value) -> Value {
    json!({
        "realtime": {"connection": "shop", "query": DAY},
        "offline": offline,
        "key": ["city", "shop", "window_start"],
        "compare": {"gmv": {}},
        "timezone": "Asia/Shanghai",
    })
}

fn query(sql: &str) -> Value {
    against(json!({"connection": "shop", "query": sql}))
}

async fn run(admin: &Client, document: Value) -> Value {
    admin.put("/reconciliations/gmv", document).await.ok();
    admin.post("/reconciliations/gmv/run", json!({"from": "2024-03-01", "to": "2024-03-02"})).await.ok()
}

#[track_caller]
fn assert_says(run: &Value, status: &str, words: &str) {
    assert!(run["status"] == status && run["message"].as_str().is_some_and(|message| message.contains(words)), "{run}");
}

#[tokio::test]
async fn keys_and_values_match_across_databases_types_and_zones() {
    let weir = Weir::start().await;
    let admin = weir.admin();
    realtime(&admin).await;
    for warehouse in [MariaDb::shared().await.database().await, MySql::shared().await.database().await] {
        warehouse
            .execute(
                "create table figures (City varchar(20) character set utf8mb4, shop decimal(20, 1), window_start datetime, gmv double,
                   dt varchar(10), stamp timestamp null);
                 insert into figures values ('上海', 9007199254740993, '2024-03-01 00:00', 10.1, '2024-03-01', null),
                   ('上海', 9007199254740992, '2024-03-01 00:00', 20, '2024-03-01', null), (null, 1, '2024-03-01 10:00', null, '2024-03-01', null),
                   ('=Oslo', 1, '2024-03-01 23:55', 1000, '2024-03-01', null), ('Lima', 1, '2024-03-02 00:00', 6, '2024-03-02', null);
                 set time_zone = '+08:00'; update figures set stamp = window_start",
            )
            .await;
        admin.put("/connections/warehouse", json!({"type": "mysql", "url": warehouse.url})).await.ok();
        let offline = |sql: &str| against(json!({"connection": "warehouse", "query": sql}));
        let stamps = "select city, shop, stamp as window_start, gmv from figures where stamp >= :from and stamp < :to";
        for sql in [DAY, "select * from figures where dt = :date", stamps] {
            let run = run(&admin, offline(sql)).await;
            assert_eq!(verdict(&run), ("match", [4, 0, 0, 0]), "{run}");
        }

        warehouse.execute("update figures set gmv = 1000.5 where gmv = 1000").await;
        for (tolerance, status) in
            [(json!({}), "mismatch"), (json!({"relative": 0.001}), "match"), (json!({"absolute": 0.4}), "mismatch")]
        {
            let mut document = offline(DAY);
            document["compare"]["gmv"] = tolerance;
            assert_eq!(run(&admin, document).await["status"], status);
        }
        for sql in ["delete from figures", "drop table figures", "select * from figures; drop table figures"] {
            assert_eq!(run(&admin, offline(sql)).await["status"], "error");
        }
        let mut slow = offline("select * from figures where sleep(30) = 0");
        slow["timeout"] = json!("1s");
        assert_eq!(run(&admin, slow).await["status"], "error");
        warehouse.execute("select * from figures").await;
    }
}

#[tokio::test]
async fn differences_are_counted_shown_charted_and_exported() {
    let weir = Weir::start().await;
    let admin = weir.admin();
    let database = realtime(&admin).await;
    database
        .execute(
            "create table offline as select *, (window_start at time zone 'Asia/Shanghai')::date as dt from figures;
             update offline set gmv = 999 where gmv = 1000; update offline set shop = 7 where gmv = 20",
        )
        .await;
    let found = run(&admin, query("select * from offline where dt >= :date and dt < :date + 1")).await;
    assert_eq!(verdict(&found), ("mismatch", [5, 1, 1, 1]), "{found}");
    let different = json!({
        "kind": "different",
        "key": {"city": "=Oslo", "shop": "1", "window_start": "2024-03-01T23:55:00+08:00"},
        "realtime": {"gmv": "1000"},
        "offline": {"gmv": "999"},
        "columns": ["gmv"],
    });
    assert_eq!(found["rows"][2], different);
    assert_eq!(
        [&found["series"][0]["realtime"], &found["series"][0]["offline"]],
        [&json!([30.1, null, 1000.0]), &json!([30.1, null, 999.0])]
    );
    let csv = admin.get(&format!("/reconciliations/gmv/runs/{}/differences.csv", found["id"])).await.text;
    let expected = "\u{feff}difference,city,shop,window_start,gmv (realtime),gmv (offline)\n\
        missing,上海,7,2024-03-01T00:00:00+08:00,,20\nextra,上海,9007199254740992,2024-03-01T00:00:00+08:00,20,\n\
        different,'=Oslo,1,2024-03-01T23:55:00+08:00,1000,999\n";
    assert_eq!(csv, expected);
    admin.post("/reconciliations/gmv/repair", Value::Null).await.refused(409, "set `topology`");

    // Another day that matches does not mend this one.
    assert_eq!(admin.post("/reconciliations/gmv/run", json!({"date": "2024/3/2"})).await.ok()["status"], "match");
    await_alert(&admin, "mismatch", "firing").await;
    assert_eq!(run(&admin, query(DAY)).await["status"], "match");
    await_alert(&admin, "mismatch", "resolved").await;
    assert_eq!(admin.get("/reconciliations/gmv/runs").await.ok().as_array().unwrap().len(), 3);
    let read = admin.get("/reconciliations/gmv").await.ok();
    assert_eq!(admin.put("/reconciliations/gmv", read.clone()).await.ok(), read);
}

#[tokio::test]
async fn an_empty_late_or_unready_side_is_never_a_match() {
    let weir = Weir::start().await;
    let admin = weir.admin();
    let database = realtime(&admin).await;
    assert_says(&run(&admin, query(&format!("{DAY} and false"))).await, "inconclusive", "offline side has no rows");
    assert_says(&admin.post("/reconciliations/gmv/run", Value::Null).await.ok(), "inconclusive", "has no rows");
    assert_says(&run(&admin, query(&format!("{DAY} and gmv < 100"))).await, "inconclusive", "offline side is behind");

    database.execute("create table loads (dt text)").await;
    let mut held = query(DAY);
    held["ready_when"] = json!("select count(*) from loads where dt = :date");
    assert_says(&run(&admin, held.clone()).await, "inconclusive", "not ready");
    database.execute("insert into loads values ('2024-03-01')").await;
    assert_eq!(run(&admin, held).await["status"], "match");
    assert_eq!(admin.get("/alerts").await.ok(), json!([]));
}

#[tokio::test]
async fn a_query_only_reads_within_its_time_and_its_faults_are_named() {
    let weir = Weir::start().await;
    let admin = weir.admin();
    let database = realtime(&admin).await;
    for (sql, words) in [
        ("delete from figures returning *", "read-only"),
        ("select * from figures; commit; delete from figures", "multiple commands"),
        ("drop table figures", "gives no rows"),
        ("select city, shop, window_start, gmv as gvm from figures", "no column `gmv`"),
        ("select * from figures union all select * from figures", "several rows"),
        ("select city, shop, 1709222400 as window_start, gmv from figures", "is not a time"),
        ("select figures.* from figures, pg_sleep(60)", "time"),
    ] {
        let mut document = query(sql);
        document["timeout"] = json!(if sql.contains("sleep") { "3s" } else { "1m" });
        assert_says(&run(&admin, document).await, "error", words);
    }
    assert_eq!(sqlx::query("select from figures").fetch_all(&database.pool).await.unwrap().len(), 5);

    let mut wrong = against(json!({"connection": "nowhere", "query": "select 1", "file": "x"}));
    (wrong["schedule"], wrong["keys"]) = (json!("daily at seven"), json!([]));
    wrong["offline"].as_object_mut().unwrap().remove("file");
    let refusal = admin.put("/reconciliations/wrong", wrong).await;
    ["did you mean `key`", "cron", "no connection `nowhere`"]
        .iter()
        .for_each(|words| drop(refusal.refused(422, words)));
    admin.put("/reconciliations/wrong", against(json!({"file": "x.csv"}))).await.refused(403, "--files-dir");
}

fn write_parquet(file: File, time_type: &str, times: [i64; 3]) {
    let schema = format!(
        "message m {{ required int64 gmv (DECIMAL(12, 2)); required int64 window_start (TIMESTAMP({time_type}));
           required int64 shop; required binary city (STRING); }}"
    );
    let mut writer =
        SerializedFileWriter::new(file, Arc::new(parse_message_type(&schema).unwrap()), Default::default()).unwrap();
    let mut group = writer.next_row_group().unwrap();
    for numbers in [[1010, 2000, 100_000], times, [9007199254740993, 9007199254740992, 1]] {
        let mut column = group.next_column().unwrap().unwrap();
        column.typed::<Int64Type>().write_batch(&numbers, None, None).unwrap();
        column.close().unwrap();
    }
    let mut column = group.next_column().unwrap().unwrap();
    column.typed::<ByteArrayType>().write_batch(&["上海", "上海", "=Oslo"].map(Into::into), None, None).unwrap();
    column.close().unwrap();
    group.close().unwrap();
    writer.close().unwrap();
}

#[tokio::test]
async fn files_of_each_format_are_read_and_cut_to_the_range() {
    let folder = Scratch::new();
    let weir = Weir::options().arg("--files-dir").arg(folder.path().to_str().unwrap()).start().await;
    let admin = weir.admin();
    realtime(&admin).await.execute("delete from figures where city is null").await;
    let csv = "\u{feff}Shop, city ,window_start,gmv\r\n9007199254740993,上海,2024-03-01 00:00:00,10.1\r\n\
        9007199254740992,上海,2024/03/01 00:00,20.000\r\n,,,\r\n1,=Oslo,2024-03-01T15:55:00Z,1e3\r\n1,Lima,2024-03-02 00:00:00,99\r\n";
    folder.write("all.csv", csv);
    let (before, after) = csv
        .trim_start_matches('\u{feff}')
        .replace(',', ";")
        .split_once("上海")
        .map(|(a, b)| (a.to_owned(), b.replace("上海", "\0")))
        .unwrap();
    let gbk = |text: &str| {
        text.bytes()
            .flat_map(|byte| if byte == 0 { b"\xc9\xcf\xba\xa3".to_vec() } else { vec![byte] })
            .collect::<Vec<_>>()
    };
    folder.write("gbk.csv", gbk(&format!("{before}\0{after}")));
    let line = |city, shop: u64, time, gmv: f64| {
        json!({"city": city, "shop": shop, "window_start": time, "gmv": gmv}).to_string() + "\n"
    };
    folder.write(
        "2024-03-01-a.jsonl",
        line("上海", 9007199254740993, "2024-02-29T16:00:00Z", 10.1) + &line("=Oslo", 1, "2024-03-01 23:55:00", 1000.0),
    );
    let mut packed = flate2::write::GzEncoder::new(Vec::new(), Default::default());
    packed.write_all(line("上海", 9007199254740992, "2024-03-01T00:00:00+08:00", 20.0).as_bytes()).unwrap();
    folder.write("2024-03-01-b.jsonl.gz", packed.finish().unwrap());
    let seconds = [1_709_222_400, 1_709_222_400, 1_709_308_500];
    write_parquet(
        File::create(folder.path().join("utc.parquet")).unwrap(),
        "MICROS, true",
        seconds.map(|at| at * 1_000_000),
    );
    write_parquet(
        File::create(folder.path().join("local.parquet")).unwrap(),
        "NANOS, false",
        seconds.map(|at| (at + 8 * 3600) * 1_000_000_000),
    );

    let files = ["all.csv", ":date-*", "utc.parquet", "local.parquet"].map(|file| json!({"file": file}));
    for offline in files.into_iter().chain([json!({"file": "gbk.csv", "encoding": "gbk"})]) {
        let run = run(&admin, against(offline.clone())).await;
        assert_eq!(verdict(&run), ("match", [3, 0, 0, 0]), "{offline} gave {run}");
    }
    folder.write("array.json", "[{}]");
    folder.write("total.csv", format!("{csv},合计,,1129.1"));
    folder.write("grouped.csv", csv.replace("1e3", "\"1,000\""));
    for (offline, status, words) in [
        (json!({"file": "gbk.csv"}), "error", "`encoding`"),
        (json!({"file": "array.json"}), "error", "no record has had the field"),
        (json!({"file": "total.csv"}), "error", "`skip_footer: 1`"),
        (json!({"file": "grouped.csv"}), "error", "line 5: column `gmv`: `1,000` is not a number"),
        (json!({"file": "not-yet-*.csv"}), "inconclusive", "no rows"),
    ] {
        assert_says(&run(&admin, against(offline)).await, status, words);
    }
    admin.put("/reconciliations/gmv", against(json!({"file": "../*"}))).await.refused(403, "not below");
}

#[tokio::test]
async fn a_schedule_runs_for_yesterday_and_a_run_that_cannot_is_an_alert() {
    let weir = Weir::start().await;
    let admin = weir.admin();
    let database = realtime(&admin).await;
    database
        .execute("insert into figures select 'Oslo', 1, now() - n * interval '1 day', 1 from generate_series(0, 2) n")
        .await;
    let mut document = query(&DAY.replace("figures", "warehouse"));
    document["schedule"] = json!("* * * * * *");
    admin.put("/reconciliations/gmv", document).await.ok();
    await_alert(&admin, "check_failing", "firing").await;

    let mut live = admin.live().await;
    database.execute("create table warehouse as select * from figures").await;
    let run = live.next_where("reconciliation", |run| run["status"] != "error").await;
    assert_eq!((verdict(&run), &run["trigger"]), (("match", [1, 0, 0, 0]), &json!("schedule")));
    let [from, to, started] = ["from", "to", "started_at"]
        .map(|time| run[time].as_str().unwrap().parse::<chrono::DateTime<chrono::Utc>>().unwrap());
    assert!(
        from.format("%T").to_string() == "16:00:00"
            && (to - from).num_hours() == 24
            && (0..=24).contains(&(started - to).num_hours())
    );
    await_alert(&admin, "check_failing", "resolved").await;
    assert_eq!(admin.get("/alerts").await.ok().as_array().unwrap().len(), 1);
}
