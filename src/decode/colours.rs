//! Takes out the colours that `grep --color`, `jq` and loggers add for a terminal. It happens before
//! text is split into records. Colours that a logger has escaped, as in `\u001b`, are left to `denial::log`.

const ESCAPE: u8 = 0x1b;

pub fn are_in(text: &[u8]) -> bool {
    memchr::memchr(ESCAPE, text).is_some()
}

/// Where a stream is in a colour, which is an escape, a bracket, numbers, and a letter.
#[derive(Clone, Copy, PartialEq)]
pub enum Remover {
    Outside,
    AfterEscape,
    InNumbers,
}

impl Remover {
    /// The next part of the stream, without its colours.
    pub fn clean(&mut self, text: &[u8]) -> Vec<u8> {
        text.iter().copied().filter(|byte| self.keeps(*byte)).collect()
    }

    fn keeps(&mut self, byte: u8) -> bool {
        use Remover::*;
        let is_kept;
        (*self, is_kept) = match (*self, byte) {
            (_, ESCAPE) => (AfterEscape, false),
            (AfterEscape, b'[' | b'(') | (InNumbers, b'0'..=b'?') => (InNumbers, false),
            (InNumbers, _) => (Outside, !byte.is_ascii_alphabetic()),
            _ => (Outside, true),
        };
        is_kept
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_colours_go_wherever_a_part_ends() {
        let coloured = b"a[1m \x1b[01;31m\x1b[K403\x1b[m\x1b[Km \x1b(B\x1b[38:5:196m\x1b[?25l\x1b[3\n{\x1b\"\x1b[0m";
        for cut in 0..coloured.len() {
            let mut remover = Remover::Outside;
            let plain = [remover.clean(&coloured[..cut]), remover.clean(&coloured[cut..])].concat();
            assert_eq!(plain, b"a[1m 403m \n{\"", "{cut}");
        }
    }
}
