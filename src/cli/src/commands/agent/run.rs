//! `xmitq run` runs the agent in the foreground.

use crate::agent_args::AgentArgs;
use crate::failure::Outcome;
use xmitq_agent as agent;
use xmitq_agent::log::Format;
use xmitq_core::config::Config;

/// With JSON logs, a failure is logged too, so that a log collector learns why the agent did not
/// start.
pub fn run(args: &AgentArgs, format: Format) -> Outcome {
    agent::log::start(format);
    serve(args).map_err(|failure| if format == Format::Json { failure.logged() } else { failure })
}

fn serve(args: &AgentArgs) -> Outcome {
    let config = Config::load(&args.config)?;
    // An agent with a dead task would keep reporting itself healthy. An agent that aborts is
    // restarted, and recovers as from any crash.
    std::panic::set_hook(Box::new(|panic| {
        tracing::error!("internal error: {panic}");
        std::process::abort()
    }));
    let name = config.name.clone();
    agent::run(&args.config, config)?;
    tracing::info!("{name} has stopped");
    Ok(())
}
