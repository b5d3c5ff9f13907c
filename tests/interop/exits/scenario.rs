//! The exit of test_exits.py, which says what each instruction means. It exists in five languages.

use std::time::Duration;
use xmitq_exit::{
    Context, Exit, Failure, Field, Message, MessageExit, Result, Retry, RetryExit, SecurityExit,
    SegmentExit, Turn, Value, Verdict,
};

struct Scenario {
    label: String,
    secret: String,
    pauses: u32,
}

impl Exit for Scenario {
    fn settings() -> &'static [&'static str] {
        &["label", "words", "secret", "healed"]
    }

    fn init(context: &Context) -> Result<Self> {
        let label: String = context.setting("label")?.unwrap_or("X".into());
        if label == "bad" {
            return Err("the label is bad".into());
        }
        Ok(Self { label, secret: context.setting("secret")?.unwrap_or_default(), pauses: 0 })
    }

    fn connected(&mut self, context: &Context) -> Result {
        let has_certificate = u8::from(context.certificate().unwrap()[0] == 0x30);
        let binding = u32::from_be_bytes(*context.binding().first_chunk().unwrap());
        context.info(format!("connected {} {has_certificate} {binding:08x}", context.partner()));
        Ok(())
    }

    fn end(&mut self, context: &Context, why: &str) {
        context.info(format!("ended: {why}"));
    }
}

impl SecurityExit for Scenario {
    fn turn(&mut self, context: &Context, turn: u32, token: &[u8]) -> Result<Turn> {
        Ok(match (context.dialled(), turn) {
            (true, _) if token == b"who?" => Turn::Send(self.secret.clone().into()),
            (true, _) => Turn::Accept,
            (false, 1) => Turn::Ask(b"who?".into()),
            _ if token == self.secret.as_bytes() => Turn::AcceptAs("teller".into()),
            _ => Turn::Refuse("the secret is wrong".into()),
        })
    }
}

impl SegmentExit for Scenario {
    fn growth(&self) -> usize {
        1
    }

    fn send(&mut self, _: &Context, segment: &[u8]) -> Result<Option<Vec<u8>>> {
        Ok(Some(segment.iter().map(|byte| byte ^ 0x55).chain(*b"!").collect()))
    }

    fn receive(&mut self, _: &Context, segment: &[u8]) -> Result<Option<Vec<u8>>> {
        let segment = segment.strip_suffix(b"!").ok_or("the mark is missing")?;
        Ok(Some(segment.iter().map(|byte| byte ^ 0x55).collect()))
    }
}

impl RetryExit for Scenario {
    fn retry(&mut self, context: &Context, message: &Message, failure: &Failure) -> Result<Retry> {
        let body = str::from_utf8(message.body())?;
        context.info(format!("retry {} {} {body}", failure.attempts, failure.reason));
        Ok(if failure.attempts < 3 {
            Retry::After(Duration::from_millis(1))
        } else {
            Retry::GiveUp
        })
    }
}

fn text(message: &Message, name: &str) -> String {
    message.property(name).as_ref().and_then(Value::as_text).unwrap_or_default().into()
}

fn rewrite(message: &mut Message) {
    let number = |value: Option<Value>| value.unwrap().as_integer().unwrap();
    message.set_body([b"<", message.body(), b">"].concat());
    message.set(Field::CorrelationId, message.get(Field::Id).unwrap());
    message.set(Field::Sequence, number(message.get(Field::Priority)) + 1);
    message.set(Field::User, "clerk");
    message.remove(Field::Type);
    message.remove_property("doomed");
    message.set_property("count", number(message.property("small")) + 1);
    message.set_property("half", 0.5);
    message.set_property("yes", true);
    message.set_property("raw", Value::Bytes(vec![0, 0xff]));
}

impl MessageExit for Scenario {
    fn message(&mut self, context: &Context, message: &mut Message) -> Result<Verdict> {
        message.set_property("trail", text(message, "trail") + &self.label);
        if context.settings("healed").next().is_some() {
            return Ok(Verdict::Pass);
        }
        match &*text(message, "do") {
            "tell" => {
                let words = context.settings("words").collect::<Vec<_>>().join("+");
                let address = context.address().unwrap().ip().to_string();
                let place =
                    [context.manager(), context.channel(), context.channel_type(), &address];
                let user = context.user().unwrap();
                let told = format!("{words} {} {user} {}", self.secret, place.join(" "));
                message.set_property("told", told);
            }
            "rewrite" => rewrite(message),
            "redirect" => message.set(Field::Destination, "OTHER@PARIS"),
            "reject" => return Ok(Verdict::Reject("it was told to reject".into())),
            "pause" if self.pauses < 2 => {
                self.pauses += 1;
                return Ok(Verdict::Pause("it was told to pause".into()));
            }
            "skip" => context.skip_rest(),
            "last" => context.last_call(),
            "bloat" => message.set_property("large", "x".repeat(300_000)),
            "log" => {
                context.warn("a warning");
                println!("a printed line");
            }
            "close" => return Err("it was told to close".into()),
            "promote" => message.set(Field::Priority, 9),
            "quit" => std::process::exit(3),
            "loop" => loop {
                std::hint::spin_loop();
            },
            _ => {}
        }
        Ok(Verdict::Pass)
    }
}

xmitq_exit::export!(security: Scenario, segment: Scenario, message: Scenario, retry: Scenario);
