//! Lets a command finish cleanly after Ctrl-C, SIGTERM or the loss of its terminal.

use crate::failure::{ExitStatus, Outcome, cannot};
use std::io::{self, IsTerminal};
use std::task::Poll;
use xmitq_platform::{Signal, process};

/// Calls `wind_down` at the first Ctrl-C or SIGTERM. A second one ends the process.
pub fn on_interrupt(wind_down: impl FnOnce() + Send + 'static) -> Outcome {
    let mut wind_down = Some(wind_down);
    watch([process::interrupt, process::terminate], move || match wind_down.take() {
        Some(wind_down) => wind_down(),
        None => std::process::exit(ExitStatus::Unknown as i32),
    })
}

/// Calls `wind_down` when the terminal is closed. Without a terminal, as under `nohup`, it does
/// nothing.
pub fn on_hangup(wind_down: impl FnMut() + Send + 'static) -> Outcome {
    if io::stdin().is_terminal() || io::stdout().is_terminal() || io::stderr().is_terminal() {
        watch([process::hangup], wind_down)
    } else {
        Ok(())
    }
}

fn watch<const N: usize>(
    kinds: [fn() -> io::Result<Signal>; N],
    mut on_signal: impl FnMut() + Send + 'static,
) -> Outcome {
    let start = || {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build()?;
        let listen =
            async { kinds.into_iter().map(|listen| listen()).collect::<io::Result<Vec<_>>>() };
        let mut signals = runtime.block_on(listen)?;
        std::thread::Builder::new().spawn(move || {
            loop {
                runtime.block_on(std::future::poll_fn(|context| {
                    let poll_raised = signals.iter_mut().any(|signal| signal.poll_raised(context));
                    if poll_raised { Poll::Ready(()) } else { Poll::Pending }
                }));
                on_signal();
            }
        })
    };
    start().map_err(cannot("install a handler for Ctrl-C"))?;
    Ok(())
}
