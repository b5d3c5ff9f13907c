//! Measures a drain while a monitor reads the status and metrics of both ends over HTTP.

use super::drain;
use super::meters::{self, increase_per};
use super::report::{Case, Figures, Unit};
use super::setup::BenchSetup;
use super::workload::Workload;
use crate::commands::evaluate::testbed::{AgentProcess, free_port, join};
use crate::failure::{Outcome, cannot};
use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

const PATHS: [&str; 2] = ["/v1/status", "/metrics"];
const INTERVAL: Duration = Duration::from_millis(100);

pub fn cases(setup: &BenchSetup) -> Vec<Case<'_>> {
    // The drain must last for some dozens of polls.
    let workload = setup.workload(256, 1_500_000, 1_000_000_000);
    vec![
        Case::new("not polled", workload, move || measure(setup, workload, &[])),
        Case::new("polled", workload, move || measure(setup, workload, &PATHS)),
    ]
}

fn measure(setup: &BenchSetup, workload: Workload, paths: &[&str]) -> Outcome<Figures> {
    // These ports stay reserved while the channel's ports are chosen.
    let ports = [free_port()?, free_port()?];
    let mut pair = setup.pair(workload)?;
    let http_addresses = ports.map(|(address, _held)| address);
    for (agent, address) in pair.agents().into_iter().zip(http_addresses) {
        listen(agent, address)?;
    }
    pair.london.start()?;
    pair.paris.start()?;
    workload.load(&pair)?;
    let (running, ended) = mpsc::channel();
    let (figures, rounds) = std::thread::scope(|scope| {
        let monitor = scope.spawn(move || poll(http_addresses, paths, &ended));
        let figures = drain::time_transfer(&pair, workload);
        drop(running);
        (figures, join(monitor))
    });
    let figures = figures?;
    let rounds = rounds.map_err(cannot("poll the agents"))?;
    let figures = if paths.is_empty() {
        figures
    } else {
        with_polling_cost(figures, rounds, http_addresses)?
    };
    Ok(figures.with_changed_bodies(workload.verifier(1).finish_pair(&pair)?))
}

/// Also times polling with no drain, because drains vary by more than polling costs.
fn with_polling_cost(
    figures: Figures,
    rate: f64,
    http_addresses: [SocketAddr; 2],
) -> Outcome<Figures> {
    const ROUNDS: u32 = 500;
    let before = meters::machine_time();
    (0..ROUNDS)
        .try_for_each(|_| poll_once(http_addresses, &PATHS))
        .map_err(cannot("poll the agents"))?;
    let each = increase_per(before, meters::machine_time(), ROUNDS.into());
    Ok(figures
        .with(
            "polls_per_s",
            "polls per second, each reading status and metrics at both ends",
            Unit::Ratio,
            rate,
        )
        .with(
            "poll_cpu_s",
            "CPU time per poll while no messages are moving, for the whole machine",
            Unit::Seconds,
            each,
        ))
}

fn listen(agent: &AgentProcess, address: SocketAddr) -> Outcome {
    let http = format!("[http]\nlisten = \"{address}\"\ntls = false\nanonymous = \"monitor\"");
    agent.edit_config(|text| format!("{text}\n{http}\n\n[[access]]\nuser = \"monitor\"\n"))
}

/// Polls until `ended` closes, and returns the rounds per second. A slow round does not delay the
/// next.
fn poll(http_addresses: [SocketAddr; 2], paths: &[&str], ended: &Receiver<()>) -> io::Result<f64> {
    let started = Instant::now();
    let mut rounds = 0;
    loop {
        poll_once(http_addresses, paths)?;
        rounds += 1;
        let pause = (INTERVAL * rounds).saturating_sub(started.elapsed());
        if ended.recv_timeout(pause) != Err(RecvTimeoutError::Timeout) {
            return Ok(f64::from(rounds) / started.elapsed().max(INTERVAL * rounds).as_secs_f64());
        }
    }
}

fn poll_once(http_addresses: [SocketAddr; 2], paths: &[&str]) -> io::Result<()> {
    for address in http_addresses {
        for path in paths {
            fetch(address, path)?;
        }
    }
    Ok(())
}

fn fetch(from: SocketAddr, path: &str) -> io::Result<()> {
    let mut socket = TcpStream::connect(from)?;
    let mut response = String::new();
    let request = format!("GET {path} HTTP/1.1\r\nHost: {from}\r\nConnection: close\r\n\r\n");
    socket.write_all(request.as_bytes())?;
    socket.read_to_string(&mut response)?;
    match response.lines().next().unwrap_or_default() {
        "HTTP/1.1 200 OK" => Ok(()),
        other => Err(io::Error::other(format!("{path} responded with `{other}`"))),
    }
}
