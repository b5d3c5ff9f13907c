//! `xmitq run` runs the agent in the foreground.

use crate::agent_args::AgentArgs;
use crate::failure::Outcome;
use std::sync::Arc;
use tracing::Level;
use xmitq_core::config::Config;
use xmitq_runtime::channels::{ChannelPort, ChannelService};
use xmitq_runtime::{Service, log};

/// Lists everything that an agent runs. Services are started, reloaded and reported in this order,
/// so the channels exist before any port accepts a connection for them.
fn services() -> Vec<Arc<dyn Service>> {
    let mut services: Vec<Arc<dyn Service>> = vec![
        Arc::new(ChannelService),
        Arc::new(ChannelPort::new(xmitq_native::RemoteClients)),
        xmitq_amqp::service(),
    ];
    services.extend(xmitq_http::services());
    services.push(Arc::new(xmitq_native::LocalSocket));
    services.push(Arc::new(xmitq_broker::BrokerService));
    services.push(Arc::new(xmitq_files::FileService::default()));
    services
}

#[derive(clap::Args)]
pub struct LogArgs {
    /// The format of the log, which is written to standard error
    #[arg(
        long,
        value_enum,
        ignore_case = true,
        env = "XMITQ_LOG_FORMAT",
        default_value = "text",
        value_name = "FORMAT"
    )]
    log_format: LogFormat,
    /// The lowest level to log; debug also logs each handshake and commit
    #[arg(
        long,
        value_enum,
        ignore_case = true,
        env = "XMITQ_LOG_LEVEL",
        default_value = "info",
        value_name = "LEVEL"
    )]
    log_level: LogLevel,
}

#[derive(clap::ValueEnum, Clone, Copy, PartialEq)]
enum LogFormat {
    Text,
    Json,
}

#[derive(clap::ValueEnum, Clone, Copy)]
enum LogLevel {
    Error,
    Warn,
    Info,
    Debug,
}

pub fn run(args: &AgentArgs, log_args: &LogArgs) -> Outcome {
    let format = match log_args.log_format {
        LogFormat::Text => log::Format::Text,
        LogFormat::Json => log::Format::Json,
    };
    let level = match log_args.log_level {
        LogLevel::Error => Level::ERROR,
        LogLevel::Warn => Level::WARN,
        LogLevel::Info => Level::INFO,
        LogLevel::Debug => Level::DEBUG,
    };
    log::start(format, level);
    // A collector of JSON logs must also learn why the agent did not start.
    serve(args)
        .map_err(|failure| if format == log::Format::Json { failure.logged() } else { failure })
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
    xmitq_runtime::run(config, services())?;
    tracing::info!("{name} has stopped");
    Ok(())
}
