//! A connection to another host, with or without TLS, before any exit sees it.

use super::tls::{self, Certificates, PeerCertificate, Tls};
use bytes::BytesMut;
use rustls::pki_types::ServerName;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_rustls::{LazyConfigAcceptor, TlsConnector};
use xmitq_core::config::{ChannelDef, Endpoint};
use xmitq_core::message::Name;
use xmitq_core::wire::segment::{self, Segment};
use xmitq_core::wire::{CloseReason, Frame, WireError};
use xmitq_handshake::Peer;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// How long a close waits for the other end to read it.
pub const LINGER: Duration = Duration::from_secs(2);
pub const TLS_HANDSHAKE: u8 = 0x16;

pub trait Stream: AsyncRead + AsyncWrite + Send + Sync + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Sync + Unpin> Stream for T {}

pub struct Transport {
    pub stream: Box<dyn Stream>,
    /// Read, and not yet a whole segment.
    pub buffer: BytesMut,
    pub peer: Peer,
    /// What a caller was answered with.
    pub tls: Option<Arc<Tls>>,
}

/// Each speaks of the other end as "it".
#[derive(Debug, thiserror::Error)]
pub enum TransportError {
    #[error("{}", explain(.0))]
    Io(#[from] io::Error),
    #[error(transparent)]
    Wire(#[from] WireError),
    #[error("it sent data before the handshake was over")]
    Early,
    #[error("it uses TLS, and this agent has no [tls] table")]
    NoTls,
    #[error("{0}")]
    Tls(FailedHandshake),
}

/// A failure of TLS, with what it has shown of who the other end is.
#[derive(Debug)]
pub struct FailedHandshake {
    error: io::Error,
    pub certificate: Option<Box<PeerCertificate>>,
    /// The channel that a caller has asked for.
    pub channel: Option<Name>,
    /// Other channels have certificates of their own, so a slip in that name may be the cause.
    has_other_certificates: bool,
}

impl FailedHandshake {
    pub fn new(error: io::Error, certificate: Option<Box<PeerCertificate>>) -> Self {
        Self { error, certificate, channel: None, has_other_certificates: false }
    }
}

impl fmt::Display for FailedHandshake {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&explain(&self.error))?;
        if let Some(certificate) = &self.certificate {
            write!(f, "; the certificate is {}", certificate.description)?;
        }
        if let Some(channel) = self.channel.as_ref().filter(|_| self.has_other_certificates) {
            write!(
                f,
                "; it asked for the channel {channel}, which has no `tls` table of its own here"
            )?;
        }
        Ok(())
    }
}

fn explain(error: &io::Error) -> String {
    match error.kind() {
        io::ErrorKind::UnexpectedEof => "it closed the connection".into(),
        io::ErrorKind::ConnectionRefused => "nothing listens there; is its agent running?".into(),
        _ => tls::explain(error).unwrap_or_else(|| error.to_string()),
    }
}

impl Transport {
    pub async fn dial(
        endpoint: &Endpoint,
        channel: &ChannelDef,
        tls: Option<&TlsConnector>,
    ) -> Result<Self, TransportError> {
        let tcp = connect(endpoint).await?;
        let address = prepare(&tcp)?;
        let Some(tls) = tls else { return Ok(Self::new(tcp, address, None)) };
        let name = ServerName::try_from(endpoint.host.clone()).unwrap_or(address.ip().into());
        let connecting = tls.with_alpn(vec![tls::protocol(channel)]).connect(name, tcp);
        let (connected, refused) = tls::handshake(connecting).await;
        let stream =
            connected.map_err(|error| TransportError::Tls(FailedHandshake::new(error, refused)))?;
        let identity = tls::identity(stream.get_ref().1);
        Ok(Self::new(stream, address, identity))
    }

    /// One port serves channels with and without TLS. Each channel then insists on its own kind.
    pub async fn accept(
        tcp: TcpStream,
        certificates: &Certificates,
    ) -> Result<Self, TransportError> {
        let (address, mut first) = (prepare(&tcp)?, [0]);
        tcp.peek(&mut first).await?;
        if first != [TLS_HANDSHAKE] {
            return Ok(Self::new(tcp, address, None));
        }
        if certificates.is_empty() {
            // Anything that is not TLS tells the caller what is wrong.
            Self::new(tcp, address, None)
                .refuse(xmitq_core::wire::CloseKind::Fault.because("no TLS here"))
                .await;
            return Err(TransportError::NoTls);
        }
        let start = LazyConfigAcceptor::new(Default::default(), tcp).await?;
        let named = start.client_hello().alpn().into_iter().flatten().find_map(tls::channel);
        let (channel, is_client) = named.map_or((None, false), |(name, is_so)| (Some(name), is_so));
        let tls = certificates.for_caller(channel.as_ref()).ok_or(TransportError::NoTls)?;
        let server =
            if is_client && certificates.has_clients { &tls.for_clients } else { &tls.server };
        let (accepted, certificate) =
            tls::handshake(start.into_stream(server.clone()).into_fallible()).await;
        match accepted {
            Ok(stream) => {
                let identity = tls::identity(stream.get_ref().1);
                Ok(Self { tls: Some(tls.clone()), ..Self::new(stream, address, identity) })
            }
            Err((error, mut tcp)) => {
                let _ = timeout(LINGER, linger(&mut tcp)).await;
                let has_other_certificates =
                    channel.as_ref().is_some_and(|channel| certificates.are_for_others(channel));
                let failure =
                    FailedHandshake { error, certificate, channel, has_other_certificates };
                Err(TransportError::Tls(failure))
            }
        }
    }

    fn new(
        stream: impl Stream + 'static,
        address: SocketAddr,
        identity: Option<xmitq_handshake::Identity>,
    ) -> Self {
        Self {
            stream: Box::new(stream),
            buffer: BytesMut::with_capacity(1024),
            peer: Peer { address, identity },
            tls: None,
        }
    }

    pub async fn read_clear(&mut self) -> Result<Frame, TransportError> {
        loop {
            match segment::read(&mut self.buffer)? {
                Some(Segment::Clear(frame)) => return Ok(frame),
                Some(Segment::Data(_)) => return Err(TransportError::Early),
                None => fill(&mut self.stream, &mut self.buffer).await?,
            }
        }
    }

    pub async fn write_clear(&mut self, frames: &[Frame]) -> io::Result<()> {
        let mut out = Vec::new();
        frames.iter().for_each(|frame| segment::write_clear(frame, &mut out));
        self.stream.write_all(&out).await?;
        self.stream.flush().await
    }

    /// Tells the other end why, if it is still listening.
    pub async fn refuse(mut self, ending: CloseReason) {
        let tell = async {
            self.write_clear(&[Frame::Close(ending)]).await?;
            linger(&mut self.stream).await
        };
        let _ = timeout(LINGER, tell).await;
    }
}

/// Tries each address of the host, so that one that swallows calls does not hide the rest.
async fn connect(endpoint: &Endpoint) -> io::Result<TcpStream> {
    let mut failure = io::Error::other("the host has no address");
    for address in tokio::net::lookup_host((endpoint.host.as_str(), endpoint.port)).await? {
        match timeout(CONNECT_TIMEOUT, TcpStream::connect(address)).await {
            Ok(Ok(tcp)) => return Ok(tcp),
            Ok(Err(error)) => failure = error,
            Err(_) => {
                failure = io::Error::other(
                    "the call timed out; is the host up, and the port open in its firewall?",
                )
            }
        }
    }
    Err(failure)
}

/// Waits for a caller's first byte. None if it hangs up first, as a load balancer's check does.
pub async fn first_byte(tcp: &TcpStream) -> Option<u8> {
    let mut first = [0];
    matches!(tcp.peek(&mut first).await, Ok(1)).then_some(first[0])
}

fn prepare(tcp: &TcpStream) -> io::Result<SocketAddr> {
    tcp.set_nodelay(true)?;
    tcp.peer_addr().map(|address| SocketAddr::new(address.ip().to_canonical(), address.port()))
}

pub async fn fill(stream: &mut (impl AsyncRead + Unpin), buffer: &mut BytesMut) -> io::Result<()> {
    match stream.read_buf(buffer).await? {
        0 => Err(io::ErrorKind::UnexpectedEof.into()),
        _ => Ok(()),
    }
}

/// Closing with bytes unread resets the connection, and that can take the last words with it.
pub async fn linger(stream: &mut impl Stream) -> io::Result<()> {
    stream.shutdown().await?;
    tokio::io::copy(stream, &mut tokio::io::sink()).await.map(drop)
}
