//! `weir send`: a file's lines into a built-in stream, in batches and in order.

use std::{
    fs::File,
    io::{BufRead, BufReader, Read},
    path::PathBuf,
};

use anyhow::{Context, Result, ensure};
use flate2::bufread::MultiGzDecoder;
use indicatif::{ProgressBar, ProgressStyle};
use reqwest::Method;
use serde_json::json;
use weir_model::records::MAX_RECORD_BYTES;

use super::server::Server;

const BATCH_BYTES: usize = 4 << 20;
/// What a server takes in one request.
const MAX_WHOLE_BYTES: u64 = 64 << 20;

/// The arguments of `weir send`.
#[derive(clap::Args)]
pub struct Args {
    stream: String,
    /// One record a line; `.gz` is unpacked, and `-` is standard input
    file: PathBuf,
    /// Leaves out the first lines, such as a CSV header
    #[arg(long, value_name = "N", default_value_t = 0)]
    skip_lines: usize,
    /// The partition that takes the records. One file goes to one partition, to keep its order
    #[arg(long, value_name = "N", default_value_t = 0)]
    partition: u32,
    /// The project of the stream, if it is new
    #[arg(long)]
    project: Option<String>,
}

pub async fn send(server: &Server, args: Args) -> Result<()> {
    let unreadable = || format!("cannot read {}", args.file.display());
    let progress =
        ProgressBar::no_length().with_style(ProgressStyle::with_template("{wide_bar} {bytes}/{total_bytes} {eta}")?);
    let mut input = open(&args, &progress).with_context(unreadable)?;
    let mut records = 0;
    loop {
        let batch = next_batch(&mut input, records == 0).with_context(unreadable)?;
        if batch.is_empty() {
            break;
        }
        let request = server.request(Method::POST, &["streams", &args.stream, "records"]).body(batch);
        let answer =
            server.call(request.query(&[("partition", args.partition)]).query(&[("project", &args.project)])).await;
        records += answer.with_context(|| format!("stopped after {records} records"))?["records"].as_u64().unwrap_or(0);
    }
    progress.finish_and_clear();
    server.report(
        &json!({"stream": args.stream, "records": records}),
        format_args!("Sent {records} records to {}.", args.stream),
    )
}

fn open(args: &Args, progress: &ProgressBar) -> Result<BufReader<Box<dyn Read>>> {
    let plain: Box<dyn Read> = if args.file.as_os_str() == "-" {
        Box::new(std::io::stdin())
    } else {
        let file = File::open(&args.file)?;
        progress.set_length(file.metadata()?.len());
        Box::new(progress.wrap_read(file))
    };
    let mut input = BufReader::with_capacity(BATCH_BYTES, plain);
    if input.fill_buf()?.starts_with(b"\x1f\x8b") {
        input = BufReader::with_capacity(BATCH_BYTES, Box::new(MultiGzDecoder::new(input)));
    }
    for _ in 0..args.skip_lines {
        input.skip_until(b'\n')?;
    }
    Ok(input)
}

/// What is at hand, up to the end of a record, so that a slow pipe is sent as it comes. A JSON array has
/// no lines to cut at, and goes whole.
fn next_batch(input: &mut impl BufRead, first: bool) -> Result<Vec<u8>> {
    let mut batch = input.fill_buf()?.to_vec();
    input.consume(batch.len());
    let is_array = |rest: &[u8]| rest.trim_ascii_start().starts_with(b"{");
    if first && start_of(&batch).strip_prefix(b"[").is_some_and(is_array) {
        input.take(MAX_WHOLE_BYTES).read_to_end(&mut batch)?;
        ensure!(
            batch.len() as u64 <= MAX_WHOLE_BYTES,
            "a JSON array over 64 MiB cannot be sent; write one object a line"
        );
        return Ok(batch);
    }
    // A record that is cut off here is too long, and the server says so.
    let mut rest = input.take(MAX_RECORD_BYTES as u64 + 1);
    while !ends_with_record(&batch) && rest.read_until(b'\n', &mut batch)? > 0 {}
    Ok(batch)
}

fn start_of(batch: &[u8]) -> &[u8] {
    batch.strip_prefix("\u{feff}".as_bytes()).unwrap_or(batch).trim_ascii_start()
}

/// Whether the batch ends where a record does. A pretty-printed object ends with a brace at the start of a line.
fn ends_with_record(batch: &[u8]) -> bool {
    let is_laid_out = matches!(start_of(batch), [b'{', b'\r' | b'\n', ..]);
    batch.ends_with(b"\n") && (!is_laid_out || batch.trim_ascii_end().ends_with(b"\n}"))
}
