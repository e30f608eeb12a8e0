//! Posts to a caller's webhook. The address that is checked is the one that is connected to, and
//! no redirect is followed.

use std::error::Error;
use std::net::SocketAddr;
use std::pin::Pin;
use std::sync::OnceLock;
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Bytes;
use http::header::{CONTENT_LENGTH, USER_AGENT};
use http::{HeaderValue, Request, StatusCode};
use http_body_util::{BodyExt, Full, Limited};
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::dns::Name;
use hyper_util::client::legacy::{self, Client};
use hyper_util::rt::{TokioExecutor, TokioTimer};
use tokio::time::timeout;
use url::Host;

use super::Post;
use crate::net::fetch::client_config;
use gate_content::is_public;

/// Node and uvicorn close an idle connection after 5 s.
const IDLE: Duration = Duration::from_secs(2);
/// An answer's body is read only so that the connection can be used again.
const ANSWER_SIZE: usize = 64 << 10;
const ANSWER_TIMEOUT: Duration = Duration::from_secs(1);

type Pool = Client<HttpsConnector<HttpConnector<Resolver>>, Full<Bytes>>;

/// Two pools, so that a connection to a private address never serves a webhook that may not have
/// one. Each is made on first use, since that loads the system's root certificates.
#[derive(Default)]
pub(super) struct WebhookClient {
    public: OnceLock<Result<Pool, Failure>>,
    private: OnceLock<Result<Pool, Failure>>,
}

/// Why an attempt failed. No message holds the URL's path or a credential.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Failure {
    #[error("the webhook's address is not public")]
    Inward,
    #[error("the webhook answered HTTP {0}")]
    Status(StatusCode),
    #[error("the webhook did not answer in time")]
    TimedOut,
    #[error("the webhook could not be reached: {0}")]
    Unreachable(String),
}

impl Failure {
    /// Whether the gateway itself refuses to go on. A receiver's own errors may pass, even a 404.
    pub(super) fn is_final(&self) -> bool {
        matches!(self, Self::Inward) || matches!(self, Self::Status(status) if status.is_redirection())
    }

    fn unreachable(cause: impl ToString) -> Self {
        Self::Unreachable(cause.to_string())
    }
}

impl From<legacy::Error> for Failure {
    fn from(error: legacy::Error) -> Self {
        let causes = std::iter::successors(Some(&error as &(dyn Error + 'static)), |&error| error.source());
        let root = causes.last().unwrap_or(&error);
        root.downcast_ref().cloned().unwrap_or_else(|| Self::unreachable(root))
    }
}

impl WebhookClient {
    pub(super) async fn post(&self, post: Post) -> Result<(), Failure> {
        // An address written in the URL does not pass through the resolver.
        let literal = match post.url.host() {
            Some(Host::Ipv4(address)) => Some(address.into()),
            Some(Host::Ipv6(address)) => Some(address.into()),
            Some(Host::Domain(_)) | None => None,
        };
        if !post.private && literal.is_some_and(|address| !is_public(address)) {
            return Err(Failure::Inward);
        }
        let pool = if post.private { &self.private } else { &self.public };
        let pool = pool.get_or_init(|| new_pool(post.private)).as_ref().map_err(Failure::clone)?;

        let length = HeaderValue::from(post.body.len());
        let mut request =
            Request::post(post.url.as_str()).body(Full::new(post.body)).map_err(Failure::unreachable)?;
        *request.headers_mut() = post.headers;
        request.headers_mut().insert(CONTENT_LENGTH, length);
        request.headers_mut().insert(USER_AGENT, HeaderValue::from_static("a2a-gate"));

        let response =
            timeout(post.timeout, pool.request(request)).await.map_err(|_| Failure::TimedOut)??;
        let status = response.status();
        timeout(ANSWER_TIMEOUT, Limited::new(response.into_body(), ANSWER_SIZE).collect()).await.ok();
        if status.is_success() { Ok(()) } else { Err(Failure::Status(status)) }
    }
}

fn new_pool(private: bool) -> Result<Pool, Failure> {
    let mut tcp = HttpConnector::new_with_resolver(Resolver { private });
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    let tls = HttpsConnectorBuilder::new()
        .with_tls_config(client_config(None, None).map_err(Failure::unreachable)?);
    let connector = tls.https_or_http().enable_http1().wrap_connector(tcp);
    Ok(Client::builder(TokioExecutor::new())
        .pool_timer(TokioTimer::new())
        .pool_idle_timeout(IDLE)
        .build(connector))
}

/// Resolves a name for each new connection, and leaves out the addresses that it may not use.
#[derive(Clone, Copy)]
struct Resolver {
    private: bool,
}

impl tower_service::Service<Name> for Resolver {
    type Response = std::vec::IntoIter<SocketAddr>;
    type Error = Failure;
    type Future = Pin<Box<dyn Future<Output = Result<Self::Response, Failure>> + Send>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Failure>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, name: Name) -> Self::Future {
        let private = self.private;
        Box::pin(async move {
            let found = tokio::net::lookup_host((name.as_str(), 0)).await.map_err(Failure::unreachable)?;
            let allowed: Vec<_> = found.filter(|address| private || is_public(address.ip())).collect();
            if allowed.is_empty() { Err(Failure::Inward) } else { Ok(allowed.into_iter()) }
        })
    }
}
