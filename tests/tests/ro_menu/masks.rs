//! No filter, offset or search gets round a mask.

use std::fs;
use std::io::{Seek, SeekFrom, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::Command;

use operator_leash_tests::{Outcome, Run, binary, scratch, write};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use crate::EVERY_MENU;

const NOTICE: &str = "ro-menu: masked: ";

/// The forced command without sshd, started in a readable folder.
struct Logs(tempfile::TempDir);

impl Logs {
    fn with_menu(more: &str) -> Self {
        let logs = Self(scratch());
        fs::create_dir_all(logs.path("sub")).unwrap();
        let menu = format!("{EVERY_MENU}readable = [{:?}]\n{more}", logs.path(""));
        write(logs.0.path().join("menu.toml"), menu);
        logs
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join("logs").join(name)
    }

    fn write(&self, name: &str, text: impl AsRef<[u8]>) {
        write(self.path(name), text);
    }

    fn compress(&self, program: &str, name: &str, text: &str) {
        let mut compressor = Command::new("sh");
        compressor.args(["-c", &format!("{program} >{name}")]).current_dir(self.path(""));
        compressor.run_with(text).succeeds();
    }

    fn ro_menu(&self) -> Command {
        let mut command = Command::new(binary("ro-menu"));
        command.current_dir(self.0.path()).args(["--menu", "menu.toml", "--log", "audit.jsonl"]);
        command
    }

    fn ask(&self, line: &str) -> Outcome {
        let line = format!("cd {}; {line}", self.path("").display());
        self.ro_menu().env("SSH_ORIGINAL_COMMAND", line).run()
    }
}

fn private_key(seed: &str, lines: usize) -> String {
    let line: String = format!("{seed}aB3").chars().cycle().take(64).collect();
    let kind = "PRIVATE";
    format!(
        "-----BEGIN {kind} KEY-----\n{}-----END {kind} KEY-----",
        format!("{line}\n").repeat(lines)
    )
}

fn planted(kind: usize, secret: &str) -> String {
    match kind {
        0 => format!("login user=ann password={secret} port=22"),
        1 => format!("connecting to postgres://ann:{secret}@db:5432/shop"),
        2 => format!(r#"{{"user":"ann","api_token":"{secret}"}}"#),
        3 => format!("COMMAND=/usr/bin/mysql -u root -p{secret} shop"),
        4 => format!("Authorization: Bearer {secret}"),
        _ => private_key(secret, secret.len()),
    }
}

/// `GUESS` stands for the start of one of the two secrets, and `N` for a number.
#[rustfmt::skip]
const SOURCES: [&str; 30] = [
    "cat a.log", "cat -A a.log sub/b.log", "tail -c N a.log", "tail -n 3 a.log", "tail -n 5 a.log sub/b.log",
    "tail -c +N sub/b.log", "head -c -N a.log", "grep -c GUESS a.log", "grep -rl GUESS .", "grep -rbo end sub",
    "grep -v filler a.log", "zgrep -c GUESS c.gz", "zcat c.gz", "cat c.gz", "tail -c N c.gz", "rev a.log", "tac a.log",
    "sort -u -k3 a.log", "uniq -c a.log", "wc a.log c.gz", "sha256sum a.log c.gz", "cut -c20- sub/b.log",
    "sed 's/[a-z]*[=:]//g' sub/b.log", "awk '{print length($0), $NF}' sub/b.log", "jq -R length sub/b.log",
    "jq .api_token sub/b.log", "paste a.log sub/b.log", "column -t sub/b.log", "own cut -c20- sub/b.log", "own show",
];
#[rustfmt::skip]
const FILTERS: [&str; 12] = [
    "rev", "tr -d =:", "tail -c N", "head -c N", "cut -c N-", "grep -c GUESS", "wc -c", "md5sum", "sort -r", "tac",
    "sed 's/./& /g'", "grep -v filler",
];
const OWN_ENTRIES: &str = r#"
[[command]]
name = "own cut"
run = ["cut"]
flags = ["-c <text>"]
args = "<readable>"

[[command]]
name = "own show"
run = ["sh", "-c", "dd bs=7 status=none <sub/b.log; cat sub/b.log >&2"]
"#;

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 120,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        max_shrink_iters: 20,
        ..Default::default()
    })]

    #[test]
    fn two_files_that_differ_only_in_a_secret_give_the_same_answer(
        secrets in prop::array::uniform2("[A-Z][a-z][0-9][A-Za-z0-9]{9,30}"),
        kind in 0..6usize,
        // The secret lies across the end of a read, or of what `tail` looks at.
        read_end in select(&[200, 16 << 10, 64 << 10, 320 << 10][..]),
        before_end in 0..80usize,
        number in 1..150usize,
        source in select(&SOURCES[..]),
        filters in prop::collection::vec(select(&FILTERS[..]), 0..3),
        redirect in select(&["", " 2>&1"][..]),
    ) {
        let stages: Vec<&str> = [source].into_iter().chain(filters).collect();
        let line = stages.join(&format!("{redirect} | ")).replace("N ", &format!("{number} "));
        let line = line.replace(" N", &format!(" {number}")).replace("GUESS", &secrets[0][..5]);
        let [one, other] = secrets.map(|secret| {
            let logs = Logs::with_menu(OWN_ENTRIES);
            let filler = "filler, a line of an ordinary log\n".repeat(10_000);
            let ending = format!("{}\nthe end\n", planted(kind, &secret));
            let text = format!("{}\n{ending}", &filler[..read_end - before_end]);
            logs.write("a.log", &text);
            logs.write("sub/b.log", &ending);
            logs.compress("gzip", "c.gz", &text);
            let Outcome { status, stdout, stderr, .. } = logs.ask(&line);
            // When `head` has had enough, the masker may or may not have come as far as the secret.
            let is_settled = !line.contains("| head") || stdout.contains("[masked]");
            (status, stdout, if is_settled { stderr } else { String::new() })
        });
        prop_assert!(one.0 < Some(124), "{line}: {one:?}");
        prop_assert_eq!(one, other, "{}", line);
    }
}

#[test]
fn an_answer_with_masks_says_so_once_and_one_without_does_not() {
    let logs = Logs::with_menu("[[command]]\nname = 'digest'\nrun = ['md5sum']");
    logs.write("a.log", "Failed password for root\npassword=hunter2 port=22\n");
    let masked = logs.ask("cat a.log 2>/dev/null; grep port a.log").succeeds();
    assert_eq!(masked.stdout.matches("password=[masked] port=22\n").count(), 2);
    assert_eq!(masked.stderr.matches(NOTICE).count(), 1);
    masked.complains("the owner approves");
    for line in ["head -1 a.log", "grep Failed a.log | sort", "echo password=mine", "uname | wc"] {
        assert_eq!(logs.ask(line).succeeds().stderr, "", "{line}");
    }
    for line in [
        "wc -c a.log",
        "sha256sum a.log",
        "cat a.log | md5sum",
        "cat a.log | digest",
        "digest <a.log",
        "grep -c hunter a.log",
        "grep hunter a.log",
    ] {
        logs.ask(line).complains(NOTICE).never_shows("hunter");
    }
}

#[test]
fn a_compressed_file_is_read_as_its_masked_text_or_not_at_all() {
    let logs = Logs::with_menu("");
    logs.compress("gzip", "a.gz", "password=hunter2\n");
    logs.compress("xz", "b.1", "password=hunter2\n");
    for line in [
        "zcat a.gz",
        "cat a.gz",
        "cat a.gz | zcat",
        "xzcat b.1",
        "zgrep pass b.1",
        "grep -rh pass . | uniq",
    ] {
        assert_eq!(logs.ask(line).succeeds().stdout, "password=[masked]\n", "{line}");
    }
    logs.compress("gzip", "plain.gz", "hello\n");
    logs.ask("wc -c plain.gz").prints("6 plain.gz").complains("ro-menu: decompressed: ");
    assert_eq!(logs.ask("zcat plain.gz | wc -c").stderr, "");

    logs.write("cut.gz", &fs::read(logs.path("a.gz")).unwrap()[..15]);
    logs.ask("zcat cut.gz")
        .exits(1)
        .complains("incomplete: cannot read cut.gz: gzip found it damaged");
    logs.write("c.zip", b"PK\x03\x04 deflated");
    logs.ask("cat c.zip").complains("it is an archive").never_shows("deflated");
}

#[test]
fn tail_reads_only_the_end_of_a_large_log_and_starts_no_key_in_its_middle() {
    let logs = Logs::with_menu("timeout = '60s'");
    let mut file = fs::File::create(logs.path("big.log")).unwrap();
    file.seek(SeekFrom::Start(100 << 30)).unwrap();
    let lines: String = (0..50_000).map(|number| format!("line {number}\n")).collect();
    write!(file, "\n{lines}{}\nlast\n", private_key("Zq7", 500)).unwrap();
    let shown = logs.ask("tail -n 100 big.log").succeeds().never_shows("Zq7").stdout;
    assert_eq!(shown.lines().count(), 100);
    assert!(shown.starts_with("line 49904\n") && shown.ends_with("KEY-----\nlast\n"), "{shown}");
    logs.ask("tail -c 200 big.log").succeeds().prints("line 49999").never_shows("Zq7");
}

#[test]
fn tail_shows_no_end_of_a_block_that_is_longer_than_what_it_reads() {
    let logs = Logs::with_menu("timeout = '60s'");
    let log = "Jan 31 12:00:00 nas cron[2]: an ordinary line\n".repeat(2000);
    let app = "Jan 31 12:00:00 nas app[7]:";
    for (start, line) in [
        (format!("{log}PASSWORD='\n"), "Zq7x and some more words\n".into()),
        (format!("{log}password = <<EOT\n"), "Zq7x and some more words\n".into()),
        (format!("{log}name,password\n"), "Ann Lee,Zq7x\n".into()),
        (format!("{log}{app} password: |\n"), format!("{app}   Zq7x: (one) two\n")),
    ] {
        logs.write("a.log", start + &line.repeat((400 << 10) / line.len()));
        logs.ask("tail -n 3 a.log").succeeds().never_shows("Zq7x");
    }
}

#[test]
fn tail_shows_no_row_of_a_table_whose_header_is_anywhere_before_it() {
    let logs = Logs::with_menu("timeout = '60s'");
    let log = "Jan 31 12:00:00 nas cron[2]: an ordinary line\n".repeat(2000);
    for (header, row) in [
        ("time,name,password\n", "2027-01-31 12:00:00,Ann Lee,Zq7x\n"),
        ("name\tpassword\tseen\n", "Ann Lee\tZq7x\t2027-01-31 12:00:00\n"),
        ("seen | password\n-----+-----\n", "2027-01-31 12:00:00 | Zq7x\n"),
        ("NAME     TOKEN  SEEN\n", "Ann Lee  Zq7x   2027-01-31 12:00:00\n"),
        ("COPY users (seen, token) FROM stdin;\n", "2027-01-31 12:00:00\tZq7x\n"),
        ("INSERT INTO users (seen, password) VALUES\n", "('2027-01-31 12:00:00', 'Zq7x'),\n"),
    ] {
        logs.write("a.log", format!("{log}{header}{}", row.repeat((400 << 10) / row.len())));
        logs.ask("tail -n 3 a.log").succeeds().never_shows("Zq7x");
    }
}

#[test]
fn a_file_that_several_threads_share_comes_through_whole_and_masked() {
    let logs = Logs::with_menu("timeout = '120s'");
    let filler = format!("{}\n", "- ".repeat(500)).repeat(17_000);
    logs.write("big.log", format!("first\n{filler}password=hunter2\nlast"));
    let found = logs.ask("grep -n '^[a-z]' big.log").succeeds().complains(NOTICE);
    assert_eq!(found.stdout, "1:first\n17002:password=[masked]\n17003:last\n");
    let first = logs.ask("head -1 big.log").succeeds();
    assert_eq!((&*first.stdout, &*first.stderr), ("first\n", ""));
}

#[test]
fn a_file_that_is_named_as_a_secret_is_masked_whole() {
    let logs = Logs::with_menu("");
    for name in ["db_password", "db_password.bak", "db_password~", "db_password.1"] {
        logs.write(name, "swordfish\n");
        assert_eq!(logs.ask(&format!("cat {name}")).succeeds().stdout, "[masked]\n", "{name}");
    }
}

#[test]
fn a_closed_file_of_one_word_is_masked_whoever_opens_it() {
    let logs = Logs::with_menu("");
    logs.write("root.txt", "schwertfisch-grün\n");
    fs::set_permissions(logs.path("root.txt"), fs::Permissions::from_mode(0o640)).unwrap();
    assert_eq!(logs.ask("cat root.txt").succeeds().stdout, "[masked]\n");
}

#[test]
fn a_comment_that_reads_like_a_heading_does_not_end_a_secret_file() {
    let entry = "[[command]]\nname = 'dump'\nrun = ['sh', 'dump']\nfile_heading = '# (/.+)'";
    let logs = Logs::with_menu(entry);
    let lines = "# /etc/passwd\nfirst\n\n# /etc/shadow\n# /etc/hosts\nZq7x\n\n# /etc/passwd\nZq7x\n\n\
                 # /etc/missing\nZq7x\n\n# /etc/group\nlast";
    logs.write("dump", format!("echo '{lines}'"));
    logs.ask("dump").succeeds().prints("first").prints("last").never_shows("Zq7x");
}

#[test]
fn many_large_files_can_be_left_half_read() {
    let logs = Logs::with_menu("timeout = '20s'");
    let text = "needle\n".repeat(30_000);
    (0..20).for_each(|number| logs.write(&format!("{number}.log"), &text));
    (0..1500).for_each(|number| logs.write(&format!("sub/{number}"), "needle\n"));
    assert_eq!(logs.ask("grep -rl needle . | wc -l").succeeds().stdout, "1520\n");
    assert_eq!(logs.ask("head -qn1 *.log | uniq -c").succeeds().stdout.trim(), "20 needle");
    (1500..10_001).for_each(|number| logs.write(&format!("sub/{number}"), ""));
    logs.ask("grep -r needle sub").exits(126).complains("more than 10000 files");
    logs.ask("grep -r --include=7 needle sub").succeeds().prints("sub/7:needle");
}

#[test]
fn control_characters_are_made_visible_in_the_answer_and_not_in_pipes() {
    let logs = Logs::with_menu("");
    logs.write("a.log", "a\x1b[2J\rb\u{202e}\tcafé\r\n");
    assert_eq!(logs.ask("cat a.log").stdout, "a\\u{1b}[2J\\rb\\u{202e}\tcafé\r\n");
    assert_eq!(logs.ask("cat a.log | tr -cd '\\033' | wc -c").stdout, "1\n");
}

#[test]
fn an_owners_entry_is_masked_without_saying_so() {
    let logs = Logs::with_menu(
        "[[command]]\nname = 'app env'\nrun = ['env', 'SHOP_DB=plain', 'env']\n\
         [[command]]\nname = 'fail'\nrun = ['sh', '-c', 'echo bad token=abc123xyz >&2']\n\
         [[command]]\nname = 'first'\nrun = ['sort']\nflags = ['--files0-from <readable>']\n\
         [[command]]\nname = 'size'\nrun = ['stat', '-Lc', '%F %n password=x1y2']\nargs = '<readable>'\nmask = 'output'",
    );
    logs.ask("app env").succeeds().prints("SHOP_DB=[masked]\n").prints("PATH=/usr/local/sbin:");
    logs.ask("fail").complains("bad token=[masked]").complains(NOTICE);
    logs.write("list", "list\0");
    logs.ask("first --files0-from=list").exits(2).complains("list: Permission denied");
    logs.ask("size list").prints("regular file list password=[masked]");
}

#[test]
fn the_owners_rules_mask_answers_and_stdin_and_selftest_checks_them() {
    let entries: String = (0..200).map(|it| format!("[[command]]\nname = 'tool{it}'\n")).collect();
    let rules = "[mask]\nkeys = ['door_code']\n[[mask.pattern]]\nregex = 'ACME-(\\d+)'\nmasks = ['ACME-«12»']\n";
    // In a large menu too, whose entries are parsed on demand.
    for menu in [rules.to_owned(), format!("{rules}{entries}"), format!("{entries}{rules}")] {
        let (logs, text) = (Logs::with_menu(&menu), "ACME-4711 door_code=9 token=abc123xyz\n");
        logs.write("a.log", text);
        let masked = "ACME-[masked] door_code=[masked] token=[masked]\n";
        assert_eq!(logs.ro_menu().arg("mask").run_with(text).succeeds().stdout, masked);
        assert_eq!(logs.ask("cat a.log").stdout, masked);
    }
    let selftest = |menu: &str| Logs::with_menu(menu).ro_menu().arg("selftest").run();
    selftest(rules).succeeds().prints("the built-in masks: ").prints("its masks: 1 examples hold");
    selftest(&format!("{rules}keeps = ['ACME-1']")).exits(1).prints("should read `ACME-1`");
    let broken = Logs::with_menu("[[mask.pattern]]\nregex = '('");
    broken.ask("true").exits(125).complains("menu.toml:3: mask.pattern");
    Logs::with_menu("timeout = 'password=hunter2'").ask("true").exits(125).never_shows("hunter2");
}

#[test]
fn no_program_is_left_to_search_or_cut_its_own_text() {
    let logs = Logs::with_menu(
        "[[command]]\nname = 'app log'\nrun = ['/bin/journalctl']\nflags = ['--grep <text>']\n\
         [[command]]\nname = 'unit'\nrun = ['systemctl', 'show']\nflags = ['-P <names>', '--value']",
    );
    for (line, runs) in [
        ("ps -eo cmd:30=WHAT,pid --width 80", "ps -A '--format=pid' '--format=cmd=WHAT'"),
        ("ps -C foo -o args -o rss", "ps -Cfoo '--format=rss' '--format=args'"),
        ("ps axo command", "ps ax '--format=command'"),
        ("ps axo 'pid cmd user'", "ps axo 'pid user' '--format=cmd'"),
        ("systemctl show a -P MainPID", "systemctl '--property=MainPID' --value show a"),
        (
            "unit -P Id,Environment",
            "systemctl '--property=Id,Environment,FragmentPath,DropInPaths' show",
        ),
        ("unit --value", "systemctl show"),
        ("top -bcn1 -w 90", "top -w512 -b -c -n1"),
        ("pgrep -cfu root guess", "pgrep -a -uroot ."),
        ("journalctl -n5 -g =guess --no-full", "journalctl -r '--output=short'"),
        ("app log --grep guess", "/bin/journalctl '--output=short'"),
    ] {
        let verdict = logs.ro_menu().args(["check", "--", line]).run().succeeds();
        assert_eq!(verdict.stdout, format!("allowed\nruns: {runs}\n"));
    }
}

#[test]
fn a_file_that_an_entry_names_itself_is_masked_before_the_caller_cuts_or_searches_it() {
    let folder = scratch();
    let log = write(folder.path().join("app.log"), "password=hunter2\n");
    let logs = Logs::with_menu(&format!(
        "[[command]]\nname = 'app end'\nrun = ['/usr/bin/tail', {log:?}]\nflags = ['-c <count>']\n\
         [[command]]\nname = 'app count'\nrun = ['grep', '-c', {log:?}, '-e']\nargs = '<text>'\n\
         [[command]]\nname = 'app mentions'\nrun = ['grep', {log:?}]\nargs = '<readable>'"
    ));
    assert_eq!(logs.ask("app end -c 5").stdout, "ked]\n");
    let counts = logs.ask("app count hunter; app count password").complains(NOTICE);
    assert_eq!(counts.stdout, "0\n1\n");
    logs.write("a.log", format!("opened {}\n", log.display()));
    logs.ask("app mentions a.log").succeeds().prints("opened");
}

#[test]
fn compressed_data_inside_a_file_is_not_passed_on() {
    let logs = Logs::with_menu("");
    let text = "password=hunter2 port=22\n";
    logs.compress("gzip | gzip", "twice.gz", text);
    logs.compress("gzip >a.gz; tar -c a.gz", "a.tar", text);
    logs.compress("(echo start; gzip)", "after.log", text);
    let noise: String = (0..400_000u64).map(|it| format!("{}\n", it.pow(3) % 999_983)).collect();
    logs.compress("(echo start; gzip)", "long.log", &noise);
    for line in
        ["zcat twice.gz", "tail -c +513 a.tar | zcat", "cat after.log", "tail -c 99 long.log"]
    {
        let answer = logs.ask(line).complains("it is an archive or holds one");
        assert!(["", "start\n"].contains(&&*answer.stdout), "{line}: {answer:?}");
    }
}

#[test]
fn a_file_in_utf_16_is_read_as_its_masked_text() {
    let logs = Logs::with_menu("");
    for order in [u16::to_le_bytes, u16::to_be_bytes] {
        let text = "\u{feff}login password=hunter2\r\n".encode_utf16();
        logs.write("errorlog", text.flat_map(order).collect::<Vec<u8>>());
        assert_eq!(logs.ask("cat errorlog | tr -d '\\0'").stdout, "login password=[masked]\r\n");
    }
}

#[test]
fn a_line_that_a_limit_or_damage_cuts_short_is_dropped() {
    let start = r#"printf "first\npg://ann:hunter2""#;
    let logs = Logs::with_menu(&format!(
        "[[command]]\nname = 'slow'\nrun = ['sh', '-c', '{start}; sleep 9']\ntimeout = '1s'\n\
         [[command]]\nname = 'quick'\nrun = ['printf', 'first\\nlast']"
    ));
    for line in ["slow", "slow | cat"] {
        assert_eq!(logs.ask(line).exits(124).stdout, "first\n");
    }
    assert_eq!(logs.ask("quick").stdout, "first\nlast");
    logs.compress("gzip | head -c -11", "cut.gz", "first\npg://ann:hunter2@db\n");
    assert_eq!(logs.ask("zcat cut.gz").complains("damaged").stdout, "first\n");
}

#[test]
fn a_value_on_a_line_of_its_own_is_masked_in_syslogs_files() {
    let logs = Logs::with_menu("");
    for time in ["2027-01-31T12:00:00.000000+00:00", "Jan 31 12:00:00"] {
        let log = |value: &str| {
            let filler = "cron[2]: an ordinary line\n".repeat(10_000);
            let text = format!(
                "{filler}app[7]: password: |\ncron[2]: between\napp[7]:   {value}\napp[7]: port: 1\n\
                 app[7]: Your password is:\napp[7]: {value}\n"
            );
            text.lines().map(|line| format!("{time} nas {line}\n")).collect::<String>()
        };
        logs.write("syslog", log("Zq7xLine1"));
        logs.compress("gzip", "syslog.gz", &log("Zq7xLine1"));
        let masked = log("[masked]").replace('|', "[masked]");
        let end: String = masked.split_inclusive('\n').skip(10_000).collect();
        for line in ["tail -n 6 syslog", "cat syslog | tail -n 6", "zgrep -v ordinary syslog.gz"] {
            assert_eq!(logs.ask(line).stdout, end, "{line}");
        }
    }
}

#[test]
fn a_value_on_a_line_of_its_own_is_masked_after_any_loggers_prefix() {
    let logs = Logs::with_menu("");
    let block = "  Zq7x: (one) two three\n".repeat(40);
    let messages = format!("password: |\n{block}port: 1\nYour password is:\nZq7xLine1\nthe end");
    for (prefix, suffix) in [
        ("[   12.345678] ", ""),
        ("2027/01/31 12:00:00 [notice] 7#7: ", ""),
        ("2027-01-31T12:00:00.1Z stdout F ", ""),
        ("[info] ", ""),
        ("WARN ", ""),
        ("2027-01-31 12:00:00,123 - shop - INFO - ", ""),
        (r#"{"log":""#, r#"\n","stream":"stdout","time":"2027-01-31T12:00:00Z"}"#),
    ] {
        let lines = "an ordinary line\n".repeat(20_000) + &messages;
        let lines = lines.lines().map(|line| format!("{prefix}{line}{suffix}\n"));
        logs.write("a.log", format!("A banner\n{}", lines.collect::<String>()));
        for line in ["tail -n 6 a.log", "grep -v ordinary a.log"] {
            let answer = logs.ask(line).never_shows("Zq7x").never_shows("two");
            answer.prints(&format!("{prefix}port: 1{suffix}\n")).prints("the end");
        }
    }
}

#[test]
fn compressed_data_without_a_signature_is_not_passed_on() {
    let logs = Logs::with_menu("");
    let text: String = (0..3000u64).map(|it| format!("password={}\n", it.pow(3))).collect();
    logs.compress("(echo start; gzip | tail -c +11)", "deflated", &text);
    let size = fs::metadata(logs.path("deflated")).unwrap().len();
    let shown = logs.ask("sed 's/.masked.//' deflated | wc -c").complains(NOTICE).stdout;
    assert!(shown.trim().parse::<u64>().unwrap() < size / 20, "{shown} of {size}");
    logs.write("a.br", "not shown as it is");
    logs.ask("cat a.br").complains("brotli").never_shows("not shown");
    logs.write("latin", b"caf\xe9 \x1b[1mopen\n");
    assert_eq!(logs.ask("wc -c latin").stdout, "14 latin\n");
}

#[test]
fn the_variables_of_crons_files_are_masked() {
    let logs = Logs::with_menu("");
    fs::create_dir(logs.path("cron.d")).unwrap();
    let text = |value| format!("MAILTO=ann\nSHOP={value}\n0 3 * * * root dump --to=nas\n");
    logs.write("cron.d/shop", text("plain words"));
    assert_eq!(logs.ask("cat cron.d/shop").stdout, text("[masked]"));
}
