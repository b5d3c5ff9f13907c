//! The files of the operating system that every confined exit may read.

use std::path::{Path, PathBuf};

/// Software is installed in these parts of each prefix. Other parts, such as `/usr/local/etc`, may
/// hold other programs' data and keys.
const SOFTWARE: &[&str] = &["bin", "lib", "lib64", "libexec", "sbin", "share"];
const PREFIXES: &[&str] = &["/", "/usr", "/usr/local"];

/// Runtimes read these to choose how many threads to start and how much memory to use.
const ABOUT_THE_MACHINE: &[&str] = &[
    "/dev/random",
    "/dev/urandom",
    "/dev/zero",
    "/proc/cpuinfo",
    "/proc/meminfo",
    "/sys/devices/system/cpu",
    "/sys/fs/cgroup",
];

/// The public parts of `/etc`. The rest of that folder may hold other programs' passwords.
const IN_ETC: &[&str] = &[
    "ca-certificates",
    "crypto-policies",
    "gai.conf",
    "group",
    "host.conf",
    "hosts",
    "ld.so.cache",
    "localtime",
    "mime.types",
    "nsswitch.conf",
    "os-release",
    "passwd",
    "pki/ca-trust",
    "pki/tls/certs",
    "pki/tls/openssl.cnf",
    "protocols",
    "resolv.conf",
    "services",
    "ssl/cert.pem",
    "ssl/certs",
    "ssl/openssl.cnf",
    "timezone",
];

/// Distributions move parts of these interpreters to folders such as `/etc/java-17-openjdk`.
const PREFIXES_IN_ETC: &[&str] = &["java", "python"];

pub fn readable() -> Vec<PathBuf> {
    let etc = Path::new("/etc");
    let mut paths: Vec<_> = ABOUT_THE_MACHINE.iter().map(PathBuf::from).collect();
    for prefix in PREFIXES {
        paths.extend(SOFTWARE.iter().map(|part| Path::new(prefix).join(part)));
    }
    paths.extend(IN_ETC.iter().map(|name| etc.join(name)));
    for entry in etc.read_dir().into_iter().flatten().flatten() {
        let name = entry.file_name();
        if PREFIXES_IN_ETC.iter().any(|prefix| name.to_string_lossy().starts_with(prefix)) {
            paths.push(entry.path());
        }
    }
    paths
}

/// Returns a path without links. Unlike `canonicalize`, it also works for a path that does not
/// exist yet, such as the store before the agent's first start.
pub fn resolve(path: &Path) -> Option<PathBuf> {
    let path = std::path::absolute(path).ok()?;
    path.ancestors().find_map(|ancestor| {
        Some(ancestor.canonicalize().ok()?.join(path.strip_prefix(ancestor).ok()?))
    })
}

/// Adds `path` to `readable`, without the private paths below it. Landlock cannot make an exception
/// to a rule, so a folder that holds a private path is replaced by its other entries.
pub fn add_without_private(path: PathBuf, private: &[PathBuf], readable: &mut Vec<PathBuf>) {
    if !private.iter().any(|private| private.starts_with(&path)) {
        readable.push(path);
    } else if !private.contains(&path) {
        for entry in path.read_dir().into_iter().flatten().flatten() {
            // A rule for a link would apply to the link's target, which may be private.
            if entry.file_type().is_ok_and(|kind| !kind.is_symlink()) {
                add_without_private(entry.path(), private, readable);
            }
        }
    }
}
