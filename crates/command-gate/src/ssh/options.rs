//! Reads the arguments of ssh, scp and sftp as OpenSSH's own getopt does.

use leash_ssh::FLAGS_WITH_VALUE;

const SCHEMES: [&str; 4] = ["ssh://", "scp://", "sftp://", "rsync://"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Flag<'a> {
    pub letter: char,
    /// Empty for a flag that takes none.
    pub value: &'a str,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Invocation<'a> {
    pub flags: Vec<Flag<'a>>,
    pub destination: Option<&'a str>,
    pub command: &'a [String],
}

impl<'a> Invocation<'a> {
    /// ssh takes options both before and after the destination, up to the command's first word.
    pub fn parse(arguments: &'a [String]) -> Self {
        let (mut flags, mut command, terminated) = getopt(arguments, FLAGS_WITH_VALUE);
        let destination = command.split_off_first().map(String::as_str);
        if !terminated {
            let more;
            (more, command, _) = getopt(command, FLAGS_WITH_VALUE);
            flags.extend(more);
        }
        Self { flags, destination, command }
    }
}

/// The leading flags, what follows them, and whether `--` ended them.
pub fn getopt<'a>(mut words: &'a [String], valued: &str) -> (Vec<Flag<'a>>, &'a [String], bool) {
    let mut flags = Vec::new();
    while let Some(cluster) = words.first().and_then(|word| word.strip_prefix('-'))
        && !cluster.is_empty()
    {
        words = &words[1..];
        if cluster == "-" {
            return (flags, words, true);
        }
        let mut letters = cluster.chars();
        while let Some(letter) = letters.next() {
            if valued.contains(letter) {
                let value = match letters.as_str() {
                    "" => words.split_off_first().map_or("", String::as_str),
                    attached => attached,
                };
                flags.push(Flag { letter, value });
                break;
            }
            flags.push(Flag { letter, value: "" });
        }
    }
    (flags, words, false)
}

/// The keyword, in lower case, and the value of a `-o` option.
///
/// ssh skips a leading blank or `=`. It drops quotes in the keyword, which ends at a closing one.
pub fn setting(option: &str) -> (String, &str) {
    let separates = |c: char| c.is_ascii_whitespace() || c == '=';
    let mut rest = option.trim_start_matches(separates);
    rest = rest.strip_prefix("\"\"").map_or(rest, |rest| rest.trim_start_matches(separates));
    let (start, rest) =
        rest.split_at(rest.find(|c| separates(c) || c == '"').unwrap_or(rest.len()));
    let (end, value) = match rest.strip_prefix('"') {
        Some(quoted) => quoted.split_once('"').unwrap_or((quoted, "")),
        None => ("", rest),
    };
    let value = value.trim_ascii();
    let keyword = format!("{start}{end}").to_ascii_lowercase();
    (keyword, value.strip_prefix('=').unwrap_or(value).trim_ascii())
}

/// The user, if there is one, and the host of `[user@]host` or `scheme://[user@]host[:port][/path]`.
pub fn user_and_host(destination: &str) -> (Option<&str>, &str) {
    let uri = SCHEMES.iter().find_map(|scheme| destination.strip_prefix(scheme));
    let authority = uri.map_or(destination, |uri| uri.split('/').next().unwrap_or(uri));
    let (user, host) = authority.rsplit_once('@').map_or((None, authority), |(u, h)| (Some(u), h));
    match host.strip_prefix('[').and_then(|host| host.split_once(']')) {
        Some((bracketed, _)) => (user, bracketed),
        None if uri.is_some() => (user, host.split(':').next().unwrap_or(host)),
        None => (user, host),
    }
}

/// The `[user@]host` or URI of a transfer's operand that is not a local path.
pub fn remote_part(operand: &str) -> Option<&str> {
    if SCHEMES[1..].iter().any(|scheme| operand.starts_with(scheme)) {
        return Some(operand);
    }
    let end = operand.find("]:").map(|bracket| bracket + 1).or_else(|| operand.find(':'))?;
    Some(&operand[..end]).filter(|host| !host.is_empty() && !host.contains('/'))
}
