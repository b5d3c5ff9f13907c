//! Keeps the browse cursor of an open queue, and finds the message to browse.

use crate::blocking::BlockingClient;
use crate::failure::{Failure, Outcome, failed};
use std::time::{Duration, Instant};
use xmitq_core::message::{Address, Filter, Lane};
use xmitq_core::wire::command::{Browse, BrowseScope, Cursor, Delivery};
use xmitq_ibm_structures::*;

/// The agent cannot wait in a browse, so a browse with MQGMO_WAIT polls at this interval.
const POLL_INTERVAL: Duration = Duration::from_millis(50);

#[derive(Default)]
pub struct BrowseCursor {
    cursor: Cursor,
    /// The lane, number and id of the message that was browsed last.
    last: Option<(Lane, u64, Option<String>)>,
}

impl BrowseCursor {
    /// Moves the cursor past a message.
    pub fn advance(&mut self, Delivery { n, lane, message, .. }: &Delivery) {
        // The persistent and nonpersistent lanes of a priority are browsed as one sequence.
        for other in Lane::all().filter(|other| other.priority == lane.priority) {
            self.cursor[other.index()] = *n;
        }
        self.last = Some((*lane, *n, message.content.headers().id.map(|id| id.to_string())));
    }

    /// Returns the number of the message under the cursor, and a filter that matches it.
    pub fn under_cursor(&self) -> Outcome<(u64, Filter)> {
        let (_, n, id) = self.last.clone().ok_or_else(empty_cursor_failure)?;
        Ok((n, Filter { id, ..Filter::default() }))
    }
}

pub fn empty_cursor_failure() -> Failure {
    failed(
        MQRC_NO_MSG_UNDER_CURSOR,
        "there is no message under the browse cursor: either no message has been browsed, or the \
         browsed message is no longer available",
    )
}

/// Finds the message that the browse options ask for, without moving the cursor past it.
pub fn find(
    blocking: &BlockingClient,
    address: &Address,
    browse_cursor: &mut BrowseCursor,
    options: i32,
    filter: Filter,
    deadline: Option<Instant>,
) -> Outcome<Delivery> {
    let browse_one = |filter, cursor| {
        let browse =
            Browse { cursor, scope: BrowseScope::Free, ..Browse::new(address.clone(), filter) };
        let mut browser = xmitq_client::Browser::new(&blocking.client.link, browse);
        blocking.wait(browser.next_page(1)).map(|mut page| page.pop())
    };
    if options & MQGMO_BROWSE_MSG_UNDER_CURSOR != 0 {
        let &(lane, n, _) = browse_cursor.last.as_ref().ok_or_else(empty_cursor_failure)?;
        let mut cursor = Box::new([u64::MAX; Lane::COUNT]);
        cursor[lane.index()] = n.saturating_sub(1);
        let found = browse_one(Filter::default(), cursor)?;
        return found.filter(|delivery| delivery.n == n).ok_or_else(empty_cursor_failure);
    }
    if options & MQGMO_BROWSE_FIRST != 0 {
        *browse_cursor = BrowseCursor::default();
    }
    loop {
        match (browse_one(filter.clone(), browse_cursor.cursor.clone())?, time_left(deadline)) {
            (Some(found), _) => return Ok(found),
            (None, Duration::ZERO) => return Err(no_message_failure()),
            (None, left) => std::thread::sleep(left.min(POLL_INTERVAL)),
        }
    }
}

pub fn no_message_failure() -> Failure {
    failed(MQRC_NO_MSG_AVAILABLE, "no matching message is available")
}

/// Returns the time until a deadline, where `None` means no deadline.
pub fn time_left(deadline: Option<Instant>) -> Duration {
    deadline.map_or(Duration::MAX, |deadline| deadline.saturating_duration_since(Instant::now()))
}
