//! The generic profiles of SET AUTHREC.

/// `?` is one character, `*` any within a qualifier, and a qualifier that is `**` any number of them.
pub fn matches(profile: &str, name: &str) -> bool {
    if !name.starts_with(plain_start(profile).trim_end_matches('.')) {
        return false;
    }
    let (profile, name): (Vec<_>, Vec<_>) =
        (profile.split('.').collect(), name.split('.').collect());
    let fits = |wanted: &&str, part: &&str| {
        wildcard(wanted.as_bytes(), part.as_bytes(), |&it| it == b'*', |a, b| a == b || *a == b'?')
    };
    wildcard(&profile, &name, |&part| part == "**", fits)
}

/// By a table of which prefixes match, so that no profile takes long.
fn wildcard<T>(
    pattern: &[T],
    text: &[T],
    is_any: impl Fn(&T) -> bool,
    fits: impl Fn(&T, &T) -> bool,
) -> bool {
    let mut matched: Vec<_> = (0..=text.len()).map(|len| len == 0).collect();
    for part in pattern {
        let before = matched.clone();
        matched[0] &= is_any(part);
        for len in 1..=text.len() {
            matched[len] = match is_any(part) {
                true => before[len] || matched[len - 1],
                false => before[len - 1] && fits(part, &text[len - 1]),
            };
        }
    }
    matched[text.len()]
}

/// Of two profiles that match a name, the one with the higher of these decides alone.
pub fn specificity(profile: &str) -> Vec<u8> {
    let marked = profile.replace("**", "\0");
    let rank =
        |byte| [0, b'*', b'?'].iter().position(|&wild| wild == byte).map_or(3, |rank| rank as u8);
    // A profile that has ended is more specific than one that goes on with a wildcard.
    marked.replace(".\0", "\0").bytes().map(rank).chain([3]).collect()
}

/// What comes before its first wildcard.
pub fn plain_start(profile: &str) -> &str {
    profile.split(['*', '?']).next().unwrap_or_default()
}

/// One of our patterns that matches no name that it does not, and all but perhaps one that it does.
pub fn as_pattern(profile: &str) -> Option<String> {
    let start = plain_start(profile);
    (profile.strip_prefix(start) == Some("**") && (start.is_empty() || start.ends_with('.')))
        .then(|| format!("{start}*"))
}
