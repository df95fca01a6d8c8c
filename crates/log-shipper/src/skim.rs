//! Reads the header of an ordinary record at a fraction of a JSON parser's cost.
//!
//! It knows a strict subset of JSON. Whatever lies outside that is left to
//! `Header::parse`, which alone can say that a line is no record.

use leash_audit::Header;

const MAX_DEPTH: u8 = 8;

/// Always the same as `Header::parse`.
pub fn header(line: &[u8]) -> Option<Header<'_>> {
    skim(line).or_else(|| Header::parse(line))
}

fn skim(line: &[u8]) -> Option<Header<'_>> {
    let text = str::from_utf8(line).ok()?;
    let [mut seq, mut time, mut tool, mut event, mut prev] = [None; 5];
    let rest = object(line, |name, value| {
        let slot = match name {
            b"seq" => &mut seq,
            b"time" => &mut time,
            b"tool" => &mut tool,
            b"event" => &mut event,
            b"prev" => &mut prev,
            _ => return any_value(value, MAX_DEPTH),
        };
        let rest = if name == b"seq" { integer(value)? } else { plain_string(value)?.1 };
        let found = text.get(line.len() - value.len()..line.len() - rest.len())?;
        slot.replace(found).is_none().then_some(rest)
    })?;
    let unquoted = |string| Some(str::strip_prefix(string, '"')?.strip_suffix('"')?.into());
    matches!(rest, b"" | b"\r" | b"\n").then_some(Header {
        seq: seq?.parse().ok()?,
        time: unquoted(time?)?,
        tool: unquoted(tool?)?,
        event: unquoted(event?)?,
        prev: unquoted(prev?)?,
    })
}

// Each of these takes one thing off the front of its input, and returns the rest.

fn object<'a>(
    input: &'a [u8],
    mut value: impl FnMut(&[u8], &'a [u8]) -> Option<&'a [u8]>,
) -> Option<&'a [u8]> {
    let mut rest = input.strip_prefix(b"{")?;
    loop {
        let (name, after) = plain_string(rest)?;
        match value(name, space(after.strip_prefix(b":")?))? {
            [b',', next @ ..] => rest = space(next),
            end => return end.strip_prefix(b"}"),
        }
    }
}

#[inline(always)]
fn any_value(input: &[u8], depth: u8) -> Option<&[u8]> {
    match input {
        [b'"', rest @ ..] => rest_of_string(rest),
        [b'0'..=b'9', ..] => number(input),
        _ => rarer_value(input, depth),
    }
}

fn rarer_value(input: &[u8], depth: u8) -> Option<&[u8]> {
    let depth = depth.checked_sub(1)?;
    match input {
        [b'-', rest @ ..] => number(rest),
        [b'{', b'}', rest @ ..] | [b'[', b']', rest @ ..] => Some(rest),
        [b'{', ..] => object(input, |_, value| any_value(value, depth)),
        [b'[', first @ ..] => {
            let mut rest = any_value(first, depth)?;
            while let [b',', next @ ..] = rest {
                rest = any_value(space(next), depth)?;
            }
            rest.strip_prefix(b"]")
        }
        _ => ["true", "false", "null"].iter().find_map(|word| input.strip_prefix(word.as_bytes())),
    }
}

fn space(mut input: &[u8]) -> &[u8] {
    while let [b' ', rest @ ..] = input {
        input = rest;
    }
    input
}

fn number(input: &[u8]) -> Option<&[u8]> {
    match integer(input)? {
        [b'.', fraction @ ..] => digits(fraction),
        rest => Some(rest),
    }
}

fn digits(input: &[u8]) -> Option<&[u8]> {
    let count = input.iter().position(|byte| !byte.is_ascii_digit())?;
    (count > 0).then(|| &input[count..])
}

fn integer(input: &[u8]) -> Option<&[u8]> {
    match input {
        [b'0', rest @ ..] => Some(rest),
        _ => digits(input),
    }
}

/// A string without escapes: its contents, and the rest.
#[inline(always)]
fn plain_string(input: &[u8]) -> Option<(&[u8], &[u8])> {
    let input = input.strip_prefix(b"\"")?;
    let (contents, rest) = input.split_at(plain_length(input));
    Some((contents, rest.strip_prefix(b"\"")?))
}

#[inline(always)]
fn rest_of_string(mut input: &[u8]) -> Option<&[u8]> {
    loop {
        match &input[plain_length(input)..] {
            [b'"', rest @ ..] => return Some(rest),
            [b'\\', b'"' | b'\\' | b'n' | b'r' | b't', rest @ ..] => input = rest,
            [b'\\', b'u', rest @ ..] if rest.get(..4)?.iter().all(u8::is_ascii_hexdigit) => {
                input = rest
            }
            _ => return None,
        }
    }
}

/// How many bytes come before the first quote, backslash or control character.
#[inline(always)]
fn plain_length(input: &[u8]) -> usize {
    const ONES: u64 = u64::MAX / 0xff;
    // Sets the top bit of the first byte that is below `limit`, and of none before it.
    let below = |word: u64, limit: u64| word.wrapping_sub(ONES * limit) & !word & (ONES << 7);
    let (words, last) = input.as_chunks();
    for (index, word) in words.iter().enumerate() {
        let word = u64::from_le_bytes(*word);
        // Flipping bit 1 turns a quote into 0x20, and keeps the control characters below it.
        let stops = below(word ^ (ONES * 2), 0x21) | below(word ^ (ONES * u64::from(b'\\')), 1);
        if stops != 0 {
            return 8 * index + stops.trailing_zeros() as usize / 8;
        }
    }
    8 * words.len() + last.iter().take_while(|byte| !matches!(byte, b'"' | b'\\' | ..0x20)).count()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_slip_in_a_record_is_judged_otherwise_than_by_the_parser() {
        let agrees = |line: &[u8]| {
            if let Some(skimmed) = skim(line) {
                let (skimmed, parsed) = (Some(skimmed), Header::parse(line));
                assert_eq!(format!("{skimmed:?}"), format!("{parsed:?}"), "{line:?}");
            }
        };
        for line in [
            r#"{"seq":10,"time":"t","tool":"é","event":"e","prev":"0123456789","a":"x\"\\y\n\ud83d"}"#,
            r#"{"m": {"a": [0, true, -1.5, [], {}], "b":null}, "prev": "", "sec": 1, "event":"","tool":"","time":"","seq":0}"#,
            r#"{"seq":18446744073709551615,"time":"","tool":"","tools":"","event":"","prev":""}"#,
        ] {
            let line = line.as_bytes();
            assert!(skim(line).is_some());
            for (before, after) in (0..=line.len()).map(|at| line.split_at(at)) {
                agrees(before);
                for rest in [after, after.get(1..).unwrap_or_default()] {
                    agrees(&[before, rest].concat());
                    (0..=u8::MAX).for_each(|byte| agrees(&[before, &[byte], rest].concat()));
                }
            }
        }
    }
}
