//! One attempt to put an alert before people. Each service gets plain text, so that nothing in a name
//! or an error becomes markup or a mention. No fault repeats a channel's address, which holds its token.

mod email;
mod hooks;

use std::time::Duration;

use weir_model::{
    alert::{Alert, Channel, ChannelKind},
    fault::Fault,
    problem::Problem,
};

const TIMEOUT: Duration = Duration::from_secs(10);

pub async fn send(channel: &Channel, alert: &Alert) -> Result<(), Fault> {
    match channel.kind {
        ChannelKind::Email => email::send(channel, alert).await,
        _ => hooks::send(channel, alert).await,
    }
}

pub fn problems(channel: &Channel) -> Vec<Problem> {
    let mut problems = match channel.kind {
        ChannelKind::Email => email::problems(channel),
        _ => hooks::problems(channel),
    };
    let signs = matches!(channel.kind, ChannelKind::Webhook | ChannelKind::DingTalk | ChannelKind::Feishu);
    if channel.secret.is_some() && !signs {
        problems.push(Problem::new("this service takes no signature", "leave it out").option("secret"));
    }
    problems
}

/// Such as `[Weir] firing: mismatch, reconciliation gmv`. A bot that filters by keyword can ask for `Weir`.
fn title(alert: &Alert) -> String {
    let word = |name: serde_json::Value| name.as_str().unwrap_or_default().replace('_', " ");
    let [status, kind, subject_type] =
        [serde_json::json!(alert.status), serde_json::json!(alert.kind), serde_json::json!(alert.subject_type)]
            .map(word);
    let rule = alert.rule.as_ref().map(|rule| format!(" {rule}")).unwrap_or_default();
    format!("[Weir] {status}: {kind}{rule}, {subject_type} {}", alert.subject)
}

fn body(alert: &Alert) -> String {
    format!("{}\nSince {}", alert.message, alert.fired_at.format("%F %T UTC"))
}
