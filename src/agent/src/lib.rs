//! Assembles an agent from its services.
use std::sync::Arc;
use xmitq_core::config::Config;
use xmitq_runtime::Service;
use xmitq_runtime::channels::{ChannelPort, ChannelService};
pub use xmitq_runtime::{AgentError, check::check, store::database};
pub fn run(_: &std::path::Path, config: Config) -> Result<(), AgentError> {
    let mut services: Vec<Arc<dyn Service>> = vec![
        Arc::new(ChannelService),
        Arc::new(ChannelPort::new(xmitq_native::RemoteClients)),
        xmitq_amqp::service(),
    ];
    services.extend(xmitq_http::services());
    services.push(Arc::new(xmitq_native::LocalSocket));
    services.push(Arc::new(xmitq_broker::BrokerService));
    xmitq_runtime::run(config, services)
}
#[derive(clap::ValueEnum, Clone, Copy, Debug, PartialEq)]
pub enum StoreKind {
    /// The store in data_dir
    Embedded,
    /// The database that `postgres` in [store] names
    Postgres,
}
pub fn relocate(
    config: &Config,
    to: StoreKind,
    progress: &mut dyn FnMut(u64),
) -> Result<(xmitq_core::message::StoreId, u64), AgentError> {
    use xmitq_runtime::store::StoreKind as K;
    xmitq_runtime::store::relocate(
        config,
        if to == StoreKind::Embedded { K::Embedded } else { K::Postgres },
        progress,
    )
}
pub mod log {
    #[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
    pub enum Format {
        Text,
        Json,
    }
    pub fn start(format: Format) {
        use xmitq_runtime::log::Format as F;
        xmitq_runtime::log::start(
            if format == Format::Text { F::Text } else { F::Json },
            tracing::Level::INFO,
        )
    }
}
