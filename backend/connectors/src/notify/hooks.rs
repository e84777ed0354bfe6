//! Webhooks, and the chat services that are reached through one.

use base64::{Engine, engine::general_purpose::STANDARD};
use hmac::{Hmac, KeyInit, Mac};
use reqwest::{Client, StatusCode, header::CONTENT_TYPE, redirect::Policy};
use serde_json::{Value, json};
use sha2::Sha256;
use url::Url;
use weir_model::{
    alert::{Alert, Channel, ChannelKind},
    fault::Fault,
    message::message,
    problem::Problem,
    time::now,
};

use super::{
    limits::{Limits, Unsent, blocked_for},
    text,
};
use crate::stores::http::{self, Answer};

pub(super) fn problems(channel: &Channel) -> Vec<Problem> {
    let fits = Url::parse(&channel.url).is_ok_and(|url| matches!(url.scheme(), "http" | "https"));
    let problem = Problem::new(message!("webhook-invalid"), message!("paste-whole-address"));
    if fits { Vec::new() } else { vec![problem.option("url")] }
}

fn hmac_sha256(key: &str, message: &str) -> Vec<u8> {
    let mac = Hmac::<Sha256>::new_from_slice(key.as_bytes()).expect("HMAC takes a key of any length");
    mac.chain_update(message).finalize().into_bytes().to_vec()
}

pub(super) async fn send(channel: &Channel, alerts: &[Alert]) -> Result<(), Unsent> {
    let mut url = Url::parse(&channel.url).map_err(Fault::permanent)?;
    let (secret, millis) = (channel.secret.as_deref(), now());
    let seconds = (millis / 1000).to_string();
    let mut text = text::of_all(channel.kind, alerts);
    text.truncate(text.floor_char_boundary(Limits::of(channel.kind).text_bytes));
    let mut message = match channel.kind {
        ChannelKind::DingTalk | ChannelKind::WeCom => json!({"msgtype": "text", "text": {"content": text}}),
        ChannelKind::Feishu => json!({"msg_type": "text", "content": {"text": text}}),
        ChannelKind::Slack => json!({"text": text, "mrkdwn": false}),
        ChannelKind::Webhook | ChannelKind::Email => {
            let mut event = json!(alerts[0]);
            (event["type"], event["title"]) = (json!("alert"), json!(text::title(&alerts[0])));
            event
        }
    };
    match (channel.kind, secret) {
        (ChannelKind::DingTalk, Some(secret)) => {
            let sign = STANDARD.encode(hmac_sha256(secret, &format!("{millis}\n{secret}")));
            url.query_pairs_mut().append_pair("timestamp", &millis.to_string()).append_pair("sign", &sign);
        }
        // Feishu takes the text as the key, and signs nothing with it.
        (ChannelKind::Feishu, Some(secret)) => {
            message["sign"] = json!(STANDARD.encode(hmac_sha256(&format!("{seconds}\n{secret}"), "")));
            message["timestamp"] = json!(seconds);
        }
        _ => {}
    }
    let message = message.to_string();
    // A redirect would lead to a host that no admin has chosen.
    let client = Client::builder().redirect(Policy::none()).build().map_err(Fault::transient)?;
    let mut request = client.post(url).header(CONTENT_TYPE, "application/json; charset=utf-8");
    if let (ChannelKind::Webhook, Some(secret)) = (channel.kind, secret) {
        let signature = hex::encode(hmac_sha256(secret, &format!("{seconds}.{message}")));
        request =
            request.header("X-Weir-Timestamp", &seconds).header("X-Weir-Signature", format!("sha256={signature}"));
    }
    judge(channel.kind, &http::send(request.body(message)).await?)
}

/// Turns a service's answer into success or a fault. The raw body is not shown, since it may repeat the address.
fn judge(kind: ChannelKind, Answer { status, body, retry_after }: &Answer) -> Result<(), Unsent> {
    // DingTalk, WeCom and Feishu refuse with a code in the body, mostly under the status 200.
    let body: Value = serde_json::from_slice(body).unwrap_or_default();
    let (code, reason) = match kind {
        ChannelKind::DingTalk | ChannelKind::WeCom => (body["errcode"].as_i64(), &body["errmsg"]),
        ChannelKind::Feishu => (body["code"].as_i64(), &body["msg"]),
        _ => (None, &Value::Null),
    };
    let code = code.filter(|code| *code != 0);
    let cause = match code {
        Some(code) => message!("channel-refused", code, reason),
        None if status.is_success() => return Ok(()),
        None => message!("channel-answered", status),
    };
    let retry_after = retry_after.or(code.and_then(|code| blocked_for(kind, code)));
    let may_pass = retry_after.is_some()
        || status.is_server_error()
        || matches!(*status, StatusCode::TOO_MANY_REQUESTS | StatusCode::REQUEST_TIMEOUT);
    let fault = if may_pass { Fault::Transient(cause) } else { Fault::Permanent(cause) };
    Err(Unsent { fault, retry_after: retry_after.unwrap_or_default() })
}
