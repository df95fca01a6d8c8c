//! deploy/container, as Compose reads it, played out in namespaces without an engine.

use std::process::Command;

use operator_leash_tests::{Outcome, Run, repository, tools, wait_until};
use serde_json::Value;

use crate::bed::{Bed, KEYS};

fn compose_config() -> Option<Value> {
    let compose = tools().join("docker-compose/bin/docker-compose");
    if !compose.exists() {
        assert!(std::env::var_os("CI").is_none(), "CI needs {}", compose.display());
        eprintln!("skipped: there is no {}", compose.display());
        return None;
    }
    let mut config = Command::new(compose);
    config.env("OPERATOR_IMAGE", "operator").arg("-f");
    config.arg(repository().join("deploy/container/compose.yaml"));
    Some(config.args(["config", "--format", "json"]).run().succeeds().json())
}

/// Runs a script with the service's mounts, user and environment, on a read-only root
/// that has the laptop's programs and nothing else of it.
fn run_as(service: &Value, bed: &Bed, script: &str) -> Outcome {
    let mut set_up = "mount -t tmpfs -o mode=755 root /mnt; cd /mnt; mkdir -p usr dev proc etc/ssh
        mount --bind /usr usr; mount --rbind /dev dev; mount -t proc proc proc; cp -P /bin /lib* /sbin .
        echo operator:x:10001:10001::/home/operator:/bin/sh >etc/passwd\n"
        .to_owned();
    for volume in service["volumes"].as_array().unwrap() {
        let (source, target) = (&volume["source"], &volume["target"]);
        let mode = if volume["read_only"] == true { "ro" } else { "rw" };
        set_up += &format!(
            "if [ -d {source} ]; then mkdir -p .{target}; else install -D /dev/null .{target}; fi
            mount --bind -o {mode} {source} .{target}\n"
        );
    }
    for tmpfs in service["tmpfs"].as_array().unwrap() {
        let (path, options) = tmpfs.as_str().unwrap().split_once(':').unwrap();
        set_up += &format!("mkdir -p .{path}; mount -t tmpfs -o {options} tmpfs .{path}\n");
    }
    for (name, value) in service["environment"].as_object().unwrap() {
        set_up += &format!("export {name}={value}\n");
    }
    let (uid, gid) = service["user"].as_str().unwrap().split_once(':').unwrap();
    set_up += &format!(
        "mount -o remount,ro /mnt; HOME=/home/operator exec chroot . setpriv --reuid {uid} --regid {gid} \
         --clear-groups --no-new-privs --bounding-set -all sh -ec \"cd; $0\""
    );
    let mut enter = bed.laptop.command("nsenter");
    enter.args(["--net=/run/netns/box", "unshare", "--mount", "sh", "-ec", &set_up, script]).run()
}

#[test]
#[ignore = "needs root"]
fn the_example_container_works_with_its_four_mounts_and_no_dns() {
    let Some(config) = compose_config() else { return };
    let (service, network) = (&config["services"]["operator"], &config["networks"]["narrow"]);
    assert_eq!(network["driver_opts"]["com.docker.network.bridge.name"], "operator0");
    assert_eq!(service["dns"][0], network["ipam"]["config"][0]["gateway"]);
    assert_eq!(service["volumes"].as_array().unwrap().len(), 4);

    let bed = Bed::confirmed(&["ro-menu", "command-gate"]);
    let Bed { laptop, world, .. } = &bed;
    laptop.write("/etc/operator/keys.toml", format!("group = '10001'\n{KEYS}"));
    laptop.write("/etc/operator/known_hosts", world.known_hosts_line("nas.lan"));
    laptop.write("/etc/operator/gate.toml", "[hosts]\nnas-ro = 'menu'\n");
    world.write("/root/ro.pub", laptop.keygen("/etc/operator/keys/operator-nas-ro"));
    world.sh("ro-menu install --key /root/ro.pub --from 192.0.2.1,2001:db8::1").succeeds();
    let set_up = "install -d -o 10001 -g 10001 /var/log/operator/gate
        key-window ssh-config >/etc/operator/ssh_config
        setsid -f key-window serve >/dev/null 2>&1";
    laptop.sh(set_up).succeeds();
    wait_until("the agent is served", || bed.holds("test -S /run/operator/agent/agent.sock"));
    laptop.sh("key-window doctor --user 10001:10001").succeeds().prints("rules follow keys.toml");

    let operator = |script| run_as(service, &bed, script);
    operator("ssh nas-ro uname -n; ssh -O check nas-ro; ssh -O exit nas-ro")
        .succeeds()
        .prints("world");
    operator("curl -sv https://api.example").complains("200 Connection established");
    operator("curl -sS https://other.example").fails().complains("403");
    operator(
        r#"echo '{"hook_event_name":"PreToolUse","cwd":"/home/operator","tool_name":"Bash",
        "tool_input":{"command":"ssh nas-ro uptime"}}' | command-gate hook claude-code"#,
    )
    .succeeds();
    assert!(laptop.read("/var/log/operator/gate/gate.jsonl").contains("ssh nas-ro uptime"));
    operator("! grep -rqs 'PRIVATE KEY' /etc /run /var && ! test -e /run/key-window").succeeds();
    for path in ["/etc/operator/gate.toml", "/etc/ssh/ssh_config", "/run/operator/agent"] {
        run_as(service, &bed, &format!("findmnt -no OPTIONS {path} | grep ^ro,")).succeeds();
    }

    bed.edit("api.example", "other.example");
    laptop.sh("key-window doctor").exits(1).prints("differ from keys.toml");
}

#[test]
#[ignore = "needs root"]
fn a_server_behind_a_jump_host_is_reached_through_it_and_not_directly() {
    let bed = Bed::confirmed(&[]);
    let Bed { laptop, world, .. } = &bed;
    let key = |name: &str, options: &str| {
        let public = laptop.keygen(&format!("/etc/operator/keys/{name}"));
        world.sh(&format!("useradd -m -p '*' {name}")).succeeds();
        world.write(&format!("/home/{name}/.ssh/authorized_keys"), format!("{options} {public}\n"));
    };
    key("hop", r#"restrict,port-forwarding,permitopen="db.inner:8443",command="false""#);
    key("db", "restrict");
    world.sh("echo 10.9.9.9 db.inner >>/etc/hosts").succeeds();
    laptop
        .write("/etc/operator/known_hosts", world.known_hosts_line("[nas.lan]:80,[db.inner]:8443"));
    laptop.write(
        "/etc/operator/keys.toml",
        "[network]\n[keys.hop]\nfile = 'keys/hop'\ndestination = 'hop@nas.lan:80'\nalways = true\n\
         [keys.db]\nfile = 'keys/db'\ndestination = 'db@db.inner:8443'\nalways = true\njump = 'hop'\n",
    );
    bed.network("apply").succeeds().never_shows("8443");
    laptop
        .sh("key-window ssh-config >/srv/config; setsid -f key-window serve >/dev/null 2>&1")
        .succeeds();
    wait_until("the agent is served", || bed.holds("test -S /run/operator/agent/agent.sock"));
    bed.inside("ssh -F /srv/config db id -un").succeeds().prints("db");
    assert!(!bed.reaches("10.9.9.9/8443"));
}
