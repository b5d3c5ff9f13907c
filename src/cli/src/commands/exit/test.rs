//! `xmitq exit test` finds the exit to try, and tries it as each of its kinds.

use super::configured::Configured;
use super::loopback::{self, ChannelEnd, Definition, TestedExit};
use super::test_args::{ExitKind, TestArgs};
use super::trial::Trial;
use crate::agent_args::AgentArgs;
use crate::failure::{ExitStatus, Outcome, cannot};
use crate::terminal::{print_line, value_name};
use toml::Value;
use xmitq_core::config::{
    ConfigError, DEFAULT_MAX_MESSAGE_SIZE, ExitDef, ExitPaths, Isolation, is_exit_name,
};
use xmitq_core::message::Name;
use xmitq_exit_host::{ExitQuery, Language, Module, can_confine, is_reserved_name};
use xmitq_platform::library::SUFFIX;

pub fn run(agent: &AgentArgs, args: &TestArgs) -> Outcome {
    let (name, place) = locate(agent, args)?;
    let tested = with_agents_entry(args, agent, name.clone(), place);
    let module = load(args, &tested)?;
    let kinds = args.kinds(&name, module.hooks())?;
    let checks_host = args.checks_host(&name, &module)?;
    let samples = args.samples()?;
    if name == "audit"
        && [&args.sender, &args.receiver].map(|own| args.settings(own).count()).contains(&0)
    {
        let why = "exit audit would append to audit.jsonl, which an agent may be using; choose \
                   another file with `--set file=FILE`";
        return Err(ExitStatus::Usage.because(why));
    }
    // A sandbox's default memory follows this limit, and must be what a default channel gives.
    let is_confined = module.rights().is_some_and(|rights| rights.is_confined());
    let is_small = samples.iter().all(|sample| sample.size() <= DEFAULT_MAX_MESSAGE_SIZE);
    let limit = if is_confined && is_small { "" } else { "max_message_size = '100MiB'\n" };
    for &kind in &kinds {
        let end = |own_name: &Name, partner: &Name, sends| {
            let keys = limit.to_owned() + &args.config_line(&name, kind, sends, module.hooks());
            let certificate = args.certificate_of(partner)?;
            let kind = value_name(kind);
            let end = if sends { "sending" } else { "receiving" };
            let hint = format!(
                "this happened while testing the exit as a {kind} exit at the {end} end; use \
                 `--kind` to test only one kind, or `--sender` and `--receiver` to give each end \
                 its own settings"
            );
            Definition::new(own_name, partner, sends, &tested, &keys)
                .and_then(|definition| ChannelEnd::new(own_name, definition, &certificate))
                .map_err(|failure| failure.with_note(hint))
        };
        let mut sender = end(&args.from, &args.to, true)?;
        let mut receiver = end(&args.to, &args.from, false)?;
        let exits = [sender.plan.status(), receiver.plan.status()].concat();
        if let Some(exit) = exits.first() {
            print_line(exit)?;
        }
        if checks_host {
            let end = if kind == ExitKind::Retry { &receiver } else { &sender };
            for what in end.check_host()? {
                print_line(format_args!("  the host {what}"))?;
            }
        }
        let tokens = loopback::connect(&mut sender, &mut receiver)?;
        let mut trial = Trial { sender, receiver, one_way: args.one_way };
        match kind {
            ExitKind::Security => trial.security(tokens),
            ExitKind::Segment => samples.iter().try_for_each(|sample| trial.segments(sample)),
            ExitKind::Message => samples.iter().try_for_each(|sample| trial.message(sample)),
            ExitKind::Retry => trial.retry(&samples[0]),
        }?;
        trial.sender.end()?;
        trial.receiver.end()?;
    }
    print_line("passed")
}

/// Returns the exit's name, and where to look for it.
fn locate(agent: &AgentArgs, args: &TestArgs) -> Outcome<(String, ExitPaths)> {
    let exit = &args.exit;
    let file = exit.file_name().unwrap_or_default().to_string_lossy();
    if exit.as_os_str() == &*file && exit.extension().is_none() {
        let dir = agent.exits_dir()?.unwrap_or(".".into());
        return Ok((file.into(), ExitPaths::for_folder(&dir)));
    }
    let is_program = Language::of(exit).is_some() || !args.host.is_empty();
    let program = exit.file_stem().and_then(|stem| stem.to_str()).filter(|_| is_program);
    let bare = Some(&*file).filter(|_| args.function.is_some());
    let library = xmitq_exit_host::name_of(&file).or(bare);
    let Some(name) = library.or(program).filter(|name| is_exit_name(name)) else {
        return Err(ExitStatus::Usage.because(format_args!(
            "{} is not a valid file name for an exit; build or copy it as NAME{SUFFIX}, NAME.py, \
             NAME.mjs or NAME.jar, where NAME contains only letters, digits, _ and -; for another \
             language, give its host with `--host`",
            exit.display()
        )));
    };
    exit.metadata().map_err(cannot(format_args!("read {}", exit.display())))?;
    let dir = exit.parent().filter(|dir| !dir.as_os_str().is_empty());
    // A library of the same name must not be tested in a program's place.
    let only_file = library.is_none().then(|| exit.clone());
    Ok((name.into(), ExitPaths { only_file, ..ExitPaths::for_folder(dir.unwrap_or(".".as_ref())) }))
}

/// An installed exit runs with the `host` and the sandbox that a channel gives it, unless the
/// options say how to run it.
fn with_agents_entry(
    args: &TestArgs,
    agent: &AgentArgs,
    name: String,
    place: ExitPaths,
) -> TestedExit {
    let (paths, uses) = match Configured::for_folder(agent, &place.dir) {
        Configured::Known { paths, uses } => (paths, uses),
        other => {
            let may_be_confined = matches!(other, Configured::Unknown) && can_confine();
            let must_confine = may_be_confined && !is_reserved_name(&name);
            return TestedExit { name, paths: place, entry: None, must_confine };
        }
    };
    let has_options = args.isolate.is_some() || args.no_isolate || !args.host.is_empty();
    let says_how_to_run = |def: &ExitDef| {
        def.name == name
            && (!def.host.is_empty() || matches!(def.isolate, Some(Isolation::Sandbox(_))))
    };
    let entry = uses.into_iter().find(says_how_to_run).filter(|_| !has_options);
    let ExitPaths { dir, only_file, .. } = place;
    let paths = ExitPaths { dir, only_file, ..ExitPaths::clone(&paths) };
    TestedExit { name, paths, entry, must_confine: false }
}

/// Loads the exit as the test will run it, in order to learn its kinds.
fn load(args: &TestArgs, tested: &TestedExit) -> Outcome<Module> {
    let name = &tested.name;
    let keys = format!("security_exit = {}", Value::Table(args.agents_keys(name)));
    let Definition { def, paths } = Definition::new(&args.from, &args.to, true, tested, &keys)?;
    let exit = def.exits.security.as_ref().expect("the keys name it");
    Module::load(&ExitQuery::for_def(exit, &paths))
        .map_err(|error| ConfigError::new(format!("exit {name} {error}"), error.remedy()).into())
}
