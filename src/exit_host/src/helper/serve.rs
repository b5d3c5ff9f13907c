//! The helper process: loads one library, and runs one instance of it as the agent orders.

use super::talk::{self, Carried, Listener, Order};
use crate::library::{self, Counter, Loaded};
use crate::*;
use serde::de::DeserializeOwned;
use std::fs::{File, remove_dir, remove_file};
use std::io::{self, ErrorKind};
use std::path::Path;
use xmitq_core::wire::{Chunks, RawFrame};
use xmitq_platform::helper::{self, Socket};

struct Server {
    socket: Arc<Socket>,
    listener: Listener,
    counter: Counter,
}

pub fn serve(copy: &Path) -> io::Result<()> {
    let left = copy.to_owned();
    let socket = helper::join_agent(move || tidy(&left))?;
    let counter =
        File::options().read(true).write(true).open(copy.with_file_name(talk::COUNTER))?;
    let mut server = Server { socket, listener: Listener::new(), counter: Counter::map(&counter)? };
    drop(counter);
    let (Order::Load { shown }, _) = server.hear()? else { return Err(unexpected()) };
    let loaded = library::load(copy, &shown);
    server.reply(Chunks::default(), &loaded.as_ref().map(|loaded| &loaded.about))?;
    let served = loaded.map_or(Ok(()), |loaded| server.run(&loaded));
    // The agent has gone. Returning could end the process before the watcher ends its group.
    served.or_else(|_| helper::end_own_group())
}

/// They are still there only if the agent has died while the library was loading.
fn tidy(copy: &Path) {
    let _ = (remove_file(copy.with_file_name(talk::COUNTER)), remove_file(copy));
    let _ = copy.parent().map(remove_dir);
}

fn unexpected() -> io::Error {
    ErrorKind::InvalidData.into()
}

impl Server {
    fn run(mut self, loaded: &Loaded) -> io::Result<()> {
        type Call = (Order, Option<String>);
        let ((Order::Init(setup, site), _), _) = self.hear::<Call>()? else {
            return Err(unexpected());
        };
        let socket = self.socket.clone();
        // If the agent has gone, so has this process in a moment.
        let log = move |level: u32, text: &str| {
            drop(talk::say(&socket, Chunks::default(), talk::LOG, &(level, text)));
        };
        let mut instance = match loaded.start(&setup, &site, Box::new(log)) {
            Ok(instance) => instance,
            Err(mut error) => return self.answer(|| error.init()),
        };
        self.answer(|| instance.init())?;
        loop {
            let ((order, user), items) = self.hear::<Call>()?;
            user.into_iter().for_each(|user| site.set_user(user));
            match order {
                Order::Connected(partner) => self.answer(|| instance.connected(&partner)),
                Order::Security { turn, token } => {
                    self.answer(|| Ok((instance.security(turn, &token)?, site.user())))
                }
                Order::Credentials(given) => {
                    self.answer(|| Ok((instance.credentials(given)?, site.user())))
                }
                Order::Segments(hook) => self.batch(&items, |item| instance.segment(hook, item)),
                Order::Messages => self.batch(&items, |item| instance.message(item)),
                Order::Retry { why, attempts } => {
                    let message = items.first().and_then(Message::unpack).ok_or_else(unexpected)?;
                    self.answer(|| instance.retry(&FailedDelivery { message, why, attempts }))
                }
                Order::End(why) => return self.answer(|| instance.end(&why)),
                Order::Load { .. } | Order::Init(..) => Err(unexpected()),
            }?;
        }
    }

    fn hear<T: DeserializeOwned>(&mut self) -> io::Result<(T, Vec<Bytes>)> {
        let mut items = Vec::new();
        loop {
            match self.listener.next(&self.socket)? {
                Some(RawFrame { kind: talk::ITEM, fields }) => items.push(fields),
                Some(words) => return Ok((serde_json::from_slice(&words.fields)?, items)),
                None => {}
            }
        }
    }

    fn reply(&self, items: Chunks, words: &impl Serialize) -> io::Result<()> {
        talk::say(&self.socket, items, talk::WORDS, words)
    }

    fn counted<T>(&self, call: impl FnOnce() -> T) -> T {
        self.counter.step();
        let answer = call();
        self.counter.step();
        answer
    }

    fn answer<T: Serialize>(&self, call: impl FnOnce() -> Answered<T>) -> io::Result<()> {
        self.reply(Chunks::default(), &self.counted(call))
    }

    /// Only what has changed goes back.
    fn batch<T: Carried>(
        &self,
        items: &[Bytes],
        mut call: impl FnMut(T) -> Answered<Answer<Verdict<T>>>,
    ) -> io::Result<()> {
        let batch = items.iter().map(T::unpack).collect::<Option<_>>().ok_or_else(unexpected)?;
        let mut changed = Chunks::default();
        let mut detach = |answer: Answer<Verdict<T>>| {
            answer.with(match &answer.value {
                Verdict::Pass => Verdict::Pass,
                Verdict::Reject(why) => Verdict::Reject(why.clone()),
                Verdict::Replace(item) => {
                    item.pack(&mut changed);
                    Verdict::Replace(())
                }
            })
        };
        let answers = each(batch, |item| self.counted(|| call(item)));
        let answers: Answers<()> =
            answers.into_iter().map(|answer| answer.map(&mut detach)).collect();
        self.reply(changed, &answers)
    }
}
