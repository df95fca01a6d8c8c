//! The test bed itself: other tests prove nothing if it leaks or is not real.

use operator_leash_tests::{Lan, Machine, Run, Sshd};

#[test]
fn the_throwaway_sshd_runs_a_forced_command() {
    let sshd = Sshd::start();
    sshd.authorize("key", r#"command="echo asked: $SSH_ORIGINAL_COMMAND""#);
    assert_eq!(sshd.ssh("key").arg("uptime").run().succeeds().stdout, "asked: uptime\n");
}

#[test]
#[ignore = "needs root"]
fn machines_reach_each_other_and_leave_the_host_alone() {
    let (client, server, lan) =
        (Machine::boot("client", &[]), Machine::boot("server", &[]), Lan::default());
    lan.join(&client);
    let address = lan.join(&server);
    server.sh("useradd --create-home --password '*' leash-visitor").succeeds();
    server.write("/home/leash-visitor/.ssh/authorized_keys", client.keygen("/root/key"));
    server.start_sshd();
    client.write("/root/.ssh/known_hosts", server.known_hosts_line(&address));

    client
        .sh(&format!("ssh -i /root/key leash-visitor@{address} hostname"))
        .succeeds()
        .prints("server");
    server
        .sh("touch /var/log/kept; chattr +a /var/log/kept; rm /var/log/kept")
        .complains("not permitted");
    assert!(!std::fs::read_to_string("/etc/passwd").unwrap().contains("leash-visitor"));
}
