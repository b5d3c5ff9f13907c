//! Says where a configuration's exits are, and which paths a sandbox must keep from them.

use super::table::{Item, Table};
use super::{PARTNER_PLACEHOLDER, key};
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

/// The paths that matter for loading exits.
#[derive(Clone, Debug, Default)]
pub struct ExitPaths {
    /// The folder of exits.
    pub dir: PathBuf,
    /// The store, the keys, the secrets and the main file of the configuration.
    pub agents_files: BTreeSet<PathBuf>,
    /// The folders of the configuration's files. Users also keep their exits' files in these.
    pub config_folders: BTreeSet<PathBuf>,
    /// The one file in `dir` that may be loaded, if a user has named that file directly.
    pub only_file: Option<PathBuf>,
}

impl ExitPaths {
    /// Returns the paths for a folder of exits that belongs to no configuration.
    pub fn for_folder(dir: &Path) -> Self {
        Self { dir: dir.into(), ..Self::default() }
    }

    /// Returns every path that a sandbox must not open unless it is granted.
    pub fn private(&self) -> impl Iterator<Item = &Path> {
        self.agents_files.iter().chain(&self.config_folders).map(PathBuf::as_path)
    }

    /// Marks the folder of one of the configuration's files as private, and every key or secret
    /// that the file names.
    pub(super) fn note_private(&mut self, file: &Table) {
        let path = file.place().file();
        self.config_folders.insert(file.place().directory().join("."));
        // Thousands of included files are covered by their folders, unless they are links.
        if path.is_symlink() || file.has(key::NAME) {
            self.agents_files.insert(path.into());
        }
        self.note_secrets(file);
    }

    /// Searches all tables alike, so that a new key that takes a secret is covered from the start.
    fn note_secrets(&mut self, table: &Table) {
        let is_secret = table.items.len() == 1 && table.has(key::FILE);
        for item in table.items.iter().flat_map(Item::elements) {
            if item.value().is_table() {
                // The code that reads the table reports its mistakes.
                if let Ok(inner) = item.table_with_any_keys() {
                    self.note_secrets(&inner);
                }
            } else if (is_secret || item.key == key::KEY.as_str() || item.key == "key_file")
                && let Ok(path) = item.path()
            {
                self.agents_files.insert(for_every_partner(&path));
            }
        }
    }
}

/// Returns the folder that holds the files of all partners, if the path depends on the partner.
fn for_every_partner(path: &Path) -> PathBuf {
    let is_shared = |part: &&std::ffi::OsStr| !part.to_string_lossy().contains(PARTNER_PLACEHOLDER);
    path.iter().take_while(is_shared).collect()
}
