//! Reads a program, and starts helpers from what was read, whatever happens to the file later.

use super::exception::Origin;
use super::interpreter::Interpreter;
use super::language::{Language, is_overridden};
use super::protocol::{self, DescribeReply, Request};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock, PoisonError, Weak};
use xmitq_core::config::{Isolation, is_agents_exit_key};
use xmitq_core::message::text::clipped;
use xmitq_core::wire::Chunks;
use xmitq_exit_base::helper::{self, Helper, HelperFailure, HelperFolder, Launch, Timeouts};
use xmitq_exit_base::sandbox::Rights;
use xmitq_exit_base::{Description, ExitQuery, Hook, LoadError, MAX_SETTINGS, read_exit_file};

/// The programs that are in use or being loaded. Hundreds of channels may name one program at the
/// same moment, and only the first starts it in order to learn its description.
static PROGRAMS: Mutex<Vec<(Identity, Weak<Slot>)>> = Mutex::new(Vec::new());

/// A program, or why it did not load. Nobody keeps a failure, so the next attempt starts afresh.
type Slot = OnceLock<Result<Program, LoadError>>;

/// All that could change whether a program loads, and how it describes itself.
#[derive(PartialEq)]
struct Identity {
    path: PathBuf,
    hash: String,
    directory: PathBuf,
    host: Vec<String>,
    isolate: Option<Isolation>,
}

/// A program that is known to load.
struct Program {
    description: Description,
    code: Arc<Code>,
}

struct Code {
    bytes: Vec<u8>,
    interpreter: Mutex<Arc<Interpreter>>,
}

/// Starts the helpers of one program.
#[derive(Clone)]
pub struct Launcher {
    pub path: PathBuf,
    pub rights: Rights,
    query: ExitQuery,
    language: Option<Language>,
    /// The folder in which the program finds the packages that it imports.
    packages: Option<PathBuf>,
    code: Arc<Code>,
}

/// A helper that has loaded its program.
pub struct Started {
    pub helper: Helper,
    pub description: Description,
    pub origin: Origin,
    pub scratch: PathBuf,
}

/// A program as one entry of a configuration runs it.
pub struct LoadedProgram {
    pub launcher: Launcher,
    /// The SHA-256 of its file, in hex.
    pub hash: String,
    pub description: Description,
    /// This keeps the program among those in use.
    _slot: Arc<Slot>,
}

pub fn load(query: &ExitQuery, path: PathBuf) -> Result<LoadedProgram, LoadError> {
    check_programs_can_run()?;
    let rights = Rights::for_program(query.isolate.as_ref(), &query.paths)?;
    let (bytes, hash) = read_exit_file(&path)?;
    let slot = slot_for(Identity {
        path: path.clone(),
        hash: hash.clone(),
        directory: query.directory.clone(),
        host: query.host.clone(),
        isolate: query.isolate.clone(),
    });
    let program = slot.get_or_init(|| {
        let interpreter = Interpreter::find(query, Language::of(&path))?;
        let code = Arc::new(Code { bytes, interpreter: Mutex::new(interpreter.into()) });
        let started = Launcher::new(query, path.clone(), rights.clone(), &code).start()?;
        Ok(Program { description: started.description, code })
    });
    let Program { description, code } = program.as_ref().map_err(LoadError::clone)?;
    let launcher = Launcher::new(query, path, rights, code);
    Ok(LoadedProgram { launcher, hash, description: description.clone(), _slot: slot })
}

fn slot_for(identity: Identity) -> Arc<Slot> {
    let mut programs = PROGRAMS.lock().unwrap_or_else(PoisonError::into_inner);
    programs.retain(|(_, slot)| slot.strong_count() > 0);
    let known = programs.iter().find(|(known, _)| *known == identity);
    known.and_then(|(_, slot)| slot.upgrade()).unwrap_or_else(|| {
        let slot = Arc::default();
        programs.push((identity, Arc::downgrade(&slot)));
        slot
    })
}

fn check_programs_can_run() -> Result<(), LoadError> {
    if !xmitq_platform::supervisor::IS_SUPPORTED {
        return Err(LoadError::Other {
            problem: "is a program, and programs cannot be exits on this operating system".into(),
            remedy: "run the agent on Linux, or write the exit in C or Rust".into(),
        });
    }
    if helper::is_available() { Ok(()) } else { Err(LoadError::NoHelpersHere) }
}

impl Launcher {
    fn new(query: &ExitQuery, path: PathBuf, rights: Rights, code: &Arc<Code>) -> Self {
        let language = Language::of(&path);
        let packages = language.and_then(|language| language.packages(&path));
        let rights = rights.with_runtime(packages.clone());
        Self { path, rights, query: query.clone(), language, packages, code: code.clone() }
    }

    /// Starts a helper, and has it load the program.
    pub fn start(&self) -> Result<Started, LoadError> {
        let interpreter = self.interpreter()?;
        let rights = self.rights_with_interpreter();
        let folder = HelperFolder::create()?;
        // The copy has a folder to itself, so that an exit named `json` hides no module.
        let name = Path::new("exit").join(self.path.file_name().unwrap_or_default());
        let copy = folder.add_code(name, &self.code.bytes)?;
        let (counter, scratch) = (folder.counter(), folder.scratch());
        let launch = self.launch(&interpreter, &rights, &folder, &copy)?;
        let mut helper = Helper::supervised(&self.query.name, folder, launch, self.query.timeout)?;

        let request =
            Request::Describe { protocols: [protocol::VERSION], file: &copy, counter: &counter };
        let timeouts = Timeouts::capped(self.query.timeout, None);
        let reply = helper.request::<DescribeReply>(&request, Chunks::default(), 0, timeouts);
        let reply = reply.map_err(|failure| self.death_error(failure, &interpreter))?.value;
        let origin = Origin::new(&copy, &self.path, self.language, &self.rights);
        if let Some(exception) = &reply.error {
            return Err(origin.load_error(exception, &helper));
        }
        Ok(Started { helper, description: describe(reply)?, origin, scratch })
    }

    /// Returns the rights that the next helper would have, unless the interpreter moves first.
    pub fn rights_with_interpreter(&self) -> Rights {
        let known = self.code.interpreter.lock().unwrap_or_else(PoisonError::into_inner);
        self.rights.clone().with_runtime(known.files.clone())
    }

    fn interpreter(&self) -> Result<Arc<Interpreter>, LoadError> {
        let mut known = self.code.interpreter.lock().unwrap_or_else(PoisonError::into_inner);
        if known.has_moved() {
            *known = Interpreter::find(&self.query, self.language)?.into();
        }
        Ok(known.clone())
    }

    fn launch<'a>(
        &'a self,
        interpreter: &Interpreter,
        rights: &'a Rights,
        folder: &HelperFolder,
        copy: &Path,
    ) -> Result<Launch<'a>, LoadError> {
        let mut arguments: Vec<_> = interpreter.arguments.iter().map(Into::into).collect();
        if let Some(language) = self.language {
            let usual = language.install(folder, self.rights.memory())?;
            let is_needed = |option: &OsString| !is_overridden(option, &interpreter.arguments);
            arguments.extend(usual.into_iter().filter(is_needed));
        }
        arguments.push(copy.into());
        if let Some(packages) = &self.packages {
            folder.link_to_packages(packages)?;
        }
        Ok(Launch {
            program: interpreter.executable.clone(),
            arguments,
            directory: &self.query.directory,
            unused_memory: self.language.map_or(0, Language::unused_memory),
            rights,
        })
    }

    /// Explains a helper that ended, hung or made no sense before it had described its program.
    fn death_error(&self, failure: HelperFailure, interpreter: &Interpreter) -> LoadError {
        let mut problem = format!("{} while it was being loaded", failure.problem);
        if failure.is_out_of_memory {
            let remedy = "raise the limit, as in `isolate = { memory = \"1GiB\" }`".into();
            return LoadError::Other { problem, remedy };
        }
        // The helper has been given no settings yet, so it cannot have printed a secret of theirs.
        if !failure.printed.is_empty() {
            problem += &clipped(&format!(", and printed: {}", failure.printed.join(" / ")));
        }
        let interpreter = interpreter.executable.display();
        let path = self.path.display();
        let code = format!("check the code that runs when {path} is loaded");
        let remedy = match self.language {
            Some(Language::Java) => format!(
                "{code}; check that the jar is complete, that its manifest has `Main-Class: \
                 xmitq.exit.Host`, and that {interpreter} is {}",
                Language::Java.requirement()
            ),
            Some(language) => {
                format!("{code}, and that {interpreter} is {}", language.requirement())
            }
            None => format!(
                "{code}, and that `host` speaks xmitq's exit protocol, which has it write its \
                 replies to standard input"
            ),
        };
        LoadError::Other { problem, remedy }
    }
}

/// Checks what a program says about itself.
pub fn describe(reply: DescribeReply) -> Result<Description, LoadError> {
    let refuse =
        |problem: String, remedy: &str| Err(LoadError::Other { problem, remedy: remedy.into() });
    if reply.protocol != protocol::VERSION {
        let problem = format!(
            "uses version {} of the exit protocol, but this xmitq supports version {}",
            reply.protocol,
            protocol::VERSION
        );
        return refuse(problem, "use the SDK of this version of xmitq, or upgrade xmitq");
    }
    let offered = |hook: &_| reply.hooks.iter().any(|name| name == Hook::as_str(*hook));
    let hooks: Vec<_> = Hook::ALL.into_iter().filter(offered).collect();
    if hooks.is_empty() {
        let remedy = "define `on_message` in Python, export `onMessage` in JavaScript, or \
                      implement `MessageExit` in Java; the other kinds of exit are named alike";
        return refuse("has no hook that a channel could call".into(), remedy);
    }
    let settings = reply.settings.iter().take(MAX_SETTINGS);
    let settings: Vec<_> = settings.map(|key| clipped(key).to_lowercase()).collect();
    if let Some(key) = settings.iter().find(|key| is_agents_exit_key(key)) {
        let problem = format!("has a setting named `{key}`, but the agent reads that key itself");
        return refuse(problem, "give the exit's setting another name");
    }
    Ok(Description { version: reply.version.as_deref().map(clipped), settings, hooks })
}
