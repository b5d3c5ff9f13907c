//! What becomes of one message from a partner: it is put, made a dead letter, or dropped.

use crate::catalog::Catalog;
use crate::outcome::Checked;
use crate::permission::IncomingChannel;
use crate::queue_set::Load;
use crate::request::{Arrival, Disposal, Undelivered};
use crate::router::Router;
use xmitq_core::config::PutAuthority;
use xmitq_core::message::text::count;
use xmitq_core::message::{Address, Content, DeadLetter, Envelope, Message, Reason, report};
use xmitq_core::routing::Target;
use xmitq_history::Source;

/// The route of the previous message of a batch. Most messages have the same.
#[derive(Default)]
pub struct LastRoute(Option<Route>);

struct Route {
    to: Address,
    author: Option<String>,
    hops: u32,
    needs_author_permission: bool,
    targets: Vec<Target>,
}

impl LastRoute {
    fn targets(
        &mut self,
        catalog: &Catalog,
        source: &IncomingChannel,
        to: &Address,
        author: Option<&str>,
        hops: u32,
    ) -> Checked<&[Target]> {
        let needs_author_permission = source.def.put_authority == PutAuthority::Message;
        self.0.take_if(|last| {
            (&last.to, last.author.as_deref(), last.hops, last.needs_author_permission)
                != (to, author, hops, needs_author_permission)
        });
        let route = match &mut self.0 {
            Some(route) => route,
            unknown => unknown.insert(Route {
                targets: route_arrival(catalog, source, to, author, hops)?,
                to: to.clone(),
                author: author.map(str::to_owned),
                hops,
                needs_author_permission,
            }),
        };
        Ok(&route.targets)
    }
}

/// Puts the message, makes it a dead letter or drops it. Returns None if it has been delivered.
/// With `divert`, a failure that waiting cannot fix makes a dead letter.
pub fn dispose(
    router: &mut Router,
    source: &IncomingChannel,
    arrival: &Arrival,
    divert: bool,
    last_route: &mut LastRoute,
) -> Checked<Option<Undelivered>> {
    let message = &*arrival.transfer.message;
    let content = &message.content;
    let source = &*source.for_message(&message.envelope);
    let author = source.author(content);
    let arrived =
        Source::arrival(&source.def.name, &source.def.partner, arrival.transfer.position.n);
    let envelope = local_envelope(&router.base.catalog, source, message, author.as_deref());
    let (why, exits) = match &arrival.disposal {
        Disposal::Reject(why) => (*why.clone(), source.def.exits.message_names()),
        Disposal::Skip(why) => (*why.clone(), Vec::new()),
        Disposal::Deliver | Disposal::DeliverOrDeadLetter => {
            if envelope.has_expired(router.base.stage.wall()) {
                router.check_disk(Load::from_contents([content]))?;
                router.report_expiry(
                    &Message { envelope, content: content.clone() },
                    &source.def.name,
                );
                router.base.stage.record_drop(arrived, content, Reason::Expired.as_str());
                let why = Reason::Expired.because("the message had already expired on arrival");
                return Ok(Some(Undelivered::Dropped(why)));
            }
            let Err(why) =
                put(router, source, &envelope, content, author.as_deref(), last_route, arrived)
            else {
                return Ok(None);
            };
            let gives_up = arrival.disposal == Disposal::DeliverOrDeadLetter
                || (divert && !why.reason.is_transient());
            if !gives_up {
                return Err(why);
            }
            (why, Vec::new())
        }
    };

    router.check_disk(Load::from_contents([content]))?;
    let mut dead = DeadLetter {
        channel: Some(source.def.name.clone()),
        was_arriving: true,
        exits,
        user: source.user.clone(),
        ..why.into()
    };
    let kept = if content.encoding().is_some() {
        // A replay must be able to run all the exits again, once the missing exit is added.
        dead.exits = source.def.exits.message_names();
        let original = arrival.as_arrived.as_deref().unwrap_or(message);
        let envelope = local_envelope(&router.base.catalog, source, original, author.as_deref());
        Message { envelope, content: original.content.clone() }
    } else {
        // A replay must check the permissions of the same user.
        let needs_author_permission = message.envelope.needs_author_permission;
        Message {
            envelope: Envelope { needs_author_permission, ..envelope },
            content: content.clone(),
        }
    };
    router.give_up(kept, dead, arrived).map(Some)
}

/// The targets of a partner's message that has crossed `hops` channels.
pub fn route_arrival(
    catalog: &Catalog,
    source: &IncomingChannel,
    to: &Address,
    author: Option<&str>,
    hops: u32,
) -> Checked<Vec<Target>> {
    let targets =
        source.authorize_targets(catalog.definitions(), to, catalog.resolve(to), author)?;
    let max = catalog.definitions().max_hops;
    if hops >= max && targets.iter().any(|target| target.onward.is_some() || target.needs_host()) {
        return Err(Reason::TooManyHops.because(format!(
            "the message cannot be forwarded, because it has already crossed {} and {} has \
             `max_hops` = {max}; run `xmitq route {to}` to check for a routing loop",
            count(hops, "channel"),
            catalog.name()
        )));
    }
    Ok(targets)
}

/// Makes the envelope that the message has on this agent. What the partner says of deliveries and
/// dead letters is about its own queues, so that is omitted.
fn local_envelope(
    catalog: &Catalog,
    source: &IncomingChannel,
    message: &Message,
    author: Option<&str>,
) -> Envelope {
    let Message { envelope, content } = message;
    let definitions = catalog.definitions();
    let report_to =
        if report::is_wanted(content.report()) { content.headers().reply_to } else { None };
    let is_barred = report_to
        .is_some_and(|to| !source.may_report_to(definitions, &to, catalog.resolve(&to), author));
    // Only the broker asks on whose behalf a message came.
    let received_as = if definitions.broker.is_empty() { None } else { source.acting_user(author) };
    Envelope {
        hops: envelope.hops.saturating_add(1),
        deliveries: 0,
        has_uncounted_delivery: false,
        received_from: Some(source.def.partner.clone()),
        forwarded_for: envelope.partners_so_far(),
        received_as,
        reports_barred: envelope.reports_barred || is_barred,
        dead_letter: None,
        needs_author_permission: None,
        is_for_any_member: false,
        ..envelope.clone()
    }
}

fn put(
    router: &mut Router,
    source: &IncomingChannel,
    envelope: &Envelope,
    content: &Content,
    author: Option<&str>,
    last_route: &mut LastRoute,
    arrived: Source,
) -> Checked {
    let Some(destination) = &envelope.destination else {
        return Err(Reason::UnknownQueue.because("the message has no destination queue"));
    };
    let catalog = &router.base.catalog;
    if destination.queue.is_notices() && destination.manager.as_ref() == Some(catalog.name()) {
        // A notice may change what an address means.
        *last_route = LastRoute::default();
        return router.cluster.receive_notice(router.base, &source.def, content);
    }
    let targets = last_route.targets(catalog, source, destination, author, envelope.hops)?;
    catalog.definitions().check_readable(content, targets)?;
    catalog.definitions().check_file_message(content, destination, targets)?;
    router.place(targets, envelope, content, arrived)
}
