//! The one transaction that adds a batch.
//!
//! It locks the batch's clusters first, in order. From then on it alone reads and writes what
//! belongs to them, so merging can be done here in Rust. The rows that all clusters share come last.

mod clusters;
mod days;
mod pairs;
mod patterns;
mod seen;
#[cfg(test)]
mod tests;
mod versions;

use std::collections::BTreeMap;

use sqlx::PgConnection;

use super::offsets::{self, Advance};
use super::{Result, Store, begin, inputs};
use crate::batch::tally::Tally;
use crate::batch::{Batch, Entry};
use crate::id::Id;
use crate::input::InputName;
use crate::metrics::PROCESS;

pub(super) use versions::derive as derive_stints;

/// A cluster's row id, and a pattern.
type PairKey = (i32, Id);

#[derive(Default)]
pub struct Commit {
    pub batches: Vec<(InputName, Batch)>,
    pub advances: Vec<Advance>,
}

impl Commit {
    pub fn of(input: InputName, batch: Batch) -> Commit {
        Commit { batches: vec![(input, batch)], advances: Vec::new() }
    }
}

/// A denial that is in this commit for the first time.
pub(super) struct Fresh<'a> {
    cluster: i32,
    batch: usize,
    entry: &'a Entry,
}

impl Store {
    /// Stores all of `commit` or none of it, and says how many denials were new.
    pub async fn commit(&self, commit: &Commit) -> Result<u64> {
        const DEADLOCK: &str = "40P01";
        for _ in 0..3 {
            match self.try_commit(commit).await {
                Err(error) if error.code().as_deref() == Some(DEADLOCK) => tracing::debug!("retrying after a deadlock"),
                outcome => return outcome,
            }
        }
        self.try_commit(commit).await
    }

    async fn try_commit(&self, commit: &Commit) -> Result<u64> {
        let began = std::time::Instant::now();
        let outcome = self
            .run(async |connection| {
                let mut transaction = begin(connection).await?;
                let added = self.add(&mut transaction, commit).await?;
                transaction.commit().await?;
                Ok(added)
            })
            .await;
        PROCESS.commit_duration.observe(began.elapsed().as_secs_f64());
        PROCESS.commit_failures.inc_by(outcome.is_err().into());
        outcome
    }

    async fn add(&self, db: &mut PgConnection, commit: &Commit) -> Result<u64> {
        let now = self.now();
        offsets::advance(db, &commit.advances).await?;
        let mut clusters = clusters::lock(db, commit, &self.rules.limits, now).await?;
        let fresh = seen::keep_fresh(db, commit, &clusters, now).await?;
        clusters.note_restarts(db, &fresh, &self.thresholds, now).await?;

        let moved = patterns::admit(db, &fresh, &self.rules, now).await?;
        let mut tallies = BTreeMap::<PairKey, Tally>::new();
        let mut added = vec![0; commit.batches.len()];
        for Fresh { cluster, batch, entry } in &fresh {
            let pattern = *moved.get(&entry.refusal.pattern).unwrap_or(&entry.refusal.pattern);
            let tally = tallies.entry((*cluster, pattern)).or_insert_with(|| Tally::starting_with(entry));
            tally.add(&[entry], &self.rules.folds, &self.rules.limits);
            added[*batch] += 1;
        }

        versions::add(db, commit, &clusters, &self.rules.limits).await?;
        days::add_to_pairs(db, &tallies, &self.rules.limits, now).await?;
        days::add_to_clusters(db, &tallies).await?;
        let totals = pairs::add(db, self, &tallies, &mut clusters, now).await?;
        clusters.save(db, now).await?;
        patterns::add_totals(db, &totals).await?;
        days::add_to_patterns(db, &tallies).await?;
        inputs::add(db, &commit.batches, &added, now).await?;
        Ok(fresh.len() as u64)
    }
}
