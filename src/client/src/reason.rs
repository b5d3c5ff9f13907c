//! The reasons for a refusal, as an enum that a program can match on.

use xmitq_core::message::Reason as WireReason;

/// Declares [`Reason`] and its conversion. The conversion's match is exhaustive, so the agent
/// cannot gain a reason that is missing here.
macro_rules! reasons {
    ($($(#[$doc:meta])* $variant:ident,)*) => {
        /// Why an agent refused a call, or made a message a dead letter.
        ///
        /// Each variant means the word with the same name in snake case, such as `queue_full`.
        /// [`Error::refusal`](crate::Error::refusal) returns the reason of a failed call.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum Reason {
            $($(#[$doc])* $variant,)*
            /// The word is from a newer agent, and this client has no variant for it. Catch this
            /// with `_`, because a later client may have one.
            Other,
        }

        impl Reason {
            /// Returns the reason that `word` names, such as the `reason` property of an exception
            /// report.
            pub fn from_word(word: &str) -> Self {
                let Ok(reason) = word.parse();
                match reason {
                    $(WireReason::$variant => Self::$variant,)*
                    WireReason::Other(_) => Self::Other,
                }
            }
        }
    };
}

reasons! {
    /// The queue has reached its limit.
    QueueFull,
    /// The agent's disk has too little free space.
    DiskFull,
    /// Puts to the queue are inhibited.
    PutInhibited,
    /// Gets from the queue are inhibited.
    GetInhibited,
    /// No queue has that name.
    UnknownQueue,
    /// There is no route to the agent that the address names.
    UnknownManager,
    /// No channel has that name.
    UnknownChannel,
    /// No subscription has that name.
    UnknownSubscription,
    /// The queue or channel is of a type that does not allow the operation.
    WrongType,
    /// The message or the transaction is over a size limit.
    TooBig,
    /// The user does not have the permission, or was not authenticated.
    NotAuthorized,
    /// An exit rejected the message.
    RejectedByExit,
    /// An AMQP consumer rejected the message.
    RejectedByConsumer,
    /// The message crossed too many channels, as it does in a routing loop.
    TooManyHops,
    /// The message reached its queue's `max_deliveries`.
    TooManyDeliveries,
    /// An operator skipped the message with `xmitq channel skip`.
    Skipped,
    /// The message's lifetime has ended.
    Expired,
    /// The message would have reached its queue still encrypted.
    Encrypted,
    /// The message would have reached its queue still compressed.
    Compressed,
    /// The dedupe key has already been used for a different message.
    KeyReused,
    /// A channel that the call needs is stopped or not connected.
    ChannelDown,
    /// The receipts for a file cannot get back to its sender.
    NoReturnRoute,
    /// Two copies of one store are running under the same name.
    TwoCopies,
    /// A backup could not be written.
    BackupFailed,
    /// The partner had already received the message, as happens after a restore.
    AlreadyDelivered,
    /// The stored message is damaged.
    Damaged,
    /// The agent cannot read the file that holds the message.
    Unreadable,
    /// The message would become a dead letter, and no dead-letter queue can take it.
    NoDeadLetterQueue,
    /// Something else is using the queue, subscription or message, or a limit on concurrent use is
    /// reached.
    InUse,
    /// The message has been sent, and the partner may already have it.
    InDoubt,
    /// The agent's store is closed or cannot be reached.
    StoreUnavailable,
    /// The agent is a standby, and the call needs the active one.
    NotActive,
    /// The agent found the request invalid.
    BadRequest,
}
