//! The bounds on what one record, client or fleet can make denywatch hold.

use serde::Deserialize;

/// Stands for everything that a cap left out, so that totals stay exact.
pub const OVERFLOW: &str = "(overflow)";

/// The longest stored name, in bytes. Kubernetes' own longest is 253.
pub const NAME_BYTES: usize = 512;
pub const MESSAGE_BYTES: usize = 4096;

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    pub record_bytes: usize,
    pub unpacked_bytes: usize,
    pub patterns_per_subject: usize,
    pub subjects: usize,
    pub clusters: usize,
    /// For one pattern on one cluster.
    pub namespaces: usize,
    /// For one pattern in one namespace of one cluster.
    pub names: usize,
}

impl Default for Limits {
    fn default() -> Limits {
        Limits {
            record_bytes: 16 << 20,
            unpacked_bytes: 64 << 20,
            patterns_per_subject: 1000,
            subjects: 20_000,
            clusters: 20_000,
            namespaces: 100,
            names: 10,
        }
    }
}

/// Makes outside text fit to store: PostgreSQL refuses NUL. A cut text ends in `…`.
pub fn storable(text: &mut String, most_bytes: usize) {
    if memchr::memchr(0, text.as_bytes()).is_some() {
        *text = text.replace('\0', "\u{fffd}");
    }
    if text.len() > most_bytes {
        text.truncate(text.floor_char_boundary(most_bytes - '…'.len_utf8()));
        text.push('…');
    }
}

pub fn storable_name(text: &str) -> String {
    let mut name = text.to_owned();
    storable(&mut name, NAME_BYTES);
    name
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_is_cut_between_characters_and_loses_its_nuls() {
        let mut text = "a\0ééééé".to_owned();
        storable(&mut text, 10);
        assert_eq!(text, "a\u{fffd}é…");
    }
}
