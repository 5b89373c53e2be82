//! For tests that need the insides: a store on a real PostgreSQL, with a clock that they set.

#[path = "../../tests/it/harness/events.rs"]
pub mod events;
#[path = "../../tests/it/harness/postgres.rs"]
mod postgres;

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use crate::batch::Batch;
use crate::cluster::NameSource;
use crate::decode::{Context, Decoder, Place, Rules};
use crate::input::InputName;
use crate::store::write::Commit;
use crate::store::{Store, local};
use crate::thresholds::Thresholds;
use crate::time::{Clock, Time};

pub struct Bench {
    pub store: Store,
    now: Arc<AtomicI64>,
}

/// The time that many seconds after the tests' start.
pub fn at(second: i64) -> Time {
    events::time(second).into()
}

pub fn decode(rules: Arc<Rules>, now: Time, events: &[(&str, &str)]) -> Batch {
    let mut decoder = Decoder::new(rules, now);
    for (cluster, json) in events {
        decoder.message(
            json.as_bytes(),
            Context::new(Place::File { path: "test", line: 1 }).named(Some(cluster), NameSource::Caller),
        );
    }
    decoder.finish()
}

impl Bench {
    pub async fn new() -> Bench {
        Bench::with(Rules::default()).await
    }

    pub async fn with(rules: Rules) -> Bench {
        let now = Arc::new(AtomicI64::new(0));
        let second = now.clone();
        let clock = Clock::new(move || at(second.load(Ordering::SeqCst)));
        let store = Store::open(&postgres::new_schema().await.into(), rules.into(), Thresholds::default(), clock)
            .await
            .unwrap();
        Bench { store, now }
    }

    pub fn set_clock(&self, second: i64) {
        self.now.store(second, Ordering::SeqCst);
    }

    /// Commits events, each with its cluster, as one batch.
    pub async fn commit(&self, events: &[(&str, &str)]) -> u64 {
        let batch = decode(self.store.rules.clone(), self.store.now(), events);
        assert_eq!(batch.rejected, []);
        self.store.commit(&Commit::of(InputName::http(), batch)).await.unwrap()
    }
}
