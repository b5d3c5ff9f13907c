//! Everything that differs between the languages that have an SDK.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use xmitq_exit_base::LoadError;
use xmitq_exit_base::helper::HelperFolder;

macro_rules! sdk_files {
    ($($language:ident $to:literal from $from:literal,)+) => {
        &[$((Language::$language, $to, include_str!(concat!("../../../../exits/", $from)))),+]
    };
}

/// The SDKs that the agent supplies, each file with the path at which an exit finds it. The SDK
/// for Java is not here, because it is compiled into the exit's jar.
pub const SDK_FILES: &[(Language, &str, &str)] = sdk_files! {
    Python "xmitq_exit/__init__.py" from "python/xmitq_exit/__init__.py",
    Python "xmitq_exit/_answers.py" from "python/xmitq_exit/_answers.py",
    Python "xmitq_exit/_connection.py" from "python/xmitq_exit/_connection.py",
    Python "xmitq_exit/_context.py" from "python/xmitq_exit/_context.py",
    Python "xmitq_exit/_host.py" from "python/xmitq_exit/_host.py",
    Python "xmitq_exit/_message.py" from "python/xmitq_exit/_message.py",
    Python "xmitq_exit/_values.py" from "python/xmitq_exit/_values.py",
    Python "xmitq_exit/py.typed" from "python/xmitq_exit/py.typed",
    JavaScript "node_modules/xmitq-exit/package.json" from "javascript/package.json",
    JavaScript "node_modules/xmitq-exit/index.mjs" from "javascript/index.mjs",
    JavaScript "node_modules/xmitq-exit/answers.mjs" from "javascript/answers.mjs",
    JavaScript "node_modules/xmitq-exit/connection.mjs" from "javascript/connection.mjs",
    JavaScript "node_modules/xmitq-exit/context.mjs" from "javascript/context.mjs",
    JavaScript "node_modules/xmitq-exit/host.mjs" from "javascript/host.mjs",
    JavaScript "node_modules/xmitq-exit/message.mjs" from "javascript/message.mjs",
    JavaScript "node_modules/xmitq-exit/values.mjs" from "javascript/values.mjs",
};

/// Python puts the folder of this script on its path, which is how an exit finds the SDK.
const PYTHON_MAIN: &str = "from xmitq_exit._host import main\nmain()\n";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Language {
    Python,
    JavaScript,
    Java,
}

impl Language {
    pub const ALL: [Self; 3] = [Self::Python, Self::JavaScript, Self::Java];

    pub fn of(file: &Path) -> Option<Self> {
        let extension = file.extension()?;
        Self::ALL.into_iter().find(|language| extension == language.extension())
    }

    pub fn extension(self) -> &'static str {
        match self {
            Self::Python => "py",
            Self::JavaScript => "mjs",
            Self::Java => "jar",
        }
    }

    /// Returns the command that runs the language, unless `host` gives another.
    pub fn usual_command(self) -> &'static str {
        match self {
            Self::Python => "python3",
            Self::JavaScript => "node",
            Self::Java => "java",
        }
    }

    /// Returns what must be installed, for error messages.
    pub(super) fn requirement(self) -> &'static str {
        match self {
            Self::Python => "Python 3.9 or later",
            Self::JavaScript => "Node.js 18 or later",
            Self::Java => "Java 17 or later",
        }
    }

    pub(super) fn remedy_for_missing_import(self) -> &'static str {
        match self {
            Self::Python => {
                "install the package in a virtual environment, and name that environment's \
                 interpreter with `host = [\"venv/bin/python\"]`; an exit cannot import a file \
                 that lies beside it"
            }
            Self::JavaScript => {
                "check the name, or run `npm install --prefix . PACKAGE` in the exit's folder; a \
                 package that is a link needs its target in `read` of `isolate`"
            }
            Self::Java => "build the jar with all the classes that the exit needs",
        }
    }

    /// Returns the arguments that make the interpreter print where it is installed. They run no
    /// code from any package, because the interpreter is not confined for this.
    pub(super) fn probe_arguments(self) -> &'static [&'static str] {
        match self {
            Self::Python => &[
                "-I",
                "-S",
                "-c",
                "import sys; print('executable =', sys.executable); \
                 print('home =', sys.base_prefix)",
            ],
            Self::JavaScript => &["--print", "'executable = ' + process.execPath"],
            Self::Java => &["-XshowSettings:properties", "-version"],
        }
    }

    /// Returns how many bytes the interpreter maps and leaves unused.
    pub(super) fn unused_memory(self) -> usize {
        match self {
            Self::Python => 0,
            // Node.js 24 maps 512 MiB for the code that it may compile.
            Self::JavaScript => 640 << 20,
            Self::Java => 128 << 20,
        }
    }

    /// Returns the folder of packages that belongs to an exit's file, if it has one.
    pub(super) fn packages(self, exit: &Path) -> Option<PathBuf> {
        let folder = exit.with_file_name("node_modules").canonicalize().ok();
        folder.filter(|_| self == Self::JavaScript)
    }

    /// Writes the SDK to a helper's folder. Returns the interpreter's arguments that come before
    /// the exit's file. `memory` is the exit's limit, if it has one.
    pub(super) fn install(
        self,
        folder: &HelperFolder,
        memory: Option<usize>,
    ) -> Result<Vec<OsString>, LoadError> {
        for (_, path, text) in SDK_FILES.iter().filter(|(language, ..)| *language == self) {
            folder.add_code(path, text.as_bytes())?;
        }
        // A garbage collector that does not know the limit would let garbage exceed it. The rest of
        // the limit is for the runtime itself, and for buffers outside the heap.
        let heap_mebibytes = memory.map(|bytes| (bytes >> 20) * 3 / 4);
        let mut arguments = Vec::new();
        match self {
            Self::Python => {
                arguments.push("-B".into());
                arguments.push(folder.add_code("main.py", PYTHON_MAIN.as_bytes())?.into());
            }
            Self::JavaScript => {
                let heap = heap_mebibytes.map(|size| format!("--max-old-space-size={size}"));
                arguments.extend(heap.map(OsString::from));
                arguments.push(folder.code("node_modules/xmitq-exit/host.mjs").into());
            }
            Self::Java => {
                let scratch = folder.scratch();
                let scratch = scratch.display();
                let mut options = vec![
                    // Each connection has its own virtual machine, so each is kept small.
                    "-XX:+UseSerialGC".to_owned(),
                    "-Xms8m".into(),
                    "-XX:-UsePerfData".into(),
                    format!("-XX:ErrorFile={scratch}/crash.log"),
                    format!("-Djava.io.tmpdir={scratch}"),
                ];
                options.extend(heap_mebibytes.map(|size| format!("-Xmx{size}m")));
                options.extend(memory.map(|_| format!("-Duser.home={scratch}")));
                options.push("-jar".into());
                arguments.extend(options.into_iter().map(OsString::from));
            }
        }
        Ok(arguments)
    }
}

/// Returns whether the arguments in `host` set the same thing as one of the usual options. The
/// usual option comes later, and would otherwise win or conflict.
pub(super) fn is_overridden(option: &OsStr, host_arguments: &[String]) -> bool {
    const PREFIXES: [&str; 6] = [
        "-Xms",
        "-Xmx",
        "-XX:ErrorFile=",
        "-Djava.io.tmpdir=",
        "-Duser.home=",
        "--max-old-space-size",
    ];
    fn subject(option: &str) -> Option<&'static str> {
        let chooses_collector = option.starts_with("-XX:+Use") && option.ends_with("GC");
        let prefix = PREFIXES.into_iter().find(|prefix| option.starts_with(prefix));
        prefix.or(chooses_collector.then_some("GC"))
    }
    let usual = option.to_str().and_then(subject);
    usual.is_some() && host_arguments.iter().any(|argument| subject(argument) == usual)
}
