//! The main port's TLS: our certificate, and the trust placed in callers' certificates.

use std::sync::Arc;
use std::time::SystemTime;

use gate_identity::{ClientTrust, TrustError};
use gate_policy::ServerTls;
use rustls::ServerConfig;
use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::TlsAcceptor;

/// Everything that a handshake needs.
pub struct Tls {
    pub(super) acceptor: TlsAcceptor,
    trust: ClientTrust,
    source: ServerTls,
}

/// Why `listen.tls` cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum ServerTlsError {
    /// A file is not the PEM that it should be.
    #[error("listen.tls: {0}")]
    Pem(#[from] pem::Error),
    /// A certificate or the key is unusable, or they are not a pair.
    #[error("listen.tls: {0}")]
    Material(#[from] rustls::Error),
    /// The client authorities or their revocation lists are unusable.
    #[error("listen.tls: {0}")]
    Trust(#[from] TrustError),
}

impl Tls {
    /// Builds TLS from the policy's files. If they have not changed, `previous` lives on with its sessions.
    pub fn new(source: &ServerTls, previous: Option<Arc<Self>>) -> Result<Arc<Self>, ServerTlsError> {
        if let Some(previous) = previous.filter(|previous| previous.source == *source) {
            return Ok(previous);
        }
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let trust = ClientTrust::new(&source.client_ca, &source.crl)?;
        let chain = CertificateDer::pem_slice_iter(&source.cert).collect::<Result<_, _>>()?;
        let mut config = ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()?
            .with_client_cert_verifier(trust.verifier())
            .with_single_cert(chain, PrivateKeyDer::from_pem_slice(source.key.expose())?)?;
        config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
        Ok(Arc::new(Self { acceptor: Arc::new(config).into(), trust, source: source.clone() }))
    }

    /// Whether a client's chain would pass a handshake now.
    pub(super) fn trusts(&self, chain: &[CertificateDer<'_>]) -> bool {
        self.trust.trusts(chain, SystemTime::now())
    }

    /// Whether both trust the same clients.
    pub(super) fn trusts_as(&self, other: &Self) -> bool {
        self.source.client_ca == other.source.client_ca && self.source.crl == other.source.crl
    }
}
