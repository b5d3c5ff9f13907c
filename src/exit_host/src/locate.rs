//! Finding an exit's file, and telling whether it is fit to hand to the system's loader.

use super::loading::LoadError;
use object::{Architecture, Object, ObjectKind, ObjectSegment};
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use xmitq_core::message::text::nearest;

/// IBM has every exit export it.
pub const IBM_MARK: &str = "MQStart";

const FILE_NAMES: [(&str, &str); 4] =
    [("lib", ".so"), ("lib", ".dylib"), ("", ".so"), ("", ".dll")];

/// IBM's manuals build an exit with no suffix, so such a one `may_be_bare`.
pub fn find(name: &str, dir: &Path, may_be_bare: bool) -> Result<Option<PathBuf>, LoadError> {
    let paths =
        FILE_NAMES.iter().map(|(prefix, suffix)| dir.join(format!("{prefix}{name}{suffix}")));
    let paths = paths.chain(Some(dir.join(name)).filter(|bare| may_be_bare && bare.is_file()));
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

/// Of the files with no suffix that say that they are exits for IBM MQ.
pub fn bare_names(dir: &Path) -> std::io::Result<Vec<String>> {
    let names = dir.read_dir()?.flatten().filter_map(|file| file.file_name().into_string().ok());
    let is_ibms = |name: &String| {
        let bytes = super::image::read(&dir.join(name)).unwrap_or_default();
        functions(&bytes).iter().any(|function| function == IBM_MARK)
    };
    Ok(names.filter(|name| xmitq_core::config::is_exit_name(name)).filter(is_ibms).collect())
}

/// What a library exports, but for what compilers add.
pub fn functions(bytes: &[u8]) -> Vec<String> {
    let Ok(file) = object::File::parse(bytes) else { return Vec::new() };
    let prefix = if file.format() == object::BinaryFormat::MachO { "_" } else { "" };
    let names = file.exports().into_iter().flatten().flatten();
    let names = names.filter_map(|it| {
        Some(str::from_utf8(it.name().name()?).ok()?.strip_prefix(prefix)?.to_owned())
    });
    let mut names: Vec<_> = names.filter(|name| !name.starts_with('_')).collect();
    names.sort();
    names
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
    if file.format() != xmitq_platform::library::FORMAT {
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
