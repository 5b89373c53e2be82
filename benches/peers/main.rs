//! denywatch beside what a team would use instead, on the same data and cores.

#[allow(dead_code, reason = "the tests use the rest of it")]
#[path = "../../tests/it/harness/mod.rs"]
mod harness;

use std::time::{Duration, Instant};

use harness::kafka::{SHARED, Topic};
use harness::{database, eventually, run};
use rdkafka::Message;
use rdkafka::consumer::{BaseConsumer, Consumer};

const EVENTS: usize = 2_000_000;

fn main() {
    let topic = SHARED.topic("bench", 6);
    run(&[
        "simulate",
        "--kafka-brokers",
        &SHARED.address,
        "--kafka-topic",
        &topic.name,
        "--clusters",
        "200",
        "--history",
        "10m",
        "--events",
        &EVENTS.to_string(),
    ])
    .ok();
    for round in 0..4 {
        let (bare, ours) = (bare_loop(&topic, round), denywatch(&topic, round));
        let rate = |took: Duration| EVENTS as f64 / took.as_secs_f64();
        println!(
            "librdkafka {:.0} events/s, denywatch {:.0} events/s, {:.0}%",
            rate(bare),
            rate(ours),
            100.0 * rate(ours) / rate(bare)
        );
    }
}

fn bare_loop(topic: &Topic, round: u32) -> Duration {
    let mut config = SHARED.config();
    config
        .set("group.id", format!("bare-{round}"))
        .set("auto.offset.reset", "earliest")
        .set("enable.auto.commit", "false");
    config
        .set("fetch.queue.backoff.ms", "2")
        .set("queued.max.messages.kbytes", "16384")
        .set("fetch.max.bytes", "16777216")
        .set("fetch.wait.max.ms", "100");
    let consumer: BaseConsumer = config.create().unwrap();
    consumer.subscribe(&[&topic.name]).unwrap();
    let mut sizes = consumer.iter().map(|message| message.unwrap().payload().unwrap().len());
    sizes.next();
    let began = Instant::now();
    std::hint::black_box(sizes.take(EVENTS - 1).sum::<usize>());
    began.elapsed()
}

fn denywatch(topic: &Topic, round: u32) -> Duration {
    let group = format!("ours-{round}");
    let server = harness::Server::start(
        &database(),
        &["--kafka-brokers", &SHARED.address, "--kafka-topic", &topic.name, "--kafka-group", &group],
    );
    eventually("the partitions", || server.log().contains("reading 6 partitions").then_some(()));
    let began = Instant::now();
    assert_eq!(server.after_reading(EVENTS)["denials"], EVENTS / 100);
    began.elapsed()
}
