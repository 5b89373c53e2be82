//! The configured rules that say which cluster a record is from.

use regex::Regex;
use serde::Deserialize;

use super::json::{Object, Text};

/// A `[[cluster_rules]]` entry. Of several, the first that gives a name wins.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "Written")]
pub enum ClusterRule {
    Header(String),
    Key,
    /// A dotted path into the record, or into any envelope around it.
    Field(String),
    /// The name is the first group, or the whole match.
    Topic(Regex),
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Written {
    header: Option<String>,
    key: Option<bool>,
    field: Option<String>,
    topic: Option<String>,
}

impl TryFrom<Written> for ClusterRule {
    type Error = String;
    fn try_from(written: Written) -> Result<ClusterRule, String> {
        match (written.header, written.key, written.field, written.topic) {
            (Some(header), None, None, None) => Ok(ClusterRule::Header(header)),
            (None, Some(true), None, None) => Ok(ClusterRule::Key),
            (None, None, Some(path), None) => Ok(ClusterRule::Field(path)),
            (None, None, None, Some(pattern)) => {
                Regex::new(&pattern).map(ClusterRule::Topic).map_err(|error| error.to_string())
            }
            _ => Err("a cluster rule has exactly one of `header`, `key = true`, `field` and `topic`".to_owned()),
        }
    }
}

/// What a Kafka message has besides its payload.
pub trait Wrapping<'a> {
    fn topic(&self) -> &'a str;
    fn key(&self) -> Option<&'a str>;
    fn header(&self, name: &str) -> Option<&'a str>;
}

/// The first rule that names a message, and that name.
pub(super) fn by_wrapping<'a>(rules: &[ClusterRule], message: &impl Wrapping<'a>) -> Option<(usize, &'a str)> {
    rules.iter().enumerate().find_map(|(index, rule)| {
        let name = match rule {
            ClusterRule::Header(header) => message.header(header)?,
            ClusterRule::Key => message.key()?,
            ClusterRule::Topic(pattern) => {
                pattern.captures(message.topic()).and_then(|groups| groups.get(1).or(groups.get(0)))?.as_str()
            }
            ClusterRule::Field(_) => return None,
        };
        (!name.trim().is_empty()).then_some((index, name))
    })
}

pub(super) fn by_field<'a>(rules: &[ClusterRule], before: usize, object: &Object<'a>) -> Option<(usize, Text<'a>)> {
    rules.iter().enumerate().take(before).find_map(|(index, rule)| match rule {
        ClusterRule::Field(path) => Some((index, field(object, path)?)),
        _ => None,
    })
}

pub(super) fn field<'a>(object: &Object<'a>, path: &str) -> Option<Text<'a>> {
    object.text(path).filter(|name| !name.trim().is_empty())
}
