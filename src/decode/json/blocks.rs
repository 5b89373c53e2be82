//! Reads JSON 64 bytes at a time, with a bit for each byte. The processor's widest vectors are chosen at run time.
//!
//! What `dispatch!` calls must be inlined into it, or it would not be compiled for those vectors.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, mask8x64, u8x64};

const BLOCK: usize = 64;

/// Where the outermost object or list is divided: its opening bracket, its own colons and commas, and its closing
/// bracket. `None` unless `json` is one run of balanced brackets. What lies between the marks is not checked.
pub fn marks(json: &[u8]) -> Option<Vec<u32>> {
    let ([b'{', .., b'}'] | [b'[', .., b']']) = json else { return None };
    dispatch!(Level::new(), simd => find_marks(simd, json))
}

/// What stands between a string's quotes, without its escapes. `None` if it has a bare quote, or a rarer escape than
/// `\"`, `\\`, `\/` and `\n`.
pub fn unescape(text: &[u8]) -> Option<Vec<u8>> {
    dispatch!(Level::new(), simd => drop_escapes(simd, text))
}

#[inline(always)]
fn find_marks<S: Simd>(simd: S, json: &[u8]) -> Option<Vec<u32>> {
    let mut marks = Vec::with_capacity(BLOCK);
    marks.push(0);
    let (mut escapes, mut in_string, mut depth) = (Escapes::default(), 0, 0_usize);
    let (whole, last) = blocks(json);
    for (index, block) in whole.iter().chain([&last]).enumerate() {
        let bytes = u8x64::from_slice(simd, block);
        let quotes = bits(bytes, b'"') & !escapes.escaped(bits(bytes, b'\\'));
        if quotes == 0 && in_string != 0 {
            continue;
        }
        let strings = between(quotes) ^ in_string;
        in_string = (strings >> 63).wrapping_neg();

        // Square brackets differ from braces in one bit.
        let (openers, closers) = (bits(bytes | 0x20, b'{'), bits(bytes | 0x20, b'}'));
        let mut outermost = if depth == 1 { !0 } else { 0 };
        for at in Ones((openers | closers) & !strings) {
            depth = if openers >> at & 1 == 1 { depth + 1 } else { depth - 1 };
            let from_here = !0 << at;
            outermost = if depth == 1 { outermost | from_here } else { outermost & !from_here };
            if depth == 0 && index * BLOCK + at != json.len() - 1 {
                return None;
            }
        }
        for at in Ones((bits(bytes, b':') | bits(bytes, b',')) & outermost & !strings) {
            marks.push((index * BLOCK + at) as u32);
        }
    }
    marks.push(u32::try_from(json.len() - 1).ok()?);
    (depth == 0).then_some(marks)
}

#[inline(always)]
fn drop_escapes<S: Simd>(simd: S, text: &[u8]) -> Option<Vec<u8>> {
    let (mut plain, mut escapes, mut dropped) = (Vec::with_capacity(text.len() + BLOCK), Escapes::default(), 0);
    let (whole, last) = blocks(text);
    for block in whole.iter().chain([&last]) {
        let bytes = u8x64::from_slice(simd, block);
        let (quotes, backslashes, ns) = (bits(bytes, b'"'), bits(bytes, b'\\'), bits(bytes, b'n'));
        let escaped = escapes.escaped(backslashes);
        if quotes & !escaped != 0 || escaped & !(quotes | backslashes | ns | bits(bytes, b'/')) != 0 {
            return None;
        }
        let kept = !backslashes | escaped;
        let bytes = mask8x64::from_bitmask(simd, ns & escaped).select(u8x64::splat(simd, b'\n'), bytes);
        plain.extend_from_slice(bytes.compress(mask8x64::from_bitmask(simd, kept)).as_slice());
        plain.truncate(plain.len() - kept.count_zeros() as usize);
        dropped += kept.count_zeros() as usize;
    }
    plain.truncate(text.len() - dropped);
    Some(plain)
}

/// The whole blocks, and the rest filled up with spaces.
#[inline(always)]
fn blocks(bytes: &[u8]) -> (&[[u8; BLOCK]], [u8; BLOCK]) {
    let ((whole, rest), mut last) = (bytes.as_chunks(), [b' '; BLOCK]);
    last[..rest.len()].copy_from_slice(rest);
    (whole, last)
}

#[inline(always)]
fn bits<S: Simd>(bytes: u8x64<S>, wanted: u8) -> u64 {
    bytes.simd_eq(wanted).to_bitmask()
}

/// The bytes that have an odd number of `quotes` at or before them.
#[inline(always)]
fn between(quotes: u64) -> u64 {
    [1, 2, 4, 8, 16, 32].into_iter().fold(quotes, |odd, shift| odd ^ odd << shift)
}

#[derive(Default)]
struct Escapes {
    /// 1 if the last block ended in the middle of an escape.
    carried: u64,
}

impl Escapes {
    /// The bytes of the next block that a backslash escapes.
    #[inline(always)]
    fn escaped(&mut self, backslashes: u64) -> u64 {
        // A backslash that is escaped itself starts no escape.
        let mut starts = backslashes & !self.carried;
        while let Some(second) = Ones(starts & starts << 1).next() {
            starts ^= 1 << second;
        }
        starts << 1 | std::mem::replace(&mut self.carried, starts >> 63)
    }
}

/// The places of the bits that are set, the lowest first.
struct Ones(u64);

impl Iterator for Ones {
    type Item = usize;
    #[inline(always)]
    fn next(&mut self) -> Option<usize> {
        let lowest = std::num::NonZero::new(self.0)?.trailing_zeros();
        self.0 &= self.0 - 1;
        Some(lowest as usize)
    }
}
