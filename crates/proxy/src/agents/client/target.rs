//! One place to connect to, and how.

use std::io;
use std::net::SocketAddr;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::task::{Context, Poll};

use bytes::Bytes;
use gate_policy::{Egress, Limits};
use gate_protocol::{Reason, Refusal};
use http::uri::{Authority, Scheme};
use http::{HeaderValue, Request};
use http_body_util::Full;
use rustls::ClientConfig;
use rustls::pki_types::{DnsName, ServerName};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;
use url::{Host, Position, Url};

use crate::net::dial::tunnel;
use crate::net::fair::FairStream;

/// A request to an agent. Its URI is a path and a query.
///
/// It is boxed, since each layer that passes it on would hold a copy while it waits.
pub type AgentRequest = Box<Request<Full<Bytes>>>;

/// A request that got no reply.
#[derive(Debug)]
pub struct Failure {
    /// Whether the agent may have received it. If so, it must never be repeated.
    pub maybe_sent: bool,
    /// What to tell the caller.
    pub refusal: Refusal,
    /// The request, if no connection took it.
    pub(crate) unsent: Option<AgentRequest>,
}

impl Failure {
    pub(crate) fn unsent(refusal: Refusal, request: AgentRequest) -> Self {
        Self { maybe_sent: false, refusal, unsent: Some(request) }
    }

    pub(crate) fn unconnected(refusal: Refusal) -> Self {
        Self { maybe_sent: false, refusal, unsent: None }
    }

    pub(super) fn lost(error: impl std::fmt::Display) -> Self {
        let refusal = Reason::AgentUnreachable.because(format!("no reply: {error}"));
        Self { maybe_sent: true, refusal, unsent: None }
    }
}

/// An origin from the policy, perhaps narrowed to one of its addresses.
pub(crate) struct Target {
    /// Names this target's idle connections.
    pub(super) id: u64,
    pub(super) is_grpc: bool,
    pub(super) scheme: Scheme,
    pub(crate) authority: Authority,
    pub(super) host_header: HeaderValue,
    pub(super) limits: Arc<Limits>,
    name: ServerName<'static>,
    port: u16,
    address: Option<SocketAddr>,
    tls: Option<TlsConnector>,
    /// The name that TLS asks for, if not `name`.
    server_name: Option<ServerName<'static>>,
    egress: Option<Arc<Egress>>,
}

impl Target {
    /// With no `address`, the host is resolved for each connection.
    pub(crate) fn new(
        url: &Url,
        address: Option<SocketAddr>,
        is_grpc: bool,
        tls: Option<&Arc<ClientConfig>>,
        limits: &Arc<Limits>,
    ) -> Option<Self> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let name = match url.host()? {
            Host::Domain(name) => ServerName::try_from(name.to_owned()).ok()?,
            Host::Ipv4(address) => address.into(),
            Host::Ipv6(address) => address.into(),
        };
        let secure = url.scheme() == "https";
        let authority = &url[Position::BeforeHost..Position::AfterPort];
        Some(Self {
            id: NEXT_ID.fetch_add(1, Ordering::Relaxed),
            is_grpc,
            scheme: if secure { Scheme::HTTPS } else { Scheme::HTTP },
            authority: authority.parse().ok()?,
            host_header: authority.parse().ok()?,
            limits: limits.clone(),
            name,
            port: url.port_or_known_default()?,
            address,
            tls: if secure { Some(tls?.clone().into()) } else { None },
            server_name: None,
            egress: None,
        })
    }

    /// The same, with a certificate that must have this name in place of its host's.
    pub(super) fn named(self, name: Option<&DnsName<'static>>) -> Self {
        Self { server_name: name.cloned().map(ServerName::DnsName), ..self }
    }

    /// The same, through the proxy if that covers its host.
    pub(super) fn through(self, egress: Option<&Arc<Egress>>) -> Self {
        Self { egress: egress.filter(|egress| egress.covers(self.authority.host())).cloned(), ..self }
    }

    /// Opens a connection and runs `handshake` on it, all within the connect timeout.
    pub(crate) async fn connect<T, E: std::fmt::Display>(
        &self,
        handshake: impl AsyncFnOnce(Stream) -> Result<T, E>,
    ) -> Result<T, Refusal> {
        let connecting = async {
            let stream = self.open().await.map_err(|error| error.to_string())?;
            handshake(stream).await.map_err(|error| error.to_string())
        };
        let outcome = tokio::time::timeout(self.limits.connect_timeout, connecting).await;
        outcome.unwrap_or_else(|_| Err("timed out".to_owned())).map_err(|error| {
            Reason::AgentUnreachable.because(format!("connecting to {}: {error}", self.authority))
        })
    }

    async fn open(&self) -> io::Result<Stream> {
        let socket = match (&self.egress, self.address) {
            (Some(egress), _) => tunnel(egress, &format!("{}:{}", self.authority.host(), self.port)).await?,
            (None, Some(address)) => TcpStream::connect(address).await?,
            (None, None) => TcpStream::connect((&*self.name.to_str(), self.port)).await?,
        };
        let name = self.server_name.as_ref().unwrap_or(&self.name);
        let socket = FairStream::new(socket);
        Ok(match &self.tls {
            Some(tls) => Stream::Tls(Box::new(tls.connect(name.clone(), socket).await?)),
            None => Stream::Plain(socket),
        })
    }
}

/// A connection to an agent.
pub(crate) enum Stream {
    Plain(FairStream),
    Tls(Box<TlsStream<FairStream>>),
}

macro_rules! either {
    ($stream:ident.$method:ident($($argument:expr),*)) => {
        match $stream.get_mut() {
            Stream::Plain(stream) => Pin::new(stream).$method($($argument),*),
            Stream::Tls(stream) => Pin::new(stream).$method($($argument),*),
        }
    };
}

impl AsyncRead for Stream {
    fn poll_read(self: Pin<&mut Self>, cx: &mut Context<'_>, into: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        either!(self.poll_read(cx, into))
    }
}

impl AsyncWrite for Stream {
    fn poll_write(self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        either!(self.poll_write(cx, bytes))
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[io::IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        either!(self.poll_write_vectored(cx, slices))
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        either!(self.poll_flush(cx))
    }

    fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        either!(self.poll_shutdown(cx))
    }
}
