//! What a webhook stores about its caller. This is a stored format: fields may only be added.

use std::fmt;
use std::time::SystemTime;

use base64::prelude::{BASE64_STANDARD, Engine};
use gate_identity::{Claims, KeyDigest, Principal, Proven};
use rustls_pki_types::CertificateDer;
use serde::{Deserialize, Serialize};

/// Who a caller was, and what it had proved. It holds no secret, and outlives the credentials.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CallerSnapshot {
    /// The principal.
    pub principal: Principal,
    /// The names of its callers.
    pub callers: Vec<String>,
    /// The first release stored none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) credentials: Option<StoredCredentials>,
}

#[derive(Clone, Eq, Serialize, Deserialize)]
pub(crate) struct StoredCredentials {
    pub(crate) shown: SystemTime,
    pub(crate) claims: Option<Claims>,
    pub(crate) key: Option<KeyDigest>,
    /// The certificate chain, as DER in base64.
    chain: Vec<String>,
}

impl StoredCredentials {
    /// Nothing, if there are no credentials.
    pub(crate) fn of(proven: &Proven, with_certificate: bool, shown: SystemTime) -> Option<Self> {
        let chain = proven.certificate().filter(|_| with_certificate).into_iter().flat_map(|it| it.chain());
        let chain: Vec<_> = chain.map(|der| BASE64_STANDARD.encode(der)).collect();
        let (claims, key) = (proven.token().map(|token| token.claims().clone()), proven.key());
        (claims.is_some() || key.is_some() || !chain.is_empty()).then_some(Self { shown, claims, key, chain })
    }

    pub(crate) fn chain(&self) -> Vec<CertificateDer<'static>> {
        self.chain.iter().map(|text| BASE64_STANDARD.decode(text).unwrap_or_default().into()).collect()
    }
}

// Showing the same credentials again is no reason to rewrite a webhook.
impl PartialEq for StoredCredentials {
    fn eq(&self, other: &Self) -> bool {
        let Self { shown: _, claims, key, chain } = self;
        (claims, key, chain) == (&other.claims, &other.key, &other.chain)
    }
}

// Claims may hold personal data.
impl fmt::Debug for StoredCredentials {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StoredCredentials").finish_non_exhaustive()
    }
}
