//! Finds the words that rules start from. It is built in microseconds, which Aho-Corasick is not.

use std::borrow::Cow;
use std::iter::successors;
use std::mem::replace;
use std::num::NonZeroU32;

use crate::pattern::Pattern;
use crate::rule::{FAR, Rule, built_in};
use crate::value::ahead;

/// How many bytes are filtered at a time.
const BLOCK: usize = 16;
/// How many bytes must follow the end of a search.
pub const OVERREAD: usize = BLOCK + 8;

const HASHES: usize = 1 << 17;
const CHAINS: usize = 1 << 13;
/// Makes capitals small. What else it confuses is told apart later.
const FOLD: u64 = 0x2020_2020_2020_2020;

/// A place in the list of words, from 1.
type Number = Option<NonZeroU32>;

pub struct Index {
    /// 1 at the hash of each word's start, and otherwise 0.
    filter: Box<[u8; HASHES]>,
    /// The first word of each chain.
    chains: Box<[Number; CHAINS]>,
    words: Vec<Word>,
}

struct Word {
    text: Cow<'static, str>,
    /// The first eight bytes, folded, and the bits that they fill.
    prefix: (u64, u64),
    rule: &'static Rule,
    next: Number,
}

impl Index {
    pub fn new(own_keys: Vec<String>) -> Self {
        let (filter, chains) = (Box::new([0; HASHES]), Box::new([None; CHAINS]));
        let mut index = Self { filter, chains, words: Vec::with_capacity(1 << 10) };
        // What is added last is tried first.
        own_keys.into_iter().for_each(|key| index.add(key.into(), &built_in::OWN[0]));
        for rule in built_in::TOP.iter().rev() {
            rule.words.iter().for_each(|&word| index.add(word.into(), rule));
        }
        index
    }

    fn add(&mut self, text: Cow<'static, str>, rule: &'static Rule) {
        let (mut first, length) = ([0; 8], text.len().min(8));
        first[..length].copy_from_slice(&text.as_bytes()[..length]);
        let filled = u64::MAX >> (64 - 8 * length);
        let prefix = ((u64::from_le_bytes(first) | FOLD) & filled, filled);
        for fourth in if length > 3 { first[3]..=first[3] } else { 0..=7 } {
            self.filter[hash(&[first[0], first[1], first[2], fourth])] = 1;
        }
        let number = NonZeroU32::new(self.words.len() as u32 + 1);
        let next = replace(&mut self.chains[chain(&first)], number);
        self.words.push(Word { text, prefix, rule, next });
    }

    /// A number of bytes, `end` at most, that start no word.
    pub fn skip(&self, text: &[u8], end: usize) -> usize {
        let end = self.skip_to_word(text, end.min(16 * BLOCK));
        let mut separators = memchr::memchr3_iter(b'\n', b'@', b'_', &text[..end]);
        separators.find(|&at| self.may_apply(text, at)).unwrap_or(end)
    }

    /// Whether a word other than a separator starts before `end`.
    pub fn has_word(&self, text: &[u8], end: usize) -> bool {
        self.skip_to_word(text, end) < end
    }

    /// Whether a rule may hold at this separator, by the text around it.
    pub fn may_apply(&self, text: &[u8], at: usize) -> bool {
        if text[at] == b'_' {
            return may_end_prefix(&text[at..]);
        }
        let may_precede = |pattern: Pattern| pattern.may_end(&text[..at]);
        self.starting(&text[at..]).any(|(rule, word)| {
            let follows = |pattern: Pattern| pattern.matches(ahead(&text[at + word..], FAR));
            rule.before.is_none_or(may_precede) && rule.after.is_none_or(follows)
        })
    }

    fn skip_to_word(&self, text: &[u8], end: usize) -> usize {
        for start in (0..end).step_by(BLOCK) {
            let block = &text[start..][..OVERREAD];
            // One bit for each byte, without a branch: most of the time is spent here.
            let hit = |at: usize| u32::from(self.filter[hash(&block[at..])]);
            let mut hits =
                (0..BLOCK).rev().fold(0u32, |hits, at| (hits << 1).wrapping_add(hit(at)));
            while hits != 0 {
                let at = start + hits.trailing_zeros() as usize;
                if at >= end || self.starting(&text[at..]).next().is_some() {
                    return at.min(end);
                }
                hits &= hits - 1;
            }
        }
        end
    }

    /// Each rule with a word that the text starts with, and that word's length.
    #[inline]
    pub fn starting(&self, text: &[u8]) -> impl Iterator<Item = (&'static Rule, usize)> {
        let first = u64::from_le_bytes(text.as_chunks().0[0]) | FOLD;
        let word = |number: Number| Some(&self.words[number?.get() as usize - 1]);
        let chain = successors(word(self.chains[chain(text)]), move |last| word(last.next));
        chain.filter(move |word| first & word.prefix.1 == word.prefix.0).filter_map(|word| {
            let (wanted, start) = (word.text.as_bytes(), text.get(..word.text.len())?);
            let same =
                if word.rule.exact { start == wanted } else { start.eq_ignore_ascii_case(wanted) };
            same.then_some((word.rule, wanted.len()))
        })
    }
}

/// Whether the text starts with an underscore that may join a token to its provider's prefix.
pub fn may_end_prefix(text: &[u8]) -> bool {
    let is_random = |byte: &u8| byte.is_ascii_alphanumeric() || b"+/".contains(byte);
    text[0] == b'_' && text[1..][..BLOCK].iter().all(is_random)
}

/// A newline or an `@` may be a word by itself. Any other word has three bytes or more.
fn is_separator(byte: u8) -> bool {
    byte == b'\n' || byte == b'@'
}

/// By the first three bytes.
fn chain(text: &[u8]) -> usize {
    if is_separator(text[0]) {
        return usize::from(text[0]);
    }
    hash(&[text[0], text[1], text[2], 0]) % CHAINS
}

/// Hashes the first three bytes, whatever their case, and three bits of the fourth.
fn hash(text: &[u8]) -> usize {
    let folded = u32::from_le_bytes(text.as_chunks().0[0]) & 0x07df_dfdf;
    (folded.wrapping_mul(0x9e37_79b1) >> (32 - HASHES.ilog2())) as usize
}
