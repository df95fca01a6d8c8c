//! What a line seems to do with its stdin. No permission depends on this.

use super::pipelines::{is_file, pipelines};

const SHELLS: &str = "sh bash dash ash ksh zsh";
/// Programs that take a user or a file, and then give their `-c` to a shell.
const SHELL_STARTERS: &str = "su runuser flock";
/// Programs that may name a shell, and are not fed through it.
const NOT_LAUNCHERS: &str = "useradd usermod find";
/// Programs and keywords that run the rest of their line.
const WRAPPERS: &str = "sudo env exec nice nohup setsid timeout busybox time { ! if then else do";
/// Programs that copy stdin unless they are given a file.
const FILTERS: [&str; 8] = ["cat", "base64", "gzip", "gunzip", "zcat", "xz", "zstd", "sort"];
/// Programs whose output is not made of stdin. `is_copying` knows when that of `cat` or `dd` is.
const IGNORE_STDIN: &str = ": true echo printf date cat dd ls find df du ps ss dmesg journalctl \
    systemctl crontab apt apt-get dpkg make curl wget rsync pg_dump pg_dumpall mysqldump";
/// Bounds the work on a line of `sh -c` within `sh -c`.
const MAX_DEPTH: u8 = 8;

/// Whether a shell takes its script from the line's stdin, which the audit log then keeps.
pub fn reads_script_from_stdin(line: &[u8]) -> bool {
    any_reader(line, |run| run.script() == Some(Script::Stdin))
}

/// Whether the line copies its stdin. It may empty a file as it starts, so it must not start without it.
pub fn copies_stdin(line: &[u8]) -> bool {
    !line.contains(&b'<') && any_reader(line, Run::is_copying)
}

/// Whether the line empties a file for the output of a program that could be reading stdin.
pub fn may_overwrite_from_stdin(line: &[u8]) -> bool {
    any_reader(line, |run| run.is_copying() || run.ends_in_file && !run.ignores_stdin())
}

/// One program of a line, without its wrappers.
struct Run {
    program: String,
    arguments: Vec<String>,
    gets_stdin: bool,
    /// It, or what it feeds, empties a file.
    ends_in_file: bool,
}

fn any_reader(line: &[u8], test: fn(&Run) -> bool) -> bool {
    runs(&String::from_utf8_lossy(line), 0).iter().any(|run| run.gets_stdin && test(run))
}

fn runs(line: &str, depth: u8) -> Vec<Run> {
    let mut all = Vec::new();
    for pipeline in pipelines(line) {
        let mut feeds_file = false;
        for (place, command) in pipeline.iter().enumerate().rev() {
            let run = Run::new(&command.words);
            let mut inner = match run.script() {
                Some(Script::Line(line)) if depth < MAX_DEPTH => runs(line, depth + 1),
                _ => vec![run],
            };
            for run in &mut inner {
                run.gets_stdin &= place == 0 && !command.has_own_input;
                run.ends_in_file |= feeds_file || command.empties_file;
            }
            feeds_file = inner.iter().any(|run| run.ends_in_file);
            all.extend(inner);
        }
    }
    all
}

/// Where a shell gets its script, unless from a file.
#[derive(PartialEq)]
enum Script<'a> {
    Line(&'a str),
    Stdin,
}

impl<'a> Script<'a> {
    fn of(program: &str, arguments: &'a [String]) -> Option<Self> {
        let is_shell = is_among(SHELLS, program);
        takes_script(program).then_some(())?;
        let (mut words, mut has_s) = (arguments.iter().map(String::as_str), false);
        let file = loop {
            let Some(word) = words.next() else { break None };
            if let Some(line) = word.strip_prefix("--command=") {
                return Some(Self::Line(line));
            }
            let flags = short_flags(word).or(word.strip_prefix('+')).unwrap_or_default();
            has_s |= is_shell && flags.contains('s');
            match word {
                "--version" => return None,
                "--" => break words.next(),
                _ if flags.contains('c') || word == "--command" => {
                    return words.find(|it| !it.starts_with('-')).map(Self::Line);
                }
                _ if flags.ends_with(['o', 'O']) => _ = words.next(),
                // Later flags are the script's own.
                _ if is_shell && !word.starts_with(['-', '+']) => break Some(word),
                _ => {}
            }
        };
        let reads_stdin = has_s || file.is_none_or(|it| it == "/dev/stdin");
        (reads_stdin && (is_shell || program == "su")).then_some(Self::Stdin)
    }
}

impl Run {
    fn new(words: &[String]) -> Self {
        let (mut words, mut program, mut has_sudo) = (words.iter(), "", false);
        while let Some(word) = words.next() {
            // As in `sudo -iu app`, a user or a group ends the flags.
            let flags = short_flags(word).unwrap_or_default();
            let (flags, name) = flags.split_at(flags.find(['u', 'g']).unwrap_or(flags.len()));
            has_sudo |= base_name(word) == "sudo";
            if has_sudo && (flags.contains(['i', 's']) || word == "--login" || word == "--shell") {
                program = "sh";
            }
            match word.as_str() {
                "--user" | "--group" => _ = words.next(),
                _ if name.len() == 1 => _ = words.next(),
                _ if word.starts_with(|c: char| c == '-' || c.is_ascii_digit()) => {}
                _ if word.contains('=') || is_among(WRAPPERS, base_name(word)) => {}
                _ => {
                    program = base_name(word);
                    break;
                }
            }
        }
        let arguments = Vec::from_iter(words.cloned());
        let ends_in_file = match program {
            "tee" => {
                !arguments.iter().any(|it| it == "-a") && arguments.iter().any(|it| is_file(it))
            }
            "dd" => arguments.iter().any(|it| it.strip_prefix("of=").is_some_and(is_file)),
            _ => false,
        };
        Self { program: program.into(), arguments, gets_stdin: true, ends_in_file }
    }

    fn ignores_stdin(&self) -> bool {
        self.program.is_empty() || is_among(IGNORE_STDIN, &self.program)
    }

    fn is_copying(&self) -> bool {
        let has = |test: fn(&str) -> bool| self.arguments.iter().any(|word| test(word));
        match self.program.as_str() {
            "tee" => true,
            "cat" if has(|word| word == "-") => true,
            "dd" => !has(|word| word.starts_with("if=")),
            program if FILTERS.contains(&program) => !has(|word| !word.starts_with('-')),
            _ => has(|word| word == "/dev/stdin"),
        }
    }

    fn script(&self) -> Option<Script<'_>> {
        // As in `docker exec app sh -c LINE`.
        let launched = || {
            (!is_among(NOT_LAUNCHERS, &self.program)).then_some(())?;
            let names = self.arguments.iter().map(|it| base_name(it)).enumerate();
            let shells = names.filter(|(_, name)| takes_script(name)).take(MAX_DEPTH.into());
            let mut scripts =
                shells.filter_map(|(at, name)| Script::of(name, &self.arguments[at + 1..]));
            // Without `-c`, the word may as well name a container or a database.
            scripts.find(|it| *it != Script::Stdin)
        };
        Script::of(&self.program, &self.arguments).or_else(launched)
    }
}

fn takes_script(program: &str) -> bool {
    is_among(SHELLS, program) || is_among(SHELL_STARTERS, program)
}

fn short_flags(word: &str) -> Option<&str> {
    word.strip_prefix('-').filter(|flags| !flags.starts_with('-'))
}

fn base_name(word: &str) -> &str {
    word.rsplit('/').next().unwrap_or(word)
}

fn is_among(names: &str, name: &str) -> bool {
    names.split(' ').any(|it| it == name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_copy_of_stdin_is_told_from_other_writes() {
        for line in [
            "cat >f",
            "sudo tee f",
            "sudo sh -c 'cat > f'",
            "cd /etc && base64 -d >f",
            "dd of=f",
            "cat 1>f",
            "runuser -u app -- sh -c 'cat >f'",
            "cp /dev/stdin f",
            "cat header - >f",
            "runuser -l app -c 'cat >f'",
            "sudo -u 'app' /bin/bash -c \"cat >'a b'\"",
            "sh -ec 'cat >f'",
            "if true; then sudo tee f; fi",
            "docker exec -i app sh -c 'cat >f'",
            "docker exec -i db runuser -u app -- sh -c 'cat >f'",
            "pct exec 101 -- sh -c 'cat >f'",
            "timeout -s KILL 60 sh -c 'cat >f'",
            "docker run -v $(pwd):/w -i image sh -c 'cat >/w/f'",
            "bash +x -O extglob -c 'cat >f'",
            "flock /run/lock/f -c 'cat >f'",
            "su - app --command='cat >f'",
            "ls | (head -1; sort); cat >f",
            "ls | while read f; do echo done; done; cat >f",
        ] {
            assert!(copies_stdin(line.as_bytes()), "{line}");
        }
        for line in [
            "cat a >f",
            "echo a | sudo tee f",
            "cat >f <<END\na\nEND",
            "dd if=a of=f",
            "uptime",
            "tee f <a",
            "sh -c 'cat >f; sync' <a",
            "echo a | sudo sh -c 'cat >f'",
            "grep -E '(cat|tee)' f",
            "git commit -m 'Tidy; sort'",
            "ls |\n  sort",
            "ls |& sort",
            "ls | (cat >f)",
            "ps aux | (head -1; sort -k3)",
            "ps aux | { head -1; sort -k3; }",
            "ls | while read f; do if true; then cat; fi; cat; done",
            "apt-get install curl \\\n  gzip",
            "ls # then; sort",
        ] {
            assert!(!copies_stdin(line.as_bytes()), "{line}");
        }
    }

    #[test]
    fn a_file_that_is_emptied_for_what_may_be_input_is_told_from_other_writes() {
        for line in [
            "cat >f; wc <f",
            "sed s/a/b/ >f",
            "jq . 2>&1 > f",
            "tr a b|sudo tee f",
            "sudo sh -c 'rev >f'",
            "sed 's/<a>/<b>/' >f",
            "sed 's/<<//' >\"$f\"",
            "rev | sudo sh -c 'cat >f'",
            "# it's new\nrev >f",
            "rev &>f",
            "rev >|f",
            "sh -c rev >f",
            "cat >a <<END\nit's\nEND\nrev >f",
        ] {
            assert!(may_overwrite_from_stdin(line.as_bytes()), "{line}");
        }
        for line in [
            "echo a | sudo tee f",
            "make >>log 2>errors",
            "make >/dev/null 2>&1",
            "make >&2",
            "rev <a >f",
            "psql -c 'select 2 > 1'",
            "awk '$3 > 80' f",
            "python3 -c \"print(\\\"a > b\\\")\"",
            "./deploy | sudo tee -a log",
            "grep tee f",
            "find /etc -exec sh -c 'wc -l $1' _ {} + >f",
            "dd if=/dev/zero of=swap",
            "sudo -u postgres pg_dump shop | gzip >f",
            "sudo apt-get -y upgrade 2>&1 | tee log",
            "psql <<END\nselect 2 > 1\nEND",
        ] {
            assert!(!may_overwrite_from_stdin(line.as_bytes()), "{line}");
        }
    }

    #[test]
    fn a_script_is_told_from_data() {
        for line in [
            "sh -s",
            "bash",
            "/bin/sh -es -- a b",
            "sudo -n -u app bash -s",
            "cd /srv && sudo sh",
            "sudo -i",
            "A=1 timeout 60 bash -euo pipefail 2>&1 | tail",
            "sudo su - app",
            "bash /dev/stdin",
            "sh -",
            "sudo sh -c 'umask 077; bash'",
            "'bash' -s",
            "bash -s -- -c a",
            "sudo bash -s prod -c app.conf",
            "sudo bash -s install -recursive /srv",
            "sudo -iu app bash -s",
            "sudo -Hu app bash -s",
            "sudo -upostgres bash",
            "sudo --user app bash -s",
            "sudo --login",
            "su -s /bin/sh app",
        ] {
            assert!(reads_script_from_stdin(line.as_bytes()), "{line}");
        }
        for line in [
            "sh -c 'cat > /etc/key'",
            "sudo tee /bin/sh",
            "sh import.sh",
            "gpg -d | sh",
            "sudo -i chpasswd",
            "sudo useradd -s /bin/bash ann; sudo chpasswd",
            "su app -c psql",
            "su app --command=psql",
            "sudo su - postgres --command=psql",
            "su -s /bin/sh app -c psql",
            "sudo useradd -s /bin/bash -c sh ann; sudo chpasswd",
            "sudo chpasswd; curl -s u | (cd /tmp && sh)",
            "docker exec -i db psql dash",
            "mysql -h $(hostname) -sN",
            "bash -- import.sh",
            "sudo chpasswd; grep -E '/(bash|sh)$' /etc/passwd",
            "cat >f <<END\nbash\nEND\nchpasswd",
            "bash --version; chpasswd",
            "gpg -d |\n sh",
            "",
        ] {
            assert!(!reads_script_from_stdin(line.as_bytes()), "{line}");
        }
    }

    #[test]
    fn every_short_line_is_read_to_its_end() {
        let parts = ["", "é", " ", "'", "\"", "\\", "\n", "<<", "2>", "|", "(", "#", "sh -c "];
        let longer = |lines: Vec<String>, _| {
            lines.iter().flat_map(|line| parts.map(|part| format!("{line}{part}"))).collect()
        };
        for line in (0..4).fold(vec![String::new()], longer) {
            assert!(!copies_stdin(line.as_bytes()), "{line}");
        }
    }
}
