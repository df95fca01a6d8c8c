//! Keeps track of which bytes of the input each mask stands for.

use std::ops::Range;

use crate::MASK;

/// The ranges that were replaced by a mask, each in the text as the edits before it left it.
/// By default nothing is recorded, since a stream has no end.
#[derive(Clone, Default)]
pub struct Edits(Option<Vec<Range<usize>>>);

impl Edits {
    pub fn recorded() -> Self {
        Self(Some(Vec::new()))
    }

    pub fn is_empty(&self) -> bool {
        self.0.as_ref().is_none_or(Vec::is_empty)
    }

    pub fn push(&mut self, start: usize, length: usize) {
        if let Some(edits) = &mut self.0 {
            edits.push(start..start + length);
        }
    }

    pub fn lengthen_last(&mut self, length: usize) {
        if let Some(last) = self.0.as_mut().and_then(|edits| edits.last_mut()) {
            last.end += length;
        }
    }

    /// The same ranges in the input, where those that hold others stand for them.
    pub fn in_input(self) -> Vec<Range<usize>> {
        // The masks before the present edit, with where each starts in the edited text, and those after it.
        let (mut before, mut after) = (Vec::<(usize, Range<usize>)>::new(), Vec::new());
        for edit in self.0.unwrap_or_default() {
            while let Some((_, hidden)) = before.pop_if(|(at, _)| *at >= edit.start) {
                after.push(hidden);
            }
            // A place in the edited text, and the same place in the input.
            let (mut edited, mut input) =
                before.last().map_or((0, 0), |(at, hidden)| (at + MASK.len(), hidden.end));
            let mut advance = |to: usize, passed: &mut Vec<_>| {
                while let Some(hidden) = after.pop_if(|next| edited + next.start - input < to) {
                    let at = edited + hidden.start - input;
                    (edited, input) = (at + MASK.len(), hidden.end);
                    passed.push((at, hidden));
                }
                input + to - edited
            };
            let hidden = advance(edit.start, &mut before)..advance(edit.end, &mut Vec::new());
            before.push((edit.start, hidden));
        }
        before.into_iter().map(|(_, hidden)| hidden).chain(after.into_iter().rev()).collect()
    }
}

/// Widens the range, so that it cuts no mask in two.
pub fn with_whole_masks(text: &[u8], range: Range<usize>) -> Range<usize> {
    let mask_around = |at: usize| {
        (at.saturating_sub(MASK.len() - 1)..at).find(|&it| text[it..].starts_with(MASK.as_bytes()))
    };
    let end = mask_around(range.end).map_or(range.end, |start| start + MASK.len());
    mask_around(range.start).unwrap_or(range.start)..end
}
