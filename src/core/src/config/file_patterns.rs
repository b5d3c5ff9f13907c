//! Decides which of the files in a watched folder are sent.

use super::ConfigError;
use super::table::Item;
use crate::message::matches_glob;

/// Editors, browsers and upload programs give these names to files that are not finished.
const UNFINISHED: [&str; 10] = [
    ".*",
    "~*",
    "*~",
    "*.tmp",
    "*.temp",
    "*.part",
    "*.partial",
    "*.filepart",
    "*.crdownload",
    "*.swp",
];

/// The patterns of a folder's `pattern` key, in lower case.
#[derive(Clone, Debug, PartialEq)]
pub struct FilePatterns(Vec<String>);

impl Default for FilePatterns {
    fn default() -> Self {
        Self(vec!["*".into()])
    }
}

/// Whether a file or a folder is hidden or temporary, to judge by its name.
pub fn is_unfinished(name: &str) -> bool {
    let name = name.to_lowercase();
    UNFINISHED.iter().any(|pattern| matches_glob(pattern, &name))
}

impl FilePatterns {
    pub(super) fn read(item: &Item) -> Result<Self, ConfigError> {
        let read_one = |item: &Item| match item.text()? {
            text if text.is_empty() || text.contains(['/', '\\', '?', '[', '{', ',', ';', '|']) => {
                Err(item.expected(
                    "a file name in which * is the only wildcard, or a list of such names",
                    "[\"*.csv\", \"sales*\"]",
                ))
            }
            text => Ok(text.trim().to_lowercase()),
        };
        item.non_empty_list(read_one).map(Self)
    }

    /// A hidden or temporary name matches only a pattern that asks for such names, as `*.tmp` does.
    pub fn matches(&self, name: &str) -> bool {
        let name = name.to_lowercase();
        let is_finished = !is_unfinished(&name);
        self.0
            .iter()
            .any(|pattern| matches_glob(pattern, &name) && (is_finished || is_unfinished(pattern)))
    }

    /// Whether some name could match both. Only the text outside the outer wildcards is compared.
    pub(super) fn may_overlap(&self, other: &Self) -> bool {
        let overlap = |a: &str, b: &str| match (ends(a), ends(b)) {
            (Some((a_start, a_end)), Some((b_start, b_end))) => {
                (a_start.starts_with(b_start) || b_start.starts_with(a_start))
                    && (a_end.ends_with(b_end) || b_end.ends_with(a_end))
            }
            _ => matches_glob(a, b) || matches_glob(b, a),
        };
        self.0.iter().any(|a| other.0.iter().any(|b| overlap(a, b)))
    }
}

/// Returns the text before the first `*` and after the last, if there is a `*`.
fn ends(pattern: &str) -> Option<(&str, &str)> {
    Some((pattern.split_once('*')?.0, pattern.rsplit_once('*')?.1))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn patterns(pattern: &str) -> FilePatterns {
        FilePatterns(vec![pattern.into()])
    }

    #[test]
    fn unfinished_names_match_only_a_pattern_that_asks_for_them() {
        for (pattern, name, is_match) in [
            ("*", "sales.csv", true),
            ("*.csv", "SALES.CSV", true),
            ("*.csv", "sales.xml", false),
            ("*.csv", ".sales.csv", false),
            ("*.xlsx", "~$sales.xlsx", false),
            ("sales*", "sales.csv.TMP", false),
            ("*.tmp", "sales.tmp", true),
            (".*", ".profile", true),
        ] {
            assert_eq!(patterns(pattern).matches(name), is_match, "{pattern} {name}");
        }
    }

    #[test]
    fn patterns_overlap_unless_their_ends_differ() {
        for (a, b, overlap) in [
            ("*", "*.csv", true),
            ("sales*", "*.csv", true),
            ("sales.csv", "*.csv", true),
            ("*.csv", "*.xml", false),
            ("sales*", "stock*", false),
            ("sales.csv", "*.xml", false),
        ] {
            assert_eq!(patterns(a).may_overlap(&patterns(b)), overlap, "{a} {b}");
            assert_eq!(patterns(b).may_overlap(&patterns(a)), overlap, "{b} {a}");
        }
    }
}
