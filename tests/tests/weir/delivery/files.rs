//! Parquet and JSON files, in a folder and on a real S3 server. ClickHouse's engine is the second reader and writer.

use object_store::ObjectStoreExt;
use weir_tests::*;

use super::{appending::*, stand_ins::Trap, support::*};
use crate::shop::verdict;

fn bucket(port: u16, folder: &str, secret: &str) -> Value {
    let (url, endpoint) = (format!("s3://{}/{folder}", S3::BUCKET), format!("http://127.0.0.1:{port}"));
    json!({"type": "s3", "url": url, "endpoint": endpoint, "access_key": USER, "secret_key": secret})
}

/// A server with the folder `lake` open, as the connection `lake`.
async fn weir_with_folder() -> (Weir, Client, Scratch) {
    let open = Scratch::new();
    std::fs::create_dir(open.path().join("lake")).unwrap();
    let weir = Weir::options().arg("--files-dir").arg(open.path().to_str().unwrap()).start().await;
    weir.admin().put("/connections/lake", json!({"type": "folder", "path": "lake"})).await.ok();
    let admin = weir.admin();
    (weir, admin, open)
}

#[tokio::test]
async fn appended_rows_stand_once() {
    let (weir, s3, folder) = (Weir::start().await, S3::shared().await, unique("lake"));
    let trap = Trap::to(s3.port(), BAIT).await;
    weir.admin().put("/connections/lake", bucket(trap.port, &folder, PASSWORD)).await.ok();
    let ids = async || {
        let mut ids = Vec::new();
        for file in s3.files(&folder).await.iter().filter(|file| !file.contains("/_weir/")) {
            let bytes = s3.client().get(&file.as_str().into()).await.unwrap().bytes().await.unwrap();
            for row in serde_json::Deserializer::from_slice(&bytes).into_iter::<Value>().map(Result::unwrap) {
                let id = row["id"].as_i64().unwrap();
                assert!(
                    file.contains(&format!("/rows/day=d{}/", id % 3)) && row == json!({"id": id, "note": BAIT}),
                    "{file}: {row}"
                );
                ids.push(id);
            }
        }
        ids
    };
    let to =
        json!({"connection": "lake", "folder": "rows", "format": "json", "partition_by": "day", "flush_every": "50ms"});
    each_row_stands_once(&weir, to, &trap, ids).await;
}

const ORDERS: &str = "name: orders
timezone: Asia/Shanghai
checkpoint_every: 50ms
nodes:
  - id: in
    type: source
    stream: raw
    fields: {id: int, city: string, amount: 'decimal(10,2)', share: float, paid: bool, born: date, at: timestamp, tags: array<int>}
  - {id: out, type: output, input: in, stream: orders}
";

#[tokio::test]
async fn parquet_in_folders_by_time_is_read_by_others_by_a_backfill_and_by_a_reconciliation() {
    let ((_weir, admin, open), s3, folder) = (weir_with_folder().await, S3::shared().await, unique("lake"));
    let cable = Cable::to(s3.port()).await;
    admin.put("/connections/bucket", bucket(cable.address.port(), &folder, PASSWORD)).await.ok();
    let orders = [
        json!({"id": 1, "city": "上海", "amount": -12.34, "share": 0.1, "paid": true, "born": "1960-01-02", "at": "2026-03-01T23:59:59.999+08:00", "tags": [1, 2]}),
        json!({"id": 2, "city": "../a=b%", "amount": 99999999.99, "share": 2.5, "paid": false, "born": "2026-01-01", "at": "2026-03-02T00:00:00+08:00", "tags": []}),
        json!({"id": 9007199254740993_i64, "city": null, "amount": null, "share": null, "paid": null, "born": null, "at": "2026-03-02T08:00:00+08:00", "tags": null}),
    ];
    admin.deploy(ORDERS).await;
    admin
        .send(
            "raw",
            orders.iter().cloned().chain([json!({"id": 4, "city": "x".repeat(300), "at": "2026-03-02 09:00:00"})]),
        )
        .await;
    let mut columns = Value::from_iter(
        orders[0].as_object().unwrap().keys().map(|name| (name.clone(), json!(format!("\"{name}\"")))),
    );
    (columns["dt"], columns["hour"]) = (json!("cast(at as date)"), json!("date_format(at, 'HH')"));
    let document = |connection: &str, partition_by: Value| {
        let to = json!({"connection": connection, "folder": "dw/orders", "partition_by": partition_by, "flush_every": "50ms"});
        json!({"from": {"stream": "orders"}, "to": to, "columns": columns})
    };
    admin.put("/sink-mappings/m", document("lake", json!(["at"]))).await.refused(422, "a folder for each row");
    let mut keyed = document("lake", json!([]));
    keyed["key"] = json!(["id"]);
    admin.put("/sink-mappings/m", keyed).await.refused(422, "cannot replace or delete");
    cable.set_cut(true);
    let on_s3 = Mapped::save(&admin, "bucket", document("bucket", json!(["dt", "hour", "city"]))).await;
    let local = Mapped::save(&admin, "lake", document("lake", json!(["dt", "hour", "city"]))).await;
    on_s3.await_error("retrying", "S3 is out of reach").await;
    admin.put("/connections/bucket", bucket(cable.address.port(), &folder, "wrong")).await.ok();
    cable.set_cut(false);
    on_s3.await_error("failing", "SignatureDoesNotMatch").await;
    admin.put("/connections/bucket", bucket(cable.address.port(), &folder, PASSWORD)).await.ok();
    for mapping in [&on_s3, &local] {
        mapping.await_counts(3, 1).await;
    }

    let files = format!("file('{}/lake/dw/orders/dt=*/*/*/*.parquet')", open.path().display());
    let sql = format!(
        "select extract(_path, 'dt=.*/'), id, amount, share, paid, born, at, tags from {files} settings use_hive_partitioning = 0"
    );
    let expected = [
        "dt=2026-03-01/hour=23/city=上海/|1|-12.34|0.1|true|1960-01-02|2026-03-01 15:59:59.999|[1,2]",
        "dt=2026-03-02/hour=00/city=..%2Fa%3Db%25/|2|99999999.99|2.5|false|2026-01-01|2026-03-01 16:00:00.000|[]",
        "dt=2026-03-02/hour=08/city=__HIVE_DEFAULT_PARTITION__/|9007199254740993|null|null|null|null|2026-03-02 00:00:00.000|null",
    ];
    assert_eq!(ClickHouse::shared().await.rows(&sql).await, expected);

    let db = Db::postgres().await;
    db.connect(&admin, "db").await;
    let figures = "select * from (values (date '2026-03-02', 0, '../a=b%', 99999999.99), ('2026-03-02', 8, null, null)) t(dt, hour, city, amount)";
    for connection in ["lake", "bucket"] {
        let source = format!("connection: {connection}\n    file: dw/orders/**/*\n    format: parquet");
        let backfill = ORDERS.replace("stream: raw", &source).replace(": orders", &format!(": from_{connection}"));
        admin.save(&backfill).await.ok();
        admin.act(&format!("from_{connection}"), "deploy", Value::Null).await.ok();
        eventually_eq("the backfill", orders.to_vec(), async || {
            let mut rows =
                Vec::from_iter(admin.records(&format!("from_{connection}")).await.into_iter().map(|it| it.value));
            rows.sort_by_key(|row| row["id"].as_i64());
            rows
        })
        .await;
        let offline = json!({"connection": connection, "file": "dw/orders/dt=:date/**/*.parquet"});
        let document = json!({"realtime": {"connection": "db", "query": figures}, "offline": offline, "key": ["dt", "hour", "city"], "compare": {"amount": {}}});
        admin.put("/reconciliations/r", document).await.ok();
        let run = admin.post("/reconciliations/r/run", json!({"date": "2026-03-02"})).await.ok();
        assert_eq!(verdict(&run), ("match", [2, 0, 0, 0]), "{run}");
    }
    admin.put("/connections/bucket", bucket(cable.address.port(), &folder, "wrong")).await.ok();
    let run = admin.post("/reconciliations/r/run", json!({"date": "2026-03-02"})).await.ok();
    assert!(run["status"] == "error" && run["message"].as_str().unwrap().contains("403"), "{run}");
}

#[tokio::test]
async fn a_run_reads_large_and_nested_parquet_of_another_writer_and_json_from_a_bucket() {
    let (s3, clickhouse, scratch, folder) =
        (S3::shared().await, ClickHouse::shared().await, Scratch::new(), unique("lake"));
    let written = scratch.path().join("part-0");
    let rows = "select number as Id, [number, null] as xs, map('k', number) as m, cast((1, 'a'), 'Tuple(n Int8, s String)') as t, \
        hex(SHA512(toString(number))) as noise from numbers(20000) settings output_format_parquet_row_group_size = 7000";
    clickhouse.rows(&format!("insert into function file('{}', Parquet) {rows}", written.display())).await;
    let parquet = std::fs::read(written).unwrap();
    let json = "{\"id\": 5, \"xs\": [1], \"m\": {\"k\": 2}, \"t\": {\"n\": 3}, \"noise\": \"x\"}\n{ }\n{\"id\": 1, \"shop\": \"own\"}\n";
    let cut = parquet[..parquet.len() / 2].to_vec();
    for (path, bytes) in [
        ("p/shop=7/part-0", parquet),
        ("p/_temporary/shop=7/part-0", cut.clone()),
        ("cut", cut),
        ("j/shop=8/a.json", json.into()),
    ] {
        s3.client().put(&format!("{folder}/{path}").into(), bytes.into()).await.unwrap();
    }
    let run = async |format: &str, file: &str| {
        let fields = json!({"id": "int", "xs": "array<int>", "m": "map<int>", "n": {"type": "int", "path": "t.n"}, "noise": "string", "shop": "string"});
        let sums = json!({"rows": "count(*)", "ids": "sum(id)", "xs": "sum(cardinality(xs))", "ks": "sum(m['k'])", "ns": "sum(n)", "noise": "sum(length(noise))"});
        let nodes = json!([
            {"id": "in", "type": "source", "connection": "lake", "file": file, "format": format, "fields": fields},
            {"id": "all", "type": "aggregate", "input": "in", "key": "shop", "aggregates": sums},
            {"id": "out", "type": "output", "input": "all", "stream": "sums"},
        ]);
        let mut command = tokio::process::Command::from(weir_command());
        command
            .arg("run")
            .arg(scratch.write("sums.json", json!({"name": "sums", "nodes": nodes}).to_string()))
            .arg("--connection");
        let output = command
            .arg(format!("lake=s3://{USER}:{PASSWORD}@{}/{folder}?endpoint={}", S3::BUCKET, s3.endpoint()))
            .output()
            .await
            .unwrap();
        let mut rows = Vec::from_iter(
            serde_json::Deserializer::from_slice(&output.stdout).into_iter::<Value>().map(Result::unwrap),
        );
        rows.sort_by_key(|row| row["shop"].to_string());
        if output.status.success() {
            Ok(json!(rows))
        } else {
            Err(String::from_utf8_lossy(&output.stderr).into_owned())
        }
    };
    let expected = json!([{"shop": "7", "rows": 20000, "ids": 199_990_000, "xs": 40000, "ks": 199_990_000, "ns": 20000, "noise": 2_560_000}]);
    assert_eq!(run("parquet", "p/**/*").await, Ok(expected));
    let expected = json!([
        {"shop": "8", "rows": 2, "ids": 5, "xs": 1, "ks": 2, "ns": 3, "noise": 1},
        {"shop": "own", "rows": 1, "ids": 1, "xs": null, "ks": null, "ns": null, "noise": null},
    ]);
    assert_eq!(run("json", "j/*/*.json").await, Ok(expected));
    for (format, file, words) in [
        ("json", "p/**/*", "set `format: parquet`"),
        ("parquet", "j/**/*", "it is not Parquet"),
        ("parquet", "cut", "Corrupt footer"),
        ("json", "../probe", "is not a path below"),
        ("json", "none/*", "there is no file"),
    ] {
        let said = run(format, file).await.unwrap_err();
        assert!(said.contains(words), "{said}");
    }
}

#[tokio::test]
async fn a_folder_s_connection_and_mappings_stay_below_the_open_folder() {
    let (_weir, admin, open) = weir_with_folder().await;
    std::os::unix::fs::symlink(open.path().parent().unwrap(), open.path().join("link")).unwrap();
    for path in [
        "",
        ".",
        "..",
        "absent/../..",
        "link",
        "projects",
        "projects/ads/lake",
        open.path().parent().unwrap().to_str().unwrap(),
    ] {
        admin
            .put("/connections/wide", json!({"type": "folder", "path": path}))
            .await
            .refused(422, "not open to the connection");
    }
    for folder in ["..", "a/../..", "/", "_weir"] {
        let document = json!({"from": {"stream": "rows"}, "to": {"connection": "lake", "folder": folder}});
        admin.put("/sink-mappings/m", document).await.refused(422, "not a folder below");
    }

    // Between two files a backlog waits, and is not late.
    let mapping =
        Mapped::save(&admin, "m", json!({"from": {"stream": "rows"}, "to": {"connection": "lake", "folder": "rows"}}))
            .await;
    admin.send("rows", [json!({"n": 1})]).await;
    mapping.await_counts(1, 0).await;
    admin.send("rows", [json!({"n": 2})]).await;
    mapping.until("a backlog", |it| it["delivery"]["backlog"] == 1).await;
    tokio::time::sleep(std::time::Duration::from_millis(1200)).await;
    let delivery = &mapping.read().await["delivery"];
    assert_eq!((&delivery["delivered"], &delivery["backlog_seconds"]), (&json!(1), &json!(0.0)));
}
