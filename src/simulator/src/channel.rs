//! One channel: when it calls, and which connection each of its ends goes by.

use super::end::Side;
use super::*;
use std::sync::Arc;
use xmitq_channel::Backoff;
use xmitq_core::config::ChannelDef;
use xmitq_core::wire::CloseKind;
use xmitq_handshake::Closed;

pub struct Route {
    /// By [`Side`].
    pub posts: [Post; 2],
    /// It waits for `channel resolve`.
    pub is_blocked: bool,
    backoff: Backoff,
}

pub struct Post {
    pub host: usize,
    pub def: Arc<ChannelDef>,
    pub is_stopped: bool,
    pub current: Option<SessionId>,
}

impl Route {
    pub fn new(hosts: &[Host], from: usize, to: usize) -> Self {
        let name = format!("{}.{}", plan::NAMES[from], plan::NAMES[to]);
        let posts = [from, to].map(|host| {
            let def =
                hosts[host].config.channels.known.iter().find(|def| def.name.as_str() == name);
            Post { host, def: def.unwrap().clone(), is_stopped: false, current: None }
        });
        Self::between(posts)
    }

    pub fn between(posts: [Post; 2]) -> Self {
        let dialler = &posts.iter().find(|post| post.def.dials()).unwrap().def;
        Self {
            backoff: Backoff::new(dialler.reconnect_min, dialler.reconnect_max),
            posts,
            is_blocked: false,
        }
    }

    pub fn sending(&self) -> &Post {
        &self.posts[Side::Sending as usize]
    }
}

impl World {
    /// Each channel has one call planned, under way, or waiting for a message.
    pub(super) fn dial(&mut self, route: usize) {
        let Route { posts, is_blocked, .. } = &self.routes[route];
        let is_ready =
            |post: &Post| self.hosts[post.host].is_up() && !(post.is_stopped && post.def.dials());
        if posts.iter().all(is_ready) && !is_blocked {
            self.connect(route)
        } else {
            self.redial(route)
        }
    }

    pub(super) fn redial(&mut self, route: usize) {
        let wait = self.routes[route].backoff.next(self.rng.f64());
        self.at(self.now + wait, Happening::Dial { route });
    }

    /// The agent always closes the older connection. At a receiver, the queue manager must not need that.
    pub(super) fn adopt(&mut self, route: usize, side: Side, end: SessionId) {
        if let Some(old) = self.routes[route].posts[side as usize].current.replace(end)
            && (side == Side::Sending || self.rng.bool())
        {
            self.lose(old, "a newer connection took over");
        }
    }

    pub(super) fn disconnected(&mut self, end: &End, outcome: &Closed) {
        let (route, ending) = (&mut self.routes[end.route], outcome.ending());
        if let Closed::Ours(_) = outcome {
            self.ledger.ended(ending);
            route.is_blocked |= ending.kind == CloseKind::Blocked;
        }
        let Post { host, def, .. } = &route.posts[end.side as usize];
        let (host, queue) = (*host, def.transmission_queue().cloned());
        if !def.dials() {
            return;
        }
        if end.has_streamed() {
            route.backoff.reset();
        }
        match queue.filter(|_| ending.kind == CloseKind::Idle) {
            Some(queue) => self.open(host, Client::Waker { route: end.route }, |reply| {
                OperatorRequest::WatchDepth { queue, at_least: 1, reply }
            }),
            None => self.redial(end.route),
        }
    }
}
