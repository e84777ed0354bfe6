//! What Weir's own database and disks say stays in the log. What a user's own store says reaches the user.

use super::*;

/// Checks that `told` lacks the cause, and that its reference leads to the cause in the log.
#[track_caller]
fn assert_concealed(weir: &Weir, told: &str, cause: &str) {
    assert!(!told.contains(cause), "{told}");
    let reference = &told.split_once("the cause under ").unwrap_or_else(|| panic!("{told}")).1[..8];
    assert!(weir.log().lines().any(|line| line.contains(reference) && line.contains(cause)), "{}", weir.log());
}

#[tokio::test]
async fn the_text_of_weirs_database_reaches_no_answer_and_no_page() {
    let database = Postgres::shared().await.database().await;
    let weir = Weir::options().database(&database.url).start().await;
    let admin = weir.admin();
    let unstorable = admin.put("/projects/ads", json!({"description": "a\0b"})).await;
    unstorable.refused(400, "NUL");
    assert_concealed(&weir, &unstorable.text, "byte sequence");

    database.execute("alter table weir.connections rename to moved").await;
    let broken = admin.get("/connections").await;
    broken.refused(500, "Weir's database");
    assert_concealed(&weir, &broken.text, "does not exist");
    let page = weir.anonymous().page("/connections").header("cookie", format!("weir_session={}", admin.token()));
    assert_concealed(&weir, &Reply::to(page).await.text, "does not exist");

    database.execute("alter table weir.users rename to gone").await;
    let login = weir.anonymous().post("/login", json!({"username": "admin", "password": "guessed"})).await;
    assert_concealed(&weir, &login.text, "does not exist");
}

#[tokio::test]
async fn a_failing_disk_shows_in_a_status_without_its_path() {
    let folder = Scratch::new();
    let path = folder.path().to_string_lossy().into_owned();
    let weir = Weir::options().env("WEIR_CHECKPOINT_DIR", &path).start().await;
    folder.write("topologies", "a file where a folder belongs");
    let (admin, mut feed) = (weir.admin(), weir.admin().live().await);
    admin.save(&copier("stuck", "default")).await.ok();
    admin.act("stuck", "deploy", Value::Null).await;
    let error = admin.await_error("stuck").await;
    assert!(error.contains("checkpoint storage"), "{error}");
    let event = feed.next_where("status", |event| event["error"].is_string()).await;
    for told in [error, event.to_string(), admin.get("/topologies/stuck/failures").await.text] {
        assert_concealed(&weir, &told, &path);
    }
}

#[tokio::test]
async fn a_users_own_database_is_quoted() {
    let (weir, database) = (Weir::start().await, Postgres::shared().await.database().await);
    let connection = json!({"type": "postgres", "url": format!("{}_absent", database.url)});
    weir.admin().post("/connections/shop/test", connection).await.refused(409, "does not exist");
}
