//! Strings as Go's `%q` writes them, which is how the apiserver quotes what a client chose.

use std::borrow::Cow;

/// The quoted string that `text` starts with, and what follows it.
pub fn take(text: &str) -> Option<(Cow<'_, str>, &str)> {
    let body = text.strip_prefix('"')?;
    let stop = memchr::memchr2(b'"', b'\\', body.as_bytes())?;
    if body.as_bytes()[stop] == b'"' {
        return Some((Cow::Borrowed(&body[..stop]), &body[stop + 1..]));
    }
    let mut value = String::new();
    let mut chars = body.chars();
    loop {
        match chars.next()? {
            '"' => return Some((Cow::Owned(value), chars.as_str())),
            '\\' => value.push(escaped(&mut chars)?),
            plain => value.push(plain),
        }
    }
}

fn escaped(chars: &mut std::str::Chars<'_>) -> Option<char> {
    let digits = match chars.next()? {
        'x' => 2,
        'u' => 4,
        'U' => 8,
        'a' => return Some('\x07'),
        'b' => return Some('\x08'),
        'f' => return Some('\x0c'),
        'n' => return Some('\n'),
        'r' => return Some('\r'),
        't' => return Some('\t'),
        'v' => return Some('\x0b'),
        other => return Some(other),
    };
    let code = (0..digits).try_fold(0, |code, _| Some(code << 4 | chars.next()?.to_digit(16)?))?;
    Some(char::from_u32(code).unwrap_or(char::REPLACEMENT_CHARACTER))
}

#[cfg(test)]
mod tests {
    #[test]
    fn escapes_are_undone() {
        let (value, rest) = super::take(r#""a\"b\\\n\x00\u00e9" rest"#).unwrap();
        assert_eq!((&*value, rest), ("a\"b\\\n\0é", " rest"));
        assert_eq!(super::take(r#""never closed\""#), None);
    }
}
