//! The same counting as the database's, in memory.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use crate::batch::tally::{self, Tally};
use crate::batch::{Batch, Entry};
use crate::decode::Rules;
use crate::denial::Denial;
use crate::denial::subject::SubjectKind;
use crate::fix::Case;
use crate::id::Id;
use crate::operator::{self, Clues, Owners};
use crate::pattern::activity::{Heard, Timeline};
use crate::pattern::cap::Census;
use crate::pattern::restart::{self, Restarts, Signs};
use crate::pattern::{Identity, Pattern, State};
use crate::spans::Span;
use crate::thresholds::Thresholds;
use crate::time::SECOND;

#[derive(Default)]
struct Cluster {
    heard: Heard,
    signs: Signs,
    tallies: HashMap<Id, Tally>,
}

pub struct Scan {
    rules: Arc<Rules>,
    seen: HashSet<u64>,
    identities: HashMap<Id, Identity>,
    census: Census,
    clusters: BTreeMap<String, Cluster>,
}

impl Scan {
    pub fn new(rules: Arc<Rules>) -> Scan {
        Scan {
            rules,
            seen: HashSet::default(),
            identities: HashMap::default(),
            census: Census::default(),
            clusters: BTreeMap::new(),
        }
    }

    /// Counts the denials that are new and wanted, and leaves only those in the batch.
    pub fn add(&mut self, batch: &mut Batch, is_wanted: impl Fn(&Denial) -> bool) {
        for (name, news) in &mut batch.clusters {
            let mut cluster = self.clusters.remove(name).unwrap_or_default();
            cluster.heard.merge(&news.heard);
            news.denials.retain(|entry| {
                let is_new = self.seen.insert(entry.key.hash);
                if is_new && restart::is_sign(&entry.refusal.denial) {
                    *cluster.signs.entry(entry.time.floor(SECOND)).or_default() += 1;
                }
                is_new && is_wanted(&entry.refusal.denial)
            });
            for tries in tally::by_request(&news.denials) {
                let first = tries[0];
                let tally = cluster.tallies.entry(self.admit(first)).or_insert_with(|| Tally::starting_with(first));
                tally.add(&tries, &self.rules.folds, &self.rules.limits);
            }
            self.clusters.insert(name.clone(), cluster);
        }
    }

    fn admit(&mut self, entry: &Entry) -> Id {
        if self.identities.contains_key(&entry.refusal.pattern) {
            return entry.refusal.pattern;
        }
        let identity = self.census.admit(Identity::of(&entry.refusal.denial, &self.rules.folds), &self.rules.limits);
        let id = identity.id();
        self.identities.insert(id, identity);
        id
    }

    pub fn denials(&self) -> i64 {
        self.clusters.values().flat_map(|cluster| cluster.tallies.values()).map(|tally| tally.count).sum()
    }

    /// The most important first.
    pub fn cases(&self, owners: &Owners, thresholds: &Thresholds) -> Vec<Case> {
        let mut cases = BTreeMap::<Id, Case>::new();
        for (name, cluster) in &self.clusters {
            let restarts: Restarts = restart::moments(&cluster.signs, thresholds.restart_watches).collect();
            for (id, tally) in &cluster.tallies {
                let timeline = Timeline::new(&tally.times(), &restarts);
                let recurring = timeline.recurrence(thresholds).at.is_some();
                let active =
                    timeline.active_for(cluster.heard.last().unwrap_or_default(), &cluster.heard, thresholds).is_some();
                let case = cases.entry(*id).or_insert_with(|| blank(*id, &self.identities[id], tally.seen));
                case.add_cluster(name.clone(), &tally.detail, timeline.last().is_none(), &self.rules.limits);
                let Case { pattern, sample, .. } = case;
                pattern.count += tally.count;
                pattern.cluster_count += 1;
                pattern.failing_cluster_count += i64::from(recurring && active);
                pattern.first_seen = pattern.first_seen.min(tally.seen.first);
                pattern.last_seen = pattern.last_seen.max(tally.seen.last);
                pattern.recurring |= recurring;
                pattern.active |= active;
                *sample = sample.take().or_else(|| tally.recent_sample.refusal.denial.message.clone());
            }
        }
        let mut cases: Vec<Case> = cases.into_values().collect();
        describe(&mut cases, owners);
        cases.sort_by_key(|case| case.pattern.rank());
        cases
    }
}

fn blank(id: Id, identity: &Identity, seen: Span) -> Case {
    let pattern = Pattern {
        id,
        summary: String::new(),
        identity: identity.clone(),
        subject_kind: SubjectKind::of(identity.subject.as_deref()),
        operator: None,
        operator_source: None,
        team: None,
        runbook: None,
        count: 0,
        cluster_count: 0,
        failing_cluster_count: 0,
        first_seen: seen.first,
        last_seen: seen.last,
        recurring: false,
        active: false,
        state: State::Open,
    };
    Case::new(pattern)
}

/// Gives each pattern its sentence and its operator.
fn describe(cases: &mut [Case], owners: &Owners) {
    let mut workloads = HashMap::<Option<String>, String>::default();
    for Case { pattern, detail, .. } in cases.iter() {
        if let Some(workload) = detail.pods.keys().map(|pod| operator::workload(pod)).min() {
            let least = workloads.entry(pattern.identity.subject.clone()).or_insert_with(|| workload.to_owned());
            *least = workload.min(least).to_owned();
        }
    }
    for Case { pattern, detail, .. } in cases {
        let only_namespace =
            detail.namespace_range().filter(|(least, greatest)| least == greatest).map(|(only, _)| only);
        pattern.summary = pattern.identity.sentence(only_namespace);
        let clues = Clues { inventory: None, workload: workloads.get(&pattern.identity.subject).map(String::as_str) };
        if let Some(owner) = pattern.identity.subject.as_deref().and_then(|subject| owners.resolve(subject, clues)) {
            (pattern.operator, pattern.operator_source, pattern.team, pattern.runbook) =
                (Some(owner.operator), Some(owner.source), owner.team, owner.runbook);
        }
    }
}
