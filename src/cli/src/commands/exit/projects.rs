//! The files of the project that `xmitq exit new` writes for each language.
//!
//! Everything that a project needs is embedded in this program, so it builds without a checkout or
//! a network.

use crate::files::HEADER;
use std::env::consts::{DLL_PREFIX, DLL_SUFFIX};
use xmitq_exit_host::{Language as ProgramLanguage, SDK_FILES};
use xmitq_platform::library::SUFFIX;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Language {
    C,
    Rust,
    Python,
    #[value(name = "javascript")]
    JavaScript,
    Java,
}

/// A path in a project, and the text of that file.
pub type ProjectFile = (&'static str, &'static str);

pub struct Project {
    pub files: Vec<ProjectFile>,
    /// The file or folder that documents the interface.
    pub interface: &'static str,
    /// The command that builds the exit, if it must be built.
    pub build: Option<&'static str>,
    /// The file that goes into an agent's folder of exits.
    pub exit_file: String,
}

/// Pairs each path in the project with the text of a file under `exits/`.
macro_rules! embedded {
    ($($to:literal from $from:literal,)+) => {
        &[$(($to, include_str!(concat!("../../../../../exits/", $from)))),+]
    };
}

const COMMON: &[ProjectFile] = embedded! { "README.md" from "starter/README.md", };

const C: &[ProjectFile] = embedded! {
    "EXIT_NAME.c" from "starter/exit.c",
    "Makefile" from "starter/Makefile",
    "examples/allowlist.c" from "examples/allowlist.c",
    "examples/checksum.c" from "examples/checksum.c",
    "examples/schedule.c" from "examples/schedule.c",
    "examples/stamp.c" from "examples/stamp.c",
};

const RUST: &[ProjectFile] = embedded! {
    "Cargo.toml" from "starter/project.toml",
    "src/lib.rs" from "starter/exit.rs",
    "examples/mask.rs" from "examples/mask.rs",
    "examples/pad.rs" from "examples/pad.rs",
    "examples/pin.rs" from "examples/pin.rs",
    "examples/triage.rs" from "examples/triage.rs",
    "xmitq-exit/Cargo.toml" from "sdk/Cargo.toml",
    "xmitq-exit/src/abi.rs" from "sdk/src/abi.rs",
    "xmitq-exit/src/context.rs" from "sdk/src/context.rs",
    "xmitq-exit/src/export.rs" from "sdk/src/export.rs",
    "xmitq-exit/src/lib.rs" from "sdk/src/lib.rs",
    "xmitq-exit/src/message.rs" from "sdk/src/message.rs",
};

const PYTHON: &[ProjectFile] = embedded! {
    "EXIT_NAME.py" from "starter/python/exit.py",
    "examples/mask_cards.py" from "examples/mask_cards.py",
};

const JAVASCRIPT: &[ProjectFile] = embedded! {
    "EXIT_NAME.mjs" from "starter/javascript/exit.mjs",
    "jsconfig.json" from "starter/javascript/jsconfig.json",
    "examples/validate.mjs" from "examples/validate.mjs",
};

const JAVA: &[ProjectFile] = embedded! {
    "Makefile" from "starter/java/Makefile",
    "src/Checker.java" from "starter/java/Checker.java",
    "examples/Directory.java" from "examples/Directory.java",
};

pub const JAVA_SDK: &[ProjectFile] = embedded! {
    "src/xmitq/exit/Answer.java" from "java/xmitq/exit/Answer.java",
    "src/xmitq/exit/Close.java" from "java/xmitq/exit/Close.java",
    "src/xmitq/exit/Connection.java" from "java/xmitq/exit/Connection.java",
    "src/xmitq/exit/Context.java" from "java/xmitq/exit/Context.java",
    "src/xmitq/exit/Decision.java" from "java/xmitq/exit/Decision.java",
    "src/xmitq/exit/Exit.java" from "java/xmitq/exit/Exit.java",
    "src/xmitq/exit/Header.java" from "java/xmitq/exit/Header.java",
    "src/xmitq/exit/Host.java" from "java/xmitq/exit/Host.java",
    "src/xmitq/exit/Json.java" from "java/xmitq/exit/Json.java",
    "src/xmitq/exit/Message.java" from "java/xmitq/exit/Message.java",
    "src/xmitq/exit/MessageExit.java" from "java/xmitq/exit/MessageExit.java",
    "src/xmitq/exit/Pause.java" from "java/xmitq/exit/Pause.java",
    "src/xmitq/exit/Refuse.java" from "java/xmitq/exit/Refuse.java",
    "src/xmitq/exit/Reject.java" from "java/xmitq/exit/Reject.java",
    "src/xmitq/exit/RetryExit.java" from "java/xmitq/exit/RetryExit.java",
    "src/xmitq/exit/SecurityExit.java" from "java/xmitq/exit/SecurityExit.java",
    "src/xmitq/exit/SegmentExit.java" from "java/xmitq/exit/SegmentExit.java",
    "src/xmitq/exit/Typed.java" from "java/xmitq/exit/Typed.java",
    "src/xmitq/exit/Values.java" from "java/xmitq/exit/Values.java",
    "src/xmitq/exit/package-info.java" from "java/xmitq/exit/package-info.java",
};

impl Project {
    /// Returns the project for an exit. Its files still have placeholders such as `EXIT_NAME`.
    pub fn new(language: Language, name: &str) -> Self {
        let header = vec![("xmitq_exit.h", HEADER)];
        let (own, sdk, interface, build, exit_file) = match language {
            Language::C => (C, header, "xmitq_exit.h", Some("make"), format!("./{name}{SUFFIX}")),
            Language::Rust => {
                let library = format!("target/release/{DLL_PREFIX}{name}{DLL_SUFFIX}");
                (RUST, header, "xmitq-exit/", Some("cargo build --release"), library)
            }
            Language::Python => {
                let sdk = copy_of_sdk(ProgramLanguage::Python);
                (PYTHON, sdk, "xmitq_exit/", None, format!("{name}.py"))
            }
            Language::JavaScript => {
                let sdk = copy_of_sdk(ProgramLanguage::JavaScript);
                (JAVASCRIPT, sdk, "xmitq-exit/", None, format!("{name}.mjs"))
            }
            Language::Java => {
                (JAVA, JAVA_SDK.into(), "src/xmitq/exit/", Some("make"), format!("{name}.jar"))
            }
        };
        Self { files: [COMMON, own, &sdk].concat(), interface, build, exit_file }
    }
}

/// Returns an SDK that the agent supplies by itself. The copy is for editors and type checkers.
fn copy_of_sdk(wanted: ProgramLanguage) -> Vec<ProjectFile> {
    let files = SDK_FILES.iter().filter(|(language, ..)| *language == wanted);
    files.map(|&(_, path, text)| (path.trim_start_matches("node_modules/"), text)).collect()
}
