//! The smallest fix for some patterns: what to grant, what is withheld, and advice where a grant is not the answer.

mod advice;
pub mod format;
mod names;
mod rights;
mod risk;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use utoipa::IntoParams;

use crate::denial::PolicyRule;
use crate::limits::Limits;
use crate::pattern::Pattern;
use crate::pattern::detail::Detail;
use crate::time::HOUR;
use crate::words::counted;
use rights::{Place, Right};

/// A pattern, with all that a fix needs to know of it.
#[derive(Clone, Debug)]
pub struct Case {
    pub pattern: Pattern,
    pub detail: Detail,
    /// All its denials came from starting apiservers.
    pub is_restart_noise: bool,
    /// For a bug report: where it was seen, and one message.
    pub versions: Vec<String>,
    pub clusters: Vec<String>,
    pub sample: Option<String>,
}

impl Case {
    /// Before any cluster's details are added. It is restart noise until one shows otherwise.
    pub fn new(pattern: Pattern) -> Case {
        Case {
            pattern,
            detail: Detail::default(),
            is_restart_noise: true,
            versions: Vec::new(),
            clusters: Vec::new(),
            sample: None,
        }
    }

    /// A cluster's noise must not add its namespaces to what a real denial elsewhere is granted.
    pub fn add_cluster(&mut self, name: String, detail: &Detail, is_noise: bool, limits: &Limits) {
        if !is_noise && std::mem::take(&mut self.is_restart_noise) {
            self.detail = Detail::default();
        }
        if is_noise == self.is_restart_noise {
            self.detail.merge(detail, limits);
        }
        self.clusters.push(name);
    }
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, IntoParams, clap::Args)]
#[into_params(parameter_in = Query)]
pub struct Choices {
    /// Also grant the rights that lead to more rights or to secrets.
    #[arg(long)]
    #[serde(default)]
    pub include_risky: bool,
    /// Where the namespaces are folded, capped or unknown, grant in all namespaces.
    #[arg(long)]
    #[serde(default)]
    pub cluster_wide: bool,
}

/// The rules for one subject in one place.
#[derive(Debug)]
pub struct Grant {
    pub subject: String,
    pub place: Place,
    pub rules: Vec<PolicyRule>,
    /// Its evidence, and what it grants beyond that.
    pub remarks: BTreeSet<String>,
}

#[derive(Debug, Default)]
pub struct Fix {
    /// What to do before anything else.
    pub first: BTreeSet<String>,
    pub grants: Vec<Grant>,
    /// About each pattern that is not granted, or not in full: a heading and its lines.
    pub advice: BTreeMap<String, BTreeSet<String>>,
}

impl Fix {
    pub fn of(cases: &[Case], choices: Choices) -> Fix {
        let (mut fix, mut wanted) =
            (Fix::default(), BTreeMap::<(String, Place), (Vec<Right>, BTreeSet<String>)>::new());
        for case in cases {
            let Case { pattern, detail, .. } = case;
            let evidence = format!(
                "{} (pattern {}: {} on {})",
                pattern.summary,
                pattern.id,
                counted(pattern.count, "denial"),
                counted(pattern.cluster_count, "cluster")
            );
            let subject = pattern.identity.subject.clone().unwrap_or_default();
            let still_missing = detail
                .missing_roles
                .iter()
                .filter(|(_, seen)| !case.is_restart_noise && **seen + HOUR >= pattern.last_seen);
            fix.first.extend(still_missing.map(|(role, _)| {
                format!(
                    "{subject} is bound to the role {role}, which does not exist. Restoring that role is the real fix."
                )
            }));

            let mut advice = BTreeSet::new();
            let needs = match advice::instead_of_a_grant(case) {
                Some(instead) => {
                    advice.insert(instead);
                    Vec::new()
                }
                None => rights::needed(case, choices, &mut advice),
            };
            for need in needs {
                let (rights, remarks) = wanted.entry((subject.clone(), need.place)).or_default();
                rights.push(need.right);
                remarks.extend(need.remarks.into_iter().chain([format!("For: {evidence}")]));
            }
            if !advice.is_empty() {
                fix.advice.insert(evidence, advice);
            }
        }
        fix.grants = wanted
            .into_iter()
            .map(|((subject, place), (rights, remarks))| Grant {
                subject,
                place,
                rules: rights::merged(&rights),
                remarks,
            })
            .collect();
        fix
    }
}
