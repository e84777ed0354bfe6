//! A user's query on ClickHouse. It runs read-only, and sees each key of a `ReplacingMergeTree` once.

use std::time::Duration;

use serde_json::value::RawValue;
use tokio::runtime::Handle;
use weir_model::{fault::Fault, message::message};

use super::{
    client::{ClickHouse, failure},
    table::kind_of,
};
use crate::{
    offline::{ColumnKind, EachRow, Figures, Query, json_cell, wanted_positions},
    stores::http::{Answer, unreachable},
};

struct Prepared {
    runtime: Handle,
    server: ClickHouse,
    read_only: (&'static str, &'static str),
    statements: Vec<String>,
    columns: Vec<(usize, ColumnKind)>,
    timeout: Duration,
}

pub async fn open(query: Query, columns: Option<&[String]>) -> Result<Box<dyn Figures>, Fault> {
    let server = ClickHouse::open(&query.connection)?;
    // A user who is read-only already may not change that setting, and at level 1 may change none.
    let read_only =
        match server.select("select toString(toUInt8(getSetting('readonly')))").await?.concat().concat().as_str() {
            "0" => ("readonly", "1"),
            "2" => ("readonly", "2"),
            _ => return Err(Fault::Permanent(message!("clickhouse-final-forbidden"))),
        };
    let time = format!("toTimeZone(parseDateTime64BestEffort('%FT%T%.f%:z', 3), '{}')", query.zone.name());
    let nested = |sql: String| format!("(\n{}\n)", sql.trim_end_matches(|c: char| c == ';' || c.is_whitespace()));
    let statements = Vec::from_iter(query.statements(true, &time, "'%F'").into_iter().map(nested));
    let described = server.select_with(&format!("describe {}", statements[0]), &[read_only]).await?;
    let present = Vec::from_iter(described.iter().filter_map(|row| Some((row.first()?.clone(), row.get(1)?.clone()))));
    let column = |at: usize| (at, ColumnKind::of(kind_of(&present[at].1)));
    let columns = wanted_positions(columns, &present)?.into_iter().map(column).collect();
    Ok(Box::new(Prepared {
        runtime: Handle::current(),
        server,
        read_only,
        statements,
        columns,
        timeout: query.timeout,
    }))
}

impl Prepared {
    async fn read_rows(&self, statement: &str, each: &mut EachRow<'_>) -> Result<(), Fault> {
        let seconds = self.timeout.as_secs_f64().ceil().to_string();
        let settings = [
            ("default_format", "JSONCompactEachRow"),
            ("final", "1"),
            ("date_time_output_format", "iso"),
            ("output_format_json_quote_denormals", "1"),
            ("max_execution_time", &seconds),
            self.read_only,
        ];
        let request = self.server.request(&settings)?.timeout(self.timeout).body(format!("select * from {statement}"));
        let mut response = request.send().await.map_err(unreachable)?;
        let (status, mut buffer) = (response.status(), Vec::new());
        let failed = |body: &[u8]| Fault::from(failure(&Answer::new(status, body.to_vec())));
        while let Some(chunk) = response.chunk().await.map_err(unreachable)? {
            buffer.extend_from_slice(&chunk);
            let whole = buffer.iter().rposition(|byte| *byte == b'\n').map_or(0, |at| at + 1);
            for line in buffer[..whole].split_inclusive(|byte| *byte == b'\n') {
                let cells = serde_json::from_slice::<Vec<&RawValue>>(line).ok();
                // An error may come as a row of one cell.
                let is_row = |_: &Vec<&RawValue>| status.is_success() && !line.starts_with(b"[\"Code: ");
                let cells = cells.filter(is_row).ok_or_else(|| failed(&buffer))?;
                each(&Vec::from_iter(self.columns.iter().map(|(at, _)| json_cell(cells.get(*at).copied()?))))?;
            }
            buffer.drain(..whole);
        }
        if status.is_success() && buffer.is_empty() { Ok(()) } else { Err(failed(&buffer)) }
    }
}

impl Figures for Prepared {
    fn kinds(&self) -> Vec<ColumnKind> {
        self.columns.iter().map(|(_, kind)| *kind).collect()
    }

    fn read(self: Box<Self>, each: &mut EachRow<'_>) -> Result<(), Fault> {
        self.statements.iter().try_for_each(|statement| self.runtime.block_on(self.read_rows(statement, each)))
    }
}
