//! Offline figures in files, which are read by the reader that sources use.

use std::sync::Arc;

use weir_model::{
    engine::{InputFile, Toolkit},
    fault::Fault,
    message::Message,
    reconciliation::Side,
};

use super::{ColumnKind, EachRow, Figures};

/// The files of one side.
pub struct Files {
    files: Vec<InputFile>,
    columns: Vec<String>,
    kinds: Vec<ColumnKind>,
    side: Side,
    toolkit: Arc<dyn Toolkit>,
}

impl Files {
    /// `columns` are the ones to read. Markers such as `_SUCCESS` and `.part.crc` are passed over.
    pub fn open(
        mut files: Vec<InputFile>,
        columns: Vec<String>,
        side: Side,
        toolkit: Arc<dyn Toolkit>,
    ) -> Result<Self, Fault> {
        files.retain(|file| !file.base_name().starts_with(['_', '.']));
        let kinds = match files.first() {
            Some(file) => {
                let types = toolkit
                    .column_types(file, &columns)
                    .map_err(|fault| fault.context(Message::verbatim(file.base_name())))?;
                types.into_iter().map(ColumnKind::of).collect()
            }
            None => vec![ColumnKind::Text; columns.len()],
        };
        Ok(Self { files, columns, kinds, side, toolkit })
    }
}

impl Figures for Files {
    fn kinds(&self) -> Vec<ColumnKind> {
        self.kinds.clone()
    }

    fn read(self: Box<Self>, each: &mut EachRow<'_>) -> Result<(), Fault> {
        self.files.iter().try_for_each(|file| {
            let read = self.toolkit.read_table(file, &self.columns, &self.side, each);
            read.map_err(|fault| fault.context(Message::verbatim(file.base_name())))
        })
    }
}
