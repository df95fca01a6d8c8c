use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

use operator_leash_menu::{Menu, RefusalKind};

fn menu(text: &str) -> Menu {
    Menu::parse(text, "menu.toml").unwrap()
}

/// The argv of the line's last command.
#[track_caller]
fn argv(menu: &Menu, line: &str) -> String {
    let checked = menu.decide(line.as_bytes()).unwrap();
    checked.steps().last().unwrap().program().unwrap().argv().join(" ")
}

#[track_caller]
fn refusal(menu: &Menu, line: &str) -> String {
    leash_cli::Error::from(menu.decide(line.as_bytes()).unwrap_err()).render("ro-menu", "refused")
}

#[test]
fn the_argv_is_rebuilt_in_the_menus_own_spelling() {
    let menu = Menu::with_every_built_in();
    for (line, rebuilt) in [
        ("sudo -n /usr/bin/ss -tlnp", "ss -t -l -n -p"),
        ("journalctl --lines 50 -b -1 --unit=a", "journalctl -n50 -b-1 -ua"),
        ("journalctl -n -b", "journalctl -n -b"),
        ("head -20", "head -n20"),
        ("docker logs web -n5", "docker logs web --tail=5"),
        ("grep -e -r", "grep -e-r"),
        ("cut -d '' -d= -f1", "cut -d  -d = -f1"),
        ("ps -ef -o cmd", "ps -A -f --format=cmd"),
        ("ip -br a s lo", "ip -brief address show lo"),
        ("find /etc -name -delete", "find /etc -name -delete"),
    ] {
        assert_eq!(argv(&menu, line), rebuilt);
    }
}

#[test]
fn a_refusal_names_the_word_the_reason_and_what_works() {
    let menu = Menu::with_every_built_in();
    for (line, reason, hint) in [
        (
            "journalctl -fu nginx",
            "journalctl: -f follows the log and never ends",
            "journalctl -u nginx -n 100",
        ),
        ("df --human /", "df: --human is not an allowed flag", "df --human-readable /"),
        ("ls -lQ /etc", "ls: -Q is not an allowed flag", "ls -l /etc"),
        ("vmstat 1 99", "vmstat: 99 is not a count of samples", "vmstat 1 30"),
        ("uptme", "uptme is not in this server's menu", "uptime"),
        ("sudo -g adm id", "sudo -g: sudo grants nothing here", "run the command without sudo"),
    ] {
        let said = refusal(&menu, line);
        assert!(said.contains(reason) && said.contains(&format!("hint: {hint}")), "{said}");
    }
    assert!(refusal(&self::menu("include = ['base']"), "df -h").contains("add \"disk\""));
}

#[test]
fn a_fixed_verb_takes_no_further_words() {
    let menu = menu("[[command]]\nname = 'disk  usage'\nrun = ['/usr/bin/df', '-h']");
    assert_eq!(argv(&menu, "disk usage"), "/usr/bin/df -h");
    assert!(refusal(&menu, "disk usage /").contains("/ is not an allowed argument"));
    assert!(refusal(&menu, "disk").contains("the menu has `disk usage`"));
}

#[test]
fn patterns_match_the_whole_value() {
    let menu = menu("[[command]]\nname = 'x'\nargs = '<t>'\ntypes.t.pattern = 'a|b'");
    assert_eq!(argv(&menu, "x b"), "x b");
    for line in ["x ab", "x 'a\n'", "x 'c\nb'"] {
        assert!(refusal(&menu, line).contains("is not a match for"), "{line}");
    }
}

#[test]
fn hide_takes_each_spelling_of_a_command_and_leaves_its_neighbours() {
    let menu = menu(
        "include = ['containers', 'systemd', 'filters']\nhide = ['docker logs', 'docker ps', 'docker compose', 'tail', 'systemctl status']",
    );
    for line in [
        "docker logs web",
        "docker container logs web",
        "podman logs web",
        "docker container ls",
        "docker-compose ls",
        "tail",
        "systemctl status",
    ] {
        assert!(menu.decide(line.as_bytes()).is_err(), "{line}");
    }
    for line in ["docker images", "head", "systemctl is-active a"] {
        assert_eq!(argv(&menu, line), line);
    }
}

#[test]
fn a_mistake_in_a_menu_names_its_line() {
    for (mistake, complaint) in [
        ("includes = []", "unknown field `includes`"),
        ("include = ['dsik']", "no built-in menu"),
        ("hide = ['docker log']", "no built-in entry"),
        ("readable = ['logs']", "not an absolute path"),
        ("timeout = 30", "duration with a unit"),
        ("[[command]]\nname = 'x'\nargs = '<nope>'", "no type <nope>"),
        ("[[command]]\nname = 'x'\nrun = ['df -h']", "each argument as a string"),
        ("[[command]]\nname = 'x'\nrun = ['./x']", "absolute path"),
        ("[[command]]\nname = 'x'\nargs = '<5..1>'", "holds no number"),
        ("[[command]]\nname = 'x'\nflags = ['-f']\ndeny.-f.why = 'no'", "only explains"),
        ("[[command]]\nname = 'x'\ntypes.readable.pattern = '.*'", "no longer check paths"),
        ("[[command]]\nname = 'x'\ntypes.t.except = '^-'", "needs .* at its open end"),
        ("command = [{ name = 'x', flags = ['-n COUNT'] }]", "is not a flag like"),
        ("[[command]]\nname = 'help me'", "cannot start with help"),
        ("[[command]]\nname = 'x'\nrequire.-n = 'never ends'", "not among the flags"),
        ("[[command]]\nname = 'x'\ntypes.t.pattern = 'a)|(b'", "not valid"),
        ("[[command]]\nname = 'x'\ntypes.t.pattern = '(?&t)'", "refers to itself"),
    ] {
        let error = Menu::parse(&format!("# one\n\n{mistake}"), "menu.toml").unwrap_err().message;
        assert!(error.starts_with("menu.toml:3: ") && error.contains(complaint), "{error}");
    }
}

#[test]
fn hide_takes_the_short_and_the_long_spellings_alike() {
    for (hidden, line) in [
        ("ip route", "ip r"),
        ("docker container logs", "docker logs web"),
        ("docker events", "docker system events --until 0s"),
    ] {
        let include = "include = ['containers', 'network']";
        assert!(menu(include).decide(line.as_bytes()).is_ok(), "{line}");
        refusal(&menu(&format!("{include}\nhide = ['{hidden}']")), line);
    }
}

#[test]
fn an_owners_refusal_overrules_a_built_in_entry_and_not_the_owners_own() {
    let menu = menu(
        "include = ['containers']\n[[command]]\nname = 'docker'\nrefused.why = 'is off limits'\n[[command]]\nname = 'docker ps'",
    );
    assert!(refusal(&menu, "docker logs web").contains("docker is off limits"));
    assert_eq!(argv(&menu, "docker ps"), "docker ps");
}

fn with_secret(pattern: &str) -> leash_cli::Result<Menu> {
    let text =
        format!("include = ['cat']\nreadable = ['/']\nsecret = [{}]", toml::Value::from(pattern));
    Menu::parse(&text, "menu.toml")
}

#[test]
fn a_pattern_in_another_syntax_is_a_mistake() {
    for (complaint, patterns) in [
        ("braces", &["*.{sql,bak}", "*.{sql}", "/srv/{a,b}/x", "dump{1..9}", "{{ dir }}"][..]),
        ("a list", &["*.sql, *.bak", "*.sql *.bak", "a;b", "id,token", "/a,/b", "/a /b", "/a:/b"]),
        ("a list", &["/srv/a.sql b.sql", "/srv/a,", "*.sql:*.bak"]),
        ("a variable", &["~", "~/x", "~root", "$HOME", "/home/$USER/x", "/${A}/x", "/home/%u"]),
        ("regular", &["^dump", r".*\.sql$", "*.(sql|bak)", ".+sql", "[^a]*", "[[:digit:]]*"]),
        ("a backslash", &[r".*\.sql", r"/srv/My\ Files", r"\srv\app"]),
        ("a negation", &["!keep.sql", "'*.sql'", "*.sql # dumps"]),
        ("invisible", &["*.sql\u{200b}", "a\nb"]),
        ("not an absolute path", &["backups/", "app/db", "**/dump", "./x", ".", ""]),
    ] {
        for pattern in patterns {
            let error = with_secret(pattern).expect_err(pattern).message;
            assert!(error.starts_with("menu.toml:3: ") && error.contains(complaint), "{error}");
        }
    }
}

#[test]
fn odd_but_real_names_can_be_kept_secret() {
    for (pattern, path) in [
        (" *.SQL ", "/srv/dump.sql"),
        ("/srv/db/", "/srv/db/x"),
        ("/srv//db/./", "/srv/db"),
        ("/srv/My Files/*.txt", "/srv/My Files/a.txt"),
        ("/srv/Smith, John", "/srv/Smith, John/x"),
        ("backup *.sql", "/srv/backup 1.sql"),
        ("/srv/cpu,cpuacct", "/srv/cpu,cpuacct"),
        ("/srv/pci0000:*", "/srv/pci0000:00"),
        ("*,v", "/srv/a,v"),
        ("*~", "/srv/a~"),
        ("$RECYCLE.BIN", "/srv/$RECYCLE.BIN/x"),
        ("/srv/share$", "/srv/share$/x"),
        (r"/srv/a\x2db", r"/srv/a\x2db"),
        ("[{]a[,]b[}]", "/srv/{a,b}"),
        ("/srv/**/db", "/srv/a/b/db/x"),
    ] {
        let said = refusal(&with_secret(pattern).unwrap(), &format!("cat '{path}'"));
        assert!(said.contains("may hold secrets"), "{pattern}: {said}");
    }
}

/// A readable `logs` folder with secrets in it, links out of it and a private folder below it.
fn logs_with_traps(top: &Path) -> Menu {
    for file in [
        "logs/app.log",
        "logs/-n",
        "logs/.env",
        "logs/web/a.log",
        "logs/tls/SITE.KEY",
        "logs/tls/b.log",
        "logs/audit/log",
        "outside",
    ] {
        fs::create_dir_all(top.join(file).parent().unwrap()).unwrap();
        fs::write(top.join(file), "x\n").unwrap();
    }
    symlink("../outside", top.join("logs/out.link")).unwrap();
    symlink("audit/log", top.join("logs/audit.link")).unwrap();
    symlink("..", top.join("logs/up")).unwrap();
    symlink("loop", top.join("logs/loop")).unwrap();
    let mut menu =
        menu(&format!("include = ['filters', 'disk']\nreadable = ['{}/logs/']", top.display()));
    menu.keep_private(&top.join("logs/audit"));
    menu
}

#[test]
fn no_spelling_of_a_path_reaches_a_secret() {
    let top = tempfile::tempdir().unwrap();
    let menu = logs_with_traps(top.path());
    let cd = format!("cd {}/logs;", top.path().display());
    for path in [
        "../outside",
        "out.link",
        "up/outside",
        "up/../outside",
        "web/../../outside",
        "*.link",
        "loop",
        ".env",
        ".e*",
        "tls/SITE.KEY",
        "tls/S*",
        "audit/log",
        "audit//./log",
        "audit.link",
        "*/log",
        "aud*/missing",
        "/proc/self/cwd/app.log",
        "/dev/stdin",
    ] {
        assert!(menu.decide(format!("{cd} cat {path}").as_bytes()).is_err(), "{path}");
    }
    assert_eq!(
        argv(&menu, &format!("{cd} cat up/logs/app.log *.log ?n none*")),
        "cat up/logs/app.log app.log ./-n none*"
    );
    assert!(
        refusal(&menu, &format!("{cd} tail +5f app.log")).contains("+5f is not an allowed flag")
    );
}

#[test]
fn a_glob_leaves_out_secrets_and_names_nothing_private() {
    let top = tempfile::tempdir().unwrap();
    let menu = logs_with_traps(top.path());
    let cd = format!("cd {}/logs;", top.path().display());
    assert_eq!(argv(&menu, &format!("{cd} cat tls/*")), "cat tls/b.log");
    assert_eq!(argv(&menu, &format!("{cd} grep -r x tls")), "grep -r x tls/b.log");
    for line in
        ["ls audit/*", "ls */l*", &format!("ls /proc/self/root{}/logs/audit", top.path().display())]
    {
        assert!(!refusal(&menu, &format!("{cd} {line}")).contains("audit/log"), "{line}");
    }
    assert_eq!(argv(&menu, "ls -l /proc/self/cwd"), "ls -l /proc/self/cwd");
}

#[test]
fn a_misfit_cannot_pass_for_a_path() {
    let menu = menu("[[command]]\nname = 'x'\nflags = ['-i [<count>]']\nargs = '[<listable>]'");
    assert!(refusal(&menu, "x -i @host").contains("@host is not a number"));
    let open_slot =
        Menu::parse("[[command]]\nname = 'x'\nargs = '[<count>] [<readable>]'", "menu.toml");
    assert!(open_slot.unwrap_err().message.contains("one form for each shape"));
}

#[test]
fn listing_is_a_wider_right_than_reading() {
    let top = tempfile::tempdir().unwrap();
    let menu = logs_with_traps(top.path());
    let cd = format!("cd {}/logs;", top.path().display());
    assert_eq!(argv(&menu, &format!("{cd} ls .env ../outside")), "ls .env ../outside");
    assert!(refusal(&menu, &format!("{cd} ls audit")).contains("operator's own"));
    assert_eq!(argv(&menu, &format!("{cd} du -s [at]*[pst]*[gst]")), "du -s app.log");
}

#[test]
fn a_recursive_search_gets_only_what_may_be_read() {
    let top = tempfile::tempdir().unwrap();
    let menu = logs_with_traps(top.path());
    let checked =
        menu.decide(format!("cd {}; grep -R x logs", top.path().display()).as_bytes()).unwrap();
    let program = checked.steps().last().unwrap().program().unwrap();
    let mut searched = program.argv().split_off(3);
    searched.sort();
    assert_eq!(searched, ["logs/-n", "logs/app.log", "logs/tls/b.log", "logs/web/a.log"]);
    assert_eq!(program.left_out.len(), 7, "{:?}", program.left_out);
}

#[test]
fn a_glob_is_capped_and_expands_only_in_paths() {
    let top = tempfile::tempdir().unwrap();
    let menu = Menu::with_every_built_in();
    (0..1000).for_each(|number| fs::write(top.path().join(number.to_string()), "").unwrap());
    let cd = format!("cd {};", top.path().display());
    assert_eq!(argv(&menu, &format!("{cd} ls *")).split(' ').count(), 1001);
    assert_eq!(argv(&menu, &format!("{cd} echo *")), "echo *");
    fs::write(top.path().join("one more"), "").unwrap();
    assert!(refusal(&menu, &format!("{cd} ls *")).contains("more than 1000 paths"));
    assert!(
        refusal(&menu, &format!("{cd} ls {}", "1* ".repeat(200)))
            .contains("more than 100000 names")
    );
}

#[test]
fn a_cd_that_may_be_skipped_is_refused() {
    let menu = Menu::with_every_built_in();
    for line in ["false && cd /var/log; cat syslog", "cd /var/log | cat syslog", "cd /etc/operator"]
    {
        assert!(menu.decide(line.as_bytes()).is_err(), "{line}");
    }
}

#[test]
fn a_refusal_has_a_kind() {
    let menu = Menu::with_every_built_in();
    for (line, kind) in [
        ("echo 'a", RefusalKind::Malformed),
        ("true &", RefusalKind::Unsupported("a background job (&)".into())),
        (&"true;".repeat(33), RefusalKind::OverLimit),
        ("reboot", RefusalKind::NotInMenu),
        ("tail -f", RefusalKind::Arguments),
        ("cat /etc/shadow", RefusalKind::Path),
    ] {
        assert_eq!(menu.decide(line.as_bytes()).unwrap_err().kind, kind, "{line}");
    }
}

#[test]
fn the_words_of_each_example_check_again_as_one_argv_to_the_same_program() {
    let menu = Menu::with_every_built_in();
    for line in menu.entries(None).unwrap().iter().flat_map(|entry| &entry.accept) {
        for step in menu.decide(line.as_bytes()).unwrap().steps() {
            let expanded = menu.expand_as_root(step, &|_| None).unwrap();
            let again = menu.check_argv(&expanded.words, &step.folder).unwrap();
            assert_eq!((again.argv(), again.root), (expanded.argv(), expanded.root), "{line}");
        }
    }
}

#[test]
fn one_argv_is_neither_globbed_nor_searched() {
    let top = tempfile::tempdir().unwrap();
    let menu = logs_with_traps(top.path());
    let check = |line: &str| {
        let argv: Vec<_> = line.split(' ').map(Into::into).collect();
        menu.check_argv(&argv, &top.path().join("logs"))
    };
    assert_eq!(check("cat *.log").unwrap().argv(), ["cat", "*.log"]);
    for (line, reason) in [
        ("grep -r x tls", "is a folder"),
        ("cat .env", "may hold secrets"),
        ("cat out.link", "outside the readable"),
        ("sudo cat app.log", "no entry fits"),
    ] {
        assert!(check(line).unwrap_err().message.contains(reason), "{line}");
    }
    for folder in [&top.path().join("logs/audit"), Path::new("/proc/self/cwd"), Path::new("logs")] {
        assert_eq!(menu.check_listable(folder).unwrap_err().kind, RefusalKind::Path);
    }
}

#[test]
fn no_glob_or_test_of_find_tells_two_session_ids_apart() {
    let folder = tempfile::tempdir().unwrap();
    let shown = folder.path().display();
    let menu = menu(&format!("include = ['disk', 'filters']\nreadable = ['{shown}']"));
    fs::write(folder.path().join("sess_handler.php"), "").unwrap();
    let answers = ["a", "b"].map(|letter| {
        let file = folder.path().join(format!("sess_{}", letter.repeat(26)));
        fs::write(&file, "").unwrap();
        let answers = [
            "ls *",
            "ls sess_a*",
            "cat *a",
            "cat sess_*",
            "grep -r x .",
            "file s*[a]",
            "stat -c %n= *",
        ]
        .map(|line| {
            let checked = menu.decide(format!("cd {shown}; {line}").as_bytes()).unwrap();
            let program = checked.steps().last().unwrap().program().unwrap();
            format!("{:?} without {:?}", program.arguments, program.left_out)
        });
        fs::remove_file(file).unwrap();
        answers
    });
    assert_eq!(answers[0], answers[1]);
    assert_eq!(answers[0][0], r#"["sess_handler.php"] without ["sess_[masked]"]"#);

    for test in ["-name sess_*", "-iname *.log", "-path */cache/*", "-name core", "-lname *sess*"] {
        assert_eq!(argv(&menu, &format!("find / {test}")), format!("find / {test}"));
    }
    for test in ["-name '*a'", "-iname 's*'", "-path '*[/a]*'", "-regex a", "-ilname '*/?a*'"] {
        assert!(argv(&menu, &format!("find / {test}")).starts_with("find / ( ! -"), "{test}");
    }
}
