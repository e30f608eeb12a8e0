//! What is stored, encrypted, about one webhook, and whether the policy still allows it.

use std::sync::Arc;
use std::time::SystemTime;

use gate_identity::SecretKeys;
use gate_policy::{Agent, Caller, CallerSnapshot, Policy, WebhookTarget};
use gate_protocol::{MappedId, Operation, Reason, Refusal, Version, WebhookConfig};
use gate_state::Key;
use http::header::AUTHORIZATION;
use http::{HeaderMap, HeaderName, HeaderValue};
use serde::{Deserialize, Serialize};
use url::Url;

use super::secret::id_of;
use crate::auth::delegation;
use crate::telemetry::Record;

/// A webhook as its caller registered it. This is a stored format: fields may only be added.
#[derive(Serialize, Deserialize)]
pub(crate) struct Registration {
    pub(crate) secret: String,
    pub(crate) config: WebhookConfig,
    #[serde(rename = "standing")]
    pub(crate) caller: CallerSnapshot,
    pub(crate) agent: String,
    pub(crate) owner: String,
    pub(crate) version: Version,
    /// The ids that the registering call named, as it wrote them.
    pub(crate) task: Option<MappedId>,
    pub(crate) context: Option<MappedId>,
    /// The key and replica that the call's new ids were sealed with.
    #[serde(rename = "specimen")]
    pub(crate) affinity_token: String,
}

impl Registration {
    pub(crate) fn id(&self) -> Key {
        id_of(&self.secret)
    }

    pub(crate) fn encrypt(&self, keys: &SecretKeys) -> Result<Vec<u8>, Refusal> {
        keys.encrypt(&purpose(self.id()), &serde_json::to_vec(self).map_err(broken)?).map_err(broken)
    }

    pub(crate) fn open(keys: &SecretKeys, id: Key, blob: &[u8]) -> Option<Self> {
        serde_json::from_slice(&keys.decrypt(&purpose(id), blob)?).ok()
    }

    /// Says in an audit record whose webhook this is.
    pub(crate) fn describe(&self, policy: &Policy, record: &mut Record) {
        record.on_behalf(self.caller.principal.as_str());
        record.chain = self.caller.delegation().map(delegation::link);
        record.agent = policy.agent(&self.agent).map(|agent| Arc::clone(&agent.name));
    }

    /// Checks that the caller may still have this webhook under `policy`.
    pub(crate) fn entitled(&self, policy: &Policy) -> Result<Entitled, Refusal> {
        let withdrawn = |cause: &'static str| Reason::Forbidden.because(cause);
        let agent =
            policy.agent(&self.agent).ok_or_else(|| withdrawn("the agent is no longer in the policy"))?;
        let caller = gate_policy::restore_caller(policy, &self.caller, SystemTime::now())?;
        let permit =
            policy.could_allow(&caller, agent, Operation::Push.into()).map_err(|denial| denial.refusal)?;
        if !caller.owners(agent).any(|owner| owner == self.owner) {
            return Err(withdrawn("the task is no longer this caller's"));
        }
        let destination = check_config(&caller, agent, &self.config)?;
        Ok(Entitled { rule: Arc::clone(permit.rule()), caller, agent: Arc::clone(agent), destination })
    }
}

/// A webhook as the policy in force allows it.
pub(crate) struct Entitled {
    pub(crate) caller: Caller,
    pub(crate) agent: Arc<Agent>,
    pub(crate) rule: Arc<str>,
    pub(crate) destination: Destination,
}

fn purpose(id: Key) -> Vec<u8> {
    [b"webhook", &id.0[..]].concat()
}

fn broken(error: impl ToString) -> Refusal {
    Reason::Unavailable.because(error.to_string())
}

/// Where and how a webhook is called.
pub(crate) struct Destination {
    pub(crate) url: Url,
    pub(crate) target: WebhookTarget,
    pub(crate) headers: HeaderMap,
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
    let tokens = config.token.iter().flat_map(|token| TOKEN_HEADERS.map(|name| (name, token.clone())));
    let mut headers = HeaderMap::new();
    for (name, value) in tokens.chain(authorization) {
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

/// Python and JavaScript receivers read the first, and Go and Rust ones the second.
const TOKEN_HEADERS: [HeaderName; 2] =
    [HeaderName::from_static("x-a2a-notification-token"), HeaderName::from_static("a2a-notification-token")];

/// Servers commonly refuse longer header lines.
const MAX_CREDENTIAL_LENGTH: usize = 16 << 10;

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_registration_of_format_1_is_read_and_written_back_whole() {
        for version in ["V0_1", "V0_3", "V1_0"] {
            let stored = json!({
                "secret": "a2awh_example",
                "config": {
                    "url": "https://hooks.example/a",
                    "token": "token",
                    "authentication": { "schemes": ["Bearer"], "credentials": "credential" },
                },
                "standing": { "principal": "key:alice", "callers": ["alice"] },
                "agent": "invoices",
                "owner": "key:alice",
                "version": version,
                "task": { "agent": "t", "shown": "t_sealed" },
                "context": { "agent": "c", "shown": "session-1" },
                "specimen": "_sealed",
            });
            let read: Registration = serde_json::from_str(&stored.to_string()).unwrap();
            assert_eq!(serde_json::to_value(read).unwrap(), stored);
        }
    }
}
