//! Each service's format and signature, on loopback.

use base64::{Engine, engine::general_purpose::STANDARD};
use hmac::{Hmac, KeyInit, Mac};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use weir_tests::*;

use crate::webhook::Hook;

const SECRET: &str = "SECsigning-secret";

fn hmac(key: &str, message: &str) -> Vec<u8> {
    Hmac::<sha2::Sha256>::new_from_slice(key.as_bytes()).unwrap().chain_update(message).finalize().into_bytes().to_vec()
}

/// Raises a mismatch, or with `differ` false resolves it.
async fn reconcile(weir: &Weir, differ: bool) {
    let admin = weir.admin();
    admin.put("/connections/db", json!({"type": "postgres", "url": weir.database_url()})).await.ok();
    let side = |value: u8| json!({"connection": "db", "query": format!("select 1 as k, {value} as v")});
    let document = json!({"realtime": side(0), "offline": side(differ.into()), "key": ["k"], "compare": {"v": {}}});
    admin.put("/reconciliations/gmv", document).await.ok();
    admin.post("/reconciliations/gmv/run", json!({"date": "2024-03-01"})).await.ok();
}

/// Takes one e-mail, and gives the whole conversation's incoming side.
async fn take_mail(listener: tokio::net::TcpListener) -> String {
    let mut socket = BufReader::new(listener.accept().await.unwrap().0);
    let (mut heard, mut answer, mut in_data) = (String::new(), "220 ready\r\n", false);
    loop {
        socket.write_all(answer.as_bytes()).await.unwrap();
        let mut line = String::new();
        if socket.read_line(&mut line).await.unwrap() == 0 || line == "QUIT\r\n" {
            let _ = socket.write_all(b"221 bye\r\n").await;
            return heard;
        }
        (answer, in_data) = match line.trim_end() {
            "." => ("250 taken\r\n", false),
            _ if in_data => ("", true),
            "DATA" => ("354 go on\r\n", true),
            hello if hello.starts_with("EHLO") => ("250-hello\r\n250 AUTH PLAIN\r\n", false),
            login if login.starts_with("AUTH") => ("235 welcome\r\n", false),
            _ => ("250 ok\r\n", false),
        };
        heard += &line;
    }
}

#[tokio::test]
async fn each_service_gets_its_own_format_and_signature_and_no_read_shows_a_secret() {
    let weir = Weir::start().await;
    let (admin, mut hooks) = (weir.admin(), Vec::new());
    for (kind, signs) in [("webhook", true), ("dingtalk", true), ("feishu", true), ("wecom", false), ("slack", false)] {
        let hook = Hook::answering([]).await;
        let channel =
            json!({"type": kind, "url": format!("{}?key=token-in-query", hook.url), "secret": signs.then_some(SECRET)});
        let read = admin.put(&format!("/channels/{kind}"), channel).await.ok();
        // Saving what was read keeps the secrets.
        admin.put(&format!("/channels/{kind}"), read).await.ok();
        hooks.push(hook);
    }
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("smtp://weir:token-of-mail@{}", listener.local_addr().unwrap());
    admin
        .put(
            "/channels/mail",
            json!({"type": "email", "url": url, "from": "weir@example.com", "to": ["ops@example.com"]}),
        )
        .await
        .ok();
    let mail = tokio::spawn(take_mail(listener));
    reconcile(&weir, true).await;

    let mut calls = Vec::new();
    for hook in &hooks {
        calls.push(eventually("a call", async || hook.calls().pop()).await);
    }
    let [webhook, dingtalk, feishu, wecom, slack] = &calls[..] else { unreachable!() };
    assert!(calls.iter().all(|call| call.query["key"] == "token-in-query"));
    let title = "[Weir] firing: mismatch, reconciliation gmv";
    let text = wecom.body["text"]["content"].as_str().unwrap();
    assert!(text.starts_with(&format!("{title}\nOf 1 keys, 1 differ")), "{text}");
    assert_eq!([&wecom.body, &dingtalk.body], [&json!({"msgtype": "text", "text": {"content": text}}); 2]);
    assert_eq!(slack.body, json!({"text": text, "mrkdwn": false}));

    let is_recent = |seconds: i64| (chrono::Utc::now().timestamp() - seconds).abs() < 600;
    let millis = &dingtalk.query["timestamp"];
    assert!(is_recent(millis.parse::<i64>().unwrap() / 1000));
    assert_eq!(dingtalk.query["sign"], STANDARD.encode(hmac(SECRET, &format!("{millis}\n{SECRET}"))));
    let seconds = feishu.body["timestamp"].as_str().unwrap();
    let sign = STANDARD.encode(hmac(&format!("{seconds}\n{SECRET}"), ""));
    assert!(is_recent(seconds.parse().unwrap()));
    assert_eq!(feishu.body, json!({"msg_type": "text", "content": {"text": text}, "timestamp": seconds, "sign": sign}));
    let signed = format!("{}.{}", webhook.headers["x-weir-timestamp"].to_str().unwrap(), webhook.text);
    assert_eq!(webhook.headers["x-weir-signature"], format!("sha256={}", hex::encode(hmac(SECRET, &signed))));
    assert_eq!([&webhook.body["kind"], &webhook.body["subject"], &webhook.body["title"]], ["mismatch", "gmv", title]);

    let mail = tokio::time::timeout(DEADLINE, mail).await.unwrap().unwrap();
    let login = format!("AUTH PLAIN {}", STANDARD.encode("\0weir\0token-of-mail"));
    for words in
        [&login, "RCPT TO:<ops@example.com>", &format!("Subject: {title}"), "Content-Type: text/plain", "1 differ"]
    {
        assert!(mail.contains(words), "{words} is not in\n{mail}");
    }

    let pool = sqlx::PgPool::connect(weir.database_url()).await.unwrap();
    let stored: String = sqlx::query_scalar("select string_agg(encode(sealed, 'escape'), '') from weir.channels")
        .fetch_one(&pool)
        .await
        .unwrap();
    let shown =
        [admin.get("/channels").await.ok().to_string(), admin.get("/audit").await.ok().to_string(), weir.log(), stored]
            .concat();
    assert!(!shown.contains("token-") && !shown.contains(SECRET), "{shown}");
    let moved = json!({"type": "dingtalk", "url": hooks[0].url, "secret": "***"});
    admin.put("/channels/dingtalk", moved).await.refused(422, "type it again");
}

#[tokio::test]
async fn a_message_is_retried_in_order_through_refusals_and_a_crash() {
    let weir = Weir::start().await;
    let admin = weir.admin();
    let hook = Hook::answering([(400, Value::Null), (503, Value::Null), (429, Value::Null)]).await;
    admin.put("/channels/chat", json!({"type": "webhook", "url": hook.url})).await.ok();
    reconcile(&weir, true).await;
    reconcile(&weir, false).await;
    eventually("the refusal to show", async || !admin.get("/channels/chat").await.ok()["error"].is_null()).await;
    weir.restart().await;

    eventually_eq("both messages to go", json!([0, null]), async || {
        let channel = admin.get("/channels/chat").await.ok();
        json!([channel["pending"], channel["error"]])
    })
    .await;
    let resolved: Vec<bool> = hook.calls().iter().map(|call| call.body["status"] == "resolved").collect();
    assert!(
        resolved.len() >= 5 && resolved[..4] == [false; 4] && resolved.is_sorted() && resolved.ends_with(&[true]),
        "{resolved:?}"
    );
}

#[tokio::test]
async fn a_burst_of_alerts_is_merged_and_paced_and_a_blocked_robot_is_left_alone() {
    let weir = Weir::start().await;
    let (admin, began) = (weir.admin(), std::time::Instant::now());
    let (robot, blocked) = (Hook::answering([]).await, Hook::answering([(200, json!({"errcode": 130_101}))]).await);
    admin.put("/channels/robot", json!({"type": "dingtalk", "url": robot.url})).await.ok();
    admin.put("/channels/blocked", json!({"type": "dingtalk", "url": blocked.url})).await.ok();
    admin.put("/connections/db", json!({"type": "postgres", "url": weir.database_url()})).await.ok();
    let side = |value: u8| json!({"connection": "db", "query": format!("select 1 as k, {value} as v")});
    let names = Vec::from_iter((10..40).map(|number| format!("check-{number}")));
    for name in &names {
        let document = json!({"realtime": side(0), "offline": side(1), "key": ["k"], "compare": {"v": {}}});
        admin.put(&format!("/reconciliations/{name}"), document).await.ok();
        admin.post(&format!("/reconciliations/{name}/run"), json!({"date": "2024-03-01"})).await.ok();
    }
    eventually_eq("each alert once, in order", names, async || {
        let text = String::from_iter(
            robot.calls().iter().map(|call| format!("{}\n", call.body["text"]["content"].as_str().unwrap())),
        );
        let subjects = text.lines().filter_map(|line| line.strip_prefix("[Weir] firing: mismatch, reconciliation "));
        Vec::from_iter(subjects.map(str::to_owned))
    })
    .await;
    assert!(robot.calls().len() as u64 <= 1 + began.elapsed().as_secs() / 4);

    let pool = sqlx::PgPool::connect(weir.database_url()).await.unwrap();
    let sql = "select count(*), extract(epoch from max(due_at) - now())::int from weir.notifications where channel = 'blocked'";
    let (waiting, seconds): (i64, i32) = sqlx::query_as(sql).fetch_one(&pool).await.unwrap();
    assert!(blocked.calls().len() == 1 && waiting == 30 && (400..=600).contains(&seconds), "{waiting} for {seconds} s");
}

#[tokio::test]
async fn markup_in_an_error_stays_text() {
    let weir = Weir::start().await;
    let (admin, slack, feishu) = (weir.admin(), Hook::answering([]).await, Hook::answering([]).await);
    admin.put("/channels/slack", json!({"type": "slack", "url": slack.url})).await.ok();
    admin.put("/channels/feishu", json!({"type": "feishu", "url": feishu.url})).await.ok();
    admin.put("/connections/db", json!({"type": "postgres", "url": weir.database_url()})).await.ok();
    let side = json!({"connection": "db", "query": "select '<!channel> & <at user_id=\"all\">'::int as k"});
    admin
        .put(
            "/reconciliations/gmv",
            json!({"realtime": side, "offline": side, "key": ["k"], "schedule": "* * * * * *"}),
        )
        .await
        .ok();
    assert!(eventually("Slack", async || slack.calls().pop()).await.text.contains("&lt;!channel&gt; &amp; &lt;at"));
    assert!(eventually("Feishu", async || feishu.calls().pop()).await.text.contains("＜!channel> & ＜at"));
}
