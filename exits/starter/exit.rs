//! A message exit. It rejects a message whose body is larger than `limit` bytes. On every other
//! message, it sets the property `checked_by` to the name of the agent.
//!
//! Run `cargo doc --open` to read the API documentation. `examples/` has the other kinds of exit.

use xmitq_exit::{Context, Exit, Message, MessageExit, Result, Verdict};

struct Checker {
    limit: usize,
}

impl Exit for Checker {
    fn settings() -> &'static [&'static str] {
        &["limit"]
    }

    fn init(context: &Context) -> Result<Self> {
        Ok(Self { limit: context.setting("limit")?.unwrap_or(usize::MAX) })
    }
}

impl MessageExit for Checker {
    fn message(&mut self, context: &Context, message: &mut Message) -> Result<Verdict> {
        if message.body().len() > self.limit {
            return Ok(Verdict::Reject(format!("the body is larger than {} bytes", self.limit)));
        }
        message.set_property("checked_by", context.manager());
        Ok(Verdict::Pass)
    }
}

xmitq_exit::export!(message: Checker);
