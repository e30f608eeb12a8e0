//! From a request's headers and connection to verified credentials.

mod address;
mod challenge;
pub(crate) mod delegation;
mod headers;
mod introspect;
mod jwks;
mod proxies;
mod throttle;
mod tokens;

use std::net::IpAddr;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use gate_identity::{CredentialError, Proof, Proven, ReplayMark};
use gate_policy::{Caller, Policy};
use gate_protocol::{Reason, Refusal};
use http::header::AUTHORIZATION;
use http::request::Parts;
use http::{HeaderMap, HeaderValue};

use self::challenge::Resource;
pub(crate) use self::headers::{API_KEY, access_token};
use self::proxies::Proxies;
use self::throttle::Throttle;
use self::tokens::Tokens;
use crate::net::fetch::TlsError;
use crate::net::listen::Peer;

/// Verifies credentials under one policy.
pub struct Authenticator {
    tokens: Tokens,
    throttle: Arc<Throttle>,
    resource: Resource,
    proxies: Proxies,
}

/// What a request proved.
#[derive(Debug)]
pub struct Authenticated {
    /// Its credentials.
    pub proven: Proven,
    /// Its DPoP proof, which the state must not have seen before.
    pub replay: Option<ReplayMark>,
}

impl Authenticator {
    /// Starts to fetch the issuers' keys. Keys and counts of failures carry over from `previous`;
    /// verified tokens never do.
    pub fn new(policy: &Policy, previous: Option<&Self>) -> Result<Self, TlsError> {
        let limit = policy.limits.failed_logins;
        let throttle = previous.map(|previous| &previous.throttle).filter(|throttle| throttle.limit == limit);
        Ok(Self {
            tokens: Tokens::new(&policy.issuers, previous.map(|previous| &previous.tokens))?,
            throttle: throttle.cloned().unwrap_or_else(|| Arc::new(Throttle::new(limit))),
            resource: Resource::new(policy),
            proxies: Proxies::new(&policy.listen),
        })
    }

    /// Verifies every credential that the request shows. One bad credential refuses it, whatever
    /// the others prove.
    pub async fn authenticate(
        &self,
        head: &Parts,
        peer: &Peer,
        now: SystemTime,
    ) -> Result<Authenticated, Refusal> {
        let key = headers::api_key(&head.headers)?;
        let certificate = self.proxies.certificate(&head.headers, peer)?;
        let Some(shown) = access_token(&head.headers)? else {
            if key.is_none() && certificate.is_none() {
                return Err(Reason::Unauthenticated.because("no credential"));
            }
            return Ok(Authenticated { proven: Proven::new(None, key, certificate), replay: None });
        };
        let token = match self.tokens.remembered(shown.token, now) {
            Some(token) => token,
            None => {
                let suspect = self.is_throttled(self.client_address(&head.headers, peer));
                Box::pin(self.tokens.verify(shown.token, suspect, now)).await?
            }
        };
        let replay = match shown.proof {
            None => token.check_use(certificate.as_deref(), None, now),
            Some(jwt) => self
                .resource
                .url_of(head)
                .ok_or(CredentialError::Proof("is for another URL"))
                .and_then(|url| {
                    let access_token = str::from_utf8(shown.token).map_err(|_| CredentialError::Malformed)?;
                    let proof = Proof { jwt, access_token, method: head.method.as_str(), url: &url };
                    token.check_use(certificate.as_deref(), Some(proof), now)
                }),
        };
        Ok(Authenticated {
            replay: replay.map_err(refuse)?,
            proven: Proven::new(Some(token), key, certificate),
        })
    }

    /// The key and the genuine token of a request that failed to [`authenticate`](Self::authenticate), as
    /// when the token came without its proof. It is for the audit record, and proves nothing of the sender.
    pub fn genuine(&self, head: &Parts, now: SystemTime) -> Proven {
        let token = head
            .headers
            .get(AUTHORIZATION)
            .and_then(|value| value.as_bytes().rsplit(|&byte| byte == b' ').next());
        let key = headers::api_key(&head.headers).ok().flatten();
        Proven::new(token.and_then(|token| self.tokens.remembered(token, now)), key, None)
    }

    /// Checks that the issuer still stands behind the token of an open stream: it may have withdrawn
    /// the token, or the key that signed it. Expiry is no reason to fail here.
    pub async fn recheck(
        &self,
        caller: &Caller,
        headers: &HeaderMap,
        now: SystemTime,
    ) -> Result<(), Refusal> {
        match caller.token().zip(access_token(headers)?) {
            Some((token, shown)) => Box::pin(self.tokens.recheck(token, shown.token, now)).await,
            None => Ok(()),
        }
    }

    /// How often to [`recheck`](Self::recheck), if the caller's credentials can lapse without a reload.
    pub fn recheck_period(&self, caller: &Caller) -> Option<Duration> {
        self.tokens.recheck_period(caller.token()?)
    }

    pub(crate) fn forget_unused_tokens(&self) {
        self.tokens.verified.forget_unused();
    }

    /// The client's address: the peer's, or the one that trusted proxies report.
    pub fn client_address(&self, headers: &HeaderMap, peer: &Peer) -> IpAddr {
        self.proxies.client_address(headers, peer)
    }

    /// Counts a failed login, and turns it into a 429 once its address has had too many. Other
    /// refusals pass unchanged.
    pub fn throttle(&self, client: IpAddr, refusal: Refusal) -> Refusal {
        self.throttle.count(client, refusal)
    }

    /// Whether this address has had too many failed logins.
    pub fn is_throttled(&self, client: IpAddr) -> bool {
        self.throttle.is_over(client)
    }

    /// The `WWW-Authenticate` of a 401. It is the same whether or not the path names an agent.
    pub fn challenge(&self, head: &Parts, refusal: &Refusal) -> HeaderValue {
        self.resource.challenge(head, refusal)
    }

    /// The RFC 9728 metadata, as JSON, if that is what the request asks for.
    pub fn metadata(&self, head: &Parts) -> Option<String> {
        self.resource.metadata(head)
    }
}

/// The refusal of a DPoP proof whose mark the state has seen.
pub fn replayed() -> Refusal {
    refuse(CredentialError::Proof("was used before"))
}

/// The distance in either direction. Another core may have read the clock a moment later, and a
/// clock that is set back must not keep anything cached for longer.
pub(crate) fn time_between(a: SystemTime, b: SystemTime) -> Duration {
    a.duration_since(b).unwrap_or_else(|ahead| ahead.duration())
}

fn refuse(error: CredentialError) -> Refusal {
    let reason =
        if let CredentialError::Proof(_) = error { Reason::InvalidProof } else { Reason::Unauthenticated };
    reason.because(error.to_string())
}
