//! Names the characters that get into a configuration when it is copied from a web page or a word
//! processor. They look like plain quotes, spaces and hyphens, or cannot be seen at all, so an
//! error that only quotes the line would not help.

use crate::message::text::joined;
use std::collections::{BTreeMap, BTreeSet};

/// Nobody can see these in a value, so a name or a topic that has one would silently match nothing.
/// Joiners and direction marks are not here, because some languages need them.
pub const INVISIBLE: [char; 6] =
    ['\u{a0}', '\u{ad}', '\u{200b}', '\u{202f}', '\u{2060}', '\u{feff}'];

/// Returns a sentence that names each such character, or `None` if there is none.
pub(super) fn describe(characters: impl Iterator<Item = char>) -> Option<String> {
    let mut codes_by_name = BTreeMap::<_, BTreeSet<_>>::new();
    for c in characters {
        if let Some(name) = name(c) {
            codes_by_name.entry(name).or_default().insert(format!("U+{:04X}", u32::from(c)));
        }
    }
    if codes_by_name.is_empty() {
        return None;
    }
    let names =
        codes_by_name.iter().map(|(name, codes)| format!("{name} ({})", joined(codes, ", ")));
    Some(format!(
        "this line contains {}, probably pasted from a web page or a document; retype the line \
         with plain characters",
        joined(names, " and ")
    ))
}

pub(super) fn is_quote(c: char) -> bool {
    name(c).is_some_and(|name| name.ends_with("quote"))
}

fn name(c: char) -> Option<&'static str> {
    Some(match c {
        '\u{2018}'..='\u{201b}' => "a curly single quote",
        '\u{201c}'..='\u{201f}' => "a curly double quote",
        '\u{ab}' | '\u{bb}' | '\u{2039}' | '\u{203a}' => "an angle quote",
        '\u{b4}' | '\u{2032}' | '\u{2033}' => "a symbol that only looks like a quote",
        '\u{2010}'..='\u{2015}' | '\u{2212}' => "a typographic dash",
        '\u{2026}' => "an ellipsis",
        '\u{a0}' | '\u{202f}' => "a non-breaking space",
        '\u{ad}' => "an invisible soft hyphen",
        '\u{200b}' | '\u{2060}' | '\u{feff}' => "a zero-width space",
        '\u{200c}'..='\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => {
            "an invisible formatting character"
        }
        '\u{85}' | '\u{2028}' | '\u{2029}' => "a Unicode line separator",
        '\u{ff01}'..='\u{ff5e}' => "a full-width character",
        c if c.is_whitespace() && !c.is_ascii() => "a typographic space",
        _ => return None,
    })
}
