//! Which client certificates the policy trusts.

use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use rustls::RootCertStore;
use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, UnixTime};
use rustls::server::danger::ClientCertVerifier;
use rustls::server::{VerifierBuilderError, WebPkiClientVerifier};
use thiserror::Error;

/// The authorities for client certificates, with their revocation lists.
#[derive(Clone, Debug)]
pub struct ClientTrust(Arc<dyn ClientCertVerifier>);

/// Why authorities or revocation lists cannot be used.
#[derive(Debug, Error)]
pub enum TrustError {
    /// A file is not the PEM that it should be.
    #[error(transparent)]
    Pem(#[from] pem::Error),
    /// An authority's certificate is unusable.
    #[error(transparent)]
    Authority(#[from] rustls::Error),
    /// A revocation list is unusable.
    #[error(transparent)]
    Verifier(#[from] VerifierBuilderError),
}

impl ClientTrust {
    /// Reads PEM files. With no authority, no certificate is asked for or trusted.
    pub fn new(authorities: &[Vec<u8>], revocation_lists: &[Vec<u8>]) -> Result<Self, TrustError> {
        if authorities.is_empty() {
            return Ok(Self(WebPkiClientVerifier::no_client_auth()));
        }
        let mut roots = RootCertStore::empty();
        for authority in parse_all(authorities)? {
            roots.add(authority)?;
        }
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let builder = WebPkiClientVerifier::builder_with_provider(roots.into(), provider);
        // A certificate is optional, since other callers have tokens or keys.
        Ok(Self(builder.with_crls(parse_all(revocation_lists)?).allow_unauthenticated().build()?))
    }

    /// The verifier for TLS handshakes.
    pub fn verifier(&self) -> Arc<dyn ClientCertVerifier> {
        Arc::clone(&self.0)
    }

    /// Whether a handshake at that time would accept the chain.
    pub fn trusts(&self, chain: &[CertificateDer<'_>], at: SystemTime) -> bool {
        let [leaf, issuers @ ..] = chain else { return false };
        let at = UnixTime::since_unix_epoch(at.duration_since(UNIX_EPOCH).unwrap_or_default());
        self.0.offer_client_auth() && self.0.verify_client_cert(leaf, issuers, at).is_ok()
    }
}

fn parse_all<T: PemObject>(files: &[Vec<u8>]) -> Result<Vec<T>, pem::Error> {
    files.iter().flat_map(|file| T::pem_slice_iter(file)).collect()
}
