//! `weir run`, `weir validate` and `weir test`: the engine without a server.

mod inputs;
mod outputs;
mod report;
mod resume;
mod testing;

use std::{
    path::{Path, PathBuf},
    process::ExitCode,
    sync::Arc,
};

use weir_engine::Embedded;
use weir_flink::Flink;
use weir_model::{
    engine::{Conversion, DEFAULT_BATCH_SIZE, Engine, Job, Scope, Validation},
    problem::Problem,
    time::INSTANTS,
    topology::{Draft, EngineChoice, MAX_PARALLELISM, Operator, Topology, parse_document},
    units::Interval,
    variables::{Variables, resolve_topology},
};

pub use self::testing::{TestArgs, test};
use self::{outputs::Outputs, resume::Resume};
use crate::{script, variables::VariableArgs};

/// The arguments of `weir run`.
#[derive(clap::Args)]
pub struct RunArgs {
    /// The topology, in YAML or JSON, or a Flink SQL script
    topology: PathBuf,
    /// Reads a file (.gz too) or glob in place of a source's stream; each file is one partition
    #[arg(long, value_name = "SOURCE=PATH")]
    input: Vec<String>,
    /// Writes DIR/<output id>.jsonl and DIR/dead-letters.jsonl, and not to standard output
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Gives the batch answer: no row is late, and all state is held until the input ends
    #[arg(long)]
    batch: bool,
    /// Tasks for each node [default: the topology's, or the machine's cores]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=i64::from(MAX_PARALLELISM)))]
    parallelism: Option<u32>,
    /// The most records in a batch; results do not depend on it
    #[arg(long, value_name = "N", default_value_t = DEFAULT_BATCH_SIZE as u32, value_parser = clap::value_parser!(u32).range(1..))]
    batch_size: u32,
    /// Keeps checkpoints here, so that a killed run resumes
    #[arg(long, value_name = "DIR")]
    checkpoint_dir: Option<PathBuf>,
    #[command(flatten)]
    memory: crate::memory::MemoryArgs,
    /// A connection that a lookup or a Kafka source names, such as customers=redis://127.0.0.1
    #[arg(long, value_name = "NAME=URL")]
    connection: Vec<String>,
    #[command(flatten)]
    variables: VariableArgs,
    /// Prints the summary on standard error as JSON
    #[arg(long)]
    json: bool,
}

/// The arguments of `weir validate`.
#[derive(clap::Args)]
pub struct ValidateArgs {
    /// The topology, in YAML or JSON, or a Flink SQL script
    topology: PathBuf,
    #[command(flatten)]
    variables: VariableArgs,
    /// Prints the problems and each node's columns as JSON
    #[arg(long)]
    json: bool,
}

enum Failure {
    /// A wrong call or an invalid topology.
    Refused(anyhow::Error),
    Failed(anyhow::Error),
}

impl<E: Into<anyhow::Error>> From<E> for Failure {
    fn from(error: E) -> Self {
        Self::Failed(error.into())
    }
}

fn exit(outcome: Result<(), Failure>) -> ExitCode {
    let (error, status) = match outcome {
        Ok(()) => return ExitCode::SUCCESS,
        Err(Failure::Failed(error)) => (error, 1),
        Err(Failure::Refused(error)) => (error, 2),
    };
    eprintln!("weir: {error:#}");
    ExitCode::from(status)
}

/// Reads a topology or a script. `inputs` are the arguments of `--input`. For a script they name tables,
/// and are rewritten to name each source that reads the table.
fn read(path: &Path, text: &str, variables: &Variables, inputs: &mut Vec<String>) -> Result<Draft, Problem> {
    let replaced = inputs.iter().filter_map(|input| Some(input.split_once('=')?.0.to_owned())).collect();
    match script::is_script(path) {
        true => script::read(path, text, variables, replaced).map(|Conversion { topology, sources, .. }| {
            let of_sources = |input: &String| {
                let (table, files) = input.split_once('=').unwrap_or_default();
                let own = sources.iter().filter(|(_, read)| read == table).map(|(id, _)| format!("{id}={files}"));
                Some(Vec::from_iter(own)).filter(|own| !own.is_empty()).unwrap_or(vec![input.clone()])
            };
            *inputs = inputs.iter().flat_map(of_sources).collect();
            Draft::read(&topology)
        }),
        false => parse_document(text).map(|mut document| {
            let unresolved = resolve_topology(&mut document, variables).problems;
            Draft::read(&document).with_unresolved(unresolved)
        }),
    }
}

/// Validates a draft for the engine that it names, as a server does.
fn validate_for_server(draft: &Draft) -> Validation {
    match draft.topology.settings.engine {
        EngineChoice::Embedded => Embedded.validate(draft),
        EngineChoice::Flink(_) => Flink::default().validate(draft),
    }
}

/// The text of a command's one file.
fn read_text(path: &Path, variables: &VariableArgs) -> Result<String, Failure> {
    let text = script::read_text(path).map_err(Failure::Refused)?;
    variables.warn_of_unused(&[&text]);
    Ok(text)
}

fn refusal(path: &Path, problems: &[Problem]) -> Failure {
    let listed: String = problems.iter().map(|problem| format!("\n  - {problem}")).collect();
    Failure::Refused(anyhow::anyhow!("{} is not a valid topology:{listed}", path.display()))
}

fn refuse_if_any(path: &Path, problems: &[Problem]) -> Result<(), Failure> {
    if problems.is_empty() { Ok(()) } else { Err(refusal(path, problems)) }
}

pub fn validate(args: ValidateArgs) -> ExitCode {
    exit(read_text(&args.topology, &args.variables).and_then(|text| {
        let validation = match read(&args.topology, &text, &args.variables.values(), &mut Vec::new()) {
            Ok(draft) => validate_for_server(&draft),
            Err(problem) => Validation { problems: vec![problem], ..Validation::default() },
        };
        if args.json {
            crate::client::say(serde_json::to_string_pretty(&validation)?)?;
        } else if validation.problems.is_empty() {
            crate::client::say(format!("{} is valid", args.topology.display()))?;
            validation.warnings.iter().for_each(|warning| eprintln!("warning: {warning}"));
        }
        refuse_if_any(&args.topology, &validation.problems)
    }))
}

pub fn run(args: RunArgs) -> ExitCode {
    exit(execute(&args))
}

/// Gives each source a `lag` that spans all possible times, so that no row is late.
fn wait_for_all_rows(topology: &mut Topology) {
    for node in &mut topology.nodes {
        if let Operator::Source(source) = &mut node.operator {
            source.lag = Interval(INSTANTS.end() - INSTANTS.start());
        }
    }
}

fn execute(args: &RunArgs) -> Result<(), Failure> {
    let mut files = args.input.clone();
    let text = read_text(&args.topology, &args.variables)?;
    let draft = read(&args.topology, &text, &args.variables.values(), &mut files);
    let draft = draft.map_err(|problem| refusal(&args.topology, &[problem]))?;
    let validation = Embedded.validate(&draft);
    refuse_if_any(&args.topology, &validation.problems)?;
    let mut topology = draft.topology;
    topology.settings.parallelism = args.parallelism.or(topology.settings.parallelism);
    if args.batch {
        wait_for_all_rows(&mut topology);
    }
    let written = args.out.iter().flat_map(|folder| outputs::paths(folder, &topology)).collect::<Vec<_>>();
    let (inputs, lookups) = inputs::open(&topology, &files, &args.connection, &written).map_err(Failure::Refused)?;

    let resume = args.checkpoint_dir.as_deref().map(Resume::open).transpose()?.map(Arc::new);
    let saved = resume.as_ref().map(|resume| resume.load()).transpose()?.flatten();
    let outputs = Outputs::open(&topology, &validation, args.out.as_deref(), resume.clone(), saved.as_ref())?;
    // With checkpoints, state is spilled beside them, so that the next run can clear what a killed one has left.
    let scratch = tempfile::tempdir()?;
    let budget =
        args.memory.budget(resume.as_ref().map_or(scratch.path(), |resume| &resume.path).join(".weir-spill"))?;
    let job = Job {
        budget: budget.clone(),
        topology,
        inputs,
        lookups,
        sink: Box::new(outputs.clone()),
        blobs: resume.as_ref().map(|resume| resume.blobs()),
        resumes_after_end: false,
        restore: saved.map(|saved| saved.checkpoint),
        scope: Scope::Live,
        replaces: None,
        paused: false,
        batch_size: args.batch_size as usize,
    };
    let run = Embedded.start(job)?;
    match report::with_progress(run.as_ref()) {
        Err(_) if outputs.reader_has_left() => return Ok(()),
        ending => ending?,
    };
    let set_aside = outputs.finish(budget.for_state())?;
    // A compaction may still be writing there, and the next run empties it in any case.
    std::fs::remove_dir_all(&budget.folder).ok();
    resume.iter().try_for_each(|resume| resume.clear())?;
    Ok(report::summarize(&run.metrics(), &set_aside, args.json)?)
}
