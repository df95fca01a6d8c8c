//! What later runs keep, notice and ask for.

use std::io::{Read, Write};

use operator_leash_tests::{Run, wait_until};

use crate::owner::Owner;

fn with_one_server() -> Owner {
    let owner = Owner::with(&["pc", "nas"]);
    owner.types("leash init localhost; leash add nas").succeeds();
    owner
}

#[test]
#[ignore = "needs the test bed"]
fn doctor_asks_once_for_each_sudo_password() {
    let owner = with_one_server();
    for name in ["pc", "nas"] {
        owner[name].write("/etc/sudoers.d/admin", "admin ALL=(ALL) ALL\n");
        owner[name].sh(&format!("echo admin:secret-of-{name} | chpasswd")).succeeds();
    }
    let pc = &owner["pc"];
    let askpass = "#!/bin/sh\necho \"$1\" >>~/asked
        case $1 in *localhost*) echo secret-of-pc ;; *) echo $ON_NAS ;; esac\n";
    pc.write("/usr/local/bin/askpass", askpass);
    pc.sh("chmod 755 /usr/local/bin/askpass").succeeds();
    let doctor = |password: &str| {
        let line = format!("rm -f asked; ON_NAS={password} SSH_ASKPASS=askpass leash doctor -v");
        let outcome = owner.types(&line).never_shows("secret-of");
        assert_eq!(
            pc.read("/home/admin/asked"),
            "Your sudo password on localhost: \nYour sudo password on nas: \n"
        );
        outcome
    };
    doctor("secret-of-nas").succeeds();
    // A second try would bring the account nearer to a lock.
    doctor("wrong").exits(1).prints("cannot become root");
    let failures = "journalctl -t sudo | grep -c 'authentication failure'";
    assert_eq!(owner["nas"].sh(failures).stdout, "1\n");

    // The kill switch still has the terminal, for a server that only it knows.
    owner.types("kill-switch add admin@nas").succeeds();
    let mut terminal =
        pc.admin_command("script -qec 'timeout --foreground 100 leash doctor' /dev/null").start();
    for (prompt, machine) in [("localhost: ", "pc"), ("one): ", "nas"), ("admin@nas: ", "nas")] {
        let mut screen = String::new();
        while !screen.ends_with(prompt) {
            let mut byte = [0];
            terminal.child().stdout.as_mut().unwrap().read_exact(&mut byte).expect(&screen);
            screen.push(byte[0].into());
        }
        assert_eq!(screen.matches("sudo password").count(), 1, "{screen}");
        wait_until("echo is off", || {
            pc.holds("stty -F /proc/$(pgrep -x leash)/fd/0 | grep -qw -- -echo")
        });
        writeln!(terminal.child().stdin.as_mut().unwrap(), "secret-of-{machine}").unwrap();
    }
    terminal.finish().succeeds().never_shows("sudo password");
}

#[test]
#[ignore = "needs the test bed"]
fn the_owners_options_for_the_operators_ssh_config_are_kept() {
    let owner = with_one_server();
    let own = "install -d -o 10001 '/srv/100% mine'; ln -s /run/operator/agent /srv/keys
        key-window ssh-config --control-dir '/srv/100% mine' --mount /srv/keys >/etc/operator/ssh_config";
    owner["pc"].sh(own).succeeds();
    owner.types("leash doctor").succeeds();
    // Also through a time with no alias that could name them.
    for line in ["leash init localhost", "leash remove nas", "leash doctor", "leash add nas"] {
        owner.types(line).succeeds().never_shows("before-leash");
    }
    (owner.types("sudo -u '#10001' ssh -G nas-ro"))
        .prints("controlpath /srv/100% mine/operator-")
        .prints("identityagent /srv/keys/");
    owner.operator("nas-ro true").succeeds();

    // An earlier default, where another account could stand in for a connection.
    let earlier = "key-window ssh-config | sed 's#%d/#/tmp/#' >/etc/operator/ssh_config";
    owner["pc"].sh(earlier).succeeds();
    owner
        .types("leash init localhost; sudo -u '#10001' ssh -G nas-ro")
        .prints("controlpath /home/");
}

#[test]
#[ignore = "needs the test bed"]
fn doctor_notices_a_program_that_is_not_as_its_package_leaves_it() {
    let owner = with_one_server();
    owner.types("scp target/debian/*ro-menu*.deb nas:ro-menu.deb").succeeds();
    for change in [
        "dpkg --unpack /home/admin/ro-menu.deb",
        "cd /usr/bin; cp ro-menu new; echo >>new; mv new ro-menu",
        "cd /usr/bin; cp ro-menu new; echo >>new; touch -r ro-menu new; mv new ro-menu",
    ] {
        owner["nas"].sh(change).succeeds();
        owner.types("leash doctor").prints("another build of ro-menu");
        owner.types("leash upgrade; leash doctor").succeeds().never_shows("another build");
    }
}

#[test]
#[ignore = "needs the test bed"]
fn only_host_keys_that_sshd_uses_are_pinned() {
    let owner = Owner::with(&["pc", "nas"]);
    let nas = &owner["nas"];
    let keys = "cd /etc/ssh; for key in retired replaced held; do ssh-keygen -qt ecdsa -N '' -f $key; done
        rm retired; mv replaced.pub stale.pub; rm replaced; ssh-keygen -qt ecdsa -N '' -f replaced
        mv replaced.pub current.pub; cp stale.pub replaced.pub
        ssh-agent -a /run/host-keys >/dev/null; SSH_AUTH_SOCK=/run/host-keys ssh-add -q held; rm held";
    nas.sh(keys).succeeds();
    let pinned_with = |settings: &str| {
        nas.configure_sshd(&format!("HostKey /etc/ssh/ssh_host_ed25519_key\n{settings}"));
        owner.types("leash init localhost; leash add nas").succeeds();
        let pins = owner["pc"].read("/etc/operator/known_hosts");
        owner.types("leash remove nas").succeeds();
        let is_pinned = |key: &&str| {
            pins.contains(nas.read(&format!("/etc/ssh/{key}.pub")).split(' ').nth(1).unwrap())
        };
        Vec::from_iter(["retired", "stale", "current", "held"].into_iter().filter(is_pinned))
    };
    assert_eq!(pinned_with("HostKey /etc/ssh/retired\nHostKey /etc/ssh/replaced"), ["current"]);
    assert_eq!(pinned_with("HostKey /etc/ssh/held\nHostKeyAgent /run/host-keys"), ["held"]);
}
