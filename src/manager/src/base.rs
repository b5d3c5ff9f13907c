//! What nearly every part of the queue manager borrows.

use crate::catalog::Catalog;
use crate::clock::Clock;
use crate::ids::Ids;
use crate::queue_set::QueueSet;
use crate::stage::Stage;
use crate::warnings::Warnings;

/// This bundles the lowest layer of parts, so that a function can take them as one parameter. Each
/// part keeps its own state private.
pub struct Base {
    pub catalog: Catalog,
    pub queues: QueueSet,
    pub stage: Stage,
    pub clock: Clock,
    pub ids: Ids,
    pub warnings: Warnings,
}
