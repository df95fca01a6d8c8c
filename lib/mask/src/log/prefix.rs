//! Finds the end of what a logger puts before each message: a time, a level, a thread, a name.

/// In any case.
#[rustfmt::skip]
const LABELS: [&str; 36] = [
    "trace", "debug", "info", "notice", "warn", "warning", "error", "fatal", "critical", "log", "stdout",
    "stderr", "f", "p", "utc", "am", "pm", "mon", "tue", "wed", "thu", "fri", "sat", "sun", "jan", "feb",
    "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec",
];
const SEPARATORS: [&[u8]; 5] = [b"-", b"--", b"---", b"|", b":"];
const KERNEL_LEVELS: &str = "emerg alert crit err warn notice info debug";
const MAX_WORDS: usize = 16;

/// With the one space that follows it. `None` unless it holds a time, or starts like `[main]` or `INFO`.
pub fn length(line: &[u8]) -> Option<usize> {
    let mut end = facility_and_level(line).unwrap_or(0);
    let mut is_sure = end > 0;
    for _ in 0..MAX_WORDS {
        let Some((spaces, word)) = next_word(&line[end..]) else { break };
        let next = next_word(&line[end + spaces + word.len() + 1..]).map(|(_, next)| next);
        // Numbers and lists that are indented belong to the message.
        let is_joined = spaces < 2 && (end > 0 || spaces == 0);
        let is_name = spaces == 0
            && next.is_some_and(|next| SEPARATORS.contains(&next) || next.starts_with(b":"));
        let is_number = word.iter().filter(|byte| byte.is_ascii_alphabetic()).count() <= 2
            && word.iter().any(u8::is_ascii_digit);
        // So does an indented key such as `debug:`.
        let is_key = spaces >= 2 && (end == 0 || word.len() > 1 && word.ends_with(b":"));
        if word == b"|" && line.ends_with(b" |") && !line.ends_with(b": |") {
            // The row of a table.
            break;
        }
        if !(is_label(word) && !is_key
            || is_joined && (is_number || is_name || SEPARATORS.contains(&word)))
        {
            break;
        }
        is_sure |= end + spaces == 0 && (word.starts_with(b"[") || is_level(word));
        is_sure |= is_time(word);
        end += spaces + word.len() + 1;
    }
    is_sure.then_some(end)
}

/// As `dmesg -x` prints them, each padded to six characters.
fn facility_and_level(line: &[u8]) -> Option<usize> {
    let start = line.iter().take(9).position(|byte| *byte == b':').filter(|at| *at >= 6)? + 1;
    let level = line.get(start..start + 8)?.strip_suffix(b": ")?.trim_ascii_end();
    KERNEL_LEVELS.split(' ').any(|it| it.as_bytes() == level).then_some(start + 8)
}

/// A level, a stream, a part of a date, or anything in brackets.
pub fn is_label(word: &[u8]) -> bool {
    let bare = word.strip_suffix(b":").unwrap_or(word);
    let is_bare_label = || LABELS.iter().any(|it| it.as_bytes().eq_ignore_ascii_case(bare));
    bare.ends_with(b"]") || word == b":" || bare.len() <= 8 && is_bare_label()
}

/// A label in capitals, such as `INFO` or `LOG:`.
pub fn is_level(word: &[u8]) -> bool {
    word.len() >= 4 && !word.iter().any(u8::is_ascii_lowercase) && is_label(word)
}

pub fn is_time(word: &[u8]) -> bool {
    word.windows(4).any(|it| matches!(it, [b'0'..=b'9', b':' | b'.', b'0'..=b'9', b'0'..=b'9']))
}

/// How many spaces come first, and the word, if a space follows it. Brackets may hold spaces.
fn next_word(text: &[u8]) -> Option<(usize, &[u8])> {
    let spaces = text.iter().position(|byte| *byte != b' ')?;
    let (text, mut is_in_brackets) = (&text[spaces..], false);
    let length = text.iter().take(128).position(|byte| {
        is_in_brackets = *byte == b'[' || is_in_brackets && *byte != b']';
        !is_in_brackets && b" \t".contains(byte)
    })?;
    Some((spaces, &text[..length]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_usual_loggers_prefixes_end_before_the_indentation() {
        for prefix in [
            "[   12.345678] ",
            "<6>[   12.345678] ",
            "kern  :info  : [Sat Jan  2 12:00:00 2027] ",
            "daemon:err   : [   12.345678] ",
            "authpriv:notice: ",
            "2027/01/31 12:00:00 [notice] 7#7: ",
            "2027-01-31T12:00:00.1Z stdout F ",
            "2027-01-31 12:00:00,123 - shop.config - INFO - ",
            "2027-01-31 12:00:00.123  INFO 7 --- [  main] c.e.Shop     : ",
            "I0131 12:00:00.123456 main.go:7] ",
            "[2027-01-31 12:00:00] [debug] ",
            "[main] ",
            "INFO: ",
        ] {
            for message in
                ["password: |", "  debug: a b", "  1234 5678", "  - A=1", "Your password is:"]
            {
                let line = format!("{prefix}{message}");
                assert_eq!(length(line.as_bytes()), Some(prefix.len()), "{line}");
            }
        }
        assert_eq!(length(b"password : a b"), None);
    }
}
