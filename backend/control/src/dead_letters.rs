//! Dead letters as users read them, whether a topology or a mapping has set them aside.

use futures::{Stream, TryStreamExt, stream};
use schemars::JsonSchema;
use serde::Serialize;
use weir_store::{Store, dead_letters::MAX_PAGE, topologies::owner};

use crate::{DeadLetterCount, DeadLetterFilter, Error, Result, StoredDeadLetter};

/// One page of dead letters, with the totals.
#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct DeadLetters {
    /// By node and reason, how many were ever set aside, whatever the filter.
    pub counts: Vec<DeadLetterCount>,
    /// How many of those can be listed. Of a flood only the newest are kept.
    pub kept: i64,
    /// Newest first.
    pub dead_letters: Vec<StoredDeadLetter>,
}

impl DeadLetters {
    pub(crate) async fn read(store: &Store, name: &str, filter: DeadLetterFilter) -> Result<Self> {
        let dead_letters = store.dead_letters(&owner(name), &filter).await?;
        let kept = store.kept_dead_letters(&owner(name)).await?;
        Ok(Self { kept, counts: store.dead_letter_counts(&owner(name)).await?, dead_letters })
    }

    pub fn total(&self) -> i64 {
        self.counts.iter().map(|it| it.count).sum()
    }

    /// The dead letters of this page, and then all older ones that pass its filter. `read` gives one page of those.
    pub fn and_older<Page: Future<Output = Result<Self>>>(
        self,
        filter: DeadLetterFilter,
        read: impl Fn(DeadLetterFilter) -> Page,
    ) -> impl Stream<Item = Result<StoredDeadLetter>> {
        let pages = stream::try_unfold(self.dead_letters, move |page| {
            let next = page.last().map(|last| DeadLetterFilter {
                before: Some(last.id),
                limit: Some(MAX_PAGE),
                ..filter.clone()
            });
            let next = next.map(&read);
            async move {
                let Some(next) = next else { return Ok::<_, Error>(None) };
                Ok(Some((stream::iter(page.into_iter().map(Ok)), next.await?.dead_letters)))
            }
        });
        pages.try_flatten()
    }
}

/// The result of retrying dead letters.
#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct Retried {
    /// The dead letters that were taken up.
    pub retried: u64,
    /// Those that are left: refused again, or still waiting for the mapping.
    pub remaining: i64,
}
