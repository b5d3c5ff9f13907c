//! `xmitq check` validates an agent's or a client's configuration without starting anything.

use crate::agent_args::AgentArgs;
use crate::failure::{Failure, Outcome, cannot};
use crate::terminal::{print_line, print_note};
use xmitq_core::config::{Config, Location, Remote};
use xmitq_core::message::Name;
use xmitq_core::message::text::{count, joined};

pub fn run(args: &AgentArgs) -> Outcome {
    if let Location::Remote(remote) = Location::load(&args.config, args.connect.as_ref())? {
        return check_client(args, &remote);
    }
    let config = Config::load(&args.config)?;
    xmitq_runtime::log::start_default();
    let findings = xmitq_runtime::check::check(&config);
    findings.exits.iter().try_for_each(print_line)?;
    for warning in &findings.warnings {
        print_note(format_args!("warning: {warning}"));
    }
    if !findings.errors.is_empty() {
        return Err(Failure::from_errors(&findings.errors));
    }
    let queues = count(
        config.queues.by_name.keys().filter(|name| !name.is_file_receipts()).count(),
        "queue",
    );
    let channels = count(config.channels.one_per_name().len(), "channel");
    print_line(format_args!(
        "{} is valid: agent {}, {queues}, {channels}",
        args.config.display(),
        config.name
    ))
}

/// Checks a client's file and exits, without connecting to the agent.
fn check_client(args: &AgentArgs, remote: &Remote) -> Outcome {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .build()
        .map_err(cannot("start the async runtime"))?;
    let (_, loaded) = runtime.block_on(xmitq_client::connect::prepare(remote))?;
    let def = &remote.def;
    let mut errors = loaded.plan.dry_run(&Name::client(), def);
    let own = remote.tls.iter().filter_map(|tls| tls.own.as_ref());
    errors.extend(
        own.filter_map(|[_, key]| xmitq_exit_host::exposed_key_error(key))
            .chain(loaded.plan.exposed_keys()),
    );
    if !errors.is_empty() {
        return Err(Failure::from_errors(&errors));
    }
    loaded.plan.status().iter().try_for_each(print_line)?;
    for warning in xmitq_exit_host::warnings(def) {
        print_note(format_args!("warning: {warning}"));
    }
    let file = args.config.display();
    let at = joined(&def.connect, " or ");
    print_line(format_args!(
        "{file} is valid: a client of channel {} on agent {}, at {at}",
        def.name, def.partner
    ))
}
