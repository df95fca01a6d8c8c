//! What an earlier cell holds does not move a column of secrets out of sight.

use operator_leash_mask::{Rules, Source};

const AFTER: &str = "\nthe log goes on\n";

#[track_caller]
fn assert_masked(text: &str) {
    for text in [format!("{text}{AFTER}"), format!("{text}{AFTER}").replace('\n', "\r\n")] {
        let shown = String::from_utf8(Rules::built_in().mask(Source::Text, text.as_bytes()).0);
        let shown = shown.unwrap();
        assert!(!shown.contains("hunter2") && shown.contains(AFTER.trim()), "{shown}");
    }
}

fn awkward_texts() -> Vec<String> {
    let short =
        ["", "Lee, Ann", "a,b,c", ",", "Ann (ops)", "one\ntwo", "\none,\n\ntwo\n", "QaQ, b"];
    let long = ["word, ".repeat(1000), "word\n".repeat(1000), "word ".repeat(1000) + ", a"];
    short.map(String::from).into_iter().chain(long).collect()
}

#[test]
fn a_quoted_cell_of_csv_may_hold_anything() {
    for text in awkward_texts() {
        let cell = format!("\"{}\"", text.replace('Q', "\"\""));
        assert_masked(&format!("id,name,password\n1,{cell},hunter2\n2,bob,hunter2"));
        assert_masked(&format!("name,password\nann,hunter2\n{cell},hunter2\n,hunter2"));
        assert_masked(&format!("id,password,note\n1,hunter2,{cell}\n2,\"a\nhunter2\",b"));
    }
}

#[test]
fn a_value_of_an_insert_may_hold_anything() {
    let strings = awkward_texts().into_iter().map(|text| format!("'{}'", text.replace('Q', "''")));
    for value in strings.chain(["TO_DATE('2027', 'YYYY')".into(), "ARRAY[1, 2]".into()]) {
        for columns in ["(name, password) ", ""] {
            let row = format!("({value}, 'hunter2')");
            let insert = format!("INSERT INTO users {columns}VALUES {row},\n{row};");
            assert_masked(&insert);
            assert_masked(&insert.replace('\'', "\""));
        }
    }
}

#[test]
fn a_statement_that_its_log_cuts_short_takes_no_later_quote_for_its_end() {
    for lines in [1, 1000] {
        let log = "2027-01-31 12:00:00 LOG:  checkpoint\n".repeat(lines);
        assert_masked(&format!("INSERT INTO users VALUES ('Lee, A\n{log}password='hunter2'"));
    }
}
