//! The numbers in the database's header that identify a store and its format.

use super::seal::Page;

/// The database's `user_version`. `docs/internals/store-format.md` describes this format.
pub const FORMAT: u32 = 7;
/// The oldest format that can be upgraded. It has no journal, and no table `shared` or `history`.
pub const OLDEST_FORMAT: u32 = 5;
/// The database's `application_id`, which spells "XMQS".
pub const APPLICATION_ID: u32 = 0x584d_5153;

/// Whether this is the first page of a database in another format, which has no seals. Such a page
/// is not damaged, and reading it lets the store name the format that it refuses.
pub fn is_of_another_format(page: &Page) -> bool {
    let reserved_bytes = page[20];
    let user_version = u32::from_be_bytes([page[60], page[61], page[62], page[63]]);
    page.starts_with(b"SQLite format 3\0")
        && reserved_bytes == 0
        && !(OLDEST_FORMAT..=FORMAT).contains(&user_version)
}
