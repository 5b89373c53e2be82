//! How the domain's types are written to columns.

use chrono::{DateTime, Utc};
use sqlx::encode::IsNull;
use sqlx::error::BoxDynError;
use sqlx::postgres::{PgArgumentBuffer, PgHasArrayType, PgTypeInfo, PgValueRef};
use sqlx::{Decode, Encode, Postgres, Type};

use crate::id::Id;
use crate::spans::Spans;
use crate::time::Time;

macro_rules! column {
    ($(<const $size:ident>)? type $ours:ty as $stored:ty, $write:expr, $read:expr) => {
        impl$(<const $size: u64>)? Type<Postgres> for $ours {
            fn type_info() -> PgTypeInfo {
                <$stored as Type<Postgres>>::type_info()
            }
        }

        impl$(<const $size: u64>)? PgHasArrayType for $ours {
            fn array_type_info() -> PgTypeInfo {
                <$stored as PgHasArrayType>::array_type_info()
            }
        }

        impl$(<const $size: u64>)? Encode<'_, Postgres> for $ours {
            fn encode_by_ref(&self, buffer: &mut PgArgumentBuffer) -> Result<IsNull, BoxDynError> {
                let write: fn(&$ours) -> $stored = $write;
                <$stored as Encode<'_, Postgres>>::encode(write(self), buffer)
            }
        }

        impl$(<const $size: u64>)? Decode<'_, Postgres> for $ours {
            fn decode(value: PgValueRef<'_>) -> Result<$ours, BoxDynError> {
                let read: fn($stored) -> Result<$ours, BoxDynError> = $read;
                read(<$stored as Decode<'_, Postgres>>::decode(value)?)
            }
        }
    };
}

/// Enums are stored by the names that the API gives them.
macro_rules! named_columns {
    ($($ours:ty),*) => {
        $(column!(type $ours as String, |value| <&str>::from(*value).to_owned(), |name| Ok(name.parse()?));)*
    };
}

column!(type Time as DateTime<Utc>, |time| time.utc(), |time| Ok(time.into()));
column!(type Id as i64, |id| id.0, |bits| Ok(Id(bits)));
column!(<const BRIDGE> type Spans<BRIDGE> as Vec<u8>, Spans::to_bytes, |bytes| Ok(Spans::from_bytes(&bytes)));
named_columns!(
    crate::cluster::NameSource,
    crate::denial::Cause,
    crate::denial::subject::SubjectKind,
    crate::input::InputKind,
    crate::operator::OwnerSource,
    crate::pattern::Scope,
    crate::pattern::State,
    crate::store::alerts::AlertKind,
    crate::store::alerts::AlertState,
    crate::upgrade::sighting::Evidence
);

/// One column of `rows`, as an array for `unnest`.
pub fn each<'a, R: 'a, T>(rows: impl IntoIterator<Item = &'a R>, column: impl FnMut(&'a R) -> T) -> Vec<T> {
    rows.into_iter().map(column).collect()
}

pub fn to_json(value: &impl serde::Serialize) -> String {
    serde_json::to_string(value).expect("our types have string keys")
}

pub fn from_json<T: serde::de::DeserializeOwned>(json: &str) -> sqlx::Result<T> {
    serde_json::from_str(json).map_err(|error| sqlx::Error::Decode(error.into()))
}

/// In the API an absent value is `null`, also where a list is expected.
pub fn null_as_default<'de, D: serde::Deserializer<'de>, T: Default + serde::Deserialize<'de>>(
    deserializer: D,
) -> Result<T, D::Error> {
    <Option<T> as serde::Deserialize>::deserialize(deserializer).map(Option::unwrap_or_default)
}
