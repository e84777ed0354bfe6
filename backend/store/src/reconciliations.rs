//! Reconciliations and their runs.

use chrono::{DateTime, Utc};
use sqlx::types::Json;
use weir_model::reconciliation::{Check, Outcome, Reconciliation, SavedReconciliation};

use crate::{Result, Store, Tx, json_text, teams};

/// How many runs of a reconciliation are kept.
const HISTORY: i64 = 200;

/// What is known only once a run is stored has columns of its own.
#[derive(sqlx::FromRow)]
struct CheckRow {
    id: i64,
    summary: Json<Check>,
    #[sqlx(default)]
    outcome: Option<Json<Outcome>>,
    replay: Option<i64>,
}

impl From<CheckRow> for Check {
    fn from(CheckRow { id, summary: Json(summary), outcome, replay }: CheckRow) -> Self {
        Self { id, replay, outcome: outcome.map_or(summary.outcome, |outcome| outcome.0), ..summary }
    }
}

/// A run whose repair is over.
pub struct Repaired {
    pub check: Check,
    /// Whether the replay published everything, rather than failing or being cancelled.
    pub is_done: bool,
}

pub async fn save(tx: &mut Tx, document: &Reconciliation, next_run_at: Option<DateTime<Utc>>) -> Result<()> {
    teams::ensure_project(tx, &document.project).await?;
    sqlx::query(
        "insert into reconciliations values ($1, $2, $3::text::json, $4)
         on conflict (name) do update set project = $2, document = excluded.document, next_run_at = $4",
    )
    .bind(&document.name)
    .bind(&document.project)
    .bind(json_text(document)?)
    .bind(next_run_at)
    .execute(&mut **tx)
    .await?;
    Ok(())
}

/// Stores a run, and gives its id. A reconciliation's runs take turns from here to the commit.
pub async fn add_check(tx: &mut Tx, check: &Check, provisional: bool) -> Result<Option<i64>> {
    let sql = "with locked as (select name from reconciliations where name = $1 for no key update),
                 trimmed as (
                   delete from checks where reconciliation = (select name from locked) and ($4 and provisional
                     and summary->>'from' = $2::text::json->>'from'
                     or id <= (select id from checks where reconciliation = $1 order by id desc offset $5 - 1 limit 1)))
               insert into checks (reconciliation, summary, outcome, provisional)
               select name, $2::text::json, $3::text::json, $4 from locked returning id";
    let query = sqlx::query_scalar(sql).bind(&check.name).bind(json_text(&check.summary())?);
    Ok(query.bind(json_text(&check.outcome)?).bind(provisional).bind(HISTORY).fetch_optional(&mut **tx).await?)
}

pub async fn await_replay(tx: &mut Tx, check: i64, replay: i64) -> Result<()> {
    let sql = "update checks set replay = $2, awaits_replay = true where id = $1";
    sqlx::query(sql).bind(check).bind(replay).execute(&mut **tx).await?;
    Ok(())
}

impl Store {
    /// All of them, or the one named.
    pub async fn reconciliations(&self, name: Option<&str>) -> Result<Vec<SavedReconciliation>> {
        type Row = (Json<Reconciliation>, Option<DateTime<Utc>>, Option<i64>, Option<Json<Check>>, Option<i64>);
        let sql = "select document, next_run_at, id, summary, replay from reconciliations left join lateral
                     (select id, summary, replay from checks where reconciliation = name order by id desc limit 1) c on true
                   where $1::text is null or name = $1 order by name";
        let rows: Vec<Row> = sqlx::query_as(sql).bind(name).fetch_all(&self.pool).await?;
        let saved = |(Json(document), next_run_at, id, summary, replay): Row| {
            let last_run = id.zip(summary).map(|(id, summary)| CheckRow { id, summary, outcome: None, replay }.into());
            SavedReconciliation { document, next_run_at, last_run }
        };
        Ok(rows.into_iter().map(saved).collect())
    }

    pub async fn delete_reconciliation(&self, name: &str) -> Result<()> {
        sqlx::query("delete from reconciliations where name = $1").bind(name).execute(&self.pool).await?;
        Ok(())
    }

    /// Each with the time for which it was due.
    pub async fn due_reconciliations(&self) -> Result<Vec<(Reconciliation, DateTime<Utc>)>> {
        let sql = "select document, next_run_at from reconciliations where next_run_at <= now()";
        let rows: Vec<(Json<Reconciliation>, _)> = sqlx::query_as(sql).fetch_all(&self.pool).await?;
        Ok(rows.into_iter().map(|(document, due)| (document.0, due)).collect())
    }

    /// Moves the schedule on from `due`, unless a save has moved it already.
    pub async fn reschedule(&self, name: &str, due: DateTime<Utc>, next: Option<DateTime<Utc>>) -> Result<()> {
        let sql = "update reconciliations set next_run_at = $3 where name = $1 and next_run_at = $2";
        sqlx::query(sql).bind(name).bind(due).bind(next).execute(&self.pool).await?;
        Ok(())
    }

    /// Newest first, without their rows and series.
    pub async fn checks(&self, name: &str) -> Result<Vec<Check>> {
        let sql = "select id, summary, replay from checks where reconciliation = $1 order by id desc";
        let rows: Vec<CheckRow> = sqlx::query_as(sql).bind(name).fetch_all(&self.pool).await?;
        Ok(rows.into_iter().map(Check::from).collect())
    }

    /// The run of that id, or else the newest.
    pub async fn check(&self, name: &str, id: Option<i64>) -> Result<Option<Check>> {
        let sql = "select * from checks where reconciliation = $1 and ($2::bigint is null or id = $2)
                   order by id desc limit 1";
        let row: Option<CheckRow> = sqlx::query_as(sql).bind(name).bind(id).fetch_optional(&self.pool).await?;
        Ok(row.map(Check::from))
    }

    pub async fn repaired_checks(&self) -> Result<Vec<Repaired>> {
        let sql = "select c.id, summary, replay, coalesce(status = 'done', false)
                   from checks c left join replays r on r.id = replay
                   where awaits_replay and (r.id is null or finished_at is not null)";
        let rows: Vec<(_, _, _, _)> = sqlx::query_as(sql).fetch_all(&self.pool).await?;
        let repaired = |(id, summary, replay, is_done)| Repaired {
            check: CheckRow { id, summary, outcome: None, replay }.into(),
            is_done,
        };
        Ok(rows.into_iter().map(repaired).collect())
    }

    pub async fn end_repair(&self, check: &Check) -> Result<()> {
        let sql = "update checks set awaits_replay = false where id = $1 and replay = $2";
        sqlx::query(sql).bind(check.id).bind(check.replay).execute(&self.pool).await?;
        Ok(())
    }
}
