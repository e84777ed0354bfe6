//! The editor's page, and the templates that a new topology can start from.

use std::sync::LazyLock;

use askama::Template;
use axum::extract::{Path, Query};
use indexmap::IndexMap;
use rust_embed::Embed;
use serde::Deserialize;
use serde_json::{Value, json};
use weir_control::{DraftInfo, Error, Saved, unless_missing};
use weir_model::{
    message::message,
    topology::{Operator, Settings, Topology, Wiring, parse_document, schema_of},
};

use crate::{
    forms,
    page::{Page, Shown, show},
    session::Visit,
};

const BLANK: &str = "name: my-topology\nnodes: []\n";

#[derive(Embed)]
#[folder = "../examples"]
struct Files;

/// A topology in `examples/`. Its first line is a comment that describes it, and `samples/NAME/` has
/// a file of lines for each of its sources.
struct Example {
    name: String,
    description: String,
    kinds: Vec<&'static str>,
    text: String,
    /// By source id.
    samples: Value,
}

fn text_of(file: &str) -> Option<String> {
    String::from_utf8(Files::get(file)?.data.into_owned()).ok()
}

static EXAMPLES: LazyLock<Vec<Example>> = LazyLock::new(|| {
    let read = |file: &str| {
        let name = file.strip_suffix(".yaml")?.to_owned();
        let text = text_of(file)?;
        let topology = Topology::read(&parse_document(&text).ok()?).ok()?;
        let description = text.lines().next()?.trim_start_matches(['#', ' ']).to_owned();
        let sample = |(id, _): (&str, _)| Some((id.to_owned(), text_of(&format!("samples/{name}/{id}.txt"))?));
        Some(Example {
            samples: topology.sources().filter_map(sample).collect(),
            name,
            description,
            kinds: topology.nodes.iter().map(|node| node.operator.type_name()).collect(),
            text,
        })
    };
    Files::iter().filter_map(|file| read(&file)).collect()
});

#[derive(Template)]
#[template(path = "gallery.html")]
struct GalleryPage {
    p: Page,
    examples: &'static [Example],
    drafts: Vec<DraftInfo>,
}

impl GalleryPage {
    /// Its title and description, in the page's language where that has them.
    fn wording(&self, example: &Example) -> (String, String) {
        let translated = |kind, own: &String| {
            self.p.language.translate(&format!("{kind}-{}", example.name), None).unwrap_or_else(|| own.clone())
        };
        (translated("example", &example.name), translated("about", &example.description))
    }
}

pub async fn gallery(Visit { control, caller, p }: Visit) -> Shown {
    p.require_editor()?;
    show(GalleryPage { p, examples: &EXAMPLES, drafts: control.editor.drafts(&caller).await? })
}

#[derive(Template)]
#[template(path = "editor.html")]
struct EditorPage {
    p: Page,
    title: String,
    setup: Value,
}

/// `setup` has what the page says about its topology, and `draft` names the caller's draft of it.
async fn editor(Visit { control, caller, p }: Visit, title: String, draft: &str, mut setup: Value) -> Shown {
    static SCHEMAS: LazyLock<Value> = LazyLock::new(|| {
        let kinds: IndexMap<_, _> = Operator::schemas().into_iter().collect();
        json!({"kinds": kinds, "settings": schema_of::<Settings>(), "wiring": schema_of::<Wiring>()})
    });
    for (name, schema) in SCHEMAS.as_object().into_iter().flatten() {
        setup[name] = schema.clone();
    }
    let kept = unless_missing(control.editor.draft(&caller, draft).await)?;
    setup["draft"] = json!({"name": draft, "user": caller.user, "tag": kept.as_ref().map(Saved::tag), "kept": kept});
    setup["title"] = json!(title);
    setup["is_admin"] = json!(caller.admin);
    setup["functions"] = json!(control.editor.functions());
    setup["known"] = json!(forms::known(&control, &caller).await?);
    show(EditorPage { p, title, setup })
}

/// The query string of a new topology's editor: the template or the draft to begin with.
#[derive(Deserialize)]
pub struct Start {
    template: Option<String>,
    draft: Option<String>,
}

pub async fn start(visit: Visit, Query(Start { template, draft }): Query<Start>) -> Shown {
    visit.p.require_editor()?;
    let find = |name: String| {
        EXAMPLES.iter().find(|known| known.name == name).ok_or(Error::not_found(message!("noun-template"), name))
    };
    let example = template.map(find).transpose()?;
    let (text, samples) = example.map_or((BLANK, json!({})), |example| (&example.text, example.samples.clone()));
    let seen = json!({"newest": 0, "current": 0});
    let setup = json!({"text": text, "samples": samples, "version": 0, "seen": seen, "can_edit": visit.p.edits_any()});
    let title = visit.p.t("new-topology");
    editor(visit, title, &draft.filter(|name| name.starts_with('_')).unwrap_or_default(), setup).await
}

/// The query string that picks the version to edit. Default: the current one.
#[derive(Deserialize)]
pub struct Choice {
    version: Option<i32>,
}

pub async fn edit(visit: Visit, Path(name): Path<String>, Query(choice): Query<Choice>) -> Shown {
    let info = visit.control.topologies.get(&visit.caller, &name).await?.info;
    let opened =
        visit.control.topologies.version(&visit.caller, &name, choice.version.unwrap_or(info.current_version)).await?;
    let setup = json!({
        "text": opened.text,
        "samples": {},
        "version": opened.version,
        "seen": {"newest": info.version, "current": info.current_version},
        "can_edit": visit.p.edits(&info.project),
    });
    editor(visit, name.clone(), &name, setup).await
}
