//! `run`, `check`, `reload` and `backup`.

use super::failure::{Code, cannot, garbled};
use super::terminal::{note, say};
use super::{Agent, Failure, Outcome};
use std::path::Path;
use xmitq_agent as agent;
use xmitq_agent::log::Format;
use xmitq_core::config::{Config, Location, Remote};
use xmitq_core::message::text::{count, joined};
use xmitq_core::wire::admin::{AdminRequest, AdminResponse};

/// A collector of JSON must also learn why the agent did not start.
pub fn run(which: &Agent, format: Format) -> Outcome {
    agent::log::start(format);
    serve(which).map_err(|failure| if format == Format::Json { failure.logged() } else { failure })
}

fn serve(which: &Agent) -> Outcome {
    let config = Config::load(&which.config)?;
    // An agent with a dead task would go on reporting that all is well. One that has
    // ended is restarted, and recovers as from any crash.
    std::panic::set_hook(Box::new(|panic| {
        tracing::error!("internal error: {panic}");
        std::process::abort()
    }));
    let name = config.name.clone();
    agent::run(&which.config, config)?;
    tracing::info!("{name} has stopped");
    Ok(())
}

pub fn check(which: &Agent) -> Outcome {
    if let Location::Remote(remote) = Location::load(&which.config, which.connect.as_ref())? {
        return check_client(which, &remote);
    }
    let config = Config::load(&which.config)?;
    agent::log::start(Format::Text);
    let findings = agent::check(&config);
    findings.exits.iter().try_for_each(say)?;
    findings.warnings.iter().for_each(|warning| note(format_args!("warning: {warning}")));
    if !findings.errors.is_empty() {
        return Err(Failure::from_errors(&findings.errors));
    }
    let (queues, channels) = (
        count(config.queues.by_name.len(), "queue"),
        count(config.channels.one_of_each().len(), "channel"),
    );
    say(format_args!(
        "{} is valid: agent {}, {queues}, {channels}",
        which.config.display(),
        config.name
    ))
}

/// It calls nobody.
fn check_client(which: &Agent, remote: &Remote) -> Outcome {
    let runtime =
        tokio::runtime::Builder::new_current_thread().build().map_err(cannot("make a runtime"))?;
    let ((_, kit), def) = (runtime.block_on(xmitq_client::connect::prepare(remote))?, &remote.def);
    let mut errors = kit.plan.rehearse(&xmitq_core::message::Name::client(), def);
    let own = remote.tls.iter().filter_map(|tls| tls.own.as_ref());
    errors.extend(
        own.filter_map(|[_, key]| xmitq_exit_host::key_exposure(key))
            .chain(kit.plan.exposed_keys()),
    );
    match &errors[..] {
        [] => kit.plan.status().iter().try_for_each(say)?,
        errors => return Err(Failure::from_errors(errors)),
    }
    xmitq_exit_host::warnings(def)
        .iter()
        .for_each(|warning| note(format_args!("warning: {warning}")));
    let (file, at) = (which.config.display(), joined(&def.connect, " or "));
    say(format_args!("{file} is valid: a client of {} on {}, at {at}", def.name, def.partner))
}

pub fn reload(which: &Agent, dry_run: bool) -> Outcome {
    const KEPT: &str = "nothing has changed: a running agent keeps the definitions, keys and libraries that it had";
    // A file too broken to say where the agent is fails here, and not in the agent.
    which.locate().map_err(|failure| failure.and(KEPT))?;
    let moved = "if the agent does run and you have changed `data_dir`, write that as it was";
    let client = which.connect("xmitq reload").map_err(|failure| failure.and(moved))?;
    let AdminResponse::Reloaded(reloaded) = client.order(AdminRequest::Reload { dry_run })? else {
        return Err(garbled());
    };
    reloaded.warnings.iter().for_each(|warning| note(format_args!("warning: {warning}")));
    if !reloaded.errors.is_empty() {
        return Err(Failure::from_reports(&reloaded.errors).and(KEPT));
    }
    reloaded.changes.iter().try_for_each(say)?;
    note(match (reloaded.changes.is_empty(), dry_run) {
        (true, _) => "nothing differs from what the agent runs with",
        (false, true) => "a reload would make these changes; none has been made",
        (false, false) => "reloaded; `xmitq status` shows the channels as they reconnect",
    });
    Ok(())
}

pub fn backup(which: &Agent, dir: &Path) -> Outcome {
    if dir.is_relative() && matches!(which.locate()?, Location::Remote(_)) {
        return Err(
            Code::Usage.because("the folder is on the agent's host, so give its whole path there")
        );
    }
    let absolute =
        std::path::absolute(dir).map_err(cannot(format_args!("use {}", dir.display())))?;
    which.order(AdminRequest::Backup(absolute.into()))?;
    note(format_args!(
        "wrote {}; to restore it, stop the agent and put a copy in place of its data_dir",
        dir.display()
    ));
    Ok(())
}
