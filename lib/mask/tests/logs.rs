//! Messages in their context.

use operator_leash_mask::log::{Format, Known, Layout, LogFile, Messages, Note, Omissions};
use operator_leash_mask::{OwnPattern, OwnRules, Rules};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

const BARE: Format = Format::Bare { has_names: false, has_times: false };
const UNKNOWN: Omissions = Omissions { start: true, anywhere: true };

fn printed(format: Format, is_reversed: bool, omits: Omissions, text: &str) -> String {
    let (layout, mut shown) = (Layout { format, is_reversed, wants_bare: false }, Vec::new());
    Messages::new(&Rules::built_in(), layout, omits, &mut |_| Ok(()))
        .pass(|pass| pass(text.as_bytes()), &mut shown)
        .unwrap();
    String::from_utf8_lossy(&shown).into()
}

#[test]
fn the_lines_of_common_loggers_show_without_any_context() {
    let text = "\
2027-01-31 12:00:00.123 | INFO     | shop.main:run:7 - started
INFO:     Application startup complete.
2027-01-31 12:00:00,123 INFO     Waiting for work
2027-01-31 12:00:00.1234|INFO|Shop.Worker|started
[GIN] 2027/01/31 - 12:00:00 | 200 |  1.2ms |  192.0.2.7 | GET      \"/\"
2027-01-31T12:00:00.000Z\tINFO\tmain.go:7\tstarted
{\"level\":\"info\",\"took\":7}
\tat shop.Main.run(Main.java:7)
";
    assert_eq!(printed(BARE, false, UNKNOWN, text), text);
}

#[test]
fn stack_traces_show_without_any_context_and_values_after_them_do_not() {
    let text = |value: &str| {
        format!(
            r#"Traceback (most recent call last):
  File "/srv/shop/app.py", line 31, in <module>
    main()
    ~~~~^^
  File "/srv/shop/db.py", line 12, in connect
    return connect(
        host, port,
    )
  [Previous line repeated 3 more times]
KeyError: 'user'
    {value}
java.lang.IllegalStateException: no stock
	at shop.Main.run(Main.java:7)
	Suppressed: java.io.IOException: closed
	Caused by: java.io.IOException: reset
	... 12 more
    {value}
goroutine 1 [running]:
main.(*Shop).run(0xc000012345)
	/srv/shop/main.go:12 +0x1d
main.load(...)
main.main()
    {value}
"#
        )
    };
    assert_eq!(printed(BARE, false, UNKNOWN, &text("Zq7x a")), text("[masked]"));
}

#[test]
fn a_block_goes_on_after_a_line_from_the_other_stream() {
    let text = |value: &str| {
        format!(
            "environment:\nit failed\n  A: {value}\nit failed\nagain\n  B: {value}\nroutes:\n  a: b\n"
        )
    };
    assert_eq!(printed(BARE, false, Omissions::default(), &text("Zq7x a")), text("[masked]"));
}

#[test]
fn a_block_that_is_longer_than_a_batch_stays_hidden_in_a_reversed_log() {
    let rows = "Jan 31 12:00:00 nas app[7]: Ann Lee,Zq7x\n".repeat(5000);
    let text = format!("{rows}Jan 31 12:00:00 nas app[7]: name,password\n");
    let shown = printed(Format::Short, true, Omissions::default(), &text);
    assert_eq!((shown.matches("[masked]\n").count(), shown.contains("Zq7x")), (5000, false));
}

#[test]
fn a_log_file_hides_a_table_and_an_environment_after_each_prefix() {
    let table = "name,password\nann,Zq7x\n name | token\n------+------\n ann  | Zq7x\n\
(1 row)\n| id | name | password |\n+----+------+----------+\n|  7 | ann  | Zq7x     |\n";
    let messages = format!("{table}environment:\n  DEBUG: Zq7x a\n  A: Zq7x\nthe end\n");
    let list = format!("{messages}environment:\n- A=Zq7x b\n");
    for (prefix, messages) in [
        ("Jan 31 12:00:00 nas app[7]: ", &list),
        ("2027-01-31T12:00:00.1Z stdout F ", &list),
        ("2027/01/31 12:00:00 [notice] 7#7: ", &messages),
    ] {
        let text: String = messages.lines().map(|line| format!("{prefix}{line}\n")).collect();
        let mut shown = Vec::new();
        LogFile::from_start(&Rules::built_in()).add(text.as_bytes(), &mut shown).unwrap();
        let shown = String::from_utf8(shown).unwrap();
        assert!(!shown.contains("Zq7x") && shown.contains("the end"), "{shown}");
    }
}

#[test]
fn secrets_that_need_no_context_do_not_fill_the_memory_of_a_wider_reading() {
    let pattern = OwnPattern { regex: "licence (A-[0-9]+)".into(), masks: vec![], keeps: vec![] };
    let rules = Rules::new(&OwnRules { keys: vec![], pattern: vec![pattern] }).unwrap();
    let text: String = (0..200_001).map(|it| format!("{{\"token\":\"a{it}\"}}\n")).collect();
    let layout = Layout { format: BARE, is_reversed: false, wants_bare: false };
    let mut known = Known::default();
    Messages::new(&rules, layout, Omissions::default(), &mut |line| {
        known.add(Note::of(line, &rules))
    })
    .pass(|pass| pass(text.as_bytes()), &mut std::io::sink())
    .unwrap();
}

#[rustfmt::skip]
const PIECES: [&str; 20] = [
    "\n", "\n", " ", "    ", "\t", "a", "é", ": ", "[7]", " | ", "\x1b[1m", "\\", "\"", "{\"MESSAGE\":\"", "\n    MESSAGE=",
    "{\"log\":\"", "\\n\",\"stream\":\"", "2027-01-31T12:00:00Z ", "stdout F ", "password",
];

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 3000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    })]

    #[test]
    fn a_broken_log_changes_only_with_a_mask(
        pieces in prop::collection::vec(select(&PIECES[..]), 0..30),
        format in select(&[
            Format::Short, Format::Verbose, Format::File, Format::Json, BARE,
            Format::Bare { has_names: true, has_times: true },
        ][..]),
        is_reversed: bool,
    ) {
        // JSON's arrays of numbers become strings.
        let text = pieces.concat().replace('[', if format == Format::Json { "(" } else { "[" });
        let shown = printed(format, is_reversed, UNKNOWN, &text);
        prop_assert!(shown == text || shown.contains("[masked]"), "{shown:?}");
    }
}
