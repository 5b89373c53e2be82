//! Takes out the colours that `grep --color`, `jq` and loggers add for a terminal.

use std::io::{self, Read};

const ESCAPE: u8 = 0x1b;

pub fn are_in(bytes: &[u8]) -> bool {
    memchr::memchr_iter(ESCAPE, bytes).any(|at| bytes.get(at + 1) == Some(&b'['))
}

/// `None` if it has no colours.
pub fn without(bytes: &[u8]) -> Option<Vec<u8>> {
    let mut place = Place::Text;
    are_in(bytes).then(|| bytes.iter().copied().filter(|byte| place.keeps(*byte)).collect())
}

/// A stream without its colours.
pub struct Without<R> {
    coloured: R,
    place: Place,
}

impl<R> Without<R> {
    pub fn new(coloured: R) -> Without<R> {
        Without { coloured, place: Place::Text }
    }
}

impl<R: Read> Read for Without<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let (count, mut kept) = (self.coloured.read(buffer)?, 0);
            for index in 0..count {
                buffer[kept] = buffer[index];
                kept += usize::from(self.place.keeps(buffer[index]));
            }
            if kept > 0 || count == 0 {
                return Ok(kept);
            }
        }
    }
}

/// A colour is an escape, a bracket, numbers, and a letter.
#[derive(Clone, Copy)]
enum Place {
    Text,
    AfterEscape,
    InNumbers,
}

impl Place {
    fn keeps(&mut self, byte: u8) -> bool {
        let is_kept;
        (*self, is_kept) = match (*self, byte) {
            (_, ESCAPE) => (Place::AfterEscape, false),
            (Place::AfterEscape, b'[') | (Place::InNumbers, b'0'..=b'9' | b';') => (Place::InNumbers, false),
            (Place::InNumbers, _) => (Place::Text, !byte.is_ascii_alphabetic()),
            _ => (Place::Text, true),
        };
        is_kept
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_colours_go_wherever_a_read_ends() {
        let coloured = b"a[1m \x1b[01;31m\x1b[K403\x1b[m\x1b[Km \x1b[3\n{\x1b\"\x1b[0m";
        for cut in 0..coloured.len() {
            let mut plain = String::new();
            Without::new(coloured[..cut].chain(&coloured[cut..])).read_to_string(&mut plain).unwrap();
            assert_eq!(plain, "a[1m 403m \n{\"", "{cut}");
        }
    }
}
