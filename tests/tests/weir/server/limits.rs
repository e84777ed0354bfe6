//! Requests that are too large or make no sense get a refusal, never a failure of the server.

use rand::{RngExt, SeedableRng, rngs::StdRng, seq::IndexedRandom};
use reqwest::Method;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::*;

const REQUESTS_PER_OPERATION: usize = 12;

#[tokio::test]
async fn past_each_limit_comes_a_refusal_that_names_it() {
    let weir = Weir::start().await;
    let mut cap = std::process::Command::new("prlimit");
    assert!(cap.args(crate::engine::CAPS).args(["--pid", &weir.pid().to_string()]).status().unwrap().success());
    let admin = weir.admin();
    let send = async |method, path, body: String| Reply::to(admin.request(method, path).body(body)).await;
    send(Method::POST, "/streams/big/records", format!("small\n{}", "x".repeat((16 << 20) + 1)))
        .await
        .refused(413, "record 2");
    assert_eq!(admin.records("big").await.len(), 0);
    send(Method::PUT, "/topologies/big", "#".repeat((1 << 20) + 1)).await.refused(422, "1 MiB");
    send(Method::PUT, "/topologies/deep", "[".repeat(200)).await.refused(422, "cannot be read");
    let aliases: String =
        (1..30).map(|level| format!("a{level}: &a{level} [*a{0}, *a{0}, *a{0}]\n", level - 1)).collect();
    send(Method::POST, "/login", format!("a0: &a0 [x]\n{aliases}")).await.refused(400, "cannot be read");
    admin.put("/topologies/wide", json!({"nodes": vec![json!({}); 501]})).await.refused(422, "1 to 500 nodes");
    admin.post("/propose", json!({"sample": "x".repeat((1 << 20) + 1)})).await.refused(413, "1 MiB");
    admin.put("/streams/wide", json!({"partitions": 257})).await.refused(422, "256");
    let endless = json!({"nodes": [
        {"id": "in", "type": "source", "stream": "s", "fields": {"id": "int"}},
        {"id": "w", "type": "window", "input": "in", "key": "id", "length": "1d", "slide": "1s", "aggregates": {"n": "count(*)"}},
        {"id": "out", "type": "output", "input": "w", "stream": "r"},
    ]});
    let sample: String = (0..20_000).map(|id| format!("{{\"id\":{id}}}\n")).collect();
    let preview = admin.post("/preview", json!({"topology": endless, "samples": {"in": sample}})).await;
    assert!(preview.text.contains("longer than the limit of 5 s"), "{:.500}", preview.text);

    for (path, limit) in [("login", "16KiB"), ("validate", "4MiB"), ("streams/big/records", "64MiB")] {
        let mut socket = tokio::net::TcpStream::connect(weir.url().trim_start_matches("http://")).await.unwrap();
        let head =
            format!("Authorization: Bearer {}\r\nContent-Length: 99999999999\r\nConnection: close", admin.token());
        socket
            .write_all(format!("POST /api/v1/{path} HTTP/1.1\r\nHost: weir\r\n{head}\r\n\r\n").as_bytes())
            .await
            .unwrap();
        let mut answer = String::new();
        socket.read_to_string(&mut answer).await.unwrap();
        assert!(answer.starts_with("HTTP/1.1 413") && answer.contains(limit), "{answer}");
    }
}

#[tokio::test]
async fn a_user_has_at_most_250_websockets() {
    let weir = Weir::start().await;
    let (admin, viewer) = (weir.admin(), member(&weir, "viewer", "default", "viewer").await);
    let mut feeds = Vec::new();
    for _ in 0..250 {
        feeds.push(viewer.live().await);
    }
    let url = format!("{}/api/v1/live?token={}", weir.url().replace("http", "ws"), viewer.token());
    let refusal = tokio_tungstenite::connect_async(&url).await.map(drop).unwrap_err();
    assert!(refusal.to_string().contains("429"), "{refusal}");
    admin.live().await;
    feeds.pop();
    eventually("a place to be free", async || tokio_tungstenite::connect_async(&url).await.is_ok()).await;
}

/// Makes values that mostly fit a schema, from parts that servers tend to trip over. None is an address.
struct Generator {
    random: StdRng,
    description: Value,
}

impl Generator {
    fn text(&mut self) -> String {
        let long = "长".repeat(400);
        let texts = [
            "vault",
            "vault",
            "risk",
            "",
            "a\0b",
            "'; --",
            "1s",
            "36500d",
            "2026-01-01",
            "9999-12-31",
            "-1",
            "%",
            "\n",
            &long,
        ];
        (*texts.choose(&mut self.random).unwrap()).to_owned()
    }

    fn number(&mut self) -> Value {
        let numbers = json!([0, 1, 1, -1, 2_147_483_647, 4_294_967_295_u32, i64::MAX, i64::MIN, u64::MAX, 0.5]);
        numbers.as_array().unwrap().choose(&mut self.random).unwrap().clone()
    }

    fn value(&mut self, schema: &Value, depth: u32) -> Value {
        if let Some(target) = schema["$ref"].as_str() {
            return self.value(&self.description.pointer(&target[1..]).expect(target).clone(), depth);
        }
        let mut pick =
            |name: &str| schema[name].as_array().and_then(|choices| choices.choose(&mut self.random)).cloned();
        if let Some(constant) = pick("enum").or(schema.get("const").cloned()) {
            return constant;
        }
        if let Some(choice) = pick("anyOf").or(pick("oneOf")) {
            return self.value(&choice, depth);
        }
        let kind = pick("type").unwrap_or(schema["type"].clone());
        match kind.as_str().filter(|_| depth < 4 && self.random.random_bool(0.95)) {
            Some("integer" | "number") => self.number(),
            Some("boolean") => json!(self.random.random_bool(0.5)),
            Some("array") => json!([self.value(&schema["items"], depth + 1)]),
            Some("object") => match schema["properties"].as_object() {
                Some(members) => {
                    members.iter().map(|(name, schema)| (name.clone(), self.value(schema, depth + 1))).collect()
                }
                None => json!({self.text(): self.value(&schema["additionalProperties"], depth + 1)}),
            },
            Some("null") => Value::Null,
            _ => json!(self.text()),
        }
    }

    /// A valid document with one member replaced. Those that are addresses stay.
    fn mutation(&mut self, mut document: Value) -> Value {
        let names: Vec<String> = document
            .as_object()
            .unwrap()
            .keys()
            .filter(|name| !["url", "brokers"].contains(&name.as_str()))
            .cloned()
            .collect();
        let name = names.choose(&mut self.random).unwrap();
        document[name] = if self.random.random_bool(0.3) { self.number() } else { json!(self.text()) };
        document
    }
}

#[tokio::test]
async fn no_request_made_from_the_description_is_a_server_error() {
    let weir = Weir::start().await;
    permissions::furnish(&weir).await;
    let admin = weir.admin();
    let mut generator =
        Generator { random: StdRng::seed_from_u64(1), description: admin.get("/openapi.json").await.ok() };
    let mut operations = operations(&weir).await;
    operations.retain(|(_, path, _)| !path.ends_with("/logout"));
    operations.sort_by_key(|(method, ..)| *method == Method::DELETE);
    let mut failures = Vec::new();
    for (method, template, entry) in operations {
        let saved = if method == Method::PUT {
            admin.get(&template["/api/v1".len()..].replace("{name}", "vault")).await.json()
        } else {
            Value::Null
        };
        for round in 0..REQUESTS_PER_OPERATION {
            let (mut path, mut query) = (template.clone(), Vec::new());
            for parameter in entry["parameters"].as_array().unwrap() {
                let (name, value) = (parameter["name"].as_str().unwrap(), generator.value(&parameter["schema"], 0));
                let text = value.as_str().map_or(value.to_string(), str::to_owned);
                if parameter["in"] == "path" {
                    let text = if name == "name" && (round % 2 == 0 || text.is_empty()) { "vault" } else { &text };
                    path = path.replace(
                        &format!("{{{name}}}"),
                        &text.bytes().map(|byte| format!("%{byte:02X}")).collect::<String>(),
                    );
                } else if !value.is_null() {
                    query.push((name.to_owned(), text));
                }
            }
            let body = match saved["name"].is_string() && round % 3 > 0 {
                true => generator.mutation(saved.clone()),
                false => generator.value(&entry["requestBody"]["content"]["application/json"]["schema"], 0),
            };
            let reply = Reply::to(at_root(&admin, &method, &path).query(&query).json(&body)).await;
            if reply.status >= 500
                || (reply.status >= 400 && reply.headers["content-type"] != "application/problem+json")
            {
                failures.push(format!(
                    "{method} {template} {query:?} {:.300} gave {}: {:.300}",
                    body.to_string(),
                    reply.status,
                    reply.text
                ));
            }
        }
    }
    assert!(failures.is_empty() && !weir.log().contains("panicked"), "{}\n{:.3000}", failures.join("\n"), weir.log());
}
