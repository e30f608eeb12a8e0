//! An HTTP client for control traffic: keys, tokens and traces. Every exchange is bounded in size
//! and time, and no redirect is followed.

use std::error::Error;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use gate_identity::Secret;
use gate_policy::ClientCertificate;
use http::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE, USER_AGENT};
use http::{HeaderValue, Request, Response, StatusCode};
use http_body_util::{BodyExt, Full, Limited};
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, RootCertStore};
use serde::de::DeserializeOwned;
use url::{Url, form_urlencoded};

/// Time for a whole exchange. A caller may be waiting on it.
pub const TIMEOUT: Duration = Duration::from_secs(5);
/// Real key sets, the largest answers, are tens of kilobytes.
const MAX_SIZE: usize = 1 << 20;
/// Node and uvicorn close an idle connection after 5 s.
const IDLE: Duration = Duration::from_secs(2);

/// A client with its own pool of connections.
#[derive(Clone)]
pub struct Fetcher(Client<HttpsConnector<HttpConnector>, Full<Bytes>>);

/// Why a fetch failed. No message holds a body or a credential.
#[derive(Debug, thiserror::Error)]
pub enum FetchError {
    /// No whole answer within [`TIMEOUT`].
    #[error("no answer in time")]
    TimedOut,
    /// The connection failed, or the answer was too large.
    #[error("{0}")]
    Failed(String),
    /// The answer is not a success.
    #[error("the answer was HTTP {0}")]
    Status(StatusCode),
    /// The answer is a success, but of no use.
    #[error("{0}")]
    Unusable(&'static str),
}

/// An OAuth client's name and password.
#[derive(Clone, Copy, Debug)]
pub struct Login<'a> {
    /// The client id.
    pub id: &'a str,
    /// The client secret.
    pub secret: &'a Secret,
    /// Whether they go in the form, as opposed to HTTP Basic.
    pub in_body: bool,
}

impl Fetcher {
    /// A client that trusts the authorities in `ca`, or else those of the system.
    pub fn new(ca: Option<&[u8]>) -> Result<Self, TlsError> {
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        let tls = HttpsConnectorBuilder::new().with_tls_config(client_config(ca, None)?);
        let connector = tls.https_or_http().enable_http1().wrap_connector(tcp);
        let mut builder = Client::builder(TokioExecutor::new());
        Ok(Self(builder.pool_timer(TokioTimer::new()).pool_idle_timeout(IDLE).build(connector)))
    }

    /// Sends a request with an absolute URL, and reads the whole answer whatever its status.
    pub async fn send(&self, mut request: Request<Bytes>) -> Result<Response<Bytes>, FetchError> {
        request.headers_mut().insert(USER_AGENT, HeaderValue::from_static("a2a-gate"));
        let exchange = async {
            let response = self.0.request(request.map(Full::new)).await.map_err(|error| failed(&error))?;
            let (head, body) = response.into_parts();
            let body = Limited::new(body, MAX_SIZE).collect().await.map_err(|error| failed(&*error))?;
            Ok(Response::from_parts(head, body.to_bytes()))
        };
        tokio::time::timeout(TIMEOUT, exchange).await.unwrap_or(Err(FetchError::TimedOut))
    }

    /// The body of a successful GET.
    pub async fn get(&self, url: &Url) -> Result<Bytes, FetchError> {
        let request = Request::get(url.as_str()).header(ACCEPT, "application/json, application/jwk-set+json");
        self.succeed(request.body(Bytes::new())).await
    }

    /// Posts a form to an OAuth endpoint as a confidential client (RFC 6749 §2.3.1).
    pub async fn post_form<T: DeserializeOwned>(
        &self,
        url: &Url,
        login: Login<'_>,
        fields: &[(&str, &str)],
    ) -> Result<T, FetchError> {
        let encode = |bytes| form_urlencoded::byte_serialize(bytes).collect::<String>();
        let (id, secret) = (encode(login.id.as_bytes()), encode(login.secret.expose()));
        let mut form = form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish();
        let mut request = Request::post(url.as_str())
            .header(ACCEPT, "application/json")
            .header(CONTENT_TYPE, "application/x-www-form-urlencoded");
        if login.in_body {
            form = format!("{form}&client_id={id}&client_secret={secret}");
        } else {
            request = request
                .header(AUTHORIZATION, format!("Basic {}", BASE64_STANDARD.encode(format!("{id}:{secret}"))));
        }
        json(&self.succeed(request.body(form.into())).await?)
    }

    async fn succeed(&self, request: http::Result<Request<Bytes>>) -> Result<Bytes, FetchError> {
        let response = self.send(request.map_err(|error| failed(&error))?).await?;
        match response.status() {
            status if status.is_success() => Ok(response.into_body()),
            status => Err(FetchError::Status(status)),
        }
    }
}

/// Reads an answer. The parser's own message is dropped, since it may quote a token.
pub fn json<T: DeserializeOwned>(body: &[u8]) -> Result<T, FetchError> {
    serde_json::from_slice(body).map_err(|_| FetchError::Unusable("the answer is not the expected JSON"))
}

fn failed(error: &(dyn Error + 'static)) -> FetchError {
    let causes = std::iter::successors(Some(error), |&error| error.source());
    FetchError::Failed(causes.map(ToString::to_string).collect::<Vec<_>>().join(": "))
}

/// Why certificates or a key cannot be used for outgoing TLS.
#[derive(Debug, thiserror::Error)]
pub enum TlsError {
    /// A file is not PEM. The parser's own message may quote a key.
    #[error("a certificate or key is not valid PEM")]
    Pem,
    /// rustls refuses a certificate or key.
    #[error(transparent)]
    Rustls(#[from] rustls::Error),
}

impl From<pem::Error> for TlsError {
    fn from(_: pem::Error) -> Self {
        Self::Pem
    }
}

/// TLS settings that trust only the authorities in `ca`, or else those of the system. No ALPN
/// protocol is set.
pub fn client_config(
    ca: Option<&[u8]>,
    certificate: Option<&ClientCertificate>,
) -> Result<ClientConfig, TlsError> {
    let roots = match ca {
        Some(ca) => {
            let mut roots = RootCertStore::empty();
            for authority in CertificateDer::pem_slice_iter(ca) {
                roots.add(authority?)?;
            }
            Arc::new(roots)
        }
        None => SYSTEM_ROOTS.clone(),
    };
    let builder =
        ClientConfig::builder_with_provider(Arc::new(rustls::crypto::aws_lc_rs::default_provider()))
            .with_safe_default_protocol_versions()?
            .with_root_certificates(roots);
    let Some(certificate) = certificate else { return Ok(builder.with_no_client_auth()) };
    let chain = CertificateDer::pem_slice_iter(&certificate.cert).collect::<Result<_, _>>()?;
    Ok(builder.with_client_auth_cert(chain, PrivateKeyDer::from_pem_slice(certificate.key.expose())?)?)
}

static SYSTEM_ROOTS: LazyLock<Arc<RootCertStore>> = LazyLock::new(|| {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    if roots.is_empty() {
        tracing::warn!(
            "this system has no root certificates: HTTPS works only where the policy names a `ca`"
        );
    }
    Arc::new(roots)
});
