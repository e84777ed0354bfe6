//! Scripts that were written for Flink, wherever a command takes a topology's file, and `weir convert`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use weir_model::{
    engine::{Conversion, Surroundings},
    problem::Problem,
    variables::{Variables, resolve_script},
};

use crate::variables::VariableArgs;

/// The arguments of `weir convert`.
#[derive(clap::Args)]
pub struct ConvertArgs {
    /// The script, in Flink SQL
    script: PathBuf,
    #[command(flatten)]
    variables: VariableArgs,
}

pub fn is_script(path: &Path) -> bool {
    path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("sql"))
}

pub fn read_text(path: &Path) -> Result<String> {
    std::fs::read_to_string(path).with_context(|| format!("{} cannot be read as UTF-8 text", path.display()))
}

pub fn stem(path: &Path) -> String {
    path.file_stem().unwrap_or_default().to_string_lossy().into_owned()
}

pub fn print_notes(conversion: &Conversion) {
    conversion.notes.iter().for_each(|note| eprintln!("note: {note}"));
}

/// Converts a script, and prints its notes. The rows of the tables in `replaced` come from elsewhere.
pub fn read(path: &Path, text: &str, variables: &Variables, replaced: Vec<String>) -> Result<Conversion, Problem> {
    let surroundings = Surroundings { file: stem(path), replaced, sees_files: true, ..Surroundings::default() };
    weir_planner::script::convert(&resolve_script(text, variables)?, &surroundings).inspect(print_notes)
}

/// Prints the topology, with the connections and mappings that it needs as comments.
pub async fn print(ConvertArgs { script, variables }: ConvertArgs) -> Result<()> {
    let text = read_text(&script)?;
    variables.warn_of_unused(&[&text]);
    let conversion = read(&script, &text, &variables.values(), Vec::new())
        .map_err(|problem| anyhow!("{}: {problem}", script.display()))?;
    let connections = conversion.connections.iter().map(|it| format!("# The connection `{}` is {}\n", it.name, it.url));
    let mappings = conversion.mappings.iter().map(|mapping| format!("# It needs the sink mapping {mapping}\n"));
    let needs: String = connections.chain(mappings).collect();
    crate::client::say(needs + serde_norway::to_string(&conversion.topology)?.trim_end())
}
