//! From the names and values of an MQRFH to a command.

use super::glob::Glob;
use xmitq_core::message::{Name, Reason, Refusal};
use xmitq_ibm_structures::rfh::{BadHeader, Pairs};
use xmitq_ibm_structures::*;

pub const COMMAND: &str = "MQPSCommand";
pub const TOPIC: &str = "MQPSTopic";
pub const STREAM: &str = "MQPSStreamName";
pub const PUBLICATION_OPTIONS: &str = "MQPSPubOpts";
const REGISTRATION_OPTIONS: &str = "MQPSRegOpts";
const DELETION_OPTIONS: &str = "MQPSDelOpts";
const QUEUE: &str = "MQPSQName";
const MANAGER: &str = "MQPSQMgrName";

/// In one command, and in one registration.
pub const MAX_TOPICS: usize = 256;
pub const PERSISTENCES: [&str; 4] = ["NonPers", "Pers", "PersAsPub", "PersAsQueue"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verb {
    RegPub,
    DeregPub,
    Publish,
    DeletePub,
    RegSub,
    DeregSub,
    ReqUpdate,
}

pub struct Command {
    pub verb: Verb,
    pub topics: Vec<Glob>,
    pub stream: Option<Name>,
    pub queue: Option<Name>,
    pub manager: Option<Name>,
    /// What a publisher sends on to its subscribers.
    pub carried: Pairs,
    options: Vec<&'static str>,
}

/// Why a command has failed.
#[derive(Debug)]
pub struct Fault {
    /// A warning if the command has taken effect in part.
    pub completion: i32,
    pub reason: i32,
    pub detail: String,
    /// The name and the value that are to blame.
    pub culprit: Option<(String, String)>,
}

impl Fault {
    pub fn new(reason: i32, detail: impl Into<String>) -> Self {
        Self { completion: MQCC_FAILED, reason, detail: detail.into(), culprit: None }
    }

    pub fn at(self, name: &str, value: impl Into<String>) -> Self {
        Self { culprit: Some((name.into(), value.into())), ..self }
    }
}

impl From<BadHeader> for Fault {
    fn from(BadHeader(reason, detail): BadHeader) -> Self {
        Self::new(reason, detail)
    }
}

impl From<Refusal> for Fault {
    fn from(why: Refusal) -> Self {
        let is_barred = why.reason == Reason::NotAuthorized;
        Self::new(
            if is_barred { MQRCCF_NOT_AUTHORIZED } else { reasons::of(&why.reason) },
            why.detail,
        )
    }
}

/// Whether a publisher may send this name on.
pub fn is_carried(name: &str) -> bool {
    !name.starts_with("MQPS")
        || ["MQPSIntData", "MQPSStringData", "MQPSSeqNum", "MQPSPubTime"].contains(&name)
}

impl Verb {
    fn read(word: &str) -> Option<Self> {
        let all = [Self::RegPub, Self::DeregPub, Self::Publish, Self::DeletePub];
        let all = all.into_iter().chain([Self::RegSub, Self::DeregSub, Self::ReqUpdate]);
        all.into_iter().find(|verb| format!("{verb:?}") == word)
    }

    pub fn is_for_stream(self) -> bool {
        matches!(self, Self::Publish | Self::DeletePub)
    }

    /// The options that are supported under this name, and the reason for any other.
    fn options(self, name: &str) -> Option<(&'static [&'static str], i32)> {
        let registration: &[_] = match (self, name) {
            (Self::Publish, PUBLICATION_OPTIONS) => {
                let words = &["CorrelAsId", "NoReg", "OtherSubsOnly", "RetainPub"];
                return Some((words, MQRCCF_PUB_OPTIONS_ERROR));
            }
            (Self::DeletePub, DELETION_OPTIONS) => return Some((&[], MQRCCF_DEL_OPTIONS_ERROR)),
            (Self::DeletePub, _) => return None,
            (Self::RegPub | Self::Publish, _) => &["Anon", "CorrelAsId"],
            (Self::DeregPub, _) => &["CorrelAsId", "DeregAll"],
            (Self::DeregSub, _) => &["CorrelAsId", "DeregAll", "VariableUserId"],
            (Self::ReqUpdate, _) => &["CorrelAsId", "VariableUserId"],
            (Self::RegSub, _) => &[
                "Anon",
                "CorrelAsId",
                "DupsOK",
                "InclStreamName",
                "InformIfRet",
                "NewPubsOnly",
                "NoAlter",
                "NonPers",
                "Pers",
                "PersAsPub",
                "PersAsQueue",
                "PubOnReqOnly",
                "VariableUserId",
            ],
        };
        (name == REGISTRATION_OPTIONS).then_some((registration, MQRCCF_REG_OPTIONS_ERROR))
    }
}

impl Command {
    pub fn read(mut pairs: Pairs) -> Result<Self, Fault> {
        let first = pairs.iter().position(|(name, _)| name.starts_with("MQPS"));
        let (name, word) = first.map(|at| pairs.remove(at)).unwrap_or_default();
        let Some(verb) = Verb::read(&word).filter(|_| name == COMMAND) else {
            let detail = "its first MQPS name must be MQPSCommand, with a command as its value";
            return Err(Fault::new(MQRC_RFH_COMMAND_ERROR, detail));
        };
        let (topics, stream, queue, manager, carried, options) = Default::default();
        let mut command = Self { verb, topics, stream, queue, manager, carried, options };
        for (name, value) in pairs {
            command.take(&name, &value).map_err(|fault| fault.at(&name, value))?;
        }
        command.check().map(|()| command)
    }

    pub fn has(&self, option: &str) -> bool {
        self.options.contains(&option)
    }

    fn take(&mut self, name: &str, value: &str) -> Result<(), Fault> {
        let once = |into: &mut Option<Name>, reason| {
            let parsed =
                value.trim_end().parse().map_err(|why| Fault::new(reason, format!("{why}")))?;
            let twice = |_| Err(Fault::new(MQRC_RFH_DUPLICATE_PARM, "it is given twice"));
            into.replace(parsed).map_or(Ok(()), twice)
        };
        match name {
            TOPIC if self.topics.len() == MAX_TOPICS => {
                return Err(Fault::new(
                    MQRCCF_TOPIC_ERROR,
                    format!("a command may have {MAX_TOPICS} topics"),
                ));
            }
            TOPIC => {
                let glob = Glob::try_from(value.to_owned())
                    .map_err(|why| Fault::new(MQRCCF_TOPIC_ERROR, why))?;
                self.topics.extend(Some(glob).filter(|glob| !self.topics.contains(glob)));
            }
            STREAM => once(&mut self.stream, MQRCCF_STREAM_ERROR)?,
            QUEUE | MANAGER if value.trim_end().is_empty() => {}
            QUEUE => once(&mut self.queue, MQRCCF_Q_NAME_ERROR)?,
            MANAGER => once(&mut self.manager, MQRCCF_Q_MGR_NAME_ERROR)?,
            COMMAND => return Err(Fault::new(MQRC_RFH_DUPLICATE_PARM, "it is given twice")),
            _ if is_carried(name) && (self.verb == Verb::Publish || !name.starts_with("MQPS")) => {
                self.carried.push((name.into(), value.into()));
            }
            _ => self.take_option(name, value)?,
        }
        Ok(())
    }

    fn take_option(&mut self, name: &str, value: &str) -> Result<(), Fault> {
        let unsupported =
            |reason| Fault::new(reason, format!("{:?} does not support it", self.verb));
        let (words, reason) =
            self.verb.options(name).ok_or_else(|| unsupported(MQRC_RFH_PARM_ERROR))?;
        let word = words.iter().chain(&["None"]).find(|word| **word == value);
        let word = word.ok_or_else(|| unsupported(reason))?;
        self.options.extend(Some(word).filter(|word| !self.has(word)));
        Ok(())
    }

    fn check(&self) -> Result<(), Fault> {
        let names_one = matches!(self.verb, Verb::RegPub | Verb::Publish);
        let wildcard = self.topics.iter().find(|glob| names_one && glob.topic().is_none());
        let (reason, detail) = match (self.topics.len(), self.has("DeregAll"), wildcard) {
            (_, _, Some(glob)) => {
                let detail = "a publisher's topic has no wildcard; write %* for *, and %? for ?";
                return Err(Fault::new(MQRCCF_TOPIC_ERROR, detail).at(TOPIC, glob.clone()));
            }
            (0, false, _) => (MQRC_RFH_PARM_MISSING, "it has no MQPSTopic"),
            (1.., true, _) => (MQRCCF_REG_OPTIONS_ERROR, "DeregAll takes no MQPSTopic"),
            (2.., ..) if self.verb == Verb::ReqUpdate => {
                (MQRC_RFH_DUPLICATE_PARM, "ReqUpdate takes one MQPSTopic")
            }
            _ if PERSISTENCES.iter().filter(|option| self.has(option)).count() > 1 => {
                (MQRCCF_REG_OPTIONS_ERROR, "it has two options for persistence")
            }
            _ => return Ok(()),
        };
        Err(Fault::new(reason, detail))
    }
}
