//! Lets a large menu be parsed whole once, and not for every command.
//!
//! A mistake anywhere in a menu refuses everything, and finding one takes a full
//! parse. So a record notes the digest of a large menu that passed, and while
//! the log's last records show the same digest, only the needed entry is parsed.

use std::fs::File;
use std::path::Path;

use leash_audit::{Tail, digest};
use leash_cli::Result;
use leash_menu::Menu;

use crate::cli::Places;

/// Below this, a full parse is as quick as the look into the log.
const LARGE_MENU_BYTES: usize = 4096;
const SEARCHED_LOG_BYTES: usize = 64 << 10;

/// The menu, and the `menu_checked` for this command's record.
pub fn load_menu(places: &Places) -> Result<(Menu, Option<String>)> {
    let mut checked = None;
    let menu = places.load_menu_with(|text, origin| {
        if text.len() < LARGE_MENU_BYTES {
            return Menu::parse(&text, origin);
        }
        let digest = digest(text.as_bytes());
        if is_noted(&places.log, &digest).unwrap_or(false) {
            checked = Some(digest);
            return Menu::parse_on_demand(text, origin);
        }
        let menu = Menu::parse(&text, origin)?;
        checked = menu.can_parse_on_demand().then_some(digest);
        Ok(menu)
    })?;
    Ok((menu, checked))
}

fn is_noted(log: &Path, digest: &str) -> std::io::Result<bool> {
    // Inside a record's strings the quotes are escaped, so no command line can pass for this.
    let note = format!("\"menu_checked\":\"{digest}\"");
    let log = File::open(log)?;
    let mut tail = Tail::new(&log, log.metadata()?.len(), SEARCHED_LOG_BYTES);
    while let Some(line) = tail.previous_line()? {
        if memchr::memmem::find(line, note.as_bytes()).is_some() {
            return Ok(true);
        }
    }
    Ok(false)
}
