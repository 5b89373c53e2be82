//! From a pattern to single rights, and from those to rules.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use super::{Case, Choices, names, risk};
use crate::denial::{Cause, PolicyRule};
use crate::pattern::Identity;
use crate::pattern::detail::Counts;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Place {
    Cluster,
    Namespace(String),
}

/// One verb on one thing.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Right {
    /// `None` for a path.
    pub group: Option<String>,
    /// A resource with its subresource, or a path.
    pub target: String,
    pub verb: String,
    pub name: Option<String>,
}

pub struct Need {
    pub place: Place,
    pub right: Right,
    pub remarks: Vec<String>,
}

/// The rights to grant. What is left out is explained in `advice`.
pub fn needed(case: &Case, choices: Choices, advice: &mut BTreeSet<String>) -> Vec<Need> {
    let identity = &case.pattern.identity;
    let mut needs = Vec::new();
    for (namespace, asked) in &case.detail.namespaces {
        let (rights, widening) = match identity.cause {
            Cause::Escalation => (spelled_out(identity.missing.iter().flatten()), None),
            Cause::OwnerReference => (spelled_out(case.detail.owner_rules.iter()), None),
            _ => requested(identity, asked),
        };
        let place = place(identity, namespace, choices, advice);
        if rights.is_empty() {
            advice.insert("No grant: it could not be held to a name. The request had none, or only a *.".to_owned());
        }
        for right in rights {
            let mut remarks = Vec::from_iter(widening.clone());
            if risk::is_never_granted(&right) {
                advice.insert(format!("Never granted: {right}. It would let the subject give itself any right."));
                continue;
            }
            match risk::of(&right) {
                Some(reason) if !choices.include_risky => {
                    advice.insert(format!(
                        "Withheld: {right}. {reason} The denial may be the system working as meant; --include-risky grants it."
                    ));
                    continue;
                }
                reason => remarks.extend(reason.map(|reason| format!("Risky: {right}. {reason}"))),
            }
            let Some(place) = &place else {
                advice.insert(format!("Needed there: {right}"));
                continue;
            };
            if *place == Place::Cluster && names::is_namespaced(identity, namespace) {
                remarks.push("Wider than what was refused: it holds in every namespace.".to_owned());
            }
            // Only a ClusterRole can hold a path.
            let place = if right.group.is_some() { place.clone() } else { Place::Cluster };
            if let Some(companion) = companion(&right).filter(|_| identity.cause == Cause::Rbac) {
                let remark = format!("Companion: {companion}, which would be the next 403 after {}.", right.verb);
                needs.push(Need { place: place.clone(), right: companion, remarks: vec![remark] });
            }
            needs.push(Need { place, right, remarks });
        }
    }
    if identity.cause == Cause::Escalation && !advice.is_empty() {
        advice.insert(
            "Warning: the request will still fail until the subject holds every rule that it tries to grant."
                .to_owned(),
        );
    }
    needs
}

fn place(identity: &Identity, namespace: &str, choices: Choices, advice: &mut BTreeSet<String>) -> Option<Place> {
    if names::is_namespace(namespace) {
        return Some(Place::Namespace(namespace.to_owned()));
    }
    if choices.cluster_wide || !names::is_namespaced(identity, namespace) {
        return Some(Place::Cluster);
    }
    let which = match namespace {
        "" => "The message does not say in which namespace".to_owned(),
        crate::limits::OVERFLOW => "The list of namespaces was capped".to_owned(),
        _ => format!("The namespace {namespace} is folded, or not a valid name"),
    };
    advice.insert(format!(
        "{which}, so there is no Role for it. --cluster-wide grants the same in every namespace, which is wider."
    ));
    None
}

/// The request itself, and a remark if its names had to be left out.
fn requested(identity: &Identity, asked: &Counts) -> (Vec<Right>, Option<String>) {
    let group = identity.resource.as_ref().map(|_| identity.api_group.clone().unwrap_or_default());
    let right = Right { group, target: identity.target(), verb: identity.verb.clone().unwrap_or_default(), name: None };
    match names::to_grant(&right, asked) {
        names::Names::Only(names) => {
            (names.into_iter().map(|name| Right { name: Some(name), ..right.clone() }).collect(), None)
        }
        names::Names::Any { why } => (vec![right.clone()], why.map(|why| format!("Any name: {right}, because {why}."))),
    }
}

fn spelled_out<'a>(rules: impl Iterator<Item = &'a PolicyRule>) -> Vec<Right> {
    let rights = PolicyRule::canonical(rules.cloned().collect()).into_iter().flat_map(|rule| {
        let target = rule.resources.first().or(rule.non_resource_urls.first()).cloned().unwrap_or_default();
        let right = Right {
            group: rule.api_groups.first().cloned(),
            target,
            verb: String::new(),
            name: rule.resource_names.first().cloned(),
        };
        rule.verbs.into_iter().map(move |verb| Right { verb, ..right.clone() })
    });
    rights.collect()
}

fn companion(right: &Right) -> Option<Right> {
    let verb = match (right.verb.as_str(), right.target.as_str(), right.group.as_deref()?) {
        ("list", ..) => "watch",
        ("create", "events", "" | "events.k8s.io") => "patch",
        _ => return None,
    };
    Some(Right { verb: verb.to_owned(), ..right.clone() })
}

/// Rules that grant exactly `rights`. Two are joined only when they differ in one list.
pub fn merged(rights: &[Right]) -> Vec<PolicyRule> {
    let mut names = BTreeMap::<_, BTreeSet<Option<&String>>>::new();
    for right in rights {
        names.entry((&right.group, &right.target, &right.verb)).or_default().insert(right.name.as_ref());
    }
    let mut verbs = BTreeMap::<_, Vec<String>>::new();
    for ((group, target, verb), names) in names {
        let names = names.into_iter().map(Option::<&String>::cloned).collect::<Option<Vec<_>>>().unwrap_or_default();
        verbs.entry((group, target, names)).or_default().push(verb.clone());
    }
    let mut targets = BTreeMap::<_, Vec<String>>::new();
    for ((group, target, names), verbs) in verbs {
        targets.entry((group, verbs, names)).or_default().push(target.clone());
    }
    let rule = |((group, verbs, resource_names), targets): ((&Option<String>, _, _), _)| match group {
        Some(group) => PolicyRule {
            api_groups: vec![group.clone()],
            resources: targets,
            resource_names,
            verbs,
            ..PolicyRule::default()
        },
        None => PolicyRule { non_resource_urls: targets, verbs, ..PolicyRule::default() },
    };
    targets.into_iter().map(rule).collect()
}

impl fmt::Display for Right {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        merged(std::slice::from_ref(self)).iter().try_for_each(|rule| rule.fmt(f))
    }
}
