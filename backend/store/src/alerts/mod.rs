//! Alerts, and the silences that mute them.

pub mod channels;
pub mod rules;

use chrono::{DateTime, Utc};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sqlx::types::Json;
use weir_model::{
    alert::{Alert, AlertKind, Severity, Silence, SilenceRequest, SubjectType},
    engine::Range,
    message::Message,
};

use crate::{
    Result, Store, Tx,
    json::{unwrapped, word},
    messages, storable,
};

const DEFAULT_LISTED: i64 = 200;
const MAX_LISTED: i64 = 1000;

/// Reads as JSON the rows that `$changed`, a query or a statement that returns rows of `alerts`, gives.
macro_rules! alerts {
    ($changed:literal) => {
        concat!(
            "with a as (",
            $changed,
            ") select to_jsonb(a) || jsonb_build_object(
               'status', case when resolved_at is not null then 'resolved'
                              when acknowledged_at is not null then 'acknowledged' else 'firing' end,
               'silenced', exists (
                 select from silences s where s.since <= coalesce(resolved_at, now())
                   and until > coalesce(resolved_at, now()) and (s.project is null or s.project = a.project)
                   and (s.kind is null or s.kind = a.kind) and (s.subject is null or s.subject in (a.subject, a.rule))
                   and (s.rule is null or s.rule = a.rule)))
             from a order by id desc"
        )
    };
}

/// Which alerts to list.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct AlertFilter {
    pub status: Option<StatusFilter>,
    pub subject: Option<String>,
    /// Only those with a lower id.
    pub before: Option<i64>,
    /// Default: 200. At most 1000.
    pub limit: Option<i64>,
}

/// The status of the alerts to list.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum StatusFilter {
    /// Firing or acknowledged.
    Open,
    Firing,
    Acknowledged,
    Resolved,
}

/// Identifies a fault. Two sightings with the same identity belong to one alert.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Identity {
    /// A name may pass to another project, whose faults are its own.
    pub project: Option<String>,
    pub kind: AlertKind,
    pub subject_type: SubjectType,
    pub subject: String,
    pub rule: Option<String>,
}

impl From<&Alert> for Identity {
    fn from(alert: &Alert) -> Self {
        Self {
            project: alert.project.clone(),
            kind: alert.kind,
            subject_type: alert.subject_type,
            subject: alert.subject.clone(),
            rule: alert.rule.clone(),
        }
    }
}

/// A fault that has just been seen, from which an alert is opened or brought up to date.
#[derive(Debug, Clone)]
pub struct Sighting {
    pub identity: Identity,
    pub severity: Severity,
    pub message: Message,
}

/// Opens an alert, or brings up to date the one that is open for the same fault. Faults with a `span` of
/// time are the same only where the spans touch. Callers that may see the same fault must take turns.
pub async fn raise(tx: &mut Tx, sighting: &Sighting, span: Option<Range>) -> Result<Alert> {
    let find = "update alerts set message = $5, message_coded = $9, span = range_merge(span, int8range($6, $7))
                where kind = $1 and subject_type = $2 and subject = $3 and rule is not distinct from $4
                  and project is not distinct from $8 and resolved_at is null
            and (span is null or span && int8range($6, $7)) returning id";
    let open = "insert into alerts (kind, subject_type, subject, rule, message, span, project, message_coded, severity)
                values ($1, $2, $3, $4, $5, case when $6::bigint is not null then int8range($6, $7) end, $8, $9, $10)
                returning id";
    let (identity, (text, coded)) = (&sighting.identity, messages::columns(&sighting.message));
    let query = |sql| {
        sqlx::query_scalar::<_, i64>(sql)
            .bind(word(identity.kind))
            .bind(word(identity.subject_type))
            .bind(&identity.subject)
            .bind(&identity.rule)
            .bind(&text)
            .bind(span.map(|span| span.from))
            .bind(span.map(|span| span.to))
            .bind(&identity.project)
            .bind(&coded)
    };
    let id = match query(find).fetch_optional(&mut **tx).await? {
        Some(id) => id,
        None => query(open).bind(word(sighting.severity)).fetch_one(&mut **tx).await?,
    };
    let Json(alert) =
        sqlx::query_scalar(alerts!("select * from alerts where id = $1")).bind(id).fetch_one(&mut **tx).await?;
    Ok(alert)
}

/// Resolves the open alerts for a fault. Of those with a span, only the ones that lie `within` a range.
pub async fn resolve(tx: &mut Tx, identity: &Identity, within: Option<Range>) -> Result<Vec<Alert>> {
    let query = sqlx::query_scalar(alerts!(
        "update alerts set resolved_at = now() where kind = $1 and subject_type = $2 and subject = $3
           and rule is not distinct from $4 and project is not distinct from $7 and resolved_at is null
            and (span is null or span <@ int8range($5, $6)) returning *"
    ));
    let query = query.bind(word(identity.kind)).bind(word(identity.subject_type)).bind(&identity.subject);
    let query = query.bind(&identity.rule).bind(within.map(|range| range.from)).bind(within.map(|range| range.to));
    Ok(unwrapped(query.bind(&identity.project).fetch_all(&mut **tx).await?))
}

/// An alert may be repaired automatically only once. Gives true the first time that it is called for one.
pub async fn take_auto_repair(tx: &mut Tx, alert: i64) -> Result<bool> {
    let sql = "update alerts set auto_repaired = true where id = $1 and not auto_repaired";
    Ok(sqlx::query(sql).bind(alert).execute(&mut **tx).await?.rows_affected() > 0)
}

pub async fn mark_told(tx: &mut Tx, alert: &Alert) -> Result<()> {
    let told = if alert.resolved_at.is_some() { "resolved" } else { "firing" };
    sqlx::query("update alerts set told = $2 where id = $1").bind(alert.id).bind(told).execute(&mut **tx).await?;
    Ok(())
}

impl Store {
    /// Newest first. With `projects`, only the alerts of those and of machines.
    pub async fn alerts(&self, filter: &AlertFilter, projects: Option<&[String]>) -> Result<Vec<Alert>> {
        let query = sqlx::query_scalar(alerts!(
            "select * from alerts where ($1::text[] is null or project is null or project = any($1))
               and ($2::text is null or subject = $2) and ($3::bigint is null or id < $3)
               and case $4::text when 'resolved' then resolved_at is not null when 'open' then resolved_at is null
                     when 'firing' then resolved_at is null and acknowledged_at is null
                     when 'acknowledged' then resolved_at is null and acknowledged_at is not null else true end
             order by id desc limit $5"
        ));
        let query = query.bind(projects).bind(filter.subject.as_deref().map(storable)).bind(filter.before);
        let query = query.bind(word(filter.status)).bind(filter.limit.unwrap_or(DEFAULT_LISTED).clamp(1, MAX_LISTED));
        Ok(unwrapped(query.fetch_all(&self.pool).await?))
    }

    pub async fn open_alerts(&self) -> Result<Vec<Alert>> {
        let sql = alerts!("select * from alerts where resolved_at is null");
        Ok(unwrapped(sqlx::query_scalar(sql).fetch_all(&self.pool).await?))
    }

    /// The alerts of which the channels have yet to hear something, oldest first, each with whether they
    /// know that it fired.
    pub async fn untold_alerts(&self) -> Result<Vec<(Alert, bool)>> {
        #[derive(Deserialize)]
        struct Row {
            #[serde(flatten)]
            alert: Alert,
            told: Option<String>,
        }
        let sql = alerts!(
            "select * from alerts where told is distinct from 'resolved' and (told is null or resolved_at is not null)"
        );
        let rows: Vec<Row> = unwrapped(sqlx::query_scalar(sql).fetch_all(&self.pool).await?);
        Ok(rows.into_iter().rev().map(|row| (row.alert, row.told.is_some())).collect())
    }

    pub async fn alert(&self, id: i64) -> Result<Option<Alert>> {
        let sql = alerts!("select * from alerts where id = $1");
        Ok(unwrapped(sqlx::query_scalar(sql).bind(id).fetch_all(&self.pool).await?).pop())
    }

    /// Notes who has seen an open alert, and with `resolve` closes it. Gives nothing if that changes nothing.
    pub async fn acknowledge_alert(&self, id: i64, user: &str, resolve: bool) -> Result<Option<Alert>> {
        let sql = alerts!(
            "update alerts set acknowledged_by = coalesce(acknowledged_by, $2), resolved_at = case when $3 then now() end,
               acknowledged_at = coalesce(acknowledged_at, now())
             where id = $1 and resolved_at is null and ($3 or acknowledged_at is null) returning *"
        );
        Ok(unwrapped(sqlx::query_scalar(sql).bind(id).bind(user).bind(resolve).fetch_all(&self.pool).await?).pop())
    }

    /// Forgets the alerts, silences and replays that ended before this time.
    pub async fn trim_alerts_and_replays(&self, before: DateTime<Utc>) -> Result<()> {
        let sql = "with a as (delete from alerts where resolved_at < $1), s as (delete from silences where until < $1)
                   delete from replays where finished_at < $1";
        sqlx::query(sql).bind(before).execute(&self.pool).await?;
        Ok(())
    }

    /// The silences that are in force.
    pub async fn silences(&self) -> Result<Vec<Silence>> {
        let sql = "select to_jsonb(s) from silences s where until > now() order by id desc";
        Ok(unwrapped(sqlx::query_scalar(sql).fetch_all(&self.pool).await?))
    }

    /// Stores a silence. Gives `None` if it names a project that does not exist.
    pub async fn add_silence(&self, silence: &SilenceRequest, user: &str) -> Result<Option<Silence>> {
        let sql = "insert into silences as s (project, kind, subject, until, comment, created_by, rule)
                   select $1, $2, $3, now() + $4 * interval '1 ms', $5, $6, $7
                   where $1::text is null or exists (select from projects where name = $1) returning to_jsonb(s)";
        let query = sqlx::query_scalar(sql).bind(silence.project.as_deref().map(storable)).bind(word(silence.kind));
        let query = query.bind(silence.subject.as_deref().map(storable)).bind(silence.length.0);
        let query = query.bind(storable(&silence.comment)).bind(user).bind(silence.rule.as_deref().map(storable));
        Ok(unwrapped(query.fetch_all(&self.pool).await?).pop())
    }

    pub async fn delete_silence(&self, id: i64) -> Result<()> {
        sqlx::query("delete from silences where id = $1").bind(id).execute(&self.pool).await?;
        Ok(())
    }
}
