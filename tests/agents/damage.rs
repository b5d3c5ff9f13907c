//! Each row of the table of damage in `docs/store-format.md`, on real data directories.

use crate::support::*;
use std::fs;
use std::path::{Path, PathBuf};

const PAGE: usize = 16384;

/// LONDON is down, and has these three for PARIS, each from a commit of its own.
fn holding(middle: &str, end: fn(&mut Agent)) -> Pair {
    let mut pair = Pair::new();
    pair.london.start();
    ["before", middle, "after"].into_iter().for_each(|line| pair.send(&format!("{line}\n")));
    end(&mut pair.london);
    pair
}

fn data(pair: &Pair, name: &str) -> PathBuf {
    pair.london.dir.join("data").join(name)
}

fn content_file(pair: &Pair) -> PathBuf {
    data(pair, "content").read_dir().unwrap().next().unwrap().unwrap().path()
}

fn find(file: &Path, text: &str) -> usize {
    fs::read(file).unwrap().windows(text.len()).position(|part| part == text.as_bytes()).unwrap()
}

fn flip(file: &Path, places: impl IntoIterator<Item = usize>) {
    let mut bytes = fs::read(file).unwrap();
    places.into_iter().for_each(|at| bytes[at] ^= 0x10);
    fs::write(file, bytes).unwrap();
}

#[track_caller]
fn assert_warns(pair: &Pair, words: &str) {
    assert_has(&pair.london.status()["warnings"].to_string(), &[words]);
    pair.london.sh("status --check").fails(1, &[]);
}

fn assert_middle_is_set_aside(pair: Pair) {
    let pair = pair.started();
    pair.assert_delivered("before\nafter\n");
    assert_warns(&pair, "dead letter");
    assert_eq!(reasons(&pair.london.dead_letters(1)), ["damaged"]);
}

#[test]
fn a_message_in_a_file_that_is_changed_cut_short_or_missing_is_set_aside() {
    let harms: [fn(PathBuf); 3] = [
        |file| flip(&file, [100_000]),
        |file| fs::write(&file, &fs::read(&file).unwrap()[..100_000]).unwrap(),
        |file| fs::remove_dir_all(file.parent().unwrap()).unwrap(),
    ];
    for harm in harms {
        let pair = holding(&"x".repeat(200_000), Agent::stop);
        harm(content_file(&pair));
        assert_middle_is_set_aside(pair);
    }
}

#[test]
fn a_message_in_the_database_that_cannot_be_mended_is_set_aside() {
    let pair = holding("in the middle of the three", Agent::stop);
    let at = find(&data(&pair, "store.db"), "in the middle");
    flip(&data(&pair, "store.db"), at..at + 20);
    assert_middle_is_set_aside(pair);
}

#[test]
fn a_flipped_byte_in_every_page_of_the_database_is_mended_and_reported() {
    let pair = holding("middle", Agent::stop);
    let (file, mut rng) = (data(&pair, "store.db"), fastrand::Rng::with_seed(0));
    let in_message = find(&file, "middle");
    let pages = file.metadata().unwrap().len() as usize / PAGE;
    // A page's header is at its start, and its rows are at its end.
    let place = |page| match page * PAGE {
        start if in_message / PAGE == page => in_message.max(start),
        0 => 100,
        start if page % 2 == 0 => start + rng.usize(..8),
        start => start + PAGE - 41 - rng.usize(..16),
    };
    flip(&file, (0..pages).map(place));
    let pair = pair.started();
    pair.assert_delivered("before\nmiddle\nafter\n");
    assert_warns(&pair, "has been mended, and nothing was lost");
}

#[test]
fn a_database_whose_structure_is_wrecked_or_that_is_missing_is_refused_and_not_made_anew() {
    let harms: [fn(&Path); 5] = [
        // Two sound pages change places.
        |file| {
            let mut bytes = fs::read(file).unwrap();
            bytes[3 * PAGE..5 * PAGE].rotate_left(PAGE);
            fs::write(file, bytes).unwrap()
        },
        |file| flip(file, 2 * PAGE + 1..2 * PAGE + 50),
        |file| fs::write(file, &fs::read(file).unwrap()[..3 * PAGE]).unwrap(),
        |file| fs::write(file, "").unwrap(),
        |file| fs::remove_file(file).unwrap(),
    ];
    for harm in harms {
        let pair = holding("middle", Agent::stop);
        let file = data(&pair, "store.db");
        let sound = fs::read(&file).unwrap();
        harm(&file);
        let length = || file.metadata().map(|file| file.len()).ok();
        let harmed = length();
        pair.london.sh("run").fails(1, &["restore"]);
        assert_eq!(length(), harmed);
        fs::write(&file, sound).unwrap();
        pair.started().assert_delivered("before\nmiddle\nafter\n");
    }
}

#[test]
fn a_flipped_byte_in_a_page_of_the_log_is_mended() {
    let pair = holding("middle", Agent::kill);
    let log = data(&pair, "store.db-wal");
    flip(&log, [find(&log, "middle")]);
    let pair = pair.started();
    pair.assert_delivered("before\nmiddle\nafter\n");
    assert_warns(&pair, "has been mended");
}

#[test]
fn a_log_that_is_damaged_further_is_reported_with_what_it_has_cost() {
    let harms: [fn(&Path, usize); 2] = [
        |log, at| flip(log, at..at + 20),
        // The header of the frame, which SQLite alone checks.
        |log, at| flip(log, [at - (at - 32) % (PAGE + 24) + 2]),
    ];
    for harm in harms {
        let pair = holding("in the middle of the three", Agent::kill);
        let log = data(&pair, "store.db-wal");
        harm(&log, find(&log, "in the middle"));
        let pair = pair.started();
        pair.assert_delivered("before\n");
        assert_warns(&pair, "gone backwards by 2 commits");
    }
}

#[test]
fn a_missing_count_of_commits_is_reported_and_other_small_files_are_made_anew() {
    let pair = holding("middle", Agent::kill);
    for name in ["commits", "reserve", "lock", "store.db-shm"] {
        fs::remove_file(data(&pair, name)).unwrap();
    }
    let pair = pair.started();
    pair.assert_delivered("before\nmiddle\nafter\n");
    assert_warns(&pair, "`commits` was missing");
}

#[test]
fn a_disk_that_fails_a_read_is_no_reason_to_restore() {
    let mut pair = holding("middle", Agent::stop);
    pair.london.preload("unreadable");
    pair.london.launch();
    assert_eq!(pair.london.await_end(), Some(1));
    assert_has(&pair.london.log(), &["disk I/O error"]);
    assert!(!pair.london.log().contains("damaged"));
}
