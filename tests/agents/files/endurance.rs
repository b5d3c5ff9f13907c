//! Tests of files through kills, cuts and power cuts. `docs/internals/testing.md` has the long
//! runs.

use super::*;
use std::ffi::OsString;
use std::fs::File;
use std::io::{Read, Write};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::MetadataExt;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

const MIB: usize = 1 << 20;

fn number_from(variable: &str, default: usize) -> usize {
    std::env::var(variable).map_or(default, |number| number.parse().expect(variable))
}

/// Sets its flag when it is dropped, so that a test that fails also stops its helper thread.
struct SetOnDrop<'a>(&'a AtomicBool);

impl Drop for SetOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

fn disk_usage(folder: &Path) -> u64 {
    files_below(folder).iter().flat_map(|path| path.metadata()).map(|it| it.blocks() * 512).sum()
}

#[test]
#[ignore = "slow: run tests/disks"]
fn a_huge_file_crosses_two_hops_through_kills_and_cuts() {
    let mebibytes = number_from("XMITQ_FILE_MIB", 2048);
    let size = mebibytes * MIB;
    let (mut agents, _net) = Net::new(["A", "B", "C"]);
    let [a, b, c] = &agents;
    a.link_to(b, "", "allow_queues = ['FILES@C']");
    b.link_to(c, "", "");
    c.link_to(b, "", "");
    b.link_to(a, "", "");
    a.add_route("C", "B");
    c.add_route("A", "B");
    a.add_outbox("FILES@C", "");
    c.add_inbox("inbox", "");
    let lines = [(a, b), (b, c)].map(|(from, to)| {
        let line =
            Line::to(to.port, LineState { cut_after: Some(200 * MIB), ..LineState::default() });
        from.edit(&format!(":{}\"", to.port), &format!(":{}\"", line.port));
        line
    });
    let mut draft = File::create(a.dir.join("huge")).unwrap();
    (0..mebibytes).for_each(|seed| draft.write_all(&random_bytes(seed as u64, MIB)).unwrap());
    drop(draft);
    agents.iter_mut().for_each(Agent::start);
    let stores = agents.each_ref().map(|agent| agent.dir.join("data"));
    let empty = stores.each_ref().map(|store| disk_usage(store));
    let inbox = agents[2].dir.join("inbox");

    let mut peak_memory = [0; 3];
    let mut growth = [0; 3];
    let is_over = AtomicBool::new(false);
    std::thread::scope(|scope| {
        let _stop = SetOnDrop(&is_over);
        scope.spawn(|| {
            while !is_over.load(Ordering::Relaxed) {
                for (index, store) in stores.iter().enumerate() {
                    growth[index] =
                        disk_usage(store).saturating_sub(empty[index]).max(growth[index]);
                }
                std::thread::sleep(Duration::from_millis(10));
            }
        });
        fs::create_dir_all(agents[0].dir.join("outbox")).unwrap();
        fs::rename(agents[0].dir.join("huge"), agents[0].dir.join("outbox/huge")).unwrap();
        const KILLS: usize = 12;
        for (step, index) in (1..=KILLS).zip((0..3).cycle()) {
            until("more has arrived", || disk_usage(&inbox) as usize > size * step / (KILLS + 1));
            peak_memory[index] = agents[index].process().peak_memory_kib().max(peak_memory[index]);
            agents[index].kill();
            agents[index].start();
        }
        agents[0].await_names("outbox", &[]);
    });

    assert_eq!(agents[2].names_in("inbox"), ["huge"]);
    let mut file = File::open(inbox.join("huge")).unwrap();
    assert_eq!(file.metadata().unwrap().len(), size as u64);
    let mut piece = vec![0; MIB];
    for seed in 0..mebibytes {
        file.read_exact(&mut piece).unwrap();
        assert!(piece == random_bytes(seed as u64, MIB));
    }
    let memory =
        [0, 1, 2].map(|n| agents[n].process().peak_memory_kib().max(peak_memory[n]) * 1024);
    let wire = lines.each_ref().map(|line| line.state().bytes as f64 / size as f64);
    let connections = lines.each_ref().map(|line| line.state().connections);
    println!(
        "{mebibytes} MiB over {connections:?} connections: peak memory {memory:?}, growth of the \
         stores {growth:?}, bytes on the wire for each byte of the file {wire:.4?}"
    );
    // The program that the tests build is much larger than a release, so its own pages do not count.
    let program = agents[0].process().program_kib() * 1024;
    assert!(memory.iter().all(|&bytes| bytes - program < 100_000_000));
    assert!(growth.iter().all(|&bytes| bytes <= 256 << 20));
    assert!(wire.iter().all(|&ratio| ratio <= 1.1));
}

/// Returns a file's name and content. Some are empty, and some have names that are not ASCII.
fn sample_file(number: usize) -> (PathBuf, Vec<u8>) {
    let stem: &[u8] = [&b"sales"[..], "売上 é".as_bytes(), b"caf\xe9\xff"][number % 3];
    let name = OsString::from_vec([stem, format!("-{number}.csv").as_bytes()].concat());
    let len = match number % 100 {
        0..10 => 0,
        10 => 300_000,
        other => other * 40,
    };
    (Path::new(&format!("{}", number % 7)).join(name), random_bytes(number as u64, len))
}

/// Takes every visible file out of `inbox`, as a consumer would, and adds it to `taken`. Its
/// removals are durable, so a file that appears again is the agent's doing.
fn take_files(inbox: &Path, taken: &mut Vec<(PathBuf, Vec<u8>)>) {
    let mut folders = std::collections::BTreeSet::new();
    for path in files_below(inbox).into_iter().filter(|path| !is_hidden(path)) {
        taken.push((path.strip_prefix(inbox).unwrap().into(), fs::read(&path).unwrap()));
        fs::remove_file(&path).unwrap();
        folders.insert(path.parent().unwrap().to_owned());
    }
    folders.iter().for_each(|folder| File::open(folder).unwrap().sync_all().unwrap());
}

/// Sends `count` files in `crashes` rounds, and crashes one agent while each round is under way.
/// `crash` also gets the number of the round, and whether the agent is PARIS.
fn endure(
    mut pair: Pair,
    root: &str,
    count: usize,
    crashes: usize,
    crash: impl Fn(&mut Agent, usize, bool),
) {
    pair.london.append(&format!(
        "[[folder]]\nsend = '{root}/out'\nto = 'FILES@PARIS'\nsettle_time = '100ms'"
    ));
    pair.paris.add_inbox(&format!("{root}/in"), "");
    let [outbox, staging] = ["out", "staging"].map(|name| pair.london.dir.join(root).join(name));
    let inbox = pair.paris.dir.join(root).join("in");
    pair = pair.started();
    let taken = Mutex::new(Vec::new());
    let is_over = AtomicBool::new(false);
    let mut rng = fastrand::Rng::with_seed(0);
    std::thread::scope(|scope| {
        let _stop = SetOnDrop(&is_over);
        scope.spawn(|| {
            while !is_over.load(Ordering::Relaxed) {
                take_files(&inbox, &mut taken.lock().unwrap());
                std::thread::sleep(Duration::from_millis(1));
            }
        });
        for round in 0..crashes {
            let numbers = count * round / crashes..count * (round + 1) / crashes;
            let files: Vec<_> = numbers.map(sample_file).collect();
            for (name, content) in &files {
                for folder in [&outbox, &staging] {
                    fs::create_dir_all(folder.join(name).parent().unwrap()).unwrap();
                }
                fs::write(staging.join(name), content).unwrap();
            }
            rustix::fs::syncfs(File::open(&staging).unwrap()).unwrap();
            files
                .iter()
                .for_each(|(name, _)| fs::rename(staging.join(name), outbox.join(name)).unwrap());
            for folder in fs::read_dir(&outbox).unwrap() {
                File::open(folder.unwrap().path()).unwrap().sync_all().unwrap();
            }
            // This spreads the crashes over every step, from the scan to the removal of the source.
            let before = taken.lock().unwrap().len();
            let is_paris = round % 2 == 1;
            if rng.bool() {
                until("a file appears", || {
                    taken.lock().unwrap().len() > before || files_below(&outbox).is_empty()
                });
            }
            let longest = 1 << rng.u32(10..19);
            std::thread::sleep(Duration::from_micros(rng.u64(..longest)));
            let agent = if is_paris { &mut pair.paris } else { &mut pair.london };
            // The consumer shares PARIS's disk, so it must not run while that has no power.
            let paused_consumer = taken.lock().unwrap();
            crash(agent, round, is_paris);
            drop(paused_consumer);
            agent.start();
        }
        until("every file has left", || files_below(&outbox).is_empty());
    });
    pair.london.await_depth("PARIS", 0);
    pair.paris.await_depth("FILES", 0);
    let mut taken = taken.into_inner().unwrap();
    take_files(&inbox, &mut taken);
    assert_eq!(files_below(&inbox), [""; 0].map(PathBuf::from));
    taken.sort();
    let mut expected: Vec<_> = (0..count).map(sample_file).collect();
    expected.sort();
    let wrong = taken.iter().zip(&expected).find(|(got, sent)| got != sent).map(|(got, _)| &got.0);
    assert!(taken == expected, "{} of {count} appeared; first wrong: {wrong:?}", taken.len());
    println!("{count} files each appeared once, through {crashes} crashes");
}

#[test]
fn small_files_appear_once_through_kills() {
    endure(Pair::new(), "files", 400, 8, |agent, _, _| agent.kill());
}

#[test]
#[ignore = "needs root: run tests/disks"]
fn ten_thousand_files_appear_once_through_kills_and_power_cuts() {
    let pair = Pair::new();
    // Each agent has its folder on one disk and its store on another, so that a sync of the store
    // cannot make up for a missing sync of a file.
    let disks = [&pair.london, &pair.paris]
        .map(|agent| [Disk::at(agent, "files", 512), Disk::new(agent, 512)]);
    let crashes = 2 * number_from("XMITQ_CUTS", 20);
    endure(pair, "files", 10_000, crashes, |agent, round, is_paris| match round % 4 {
        0 | 1 => agent.kill(),
        _ => Disk::cut_power_of_all(&disks[usize::from(is_paris)], agent),
    });
}
