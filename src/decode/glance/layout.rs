//! The quickest glance: at an event as the apiserver itself writes it, with its keys in order and no bodies.
//!
//! Each key must come exactly where the last value ended. A quote inside a string is always escaped, so no text can
//! pass for a key, and an event that is cut, or has another joined to it, does not fit.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, u8x64};

use super::Glance;

const START: &str = r#"{"kind":"Event","apiVersion":"audit.k8s.io/v1""#;
const BLOCK: usize = 64;
const UUID_BYTES: usize = 36;
const TIME_BYTES: usize = 27;

/// `None` if `json` does not fit, and then `glance` is of no use.
pub fn read<'a>(json: &'a str, glance: &mut Glance<'a>) -> Option<()> {
    let is_fit = json.starts_with(START) && json.len() >= BLOCK;
    is_fit.then(|| dispatch!(Level::new(), simd => Cursor { simd, json, at: START.len() }.event(glance)))?
}

struct Cursor<'a, S> {
    simd: S,
    json: &'a str,
    at: usize,
}

// What `dispatch!` calls must be inlined into it, or it would not be compiled for the processor's vectors.
impl<'a, S: Simd> Cursor<'a, S> {
    #[inline(always)]
    fn event(mut self, glance: &mut Glance<'a>) -> Option<()> {
        self.usually(r#","level":""#, r#""Metadata""#)?;
        glance.audit_id = self.string_of(UUID_BYTES, r#","auditID":""#)?;
        glance.stage = self.usually(r#","stage":""#, r#""ResponseComplete""#)?;
        glance.uri = self.string(r#","requestURI":""#)?;
        glance.verb = self.string(r#","verb":""#)?;
        glance.user = self.object(r#","user":{"#)?;
        self.string(r#","sourceIPs":[""#)?;
        while self.string(r#",""#).is_some() {}
        glance.agent = self.string(r#"],"userAgent":""#)?;
        glance.object = self.object(r#","objectRef":{"#).unwrap_or_default();
        glance.status = self.usually(r#","responseStatus":{"#, super::SUCCESS).unwrap_or_default();
        glance.time = self.string_of(TIME_BYTES, r#","requestReceivedTimestamp":""#)?;
        self.string_of(TIME_BYTES, r#","stageTimestamp":""#)?;
        glance.annotations = self.object(r#","annotations":{"#).unwrap_or_default();
        // A shipper may add members of its own.
        while self.json.as_bytes()[self.at..] != *b"}" {
            let key =
                self.string(r#",""#).filter(|key| key.as_bytes()[1].is_ascii_alphabetic() || key.starts_with("\"@"))?;
            let value = if let Some(text) = self.string(r#":""#) { text } else { self.object(":{")? };
            glance.take(&key.as_bytes()[1..key.len() - 1], || value);
        }
        Some(())
    }

    /// Moves past a member whose `opening` ends with the first byte of its value.
    #[inline(always)]
    fn string(&mut self, opening: &str) -> Option<&'a str> {
        let start = self.value_after(opening)?;
        let end = self.find([b'"'], start + 1).filter(|end| self.json.as_bytes()[end - 1] != b'\\')?;
        self.take(start, end)
    }

    /// Each search must wait for the one before it, so a value that can be guessed is tried first.
    #[inline(always)]
    fn usually(&mut self, opening: &str, usual: &str) -> Option<&'a str> {
        let start = self.value_after(opening)?;
        if self.json.as_bytes()[start..].starts_with(usual.as_bytes()) {
            self.take(start, start + usual.len() - 1)
        } else if usual.starts_with('"') {
            self.string(opening)
        } else {
            self.object(opening)
        }
    }

    /// A string of a known length needs no search.
    #[inline(always)]
    fn string_of(&mut self, length: usize, opening: &str) -> Option<&'a str> {
        let start = self.value_after(opening)?;
        self.take(start, start + length + 1).filter(|string| string.ends_with('"'))
    }

    /// Strings are not followed. A `{` counts only straight after a key. A `}` in a string ends the object too early,
    /// and then the next key is not where it must be.
    #[inline(always)]
    fn object(&mut self, opening: &str) -> Option<&'a str> {
        let start = self.value_after(opening)?;
        let (mut end, mut depth) = (start, 1);
        while depth > 0 {
            end = if self.json.as_bytes().get(end + 1) == Some(&b'}') {
                end + 1
            } else {
                self.find([b'{', b'}'], end + 1)?
            };
            depth += match self.json.as_bytes()[..=end] {
                [.., b'}'] => -1,
                [.., b'a'..=b'z', b'"', b':', b'{'] => 1,
                _ => return None,
            };
        }
        self.take(start, end)
    }

    #[inline(always)]
    fn value_after(&self, opening: &str) -> Option<usize> {
        self.json.as_bytes()[self.at..].starts_with(opening.as_bytes()).then(|| self.at + opening.len() - 1)
    }

    #[inline(always)]
    fn take(&mut self, start: usize, end: usize) -> Option<&'a str> {
        self.at = end + 1;
        self.json.get(start..end + 1)
    }

    /// As `memchr` does, whose call would take longer than most of these searches.
    #[inline(always)]
    fn find<const N: usize>(&self, wanted: [u8; N], mut from: usize) -> Option<usize> {
        while from < self.json.len() {
            // The last block is moved back, to fit.
            let start = from.min(self.json.len() - BLOCK);
            let block = u8x64::from_slice(self.simd, &self.json.as_bytes()[start..start + BLOCK]);
            let mut found = 0;
            for byte in wanted {
                found |= block.simd_eq(byte).to_bitmask() >> (from - start);
            }
            if found != 0 {
                return Some(from + found.trailing_zeros() as usize);
            }
            from = start + BLOCK;
        }
        None
    }
}
