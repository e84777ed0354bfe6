//! `weir import --dry-run` and `--prune`.

use super::{cli::Shell, *};

/// The last entry of the audit log, which every change makes.
async fn last_change(admin: &Client) -> Value {
    admin.get("/audit").await.ok()[0].clone()
}

async fn names(admin: &Client, collection: &str) -> Vec<Value> {
    admin.get(&format!("/{collection}")).await.ok().as_array().unwrap().iter().map(|it| it["name"].clone()).collect()
}

#[tokio::test]
async fn a_dry_run_shows_what_the_import_then_does() {
    let weir = Weir::start().await;
    let (admin, shell, database) = (weir.admin(), Shell::logged_in(&weir).await, permissions::furnish(&weir).await);
    succeeds(shell.weir("export")).await;
    assert_eq!(succeeds(shell.weir("import --dry-run --prune")).await, "Nothing would change.\n");

    // Written by hand, these leave out defaults and spell values in other ways.
    let mapping = "from: {stream: vault-out}\nto: {connection: vault, table: confidential}\ncreate_table: true\n";
    shell.write("weir-config/sink-mappings/vault.yaml", mapping);
    shell.write("weir-config/streams/vault-in.yaml", "retention: 168h");
    shell.write("weir-config/alert-rules/vault.yaml", "{topology: vault, metric: rows_in_rate, above: 1e6}");
    assert_eq!(succeeds(shell.weir("import --dry-run")).await, "Nothing would change.\n");

    shell.write(
        "weir-config/connections/vault.yaml",
        json!({"type": "postgres", "project": "risk", "url": database}).to_string(),
    );
    shell.write("weir-config/streams/vault-in.yaml", "retention: 1d");
    shell.write("weir-config/topologies/fresh.yaml", copier("fresh", "risk"));
    let exported = std::collections::BTreeMap::from_iter(shell.exported());
    shell.write("weir-config/topologies/vault.yaml", exported["topologies/vault.yaml"].replace("100ms", "200ms"));
    shell.write("weir-config/sink-mappings/vault.yaml", format!("{mapping}rate: 5"));
    let changes = "\
update connections/vault
    it has a secret, which cannot be compared
update streams/vault-in
    - retention: 7d
    + retention: 1d
create topologies/fresh
update topologies/vault
    - checkpoint_every: 100ms
    + checkpoint_every: 200ms
update sink-mappings/vault
    + rate: 5
";
    let before = last_change(&admin).await;
    assert_eq!(
        succeeds(shell.weir("import --dry-run")).await,
        format!("{changes}This was a dry run, and changed nothing.\n")
    );
    assert_eq!(last_change(&admin).await, before);
    assert_eq!(succeeds(shell.weir("import")).await, format!("{changes}Saved 12 files.\n"));
    let left: Value = succeeds(shell.weir("import --dry-run --json")).await.parse().unwrap();
    let details = ["it has a secret, which cannot be compared"];
    let secret = json!({"action": "update", "collection": "connections", "name": "vault", "details": details});
    assert_eq!(left, json!({"changes": [secret], "saved": [], "refused": []}));

    let hook =
        format!("{{type: webhook, project: risk, url: 'http://127.0.0.1:{}/hunter2', secret: hunter2}}", free_port());
    shell.write("weir-config/channels/vault.yaml", hook);
    let shown = succeeds(shell.weir("import --dry-run")).await;
    assert!(
        shown.contains("update channels/vault") && !shown.contains("hunter2") && !shown.contains(PASSWORD),
        "{shown}"
    );

    shell.write("weir-config/topologies/fresh.yaml", copier("fresh", "risk").replace("100ms", "${var.every}"));
    fails(shell.weir("import --dry-run"), "fresh.yaml: option `checkpoint_every`: there is no variable `every`").await;
}

#[tokio::test]
async fn pruning_keeps_to_the_files_projects_and_spares_streams_and_whatever_runs() {
    let weir = Weir::start().await;
    let (admin, shell) = (weir.admin(), Shell::logged_in(&weir).await);
    permissions::furnish(&weir).await;
    for (name, project) in [("kept", "risk"), ("dropped", "risk"), ("theirs", "ads")] {
        admin.save(&copier(name, project)).await.ok();
    }
    shell.write("jobs/topologies/kept.yaml", copier("kept", "risk"));

    shell.write("jobs/topologies/broken.yaml", "project: risk");
    fails(shell.weir("import jobs --prune"), "so nothing is pruned").await;
    fails(shell.weir("import jobs jbos --prune"), "jbos holds nothing to import").await;
    fails(shell.weir("import jobs jobs"), "files of one thing").await;
    std::fs::remove_file(shell.write("jobs/topologies/broken.yaml", "")).unwrap();
    assert_eq!(succeeds(shell.weir("import jobs")).await, "Saved 1 files.\n");

    let changes = "\
delete alert-rules/vault
delete channels/vault
delete reconciliations/vault
spare sink-mappings/vault
    it runs; pause it first
spare topologies/vault
    it runs; kill it first
delete topologies/dropped
spare connections/vault
    the mapping `vault` needs it
";
    let before = last_change(&admin).await;
    let shown = succeeds(shell.weir("import jobs --prune --dry-run")).await;
    assert_eq!(shown, format!("{changes}This was a dry run, and changed nothing.\n"));
    assert_eq!(last_change(&admin).await, before);
    assert_eq!(succeeds(shell.weir("import jobs --prune")).await, format!("{changes}Saved 1 files.\n"));
    assert_eq!(names(&admin, "topologies").await, ["kept", "theirs", "vault"]);

    admin.act("vault", "kill", Value::Null).await.ok();
    admin.await_status("vault", "stopped").await;
    admin.post("/sink-mappings/vault/pause", Value::Null).await.ok();
    let changes = "delete sink-mappings/vault\ndelete topologies/vault\ndelete connections/vault\nSaved 1 files.\n";
    assert_eq!(succeeds(shell.weir("import jobs --prune")).await, changes);
    assert_eq!(names(&admin, "topologies").await, ["kept", "theirs"]);
    assert_eq!(names(&admin, "streams").await, ["vault", "vault-in", "vault-out"]);
    for collection in ["connections", "sink-mappings", "reconciliations", "channels", "alert-rules"] {
        assert_eq!(names(&admin, collection).await, Vec::<Value>::new(), "{collection}");
    }
}

#[tokio::test]
async fn an_editor_prunes_without_seeing_channels_and_a_connection_that_a_file_names_stays() {
    let weir = Weir::start().await;
    let (admin, editor, shell) = (weir.admin(), member(&weir, "editor", "risk", "editor").await, Shell::new());
    let brokers = format!("127.0.0.1:{}", free_port());
    admin.put("/connections/main", json!({"type": "kafka", "project": "risk", "brokers": brokers})).await.ok();
    admin.save(&copier("dropped", "risk")).await.ok();
    shell.write("jobs/topologies/new.yaml", copier("new", "risk").replace("new-out", "new-out, connection: main"));
    let import = format!("import jobs --prune --server {} --token {}", weir.url(), editor.token());
    let changes = "create topologies/new\ndelete topologies/dropped\nspare connections/main\n    jobs/topologies/new.yaml names it\n";
    assert_eq!(succeeds(shell.weir(&import)).await, format!("{changes}Saved 1 files.\n"));
}
