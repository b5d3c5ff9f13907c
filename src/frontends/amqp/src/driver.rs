//! Runs an open connection: moves its bytes and its requests, and keeps its timers.

use crate::handshake::{AcceptedClient, Admission};
use crate::host::AgentHost;
use crate::socket::{BufferedSocket, describe_io_error};
use bytes::BytesMut;
use std::io;
use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant};
use tokio::io::{AsyncReadExt, AsyncWriteExt, ReadHalf, WriteHalf};
use xmitq_amqp_protocol::{
    AmqpError, Completion, CompletionSink, Connection, ConnectionError, Open, amqp_error,
};
use xmitq_core::message::Refusal;
use xmitq_core::message::text::duration;
use xmitq_manager::Checked;
use xmitq_net::transport::{LINGER, linger};
use xmitq_runtime::listener::{ConnectionLimiter, ConnectionSecurity};
use xmitq_runtime::memory::{Charge, Meter, MeteredStream};
use xmitq_runtime::store::{StoreSession, now};
use xmitq_runtime::{Agent, LARGE_BODY};

const MIN_READ_SIZE: usize = 512;
const MAX_READ_SIZE: usize = 64 << 10;

struct ConnectionDriver<'a> {
    agent: &'a Agent,
    connection: Connection,
    session: StoreSession<(Completion, Charge)>,
    meter: Meter,
    /// This counts what the connection holds for its client.
    outgoing: Charge,
    security: ConnectionSecurity,
    input: BytesMut,
    idle_timeout: Duration,
    heartbeat_interval: Option<Duration>,
    last_read: Instant,
    last_write: Instant,
    /// TLS may still hold bytes that it has accepted for writing.
    needs_flush: bool,
    is_socket_broken: bool,
}

/// Serves a client until its connection has ended.
pub async fn serve(agent: Arc<Agent>, connections: Arc<ConnectionLimiter>, client: AcceptedClient) {
    let _shutdown_guard = agent.shutdown_guard();
    let AcceptedClient { socket, security, settings, admission } = client;
    let BufferedSocket { stream, buffer } = socket;
    let Admission { open, principal, permit, container_id } = admission;
    let who = format!("user {:.100} from {}", principal.user(), security.from);
    connections.log_event(&format!(
        "{who} has connected with the container id {:.100}",
        open.container_id
    ));
    let session = agent.store.session();
    let listing = agent.clients.add(&principal, Some(security.from), session.id());
    let host = AgentHost { agent: agent.clone(), connections: connections.clone(), principal };
    let meter = agent.client_memory().meter(format!("the AMQP client of {who}"));
    let sink = charging_sink(&session, meter.clone());
    let stream = MeteredStream::new(stream, meter.clone());
    let mut driver = ConnectionDriver {
        agent: &agent,
        heartbeat_interval: heartbeat_interval(&open),
        connection: Connection::new(Box::new(host), &settings, open, sink, now()),
        session,
        outgoing: meter.charge(0),
        meter,
        security,
        input: buffer,
        idle_timeout: settings.idle_timeout,
        last_read: Instant::now(),
        last_write: Instant::now(),
        needs_flush: false,
        is_socket_broken: false,
    };
    let (mut reader, mut writer) = tokio::io::split(stream);
    driver.run(&mut reader, &mut writer, listing.closed_by_operator()).await;

    // The `close` is written last. So a client that has seen it, and connects again, finds its
    // messages back on their queues and its container id free.
    let ConnectionDriver { mut connection, session, meter, outgoing, .. } = driver;
    drop(session);
    drop(listing);
    agent.store.wait_for_dropped_sessions().await;
    drop(permit);
    drop(container_id);
    if let Some(failure) = connection.failure() {
        connections.log_event(&format!("the connection of {who} ended: {failure}"));
    }
    let last_frames = connection.output().pending().to_vec();
    drop((connection, outgoing));
    meter.set_incoming(0, 0);
    let mut stream = reader.unsplit(writer);
    let write_close = async {
        stream.unmetered().write_all(&last_frames).await?;
        linger(stream.unmetered()).await
    };
    let _ = tokio::time::timeout(LINGER, write_close).await;
}

/// Returns a sink that charges the messages of each completion to the client until they are handled.
fn charging_sink(session: &StoreSession<(Completion, Charge)>, meter: Meter) -> CompletionSink {
    let send = session.event_sink();
    CompletionSink::new(move |completion| {
        let charge = meter.charge_for(completion.deliveries());
        send((completion, charge));
    })
}

/// Returns how long the agent may be silent, which is half of the client's idle timeout.
fn heartbeat_interval(open: &Open) -> Option<Duration> {
    let timeout_ms = open.idle_time_out.filter(|&ms| ms > 0)?;
    Some(Duration::from_millis(timeout_ms.into()) / 2)
}

/// Returns how many bytes were written. If `bytes` is empty, flushes the writer instead.
async fn write_or_flush(writer: &mut WriteHalf<MeteredStream>, bytes: &[u8]) -> io::Result<usize> {
    if bytes.is_empty() {
        writer.flush().await?;
        return Ok(0);
    }
    writer.write(bytes).await
}

/// Runs `work`. If it may be slow, this thread's other tasks first move to another thread, so that
/// they do not wait.
fn run_work(may_be_slow: bool, work: impl FnOnce()) {
    if may_be_slow { tokio::task::block_in_place(work) } else { work() }
}

impl ConnectionDriver<'_> {
    async fn run(
        &mut self,
        reader: &mut ReadHalf<MeteredStream>,
        writer: &mut WriteHalf<MeteredStream>,
        closed_by_operator: impl Future<Output = Refusal>,
    ) {
        let agent = self.agent;
        let mut reloads = agent.watch_snapshot();
        // A reload may have come during the handshake.
        reloads.mark_changed();
        let mut stopping = pin!(async {
            tokio::select! {
                () = agent.stopping() => format!("agent {} is stopping", agent.name),
                why = closed_by_operator => why.detail,
            }
        });
        let mut is_stopping = false;
        let mut timer = pin!(tokio::time::sleep(Duration::ZERO));
        loop {
            self.advance_connection();
            if self.connection.is_closed() {
                return;
            }
            // A timer that fires early does no harm, and resetting it for each frame is costly.
            let deadline = self.deadline().into();
            if timer.is_elapsed() || deadline < timer.deadline() {
                timer.as_mut().reset(deadline);
            }
            let wants_read = self.connection.wants_input();
            let output = self.connection.output().pending();
            let wants_write = !self.is_socket_broken && (self.needs_flush || !output.is_empty());
            tokio::select! {
                biased;
                why = &mut stopping, if !is_stopping => {
                    is_stopping = true;
                    self.close_without_blame(why);
                }
                Ok(()) = reloads.changed() => self.handle_reload(),
                () = &mut timer => self.handle_timer(),
                result = write_or_flush(writer, output), if wants_write => self.handle_write(result),
                result = self.session.next() => self.handle_completions(result),
                result = reader.read_buf(&mut self.input), if wants_read => self.handle_read(result),
            }
        }
    }

    fn advance_connection(&mut self) {
        // A batch of small messages may take as much memory as one large message.
        let may_be_slow = self.connection.partial_bytes() > LARGE_BODY
            || self.connection.waiting_bytes() > 2 * LARGE_BODY;
        run_work(may_be_slow, || {
            self.connection.receive(&mut self.input, now());
            self.connection.advance(now());
        });
        while let Some(request) = self.connection.next_request() {
            self.session.send(request);
        }
        self.outgoing.set(self.connection.outgoing_bytes());
        let unfinished = self.input.len() + self.connection.unfinished_bytes();
        let has_waited = self.meter.is_waiting();
        self.meter.set_incoming(unfinished, self.connection.storing_bytes());
        // Time in which the agent does not read must not count as the client's silence.
        if self.connection.is_busy() || has_waited {
            self.last_read = Instant::now();
        }
    }

    /// Handles this completion, and all others that have arrived.
    fn handle_completions(&mut self, first: Checked<(Completion, Charge)>) {
        match first {
            Ok(completion) => self.complete(completion),
            Err(refusal) => {
                let error = amqp_error(ConnectionError::ConnectionForced, refusal.to_string());
                self.connection.abort(error);
                return;
            }
        }
        while let Some(completion) = self.session.try_next() {
            self.complete(completion);
        }
    }

    fn complete(&mut self, (completion, _charge): (Completion, Charge)) {
        run_work(completion.may_be_slow(), || self.connection.complete(completion, now()));
        self.outgoing.set(self.connection.outgoing_bytes());
    }

    fn handle_read(&mut self, result: io::Result<usize>) {
        match result {
            Ok(0) => self.handle_broken_socket(
                "the client disconnected without closing the AMQP connection".into(),
            ),
            Ok(len) => {
                self.last_read = Instant::now();
                // The buffer grows with the reads, so that a quiet client keeps a small one.
                self.input.reserve((len * 2).clamp(MIN_READ_SIZE, MAX_READ_SIZE));
            }
            Err(error) => self.handle_broken_socket(describe_io_error(error)),
        }
    }

    fn handle_write(&mut self, result: io::Result<usize>) {
        match result {
            Ok(len) => {
                self.connection.output().advance(len);
                self.needs_flush = len > 0 && self.security.uses_tls();
                self.last_write = Instant::now();
            }
            Err(error) => self.handle_broken_socket(describe_io_error(error)),
        }
    }

    fn handle_broken_socket(&mut self, why: String) {
        self.is_socket_broken = true;
        self.connection.close(amqp_error(ConnectionError::ConnectionForced, why));
    }

    fn close_without_blame(&mut self, why: String) {
        self.connection.close_without_blame(amqp_error(ConnectionError::ConnectionForced, why));
    }

    fn handle_reload(&mut self) {
        match self.security.invalidating_change(&self.agent.snapshot()) {
            Some(change) => {
                self.close_without_blame(format!(
                    "a configuration reload on agent {} has {change}, so the agent closed this \
                     connection",
                    self.agent.name
                ));
            }
            None => self.connection.reauthorize_links(),
        }
    }

    fn deadline(&self) -> Instant {
        let idle = self.last_read + self.idle_timeout;
        let heartbeat = self.heartbeat_interval.map(|interval| self.last_write + interval);
        [heartbeat, self.connection.deadline()].into_iter().flatten().fold(idle, Instant::min)
    }

    fn handle_timer(&mut self) {
        let is_held_up = self.connection.is_busy() || self.meter.is_waiting();
        if self.last_read.elapsed() >= self.idle_timeout && !is_held_up {
            let why = format!(
                "the connection timed out, because the client sent nothing for {} (the limit is \
                 set by `idle_timeout` in [amqp])",
                duration(self.idle_timeout)
            );
            self.connection.close(amqp_error(AmqpError::ResourceLimitExceeded, why));
        }
        if self.heartbeat_interval.is_some_and(|interval| self.last_write.elapsed() >= interval) {
            self.last_write = Instant::now();
            if self.connection.output().pending().is_empty() {
                self.connection.output().send_heartbeat();
            }
        }
    }
}
