//! A query put together at run time. Its text is only ever our own; values go as parameters.

use sqlx::postgres::{PgArguments, PgRow};
use sqlx::{Arguments, AssertSqlSafe, Encode, FromRow, PgConnection, Postgres, Type};

use super::Result;

#[derive(Default)]
pub struct Sql {
    text: String,
    values: PgArguments,
    error: Option<sqlx::error::BoxDynError>,
}

impl Sql {
    pub fn new(text: &'static str) -> Sql {
        Sql { text: text.to_owned(), ..Sql::default() }
    }

    pub fn text(&mut self, text: &'static str) -> &mut Sql {
        self.text.push_str(text);
        self
    }

    pub fn value<'v>(&mut self, value: impl Encode<'v, Postgres> + Type<Postgres>) -> &mut Sql {
        if let Err(error) = self.values.add(value) {
            self.error = Some(error);
        }
        self.text.push_str(&format!("${}", self.values.len()));
        self
    }

    /// Adds `text` and the value, if there is one.
    pub fn optional<'v>(
        &mut self,
        text: &'static str,
        value: Option<impl Encode<'v, Postgres> + Type<Postgres>>,
    ) -> &mut Sql {
        match value {
            Some(value) => self.text(text).value(value),
            None => self,
        }
    }

    pub fn prefix(&mut self, text: &'static str) -> &mut Sql {
        self.text.insert_str(0, text);
        self
    }

    /// Not prepared: the best plan depends on how much each filter keeps.
    pub async fn fetch<T: for<'r> FromRow<'r, PgRow> + Send + Unpin>(self, db: &mut PgConnection) -> Result<Vec<T>> {
        if let Some(error) = self.error {
            return Err(sqlx::Error::Encode(error).into());
        }
        Ok(sqlx::query_as_with(AssertSqlSafe(self.text), self.values).persistent(false).fetch_all(db).await?)
    }
}
