//! The checksum at the end of every database page. SQLite has none of its own, and a flipped bit in a
//! key or a count would make it pass over a message or a mark without a word.

pub const PAGE: usize = 16384;
/// In words of 8 bytes: the page's place, the parity, two copies of the CRCs, and the balance.
pub const SEAL: usize = 40;
const PLACE: usize = PAGE - SEAL;
/// What the parity and the CRC cover.
const BODY: usize = PLACE + 8;
const BALANCE: usize = PAGE - 8;

pub type Page = [u8; PAGE];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Health {
    Sound,
    /// The damage was within one word, and the page is again as it was written.
    Mended,
    /// Only in the content of messages, whose own CRCs tell which of them are harmed.
    ContentDamaged,
    Damaged,
}

/// `place` is the page's number in the database, and 0 in the log.
///
/// SQLite has summed the page for its log before it is sealed. The balance keeps that sum, so that any
/// SQLite can still read the log and write it back.
pub fn seal(page: &mut Page, place: u64) {
    let [a, b] = log_sum(&page[PLACE..]);
    page[PLACE..BODY].copy_from_slice(&place.to_be_bytes());
    let marks = marks(&page[..BODY]);
    page[BODY..BALANCE].copy_from_slice(marks.as_flattened());
    let [c, d] = log_sum(&page[PLACE..BALANCE]);
    let balance = [a.wrapping_sub(c).wrapping_sub(d), b.wrapping_sub(a).wrapping_sub(d)];
    page[BALANCE..].copy_from_slice(balance.map(u32::to_ne_bytes).as_flattened());
}

pub fn check(page: &mut Page, place: u64) -> Health {
    let health = check_bytes(page);
    // Another SQLite that writes the log back leaves the 0.
    let is_in_place = [place, 0].iter().any(|place| page[PLACE..BODY] == place.to_be_bytes());
    if is_in_place || health == Health::ContentDamaged { health } else { Health::Damaged }
}

fn check_bytes(page: &mut Page) -> Health {
    let (body, seal) = page.split_at_mut(BODY);
    let (stored, found) = (&mut seal.as_chunks_mut().0[..3], marks(body));
    if *stored == found {
        return Health::Sound;
    }
    let is_right = |body: &[u8]| {
        let crc = crc32fast::hash(body).to_be_bytes();
        stored[1..].iter().any(|crcs| crcs[..4] == crc)
    };
    if is_right(body) || mend(body, parity(&stored[0]) ^ parity(&found[0]), is_right) {
        stored.copy_from_slice(&marks(body));
        Health::Mended
    } else if stored[1..].iter().any(|crcs| crcs[4..] == found[1][4..]) {
        Health::ContentDamaged
    } else if *page == [0; PAGE] {
        // A free page may never have been written.
        Health::Sound
    } else {
        Health::Damaged
    }
}

/// The part of a page that SQLite must never be given damaged, since it would harm other pages.
fn structure(body: &[u8]) -> &[u8] {
    let len = match *body {
        // A leaf of a table with rowids, which only `content` is: its header and its list of rows.
        [0x0d, _, _, high, low, ..] => 8 + 2 * usize::from(u16::from_be_bytes([high, low])),
        // A list of free pages begins as an overflow page does, and then has a small count.
        [0, _, _, _, 0, 0, 0..0x10, ..] => BODY,
        // An overflow page: the number of the next.
        [0, ..] => 4,
        _ => BODY,
    };
    &body[..len.min(BODY)]
}

/// The parity says which bits are wrong, and the CRC in which word.
fn mend(body: &mut [u8], wrong: u64, is_right: impl Fn(&[u8]) -> bool) -> bool {
    let flip = |body: &mut [u8], at: usize| {
        body[at..].iter_mut().zip(wrong.to_ne_bytes()).for_each(|(byte, wrong)| *byte ^= wrong)
    };
    (0..BODY).step_by(8).any(|at| {
        flip(body, at);
        is_right(body) || {
            flip(body, at);
            false
        }
    })
}

/// The parity, and twice the CRCs of the body and of its structure.
fn marks(body: &[u8]) -> [[u8; 8]; 3] {
    let (whole, structure) = (crc32fast::hash(body), structure(body));
    let part = if structure.len() == BODY { whole } else { crc32fast::hash(structure) };
    let crcs = (u64::from(whole) << 32 | u64::from(part)).to_be_bytes();
    [parity(body).to_ne_bytes(), crcs, crcs]
}

fn parity(bytes: &[u8]) -> u64 {
    bytes.as_chunks().0.iter().fold(0, |parity, word| parity ^ u64::from_ne_bytes(*word))
}

/// What these last bytes of a page add to the checksum of SQLite's log, which is linear.
fn log_sum(bytes: &[u8]) -> [u32; 2] {
    bytes.as_chunks().0.as_chunks().0.iter().fold([0, 0], |[a, b]: [u32; 2], &[x, y]| {
        let a = a.wrapping_add(b).wrapping_add(u32::from_ne_bytes(x));
        [a, b.wrapping_add(a).wrapping_add(u32::from_ne_bytes(y))]
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    const INDEX: &[u8] = &[0x0a];
    const ROWS: &[u8] = &[0x0d, 0, 0, 0, 6];
    const OVERFLOW: &[u8] = &[0, 0, 0, 9, b'a'];
    const FREE_LIST: &[u8] = &[0, 0, 0, 9, 0, 0, 0x0f, 0];

    fn sealed(seed: u64, start: &[u8]) -> Page {
        let mut page = [0; PAGE];
        fastrand::Rng::with_seed(seed).fill(&mut page);
        page[..start.len()].copy_from_slice(start);
        let sum = log_sum(&page);
        seal(&mut page, 7);
        assert_eq!(log_sum(&page), sum);
        page
    }

    #[test]
    fn a_page_in_the_place_of_another_is_damaged() {
        assert_eq!(check(&mut sealed(0, ROWS), 8), Health::Damaged);
    }

    /// The two changes cancel in the parity.
    #[test]
    fn damage_past_mending_is_let_by_only_in_content() {
        let cases = [
            (INDEX, 9000, Health::Damaged),
            (FREE_LIST, 9000, Health::Damaged),
            (FREE_LIST, 4, Health::Damaged),
            (OVERFLOW, 3, Health::Damaged),
            (OVERFLOW, 9000, Health::ContentDamaged),
            (ROWS, 19, Health::Damaged),
            (ROWS, 20, Health::ContentDamaged),
        ];
        for (start, at, health) in cases {
            let mut page = sealed(0, start);
            (page[at], page[at + 8]) = (!page[at], !page[at + 8]);
            assert_eq!(check(&mut page, 7), health, "{start:?} at {at}");
        }
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(100))]

        #[test]
        fn a_changed_word_is_mended(seed: u64, word in prop_oneof![0..PLACE / 8, PLACE / 8..BALANCE / 8], change in 1..=u64::MAX) {
            let mut page = sealed(seed, INDEX);
            prop_assert_eq!(check(&mut page, 7), Health::Sound);
            page[word * 8..].iter_mut().zip(change.to_be_bytes()).for_each(|(byte, change)| *byte ^= change);
            prop_assert_eq!(check(&mut page, 7), Health::Mended);
            prop_assert!(page == sealed(seed, INDEX));
        }
    }
}
