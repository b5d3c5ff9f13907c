//! Maps connection handles to the connections of this process.

use std::collections::{BTreeMap, btree_map};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, TryLockError};
use std::thread::ThreadId;
use xmitq_ibm_structures::*;
use xmitq_mqi_calls::{ConnectRequest, Connection, ConnectionKey, Failure, Outcome, failed};

struct Entry {
    /// The process that connected. The child of a fork inherits the entry, but not the connection's
    /// thread.
    process: u32,
    /// The thread that owns the handle, unless it is shared between threads.
    thread: Option<ThreadId>,
    manager: String,
    key: ConnectionKey,
    /// Says whether a call waits while another thread uses the connection, instead of failing.
    waits_if_busy: bool,
    /// This is `None` once MQDISC has taken the connection.
    connection: Mutex<Option<Connection>>,
}

struct Table {
    entries: BTreeMap<i32, Arc<Entry>>,
    last_handle: i32,
}

static TABLE: Mutex<Table> = Mutex::new(Table { entries: BTreeMap::new(), last_handle: 0 });

fn table() -> MutexGuard<'static, Table> {
    TABLE.lock().unwrap_or_else(PoisonError::into_inner)
}

fn unknown_handle() -> Failure {
    failed(
        MQRC_HCONN_ERROR,
        "the connection handle is not valid: its connection is closed, or was not opened by this \
         process",
    )
}

/// Returns the handle that this thread already has for an equivalent request.
pub fn existing(request: &ConnectRequest) -> Option<i32> {
    if !request.is_thread_bound() {
        return None;
    }
    let process = std::process::id();
    let thread = std::thread::current().id();
    let key = request.key();
    let is_match = |entry: &Entry| {
        entry.process == process
            && entry.thread == Some(thread)
            && entry.key == key
            && request.accepts(&entry.manager)
    };
    table().entries.iter().find(|(_, entry)| is_match(entry)).map(|(handle, _)| *handle)
}

pub fn add(request: &ConnectRequest, connection: Connection) -> i32 {
    let entry = Entry {
        process: std::process::id(),
        thread: request.is_thread_bound().then(|| std::thread::current().id()),
        manager: connection.manager().into(),
        key: request.key(),
        waits_if_busy: request.options & MQCNO_HANDLE_SHARE_NO_BLOCK == 0,
        connection: Some(connection).into(),
    };
    let table = &mut *table();
    loop {
        table.last_handle = table.last_handle % i32::MAX + 1;
        if let btree_map::Entry::Vacant(free) = table.entries.entry(table.last_handle) {
            free.insert(entry.into());
            return table.last_handle;
        }
    }
}

pub fn with_connection<T>(
    handle: i32,
    call: impl FnOnce(&mut Connection) -> Outcome<T>,
) -> Outcome<T> {
    let outcome = with_locked_slot(handle, |connection| {
        call(connection.as_mut().ok_or_else(unknown_handle)?)
    });
    if outcome.as_ref().is_err_and(|failure| failure.reason == MQRC_CONNECTION_BROKEN) {
        // Disowning the handle lets the thread's next MQCONN reconnect, even without an MQDISC.
        let mut table = table();
        if let Some(entry) = table.entries.get_mut(&handle).and_then(Arc::get_mut) {
            entry.thread = None;
        }
    }
    outcome
}

pub fn remove(handle: i32) -> Outcome<Connection> {
    let connection =
        with_locked_slot(handle, |connection| connection.take().ok_or_else(unknown_handle))?;
    table().entries.remove(&handle);
    Ok(connection)
}

fn with_locked_slot<T>(
    handle: i32,
    call: impl FnOnce(&mut Option<Connection>) -> Outcome<T>,
) -> Outcome<T> {
    let entry = table().entries.get(&handle).cloned();
    let entry =
        entry.filter(|entry| entry.process == std::process::id()).ok_or_else(unknown_handle)?;
    let mut connection = match entry.connection.try_lock() {
        Err(TryLockError::WouldBlock) if !entry.waits_if_busy => {
            return Err(failed(
                MQRC_CALL_IN_PROGRESS,
                "another thread is using the connection; try again when that thread's call has \
                 finished",
            ));
        }
        Ok(connection) => connection,
        Err(TryLockError::Poisoned(poisoned)) => poisoned.into_inner(),
        Err(TryLockError::WouldBlock) => {
            entry.connection.lock().unwrap_or_else(PoisonError::into_inner)
        }
    };
    call(&mut connection)
}
