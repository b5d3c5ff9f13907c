//! A message exit. It refuses bodies over `limit` bytes, and marks the rest with where they
//! were checked. `cargo doc --open` shows the manual, and `examples/` has the other kinds.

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
            return Ok(Verdict::Reject(format!("the body is over {} bytes", self.limit)));
        }
        message.set_property("checked_by", context.manager());
        Ok(Verdict::Pass)
    }
}

xmitq_exit::export!(message: Checker);
