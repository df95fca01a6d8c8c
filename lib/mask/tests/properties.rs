//! What holds for any text.

use std::io::Write;
use std::sync::LazyLock;

use operator_leash_mask::{MASK, Masker, OwnRules, Rules, Source, Transcript};
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::string::string_regex;
use proptest::test_runner::RngSeed;

static RULES: LazyLock<Rules> = LazyLock::new(|| {
    let own: OwnRules = toml::from_str(r"pattern = [{ regex = 'ACME-(\d+)' }]").unwrap();
    Rules::new(&own).unwrap()
});

/// Patterns that start and end within masks, hold several, and work on each other's results.
static OVERLAPPING: LazyLock<Rules> = LazyLock::new(|| {
    let own = r#"pattern = [{ regex = 'ked..' }, { regex = 'o.{0,30}ma' }, { regex = 'e(\S+)' }]"#;
    Rules::new(&toml::from_str(own).unwrap()).unwrap()
});

static EXAMPLES: LazyLock<Vec<String>> = LazyLock::new(|| {
    let examples = Rules::built_in_examples().unwrap().into_iter();
    examples.map(|example| example.text).chain(["ACME-42".into()]).collect()
});

/// A text before a secret, the secrets that its syntax allows, and a text after it.
#[rustfmt::skip]
const SYNTAXES: &[(&str, &str, &str)] = &[
    ("user=ann password=", r"[A-Z][0-9][!#-%(-+\--:<-\[\]-_a-~é]*", " port=22\n"),
    ("GET /?token=", r"[A-Z][0-9][A-Za-z0-9%._~+/=-]*", "&next=/ HTTP/1.1\n"),
    ("Password = ", r"[A-Z][0-9]([!-\[\]-~]| [A-Za-z0-9])*", "\r\nPort = 22\r\n"),
    (r#"{"secret":""#, r#"[A-Z][0-9]([ !#-\[\]-~é]|\\["\\n])*"#, r#"","port":22}"#),
    (r#"{"log":"{\"secret\":\""#, r#"[A-Z][0-9]([ !#-\[\]-~]|\\\\(\\"|\\\\|n))*"#, r#"\",\"port\":22}\n"}"#),
    ("ALTER ROLE ann PASSWORD '", r"[A-Z][0-9]([ !#-&(-\[\]-~]|'')*", "';\n"),
    ("export DB_PASSWORD='", r"[A-Z][0-9]([ !#-&(-\[\]-~\n]|'\\'')*", "'\nPORT=22\n"),
    ("db:\n  password: ", r"\|\n(    [!-~][ -~]*\n\n?)*    [!-~]", "\n  port: 22\n"),
    ("<password>", r"[A-Z][0-9][ -;=?-~]*", "</password><port>22</port>\n"),
    ("postgres://ann:", r"[A-Z][0-9][!#-.0-~]*", "@db:5432/shop is down\n"),
    ("mysqldump -u root -p", r"[A-Z][0-9]([!#-&(-\[\]-_a-~]|\\[ \\])*", " shop\n"),
    ("app\0--token\0", r"[A-Z][0-9][^\x00]*", "\0--port\0eighty\0"),
    ("Authorization: Bearer ", r"[A-Z][0-9][A-Za-z0-9._~+/-]*=*", "\r\nHost: web\r\n"),
    ("{\"Env\":[\"A=", r#"([ !#-\[\]-~]|\\["\\n])+"#, "\",\"TZ=UTC\"],\"Cmd\":null}\n"),
    ("Environment=\"A=", r#"([ !#-\[\]-~]|\\["\\])+"#, "\" TZ=UTC\nUser=ann\n"),
    ("ann:", r"\$y\$j9T\$[./A-Za-z0-9]{22}\$[./A-Za-z0-9]+", ":19000:0:99999:7:::\n"),
    ("using ", "gh[pousr]_[A-Z][0-9][a-z][A-Z][A-Za-z0-9]{32,}", " for ci\n"),
    ("-----BEGIN PRIVATE KEY-----\n", "([A-Za-z0-9+/]{64}\n)*[A-Za-z0-9+/]{1,62}=?=?", "\n-----END PRIVATE KEY-----\n"),
];

fn seeded(cases: u32) -> ProptestConfig {
    let rng_seed = RngSeed::Fixed(1);
    ProptestConfig { cases, rng_seed, failure_persistence: None, ..Default::default() }
}

fn source() -> impl Strategy<Value = Source> {
    select(&[Source::Text, Source::Text, Source::Environment, Source::WithVariables][..])
}

/// Pieces of the rules' examples, stray bytes, and long runs.
fn scramble() -> impl Strategy<Value = Vec<u8>> {
    let example = || select(&EXAMPLES[..]).prop_map(String::into_bytes);
    let piece = prop_oneof![
        4 => example().prop_map(|text| [&text[..], b"\n"].concat()),
        4 => (example(), any::<Index>()).prop_map(|(text, cut)| text[..cut.index(text.len())].to_vec()),
        1 => any::<u8>().prop_map(|byte| vec![byte]),
        1 => (select(&b"a \n\\\""[..]), 0..3000usize).prop_map(|(byte, count)| vec![byte; count]),
    ];
    prop::collection::vec(piece, 0..400).prop_map(|pieces| pieces.concat())
}

fn assert_hidden_is_masked(rules: &Rules, source: Source, text: &[u8]) {
    let (mut shown, mut done) = (Vec::new(), 0);
    for hidden in rules.hidden(source, text) {
        assert!(done <= hidden.start && !hidden.is_empty());
        shown.extend([&text[done..hidden.start], MASK.as_bytes()].concat());
        done = hidden.end;
    }
    shown.extend(&text[done..]);
    assert!(shown == rules.mask(source, text).0);
}

#[test]
fn a_line_that_is_too_long_for_the_patterns_is_one_hidden_range() {
    let text = format!("ACME-1\n{} token=aB3dEf5h x\r\nACME-2 token=aB3d\\", "x ".repeat(600_000));
    assert_hidden_is_masked(&RULES, Source::Text, text.as_bytes());
    assert_eq!(RULES.hidden(Source::Text, text.as_bytes()).len(), 4);
}

fn mask(text: &str) -> String {
    String::from_utf8(RULES.mask(Source::Text, text.as_bytes()).0).unwrap()
}

proptest! {
    #![proptest_config(seeded(100))]

    #[test]
    fn the_cuts_between_writes_change_nothing(
        text in scramble(), source in source(), size in prop_oneof![1..9usize, 1..20_000usize],
    ) {
        let mut masker = Masker::new(&RULES, source, Vec::new());
        text.chunks(size).for_each(|chunk| masker.write_all(chunk).unwrap());
        prop_assert!(masker.finish().unwrap() == RULES.mask(source, &text));
    }

    #[test]
    fn the_hidden_ranges_are_those_that_are_masked(text in scramble(), source in source()) {
        assert_hidden_is_masked(&RULES, source, &text);
        assert_hidden_is_masked(&OVERLAPPING, source, &text);
    }
}

proptest! {
    #![proptest_config(seeded(1500))]

    #[test]
    fn the_output_is_the_same_whatever_the_secret(
        (syntax, secret) in select(SYNTAXES).prop_flat_map(|s| (Just(s), string_regex(s.1).unwrap())),
    ) {
        let (before, _, after) = syntax;
        prop_assert_eq!(mask(&format!("{before}{secret}{after}")), format!("{before}{MASK}{after}"));
    }

    #[test]
    fn masking_twice_changes_nothing(
        lines in prop::collection::vec(select(&EXAMPLES[..]), 0..6), source in source(),
    ) {
        let (once, _) = RULES.mask(source, lines.join("\n").as_bytes());
        let (twice, count) = RULES.mask(source, &once);
        prop_assert_eq!(String::from_utf8_lossy(&twice), String::from_utf8_lossy(&once));
        prop_assert_eq!(count, 0);
    }
}

#[test]
fn a_secret_may_be_longer_than_any_buffer() {
    let filler = "aB3d".repeat(300_000);
    for (before, after) in [
        ("user=ann password=", " port=22\n"),
        (r#"{"log":"{\"secret\":\""#, r#"\",\"port\":22}\n"}"#),
        ("postgres://ann:", "@db:5432/shop is down\n"),
        ("Environment=A=", " TZ=UTC\n"),
    ] {
        assert_eq!(mask(&format!("{before}{filler}{after}")), format!("{before}{MASK}{after}"));
    }
    let body = format!("{}\n", &filler[..64]).repeat(20_000);
    let key =
        |body: &str| format!("-----BEGIN PRIVATE KEY-----\n{body}-----END PRIVATE KEY-----\n");
    assert_eq!(mask(&key(&body)), key("[masked]\n"));
}

#[test]
fn a_long_line_is_written_as_it_comes() {
    let mut shown = Vec::new();
    let rules = Rules::built_in();
    Masker::new(&rules, Source::Text, &mut shown).write_all(&b"word ".repeat(1 << 20)).unwrap();
    assert!(shown.len() > (5 << 20) - (32 << 10));
}

/// How a long secret opens, each of its lines, and how it ends.
const LONG_SECRETS: [(&str, &str, &str); 7] = [
    ("password: |\n", "  hunter2 a\n", ""),
    ("PASSWORD='\n", "hunter2\n", "'\n"),
    ("let secret = \"\"\"\n", "  hunter2 a\n", "\"\"\"\n"),
    ("environment:\n", "  A: hunter2 a\n", ""),
    ("environment:\n", "- A=hunter2 a\n", ""),
    ("\"Env\": [\n", "\"A=hunter2 a\",\n", "]\n"),
    ("user,password\n", "ann,hunter2\n", ""),
];

#[test]
fn a_secret_of_many_lines_is_hidden_to_its_end() {
    for (opening, line, end) in LONG_SECRETS {
        let shown = mask(&format!("{opening}{}{end}the log goes on\n", line.repeat(100_000)));
        assert!(!shown.contains("hunter2") && shown.ends_with("\nthe log goes on\n"), "{opening}");
    }
    let shown = mask(&format!("password: |\n  a{}  hunter2\nport: 1\n", "\n".repeat(1000)));
    assert_eq!(shown, "password: [masked]\nport: 1\n");
}

#[test]
fn three_quotes_within_a_line_do_not_hide_the_log() {
    let shown = mask("Invalid user password='''a from 192.0.2.7\nthe log goes on\n");
    assert_eq!(shown, "Invalid user password='''[masked]\nthe log goes on\n");
}

#[test]
fn a_transcript_hides_all_that_the_whole_text_does() {
    let mut missed = Vec::new();
    // Only what follows tells where these end. A log's lines of a key are hidden by their shape.
    let looks_ahead = |text: &&String| text.contains("-----END") || text.contains(").\n\t");
    for text in EXAMPLES.iter().filter(|text| !looks_ahead(text)) {
        let (mut transcript, mut start) = (Transcript::new(&RULES), 0);
        let whole = RULES.hidden(Source::Text, text.as_bytes());
        for (number, line) in text.split('\n').enumerate() {
            let hidden = transcript.add(line.as_bytes());
            let is_missed = |(at, byte): (usize, u8)| {
                whole.iter().any(|it| it.contains(&(start + at)))
                    && !(byte.is_ascii_whitespace() || hidden.iter().any(|it| it.contains(&at)))
            };
            missed.extend(line.bytes().enumerate().any(is_missed).then_some((text, number)));
            start += line.len() + 1;
        }
    }
    assert!(missed.is_empty(), "{missed:#?}");
}

#[test]
fn a_transcript_hides_a_secret_of_many_lines_to_its_end() {
    for (opening, line, end) in LONG_SECRETS {
        let mut transcript = Transcript::new(&RULES);
        for line in format!("{opening}{}{end}", line.repeat(500)).lines() {
            let hidden = transcript.add(line.as_bytes());
            let is_hidden = |at| hidden.iter().any(|it| it.start <= at && at + 7 <= it.end);
            assert!(line.find("hunter2").is_none_or(is_hidden), "{opening}");
        }
        assert_eq!(transcript.add(b"the log goes on"), [], "{opening}");
        assert_eq!(transcript.add(b"ACME-42 token=a1"), [14..16, 5..7, 14..16]);
    }
}

/// What a reader sees of `wanted` if it reads only the end of `before`.
fn tail(source: Source, before: &str, wanted: &str) -> String {
    const LOOK_BACK: u64 = 256 << 10;
    let mut masker = Masker::new(&RULES, source, Vec::new()).with_context(LOOK_BACK);
    write!(masker, "{}{wanted}", &before[before.len() - LOOK_BACK as usize..]).unwrap();
    String::from_utf8(masker.finish().unwrap().0).unwrap()
}

#[test]
fn a_reader_that_starts_within_a_secret_sees_none_of_it() {
    let log = "a plain line\n".repeat(30_000);
    assert_eq!(tail(Source::Text, &log, "the end\n"), "the end\n");
    for line in [
        "2027-01-31 12:00:00.123 UTC [7] ann@shop LOG:  duration: 7 ms\n",
        "2027-01-31 12:00:00,123 INFO  shop.Main - started\n",
        "2027-01-31 12:00:00.123  INFO 7 --- [  main] c.e.Shop     : started\n",
        "Jan  2 12:00:00 nas app[7]: started\n",
        "Jan  2 12:00:00 nas app[7]: INFO  started\n",
        "INFO:     192.0.2.7:5432 - \"GET / HTTP/1.1\" 200 OK\n",
        "{\"level\":\"info\",\"took\":7}\n",
    ] {
        assert_eq!(tail(Source::Text, &line.repeat(15_000), line), line);
    }
    assert_eq!(tail(Source::Environment, &log, "TZ=hunter2\n"), MASK);
    for row in [
        "ci7  ERROR  hunter2  23h\n",
        "[17]  ci  hunter2  23h\n",
        "ERROR  hunter2\n",
        "2027-01-31T12:00:00Z  INFO  hunter2\n",
        "2027-01-31T12:00:00Z INFO  hunter2  23h\n",
        "2027-01-31T12:00:00Z [17]  hunter2\n",
    ] {
        assert_eq!(tail(Source::Text, &row.repeat(20_000), row), MASK, "{row}");
    }
    for (opening, line, _) in LONG_SECRETS {
        for count in [1, 9_000, 20_000, 40_000] {
            let shown = tail(Source::Text, &format!("{log}{opening}{}", line.repeat(count)), line);
            assert!(shown.contains(MASK) && !shown.contains("hunter2"), "{opening} {count}");
            assert!(!shown.contains("plain"));
        }
    }
}

#[test]
fn the_last_lines_of_a_key_are_hidden_without_the_first() {
    let prefixes =
        [("", "\n"), ("Jan  2 06:55:15 web app[7]: ", "\r\n"), ("{\"log\":\"", "\\n\"}\n")];
    let body = ["aB3d".repeat(16), "Zz9y".repeat(16), "Qq1w==".into()];
    for (prefix, suffix) in prefixes {
        for first in 0..body.len() {
            let lines =
                body[first..].iter().map(String::as_str).chain(["-----END PRIVATE KEY-----"]);
            let shown =
                mask(&lines.map(|line| format!("{prefix}{line}{suffix}")).collect::<String>());
            assert!(body.iter().all(|line| !shown.contains(&line[..4])), "{shown}");
        }
    }
}
