//! The editor's page, and the templates that a new topology can start from.

use std::sync::LazyLock;

use askama::Template;
use axum::extract::{Path, Query};
use indexmap::IndexMap;
use rust_embed::Embed;
use serde::Deserialize;
use serde_json::{Value, json};
use weir_control::Error;
use weir_model::topology::{Operator, Settings, Topology, Wiring, parse_document, schema_of};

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

pub async fn gallery(Visit { p, .. }: Visit) -> Shown {
    show(GalleryPage { p, examples: &EXAMPLES })
}

#[derive(Template)]
#[template(path = "editor.html")]
struct EditorPage {
    p: Page,
    title: String,
    setup: Value,
}

/// Version 0 stands for a topology that is not saved yet.
async fn editor(
    Visit { control, caller, p }: Visit,
    title: String,
    (text, samples): (&str, Value),
    version: i32,
    can_edit: bool,
) -> Shown {
    static SCHEMAS: LazyLock<Value> = LazyLock::new(|| {
        let kinds: IndexMap<_, _> = Operator::schemas().into_iter().collect();
        json!({"kinds": kinds, "settings": schema_of::<Settings>(), "wiring": schema_of::<Wiring>()})
    });
    let mut setup = SCHEMAS.clone();
    setup["text"] = json!(text);
    setup["title"] = json!(title);
    setup["samples"] = samples;
    setup["version"] = json!(version);
    setup["can_edit"] = json!(can_edit);
    setup["functions"] = json!(control.functions());
    setup["known"] = json!(forms::known(&control, &caller).await?);
    show(EditorPage { p, title, setup })
}

#[derive(Deserialize)]
pub struct Start {
    template: Option<String>,
}

pub async fn start(visit: Visit, Query(Start { template }): Query<Start>) -> Shown {
    let find =
        |name: String| EXAMPLES.iter().find(|known| known.name == name).ok_or(Error::not_found("template", name));
    let example = template.map(find).transpose()?;
    let start = example.map_or((BLANK, json!({})), |example| (&example.text, example.samples.clone()));
    let (title, can_edit) = (visit.p.t("new-topology"), visit.p.edits_any());
    editor(visit, title, start, 0, can_edit).await
}

pub async fn edit(visit: Visit, Path(name): Path<String>) -> Shown {
    let saved = visit.control.topology(&visit.caller, &name).await?;
    let can_edit = visit.p.edits(&saved.info.project);
    editor(visit, name, (&saved.text, json!({})), saved.info.version, can_edit).await
}
