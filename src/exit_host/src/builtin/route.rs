//! The exit `route`, which redirects, marks or rejects messages by their selectors.

use super::declaration::{BuiltIn, factory};
use super::options::{Configured, Options};
use crate::draft::Draft;
use std::sync::Arc;
use xmitq_core::config::{RouteAction, RouteRule};
use xmitq_core::message::{Message, Reason};
use xmitq_exit_base::{BatchAnswers, Capability, Exit, ExitFactory, Hook, Verdict, answer_each};

pub const EXIT: BuiltIn = BuiltIn {
    name: "route",
    hooks: &[Hook::Message],
    settings: &["rules"],
    capabilities: &[],
    configure,
};

fn configure(options: &mut Options) -> Configured<ExitFactory> {
    options.must_precede(
        &[Capability::Encrypts, Capability::Signs],
        "`route` needs the message before it is encrypted or signed",
    )?;
    let rules: Arc<[RouteRule]> = options.rules().into();
    if rules.is_empty() {
        let remedy = "for example, use `rules = [{ when = \"total > 1000\", to = \"BIG\" }]`";
        return Err(options.error("rules", "`rules` must be a list of one or more tables", remedy));
    }
    Ok(factory(move |_| Router(rules.clone())))
}

struct Router(Arc<[RouteRule]>);

impl Exit for Router {
    fn messages(&mut self, batch: Vec<Message>) -> BatchAnswers<Message> {
        answer_each(batch, |message| Ok(route(&self.0, message).into()))
    }
}

/// Applies the first rule that matches.
fn route(rules: &[RouteRule], message: Message) -> Verdict<Message> {
    let envelope = message.envelope.clone();
    // A rule for every message must not divert what the members of a cluster tell each other.
    if envelope.destination.as_ref().is_some_and(|address| address.queue.is_notices()) {
        return Verdict::Pass;
    }
    let mut draft = Draft::new(message);
    let matches = |rule: &&RouteRule| {
        rule.when.as_ref().is_none_or(|selector| selector.matches(&envelope, draft.headers()))
    };
    match rules.iter().find(matches).map(|rule| &rule.action) {
        None => Verdict::Pass,
        Some(RouteAction::Reject(reason)) => {
            Verdict::Reject(Reason::RejectedByExit.because(reason))
        }
        Some(RouteAction::Change { to, properties }) => {
            if let Some(mut to) = to.clone() {
                // A queue's name alone means the same at both ends, and at a hop on the way.
                to.manager = to.manager.or(envelope.destination.and_then(|old| old.manager));
                draft.redirect(to);
            }
            for (name, value) in properties {
                draft.set_property(name, Some(value.clone()));
            }
            draft.finish()
        }
    }
}
