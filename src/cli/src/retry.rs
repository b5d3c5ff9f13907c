//! Repeats a step until the agent is ready for it, for commands that wait for it to start.

use crate::failure::Outcome;
use crate::terminal::print_note;
use std::time::{Duration, Instant};
use xmitq_core::message::text::duration;

const SHORTEST_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
/// An agent usually starts in less time than this, so a shorter wait needs no explanation.
const EXPLAIN_AFTER: Duration = Duration::from_secs(1);

/// Repeats `attempt` for up to `wait`, while the agent is not available.
pub fn when_available<T>(
    wait: Option<Duration>,
    attempt: impl FnMut() -> Outcome<T>,
) -> Outcome<T> {
    when_ready(wait, attempt, |_| Ok(()))
}

/// Repeats `attempt` for up to `wait`, while the agent is not available or the result fails
/// `check`. Returns the outcome of the last attempt, even if its result fails the check.
pub fn when_ready<T>(
    wait: Option<Duration>,
    mut attempt: impl FnMut() -> Outcome<T>,
    check: impl Fn(&T) -> Outcome,
) -> Outcome<T> {
    let Some(wait) = wait else { return attempt() };
    let started = Instant::now();
    let mut has_explained = false;
    loop {
        let outcome = attempt();
        let elapsed = started.elapsed();
        if elapsed >= wait {
            return outcome;
        }
        let obstacle = match outcome {
            Ok(result) => match check(&result) {
                Ok(()) => return Ok(result),
                Err(failure) => failure,
            },
            Err(failure) if failure.is_agent_unavailable() => failure,
            Err(failure) => return Err(failure),
        };
        if elapsed >= EXPLAIN_AFTER && !has_explained {
            has_explained = true;
            print_note(format_args!("waiting up to {}: {}", duration(wait), obstacle.cause()));
        }
        std::thread::sleep((elapsed / 4).clamp(SHORTEST_PAUSE, LONGEST_PAUSE).min(wait - elapsed));
    }
}
