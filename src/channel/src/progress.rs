//! What a link reports about its work, for the channel's status.

use std::time::Duration;
use xmitq_core::message::Position;
use xmitq_core::wire::status::TransferStatus;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Progress {
    /// The most urgent message that is crossing in parts.
    pub transfer: Option<TransferStatus>,
    pub round_trip: Option<Duration>,
    /// Whether this end has a message, or the start of one, that is not yet confirmed.
    pub has_work: bool,
    /// What became of the last message that an earlier connection had left unfinished.
    pub resumption: Option<Resumption>,
    /// Whether that message is still unfinished on this connection.
    pub is_resumed_unfinished: bool,
    /// How many bytes a sending end has sent on this connection. Like the next field, this counts
    /// contents as they are stored, so that it can be compared with the size of the backlog.
    pub stored_bytes_sent: u64,
    /// How many bytes that are still on the transmission queue need not be sent any more.
    pub stored_bytes_ahead: u64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Resumption {
    /// The message has continued after this many bytes of its body.
    Continued { position: Position, offset: usize },
    /// The message has started again, because the exits have given it a different body.
    Restarted { position: Position },
}

impl Resumption {
    pub fn position(self) -> Position {
        let (Self::Continued { position, .. } | Self::Restarted { position }) = self;
        position
    }
}
