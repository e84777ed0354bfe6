//! One run: read both sides, give a verdict, and raise or resolve the alert.

use std::time::{Duration, Instant};

use chrono::Utc;
use weir_model::{
    alert::{AlertKind, Severity, SubjectType},
    engine::Range,
    fault::Fault,
    message::{Message, Worded, message},
    reconciliation::{Check, Outcome, Reconciliation, Trigger, Verdict},
    time::{Millis, rfc3339},
};
use weir_store::{
    alerts::{self, Identity, Sighting},
    reconciliations,
};

use super::{
    Reconciliations,
    compare::{Layout, side_name},
    sides::is_ranged,
    verdict::{Judgement, judgement},
    zone_of,
};
use crate::{Caller, Error, Result, blocking, ranges::utc};

/// How long a run waits for a mapping to deliver what was published before it began.
const DELIVERY_TIMEOUT: Duration = Duration::from_secs(10);

pub(super) fn identity(kind: AlertKind, document: &Reconciliation) -> Identity {
    let (project, subject) = (Some(document.project.clone()), document.name.clone());
    Identity { project, kind, subject_type: SubjectType::Reconciliation, subject, rule: None }
}

impl Reconciliations {
    pub(super) async fn check_now(&self, document: &Reconciliation, range: Range, trigger: Trigger) -> Result<Check> {
        let _turn = self.turns.acquire().await;
        let (started_at, began) = (Utc::now(), Instant::now());
        let failed = |error: Error| Judgement::without_figures(Verdict::Error, error.message());
        let Judgement { outcome, differing, agreed } = self.judge(document, range).await.unwrap_or_else(failed);
        let mut check = Check {
            id: 0,
            name: document.name.clone(),
            project: document.project.clone(),
            from: utc(range.from),
            to: utc(range.to),
            trigger,
            started_at,
            duration_ms: began.elapsed().as_millis() as u64,
            outcome,
            replay: None,
        };
        self.record_check(document, &mut check, differing.unwrap_or(range), agreed).await?;
        Ok(check)
    }

    async fn judge(&self, document: &Reconciliation, range: Range) -> Result<Judgement> {
        let inconclusive = |message: Message| Ok(Judgement::without_figures(Verdict::Inconclusive, message));
        if !self
            .is_ready(document, range)
            .await
            .map_err(|error| Fault::from(error).context(Message::verbatim("ready_when")))?
        {
            return inconclusive(message!("figures-not-ready"));
        }
        let provenance = self.provenance(document).await?;
        let behind = async || {
            let mapping = self.undelivered(&provenance.mappings, DELIVERY_TIMEOUT).await?;
            Ok::<_, Error>(mapping.map(|it| message!("mapping-behind", name = it)))
        };
        if let Some(why) = behind().await? {
            return inconclusive(why);
        }
        let columns: Vec<String> = document.key.iter().chain(document.compare.keys()).cloned().collect();
        let in_side = |side: usize| move |error: Error| Fault::from(error).context(side_name(side));
        // The offline side first: it may take long, and the other's snapshot should be fresh.
        let mut is_ranged = [&document.realtime, &document.offline].map(is_ranged);
        let open = |side| self.open_side(document, side, &columns, range);
        let folder = self.config.data_dir.clone();
        let (realtime, offline, moving) = if let Some(recompute) = &document.offline.recompute {
            let recomputed = self.recomputed(document, recompute, &columns, range).await.map_err(in_side(1))?;
            is_ranged[1] = recomputed.has_range();
            if !is_ranged[1]
                && let Some(why) = behind().await?
            {
                return inconclusive(why);
            }
            let realtime = open(&document.realtime).await.map_err(in_side(0))?;
            let [offline, moving] = recomputed.figures(&folder).await.map_err(in_side(1))?;
            (realtime, offline, Some(moving))
        } else {
            let offline = open(&document.offline).await.map_err(in_side(1))?;
            (open(&document.realtime).await.map_err(in_side(0))?, offline, None)
        };
        let document = document.clone();
        let compare = move || {
            let layout = Layout {
                document: &document,
                kinds: realtime.kinds().into_iter().zip(offline.kinds()).map(|(a, b)| a.max(b)).collect(),
                columns,
                zone: zone_of(&document),
                range,
                window: provenance.window,
                settled_until: provenance.settled_until.unwrap_or(Millis::MAX),
            };
            let sides = [&document.realtime, &document.offline];
            let sort = |side: usize, figures| {
                let zone = sides[side].timezone.map_or(layout.zone, |zone| zone.0);
                let cut = !is_ranged[side] && is_ranged[1 - side];
                layout.sort(figures, zone, cut, &folder).map_err(|fault| fault.context(side_name(side)))
            };
            let (realtime, offline) = std::thread::scope(|scope| {
                let offline = scope.spawn(|| sort(1, offline));
                (
                    sort(0, realtime),
                    offline.join().unwrap_or_else(|_| Err(Fault::Permanent(message!("offline-unreadable")))),
                )
            });
            let moving = moving.map(|rows| sort(1, rows)).transpose()?;
            Ok(judgement(&layout, &provenance, layout.compare([realtime?, offline?], moving)?))
        };
        blocking(compare).await?
    }

    /// Stores the run together with what follows from it, and then tells the pages.
    async fn record_check(
        &self,
        document: &Reconciliation,
        check: &mut Check,
        span: Range,
        agreed: Option<Range>,
    ) -> Result<()> {
        let (name, status) = (&document.name, check.outcome.status);
        let mut repair = None;
        if status == Verdict::Mismatch && document.auto_repair && check.trigger != Trigger::Repair {
            match self.accept_repair(&Caller::system(), check).await {
                Ok(replay) => repair = Some(replay),
                Err(refusal) => check.outcome.message = Some(message!("cannot-repair-now", refusal)),
            }
        }
        let mut tx = self.store.begin().await?;
        let provisional =
            check.trigger == Trigger::Schedule && matches!(status, Verdict::Inconclusive | Verdict::Error);
        let id = reconciliations::add_check(&mut tx, check, provisional).await?;
        check.id = id.ok_or_else(|| Error::not_found(message!("noun-reconciliation"), name))?;

        let sighting = |kind, severity, message| Sighting { identity: identity(kind, document), severity, message };
        let mut changed = Vec::new();
        match status {
            // A manual run raises no alert, since its caller sees the error.
            Verdict::Error if check.trigger == Trigger::Manual => {}
            Verdict::Error => {
                let message = check.outcome.message.clone().unwrap_or_default();
                changed.push(
                    alerts::raise(&mut tx, &sighting(AlertKind::CheckFailing, Severity::Warning, message), None)
                        .await?,
                );
            }
            _ => changed.extend(alerts::resolve(&mut tx, &identity(AlertKind::CheckFailing, document), None).await?),
        }
        if agreed.is_some() {
            changed.extend(alerts::resolve(&mut tx, &identity(AlertKind::Mismatch, document), agreed).await?);
        }
        let mut started = None;
        if status == Verdict::Mismatch {
            let Outcome { compared, missing, extra, different, .. } = check.outcome;
            let [from, to] = [span.from, span.to].map(|instant| rfc3339(zone_of(document), instant));
            let message = message!("alert-mismatch-found", compared, different, missing, extra, from, to);
            let alert =
                alerts::raise(&mut tx, &sighting(AlertKind::Mismatch, Severity::Critical, message), Some(span)).await?;
            if let Some(replay) = repair
                && alerts::take_auto_repair(&mut tx, alert.id).await?
            {
                started = Some(super::queue_repair(&mut tx, check.id, &replay).await?);
            }
            changed.push(alert);
        }
        weir_store::commit(tx).await?;

        check.replay = started.as_ref().map(|replay| replay.id);
        self.live.publish("reconciliation", Some(&check.project), &check.summary());
        self.alerts.announce(&changed);
        if let Some(replay) = started {
            self.replays.announce(&Caller::system(), "replay.start", &replay).await;
        }
        Ok(())
    }
}
