//! The fast path: tells that an audit event is an ordinary allowed request, without parsing it.
//!
//! A quote inside a JSON string is always escaped, so `"verb":"` can only be a key. Keys that a
//! client chose occur only in the bodies, which are stepped over. On any doubt the answer is `None`,
//! and the event is parsed in full.

use std::sync::LazyLock;

use memchr::memmem::Finder;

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

static NEEDLES: LazyLock<Needles> = LazyLock::new(|| Needles {
    audit_id: Finder::new(br#""auditID""#),
    code: Finder::new(b"403"),
    body: Finder::new(br#"Object""#),
    verb: Finder::new(br#""verb":""#),
    user: Finder::new(br#""user":{"#),
    username: Finder::new(br#""username":""#),
    agent: Finder::new(br#""userAgent":""#),
    impersonated: Finder::new(br#""impersonatedUser""#),
    resource: Finder::new(br#""resource":""#),
    time: Finder::new(br#""requestReceivedTimestamp":""#),
    openshift: Finder::new(br#""openshift""#),
    cluster_id: Finder::new(br#""cluster_id":""#),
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
    if may_be_refused(event) || needles.audit_id.find(&event[after_audit_id..]).is_some() {
        return None;
    }
    let body_at = needles.body.find(event);
    let head = &event[..body_at.unwrap_or(event.len())];
    // With a body, the verb is in the head only if the keys are in the apiserver's own order. Then
    // the time follows the bodies.
    let verb = value_of(&needles.verb, head)?;
    let from_user = &head[needles.user.find(head)?..];
    let (user, agent) = (value_of(&needles.username, from_user)?, value_of(&needles.agent, from_user)?);
    if body_at.is_some() || matches!(verb, "create" | "update" | "patch") {
        // The body of an Event can report a cloud's refusal, and a few writes show a version.
        let resource = value_of(&needles.resource, head)?;
        if (body_at.is_some() && resource == "events") || may_show_version(resource, user) {
            return None;
        }
    }
    let sighting = Sighting::in_agent(user, agent).filter(|_| needles.impersonated.find(head).is_none());
    let time_at = match body_at {
        Some(body_at) => body_at + needles.time.find_iter(&event[body_at..]).last()?,
        None => needles.time.find(event)?,
    };
    let time =
        plain_string(&event[time_at + needles.time.needle().len()..])?.parse().ok().filter(|time| *time > Time::MIN)?;
    let openshift_cluster = match needles.openshift.find_iter(event).find(|at| !event[..*at].ends_with(b":")) {
        Some(at) if body_at.is_none() => Some(value_of(&needles.cluster_id, &event[at..])?),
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
