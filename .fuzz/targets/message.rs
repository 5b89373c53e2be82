//! Any bytes as a Kafka message: compression, protobuf, envelopes, events and their messages.

#![no_main]

use denywatch_fuzz::decode::{Context, Decoder, Place};
use denywatch_fuzz::time::Time;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let mut decoder = Decoder::new(Default::default(), Time::from_micros(1_800_000_000_000_000));
    decoder.message(bytes, Context::new(Place::Other("fuzz")));
    for entry in decoder.finish().clusters.values().flat_map(|cluster| &cluster.denials) {
        // PostgreSQL would refuse a NUL for ever, and so stop the partition.
        let stored = serde_json::to_string(&entry.denial("")).unwrap();
        assert!(!stored.replace(r"\\", "").contains(r"\u0000"));
    }
});
