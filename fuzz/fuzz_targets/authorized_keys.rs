#![no_main]

use kill_switch::edit::{Removal, entries, patched};
use leash_ssh::authorized_keys::Entry;

libfuzzer_sys::fuzz_target!(|file: &[u8]| {
    let found = entries(file);
    for (_, entry) in &found {
        // The canonical spelling of a key is that key.
        let line = entry.key.to_string();
        assert_eq!(Entry::parse(line.as_bytes()).expect("a key's own line").key, entry.key);
        entry.option("command");
    }

    // The first key plays the operator's.
    let Some((_, first)) = found.first() else { return };
    let unwanted = |entry: &Entry| entry.key == first.key;
    let removal = Removal::find(file, unwanted).expect("a line to remove");
    let strip = removal.strip();
    assert_eq!(strip.content.len() + removal.lines().map(<[u8]>::len).sum::<usize>(), file.len());

    for stripped in [strip.content, patched(file, &strip.in_place)] {
        assert_eq!(Removal::find(&stripped, unwanted), None, "the key is still there");
        let back = removal.restore(&stripped, |key| *key == first.key).expect("lines to put back");
        assert_eq!(back.content, file);
    }
});
