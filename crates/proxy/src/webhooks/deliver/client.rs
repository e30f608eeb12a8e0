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
use http::{HeaderMap, HeaderValue, Request, StatusCode};
use http_body_util::{BodyExt, Full, Limited};
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::dns::Name;
use hyper_util::client::legacy::{self, Client};
use hyper_util::rt::{TokioExecutor, TokioTimer};
use tokio::time::timeout;
use url::{Host, Url};

use crate::net::fetch::client_config;
use gate_content::is_public;

/// Node and uvicorn close an idle connection after 5 s.
const IDLE: Duration = Duration::from_secs(2);
/// An answer's body is read only so that the connection can be used again.
const MAX_ANSWER_BYTES: usize = 64 << 10;
const ANSWER_TIMEOUT: Duration = Duration::from_secs(1);

type Pool = Client<HttpsConnector<HttpConnector<Resolver>>, Full<Bytes>>;

/// One request to a caller's webhook.
pub(crate) struct Post {
    pub(crate) url: Url,
    /// Whether the URL may lead to an address that is not public.
    pub(crate) private: bool,
    pub(crate) headers: HeaderMap,
    pub(crate) body: Bytes,
}

/// Two pools, so that a connection to a private address never serves a webhook that may not have
/// one. Each is made on first use, since that loads the system's root certificates.
#[derive(Default)]
pub(super) struct WebhookClient {
    public: OnceLock<Result<Pool, DeliveryError>>,
    private: OnceLock<Result<Pool, DeliveryError>>,
}

/// Why an attempt failed. No message holds the URL's path or a credential.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum DeliveryError {
    #[error("the webhook's address is not public")]
    NotPublic,
    #[error("the webhook answered HTTP {0}")]
    Status(StatusCode),
    #[error("the webhook did not answer in time")]
    TimedOut,
    #[error("the webhook could not be reached: {0}")]
    Unreachable(String),
    /// The key may yet be put back.
    #[error("no `secret_key` opens the webhook")]
    NoKey,
}

impl DeliveryError {
    /// Whether the gateway itself refuses to go on. A receiver's own errors may pass, even a 404.
    pub(super) fn is_final(&self) -> bool {
        matches!(self, Self::NotPublic) || matches!(self, Self::Status(status) if status.is_redirection())
    }

    fn unreachable(cause: impl ToString) -> Self {
        Self::Unreachable(cause.to_string())
    }
}

impl From<legacy::Error> for DeliveryError {
    fn from(error: legacy::Error) -> Self {
        let causes = std::iter::successors(Some(&error as &(dyn Error + 'static)), |&error| error.source());
        let root = causes.last().unwrap_or(&error);
        root.downcast_ref().cloned().unwrap_or_else(|| Self::unreachable(root))
    }
}

impl WebhookClient {
    pub(super) async fn post(&self, post: Post, patience: Duration) -> Result<(), DeliveryError> {
        // An address written in the URL does not pass through the resolver.
        let literal = match post.url.host() {
            Some(Host::Ipv4(address)) => Some(address.into()),
            Some(Host::Ipv6(address)) => Some(address.into()),
            Some(Host::Domain(_)) | None => None,
        };
        if !post.private && literal.is_some_and(|address| !is_public(address)) {
            return Err(DeliveryError::NotPublic);
        }
        let pool = if post.private { &self.private } else { &self.public };
        let pool = pool.get_or_init(|| new_pool(post.private)).as_ref().map_err(DeliveryError::clone)?;

        let length = HeaderValue::from(post.body.len());
        let mut request = Request::post(post.url.as_str())
            .body(Full::new(post.body))
            .map_err(DeliveryError::unreachable)?;
        *request.headers_mut() = post.headers;
        request.headers_mut().insert(CONTENT_LENGTH, length);
        request.headers_mut().insert(USER_AGENT, HeaderValue::from_static("a2a-gate"));

        let response =
            timeout(patience, pool.request(request)).await.map_err(|_| DeliveryError::TimedOut)??;
        let status = response.status();
        timeout(ANSWER_TIMEOUT, Limited::new(response.into_body(), MAX_ANSWER_BYTES).collect()).await.ok();
        if status.is_success() { Ok(()) } else { Err(DeliveryError::Status(status)) }
    }
}

fn new_pool(private: bool) -> Result<Pool, DeliveryError> {
    let mut tcp = HttpConnector::new_with_resolver(Resolver { private });
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    let tls = HttpsConnectorBuilder::new()
        .with_tls_config(client_config(None, None).map_err(DeliveryError::unreachable)?);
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
    type Error = DeliveryError;
    type Future = Pin<Box<dyn Future<Output = Result<Self::Response, DeliveryError>> + Send>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), DeliveryError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, name: Name) -> Self::Future {
        let private = self.private;
        Box::pin(async move {
            let found =
                tokio::net::lookup_host((name.as_str(), 0)).await.map_err(DeliveryError::unreachable)?;
            let allowed: Vec<_> = found.filter(|address| private || is_public(address.ip())).collect();
            if allowed.is_empty() { Err(DeliveryError::NotPublic) } else { Ok(allowed.into_iter()) }
        })
    }
}
