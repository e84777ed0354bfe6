//! Other tests trust that a stopped server is down, and that it comes back with its data.

use weir_tests::*;

#[tokio::test]
async fn a_killed_postgres_is_down_and_comes_back_with_its_data() {
    let postgres = Postgres::private().await;
    let database = postgres.database().await;
    database.execute("create table kept as select 7 as n").await;

    postgres.kill().await;
    assert!(std::net::TcpStream::connect(("127.0.0.1", postgres.port())).is_err());

    postgres.start().await;
    assert_eq!(sqlx::query_scalar::<_, i32>("select n from kept").fetch_one(&database.pool).await.unwrap(), 7);
}

#[tokio::test]
async fn a_dropped_server_leaves_no_process() {
    let port = Redis::private().await.port();
    eventually("its port to close", async || std::net::TcpStream::connect(("127.0.0.1", port)).is_err()).await;
}

#[tokio::test]
async fn a_topics_table_has_the_last_value_of_each_key() {
    let topic = Kafka::shared().await.topic("table", 3).await;
    topic.send_keyed([("1", Some("10")), ("2", Some("20")), ("1", Some("11")), ("2", None)]).await;
    assert_eq!(topic.table().await, Table::from([("1".to_owned(), json!(11))]));
}

#[tokio::test]
async fn mysql_and_mariadb_are_different_servers() {
    for (database, is_mariadb) in
        [(MariaDb::shared().await.database().await, true), (MySql::shared().await.database().await, false)]
    {
        let version: String = sqlx::query_scalar("select version()").fetch_one(&database.pool).await.unwrap();
        assert_eq!(version.contains("MariaDB"), is_mariadb, "{version}");
    }
}
