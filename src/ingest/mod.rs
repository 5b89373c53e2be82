//! Brings bytes to the decoder, and batches to where they are counted.

pub mod files;
pub mod import;
pub mod kafka;
pub mod scan;

use std::sync::{Mutex, MutexGuard, PoisonError};

/// A commit starts once it has this many denials, which bounds memory.
const MOST_DENIALS: u64 = 50_000;

pub fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
