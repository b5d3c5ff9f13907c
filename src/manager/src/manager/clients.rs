//! Handling the requests of programs.

use super::postponed::Job;
use super::{Deferred, Manager};
use crate::browse::PageReader;
use crate::outcome::refuse_unreadable;
use crate::puts::{PendingPut, Putter};
use crate::readers::Wait;
use crate::records::RecordQuery;
use crate::request::{ClientRequest, Reply, Seen, ServiceWork, SessionId};
use bytes::Bytes;
use std::collections::BTreeSet;
use xmitq_core::message::{Address, Context};
use xmitq_core::wire::command::{Delivery, ReadFrom, Stored, Subscribe};
use xmitq_store::{Result, Store};

/// A program's request that waits for the commit. [`ClientRequest::may_be_overtaken`] is true for
/// exactly these requests.
pub enum ClientRead {
    Subscribe { reader: u32, user: String, options: Box<Subscribe>, reply: Reply<()> },
    ContextOf { lease: u64, id: String, user: String, reply: Reply<Context> },
    Browse { queue: Address, reader: Box<PageReader>, reply: Reply<Vec<Delivery>> },
    CheckPut { to: Address, messages: u64, body: usize, reply: Reply<()> },
    Records { query: RecordQuery, reply: Reply<Vec<(Vec<u8>, Bytes)>> },
}

impl Manager {
    /// Returns what is left of a put that has filled the stage.
    pub(super) fn handle_client(
        &mut self,
        store: &mut dyn Store,
        session: SessionId,
        request: ClientRequest,
    ) -> Result<Option<Job>> {
        match request {
            ClientRequest::Put { options, messages, reply } => {
                let put = PendingPut { options, messages, stored: Stored::default(), reply };
                return self.continue_put(store, session, put);
            }
            ClientRequest::Commit { puts, leases, rejected, reply } => {
                let leases = BTreeSet::from_iter(leases);
                let mut putter =
                    Putter { store, router: router!(self), readers: &mut self.readers, session };
                let outcome = putter.commit(&puts, &leases, rejected)?;
                self.base.stage.reply(reply, outcome.map(|()| leases.len() as u64));
            }
            ClientRequest::CommitWithRecords { work, reply } => {
                let ServiceWork { puts, leases, rejected, records } = *work;
                let mut putter =
                    Putter { store, router: router!(self), readers: &mut self.readers, session };
                let outcome = putter.commit(&puts, &BTreeSet::from_iter(leases), rejected)?;
                if outcome.is_ok() {
                    for record in records {
                        self.base.stage.push_synced(record.into());
                    }
                }
                self.base.stage.reply(reply, outcome);
            }
            ClientRequest::ReadRecords { query, reply } => {
                self.defer_client(session, ClientRead::Records { query, reply })
            }
            ClientRequest::Exclude { leases } => {
                self.readers.exclude(&mut self.base.queues, session, &leases)
            }
            ClientRequest::Release { leases, seen, reply } => {
                let leases = BTreeSet::from_iter(leases);
                let released =
                    self.readers.release(store, &mut router!(self), session, &leases, seen)?;
                self.base.stage.reply(reply, Ok(released));
            }
            ClientRequest::OpenReader { reader, from, user, reply } => match *from {
                ReadFrom::Queue { address, filter } => {
                    let opened = self.readers.open_queue(
                        &mut self.base,
                        session,
                        reader,
                        user,
                        address,
                        filter,
                    );
                    self.base.stage.reply(reply, opened);
                }
                ReadFrom::Topic(options) => {
                    let options = Box::new(options);
                    self.defer_client(
                        session,
                        ClientRead::Subscribe { reader, user, options, reply },
                    );
                }
            },
            ClientRequest::Get { reader, limit, wait, reply } => {
                let wait = Wait::new(self.base.stage.instant(), wait);
                self.readers.get(&mut self.base, session, reader, limit, wait, reply);
            }
            ClientRequest::Claim { reader, reply } => {
                let claimed = self.readers.claim(&mut self.base, session, reader);
                self.base.stage.reply(reply, claimed);
            }
            ClientRequest::CloseReader { reader, reply } => {
                self.close_reader(session, reader);
                self.base.stage.reply(reply, Ok(()));
            }
            ClientRequest::Revoke { reader, leases } => {
                self.close_reader(session, reader);
                self.readers.release(store, &mut router!(self), session, &leases, Seen::No)?;
            }
            ClientRequest::MakeTemporary { reply } => {
                let name = self.readers.make_temporary(&mut self.base, session);
                self.base.stage.reply(reply, name);
            }
            ClientRequest::DeleteTemporary { queue, reply } => {
                let lost = self.readers.delete_temporary(&mut self.base, session, &queue);
                self.base.stage.reply(reply, lost);
            }
            ClientRequest::Unsubscribe { name, user, force, reply } => {
                let queue = self.topics.find_to_remove(&self.base, &name, user.as_deref(), force);
                let lost = queue.map(|queue| self.end_subscription(&queue));
                self.base.stage.reply(reply, lost);
            }
            ClientRequest::FindSubscription { name, user, reply } => {
                let options = self.topics.options_of(&self.base.catalog, &name, &user);
                self.base.stage.reply(reply, options);
            }
            ClientRequest::SetNote { name, user, topic, selector, note, reply } => {
                let outcome =
                    self.topics.set_note(&mut self.base, name, &user, topic, selector, *note);
                let last_n = self.base.stage.last_n();
                self.base.stage.reply(reply, outcome.map(|()| last_n));
            }
            ClientRequest::Notes { name, reply } => {
                self.base.stage.reply(reply, Ok(self.topics.notes(name.as_deref())))
            }
            ClientRequest::DeleteRetained { topics, reply } => {
                let deleted = self.base.queues.delete_retained(&mut self.base.stage, &topics);
                self.base.stage.reply(reply, Ok(deleted));
            }
            ClientRequest::ContextOf { lease, id, user, reply } => {
                self.defer_client(session, ClientRead::ContextOf { lease, id, user, reply })
            }
            ClientRequest::Browse { queue, limit, cursor, scope, reply } => {
                let reader = Box::new(PageReader::new(scope, cursor, limit));
                self.defer_client(session, ClientRead::Browse { queue, reader, reply })
            }
            ClientRequest::CheckPut { to, messages, body, reply } => {
                self.defer_client(session, ClientRead::CheckPut { to, messages, body, reply })
            }
        }
        Ok(None)
    }

    pub(super) fn continue_put(
        &mut self,
        store: &mut dyn Store,
        session: SessionId,
        mut put: PendingPut,
    ) -> Result<Option<Job>> {
        let mut putter =
            Putter { store, router: router!(self), readers: &mut self.readers, session };
        putter.put(&mut self.refused_puts, &mut put)?;
        if !put.is_finished() {
            return Ok(Some(Job::Put(put.into())));
        }
        self.base.stage.reply(put.reply, Ok(put.stored));
        Ok(None)
    }

    fn defer_client(&mut self, session: SessionId, read: ClientRead) {
        self.defer(session, Deferred::Client(read));
    }

    pub(super) fn serve_client_read(
        &mut self,
        store: &mut dyn Store,
        session: SessionId,
        read: ClientRead,
    ) -> Result<()> {
        match read {
            ClientRead::Subscribe { reader, user, options, reply } => {
                let opened = self.subscribe(store, session, reader, user, &options);
                self.base.stage.reply(reply, opened.or_else(refuse_unreadable)?);
            }
            ClientRead::ContextOf { lease, id, user, reply } => {
                let context = self.readers.context_of(store, &self.base, lease, &id, &user);
                self.base.stage.reply(reply, context.or_else(refuse_unreadable)?);
            }
            ClientRead::Browse { queue, mut reader, reply } => {
                let scope = reader.scope;
                let page = match self.readers.find_to_browse(&self.base, session, &queue, scope) {
                    Ok(queue) => {
                        let in_doubt = self.senders.in_doubt_through(queue);
                        let now = self.base.stage.wall();
                        reader.step(store, queue, in_doubt, now).map(Ok)
                    }
                    Err(refusal) => Ok(Err(refusal)),
                };
                match page.or_else(refuse_unreadable)?.transpose() {
                    Some(page) => self.base.stage.reply(reply, page),
                    None => {
                        // The clients' memory does not count a part of a page, so only one browse
                        // at a time may hold one.
                        let place = if reader.holds_messages() { 0 } else { self.deferred.len() };
                        let rest = ClientRead::Browse { queue, reader, reply };
                        self.deferred.insert(place, (session, Deferred::Client(rest)));
                    }
                }
            }
            ClientRead::Records { query, reply } => {
                self.base.stage.reply(reply, Ok(query.run(store)?));
            }
            ClientRead::CheckPut { to, messages, body, reply } => {
                let outcome = router!(self).check_put(&to, messages, body);
                self.base.stage.reply(reply, outcome);
            }
        }
        Ok(())
    }

    /// Closes a reader. A subscription that is not durable ends with its last reader.
    pub(super) fn close_reader(&mut self, session: SessionId, number: u32) {
        if let Some(queue) = self.readers.close_reader(&mut self.base, session, number)
            && self.topics.reader_left(&self.base, session, &queue)
        {
            self.end_subscription(&queue);
        }
    }
}
