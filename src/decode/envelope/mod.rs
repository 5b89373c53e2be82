//! The wrappings that shippers and clouds put around audit events.

use super::json::Object;
use super::{Context, Decoder};

/// Opens `object` if it is this kind of envelope, and says whether it was.
type Opener = fn(&mut Decoder, &Object<'_>, Context<'_>) -> bool;

const OPENERS: &[Opener] = &[event_list, openshift_other];

pub fn open(decoder: &mut Decoder, object: &Object<'_>, context: Context<'_>) -> bool {
    OPENERS.iter().any(|open| open(decoder, object, context))
}

/// The body of the apiserver's audit webhook.
fn event_list(decoder: &mut Decoder, object: &Object<'_>, context: Context<'_>) -> bool {
    let Some(items) = object.get("items") else { return false };
    decoder.saw_format("EventList");
    decoder.value(items, context);
    true
}

/// OpenShift's audit input also carries the records of auditd and OVN.
fn openshift_other(decoder: &mut Decoder, object: &Object<'_>, _: Context<'_>) -> bool {
    let is_other = object.text("log_type").as_deref() == Some("audit");
    decoder.batch.read.skipped += u64::from(is_other);
    is_other
}
