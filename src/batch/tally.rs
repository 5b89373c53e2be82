//! The denials of one pattern on one cluster, added up. Every part merges in any order.

use std::collections::BTreeMap;

use super::Entry;
use crate::limits::Limits;
use crate::pattern::Folds;
use crate::pattern::activity::Times;
use crate::pattern::detail::{self, Counts, Detail};
use crate::spans::Span;
use crate::time::{DAY, HOUR, Time};

#[derive(Clone, Debug)]
pub struct Tally {
    pub count: i64,
    pub seen: Span,
    pub detail: Detail,
    pub days: BTreeMap<Time, Day>,
    pub first_sample: Entry,
    /// The first denial of the latest hour. The very last would have to be stored anew in every batch.
    pub recent_sample: Entry,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Day {
    pub hours: [i64; 24],
    pub times: Times,
    pub namespaces: Counts,
}

impl Tally {
    /// An empty tally, to which `first` is about to be added.
    pub fn starting_with(first: &Entry) -> Tally {
        Tally {
            count: 0,
            seen: Span::at(first.time),
            detail: Detail::default(),
            days: BTreeMap::new(),
            first_sample: first.clone(),
            recent_sample: first.clone(),
        }
    }

    pub fn add(&mut self, entry: &Entry, folds: &Folds, limits: &Limits) {
        let (time, denial) = (entry.time, &entry.refusal.denial);
        let namespace = denial.namespace.as_deref().map_or("", |namespace| folds.namespace(namespace));
        self.count += 1;
        self.seen = self.seen.hull(Span::at(time));
        self.detail.add(denial, namespace, entry.pod.as_deref(), time, limits);

        let day = self.days.entry(time.floor(DAY)).or_default();
        day.hours[time.index(HOUR) as usize % 24] += 1;
        day.times.add(Span::at(time));
        if !namespace.is_empty() {
            detail::count(&mut day.namespaces, namespace, 1, limits.namespaces);
        }

        if (time, &entry.audit_id) < (self.first_sample.time, &self.first_sample.audit_id) {
            self.first_sample = entry.clone();
        }
        let recent = &self.recent_sample;
        if (recent.time.floor(HOUR), time, &entry.audit_id) < (time.floor(HOUR), recent.time, &recent.audit_id) {
            self.recent_sample = entry.clone();
        }
    }

    pub fn times(&self) -> Times {
        self.days.values().flat_map(|day| day.times.iter()).collect()
    }
}

impl Day {
    pub fn merge(&mut self, other: &Day, limits: &Limits) {
        self.hours.iter_mut().zip(other.hours).for_each(|(held, more)| *held += more);
        self.times.merge(&other.times);
        for (namespace, count) in &other.namespaces {
            detail::count(&mut self.namespaces, namespace, *count, limits.namespaces);
        }
    }
}
