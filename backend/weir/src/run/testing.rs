//! `weir test`: the tests inside topologies, without a server.

use std::{path::PathBuf, process::ExitCode};

use anyhow::anyhow;
use serde_json::json;
use weir_engine::Embedded;
use weir_model::{engine::run_test, topology::Draft};

use super::{Failure, exit, read, refusal, refuse_if_any, validate_for_server};
use crate::{client::say, script, variables::VariableArgs};

/// The arguments of `weir test`.
#[derive(clap::Args)]
pub struct TestArgs {
    /// Topologies, in YAML or JSON
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    #[command(flatten)]
    variables: VariableArgs,
    /// Prints a line of JSON for each test
    #[arg(long)]
    json: bool,
}

pub fn test(args: TestArgs) -> ExitCode {
    exit(drafts(&args).and_then(|drafts| run_all(&args, &drafts)))
}

/// Reads and validates each file's topology.
fn drafts(args: &TestArgs) -> Result<Vec<Draft>, Failure> {
    let texts: Vec<_> =
        args.files.iter().map(|file| script::read_text(file)).collect::<Result<_, _>>().map_err(Failure::Refused)?;
    args.variables.warn_of_unused(&Vec::from_iter(texts.iter().map(String::as_str)));
    let mut drafts = Vec::new();
    for (file, text) in args.files.iter().zip(&texts) {
        let draft = read(file, text, &args.variables.values(), &mut Vec::new());
        let draft = draft.map_err(|problem| refusal(file, &[problem]))?;
        refuse_if_any(file, &validate_for_server(&draft).problems)?;
        drafts.push(draft);
    }
    Ok(drafts)
}

fn run_all(args: &TestArgs, drafts: &[Draft]) -> Result<(), Failure> {
    let (mut count, mut failed) = (0, 0);
    for (file, draft) in args.files.iter().zip(drafts) {
        if draft.tests.is_empty() {
            eprintln!("warning: {} has no tests", file.display());
        }
        for result in draft.tests.iter().map(|test| run_test(&Embedded, &draft.topology, test)) {
            count += 1;
            failed += usize::from(!result.passed);
            if args.json {
                say(format_args!(
                    r#"{{"file":{},"test":{}}}"#,
                    json!(file.to_string_lossy()),
                    serde_json::to_string(&result)?
                ))?;
            } else {
                let verdict = if result.passed { "ok  " } else { "FAIL" };
                let reasons: String = result.reasons().iter().map(|reason| format!("\n     {reason}")).collect();
                say(format_args!("{verdict} {}: {}{reasons}", file.display(), result.name))?;
            }
        }
    }
    match (count, failed) {
        (0, _) => Err(Failure::Refused(anyhow!("there is no test to run; add `tests` to a topology"))),
        (_, 0) => Ok(()),
        _ => Err(Failure::Failed(anyhow!("{failed} of {count} tests failed"))),
    }
}
