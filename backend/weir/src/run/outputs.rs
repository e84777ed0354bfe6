//! What a run writes. Files only grow, so a checkpoint is their lengths, and resuming cuts them back.
//! An output whose results can be replaced is logged, and what finally stands is written at the end.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io::{self, BufReader, BufWriter, Seek, Write},
    os::fd::AsFd,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, Result, ensure};
use bstr::io::BufReadExt;
use parking_lot::Mutex;
use weir_model::{
    dead_letter::DeadLetter,
    engine::{Checkpoint, Commit, Sink, Validation},
    fault::Fault,
    message::message,
    records::Messages,
    topology::Topology,
};
use xxhash_rust::xxh3::xxh3_128;

use super::{
    report::SetAside,
    resume::{Resume, Saved},
};

const DEAD_LETTERS: &str = "dead-letters";
const BUFFER_BYTES: usize = 128 << 10;

pub fn paths(folder: &Path, topology: &Topology) -> Vec<PathBuf> {
    topology.outputs().map(|(id, _)| id).chain([DEAD_LETTERS]).map(|id| folder.join(format!("{id}.jsonl"))).collect()
}

/// The sink of `weir run`, which writes results and dead letters to files or standard output.
#[derive(Clone)]
pub struct Outputs(Arc<Mutex<Files>>);

struct Files {
    outputs: Vec<Output>,
    dead_letters: Option<Log>,
    set_aside: SetAside,
    resume: Option<Arc<Resume>>,
    lines: Vec<u8>,
    reader_has_left: bool,
}

struct Output {
    rows: Log,
    /// The log of an output whose results can be replaced. Each line has a key, a tab and a value.
    changes: Option<Log>,
}

struct Log {
    /// The file's name in a checkpoint. `None` for standard output and temporary files, which a resumed run cannot cut
    /// back.
    name: Option<String>,
    file: Arc<File>,
}

impl Log {
    fn open(path: &Path, saved: Option<&Saved>) -> Result<Self> {
        let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let length = saved.and_then(|saved| saved.lengths.get(&name)).copied().unwrap_or(0);
        let mut file = File::options()
            .read(true)
            .write(true)
            .create(true)
            .truncate(false)
            .open(path)
            .with_context(|| format!("{} cannot be written", path.display()))?;
        ensure!(
            file.metadata()?.len() >= length,
            "{} lacks rows that the checkpoint covers; give the same `--out`, or remove the checkpoint",
            path.display()
        );
        if file.metadata()?.len() > length {
            file.set_len(length)?;
        }
        file.seek(io::SeekFrom::Start(length))?;
        Ok(Self { name: Some(name), file: Arc::new(file) })
    }

    fn unnamed(file: File) -> Self {
        Self { name: None, file: Arc::new(file) }
    }
}

impl Outputs {
    pub fn open(
        topology: &Topology,
        validation: &Validation,
        folder: Option<&Path>,
        resume: Option<Arc<Resume>>,
        saved: Option<&Saved>,
    ) -> Result<Self> {
        if let Some(folder) = folder {
            ensure!(
                topology.outputs().all(|(id, _)| id != DEAD_LETTERS),
                "the output `{DEAD_LETTERS}` would share a file with the dead letters; rename it"
            );
            fs::create_dir_all(folder).with_context(|| format!("{} cannot be made", folder.display()))?;
        }
        let in_folder =
            |id: &str| folder.map(|folder| Log::open(&folder.join(format!("{id}.jsonl")), saved)).transpose();
        let mut outputs = Vec::new();
        for (index, (id, options)) in topology.outputs().enumerate() {
            let changes = match &resume {
                _ if !validation.nodes[id].changing && options.key.is_empty() => None,
                Some(resume) => Some(Log::open(&resume.changes_of(index), saved)?),
                None => Some(Log::unnamed(tempfile::tempfile()?)),
            };
            let standard_output = || io::stdout().as_fd().try_clone_to_owned().map(|out| Log::unnamed(out.into()));
            outputs.push(Output { rows: in_folder(id)?.map_or_else(standard_output, Ok)?, changes });
        }
        let set_aside = saved.map(|saved| saved.set_aside.clone()).unwrap_or_default();
        Ok(Self(Arc::new(Mutex::new(Files {
            outputs,
            dead_letters: in_folder(DEAD_LETTERS)?,
            set_aside,
            resume,
            lines: Vec::new(),
            reader_has_left: false,
        }))))
    }

    /// Whether standard output was closed, as `head` does.
    pub fn reader_has_left(&self) -> bool {
        self.0.lock().reader_has_left
    }

    /// Writes what finally stands under each key, and gives what was set aside.
    pub fn finish(&self, memory: u64) -> Result<SetAside> {
        let files = self.0.lock();
        for output in &files.outputs {
            match output.changes.as_ref().map(|changes| write_standing(&changes.file, &output.rows.file, memory)) {
                Some(Err(error)) if error.kind() != io::ErrorKind::BrokenPipe => return Err(error.into()),
                _ => {}
            }
        }
        Ok(files.set_aside.clone())
    }
}

/// Writes each key's last value, unless that is a delete, and every row without a key.
/// The keys are split into as many passes as `memory` needs.
fn write_standing(changes: &File, rows: &File, memory: u64) -> io::Result<()> {
    // The shortest lines take several times their bytes in a map.
    let passes = u128::from(3 * changes.metadata()?.len() / memory + 1);
    let (mut stands, mut rows) = (Vec::new(), BufWriter::with_capacity(BUFFER_BYTES, rows));
    for pass in 0..passes {
        let mut last = foldhash::HashMap::default();
        each_change(changes, |number, key, _| {
            stands.resize(stands.len().max(number + 1), false);
            let digest = xxh3_128(key);
            if key.is_empty() {
                stands[number] = true;
            } else if digest % passes == pass {
                last.insert(digest.to_le_bytes(), number);
            }
            Ok(())
        })?;
        last.into_values().for_each(|number| stands[number] = true);
    }
    each_change(
        changes,
        |number, _, value| if stands[number] && value != b"\n" { rows.write_all(value) } else { Ok(()) },
    )?;
    rows.flush()
}

/// Visits the number, the key and the value of each line. The value has its line end.
fn each_change(mut changes: &File, mut visit: impl FnMut(usize, &[u8], &[u8]) -> io::Result<()>) -> io::Result<()> {
    changes.rewind()?;
    let mut numbers = 0..;
    BufReader::with_capacity(BUFFER_BYTES, changes).for_byte_record_with_terminator(b'\n', |line| {
        let Some((tab, number)) = memchr::memchr(b'\t', line).zip(numbers.next()) else { return Ok(false) };
        visit(number, &line[..tab], &line[tab + 1..]).map(|()| true)
    })
}

impl Files {
    fn append_lines(&mut self, mut file: &File) -> Result<(), Fault> {
        let written = file.write_all(&self.lines);
        self.lines.clear();
        self.reader_has_left = written.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::BrokenPipe);
        written.map_err(|cause| Fault::permanent(cause).context(message!("results-not-written")))
    }
}

impl Sink for Outputs {
    fn write(&mut self, output: usize, messages: Messages) -> Result<(), Fault> {
        let files = &mut *self.0.lock();
        let Output { rows, changes } = &files.outputs[output];
        for message in messages.iter() {
            if changes.is_some() {
                // A tab ends the key in this log, so the key's own are dropped. In JSON they are only ever whitespace.
                let key = message.key.unwrap_or_default();
                key.split(|byte| *byte == b'\t').for_each(|part| files.lines.extend_from_slice(part));
                files.lines.push(b'\t');
            }
            files.lines.extend_from_slice(message.value.unwrap_or_default());
            files.lines.push(b'\n');
        }
        let file = changes.as_ref().unwrap_or(rows).file.clone();
        files.append_lines(&file)
    }

    fn set_aside(&mut self, letters: Vec<DeadLetter>) -> Result<(), Fault> {
        let files = &mut *self.0.lock();
        letters.iter().for_each(|letter| files.set_aside.add(letter));
        let Some(file) = files.dead_letters.as_ref().map(|log| log.file.clone()) else { return Ok(()) };
        for letter in &letters {
            serde_json::to_writer(&mut files.lines, letter).map_err(Fault::permanent)?;
            files.lines.push(b'\n');
        }
        files.append_lines(&file)
    }

    fn is_full(&self) -> bool {
        false
    }

    fn seal(&mut self) -> Result<Box<dyn Commit>, Fault> {
        let files = self.0.lock();
        let logs = files
            .outputs
            .iter()
            .flat_map(|output| [Some(&output.rows), output.changes.as_ref()])
            .chain([files.dead_letters.as_ref()])
            .flatten();
        let (mut lengths, mut written) = (BTreeMap::new(), Vec::new());
        for (name, file) in logs.filter_map(|log| Some((log.name.clone()?, log.file.clone()))) {
            lengths.insert(name, file.metadata().map_err(Fault::permanent)?.len());
            written.push(file);
        }
        Ok(Box::new(Lengths { resume: files.resume.clone(), lengths, written, set_aside: files.set_aside.clone() }))
    }
}

struct Lengths {
    resume: Option<Arc<Resume>>,
    lengths: BTreeMap<String, u64>,
    written: Vec<Arc<File>>,
    set_aside: SetAside,
}

impl Commit for Lengths {
    fn commit(&mut self, checkpoint: &Checkpoint) -> Result<(), Fault> {
        // The last checkpoint of a finished run is not saved, since no run resumes from it.
        let Some(resume) = self.resume.as_ref().filter(|_| !checkpoint.drained) else { return Ok(()) };
        self.written.iter().try_for_each(|file| file.sync_data()).map_err(Fault::permanent)?;
        resume.save(&Saved {
            checkpoint: checkpoint.clone(),
            lengths: self.lengths.clone(),
            set_aside: self.set_aside.clone(),
        })
    }
}
