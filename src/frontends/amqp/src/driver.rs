//! Carrying an open connection's bytes and requests, and keeping its time.

use crate::handshake::{Line, Opened};
use bytes::BytesMut;
use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};
use tokio::io::{AsyncReadExt, AsyncWriteExt, ReadHalf, WriteHalf};
use xmitq_amqp_protocol::{
    AmqpError, Completion, CompletionSink, Connection, ConnectionError, Error, Host, describe,
    fault,
};
use xmitq_core::config::Config;
use xmitq_core::message::text::duration;
use xmitq_core::message::{Content, Refusal};
use xmitq_manager::Checked;
use xmitq_net::transport::{LINGER, Stream, TransportError, linger};
use xmitq_runtime::listener::{ConnectionLimiter, ConnectionSecurity};
use xmitq_runtime::store::{StoreSession, now};
use xmitq_runtime::{Agent, LARGE_BODY};
use xmitq_session::Principal;

const READ_SIZE: usize = 64 << 10;

struct AgentHost {
    agent: Arc<Agent>,
    connections: Arc<ConnectionLimiter>,
    principal: Principal,
}

impl Host for AgentHost {
    fn principal(&self) -> &Principal {
        &self.principal
    }

    fn config(&self) -> Arc<Config> {
        self.agent.config()
    }

    fn log_refusal(&self, refusal: &Refusal) {
        self.agent.log_refusal(&self.principal, refusal);
    }

    fn log_rejected_message(&self, error: &Error) {
        let user = self.principal.user();
        let line = format!("refused a message of user {user:.100}: {}", describe(error));
        self.connections.log_refusal(&line);
    }

    fn count(&self, content: &Content) {
        self.connections.traffic.add(content);
    }
}

struct ConnectionDriver<'a> {
    agent: &'a Agent,
    connection: Connection,
    session: StoreSession<Completion>,
    security: ConnectionSecurity,
    buffer: BytesMut,
    idle_timeout: Duration,
    heartbeat: Option<Duration>,
    heard: Instant,
    written: Instant,
    /// TLS may hold bytes that it has taken.
    needs_flush: bool,
    is_broken: bool,
}

pub async fn serve(agent: Arc<Agent>, connections: Arc<ConnectionLimiter>, opened: Opened) {
    let (heartbeat, _work) = (opened.heartbeat(), agent.shutdown_guard());
    let Opened { line: Line { stream, buffer }, principal, security, open, offer, permit } = opened;
    let who = format!("user {:.100} from {}", principal.user(), security.from);
    connections.log_event(&format!("{who} has connected as {:.100}", open.container_id));
    let host =
        Box::new(AgentHost { agent: agent.clone(), connections: connections.clone(), principal });
    let session = agent.store.session();
    let sink = CompletionSink::new(session.event_sink());
    let mut driver = ConnectionDriver {
        agent: &agent,
        connection: Connection::new(host, &offer, open, sink, now()),
        session,
        security,
        buffer,
        idle_timeout: offer.idle_timeout,
        heartbeat,
        heard: Instant::now(),
        written: Instant::now(),
        needs_flush: false,
        is_broken: false,
    };
    let (mut reader, mut writer) = tokio::io::split(stream);
    driver.run(&mut reader, &mut writer).await;
    // A client that has seen the close finds its messages back, and its name free.
    let ConnectionDriver { mut connection, session, .. } = driver;
    drop(session);
    agent.store.wait_for_earlier_requests().await;
    drop(permit);
    if let Some(trouble) = connection.trouble() {
        connections.log_event(&format!("the connection of {who} ended: {trouble}"));
    }
    let mut stream = reader.unsplit(writer);
    let last_words = async {
        stream.write_all(connection.output().pending()).await?;
        linger(&mut stream).await
    };
    let _ = tokio::time::timeout(LINGER, last_words).await;
}

/// Returns how much it has written. With nothing to write, it flushes.
async fn write(writer: &mut WriteHalf<Box<dyn Stream>>, bytes: &[u8]) -> io::Result<usize> {
    match bytes {
        [] => writer.flush().await.map(|()| 0),
        _ => writer.write(bytes).await,
    }
}

impl ConnectionDriver<'_> {
    async fn run(
        &mut self,
        reader: &mut ReadHalf<Box<dyn Stream>>,
        writer: &mut WriteHalf<Box<dyn Stream>>,
    ) {
        let agent = self.agent;
        let (mut reloads, mut stopping) =
            (agent.watch_snapshot(), std::pin::pin!(agent.stopping()));
        let (mut timer, mut is_stopping) =
            (std::pin::pin!(tokio::time::sleep(Duration::ZERO)), false);
        // One may have come during the handshake.
        reloads.mark_changed();
        loop {
            self.work();
            if self.connection.is_over() {
                return;
            }
            // A timer that is early does no harm, and setting it for each frame is costly.
            let due = self.deadline().into();
            if timer.is_elapsed() || due < timer.deadline() {
                timer.as_mut().reset(due);
            }
            let reads = self.connection.wants_input();
            let output = self.connection.output().pending();
            let writes = !self.is_broken && (self.needs_flush || !output.is_empty());
            tokio::select! {
                biased;
                () = &mut stopping, if !is_stopping => {
                    is_stopping = true;
                    self.dismiss(format!("agent {} is stopping", agent.name));
                }
                Ok(()) = reloads.changed() => self.reloaded(),
                () = &mut timer => self.keep_time(),
                written = write(writer, output), if writes => self.wrote(written),
                event = self.session.next() => self.hear(event),
                read = reader.read_buf(&mut self.buffer), if reads => self.read(read),
            }
        }
    }

    fn work(&mut self) {
        // A batch of short messages may take as much as one long one.
        let is_long = self.connection.partial_bytes() > LARGE_BODY
            || self.connection.waiting_bytes() > 2 * LARGE_BODY;
        let mut work = || {
            self.connection.receive(&mut self.buffer, now());
            self.connection.advance(now());
        };
        if is_long {
            tokio::task::block_in_place(work)
        } else {
            work()
        }
        while let Some(request) = self.connection.next_request() {
            self.session.send(request);
        }
        if self.connection.is_busy() {
            self.heard = Instant::now();
        }
    }

    fn hear(&mut self, first: Checked<Completion>) {
        let first = match first {
            Ok(first) => first,
            Err(why) => {
                return self
                    .connection
                    .abort(fault(ConnectionError::ConnectionForced, why.to_string()));
            }
        };
        for event in [first].into_iter().chain(std::iter::from_fn(|| self.session.try_next())) {
            // A browser's selector may take long.
            let is_long = event.may_be_slow();
            let hear = || self.connection.complete(event, now());
            if is_long { tokio::task::block_in_place(hear) } else { hear() }
        }
    }

    fn read(&mut self, read: io::Result<usize>) {
        match read {
            Ok(0) => self.lose("it went away without closing".into()),
            Ok(len) => {
                self.heard = Instant::now();
                // A quiet client keeps a small buffer.
                self.buffer.reserve(READ_SIZE.min(len * 2).max(512));
            }
            Err(error) => self.lose(TransportError::from(error).to_string()),
        }
    }

    fn wrote(&mut self, written: io::Result<usize>) {
        match written {
            Ok(len) => {
                self.connection.output().advance(len);
                (self.needs_flush, self.written) =
                    (len > 0 && self.security.uses_tls(), Instant::now());
            }
            Err(error) => self.lose(TransportError::from(error).to_string()),
        }
    }

    fn lose(&mut self, why: String) {
        self.is_broken = true;
        self.connection.close(fault(ConnectionError::ConnectionForced, why));
    }

    fn dismiss(&mut self, why: String) {
        self.connection.dismiss(fault(ConnectionError::ConnectionForced, why));
    }

    fn reloaded(&mut self) {
        match self.security.invalidating_change(&self.agent.snapshot()) {
            Some(change) => self.dismiss(format!("a reload of {} has {change}", self.agent.name)),
            None => self.connection.check_links(),
        }
    }

    fn deadline(&self) -> Instant {
        let others = [self.heartbeat.map(|pause| self.written + pause), self.connection.deadline()];
        others.into_iter().flatten().fold(self.heard + self.idle_timeout, Instant::min)
    }

    fn keep_time(&mut self) {
        if self.heard.elapsed() >= self.idle_timeout && !self.connection.is_busy() {
            let why = format!(
                "the client has been silent for {}, which is the `idle_timeout`",
                duration(self.idle_timeout)
            );
            self.connection.close(fault(AmqpError::ResourceLimitExceeded, why));
        }
        if self.heartbeat.is_some_and(|pause| self.written.elapsed() >= pause) {
            self.written = Instant::now();
            if self.connection.output().pending().is_empty() {
                self.connection.output().heartbeat();
            }
        }
    }
}
