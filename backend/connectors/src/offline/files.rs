//! Offline figures in files. Parquet is read here, and text by the reader that sources use.

use std::{
    fs::File,
    io::Read,
    path::{Path, PathBuf},
    sync::Arc,
};

use weir_model::{engine::Toolkit, fault::Fault, reconciliation::Side};

use super::{EachRow, Figures, Kind, parquet::Parquet};

/// The files of one side.
pub struct Files {
    paths: Vec<PathBuf>,
    columns: Vec<String>,
    kinds: Vec<Kind>,
    side: Side,
    toolkit: Arc<dyn Toolkit>,
}

impl Files {
    /// `columns` are the ones to read. Markers such as `_SUCCESS` and `.part.crc` are passed over.
    pub fn open(
        mut paths: Vec<PathBuf>,
        columns: Vec<String>,
        side: Side,
        toolkit: Arc<dyn Toolkit>,
    ) -> Result<Self, Fault> {
        paths.retain(|path| !file_name(path).starts_with(['_', '.']));
        let parquet = match paths.first() {
            Some(path) => as_parquet(path, &columns).map_err(|fault| fault.context(file_name(path)))?,
            None => None,
        };
        // Only Parquet has types.
        let kinds = parquet.map_or_else(|| vec![Kind::Text; columns.len()], |parquet| parquet.kinds());
        Ok(Self { paths, columns, kinds, side, toolkit })
    }

    fn read_file(&self, path: &Path, each: &mut EachRow<'_>) -> Result<(), Fault> {
        match as_parquet(path, &self.columns)? {
            Some(parquet) => parquet.read(each),
            None => self.toolkit.read_table(path, &self.columns, &self.side, each),
        }
    }
}

impl Figures for Files {
    fn kinds(&self) -> Vec<Kind> {
        self.kinds.clone()
    }

    fn read(self: Box<Self>, each: &mut EachRow<'_>) -> Result<(), Fault> {
        self.paths
            .iter()
            .try_for_each(|path| self.read_file(path, each).map_err(|fault| fault.context(file_name(path))))
    }
}

fn as_parquet(path: &Path, columns: &[String]) -> Result<Option<Parquet>, Fault> {
    let mut start = Vec::new();
    File::open(path).and_then(|file| file.take(4).read_to_end(&mut start)).map_err(Fault::permanent)?;
    (start == b"PAR1").then(|| Parquet::open(path, columns)).transpose()
}

fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}
