//! `latest_by`, for every kind of store: Weir remembers the highest version that it has written for each key.
//! It notes a version before writing it, so that after a crash a lower one still cannot get past.

use indexmap::IndexMap;

use super::held::HeldMapping;
use crate::{Result, delivery::rows::Converted};

/// Drops each row whose key has already had a higher version, and records the new highest versions.
pub(super) async fn drop_outdated(held: &HeldMapping, rows: &mut Vec<Converted>) -> Result<()> {
    let mut highest = IndexMap::<Vec<u8>, i64>::new();
    for (row, version) in rows.iter().filter_map(|it| it.row.as_ref().ok().zip(it.version)) {
        highest.entry(row.key.clone()).and_modify(|known| *known = version.max(*known)).or_insert(version);
    }
    let (keys, versions): (Vec<&[u8]>, Vec<i64>) =
        highest.iter().map(|(key, version)| (key.as_slice(), version)).unzip();
    let mut written = held.delivery.store.raise_versions(&held.round, &keys, &versions).await?;
    rows.retain(|it| {
        let Some(index) =
            it.row.as_ref().ok().filter(|_| it.version.is_some()).and_then(|row| highest.get_index_of(&row.key))
        else {
            return true;
        };
        let stands = written[index] <= it.version;
        if stands {
            // Once the result that stood is deleted, any other may take its row.
            written[index] = it.version.filter(|_| it.row.as_ref().is_ok_and(|row| !row.delete));
        }
        stands
    });
    // After a delete, a key may end the batch below the version recorded above. Its record is then replaced with the
    // version of the row that stands, if any.
    let lowered = || keys.iter().zip(&versions).zip(&written).filter(|((_, noted), stands)| **stands < Some(**noted));
    if lowered().next().is_some() {
        let store = &held.delivery.store;
        store.forget_versions(&held.round, &Vec::from_iter(lowered().map(|((key, _), _)| *key))).await?;
        let (keys, versions): (Vec<&[u8]>, Vec<i64>) =
            lowered().filter_map(|((key, _), stands)| Some((*key, (*stands)?))).unzip();
        store.raise_versions(&held.round, &keys, &versions).await?;
    }
    Ok(())
}
