//! Parquet and JSON files, in a bucket of S3 or in a folder of the server.

mod encode;
mod place;
mod target;

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use url::Url;
use weir_model::{
    connection::{ConnectionOptions, REDACTED},
    message::message,
    problem::{Problem, Refusals},
};

pub use self::place::Place;
use super::{
    Kind, OptionsType,
    http::unescape,
    options::{is_plain_web_address, url_problems},
};
use crate::targets::TargetKind;

pub static S3: Kind = kind("s3", "S3", OptionsType::of::<S3Options>());
pub static FOLDER: Kind = kind("folder", "Folder", OptionsType::of::<FolderOptions>());

const fn kind(name: &'static str, title: &'static str, options: OptionsType) -> Kind {
    Kind {
        name,
        aliases: &[],
        title,
        options,
        greet: |connection| {
            Box::pin(async {
                let folders = Place::open(connection)?.folders().await?.len();
                let title = if connection.kind() == S3.name { S3.title } else { FOLDER.title };
                Ok(message!("folders-greeting", folders, title))
            })
        },
        tables: Some(|connection| Box::pin(async { Place::open(connection)?.folders().await })),
        lookup: None,
        target: Some(TargetKind::of::<target::To>(|connection, mapping| {
            Ok(Box::new(target::FilesTarget::open(connection, mapping)?))
        })),
        query: None,
        files: true,
    }
}

/// A bucket of S3, or of a store that speaks its protocol.
#[derive(Serialize, Deserialize, JsonSchema)]
struct S3Options {
    /// The bucket, and the path in it below which all files lie.
    #[schemars(extend("placeholder" = "s3://bucket/path"))]
    url: String,
    /// The access key's id.
    access_key: String,
    /// The secret access key.
    secret_key: String,
    /// The bucket's region. Default: `us-east-1`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    region: Option<String>,
    /// The address of a store other than Amazon's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(extend("placeholder" = "https://host:port"))]
    endpoint: Option<String>,
    /// Whether the bucket's name goes before the endpoint's host, as Aliyun OSS and Tencent COS ask.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    virtual_hosted: bool,
    /// The token that comes with temporary keys.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    session_token: Option<String>,
}

impl ConnectionOptions for S3Options {
    fn problems(&self) -> Vec<Problem> {
        let mut problems = Vec::new();
        let is_word =
            |text: &str| !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
        let bucket = self.url.strip_prefix("s3://").and_then(|rest| rest.split('/').next());
        let is_plain = bucket.is_some_and(is_word) && url_problems("url", &self.url, &["s3"]).is_empty();
        problems.refuse_if(
            !is_plain || self.url.contains('?'),
            "url",
            message!("bucket-url-invalid"),
            message!("write-s3-url"),
        );
        problems.refuse_if(
            !self.endpoint.as_deref().is_none_or(is_plain_web_address),
            "endpoint",
            message!("http-address-invalid"),
            message!("write-https-address"),
        );
        problems.refuse_if(
            !self.region.as_deref().is_none_or(is_word),
            "region",
            message!("region-invalid"),
            message!("write-region"),
        );
        let keys = [
            ("access_key", Some(&self.access_key)),
            ("secret_key", Some(&self.secret_key)),
            ("session_token", self.session_token.as_ref()),
        ];
        for (option, key) in keys {
            let is_odd = key.is_some_and(|key| key.is_empty() || !key.chars().all(|c| c.is_ascii_graphic()));
            problems.refuse_if(is_odd, option, message!("credential-invalid"), message!("copy-again"));
        }
        problems
    }

    fn hide_secrets(&mut self) {
        [&mut self.secret_key].into_iter().chain(&mut self.session_token).for_each(|it| REDACTED.clone_into(it));
    }

    fn addresses(&self) -> Vec<String> {
        [self.url.clone()].into_iter().chain(self.endpoint.clone()).collect()
    }

    /// `s3://KEY:SECRET@bucket/path?region=...&endpoint=...`
    fn from_url(url: &str) -> Value {
        let Ok(url) = Url::parse(url) else { return json!({"url": ""}) };
        let mut options = json!({
            "url": format!("s3://{}{}", url.host_str().unwrap_or_default(), unescape(url.path())),
            "access_key": unescape(url.username()),
            "secret_key": unescape(url.password().unwrap_or_default()),
        });
        for (name, value) in url.query_pairs() {
            options[&*name] = value.parse::<bool>().map_or_else(|_| json!(value), Value::from);
        }
        options
    }
}

/// A folder of the server. With several nodes, all must see the same.
#[derive(Serialize, Deserialize, JsonSchema)]
struct FolderOptions {
    /// The folder, below the one that the server opens with `--files-dir`.
    #[schemars(extend("placeholder" = "lake"))]
    path: PathBuf,
}

impl ConnectionOptions for FolderOptions {
    fn problems(&self) -> Vec<Problem> {
        Vec::new()
    }

    fn hide_secrets(&mut self) {}

    fn addresses(&self) -> Vec<String> {
        vec![self.path.display().to_string()]
    }

    /// `folder://PATH`
    fn from_url(url: &str) -> Value {
        json!({"path": url.split_once("://").unwrap_or_default().1})
    }
}
