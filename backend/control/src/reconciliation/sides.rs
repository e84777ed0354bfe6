//! Opening each kind of side, and asking whether it is ready.

use chrono::NaiveDate;
use weir_connectors::offline::{Figures, Files, Query, TextCell, parameters};
use weir_model::{
    engine::Range,
    message::message,
    reconciliation::{ReadyWhen, Reconciliation, Side},
    time::Tz,
};

use super::{Reconciliations, cells::is_true, zone_of};
use crate::{Caller, Error, Result, blocking, ranges::day_of, resolver::MAX_SIDE_FILES};

/// The most days for which `:date` is filled in.
const MAX_DAYS: usize = 366;

/// Whether a query or a file side gives only rows of the run's range.
pub(super) fn is_ranged(side: &Side) -> bool {
    side.file.as_ref().is_some_and(|pattern| pattern.contains(":date"))
        || side.query.as_deref().is_some_and(|query| parameters::used(query).contains(&true))
}

pub(super) fn database_of(side: &Side) -> Option<&str> {
    side.connection.as_deref().filter(|_| side.file.is_none())
}

/// Each `ready_when` query with its connection, if it has one.
pub(super) fn ready_queries(document: &Reconciliation) -> impl Iterator<Item = (Option<&str>, &str)> {
    let (realtime, offline) = (database_of(&document.realtime), database_of(&document.offline));
    let all = [
        (&document.ready_when, offline.or(realtime)),
        (&document.offline.ready_when, offline.or(realtime)),
        (&document.realtime.ready_when, realtime),
    ];
    all.into_iter().filter_map(|(ready_when, usual)| match ready_when.as_ref()? {
        ReadyWhen::Query(query) => Some((usual, query.as_str())),
        ReadyWhen::On { connection, query } => Some((connection.as_deref().or(usual), query.as_str())),
    })
}

fn days_of(range: Range, zone: Tz) -> Result<Vec<NaiveDate>> {
    let last = day_of(zone, range.to - 1);
    let days: Vec<_> = day_of(zone, range.from).iter_days().take_while(|day| *day <= last).take(MAX_DAYS + 1).collect();
    if days.len() > MAX_DAYS {
        return Err(Error::BadRequest(message!("date-run-too-long", limit = MAX_DAYS)));
    }
    Ok(days)
}

impl Reconciliations {
    async fn query(
        &self,
        document: &Reconciliation,
        connection: Option<&str>,
        sql: &str,
        range: Range,
        zone: Tz,
    ) -> Result<Query> {
        // A query that knows only `:date` runs for each day.
        let dates = match parameters::used(sql) {
            [false, false, true] => days_of(range, zone_of(document))?,
            _ => vec![day_of(zone_of(document), range.from)],
        };
        let connection =
            self.resolver.connection_for(&Caller::system(), &document.project, connection.unwrap_or_default()).await?;
        Ok(Query { connection, sql: sql.to_owned(), range, dates, zone, timeout: document.timeout.duration() })
    }

    pub(super) async fn is_ready(&self, document: &Reconciliation, range: Range) -> Result<bool> {
        for (connection, sql) in ready_queries(document) {
            let mut query = self.query(document, connection, sql, range, zone_of(document)).await?;
            // The last day is the one that may not be loaded yet.
            query.dates.drain(..query.dates.len() - 1);
            let answer = query.open(None).await?;
            let first_row = move || {
                let mut ready = None;
                let mut each = |cells: &[TextCell]| {
                    ready.get_or_insert(is_true(cells[0].as_deref()));
                    Ok(())
                };
                answer.read(&mut each).map(|()| ready)
            };
            if blocking(first_row).await?? != Some(true) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    pub(super) async fn open_side(
        &self,
        document: &Reconciliation,
        side: &Side,
        columns: &[String],
        range: Range,
    ) -> Result<Box<dyn Figures>> {
        let zone = zone_of(document);
        let Some(pattern) = &side.file else {
            let (sql, zone) = (side.query.as_deref().unwrap_or_default(), side.timezone.map_or(zone, |zone| zone.0));
            return Ok(self
                .query(document, side.connection.as_deref(), sql, range, zone)
                .await?
                .open(Some(columns))
                .await?);
        };
        let patterns = match pattern.contains(":date") {
            true => days_of(range, zone)?.iter().map(|day| pattern.replace(":date", &day.to_string())).collect(),
            false => vec![pattern.clone()],
        };
        let (system, mut files) = (Caller::system(), Vec::new());
        for pattern in &patterns {
            match self
                .resolver
                .files(&system, &document.project, (side.connection.as_deref(), pattern), MAX_SIDE_FILES)
                .await
            {
                // A file has not come yet, which makes the side empty.
                Err(Error::Conflict(cause)) if cause.code() == Some("no-file-matches") || side.connection.is_none() => {
                    files.clear();
                    break;
                }
                found => files.extend(found?),
            }
        }
        let (toolkit, side, columns) = (self.toolkit.clone(), side.clone(), columns.to_vec());
        Ok(Box::new(blocking(move || Files::open(files, columns, side, toolkit)).await??))
    }
}
