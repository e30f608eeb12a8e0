//! Asks an issuer about opaque tokens (RFC 7662), and briefly remembers its answers.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use gate_identity::{CredentialError, Token, TokenRules};
use gate_policy::Introspection;
use gate_protocol::{Reason, Refusal};
use quick_cache::sync::Cache;
use tokio::sync::Semaphore;

use super::published::JwksCache;
use super::{refuse, time_between};
use crate::net::fetch::{Login, TIMEOUT};

const CACHED_ANSWERS: usize = 30_000;
/// Questions in flight. Anyone can invent tokens, and the issuer must not feel all of that.
const QUESTIONS: usize = 64;
/// Addresses that fail too often share these few. A valid token from one is slower, not refused.
const SUSPECT_QUESTIONS: usize = 4;
/// Keeps open streams from asking without pause when `cache` is zero.
const SHORTEST_RECHECK: Duration = Duration::from_secs(1);

pub(super) struct Introspector {
    settings: Introspection,
    rules: Arc<TokenRules>,
    published: Arc<JwksCache>,
    /// By the token's hash. Refusals are kept too, so that a stale client costs the issuer little.
    answers: Cache<blake3::Hash, Answer>,
    questions: Semaphore,
    suspect_questions: Semaphore,
}

#[derive(Clone)]
struct Answer {
    verdict: Result<Arc<Token>, CredentialError>,
    given: SystemTime,
}

impl Introspector {
    pub(super) fn new(settings: &Introspection, rules: &Arc<TokenRules>, published: &Arc<JwksCache>) -> Self {
        Self {
            settings: settings.clone(),
            rules: rules.clone(),
            published: published.clone(),
            answers: Cache::new(CACHED_ANSWERS),
            questions: Semaphore::new(QUESTIONS),
            suspect_questions: Semaphore::new(SUSPECT_QUESTIONS),
        }
    }

    pub(super) fn remembered(&self, text: &[u8], now: SystemTime) -> Option<Arc<Token>> {
        let answer = self.answers.get(&blake3::hash(text)).filter(|answer| self.is_fresh(answer, now))?;
        answer.verdict.ok().filter(|token| now < token.expires())
    }

    /// Calls that show the same token at once share one question.
    pub(super) async fn verify(
        &self,
        text: &str,
        suspect: bool,
        now: SystemTime,
    ) -> Result<Arc<Token>, Refusal> {
        let key = blake3::hash(text.as_bytes());
        self.answers.remove_if(&key, |answer| !self.is_fresh(answer, now));
        let answer = self.answers.get_or_insert_async(&key, self.ask(text, suspect, now));
        let answer = tokio::time::timeout(2 * TIMEOUT, answer)
            .await
            .map_err(|_| self.unavailable("too many questions"))?;
        let token = answer?.verdict.map_err(refuse)?;
        if now < token.expires() { Ok(token) } else { Err(refuse(CredentialError::Expired)) }
    }

    pub(super) fn recheck_period(&self) -> Duration {
        self.settings.cache.max(SHORTEST_RECHECK)
    }

    async fn ask(&self, text: &str, suspect: bool, now: SystemTime) -> Result<Answer, Refusal> {
        let _turn = if suspect { &self.suspect_questions } else { &self.questions }.acquire().await;
        let Introspection { url, client_id, client_secret, .. } = &self.settings;
        let url = match url {
            Some(url) => Arc::new(url.clone()),
            None => self
                .published
                .introspection_url(now)
                .await
                .ok_or_else(|| self.unavailable("no endpoint is known"))?,
        };
        let login = Login { id: client_id, secret: client_secret, in_body: false };
        let form = [("token", text), ("token_type_hint", "access_token")];
        let answer = self
            .published
            .fetcher
            .post_form(&url, login, &form)
            .await
            .map_err(|error| self.unavailable(error))?;
        Ok(Answer { verdict: Token::introspected(answer, &self.rules, now).map(Arc::new), given: now })
    }

    fn is_fresh(&self, answer: &Answer, now: SystemTime) -> bool {
        time_between(now, answer.given) < self.settings.cache
    }

    fn unavailable(&self, cause: impl std::fmt::Display) -> Refusal {
        Reason::Unavailable.because(format!("introspection at issuer {}: {cause}", self.rules.name))
    }
}
