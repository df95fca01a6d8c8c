//! What a line seems to do with its stdin. No permission depends on this.

use super::pipelines::{Command, is_file, pipelines};

const SHELLS: [&str; 7] = ["sh", "bash", "dash", "ash", "ksh", "zsh", "su"];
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
    any_reader(line, Run::is_reading_shell)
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
            let mut inner = match script_of(command).filter(|_| depth < MAX_DEPTH) {
                Some(script) => runs(script, depth + 1),
                None => vec![Run::new(&command.words)],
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

/// The line that `sh -c` or the like is given.
fn script_of(Command { words, .. }: &Command) -> Option<&String> {
    let is_shell = |name| SHELLS.contains(&name) || ["runuser", "flock"].contains(&name);
    let is_flag =
        |word: &str| word == "--command" || short_flags(word).is_some_and(|it| it.contains('c'));
    // After `--`, a flag is not the shell's own.
    words.split(|word| word == "--").find_map(|words| {
        let from_shell = words.iter().skip_while(|word| !is_shell(base_name(word)));
        from_shell.skip_while(|word| !is_flag(word)).find(|word| !word.starts_with('-'))
    })
}

impl Run {
    fn new(words: &[String]) -> Self {
        let (mut words, mut program) = (words.iter(), "");
        while let Some(word) = words.next() {
            match word.as_str() {
                "-u" | "-g" => _ = words.next(),
                "-i" | "-s" => program = "sh",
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

    fn is_reading_shell(&self) -> bool {
        let mut words = self.arguments.iter();
        while let Some(word) = words.next() {
            match short_flags(word) {
                Some(flags) if flags.contains('c') => return false,
                Some(flags) if flags.contains('s') || flags.is_empty() => break,
                Some(flags) if flags.ends_with('o') => _ = words.next(),
                None if word == "--version" || word.starts_with("--command") => return false,
                None if word == "/dev/stdin" => break,
                None if !word.starts_with('-') && self.program != "su" => return false,
                _ => {}
            }
        }
        SHELLS.contains(&self.program.as_str())
    }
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
