//! The store's thread: it opens the store, takes turns while that is open, and opens it again.

use super::home::Home;
use super::turn::Open;
use super::*;
use crate::log::Throttle;
use std::ops::ControlFlow;
use std::sync::mpsc::Receiver;
use std::time::Instant;
use xmitq_manager::{Manager, OpenError};
use xmitq_store_backends::postgres::POLL;

const REOPEN_AFTER: Duration = Duration::from_secs(1);

/// A shared store that is taken or out of reach is waited for. Any other trouble fails the start.
pub(super) fn start(
    home: Home,
    queues: Queues,
    inbox: Receiver<Mail>,
    state: Arc<State>,
) -> Result<(), AgentError> {
    let (log, is_logged_closed) = Default::default();
    let mut keeper = Keeper { home, queues, inbox, state, log, is_logged_closed };
    let open = match keeper.open() {
        Ok(open) => Some(open),
        Err(error) if is_passing(&error) => {
            keeper.fail(&error);
            None
        }
        Err(error) => return Err(error.into()),
    };
    std::thread::Builder::new().name("store".into()).spawn(move || keeper.run(open))?;
    Ok(())
}

fn is_passing(error: &OpenError) -> bool {
    matches!(error, OpenError::Store(error) if error.will_pass())
}

struct Keeper {
    home: Home,
    queues: Queues,
    inbox: Receiver<Mail>,
    state: Arc<State>,
    log: Throttle,
    /// The last that the log has said of the store is that it is closed.
    is_logged_closed: bool,
}

impl Keeper {
    fn open(&mut self) -> Result<Open, OpenError> {
        let (open, stops) = match self.open_as_it_is() {
            Err(OpenError::Store(StoreError::BadPage)) => {
                let rebuilt = self.home.rebuild()?;
                let (mut open, stops) = self.open_as_it_is()?;
                open.manager.keep_warning(&rebuilt.to_string());
                (open, stops)
            }
            opened => opened?,
        };
        self.state.replace_failure(None);
        if std::mem::take(&mut self.is_logged_closed) && !self.home.is_shared() {
            tracing::info!("the store is open again");
        }
        if !matches!(*self.state.duty.borrow(), Duty::Active(_)) {
            self.state.duty.send_replace(Duty::Active(stops));
        }
        if self.home.is_shared() {
            tracing::info!("this agent is now the active {}", self.queues.manager);
        }
        Ok(open)
    }

    fn open_as_it_is(&mut self) -> Result<(Open, StoppedChannels), OpenError> {
        let mut store = self.home.open()?;
        let random = Box::new(|| uuid::Uuid::new_v4().into_bytes());
        let (manager, stops) = Manager::open(&mut *store, &self.queues, random, now())?;
        Ok((Open::new(store, manager), stops))
    }

    /// After a failure nothing in memory can be trusted, so every session ends and all
    /// is read again from the disk.
    fn run(mut self, mut first: Option<Open>) {
        let mut earlier: Option<(Manager, Option<String>)> = None;
        let _closing = loop {
            let mut open = match first.take().map_or_else(|| self.reopen(), ControlFlow::Continue) {
                ControlFlow::Continue(open) => open,
                ControlFlow::Break(closing) => break closing,
            };
            if let Some((manager, warning)) = earlier.take() {
                open.manager.take_over_from(manager, warning);
            }
            let error = match open.serve(&self.inbox, &self.state.sync_times) {
                Ok(closing) => break closing,
                Err(error) => OpenError::from(error),
            };
            self.fail(&error);
            let manager = open.close();
            self.queues = manager.definitions().clone();
            earlier = Some((manager, self.after(error)));
        };
    }

    /// Rebuilds the database if that may help. Returns what the status must go on saying, since
    /// opening reads little, and does not show that damage has gone.
    fn after(&mut self, error: OpenError) -> Option<String> {
        let OpenError::Store(error) = error else { return None };
        let warning = match error {
            StoreError::BadPage => match self.home.rebuild() {
                Ok(rebuilt) => return Some(rebuilt.to_string()),
                Err(cause) => format!("a rebuild of the database has failed: {cause}"),
            },
            StoreError::Damaged(_) => return Some(error.to_string()),
            _ => return None,
        };
        self.log.log(&warning, |line| tracing::error!("{line}"));
        Some(warning)
    }

    /// Damage may close the store again each time that it is opened.
    fn fail(&mut self, error: &OpenError) {
        let name = &self.queues.manager;
        let (failure, duty) = match error {
            OpenError::Store(StoreError::Taken(_)) => {
                let failure = format!("this agent is a standby for {name}, since {error}");
                (failure.clone(), Duty::Standby(failure))
            }
            _ => (
                format!("the store of {name} is closed, and will be opened again: {error}"),
                Duty::Absent,
            ),
        };
        let is_news = self.state.replace_failure(Some(failure.clone())).as_ref() != Some(&failure);
        match duty {
            Duty::Standby(_) if is_news => tracing::info!("{failure}"),
            Duty::Standby(_) => {}
            _ => self.is_logged_closed |= self.log.log(&failure, |line| tracing::error!("{line}")),
        }
        if self.home.is_shared() && is_news {
            self.state.duty.send_replace(duty);
        }
    }

    fn reopen(&mut self) -> ControlFlow<Sender<()>, Open> {
        let mut wait = if self.home.is_shared() { POLL } else { REOPEN_AFTER };
        loop {
            self.wait(Instant::now() + wait)?;
            match self.open() {
                Ok(open) => return ControlFlow::Continue(open),
                Err(error) => {
                    wait = if is_passing(&error) { POLL } else { REOPEN_AFTER };
                    self.fail(&error);
                }
            }
        }
    }

    fn wait(&mut self, due: Instant) -> ControlFlow<Sender<()>> {
        while let Some(left) = due.checked_duration_since(Instant::now()) {
            match self.inbox.recv_timeout(left) {
                Ok(Mail::Stop(closing)) => return ControlFlow::Break(closing),
                Ok(Mail::Adopt(queues, reply)) if self.home.is_shared() => {
                    queues.into_iter().for_each(|queues| self.queues = *queues);
                    let _ = reply.send(());
                }
                _ => {}
            }
        }
        ControlFlow::Continue(())
    }
}
