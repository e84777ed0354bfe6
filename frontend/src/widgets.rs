//! The small pieces of markup that templates share. Each escapes what it is given.

use askama::{Template, filters::HtmlSafe};
use serde::Serialize;
use serde_json::Value;
use weir_model::alert::{Alert, Severity};

use crate::page::Page;

/// An icon from `icons.svg`, by name.
#[derive(Template)]
#[template(
    ext = "html",
    source = r##"<svg class="icon" aria-hidden="true"><use href="{{ crate::assets::path("icons.svg") }}#{{ name }}"/></svg>"##
)]
pub struct Icon<'a> {
    name: &'a str,
}

/// A number or a time, which the browser formats.
#[derive(Template)]
#[template(ext = "html", source = r#"<weir-value as="{{ format }}" value="{{ value }}">{{ value }}</weir-value>"#)]
pub struct Figure<'a> {
    format: &'a str,
    value: String,
}

/// A coloured badge with a word in it.
#[derive(Template)]
#[template(ext = "html", source = r#"<span class="badge status" data-tone="{{ tone }}">{{ text }}</span>"#)]
pub struct Status {
    pub tone: &'static str,
    pub text: String,
}

/// Text whose parts between backticks are shown as code.
#[derive(Template)]
#[template(
    ext = "html",
    source = "{% for part in text.split('`') %}{% if loop.index0 % 2 == 1 %}<code>{{ part }}</code>\
              {% else %}{{ part }}{% endif %}{% endfor %}"
)]
pub struct Prose<'a> {
    text: &'a str,
}

/// What a page shows in place of an empty list: an icon, a title and a hint.
#[derive(Template)]
#[template(ext = "html", source = "{{ icon }}<strong>{{ title }}</strong><p>{{ hint }}</p>")]
pub struct Empty<'a> {
    icon: Icon<'a>,
    title: String,
    hint: String,
}

impl HtmlSafe for Icon<'_> {}
impl HtmlSafe for Figure<'_> {}
impl HtmlSafe for Status {}
impl HtmlSafe for Prose<'_> {}
impl HtmlSafe for Empty<'_> {}

impl Page {
    /// One of those in `icons.txt`.
    pub fn icon<'a>(&self, name: &'a str) -> Icon<'a> {
        Icon { name }
    }

    /// A number or a time, if there is one, which the browser writes in one of the formats of `format.ts`.
    pub fn figure<'a>(&self, format: &'a str, value: impl Serialize) -> Figure<'a> {
        Figure { format, value: self.plain(value) }
    }

    /// The status of anything, as a coloured badge.
    pub fn status(&self, status: impl Serialize) -> Status {
        let name = self.plain(status);
        let tone = match name.as_str() {
            "running" | "match" | "done" | "resolved" => "good",
            "starting" | "queued" | "publishing" | "acknowledged" => "info",
            "inactive" | "restarting" | "retrying" | "paused" | "inconclusive" | "warning" | "draining"
            | "bottleneck" => "warn",
            "failed" | "failing" | "mismatch" | "error" | "firing" | "critical" | "lost" | "full" => "bad",
            _ => "plain",
        };
        Status { tone, text: self.word("status", name) }
    }

    /// What kind of fault it is, or which rule it breaks, in the colour of its severity.
    pub fn alert(&self, alert: &Alert) -> Status {
        let rule = alert.rule.as_ref().map(|rule| format!(" {rule}")).unwrap_or_default();
        let tone = if alert.severity == Severity::Critical { "bad" } else { "warn" };
        Status { tone, text: self.word("alert", alert.kind) + &rule }
    }

    /// The message for one variant of an enum, such as `reason-late`.
    pub fn word(&self, kind: &str, variant: impl Serialize) -> String {
        self.t(&format!("{kind}-{}", self.plain(variant)))
    }

    /// A value as the API writes it, without quotes. Nothing for none.
    pub fn plain(&self, value: impl Serialize) -> String {
        match serde_json::to_value(value).unwrap_or_default() {
            Value::String(text) => text,
            Value::Null => String::new(),
            other => other.to_string(),
        }
    }

    /// Text in which `backticks` mark code.
    pub fn prose<'a>(&self, text: &'a str) -> Prose<'a> {
        Prose { text }
    }

    /// The inside of an empty state, from a message and its `.hint`.
    pub fn empty<'a>(&self, icon: &'a str, key: &str) -> Empty<'a> {
        Empty { icon: self.icon(icon), title: self.t(key), hint: self.t(&format!("{key}.hint")) }
    }

    /// The beginning of a record, which may have megabytes.
    pub fn excerpt(&self, text: &str) -> String {
        const CHARACTERS: usize = 2000;
        text.char_indices().nth(CHARACTERS).map_or_else(|| text.to_owned(), |(end, _)| format!("{}…", &text[..end]))
    }
}
