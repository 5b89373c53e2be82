//! The pure layer of denywatch, compiled on its own so that fuzzing needs neither librdkafka nor a public API.

#![allow(dead_code, unused_imports)]

#[path = "../../src/batch/mod.rs"]
pub mod batch;
#[path = "../../src/cluster.rs"]
pub mod cluster;
#[path = "../../src/decode/mod.rs"]
pub mod decode;
#[path = "../../src/denial/mod.rs"]
pub mod denial;
#[path = "../../src/id.rs"]
pub mod id;
#[path = "../../src/limits.rs"]
pub mod limits;
#[path = "../../src/operator/mod.rs"]
pub mod operator;
#[path = "../../src/pattern/mod.rs"]
pub mod pattern;
#[path = "../../src/spans.rs"]
pub mod spans;
#[path = "../../src/thresholds.rs"]
pub mod thresholds;
#[path = "../../src/time.rs"]
pub mod time;
#[path = "../../src/upgrade/mod.rs"]
pub mod upgrade;
#[path = "../../src/words.rs"]
pub mod words;
