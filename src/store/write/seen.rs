//! Drops the denials that were counted before, and remembers the rest.

use foldhash::HashSet;
use sqlx::PgConnection;

use super::clusters::Clusters;
use super::{Commit, Fresh};
use crate::store::Result;
use crate::store::types::each;
use crate::time::Time;

pub async fn keep_fresh<'a>(
    db: &mut PgConnection,
    commit: &'a Commit,
    clusters: &Clusters,
    now: Time,
) -> Result<Vec<Fresh<'a>>> {
    let mut fresh = Vec::new();
    for (batch, (_, read)) in commit.batches.iter().enumerate() {
        for (name, news) in &read.clusters {
            let cluster = clusters.id(name)?;
            fresh.extend(news.denials.iter().map(|entry| Fresh { cluster, batch, entry }));
        }
    }
    if fresh.is_empty() {
        return Ok(fresh);
    }
    let bucket = |denial: &Fresh<'_>| (denial.entry.key.slot, denial.cluster);
    fresh.sort_by_cached_key(bucket);
    let buckets: Vec<_> = fresh.chunk_by(|a, b| bucket(a) == bucket(b)).map(|same| bucket(&same[0])).collect();

    let stored: Vec<Vec<u8>> = sqlx::query_scalar(
        "SELECT hashes FROM unnest($1::bigint[], $2::int[]) AS wanted (slot, cluster),
         LATERAL (SELECT hashes FROM seen WHERE slot = wanted.slot AND cluster = wanted.cluster OFFSET 0) AS stored",
    )
    .bind(each(&buckets, |(slot, _)| *slot))
    .bind(each(&buckets, |(_, cluster)| *cluster))
    .fetch_all(&mut *db)
    .await?;
    // A hash covers the cluster and the time too, so those of all buckets can share one set.
    let mut unseen: HashSet<u64> = fresh.iter().map(|denial| denial.entry.key.hash).collect();
    for hash in stored.iter().flat_map(|packed| packed.as_chunks::<8>().0) {
        unseen.remove(&u64::from_be_bytes(*hash));
    }
    fresh.retain(|denial| unseen.remove(&denial.entry.key.hash));

    let rows: Vec<_> = fresh.chunk_by(|a, b| bucket(a) == bucket(b)).collect();
    sqlx::query("INSERT INTO seen SELECT *, $4 FROM unnest($1::bigint[], $2::int[], $3::bytea[])")
        .bind(each(&rows, |same| same[0].entry.key.slot))
        .bind(each(&rows, |same| same[0].cluster))
        .bind(each(&rows, |same| {
            same.iter().flat_map(|denial| denial.entry.key.hash.to_be_bytes()).collect::<Vec<u8>>()
        }))
        .bind(now)
        .execute(db)
        .await?;
    Ok(fresh)
}
