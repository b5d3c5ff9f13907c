//! Reading the commands of one queue: the control queue, or a stream.

use super::author::Author;
use super::command::{Command, Fault, Verb};
use super::control::Control;
use super::glob::{self, Glob};
use super::intake::{Intake, Put, Work};
use super::{APPLICATION_TYPE, Broker, PAUSE, response, stream};
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;
use xmitq_core::config::Permission;
use xmitq_core::message::{Address, Headers, Message, Name, Reason, Refusal, TopicPattern};
use xmitq_core::wire::command::Delivery;
use xmitq_ibm_structures::descriptor::Form;
use xmitq_ibm_structures::*;
use xmitq_manager::Checked;

/// A command, with the message that has brought it.
pub struct Order<'a> {
    pub command: Command,
    pub n: u64,
    pub author: Author,
    pub headers: Headers,
    pub expiry: Option<u64>,
    /// What follows the MQRFH.
    pub data: (Form, &'a [u8]),
}

/// Why a command has no result.
pub enum Halt {
    Failed(Fault),
    /// The command stays where it is.
    Store(Refusal),
}

impl From<Fault> for Halt {
    fn from(fault: Fault) -> Self {
        Self::Failed(fault)
    }
}

impl From<Refusal> for Halt {
    fn from(why: Refusal) -> Self {
        if why.reason == Reason::StoreUnavailable {
            Self::Store(why)
        } else {
            Self::Failed(why.into())
        }
    }
}

/// What is to be put in the commit that removes the command.
pub type Obeyed = Result<Vec<Put>, Halt>;

struct Desk {
    broker: Arc<Broker>,
    queue: Name,
    intake: Intake,
    /// None at a stream.
    control: Option<Control>,
}

pub async fn attend(broker: Arc<Broker>, queue: Name) {
    loop {
        let Err(why) = run(broker.clone(), queue.clone()).await;
        broker.warn(format_args!("cannot read {queue}: {why}"));
        tokio::time::sleep(PAUSE).await;
    }
}

async fn run(broker: Arc<Broker>, queue: Name) -> Checked<Infallible> {
    let is_control = queue == broker.def.control;
    let control = if is_control { Some(Control::start(&broker).await?) } else { None };
    let intake =
        Intake::open(&broker.agent, Address::from(queue.clone()).into(), String::new()).await?;
    let mut desk = Desk { broker, queue, intake, control };
    loop {
        match desk.intake.next(Duration::MAX, std::future::pending()).await {
            Ok(got) => desk.serve(&got).await?,
            // The subscribers go on being served.
            Err(why) if why.reason == Reason::GetInhibited => tokio::time::sleep(PAUSE).await,
            Err(why) => return Err(why),
        }
    }
}

impl<'a> Order<'a> {
    fn read(
        Delivery { n, message: Message { envelope, content }, .. }: &'a Delivery,
    ) -> Result<Self, Fault> {
        let headers = content.headers();
        if headers.context.application_type.as_deref() == Some(APPLICATION_TYPE) {
            let detail = "a broker has made it, and it could go round for ever";
            return Err(Fault::new(MQRCCF_INCORRECT_Q, detail));
        }
        let (header, data) = rfh::Header::read(Form::of(&headers), content.body())?;
        let (command, author) =
            (Command::read(header.pairs)?, Author::of(envelope, &headers.context));
        Ok(Self {
            command,
            n: *n,
            author,
            headers,
            expiry: envelope.expiry,
            data: (header.form, data),
        })
    }

    /// As every client names them.
    pub fn topics(&self, broker: &Broker, stream: &Name) -> Vec<Glob> {
        let prefix = broker.prefix(stream);
        self.command.topics.iter().map(|glob| glob.after(&prefix)).collect()
    }

    /// The same, if the author has this right to all that each may match.
    pub fn permitted_topics(
        &self,
        broker: &Broker,
        stream: &Name,
        right: fn(&TopicPattern) -> Permission,
    ) -> Result<Vec<Glob>, Fault> {
        let globs = self.topics(broker, stream);
        glob::check_effort(&globs).map_err(|why| Fault::new(MQRCCF_TOPIC_ERROR, why))?;
        for glob in &globs {
            let whole =
                Glob::try_from(String::from(glob.clone())).ok().and_then(|glob| glob.cover());
            let cover =
                whole.ok_or_else(|| Fault::new(MQRCCF_TOPIC_ERROR, "a topic is too long"))?;
            self.author.check(&broker.agent, right(&cover))?;
        }
        Ok(globs)
    }
}

impl Desk {
    /// Publications share a commit. Any other command acts at once, and so has one of its own.
    async fn serve(&mut self, mut got: &[Delivery]) -> Checked {
        while !got.is_empty() {
            let (mut work, mut taken, mut is_alone) = (Work::default(), 0, false);
            for delivery in got {
                let order = Order::read(delivery);
                let acts = order.as_ref().is_ok_and(|order| order.command.verb != Verb::Publish);
                if is_alone || (acts && taken > 0) {
                    break;
                }
                (is_alone, taken) = (acts, taken + 1);
                let outcome = match self.obey(order).await {
                    Ok(puts) => Ok(puts),
                    Err(Halt::Failed(fault)) => Err(fault),
                    Err(Halt::Store(why)) => return Err(why),
                };
                response::conclude(&self.broker, &mut work, delivery, outcome).await?;
            }
            match (self.intake.commit(work, &got[..taken]).await, taken) {
                (Ok(()), _) => got = &got[taken..],
                (Err(why), 1) if !self.waits_for(&why) => {
                    self.fail(&got[0], why).await?;
                    got = &got[1..];
                }
                (Err(why), _) => return self.try_later(got, &why, taken).await,
            }
            if let Some(control) = &mut self.control {
                control.resume().await?;
            }
        }
        Ok(())
    }

    async fn obey(&mut self, order: Result<Order<'_>, Fault>) -> Obeyed {
        let (order, def) = (order?, &self.broker.def);
        match (&mut self.control, order.command.verb.is_for_stream()) {
            (Some(control), false) => control.obey(&order).await,
            (None, true) => stream::obey(&self.broker, &self.queue, order).await,
            (_, is_for_stream) => {
                let place = if is_for_stream { "a stream" } else { def.control.as_str() };
                let detail = format!("{:?} is put to {place}", order.command.verb);
                Err(Fault::new(MQRCCF_INCORRECT_Q, detail).into())
            }
        }
    }

    /// A stream keeps its order. One subscriber's full queue must not hold up the commands of all.
    fn waits_for(&self, why: &Refusal) -> bool {
        why.reason == Reason::StoreUnavailable
            || (self.control.is_none() && why.reason.is_transient())
    }

    async fn try_later(&mut self, got: &[Delivery], why: &Refusal, tried: usize) -> Checked {
        self.intake.give_back(got).await?;
        if tried == 1 {
            self.broker.warn(format_args!("{} waits: {why}", self.queue));
            tokio::time::sleep(PAUSE).await;
        }
        Ok(())
    }

    /// For a command whose puts are refused.
    async fn fail(&mut self, delivery: &Delivery, why: Refusal) -> Checked {
        let has_registered = Order::read(delivery).is_ok_and(|it| it.command.verb == Verb::RegSub);
        let completion = if has_registered { MQCC_WARNING } else { MQCC_FAILED };
        let (mut work, fault) = (Work::default(), Fault { completion, ..why.into() });
        response::conclude(&self.broker, &mut work, delivery, Err(fault)).await?;
        self.intake.commit(work, std::slice::from_ref(delivery)).await
    }
}
