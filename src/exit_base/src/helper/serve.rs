//! The helper process, which loads one library and runs one instance of it for the agent.

use super::counter::CounterWriter;
use super::folder;
use super::frames::{self, SocketReader};
use super::library_protocol::{BatchReply, HookCall, HookRequest, LoadRequest, Packed};
use crate::exit::{ExitResult, ItemAnswer, Verdict, answer_each};
use crate::library::{self, Company, LibraryAbi, LoadedLibrary, LogFn};
use bytes::Bytes;
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::{fs, io};
use xmitq_core::exit_call::FailedDelivery;
use xmitq_core::message::{EnvelopeCodec, Message};
use xmitq_core::wire::command::MAX_FRAME;
use xmitq_core::wire::{Chunks, RawFrame};
use xmitq_platform::helper::{self, Socket};

/// Runs this process as a helper until its instance ends. `folder` is the helper's folder, and
/// `abis` are the interfaces that the agent may ask for.
pub fn serve(folder: &Path, abis: &[&dyn LibraryAbi]) -> io::Result<()> {
    let socket = helper::join_agent()?;
    let counter = CounterWriter::open(&folder.join(folder::COUNTER))?;
    // The folder is still there only if the agent dies while the library is loading.
    let leftover = folder.to_owned();
    helper::end_with_agent(socket.clone(), move || drop(fs::remove_dir_all(leftover)))?;
    let mut server = Server { socket, reader: SocketReader::new(MAX_FRAME), counter };
    let (LoadRequest { label }, _) = server.receive()?;
    let loaded = library::load(&folder::library_in(folder), &label, Company::Alone);
    server.reply(Chunks::default(), &loaded.as_ref().map(|library| &library.description))?;
    let Ok(library) = loaded else { return Ok(()) };
    // An error means that the agent has ended. Returning could end this process before the thread
    // that watches the agent has ended the rest of the process group.
    server.run(&library, abis).or_else(|_| helper::end_own_group())
}

fn bad_request() -> io::Error {
    io::ErrorKind::InvalidData.into()
}

struct Server {
    socket: Arc<Socket>,
    reader: SocketReader,
    counter: CounterWriter,
}

impl Server {
    fn run(mut self, library: &LoadedLibrary, abis: &[&dyn LibraryAbi]) -> io::Result<()> {
        let (HookRequest { call, .. }, _) = self.receive()?;
        let HookCall::Init { abi, setup, context } = call else { return Err(bad_request()) };
        let abi = abis.iter().find(|known| known.name() == abi).ok_or_else(bad_request)?;
        let mut instance = match abi.instantiate(library, &setup, &context, self.agent_log_fn()) {
            Ok(instance) => instance,
            Err(error) => return self.call::<usize>(|| Err(error.to_fault())),
        };
        self.call(|| instance.init())?;
        loop {
            let (HookRequest { call, user }, items) = self.receive()?;
            if let Some(user) = user {
                context.set_user(user);
            }
            match call {
                HookCall::Connected(partner) => self.call(|| instance.connected(&partner))?,
                HookCall::Security { turn, token } => {
                    self.call(|| Ok((instance.security(turn, &token)?, context.user())))?;
                }
                HookCall::Credentials(given) => {
                    self.call(|| Ok((instance.credentials(given)?, context.user())))?;
                }
                HookCall::Segments(hook) => {
                    self.call_batch(&items, |segment| instance.segment(hook, segment))?;
                }
                HookCall::Messages => {
                    self.call_batch(&items, |message| instance.message(message))?;
                }
                HookCall::Retry { refusal, attempts } => {
                    let unpack = |item| Message::unpack(item, &mut EnvelopeCodec::default());
                    let message = items.first().and_then(unpack).ok_or_else(bad_request)?;
                    let failure = FailedDelivery { message, why: refusal, attempts };
                    self.call(|| instance.retry(&failure))?;
                }
                HookCall::End(reason) => return self.call(|| instance.end(&reason)),
                HookCall::Init { .. } => return Err(bad_request()),
            }
        }
    }

    fn agent_log_fn(&self) -> LogFn {
        let socket = self.socket.clone();
        Box::new(move |level, text| {
            // This fails only if the agent has ended, and then this process is about to end too.
            let _ = frames::send(&socket, Chunks::default(), frames::LOG, &(level, text));
        })
    }

    /// Returns the next request, and the packed items that came before it.
    fn receive<T: DeserializeOwned>(&mut self) -> io::Result<(T, Vec<Bytes>)> {
        let mut items = Vec::new();
        loop {
            match self.reader.next(&self.socket)? {
                Some(RawFrame { kind: frames::ITEM, fields }) => items.push(fields),
                Some(request) => return Ok((serde_json::from_slice(&request.fields)?, items)),
                None => {}
            }
        }
    }

    fn reply(&self, items: Chunks, reply: &impl Serialize) -> io::Result<()> {
        frames::send(&self.socket, items, frames::CONTROL, reply).map(drop)
    }

    /// Calls a hook once, and sends its result.
    fn call<T: Serialize>(&self, hook: impl FnOnce() -> ExitResult<T>) -> io::Result<()> {
        self.reply(Chunks::default(), &self.counter.count_call(hook))
    }

    /// Calls a hook for each item, and sends the answers. Only the items that changed go back.
    fn call_batch<T: Packed>(
        &self,
        items: &[Bytes],
        mut hook: impl FnMut(T) -> ItemAnswer<T>,
    ) -> io::Result<()> {
        let mut envelopes = EnvelopeCodec::default();
        let batch: Option<_> = items.iter().map(|item| T::unpack(item, &mut envelopes)).collect();
        let batch = batch.ok_or_else(bad_request)?;
        let answers = answer_each(batch, |item| self.counter.count_call(|| hook(item)));
        let mut reply = BatchReply { count: answers.len(), exceptions: BTreeMap::new() };
        let mut replacements = Chunks::default();
        for (index, answer) in answers.into_iter().enumerate() {
            let answer = answer.map(|answer| {
                let verdict = detach_replacement(&answer.value, &mut envelopes, &mut replacements);
                answer.with_value(verdict)
            });
            if answer != Ok(Verdict::Pass.into()) {
                reply.exceptions.insert(index, answer);
            }
        }
        self.reply(replacements, &reply)
    }
}

/// Packs the replacement in a verdict, if there is one. Returns the verdict without it.
fn detach_replacement<T: Packed>(
    verdict: &Verdict<T>,
    envelopes: &mut EnvelopeCodec,
    replacements: &mut Chunks,
) -> Verdict<()> {
    match verdict {
        Verdict::Pass => Verdict::Pass,
        Verdict::Reject(refusal) => Verdict::Reject(refusal.clone()),
        Verdict::Replace(item) => {
            item.pack(envelopes, replacements);
            Verdict::Replace(())
        }
    }
}
