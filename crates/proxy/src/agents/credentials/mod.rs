//! What the gateway shows to agents: its credential for each, and the identity of the caller.

mod agent;
mod identity;
mod keys;
mod oauth;

use std::sync::Arc;
use std::time::SystemTime;

use foldhash::HashMap;
use gate_content::text::OwnSecrets;
use gate_identity::SigningKeys;
use gate_policy::{Agent, Caller, Policy};
use gate_protocol::Refusal;
use http::{HeaderMap, HeaderName, HeaderValue};

use self::agent::AgentCredentials;
use self::identity::Identities;
pub use self::keys::{Keys, KeysError};
use self::oauth::ExchangedTokens;
use crate::auth::delegation;
use crate::net::fetch::TlsError;

/// The agents' credentials under one policy.
pub struct Credentials {
    /// By the agent's name. An agent that is shown nothing has no entry.
    credentials: HashMap<Arc<str>, AgentCredentials>,
    exchanged: ExchangedTokens,
    identities: Identities,
}

/// The call that a request to an agent is made for.
#[derive(Clone, Copy)]
pub struct OnBehalf<'a> {
    /// Who is calling.
    pub caller: &'a Caller,
    /// The headers that the caller sent.
    pub headers: &'a HeaderMap,
    /// The skill that its message declared.
    pub skill: Option<&'a str>,
    /// The time of the call.
    pub now: SystemTime,
}

/// A header's value, and the means to spot the secret in it again.
struct SecretHeader {
    value: HeaderValue,
    presented: OwnSecrets,
}

impl Credentials {
    /// OAuth tokens carry over from `previous` for each agent whose client is unchanged. Identity
    /// tokens never do.
    pub fn new(policy: &Policy, signing: &SigningKeys, previous: Option<&Self>) -> Result<Self, TlsError> {
        let mut credentials = HashMap::default();
        let exchanged = previous.map(|previous| previous.exchanged.clone()).unwrap_or_default();
        for agent in &policy.agents {
            let earlier = previous.and_then(|previous| previous.credentials.get(&agent.name));
            credentials.extend(
                AgentCredentials::new(agent, earlier, &exchanged)?.map(|it| (agent.name.clone(), it)),
            );
        }
        let earlier = previous.map(|previous| &previous.identities);
        Ok(Self {
            credentials,
            exchanged,
            identities: Identities::new(&policy.listen.public_url, signing, earlier),
        })
    }

    /// Adds the agent's credential and the caller's identity to a request. With no `call`, the
    /// request is the gateway's own fetch of the card.
    pub async fn present(
        &self,
        agent: &Agent,
        call: Option<OnBehalf<'_>>,
        headers: &mut HeaderMap,
    ) -> Result<OwnSecrets, Refusal> {
        let identity = match call.filter(|_| agent.identity) {
            Some(call) => self.identities.present(agent, call, headers)?,
            None => OwnSecrets::default(),
        };
        let secrets = match self.credentials.get(&agent.name) {
            Some(credentials) => credentials.present(call, headers).await?.with_identity(identity),
            None => OwnSecrets::default().with_identity(identity),
        };
        if !agent.delegates {
            return Ok(secrets);
        }
        Ok(secrets.with_delegation(headers.get(&delegation::HEADER).and_then(delegation::secret_part)))
    }

    /// The secrets that the agent has from us whoever calls, for checking what it sends unasked.
    pub fn held(&self, agent: &Agent) -> OwnSecrets {
        let credential = self.credentials.get(&agent.name).map(AgentCredentials::held).unwrap_or_default();
        let secrets = credential.with_identity(self.identities.secrets.clone());
        if agent.delegates { secrets.with_delegation(None) } else { secrets }
    }

    pub(crate) fn forget_unused_tokens(&self) {
        self.identities.minted.forget_unused();
    }

    /// Notes that the agent answered 401, so that a token which was revoked early is replaced.
    pub fn rejected(&self, agent: &Agent) {
        let clients = self.credentials.get(&agent.name).into_iter().flat_map(AgentCredentials::clients);
        clients.for_each(|client| client.distrust(SystemTime::now()));
    }
}

impl SecretHeader {
    fn new(scheme: &str, secret: &[u8]) -> Option<Self> {
        let mut value = HeaderValue::try_from([scheme.as_bytes(), secret].concat()).ok()?;
        value.set_sensitive(true);
        Some(Self { value, presented: OwnSecrets::of([secret]) })
    }

    fn set(&self, name: &HeaderName, headers: &mut HeaderMap) -> OwnSecrets {
        headers.insert(name, self.value.clone());
        self.presented.clone()
    }
}

/// A generous estimate of the memory for a header and for the means to spot its secret in replies.
fn secret_size(header: &HeaderValue) -> usize {
    const SEARCHERS: usize = 1 << 10;
    SEARCHERS + 3 * header.len()
}
