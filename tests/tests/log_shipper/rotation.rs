use operator_leash_tests::{Run, audit_records, write};

use crate::bed::Bed;

/// Ships after each script, and expects no complaint.
#[track_caller]
fn copy_after(scripts: &[&str]) -> String {
    let bed = Bed::new(&["log"]);
    for script in scripts {
        bed.sh(script);
        bed.ships_silently();
    }
    bed.ships_silently();
    bed.stored_text("log").replace('\n', " ")
}

#[test]
fn the_rest_of_a_renamed_file_comes_first_even_if_it_was_gzipped() {
    let twice = "echo 2 >>log; mv log log.2; gzip log.2; echo 3 >log.1; echo 4 >log";
    assert_eq!(copy_after(&["echo 1 >log", twice]), "1 2 3 4 ");
}

#[test]
fn the_first_run_ships_the_rotated_files_too() {
    assert_eq!(copy_after(&["echo 1 >log-20270101; echo 2 >log-20270102; echo 3 >log"]), "1 2 3 ");
}

#[test]
fn files_that_begin_alike_are_told_apart() {
    assert_eq!(copy_after(&["echo a >log", "mv log log.1; echo a >log; echo b >>log"]), "a a b ");
    assert_eq!(copy_after(&["echo a >log", "mv log log.1; gzip log.1; echo a >log"]), "a a ");
    let copytruncate = "echo b >>log; cp log log.1; echo a >log; echo c >>log";
    assert_eq!(copy_after(&["echo a >log", copytruncate]), "a b a c ");
}

#[test]
fn a_rotation_that_is_half_done_repeats_nothing() {
    let steps = [
        "echo 1 >log",
        "echo 2 >>log; head -c 2 log >log.1",
        "cp log log.1",
        ": >log",
        "echo 3 >>log; gzip -c log.1 | head -c 12 >log.1.gz",
        "gzip -f log.1; mv log.1.gz log.2.gz; echo 4 >>log; mv log log.1",
        "echo 5 >log",
    ];
    assert_eq!(copy_after(&steps), "1 2 3 4 5 ");
}

#[test]
fn a_writer_may_finish_in_the_renamed_file() {
    let steps = ["echo 1 >log", "mv log log.1; : >log", "printf '2\\n3' >>log.1", "echo 4 >log"];
    assert_eq!(copy_after(&steps), "1 2 3 4 ");
}

#[test]
fn a_restored_file_is_not_sent_again() {
    assert_eq!(copy_after(&["seq 2 >log", "cp log new; mv new log; echo 3 >>log"]), "1 2 3 ");
}

#[test]
fn a_link_among_the_rotated_files_is_not_followed() {
    assert_eq!(copy_after(&["echo secret >other; ln -s other log.1; echo 1 >log"]), "1 ");
}

#[test]
fn a_pattern_finds_files_that_are_rotated_to_another_folder() {
    let bed = Bed::new(&["log"]);
    bed.sh(r#"sed -i "/^path/a rotated = 'old/*'" ship.toml; mkdir old; echo 1 >log"#);
    bed.ships_silently();
    bed.sh("echo 2 >>log; mv log old/monday; echo 3 >log");
    bed.ships_silently();
    assert_eq!(bed.stored_text("log"), "1\n2\n3\n");
}

#[test]
fn logrotate_loses_no_line_in_any_of_its_modes() {
    for mode in ["create", "copytruncate", "compress", "compress\ndelaycompress\ncopytruncate"] {
        let bed = Bed::new(&["log"]);
        write(
            bed.path("rules"),
            format!("{} {{\nrotate 3\n{mode}\n}}\n", bed.path("log").display()),
        );
        for round in 0..4 {
            bed.sh(&format!("echo {round}a >>log"));
            bed.ships_silently();
            bed.sh(&format!(
                "echo {round}b >>log; PATH=$PATH:/usr/sbin logrotate -f -s state rules"
            ));
        }
        bed.ships_silently();
        assert_eq!(bed.stored_text("log").replace('\n', ""), "0a0b1a1b2a2b3a3b", "{mode}");
    }
}

#[test]
fn an_audit_log_arrives_as_one_chain_across_its_rotations() {
    let bed = Bed::new(&["audit"]);
    for ship in [false, true, false, false, true] {
        bed.record("audit", 2);
        bed.tool("rotate --log audit").run().succeeds();
        if ship {
            bed.ships_silently();
        }
    }
    // The chain shows that nothing went with a file that had been shipped to its end.
    bed.tool("rotate --log audit").run().succeeds();
    bed.sh("rm audit-*");
    bed.ships_silently();
    assert_eq!(audit_records(&bed.stored_text("audit")).len(), 16);
}

#[test]
fn a_new_file_that_stays_empty_does_not_bring_the_old_one_back() {
    // The writer's last words went to the old file after the new one was made.
    let rotated = "mv log log.1; touch -d '20 minutes ago' log; echo 2 >>log.1";
    let again = "mv log.1 log.2; gzip log.2; echo 3 >>log; mv log log.1; gzip log.1; echo 4 >log";
    assert_eq!(copy_after(&["echo 1 >log", rotated, ":", again]), "1 2 3 4 ");

    let bed = Bed::new(&["log"]);
    bed.sh(&format!("echo 1 >log; {rotated}"));
    bed.ships_silently();
    bed.sh("echo late >>log.1");
    bed.ship().exits(1).complains("grew after");
    bed.sh("gzip log.1; echo 3 >>log");
    bed.ship().exits(1);
    assert_eq!(bed.stored_text("log"), "1\n2\n3\n");
}

#[test]
fn logrotate_makes_no_break_of_dated_empty_or_chained_logs() {
    for mode in ["create\ncompress", "copytruncate\ncompress", "copytruncate"] {
        let bed = Bed::new(&["log"]);
        let mut written = Vec::new();
        bed.add("log", "");
        for (day, counts) in [[0, 0], [1, 1], [0, 0], [0, 2], [1, 0]].into_iter().enumerate() {
            bed.record("log", counts[0]);
            bed.ships_silently();
            bed.record("log", counts[1]);
            written.extend(bed.local("log"));
            let rules = format!("rotate 3\ndateext\ndateformat -%Y%m%d{day:02}\n{mode}");
            write(bed.path("rules"), format!("{} {{\n{rules}\n}}\n", bed.path("log").display()));
            bed.sh("PATH=$PATH:/usr/sbin logrotate -f -s state rules");
        }
        bed.ships_silently();
        assert_eq!(bed.stored("log"), written, "{mode}");
    }
}
