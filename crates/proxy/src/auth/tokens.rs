//! Verifies access tokens, and remembers the signatures that it has checked.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use foldhash::HashMap;
use gate_identity::{CredentialError, KeySet, Token, TokenRules, Unverified};
use gate_policy::Issuer;
use gate_protocol::{Reason, Refusal};

use super::introspect::Introspector;
use super::jwks::JwksCache;
use super::refuse;
use crate::net::cache::{MemorySize, ShrinkingCache};
use crate::net::fetch::TlsError;

/// Room for about 20,000 tokens with few claims, or 5,000 with 50 groups each.
const MAX_CACHE_BYTES: usize = 64 << 20;
/// How soon an open stream notices that its token's key is gone. It costs one cache lookup.
const KEY_RECHECK: Duration = Duration::from_secs(10);

pub(super) struct Tokens {
    /// By `iss`.
    providers: HashMap<String, Arc<TrustedIssuer>>,
    introspector: Option<Introspector>,
    /// By the whole text of the JWT.
    pub(super) verified: ShrinkingCache<Box<[u8]>, Verified>,
}

struct TrustedIssuer {
    rules: Arc<TokenRules>,
    jwks: Arc<JwksCache>,
    max_stale: Duration,
}

pub(super) struct Verified {
    token: Arc<Token>,
    provider: Arc<TrustedIssuer>,
}

impl MemorySize for Verified {
    fn memory_size(&self) -> usize {
        self.token.memory_size()
    }
}

impl Tokens {
    pub(super) fn new(issuers: &[Issuer], previous: Option<&Self>) -> Result<Self, TlsError> {
        let (mut providers, mut introspector) = (HashMap::default(), None);
        for issuer in issuers {
            let earlier = previous.and_then(|previous| previous.providers.get(&issuer.rules.issuer));
            let jwks = JwksCache::start(issuer, earlier.map(|earlier| &earlier.jwks))?;
            let rules = Arc::new(issuer.rules.clone());
            if let Some(settings) = &issuer.introspection {
                introspector = Some(Introspector::new(settings, &rules, &jwks));
            }
            let provider = TrustedIssuer { rules, jwks, max_stale: issuer.max_stale };
            providers.insert(issuer.rules.issuer.clone(), Arc::new(provider));
        }
        // Slow calls keep the previous policy alive, and its caches must not add to ours.
        if let Some(previous) = previous {
            previous.verified.clear();
            previous.introspector.iter().for_each(Introspector::forget);
        }
        Ok(Self { providers, introspector, verified: ShrinkingCache::new(MAX_CACHE_BYTES) })
    }

    /// The token, if it was verified before and nothing has undone that.
    pub(super) fn remembered(&self, text: &[u8], now: SystemTime) -> Option<Arc<Token>> {
        let Some(verified) = self.verified.get(text) else {
            return self.introspector.as_ref()?.remembered(text, now);
        };
        let Verified { token, provider } = &**verified;
        let signed = provider.jwks.with_keys(provider.max_stale, now, |keys| token.is_signed_by(keys));
        (signed == Some(true) && now < token.expires()).then(|| Arc::clone(token))
    }

    /// Verifies a token afresh. `suspect` says that its sender has failed too often.
    pub(super) async fn verify(
        &self,
        text: &[u8],
        suspect: bool,
        now: SystemTime,
    ) -> Result<Arc<Token>, Refusal> {
        let text = str::from_utf8(text).map_err(|_| refuse(CredentialError::Malformed))?;
        let jwt = match (Unverified::parse(text), &self.introspector) {
            (Ok(jwt), _) => jwt,
            (Err(_), Some(introspector)) => return introspector.verify(text, suspect, now).await,
            (Err(error), None) => return Err(refuse(error)),
        };
        let provider = jwt.claimed_issuer().and_then(|issuer| self.providers.get(issuer));
        let provider = provider.ok_or_else(|| refuse(CredentialError::Issuer))?;
        // The operator needs to know whose token has gone stale.
        let check = |keys: &KeySet| match Token::verify(&jwt, keys, &provider.rules, now) {
            Err(error) if let Some(holder) = Token::issued_to(&jwt, &provider.rules, &error) => Ok(Err(
                Reason::Unauthenticated.because(format!("{error}; it was issued to {}", holder.as_str())),
            )),
            verified => verified.map(Ok),
        };
        let token = Arc::new(provider.with_keys(now, check).await??);
        self.verified
            .insert(text.as_bytes().into(), Verified { token: token.clone(), provider: provider.clone() });
        Ok(token)
    }

    /// Checks that the issuer has not withdrawn a token that was verified earlier.
    pub(super) async fn recheck(&self, token: &Token, text: &[u8], now: SystemTime) -> Result<(), Refusal> {
        let provider = self.providers.get(token.issuer()).ok_or_else(|| refuse(CredentialError::Issuer))?;
        if !token.is_opaque() {
            let signed =
                |keys: &KeySet| token.is_signed_by(keys).then_some(()).ok_or(CredentialError::UnknownKey);
            return provider.with_keys(now, signed).await;
        }
        // The issuer calls an expired token inactive, whether or not it was revoked.
        if self.introspector.is_some() && token.is_past_exp(now) {
            return Ok(());
        }
        self.verify(text, false, now).await.map(drop)
    }

    pub(super) fn recheck_period(&self, token: &Token) -> Option<Duration> {
        if token.is_opaque() {
            self.introspector.as_ref().map(Introspector::recheck_period)
        } else {
            Some(KEY_RECHECK)
        }
    }
}

impl TrustedIssuer {
    /// Runs `check` on the issuer's keys, and on fresh ones if it needs a key that is not among them.
    async fn with_keys<T>(
        &self,
        now: SystemTime,
        check: impl Fn(&KeySet) -> Result<T, CredentialError>,
    ) -> Result<T, Refusal> {
        let attempt = || self.jwks.with_keys(self.max_stale, now, &check);
        let mut verdict = attempt();
        if matches!(verdict, None | Some(Err(CredentialError::UnknownKey))) {
            self.jwks.refetch(now).await;
            verdict = attempt();
        }
        let no_keys =
            || Reason::Unavailable.because(format!("no current keys of issuer {}", self.rules.name));
        verdict.ok_or_else(no_keys)?.map_err(refuse)
    }
}
