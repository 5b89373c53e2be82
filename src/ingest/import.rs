//! From files into the database.

use std::sync::Mutex;

use anyhow::Result;
use tokio::runtime::Handle;

use super::files::{Job, Report};
use super::{MOST_DENIALS, locked};
use crate::batch::Batch;
use crate::input::InputName;
use crate::store::Store;
use crate::store::write::Commit;

/// Gathers small batches into large commits. It blocks, so it is for threads outside the runtime.
pub struct Importer<'a> {
    store: &'a Store,
    runtime: &'a Handle,
    /// What is not committed yet, and how many denials were new so far.
    state: Mutex<(Batch, u64)>,
}

impl<'a> Importer<'a> {
    pub fn new(store: &'a Store, runtime: &'a Handle) -> Importer<'a> {
        Importer { store, runtime, state: Mutex::default() }
    }

    pub fn files(self, job: &Job<'_>) -> Result<(Report, u64)> {
        let report = job.run(&|batch| self.add(batch))?;
        Ok((report, self.finish()?))
    }

    pub fn add(&self, batch: Batch) -> Result<()> {
        let mut state = locked(&self.state);
        state.0.merge(batch);
        if state.0.read.denials >= MOST_DENIALS { self.commit(&mut state) } else { Ok(()) }
    }

    /// Says how many denials were new.
    pub fn finish(self) -> Result<u64> {
        let mut state = locked(&self.state);
        self.commit(&mut state)?;
        Ok(state.1)
    }

    fn commit(&self, (batch, added): &mut (Batch, u64)) -> Result<()> {
        *added += self.runtime.block_on(self.store.commit(&Commit::of(InputName::import(), std::mem::take(batch))))?;
        Ok(())
    }
}
