//! Whatever an operator does to a join and its totals, the mapped table is the running version's answer.
//! `WEIR_SEED` gives other actions, and `WEIR_ACTIONS` more of them.

use rand::{RngExt, SeedableRng, rngs::StdRng, seq::IndexedRandom};
use sqlx::AssertSqlSafe;
use weir_tests::*;

const CONDITIONS: [&str; 4] = ["true", "o.amount > 3", "s.city <> '北京'", "o.id % 2 = 0 or s.id is null"];

fn query(condition: &str) -> String {
    format!(
        "select coalesce(s.city, '?') as city, count(*) as orders, max(o.amount) as largest \
         from orders o left join shops s on s.id = o.shop where {condition} group by 1"
    )
}

fn topology(condition: &str) -> String {
    let nodes = json!([
        {"id": "orders", "type": "source", "stream": "orders", "fields": {"id": "int", "shop": "int", "amount": "int"}},
        {"id": "shops", "type": "source", "stream": "shops", "changes": "upsert", "key": "id", "fields": {"id": "int", "city": "string"}},
        {"id": "q", "type": "sql", "query": query(condition)},
        {"id": "out", "type": "output", "input": "q", "stream": "cities"},
    ]);
    json!({"name": "cities", "timezone": "Asia/Shanghai", "checkpoint_every": "50ms", "nodes": nodes}).to_string()
}

#[tokio::test]
async fn the_table_follows_edits_rollbacks_rebalances_rewinds_and_crashes() {
    let number = |name: &str, default: u64| std::env::var(name).map_or(default, |text| text.parse().unwrap());
    let mut random = StdRng::seed_from_u64(number("WEIR_SEED", 0));
    let (weir, shop) = (Weir::start().await, Postgres::shared().await.database().await);
    shop.execute("create table orders (id bigint, shop bigint, amount bigint); create table shops (id bigint primary key, city text)").await;
    let admin = weir.admin();
    admin.put("/connections/db", json!({"type": "postgres", "url": shop.url})).await.ok();
    for (stream, partitions) in [("orders", 2), ("shops", 1), ("cities", 3)] {
        admin.put(&format!("/streams/{stream}"), json!({"partitions": partitions})).await.ok();
    }
    admin.deploy(&topology(CONDITIONS[0])).await;
    let mapping = json!({"from": {"stream": "cities"}, "to": {"connection": "db", "table": "cities"}, "key": ["city"], "create_table": true});
    admin.put("/sink-mappings/cities", mapping).await.ok();
    let rows = async |query: &str| {
        let sql = format!("select city, orders::bigint, largest::bigint from ({query}) t order by 1");
        sqlx::query_as::<_, (String, i64, i64)>(AssertSqlSafe(sql)).fetch_all(&shop.pool).await.unwrap_or_default()
    };

    let (mut versions, mut running, mut partitions) = (vec![CONDITIONS[0]], CONDITIONS[0], 2);
    for id in 0..number("WEIR_ACTIONS", 30) {
        let (owner, moved, amount) = (random.random_range(0..6), random.random_range(0..5), random.random_range(0..9));
        let city = ["上海", "北京", "Oslo"].choose(&mut random).unwrap();
        admin.send("orders", [json!({"id": id, "shop": owner, "amount": amount})]).await;
        admin.send("shops", [json!({"id": moved, "city": city})]).await;
        shop.execute(&format!(
            "insert into orders values ({id}, {owner}, {amount});
             insert into shops values ({moved}, '{city}') on conflict (id) do update set city = excluded.city"
        ))
        .await;
        let action =
            *["edit", "rollback", "rebalance", "pause", "grow", "rewind", "crash"].choose(&mut random).unwrap();
        match action {
            "edit" => {
                running = CONDITIONS.choose(&mut random).unwrap();
                let version = admin.save(&topology(running)).await.ok()["version"].as_u64().unwrap();
                versions.resize(version as usize, running);
                admin.act("cities", "deploy", json!({"state": "reset"})).await.ok();
            }
            "rollback" => {
                let version = random.random_range(0..versions.len());
                running = versions[version];
                admin.act("cities", "deploy", json!({"version": version + 1, "state": "reset"})).await.ok();
            }
            "rebalance" => {
                _ = admin.act("cities", "rebalance", json!({"parallelism": random.random_range(1..4)})).await.ok()
            }
            "pause" => {
                admin.act("cities", "deactivate", Value::Null).await.ok();
                admin.act("cities", "activate", Value::Null).await.ok();
            }
            "grow" => {
                partitions = (partitions + 1).min(8);
                admin.put("/streams/orders", json!({"partitions": partitions})).await.ok();
            }
            "rewind" => _ = admin.post("/sink-mappings/cities/rewind", json!({"to": "earliest"})).await.ok(),
            _ => weir.restart().await,
        }
        let expected = rows(&query(running)).await;
        eventually_eq(&format!("the table after {action} {id}"), expected, async || rows("select * from cities").await)
            .await;
    }
}
