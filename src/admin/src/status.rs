//! Gathering the status of the whole agent.

use xmitq_core::wire::files::FilesStatus;
use xmitq_core::wire::status::Status;
use xmitq_manager::Summary;
use xmitq_runtime::Agent;
use xmitq_runtime::descriptors::{self, Claimant};
use xmitq_runtime::store::AgentRole;

/// The queue manager reports the queues, and each service then adds its own rows. If the store is
/// closed or hangs, the status says so, and still shows the rest.
pub async fn status(agent: &Agent) -> Status {
    let summary = agent.store.summary().await;
    let snapshot = agent.snapshot();
    let config = &snapshot.config;
    let store_open = summary.is_ok();
    let standby = match &*agent.store.watch_role().borrow() {
        AgentRole::Standby(why) if !store_open && agent.store.outage().is_none() => {
            Some(why.clone())
        }
        _ => None,
    };
    let mut warnings = match &summary {
        Ok(summary) => summary.warnings.clone(),
        Err(_) if standby.is_some() => Vec::new(),
        Err(why) => {
            vec![format!("cannot show the queues or the messages in doubt: {}", why.detail)]
        }
    };
    warnings.extend(snapshot.certificate_warnings());
    warnings.extend(agent.client_memory().warning());
    warnings.extend(descriptors::shortage(Claimant::Client));

    let summary = summary.unwrap_or_default();
    let mut status = Status {
        name: agent.name.to_string(),
        store: if config.store.postgres.is_some() { "postgres" } else { "embedded" }.into(),
        store_open,
        standby,
        disk_free: summary.disk_free,
        dead_letter_queue: config.queues.set_aside_queue.to_string(),
        queues: Vec::new(),
        channels: Vec::new(),
        subscriptions: Vec::new(),
        listeners: Vec::new(),
        cluster: None,
        stranded: Vec::new(),
        files: FilesStatus::default(),
        warnings,
    };
    for service in agent.services() {
        service.report(agent, &summary, &mut status);
    }
    let Summary { queues, subscriptions, cluster, stranded, .. } = summary;
    Status { queues, subscriptions, cluster, stranded, ..status }
}
