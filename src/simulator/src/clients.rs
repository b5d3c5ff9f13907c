//! The sessions of simulated programs and operators.
//!
//! A client has one request open at a time. Its [`Client`] value says what it does with the
//! response.

use crate::checker::Location;
use crate::cluster::MemberTask;
use crate::consumers::Source;
use crate::producers::Put;
use crate::response::{self, Response};
use crate::world::{ChannelId, Event, HostId, World};
use xmitq_core::message::Name;
use xmitq_manager::{Reply, Request, SessionId};

pub enum Client {
    Producer(Put),
    /// A consumer that is opening its reader.
    OpeningReader(Source),
    /// A consumer that is getting messages, or is committing the ones that it has `leased`. Each of
    /// those is a serial number with its location.
    Consumer {
        source: Source,
        leased: Vec<(usize, Location)>,
    },
    /// An operator who browses a transmission queue, and then moves some of its messages, whether
    /// they are in doubt or not.
    Mover(Name),
    /// A command whose response does not matter.
    Command,
    /// An operator who checks a host's status.
    Auditor {
        expects_empty: bool,
    },
    /// The supervisor of an idle channel, which reconnects once there is a message to send.
    IdleChannel(ChannelId),
    ClusterMember(MemberTask),
}

impl World {
    /// Opens a session, and makes its first request.
    pub fn start_client<T: Into<Response> + Send + 'static, R: Into<Request>>(
        &mut self,
        host: HostId,
        client: Client,
        request: impl FnOnce(Reply<T>) -> R,
    ) {
        let session = self.new_session();
        if self.hosts[host].is_up() {
            self.continue_client(session, host, client, request);
        } else {
            self.resume_client(session, host, client, None);
        }
    }

    /// Makes the next request of an open session.
    pub fn continue_client<T: Into<Response> + Send + 'static, R: Into<Request>>(
        &mut self,
        session: SessionId,
        host: HostId,
        client: Client,
        request: impl FnOnce(Reply<T>) -> R,
    ) {
        self.clients.insert(session, (host, client));
        let reply = response::reply_to(self.hosts[host].outbox.clone(), session);
        self.send_request(host, session, request(reply).into());
    }

    /// Gives a client its response, which is `None` if its agent is down. The session is closed
    /// unless the client makes another request.
    pub fn resume_client(
        &mut self,
        session: SessionId,
        host: HostId,
        client: Client,
        response: Option<Response>,
    ) {
        match (client, response) {
            (Client::Producer(put), response) => self.finish_put(host, put, response),
            (Client::OpeningReader(source), Some(Response::Done)) => {
                self.get(session, host, source);
            }
            (Client::OpeningReader(source), _) => {
                self.schedule_in(1..300, Event::Consume(host, source));
            }
            (Client::Consumer { source, .. }, Some(Response::Messages(deliveries))) => {
                self.process_deliveries(session, host, source, deliveries);
            }
            (Client::Consumer { source, leased }, response) => {
                self.finish_consuming(host, source, leased, response);
            }
            (Client::Mover(queue), Some(Response::Messages(browsed))) => {
                self.move_some(session, host, queue, browsed);
            }
            (Client::Auditor { expects_empty }, Some(Response::Summary(summary))) => {
                self.audit(&summary, expects_empty);
            }
            (Client::ClusterMember(task), response) => {
                self.finish_member_task(host, task, response);
            }
            (Client::IdleChannel(channel), Some(_)) => self.try_connect(channel),
            (Client::IdleChannel(channel), None) => self.connect_later(channel),
            (Client::Mover(_) | Client::Command | Client::Auditor { .. }, _) => {}
        }
        if !self.clients.contains_key(&session) {
            self.send_request(host, session, Request::Close);
        }
    }
}
