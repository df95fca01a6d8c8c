//! One file before and after a step, and all that its diff does not say.

use std::collections::BTreeSet;

use leash_cli::{Error, MASK, Result, escape};
use nix::unistd::{Group, User};

use crate::content::{Content, LARGE_TEXT};
use crate::diff::Hunks;
use crate::masked_text::MaskedText;
use crate::secrets::Exposure;
use crate::version::{Attributes, Version};

/// Of a file that is removed, more than this would make the rest hard to find.
const MAX_REMOVED_SHOWN: u64 = 256 << 10;

/// A file before or after a step.
pub struct Side {
    pub version: Version,
    pub content: Content,
    /// The operator had a hand in its content.
    pub is_supplied: bool,
}

pub struct Transition<'a> {
    /// The resolved path, then the plan's spellings.
    pub paths: &'a [String],
    pub new_folders: usize,
    pub exposure: Exposure,
    pub old: Option<&'a Side>,
    pub new: Option<&'a Side>,
}

impl Transition<'_> {
    /// The old and the new text, where there is one to show.
    pub fn texts(&self) -> [Option<&MaskedText>; 2] {
        if self.is_too_large_to_compare() {
            return [None, None];
        }
        let is_too_long_to_show =
            self.new.is_none() && self.old.is_some_and(|it| it.version.bytes > MAX_REMOVED_SHOWN);
        [self.old.filter(|_| !is_too_long_to_show), self.new].map(|side| match side? {
            Side { content: Content::Text(text), version, .. } if !version.is_link => Some(text),
            _ => None,
        })
    }

    /// An undo shows both texts or neither, since only one of them may mark a secret that both hold.
    fn is_too_large_to_compare(&self) -> bool {
        let is_large = |side: &Side| matches!(side.content, Content::Opaque(LARGE_TEXT));
        self.new
            .is_some_and(|new| !new.is_supplied && self.old.into_iter().chain([new]).any(is_large))
    }

    pub fn leaves_out_new_content(&self) -> bool {
        self.is_too_large_to_compare()
            || self.new.is_some_and(|it| matches!(it.content, Content::Opaque(_)))
    }

    /// All that the diff does not say.
    pub fn notes(&self) -> Vec<String> {
        let spellings = self.paths.iter().skip(1).filter(|it| **it != self.paths[0]);
        let mut notes: Vec<_> =
            spellings.map(|path| format!("the plan calls it {}", escape(path))).collect();
        for ((age, side), text) in
            [("old", self.old), ("new", self.new)].into_iter().zip(self.texts())
        {
            let Some(Side { version: Version { is_link, bytes, sha256, .. }, content, .. }) = side
            else {
                continue;
            };
            notes.extend(match content {
                Content::Text(target) if *is_link => {
                    Some(format!("{age}: a link to {}", escape(target.bytes())))
                }
                Content::Text(_) if text.is_some() => {
                    (*bytes == 0).then(|| format!("{age}: empty"))
                }
                // The digest of a text could confirm a guess at its secret.
                Content::Text(_) | Content::Opaque(LARGE_TEXT) => {
                    Some(format!("{age}: text, {bytes} bytes; the content is not shown"))
                }
                Content::Opaque(kind) => Some(format!(
                    "{age}: {kind}, {bytes} bytes, SHA-256 {sha256}; the content is not shown"
                )),
            });
        }
        let Some(new) = self.new.filter(|it| !it.version.is_link) else { return notes };
        let access = &new.version.attributes;
        match self.old.filter(|it| !it.version.is_link).map(|it| &it.version.attributes) {
            None => notes.push(format!("mode {:03o}, owner {}", access.mode, owner(access))),
            Some(old) => {
                if old.mode != access.mode {
                    notes.push(format!("mode {:03o} becomes {:03o}", old.mode, access.mode));
                } else if access.mode & 0o6000 != 0 {
                    notes.push(format!(
                        "mode {:o}: it runs with the rights of {}",
                        access.mode,
                        owner(access)
                    ));
                }
                if (old.uid, old.gid) != (access.uid, access.gid) {
                    notes.push(format!("owner {} becomes {}", owner(old), owner(access)));
                }
            }
        }
        let xattr = |side: Option<&Side>, name: &str| {
            side.and_then(|it| it.version.attributes.xattrs.as_ref()?.get(name).cloned())
        };
        let names = self.old.iter().chain([&new]).flat_map(|it| &it.version.attributes.xattrs);
        let names: BTreeSet<_> = names.flat_map(|xattrs| xattrs.keys()).collect();
        let changed = names.into_iter().filter(|it| xattr(self.old, it) != xattr(self.new, it));
        notes.extend(changed.map(|name| format!("its attribute {} changes", escape(name))));
        if xattr(self.new, "security.capability").is_some() {
            notes.push("it runs with capabilities".into());
        }
        if new.is_supplied && matches!(new.content, Content::Opaque(_)) {
            notes.push("what is not shown can hold any commands".into());
        }
        if self.old.is_none() && self.new_folders > 0 {
            notes.push("its folder is new too".into());
        }
        if self.adds_the_word_masked() {
            notes.push(format!("the new text holds the very word {MASK}, and not a hidden value"));
        }
        notes
    }

    /// A file that was copied through the read key has masks in place of its secrets.
    pub fn check_keeps_secrets(&self) -> Result<()> {
        let [old, _] = self.texts();
        if old.is_some_and(MaskedText::hides_anything) && self.adds_the_word_masked() {
            return Err(Error::new(format!("it would overwrite a real secret with {MASK}"))
                .hint("change only the lines that need it, with `edit` steps"));
        }
        Ok(())
    }

    fn adds_the_word_masked(&self) -> bool {
        let [old, new] = self.texts().map(|text| {
            text.map_or(0, |text| memchr::memmem::find_iter(text.bytes(), MASK).count())
        });
        new > old && self.new.is_some_and(|it| it.is_supplied)
    }

    pub fn unified(&self, hunks: &Hunks) -> String {
        let name =
            |side: Option<&Side>| side.map_or("/dev/null".into(), |_| escape(&self.paths[0]));
        format!(
            "--- {}\n+++ {}\n{}",
            name(self.old),
            name(self.new),
            String::from_utf8_lossy(&hunks.text)
        )
    }
}

fn owner(&Attributes { uid, gid, .. }: &Attributes) -> String {
    let user = User::from_uid(uid.into()).ok().flatten().map_or(uid.to_string(), |it| it.name);
    let group = Group::from_gid(gid.into()).ok().flatten().map_or(gid.to_string(), |it| it.name);
    format!("{user}:{group}")
}
