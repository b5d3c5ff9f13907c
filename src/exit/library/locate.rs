//! Finding an exit's file, and telling whether it is fit to hand to the system's loader.

use super::LoadError;
use crate::message::text::nearest;
use object::{Architecture, BinaryFormat, Object, ObjectKind, ObjectSegment};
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
            Err(cause) => Err(LoadError::Unreadable { path: dir.to_owned(), cause }),
        },
        (first, _) => Ok(first),
    }
}

pub fn missing(name: &str, dir: &Path, builtins: &[&str]) -> LoadError {
    let files = dir.read_dir().into_iter().flatten().flatten();
    let files: Vec<String> = files.filter_map(|file| file.file_name().into_string().ok()).collect();
    let names = files.iter().filter_map(|file| {
        FILE_NAMES
            .iter()
            .find_map(|(prefix, suffix)| file.strip_prefix(prefix)?.strip_suffix(suffix))
    });
    let near = nearest(name, names.chain(builtins.iter().copied())).map(str::to_owned);
    LoadError::Missing { name: name.into(), dir: dir.to_owned(), near }
}

/// The loader's own words for these faults mislead, and a file that is only half
/// copied would kill the process when its missing pages are touched.
pub fn inspect(bytes: &[u8]) -> Result<(), String> {
    let file = object::File::parse(bytes).map_err(|_| match object::FileKind::parse(bytes) {
        Ok(_) => "is cut short or damaged",
        Err(_) => "is some other kind of file",
    })?;
    let native =
        if cfg!(target_vendor = "apple") { BinaryFormat::MachO } else { BinaryFormat::Elf };
    if file.format() != native {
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
