//! A topology's versions, and what changed between two of them.

use std::time::Duration;

use askama::Template;
use axum::extract::{Path, Query};
use serde::Deserialize;
use similar::{ChangeTag, TextDiff};
use weir_control::{TopologyInfo, Version};

use crate::{
    page::{Page, Shown, show},
    session::Visit,
};

/// Past this a diff is still right, but no longer the shortest.
const DIFF_TIME: Duration = Duration::from_millis(200);

#[derive(Debug, PartialEq)]
struct Line {
    old: Option<usize>,
    new: Option<usize>,
    sign: char,
    text: String,
}

fn diff(old: &str, new: &str) -> Vec<Line> {
    let [old, new] = [old, new].map(|text| text.lines().collect::<Vec<_>>());
    let diff = TextDiff::configure().timeout(DIFF_TIME).diff_slices(&old, &new);
    let line = |change: similar::Change<&str>| Line {
        old: change.old_index().map(|index| index + 1),
        new: change.new_index().map(|index| index + 1),
        sign: match change.tag() {
            ChangeTag::Equal => ' ',
            ChangeTag::Delete => '-',
            ChangeTag::Insert => '+',
        },
        text: change.value().to_owned(),
    };
    diff.iter_all_changes().map(line).collect()
}

/// The query string that picks the two versions to compare. Default: a version and the one before it.
#[derive(Deserialize)]
pub struct Choice {
    version: Option<i32>,
    against: Option<i32>,
}

#[derive(Template)]
#[template(path = "topology/versions.html")]
struct VersionsPage {
    p: Page,
    topology: TopologyInfo,
    versions: Vec<Version>,
    chosen: i32,
    against: i32,
    lines: Vec<Line>,
}

/// What is diffed of a version: its text and its variables' values, since two versions may differ only in those.
fn compared(version: &Version) -> String {
    if version.variables.is_empty() {
        return version.text.clone();
    }
    format!("{}\n\n{}", version.text.trim_end(), weir_model::variables::listed(&version.variables))
}

pub async fn versions(
    Visit { control, caller, p }: Visit,
    Path(name): Path<String>,
    Query(choice): Query<Choice>,
) -> Shown {
    let (saved, versions) =
        tokio::try_join!(control.topologies.get(&caller, &name), control.topologies.versions(&caller, &name))?;
    let chosen = choice.version.unwrap_or(saved.info.version);
    let against = choice.against.unwrap_or(chosen.saturating_sub(1).max(1));
    let (old, new) = tokio::try_join!(
        control.topologies.version(&caller, &name, against),
        control.topologies.version(&caller, &name, chosen)
    )?;
    show(VersionsPage {
        p,
        topology: saved.info,
        versions,
        chosen,
        against,
        lines: diff(&compared(&old), &compared(&new)),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn line_endings_are_no_change() {
        let signs: Vec<_> =
            diff("a\r\nb\r\nc", "a\nx\nc\n").iter().map(|line| (line.sign, line.old, line.new)).collect();
        assert_eq!(
            signs,
            [(' ', Some(1), Some(1)), ('-', Some(2), None), ('+', None, Some(2)), (' ', Some(3), Some(3))]
        );
    }
}
