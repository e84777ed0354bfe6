//! From a lost figure to its repair, beside a topology that never stops.

use chrono::{Datelike, Months, NaiveTime};
use weir_tests::*;

use crate::{shop::*, webhook::Hook};

const REALTIME: &str = "select city, window_start, gmv from totals where window_start >= :from and window_start < :to";

fn against_recompute() -> Value {
    json!({
        "realtime": {"connection": "shop", "query": REALTIME},
        "offline": {"recompute": {"topology": "revenue", "output": "out"}},
        "key": ["city", "window_start"],
        "compare": {"gmv": {"relative": 0.001}},
    })
}

struct Shop {
    admin: Client,
    hook: Hook,
    next_minute: i64,
}

impl Shop {
    /// Closes this many more minutes.
    async fn trade(&mut self, minutes: i64) {
        self.admin.send("orders", orders(self.next_minute..self.next_minute + minutes)).await;
        self.next_minute += minutes;
        let last = self.next_minute - 2;
        eventually("the live run to go on", async || gmv(&self.admin.table("totals").await, "上海", last).is_some())
            .await;
    }

    async fn find_and_mend(&mut self, range: Value, counts: [u64; 4], repaired: Value) {
        let (admin, mut live) = (self.admin.clone(), self.admin.live().await);
        let running = admin.await_status("revenue", "running").await;
        let run = admin.post("/reconciliations/gmv/run", range).await.ok();
        assert_eq!(verdict(&run), ("mismatch", counts), "{run}");
        assert_eq!([&run["repair"]["from"], &run["repair"]["to"]], [&repaired["from"], &repaired["to"]]);
        assert_eq!(live.next_of("reconciliation").await["status"], "mismatch");
        let alert = live.next_where("alert", |alert| alert["kind"] == "mismatch").await;
        assert_eq!(alert["status"], "firing");
        eventually_eq("the webhook to hear", ["firing"], async || self.hook.heard_of(&alert)).await;

        let replay = admin.post("/reconciliations/gmv/repair", Value::Null).await.ok();
        self.trade(1).await;
        await_replay(&admin, &replay, "done").await;
        let again = live.next_of("reconciliation").await;
        assert_eq!((verdict(&again).0, &again["trigger"]), ("match", &json!("repair")), "{again}");
        assert_eq!(live.next_where("alert", |it| it["id"] == alert["id"]).await["status"], "resolved");
        eventually_eq("the webhook to hear", ["firing", "resolved"], async || self.hook.heard_of(&alert)).await;

        self.trade(1).await;
        let now = admin.get("/topologies/revenue").await.ok();
        assert_eq!(
            [&now["status"], &now["since"], &now["restarts"]],
            [&running["status"], &running["since"], &json!(0)]
        );
    }
}

#[tokio::test]
async fn figures_lost_in_three_ways_are_found_told_and_mended() {
    let weir = Weir::start().await;
    let admin = weir.admin();
    open_shop(&admin).await;
    let database = map_totals(&admin).await;
    admin.put("/reconciliations/gmv", against_recompute()).await.ok();
    let mut shop = Shop { hook: Hook::saved(&admin).await, admin: admin.clone(), next_minute: 11 };
    assert_eq!(verdict(&admin.post("/reconciliations/gmv/run", minutes(0, 10)).await.ok()), ("match", [20, 0, 0, 0]));

    // Late rows, one of them for a key that the live run never saw.
    admin.send("orders", [order(3, "Oslo", 5), order(4, "Lima", 7)]).await;
    shop.find_and_mend(minutes(0, 10), [21, 1, 0, 1], minutes(3, 5)).await;

    // A changed table.
    database.execute(&format!("update totals set gmv = 1 where window_start = '{}'", minute(6))).await;
    database.execute(&format!("delete from totals where city = 'Oslo' and window_start = '{}'", minute(8))).await;
    shop.find_and_mend(minutes(0, 10), [21, 1, 0, 2], minutes(6, 9)).await;

    // A wrong version, which drops Oslo, and then the right one again.
    admin.deploy(&revenue("city <> 'Oslo'").to_string()).await;
    shop.trade(3).await;
    admin.act("revenue", "deploy", json!({"version": 1})).await.ok();
    shop.trade(2).await;
    shop.find_and_mend(minutes(0, 19), [39, 3, 0, 0], minutes(14, 17)).await;

    let total: (i64, i64) =
        sqlx::query_as("select count(*), sum(gmv)::bigint from totals where window_start < '2024-03-01 00:19Z'")
            .fetch_one(&database.pool)
            .await
            .unwrap();
    assert_eq!(total, (39, 19 * 30 + 5 + 7));
}

#[tokio::test]
async fn auto_repair_mends_unasked_and_tries_only_once_for_a_fault() {
    let weir = Weir::start().await;
    let admin = weir.admin();
    open_shop(&admin).await;
    let database = map_totals(&admin).await;
    await_totals(&database).await;
    // No topology is named: the mapping of the queried table leads to it.
    database.execute("create table warehouse as select * from totals").await;
    let mut document = against_recompute();
    document["offline"] = json!({"connection": "shop", "query": REALTIME.replace("totals", "warehouse")});
    document["auto_repair"] = json!(true);
    admin.put("/reconciliations/gmv", document).await.ok();
    let mut live = admin.live().await;

    for (table, after_repair) in [("totals", "match"), ("warehouse", "mismatch")] {
        database.execute(&format!("update {table} set gmv = 0 where window_start = '{}'", minute(2))).await;
        let run = admin.post("/reconciliations/gmv/run", minutes(0, 10)).await.ok();
        assert!(run["status"] == "mismatch" && run["replay"].is_i64(), "{run}");
        let again = live.next_where("reconciliation", |run| run["trigger"] == "repair").await;
        assert_eq!((&again["status"], &again["replay"]), (&json!(after_repair), &Value::Null));
    }
    let run = admin.post("/reconciliations/gmv/run", minutes(0, 10)).await.ok();
    assert_eq!((&run["status"], &run["replay"]), (&json!("mismatch"), &Value::Null));
    assert_eq!(admin.get("/replays").await.ok().as_array().unwrap().len(), 2);
    assert_eq!(admin.get("/alerts?status=open&subject=gmv").await.ok().as_array().unwrap().len(), 1);
}

#[tokio::test]
async fn open_windows_and_a_stopped_mapping_are_behind_rather_than_wrong() {
    let weir = Weir::start().await;
    let admin = weir.admin();
    open_shop(&admin).await;
    map_totals(&admin).await;
    admin.put("/reconciliations/gmv", against_recompute()).await.ok();
    let run = admin.post("/reconciliations/gmv/run", minutes(0, 60)).await.ok();
    assert_eq!((verdict(&run), &run["unsettled"]), (("inconclusive", [22, 0, 0, 0]), &json!(2)), "{run}");

    // What has closed is judged and mended all the same.
    admin.send("orders", [order(3, "Oslo", 5)]).await;
    assert_eq!(
        verdict(&admin.post("/reconciliations/gmv/run", minutes(0, 60)).await.ok()),
        ("mismatch", [22, 0, 0, 1])
    );
    admin.post("/reconciliations/gmv/repair", Value::Null).await.ok();
    await_alert(&admin, "mismatch", "resolved").await;

    admin.post("/sink-mappings/totals/pause", Value::Null).await.ok();
    admin.send("orders", orders(11..13)).await;
    eventually_eq("two more minutes", 24, async || admin.table("totals").await.len()).await;
    let run = admin.post("/reconciliations/gmv/run", minutes(0, 12)).await.ok();
    assert!(run["status"] == "inconclusive" && run["message"].to_string().contains("`totals` has a backlog"), "{run}");
    assert_eq!(admin.get("/alerts?status=open&subject=gmv").await.ok(), json!([]));
}

#[tokio::test]
async fn the_demo_shows_a_mismatch_that_a_repair_mends() {
    let weir = Weir::options().arg("--demo").start().await;
    let admin = weir.admin();
    await_alert(&admin, "mismatch", "firing").await;
    admin.post("/reconciliations/demo-revenue/repair", Value::Null).await.ok();
    await_alert(&admin, "mismatch", "resolved").await;
    assert_eq!(admin.get("/reconciliations/demo-revenue").await.ok()["last_run"]["status"], "match");
}

#[tokio::test]
async fn sliding_windows_that_reach_past_the_range_are_compared_and_mended_whole() {
    let weir = Weir::start().await;
    let (admin, mut document) = (weir.admin(), revenue("true"));
    (document["nodes"][1]["length"], document["nodes"][1]["slide"]) = (json!("3m"), json!("1m"));
    admin.send("orders", orders(0..11)).await;
    admin.deploy(&document.to_string()).await;
    admin.await_committed("revenue", 22).await;
    map_totals(&admin).await;
    admin.put("/reconciliations/gmv", against_recompute()).await.ok();
    assert_eq!(verdict(&admin.post("/reconciliations/gmv/run", minutes(0, 6)).await.ok()), ("match", [12, 0, 0, 0]));

    admin.send("orders", [order(5, "Oslo", 1)]).await;
    assert_eq!(verdict(&admin.post("/reconciliations/gmv/run", minutes(0, 6)).await.ok()), ("mismatch", [12, 0, 0, 3]));
    admin.post("/reconciliations/gmv/repair", Value::Null).await.ok();
    await_alert(&admin, "mismatch", "resolved").await;
    let table = admin.table("totals").await;
    assert_eq!([2, 3, 5, 6].map(|start| gmv(&table, "Oslo", start)), [30.0, 31.0, 31.0, 30.0].map(Some));
}

#[tokio::test]
async fn the_last_whole_month_is_compared_and_mended_unless_a_range_is_given() {
    let weir = Weir::options().env("WEIR_TIMEZONE", "Asia/Shanghai").start().await;
    let (admin, mut document) = (weir.admin(), revenue("true"));
    document["nodes"][1]["length"] = json!("1mo");
    let now = chrono::Utc::now().with_timezone(&weir_model::time::Tz::Asia__Shanghai);
    let this_month = now.with_day(1).unwrap().with_time(NaiveTime::MIN).unwrap();
    let [from, to] = [this_month - Months::new(1), this_month].map(|start| start.timestamp_millis());
    let order = |ts: i64, amount: i64| json!({"ts": ts, "city": "Oslo", "amount": amount});
    admin.send("orders", [order(from - 1, 1), order(from, 2), order(to - 1, 4), order(to, 8)]).await;
    admin.deploy(&document.to_string()).await;
    admin.await_committed("revenue", 4).await;
    map_totals(&admin).await;
    admin.put("/reconciliations/gmv", against_recompute()).await.ok();
    assert_eq!(verdict(&admin.post("/reconciliations/gmv/run", Value::Null).await.ok()), ("match", [1, 0, 0, 0]));

    let totals = async || Vec::from_iter(admin.table("totals").await.values().map(|row| row["gmv"].as_f64().unwrap()));
    admin.send("orders", [order(to - 1, 16)]).await;
    assert_eq!(verdict(&admin.post("/reconciliations/gmv/run", Value::Null).await.ok()), ("mismatch", [1, 0, 0, 1]));
    admin.post("/reconciliations/gmv/repair", Value::Null).await.ok();
    await_alert(&admin, "mismatch", "resolved").await;
    assert_eq!(totals().await, [1.0, 22.0]);

    admin.send("orders", [order(from - 1, 32), order(from, 64)]).await;
    await_replay(&admin, &admin.act("revenue", "replays", Value::Null).await.ok(), "done").await;
    assert_eq!(totals().await, [1.0, 86.0]);
}
