//! A retry exit that waits for space on a full queue, but only for messages of at least `priority`.
//!
//!     retry_exit = { name = "triage", priority = 5 }

use std::time::Duration;
use xmitq_exit::{Context, Exit, Failure, Field, Message, Result, Retry, RetryExit};

struct Triage {
    priority: i64,
}

impl Exit for Triage {
    fn settings() -> &'static [&'static str] {
        &["priority"]
    }

    fn init(context: &Context) -> Result<Self> {
        Ok(Self { priority: context.setting("priority")?.unwrap_or(5) })
    }
}

impl RetryExit for Triage {
    fn retry(&mut self, _: &Context, message: &Message, failure: &Failure) -> Result<Retry> {
        let priority = message.get(Field::Priority).and_then(|value| value.as_integer());
        let waits = failure.reason == "queue_full" && priority >= Some(self.priority);
        Ok(if waits { Retry::After(Duration::from_millis(200)) } else { Retry::GiveUp })
    }
}

xmitq_exit::export!(retry: Triage);
