//! The live feed, as one user.

use futures::StreamExt;
use serde_json::Value;
use tokio::{net::TcpStream, time::timeout};
use tokio_tungstenite::{
    MaybeTlsStream, WebSocketStream, connect_async,
    tungstenite::{Message, client::IntoClientRequest},
};

use crate::DEADLINE;

pub struct Live(WebSocketStream<MaybeTlsStream<TcpStream>>);

impl Live {
    pub(crate) async fn connect(url: &str, token: &str) -> Self {
        let address = format!("{}/api/v1/live", url.replacen("http", "ws", 1));
        let mut request = address.into_client_request().expect("a valid address");
        request.headers_mut().insert("authorization", format!("Bearer {token}").parse().expect("a plain token"));
        Self(connect_async(request).await.expect("the live feed opens").0)
    }

    /// The next event of this `type`.
    pub async fn next_of(&mut self, kind: &str) -> Value {
        self.next_where(kind, |_| true).await
    }

    /// The next event of this `type` that is `wanted`.
    pub async fn next_where(&mut self, kind: &str, mut wanted: impl FnMut(&Value) -> bool) -> Value {
        let search = async {
            while let Some(event) = self.next().await {
                if event["type"] == kind && wanted(&event) {
                    return event;
                }
            }
            panic!("the live feed closed before the wanted `{kind}` event");
        };
        timeout(DEADLINE, search).await.unwrap_or_else(|_| panic!("the wanted `{kind}` event never came"))
    }

    /// The next event, or nothing once the feed has closed.
    pub async fn next(&mut self) -> Option<Value> {
        loop {
            if let Message::Text(text) = self.0.next().await?.ok()? {
                return Some(serde_json::from_str(&text).expect("an event in JSON"));
            }
        }
    }
}
