//! What each release has stored stays readable. `tests/fixtures/write` makes a release's fixture.

use super::*;

#[tokio::test]
async fn what_every_release_has_stored_is_opened_and_resumed() {
    let dumps: Vec<_> =
        glob::glob(concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures/*/weir.sql.gz")).unwrap().flatten().collect();
    assert!(!dumps.is_empty());
    for dump in dumps {
        let (database, folder) = (Postgres::shared().await.database().await, Scratch::new());
        let sql = folder.write("weir.sql", succeeds(program("zcat", &[&dump.to_string_lossy()])).await);
        succeeds(program("psql", &["-v", "ON_ERROR_STOP=1", "-f", &sql.to_string_lossy(), &database.url])).await;
        let checkpoints = folder.path().join("checkpoints").to_string_lossy().into_owned();
        succeeds(program("cp", &["-r", &dump.with_file_name("checkpoints").to_string_lossy(), &checkpoints])).await;

        let weir = Weir::options().database(&database.url).env("WEIR_CHECKPOINT_DIR", checkpoints);
        let weir = weir.env("WEIR_SECRET_KEY", "the-key-of-the-fixtures").start().await;
        let (admin, viewer) = (weir.admin(), weir.login("viewer", USER_PASSWORD).await);
        for path in ["/connections/cache", "/sink-mappings/totals", "/alert-rules/busy", "/topologies/totals/metrics"] {
            viewer.get(path).await.ok();
        }
        assert_eq!(viewer.get("/topologies/totals/dead-letters").await.ok()["dead_letters"][0]["record"], "broken");
        admin.act("totals", "deploy", Value::Null).await.ok();
        let order = |ts, id, user| json!({"ts": ts, "id": id, "user": user, "amount": 10});
        admin.send("orders", [order(71, 2, 2), order(72, 3, 1), order(200, 4, 3)]).await;
        eventually_eq("the stored window to close", vec![json!([1.5, 1, 1]), json!([12.25, 2, 1])], async || {
            let totals = admin.records("totals").await.into_iter().map(|record| record.value);
            totals.map(|row| json!([row["amount"], row["users"], row["new"]])).collect::<Vec<_>>()
        })
        .await;
    }
}
