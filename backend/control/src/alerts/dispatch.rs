//! Telling the channels. A message is stored before it is sent and removed after, so it survives a
//! restart and may, rarely, come twice.

use std::{collections::HashSet, time::Duration};

use futures::{FutureExt, StreamExt, stream::FuturesUnordered};
use weir_connectors::notify::{self, Limits, Unsent};
use weir_model::{
    alert::{Alert, AlertRule, AlertStatus, Channel},
    fault::Fault,
    message::Worded,
};
use weir_store::alerts::{
    self,
    channels::{self, Notifications},
};

use super::Alerts;
use crate::{Result, backoff::Backoff, cluster::Lease};

const TICK: Duration = Duration::from_secs(1);
const BACKOFF: Backoff = Backoff { first: TICK, longest: Duration::from_secs(300) };
/// How often a message is tried while its service is down: for about a day.
const ATTEMPTS: i32 = 300;
/// How often a message is tried if its service refuses it: for about 18 minutes. That outlasts a rate limit whose error
/// code Weir does not recognize.
const ATTEMPTS_IF_REFUSED: i32 = 12;

pub(super) async fn run(alerts: &Alerts, lease: &Lease) {
    let (mut busy, mut sending) = (HashSet::new(), FuturesUnordered::new());
    loop {
        let due = async {
            enqueue(alerts, lease).await?;
            Ok::<_, crate::Error>(alerts.store.due_notifications().await?)
        };
        let mut due = due.await.inspect_err(|error| tracing::debug!("notifying: {error}")).unwrap_or_default();
        due.sort_by_key(|waiting| waiting.ids[0]);
        for waiting in due {
            let channel = alerts.resolver.unseal_channel(&waiting.sealed);
            // Channels with the same address share the service's rate limit, so only one of them sends at a time.
            let address = channel.as_ref().map_or(&waiting.channel, |channel| &channel.url).clone();
            if busy.insert(address.clone()) {
                sending.push(attempt(alerts, channel, waiting).map(|()| address));
            }
        }
        tokio::select! {
            Some(address) = sending.next() => drop(busy.remove(&address)),
            () = alerts.changed.notified() => {}
            () = tokio::time::sleep(TICK) => {}
        }
    }
}

fn takes(channel: &Channel, alert: &Alert, rule: Option<&AlertRule>) -> bool {
    (channel.project.is_none() || channel.project == alert.project)
        && match rule.filter(|rule| !rule.channels.is_empty()) {
            Some(rule) => rule.channels.contains(&channel.name),
            None => alert.severity >= channel.severity,
        }
}

/// Queues a message for each channel that takes an alert: that it fired, once no silence covers it, and later that it
/// resolved. An alert that comes and goes within a silence gives no message.
async fn enqueue(alerts: &Alerts, lease: &Lease) -> Result<()> {
    let mut untold = alerts.store.untold_alerts().await?;
    untold.retain(|(alert, _)| !alert.silenced || alert.status == AlertStatus::Resolved);
    if untold.is_empty() {
        return Ok(());
    }
    let (all, rules) = (alerts.resolver.unsealed_channels().await?, alerts.store.alert_rules().await?);
    let mut tx = alerts.store.fenced(&lease.fence).await?;
    for (alert, fired) in untold {
        let rule = rules.iter().find(|rule| Some(&rule.name) == alert.rule.as_ref());
        let mut news = vec![alert.clone()];
        if alert.status == AlertStatus::Resolved && !fired {
            news.insert(0, Alert { status: AlertStatus::Firing, resolved_at: None, ..alert.clone() });
        }
        news.retain(|_| fired || !alert.silenced);
        for channel in all.iter().filter(|channel| takes(channel, &alert, rule)) {
            for news in &news {
                channels::enqueue(&mut tx, &channel.name, news).await?;
            }
        }
        alerts::mark_told(&mut tx, &alert).await?;
    }
    Ok(weir_store::commit(tx).await?)
}

/// Sends as many of the alerts as fit in one message, and returns once the service may be sent the next.
async fn attempt(alerts: &Alerts, channel: Result<Channel>, waiting: Notifications) {
    let Notifications { channel: name, ids, alerts: unsent, attempts, .. } = waiting;
    let limits = channel.as_ref().ok().map(|channel| Limits::of(channel.kind));
    let count = limits.map_or(1, |limits| limits.fitting(&unsent));
    let sent = async { notify::send(&channel.map_err(Fault::from)?, &unsent[..count]).await };
    let noted = match sent.await {
        Ok(()) => alerts.store.attempted(&name, &ids[..count], None, None).await,
        Err(Unsent { fault, retry_after }) => {
            let may_retry = attempts + 1 < if fault.is_transient() { ATTEMPTS } else { ATTEMPTS_IF_REFUSED };
            let pause = BACKOFF.pause(attempts.unsigned_abs()).max(retry_after);
            if !may_retry {
                tracing::warn!("alert {} did not reach the channel `{name}`: {fault}", unsent[0].id);
            }
            // Only the oldest is ever given up, since it may be what the service objects to.
            alerts.store.attempted(&name, &ids[..1], Some(&fault.message()), may_retry.then_some(pause)).await
        }
    };
    let gap = limits.map_or(Duration::ZERO, |limits| limits.gap);
    tokio::time::sleep(if noted.is_ok() { gap } else { gap.max(TICK) }).await;
}
