//! JSON that is read one level at a time, borrowing, and forgiving about types.

use std::borrow::Cow;
use std::fmt;
use std::ops::Deref;

use serde::de::{self, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use crate::time::Time;

/// Invalid UTF-8 is replaced, so that one bad byte does not lose a denial.
pub fn text(bytes: &[u8]) -> Cow<'_, str> {
    str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Cow::Borrowed)
}

/// A string that is borrowed when it has no escapes. It survives a lone surrogate.
#[derive(Clone, Debug, Default)]
pub struct Text<'a>(pub Cow<'a, str>);

impl Deref for Text<'_> {
    type Target = str;
    fn deref(&self) -> &str {
        &self.0
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for Text<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Text<'a>, D::Error> {
        struct AnyText;
        impl<'de> Visitor<'de> for AnyText {
            type Value = Text<'de>;
            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a string")
            }
            fn visit_borrowed_bytes<E: de::Error>(self, bytes: &'de [u8]) -> Result<Text<'de>, E> {
                Ok(Text(text(bytes)))
            }
            fn visit_bytes<E: de::Error>(self, bytes: &[u8]) -> Result<Text<'de>, E> {
                Ok(Text(text(bytes).into_owned().into()))
            }
        }
        deserializer.deserialize_bytes(AnyText)
    }
}

/// An object whose values are not parsed yet.
pub struct Object<'a>(Vec<(Text<'a>, &'a str)>);

impl<'a> Object<'a> {
    pub fn parse(json: &'a str) -> serde_json::Result<Object<'a>> {
        serde_json::from_str(json)
    }

    /// The JSON at a dotted path. Keys may hold dots themselves. `null` is absent.
    pub fn get(&self, path: &str) -> Option<&'a str> {
        self.0.iter().find_map(|(key, value)| match path.strip_prefix(&**key)? {
            "" => Some(*value).filter(|value| *value != "null"),
            rest => {
                let rest = rest.strip_prefix('.').filter(|_| value.starts_with('{'))?;
                Object::parse(value).ok()?.get(rest)
            }
        })
    }

    pub fn text(&self, path: &str) -> Option<Text<'a>> {
        string(self.get(path)?)
    }

    pub fn values(&self) -> impl Iterator<Item = &'a str> {
        self.0.iter().map(|(_, value)| *value)
    }

    /// The keys, for a message that may not show the values.
    pub fn describe(&self) -> String {
        let is_plain =
            |key: &&str| key.len() <= 30 && key.chars().all(|c| c.is_ascii_alphanumeric() || "@_.-".contains(c));
        let keys: Vec<&str> = self.0.iter().map(|(key, _)| &**key).filter(is_plain).take(8).collect();
        if keys.is_empty() { "no keys that we know".to_owned() } else { format!("the keys {}", keys.join(", ")) }
    }
}

impl<'de> Deserialize<'de> for Object<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Object<'de>, D::Error> {
        /// No envelope has more, and a record of only keys would take ten times its size.
        const MOST_KEYS: usize = 1000;
        struct Members;
        impl<'de> Visitor<'de> for Members {
            type Value = Object<'de>;
            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("an object")
            }
            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Object<'de>, A::Error> {
                let mut members = Vec::with_capacity(8);
                while let Some((key, value)) = map.next_entry::<Text<'de>, &RawValue>()? {
                    if members.len() < MOST_KEYS {
                        members.push((key, value.get()));
                    }
                }
                Ok(Object(members))
            }
        }
        deserializer.deserialize_map(Members)
    }
}

pub fn string(json: &str) -> Option<Text<'_>> {
    json.starts_with('"').then(|| serde_json::from_str(json).ok()).flatten()
}

/// Calls `visit` with the index and JSON of each item of a list.
pub fn each<'a>(json: &'a str, visit: impl FnMut(usize, &'a str)) -> serde_json::Result<()> {
    struct Items<F>(F);
    impl<'de, F: FnMut(usize, &'de str)> Visitor<'de> for Items<F> {
        type Value = ();
        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("a list")
        }
        fn visit_seq<A: SeqAccess<'de>>(mut self, mut items: A) -> Result<(), A::Error> {
            let mut index = 0;
            while let Some(item) = items.next_element::<&RawValue>()? {
                (self.0)(index, item.get());
                index += 1;
            }
            Ok(())
        }
    }
    serde_json::Deserializer::from_str(json).deserialize_seq(Items(visit))
}

/// Shippers write 403 as `403`, `403.0` or `"403"`.
pub fn number(json: &str) -> Option<f64> {
    json.trim_matches('"').parse().ok()
}

/// RFC 3339, or the time since 1970 in any unit from seconds to nanoseconds.
pub fn time(json: &str) -> Option<Time> {
    let time = match string(json).and_then(|text| text.parse().ok()) {
        Some(time) => time,
        None => {
            let count = number(json)?;
            let micros = [1e6, 1e3, 1.0, 1e-3]
                .into_iter()
                .map(|unit| count * unit)
                .find(|micros| (1e15..1e16).contains(micros))?;
            Time::from_micros(micros as i64)
        }
    };
    // Go writes an unset time as the year 1.
    (time > Time::MIN).then_some(time)
}
