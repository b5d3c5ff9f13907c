//! Topics as MQRFH has them: `*` is any run of characters, `?` is one, and `%` makes the next plain.

use serde::{Deserialize, Serialize};
use xmitq_core::message::topic::{ONE, REST};
use xmitq_core::message::{Topic, TopicPattern};

const MAX_TAILS: usize = 4096;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Glob(Vec<Part>);

#[derive(Clone, Copy, Debug, PartialEq)]
enum Part {
    Plain(char),
    One,
    Any,
}

impl TryFrom<String> for Glob {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, &'static str> {
        let (mut chars, mut parts) = (text.chars(), Vec::new());
        while let Some(c) = chars.next() {
            parts.push(match c {
                '*' => Part::Any,
                '?' => Part::One,
                '%' => {
                    let next = chars.next().filter(|&next| is_special(next));
                    Part::Plain(next.ok_or("a % may stand only before *, ? or %")?)
                }
                c => Part::Plain(c),
            });
        }
        let unfit =
            "it is empty or too long, or has a control character, or a level that is + or #";
        text.parse::<Topic>().map(|_| Self(parts)).map_err(|_| unfit)
    }
}

impl From<Glob> for String {
    fn from(Glob(parts): Glob) -> Self {
        let write = |part| match part {
            Part::Plain(c) => escaped(c.encode_utf8(&mut [0; 4])),
            Part::One => "?".into(),
            Part::Any => "*".into(),
        };
        parts.into_iter().map(write).collect()
    }
}

/// Each character after a `*` may be compared with each of a topic.
pub fn check_effort<'a>(globs: impl IntoIterator<Item = &'a Glob>) -> Result<(), String> {
    let tail = |glob: &Glob| glob.0.iter().skip_while(|&&part| part != Part::Any).skip(1).count();
    let is_light = globs.into_iter().map(tail).sum::<usize>() <= MAX_TAILS;
    is_light
        .then_some(())
        .ok_or_else(|| format!("the topics have over {MAX_TAILS} characters after a *"))
}

fn is_special(c: char) -> bool {
    matches!(c, '*' | '?' | '%')
}

pub fn escaped(topic: &str) -> String {
    topic.chars().flat_map(|c| is_special(c).then_some('%').into_iter().chain([c])).collect()
}

impl Glob {
    /// With plain text before it.
    pub fn after(&self, prefix: &str) -> Self {
        Self(prefix.chars().map(Part::Plain).chain(self.0.iter().copied()).collect())
    }

    /// The one topic that it matches, if it has no wildcard.
    pub fn topic(&self) -> Option<Topic> {
        let start = self.plain_start();
        (start.chars().count() == self.0.len()).then(|| start.parse().ok())?
    }

    /// The narrowest pattern that matches all that this does.
    pub fn cover(&self) -> Option<TopicPattern> {
        let start = self.plain_start();
        let levels = &start[..start.rfind('/').map_or(0, |slash| slash + 1)];
        self.topic().map(Into::into).or_else(|| format!("{levels}{REST}").parse().ok())
    }

    pub fn matches(&self, topic: &Topic) -> bool {
        let text: Vec<_> = topic.as_str().chars().collect();
        // Only the latest `*` need ever take more, so this is quadratic at the worst.
        let (mut part, mut at, mut resume) = (0, 0, None);
        while at < text.len() {
            match (self.0.get(part), resume) {
                (Some(Part::Any), _) => (part, resume) = (part + 1, Some((part + 1, at))),
                (Some(&it), _) if it == Part::One || it == Part::Plain(text[at]) => {
                    (part, at) = (part + 1, at + 1)
                }
                (_, Some((after, from))) => {
                    (part, at, resume) = (after, from + 1, Some((after, from + 1)))
                }
                (_, None) => return false,
            }
        }
        self.0[part..].iter().all(|&part| part == Part::Any)
    }

    /// False only if no topic can match both.
    pub fn overlaps(&self, other: &Self) -> bool {
        match (self.topic(), other.topic()) {
            (Some(topic), _) => other.matches(&topic),
            (_, Some(topic)) => self.matches(&topic),
            _ => self.plain_start().chars().zip(other.plain_start().chars()).all(|(a, b)| a == b),
        }
    }

    fn plain_start(&self) -> String {
        self.0
            .iter()
            .map_while(|part| if let Part::Plain(c) = part { Some(c) } else { None })
            .collect()
    }
}

/// The narrowest pattern that covers both.
pub fn common(a: TopicPattern, b: TopicPattern) -> TopicPattern {
    let pairs = a.as_str().split('/').zip(b.as_str().split('/'));
    let agent = pairs.take_while(|(a, b)| a == b && ![ONE, REST].contains(a)).map(|pair| pair.0);
    let wider = agent.chain([REST]).collect::<Vec<_>>().join("/");
    if a == b { a } else { wider.parse().unwrap_or_else(|_| TopicPattern::all()) }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn glob(text: &str) -> Glob {
        text.to_owned().try_into().unwrap()
    }

    fn by_definition(parts: &[Part], text: &[char]) -> bool {
        match parts.split_first() {
            None => text.is_empty(),
            Some((Part::Any, rest)) => (0..=text.len()).any(|n| by_definition(rest, &text[n..])),
            Some((part, rest)) => text.split_first().is_some_and(|(&c, text)| {
                [Part::One, Part::Plain(c)].contains(part) && by_definition(rest, text)
            }),
        }
    }

    #[test]
    fn a_glob_matches_by_its_definition_and_within_its_cover() {
        let (mut random, mut matched) = (fastrand::Rng::with_seed(1), 0);
        for _ in 0..50_000 {
            let mut pick = |from: &[&str]| -> String {
                (0..random.usize(1..6)).map(|_| *random.choice(from).unwrap()).collect()
            };
            let (text, topic) =
                (pick(&["a", "é", "/", "*", "?", "%*"]), pick(&["a", "é", "/", "*"]));
            let (one, other) = (glob(&text), glob(&pick(&["a", "/", "*"])));
            assert_eq!(String::from(one.clone()), text);
            let expected = by_definition(&one.0, &topic.chars().collect::<Vec<_>>());
            let (topic, covers) =
                (topic.parse().unwrap(), [&one, &other].map(|it| it.cover().unwrap()));
            assert_eq!(one.matches(&topic), expected, "{text} {topic}");
            assert!(!expected || covers[0].matches(&topic), "{text} {topic}");
            let both = common(covers[0].clone(), covers[1].clone());
            assert!(covers.iter().all(|cover| both.covers(cover)), "{covers:?}");
            matched += u32::from(expected);
        }
        assert!(matched > 1000);
        assert_eq!(glob("Sport/Soccer/*").cover().unwrap().as_str(), "Sport/Soccer/#");
        assert!(["100%", "a/#", ""].iter().all(|text| Glob::try_from(text.to_string()).is_err()));
    }
}
