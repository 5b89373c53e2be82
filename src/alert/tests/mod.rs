//! Timelines on a real database, with a clock that the test moves. Times are in minutes.

mod delivery;
mod patterns;
mod silence;

use super::{Alerter, Policy, gate};
use crate::store::alerts::AlertFilter;
use crate::store::page::Paging;
use crate::store::upgrades::UpgradeFilter;
use crate::testing::Bench;
use crate::testing::events::{denied, heartbeat};
use crate::time::MINUTE;

const HOUR: i64 = 60;
const DAY: i64 = 24 * HOUR;

struct World {
    bench: Bench,
    alerter: Alerter,
    minute: i64,
}

/// What the fleet sends in one minute: clusters and events.
type Script<'a> = &'a dyn Fn(i64) -> Vec<(&'static str, String)>;

/// A cluster that runs `version`, and has this denial if `is_denied`.
fn cluster(name: &'static str, minute: i64, version: &str, is_denied: bool) -> Vec<(&'static str, String)> {
    let alive = (minute % 4 == 0).then(|| heartbeat(version, minute * 60));
    alive
        .into_iter()
        .chain(is_denied.then(|| denied("shop:web", "list pods", minute * 60 + 30)))
        .map(|event| (name, event))
        .collect()
}

impl World {
    async fn new() -> World {
        let bench = Bench::new().await;
        let http = crate::http::client().unwrap();
        let alerter = Alerter {
            store: bench.store.clone(),
            policy: Policy::default(),
            public_url: "http://dash".into(),
            alertmanagers: vec![],
            webhooks: vec![],
            signing_key: None,
            http,
        };
        World { bench, alerter, minute: 0 }
    }

    /// Plays the script up to `end`, evaluating after each `step`.
    async fn play(&mut self, end: i64, step: i64, script: Script<'_>) {
        while self.minute < end {
            let minutes = self.minute..end.min(self.minute + step);
            self.minute = minutes.end;
            self.bench.set_clock(self.minute * 60);
            let events = Vec::from_iter(minutes.flat_map(script));
            self.bench.commit(&Vec::from_iter(events.iter().map(|(cluster, event)| (*cluster, event.as_str())))).await;
            self.alerter.evaluate().await.unwrap();
        }
    }

    /// Every alert there has been, oldest first, as `kind version clusters start..end`.
    async fn alerts(&self) -> Vec<String> {
        let mut alerts = self.bench.store.alerts(&AlertFilter::default(), &Paging::default()).await.unwrap().items;
        alerts.sort_by_key(|alert| alert.id);
        let minute = |time: crate::time::Time| (time.since(crate::testing::at(0)).as_secs() / 60).to_string();
        let line = |alert: &crate::store::alerts::Alert| {
            let period = format!("{}..{}", minute(alert.started_at), alert.resolved_at.map(minute).unwrap_or_default());
            Vec::from_iter(
                [Some(alert.kind.to_string()), alert.version.clone(), Some(alert.clusters.join("+")), Some(period)]
                    .into_iter()
                    .flatten(),
            )
            .join(" ")
        };
        alerts.iter().map(line).collect()
    }

    async fn gate(&self) -> gate::Verdict {
        gate::judge(&self.bench.store, &self.alerter.policy, &UpgradeFilter::default(), 30 * MINUTE)
            .await
            .unwrap()
            .verdict
    }
}
