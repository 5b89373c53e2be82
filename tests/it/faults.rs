//! Faults of PostgreSQL, Kafka and the replicas. Each ends with exact totals, and nothing restarted by hand.

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use rdkafka::admin::AdminOptions;
use reqwest::Method;
use secrecy::ExposeSecret;
use sqlx::Connection;

use crate::harness::events::denied;
use crate::harness::kafka::{Broker, SHARED};
use crate::harness::local::LocalPostgres;
use crate::harness::relay::{Mode, Relay};
use crate::harness::{Server, block_on, database, eventually, folder, free_port, run};
use crate::kafka::denials;

/// Each record was read into the totals once, so the offsets were exact and not only the identities.
#[track_caller]
fn assert_exact(server: &Server, count: usize) {
    let status = server.after_reading(count);
    let input = status["inputs"].as_array().unwrap().last().unwrap();
    assert_eq!([&status["denials"], &input["events"], &input["duplicates"]], [count, count, 0]);
}

#[test]
#[ignore = "needs Kafka"]
fn postgresql_crashes() {
    let (topic, data) = (SHARED.topic("crash", 2), folder());
    let postgres = LocalPostgres::start(&data).unwrap();
    let server = topic.consumer(postgres.url.expose_secret(), &[]);
    topic.send(&denials(0..500));
    server.after_reading(500);
    // When one backend is killed, the server drops them all and recovers from its log.
    let mut victim = block_on(sqlx::PgConnection::connect(postgres.url.expose_secret())).unwrap();
    let backend: i32 = block_on(sqlx::query_scalar("SELECT pg_backend_pid()").fetch_one(&mut victim)).unwrap();
    topic.send(&denials(500..3000));
    kill(Pid::from_raw(backend), Signal::SIGKILL).unwrap();
    topic.send(&denials(3000..3500));
    assert_exact(&server, 3500);
    assert!(std::fs::read_to_string(data.join("postgres.log")).unwrap().contains("automatic recovery"));
}

#[test]
#[ignore = "needs Kafka"]
fn postgresql_loses_a_commits_answer_and_then_hangs() {
    let (topic, relay) = (SHARED.topic("hang", 2), Relay::to(&database()));
    let server = topic.consumer(&relay.url, &["--roles", "ingest,web"]);
    relay.set(Mode::LoseCommitAnswer);
    topic.send(&denials(0..500));
    assert_exact(&server, 500);
    assert!(relay.mode() == Mode::Pass);

    relay.set(Mode::Hang);
    topic.send(&denials(500..1000));
    let webhook =
        server.request(Method::POST, "/api/v1/ingest/c").body(denied("a:b", "get pods", 0)).send().unwrap().status();
    assert_eq!([server.fetch("/readyz").0, webhook.as_u16(), server.fetch("/healthz").0], [503, 503, 200]);
    assert!(server.fetch("/").1.contains("The database is not answering"));
    relay.set(Mode::Pass);
    assert_exact(&server, 1000);
    eventually("readiness", || (server.fetch("/readyz").0 == 200).then_some(()));
}

#[test]
#[ignore = "needs Kafka"]
fn the_broker_restarts() {
    let mut broker = Broker::start(free_port(), free_port(), &[]);
    let topic = broker.topic("restart", 2);
    let server = topic.consumer(&database(), &[]);
    topic.send(&denials(0..500));
    server.after_reading(500);
    broker.restart();
    topic.send(&denials(500..1000));
    assert_exact(&server, 1000);
}

#[test]
#[ignore = "needs Kafka"]
fn two_start_at_once_and_one_is_frozen_past_its_group_timeout() {
    let (topic, database) = (SHARED.topic("frozen", 4), database());
    let [sleeper, other] = std::thread::scope(|threads| {
        [(); 2].map(|()| threads.spawn(|| topic.consumer(&database, &[]))).map(|thread| thread.join().unwrap())
    });
    eventually("the partitions to be shared", || {
        [&sleeper, &other].iter().all(|replica| replica.log().contains("reading 2 partitions")).then_some(())
    });
    topic.send(&denials(0..3000));
    sleeper.signal(Signal::SIGSTOP);
    topic.send(&denials(3000..4000));
    other.after_reading(4000);
    sleeper.signal(Signal::SIGCONT);
    drop(other);
    topic.send(&denials(4000..5000));
    assert_exact(&sleeper, 5000);
}

#[test]
#[ignore = "needs Kafka"]
fn three_replicas_are_killed_at_random_under_load() {
    let (topic, database, mut rng) = (SHARED.topic("chaos", 6), database(), fastrand::Rng::with_seed(3));
    let mut replicas = [(); 3].map(|()| topic.consumer(&database, &[]));
    for round in 0..4 {
        topic.send(&denials(round * 3000..(round + 1) * 3000));
        let victim = rng.usize(..3);
        replicas[victim].after_reading(round as usize * 3000 + 1);
        replicas[victim].signal(Signal::SIGKILL);
        replicas[victim] = topic.consumer(&database, &[]);
    }
    assert_exact(&replicas[0], 12_000);
}

#[test]
#[ignore = "needs Kafka"]
fn retention_passes_the_stored_offset_and_offsets_can_be_moved() {
    let (topic, database) = (SHARED.topic("retention", 1), database());
    topic.send(&denials(0..100));
    topic.consumer(&database, &[]).after_reading(100);
    topic.send(&denials(100..300));
    let mut before = rdkafka::TopicPartitionList::new();
    before.add_partition_offset(&topic.name, 0, rdkafka::Offset::Offset(250)).unwrap();
    block_on(SHARED.admin().delete_records(&before, &AdminOptions::new())).unwrap();
    let server = topic.consumer(&database, &[]);
    assert_exact(&server, 150);
    assert!(server.fetch("/inputs").1.contains("from offset 100 to 250"));

    let settings = [
        "--database-url",
        &database,
        "--kafka-brokers",
        &SHARED.address,
        "--kafka-topic",
        &topic.name,
        "--kafka-group",
        &topic.name,
    ];
    run(&[&["offsets", "--to", "earliest"], &settings[..]].concat()).ok();
    let status = server.after_reading(200);
    assert_eq!([&status["denials"], &status["inputs"][0]["duplicates"], &status["inputs"][0]["gaps"]], [150, 50, 1]);
}

/// `NAMES=1000000 cargo test --release` runs it at full size.
#[test]
#[ignore = "needs Kafka"]
fn one_client_invents_resource_names() {
    let (topic, count) =
        (SHARED.topic("flood", 2), std::env::var("NAMES").map_or(20_000, |count| count.parse().unwrap()));
    let server = topic.consumer(&database(), &[]);
    for start in (0..count).step_by(20_000) {
        topic.send(&Vec::from_iter(
            (start..start + 20_000).map(|number| denied("a:flood", &format!("get kind{number}s"), number / 100)),
        ));
    }
    topic.send(&denials(0..70));
    assert_exact(&server, count as usize + 70);
    let accounts = server.items("/service-accounts?sort=count");
    assert_eq!([&accounts[0]["count"], &accounts[0]["pattern_count"]], [count, 1001]);
    assert!(
        accounts.len() == 8
            && accounts[1..].iter().all(|account| account["count"] == 10 && account["pattern_count"] == 1)
    );
}
