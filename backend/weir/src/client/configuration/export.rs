//! `weir export`: writes a server's configuration to a folder.

use std::{fs, path::PathBuf};

use anyhow::{Context, Result};
use serde_json::json;

use super::{COLLECTIONS, files::documents_in, saved};
use crate::client::server::Server;

/// The arguments of `weir export`.
#[derive(clap::Args)]
pub struct ExportArgs {
    #[arg(default_value = "weir-config")]
    dir: PathBuf,
}

pub async fn export(server: &Server, ExportArgs { dir }: ExportArgs) -> Result<()> {
    let mut written = Vec::new();
    for saved in saved::everything(server).await? {
        let (folder, text) = (dir.join(saved.collection), saved.exported()?);
        let file = folder.join(format!("{}.yaml", saved.name));
        fs::create_dir_all(&folder)
            .and_then(|()| fs::write(&file, text))
            .with_context(|| format!("cannot write {}", file.display()))?;
        written.push(file);
    }
    for (collection, _) in COLLECTIONS {
        for file in documents_in(&dir.join(collection))?.iter().filter(|file| !written.contains(file)) {
            eprintln!("{} is not on the server; delete it if it is gone for good", file.display());
        }
    }
    server.report(&json!({"files": written}), format_args!("Wrote {} files to {}.", written.len(), dir.display()))
}
