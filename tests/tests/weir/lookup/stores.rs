//! What each store finds, and what it must not.

use std::sync::Arc;

use axum::{Router, extract::Path, http::StatusCode, routing::get};
use redis::AsyncCommands;
use serde_json::json;
use tokio::sync::Barrier;
use weir_tests::*;

use super::{fill_hbase, find};
use crate::delivery::support::{Db, serve};

#[tokio::test]
async fn sql_gives_every_type_exactly() {
    for (name, db) in Db::all().await {
        let (zoned, local) = db.pick(("timestamptz", "timestamp"), ("timestamp null", "datetime"));
        db.execute(&format!(
            "create table users (id bigint primary key, name text, paid decimal(10,2), vip boolean, since date, seen {zoned}, born {local}, tags json);
             insert into users values (9007199254740993, '李', 12.50, true, '2024-02-29', '2024-03-01 00:00:00{}', '2024-03-01 00:00:00', '[1]');
             insert into users (id) values (2)",
            db.pick("Z", "")
        ))
        .await;
        let fields = json!({
            "who": {"type": "string", "path": "name"}, "paid": "decimal(10,2)", "vip": "bool", "since": "date",
            "seen": "timestamp", "born": "timestamp", "tags": "json",
        });
        let lookup = json!({"table": "users", "key": {"id": "k"}, "fields": fields});
        let found = find(db.url(), lookup, "int", json!([9007199254740993_i64, 9007199254740992_i64, 2, null])).await;
        let full =
            json!(["李", 12.5, true, "2024-02-29", "2024-03-01T08:00:00+08:00", "2024-03-01T00:00:00+08:00", [1]]);
        let none = json!(vec![(); 7]);
        assert_eq!(found, Ok(json!([full, none, none, none])), "{name}");
    }
}

#[tokio::test]
async fn no_type_or_collation_makes_a_key_match_another() {
    for (name, db) in Db::all().await {
        let lax = db.pick("", "collate utf8mb4_general_ci");
        db.execute(&format!(
            "create table t (n smallint, word varchar(3) {lax}, fixed char(3), price decimal(5,2), day date, code {}, name text);
             insert into t values (0, 'abc', 'a', 0, '2024-03-01', null, 'zero'), (8, '😀', 'b', 1.5, null, null, 'eight'),
                                  (7, '7up', null, null, null, '00000000-0000-0000-0000-000000000007', 'seven')",
            db.pick("uuid", "varchar(40) character set latin1")
        ))
        .await;
        let cases = [
            (
                "n",
                "string",
                json!(["7", "abc", "7up", "007", "", "99999999999"]),
                json!(["seven", null, null, null, null, null]),
            ),
            ("n", "float", json!([7.0, 7.4, 7.6]), json!(["seven", null, null])),
            ("word", "int", json!([0, 7]), json!([null, null])),
            (
                "word",
                "string",
                json!(["abc", "ABC", "abc ", "abcd", "ábc", "😀", "😎", "a\u{0}"]),
                json!(["zero", null, null, null, null, "eight", null, null]),
            ),
            ("fixed", "string", json!(["a", "a ", "A"]), json!(["zero", null, null])),
            ("price", "string", json!(["1.5", "abc", "1.501"]), json!(["eight", null, null])),
            ("day", "timestamp", json!(["2024-03-01 00:00:00", "2024-03-01 12:00:00"]), json!(["zero", null])),
            (
                "code",
                "string",
                json!(["李", "00000000-0000-0000-0000-000000000007", "x"]),
                json!([null, "seven", null]),
            ),
        ];
        for (column, kind, keys, expected) in cases {
            let lookup = json!({"table": "t", "key": {column: "k"}, "fields": {"name": "string"}});
            assert_eq!(find(db.url(), lookup, kind, keys).await, Ok(expected), "{name}: {column} by {kind}");
        }
        for (table, field, words) in [("none", "name", "no table `none`"), ("t", "nane", "did you mean `name`")] {
            let lookup = json!({"table": table, "key": {"n": "k"}, "fields": {field: "string"}});
            assert!(find(db.url(), lookup, "int", json!([1])).await.unwrap_err().contains(words), "{name}");
        }
    }
}

#[tokio::test]
async fn redis_gives_hashes_json_and_plain_strings() {
    let (server, prefix) = (Redis::shared().await, unique("user"));
    let (mut redis, url) = (server.connect().await, server.url());
    let () = redis.hset_multiple(format!("{prefix}:1"), &[("name", "李"), ("age", "30")]).await.unwrap();
    let () = redis.set(format!("{prefix}:2"), r#"{"name": "Ann", "age": 9007199254740993}"#).await.unwrap();
    let () = redis.set(format!("{prefix}:3"), "Bob").await.unwrap();
    let () = redis.sadd(format!("{prefix}:5"), 1).await.unwrap();
    let lookup = |fields| json!({"pattern": format!("{prefix}:{{k}}"), "key": "k", "fields": fields});
    let found = find(&url, lookup(json!({"name": "string", "age": "int"})), "int", json!([1, 2, 4])).await;
    assert_eq!(found, Ok(json!([["李", 30], ["Ann", 9007199254740993_i64], [null, null]])));
    assert_eq!(
        find(&url, lookup(json!({"name": "string"})), "int", json!([3, 2, 1])).await,
        Ok(json!(["Bob", "Ann", "李"]))
    );
    assert!(
        find(&url, lookup(json!({"name": "string"})), "int", json!([5])).await.unwrap_err().contains("holds a set")
    );
}

#[tokio::test]
async fn hbase_finds_odd_keys_and_takes_no_missing_table_or_family_for_a_miss() {
    let hbase = Hbase::shared().await;
    let (table, url) = (hbase.table(&["a"]).await, hbase.url().replace("http", "hbase"));
    let keys = ["ab", "abc", "北京", "a/b,c", "上海 +%20?", "schema"];
    fill_hbase(hbase, &table, keys.iter().map(|key| (key.to_string(), format!("of {key}")))).await;
    let lookup = |table: &str, path: &str| json!({"table": table, "key": "k", "fields": {"name": {"type": "string", "path": path}}});
    let found =
        find(&url, lookup(&table, "name"), "string", json!(["ab*", "a/b,c", "", "上海 +%20?", "schema", "ab", "a"]))
            .await;
    assert_eq!(found, Ok(json!([null, "of a/b,c", null, "of 上海 +%20?", "of schema", "of ab", null])));
    assert_eq!(find(&url, lookup(&table, "a:name"), "string", json!(["none"])).await, Ok(json!([null])));
    assert_eq!(find(&url, lookup(&table, "a:name"), "string", json!(["北京"])).await, Ok(json!(["of 北京"])));
    assert!(find(&url, lookup(&table, "b:name"), "string", json!(["ab"])).await.unwrap_err().contains("family `b`"));
    assert!(find(&url, lookup("none", "name"), "string", json!(["ab"])).await.unwrap_err().contains("no table"));
}

#[tokio::test]
async fn http_is_asked_side_by_side_and_only_below_its_url() {
    // The first answers come only once three requests are waiting.
    let together = Arc::new(Barrier::new(3));
    let user = move |Path(id): Path<String>| async move {
        match id.as_str() {
            "gone" => return Err(StatusCode::NOT_FOUND),
            "private" => return Err(StatusCode::FORBIDDEN),
            _ => together.wait().await,
        };
        Ok(json!({"data": {"names": [id]}}).to_string())
    };
    let anything = async || json!({"data": {"names": ["wrong"]}}).to_string();
    let url = serve(Router::new().route("/api/users/{id}", get(user)).fallback(anything)).await + "/api";
    let lookup =
        json!({"pattern": "/users/{k}", "key": "k", "fields": {"name": {"type": "string", "path": "data.names[0]"}}});
    let found = find(&url, lookup.clone(), "string", json!(["李 雷", "../x?y#z", "gone", "..", "", "%2e%2e"])).await;
    assert_eq!(found, Ok(json!(["李 雷", "../x?y#z", null, null, null, "%2e%2e"])));
    assert!(find(&url, lookup, "string", json!(["private"])).await.unwrap_err().contains("403"));
}
