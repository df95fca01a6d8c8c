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
    let long = ["word, ".repeat(1000), "word\n".repeat(300), "word ".repeat(1000) + ", a"];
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
            if !columns.is_empty() {
                assert_masked(&insert.replace('\'', "\""));
            }
        }
    }
}

#[test]
fn other_spellings_of_a_row_show_no_password() {
    for text in [
        "INSERT INTO users (name, password) VALUES (\n  'ann',\n  'hunter2'\n);",
        "INSERT INTO users (\n  id,\n  password\n) VALUES (\n  7,\n  'hunter2'\n);",
        "INSERT INTO users (id, password) VALUES (7, 'a')\n,(8, 'hunter2');",
        "name,token\na,b\n{'user': 'ann', 'passwd': 'hunter2'}",
        r"INSERT INTO users (home, password) VALUES ('C:\Users\ann\', '!hunter2');",
        r"INSERT INTO users (name, password) VALUES ('O\'Neil, Ann', 'hunter2');",
        r#"INSERT INTO users (name, password) VALUES ("ann", "hunter2"::text);"#,
        "name,password\nann,\"a,b\\\"!hunter2\"",
        "name,note,password\nAnn (ops),a,hunter2",
        "name,token\n\"a\nb,\",hunter2",
    ] {
        assert_masked(text);
    }
}

#[test]
fn the_parameters_after_a_statement_keep_their_names() {
    for columns in ["(name, password) ", "(password) ", ""] {
        for parameters in [
            "[parameters: {'name': 'ann', 'password': 'hunter2'}]",
            "['name' => 'ann', 'password' => 'hunter2']",
            r#""db password" : "hunter2"}"#,
        ] {
            assert_masked(&format!("\"INSERT INTO users {columns}VALUES (:a)\", {parameters}"));
        }
    }
}

#[test]
fn a_quote_that_nothing_closes_hides_neither_the_log_nor_a_later_secrets_name() {
    let long = format!("INSERT INTO users VALUES ('{}", "x".repeat(3000));
    for cut in [
        "INSERT INTO users VALUES ('Lee, A",
        "login failed for into a(pwd)values\t('x",
        "name,password\na,b\n\"cut",
        "name,token\na,b\n{\"x\":1,\"y\":\"a,\",\"password\":\"hunter2\"}",
        " name | token | note\n------+-----+---\n a | b | [\"a\",\"b...",
        &long,
    ] {
        for secret in ["password='$hunter2'", "{'password': 'hunter2'}", r#"{"token": "hunter2"}"#]
        {
            for lines in [0, 1000] {
                let log = "Jan  2 06:00:00 db app: checkpoint\n".repeat(lines);
                assert_masked(&format!("{cut}\n{log}Jan  2 06:00:00 db app: {secret}"));
            }
        }
        assert_masked(cut);
    }
}
