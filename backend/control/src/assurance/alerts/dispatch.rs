//! Telling the channels. A message is stored before it is sent and removed after, so it survives a
//! restart and may, rarely, come twice.

use std::{collections::HashSet, time::Duration};

use futures::{StreamExt, stream::FuturesUnordered};
use weir_connectors::notify;
use weir_model::{
    alert::{Alert, AlertRule, AlertStatus, Channel},
    fault::Fault,
};
use weir_store::assurance::{
    alerts,
    channels::{self, Notification},
};

use crate::{Control, Lease, Result};

const TICK: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(300);
/// About a day, for a service that is down.
const ATTEMPTS: i32 = 300;
/// About four minutes, for one that refuses: chat services also refuse what exceeds their rate a minute.
const ATTEMPTS_IF_REFUSED: i32 = 9;

pub(super) async fn run(control: &Control, lease: &Lease) {
    let (mut busy, mut sending) = (HashSet::new(), FuturesUnordered::new());
    loop {
        let due = async {
            enqueue(control, lease).await?;
            Ok::<_, crate::Error>(control.store.due_notifications().await?)
        };
        for message in due.await.inspect_err(|error| tracing::debug!("notifying: {error}")).unwrap_or_default() {
            if busy.insert(message.channel.clone()) {
                sending.push(attempt(control, message));
            }
        }
        tokio::select! {
            Some(channel) = sending.next() => drop(busy.remove(&channel)),
            () = control.assurance.alerts_changed.notified() => {}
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

/// A channel hears that an alert fired, once no silence covers it, and then that it resolved. Of one
/// that comes and goes within a silence it hears nothing.
async fn enqueue(control: &Control, lease: &Lease) -> Result<()> {
    let mut untold = control.store.untold_alerts().await?;
    untold.retain(|(alert, _)| !alert.silenced || alert.status == AlertStatus::Resolved);
    if untold.is_empty() {
        return Ok(());
    }
    let (saved, rules) = (control.store.channels().await?, control.store.alert_rules().await?);
    let all: Vec<Channel> = saved.iter().filter_map(|channel| control.unseal_channel(&channel.sealed).ok()).collect();
    let mut tx = control.store.fenced(&lease.fence).await?;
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

/// Gives the channel's name.
async fn attempt(control: &Control, message: Notification) -> String {
    let sent = async { notify::send(&control.unseal_channel(&message.sealed)?, &message.alert).await };
    let fault: Option<Fault> = sent.await.err();
    let may_retry =
        |fault: &&Fault| message.attempts + 1 < if fault.is_transient() { ATTEMPTS } else { ATTEMPTS_IF_REFUSED };
    let pause = fault
        .as_ref()
        .filter(may_retry)
        .map(|_| LONGEST_PAUSE.min(TICK * 2u32.pow(message.attempts.clamp(0, 16) as u32)));
    let error = fault.map(|fault| fault.to_string());
    if let Some(error) = error.as_ref().filter(|_| pause.is_none()) {
        tracing::warn!("alert {} did not reach the channel `{}`: {error}", message.alert.id, message.channel);
    }
    if control.store.attempted(&message, error.as_deref(), pause).await.is_err() {
        tokio::time::sleep(TICK).await;
    }
    message.channel
}
