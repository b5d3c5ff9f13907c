//! The `flow` frames, which carry session windows and link credit in both directions.

use crate::connection::Connection;
use crate::delivery::LinkId;
use crate::error::{Result, amqp_error};
use crate::link::{Endpoint, unattached_handle_error};
use crate::session::remaining_allowance;
use fe2o3_amqp_types::definitions::AmqpError;
use fe2o3_amqp_types::performatives::{Flow, Performative};

impl Connection {
    pub(crate) fn handle_flow(&mut self, channel: u16, flow: &Flow) -> Result {
        let session = self.sessions.require(channel)?;
        session.remote_incoming_window = remaining_allowance(
            flow.incoming_window,
            flow.next_incoming_id,
            session.next_outgoing_id,
        );
        let Some(handle) = &flow.handle else {
            if flow.echo {
                self.writer.send(channel, Performative::Flow(session.to_flow()));
            }
            return Ok(());
        };
        let id = LinkId { channel, handle: handle.0 };
        let link = self.links.get_mut(&id).ok_or_else(|| unattached_handle_error(id))?;
        match &mut link.endpoint {
            Endpoint::Sender(_) if has_transaction_id(flow) => {
                let why = "transactional acquisition (`txn-id` in a `flow` frame) is not \
                           supported; remove `txn-id` from the frame, and use the transaction only \
                           to settle (acknowledge) the messages";
                self.fail_link(id, amqp_error(AmqpError::NotImplemented, why));
            }
            Endpoint::Sender(sender) => {
                sender.apply_flow(flow);
                self.schedule.wake(id);
            }
            Endpoint::Receiver(_) => {}
            Endpoint::Detached => return Ok(()),
        }
        if flow.echo {
            self.send_link_flow(id);
        }
        Ok(())
    }

    /// Sends the state of a link and of its session. For a link that has just been detached, it
    /// sends only the state of the session.
    pub(crate) fn send_link_flow(&mut self, id: LinkId) {
        let Some(session) = self.sessions.get_mut(id.channel) else { return };
        let flow = match self.links.get(&id).map(|link| &link.endpoint) {
            Some(Endpoint::Receiver(receiver)) => Flow {
                handle: Some(id.handle.into()),
                delivery_count: Some(receiver.delivery_count),
                link_credit: Some(receiver.credit),
                ..session.to_flow()
            },
            Some(Endpoint::Sender(sender)) => sender.to_flow(id.handle, session),
            Some(Endpoint::Detached) | None => session.to_flow(),
        };
        self.writer.send(id.channel, Performative::Flow(flow));
    }
}

fn has_transaction_id(flow: &Flow) -> bool {
    let Some(properties) = &flow.properties else { return false };
    properties.keys().any(|key| key.as_str() == "txn-id")
}
