use std::time::{Duration, Instant};

use nix::sys::signal::Signal;
use operator_leash_tests::{Run, wait_until};
use serde_json::json;

use crate::asker::{Asker, Asking, start_with};
use crate::discord_stand_in::{Discord, OWNER, STRANGER, TOKEN};

#[test]
fn the_owners_reaction_decides_and_the_message_shows_the_outcome() {
    let discord = Discord::start();
    let asker = discord.asker();
    let cases = [
        ("✅ OWNER", "approved", "**Approved"),
        ("❌ OWNER", "denied", "**Denied"),
        ("✅ OWNER burst", "approved", "**Approved"),
        ("❌ OWNER burst", "denied", "**Denied"),
    ];
    for (number, (reaction, answer, headline)) in cases.into_iter().enumerate() {
        let asking = asker.ask();
        discord.prompt(number);
        discord.order(&format!("react {number} {reaction}"));
        assert_eq!(asking.ends(answer).json()["by"], format!("discord:{OWNER}"));
        let shown = discord.content(number);
        assert!(shown.starts_with(headline) && shown.contains("│ uptime\n"), "{shown}");
    }
}

#[test]
fn a_crowd_of_strangers_can_neither_answer_nor_hide_the_owners_answer() {
    let discord = Discord::start();
    let asker = discord.asker();
    let mut asking = asker.ask();
    discord.prompt(0);
    let crowd = (1..=150).map(|user| user.to_string()).chain([STRANGER.into()]);
    let crowd: Vec<_> = crowd.map(|user| format!("react 0 ✅ {user}; react 0 ❌ {user}")).collect();
    discord.order(&crowd.join(";"));
    discord.let_it_look(0);
    assert!(asking.is_waiting());
    discord.order("react 0 ✅ OWNER");
    asking.ends("approved");
}

#[test]
fn a_denial_or_an_edit_wins_even_when_it_comes_while_the_yes_is_being_read() {
    for (order, answer) in
        [("react 0 ❌ OWNER", "denied"), ("react 0 ❌ OWNER burst", "denied"), ("edit 0", "error")]
    {
        let discord = Discord::start();
        discord.order(&format!("always ✅; before GET/reactions {order}"));
        discord.asker().ask().ends(answer);
    }
}

#[test]
fn a_prompt_that_is_changed_or_deleted_is_void() {
    for (order, cause) in [("edit", "edited"), ("rewrite", "changed"), ("delete", "deleted")] {
        let discord = Discord::start();
        let asker = discord.asker();
        let asking = asker.ask();
        discord.prompt(0);
        discord.order(&format!("{order} 0; react 0 ✅ OWNER"));
        asking.ends("error").prints(cause);
    }
}

#[test]
fn the_wait_never_outlasts_the_window() {
    let discord = Discord::start();
    let asker = discord.asker_with("");
    asker.start(json!({ "command": "uptime", "seconds_left": 0 })).ends("timeout");
    assert!(discord.messages().is_empty());
    asker.start(json!({ "command": "uptime", "seconds_left": 4 })).ends("timeout");
    assert!(discord.content(0).starts_with("**Expired"));
}

#[test]
fn an_announced_pause_is_kept_at_every_step() {
    let discord = Discord::start();
    for route in ["POST/channels", "POST/messages", "PUT", "GET/messages", "GET/reactions", "PATCH"]
    {
        discord.order(&format!("limit {route} 1 0.3"));
    }
    discord.order("always ✅");
    discord.asker().ask().ends("approved");
    assert_eq!(discord.requests(" 429"), 6);
    assert_eq!(discord.state()["too_early"], 0);
}

#[test]
fn a_lost_response_does_not_make_a_second_prompt() {
    let discord = Discord::start();
    discord.order("always ✅; lose POST/messages 2");
    discord.asker().ask().ends("approved");
    assert_eq!((discord.requests(" 502"), discord.messages().len()), (2, 1));
}

#[test]
fn an_outage_that_lasts_the_whole_wait_is_reported_as_one() {
    let discord = Discord::start();
    discord.order("always ✅; fail GET 999 503 0");
    discord.asker_with("timeout = '5s'").ask().ends("error").prints("503");
    assert!(discord.content(0).starts_with("**Void"));
}

#[test]
fn a_response_that_is_not_the_apis_is_a_no() {
    for route in ["POST/channels", "POST/messages", "GET/reactions"] {
        let discord = Discord::start();
        discord.order(&format!("always ✅; fail {route} 999 200 0"));
        discord.asker().ask().ends("error").prints("not what its API describes");
    }
}

#[test]
fn a_hung_service_holds_up_neither_an_answer_nor_a_withdrawal() {
    let discord = Discord::start();
    let asker = discord.asker();
    discord.order("always ✅; hang PATCH 1");
    let started = Instant::now();
    asker.ask().ends("approved").complains("does not show its outcome");

    discord.order("hang GET 999");
    let mut asking = asker.ask();
    wait_until("a request hangs", || discord.requests("/1001 0") > 0);
    asking.signal(Signal::SIGTERM);
    asking.ends("withdrawn");
    assert!(discord.content(1).starts_with("**Withdrawn"));
    assert!(started.elapsed() < Duration::from_secs(10), "it waited for a call to time out");
}

#[test]
fn a_request_is_withdrawn_when_its_caller_dies() {
    let discord = Discord::start();
    let asker = discord.asker();
    let ask_owner = asker.command();
    let mut caller = std::process::Command::new("sh");
    caller.args(["-c", r#""$@"; exit"#, "sh"]).arg(ask_owner.get_program());
    let caller = start_with(caller.args(ask_owner.get_args()), r#"{"command": "uptime"}"#);
    discord.prompt(0);
    drop(caller);
    wait_until("it is withdrawn", || discord.content(0).starts_with("**Withdrawn"));
}

#[test]
fn a_rejected_token_is_not_tried_again() {
    let discord = Discord::start();
    Asker::new(&discord.config(""), "stale").ask().ends("error").complains("Reset Token");
    assert_eq!(discord.requests(""), 1);
}

#[test]
fn test_walks_through_a_first_prompt_and_explains_discords_errors() {
    let discord = Discord::start();
    let asker = discord.asker();
    let test = |asker: &Asker| asker.command().arg("test").run();
    discord.order("always ✅");
    test(&asker).succeeds().prints("accepts the token").prints("ask-owner works");
    assert!(discord.content(0).contains("Nothing runs"));

    discord.order("fail POST/messages 1 403 50007");
    test(&asker).exits(1).complains("allow direct messages");
    discord.order("fail PUT 1 403 90001");
    test(&asker).exits(1).complains("unblock the bot");
    test(&Asker::new(&discord.config(""), "stale")).exits(1).prints("Reset Token");
    let wrong_owner = discord.config("").replace(OWNER, STRANGER);
    test(&Asker::new(&wrong_owner, TOKEN)).exits(1).prints("Copy User ID");
}

#[test]
fn a_request_that_keeps_being_turned_away_backs_off_so_that_discord_bans_nobody() {
    let discord = Discord::start();
    discord.order("limit GET 999 0.1");
    discord.asker_with("timeout = '5s'").ask().ends("timeout");
    assert!((1..=4).contains(&discord.requests(" 429")), "{}", discord.requests(" 429"));
}
