//! Commands that could not be read, and that may have kept callers out of a channel.

use xmitq_core::message::fits;

pub struct Skipped {
    pub line: usize,
    /// The name or the profile of the channels that it was about. None if that cannot be told.
    profile: Option<String>,
}

impl Skipped {
    /// `text` is the command as it was written. None if it is about no channel.
    pub fn of(line: usize, text: &str) -> Option<Self> {
        let text = text.to_uppercase();
        let (head, rest) = text.split_once('(').unwrap_or((&text, ""));
        let words: Vec<_> = head.split_whitespace().collect();
        let is_like = |word: &str, known| strsim::damerau_levenshtein(word, known) <= 1;
        let name = rest.split_once(')').map(|(name, _)| name.trim().trim_matches('\'').trim());
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "./_%*-".contains(c);
        let name = name.filter(|name| !name.is_empty() && name.chars().all(is_plain));
        match words[..] {
            [_, object, ..]
                if object == "CHL" || is_like(object, "CHANNEL") || is_like(object, "CHLAUTH") =>
            {
                Some(Self { line, profile: name.filter(|_| words.len() == 2).map(String::from) })
            }
            // It may have turned the rules on, or run on into one.
            _ if text.contains("CHLAUTH") || text.contains("CONNAUTH") => {
                Some(Self { line, profile: None })
            }
            _ => None,
        }
    }

    pub fn may_concern(&self, channel: &str) -> bool {
        self.profile.as_ref().is_none_or(|profile| fits(profile, &channel.to_uppercase()))
    }
}
