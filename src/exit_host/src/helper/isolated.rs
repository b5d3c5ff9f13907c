//! The agent's stand-in for an instance in a helper. It believes nothing that it has not checked,
//! since the library may have written over the helper's memory.

use super::patience::Patience;
use super::process::{Death, GARBLED, Helper};
use super::talk::{Carried, Order};
use crate::*;
use serde::de::DeserializeOwned;
use xmitq_core::message::text::clipped;
use xmitq_core::wire::Chunks;

pub struct Isolated {
    /// Once it has failed, how.
    helper: Result<Helper, Halt>,
    setup: Setup,
    site: Arc<ExitContext>,
    segment_size: usize,
}

impl Isolated {
    pub(crate) fn new(helper: Helper, setup: &Setup, site: &Arc<ExitContext>) -> Self {
        Self { helper: Ok(helper), setup: setup.clone(), site: site.clone(), segment_size: 0 }
    }

    fn ask<R: DeserializeOwned, T: Carried>(
        &mut self,
        hook: &str,
        order: Order,
        items: &[T],
    ) -> Answered<(R, Vec<Bytes>)> {
        let mut packed = Chunks::default();
        items.iter().for_each(|item| item.pack(&mut packed));
        let helper = self.helper.as_mut().map_err(|halt| halt.clone())?;
        let patience = match items {
            [] => Patience::capped(helper.timeout, Some(&self.site)),
            _ => Patience::full(helper.timeout, &self.site),
        };
        helper.ask(&(order, self.site.user()), packed, items.len(), patience).map_err(|death| {
            let when = if death.call.is_some() { "in" } else { "outside a call of" };
            self.fail(when, hook, death)
        })
    }

    fn ask_plain<R: DeserializeOwned>(&mut self, hook: &str, order: Order) -> Answered<R> {
        self.ask::<Answered<R>, Bytes>(hook, order, &[])?.0
    }

    fn fail(&mut self, when: &str, hook: &str, Death { what, call }: Death) -> Halt {
        let halt = Halt::Fault { what: format!("{what} {when} its {hook} hook"), item: call };
        self.helper = Err(halt.clone());
        halt
    }

    fn garbled(&mut self, hook: Hook) -> Halt {
        self.fail("in", hook.word(), Death { what: GARBLED.into(), call: None })
    }

    /// `may_replace` says whether the second item is fit to take the place of the first.
    fn batch<T: Carried>(
        &mut self,
        hook: Hook,
        order: Order,
        batch: &[T],
        may_replace: impl Fn(&T, &T) -> bool,
    ) -> Answers<T> {
        let (answers, items): (Answers<()>, _) = match self.ask(hook.word(), order, batch) {
            Ok(reply) => reply,
            Err(halt) => return vec![Err(halt)],
        };
        let mut items = items.iter();
        let restore = |(answer, given): (Answered<Answer<Verdict<()>>>, &T)| {
            let answer = match answer {
                Ok(answer) => answer,
                Err(halt) => return Some(Err(halt)),
            };
            let value = match &answer.value {
                Verdict::Pass => Verdict::Pass,
                Verdict::Reject(why) => {
                    (hook == Hook::Message).then(|| Verdict::Reject(why.clone()))?
                }
                Verdict::Replace(()) => Verdict::Replace(
                    T::unpack(items.next()?).filter(|item| may_replace(given, item))?,
                ),
            };
            Some(Ok(answer.with(value)))
        };
        let restored: Option<Vec<_>> = answers.into_iter().zip(batch).map(restore).collect();
        restored
            .filter(|answers| !answers.is_empty())
            .unwrap_or_else(|| vec![Err(self.garbled(hook))])
    }
}

impl Exit for Isolated {
    fn init(&mut self) -> Answered<usize> {
        self.ask_plain("init", Order::Init(self.setup.clone(), self.site.clone()))
    }

    fn connected(&mut self, partner: &Partner) -> Answered<()> {
        self.segment_size = partner.segment_size;
        self.ask_plain("connected", Order::Connected(partner.clone()))
    }

    fn end(&mut self, why: &str) -> Answered<()> {
        // An earlier fault has been reported.
        if self.helper.is_ok() {
            self.ask_plain::<()>("end", Order::End(why.into()))?;
        }
        if let Ok(helper) = &mut self.helper {
            helper.await_exit(Patience::capped(helper.timeout, Some(&self.site)));
        }
        Ok(())
    }

    fn security(&mut self, turn: u32, token: &[u8]) -> Answered<SecurityStep> {
        let order = Order::Security { turn, token: Bytes::copy_from_slice(token) };
        let (turn, user): (SecurityStep, Option<String>) = self.ask_plain("security", order)?;
        if matches!(&turn, SecurityStep::Token { token, .. } if token.len() > MAX_TOKEN) {
            return Err(self.garbled(Hook::Security));
        }
        user.iter().for_each(|user| self.site.set_user(clipped(user)));
        Ok(turn)
    }

    fn credentials(&mut self, given: Credentials) -> Answered<Credentials> {
        let (left, user): (_, Option<String>) =
            self.ask_plain("security", Order::Credentials(given))?;
        user.iter().for_each(|user| self.site.set_user(clipped(user)));
        Ok(left)
    }

    fn segments(&mut self, hook: Hook, batch: Vec<Bytes>) -> Answers<Bytes> {
        let max = self.segment_size;
        self.batch(hook, Order::Segments(hook), &batch, |_, output| output.len() <= max)
    }

    fn messages(&mut self, batch: Vec<Message>) -> Answers<Message> {
        let same_lane = |old: &Message, new: &Message| old.content.lane() == new.content.lane();
        self.batch(Hook::Message, Order::Messages, &batch, same_lane)
    }

    fn retry(
        &mut self,
        FailedDelivery { message, why, attempts }: &FailedDelivery,
    ) -> Answered<Answer<Retry>> {
        let order = Order::Retry { why: why.clone(), attempts: *attempts };
        let (answer, _): (Answered<Answer<Retry>>, _) =
            self.ask("retry", order, std::slice::from_ref(message))?;
        match answer? {
            Answer { value: Retry::After(delay), .. } if delay > MAX_DELAY => {
                Err(self.garbled(Hook::Retry))
            }
            answer => Ok(answer),
        }
    }
}
