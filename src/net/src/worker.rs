//! A thread that owns some exits, and runs jobs on them one at a time.

use crate::ShutdownGuard;
use std::io;
use std::sync::{Arc, Mutex, PoisonError, mpsc};
use std::time::{Duration, Instant};
use tokio::sync::oneshot;

/// C code expects as much stack as a main thread has.
const STACK_SIZE: usize = 8 << 20;
pub const THREAD_ENDED: &str =
    "the exits cannot be called, because the thread that runs them has ended";

/// The time at which a thread began its current job, if it has one.
#[derive(Default)]
pub struct BusySince(Mutex<Option<Instant>>);

impl BusySince {
    fn set(&self, since: Option<Instant>) {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = since;
    }

    /// Whether the current job has been running for longer than `limit`.
    pub fn exceeds(&self, limit: Duration) -> bool {
        let since = *self.0.lock().unwrap_or_else(PoisonError::into_inner);
        since.is_some_and(|since| since.elapsed() > limit)
    }
}

type Job<T> = Box<dyn FnOnce(&mut T) + Send>;

/// A handle on a thread that owns a `T`. The thread drops the `T` and ends once every clone of the
/// handle has been dropped.
pub struct Worker<T> {
    jobs: mpsc::Sender<Job<T>>,
    pub busy: Arc<BusySince>,
}

impl<T> Clone for Worker<T> {
    fn clone(&self) -> Self {
        Self { jobs: self.jobs.clone(), busy: self.busy.clone() }
    }
}

impl<T: 'static> Worker<T> {
    /// Starts the thread. `make` runs on it, so a `T` need not be `Send`.
    pub fn spawn(
        name: &str,
        guard: ShutdownGuard,
        make: impl FnOnce() -> T + Send + 'static,
    ) -> io::Result<Self> {
        let (jobs, queued_jobs) = mpsc::channel::<Job<T>>();
        let worker = Self { jobs, busy: Arc::default() };
        let busy = worker.busy.clone();
        let span = tracing::Span::current();
        std::thread::Builder::new().name(name.into()).stack_size(STACK_SIZE).spawn(move || {
            let _guard = guard;
            let _span = span.entered();
            let mut owned = make();
            for job in queued_jobs {
                busy.set(Some(Instant::now()));
                job(&mut owned);
                busy.set(None);
            }
            // Dropping `owned` calls each exit's end hook, which may hang like any other hook.
            busy.set(Some(Instant::now()));
        })?;
        Ok(worker)
    }

    /// Queues a job, without waiting for it.
    pub fn post(&self, job: impl FnOnce(&mut T) + Send + 'static) {
        // The thread outlives every sender.
        let _ = self.jobs.send(Box::new(job));
    }

    /// Queues a job, and waits for its result.
    pub async fn run<R: Send + 'static>(
        &self,
        job: impl FnOnce(&mut T) -> R + Send + 'static,
    ) -> Result<R, String> {
        let (sender, result) = oneshot::channel();
        self.post(|owned| {
            // The caller may have stopped waiting.
            let _ = sender.send(job(owned));
        });
        result.await.map_err(|_| THREAD_ENDED.into())
    }
}
