//! A file as rows of text, for a reconciliation. It is read as a source with a `string` field for each column would
//! read it, except that a bad record ends the reading: a comparison that left it out would be wrong.

use std::{borrow::Cow, path::Path};

use arrow::array::{Array, AsArray};
use serde_json::{Map, json};
use weir_model::{
    engine::{DEFAULT_BATCH_SIZE, EachRow, Reader, Start},
    fault::Fault,
    reconciliation::Side,
    time::Tz,
    topology::Source,
};

use super::{BLOCK_BYTES, open};
use crate::{Decoder, Demand, Layout, encoding_of, json};

/// Gives `each` the `columns` of every row of a file in CSV or JSON, whichever it begins as.
pub fn read_table(path: &Path, columns: &[String], side: &Side, each: &mut EachRow<'_>) -> Result<(), Fault> {
    let encoding = encoding_of(side.encoding.as_deref()).map_err(Fault::permanent)?;
    let mut reader = open(path, encoding, BLOCK_BYTES).map_err(Fault::permanent)?;
    let top = reader.top(side.skip_lines.unwrap_or(0)).map_err(Fault::permanent)?.trim_ascii_start();
    let is_json = top.starts_with(b"{") || json::begins_array(top);
    let layout = layout_of(columns, side, is_json)?;
    reader.begin(&layout, Start::Earliest).map_err(Fault::permanent)?;

    let fields: Vec<usize> = columns.iter().filter_map(|column| layout.fields.get_index_of(column)).collect();
    let demands = vec![Demand::Checked; layout.fields.len()];
    let mut decoder = Decoder::new(&layout, &demands, reader.file_header()).map_err(Fault::Permanent)?;
    while let Some(mut chunk) = reader.next_chunk(DEFAULT_BATCH_SIZE).map_err(Fault::permanent)? {
        let decoded = decoder.decode(&mut chunk);
        let place = |record: u32| format!("{} {}", reader.unit(), chunk.records[record as usize].offset);
        if let Some((record, cause)) = decoded.bad.first() {
            return Err(Fault::permanent(cause).context(place(*record)));
        }
        let texts: Vec<_> = fields.iter().map(|field| decoded.columns[*field].as_string::<i32>()).collect();
        let mut cells = Vec::new();
        for (row, record) in decoded.records.iter().enumerate() {
            cells.clear();
            cells.extend(texts.iter().map(|text| text.is_valid(row).then(|| Cow::Borrowed(text.value(row)))));
            each(&cells).map_err(|fault| fault.context(place(*record)))?;
        }
    }
    // A member that no object has is a misspelling, not a column of nulls.
    decoder.warnings().into_iter().next().map_or(Ok(()), |lacking| Err(Fault::Permanent(lacking)))
}

fn layout_of(columns: &[String], side: &Side, is_json: bool) -> Result<Layout, Fault> {
    let source: Source = serde_json::from_value(json!({
        "format": if is_json { "json" } else { "csv" },
        "fields": columns.iter().map(|column| (column.clone(), json!("string"))).collect::<Map<_, _>>(),
        "delimiter": side.delimiter.as_ref().filter(|_| !is_json),
        "encoding": side.encoding,
        "skip_footer": side.skip_footer,
    }))
    .map_err(Fault::permanent)?;
    Layout::new(&source, Tz::UTC).map_err(|problems| Fault::permanent(&problems[0]))
}
