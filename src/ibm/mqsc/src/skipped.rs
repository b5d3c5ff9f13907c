//! Records commands that could not be read, and that may have been meant to restrict a channel.

use xmitq_core::message::matches_glob;

pub struct Skipped {
    pub line: usize,
    /// The name or profile of the channels that the command was about. `None` means that the
    /// command may concern any channel.
    profile: Option<String>,
}

impl Skipped {
    /// Examines the command as it was written. Returns `None` if it cannot concern a channel.
    pub fn from_command(line: usize, text: &str) -> Option<Self> {
        let text = text.to_uppercase();
        let (head, rest) = text.split_once('(').unwrap_or((&text, ""));
        let words: Vec<_> = head.split_whitespace().collect();
        let resembles = |word: &str, known| strsim::damerau_levenshtein(word, known) <= 1;
        let name = rest.split_once(')').map(|(name, _)| name.trim().trim_matches('\'').trim());
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "./_%*-".contains(c);
        let name = name.filter(|name| !name.is_empty() && name.chars().all(is_plain));
        match words[..] {
            [_, object, ..]
                if object == "CHL"
                    || resembles(object, "CHANNEL")
                    || resembles(object, "CHLAUTH") =>
            {
                Some(Self { line, profile: name.filter(|_| words.len() == 2).map(String::from) })
            }
            // The command may have enabled the rules, or have swallowed a rule that followed it.
            _ if text.contains("CHLAUTH") || text.contains("CONNAUTH") => {
                Some(Self { line, profile: None })
            }
            _ => None,
        }
    }

    pub fn may_concern(&self, channel: &str) -> bool {
        self.profile.as_ref().is_none_or(|profile| matches_glob(profile, &channel.to_uppercase()))
    }
}
