//! The files that `include` names.

use super::error::Source;
use super::table::{Item, Table};
use super::{ConfigError, MAX_FILE};
use crate::message::text::size;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub(super) const KEYS: &[&str] = &["queue", "channel", "access", "subscription"];

const MAX_FILES: usize = 20_000;

/// In the order of the list, and of their names within a pattern. None is read twice.
pub(super) fn sources(root: &Table, main: &Path) -> Result<Vec<Arc<Source>>, ConfigError> {
    let mut seen: BTreeSet<_> = main.canonicalize().into_iter().collect();
    let (mut sources, mut total) = (Vec::new(), 0);
    for item in root.get("include").map(Item::list).unwrap_or_default() {
        for path in matches(&item)? {
            if path.canonicalize().is_ok_and(|real| !seen.insert(real)) {
                continue;
            }
            let text = super::read(&path, "check the path, which is relative to this file")
                .map_err(|error| item.place().error(error.problem, error.remedy))?;
            total += text.len() as u64;
            if total > MAX_FILE || sources.len() == MAX_FILES {
                let problem = format!("`include` is over {MAX_FILES} files or {}", size(MAX_FILE));
                return Err(item.place().error(problem, "make its patterns narrower"));
            }
            sources.push(Source::new(&path, text));
        }
    }
    Ok(sources)
}

/// A pattern may match nothing, but its folder must be there: it may be a disk that is not mounted.
fn matches(item: &Item) -> Result<Vec<PathBuf>, ConfigError> {
    let path = item.path()?;
    let (folder, pattern) = (path.parent().unwrap_or(&path), path.file_name().unwrap_or_default());
    let Some(pattern) = pattern.to_str().filter(|name| name.contains('*')) else {
        return Ok(vec![path]);
    };
    let names = std::fs::read_dir(folder.join("."))
        .and_then(|entries| entries.map(|entry| Ok(entry?.file_name())).collect());
    let names: BTreeSet<_> = names.map_err(|error| {
        let problem = format!("cannot read the folder {}: {error}", folder.display());
        item.place().error(problem, "make it; a * may stand only in the name of the file")
    })?;
    // Editors leave hidden files beside the one that they have open.
    let is_wanted = |name: &str| !name.starts_with('.') && crate::message::fits(pattern, name);
    let wanted = names.iter().filter(|name| is_wanted(&name.to_string_lossy()));
    Ok(wanted.map(|name| folder.join(name)).collect())
}
