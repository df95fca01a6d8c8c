//! What a built-in rule is, and the groups of them that the build script writes.

use crate::pattern::Pattern;

/// How many bytes a pattern sees.
pub const NEAR: usize = 256;
/// How many it sees in a rule with `far`.
pub const FAR: usize = 2048;

/// The top of menus/masks/default.toml explains each field.
pub struct Rule {
    pub words: &'static [&'static str],
    pub exact: bool,
    pub far: bool,
    pub before: Option<Pattern>,
    pub not_before: Option<Pattern>,
    pub after: Option<Pattern>,
    pub not_after: Option<Pattern>,
    pub value: &'static [Pattern],
    pub unless: &'static [Pattern],
    pub then: Option<&'static [Rule]>,
    pub opens: Option<&'static [Rule]>,
    pub behind: Option<[Pattern; 3]>,
    pub until: Option<Pattern>,
    pub continues: &'static [Pattern],
    pub starts: Start,
    pub indented: bool,
    pub weak: bool,
    pub in_column: bool,
    pub parenthesised: bool,
}

#[derive(PartialEq)]
pub enum Start {
    Word,
    Bare,
    Value,
    Multiline,
    Enclosed,
}

pub mod built_in {
    use super::{Pattern, Rule, Start};

    include!(concat!(env!("OUT_DIR"), "/rules.rs"));
}
