//! The browse cursor of an open queue.

use super::connection::{Line, garbled};
use super::failure::{Failure, Outcome, failed};
use super::get::{no_message, time_left};
use super::open::{Object, Target};
use std::time::{Duration, Instant};
use xmitq_core::message::{Filter, Lane};
use xmitq_core::wire::command::{Among, Browse, Cursor, Delivery};
use xmitq_ibm_structures::*;

/// The agent has no browse that waits, so one that does asks so often.
const POLL: Duration = Duration::from_millis(50);

#[derive(Default)]
pub struct Place {
    cursor: Cursor,
    /// The message that was browsed last, and its id.
    last: Option<(Lane, u64, Option<String>)>,
}

impl Place {
    pub fn pass(&mut self, Delivery { n, lane, message, .. }: &Delivery) {
        // The two lanes of a priority are browsed as one.
        let before = Lane::all().filter(|other| other.priority == lane.priority);
        before.for_each(|other| self.cursor[other.index()] = *n);
        self.last = Some((*lane, *n, message.content.headers().id.map(|id| id.to_string())));
    }

    /// Its `n`, and a filter that it passes.
    pub fn under_cursor(&self) -> Outcome<(u64, Filter)> {
        let (_, n, id) = self.last.clone().ok_or_else(nothing_under_cursor)?;
        Ok((n, Filter { id, ..Filter::default() }))
    }
}

pub fn nothing_under_cursor() -> Failure {
    failed(MQRC_NO_MSG_UNDER_CURSOR, "no message has been browsed, or it has gone")
}

/// Does not move the cursor past what it finds.
pub fn look(
    line: &Line,
    object: &mut Object,
    options: i32,
    filter: Filter,
    until: Option<Instant>,
) -> Outcome<Delivery> {
    let Target::Queue { address, .. } = &object.target else { return Err(garbled()) };
    let first = |filter, cursor| {
        let browse = Browse { cursor, among: Among::Free, ..Browse::new(address.clone(), filter) };
        let mut browser = xmitq_client::Browser::new(&line.client.link, browse);
        line.wait(browser.next_page(1)).map(|mut page| page.pop())
    };
    if options & MQGMO_BROWSE_MSG_UNDER_CURSOR != 0 {
        let (&(lane, n, _), mut cursor) = (
            object.place.last.as_ref().ok_or_else(nothing_under_cursor)?,
            Box::new([u64::MAX; Lane::COUNT]),
        );
        cursor[lane.index()] = n.saturating_sub(1);
        return first(Filter::default(), cursor)?
            .filter(|it| it.n == n)
            .ok_or_else(nothing_under_cursor);
    }
    if options & MQGMO_BROWSE_FIRST != 0 {
        object.place = Place::default();
    }
    loop {
        match (first(filter.clone(), object.place.cursor.clone())?, time_left(until)) {
            (Some(found), _) => return Ok(found),
            (None, Duration::ZERO) => return Err(no_message()),
            (None, left) => std::thread::sleep(left.min(POLL)),
        }
    }
}
