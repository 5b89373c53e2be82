//! Clusters: where a name came from, what their events show, and how they are selected.

use std::collections::BTreeMap;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use strum::{EnumString, IntoStaticStr};
use utoipa::ToSchema;

pub type Labels = BTreeMap<String, String>;

/// A name that a caller gives a cluster.
pub fn checked_name(name: String) -> Result<String, String> {
    let is_fit = (1..=253).contains(&name.len()) && name.trim() == name && !name.contains(char::is_control);
    if is_fit {
        Ok(name)
    } else {
        Err("a cluster's name has 1 to 253 bytes, no control characters, and no space at its ends".to_owned())
    }
}

/// Where a cluster's name came from. A later one beats an earlier one.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    ToSchema,
    EnumString,
    IntoStaticStr,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum NameSource {
    /// Nothing named it.
    #[default]
    Default,
    Topic,
    Header,
    Envelope,
    Rule,
    /// `--cluster`, or the URL that it was sent to.
    Caller,
}

impl NameSource {
    pub fn phrase(self) -> &'static str {
        match self {
            NameSource::Default => "the default",
            NameSource::Topic => "the topic's name",
            NameSource::Header => "the cluster header",
            NameSource::Envelope => "the envelope",
            NameSource::Rule => "a cluster rule",
            NameSource::Caller => "the sender",
        }
    }
}

/// The kinds of event that a cluster has sent. The bits are stored.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Shown(pub i32);

impl Shown {
    pub const READS: Shown = Shown(1);
    pub const ALLOWED: Shown = Shown(2);
    pub const MESSAGES: Shown = Shown(4);
    pub const NO_MESSAGES: Shown = Shown(8);
    pub const FUTURE_TIMES: Shown = Shown(16);

    pub fn add(&mut self, more: Shown) {
        self.0 |= more.0;
    }

    pub fn has(self, kind: Shown) -> bool {
        self.0 & kind.0 != 0
    }

    /// What denywatch cannot see on such a cluster.
    pub fn missing(self, has_version: bool, denials_only: bool) -> Vec<String> {
        let gaps = [
            (!self.has(Shown::READS) && !denials_only, "no reads seen"),
            (!has_version, "no version"),
            (self.has(Shown::NO_MESSAGES) && !self.has(Shown::MESSAGES), "no messages: before 1.24"),
            (!self.has(Shown::ALLOWED) && !denials_only, "no allowed requests seen"),
            (self.has(Shown::FUTURE_TIMES), "times in the future: check its clock"),
        ];
        gaps.into_iter().filter(|(is_missing, _)| *is_missing).map(|(_, words)| words.to_owned()).collect()
    }
}

/// A Kubernetes label selector: `env=prod,region in (eu,us),!canary`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Selector {
    text: String,
    pub requirements: Vec<Requirement>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Requirement {
    pub key: String,
    /// The values that match. With none, any value does.
    pub values: Vec<String>,
    pub negated: bool,
}

#[derive(Debug, thiserror::Error)]
#[error("{0:?} is not a label requirement such as env=prod, env!=prod, env in (a,b) or !env")]
pub struct BadSelector(String);

pub fn is_label_text(text: &str) -> bool {
    text.len() <= 253 && text.chars().all(|c| c.is_alphanumeric() || "-_./:@+".contains(c))
}

impl FromStr for Selector {
    type Err = BadSelector;
    fn from_str(text: &str) -> Result<Selector, BadSelector> {
        let mut in_set = false;
        let parts = text.split(|c| {
            in_set = (in_set || c == '(') && c != ')';
            c == ',' && !in_set
        });
        parts
            .map(|part| requirement(part.trim()).ok_or_else(|| BadSelector(part.to_owned())))
            .collect::<Result<_, _>>()
            .map(|requirements| Selector { text: text.to_owned(), requirements })
    }
}

impl Selector {
    pub fn matches(&self, labels: &Labels) -> bool {
        self.requirements.iter().all(|wanted| {
            labels.get(&wanted.key).is_some_and(|value| wanted.values.is_empty() || wanted.values.contains(value))
                != wanted.negated
        })
    }
}

impl TryFrom<String> for Selector {
    type Error = BadSelector;
    fn try_from(text: String) -> Result<Selector, BadSelector> {
        text.parse()
    }
}

impl From<Selector> for String {
    fn from(selector: Selector) -> String {
        selector.text
    }
}

fn requirement(text: &str) -> Option<Requirement> {
    let operators = [("!=", true), ("==", false), ("=", false), (" notin ", true), (" in ", false)];
    let (key, values, negated) =
        match operators.iter().find_map(|&(operator, negated)| Some((text.split_once(operator)?, operator, negated))) {
            Some(((key, value), operator, negated)) if operator.ends_with('=') => (key, vec![value], negated),
            Some(((key, set), _, negated)) => {
                (key, set.trim().strip_prefix('(')?.strip_suffix(')')?.split(',').collect(), negated)
            }
            None => (text.strip_prefix('!').unwrap_or(text), Vec::new(), text.starts_with('!')),
        };
    let (key, values) = (key.trim().to_owned(), values.iter().map(|value| value.trim().to_owned()).collect::<Vec<_>>());
    (!key.is_empty() && values.iter().chain([&key]).all(|text| is_label_text(text))).then_some(Requirement {
        key,
        values,
        negated,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn selectors_read_as_kubernetes_reads_them() {
        let read = "env=prod, zone notin (a, b),!canary".parse::<Selector>().unwrap().requirements;
        let read: Vec<_> = read.iter().map(|r| (r.key.as_str(), r.values.join("|"), r.negated)).collect();
        assert_eq!(
            read,
            [("env", "prod".into(), false), ("zone", "a|b".into(), true), ("canary", String::new(), true)]
        );
        for bad in ["=prod", "env=a=b", "env in prod", "a,,b", "env>1"] {
            assert!(bad.parse::<Selector>().is_err(), "{bad}");
        }
    }
}
