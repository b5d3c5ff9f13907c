//! Finds and reads the files that `include` names.

use super::ConfigError;
use super::error::Source;
use super::file::{MAX_CONFIG_SIZE, read_config};
use super::key;
use super::table::{Item, Table};
use crate::message::matches_glob;
use crate::message::text::size;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

const MAX_FILES: usize = 20_000;

/// Returns the files in the order of the list, and in order of name within a pattern. No file is
/// read twice.
pub(super) fn sources(root: &Table, main: &Path) -> Result<Vec<Arc<Source>>, ConfigError> {
    let mut seen: BTreeSet<_> = main.canonicalize().into_iter().collect();
    let mut sources = Vec::new();
    let mut total_size = 0;
    for item in root.get(key::INCLUDE).map(Item::elements).unwrap_or_default() {
        for path in expand_pattern(&item)? {
            if path.canonicalize().is_ok_and(|real| !seen.insert(real)) {
                continue;
            }
            let text = read_config(
                &path,
                "check the path in `include`; a relative path starts from the directory of the \
                 main configuration file",
            )
            .map_err(|error| item.place().error(error.problem, error.remedy))?;
            total_size += text.len() as u64;
            if total_size > MAX_CONFIG_SIZE || sources.len() == MAX_FILES {
                let problem = format!(
                    "`include` matches more than {MAX_FILES} files, or the files are larger than \
                     {} in total",
                    size(MAX_CONFIG_SIZE)
                );
                return Err(item.place().error(problem, "use narrower patterns in `include`"));
            }
            sources.push(Source::new(&path, text));
        }
    }
    Ok(sources)
}

/// A pattern may match nothing, but its folder must exist, because a missing folder may mean that a
/// disk is not mounted.
fn expand_pattern(item: &Item) -> Result<Vec<PathBuf>, ConfigError> {
    let path = item.path()?;
    let folder = path.parent().unwrap_or(&path);
    let file_name = path.file_name().unwrap_or_default();
    let Some(pattern) = file_name.to_str().filter(|name| name.contains('*')) else {
        return Ok(vec![path]);
    };
    let names = std::fs::read_dir(folder.join("."))
        .and_then(|entries| entries.map(|entry| Ok(entry?.file_name())).collect());
    let names: BTreeSet<_> = names.map_err(|error| {
        let problem = format!(
            "cannot read the directory {}, which `include` names: {error}",
            folder.display()
        );
        item.place().error(
            problem,
            "create the directory; a * is allowed only in the file name, not in the directory name",
        )
    })?;
    // Editors leave hidden files beside the one that they have open.
    let is_match = |name: &str| !name.starts_with('.') && matches_glob(pattern, name);
    let matching = names.iter().filter(|name| is_match(&name.to_string_lossy()));
    Ok(matching.map(|name| folder.join(name)).collect())
}
