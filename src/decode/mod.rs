//! From bytes to a batch. Kafka, the HTTP receiver, `import` and `scan` all come through here.
//!
//! A record is told by its content. An envelope is opened, and what it holds is decoded in turn, so
//! envelopes nest in any order. What cannot be read is rejected alone.

mod audit;
mod context;
mod envelope;
mod event;
mod glance;
mod json;
pub mod naming;
pub mod split;

use std::fmt::Display;
use std::sync::Arc;

pub use context::{Context, Place};
use json::Object;
use split::{Piece, Shape, Splitter};

use crate::batch::{Batch, ClusterBatch, Entry, Key};
use crate::cluster::Shown;
use crate::denial::Denial;
use crate::limits::{Limits, storable_name};
use crate::pattern::{Folds, Identity};
use crate::spans::Span;
use crate::time::{HOUR, Time};

const MOST_NESTING: u8 = 24;

/// The settings that decide what a record turns into.
#[derive(Clone, Debug, Default)]
pub struct Rules {
    pub clusters: Vec<naming::ClusterRule>,
    pub folds: Folds,
    pub limits: Limits,
}

pub struct Decoder {
    rules: Arc<Rules>,
    now: Time,
    batch: Batch,
}

impl Decoder {
    pub fn new(rules: Arc<Rules>, now: Time) -> Decoder {
        Decoder { rules, now, batch: Batch::default() }
    }

    pub fn batch(&self) -> &Batch {
        &self.batch
    }

    pub fn finish(self) -> Batch {
        self.batch
    }

    /// Decodes a whole Kafka message or HTTP body.
    pub fn message(&mut self, bytes: &[u8], context: Context<'_>) {
        if bytes.len() > self.rules.limits.record_bytes {
            return self.reject_as_too_large(context);
        }
        self.document(bytes, context);
    }

    /// Decodes text that holds any number of records.
    fn document(&mut self, bytes: &[u8], context: Context<'_>) {
        if split::is_one_object_line(bytes) {
            self.object_line(bytes.trim_ascii_end(), context);
        } else {
            self.pieces(Splitter::new(self.rules.limits.record_bytes), bytes, context);
        }
    }

    fn pieces(&mut self, mut splitter: Splitter, bytes: &[u8], context: Context<'_>) {
        let Some(context) = self.deeper(context) else { return };
        let mut pieces = Vec::new();
        splitter.split(bytes, true, &mut pieces);
        for piece in &pieces {
            self.piece(piece, bytes, context.part(piece.range.start));
        }
    }

    /// Decodes one of the pieces that a [`Splitter`] found in `bytes`.
    pub fn piece(&mut self, piece: &Piece, bytes: &[u8], context: Context<'_>) {
        let bytes = &bytes[piece.range.clone()];
        match piece.shape {
            Shape::ObjectLine => self.object_line(bytes, context),
            Shape::Json => self.value(&json::text(bytes), context),
            Shape::Text => self.reject(context, "text that is not JSON"),
            Shape::Cut => self.reject(context, "JSON that is cut off before its end"),
            Shape::TooLarge => self.reject_as_too_large(context),
        }
    }

    /// A line between braces: one object as a rule, but it may be several, or a damaged one.
    fn object_line(&mut self, bytes: &[u8], context: Context<'_>) {
        if self.object(bytes, context).is_err() {
            self.pieces(Splitter::careful(self.rules.limits.record_bytes), bytes, context);
        }
    }

    /// Decodes one JSON value: an object, a list of records, or a string that holds some.
    fn value(&mut self, value: &str, context: Context<'_>) {
        let Some(context) = self.deeper(context) else { return };
        let outcome = match value.as_bytes().first() {
            Some(b'{') => self.object(value.as_bytes(), context),
            Some(b'[') => json::each(value, |index, item| self.value(item, context.part(index))),
            Some(b'"') => {
                serde_json::from_str(value).map(|text: json::Text<'_>| self.document(text.as_bytes(), context))
            }
            _ => return self.reject(context, "a JSON value that is neither an object nor text"),
        };
        if let Err(error) = outcome {
            self.reject(context, format_args!("invalid JSON at column {}", error.column()));
        }
    }

    /// Fails, having counted nothing, if `bytes` is not one JSON object.
    fn object(&mut self, bytes: &[u8], context: Context<'_>) -> serde_json::Result<()> {
        let by_field = naming::by_field(&self.rules.clusters, context.rule, bytes);
        let context = by_field.as_ref().map_or(context, |(rule, name)| context.ruled(*rule, name));
        let id_at = glance::own_audit_id(bytes);
        if let Some(allowed) = id_at.and_then(|id_at| glance::allowed(bytes, id_at)) {
            self.allowed(&allowed, context);
            return Ok(());
        }
        let text = json::text(bytes);
        if id_at.is_some() {
            return self.audit_json(&text, context);
        }
        let object = Object::parse(&text)?;
        if !envelope::open(self, &object, context) {
            self.reject(context, format_args!("JSON that is not an audit event, with {}", object.describe()));
        }
        Ok(())
    }

    fn deeper<'a>(&mut self, context: Context<'a>) -> Option<Context<'a>> {
        if context.depth >= MOST_NESTING {
            self.reject(context, "nested too deeply");
            return None;
        }
        Some(Context { depth: context.depth + 1, ..context })
    }

    fn reject(&mut self, context: Context<'_>, reason: impl Display) {
        self.batch.reject(context.place, reason);
    }

    fn reject_as_too_large(&mut self, context: Context<'_>) {
        self.reject(context, format!("larger than the limit of {} bytes for a record", self.rules.limits.record_bytes));
    }

    fn saw_format(&mut self, format: &'static str) {
        self.batch.read.formats.insert(format);
    }

    /// Notes that the cluster was heard, and gives the time to use.
    fn hear(&mut self, context: Context<'_>, time: Time, mut shown: Shown) -> Time {
        let is_ahead = time > self.now + HOUR;
        if is_ahead {
            self.batch.read.future_times += 1;
            shown.add(Shown::FUTURE_TIMES);
        }
        let time = if is_ahead { self.now } else { time };
        self.on_cluster(context, |cluster| {
            cluster.heard.add(Span::at(time));
            cluster.shown.add(shown);
        });
        time
    }

    fn count(&mut self, context: Context<'_>, key: Key, mut denial: Denial) {
        denial.cluster = storable_name(context.cluster);
        denial.make_storable();
        let pattern = Identity::of(&denial, &self.rules.folds).id();
        self.batch.read.denials += 1;
        self.on_cluster(context, |cluster| cluster.denials.push(Entry { key, pattern, denial }));
    }

    fn on_cluster(&mut self, context: Context<'_>, change: impl FnOnce(&mut ClusterBatch)) {
        let cluster = match self.batch.clusters.get_mut(context.cluster) {
            Some(cluster) => cluster,
            None => self.batch.clusters.entry(storable_name(context.cluster)).or_default(),
        };
        cluster.name_source = cluster.name_source.max(context.name_source);
        change(cluster);
    }
}
