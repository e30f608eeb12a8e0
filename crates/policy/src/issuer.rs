//! An identity provider whose tokens callers may show.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use gate_identity::TokenRules;
use url::Url;

use crate::{ClientProof, Egress, FreshSecret, Patterns};

/// An issuer, with every default filled in.
#[derive(Clone, Debug, PartialEq)]
pub struct Issuer {
    /// What its tokens must say.
    pub rules: TokenRules,
    /// Where its keys are.
    pub keys: KeySource,
    /// A private authority for its certificate, as PEM.
    pub ca: Option<Vec<u8>>,
    /// A token for discovery and for fetching its keys.
    pub bearer: Option<FreshSecret>,
    /// The proxy through which it is reached.
    pub egress: Option<Arc<Egress>>,
    /// Time between fetches of its keys.
    pub refresh: Duration,
    /// Time for which the last good keys serve through an outage.
    pub max_stale: Duration,
    /// How to ask it about opaque tokens.
    pub introspection: Option<Introspection>,
    /// Tokens of its that are no longer accepted.
    pub revoked: Revoked,
}

/// Where an issuer's keys are.
#[derive(Clone, Debug, PartialEq)]
pub enum KeySource {
    /// Where its OpenID configuration says.
    Discovery,
    /// At this URL.
    Url(Url),
    /// In this JWKS.
    File(Vec<u8>),
}

/// The gateway as a client of an introspection endpoint (RFC 7662).
#[derive(Clone, Debug, PartialEq)]
pub struct Introspection {
    /// The endpoint, if not the one in the issuer's OpenID configuration.
    pub url: Option<Url>,
    /// The gateway's client id.
    pub client_id: String,
    /// How it proves that.
    pub proof: ClientProof,
    /// Time for which an answer is reused.
    pub cache: Duration,
}

/// Tokens that are refused although they verify.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Revoked {
    /// By subject.
    pub subjects: Patterns,
    /// By `jti`.
    pub token_ids: Patterns,
}

/// The top-level claims that a policy reads in one issuer's tokens.
pub(crate) type ClaimsRead = BTreeMap<String, Reading>;

#[derive(Debug)]
pub(crate) enum Reading {
    Whole,
    /// Only callers read it, and they ask whether it holds one of these.
    Items {
        wanted: Patterns,
        digest: u128,
    },
}
