//! When the way back fails too, it still ends, holds up no other change, and the owner hears of it.

use operator_leash_tests::Run;

use crate::plan_server::{edit, remove, run, write};
use crate::server::Server;

fn unconfirmed(path: &str, within: &str, after_undo: &str) -> String {
    format!("confirm_within = '{within}'\nafter_undo = {after_undo:?}\n{}", write(path, "new"))
}

#[test]
#[ignore = "needs the test bed"]
fn an_after_undo_cannot_run_for_ever_or_delay_another_deadline() {
    let server = Server::for_plans("--sudo");
    let deadly = "echo ran | sudo tee -a /run/tries; sudo kill -9 $PPID";
    server.propose(&unconfirmed("/srv/a", "1s", deadly)).succeeds();
    server.wait_until_told("NOT fully rolled back: it was not confirmed in time; the files are back: after_undo was cut short");
    assert_eq!(server.0.read("/run/tries"), "ran\nran\n");

    server.propose(&unconfirmed("/srv/a", "1s", "sleep 600 &")).succeeds();
    server.wait_until_told("after_undo left a process behind");
    server.wait_for("! pgrep -x sleep");

    server.propose(&unconfirmed("/srv/slow", "1s", "sleep 250")).succeeds();
    server.wait_for("pgrep -x sleep");
    server.propose(&unconfirmed("/srv/b", "3s", "true")).succeeds();
    let guards = "pgrep -f '^[^ ]*key-window guard'";
    server
        .0
        .sh(&format!("for p in $({guards}); do pgrep -P $p >/dev/null || kill -9 $p; done"))
        .succeeds();
    server.wait_for("! test -e /srv/b");
}

#[test]
#[ignore = "needs the test bed"]
fn a_journal_that_cannot_be_written_or_read_hides_nothing() {
    let server = Server::for_plans("--sudo");
    let journal = "/var/lib/operator/changes/*/journal";
    let jam = format!("sudo sh -c 'j=$(echo {journal}); mount -o bind,ro $j $j'; false");
    let plan = "after_undo = 'echo ran | sudo tee -a /run/tries'\n".to_owned();
    server.propose(&(plan + &write("/srv/a", "new") + &run(&jam))).exits(1);
    server.wait_until_told("Rolled back");
    assert!(!server.holds("test -e /srv/a"));
    server.0.sh(&format!("umount {journal}")).succeeds();
    server.wait_until_settled();
    assert_eq!(server.last_change()["state"], "rolled-back");
    assert!(server.0.read("/run/tries").lines().count() <= 2);

    server.0.sh(&format!("echo damaged | tee {journal}")).succeeds();
    server.propose(&write("/srv/b", "new")).succeeds();
    let states: Vec<_> = server.changes().iter().map(|it| it["state"].clone()).collect();
    assert_eq!(states, ["unknown", "applied"]);
}

#[test]
#[ignore = "needs the test bed"]
fn a_yes_that_comes_to_nothing_is_reported_and_the_kill_switch_keeps_after_undo_from_the_owners_undo()
 {
    let server = Server::for_plans("--sudo");
    let plan = "after_undo = 'sudo touch /run/ran'\n".to_owned() + &write("/srv/a", "new");
    server.meanwhile(
        "echo '{\"receipt\": \"late\"}'; sleep 0.15; touch /etc/operator/disabled; exit",
    );
    // The guard may see the kill switch first, and withdraw the question.
    let was_approved = || server.records("answer").last().unwrap()["answer"] == "approved";
    assert!((0..20).any(|_| {
        server.propose(&plan).exits(126);
        server.0.sh("rm /etc/operator/disabled").succeeds();
        was_approved()
    }));
    assert_eq!(server.wait_until_told("Not applied")["receipt"], "late");

    server.meanwhile("");
    server.propose(&plan).succeeds();
    let undo_last = |flags| server.0.sh(&format!("key-window undo {} {flags}", server.last_id()));
    server.0.sh("touch /etc/operator/disabled").succeeds();
    undo_last("").succeeds().prints("$ sudo touch /run/ran").prints("is not run");
    server.0.sh("rm /etc/operator/disabled").succeeds();
    undo_last("").succeeds();
    undo_last("--files-only").succeeds();
    assert!(server.holds("! test -e /run/ran && ! test -e /srv/a"));
    let states: Vec<_> = server.changes().iter().map(|it| it["state"].clone()).collect();
    assert_eq!(states, ["undone", "applied", "undone", "applied"]);
}

#[test]
#[ignore = "needs the test bed"]
fn a_change_that_stalls_the_boot_still_goes_back() {
    let server = Server::for_plans("--sudo");
    let unit = "[Unit]\nBefore=multi-user.target\n[Service]\nType=oneshot\n\
        ExecStart=sh -c 'while test -e /srv/stall; do sleep 0.2; done'\n[Install]\nWantedBy=multi-user.target\n";
    server.0.write("/etc/systemd/system/stall.service", unit);
    server.0.sh("systemctl enable stall").succeeds();
    let after_undo = "systemctl is-system-running | sudo tee /var/state";
    server.propose(&unconfirmed("/srv/stall", "1h", after_undo)).succeeds();
    server.0.reboot();
    server.wait_until_told("Rolled back");
    server.0.sh("cat /var/state").succeeds().never_shows("starting");
}

#[test]
#[ignore = "needs the test bed"]
fn what_a_command_left_running_can_write_on_and_an_edit_that_cannot_be_kept_is_not_overwritten() {
    let server = Server::for_plans("--sudo");
    server.propose(&run("(sleep 0.5; head -c 1M /dev/zero; touch done) &")).succeeds();
    server.wait_for(&format!("test -e {}/done", crate::server::WORK));

    let small = "mount -t tmpfs -o size=64k,mode=700 small /var/lib/operator/changes";
    server.0.sh(&format!("echo old >/srv/a; {small}")).succeeds();
    let plan = write("/srv/a", "new") + &run("seq 99999 | sudo tee /srv/a >/dev/null; false");
    server.propose(&plan).exits(125).prints("/srv/a is not back");
    server.0.sh("seq 99999 | cmp - /srv/a").succeeds();
}

/// In place of the shell on the console, a script resumes the boot once fstab is back.
fn reboot_through_emergency_mode(server: &Server) {
    let console = "[Service]\nExecStartPre=\nStandardInput=null\nStandardOutput=null\nExecStart=\n\
        ExecStart=sh -c 'touch /var/emergency; while grep -q typo /etc/fstab; do sleep 0.2; done; \
        sleep 1; systemctl daemon-reload; systemctl --no-block default'\n";
    server.0.write("/etc/systemd/system/emergency.service.d/console.conf", console);
    server.0.reboot();
    assert!(server.holds("test -e /var/emergency"));
    let told = server.wait_until_told("olled back");
    assert!(told["text"].as_str().unwrap().starts_with("Rolled back"), "{told}");
}

#[test]
#[ignore = "needs the test bed"]
fn a_change_that_ends_the_boot_in_emergency_mode_still_goes_back() {
    let server = Server::for_plans("--sudo");
    let header = "confirm_within = '1h'\nafter_undo = 'systemctl is-active basic.target'\n";
    server.propose(&(header.to_owned() + &write("/etc/fstab", "x /mnt tmpfs typo\n"))).succeeds();
    reboot_through_emergency_mode(&server);
}

#[test]
#[ignore = "needs the test bed"]
fn a_file_that_is_not_mounted_in_emergency_mode_goes_back_once_it_is() {
    let server = Server::for_plans("--sudo");
    server.0.write("/var/disk/conf", "old\n");
    server.0.write("/var/disk/removed", "old\n");
    server.0.write("/etc/fstab", "/var/disk /mnt none bind\n");
    server.0.sh("mount /mnt").succeeds();
    let steps = write("/mnt/conf", "new\n")
        + &remove("/mnt/removed")
        + &write("/etc/fstab", "x /mnt tmpfs typo\n");
    server.propose(&format!("confirm_within = '1h'\n{steps}")).succeeds();
    reboot_through_emergency_mode(&server);
    assert_eq!(server.0.sh("cat /mnt/conf /mnt/removed").stdout, "old\nold\n");
    assert_eq!(server.0.sh("umount /mnt; ls -A /mnt").succeeds().stdout, "");
}

#[test]
#[ignore = "needs the test bed"]
fn a_rollback_at_boot_waits_for_a_filesystem_that_is_mounted_late() {
    let server = Server::for_plans("--sudo");
    let slow = "[Service]\nType=oneshot\nExecStart=sleep 4\n";
    server.0.write("/etc/systemd/system/slow-disk.service", slow);
    let options = "bind,nofail,x-systemd.requires=slow-disk.service";
    server.0.write("/etc/fstab", format!("/var/disk /srv/a\\040share none {options}\n"));
    server.0.sh("mkdir /var/disk '/srv/a share'; mount --bind /var/disk '/srv/a share'").succeeds();
    server.propose(&format!("confirm_within = '1h'\n{}", write("/srv/a share/new", ""))).succeeds();
    server.0.reboot();
    server.wait_until_told("Rolled back");
    assert!(server.holds("! test -e /var/disk/new"));
}

#[test]
#[ignore = "needs the test bed"]
fn an_undo_writes_nothing_beneath_a_missing_mount() {
    let server = Server::for_plans("--sudo");
    let mount = "mount --bind /var/disk /srv/share";
    server.0.sh(&format!("mkdir /var/disk /srv/share; echo a >/var/disk/a; {mount}")).succeeds();
    server.propose(&(remove("/srv/share/a") + &write("/srv/b", "new"))).succeeds();
    let undo = format!("undo {}", server.last_id());
    server.0.sh("umount /srv/share; cp -p /srv/b /srv/kept; echo edited >/srv/b").succeeds();
    server.ssh(&undo).run().fails().complains("/srv/share is not mounted");
    server.0.sh(&format!("test ! -e /srv/share/a; cat /srv/kept >/srv/b; {mount}")).succeeds();
    server.ssh(&undo).run().succeeds();
    assert!(server.holds("test -e /var/disk/a"));

    // The files may have moved for good.
    server.0.sh("umount /srv/share; mv /var/disk/a /srv/share").succeeds();
    server.0.sh(&format!("key-window undo {} --force", server.last_id())).succeeds();
    assert!(server.holds("! test -e /srv/share/a"));
}

#[test]
#[ignore = "needs the test bed"]
fn a_rollback_waits_for_no_mount_that_only_a_hardened_sshd_has() {
    let server = Server::for_plans("--sudo");
    let hardening =
        "[Service]\nProtectSystem=strict\nReadWritePaths=/etc /home /run /srv /tmp /var\n";
    server.0.write("/etc/systemd/system/ssh.service.d/hardening.conf", hardening);
    server.0.sh("systemctl daemon-reload; systemctl restart ssh").succeeds();
    server.propose(&unconfirmed("/srv/a", "1h", "true")).succeeds();
    server.0.reboot();
    server.wait_until_told("Rolled back");
    assert!(server.holds("! test -e /srv/a"));
}

#[test]
#[ignore = "needs the test bed"]
fn an_uninstall_waits_for_a_plan_that_is_under_way_to_go_back() {
    let server = Server::for_plans("--sudo");
    let slow = run("trap '' TERM; sleep 600");
    let plan = format!("why = 'x'\nafter_undo = 'touch undone'\n{}{slow}", write("/srv/a", "new"));
    server.0.write("/root/plan", plan);
    let _proposing = server.0.script("ssh rw propose </root/plan").start();
    server.wait_for("pgrep -x sleep");
    server.0.sh("key-window uninstall-guard; test ! -e /srv/a").succeeds();
    assert!(server.has_file("undone"));
    assert_eq!(server.last_change()["state"], "rolled-back");
}

#[test]
#[ignore = "needs the test bed"]
fn neither_a_long_diff_nor_masks_that_do_not_load_stand_in_the_way_of_an_undo() {
    let server = Server::for_plans("--sudo");
    let large = "yes $(seq -s, 999) | head -c 5M";
    server.0.sh(&format!("{large} >/srv/dump; echo a >/srv/small")).succeeds();
    server.propose(&remove("/srv/dump")).succeeds();
    server.ssh(&format!("undo {}", server.last_id())).run().succeeds();
    assert!(server.last_prompt().contains("(the diff is too long to show)"));
    assert!(server.last_prompt().contains("1 not shown"));
    server.0.sh(&format!("{large} | cmp - /srv/dump")).succeeds();

    server.propose(&edit("/srv/small", "a", "b")).succeeds();
    let undo = format!("key-window undo {} --force", server.last_id());
    server
        .0
        .sh(&format!("{large} >>/srv/small; {undo}; cat /srv/small"))
        .succeeds()
        .prints("\na\n");

    server.0.write("/etc/operator/menu.toml", "mask.keys = ['pin']\n");
    server.0.write("/srv/conf", "pin = SECRET\n");
    let steps = write("/srv/conf", "pin = 1\n") + &write("/etc/operator/menu.toml", "mask = 1");
    server.propose(&steps).succeeds();
    server.ssh(&format!("undo {}", server.last_id())).run().succeeds();
    assert!(server.last_prompt().contains("since ro-menu's menu does not load"));
    server.0.sh("cat /var/asked /var/log/operator/operator.jsonl").never_shows("SECRET");
    assert_eq!(server.0.read("/srv/conf"), "pin = SECRET\n");
}
