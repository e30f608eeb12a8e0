//! The main port's TLS: our certificate, and the trust placed in callers' certificates.

use std::sync::Arc;

use gate_policy::ServerTls;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, PrivateKeyDer, UnixTime};
use rustls::server::danger::ClientCertVerifier;
use rustls::server::{VerifierBuilderError, WebPkiClientVerifier};
use rustls::{RootCertStore, ServerConfig};
use tokio_rustls::TlsAcceptor;

/// Everything that a handshake needs.
pub struct Tls {
    pub(super) acceptor: TlsAcceptor,
    verifier: Arc<dyn ClientCertVerifier>,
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
    Trust(#[from] VerifierBuilderError),
}

impl Tls {
    /// Builds TLS from the policy's files. If they have not changed, `previous` lives on with its sessions.
    pub fn new(source: &ServerTls, previous: Option<Arc<Self>>) -> Result<Arc<Self>, ServerTlsError> {
        if let Some(previous) = previous.filter(|previous| previous.source == *source) {
            return Ok(previous);
        }
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let verifier = verifier(source, &provider)?;
        let mut config = ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()?
            .with_client_cert_verifier(Arc::clone(&verifier))
            .with_single_cert(all([&source.cert])?, PrivateKeyDer::from_pem_slice(source.key.expose())?)?;
        config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
        Ok(Arc::new(Self { acceptor: Arc::new(config).into(), verifier, source: source.clone() }))
    }

    /// Whether a client's chain would pass a handshake now.
    pub(super) fn trusts(&self, chain: &[CertificateDer<'_>]) -> bool {
        let [leaf, issuers @ ..] = chain else { return false };
        self.verifier.offer_client_auth()
            && self.verifier.verify_client_cert(leaf, issuers, UnixTime::now()).is_ok()
    }

    /// Whether both trust the same clients.
    pub(super) fn trusts_as(&self, other: &Self) -> bool {
        self.source.client_ca == other.source.client_ca && self.source.crl == other.source.crl
    }
}

/// A certificate is optional, since other callers have tokens or keys, but one that is shown must verify.
fn verifier(
    source: &ServerTls,
    provider: &Arc<CryptoProvider>,
) -> Result<Arc<dyn ClientCertVerifier>, ServerTlsError> {
    if source.client_ca.is_empty() {
        return Ok(WebPkiClientVerifier::no_client_auth());
    }
    let mut roots = RootCertStore::empty();
    for authority in all(&source.client_ca)? {
        roots.add(authority)?;
    }
    let builder = WebPkiClientVerifier::builder_with_provider(roots.into(), Arc::clone(provider));
    Ok(builder.with_crls(all(&source.crl)?).allow_unauthenticated().build()?)
}

fn all<'a, T: PemObject>(files: impl IntoIterator<Item = &'a Vec<u8>>) -> Result<Vec<T>, pem::Error> {
    files.into_iter().flat_map(|file| T::pem_slice_iter(file)).collect()
}
