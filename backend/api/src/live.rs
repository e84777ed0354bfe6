//! The WebSocket of live events.

use std::time::Duration;

use axum::{
    extract::{
        WebSocketUpgrade,
        ws::{Message, WebSocket},
    },
    response::Response,
};
use weir_control::Subscription;

use crate::prelude::*;

/// A client that takes nothing for this long is dropped.
const SEND_DEADLINE: Duration = Duration::from_secs(30);
/// The largest message that a client may send. It is small, since events flow only to the client.
const MAX_INCOMING_BYTES: usize = 4096;

pub fn routes() -> Routes {
    Routes::api().get("/live", "A WebSocket of events, each a JSON object with a `type`", open)
}

async fn open(Call(control, caller): Call, upgrade: WebSocketUpgrade) -> Result<Response, ApiError> {
    let subscription = control.live.subscribe(&caller)?;
    let upgrade = upgrade
        .read_buffer_size(MAX_INCOMING_BYTES)
        .max_frame_size(MAX_INCOMING_BYTES)
        .max_message_size(MAX_INCOMING_BYTES);
    Ok(upgrade.on_upgrade(|socket| forward(subscription, socket)))
}

async fn forward(mut subscription: Subscription, mut socket: WebSocket) {
    loop {
        let message = tokio::select! {
            event = subscription.next() => event.map_or(Message::Close(None), |event| Message::text(&event.json)),
            incoming = socket.recv() => match incoming {
                Some(Ok(_)) => continue,
                _ => return,
            },
        };
        let last = matches!(message, Message::Close(_));
        if !matches!(tokio::time::timeout(SEND_DEADLINE, socket.send(message)).await, Ok(Ok(()))) || last {
            return;
        }
    }
}
