//! Files that users name. They are read only below the folder that the operator has opened.

use std::path::{Component, Path, PathBuf};

use crate::{Control, Error, Result};

const MAX_FILES: usize = 1000;

impl Control {
    /// The files that a path or glob names, in order. A relative one begins at the open folder.
    pub(crate) fn files(&self, pattern: &str) -> Result<Vec<PathBuf>> {
        let Some(folder) = &self.config.files_dir else {
            return Err(Error::Forbidden(
                "this server reads no files; start it with `--files-dir` to open a folder".into(),
            ));
        };
        files_below(folder, pattern)
    }
}

fn files_below(folder: &Path, pattern: &str) -> Result<Vec<PathBuf>> {
    let outside =
        || Error::Forbidden(format!("`{pattern}` is not below {}, the only folder that is open", folder.display()));
    let real_folder =
        folder.canonicalize().map_err(|cause| Error::Conflict(format!("{}: {cause}", folder.display())))?;
    let path = Path::new(pattern);
    let relative = path.strip_prefix(folder).or_else(|_| path.strip_prefix(&real_folder)).unwrap_or(path);
    if !relative.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir)) {
        return Err(outside());
    }
    let whole = format!("{}/{}", glob::Pattern::escape(&real_folder.to_string_lossy()), relative.display());
    let matches =
        glob::glob(&whole).map_err(|cause| Error::BadRequest(format!("`{pattern}` is not a glob: {}", cause.msg)))?;
    let files: Vec<PathBuf> = matches.flatten().filter(|path| path.is_file()).take(MAX_FILES + 1).collect();
    // A link may lead out of the folder.
    if !files.iter().all(|file| file.canonicalize().is_ok_and(|real| real.starts_with(&real_folder))) {
        return Err(outside());
    }
    match files.len() {
        0 => Err(Error::Conflict(format!("no file matches `{pattern}`"))),
        1..=MAX_FILES => Ok(files),
        _ => Err(Error::TooLarge(format!("`{pattern}` matches more than the limit of {MAX_FILES} files"))),
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn nothing_outside_the_folder_is_read() {
        let root = tempfile::tempdir().unwrap();
        let open = root.path().join("open");
        fs::create_dir(&open).unwrap();
        fs::write(open.join("a.json"), "").unwrap();
        fs::write(root.path().join("private"), "").unwrap();
        std::os::unix::fs::symlink(root.path().join("private"), open.join("link")).unwrap();
        for inside in ["*.json".to_owned(), format!("{}/a.json", open.display())] {
            assert!(files_below(&open, &inside).unwrap()[0].ends_with("open/a.json"));
        }
        for outside in ["../private", "link", "*", &format!("{}/private", root.path().display())] {
            assert!(matches!(files_below(&open, outside), Err(Error::Forbidden(_))), "{outside}");
        }
    }
}
