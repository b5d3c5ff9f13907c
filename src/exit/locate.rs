//! Finding an exit's file, and telling whether it is fit to hand to the system's loader.

use super::loading::LoadError;
use crate::message::text::nearest;
use object::{Architecture, Object, ObjectKind, ObjectSegment};
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

const FILE_NAMES: [(&str, &str); 4] =
    [("lib", ".so"), ("lib", ".dylib"), ("", ".so"), ("", ".dll")];

pub fn find(name: &str, dir: &Path) -> Result<Option<PathBuf>, LoadError> {
    let paths =
        FILE_NAMES.iter().map(|(prefix, suffix)| dir.join(format!("{prefix}{name}{suffix}")));
    // A link that leads nowhere, or a folder that cannot be searched, is not "missing".
    let absent = |error: std::io::Error| error.kind() == std::io::ErrorKind::NotFound;
    let mut found = paths.filter(|path| !path.symlink_metadata().is_err_and(absent));
    match (found.next(), found.next()) {
        (Some(first), Some(second)) => match first.symlink_metadata() {
            Ok(_) => Err(LoadError::Ambiguous(first, second)),
            Err(cause) => Err(LoadError::unreadable(dir, &cause)),
        },
        (first, _) => Ok(first),
    }
}

/// The name under which a file is an exit, if it is one.
pub fn name_of(file: &str) -> Option<&str> {
    FILE_NAMES.iter().find_map(|(prefix, suffix)| file.strip_prefix(prefix)?.strip_suffix(suffix))
}

/// Of the libraries in a folder, in order.
pub fn names(dir: &Path) -> std::io::Result<BTreeSet<String>> {
    let files = dir.read_dir()?.flatten();
    Ok(files.filter_map(|file| Some(name_of(file.file_name().to_str()?)?.to_owned())).collect())
}

pub fn missing(name: &str, dir: &Path) -> LoadError {
    let mut known = names(dir).unwrap_or_default();
    known.extend(super::builtin::ALL.iter().map(|builtin| builtin.name.to_owned()));
    let near = nearest(name, known.iter().map(String::as_str)).map(str::to_owned);
    LoadError::Missing { name: name.into(), dir: dir.display().to_string(), near }
}

/// The loader's own words for these faults mislead, and a file that is only half
/// copied would kill the process when its missing pages are touched.
pub fn inspect(bytes: &[u8]) -> Result<(), String> {
    let file = object::File::parse(bytes).map_err(|_| match object::FileKind::parse(bytes) {
        Ok(_) => "is cut short or damaged",
        Err(_) => "is some other kind of file",
    })?;
    if file.format() != crate::platform::library::FORMAT {
        return Err(format!("is built for another operating system ({:?})", file.format()));
    }
    let known = [("x86_64", Architecture::X86_64), ("aarch64", Architecture::Aarch64)];
    if known
        .iter()
        .any(|&(name, kind)| name == std::env::consts::ARCH && kind != file.architecture())
    {
        return Err(format!("is built for another processor ({:?})", file.architecture()));
    }
    if file.kind() != ObjectKind::Dynamic {
        return Err("is an object file or a program".into());
    }
    if file.segments().any(|segment| segment.data().is_err()) {
        return Err("is cut short or damaged".into());
    }
    Ok(())
}
