//! A webhook on loopback that notes what it is sent.

use std::{
    collections::{HashMap, VecDeque},
    sync::Arc,
};

use axum::{
    Router,
    extract::Query,
    http::{HeaderMap, StatusCode},
};
use parking_lot::Mutex;
use weir_tests::*;

#[derive(Debug, Clone)]
pub struct Call {
    pub query: HashMap<String, String>,
    pub headers: HeaderMap,
    pub text: String,
    pub body: Value,
}

pub struct Hook {
    pub url: String,
    calls: Arc<Mutex<Vec<Call>>>,
}

impl Hook {
    /// It gives these answers first, and accepts everything after them.
    pub async fn answering(answers: impl IntoIterator<Item = (u16, Value)>) -> Self {
        let (calls, answers) = (Arc::new(Mutex::new(Vec::new())), Arc::new(Mutex::new(VecDeque::from_iter(answers))));
        let noted = calls.clone();
        let take = async move |Query(query), headers, text: String| {
            noted.lock().push(Call { query, headers, body: serde_json::from_str(&text).unwrap(), text });
            let (status, body) = answers.lock().pop_front().unwrap_or((200, json!({"errcode": 0, "code": 0})));
            (StatusCode::from_u16(status).unwrap(), body.to_string())
        };
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}/hook/token-in-path", listener.local_addr().unwrap());
        tokio::spawn(async move { axum::serve(listener, Router::new().fallback(take)).await });
        Self { url, calls }
    }

    /// One that is saved as a plain webhook channel.
    pub async fn saved(admin: &Client) -> Self {
        let hook = Self::answering([]).await;
        admin.put("/channels/hook", json!({"type": "webhook", "url": hook.url})).await.ok();
        hook
    }

    pub fn calls(&self) -> Vec<Call> {
        self.calls.lock().clone()
    }

    /// The statuses that it has been told of one alert, in order.
    pub fn heard_of(&self, alert: &Value) -> Vec<String> {
        let calls = self.calls().into_iter().filter(|call| call.body["id"] == alert["id"]);
        calls.map(|call| call.body["status"].as_str().unwrap().to_owned()).collect()
    }
}
