//! Which lines go, and where they are looked for.

use base64ct::{Base64, Encoding};

use crate::bed::{Bed, CONFIG, FLAG, KEYS};

#[test]
#[ignore = "needs the test bed"]
fn engage_locks_the_operator_out_and_restore_lets_it_in() {
    let bed = Bed::new("root");
    bed.ssh("op-admin true").succeeds();
    bed.switch("status").succeeds().prints("root: authorised").prints("[UNRESTRICTED]");
    bed.switch("engage --dry-run").succeeds().prints("would lock out").prints(KEYS);
    assert!(bed.read(KEYS) == bed.both() && !bed.exists(FLAG) && !bed.exists("/root/pc/backups"));

    bed.switch("engage").succeeds().prints("root: locked out (1 key line)");
    assert!(bed.read(KEYS) == bed.owner_only() && bed.exists(FLAG));
    bed.ssh("op-admin true").exits(255);
    bed.ssh("admin true").succeeds();
    bed.switch("engage").succeeds().prints("root: already out");
    bed.switch("status").succeeds().prints("root: locked out");
    bed.switch("restore --dry-run").succeeds().prints("would restore");
    assert!(bed.read(KEYS) == bed.owner_only() && bed.exists(FLAG));

    bed.switch("restore").succeeds().prints("root: restored (1 key line)");
    bed.switch("restore").succeeds().prints("nothing to restore");
    assert!(bed.read(KEYS) == bed.both() && !bed.exists(FLAG));
    bed.ssh("op-admin true").succeeds();

    let records = operator_leash_tests::audit_records(&bed.read("/root/pc/operator.jsonl"));
    let events: Vec<_> = records.iter().map(|record| record["event"].as_str().unwrap()).collect();
    assert_eq!(events.join(" "), "engage result engage result restore result restore result");
    assert!(records[1]["server"] == "root" && records[1]["outcome"] == "locked-out");
}

fn blob(fields: &[&[u8]]) -> String {
    let string = |field: &&[u8]| [&(field.len() as u32).to_be_bytes()[..], field].concat();
    Base64::encode_string(&fields.iter().flat_map(string).collect::<Vec<u8>>())
}

fn fields(public: &str) -> Vec<Vec<u8>> {
    let blob = Base64::decode_vec(public.split(' ').nth(1).unwrap()).unwrap();
    let (mut rest, mut fields) = (&blob[..], Vec::new());
    while let Some((length, tail)) = rest.split_first_chunk() {
        let field;
        (field, rest) = tail.split_at(u32::from_be_bytes(*length) as usize);
        fields.push(field.to_vec());
    }
    fields
}

/// A key file as people have them, and the same without the operator's keys.
pub fn messy_file(bed: &Bed) -> (Vec<u8>, Vec<u8>) {
    let bare = |line: &str| line.rsplit_once(' ').unwrap().0.to_owned();
    let (operator, owner) = (bare(&bed.operator), bare(&bed.owner));
    let kind = "sk-ssh-ed25519@openssh.com";
    let token = |byte| format!("{kind} {}", blob(&[kind.as_bytes(), &[byte; 32], b"ssh:"]));
    bed.write("/root/pc/token.pub", token(1));
    bed.ok(&format!("sed -i \"s/'operator.pub'/&, 'token.pub'/\" {CONFIG}"));

    let mut lines: Vec<(Vec<u8>, bool)> = [
        (format!("{owner} operator\r\n"), true),
        (format!("{operator} crlf\r\n"), false),
        (format!(" \t{}\tblanks\n", operator.replace(' ', "\t")), false),
        (format!("command=\"echo \\\"a, b\\\" # c\",no-pty {operator}\n"), false),
        (format!("from=\"192.0.2.1\" {operator}\n"), false),
        (format!("from=\"192.0.2.2\" {operator}\n"), false),
        (format!("# {operator} commented out\n"), true),
        (format!("command=\"echo {operator}\" {}\n", token(2)), true),
        (format!("{} {operator}\n", token(3)), true),
        (format!("no-touch-required {}\n", token(1)), false),
        (format!("cert-authority,principals=\"a,b\" {operator}\n"), false),
        (format!("cert-authority {}\n", token(4)), true),
        ("\n-junk 'with' \"quotes %s %n \\0 \\c $(reboot) `x`\n\n".into(), true),
    ]
    .map(|(line, stays)| (line.into_bytes(), stays))
    .into();
    lines.push((b"# caf\xe9 \0 \xff\x01\n".into(), true));
    lines.push(([operator.as_bytes(), b" caf\xe9\n"].concat(), false));
    lines.extend((0..10_000).map(|n| (format!("{} user{n}\n", token(9)).into_bytes(), true)));
    lines.push((format!("{operator} no final newline").into_bytes(), false));
    let join = |all: bool| {
        lines
            .iter()
            .filter(move |(_, stays)| all || *stays)
            .flat_map(|(line, _)| line.clone())
            .collect()
    };
    (join(true), join(false))
}

#[test]
#[ignore = "needs the test bed"]
fn only_the_operators_lines_go_and_no_other_byte_changes() {
    let bed = Bed::new("root");
    let (before, after) = messy_file(&bed);
    bed.write(KEYS, &before);
    bed.switch("engage").succeeds().prints("9 key lines");
    assert!(bed.bytes(KEYS) == after);
    bed.ssh("op-admin true").exits(255);
    bed.ssh("admin true").succeeds();
    bed.switch("restore").succeeds();
    assert!(bed.bytes(KEYS) == before);

    // Long stretches at either end are copied on the server.
    let long = [&after[..], bed.both().as_bytes(), &after].concat();
    bed.write(KEYS, &long);
    bed.switch("engage").succeeds().never_shows("overwritten");
    assert!(bed.bytes(KEYS) == [&after[..], bed.owner_only().as_bytes(), &after].concat());
    bed.switch("restore").succeeds();
    assert!(bed.bytes(KEYS) == long);
}

#[test]
#[ignore = "needs the test bed"]
fn no_spelling_that_sshd_or_dropbear_accepts_hides_a_key() {
    let bed = Bed::new("root");
    bed.start_dropbear();
    let key = bed.ok(
        "cd /root/pc; rm operator*; ssh-keygen -qt rsa -b 2048 -N '' -f operator; cat operator.pub",
    );
    let [name, e, n] = &fields(&key)[..] else { panic!("{key}") };
    let (base64, zeros) = (blob(&[name, e, n]), [&[0, 0][..], e].concat());
    let (head, tail) = base64.split_at(20);
    let spellings = [
        ("op-root", format!("rsa-sha2-512 {base64}")),
        ("op-root", format!("ssh-rsa {}", blob(&[name, &zeros, n]))),
        ("op-root", format!("ssh-rsa {}", blob(&[b"rsa-sha2-256", e, n]))),
        ("op-root", format!("ssh-rsa {}", blob(&[b"ssh-rsa\0", e, n]))),
        ("op-root", format!("ssh-rsa {head}\x0b\x0c{tail}")),
        ("op-root", format!("ssh-rsa {base64}\0junk")),
        ("op-bear", format!("ssh-rsa {head}!*{tail}")),
        ("op-bear", format!("ssh-rsa {head}\t{tail}")),
        ("op-bear", format!(r#"command="true \\" ssh-rsa {base64}"#)),
        ("op-bear", format!("# a comment\rssh-rsa {base64}")),
        ("op-bear", format!("{}ssh-rsa {base64}", "#".repeat(4200))),
        ("op-bear", format!("ssh-rsa {base64}\r{}", bed.owner)),
    ];
    let mut accepted = Vec::new();
    for (alias, line) in &spellings {
        let file = format!("{line}\n{}\n", bed.owner);
        bed.write("/root/.ssh/authorized_keys", &file);
        accepted.push(bed.ssh(&format!("{alias} true")).status == Some(0));
        bed.switch("engage").succeeds().prints("1 key line");
        assert_eq!(
            bed.read("/root/.ssh/authorized_keys").matches(&bed.owner).count(),
            file.matches(&bed.owner).count()
        );
        // Over Dropbear only, as sshd shuts out an address after a few failures.
        if *alias == "op-bear" {
            bed.ssh("op-bear true").exits(255);
        }
        bed.switch("restore").succeeds();
        assert_eq!(bed.read("/root/.ssh/authorized_keys"), file);
    }
    assert_eq!(accepted, [true; 12]);
}

#[test]
#[ignore = "needs the test bed"]
fn every_place_that_sshd_reads_is_searched() {
    let bed = Bed::new("root");
    bed.write(
        "/etc/ssh/extra/a.conf",
        "Match Address 192.0.2.*\n AuthorizedKeysFile \"/etc/ssh/k s/%u\" %h/k%U\n",
    );
    bed.ok("echo 'Include extra/*.conf' >>/etc/ssh/sshd_config");
    bed.restart_sshd();
    bed.configure("[[server]]\nssh = 'root'\nfiles = [\"/srv/it's here\", '/srv/typo']");
    let files = [
        "/home/admin/.ssh/authorized_keys2",
        "/etc/ssh/k s/admin",
        "/root/k0",
        "/etc/dropbear/authorized_keys",
        "/srv/it's here",
    ];
    files.iter().for_each(|file| bed.write(file, bed.both()));
    bed.switch("engage")
        .succeeds()
        .prints("6 key lines")
        .prints("/srv/typo, which `files` lists, was not found");
    files.iter().for_each(|file| assert_eq!(bed.read(file), bed.owner_only(), "{file}"));
}

#[test]
#[ignore = "needs the test bed"]
fn keys_that_cannot_be_seen_are_named_and_not_confirmed() {
    let bed = Bed::new("root");
    bed.write(
        "/etc/ssh/sshd_config.d/a.conf",
        "AuthorizedKeysCommand /bin/true\nAuthorizedKeysCommandUser nobody\n",
    );
    bed.restart_sshd();
    bed.switch("engage").exits(1).prints("NOT locked out").prints("AuthorizedKeysCommand");
    assert_eq!(bed.read(KEYS), bed.owner_only());
    bed.configure("[[server]]\nssh = 'root'\nvouch_for = ['AuthorizedKeysCommand']");
    bed.switch("engage").succeeds();
}

#[test]
#[ignore = "needs the test bed"]
fn a_key_in_a_file_that_reports_no_size_is_not_overlooked() {
    let bed = Bed::new("root");
    bed.write("/root/key", &bed.operator);
    bed.ok(r#"setsid env -i "A=$(echo; cat /root/key; echo; echo .)" sleep 600 >/dev/null 2>&1 &
        until grep -qa '^A=' /proc/$!/environ; do sleep 0.1; done
        ln -s /proc/$!/environ /root/.ssh/authorized_keys2"#);
    // Nor is it read, since others of its kind, such as /proc/kmsg, never end.
    bed.switch("engage").exits(1).prints("cannot read /root/.ssh/authorized_keys2");
    assert_eq!(bed.read(KEYS), bed.owner_only());
}

#[test]
#[ignore = "needs the test bed"]
fn a_key_file_in_another_mount_namespace_is_not_taken_for_its_namesake() {
    let bed = Bed::new("root");
    bed.write("/root/key", &bed.operator);
    bed.ok(r#"echo >/srv/keys
        setsid unshare -m sh -c 'mount --bind /root/key /srv/keys; exec sleep 600' >/dev/null 2>&1 &
        until grep -q ssh- /proc/$!/root/srv/keys; do sleep 0.1; done
        ln -s /proc/$!/root/srv/keys /root/.ssh/authorized_keys2"#);
    bed.switch("engage").exits(1).prints("cannot read /root/.ssh/authorized_keys2");
    assert_eq!(bed.read(KEYS), bed.owner_only());
}

#[test]
#[ignore = "needs the test bed"]
fn a_config_that_lists_the_owners_key_is_refused() {
    let bed = Bed::new("root");
    bed.ok(&format!("sed -i \"s/'operator.pub'/&, 'owner.pub'/\" {CONFIG}"));
    bed.switch("engage").exits(1).prints("the config lists owner, which you log in with");
    assert!(bed.read(KEYS) == bed.both() && !bed.exists(FLAG));

    // The same where the listed key only signed the owner's certificate.
    bed.configure("[[server]]\nssh = 'root'");
    bed.ok("cd /root/pc; ssh-keygen -qs operator -I owner -n root owner.pub");
    bed.write("/root/.ssh/authorized_keys", format!("cert-authority {}\n", bed.operator));
    bed.switch("engage").exits(1).prints("which you log in with");
    bed.ssh("root true").succeeds();
}

#[test]
#[ignore = "needs the test bed"]
fn the_log_shipping_key_stays() {
    let bed = Bed::new("root");
    let line = format!("restrict,command=\"sleep 700\" {}\n", bed.operator);
    bed.add_account("operator-log", &line);
    let _shipping = bed.start_job("op-x -l operator-log", "ship", 700);
    bed.switch("engage").succeeds().prints("locked out (1 key line)");
    assert_eq!(bed.read("/home/operator-log/.ssh/authorized_keys"), line);
    assert!(bed.sleeps(700));
}

#[test]
#[ignore = "needs the test bed"]
fn a_key_joined_to_another_line_is_left_and_named() {
    let bed = Bed::new("root");
    let joined = format!("# {0}\n{1}{0}\n", bed.operator, bed.owner);
    bed.write(KEYS, &joined);
    for action in ["status", "engage"] {
        bed.switch(action).succeeds().prints(&format!("line 2 of {KEYS} has operator inside"));
    }
    assert_eq!(bed.read(KEYS), joined);
}

/// The image has no directory server. As with sssd's defaults, this `getent` answers for the
/// accounts of a second source by name and by uid, and does not list them.
#[test]
#[ignore = "needs the test bed"]
fn accounts_that_a_directory_does_not_list_are_searched_and_not_confirmed() {
    let bed = Bed::new("root");
    bed.configure_sshd("AuthorizedKeysFile .ssh/authorized_keys /etc/ssh/keys/%u.pub");
    let passwd = "a:*:5001:100::/home/a:/bin/sh\nb:*:5002:100::/data/people/b:/bin/sh\n";
    bed.write("/var/lib/extrausers/passwd", passwd);
    bed.write(
        "/usr/local/bin/getent",
        "#!/bin/sh\n[ $# = 1 ] && exec cat /etc/$1\nexec /usr/bin/getent \"$@\"\n",
    );
    let files = [
        "/home/a/.ssh/authorized_keys",
        "/data/people/b/.ssh/authorized_keys",
        "/etc/ssh/keys/c.pub",
    ];
    files.iter().for_each(|file| bed.write(file, bed.both()));
    bed.ok("chmod +x /usr/local/bin/getent; chown -R 5001 /home/a; chown -R 5002 /data/people/b
            sed -i '/^passwd:/s/$/ extrausers [NOTFOUND=continue] sss/' /etc/nsswitch.conf");
    bed.switch("engage").exits(1).prints("NOT locked out: the directory service");
    files.iter().for_each(|file| assert_eq!(bed.read(file), bed.owner_only(), "{file}"));
    bed.configure("[[server]]\nssh = 'root'\nvouch_for = ['DirectoryAccounts']");
    bed.switch("engage").succeeds().prints("already out");
}

#[test]
#[ignore = "needs the test bed"]
fn a_second_sshd_is_searched_whether_it_runs_or_not() {
    let bed = Bed::new("root");
    for (name, port) in [("running", 2201), ("stopped", 2202)] {
        bed.write(&format!("/srv/{name}.keys"), bed.both());
        bed.write(
            &format!("/srv/{name}.conf"),
            format!("Port {port}\nUsePAM yes\nAuthorizedKeysFile /srv/{name}.keys\n"),
        );
    }
    bed.write(
        "/etc/systemd/system/spare.service",
        "[Service]\nExecStart=/usr/sbin/sshd -D -f /srv/stopped.conf $OPTIONS\n",
    );
    bed.ok("systemd-run $(command -v sshd) -D -f /srv/running.conf -o PidFile=/run/second");
    operator_leash_tests::wait_until("it listens", || bed.exists("/run/second"));
    let _job = bed.start_job("-p 2201 op-root", "sleep 830", 830);
    bed.switch("engage").succeeds().prints("3 key lines, 1 connection");
    bed.ssh("-p 2201 op-root true").exits(255).complains("Permission denied");
    assert!(!bed.sleeps(830) && bed.read("/srv/stopped.keys") == bed.owner_only());
}

/// tailscaled needs its makers' servers, so a script gives its answer.
#[test]
#[ignore = "needs the test bed"]
fn tailscale_ssh_is_not_confirmed() {
    let bed = Bed::new("root");
    bed.write("/usr/bin/tailscale", "#!/bin/sh\nprintf '{\\n\\t\"RunSSH\": true,\\n}'\n");
    bed.ok("chmod +x /usr/bin/tailscale");
    bed.switch("engage").exits(1).prints("NOT locked out: Tailscale SSH");
    bed.configure("[[server]]\nssh = 'root'\nvouch_for = ['TailscaleSSH']");
    bed.switch("engage").succeeds();
}
