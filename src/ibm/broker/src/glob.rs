//! Topics as an MQRFH writes them: `*` matches any run of characters, `?` matches one, and `%`
//! escapes the next.

use serde::{Deserialize, Serialize};
use xmitq_core::message::topic::{ONE, REST};
use xmitq_core::message::{Topic, TopicPattern};

const MAX_CHARS_AFTER_STAR: usize = 4096;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Glob(Vec<Token>);

#[derive(Clone, Copy, Debug, PartialEq)]
enum Token {
    Literal(char),
    AnyChar,
    Star,
}

impl TryFrom<String> for Glob {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, &'static str> {
        let mut chars = text.chars();
        let mut tokens = Vec::new();
        while let Some(c) = chars.next() {
            tokens.push(match c {
                '*' => Token::Star,
                '?' => Token::AnyChar,
                '%' => match chars.next() {
                    Some(escaped) if is_special(escaped) => Token::Literal(escaped),
                    _ => {
                        return Err(
                            "the topic has a `%` that is not followed by `*`, `?` or `%`; to use a \
                             percent sign as an ordinary character, write `%%`",
                        );
                    }
                },
                c => Token::Literal(c),
            });
        }
        if text.parse::<Topic>().is_err() {
            return Err("the topic is not valid; a topic must not be empty or too long, must not \
                        contain a control or invisible character, and must not have `+` or `#` as \
                        a whole level (as in `a/+/b`)");
        }
        Ok(Self(tokens))
    }
}

impl From<Glob> for String {
    fn from(Glob(tokens): Glob) -> Self {
        let mut text = String::new();
        for token in tokens {
            match token {
                Token::Literal(c) => push_escaped(c, &mut text),
                Token::AnyChar => text.push('?'),
                Token::Star => text.push('*'),
            }
        }
        text
    }
}

/// Limits the time that matching takes. Each character after a `*` may have to be compared with
/// each character of a topic.
pub fn check_cost<'a>(globs: impl IntoIterator<Item = &'a Glob>) -> Result<(), String> {
    let cost: usize = globs.into_iter().map(Glob::len_after_first_star).sum();
    if cost > MAX_CHARS_AFTER_STAR {
        return Err(format!(
            "the wildcard topics are too long: together, they have more than \
             {MAX_CHARS_AFTER_STAR} characters after the first `*` of each topic; use fewer or \
             shorter wildcard topics"
        ));
    }
    Ok(())
}

fn is_special(c: char) -> bool {
    matches!(c, '*' | '?' | '%')
}

fn push_escaped(c: char, text: &mut String) {
    if is_special(c) {
        text.push('%');
    }
    text.push(c);
}

/// Returns the text of the glob that matches only this topic.
pub fn escape(topic: &str) -> String {
    let mut text = String::new();
    for c in topic.chars() {
        push_escaped(c, &mut text);
    }
    text
}

impl Glob {
    /// Returns the glob with `prefix` before it. No character of the prefix is taken as a wildcard.
    pub fn with_prefix(&self, prefix: &str) -> Self {
        Self(prefix.chars().map(Token::Literal).chain(self.0.iter().copied()).collect())
    }

    /// Returns the one topic that the glob matches, if it has no wildcard.
    pub fn exact_topic(&self) -> Option<Topic> {
        let literal = self.literal_prefix();
        if literal.chars().count() == self.0.len() { literal.parse().ok() } else { None }
    }

    /// Returns the narrowest `TopicPattern` that matches every topic that the glob matches.
    pub fn covering_pattern(&self) -> Option<TopicPattern> {
        if let Some(topic) = self.exact_topic() {
            return Some(topic.into());
        }
        let literal = self.literal_prefix();
        let whole_levels = &literal[..literal.rfind('/').map_or(0, |slash| slash + 1)];
        format!("{whole_levels}{REST}").parse().ok()
    }

    pub fn matches(&self, topic: &Topic) -> bool {
        let chars: Vec<_> = topic.as_str().chars().collect();
        let mut token_index = 0;
        let mut char_index = 0;
        // After a mismatch, only the latest `*` need take one more character, so the worst case is
        // quadratic. This holds the token after that `*`, and the first character it has not taken.
        let mut backtrack = None;
        while let Some(&c) = chars.get(char_index) {
            match self.0.get(token_index) {
                Some(Token::Star) => {
                    token_index += 1;
                    backtrack = Some((token_index, char_index));
                }
                Some(&token) if token == Token::AnyChar || token == Token::Literal(c) => {
                    token_index += 1;
                    char_index += 1;
                }
                _ => {
                    let Some((after_star, untaken)) = backtrack else { return false };
                    token_index = after_star;
                    char_index = untaken + 1;
                    backtrack = Some((token_index, char_index));
                }
            }
        }
        self.0[token_index..].iter().all(|&token| token == Token::Star)
    }

    /// Returns false only if no topic can match both globs.
    pub fn may_overlap(&self, other: &Self) -> bool {
        match (self.exact_topic(), other.exact_topic()) {
            (Some(topic), _) => other.matches(&topic),
            (_, Some(topic)) => self.matches(&topic),
            (None, None) => {
                let own_prefix = self.literal_prefix();
                let other_prefix = other.literal_prefix();
                own_prefix.starts_with(&other_prefix) || other_prefix.starts_with(&own_prefix)
            }
        }
    }

    /// Returns the text before the first wildcard.
    fn literal_prefix(&self) -> String {
        let literal = |token: &Token| match *token {
            Token::Literal(c) => Some(c),
            Token::AnyChar | Token::Star => None,
        };
        self.0.iter().map_while(literal).collect()
    }

    fn len_after_first_star(&self) -> usize {
        self.0.iter().skip_while(|&&token| token != Token::Star).skip(1).count()
    }
}

/// Returns the narrowest pattern that covers both.
pub fn common_pattern(a: TopicPattern, b: TopicPattern) -> TopicPattern {
    if a == b {
        return a;
    }
    let mut levels = Vec::new();
    for (level, other) in a.as_str().split('/').zip(b.as_str().split('/')) {
        if level != other || level == ONE || level == REST {
            break;
        }
        levels.push(level);
    }
    levels.push(REST);
    levels.join("/").parse().unwrap_or_else(|_| TopicPattern::all())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn glob(text: &str) -> Glob {
        text.to_owned().try_into().unwrap()
    }

    fn matches_by_definition(tokens: &[Token], text: &[char]) -> bool {
        match tokens.split_first() {
            None => text.is_empty(),
            Some((Token::Star, rest)) => {
                (0..=text.len()).any(|n| matches_by_definition(rest, &text[n..]))
            }
            Some((token, rest)) => text.split_first().is_some_and(|(&c, text)| {
                [Token::AnyChar, Token::Literal(c)].contains(token)
                    && matches_by_definition(rest, text)
            }),
        }
    }

    #[test]
    fn a_glob_matches_by_its_definition_and_within_its_covering_pattern() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut matched = 0;
        for _ in 0..50_000 {
            let mut pick = |from: &[&str]| -> String {
                (0..random.usize(1..6)).map(|_| *random.choice(from).unwrap()).collect()
            };
            let text = pick(&["a", "é", "/", "*", "?", "%*"]);
            let topic = pick(&["a", "é", "/", "*"]);
            let one = glob(&text);
            let other = glob(&pick(&["a", "/", "*"]));
            assert_eq!(String::from(one.clone()), text);
            let expected = matches_by_definition(&one.0, &topic.chars().collect::<Vec<_>>());
            let topic = topic.parse().unwrap();
            let patterns = [&one, &other].map(|glob| glob.covering_pattern().unwrap());
            assert_eq!(one.matches(&topic), expected, "{text} {topic}");
            assert!(!expected || patterns[0].matches(&topic), "{text} {topic}");
            let both = common_pattern(patterns[0].clone(), patterns[1].clone());
            assert!(patterns.iter().all(|pattern| both.covers(pattern)), "{patterns:?}");
            matched += u32::from(expected);
        }
        assert!(matched > 1000);
        assert_eq!(glob("Sport/Soccer/*").covering_pattern().unwrap().as_str(), "Sport/Soccer/#");
        assert!(["100%", "a/#", ""].iter().all(|text| Glob::try_from(text.to_string()).is_err()));
    }
}
