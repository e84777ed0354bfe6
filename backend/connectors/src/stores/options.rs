//! Parts that the options of several kinds of connection have.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer, de::Error};
use serde_json::Value;
use url::Url;
use weir_model::{message::message, problem::Problem};

/// Refuses what is not a URL with a host and one of the schemes.
pub fn url_problems(option: &str, url: &str, schemes: &[&str]) -> Vec<Problem> {
    if Url::parse(url).is_ok_and(|url| schemes.contains(&url.scheme()) && url.has_authority()) {
        return Vec::new();
    }
    let remedy = message!("write-connection-url", schemes = schemes[0]);
    vec![Problem::new(message!("connection-url-invalid"), remedy).option(option)]
}

/// Whether it is an HTTP address that has no place for a secret.
pub fn is_plain_web_address(url: &str) -> bool {
    let is_plain = |url: Url| url.username().is_empty() && url.password().is_none() && url.query().is_none();
    url_problems("", url, &["http", "https"]).is_empty() && Url::parse(url).is_ok_and(is_plain)
}

fn text(value: Value) -> String {
    match value {
        Value::String(text) => text,
        Value::Array(items) => items.into_iter().map(text).collect::<Vec<_>>().join(","),
        other => other.to_string(),
    }
}

/// Deserializes text, or a list, which is joined with commas.
pub fn joined<'de, D: Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    Value::deserialize(deserializer).map(text)
}

/// Deserializes a map of texts, and accepts integers and bools as text.
pub fn texts<'de, D: Deserializer<'de>>(deserializer: D) -> Result<BTreeMap<String, String>, D::Error> {
    let entry = |(name, value): (String, Value)| {
        // Floats are refused: an unquoted `1.50` or `12e3` has lost its spelling, which would corrupt a password.
        if value.is_null() || value.is_f64() || value.is_object() {
            return Err(D::Error::custom(message!("needs-quoted-text", name)));
        }
        Ok((name, text(value)))
    };
    BTreeMap::deserialize(deserializer)?.into_iter().map(entry).collect()
}
