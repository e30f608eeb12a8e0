//! What is stored, encrypted, about one webhook; and the secret that names it.

use std::sync::Arc;
use std::time::SystemTime;

use gate_content::text::{RELAY_PREFIX, RELAY_RANDOM_LENGTH};
use gate_identity::{ReplicaTag, SecretKeys, random_token};
use gate_policy::{Agent, Caller, CallerSnapshot, Listen, Policy, WebhookTarget};
use gate_protocol::{MappedId, Operation, Reason, Refusal, Version, WebhookConfig};
use gate_state::Key;
use http::header::AUTHORIZATION;
use http::{HeaderMap, HeaderName, HeaderValue};
use serde::{Deserialize, Serialize};
use url::Url;

use crate::pipeline::agent_client::AgentClient;
use crate::pipeline::ids::Ids;
use crate::telemetry::Record;

/// A webhook as its caller registered it. This is a stored format: fields may only be added.
#[derive(Serialize, Deserialize)]
pub(crate) struct Registration {
    pub(crate) secret: String,
    pub(crate) config: WebhookConfig,
    pub(crate) standing: CallerSnapshot,
    pub(super) agent: String,
    pub(super) owner: String,
    pub(super) version: Version,
    /// The ids that the registering call named, as it wrote them.
    pub(super) task: Option<MappedId>,
    pub(super) context: Option<MappedId>,
    /// How that call's new ids were sealed.
    pub(super) specimen: String,
}

impl Registration {
    pub(crate) fn new(
        access: &AgentClient,
        ids: &Ids,
        replica: ReplicaTag,
        version: Version,
        config: WebhookConfig,
    ) -> Result<Self, Refusal> {
        Ok(Self {
            secret: [RELAY_PREFIX, &random_token().map_err(broken)?].concat(),
            config,
            standing: access.caller.snapshot(),
            agent: access.agent.name.to_string(),
            owner: ids.owner.clone(),
            version,
            task: ids.shown.task.clone(),
            context: ids.shown.context.clone(),
            specimen: ids.specimen(access.sealer(), replica),
        })
    }

    /// The same webhook, with another destination.
    pub(crate) fn updated(self, access: &AgentClient, version: Version, config: WebhookConfig) -> Self {
        Self { config, standing: access.caller.snapshot(), version, ..self }
    }

    pub(crate) fn close(&self, keys: &SecretKeys) -> Result<Vec<u8>, Refusal> {
        keys.encrypt(&purpose(id_of(&self.secret)), &serde_json::to_vec(self).map_err(broken)?)
            .map_err(broken)
    }

    pub(crate) fn open(keys: &SecretKeys, id: Key, blob: &[u8]) -> Option<Self> {
        serde_json::from_slice(&keys.decrypt(&purpose(id), blob)?).ok()
    }

    /// Says in an audit record whose webhook this is.
    pub(super) fn describe(&self, policy: &Policy, record: &mut Record) {
        record.on_behalf(self.standing.principal.as_str());
        record.agent = policy.agent(&self.agent).map(|agent| Arc::clone(&agent.name));
    }

    /// Checks that the caller may still have this webhook under `policy`.
    pub(super) fn entitled(&self, policy: &Policy) -> Result<Entitled, Refusal> {
        let withdrawn = |cause: &'static str| Reason::Forbidden.because(cause);
        let agent =
            policy.agent(&self.agent).ok_or_else(|| withdrawn("the agent is no longer in the policy"))?;
        let caller = policy.restore(&self.standing, SystemTime::now())?;
        let permit =
            policy.authorize(&caller, agent, Operation::Push.into()).map_err(|denial| denial.refusal)?;
        if !caller.owners(agent).any(|owner| owner == self.owner) {
            return Err(withdrawn("the task is no longer this caller's"));
        }
        let destination = check_config(&caller, agent, &self.config)?;
        Ok(Entitled { rule: Arc::clone(permit.rule()), caller, agent: Arc::clone(agent), destination })
    }
}

/// A webhook as the policy in force allows it.
pub(super) struct Entitled {
    pub(super) caller: Caller,
    pub(super) agent: Arc<Agent>,
    pub(super) rule: Arc<str>,
    pub(super) destination: Destination,
}

fn purpose(id: Key) -> Vec<u8> {
    [b"webhook", &id.0[..]].concat()
}

fn broken(error: impl ToString) -> Refusal {
    Reason::Unavailable.because(error.to_string())
}

/// The store knows a webhook only by this hash of its secret.
pub(crate) fn id_of(secret: &str) -> Key {
    Key::of(&[b"webhook", secret.as_bytes()])
}

/// The URL that the agent is given.
pub(crate) fn relay_url(listen: &Listen, secret: &str) -> String {
    format!("{}/relay/{secret}", listen.relay_url)
}

/// The secret that ends a relay URL or its path.
pub(crate) fn secret_in(url: &str) -> Option<&str> {
    let (before, secret) =
        url.split_at_checked(url.len().checked_sub(RELAY_PREFIX.len() + RELAY_RANDOM_LENGTH)?)?;
    (before.ends_with("/relay/") && secret.starts_with(RELAY_PREFIX)).then_some(secret)
}

/// Where and how a webhook is called.
pub(crate) struct Destination {
    pub(super) url: Url,
    pub(super) target: WebhookTarget,
    pub(super) headers: HeaderMap,
}

/// Checks a config against the policy, both when it is registered and before each delivery.
pub(crate) fn check_config(
    caller: &Caller,
    agent: &Agent,
    config: &WebhookConfig,
) -> Result<Destination, Refusal> {
    let url =
        Url::parse(&config.url).map_err(|_| Reason::WebhookRefused.because("its URL cannot be read"))?;
    let target = caller
        .may_notify(agent, &url)
        .ok_or_else(|| Reason::WebhookRefused.because("its URL is not on the allow list"))?;
    let authorization = config.authentication.as_ref().and_then(|authentication| {
        let scheme = authentication.schemes.first().map_or("Bearer", String::as_str);
        Some((AUTHORIZATION, format!("{scheme} {}", authentication.credentials.as_ref()?)))
    });
    let token =
        config.token.clone().map(|token| (HeaderName::from_static("x-a2a-notification-token"), token));
    let mut headers = HeaderMap::new();
    for (name, value) in token.into_iter().chain(authorization) {
        let value = HeaderValue::try_from(value)
            .ok()
            .filter(|value| value.to_str().is_ok() && value.len() <= MAX_CREDENTIAL_LENGTH);
        let mut value = value.ok_or_else(|| {
            Reason::WebhookRefused
                .because("its token and credential must be printable ASCII, of 16 KiB at most")
        })?;
        value.set_sensitive(true);
        headers.insert(name, value);
    }
    if config.url.len() > MAX_CREDENTIAL_LENGTH {
        return Err(Reason::WebhookRefused.because("its URL is longer than 16 KiB"));
    }
    Ok(Destination { url, target, headers })
}

/// Servers commonly refuse longer header lines.
const MAX_CREDENTIAL_LENGTH: usize = 16 << 10;
