//! The checksum at the end of every database page. SQLite has none of its own, and a flipped bit in a
//! key or a count would make it pass over a message or a mark without a word.

pub const PAGE: usize = 16384;
/// The parity of the page's words, its CRC-32 twice, and the balance.
pub const SEAL: usize = 24;
const BODY: usize = PAGE - SEAL;
const BALANCE: usize = PAGE - 8;

pub type Page = [u8; PAGE];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Health {
    Sound,
    /// The damage was within one word, and the page is again as it was written.
    Mended,
    /// It holds only the content of messages, whose own CRCs tell which of them are harmed.
    ContentDamaged,
    Damaged,
}

/// SQLite has summed the page for its log before it is sealed. The balance keeps that sum, so that any
/// SQLite can still read the log and write it back.
pub fn seal(page: &mut Page) {
    let [a, b] = log_sum(&page[BODY..]);
    let marks = marks(&page[..BODY]);
    page[BODY..BALANCE].copy_from_slice(&marks);
    let [c, d] = log_sum(&marks);
    let balance = [a.wrapping_sub(c).wrapping_sub(d), b.wrapping_sub(a).wrapping_sub(d)];
    page[BALANCE..].copy_from_slice(balance.map(u32::to_ne_bytes).as_flattened());
}

pub fn check(page: &mut Page) -> Health {
    let (body, seal) = page.split_at_mut(BODY);
    let (stored, found) = (&mut seal[..16], marks(body));
    if *stored == found {
        return Health::Sound;
    }
    let is_right =
        |body: &[u8]| stored[8..].as_chunks().0.contains(&crc32fast::hash(body).to_be_bytes());
    if is_right(body) || mend(body, parity(&stored[..8]) ^ parity(&found[..8]), is_right) {
        stored.copy_from_slice(&marks(body));
        return Health::Mended;
    }
    match page[0] {
        // A free page may never have been written.
        0 if *page == [0; PAGE] => Health::Sound,
        // An overflow page, or a leaf of a table with rowids, which only `content` is.
        0 | 0x0d => Health::ContentDamaged,
        _ => Health::Damaged,
    }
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

fn marks(body: &[u8]) -> [u8; 16] {
    let (mut marks, crc) = ([0; 16], crc32fast::hash(body).to_be_bytes());
    marks[..8].copy_from_slice(&parity(body).to_ne_bytes());
    marks[8..].copy_from_slice([crc, crc].as_flattened());
    marks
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

    fn sealed(seed: u64, kind: u8) -> Page {
        let mut page = [0; PAGE];
        fastrand::Rng::with_seed(seed).fill(&mut page);
        page[0] = kind;
        let sum = log_sum(&page);
        seal(&mut page);
        assert_eq!(log_sum(&page), sum);
        page
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(100))]

        #[test]
        fn a_changed_byte_is_mended(seed: u64, at in prop_oneof![0..BODY, BODY..BALANCE], change in 1..=255u8) {
            let mut page = sealed(seed, 0x0a);
            prop_assert_eq!(check(&mut page), Health::Sound);
            page[at] ^= change;
            prop_assert_eq!(check(&mut page), Health::Mended);
            prop_assert!(page == sealed(seed, 0x0a));
        }

        #[test]
        fn changes_that_cancel_in_the_parity_are_noticed(seed: u64, at in 1..BODY - 8) {
            for (kind, health) in [(0x0a, Health::Damaged), (0x0d, Health::ContentDamaged)] {
                let mut page = sealed(seed, kind);
                (page[at], page[at + 8]) = (!page[at], !page[at + 8]);
                prop_assert_eq!(check(&mut page), health);
            }
        }
    }
}
