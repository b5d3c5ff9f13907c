//! Reading a queue without taking from it.

use super::*;
use xmitq_core::message::Address;
use xmitq_core::wire::command::Among;

impl Manager {
    fn browsable(&self, session: SessionId, address: &Address, among: Among) -> Checked<&Queue> {
        let queue = self.readable(address)?;
        if among == Among::Free {
            self.check_get_allowed(&self.path_to(address)?)?;
        }
        self.check_maker(session, &queue.name).map(|()| queue)
    }

    /// Leaves out what has expired, unless it is in doubt.
    pub(super) fn browse(
        &self,
        store: &mut dyn Store,
        (session, address): (SessionId, &Address),
        limit: Limit,
        mut cursor: [u64; Lane::COUNT],
        among: Among,
    ) -> Result<Checked<Vec<Delivery>>> {
        let queue = match self.browsable(session, address, among) {
            Ok(queue) => queue,
            Err(refusal) => return Ok(Err(refusal)),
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
                return Ok(Ok(shown));
            }
        }
    }
}
