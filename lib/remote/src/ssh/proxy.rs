//! Tells from a `ProxyJump` or a `ProxyCommand` whether servers share a jump host.

use std::path::Path;

use leash_ssh::FLAGS_WITH_VALUE;

/// Not so if its name is made from the server's, as in `gate.%h`.
pub fn is_shared(jump_host: &str) -> bool {
    let host = jump_host.rsplit('@').next().unwrap_or_default();
    !host.contains("%h") && !host.contains("%n")
}

/// The host that a `ProxyCommand` logs in to. Other proxies have no `MaxStartups`.
pub fn jump_host_of(command: &str) -> Option<&str> {
    let mut words = command.split_whitespace().skip_while(|word| *word == "exec");
    let program = words.next()?;
    if !is_ssh(program) {
        (is_named(program, "sshpass") || command.contains(" -W")).then_some(())?;
        // Otherwise it is a script that takes ssh's arguments.
        if words.clone().any(is_ssh) {
            words.find(|word| is_ssh(word));
        }
    }
    while let Some(word) = words.next() {
        let Some(flags) = word.strip_prefix('-') else { return Some(word) };
        let with_value = flags.find(|flag| FLAGS_WITH_VALUE.contains(flag));
        if with_value.is_some_and(|at| at + 1 == flags.len()) {
            words.next();
        }
    }
    Some(program)
}

/// For a line of ssh_config in lower case. Not every proxy counts, as systemd adds one of its own.
pub fn may_name_jump_host(line: &str) -> bool {
    let may_run_ssh = || line.contains(" -w") || line.split([' ', '\t', '=']).any(is_ssh);
    line.contains("proxyjump") || line.contains("proxycommand") && may_run_ssh()
}

fn is_ssh(word: &str) -> bool {
    is_named(word, "ssh")
}

fn is_named(word: &str, program: &str) -> bool {
    Path::new(word).file_stem().is_some_and(|it| it == program)
}
