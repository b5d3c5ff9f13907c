//! Implements MQPUT and MQPUT1.

use crate::connection::Connection;
use crate::failure::{Outcome, check_options, failed, require, unexpected_reply, warning};
use crate::object::{Object, Target, VariableStrings};
use crate::open::CONTEXTS;
use std::time::Duration;
use xmitq_client::Error;
use xmitq_core::message::{Content, Context, Envelope, Headers, Id, report};
use xmitq_core::wire::command::{Command, ContextChoice, ContextPart, PutOptions, Reply};
use xmitq_core::wire::inquiry::Inquiry;
use xmitq_ibm_structures::*;
use xmitq_platform::wall_clock;

const SYNCPOINTS: i32 = MQPMO_SYNCPOINT | MQPMO_NO_SYNCPOINT;
/// Each of the four MQPMO options in `CONTEXTS` has the same bit as the MQOO option of the same
/// name.
const CONTEXT_CHOICES: i32 = CONTEXTS | MQPMO_DEFAULT_CONTEXT | MQPMO_NO_CONTEXT;
/// MQPMO_ASYNC_RESPONSE permits an asynchronous put but does not require one.
const RESPONSES: i32 = MQPMO_ASYNC_RESPONSE | MQPMO_SYNC_RESPONSE;
const COMMON_OPTIONS: i32 = SYNCPOINTS
    | CONTEXT_CHOICES
    | RESPONSES
    | MQPMO_NEW_MSG_ID
    | MQPMO_NEW_CORREL_ID
    | MQPMO_FAIL_IF_QUIESCING;
const TOPIC_OPTIONS: i32 = MQPMO_RETAIN | MQPMO_SUPPRESS_REPLYTO | MQPMO_WARN_IF_NO_SUBS_MATCHED;
const REPORTS: i32 = MQRO_COA_WITH_FULL_DATA
    | MQRO_COD_WITH_FULL_DATA
    | MQRO_EXPIRATION_WITH_FULL_DATA
    | MQRO_EXCEPTION_WITH_FULL_DATA
    | MQRO_PAN
    | MQRO_NAN;
const REPORT_MODIFIERS: i32 =
    MQRO_PASS_MSG_ID | MQRO_PASS_CORREL_ID | MQRO_PASS_DISCARD_AND_EXPIRY | MQRO_DISCARD_MSG;
/// The highest valid MsgType or Feedback.
const MAX_NUMBER: i32 = 999_999_999;

impl Connection {
    pub fn put(&mut self, handle: i32, md: &mut MQMD, pmo: &mut MQPMO, body: &[u8]) -> Outcome {
        let object = self.objects.get(handle)?;
        require(
            object.has_option(MQOO_OUTPUT),
            MQRC_NOT_OPEN_FOR_OUTPUT,
            "cannot put a message, because the object was not opened with MQOO_OUTPUT",
        )?;
        check_opened_for(object, pmo.Options)?;
        (pmo.ResolvedQName, pmo.ResolvedQMgrName) = object.resolved_names();
        let target = object.target.clone();
        self.put_to(target, md, pmo, body)
    }

    pub fn put_one(
        &mut self,
        od: &mut MQOD,
        strings: &mut VariableStrings,
        md: &mut MQMD,
        pmo: &mut MQPMO,
        body: &[u8],
    ) -> Outcome {
        let object = self.resolve_object(od, strings, MQOO_OUTPUT | (pmo.Options & CONTEXTS))?;
        require(
            object.temporary.is_none(),
            MQRC_Q_TYPE_ERROR,
            "MQPUT1 cannot put to a model queue; use MQOPEN and MQPUT",
        )?;
        (pmo.ResolvedQName, pmo.ResolvedQMgrName) = object.resolved_names();
        self.put_to(object.target, md, pmo, body)
    }

    fn put_to(&mut self, target: Target, md: &mut MQMD, pmo: &mut MQPMO, body: &[u8]) -> Outcome {
        let mut options = put_options(target, pmo)?;
        check_descriptor(md, options.topic.is_some())?;
        let mut given = with_defaults(md, pmo.Options, &mut self.ids);
        let is_priority_too_high = md.Priority > 9;
        let mut headers = self.headers(&given, pmo, &mut options)?;
        options.expiry = descriptor::lifetime_ms(md)?.map(Duration::from_millis);
        if pmo.Options & MQPMO_SUPPRESS_REPLYTO != 0 {
            headers.reply_to = None;
        }
        let content = Content::new(&headers, body)
            .map_err(|why| failed(MQRC_MSG_TOO_BIG_FOR_Q_MGR, why.to_string()))?;
        given.set_context(&self.predict_context(headers.context, &options.context));
        let has_recipient = if pmo.Options & MQPMO_SYNCPOINT == 0 {
            self.put_now(content, options)?
        } else {
            self.put_at_commit(content, options)?;
            true
        };
        *md = MQMD {
            Priority: md.Priority,
            Persistence: md.Persistence,
            CodedCharSetId: md.CodedCharSetId,
            ..given
        };
        pmo.KnownDestCount = i32::from(pmo.ResolvedQMgrName.get() == self.manager());
        pmo.UnknownDestCount = i32::from(!pmo.ResolvedQName.is_blank()) - pmo.KnownDestCount;
        if !has_recipient && pmo.Options & MQPMO_WARN_IF_NO_SUBS_MATCHED != 0 {
            return Err(warning(MQRC_NO_SUBS_MATCHED, "no subscription matched the publication"));
        }
        if is_priority_too_high {
            return Err(warning(
                MQRC_PRIORITY_EXCEEDS_MAXIMUM,
                "Priority is above the maximum, so the message was put with priority 9",
            ));
        }
        Ok(())
    }

    /// Converts the descriptor to headers, and sets the choice of context in `options`.
    fn headers(&mut self, md: &MQMD, pmo: &MQPMO, options: &mut PutOptions) -> Outcome<Headers> {
        let mut headers = Headers::default();
        let mut md = *md;
        let blank = descriptor::describe(&Envelope::default(), &headers, &mut self.ids, 0);
        let choice = pmo.Options & CONTEXT_CHOICES;
        if choice & (MQPMO_SET_IDENTITY_CONTEXT | MQPMO_SET_ALL_CONTEXT) == 0 {
            md.set_context(&Context::default());
        } else if choice == MQPMO_SET_IDENTITY_CONTEXT {
            md.PutDate = Text::BLANK;
            md.PutTime = Text::BLANK;
        }
        descriptor::apply(&blank, &md, &mut headers, &self.ids)?;
        options.context = match choice {
            MQPMO_PASS_IDENTITY_CONTEXT | MQPMO_SET_IDENTITY_CONTEXT => {
                ContextChoice::Set(ContextPart::Identity)
            }
            MQPMO_PASS_ALL_CONTEXT | MQPMO_SET_ALL_CONTEXT => ContextChoice::Set(ContextPart::All),
            MQPMO_NO_CONTEXT => {
                self.blocking.inquire(Inquiry::Context).map(|_| ContextChoice::None)?
            }
            _ => ContextChoice::Default,
        };
        // To pass context, the library sends its saved copy as `ContextChoice::Set`. The agent
        // cannot copy the context itself, because a get outside syncpoint has already removed its
        // message.
        if choice & (MQPMO_PASS_IDENTITY_CONTEXT | MQPMO_PASS_ALL_CONTEXT) != 0 {
            let from = self
                .objects
                .get(pmo.Context)
                .ok()
                .filter(|object| object.has_option(MQOO_SAVE_ALL_CONTEXT));
            let from = from.ok_or_else(|| {
                failed(
                    MQRC_CONTEXT_HANDLE_ERROR,
                    "Context in MQPMO must be the handle of a queue that is open with \
                     MQOO_SAVE_ALL_CONTEXT",
                )
            })?;
            let missing = || {
                failed(
                    MQRC_CONTEXT_NOT_AVAILABLE,
                    "there is no message context to pass on; first get a message, without \
                     browsing, from the queue whose handle is in the Context field of MQPMO",
                )
            };
            headers.context = from.context.clone().ok_or_else(missing)?;
        }
        Ok(headers)
    }

    /// Predicts the context that the agent will store. The put time comes from this host's clock.
    fn predict_context(&self, given: Context, choice: &ContextChoice) -> Context {
        let own = Context {
            user: Some(self.agent.user.clone()),
            accounting_token: self.agent.accounting_token.clone().map(Into::into),
            application_type: self.agent.application_type.clone(),
            application: Some(self.application.clone()),
            put_time: Some(wall_clock()),
            ..Context::default()
        };
        match choice {
            ContextChoice::Default => own,
            ContextChoice::Set(ContextPart::Identity) => given.with_origin(own),
            _ => given,
        }
    }

    /// Returns whether the message reached any queue.
    fn put_now(&self, content: Content, options: PutOptions) -> Outcome<bool> {
        let (Reply::Stored(stored), _) = self
            .blocking
            .request([Command::Content(content.into()), Command::Put(options.into())])?
        else {
            return Err(unexpected_reply());
        };
        stored.refusal.map_or(Ok(stored.unmatched == 0), |why| Err(Error::refused(why).into()))
    }

    /// Checks for room now, because programs expect the put to report a full queue, not the commit.
    fn put_at_commit(&mut self, content: Content, options: PutOptions) -> Outcome {
        for to in options.to.iter().cloned() {
            let messages = self.work.put_count_for(&to) + 1;
            let body = content.body().len();
            self.blocking.inquire(Inquiry::Room { to, messages, body })?;
        }
        self.work.put(content.into(), options)
    }
}

fn check_opened_for(object: &Object, options: i32) -> Outcome {
    let (opened_with, reason) = match options & CONTEXTS {
        MQPMO_PASS_IDENTITY_CONTEXT => (CONTEXTS, MQRC_NOT_OPEN_FOR_PASS_IDENT),
        MQPMO_PASS_ALL_CONTEXT => {
            (MQOO_PASS_ALL_CONTEXT | MQOO_SET_ALL_CONTEXT, MQRC_NOT_OPEN_FOR_PASS_ALL)
        }
        MQPMO_SET_IDENTITY_CONTEXT => {
            (MQOO_SET_IDENTITY_CONTEXT | MQOO_SET_ALL_CONTEXT, MQRC_NOT_OPEN_FOR_SET_IDENT)
        }
        MQPMO_SET_ALL_CONTEXT => (MQOO_SET_ALL_CONTEXT, MQRC_NOT_OPEN_FOR_SET_ALL),
        _ => return Ok(()),
    };
    require(
        object.has_option(opened_with),
        reason,
        "the object was not opened for the context option that MQPMO uses; open the object with \
         the matching option, such as MQOO_SET_ALL_CONTEXT for MQPMO_SET_ALL_CONTEXT",
    )
}

fn put_options(target: Target, pmo: &MQPMO) -> Outcome<PutOptions> {
    let mut options = PutOptions::default();
    let mut supported = COMMON_OPTIONS;
    match target {
        Target::Queue { address, .. } => options.to.push(address),
        Target::Topic(topic) => {
            options.topic = Some(topic);
            supported |= TOPIC_OPTIONS;
        }
        _ => return Err(unexpected_reply()),
    }
    // A publication's subscribers are known only at the commit, which is too late for the warning.
    let syncpoint_or_warning = MQPMO_SYNCPOINT | MQPMO_WARN_IF_NO_SUBS_MATCHED;
    check_options(
        pmo.Options,
        supported,
        &[SYNCPOINTS, CONTEXT_CHOICES, RESPONSES, syncpoint_or_warning],
    )?;
    require(
        pmo.RecsPresent == 0,
        MQRC_RECS_PRESENT_ERROR,
        "distribution lists are not supported; define an alias with several targets in the agent's \
         configuration instead",
    )?;
    require(
        [pmo.OriginalMsgHandle, pmo.NewMsgHandle] == [0; 2],
        MQRC_HMSG_ERROR,
        "message handles are not supported; leave OriginalMsgHandle and NewMsgHandle in MQPMO at \
         their defaults",
    )?;
    require(
        options.topic.is_none() || [0, 9].contains(&pmo.PubLevel),
        MQRC_PMO_ERROR,
        "publication levels are not supported; leave PubLevel at its default of 9",
    )?;
    Ok(PutOptions { retain: pmo.Options & MQPMO_RETAIN != 0, ..options })
}

fn check_descriptor(md: &MQMD, is_publication: bool) -> Outcome {
    require(
        (1..=MAX_NUMBER).contains(&md.MsgType),
        MQRC_MSG_TYPE_ERROR,
        "MsgType must be from 1 to 999999999",
    )?;
    require(
        (0..=MAX_NUMBER).contains(&md.Feedback),
        MQRC_FEEDBACK_ERROR,
        "the MQMD field Feedback must be from 0 to 999999999",
    )?;
    let is_supported = md.Report & !(REPORTS | REPORT_MODIFIERS) == 0;
    require(
        is_supported,
        MQRC_REPORT_OPTIONS_ERROR,
        "the Report field contains an unsupported option",
    )?;
    let requests_agent_report = report::is_wanted(md.Report.cast_unsigned());
    require(
        !(is_publication && requests_agent_report),
        MQRC_REPORT_OPTIONS_ERROR,
        "a publication cannot ask for reports; set Report in the MQMD to MQRO_NONE",
    )?;
    let needs_reply_queue = md.MsgType == MQMT_REQUEST || md.Report & REPORTS != 0;
    require(
        !(needs_reply_queue && md.ReplyToQ.is_blank()),
        MQRC_MISSING_REPLY_TO_Q,
        "ReplyToQ is blank, but it must be set when the message is a request or asks for reports",
    )
}

/// Returns the descriptor with new ids where they are needed, and with the queue's defaults filled
/// in.
fn with_defaults(md: &MQMD, options: i32, ids: &mut Ids) -> MQMD {
    let mut md = *md;
    let mut new_id = || ids.encode(Some(&Id::Uuid(uuid::Uuid::new_v4())));
    if md.MsgId == [0; 24] || options & MQPMO_NEW_MSG_ID != 0 {
        md.MsgId = new_id();
    }
    if options & MQPMO_NEW_CORREL_ID != 0 {
        md.CorrelId = new_id();
    }
    if md.GroupId == [0; 24] && md.MsgFlags & (MQMF_MSG_IN_GROUP | MQMF_LAST_MSG_IN_GROUP) != 0 {
        md.GroupId = new_id();
    }
    md.Priority = if md.Priority == MQPRI_PRIORITY_AS_Q_DEF { 0 } else { md.Priority.min(9) };
    if md.Persistence == MQPER_PERSISTENCE_AS_Q_DEF {
        md.Persistence = MQPER_PERSISTENT;
    }
    md
}
