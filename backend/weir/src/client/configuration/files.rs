//! The files of an import.

use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, bail, ensure};
use serde_json::Value;
use weir_control::Collection;
use weir_model::{
    problem::Problem,
    topology::parse_document,
    variables::{Resolution, Variables, project_of, resolve_topology},
};

use super::{
    COLLECTIONS,
    saved::{self, Saved},
};
use crate::script;

/// One file of an import, and the thing that it stands for.
pub struct File {
    pub collection: &'static str,
    pub name: String,
    pub path: PathBuf,
    /// The content, or why the file cannot be read.
    pub content: Result<Content>,
}

/// A file's text, and its document before and after variables are filled in.
pub struct Content {
    pub text: String,
    /// The document with its references to variables.
    pub written: Value,
    /// The document with the values that the variables will have on the server.
    pub document: Value,
    pub resolution: Resolution,
}

pub fn documents_in(folder: &Path) -> Result<Vec<PathBuf>> {
    let pattern = format!("{}/*", glob::Pattern::escape(&folder.to_string_lossy()));
    let is_document = |file: &PathBuf| {
        file.extension().is_some_and(|ending| ["yaml", "yml", "json"].iter().any(|known| ending == *known))
    };
    Ok(glob::glob(&pattern)?
        .flatten()
        .map(|file| folder.join(file.file_name().unwrap_or_default()))
        .filter(is_document)
        .collect())
}

/// The files in all `dirs`, in the order of [`COLLECTIONS`].
pub fn read_all(dirs: &[PathBuf], saved: &[Saved], overrides: &Variables) -> Result<Vec<File>> {
    let mut files: Vec<File> = Vec::new();
    for (collection, _) in COLLECTIONS {
        for dir in dirs {
            for path in documents_in(&dir.join(collection))? {
                let name = script::stem(&path);
                if let Some(twin) = find(&files, collection, &name) {
                    bail!("{} and {} are files of one thing; remove one", twin.path.display(), path.display());
                }
                let variables = |project: &str| {
                    Variables::from_iter(variables_of(project, &files, saved).into_iter().chain(overrides.clone()))
                };
                let content = read(collection, &path, variables);
                files.push(File { collection, name, path, content });
            }
        }
    }
    // A folder without files is refused: it may be misspelled, and `--prune` would delete what the right one holds.
    for dir in dirs {
        let has_files = files.iter().any(|file| file.path.starts_with(dir));
        ensure!(has_files, "{} holds nothing to import; see `weir export`", dir.display());
    }
    Ok(files)
}

pub fn find<'a>(files: &'a [File], collection: &str, name: &str) -> Option<&'a File> {
    files.iter().find(|file| file.collection == collection && file.name == name)
}

/// The variables that a project has once its own file, if there is one, is saved.
fn variables_of(project: &str, files: &[File], saved: &[Saved]) -> Variables {
    let in_file = find(files, "projects", project).and_then(|file| Some(&file.content.as_ref().ok()?.document));
    let on_server = saved::find(saved, "projects", project).map(|project| &project.read);
    let variables = |project: &Value| serde_json::from_value(project["variables"].clone()).ok();
    in_file.into_iter().chain(on_server).find_map(variables).unwrap_or_default()
}

fn read(collection: &str, path: &Path, variables_of: impl Fn(&str) -> Variables) -> Result<Content> {
    let text = script::read_text(path)?;
    let written = parse_document(&text).map_err(|problem| refusal(vec![problem]))?;
    let (mut document, variables) = (written.clone(), variables_of(&project_of(&written)));
    let resolution = match serde_json::from_value::<Collection>(collection.into()) {
        Ok(collection) => weir_control::resolve_in(collection, &mut document, &variables),
        Err(_) if collection == "topologies" => resolve_topology(&mut document, &variables),
        Err(_) => Resolution::default(),
    };
    Ok(Content { text, written, document, resolution })
}

pub fn refusal(problems: Vec<Problem>) -> anyhow::Error {
    anyhow!("{}", Problem::lines(&problems))
}
