//! Sets and sorted sets, and Redis as a cluster, behind Sentinel and behind a proxy.

use ::redis::{AsyncCommands, aio::MultiplexedConnection, cmd};
use weir_tests::*;

use super::support::*;
use crate::lookup::find;

fn put(day: &str, item: &str, sold: Value) -> (Value, Value) {
    (json!({"day": day, "item": item}), json!({"day": day, "item": item, "sold": sold}))
}

/// Saves the connection `cache`, and maps a topic to it as hashes, a set and sorted sets.
async fn mappings(admin: &Client, topic: &Topic, connection: Value) -> Vec<Mapped> {
    admin.put("/connections/cache", connection).await.ok();
    admin.post("/connections/cache/test", json!({})).await.ok();
    let mut mappings = Vec::new();
    for (name, mut to) in [
        ("hashes", json!({"key": "sold:{day}:{item}", "ttl": "1h"})),
        ("set", json!({"key": "listed", "type": "set"})),
        ("ranks", json!({"key": "top:{day}", "type": "sorted_set", "ttl": "1h"})),
    ] {
        to["connection"] = json!("cache");
        mappings.push(
            Mapped::save(admin, name, json!({"from": from_topic(topic), "to": to, "key": ["day", "item"]})).await,
        );
    }
    mappings
}

async fn send(topic: &Topic, mappings: &[Mapped], total: usize, changes: impl IntoIterator<Item = (Value, Value)>) {
    send_changes(topic, changes).await;
    for mapping in mappings {
        mapping.await_counts(total, 0).await;
    }
}

fn first_changes() -> Vec<(Value, Value)> {
    vec![
        put("mon", "tea", json!(3)),
        put("mon", "米", json!(1)),
        put("mon", "gone", json!(9)),
        put("tue", "tea", json!(2)),
    ]
}

fn later_changes() -> Vec<(Value, Value)> {
    vec![put("mon", "米", json!(5)), (put("mon", "gone", Value::Null).0, Value::Null), put("tue", "tea", Value::Null)]
}

async fn assert_final(redis: &mut impl AsyncCommands) {
    let mut listed: Vec<String> = redis.smembers("listed").await.unwrap();
    listed.sort();
    assert_eq!(listed, ["mon:tea", "mon:米", "tue:tea"]);
    let ranks: Vec<(String, f64)> = redis.zrevrange_withscores("top:mon", 0, -1).await.unwrap();
    assert_eq!(json!(ranks), json!([["米", 5.0], ["tea", 3.0]]));
    for (key, lives) in [
        ("top:mon", 1..=3600),
        ("sold:mon:米", 1..=3600),
        ("listed", -1..=-1),
        ("top:tue", -2..=-2),
        ("sold:mon:gone", -2..=-2),
    ] {
        assert!(lives.contains(&redis.ttl::<_, i64>(key).await.unwrap()), "{key}");
    }
}

async fn assert_looked_up(url: &str) {
    let lookup = json!({"pattern": "sold:{k}", "key": "k", "fields": {"sold": "int"}});
    let found = find(url, lookup, "string", json!(["mon:米", "mon:tea", "mon:gone", "tue:tea"])).await;
    assert_eq!(found, Ok(json!([5, 3, null, null])));
}

#[tokio::test]
async fn one_server_and_a_proxy_without_transactions_take_sets_and_sorted_sets() {
    let server = Redis::private().await;
    let proxy = Redis::proxy(&server).await;
    for url in [server.url(), proxy.url()] {
        let (_weir, admin, kafka) = weir_with_kafka().await;
        let (topic, mut redis) = (kafka.topic("sold", 2).await, server.connect().await);
        cmd("FLUSHALL").exec_async(&mut redis).await.unwrap();
        let mappings = mappings(&admin, &topic, json!({"type": "redis", "url": url})).await;
        send(&topic, &mappings, 4, first_changes()).await;
        send(&topic, &mappings, 7, later_changes()).await;
        assert_final(&mut redis).await;
        assert_looked_up(&url).await;
        for (to, words) in [
            (json!({"connection": "cache", "key": "s:{day}:{item}", "type": "set"}), "left for the members"),
            (json!({"connection": "cache", "key": "z", "type": "sorted_set", "score": "item"}), "a string is no score"),
        ] {
            admin
                .put("/sink-mappings/bad", json!({"from": from_topic(&topic), "to": to, "key": ["day", "item"]}))
                .await
                .refused(422, words);
        }
    }
}

#[tokio::test]
async fn a_cluster_gets_each_key_on_its_node() {
    let ((_weir, admin, kafka), cluster) = (weir_with_kafka().await, RedisCluster::private().await);
    let (topic, url) = (kafka.topic("sold", 2).await, format!("redis://127.0.0.1:{}", cluster.port()));
    let said = admin.post("/connections/cache/test", json!({"type": "redis", "url": url})).await;
    said.refused(409, "`cluster: true`");
    let (down, nodes) = (format!("redis://127.0.0.1:{}", free_port()), [format!("127.0.0.1:{}", cluster.port())]);
    let mappings =
        mappings(&admin, &topic, json!({"type": "redis", "url": down, "cluster": true, "nodes": nodes})).await;
    send(&topic, &mappings, 4, first_changes()).await;
    send(&topic, &mappings, 7, later_changes()).await;
    assert_final(
        &mut ::redis::cluster::ClusterClient::new([url.clone()]).unwrap().get_async_connection().await.unwrap(),
    )
    .await;
    assert_looked_up(&url.replace("redis:", "redis+cluster:")).await;
}

#[tokio::test]
async fn sentinel_leads_to_the_new_master_after_a_failover() {
    let ((_weir, admin, kafka), sentinel) = (weir_with_kafka().await, RedisSentinel::private().await);
    let url = |port: u16| format!("redis://:{PASSWORD}@127.0.0.1:{port}");
    let open = async |port: u16| -> MultiplexedConnection {
        ::redis::Client::open(url(port)).unwrap().get_multiplexed_async_connection().await.unwrap()
    };
    let connection = |name: &str| json!({"type": "redis", "url": url(sentinel.port()), "sentinel": name});
    assert!(
        admin.post("/connections/cache/test", connection("other")).await.text.contains("asking Sentinel for `other`")
    );
    let topic = kafka.topic("sold", 2).await;
    let mappings = mappings(&admin, &topic, connection("main")).await;
    send(&topic, &mappings, 4, first_changes()).await;
    // As it shuts down, the master waits for its replica to have everything.
    cmd("SHUTDOWN").exec_async(&mut open(sentinel.port() + 1).await).await.unwrap_err();
    send(&topic, &mappings, 7, later_changes()).await;
    assert_final(&mut open(sentinel.port() + 2).await).await;
    assert_looked_up(&format!("{}?sentinel=main", url(sentinel.port()).replace("redis:", "redis+sentinel:"))).await;
}
