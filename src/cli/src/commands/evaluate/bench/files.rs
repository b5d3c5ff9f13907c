//! Measures how fast files move from folder to folder, compared with `rsync --fsync` to a daemon.
//!
//! Both read the same kind of source, write to the same disk over loopback, and leave the source in
//! place. The time runs from the start of the command to its end. Only xmitq uses TLS.

use super::meters;
use super::report::{Case, Figures};
use super::setup::{BenchSetup, start_all};
use super::workload::Workload;
use crate::commands::evaluate::testbed::{TIMEOUT, check_interrupt, free_port, temporary_folder};
use crate::failure::{ExitStatus, Outcome, cannot};
use crate::terminal::print_note;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

/// The folder that is sent has this name at both ends.
const SOURCE: &str = "files";
const PIECE_SIZE: usize = 1 << 20;
/// A file takes at least one block of this size on the disk.
const BLOCK_SIZE: u64 = 4096;

pub fn cases(setup: &BenchSetup) -> Vec<Vec<Case<'_>>> {
    let mut workloads =
        vec![setup.workload(1 << 30, 1, u64::MAX), setup.workload(4 << 10, 10_000, 1 << 30)];
    if setup.has_user_workload() {
        workloads.remove(0);
    }
    let help = Command::new("rsync").arg("--help").output();
    let has_rsync =
        help.is_ok_and(|help| String::from_utf8_lossy(&help.stdout).contains("--fsync"));
    if !has_rsync {
        print_note("there is nothing to compare with; to compare, install rsync 3.2.4 or later");
    }
    let group = |workload| {
        let rsync = Case::new("rsync --fsync", workload, move || measure_rsync(setup, workload));
        let xmitq = Case::new("xmitq", workload, move || measure_xmitq(setup, workload));
        let cases = has_rsync.then_some(rsync).into_iter().chain([xmitq]);
        cases.map(|case| case.counting("file")).collect()
    };
    workloads.into_iter().map(group).collect()
}

fn measure_xmitq(setup: &BenchSetup, workload: Workload) -> Outcome<Figures> {
    check_room(setup, workload)?;
    let mut pair = setup.pair(Workload { size: 1, count: 1, ..workload })?;
    pair.paris
        .edit_config(|text| text + "\n[[folder]]\nreceive = \"INBOX\"\ninto = \"inbox\"\n")?;
    write_files(&pair.london.dir.join(SOURCE), workload)?;
    start_all(&mut pair)?;
    let started = Instant::now();
    pair.london.run(&[
        "file",
        "send",
        SOURCE,
        "--to",
        "INBOX@PARIS",
        "--wait",
        "--timeout",
        "24h",
    ])?;
    let figures = Figures::from_file_rate(workload, started.elapsed());
    check_files(&pair.paris.dir.join("inbox").join(SOURCE), workload)?;
    Ok(meters::with_peaks(figures, meters::peaks(&pair)))
}

fn measure_rsync(setup: &BenchSetup, workload: Workload) -> Outcome<Figures> {
    check_room(setup, workload)?;
    let dir = temporary_folder(&setup.dir)?;
    write_files(&dir.path().join(SOURCE), workload)?;
    let daemon = Daemon::start(dir.path())?;
    let mut rsync = Command::new("rsync");
    rsync.args(["--recursive", "--times", "--fsync", SOURCE, &daemon.url]).current_dir(dir.path());
    let started = Instant::now();
    let status = rsync.status().map_err(cannot("run rsync"))?;
    let figures = Figures::from_file_rate(workload, started.elapsed());
    if !status.success() {
        return Err(ExitStatus::Failed.because(format_args!("rsync failed: {status}")));
    }
    check_files(&dir.path().join("inbox").join(SOURCE), workload)?;
    Ok(figures)
}

/// An rsync daemon on loopback, which is stopped when this is dropped.
struct Daemon {
    process: Child,
    url: String,
}

impl Daemon {
    fn start(dir: &Path) -> Outcome<Self> {
        let (address, _) = free_port()?;
        // Any user of the host can reach the port, so the module has a secret name.
        let module = uuid::Uuid::new_v4().simple();
        let inbox = dir.join("inbox");
        // Root's daemon would otherwise become the user nobody, who cannot enter the folder.
        let user =
            if xmitq_platform::folders::own_user() == "root" { "uid = 0\ngid = 0\n" } else { "" };
        let config = format!(
            "log file = {}\n[{module}]\npath = {}\nread only = no\nlist = no\nuse chroot = no\n{user}",
            dir.join("log").display(),
            inbox.display()
        );
        let path = dir.join("rsyncd.conf");
        let prepared = fs::create_dir(inbox)
            .and_then(|()| xmitq_platform::files::create_private(&path))
            .and_then(|mut file| file.write_all(config.as_bytes()));
        prepared.map_err(cannot("configure rsync"))?;
        let process = Command::new("rsync")
            .args(["--daemon", "--no-detach", "--address=127.0.0.1", "--config=rsyncd.conf"])
            .arg(format!("--port={}", address.port()))
            .current_dir(dir)
            .stdin(Stdio::null())
            .spawn()
            .map_err(cannot("start rsync"))?;
        let daemon = Self { process, url: format!("rsync://{address}/{module}/") };
        let started = Instant::now();
        while let Err(error) = TcpStream::connect(address) {
            check_interrupt()?;
            if started.elapsed() > TIMEOUT {
                return Err(cannot("reach the rsync daemon")(error));
            }
            std::thread::sleep(Duration::from_millis(5));
        }
        Ok(daemon)
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        // These fail only if the process has already ended.
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}

fn check_room(setup: &BenchSetup, workload: Workload) -> Outcome {
    let each = (workload.size as u64).next_multiple_of(BLOCK_SIZE);
    setup.check_room(each.saturating_mul(2 * workload.count))
}

/// Calls `visit` with each piece of the file with this number. The content is random, but always
/// the same.
fn for_each_piece(
    number: u64,
    size: usize,
    mut visit: impl FnMut(&[u8]) -> io::Result<()>,
) -> io::Result<()> {
    let mut random = fastrand::Rng::with_seed(number);
    let mut buffer = vec![0; size.min(PIECE_SIZE)];
    for start in (0..size).step_by(PIECE_SIZE) {
        let piece = &mut buffer[..PIECE_SIZE.min(size - start)];
        random.fill(piece);
        visit(piece)?;
    }
    Ok(())
}

/// The files are synced, so that writing them does not compete with what is measured.
fn write_files(dir: &Path, workload: Workload) -> Outcome {
    fs::create_dir(dir).map_err(cannot("create the files"))?;
    for number in 0..workload.count {
        check_interrupt()?;
        let written = File::create(dir.join(number.to_string())).and_then(|mut file| {
            for_each_piece(number, workload.size, |piece| file.write_all(piece))?;
            file.sync_all()
        });
        written.map_err(cannot("create the files"))?;
    }
    Ok(())
}

fn check_files(dir: &Path, workload: Workload) -> Outcome {
    let expect = |is_right, what| if is_right { Ok(()) } else { Err(io::Error::other(what)) };
    let check = || {
        expect(dir.read_dir()?.count() as u64 == workload.count, "their number is wrong")?;
        let mut found = Vec::new();
        for number in 0..workload.count {
            let mut file = File::open(dir.join(number.to_string()))?;
            expect(file.metadata()?.len() == workload.size as u64, "one has the wrong size")?;
            for_each_piece(number, workload.size, |piece| {
                found.resize(piece.len(), 0);
                file.read_exact(&mut found)?;
                expect(found == piece, "one has the wrong content")
            })?;
        }
        io::Result::Ok(())
    };
    check().map_err(cannot("verify the files that arrived"))
}
