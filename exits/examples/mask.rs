//! A message exit that hides long runs of digits, such as card numbers, except the last four.
//!
//!     message_exits = [{ name = "mask", digits = 13 }]

use xmitq_exit::{Context, Exit, Message, MessageExit, Result, Verdict};

struct Mask {
    digits: usize,
}

impl Exit for Mask {
    fn settings() -> &'static [&'static str] {
        &["digits"]
    }

    fn init(context: &Context) -> Result<Self> {
        Ok(Self { digits: context.setting("digits")?.unwrap_or(13) })
    }
}

impl MessageExit for Mask {
    fn message(&mut self, _: &Context, message: &mut Message) -> Result<Verdict> {
        let mut body = message.body().to_vec();
        for run in body.split_mut(|byte| !byte.is_ascii_digit()) {
            if run.len() >= self.digits {
                run.iter_mut().rev().skip(4).for_each(|digit| *digit = b'*');
            }
        }
        message.set_body(body);
        Ok(Verdict::Pass)
    }
}

xmitq_exit::export!(message: Mask);
