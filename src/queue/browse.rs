//! Reading a queue without taking from it.

use super::*;
use crate::message::Address;
use crate::wire::command::Among;

impl Manager {
    /// Leaves out what has expired, unless it is in doubt.
    pub(super) fn browse(
        &self,
        store: &mut dyn Store,
        (session, address): (SessionId, &Address),
        limit: Limit,
        mut cursor: [u64; Lane::COUNT],
        among: Among,
    ) -> Result<Event> {
        let queue = match self
            .readable(address)
            .and_then(|it| self.check_maker(session, &it.name).map(|()| it))
        {
            Ok(queue) => queue,
            Err(refusal) => return Ok(Event::Refused(refusal)),
        };
        let doubt = self.doubt(queue);
        let show = |item: reading::Item| {
            let is_free = !queue.lane(item.lane).leased.contains(&item.n())
                && item.message.envelope.delayed_until(self.stage.wall()).is_none();
            if among == Among::Free && !is_free {
                return None;
            }
            let in_doubt = queue.is_transmission().then(|| item.n() <= doubt[item.lane.index()]);
            (in_doubt == Some(true) || !item.message.envelope.has_lapsed(self.stage.wall()))
                .then(|| Delivery { n: item.n(), lane: item.lane, in_doubt, message: item.message })
        };
        loop {
            let span = |lane: Lane| Span {
                after: cursor[lane.index()],
                through: if among == Among::InDoubt { doubt[lane.index()] } else { u64::MAX },
            };
            let items = reading::read(store, queue, span, limit)?.items;
            items.iter().for_each(|item| cursor[item.lane.index()] = item.n());
            let is_end = items.is_empty();
            let shown: Vec<_> = items.into_iter().filter_map(show).collect();
            if is_end || !shown.is_empty() {
                return Ok(Event::Messages(shown));
            }
        }
    }
}
