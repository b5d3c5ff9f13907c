//! The connections of this process, by their handles.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, TryLockError};
use std::thread::ThreadId;
use xmitq_mqi_calls::*;

struct Entry {
    /// The child of a fork has the entry, and not the connection's thread.
    process: u32,
    /// None if it is meant to be shared.
    thread: Option<ThreadId>,
    manager: String,
    way: Way,
    blocks: bool,
    /// None once it is disconnected.
    connection: Mutex<Option<Connection>>,
}

struct Table {
    entries: BTreeMap<i32, Arc<Entry>>,
    last: i32,
}

static TABLE: Mutex<Table> = Mutex::new(Table { entries: BTreeMap::new(), last: 0 });

fn table() -> MutexGuard<'static, Table> {
    TABLE.lock().unwrap_or_else(PoisonError::into_inner)
}

fn unknown() -> Failure {
    failed(MQRC_HCONN_ERROR, "this process has no such connection")
}

/// The one that this thread already has for such a request.
pub fn existing(request: &Request) -> Option<i32> {
    let (process, thread) = (std::process::id(), Some(std::thread::current().id()));
    let way = request.way();
    let is_it = |entry: &Entry| {
        (entry.process, entry.thread, &entry.way) == (process, thread, &way)
            && request.takes(&entry.manager)
    };
    table()
        .entries
        .iter()
        .find(|(_, entry)| request.is_for_thread() && is_it(entry))
        .map(|(handle, _)| *handle)
}

pub fn add(request: &Request, connection: Connection) -> i32 {
    let entry = Entry {
        process: std::process::id(),
        thread: request.is_for_thread().then(|| std::thread::current().id()),
        manager: connection.manager().into(),
        way: request.way(),
        blocks: request.options & MQCNO_HANDLE_SHARE_NO_BLOCK == 0,
        connection: Some(connection).into(),
    };
    let table = &mut *table();
    loop {
        table.last = table.last % i32::MAX + 1;
        if let std::collections::btree_map::Entry::Vacant(free) = table.entries.entry(table.last) {
            free.insert(entry.into());
            return table.last;
        }
    }
}

pub fn with<T>(handle: i32, call: impl FnOnce(&mut Connection) -> Outcome<T>) -> Outcome<T> {
    let outcome = locked(handle, |connection| call(connection.as_mut().ok_or_else(unknown)?));
    if outcome.as_ref().is_err_and(|failure| failure.reason == MQRC_CONNECTION_BROKEN) {
        // So that the thread's next MQCONN makes a new one, even with no MQDISC.
        let mut table = table();
        let entry = table.entries.get_mut(&handle).and_then(Arc::get_mut);
        entry.into_iter().for_each(|entry| entry.thread = None);
    }
    outcome
}

pub fn remove(handle: i32) -> Outcome<Connection> {
    let connection = locked(handle, |connection| connection.take().ok_or_else(unknown))?;
    table().entries.remove(&handle);
    Ok(connection)
}

fn locked<T>(handle: i32, call: impl FnOnce(&mut Option<Connection>) -> Outcome<T>) -> Outcome<T> {
    let entry = table().entries.get(&handle).cloned();
    let entry = entry.filter(|entry| entry.process == std::process::id()).ok_or_else(unknown)?;
    let mut connection = match entry.connection.try_lock() {
        Err(TryLockError::WouldBlock) if !entry.blocks => {
            return Err(failed(MQRC_CALL_IN_PROGRESS, "another thread is using the connection"));
        }
        Ok(connection) => connection,
        Err(TryLockError::Poisoned(poisoned)) => poisoned.into_inner(),
        Err(TryLockError::WouldBlock) => {
            entry.connection.lock().unwrap_or_else(PoisonError::into_inner)
        }
    };
    call(&mut connection)
}
