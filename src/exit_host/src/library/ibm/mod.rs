//! Exits that were written for IBM MQ. `docs/ibm-exits.md` says how they are called.

mod call;
mod credentials;
mod definition;
mod entry_points;
mod lent;
mod retry;
mod security;

pub use call::Function;
pub use definition::Mention;

use super::host::Log;
use super::{Hosted, abi};
use crate::*;
use call::{Said, Slot};
use definition::Definition;
use xmitq_core::message::text::joined;
use xmitq_ibm_structures::transmission::{self, Shown, Unfit};
use xmitq_ibm_structures::*;
use xmitq_platform::wall_clock;

/// What stands before the frames in a transmission: these, and the whole length.
const EYECATCHER: &[u8; 4] = b"TSH ";
const PREFIX: usize = 8;
/// What an exit finds in its buffer when it is called with no data.
const SMALL_BUFFER: usize = 4000;

pub struct Instance {
    /// One for each hook. To IBM's interface, a send exit and a receive exit are two.
    slots: Vec<Slot>,
    definition: Definition,
    site: Arc<ExitContext>,
    log: Log,
    ids: Ids,
    /// The capacity of a segment, and how much of it is kept for later send exits.
    segment: (usize, usize),
    dialogue: security::Dialogue,
    patience: retry::Patience,
    credentials: Option<credentials::Shown>,
}

impl Instance {
    pub(super) fn new(
        function: Function,
        mention: &Mention,
        setup: &Setup,
        site: &Arc<ExitContext>,
        log: Log,
    ) -> Self {
        let data = setup.settings.get("data").first().map_or("", String::as_str);
        let slot = |&hook| Slot::new(function, hook, mention.number(hook), data, &site.partner);
        Self {
            slots: setup.hooks.iter().map(slot).collect(),
            definition: Definition::new(mention, site),
            site: site.clone(),
            log,
            ids: Ids::default(),
            segment: (0, 0),
            dialogue: security::Dialogue::new(site),
            patience: retry::Patience::new(mention.put_retries, site.put_retry_interval),
            credentials: None,
        }
    }

    fn slot(&mut self, hook: Hook) -> Answered<(&mut Slot, &mut Definition)> {
        let slot = self.slots.iter_mut().find(|slot| slot.hook == hook);
        Ok((slot.ok_or_else(|| not_offered(hook))?, &mut self.definition))
    }
}

impl Exit for Instance {
    fn init(&mut self) -> Answered<usize> {
        let (before, mut reserved) = (self.definition.read(), 0);
        for slot in &mut self.slots {
            let said = slot.call(MQXR_INIT, &mut self.definition, &[], SMALL_BUFFER, |_| {});
            match (said.response(), slot.hook) {
                (MQXCC_OK, Hook::Send) => {
                    let wrong = |_| Halt::Close("it set a negative ExitSpace".into());
                    reserved = said.parameters.ExitSpace.try_into().map_err(wrong)?;
                }
                (MQXCC_OK, _) => {}
                (MQXCC_SUPPRESS_EXIT, hook) if hook != Hook::Security => slot.is_suppressed = true,
                _ => return Err(said.closes()),
            }
        }
        let mut changed = before.changed_fields(&self.definition.read());
        changed
            .retain(|field| !(field.contains("MCAUser") && self.slots[0].hook == Hook::Security));
        if !changed.is_empty() {
            let fields = joined(changed, ", ");
            (self.log)(abi::WARN, &format!("its change of {fields} in MQCD is not acted on"));
        }
        Ok(reserved)
    }

    fn connected(&mut self, partner: &Partner) -> Answered<()> {
        self.segment = (PREFIX + partner.segment_size, partner.reserved_later);
        self.dialogue.partner_has_exit = partner.has_security_exit;
        let issuer = self.definition.meet(partner.certificate.as_deref());
        self.slots.iter_mut().for_each(|slot| slot.meet(self.segment.0, issuer));
        Ok(())
    }

    fn end(&mut self, _: &str) -> Answered<()> {
        for slot in self.slots.iter_mut().rev().filter(|slot| slot.has_been_called) {
            slot.call(MQXR_TERM, &mut self.definition, &[], SMALL_BUFFER, |_| {});
        }
        Ok(())
    }

    fn security(&mut self, _: u32, token: &[u8]) -> Answered<SecurityStep> {
        let turn = match self.dialogue.reason_for(token) {
            Some(reason) => {
                let (slot, definition) = self.slot(Hook::Security)?;
                let said = slot.call(reason, definition, &[token], SMALL_BUFFER, |_| {});
                let turn = security::turn(&said, slot)?;
                self.dialogue.take(turn)
            }
            None => SecurityStep::Accept,
        };
        self.definition.user()?.into_iter().for_each(|user| self.site.set_user(user));
        Ok(turn)
    }

    fn credentials(&mut self, given: Credentials) -> Answered<Credentials> {
        let address = self.credentials.insert(credentials::Shown::new(&given)).address();
        if self.site.answers_clients() {
            self.definition.show(&given);
        }
        let (slot, definition) = self.slot(Hook::Security)?;
        let said = slot
            .call(MQXR_SEC_PARMS, definition, &[], SMALL_BUFFER, |it| it.SecurityParms = address);
        if said.check(&[MQXCC_OK, MQXCC_SUPPRESS_FUNCTION])? != MQXCC_OK {
            return Err(Halt::Refuse(said.explanation()));
        }
        self.definition.user()?.into_iter().for_each(|user| self.site.set_user(user));
        let unclaimed =
            || Credentials { user: given.user.filter(|_| address == 0), password: None };
        Ok(credentials::read(said.parameters.SecurityParms)?.unwrap_or_else(unclaimed))
    }

    fn segments(&mut self, hook: Hook, batch: Vec<Bytes>) -> Answers<Bytes> {
        each(batch, |segment| self.segment(hook, segment))
    }

    fn messages(&mut self, batch: Vec<Message>) -> Answers<Message> {
        each(batch, |message| self.message(message))
    }

    fn retry(&mut self, failure: &FailedDelivery) -> Answered<Answer<Retry>> {
        let shown = Shown::new(&failure.message, &mut self.ids, wall_clock());
        let interval = self.patience.interval(failure);
        let (slot, definition) = self.slot(Hook::Retry)?;
        let data = [&shown.header[..], failure.message.content.body()];
        let said = (!slot.is_suppressed).then(|| {
            slot.call(MQXR_RETRY, definition, &data, 0, |parameters| {
                parameters.HeaderLength = shown.header.len() as i32;
                parameters.MsgRetryCount = descriptor::clamped(failure.attempts.saturating_sub(1));
                parameters.MsgRetryInterval = interval;
                parameters.MsgRetryReason = reasons::of_refusal(&failure.why);
            })
        });
        self.patience.answer(said, failure)
    }
}

impl Hosted for Instance {
    fn segment(&mut self, hook: Hook, segment: Bytes) -> Answered<Answer<Verdict<Bytes>>> {
        let (whole, later) = self.segment;
        let (slot, definition) = self.slot(hook)?;
        if slot.is_suppressed {
            return Ok(no_more_calls(Verdict::Pass));
        }
        let prefix = [*EYECATCHER, ((PREFIX + segment.len()) as u32).to_be_bytes()].concat();
        let capacity = if hook == Hook::Send { whole.saturating_sub(later) } else { whole };
        let said = slot.call(MQXR_XMIT, definition, &[&prefix, &segment], capacity, |_| {});
        said.check(&[MQXCC_OK, MQXCC_SUPPRESS_EXIT])?;
        let broken = || Halt::Close("it changed the first 8 bytes, which are the agent's".into());
        let output = slot.output(&said, whole)?.strip_prefix(&prefix[..]).ok_or_else(broken)?;
        let is_same = *output == segment;
        Ok(said.with_flags(if is_same {
            Verdict::Pass
        } else {
            Verdict::Replace(output.to_vec().into())
        }))
    }

    fn message(&mut self, message: Message) -> Answered<Answer<Verdict<Message>>> {
        let Self { slots, definition, site, ids, .. } = self;
        let (slot, now) = (&mut slots[0], wall_clock());
        if slot.is_suppressed {
            return Ok(no_more_calls(Verdict::Pass));
        }
        let shown = Shown::new(&message, ids, now);
        let data = [&shown.header[..], message.content.body()];
        let capacity = transmission::MAX_LEN + site.max_message_size;
        let said = slot.call(MQXR_MSG, definition, &data, capacity, |parameters| {
            parameters.HeaderLength = shown.header.len() as i32;
        });
        if said.check(&[MQXCC_OK, MQXCC_SUPPRESS_EXIT, MQXCC_SUPPRESS_FUNCTION])?
            == MQXCC_SUPPRESS_FUNCTION
        {
            return Ok(
                said.with_flags(Verdict::Reject(reasons::suppressed(said.parameters.Feedback)))
            );
        }
        let changed = match shown.read(message.clone(), slot.output(&said, usize::MAX)?, ids, now) {
            Ok(changed) => changed,
            Err(Unfit::Oversized(why)) => return Ok(said.with_flags(Verdict::Reject(why.into()))),
            Err(Unfit::Broken(what)) => return Err(Halt::Close(format!("it {what}"))),
        };
        let changed = match authority(&said, site)? {
            Some(by_author) => {
                let mut message = changed.unwrap_or(message);
                message.envelope.needs_authors_authority = Some(by_author);
                Some(message)
            }
            None => changed,
        };
        Ok(said.with_flags(changed.map_or(Verdict::Pass, Verdict::Replace)))
    }
}

/// Whether the put is to be checked against the message's user, if the exit has a say on that.
fn authority(said: &Said, site: &ExitContext) -> Answered<Option<bool>> {
    match (said.has(MQXR2_PUT_WITH_DEF_USERID), said.has(MQXR2_PUT_WITH_MSG_USERID)) {
        (false, false) => Ok(None),
        (true, true) => Err(Halt::Close("it asked for the put to be made as two users".into())),
        _ if site.sends => {
            Err(Halt::Close("it named a user for the put, at the end that sends".into()))
        }
        (_, by_author) => Ok(Some(by_author)),
    }
}

fn no_more_calls<T>(value: T) -> Answer<T> {
    Answer { last_call: true, ..value.into() }
}
