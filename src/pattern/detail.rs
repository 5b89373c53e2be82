//! The details under a pattern: namespaces, object names and pods, each with a cap.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::denial::subject::NODE_PREFIX;
use crate::denial::{Denial, PolicyRule};
use crate::limits::{Limits, OVERFLOW};
use crate::time::Time;

const MOST_OF_A_KIND: usize = 10;

/// Counts by name. The empty name stands for none, and [`OVERFLOW`] for those past the cap.
pub type Counts = BTreeMap<String, i64>;

/// Stored as JSON, so a field may be added but never renamed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Detail {
    /// By namespace, the objects that were asked for: names, or a cloud's resources.
    pub namespaces: BTreeMap<String, Counts>,
    /// The latest pods (for nodes, the nodes), with when each was last refused.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub pods: BTreeMap<String, Time>,
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub api_versions: BTreeSet<String>,
    /// Each with when it was last reported.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub missing_roles: BTreeMap<String, Time>,
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub owner_rules: BTreeSet<PolicyRule>,
}

impl Detail {
    /// `namespace` is the denial's, folded.
    pub fn add(&mut self, denial: &Denial, namespace: &str, limits: &Limits) {
        let name = denial.name.as_deref().or(denial.cloud_resource.as_deref()).unwrap_or_default();
        *capped(capped(&mut self.namespaces, namespace, limits.namespaces), name, limits.names) += 1;
        let node = || denial.subject.as_deref()?.strip_prefix(NODE_PREFIX);
        if let Some(pod) = denial.pod.as_deref().or_else(node) {
            note_latest(&mut self.pods, pod, denial.time);
        }
        for role in denial.missing_roles.iter().flatten() {
            note_latest(&mut self.missing_roles, role, denial.time);
        }
        note_least(&mut self.api_versions, &denial.api_version);
        note_least(&mut self.owner_rules, denial.owner_rules.iter().flatten());
    }

    pub fn merge(&mut self, other: &Detail, limits: &Limits) {
        for (namespace, names) in &other.namespaces {
            let held = capped(&mut self.namespaces, namespace, limits.namespaces);
            for (name, count) in names {
                *capped(held, name, limits.names) += count;
            }
        }
        other.pods.iter().for_each(|(pod, time)| note_latest(&mut self.pods, pod, *time));
        other.missing_roles.iter().for_each(|(role, time)| note_latest(&mut self.missing_roles, role, *time));
        note_least(&mut self.api_versions, &other.api_versions);
        note_least(&mut self.owner_rules, &other.owner_rules);
    }

    pub fn count_by_namespace(&self) -> Counts {
        let named = self.namespaces.iter().filter(|(namespace, _)| !namespace.is_empty());
        named.map(|(namespace, names)| (namespace.clone(), names.values().sum())).collect()
    }

    /// The least and the greatest namespace. They are the same when there is only one.
    pub fn namespace_range(&self) -> Option<(&str, &str)> {
        Some((self.namespaces.keys().next()?, self.namespaces.keys().next_back()?))
    }
}

/// The entry for `key`, or the overflow entry if there is no room for another.
pub fn capped<'a, V: Default>(map: &'a mut BTreeMap<String, V>, key: &str, most: usize) -> &'a mut V {
    let mut key = key;
    if !map.contains_key(key) {
        if map.len() >= most && !key.is_empty() {
            key = OVERFLOW;
        }
        map.entry(key.to_owned()).or_default();
    }
    map.get_mut(key).expect("it was just put there")
}

fn note_latest(latest: &mut BTreeMap<String, Time>, name: &str, time: Time) {
    if let Some(held) = latest.get_mut(name) {
        *held = time.max(*held);
        return;
    }
    latest.insert(name.to_owned(), time);
    if latest.len() > MOST_OF_A_KIND
        && let Some(oldest) = latest.iter().min_by_key(|(_, time)| **time).map(|(name, _)| name.clone())
    {
        latest.remove(&oldest);
    }
}

fn note_least<'a, T: Ord + Clone + 'a>(least: &mut BTreeSet<T>, items: impl IntoIterator<Item = &'a T>) {
    for item in items {
        if !least.contains(item) && least.insert(item.clone()) && least.len() > MOST_OF_A_KIND {
            least.pop_last();
        }
    }
}
