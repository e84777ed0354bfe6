//! Topologies that read the changing rows of another.

use weir_tests::*;

fn topology(name: &str, source: &str, query: &str) -> String {
    format!(
        "{{name: {name}, checkpoint_every: 200ms, nodes: [
          {{id: t, type: source, {source}}},
          {{id: q, type: sql, query: \"{query}\"}},
          {{id: out, type: output, input: q, stream: {name}}}]}}"
    )
}

/// Its key `shop` is not among its columns, and is null for one row.
fn shops() -> String {
    let query = "select sum(n) as total from t group by shop having sum(n) > 0";
    topology("shops", "stream: sales, fields: {shop: string, n: int}", query)
}

async fn await_values(admin: &Client, stream: &str, expected: Value) {
    eventually_eq(stream, expected, async || Value::from_iter(admin.table(stream).await.into_values())).await;
}

#[tokio::test]
async fn each_row_counts_once_through_a_chain_of_topologies_and_a_crash() {
    let weir = Weir::start().await;
    let admin = weir.admin();
    admin.put("/streams/shops", json!({"partitions": 3})).await.ok();
    admin.deploy(&shops()).await;
    let all = topology("all", "stream: shops", "select sum(total) as total, count(*) as shops from t");
    admin.deploy(&all).await;
    admin.deploy(&topology("double", "stream: all, fields: {total: int}", "select 2 * sum(total) as n from t")).await;
    admin
        .deploy(&topology(
            "versions",
            "stream: shops, changes: none, fields: {total: int}",
            "select count(*) as n from t",
        ))
        .await;

    for (shop, n, total, shops) in
        [(json!("上海"), 10, 10, 1), (json!("上海"), 20, 30, 1), (Value::Null, 5, 35, 2), (json!("上海"), -30, 5, 1)]
    {
        if n < 0 {
            weir.restart().await;
        }
        admin.send("sales", [json!({"shop": shop, "n": n})]).await;
        await_values(&admin, "all", json!([{"total": total, "shops": shops}])).await;
        await_values(&admin, "double", json!([{"n": 2 * total}])).await;
    }
    await_values(&admin, "versions", json!([{"n": 3}])).await;

    admin.send("sales", [json!({"shop": "Oslo", "n": 1})]).await;
    await_values(&admin, "all", json!([{"total": 6, "shops": 2}])).await;
    let only_named = topology("named", "stream: shops", "select * from t where shop is not null");
    let preview = admin.post("/preview", json!({"topology": only_named})).await.ok();
    assert_eq!(preview["nodes"]["q"]["rows"], json!([{"total": 1, "shop": "Oslo"}]), "{preview}");
}

#[tokio::test]
async fn a_reader_that_was_saved_before_its_writer_is_not_deployed_as_a_log() {
    let weir = Weir::start().await;
    let admin = weir.admin();
    let all = topology("all", "stream: shops, fields: {total: int}", "select sum(total) as total from t");
    admin.deploy(&all).await;
    let validation = Reply::to(admin.request(reqwest::Method::POST, "/validate").body(shops())).await.ok();
    assert!(validation["warnings"].to_string().contains("`all` reads this stream as a log"), "{validation}");
    admin.deploy(&shops()).await;

    admin.act("all", "deploy", json!({"state": "reset"})).await.refused(422, "save the topology again");
    assert_eq!(admin.save(&all).await.ok()["version"], 2);
    admin.act("all", "deploy", json!({"state": "reset"})).await.ok();
    for total in [10, 20] {
        admin.send("sales", [json!({"shop": "Oslo", "n": 10})]).await;
        await_values(&admin, "all", json!([{"total": total}])).await;
    }
}
