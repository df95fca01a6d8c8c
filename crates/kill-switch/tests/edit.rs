//! Properties of taking lines out and putting them back, over files as people have them.

use kill_switch::edit::{Removal, entries, patched};
use leash_ssh::authorized_keys::Entry;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

const OPERATOR: &str = "AAAAC3NzaC1lZDI1NTE5AAAAIAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8g";
const OWNER: &str = "AAAAC3NzaC1lZDI1NTE5AAAAIAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8h";

fn is_operator(entry: &Entry) -> bool {
    entry.key.to_string().ends_with(OPERATOR)
}

fn count(file: &[u8], wanted: impl Fn(&Entry) -> bool) -> usize {
    entries(file).iter().filter(|(_, entry)| wanted(entry)).count()
}

/// A line, and whether it authorises the operator.
fn line() -> impl Strategy<Value = (Vec<u8>, bool)> {
    let start = select(&["", "  ", "\t", "#", " # "][..]);
    let options =
        select(&["", "restrict ", "from=\"a,b\"\t", r##"command="a \"#b\" c",pty "##][..]);
    let comment = select(vec![&b""[..], b" operator", b"\tcaf\xe9", b" \0", OPERATOR_AS_COMMENT]);
    let end = select(&["\n", "\r\n"][..]);
    let key = (start, options, select(&[OPERATOR, OWNER][..]), comment, end).prop_map(
        |(start, options, key, comment, end)| {
            let head = format!("{start}{options}ssh-ed25519 {key}");
            let live = key == OPERATOR && !start.contains('#');
            ([head.as_bytes(), comment, end.as_bytes()].concat(), live)
        },
    );
    let junk = prop::collection::vec(any::<u8>(), 0..20);
    prop_oneof![4 => key, 1 => junk.prop_map(|junk| ([&junk[..], b"\n"].concat(), false))]
}

const OPERATOR_AS_COMMENT: &[u8] =
    b" ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8g";

/// A file, and the same without the operator's lines.
fn file() -> impl Strategy<Value = (Vec<u8>, Vec<u8>)> {
    (prop::collection::vec(line(), 0..8), any::<bool>()).prop_map(|(mut lines, unterminated)| {
        if let Some((last, _)) = lines.last_mut().filter(|_| unterminated) {
            last.pop();
        }
        let join = |all: bool| {
            lines
                .iter()
                .filter(move |(_, live)| all || !live)
                .flat_map(|(line, _)| line.clone())
                .collect()
        };
        (join(true), join(false))
    })
}

#[test]
fn cutting_one_part_of_a_line_does_not_bring_another_into_force() {
    let (head, tail) = OPERATOR.split_at(12);
    let file = format!("ssh-ed25519 {OPERATOR} a\rssh-ed25519 {head}\r{tail}\n# next\n");
    let removal = Removal::find(file.as_bytes(), is_operator).unwrap();
    assert_eq!(removal.strip().content, b"# next\n");
    assert_eq!(removal.restore(b"# next\n", |_| true).unwrap().content, file.as_bytes());
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 1000,
        rng_seed: RngSeed::Fixed(4),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn strip_then_restore_is_the_identity((file, others) in file()) {
        let Some(removal) = Removal::find(&file, is_operator) else {
            prop_assert_eq!(file, others);
            return Ok(());
        };
        let strip = removal.strip();
        prop_assert_eq!(&strip.content, &others);
        prop_assert_eq!(&removal.restore(&others, |_| true).unwrap().content, &file);
        prop_assert_eq!(removal.restore(&file, |_| true), None);

        let blanked = patched(&file, &strip.in_place);
        prop_assert_eq!(count(&blanked, is_operator), 0);
        let back = removal.restore(&blanked, |_| true).unwrap();
        prop_assert_eq!(&patched(&blanked, &back.in_place), &file);
        prop_assert_eq!(back.content, file);
    }

    #[test]
    fn a_merge_adds_the_removed_lines_and_nothing_else((file, _) in file(), (_, edited) in file()) {
        let Some(removal) = Removal::find(&file, is_operator) else { return Ok(()) };
        let merge = removal.restore(&edited, |_| true).unwrap();
        let others = |file: &[u8]| count(file, |entry| !is_operator(entry));
        prop_assert_eq!(others(&merge.content), others(&edited));
        prop_assert_eq!(count(&merge.content, is_operator), count(&file, is_operator));
        prop_assert_eq!(removal.restore(&merge.content, |_| true), None);
        prop_assert_eq!(removal.restore(&edited, |_| false), None);
    }

    #[test]
    fn a_write_in_place_that_stops_anywhere_leaves_no_line_half_in_force((file, _) in file()) {
        let Some(removal) = Removal::find(&file, is_operator) else { return Ok(()) };
        let strip = removal.strip().in_place;
        let back = removal.restore(&patched(&file, &strip), |_| true).unwrap().in_place;
        let (mut now, original) = (file.clone(), entries(&file));
        for (offset, bytes) in strip.iter().chain(&back) {
            for (at, byte) in bytes.iter().enumerate() {
                now[offset + at] = *byte;
                if at % 16 == 0 {
                    prop_assert!(entries(&now).iter().all(|entry| original.contains(entry)));
                }
            }
        }
    }
}
