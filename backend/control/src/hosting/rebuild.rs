//! Which windows a run from fresh state may report. It has not read all the rows of those that begin
//! before its input does. If an earlier run got that far, it may have reported them whole, and they must
//! not be overwritten with a part.

use std::{
    task::Waker,
    time::{Duration, Instant},
};

use weir_model::{
    engine::{Job, Read, Scope, Start, Stream},
    fault::Fault,
    time::Millis,
};

use crate::{Control, Result, blocking};

const READ_DEADLINE: Duration = Duration::from_secs(10);
const READ_POLL: Duration = Duration::from_millis(5);

impl Control {
    /// `reached` is the highest watermark of any earlier run.
    pub(super) fn rebuild_scope(
        &self,
        job: &Job,
        reached: Option<Millis>,
    ) -> impl Future<Output = Result<Scope>> + use<'_> {
        let project = job.topology.settings.project.clone();
        let sources = job.topology.sources().filter(|_| reached.is_some());
        let sources: Vec<_> = sources.map(|(id, source)| (job.inputs[id].start, source.clone())).collect();
        async move {
            let mut whole_from = None;
            for (start, source) in sources {
                whole_from = whole_from.max(match (start, &source.stream) {
                    (Start::Time(time), _) => Some(time),
                    (Start::Earliest, Some(name)) => {
                        let stream = self.input_stream(&project, source.connection.as_deref(), name).await?;
                        blocking(move || retained_from(&*stream)).await??
                    }
                    _ => None,
                });
            }
            Ok(whole_from.filter(|time| reached >= Some(*time)).map_or(Scope::Live, Scope::From))
        }
    }
}

/// The arrival from which no partition has lost a record to retention, if any has lost one.
fn retained_from(stream: &dyn Stream) -> Result<Option<Millis>, Fault> {
    let mut from = None;
    for partition in 0..stream.partitions() {
        let (mut reader, began) = (stream.open(partition, Start::Earliest, Waker::noop().clone())?, Instant::now());
        while reader.position() > 0 {
            match reader.read(1)? {
                Read::Pending if began.elapsed() > READ_DEADLINE => {
                    return Err(Fault::transient("the input does not answer"));
                }
                Read::Pending => std::thread::sleep(READ_POLL),
                Read::Records(chunk) => {
                    from = from.max(chunk.records.first().map(|record| record.arrival));
                    break;
                }
                Read::CaughtUp | Read::End => break,
            }
        }
    }
    Ok(from)
}
