//! What is stored depends only on which events came.

use std::sync::Arc;

use sqlx::AssertSqlSafe;

use super::Commit;
use crate::decode::Rules;
use crate::input::InputName;
use crate::limits::Limits;
use crate::store::filter::Filter;
use crate::store::offsets::{Advance, Offset, Partition, Reader};
use crate::store::page::Paging;
use crate::store::patterns::Sort;
use crate::store::{Error, Store};
use crate::testing::events::{denied, heartbeat, restart};
use crate::testing::{Bench, decode};

/// Every row of every table of counts, without ids and times of writing.
async fn dump(store: &Store) -> Vec<String> {
    let mut rows = Vec::new();
    for table in [
        "cluster",
        "subject",
        "pattern",
        "pair",
        "pair_day",
        "pattern_day",
        "cluster_day",
        "sample",
        "restart_sign",
        "sighting",
        "stint",
    ] {
        let id = if table == "cluster" { "id" } else { "cluster" };
        let query = format!(
            "SELECT '{table} ' || coalesce((SELECT name FROM cluster WHERE id::text = row ->> 'cluster'), '') || (row - '{id}' - 'written_at' - 'review_at')::text
             FROM (SELECT to_jsonb({table}.*) AS row FROM {table}) AS rows ORDER BY 1"
        );
        rows.extend(sqlx::query_scalar::<_, String>(AssertSqlSafe(query)).fetch_all(&store.pool).await.unwrap());
    }
    rows
}

/// Clusters that fall silent, restart and upgrade, with patterns of many rhythms.
fn story(rng: &mut fastrand::Rng) -> Vec<(i64, &'static str, String)> {
    let mut events = Vec::new();
    for cluster in ["east", "west"] {
        let mut second = rng.i64(80_000..86_000);
        for version in ["1.30.0", "1.31.0", "1.30.0", "1.31.1"] {
            let end = second + rng.i64(200..3000);
            events.extend(
                (second..end).step_by(rng.usize(40..320)).map(|second| (second, cluster, heartbeat(version, second))),
            );
            events.extend(restart(second).into_iter().take(rng.usize(5..14)).map(|event| (second, cluster, event)));
            for _ in 0..3 {
                let (who, start) =
                    (["a:one", "a:two"][rng.usize(..2)], if rng.bool() { second } else { rng.i64(second..end) });
                let verb = ["get", "watch"][rng.usize(..2)];
                for second in (start..end).step_by(rng.usize(20..130)).take(rng.usize(1..25)) {
                    events.push((
                        second,
                        cluster,
                        denied(who, &format!("{verb} pods ns{} name{}", rng.u8(..3), rng.u8(..3)), second),
                    ));
                }
            }
            second = end + [0, 1000, 86_400, 200_000][rng.usize(..4)];
        }
    }
    events.sort();
    events
}

#[tokio::test]
async fn order_batching_and_duplicates_do_not_change_what_is_stored() {
    for seed in 0..6 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let story = story(&mut rng);
        let in_order: Vec<(&str, &str)> = story.iter().map(|(_, cluster, event)| (*cluster, event.as_str())).collect();
        let mut shuffled = [&in_order[..], &in_order[..in_order.len() / 2]].concat();
        rng.shuffle(&mut shuffled);

        let mut dumps = Vec::new();
        for (events, batch) in [(&in_order, usize::MAX), (&in_order, rng.usize(3..12)), (&shuffled, rng.usize(10..90))]
        {
            let bench = Bench::new().await;
            bench.set_clock(10_000_000);
            for events in events.chunks(batch) {
                bench.commit(events).await;
            }
            dumps.push(dump(&bench.store).await);
        }
        assert!(dumps[0].len() > 100);
        for other in &dumps[1..] {
            dumps[0].iter().zip(other).for_each(|(expected, found)| assert_eq!(found, expected, "seed {seed}"));
            assert_eq!(other.len(), dumps[0].len(), "seed {seed}");
        }
    }
}

#[tokio::test]
async fn writers_that_race_with_the_same_events_count_them_once() {
    let bench = Bench::new().await;
    let events: Vec<String> =
        (0..300).map(|second| denied(&format!("a:app{}", second % 9), "get pods", second)).collect();
    let forwards: Vec<(&str, &str)> = events
        .iter()
        .zip(["east", "west", "north"].into_iter().cycle())
        .map(|(event, cluster)| (cluster, event.as_str()))
        .collect();
    let backwards = Vec::from_iter(forwards.iter().rev().copied());
    let added = futures_util::future::join_all(
        forwards.chunks(50).chain(backwards.chunks(70)).map(|events| bench.commit(events)),
    )
    .await;
    assert_eq!((added.iter().sum::<u64>(), bench.store.status().await.unwrap().denials), (300, 300));
}

#[tokio::test]
async fn a_consumer_whose_offset_has_moved_adds_nothing() {
    let Bench { store, .. } = Bench::new().await;
    let (reader, partition) =
        (Arc::new(Reader { kafka_cluster: "k".into(), group: "g".into() }), Partition { topic: "t".into(), number: 0 });
    store.offsets(&reader, std::slice::from_ref(&partition), &[0]).await.unwrap();
    let commit = |second| Commit {
        batches: vec![(
            InputName::topic("t"),
            decode(store.rules.clone(), store.now(), &[("c", &denied("a:b", "get pods", second))]),
        )],
        advances: vec![Advance {
            reader: reader.clone(),
            partition: partition.clone(),
            from: 0,
            to: Offset { next_offset: 1, record_timestamp: None },
        }],
    };
    store.commit(&commit(1)).await.unwrap();
    assert!(matches!(store.commit(&commit(2)).await, Err(Error::Fenced { .. })));
    assert_eq!(store.status().await.unwrap().denials, 1);
}

#[tokio::test]
async fn caps_keep_the_totals_exact() {
    let limits = Limits { patterns_per_subject: 3, subjects: 2, clusters: 2, namespaces: 2, ..Limits::default() };
    let bench = Bench::with(Rules { limits, ..Rules::default() }).await;
    for second in 0..10 {
        bench
            .commit(&[
                ("east", &denied("a:noisy", &format!("get kind{second}s"), second)),
                ("east", &denied("a:calm", &format!("get pods ns{second}"), second)),
            ])
            .await;
    }
    for second in 0..10 {
        bench.commit(&[(&format!("cluster-{second}"), &denied(&format!("a:late{second}"), "get pods", second))]).await;
    }
    let patterns = bench.store.patterns(&Filter::default(), Sort::Count, &Paging::default()).await.unwrap().items;
    let mut found: Vec<_> = patterns
        .iter()
        .map(|pattern| {
            (
                pattern.identity.subject.as_deref().unwrap().rsplit(':').next().unwrap(),
                pattern.identity.is_overflow(),
                pattern.count,
            )
        })
        .collect();
    found.sort();
    assert_eq!(
        found,
        [
            ("(overflow)", true, 10),
            ("calm", false, 10),
            ("noisy", false, 1),
            ("noisy", false, 1),
            ("noisy", false, 1),
            ("noisy", true, 7)
        ]
    );
    assert_eq!(bench.store.status().await.unwrap().clusters, 3);
}
