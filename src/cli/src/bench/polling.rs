//! A drain while a monitor reads the status and the metrics of both ends over HTTP.

use super::cargo::Cargo;
use super::drain;
use super::meters::{self, rise};
use super::report::{Case, Figures, Unit};
use super::setup::Setup;
use crate::Outcome;
use crate::failure::cannot;
use crate::lab::{Agent, free_port};
use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

const PATHS: [&str; 2] = ["/v1/status", "/metrics"];
const EVERY: Duration = Duration::from_millis(100);

pub fn cases(setup: &Setup) -> Vec<Case<'_>> {
    // Long enough for some dozens of rounds.
    let cargo = setup.cargo(256, 1_500_000, 1_000_000_000);
    vec![
        Case::new("not polled", cargo, move || measure(setup, cargo, &[])),
        Case::new("polled", cargo, move || measure(setup, cargo, &PATHS)),
    ]
}

fn measure(setup: &Setup, cargo: Cargo, paths: &[&str]) -> Outcome<Figures> {
    // Held while the channel's ports are chosen.
    let ports = [free_port()?, free_port()?];
    let mut pair = setup.pair(cargo)?;
    let ends = ports.map(|(address, _held)| address);
    pair.agents().into_iter().zip(ends).try_for_each(|(agent, address)| listen(agent, address))?;
    pair.london.start()?;
    pair.paris.start()?;
    cargo.load(&pair)?;
    let (running, ended) = mpsc::channel();
    let (figures, rounds) = std::thread::scope(|scope| {
        let monitor = scope.spawn(move || poll(ends, paths, &ended));
        let figures = drain::cross(&pair, cargo);
        drop(running);
        (figures, monitor.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    });
    let (figures, rounds) = (figures?, rounds.map_err(cannot("poll the agents"))?);
    let figures = if paths.is_empty() { figures } else { with_cost(figures, rounds, ends)? };
    Ok(figures.audited(cargo.audit(1).finish_pair(&pair)?))
}

/// Drains differ by more than polling costs, so it is also timed alone.
fn with_cost(figures: Figures, rate: f64, ends: [SocketAddr; 2]) -> Outcome<Figures> {
    const ROUNDS: u32 = 500;
    let before = meters::machine_time();
    (0..ROUNDS).try_for_each(|_| round(ends, &PATHS)).map_err(cannot("poll the agents"))?;
    let each = rise(before, meters::machine_time(), ROUNDS.into());
    Ok(figures
        .with("polls_per_s", "rounds a second, of both paths at both ends", Unit::Ratio, rate)
        .with("poll_cpu_s", "processor time of the machine for a round alone", Unit::Seconds, each))
}

fn listen(agent: &Agent, address: SocketAddr) -> Outcome {
    let http = format!("[http]\nlisten = \"{address}\"\ntls = false\nanonymous = \"monitor\"");
    agent.edit(|text| format!("{text}\n{http}\n\n[[access]]\nuser = \"monitor\"\n"))
}

/// Returns the rounds that it made in a second. A slow round does not put off the next.
fn poll(ends: [SocketAddr; 2], paths: &[&str], ended: &Receiver<()>) -> io::Result<f64> {
    let (started, mut rounds) = (Instant::now(), 0);
    loop {
        round(ends, paths)?;
        rounds += 1;
        let pause = (EVERY * rounds).saturating_sub(started.elapsed());
        if ended.recv_timeout(pause) != Err(RecvTimeoutError::Timeout) {
            return Ok(f64::from(rounds) / started.elapsed().max(EVERY * rounds).as_secs_f64());
        }
    }
}

fn round(ends: [SocketAddr; 2], paths: &[&str]) -> io::Result<()> {
    ends.into_iter().try_for_each(|end| paths.iter().try_for_each(|path| fetch(end, path)))
}

fn fetch(from: SocketAddr, path: &str) -> io::Result<()> {
    let (mut socket, mut answer) = (TcpStream::connect(from)?, String::new());
    let request = format!("GET {path} HTTP/1.1\r\nHost: {from}\r\nConnection: close\r\n\r\n");
    socket.write_all(request.as_bytes())?;
    socket.read_to_string(&mut answer)?;
    match answer.lines().next().unwrap_or_default() {
        "HTTP/1.1 200 OK" => Ok(()),
        other => Err(io::Error::other(format!("{path} answered `{other}`"))),
    }
}
