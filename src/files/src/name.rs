//! The names of files, as they travel and as they are used on a disk.

use serde::{Deserialize, Serialize};
use std::borrow::Cow;
use std::ffi::{OsStr, OsString};
use std::fmt::{self, Write};
use std::path::{Path, PathBuf};
use xmitq_core::message::Name;
use xmitq_core::wire::files::WORKING_PREFIX;
use xmitq_platform::folders::name_from_bytes;

pub const MAX_DEPTH: usize = 64;
const MAX_LEN: usize = 2048;
/// This is the limit of most file systems.
const MAX_COMPONENT_LEN: usize = 255;

/// A file's path within its folder, with `/` between the components. It need not be UTF-8.
///
/// Any bytes can be a `FileName`, so that a bad name can be shown. Only [`FileName::locate`] leads
/// to the disk.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct FileName(#[serde(with = "hex")] Vec<u8>);

/// A name that is safe to use below a folder.
pub struct Location {
    pub subfolders: Vec<OsString>,
    pub file: OsString,
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum BadName {
    #[error("its path leads out of the folder, or is not a plain relative path")]
    NotPlain,
    #[error(
        "its name is too long; the limits are {MAX_COMPONENT_LEN} bytes for a name, and \
         {MAX_LEN} bytes and {MAX_DEPTH} levels for the path"
    )]
    TooLong,
    #[error("names that begin with {WORKING_PREFIX} are reserved for the agent; rename the file")]
    Working,
    #[error("its name is one that Windows reserves for a device; rename the file")]
    Device,
    #[error("the operating system does not allow its name; rename the file")]
    Unsupported,
}

impl FileName {
    /// A longer name is cut, so that it is cheap to keep and to show. It stays too long to be used.
    pub fn from_bytes(bytes: &[u8]) -> Self {
        Self(bytes[..bytes.len().min(MAX_LEN + 1)].into())
    }

    pub fn from_path(path: &Path) -> Self {
        let components: Vec<_> = path.iter().map(OsStr::as_encoded_bytes).collect();
        Self::from_bytes(&components.join(&b'/'))
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    /// Returns the last component, as text that a pattern can match.
    pub fn last(&self) -> Cow<'_, str> {
        String::from_utf8_lossy(self.components().next_back().unwrap_or_default())
    }

    pub fn locate(&self) -> Result<Location, BadName> {
        if self.0.len() > MAX_LEN || self.components().count() > MAX_DEPTH {
            return Err(BadName::TooLong);
        }
        let mut subfolders = self.components().map(usable).collect::<Result<Vec<_>, _>>()?;
        let file = subfolders.pop().ok_or(BadName::NotPlain)?;
        Ok(Location { subfolders, file })
    }

    /// A receiver refuses devices' names on every system, since its folder is often shared with
    /// Windows.
    pub fn locate_for_receiver(&self) -> Result<Location, BadName> {
        let location = self.locate()?;
        if self.components().any(is_device) { Err(BadName::Device) } else { Ok(location) }
    }

    fn components(&self) -> impl DoubleEndedIterator<Item = &[u8]> {
        self.0.split(|&byte| byte == b'/')
    }
}

fn usable(component: &[u8]) -> Result<OsString, BadName> {
    let start = &component[..component.len().min(WORKING_PREFIX.len())];
    match component {
        b"" | b"." | b".." => Err(BadName::NotPlain),
        _ if component.len() > MAX_COMPONENT_LEN => Err(BadName::TooLong),
        _ if start.eq_ignore_ascii_case(WORKING_PREFIX.as_bytes()) => Err(BadName::Working),
        _ if component.contains(&0) => Err(BadName::Unsupported),
        _ => name_from_bytes(component).map(OsString::from).ok_or(BadName::Unsupported),
    }
}

/// Windows treats these names as devices, whatever extension follows.
fn is_device(component: &[u8]) -> bool {
    let stem = component.split(|&byte| byte == b'.').next().unwrap_or_default();
    let stem = String::from_utf8_lossy(stem.trim_ascii_end()).to_ascii_uppercase();
    let port = stem.strip_prefix("COM").or(stem.strip_prefix("LPT"));
    ["CON", "PRN", "AUX", "NUL", "CONIN$", "CONOUT$"].contains(&&*stem)
        || port.is_some_and(|number| number.chars().count() == 1 && "123456789¹²³".contains(number))
}

impl fmt::Display for FileName {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        for chunk in self.0.utf8_chunks() {
            f.write_str(chunk.valid())?;
            chunk.invalid().iter().try_for_each(|byte| write!(f, "\\x{byte:02x}"))?;
        }
        Ok(())
    }
}

impl Location {
    /// Returns the path of the folder that holds the file.
    pub fn folder_in(&self, root: &Path) -> PathBuf {
        self.subfolders.iter().fold(root.into(), |path, name| path.join(name))
    }

    /// Returns the paths of that folder and of those above it, as far as the root.
    pub fn folders_in(&self, root: &Path) -> Vec<PathBuf> {
        let folder = self.folder_in(root);
        folder.ancestors().take(self.subfolders.len() + 1).map(PathBuf::from).collect()
    }
}

/// Returns `sales.2.csv` for `sales.csv` and the number 2. A name that would be too long loses the
/// end of its stem.
pub fn numbered(file: &OsStr, number: u64) -> OsString {
    const MAX_EXTENSION_LEN: usize = 16;
    let bytes = file.as_encoded_bytes();
    let is_extension = |&dot: &usize| dot > 0 && bytes.len() - dot <= MAX_EXTENSION_LEN;
    let dot = bytes.iter().rposition(|&byte| byte == b'.').filter(is_extension);
    let (stem, extension) = bytes.split_at(dot.unwrap_or(bytes.len()));
    let number = format!(".{number}");
    let room = MAX_COMPONENT_LEN - number.len() - extension.len();
    let len =
        str::from_utf8(stem).map_or(room.min(stem.len()), |stem| stem.floor_char_boundary(room));
    let name = [&stem[..len], number.as_bytes(), extension].concat();
    name_from_bytes(&name).unwrap_or(file).into()
}

/// Turns an agent's name into one harmless path component. Different names stay different.
pub fn escape_agent(agent: &Name) -> String {
    let name = agent.as_str();
    let mut escaped = String::new();
    for (index, c) in name.char_indices() {
        let is_edge = index == 0 || index == name.len() - 1;
        let must_escape = matches!(c, '/' | '%')
            || (c == '.' && is_edge)
            || (index == 0 && is_device(name.as_bytes()));
        if must_escape {
            // Writing to a string does not fail.
            let _ = write!(escaped, "%{:02X}", u32::from(c));
        } else {
            escaped.push(c);
        }
    }
    escaped
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_receiver_refuses_names_that_could_do_harm() {
        let deep = "a/".repeat(MAX_DEPTH) + "a";
        for (name, problem) in [
            ("", BadName::NotPlain),
            ("../escape", BadName::NotPlain),
            ("a/../../escape", BadName::NotPlain),
            ("/etc/passwd", BadName::NotPlain),
            ("a//b", BadName::NotPlain),
            ("a/", BadName::NotPlain),
            ("a\0b", BadName::Unsupported),
            ("a/.XMITQ-1.part", BadName::Working),
            ("nul", BadName::Device),
            ("Aux .tar.gz", BadName::Device),
            ("COM1/a", BadName::Device),
            (&"x".repeat(256), BadName::TooLong),
            (&deep, BadName::TooLong),
        ] {
            let located = FileName::from_bytes(name.as_bytes()).locate_for_receiver();
            assert_eq!(located.err(), Some(problem), "{name}");
        }
        for name in ["..a", "console.log", "COM10", "COM", "a/b/c", "東京.csv"] {
            assert!(FileName::from_bytes(name.as_bytes()).locate_for_receiver().is_ok(), "{name}");
        }
    }

    #[test]
    fn a_numbered_name_keeps_its_extension_and_fits() {
        assert_eq!(numbered("sales.csv".as_ref(), 2), "sales.2.csv");
        assert_eq!(numbered(".profile".as_ref(), 10), ".profile.10");
        let long = "é".repeat(125) + ".csv";
        assert_eq!(numbered(long.as_ref(), 2), *("é".repeat(124) + ".2.csv"));
    }

    #[test]
    fn an_agents_name_becomes_one_usable_component() {
        for (agent, escaped) in [
            ("SHOP.1", "SHOP.1"),
            ("..", "%2E%2E"),
            ("../A", "%2E.%2FA"),
            ("%2F", "%252F"),
            ("NUL", "%4EUL"),
        ] {
            assert_eq!(escape_agent(&agent.parse().unwrap()), escaped);
        }
    }
}
