//! A topology's checkpoint files. Each stored name begins with the number of the run that wrote it, so
//! a run that has been replaced without knowing it can neither overwrite nor delete its successor's.

use std::collections::BTreeMap;

use parking_lot::Mutex;
use weir_connectors::blobs::Folder;
use weir_model::{engine::Blobs, fault::Fault, message::message};

pub(super) struct RunFiles {
    pub folder: Folder,
    run: i64,
    /// The stored name for each name that the engine knows.
    stored: Mutex<BTreeMap<String, String>>,
    /// Files that no checkpoint needs any more. Their deletion waits while a backup is under way.
    retired: Mutex<Vec<String>>,
}

impl RunFiles {
    /// Begins with the files of the checkpoint to restore, and retires what else earlier runs have left.
    pub fn open(folder: Folder, run: i64, restored: BTreeMap<String, String>) -> Result<Self, Fault> {
        let mut retired = folder.list()?;
        retired.retain(|file| {
            let writer = file.split_once('-').and_then(|(run, _)| run.parse::<i64>().ok());
            writer.is_some_and(|writer| writer < run) && !restored.values().any(|kept| kept == file)
        });
        Ok(Self { folder, run, stored: Mutex::new(restored), retired: Mutex::new(retired) })
    }

    pub fn own_name(&self, name: &str) -> String {
        format!("{}-{name}", self.run)
    }

    pub fn stored_names(&self, names: &[String]) -> Result<BTreeMap<String, String>, Fault> {
        names.iter().map(|name| Ok((name.clone(), self.stored_name(name)?))).collect()
    }

    /// Retires the files of a committed checkpoint that its committed successor does not have.
    pub fn retire(&self, before: &BTreeMap<String, String>, now: &BTreeMap<String, String>) {
        let retired = before.iter().filter(|(name, file)| now.get(*name) != Some(file));
        self.stored.lock().retain(|name, file| before.get(name) != Some(file) || now.get(name) == Some(file));
        self.retired.lock().extend(retired.map(|(_, file)| file.clone()));
    }

    /// Deletes the retired files, if there are any and it `may`.
    pub fn delete_retired(&self, may: impl FnOnce() -> Result<bool, Fault>) -> Result<(), Fault> {
        let mut retired = self.retired.lock();
        if !retired.is_empty() && may()? {
            self.folder.delete_all(retired.iter().map(String::as_str))?;
            retired.clear();
        }
        Ok(())
    }

    fn stored_name(&self, name: &str) -> Result<String, Fault> {
        let stored = self.stored.lock().get(name).cloned();
        stored.ok_or_else(|| Fault::Permanent(message!("checkpoint-file-missing", name)))
    }
}

impl Blobs for RunFiles {
    fn put(&self, name: &str, pieces: Vec<bytes::Bytes>) -> Result<(), Fault> {
        let file = self.own_name(name);
        self.folder.put(&file, pieces)?;
        self.stored.lock().insert(name.to_owned(), file);
        Ok(())
    }

    fn get(&self, name: &str) -> Result<Vec<u8>, Fault> {
        self.folder.get(&self.stored_name(name)?)
    }

    fn list(&self) -> Result<Vec<String>, Fault> {
        Ok(self.stored.lock().keys().cloned().collect())
    }

    fn delete(&self, name: &str) -> Result<(), Fault> {
        let file = self.stored.lock().remove(name);
        file.map_or(Ok(()), |file| self.folder.delete(&file))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_replaced_run_cannot_touch_the_files_of_its_successor() {
        let root = tempfile::tempdir().unwrap();
        let open = |run| RunFiles::open(Folder::open(root.path()).unwrap(), run, BTreeMap::new()).unwrap();
        open(1).put("orphan", vec![vec![1].into()]).unwrap();
        let successor = open(3);
        successor.put("state", vec![vec![3].into()]).unwrap();
        let replaced = open(2);
        replaced.put("state", vec![vec![2].into()]).unwrap();
        replaced.delete_retired(|| Ok(true)).unwrap();
        assert_eq!(successor.get("state").unwrap(), [3]);
        assert!(!root.path().join("1-orphan").exists());
    }
}
