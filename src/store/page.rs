//! Lists, a page at a time.
//!
//! A cursor is the sort key of the last item, so rows that come or go before it shift nothing.

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use serde::{Deserialize, Serialize};
use sqlx::FromRow;
use sqlx::postgres::PgRow;
use utoipa::{IntoParams, ToSchema};

use super::filter::Window;
use super::sql::Sql;
use super::{Result, Store};

pub const MOST_ITEMS: u16 = 1000;

#[derive(Clone, Debug, Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Paging {
    /// How many items a page has. The default is 100.
    #[param(value_type = Option<u16>, minimum = 1, maximum = 1000)]
    pub limit: Option<Limit>,
    /// The `next_cursor` of the page before.
    #[param(value_type = Option<String>)]
    pub cursor: Option<Cursor>,
}

impl Paging {
    pub fn first(limit: u16) -> Paging {
        Paging { limit: Some(Limit(limit)), cursor: None }
    }
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "i64")]
pub struct Limit(u16);

impl TryFrom<i64> for Limit {
    type Error = String;
    fn try_from(limit: i64) -> std::result::Result<Limit, String> {
        u16::try_from(limit)
            .ok()
            .filter(|limit| (1..=MOST_ITEMS).contains(limit))
            .map(Limit)
            .ok_or_else(|| format!("expected a number from 1 to {MOST_ITEMS}"))
    }
}

/// A listed query gives each row these two columns, and is sorted by them.
#[derive(Clone, Debug, Deserialize, FromRow)]
#[serde(try_from = "String")]
pub struct Cursor {
    rank: Vec<i64>,
    tie: String,
}

impl TryFrom<String> for Cursor {
    type Error = &'static str;
    fn try_from(text: String) -> std::result::Result<Cursor, &'static str> {
        let key = BASE64_URL_SAFE_NO_PAD
            .decode(text)
            .ok()
            .and_then(|json| serde_json::from_slice::<(Vec<i64>, String)>(&json).ok());
        key.filter(|(_, tie)| !tie.contains('\0'))
            .map(|(rank, tie)| Cursor { rank, tie })
            .ok_or("expected the next_cursor of an earlier reply")
    }
}

/// One page of a list.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Page<T> {
    pub items: Vec<T>,
    /// Pass it as `cursor` for the next page. It is null on the last.
    pub next_cursor: Option<String>,
    #[serde(flatten)]
    pub window: Window,
}

impl<T> Page<T> {
    pub fn map<U>(self, convert: impl FnMut(T) -> U) -> Page<U> {
        Page {
            items: self.items.into_iter().map(convert).collect(),
            next_cursor: self.next_cursor,
            window: self.window,
        }
    }

    pub fn within(self, window: Window) -> Page<T> {
        Page { window, ..self }
    }
}

struct Keyed<T>(T, Cursor);

impl<'r, T: FromRow<'r, PgRow>> FromRow<'r, PgRow> for Keyed<T> {
    fn from_row(row: &'r PgRow) -> sqlx::Result<Keyed<T>> {
        Ok(Keyed(T::from_row(row)?, Cursor::from_row(row)?))
    }
}

impl Store {
    pub(super) async fn page<T: for<'r> FromRow<'r, PgRow> + Send + Unpin>(
        &self,
        mut sql: Sql,
        paging: &Paging,
    ) -> Result<Page<T>> {
        let limit = usize::from(paging.limit.map_or(100, |limit| limit.0));
        sql.prefix("SELECT * FROM (").text(") AS listed");
        if let Some(after) = &paging.cursor {
            sql.text(r#" WHERE (rank::bigint[], tie COLLATE "C") > ("#)
                .value(&after.rank)
                .text(", ")
                .value(&after.tie)
                .text(")");
        }
        sql.text(r#" ORDER BY rank::bigint[], tie COLLATE "C" LIMIT "#).value(limit as i64 + 1);
        let mut rows: Vec<Keyed<T>> = self.fetch(sql).await?;
        let next_cursor = rows
            .get(limit)
            .map(|_| &rows[limit - 1].1)
            .map(|last| BASE64_URL_SAFE_NO_PAD.encode(super::types::to_json(&(&last.rank, &last.tie))));
        rows.truncate(limit);
        Ok(Page { items: rows.into_iter().map(|row| row.0).collect(), next_cursor, window: Window::default() })
    }

    pub(super) async fn fetch<T: for<'r> FromRow<'r, PgRow> + Send + Unpin>(&self, sql: Sql) -> Result<Vec<T>> {
        self.run(async |db| sql.fetch(db).await).await
    }
}
