//! Kafka offsets. They move by compare-and-set in the transaction that adds the counts, which also
//! fences a consumer that has lost its partition.

use std::sync::Arc;

use sqlx::PgConnection;

use super::types::each;
use super::{Error, Result, Store, begin};
use crate::input::InputName;
use crate::time::Time;

/// Whose offsets they are.
#[derive(Debug)]
pub struct Reader {
    pub kafka_cluster: String,
    pub group: String,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Partition {
    pub topic: String,
    pub number: i32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, sqlx::FromRow)]
pub struct Offset {
    pub next_offset: i64,
    pub record_timestamp: Option<i64>,
}

#[derive(Clone, Debug)]
pub struct Advance {
    pub reader: Arc<Reader>,
    pub partition: Partition,
    pub from: i64,
    pub to: Offset,
}

/// How far a partition's reader is from its end.
pub struct Lag {
    pub partition: Partition,
    pub records: i64,
    /// The latest time at which the partition ended no later than where the reader now is.
    pub caught_up_at: Option<Time>,
}

impl Store {
    /// The stored offset of each partition, in the order given. A new one starts at its `earliest`.
    pub async fn offsets(&self, reader: &Reader, partitions: &[Partition], earliest: &[i64]) -> Result<Vec<Offset>> {
        let (topics, numbers) =
            (each(partitions, |partition| partition.topic.as_str()), each(partitions, |partition| partition.number));
        self.run(async |db| {
            sqlx::query("INSERT INTO kafka_offset SELECT $1, $2, * FROM unnest($3::text[], $4::int[], $5::bigint[]) ORDER BY 3, 4 ON CONFLICT DO NOTHING")
                .bind(&reader.kafka_cluster)
                .bind(&reader.group)
                .bind(&topics)
                .bind(&numbers)
                .bind(earliest)
                .execute(&mut *db)
                .await?;
            let stored = sqlx::query_as(
                "SELECT next_offset, record_timestamp FROM unnest($3::text[], $4::int[]) WITH ORDINALITY AS wanted (topic, partition, n)
                 JOIN kafka_offset USING (topic, partition) WHERE kafka_cluster = $1 AND group_id = $2 ORDER BY n",
            );
            Ok(stored
                .bind(&reader.kafka_cluster)
                .bind(&reader.group)
                .bind(&topics)
                .bind(&numbers)
                .fetch_all(db)
                .await?)
        })
        .await
    }

    /// Moves an offset over records that cannot be read any more, and keeps a note of it.
    pub async fn skip_gap(&self, skip: Advance, reason: &str) -> Result<()> {
        self.run(async |connection| {
            let mut transaction = begin(connection).await?;
            advance(&mut transaction, std::slice::from_ref(&skip)).await?;
            sqlx::query("INSERT INTO gap (input, partition, reason, from_offset, to_offset, at) VALUES ($1, $2, $3, $4, $5, $6)")
                .bind(InputName::topic(&skip.partition.topic).name)
                .bind(skip.partition.number)
                .bind(reason)
                .bind(skip.from)
                .bind(skip.to.next_offset)
                .bind(self.now())
                .execute(&mut *transaction)
                .await?;
            Ok(transaction.commit().await?)
        })
        .await
    }

    /// Sets an offset whatever it was, which fences its consumer.
    pub async fn move_offset(&self, reader: &Reader, partition: &Partition, next_offset: i64) -> Result<()> {
        let query = sqlx::query(
            "UPDATE kafka_offset SET next_offset = $5, record_timestamp = NULL WHERE (kafka_cluster, group_id, topic, partition) = ($1, $2, $3, $4)",
        );
        let query = query
            .bind(&reader.kafka_cluster)
            .bind(&reader.group)
            .bind(&partition.topic)
            .bind(partition.number)
            .bind(next_offset);
        self.run(async |db| Ok(query.execute(db).await.map(drop)?)).await
    }

    pub async fn note_lags(&self, reader: &Reader, lags: &[Lag]) -> Result<()> {
        let query = sqlx::query(
            "UPDATE kafka_offset held SET lag = new.lag, checked_at = $7, caught_up_at = greatest(held.caught_up_at, new.caught_up_at)
             FROM unnest($3::text[], $4::int[], $5::bigint[], $6::timestamptz[]) AS new (topic, partition, lag, caught_up_at)
             WHERE (held.kafka_cluster, held.group_id, held.topic, held.partition) = ($1, $2, new.topic, new.partition)",
        )
        .bind(&reader.kafka_cluster)
        .bind(&reader.group)
        .bind(each(lags, |lag| lag.partition.topic.as_str()))
        .bind(each(lags, |lag| lag.partition.number))
        .bind(each(lags, |lag| lag.records))
        .bind(each(lags, |lag| lag.caught_up_at))
        .bind(self.now());
        self.run(async |db| Ok(query.execute(db).await.map(drop)?)).await
    }
}

/// All of `advances` have one reader.
pub(super) async fn advance(db: &mut PgConnection, advances: &[Advance]) -> Result<()> {
    let Some(Advance { reader, .. }) = advances.first() else { return Ok(()) };
    let moved: Vec<(String, i32)> = sqlx::query_as(
        "UPDATE kafka_offset held SET next_offset = new.next_offset, record_timestamp = new.record_timestamp
         FROM unnest($3::text[], $4::int[], $5::bigint[], $6::bigint[], $7::bigint[]) AS new (topic, partition, expected, next_offset, record_timestamp)
         WHERE (held.kafka_cluster, held.group_id, held.topic, held.partition, held.next_offset) = ($1, $2, new.topic, new.partition, new.expected)
         RETURNING held.topic, held.partition",
    )
    .bind(&reader.kafka_cluster)
    .bind(&reader.group)
    .bind(each(advances, |advance| advance.partition.topic.as_str()))
    .bind(each(advances, |advance| advance.partition.number))
    .bind(each(advances, |advance| advance.from))
    .bind(each(advances, |advance| advance.to.next_offset))
    .bind(each(advances, |advance| advance.to.record_timestamp))
    .fetch_all(db)
    .await?;
    let stuck = || {
        advances
            .iter()
            .map(|advance| (advance.partition.topic.clone(), advance.partition.number))
            .find(|partition| !moved.contains(partition))
    };
    match (moved.len() < advances.len()).then(stuck).flatten() {
        Some((topic, partition)) => Err(Error::Fenced { topic, partition }),
        None => Ok(()),
    }
}
