//! The objects that a connection has open, and the handles that refer to them.

use crate::browse::BrowseCursor;
use crate::failure::{Outcome, failed, require};
use std::collections::BTreeMap;
use std::sync::Arc;
use xmitq_client::TemporaryQueue;
use xmitq_client::inbox::Inbox;
use xmitq_core::message::{Address, Context, Selector, Topic};
use xmitq_core::wire::command::MAX_READERS;
use xmitq_ibm_structures::*;

/// The variable-length strings that an MQOD or an MQSD points to.
#[derive(Default)]
pub struct VariableStrings {
    pub object: String,
    pub selection: String,
    pub subscription: String,
    /// The call sets this to the full topic string.
    pub resolved: Option<String>,
}

/// Each object may need a consumer, and a get that matches ids needs one more.
pub const MAX_OBJECTS: usize = MAX_READERS - 1;

/// The open objects of one connection, by handle.
#[derive(Default)]
pub struct Objects {
    by_handle: BTreeMap<i32, Object>,
    next_handle: i32,
}

impl Objects {
    pub fn check_room(&self, count: usize) -> Outcome {
        let detail = format!(
            "too many objects are open: the limit is {MAX_OBJECTS} for each connection; close \
             unused objects with MQCLOSE"
        );
        require(self.by_handle.len() + count <= MAX_OBJECTS, MQRC_HANDLE_NOT_AVAILABLE, &detail)
    }

    pub fn add(&mut self, object: Object) -> i32 {
        while self.next_handle == 0 || self.by_handle.contains_key(&self.next_handle) {
            self.next_handle = self.next_handle % i32::MAX + 1;
        }
        let handle = self.next_handle;
        self.next_handle = handle % i32::MAX + 1;
        self.by_handle.insert(handle, object);
        handle
    }

    pub fn get(&mut self, handle: i32) -> Outcome<&mut Object> {
        self.by_handle.get_mut(&handle).ok_or_else(|| {
            failed(
                MQRC_HOBJ_ERROR,
                "the object handle does not refer to an open object on this connection",
            )
        })
    }

    pub fn remove(&mut self, handle: i32) -> Option<Object> {
        self.by_handle.remove(&handle)
    }

    pub fn all(&self) -> impl Iterator<Item = &Object> {
        self.by_handle.values()
    }
}

pub struct Object {
    pub options: i32,
    pub target: Target,
    /// The object counts as a consumer of its queue for as long as it is open for input.
    pub reader: Option<Inbox>,
    pub selector: Option<Selector>,
    pub browse_cursor: BrowseCursor,
    /// The context of the last message that was got, unless one has been browsed since.
    pub context: Option<Context>,
    /// Keeps alive the temporary queue that the object created, or that it delivers to.
    pub temporary: Option<Arc<TemporaryQueue>>,
}

/// What an open object refers to.
#[derive(Clone)]
pub enum Target {
    Manager,
    Queue {
        address: Address,
        resolved: Address,
    },
    Topic(Topic),
    /// The handle from which a managed subscription's publications are got.
    Managed,
    Subscription {
        durable_name: Option<String>,
        /// The handle of the `Target::Managed` object, if the subscription is managed.
        managed: Option<i32>,
    },
}

impl Object {
    pub fn new(options: i32, target: Target) -> Self {
        Self {
            options,
            target,
            reader: None,
            selector: None,
            browse_cursor: BrowseCursor::default(),
            context: None,
            temporary: None,
        }
    }

    /// Returns whether the object was opened with any of these options.
    pub fn has_option(&self, any_of: i32) -> bool {
        self.options & any_of != 0
    }

    /// Returns the values for ResolvedQName and ResolvedQMgrName.
    pub fn resolved_names(&self) -> (Text<48>, Text<48>) {
        let Target::Queue { resolved, .. } = &self.target else {
            return (Text::BLANK, Text::BLANK);
        };
        (Text::new(resolved.queue.as_str()), Text::from_option(resolved.manager.as_ref()))
    }
}
