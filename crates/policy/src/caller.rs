//! A principal with the callers that it belongs to.

use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use gate_identity::{Principal, Proven, Token};
use gate_protocol::Operation;
use smallvec::SmallVec;
use url::Url;

use crate::directory::Group;
use crate::snapshot::{CallerSnapshot, StoredCredentials};
use crate::{Agent, Exposure, Owner, WebhookTarget};

pub(crate) type Groups = SmallVec<[Arc<Group>; 2]>;

/// Proof that a principal belongs to at least one of the policy's callers.
#[derive(Clone, Debug)]
pub struct Caller {
    principal: Principal,
    /// In the order of their names.
    groups: Groups,
    credentials: Proven,
    /// When it showed them.
    since: SystemTime,
    expires: Option<SystemTime>,
}

impl Caller {
    pub(crate) fn new(
        principal: Principal,
        groups: Groups,
        credentials: Proven,
        since: SystemTime,
        expires: Option<SystemTime>,
    ) -> Self {
        Self { principal, groups, credentials, since, expires }
    }

    /// A caller whose credentials are not known.
    pub(crate) fn assumed(principal: Principal, groups: Groups) -> Self {
        Self::new(principal, groups, Proven::default(), UNIX_EPOCH, None)
    }

    /// The verified identity.
    pub fn principal(&self) -> &Principal {
        &self.principal
    }

    /// The names of its callers, in order.
    pub fn names(&self) -> impl ExactSizeIterator<Item = &Arc<str>> + Clone {
        self.groups.iter().map(|group| &group.name)
    }

    /// Its token, if it showed one.
    pub fn token(&self) -> Option<&Arc<Token>> {
        self.credentials.token()
    }

    /// When the first of its credentials expires.
    pub fn expires(&self) -> Option<SystemTime> {
        self.expires
    }

    /// When a stream of its must end. The answer to its own send gets the agent's `timeout` past the
    /// credential's expiry, since a unary answer would have had that long to arrive.
    pub fn stream_deadline(&self, agent: &Agent, operation: Operation) -> Option<SystemTime> {
        let expires = self.expires?;
        Some(expires.checked_add(agent.timeout).filter(|_| operation == Operation::Send).unwrap_or(expires))
    }

    /// Each owner whose tasks on `agent` it may use. The first owns the tasks that it starts.
    pub fn owners<'c>(&'c self, agent: &Agent) -> impl Iterator<Item = &'c str> + Clone + use<'c> {
        let all_shared = agent.owner == Owner::Caller;
        let sharing = self.groups.iter().filter(move |group| all_shared || group.owner == Owner::Caller);
        sharing.map(|group| group.owner_label.as_str()).chain([self.principal.as_str()])
    }

    /// What it sees of `agent`'s replies. What any of its callers hides stays hidden.
    pub fn exposure(&self, agent: &Agent) -> Exposure {
        self.groups().fold(agent.expose, |shown, group| shown.without(group.hide))
    }

    /// Whether its cards must leave out `securityRequirements`. No form of that field suits every SDK.
    pub fn omits_security_requirements(&self) -> bool {
        self.groups().any(|group| group.omit_security_requirements)
    }

    /// Whether `agent` may notify it at `url`. The agent's list must have the URL, and so must the
    /// list of each of its callers that has one. Only the agent's list can open a private address.
    pub fn may_notify(&self, agent: &Agent, url: &Url) -> Option<WebhookTarget> {
        let mut narrowing = self.groups().filter_map(|group| group.webhooks.as_ref());
        agent.webhooks.find(url).filter(|_| narrowing.all(|origins| origins.find(url).is_some()))
    }

    /// What [`Policy::restore`](crate::Policy::restore) needs in order to identify this caller again.
    pub fn snapshot(&self) -> CallerSnapshot {
        // A certificate that nothing asked for, such as a balancer's, must not decide a webhook's fate.
        let needs_certificate = self.groups().any(|group| group.mtls.is_some())
            || self.token().is_some_and(|token| token.is_bound_to_certificate());
        CallerSnapshot {
            principal: self.principal.clone(),
            callers: self.names().map(|name| name.to_string()).collect(),
            credentials: StoredCredentials::of(&self.credentials, needs_certificate, self.since),
        }
    }

    /// What it showed, and when.
    pub(crate) fn credentials(&self) -> (&Proven, SystemTime) {
        (&self.credentials, self.since)
    }

    pub(crate) fn groups(&self) -> impl Iterator<Item = &Group> {
        self.groups.iter().map(|group| &**group)
    }

    pub(crate) fn indices(&self) -> impl Iterator<Item = usize> {
        self.groups().map(|group| group.index)
    }
}
