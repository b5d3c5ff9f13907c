//! A blocking wrapper around the asynchronous client, since every MQI call blocks.

use crate::failure::{Outcome, failed, unexpected_reply};
use tokio::runtime::{Builder, Runtime};
use xmitq_client::link::ReplyWithDeliveries;
use xmitq_client::{Client, Settings};
use xmitq_core::wire::admin::{AdminRequest, AdminResponse};
use xmitq_core::wire::command::Command;
use xmitq_core::wire::inquiry::{Inquiry, InquiryResponse};
use xmitq_ibm_structures::*;

pub struct BlockingClient {
    pub client: Client,
    /// The runtime's thread sends heartbeats between calls. It is not shared between connections,
    /// so that the child of a fork can open a connection of its own.
    runtime: Runtime,
}

impl BlockingClient {
    pub fn connect(settings: &Settings) -> Outcome<Self> {
        let runtime = Builder::new_multi_thread()
            .worker_threads(1)
            .thread_name("xmitq")
            .on_thread_start(xmitq_platform::process::leave_signals_to_others)
            .enable_all()
            .build()
            .map_err(|why| {
                failed(
                    MQRC_RESOURCE_PROBLEM,
                    format!("cannot start the connection's thread: {why}"),
                )
            })?;
        let client = runtime.block_on(Client::connect(settings))?;
        Ok(Self { client, runtime })
    }

    pub fn wait<T>(&self, work: impl Future<Output = T>) -> T {
        self.runtime.block_on(work)
    }

    /// Sends the commands together, and waits for the reply.
    pub fn request(
        &self,
        commands: impl IntoIterator<Item = Command>,
    ) -> Outcome<ReplyWithDeliveries> {
        Ok(self.wait(self.client.link.ask(commands))?)
    }

    pub fn inquire(&self, inquiry: Inquiry) -> Outcome<InquiryResponse> {
        match self.wait(self.client.admin_request(AdminRequest::Inquire(inquiry)))? {
            AdminResponse::Inquiry(info) => Ok(*info),
            _ => Err(unexpected_reply()),
        }
    }

    /// Waits until the agent has handled everything sent so far, such as closing a consumer.
    pub fn catch_up(&self) -> Outcome {
        self.release(Vec::new(), false)
    }

    /// Returns leased messages to their queues. If they `were_seen`, that counts as a delivery.
    pub fn release(&self, leases: Vec<u64>, were_seen: bool) -> Outcome {
        self.request([Command::Release { leases, were_seen }])?;
        Ok(())
    }
}
