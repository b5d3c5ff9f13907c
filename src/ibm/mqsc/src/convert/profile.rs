//! Matches and ranks the generic profiles of SET AUTHREC.

/// Matches a name against a profile. `?` matches one character, `*` any characters within a
/// qualifier, and the qualifier `**` any number of qualifiers.
pub fn matches(profile: &str, name: &str) -> bool {
    if !name.starts_with(literal_prefix(profile).trim_end_matches('.')) {
        return false;
    }
    let profile: Vec<_> = profile.split('.').collect();
    let name: Vec<_> = name.split('.').collect();
    let part_matches = |qualifier: &&str, part: &&str| {
        matches_with_wildcards(
            qualifier.as_bytes(),
            part.as_bytes(),
            |&byte| byte == b'*',
            |a, b| a == b || *a == b'?',
        )
    };
    matches_with_wildcards(&profile, &name, |&part| part == "**", part_matches)
}

/// Matches `text` against `pattern`, in which a wildcard matches any run of items. It tracks
/// which prefixes of the text match, so that no profile takes exponential time.
fn matches_with_wildcards<T>(
    pattern: &[T],
    text: &[T],
    is_wildcard: impl Fn(&T) -> bool,
    part_matches: impl Fn(&T, &T) -> bool,
) -> bool {
    let mut matched: Vec<_> = (0..=text.len()).map(|len| len == 0).collect();
    for part in pattern {
        let before = matched.clone();
        matched[0] &= is_wildcard(part);
        for len in 1..=text.len() {
            matched[len] = if is_wildcard(part) {
                before[len] || matched[len - 1]
            } else {
                before[len - 1] && part_matches(part, &text[len - 1])
            };
        }
    }
    matched[text.len()]
}

/// Returns a sort key with a rank for each character: `**` is lowest, then `*`, `?` and a literal.
/// Of two profiles that match a name, only the profile with the higher key counts.
pub fn specificity(profile: &str) -> Vec<u8> {
    let marked = profile.replace("**", "\0");
    let rank =
        |byte| [0, b'*', b'?'].iter().position(|&wild| wild == byte).map_or(3, |rank| rank as u8);
    // A profile that has ended is more specific than one that goes on with a wildcard.
    marked.replace(".\0", "\0").bytes().map(rank).chain([3]).collect()
}

/// Returns the part of the profile before its first wildcard.
pub fn literal_prefix(profile: &str) -> &str {
    profile.split(['*', '?']).next().unwrap_or_default()
}

/// Converts `PREFIX.**` or `**` to an xmitq pattern. The pattern matches the same names, except for
/// the bare `PREFIX`.
pub fn as_pattern(profile: &str) -> Option<String> {
    let start = literal_prefix(profile);
    (profile.strip_prefix(start) == Some("**") && (start.is_empty() || start.ends_with('.')))
        .then(|| format!("{start}*"))
}
