//! Parsing the names and values of an MQRFH into a command.

use crate::error::CommandError;
use crate::glob::Glob;
use xmitq_core::message::Name;
use xmitq_ibm_structures::rfh::Pairs;
use xmitq_ibm_structures::{
    MQRC_RFH_COMMAND_ERROR, MQRC_RFH_DUPLICATE_PARM, MQRC_RFH_PARM_ERROR, MQRC_RFH_PARM_MISSING,
    MQRCCF_DEL_OPTIONS_ERROR, MQRCCF_PUB_OPTIONS_ERROR, MQRCCF_Q_MGR_NAME_ERROR,
    MQRCCF_Q_NAME_ERROR, MQRCCF_REG_OPTIONS_ERROR, MQRCCF_STREAM_ERROR, MQRCCF_TOPIC_ERROR,
};

/// IBM reserves the names with this prefix for the broker.
const RESERVED_PREFIX: &str = "MQPS";
pub const COMMAND: &str = "MQPSCommand";
pub const TOPIC: &str = "MQPSTopic";
pub const STREAM_NAME: &str = "MQPSStreamName";
pub const PUBLICATION_OPTIONS: &str = "MQPSPubOpts";
const REGISTRATION_OPTIONS: &str = "MQPSRegOpts";
const DELETION_OPTIONS: &str = "MQPSDelOpts";
const QUEUE_NAME: &str = "MQPSQName";
const MANAGER_NAME: &str = "MQPSQMgrName";

/// The most topics that a command or a registration may have.
pub const MAX_TOPICS: usize = 256;
const PERSISTENCE_OPTIONS: [&str; 4] = ["NonPers", "Pers", "PersAsPub", "PersAsQueue"];

/// A value of `MQPSCommand`. Each variant is spelled as in the MQRFH, and parsing relies on that.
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
    /// The names and values that a publisher sends on to its subscribers.
    pub publisher_pairs: Pairs,
    options: Vec<&'static str>,
}

/// Says whether a publisher may send this name on to its subscribers.
pub fn is_publisher_pair_name(name: &str) -> bool {
    !name.starts_with(RESERVED_PREFIX)
        || ["MQPSIntData", "MQPSStringData", "MQPSSeqNum", "MQPSPubTime"].contains(&name)
}

impl Verb {
    const ALL: [Self; 7] = [
        Self::RegPub,
        Self::DeregPub,
        Self::Publish,
        Self::DeletePub,
        Self::RegSub,
        Self::DeregSub,
        Self::ReqUpdate,
    ];

    fn parse(word: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|verb| format!("{verb:?}") == word)
    }

    pub fn is_for_stream(self) -> bool {
        matches!(self, Self::Publish | Self::DeletePub)
    }

    /// Returns the options that are supported under this name, and the reason code for any other.
    /// Returns `None` if the command takes no options under this name.
    fn supported_options(self, name: &str) -> Option<(&'static [&'static str], i32)> {
        match (self, name) {
            (Self::Publish, PUBLICATION_OPTIONS) => {
                let options = &["CorrelAsId", "NoReg", "OtherSubsOnly", "RetainPub"];
                Some((options, MQRCCF_PUB_OPTIONS_ERROR))
            }
            (Self::DeletePub, DELETION_OPTIONS) => Some((&[], MQRCCF_DEL_OPTIONS_ERROR)),
            (_, REGISTRATION_OPTIONS) => {
                Some((self.registration_options()?, MQRCCF_REG_OPTIONS_ERROR))
            }
            _ => None,
        }
    }

    fn registration_options(self) -> Option<&'static [&'static str]> {
        Some(match self {
            Self::DeletePub => return None,
            Self::RegPub | Self::Publish => &["Anon", "CorrelAsId"],
            Self::DeregPub => &["CorrelAsId", "DeregAll"],
            Self::DeregSub => &["CorrelAsId", "DeregAll", "VariableUserId"],
            Self::ReqUpdate => &["CorrelAsId", "VariableUserId"],
            Self::RegSub => &[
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
        })
    }
}

impl Command {
    pub fn parse(mut pairs: Pairs) -> Result<Self, CommandError> {
        let first = pairs.iter().position(|(name, _)| name.starts_with(RESERVED_PREFIX));
        let (name, word) = first.map(|index| pairs.remove(index)).unwrap_or_default();
        let Some(verb) = Verb::parse(&word).filter(|_| name == COMMAND) else {
            let detail = "the MQRFH has no valid command; the first parameter whose name starts \
                          with MQPS must be MQPSCommand, and its value must be a supported \
                          command, such as Publish or RegSub";
            return Err(CommandError::new(MQRC_RFH_COMMAND_ERROR, detail));
        };
        let mut command = Self {
            verb,
            topics: Vec::new(),
            stream: None,
            queue: None,
            manager: None,
            publisher_pairs: Pairs::new(),
            options: Vec::new(),
        };
        for (name, value) in pairs {
            command.add_pair(&name, &value).map_err(|error| error.with_parameter(&name, value))?;
        }
        command.validate()?;
        Ok(command)
    }

    pub fn has_option(&self, option: &str) -> bool {
        self.options.contains(&option)
    }

    fn add_pair(&mut self, name: &str, value: &str) -> Result<(), CommandError> {
        let is_publisher_pair = match self.verb {
            Verb::Publish => is_publisher_pair_name(name),
            _ => !name.starts_with(RESERVED_PREFIX),
        };
        match name {
            TOPIC => self.add_topic(value),
            STREAM_NAME => set_name_once(&mut self.stream, value, MQRCCF_STREAM_ERROR),
            // A blank name counts as none.
            QUEUE_NAME | MANAGER_NAME if value.trim_end().is_empty() => Ok(()),
            QUEUE_NAME => set_name_once(&mut self.queue, value, MQRCCF_Q_NAME_ERROR),
            MANAGER_NAME => set_name_once(&mut self.manager, value, MQRCCF_Q_MGR_NAME_ERROR),
            COMMAND => Err(duplicate_parameter_error()),
            _ if is_publisher_pair => {
                self.publisher_pairs.push((name.into(), value.into()));
                Ok(())
            }
            _ => self.add_option(name, value),
        }
    }

    fn add_topic(&mut self, value: &str) -> Result<(), CommandError> {
        if self.topics.len() == MAX_TOPICS {
            let detail =
                format!("the command has more than {MAX_TOPICS} topics, which is the limit");
            return Err(CommandError::new(MQRCCF_TOPIC_ERROR, detail));
        }
        let glob = Glob::try_from(value.to_owned())
            .map_err(|why| CommandError::new(MQRCCF_TOPIC_ERROR, why))?;
        if !self.topics.contains(&glob) {
            self.topics.push(glob);
        }
        Ok(())
    }

    fn add_option(&mut self, name: &str, value: &str) -> Result<(), CommandError> {
        let unsupported = |reason_code| {
            CommandError::new(
                reason_code,
                format!("the {:?} command does not support this parameter or option", self.verb),
            )
        };
        let Some((supported, reason_code)) = self.verb.supported_options(name) else {
            return Err(unsupported(MQRC_RFH_PARM_ERROR));
        };
        if value == "None" {
            return Ok(());
        }
        let Some(option) = supported.iter().find(|option| **option == value) else {
            return Err(unsupported(reason_code));
        };
        if !self.has_option(option) {
            self.options.push(option);
        }
        Ok(())
    }

    /// Checks the rules that involve more than one name.
    fn validate(&self) -> Result<(), CommandError> {
        if matches!(self.verb, Verb::RegPub | Verb::Publish)
            && let Some(glob) = self.topics.iter().find(|glob| glob.exact_topic().is_none())
        {
            let detail = "the topic contains a wildcard (* or ?), which a publisher cannot use; to \
                          use these as ordinary characters, write `%*` or `%?`";
            let error = CommandError::new(MQRCCF_TOPIC_ERROR, detail);
            return Err(error.with_parameter(TOPIC, glob.clone()));
        }
        let deregisters_all = self.has_option("DeregAll");
        if self.topics.is_empty() && !deregisters_all {
            return Err(CommandError::new(
                MQRC_RFH_PARM_MISSING,
                "the command names no topic; add the parameter MQPSTopic",
            ));
        }
        if !self.topics.is_empty() && deregisters_all {
            return Err(CommandError::new(
                MQRCCF_REG_OPTIONS_ERROR,
                "the command has both the option DeregAll and the parameter MQPSTopic; remove one \
                 of the two",
            ));
        }
        if self.verb == Verb::ReqUpdate && self.topics.len() > 1 {
            return Err(CommandError::new(
                MQRC_RFH_DUPLICATE_PARM,
                "the ReqUpdate command has more than one MQPSTopic; send a separate command for \
                 each topic",
            ));
        }
        if PERSISTENCE_OPTIONS.iter().filter(|option| self.has_option(option)).count() > 1 {
            let detail = "the command has more than one persistence option; use only one of \
                          NonPers, Pers, PersAsPub and PersAsQueue";
            return Err(CommandError::new(MQRCCF_REG_OPTIONS_ERROR, detail));
        }
        Ok(())
    }
}

/// Sets `field`, and fails if it is already set. `reason_code` is reported if the value is not a
/// valid name.
fn set_name_once(
    field: &mut Option<Name>,
    value: &str,
    reason_code: i32,
) -> Result<(), CommandError> {
    let parsed = value.trim_end().parse::<Name>();
    let name = parsed.map_err(|why| CommandError::new(reason_code, why.to_string()))?;
    if field.is_some() {
        return Err(duplicate_parameter_error());
    }
    *field = Some(name);
    Ok(())
}

fn duplicate_parameter_error() -> CommandError {
    CommandError::new(MQRC_RFH_DUPLICATE_PARM, "the parameter is given more than once")
}
