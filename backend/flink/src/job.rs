//! The one job that a record names: what Flink says of it, and how it is brought to an end.
//! Only an answer of Flink's ends a job here. Silence never does.

use std::{
    thread::sleep,
    time::{Duration, Instant},
};

use weir_model::{
    engine::Stop,
    fault::Fault,
    message::message,
    time::{Millis, now},
};

use crate::{
    record::Record,
    rest::{JobManager, Savepoint, Snapshot, State},
};

pub const POLL: Duration = Duration::from_millis(200);
/// How long the gateway may take to plan a job and hand it over. One that reads an access log takes a minute.
pub const SUBMIT_PATIENCE: Duration = Duration::from_secs(300);
/// How long a savepoint may take. After that the job is cancelled, and its last checkpoint stands.
const SAVEPOINT_PATIENCE: Duration = Duration::from_secs(45);
const CANCEL_PATIENCE: Duration = Duration::from_secs(30);
/// How long to wait before asking for an ended job's checkpoints. The job manager's list may be three seconds old.
const STALE_LISTS: Duration = Duration::from_secs(4);

/// A job's stored record, with the job manager to ask about it.
pub struct FlinkJob {
    pub manager: JobManager,
    pub record: Record,
}

impl FlinkJob {
    /// `None` if the cluster does not know the job.
    pub fn state(&mut self) -> Result<Option<State>, Fault> {
        let Some(job) = &mut self.record.job else { return Ok(None) };
        let state = self.manager.state(&job.id)?;
        job.pending_since.take_if(|_| state.is_some());
        Ok(state)
    }

    /// Records a snapshot as where the next job resumes. Gives whether it differs from the last one.
    pub fn note(&mut self, snapshot: &Snapshot) -> bool {
        let checkpoint = &mut self.record.checkpoint;
        (checkpoint.written_bytes, checkpoint.total_bytes) = (snapshot.checkpointed_size, snapshot.state_size);
        self.record.resume_from.replace(snapshot.external_path.clone()).as_ref() != Some(&snapshot.external_path)
    }

    /// Ends the job, waits until it has, and records where the next job resumes. Gives whether that is a savepoint,
    /// which covers all that the job did.
    pub fn halt(&mut self, how: Stop, cut_off: &dyn Fn() -> bool) -> Result<bool, Fault> {
        let Some(id) = self.record.job.as_ref().map(|job| job.id.clone()) else { return Ok(false) };
        let mut savepoint = None;
        if self.state()? == Some(State::Running) {
            savepoint = self.savepoint(&id, how, cut_off)?;
        }
        let mut started = Instant::now();
        let known = loop {
            match self.state()? {
                None => break false,
                Some(state) if state.has_ended() => break true,
                Some(_) if cut_off() || started.elapsed() > CANCEL_PATIENCE => {
                    return Err(Fault::Transient(message!("flink-job-not-ended")));
                }
                // After a savepoint it ends by itself, once Kafka has its last results.
                Some(_) if savepoint.is_some() && started.elapsed() < CANCEL_PATIENCE / 2 => {}
                Some(State::Cancelling) => {}
                Some(_) => {
                    self.manager.cancel(&id)?;
                    started = Instant::now();
                }
            }
            sleep(POLL);
        };
        let pending_since = self.record.job.as_ref().and_then(|job| job.pending_since);
        if pending_since.is_some_and(|since| now() - since < SUBMIT_PATIENCE.as_millis() as Millis) {
            return Err(Fault::Transient(message!("flink-still-submitting")));
        }
        let saved = savepoint.is_some();
        if saved {
            self.record.resume_from = savepoint;
        } else if known {
            sleep(STALE_LISTS);
            self.manager.checkpoints(&id)?.newest().map(|snapshot| self.note(snapshot));
        }
        self.record.job = None;
        Ok(saved)
    }

    /// Asks the job to stop with a savepoint, and gives where that is. `None` if Flink could not take one.
    fn savepoint(&self, id: &str, how: Stop, cut_off: &dyn Fn() -> bool) -> Result<Option<String>, Fault> {
        let (started, mut answer) = (Instant::now(), self.manager.stop(id, how == Stop::Drain)?);
        while answer == Savepoint::Pending && started.elapsed() < SAVEPOINT_PATIENCE {
            if cut_off() {
                return Err(Fault::Transient(message!("flink-savepoint-unfinished")));
            }
            sleep(POLL);
            answer = self.manager.savepoint(id)?;
        }
        Ok(if let Savepoint::At(path) = answer { Some(path) } else { None })
    }
}
