//! `weir watch`: the live feed, narrowed to one topology.

use anyhow::{Result, bail};
use futures::TryStreamExt;
use reqwest::Method;
use serde_json::{Value, json};
use tokio_tungstenite::{
    WebSocketStream,
    tungstenite::{Message, handshake::client::generate_key, protocol::Role},
};

use super::server::{Server, text};

/// The arguments of `weir watch`.
#[derive(clap::Args)]
pub struct Args {
    name: String,
}

pub async fn watch(server: &Server, Args { name }: Args) -> Result<()> {
    let handshake = [
        ("connection", "upgrade"),
        ("upgrade", "websocket"),
        ("sec-websocket-version", "13"),
        ("sec-websocket-key", &generate_key()),
    ];
    let request = handshake
        .into_iter()
        .fold(server.request(Method::GET, &["live"]), |request, (name, value)| request.header(name, value));
    let mut socket =
        WebSocketStream::from_raw_socket(server.send(request).await?.upgrade().await?, Role::Client, None).await;
    let now = server.get(&["topologies", &name]).await?;
    show(server, &json!({"type": "status", "topology": name, "status": now["status"], "error": now["error"]}))?;
    while let Some(message) = socket.try_next().await? {
        let Message::Text(event) = message else { continue };
        let mut event: Value = serde_json::from_str(&event)?;
        if event["type"] == "metrics" {
            let mut samples = event["topologies"].as_array().into_iter().flatten();
            let Some(mut sample) = samples.find(|sample| sample["name"] == name).cloned() else { continue };
            sample["type"] = json!("metrics");
            event = sample;
        } else if event["topology"] != name && event["subject"] != name {
            continue;
        }
        show(server, &event)?;
    }
    bail!("the server has closed the feed")
}

fn show(server: &Server, event: &Value) -> Result<()> {
    let number = |pointer| {
        event.pointer(pointer).and_then(Value::as_f64).map_or("-".to_owned(), |number| format!("{number:.0}"))
    };
    let line = match event["type"].as_str().unwrap_or_default() {
        "metrics" => format!(
            "in {}/s  out {}/s  backlog {}  latency p99 {} ms  state {} bytes",
            number("/rows_in_rate"),
            number("/rows_out_rate"),
            number("/backlog"),
            number("/latency_p99_ms"),
            number("/state_bytes"),
        ),
        kind => {
            let said = ["status", "message", "error"].into_iter().filter(|member| !event[member].is_null());
            said.fold(kind.to_owned(), |line, member| format!("{line}: {}", text(&event[member])))
        }
    };
    server.report(event, format_args!("{}  {line}", chrono::Local::now().format("%H:%M:%S")))
}
