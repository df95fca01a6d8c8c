use std::fs::{Permissions, set_permissions};
use std::os::unix::fs::PermissionsExt;

use operator_leash_tests::Run;

use crate::asker::{Asker, Asking};
use crate::discord_stand_in::{Discord, OWNER, TOKEN};

#[test]
fn files_as_people_save_them_work_like_clean_ones() {
    let discord = Discord::start();
    discord.order("always ✅");
    let config = discord.config("timeout = '1 Min'").replace(&format!("'{OWNER}'"), OWNER);
    let config = format!("\u{feff}{}", config.replace("v10", "v10/").replace('\n', " \r\n\r\n"));
    Asker::new(&config, &format!("\u{feff}\r\n {TOKEN} \r")).ask().ends("approved");
}

#[test]
fn a_wrong_setting_is_a_no_that_names_its_cause() {
    let discord = Discord::start();
    discord.order("always ✅");
    let good = discord.config("");
    let ntfy = format!("[ntfy]\nurl = '{}'\ntopic = 'a'\nreply_topic = 'b'\n", discord.api);
    for (config, cause) in [
        (String::new(), "neither [discord] nor [ntfy]"),
        (format!("{good}{ntfy}"), "both [discord] and [ntfy]"),
        (discord.config("always = true"), "ask.toml:1: unknown field `always`"),
        (discord.config("timeout = 30"), "with a unit"),
        (discord.config("prompts_per_hour = 0"), "nonzero"),
        (good.replace(OWNER, "alice"), "ask.toml:4: a Discord id is a number"),
        (good.replace("http:", "ftp:"), "ask.toml:5: this must be a URL"),
        (ntfy.replace("'a'", "'../a'"), "a topic is"),
    ] {
        Asker::new(&config, TOKEN).ask().ends("error").complains(cause);
    }
    assert_eq!(discord.requests(""), 0);
}

#[test]
fn a_missing_or_loosely_owned_file_is_a_no() {
    let discord = Discord::start();
    discord.order("always ✅");
    for name in ["ask.toml", "token"] {
        let asker = discord.asker();
        set_permissions(asker.path(name), Permissions::from_mode(0o666)).unwrap();
        asker.ask().ends("error").complains("chmod go-w");
        std::fs::remove_file(asker.path(name)).unwrap();
        asker.ask().ends("error");
        asker.command().arg("doctor").run().exits(1).prints("problem");
    }
    assert_eq!(discord.requests(""), 0);
}
