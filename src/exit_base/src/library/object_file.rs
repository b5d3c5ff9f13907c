//! Examines the file of a library without running any of its code.

use object::{Architecture, BinaryFormat, Object, ObjectKind, ObjectSegment};
use std::io;
use std::path::Path;
use xmitq_core::message::text::size;

const MAX_FILE_SIZE: u64 = 1 << 30;
const DAMAGED: &str = "is truncated or damaged";

/// Reads an ordinary file of a size that a library may have.
pub fn read(path: &Path) -> io::Result<Vec<u8>> {
    let metadata = path.metadata()?;
    if !metadata.is_file() {
        return Err(io::Error::other("the path is not a regular file"));
    }
    if metadata.len() > MAX_FILE_SIZE {
        return Err(io::Error::other(format!("the file is larger than {}", size(MAX_FILE_SIZE))));
    }
    std::fs::read(path)
}

/// Returns the names that a library exports, sorted, without the names that compilers add.
pub fn exported_functions(bytes: &[u8]) -> Vec<String> {
    let Ok(file) = object::File::parse(bytes) else { return Vec::new() };
    let prefix = if file.format() == BinaryFormat::MachO { "_" } else { "" };
    let Ok(exports) = file.exports() else { return Vec::new() };
    let mut names = Vec::new();
    for export in exports.flatten() {
        if let Some(symbol) = export.name().name()
            && let Ok(symbol) = str::from_utf8(symbol)
            && let Some(name) = symbol.strip_prefix(prefix)
            && !name.starts_with('_')
        {
            names.push(name.to_owned());
        }
    }
    names.sort();
    names
}

/// Checks that the bytes are a whole library for this system. The error continues a sentence that
/// begins with the file's path.
///
/// The system's loader gives misleading errors for these faults. Worse, a file that is only half
/// copied would kill the process when a missing page is touched.
pub fn check(bytes: &[u8]) -> Result<(), String> {
    let file = object::File::parse(bytes).map_err(|_| match object::FileKind::parse(bytes) {
        Ok(_) => DAMAGED,
        Err(_) => "is not in a recognised library format",
    })?;
    if file.format() != xmitq_platform::library::FORMAT {
        return Err(format!("is built for another operating system ({:?})", file.format()));
    }
    if own_architecture().is_some_and(|own| own != file.architecture()) {
        return Err(format!("is built for another processor ({:?})", file.architecture()));
    }
    if file.kind() != ObjectKind::Dynamic {
        return Err("is an object file or an executable program".into());
    }
    if file.segments().any(|segment| segment.data().is_err()) {
        return Err(DAMAGED.into());
    }
    Ok(())
}

/// Returns the processor that this program is built for, if it is x86-64 or AArch64. On other
/// processors, the system's loader is left to notice a mismatch.
fn own_architecture() -> Option<Architecture> {
    match std::env::consts::ARCH {
        "x86_64" => Some(Architecture::X86_64),
        "aarch64" => Some(Architecture::Aarch64),
        _ => None,
    }
}
