//! Rows that were set aside. Counts are exact; of the bodies only the newest are kept, for each reason
//! apart, so that a flood of late rows does not wash away the one bad record.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sqlx::{FromRow, Row, postgres::PgRow};
use weir_model::{
    dead_letter::{DeadLetter, Reason},
    message::message,
    time::Millis,
};

use crate::{
    Error, Result, Store, Tx,
    messages::{self, MessageColumns},
    storable,
};

/// The bodies kept for each owner and reason.
pub const MAX_BODIES: usize = 10_000;
/// A longer record or message is cut.
pub const MAX_BODY_BYTES: usize = 64 << 10;
pub const MAX_PAGE: u32 = 1000;
const MAX_SEARCH: usize = 200;

/// Dead letters on their way to a commit.
#[derive(Debug, Default)]
pub struct PendingDeadLetters {
    counts: BTreeMap<(String, Reason), i64>,
    bodies: BTreeMap<Reason, VecDeque<DeadLetter>>,
    size: usize,
}

fn text_bytes(letter: &DeadLetter) -> usize {
    letter.record.len() + letter.message.size()
}

impl PendingDeadLetters {
    pub fn extend(&mut self, letters: impl IntoIterator<Item = DeadLetter>) {
        for mut letter in letters {
            letter.record.truncate(letter.record.floor_char_boundary(MAX_BODY_BYTES));
            letter.record.shrink_to(MAX_BODY_BYTES);
            letter.message = messages::cut(letter.message, MAX_BODY_BYTES);
            *self.counts.entry((letter.node.clone(), letter.reason)).or_default() += 1;
            self.keep(letter);
        }
    }

    fn keep(&mut self, letter: DeadLetter) {
        let bodies = self.bodies.entry(letter.reason).or_default();
        if bodies.len() == MAX_BODIES {
            self.size -= bodies.pop_front().as_ref().map_or(0, text_bytes);
        }
        self.size += text_bytes(&letter);
        bodies.push_back(letter);
    }

    /// Moves out the bodies of the reasons that `is_taken` picks, given how many each has. The counts stay.
    pub fn take_bodies(&mut self, mut is_taken: impl FnMut(Reason, usize) -> bool) -> Self {
        let bodies: BTreeMap<_, _> = self.bodies.extract_if(.., |reason, it| is_taken(*reason, it.len())).collect();
        let size = bodies.values().flatten().map(text_bytes).sum();
        self.size -= size;
        Self { counts: BTreeMap::new(), bodies, size }
    }

    /// Adds the counts and the bodies of later letters.
    pub fn append(&mut self, later: Self) {
        later.counts.into_iter().for_each(|(kind, count)| *self.counts.entry(kind).or_default() += count);
        later.bodies.into_values().flatten().for_each(|letter| self.keep(letter));
    }

    pub fn is_empty(&self) -> bool {
        self.counts.is_empty()
    }

    /// The bytes of text that it holds.
    pub fn size(&self) -> usize {
        self.size
    }
}

/// A dead letter, with its id and when it was stored.
#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct StoredDeadLetter {
    pub id: i64,
    pub at: Millis,
    #[serde(flatten)]
    pub letter: DeadLetter,
}

/// How many rows one node has set aside for one reason.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, JsonSchema)]
pub struct DeadLetterCount {
    pub node: String,
    pub reason: Reason,
    pub count: i64,
}

/// Which dead letters to list.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
pub struct DeadLetterFilter {
    pub reason: Option<Reason>,
    pub node: Option<String>,
    /// Text that the record or the message contains, in any letter case. Its first 200 characters count.
    pub search: Option<String>,
    /// Only letters with a lower id, for the next page.
    pub before: Option<i64>,
    /// Default: 100. At most 1000.
    pub limit: Option<u32>,
}

impl DeadLetterFilter {
    /// The search text as a regular expression for `~*`. It spells out both cases of each character, since in some
    /// databases `~*` folds only ASCII.
    pub(crate) fn pattern(&self) -> Option<String> {
        let search = storable(self.search.as_deref()?);
        let signs = search.chars().filter(|sign| !['`', '\\'].contains(sign)).take(MAX_SEARCH).map(|sign| {
            let cases: BTreeSet<char> = sign.to_lowercase().take(1).chain(sign.to_uppercase().take(1)).collect();
            format!("(?:{})", Vec::from_iter(cases.into_iter().map(spellings)).join("|"))
        });
        // Backticks and backslashes may come between the characters: a page hides the former, and JSON adds the latter.
        Some(Vec::from_iter(signs).join(r"[`\\]*"))
    }
}

/// A pattern that matches a character as itself, as a JSON escape, or as the octal bytes that Postgres prints.
fn spellings(sign: char) -> String {
    let escaped: String = sign.encode_utf16(&mut [0; 2]).iter().map(|unit| format!(r"\\+u{unit:04x}")).collect();
    let bytes: String = sign.to_string().bytes().map(|byte| format!(r"\\{byte:03o}")).collect();
    format!(r"\U{:08x}|{escaped}|{bytes}", u32::from(sign))
}

pub async fn add(tx: &mut Tx, owner: &str, letters: &PendingDeadLetters) -> Result<()> {
    for ((node, reason), count) in &letters.counts {
        sqlx::query(
            "insert into dead_letter_counts as c values ($1, $2, $3, $4)
             on conflict (owner, node, reason) do update set count = c.count + $4",
        )
        .bind(owner)
        .bind(node)
        .bind(reason.name())
        .bind(count)
        .execute(&mut **tx)
        .await?;
    }
    for (reason, bodies) in &letters.bodies {
        let texts = |part: fn(&DeadLetter) -> &str| -> Vec<String> {
            bodies.iter().map(|letter| storable(part(letter)).into_owned()).collect()
        };
        let (worded, coded): (Vec<_>, Vec<_>) = bodies.iter().map(|letter| messages::columns(&letter.message)).unzip();
        sqlx::query(
            "with evicted as (
               delete from dead_letters where owner = $1 and reason = $2 and id <=
                 (select id from dead_letters where owner = $1 and reason = $2 order by id desc offset $8 limit 1))
             insert into dead_letters (owner, reason, at, node, message, partition, \"offset\", record, message_coded)
             select $1, $2, (select now_ms()), *
             from unnest($3::text[], $4::text[], $5::int[], $6::bigint[], $7::text[], $9::jsonb[])",
        )
        .bind(owner)
        .bind(reason.name())
        .bind(texts(|letter| &letter.node))
        .bind(worded)
        .bind(bodies.iter().map(|letter| letter.partition.map(u32::cast_signed)).collect::<Vec<_>>())
        .bind(bodies.iter().map(|letter| letter.offset).collect::<Vec<_>>())
        .bind(texts(|letter| &letter.record))
        .bind((MAX_BODIES - bodies.len()) as i64)
        .bind(coded)
        .execute(&mut **tx)
        .await?;
    }
    Ok(())
}

/// Takes letters that have been dealt with off the list and out of the counts.
pub async fn remove(tx: &mut Tx, owner: &str, ids: &[i64]) -> Result<()> {
    sqlx::query(
        "with removed as (delete from dead_letters where owner = $1 and id = any($2) returning node, reason)
         update dead_letter_counts c set count = c.count - r.count
         from (select node, reason, count(*) from removed group by 1, 2) r
         where owner = $1 and (c.node, c.reason) = (r.node, r.reason)",
    )
    .bind(owner)
    .bind(ids)
    .execute(&mut **tx)
    .await?;
    Ok(())
}

/// Deletes all of an owner's letters and counts.
pub async fn forget(tx: &mut Tx, owner: &str) -> Result<()> {
    sqlx::query(
        "with counts as (delete from dead_letter_counts where owner = $1) delete from dead_letters where owner = $1",
    )
    .bind(owner)
    .execute(&mut **tx)
    .await?;
    Ok(())
}

fn reason(row: &PgRow) -> Result<Reason> {
    let name: &str = row.try_get("reason")?;
    let known = Reason::ALL.into_iter().find(|reason| reason.name() == name);
    known.ok_or_else(|| Error::Damaged(message!("letter-reason-unknown", name)))
}

impl Store {
    /// Newest first.
    pub async fn dead_letters(&self, owner: &str, filter: &DeadLetterFilter) -> Result<Vec<StoredDeadLetter>> {
        let rows = sqlx::query(
            "select * from dead_letters
             where owner = $1 and ($2::text is null or reason = $2) and ($3::text is null or node = $3)
               and ($4::text is null or record ~* $4 or message ~* $4) and ($5::bigint is null or id < $5)
             order by id desc limit $6",
        )
        .bind(owner)
        .bind(filter.reason.map(Reason::name))
        .bind(filter.node.as_deref().filter(|node| !node.is_empty()))
        .bind(filter.pattern())
        .bind(filter.before)
        .bind(i64::from(filter.limit.unwrap_or(100).min(MAX_PAGE)))
        .fetch_all(&self.pool)
        .await?;
        let read = |row: &PgRow| {
            let letter = DeadLetter {
                reason: reason(row)?,
                node: row.try_get("node")?,
                message: MessageColumns::from_row(row)?.into(),
                partition: row.try_get::<Option<i32>, _>("partition")?.map(i32::cast_unsigned),
                offset: row.try_get("offset")?,
                record: row.try_get("record")?,
            };
            Ok(StoredDeadLetter { id: row.try_get("id")?, at: row.try_get("at")?, letter })
        };
        rows.iter().map(read).collect()
    }

    /// How many still have their bodies.
    pub async fn kept_dead_letters(&self, owner: &str) -> Result<i64> {
        let sql = "select count(*) from dead_letters where owner = $1";
        Ok(sqlx::query_scalar(sql).bind(owner).fetch_one(&self.pool).await?)
    }

    pub async fn dead_letter_counts(&self, owner: &str) -> Result<Vec<DeadLetterCount>> {
        let sql = "select * from dead_letter_counts where owner = $1 and count > 0 order by node, reason";
        let rows = sqlx::query(sql).bind(owner).fetch_all(&self.pool).await?;
        rows.iter()
            .map(|row| {
                Ok(DeadLetterCount { node: row.try_get("node")?, reason: reason(row)?, count: row.try_get("count")? })
            })
            .collect()
    }
}
