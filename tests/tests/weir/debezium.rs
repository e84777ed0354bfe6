//! Tables that follow a real database through a real Debezium.

use std::collections::BTreeSet;

use rand::{RngExt, SeedableRng, rngs::StdRng};
use weir_tests::*;

const FIELDS: &str = "id: int, name: string, paid: bool, extra: json, clock: string, zoned: timestamp";
const BY_SCHEMA: &str = "amount: 'decimal(30,2)', born: date, placed: timestamp, fine: timestamp";
const BY_FORMAT: &str = "amount: {type: 'decimal(30,2)', format: base64}, born: {type: date, format: epoch_days},
    placed: {type: timestamp, format: local_ms}, fine: {type: timestamp, format: local_us}";

/// The first row is in the snapshot.
const FIRST_ROW: &str = "insert into orders (id, name) values (1, 'truncated')";

/// In the SQL of both databases. `zoned` is in UTC, their sessions' zone.
const CHANGES: &str = r#"
    truncate table orders;
    insert into others values (2);
    insert into orders values
      (2, '上海 "2"', true, '{"a": [1]}', '08:09:10.25', '2024-03-05 00:09:10', 19.99, '2024-03-05', '2024-03-05 08:09:10.250', '2024-03-05 08:09:10.250999'),
      (3, 'moved', false, null, null, null, -1234567890123456789012345.60, '1969-12-31', '1969-12-31 23:59:59.999', null),
      (4, 'deleted', null, null, null, null, 0, null, null, null);
    delete from others;
    alter table orders add note text;
    update orders set id = 7 where id = 3;
    update orders set amount = amount + 1, note = 'x' where id = 2;
    delete from orders where id = 4"#;

/// Follows the topic in Shanghai until what stands is what the database has after `CHANGES`.
async fn ends_as_the_database(admin: &Client, topic: &Topic, schemas: Schemas) {
    let (name, encoded) = (&topic.name, if schemas == Schemas::With { BY_SCHEMA } else { BY_FORMAT });
    let document = format!(
        "{{name: {name}, timezone: Asia/Shanghai, checkpoint_every: 200ms, nodes: [
          {{id: in, type: source, connection: kafka, stream: {name}, changes: debezium, table: orders, key: [id],
            fields: {{{FIELDS}, {encoded}}}}},
          {{id: m, type: map, input: in, set: {{amount: 'cast(amount as string)'}}}},
          {{id: out, type: output, input: m, stream: {name}}}]}}"
    );
    admin.deploy(&document).await;
    let clock = if schemas == Schemas::With { "08:09:10.25" } else { "29350250000" };
    let expected = vec![
        json!({"id": 2, "name": "上海 \"2\"", "paid": true, "extra": {"a": [1]}, "clock": clock,
               "zoned": "2024-03-05T08:09:10+08:00", "amount": "20.99", "born": "2024-03-05",
               "placed": "2024-03-05T08:09:10.250+08:00", "fine": "2024-03-05T08:09:10.250+08:00"}),
        json!({"id": 7, "name": "moved", "paid": false, "extra": null, "clock": null,
               "zoned": null, "amount": "-1234567890123456789012345.60", "born": "1969-12-31",
               "placed": "1969-12-31T23:59:59.999+08:00", "fine": null}),
    ];
    eventually_eq("the table to follow", expected, async || admin.table(name).await.into_values().collect::<Vec<_>>())
        .await;
    assert_eq!(admin.get(&format!("/topologies/{name}/dead-letters/download?format=jsonl")).await.text, "");
}

async fn weir_with_kafka() -> (Weir, &'static Kafka) {
    let (weir, kafka) = tokio::join!(Weir::start(), Kafka::shared());
    weir.admin().connect_kafka("kafka", &kafka.brokers()).await;
    (weir, kafka)
}

fn tables(time: &str, zoned: &str) -> String {
    format!(
        "create table others (id int primary key);
         create table orders (id bigint primary key, name varchar(20) not null, paid boolean, extra json, clock time(6),
           zoned {zoned} null, amount decimal(30,2), born date, placed {time}(3), fine {time}(6));
         {FIRST_ROW}"
    )
}

#[tokio::test]
async fn a_table_follows_mysql_with_and_without_schemas() {
    let ((weir, kafka), server) = tokio::join!(weir_with_kafka(), MySql::shared());
    for schemas in [Schemas::With, Schemas::Without] {
        let (database, topic) = (server.database().await, kafka.topic("binlog", 1).await);
        database.execute(&tables("datetime", "timestamp")).await;
        let _debezium = Debezium::of_mysql(server, &database.url, &topic, schemas).await;
        database.execute(CHANGES).await;
        ends_as_the_database(&weir.admin(), &topic, schemas).await;
    }
}

#[tokio::test]
async fn a_table_follows_postgres_with_and_without_schemas() {
    // A slot keeps a server's log from being recycled, so it is not made on the shared one.
    let ((weir, kafka), server) = tokio::join!(weir_with_kafka(), Postgres::private());
    for schemas in [Schemas::With, Schemas::Without] {
        let (database, topic) = (server.database().await, kafka.topic("wal", 1).await);
        database.execute(&tables("timestamp", "timestamptz")).await;
        let _debezium = Debezium::of_postgres(&server, &database.url, &topic, schemas).await;
        database.execute(CHANGES).await;
        ends_as_the_database(&weir.admin(), &topic, schemas).await;
    }
}

const REVENUE: &str = "select s.city, sum(o.amount) as gmv, count(*) as paid, max(o.amount) as largest
    from orders o join shops s on s.id = o.shop where o.status = 'paid' group by s.city";

/// Something that happens in a shop.
fn event(random: &mut StdRng) -> String {
    let (order, shop) = (random.random_range(0..150), random.random_range(0..8));
    let city = ["上海", "Oslo", "Lima", "杭州"][random.random_range(0..4)];
    match random.random_range(0..20) {
        0..8 => format!(
            "insert ignore into orders values ({order}, {shop}, {} / 100, 'new')",
            random.random_range(1..99_999)
        ),
        8..12 => format!("update orders set status = 'paid' where id between {order} and {order} + 5"),
        12..14 => format!("update orders set status = 'refunded' where id = {order}"),
        14 => format!("update ignore orders set id = id + 150, shop = {shop} where id = {order}"),
        15..17 => format!("delete from orders where id = {order}"),
        17..19 => format!("replace into shops values ({shop}, '{city}')"),
        _ => format!("delete from shops where id = {shop}"),
    }
}

#[tokio::test]
async fn a_table_of_revenue_ends_as_mysql_computes_it_through_crashes_refunds_and_deletes() {
    let ((weir, kafka), server) = tokio::join!(weir_with_kafka(), MySql::shared());
    let (admin, topic) = (weir.admin(), kafka.topic("binlog", 3).await);
    let (shop, reports) = (server.database().await, server.database().await);
    shop.execute(
        "create table shops (id int primary key, city varchar(20));
         create table orders (id int primary key, shop int, amount decimal(10,2), status varchar(10));
         insert into shops values (0, '上海'), (1, 'Oslo'), (100, 'Bern');
         insert into orders values (1000, 0, 19.99, 'paid'), (1001, 100, 5, 'paid')",
    )
    .await;
    let _debezium = Debezium::of_mysql(server, &shop.url, &topic, Schemas::With).await;

    let table = |id: &str, fields: Value| {
        json!({"id": id, "type": "source", "connection": "kafka", "stream": topic.name,
               "changes": "debezium", "table": id, "key": ["id"], "fields": fields})
    };
    let nodes = json!([
        table("orders", json!({"id": "int", "shop": "int", "amount": "decimal(10,2)", "status": "string"})),
        table("shops", json!({"id": "int", "city": "string"})),
        {"id": "revenue", "type": "sql", "query": REVENUE},
        {"id": "out", "type": "output", "input": "revenue", "stream": "revenue"},
    ]);
    let settings = json!({"name": "revenue", "timezone": "Asia/Shanghai", "checkpoint_every": "200ms", "parallelism": 2, "nodes": nodes});
    admin.deploy(&settings.to_string()).await;
    admin.put("/connections/reports", json!({"type": "mysql", "url": reports.url})).await.ok();
    let to = json!({"connection": "reports", "table": "revenue"});
    let mapping = json!({"from": {"stream": "revenue"}, "to": to, "key": ["city"], "create_table": true});
    admin.put("/sink-mappings/revenue", mapping).await.ok();

    let rows = async |database: &Database<sqlx::MySql>, table: &str| {
        let query = format!("select concat_ws(' ', city, gmv, paid, largest) from {table} t");
        let rows = sqlx::query_scalar(sqlx::AssertSqlSafe(query)).fetch_all(&database.pool).await;
        BTreeSet::<String>::from_iter(rows.unwrap_or_default())
    };
    let catches_up = async || {
        let expected = rows(&shop, &format!("({REVENUE})")).await;
        assert!(!expected.is_empty());
        eventually_eq("the table to equal MySQL's answer", expected, async || rows(&reports, "revenue").await).await;
    };
    catches_up().await;
    let mut random = StdRng::seed_from_u64(15);
    for _ in 0..3 {
        // Weir dies while changes are on their way, and more come before it is back.
        for step in 0..300 {
            shop.execute(&event(&mut random)).await;
            if step == 200 {
                weir.kill().await;
            }
        }
        weir.restart().await;
        catches_up().await;
    }
    // A city whose last order is refunded leaves the table.
    shop.execute("update orders set status = 'refunded' where id = 1001").await;
    catches_up().await;
    assert_eq!(admin.get("/topologies/revenue/dead-letters/download?format=jsonl").await.text, "");
}
