//! The fast path: tells that an audit event is an ordinary allowed request, without parsing it.
//!
//! A quote inside a JSON string is always escaped, so `"verb":"` can only be a key. Keys that a
//! client chose occur only in the bodies, which are stepped over. On any doubt the answer is `None`,
//! and the event is parsed in full.

use std::sync::LazyLock;

use memchr::arch::all::packedpair::HeuristicFrequencyRank;
use memchr::memmem::{Finder, FinderBuilder};

use super::versions::may_show_version;
use crate::time::Time;
use crate::upgrade::sighting::Sighting;

pub struct Allowed<'a> {
    pub time: Time,
    pub verb: &'a str,
    pub sighting: Option<Sighting<&'a str>>,
    pub openshift_cluster: Option<&'a str>,
}

struct Needles {
    audit_id: Finder<'static>,
    code: Finder<'static>,
    body: Finder<'static>,
    verb: Finder<'static>,
    resource: Finder<'static>,
    user: Finder<'static>,
    username: Finder<'static>,
    agent: Finder<'static>,
    impersonated: Finder<'static>,
    time: Finder<'static>,
    openshift: Finder<'static>,
    cluster_id: Finder<'static>,
}

/// A search looks first for a needle's two rarest bytes. In JSON, quotes and colons are the commonest of all.
fn finder(needle: &'static [u8]) -> Finder<'static> {
    struct InAuditEvents;
    impl HeuristicFrequencyRank for InAuditEvents {
        fn rank(&self, byte: u8) -> u8 {
            const COMMONEST_FIRST: &[u8] = br#""e:tsraoni,ucml-.0/pd1b2hg345v"#;
            COMMONEST_FIRST.iter().position(|common| *common == byte).map_or(0, |place| 200 - place as u8)
        }
    }
    FinderBuilder::new().build_forward_with_ranker(InAuditEvents, needle)
}

static NEEDLES: LazyLock<Needles> = LazyLock::new(|| Needles {
    audit_id: finder(br#""auditID""#),
    code: finder(b"403"),
    body: finder(br#"Object""#),
    verb: finder(br#""verb":""#),
    user: finder(br#""user":{"#),
    username: finder(br#""username":""#),
    agent: finder(br#""userAgent":""#),
    impersonated: finder(br#""impersonatedUser""#),
    resource: finder(br#""resource":""#),
    time: finder(br#""requestReceivedTimestamp":""#),
    openshift: finder(br#""openshift""#),
    cluster_id: finder(br#""cluster_id":""#),
});

/// Where the `auditID` key ends, if it belongs to this object and not to one inside it.
pub fn own_audit_id(object: &[u8]) -> Option<usize> {
    let start = NEEDLES.audit_id.find(object)?;
    let before = &object[..start];
    let is_own = memchr::memchr(b'{', before.get(1..)?).is_none() || super::split::depth(before) == 1;
    is_own.then_some(start + NEEDLES.audit_id.needle().len())
}

pub fn allowed(event: &[u8], after_audit_id: usize) -> Option<Allowed<'_>> {
    let needles = &*NEEDLES;
    if may_be_refused(event) {
        return None;
    }
    // In the apiserver's own order of keys, each search goes on from the last, and ends at the time.
    let is_in_order = event.starts_with(br#"{"kind":"Event","apiVersion":"audit.k8s.io/v1","level":"#)
        || event.starts_with(br#"{"level":"#);
    let start = if is_in_order { after_audit_id } else { 0 };
    let time_at = start + needles.time.find(&event[start..])?;
    let body_at =
        needles.body.find(&event[start..if is_in_order { time_at } else { event.len() }]).map(|at| start + at);
    let head = &event[start..body_at.unwrap_or(event.len())];
    let verb = value_of(&needles.verb, head)?;
    let from_user = &head[needles.user.find(head)?..];
    let (user, agent_at) = (value_of(&needles.username, from_user)?, needles.agent.find(from_user)?);
    let agent = plain_string(&from_user[agent_at + needles.agent.needle().len()..])?;
    if body_at.is_some() || matches!(verb, "create" | "update" | "patch") {
        // The body of an Event can report a cloud's refusal, and a few writes show a version.
        let resource = value_of(&needles.resource, head)?;
        if (body_at.is_some() && resource == "events") || may_show_version(resource, user) {
            return None;
        }
    }
    let sighting = Sighting::in_agent(user, agent)
        .filter(|_| needles.impersonated.find(if is_in_order { &from_user[..agent_at] } else { head }).is_none());

    // A body can have a time of its own. The event's follows the bodies.
    let time_at = if body_at.is_some() { time_at + needles.time.find_iter(&event[time_at..]).last()? } else { time_at };
    let time =
        plain_string(&event[time_at + needles.time.needle().len()..])?.parse().ok().filter(|time| *time > Time::MIN)?;
    let tail = if is_in_order { &event[time_at..] } else { event };
    if needles.audit_id.find(&event[if is_in_order { time_at } else { after_audit_id }..]).is_some() {
        return None;
    }
    let openshift_cluster = match needles.openshift.find_iter(tail).find(|at| !tail[..*at].ends_with(b":")) {
        Some(at) if body_at.is_none() => Some(value_of(&needles.cluster_id, &tail[at..])?),
        Some(_) => return None,
        None => None,
    };
    Some(Allowed { time, verb, sighting, openshift_cluster })
}

/// Whether 403 stands anywhere as a number of its own, and not inside an id or a time.
fn may_be_refused(event: &[u8]) -> bool {
    NEEDLES
        .code
        .find_iter(event)
        .any(|at| at == 0 || !(event[at - 1].is_ascii_hexdigit() || matches!(event[at - 1], b'-' | b'.')))
}

fn value_of<'a>(key: &Finder<'_>, json: &'a [u8]) -> Option<&'a str> {
    plain_string(&json[key.find(json)? + key.needle().len()..])
}

/// The rest of a string, if it has no escapes.
fn plain_string(json: &[u8]) -> Option<&str> {
    let end = memchr::memchr2(b'"', b'\\', json).filter(|end| json[*end] == b'"')?;
    str::from_utf8(&json[..end]).ok()
}
