//! Rules out most text for a regular expression, far more quickly than regex-lite would.

use memchr::memmem::Finder;

/// The literal start of each alternative, in small letters. An empty one rules nothing out.
pub struct Prefilter(Vec<Finder<'static>>);

impl Prefilter {
    pub fn new(regex: &str) -> Self {
        // After this flag, spaces and what follows `#` mean nothing.
        let is_verbose = regex.contains("(?") && regex.contains('x');
        let regex = if is_verbose { "" } else { regex.trim_start_matches("(?i)") };
        // A `|` in brackets makes one start too many, which does no harm.
        let starts = regex.split('|').map(|it| literal_start(it).to_ascii_lowercase());
        Self(starts.map(|it| Finder::new(&it).into_owned()).collect())
    }

    pub fn may_match(&self, text: &[u8]) -> bool {
        let text = text.to_ascii_lowercase();
        self.0.iter().any(|start| start.find(&text).is_some())
    }
}

fn literal_start(alternative: &str) -> &str {
    let text = alternative.trim_start_matches('^');
    let rest =
        text.trim_start_matches(|it: char| it.is_ascii_alphanumeric() || " _-=:".contains(it));
    // What follows may make the last one optional.
    let optional = usize::from(!rest.is_empty());
    &text[..(text.len() - rest.len()).saturating_sub(optional)]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_rules_out_text_without_the_start_of_any_alternative() {
        let filter = Prefilter::new("(?i)^timed out|errors?");
        assert!(filter.may_match(b"Timed Out") && filter.may_match(b"an error"));
        assert!(!filter.may_match(b"timed in"));
    }

    #[test]
    fn it_rules_out_no_match_of_any_short_expression() {
        const PIECES: [&str; 16] = [
            "a", "B", " ", "|", "?", "*", "+", "{0}", "^", "(", ")", "[a|]", "\\|", "(?i)", "(?x)",
            "#",
        ];
        for number in 0..PIECES.len().pow(4) {
            let pattern = [0, 4, 8, 12].map(|shift| PIECES[number >> shift & 15]).concat();
            let Ok(regex) = regex_lite::Regex::new(&pattern) else { continue };
            for text in ["", "a", "b", "B", "|", " ", "aB", "Ba", "a|", "a "] {
                let may_match = Prefilter::new(&pattern).may_match(text.as_bytes());
                assert!(may_match || !regex.is_match(text), "{pattern} on {text}");
            }
        }
    }
}
