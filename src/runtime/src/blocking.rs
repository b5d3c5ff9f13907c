//! Keeping long computations from blocking the other connections on the same thread.

use xmitq_core::wire::command::{Browse, Delivery};
use xmitq_session::consume;

/// Copy a body that is longer than this only within `block_in_place`.
pub const LARGE_BODY: usize = 4 << 20;

/// Does as [`consume::filter_page`], and moves other tasks off this thread while a filter runs.
pub fn filter_page(browse: &mut Browse, page: Vec<Delivery>) -> Option<Vec<Delivery>> {
    if browse.filter.matches_all() {
        consume::filter_page(browse, page)
    } else {
        tokio::task::block_in_place(|| consume::filter_page(browse, page))
    }
}
