//! The wrappings that shippers and clouds put around audit events.

mod aws;
mod azure;
mod google;
mod otlp;
mod otlp_protobuf;
mod shipper;

pub use otlp_protobuf::{field_length, is_protobuf};

use super::json::{self, Object};
use super::{Context, Decoder};

/// Opens `object` if it is this kind of envelope, and says whether it was.
type Opener = fn(&mut Decoder, &Object<'_>, Context<'_>) -> bool;

/// The more particular come first.
const OPENERS: &[Opener] = &[
    shipper::configured,
    aws::cloudwatch,
    aws::cloudtrail,
    azure::diagnostic_record,
    azure::audit_table_row,
    google::audit_entry,
    otlp::logs,
    shipper::other_audit_source,
    shipper::docker,
    shipper::base64,
    shipper::carrier,
    shipper::list,
    shipper::any_member,
];

pub fn open(decoder: &mut Decoder, object: &Object<'_>, context: Context<'_>) -> bool {
    OPENERS.iter().any(|open| open(decoder, object, context))
}

impl Decoder {
    /// A record of a known kind that cannot hold a denial.
    fn skip(&mut self) -> bool {
        self.batch.read.skipped += 1;
        true
    }

    /// For an envelope whose inner members are read here: damage among them would pass for their absence.
    fn is_damaged(&mut self, object: &Object<'_>, context: Context<'_>) -> bool {
        let is_damaged = !json::is_valid(object.json());
        if is_damaged {
            self.damaged(object.json().as_bytes(), context);
        }
        is_damaged
    }

    /// Decodes what an envelope of `format` holds.
    fn unwrap(&mut self, format: &'static str, content: &str, context: Context<'_>) -> bool {
        self.saw_format(format);
        self.value(content, context);
        true
    }
}
