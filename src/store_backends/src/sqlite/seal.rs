//! The checksum at the end of every database page. SQLite has none of its own, and a flipped bit in a
//! key or a count would make it pass over a message or a mark without a word.

pub const PAGE: usize = 16384;
/// What comes before each page in the log.
pub const FRAME_HEADER: usize = 24;
/// In words of 8 bytes: the page's place, the parity, the CRC twice, and the balance.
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
    if is_in_place { health } else { Health::Damaged }
}

fn check_bytes(page: &mut Page) -> Health {
    let (body, seal) = page.split_at_mut(BODY);
    let (stored, found) = (&mut seal.as_chunks_mut().0[..3], marks(body));
    if *stored == found {
        return Health::Sound;
    }
    let is_right = |body: &[u8]| stored[1..].contains(&crc(body));
    if is_right(body) || mend(body, parity(&stored[0]) ^ parity(&found[0]), is_right) {
        stored.copy_from_slice(&marks(body));
        Health::Mended
    } else if *page == [0; PAGE] {
        // A free page may never have been written.
        Health::Sound
    } else {
        Health::Damaged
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

fn marks(body: &[u8]) -> [[u8; 8]; 3] {
    let crc = crc(body);
    [parity(body).to_ne_bytes(), crc, crc]
}

fn crc(body: &[u8]) -> [u8; 8] {
    u64::from(crc32fast::hash(body)).to_be_bytes()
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

    fn sealed(seed: u64) -> Page {
        let mut page = [0; PAGE];
        fastrand::Rng::with_seed(seed).fill(&mut page);
        let sum = log_sum(&page);
        seal(&mut page, 7);
        assert_eq!(log_sum(&page), sum);
        page
    }

    #[test]
    fn a_page_in_the_place_of_another_is_damaged() {
        assert_eq!(check(&mut sealed(0), 8), Health::Damaged);
    }

    proptest! {
        #![proptest_config(xmitq_testing::seeded(100))]

        #[test]
        fn a_changed_word_is_mended(seed: u64, word in prop_oneof![0..PLACE / 8, PLACE / 8..BALANCE / 8], change in 1..=u64::MAX) {
            let mut page = sealed(seed);
            prop_assert_eq!(check(&mut page, 7), Health::Sound);
            page[word * 8..].iter_mut().zip(change.to_be_bytes()).for_each(|(byte, change)| *byte ^= change);
            prop_assert_eq!(check(&mut page, 7), Health::Mended);
            prop_assert!(page == sealed(seed));
        }

        #[test]
        fn changes_that_cancel_in_the_parity_are_noticed(seed: u64, at in 0..BODY - 8) {
            let mut page = sealed(seed);
            (page[at], page[at + 8]) = (!page[at], !page[at + 8]);
            prop_assert_eq!(check(&mut page, 7), Health::Damaged);
        }
    }
}
