//! Sharing each turn among the sessions that add messages.
//!
//! One request may make millions of copies, for a distribution list, for subscribers or as reports.
//! So a session may stage only its share of work as its requests come. The rest of its work waits
//! here, with all its later requests, and the waiting sessions take turns.

use super::Manager;
use crate::puts::PendingPut;
use crate::request::{
    ClientRequest, ReceiverRequest, Rejected, Reply, Request, SenderRequest, SessionId, Undelivered,
};
use crate::stage::TURN_WORK;
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use xmitq_store::{Result, Store};

/// The work that a session may stage in one turn without waiting behind other sessions.
const SESSION_WORK: usize = TURN_WORK / 4;

/// A request, or what is left of one.
pub enum Job {
    Request(Request),
    Put(Box<PendingPut>),
    DeadLetters { done: Vec<Undelivered>, rest: Vec<Rejected> },
}

#[derive(Default)]
pub struct Postponed {
    /// The jobs of each waiting session, in order. No list is empty.
    jobs: BTreeMap<SessionId, VecDeque<Job>>,
    /// The waiting sessions, in the order in which they are served.
    rotation: VecDeque<SessionId>,
    work_in_this_turn: BTreeMap<SessionId, usize>,
    /// Each reply is sent once its sessions have been closed.
    awaiting_close: Vec<(BTreeSet<SessionId>, Reply<()>)>,
}

impl Postponed {
    pub fn is_empty(&self) -> bool {
        self.rotation.is_empty()
    }

    fn push(&mut self, session: SessionId, job: Job) {
        let jobs = self.jobs.entry(session).or_default();
        if jobs.is_empty() {
            self.rotation.push_back(session);
        }
        jobs.push_back(job);
    }
}

fn may_add_messages(request: &Request) -> bool {
    matches!(
        request,
        Request::Client(
            ClientRequest::Put { .. }
                | ClientRequest::Commit { .. }
                | ClientRequest::CommitWithRecords { .. }
        ) | Request::Receiver(ReceiverRequest::Settle { .. })
            | Request::Sender(SenderRequest::DeadLetter(_))
    )
}

impl Manager {
    /// Runs as much of the request as the session's share allows, and postpones the rest.
    pub(super) fn run_or_postpone(
        &mut self,
        store: &mut dyn Store,
        session: SessionId,
        request: Request,
    ) -> Result<()> {
        let used = self.postponed.work_in_this_turn.get(&session).copied().unwrap_or(0);
        let is_over_share = used >= SESSION_WORK && may_add_messages(&request);
        if is_over_share || self.postponed.jobs.contains_key(&session) {
            self.postponed.push(session, Job::Request(request));
            return Ok(());
        }
        let before = self.base.stage.work();
        self.base.stage.allow_work(SESSION_WORK.saturating_sub(used));
        if let Some(rest) = self.run(store, session, Job::Request(request))? {
            self.postponed.push(session, rest);
        }
        let staged = self.base.stage.work() - before;
        if staged > 0 {
            self.postponed.work_in_this_turn.insert(session, used + staged);
        }
        Ok(())
    }

    /// Gives the waiting sessions one turn's worth of work.
    pub(super) fn resume_postponed(&mut self, store: &mut dyn Store) -> Result<()> {
        self.postponed.work_in_this_turn.clear();
        self.base.stage.allow_work(TURN_WORK);
        while !self.base.stage.is_full()
            && let Some(session) = self.postponed.rotation.pop_front()
        {
            let mut jobs = self.postponed.jobs.remove(&session).unwrap_or_default();
            if let Some(job) = jobs.pop_front()
                && let Some(rest) = self.run(store, session, job)?
            {
                jobs.push_front(rest);
            }
            if !jobs.is_empty() {
                self.postponed.jobs.insert(session, jobs);
                self.postponed.rotation.push_back(session);
            }
        }
        Ok(())
    }

    pub(super) fn await_closing_sessions(&mut self, reply: Reply<()>) {
        let is_closing =
            |jobs: &VecDeque<Job>| matches!(jobs.back(), Some(Job::Request(Request::Close)));
        let closing = self.postponed.jobs.iter().filter(|(_, jobs)| is_closing(jobs));
        let closing: BTreeSet<_> = closing.map(|(session, _)| *session).collect();
        if closing.is_empty() {
            self.base.stage.reply(reply, Ok(()));
        } else {
            self.postponed.awaiting_close.push((closing, reply));
        }
    }

    fn report_closed(&mut self, session: SessionId) {
        let answered = self.postponed.awaiting_close.extract_if(.., |(closing, _)| {
            closing.remove(&session);
            closing.is_empty()
        });
        for (_, reply) in answered {
            self.base.stage.reply(reply, Ok(()));
        }
    }

    /// Returns what is left of the job if the stage has become full.
    fn run(&mut self, store: &mut dyn Store, session: SessionId, job: Job) -> Result<Option<Job>> {
        self.dedupe.forget_reads();
        match job {
            Job::Put(put) => return self.continue_put(store, session, *put),
            Job::DeadLetters { done, rest } => {
                return Ok(self.continue_dead_letters(session, done, rest));
            }
            Job::Request(Request::Client(request)) => {
                return self.handle_client(store, session, request);
            }
            Job::Request(Request::Sender(request)) => {
                return Ok(self.handle_sender(session, request));
            }
            Job::Request(Request::Operator(request)) => self.defer_operator(session, request),
            Job::Request(Request::Receiver(request)) => {
                self.handle_receiver(store, session, request)?;
            }
            Job::Request(Request::Close) => {
                self.close_session(store, session)?;
                self.report_closed(session);
            }
        }
        Ok(None)
    }
}
