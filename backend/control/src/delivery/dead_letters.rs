//! The records that a mapping has set aside, and their retry.

use weir_model::{
    dead_letter::{DeadLetter, Reason},
    message::message,
};
use weir_store::{
    dead_letters::{MAX_BODY_BYTES, MAX_PAGE},
    delivery::RefusedRecord,
};

use super::{Delivery, mappings::wait_until};
use crate::{
    Caller, DeadLetterCount, DeadLetterFilter, Result, Role, StoredDeadLetter,
    dead_letters::{DeadLetters, Retried},
};

fn letter(mapping: &str, refused: RefusedRecord) -> StoredDeadLetter {
    let RefusedRecord { id, at, partition, offset, mut message, key, value, superseded, .. } = refused;
    if value.is_none() {
        message = message!("letter-deletes-key", message);
    }
    if superseded {
        message = message!("letter-superseded", message);
    }
    let record = String::from_utf8_lossy(&value.or(key).unwrap_or_default()).into_owned();
    let (partition, offset) = (Some(partition.cast_unsigned()), Some(offset));
    StoredDeadLetter {
        id,
        at,
        letter: DeadLetter { reason: Reason::Refused, node: mapping.to_owned(), message, partition, offset, record },
    }
}

impl Delivery {
    /// Newest first.
    pub async fn dead_letters(&self, caller: &Caller, name: &str, filter: DeadLetterFilter) -> Result<DeadLetters> {
        self.catalog.mapping_for(caller, Role::Viewer, name).await?;
        let count = self.store.positions(name).await?.iter().map(|position| position.refused).sum();
        let counts = Vec::from_iter((count > 0).then(|| DeadLetterCount {
            node: name.to_owned(),
            reason: Reason::Refused,
            count,
        }));
        let wanted =
            filter.reason.is_none_or(|it| it == Reason::Refused) && filter.node.as_deref().is_none_or(|it| it == name);
        let limit = if wanted { filter.limit.unwrap_or(100).min(MAX_PAGE) } else { 0 };
        let refused = self.store.refused_records(name, &filter, limit, MAX_BODY_BYTES).await?;
        let kept = self.store.count_refused(name).await?.0;
        Ok(DeadLetters {
            counts,
            kept,
            dead_letters: refused.into_iter().map(|refused| letter(name, refused)).collect(),
        })
    }

    /// Has the mapping, as it is now, deliver them again. One that is refused again stays.
    pub async fn retry_dead_letters(&self, caller: &Caller, name: &str) -> Result<Retried> {
        let saved = self.catalog.mapping_for(caller, Role::Editor, name).await?;
        let retried = self.store.request_retries(name).await?;
        self.audit.record(caller, "mapping.retry", Some(&saved.mapping.project), name, &retried.to_string()).await;
        wait_until(|| async { Ok(saved.paused || self.store.count_refused(name).await?.1 == 0) }).await?;
        Ok(Retried { retried, remaining: self.store.count_refused(name).await?.0 })
    }
}
