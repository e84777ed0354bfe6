//! What goes wrong in SQL sinks, on Postgres, MariaDB and MySQL.

use serde_json::{Map, Value, json};
use weir_tests::*;

use super::support::*;

fn into_table(stream: &str, connection: &str, key: &[&str]) -> Value {
    json!({"from": {"stream": stream}, "to": {"connection": connection, "table": "t"}, "key": key})
}

#[tokio::test]
async fn the_last_change_of_each_key_stands_under_names_that_need_quotes() {
    let (_weir, admin, kafka) = weir_with_kafka().await;
    let topic = kafka.topic("changes", 3).await;
    let put = |id: i64, text: &str| (json!({"select": id}), json!({"select": id, "a\"b`c": text, "城市": "上海"}));
    let delete = |id: i64| (json!({"select": id}), Value::Null);
    let big = 9_007_199_254_740_993;
    let changes =
        [put(1, "old"), put(2, "gone"), put(3, "old"), put(big, "'); drop table t; --"), put(big - 1, "near")];
    send_changes(&topic, changes.into_iter().chain([put(1, "new"), delete(2), delete(3), put(3, "back"), delete(4)]))
        .await;
    send_changes(&topic, [delete(big - 1)]).await;
    for (name, db) in Db::all().await {
        db.connect(&admin, name).await;
        let to = json!({"connection": name, "table": "Odd \"table`; --"});
        let document = json!({"from": from_topic(&topic), "to": to, "key": ["select"], "create_table": true});
        Mapped::save(&admin, name, document).await.await_counts(11, 0).await;
        let table = db.pick(r#""Odd ""table`; --""#, r#"`Odd "table``; --`"#);
        let expected = ["1|new|上海", "3|back|上海", "9007199254740993|'); drop table t; --|上海"];
        assert_eq!(db.rows(&format!("select * from {table}")).await, expected, "{name}");
    }
}

#[tokio::test]
async fn every_type_arrives_exactly_in_a_created_table() {
    let weir = Weir::start().await;
    let admin = weir.admin();
    let fields = r#"{id: int, s: string, f: float, d: "decimal(30,4)", b: bool, day: date, at: timestamp, j: json}"#;
    let nodes = format!(
        "[{{id: in, type: source, stream: raw, fields: {fields}}}, {{id: out, type: output, input: in, stream: typed, key: id}}]"
    );
    admin.deploy(&format!("{{name: types, nodes: {nodes}}}")).await;
    let row = r#"{"id": 1, "s": "😀", "f": 0.1, "d": 12345678901234567890.1234, "b": true, "day": "2024-02-29",
                  "at": "2024-03-01T00:00:00.123Z", "j": {"a": [1]}}"#;
    admin.send("raw", [&*row.replace('\n', ""), r#"{"id": 2}"#]).await;
    for (name, db) in Db::all().await {
        db.connect(&admin, name).await;
        let mut document = into_table("typed", name, &["id"]);
        (document["create_table"], document["timezone"]) = (json!(true), json!("Asia/Shanghai"));
        Mapped::save(&admin, name, document).await.await_counts(2, 0).await;
        let sql = db.pick(
            "b::int, day, at at time zone 'Asia/Shanghai', j #> '{a,0}'",
            "b, day, at, json_extract(j, '$.a[0]')",
        );
        let expected = [
            "1|😀|0.1|12345678901234567890.1234|1|2024-02-29|2024-03-01 08:00:00.123|1",
            "2|null|null|null|null|null|null|null",
        ];
        assert_eq!(db.rows(&format!("select id, s, f, d, {sql} from t")).await, expected, "{name}");
    }
}

#[tokio::test]
async fn a_time_takes_the_mappings_zone_only_where_the_column_has_none() {
    let weir = Weir::start().await;
    let admin = weir.admin();
    admin.send("times", [json!({"at": "2024-03-01T20:00:00Z"})]).await;
    for (name, db) in Db::all().await {
        db.connect(&admin, name).await;
        let (zoned, local) = db.pick(("timestamptz", "timestamp"), ("timestamp null", "datetime"));
        db.execute(&format!("create table t (zoned {zoned}, local {local}, day date, millis bigint)")).await;
        let mut document = into_table("times", name, &[]);
        document["columns"] = json!({"zoned": "at", "local": "at", "day": "at", "millis": "at"});
        document["timezone"] = json!("Asia/Shanghai");
        Mapped::save(&admin, name, document).await.await_counts(1, 0).await;
        let seconds = db.pick("extract(epoch from zoned)::int", "unix_timestamp(zoned)");
        let rows = db.rows(&format!("select {seconds}, local, day, millis from t")).await;
        assert_eq!(rows, ["1709323200|2024-03-02 04:00:00|2024-03-02|1709323200000"], "{name}");
    }
}

#[tokio::test]
async fn a_batch_may_have_more_values_than_a_statement_has_parameters() {
    let weir = Weir::start().await;
    let admin = weir.admin();
    let row = |id: i64| Value::Object((0..100).map(|column| (format!("c{column}"), json!(id))).collect::<Map<_, _>>());
    admin.send("wide", (0..700).map(row)).await;
    for (name, db) in Db::all().await {
        db.connect(&admin, name).await;
        let mut document = into_table("wide", name, &["c0"]);
        document["create_table"] = json!(true);
        Mapped::save(&admin, name, document).await.await_counts(700, 0).await;
        assert_eq!(db.rows("select count(*), sum(c99) from t").await, ["700|244650"], "{name}");
    }
}

#[tokio::test]
async fn every_column_may_be_in_the_key_and_a_null_there_is_a_value() {
    let (_weir, admin, kafka) = weir_with_kafka().await;
    for (name, db) in Db::all().await {
        let topic = kafka.topic("pairs", 1).await;
        db.connect(&admin, name).await;
        db.execute("create table t (a int, b varchar(9), unique (a, b))").await;
        let document = json!({"from": from_topic(&topic), "to": {"connection": name, "table": "t"}, "key": ["a", "b"]});
        let mapping = Mapped::save(&admin, name, document).await;
        let keys = [json!({"a": 1, "b": "x"}), json!({"a": 1, "b": null}), json!({"a": null, "b": null})];
        for round in 1..=2 {
            send_changes(&topic, keys.iter().map(|key| (key.clone(), key.clone()))).await;
            mapping.await_counts(3 * round, 0).await;
        }
        assert_eq!(db.rows("select * from t").await, ["1|null", "1|x", "null|null"], "{name}");
        send_changes(&topic, keys[1..].iter().map(|key| (key.clone(), Value::Null))).await;
        mapping.await_counts(8, 0).await;
        assert_eq!(db.rows("select * from t").await, ["1|x"], "{name}");
    }
}

#[tokio::test]
async fn a_refused_row_is_set_aside_alone_and_retried_without_replacing_a_newer_one() {
    let weir = Weir::start().await;
    let admin = weir.admin();
    for (name, db) in Db::all().await {
        db.connect(&admin, name).await;
        db.execute("create table t (id bigint primary key, s varchar(3), n int, constraint small check (n < 100))")
            .await;
        let row = |id: i64, s: &str, n: i64| json!({"id": id, "s": s, "n": n});
        let refused = [
            row(1, "ok", 100),
            row(2, "too long", 2),
            json!({"id": null, "s": "ok", "n": 3}),
            json!({"id": 4, "s": "ok", "n": 4.5}),
            row(5, "old", 500),
            row(6, "old", 600),
            json!("no object"),
        ];
        let good = (10..200).map(|id| row(id, "ok", 1));
        admin
            .send(
                name,
                good.clone().chain([row(1, "was", 1)]).chain(refused.clone()).chain([row(5, "new", 5)]).chain(good),
            )
            .await;
        let mapping = Mapped::save(&admin, name, into_table(name, name, &["id"])).await;
        // The old value of 5 is refused only if it is not in one statement with the new.
        let total =
            |it: &Value| it["delivery"]["delivered"].as_u64().unwrap() + it["delivery"]["refused"].as_u64().unwrap();
        mapping.until("every record", |it| total(it) == 389).await;
        admin.send(name, [row(6, "new", 6)]).await;
        mapping.until("the last record", |it| total(it) == 390).await;
        let letters = mapping.letters().await;
        let records: Vec<&Value> = letters.iter().map(|(record, _)| record).filter(|it| **it != refused[4]).collect();
        assert_eq!(records, refused.iter().filter(|it| **it != refused[4]).collect::<Vec<_>>(), "{name}");
        assert!(letters[0].1.contains("small") && letters[3].1.contains("4.5"), "{letters:?}");
        assert_eq!(db.rows("select * from t where id < 10").await, ["1|was|1", "5|new|5", "6|new|6"], "{name}");
        assert_eq!(db.rows("select count(*) from t where id >= 10").await, ["190"]);

        db.execute("alter table t drop constraint small").await;
        mapping.act("dead-letters/retry", Value::Null).await;
        eventually_eq("the letters that are left", 4, async || mapping.letters().await.len()).await;
        assert_eq!(db.rows("select * from t where id < 10").await, ["1|ok|100", "5|new|5", "6|new|6"], "{name}");
    }
}

#[tokio::test]
async fn nul_in_text_is_kept_where_it_can_be_and_costs_one_row_where_not() {
    let weir = Weir::start().await;
    let admin = weir.admin();
    admin.send("texts", [json!({"s": "a"}), json!({"s": "b\u{0}c"}), json!({"s": "d"})]).await;
    for (name, db) in Db::all().await {
        db.connect(&admin, name).await;
        db.execute("create table t (s text)").await;
        let (expected, refused) = db.pick((&["a", "d"][..], 1), (&["a", "b\0c", "d"], 0));
        Mapped::save(&admin, name, into_table("texts", name, &[])).await.await_counts(3 - refused, refused).await;
        assert_eq!(db.rows("select s from t").await, expected, "{name}");
    }
}

#[tokio::test]
async fn mysql_never_merges_keys_that_differ() {
    let (_weir, admin, kafka) = weir_with_kafka().await;
    let topic = kafka.topic("words", 1).await;
    let words = ["a", "A", "a ", "á", "😀", "😎"];
    send_changes(&topic, words.iter().zip(0..).map(|(word, n)| (json!({"k": word}), json!({"k": word, "n": n})))).await;
    send_changes(&topic, [(json!({"k": "A "}), Value::Null)]).await;
    for (name, db) in Db::mysqls().await {
        db.connect(&admin, name).await;
        let document = |table| json!({"from": from_topic(&topic), "to": {"connection": name, "table": table}, "key": "k", "create_table": true});
        Mapped::save(&admin, &format!("{name}-created"), document("created")).await.await_counts(7, 0).await;
        assert_eq!(db.rows("select * from created").await, ["A|1", "a |2", "a|0", "á|3", "😀|4", "😎|5"], "{name}");

        db.execute("create table lax (k varchar(9) primary key, n int) collate utf8mb4_general_ci").await;
        let mapping = Mapped::save(&admin, &format!("{name}-lax"), document("lax")).await;
        mapping.await_counts(3, 4).await;
        assert_eq!(db.rows("select * from lax").await, ["a|0", "😀|4"], "{name}");
        let letters = mapping.letters().await;
        assert!(letters.iter().all(|(_, message)| message.contains("collation")), "{letters:?}");

        db.execute("create table narrow (k char(9) primary key, n int) collate utf8mb3_bin").await;
        Mapped::save(&admin, &format!("{name}-narrow"), document("narrow")).await.await_counts(3, 4).await;
        assert_eq!(db.rows("select * from narrow").await, ["A|1", "a|0", "á|3"], "{name}");
    }
}

#[tokio::test]
async fn a_deadlock_is_tried_again_and_is_no_fault_of_the_row() {
    let weir = Weir::start().await;
    let admin = weir.admin();
    admin.send("rows", (0..5).map(|id| json!({"id": id}))).await;
    for (name, db) in Db::all().await {
        db.connect(&admin, name).await;
        // The first three attempts get the error of a deadlock's victim. No rollback takes their count back.
        let postgres = "create sequence attempts;
            create function clash() returns trigger language plpgsql as $$ begin
              if nextval('attempts') <= 3 then raise deadlock_detected; end if; return new; end $$;
            create trigger clash before insert on t for each row execute function clash()";
        let mysql = "create table attempts (n int) engine = MyISAM;
            create trigger clash before insert on t for each row begin insert into attempts values (1);
              if (select count(*) from attempts) <= 3 then signal sqlstate '40001' set mysql_errno = 1213; end if; end";
        db.execute(&format!("create table t (id int primary key); {}", db.pick(postgres, mysql))).await;
        Mapped::save(&admin, name, into_table("rows", name, &["id"])).await.await_counts(5, 0).await;
        assert_eq!(db.rows(db.pick("select last_value from attempts", "select count(*) from attempts")).await, ["8"]);
    }
}

#[tokio::test]
async fn a_table_that_goes_missing_holds_rows_back_and_sets_none_aside() {
    let weir = Weir::start().await;
    let admin = weir.admin();
    for (name, db) in Db::all().await {
        db.connect(&admin, name).await;
        db.execute("create table t (id int primary key)").await;
        let mapping = Mapped::save(&admin, name, into_table(name, name, &["id"])).await;
        admin.send(name, [json!({"id": 1})]).await;
        mapping.await_counts(1, 0).await;
        db.execute("alter table t rename to away").await;
        admin.send(name, [json!({"id": 2})]).await;
        mapping.await_error("failing", "no table `t`").await;
        db.execute("alter table away rename to t").await;
        mapping.await_counts(2, 0).await;
        mapping.until("its error to go", |it| it["status"] == "running" && it["delivery"]["error"].is_null()).await;
    }
}

#[tokio::test]
async fn a_user_who_may_write_only_the_table_is_enough() {
    let weir = Weir::start().await;
    let admin = weir.admin();
    admin.send("rows", [json!({"id": 1, "n": 1}), json!({"id": 1, "n": 2})]).await;
    for (name, db) in Db::all().await {
        let user = unique("writer");
        let create = format!("create user {user} {} '{PASSWORD}'", db.pick("password", "identified by"));
        let grant = format!("grant select, insert, update, delete on t to {user}");
        db.execute(&format!("create table t (id int primary key, n int); {create}; {grant}")).await;
        connect(
            &admin,
            name,
            db.pick("postgres", "mysql"),
            &db.url().replace(&format!("{USER}:"), &format!("{user}:")),
        )
        .await;
        Mapped::save(&admin, name, into_table("rows", name, &["id"])).await.await_counts(2, 0).await;
        assert_eq!(db.rows("select * from t").await, ["1|2"], "{name}");
    }
}

#[tokio::test]
async fn a_row_larger_than_a_packet_is_no_outage() {
    let (weir, server) = (Weir::start().await, MariaDb::private().await);
    let (admin, db) = (weir.admin(), Db::Mysql(server.database().await));
    db.execute("set global max_allowed_packet = 2 << 20; create table t (s longtext)").await;
    db.connect(&admin, "db").await;
    admin.send("texts", [1, 3 << 20, 3 << 19].map(|length| json!({"s": "x".repeat(length)}))).await;
    let mapping = Mapped::save(&admin, "m", into_table("texts", "db", &[])).await;
    mapping.await_counts(2, 1).await;
    assert!(mapping.letters().await[0].1.contains("max_allowed_packet"));
    assert_eq!(db.rows("select length(s) from t").await, ["1", "1572864"]);
}
