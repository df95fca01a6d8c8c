//! The lexer with menu matching. Nothing is run.
#![no_main]

use std::path::Path;

use leash_menu::{Menu, Step, lex};

libfuzzer_sys::fuzz_target!(|line: &str| {
    let Ok(pipelines) = lex(line) else { return };
    let commands: Vec<_> = pipelines.iter().flat_map(|pipeline| &pipeline.commands).collect();
    for command in &commands {
        // The root step is sent this text, and must see the same command in it.
        assert_eq!(lex(&command.to_string()).unwrap()[0].commands, [(*command).clone()]);
    }
    // Globs would walk the whole machine, and slow the search to a crawl.
    if commands.iter().flat_map(|command| &command.words).any(|word| word.glob.is_some()) {
        return;
    }
    match Menu::with_every_built_in().decide(line.as_bytes()) {
        Ok(plan) => plan.steps().filter_map(Step::program).for_each(|program| {
            assert!(!["sh", "rm", "xargs", "sudo"].contains(&program.name.as_str()));
            let barred = |path: &Path| {
                path.ends_with("shadow") || path.ends_with("environ") || path.starts_with("/root")
            };
            assert!(!program.reads.iter().any(|path| barred(path)));
        }),
        Err(refusal) => assert!(refusal.hint.is_some() && !refusal.render("", "").contains('\x1b')),
    }
});
