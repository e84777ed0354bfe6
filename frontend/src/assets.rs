//! The bundled scripts, styles and images. Their paths hold a digest of them all, so browsers keep them for good.

use std::sync::LazyLock;

use axum::{
    extract::Path,
    http::{StatusCode, header},
    response::{IntoResponse, Response},
};
use rust_embed::Embed;
use sha2::{Digest, Sha256};

#[derive(Embed)]
#[folder = "$OUT_DIR/assets"]
struct Assets;

static BUILD: LazyLock<String> = LazyLock::new(|| {
    let files = Assets::iter().filter_map(|name| Assets::get(&name));
    hex::encode(&files.fold(Sha256::new(), |all, file| all.chain_update(file.metadata.sha256_hash())).finalize()[..6])
});

pub fn path(file: &str) -> String {
    format!("/static/{}/{file}", *BUILD)
}

pub async fn file(Path((build, name)): Path<(String, String)>) -> Response {
    let Some(file) = Assets::get(&name) else { return StatusCode::NOT_FOUND.into_response() };
    // During an upgrade a node may be asked for another build's file. Its own must not be cached under that path.
    let keep = if build == *BUILD { "public, max-age=31536000, immutable" } else { "no-store" };
    let kind = file.metadata.mimetype().to_owned();
    ([(header::CACHE_CONTROL, keep), (header::CONTENT_TYPE, &kind)], file.data).into_response()
}
