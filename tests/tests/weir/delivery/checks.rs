//! What is found out before a row is written: by saving, by the plan, and by testing a connection.

use serde_json::{Value, json};
use weir_tests::*;

use super::support::*;

/// Revenue by city, in windows with these options, written to the stream of the topology's name.
fn revenue(name: &str, window: &str) -> String {
    format!(
        "name: {name}
timezone: UTC
nodes:
  - {{id: in, type: source, stream: orders, fields: {{ts: timestamp, city: string, amount: int}}, event_time: ts, lag: 0s}}
  - {{id: sum, type: window, input: in, key: [city], {window}, aggregates: {{amount: sum(amount)}}}}
  - {{id: out, type: output, input: sum, stream: {name}}}"
    )
}

fn order(minute: u32, city: &str, amount: i64) -> Value {
    json!({"ts": format!("2024-03-01T00:{minute:02}:00Z"), "city": city, "amount": amount})
}

#[tokio::test]
async fn a_table_that_cannot_keep_keys_apart_is_refused() {
    let weir = Weir::start().await;
    let admin = weir.admin();
    admin.send("rows", [json!({"id": 1, "code": "a"})]).await;
    for (name, db) in Db::all().await {
        db.connect(&admin, name).await;
        let serial = db.pick("serial primary key", "int auto_increment primary key");
        let tables = [
            ("unindexed", "id int, code varchar(9)", Some("no unique index on (id)")),
            ("wider", "id int, code varchar(9), unique (id, code)", Some("no unique index on (id)")),
            ("twice", "id int primary key, code varchar(9) unique", Some("second unique index, on (code)")),
            ("narrow", "id int primary key", Some("no table column `code`")),
            ("needy", "id int primary key, code varchar(9), extra int not null", Some("needs a value for `extra`")),
            ("numbered", &format!("n {serial}, id int unique, code varchar(9), note int not null default 0"), None),
        ];
        let document = |table: &str| json!({"from": {"stream": "rows"}, "to": {"connection": name, "table": table}, "key": ["id"]});
        for (table, columns, refusal) in tables {
            db.execute(&format!("create table {table} ({columns})")).await;
            let reply = admin.put(&format!("/sink-mappings/{name}"), document(table)).await;
            refusal.map_or_else(|| reply.ok(), |words| reply.refused(422, words));
        }
        admin.put("/sink-mappings/other", document("missing")).await.refused(422, "create_table");
    }
    admin.get("/sink-mappings/other").await.refused(404, "other");
}

#[tokio::test]
async fn results_that_would_share_a_row_are_refused() {
    let weir = Weir::start().await;
    let (admin, db) = (weir.admin(), Db::postgres().await);
    db.connect(&admin, "db").await;
    for (name, window) in [("minutes", "length: 5m"), ("days", "length: 1d"), ("steps", "length: 1d, step: 5m")] {
        admin.save(&revenue(name, window)).await.ok();
    }
    let day = "cast(window_start as date)";
    let cases = [
        ("minutes", json!({"city": "city", "at": "window_start"}), json!({}), None),
        ("minutes", json!({"city": "city"}), json!({}), Some("latest_by: window_end")),
        ("minutes", json!({"city": "city"}), json!({"latest_by": "window_end"}), None),
        ("minutes", json!({"city": "city"}), json!({"latest_by": "city"}), Some("name a timestamp")),
        ("minutes", json!({"city": "city"}), json!({"mode": "keep_first"}), None),
        ("minutes", json!({"at": "window_start"}), json!({}), Some("add `city`")),
        ("minutes", json!({"at": "window_start"}), json!({"latest_by": "window_end"}), Some("add `city`")),
        ("minutes", json!({"city": "upper(city)", "at": "window_end"}), json!({}), Some("differ in city")),
        ("minutes", json!({"city": "city", "at": day}), json!({}), Some("differ in window")),
        ("minutes", json!({"city": "town", "at": "window_end"}), json!({}), Some("town")),
        ("days", json!({"city": "city", "at": day}), json!({}), None),
        ("steps", json!({"city": "city", "at": "window_start"}), json!({}), Some("add `window_end`")),
        ("steps", json!({"city": "city", "at": "window_end"}), json!({}), None),
        ("steps", json!({"city": "city", "at": day}), json!({"latest_by": "window_end"}), None),
    ];
    for (number, (stream, columns, mut document, refusal)) in cases.into_iter().enumerate() {
        document["key"] = columns.as_object().unwrap().keys().cloned().collect();
        document["to"] = json!({"connection": "db", "table": format!("t{number}")});
        (document["from"], document["columns"], document["create_table"]) =
            (json!({"stream": stream}), columns, json!(true));
        let reply = admin.put(&format!("/sink-mappings/m{number}"), document).await;
        refusal.map_or_else(|| reply.ok(), |words| reply.refused(422, words));
    }
}

#[tokio::test]
async fn a_mapping_may_be_saved_before_its_stream_and_its_topology_and_is_checked_when_they_come() {
    let weir = Weir::start().await;
    let (admin, db) = (weir.admin(), Db::postgres().await);
    db.connect(&admin, "db").await;
    let document = json!({
        "from": {"stream": "gmv-5m"},
        "to": {"connection": "db", "table": "gmv_5m"},
        "key": ["city", "window_start"],
        "columns": {"city": "city", "window_start": "window_start", "gmv": "amount"},
        "create_table": true,
    });
    let mapping = Mapped::save(&admin, "gmv", document).await;
    let careless = json!({"from": {"stream": "gmv-5m"}, "to": {"connection": "db", "table": "c"}, "key": ["city"], "create_table": true});
    let careless = Mapped::save(&admin, "careless", careless).await;
    admin.deploy(&revenue("gmv-5m", "length: 5m")).await;
    admin.send("orders", [order(0, "a", 1), order(1, "a", 2), order(6, "a", 4), order(20, "b", 0)]).await;
    mapping.await_counts(2, 0).await;
    assert_eq!(db.rows("select city, extract(minute from window_start), gmv from gmv_5m").await, ["a|0|3", "a|5|4"]);
    assert_eq!(careless.await_error("failing", "share a row").await["delivery"]["delivered"], 0);

    let read = mapping.read().await;
    assert_eq!(admin.put(&mapping.path, read.clone()).await.ok()["delivery"]["delivered"], 2);
    assert_eq!(admin.get("/sink-mappings").await.ok().as_array().unwrap().len(), 2);
    assert_eq!(admin.delete(&mapping.path).await.status, 204);
    assert_eq!(admin.get("/streams/gmv-5m").await.ok()["readers"], json!(["mapping/careless"]));
}

#[tokio::test]
async fn the_plan_reads_the_table_proposes_columns_and_shows_rows_without_writing() {
    let weir = Weir::start().await;
    let (admin, db) = (weir.admin(), Db::postgres().await);
    db.connect(&admin, "db").await;
    db.execute(r#"create table gmv ("City" text, "windowStart" timestamp, amount int, note text, primary key ("City", "windowStart"))"#).await;
    admin.deploy(&revenue("sums", "length: 5m")).await;
    admin.send("orders", [order(0, "a", 1), order(20, "b", 0)]).await;
    eventually("a result", async || !admin.records("sums").await.is_empty()).await;
    let document = |table| json!({"from": {"stream": "sums"}, "to": {"connection": "db", "table": table}, "timezone": "Asia/Shanghai"});

    let plan = admin.post("/sink-mapping-plan", document("gmv")).await.ok();
    assert_eq!(plan["problems"], json!([]));
    assert_eq!(plan["table"]["columns"][1]["type"], "timestamp without time zone");
    assert_eq!(plan["proposed"]["key"], json!(["City", "windowStart"]));
    assert_eq!(plan["sample"][0]["cells"], json!({"City": "a", "windowStart": "2024-03-01 08:00:00", "amount": "1"}));
    assert_eq!(db.rows("select count(*) from gmv").await, ["0"]);

    let plan = admin.post("/sink-mapping-plan", document("new")).await.ok();
    assert!(
        plan["create_statement"].as_str().unwrap().contains(r#"primary key ("city", "window_start", "window_end")"#)
    );
    assert_eq!(admin.get("/connections/db/tables").await.ok(), json!(["gmv"]));
    let made = admin.post("/sink-mapping-table", plan["proposed"].clone()).await.ok();
    assert_eq!((&made["problems"], &made["create_statement"]), (&json!([]), &Value::Null));
    assert_eq!(admin.get("/connections/db/tables").await.ok(), json!(["gmv", "new"]));
}

#[tokio::test]
async fn a_connection_is_tested_and_its_secret_is_never_shown_stored_or_logged() {
    let (weir, admin, _) = weir_with_kafka().await;
    for (name, db) in Db::all().await {
        db.connect(&admin, name).await;
        let mut view = admin.get(&format!("/connections/{name}")).await.ok();
        admin.post(&format!("/connections/{name}/test"), view.clone()).await.ok();
        view["url"] = json!(db.url().replace(PASSWORD, "wrong-secret"));
        let refusal = admin.post(&format!("/connections/{name}/test"), view).await;
        refusal.refused(409, db.pick("password", "Access denied"));
        assert!(!refusal.text.contains("wrong-secret"));
    }
    connect(&admin, "redis", "redis", &Redis::shared().await.url()).await;
    connect(&admin, "hbase", "hbase", &Hbase::shared().await.url()).await;
    for (name, word) in
        [("kafka", "Kafka"), ("postgres", "Postgres"), ("mariadb", "MariaDB"), ("redis", "Redis"), ("hbase", "HBase")]
    {
        let reply = admin.post(&format!("/connections/{name}/test"), Value::Null).await;
        assert!(reply.ok()["message"].as_str().unwrap().contains(word), "{}", reply.text);
    }

    let nowhere = format!("127.0.0.1:{}", free_port());
    admin.send("rows", [json!({"id": 1})]).await;
    for (kind, to) in [("postgres", json!({"table": "t"})), ("redis", json!({"key": "k:{id}"})), ("http", json!({}))] {
        let (name, mut to) = (format!("down-{kind}"), to);
        connect(&admin, &name, kind, &format!("{kind}://weir:hidden-word@{nowhere}/0?password=hidden-word")).await;
        let refusal = admin.post(&format!("/connections/{name}/test"), Value::Null).await;
        refusal.refused(503, "refused");
        to["connection"] = json!(name);
        let status = Mapped::save(&admin, &name, json!({"from": {"stream": "rows"}, "to": to}))
            .await
            .await_error("retrying", "")
            .await;
        assert!(!format!("{status} {}", refusal.text).contains("hidden-word"));
    }
    let own =
        Db::Postgres(Database { url: String::new(), pool: sqlx::Pool::connect(weir.database_url()).await.unwrap() });
    let stored = own.rows("select encode(sealed, 'escape') from weir.connections").await;
    assert_eq!(stored.len(), 9);
    let shown =
        [admin.get("/connections").await.text, admin.get("/audit").await.text, weir.log(), stored.concat()].concat();
    assert!(!shown.contains("hidden-word") && !shown.contains(PASSWORD));
}
