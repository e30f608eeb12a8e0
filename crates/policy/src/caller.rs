//! A principal with the callers that it belongs to.

use std::sync::Arc;
use std::time::SystemTime;

use gate_identity::{Principal, Token};
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;
use url::Url;

use crate::directory::Group;
use crate::{Agent, Exposure, Owner, Policy, WebhookTarget};

pub(crate) type Groups = SmallVec<[Arc<Group>; 2]>;

/// Proof that a principal belongs to at least one of the policy's callers.
#[derive(Clone, Debug)]
pub struct Caller {
    principal: Principal,
    /// In the order of their names.
    groups: Groups,
    token: Option<Arc<Token>>,
    expires: Option<SystemTime>,
}

/// Who a caller was, without its credential. A webhook keeps this, since it outlives the token.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CallerSnapshot {
    /// The principal.
    pub principal: Principal,
    /// The names of its callers.
    pub callers: Vec<String>,
}

impl Caller {
    pub(crate) fn new(
        principal: Principal,
        groups: Groups,
        token: Option<Arc<Token>>,
        expires: Option<SystemTime>,
    ) -> Self {
        Self { principal, groups, token, expires }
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
        self.token.as_ref()
    }

    /// When the first of its credentials expires.
    pub fn expires(&self) -> Option<SystemTime> {
        self.expires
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

    /// Whether `agent` may notify it at `url`. The agent's list must have the URL, and so must the
    /// list of each of its callers that has one. Only the agent's list can open a private address.
    pub fn may_notify(&self, agent: &Agent, url: &Url) -> Option<WebhookTarget> {
        let mut narrowing = self.groups().filter_map(|group| group.webhooks.as_ref());
        agent.webhooks.find(url).filter(|_| narrowing.all(|origins| origins.find(url).is_some()))
    }

    /// What [`Policy::restore`] needs in order to judge this caller again.
    pub fn standing(&self) -> CallerSnapshot {
        CallerSnapshot {
            principal: self.principal.clone(),
            callers: self.names().map(|name| name.to_string()).collect(),
        }
    }

    pub(crate) fn groups(&self) -> impl Iterator<Item = &Group> {
        self.groups.iter().map(|group| &**group)
    }

    pub(crate) fn indices(&self) -> impl Iterator<Item = usize> {
        self.groups().map(|group| group.index)
    }
}

impl Policy {
    /// The caller as it stands now: without the callers that are gone or no longer list its subject,
    /// and not at all if none is left or the subject is revoked.
    pub fn restore(&self, standing: &CallerSnapshot) -> Option<Caller> {
        let subject = standing.principal.token_subject();
        let still_listed = |group: &&Arc<Group>| match (&subject, &group.jwt) {
            (Some((iss, subject)), Some(jwt)) => self.issuers.get(jwt.issuer).is_some_and(|issuer| {
                issuer.rules.issuer == *iss
                    && !issuer.revoked.subjects.matches(subject)
                    && jwt.has_subject(subject)
            }),
            (None, None) => true,
            _ => false,
        };
        let groups: Groups = standing
            .callers
            .iter()
            .filter_map(|name| self.directory.group(name))
            .filter(still_listed)
            .cloned()
            .collect();
        (!groups.is_empty()).then(|| Caller::new(standing.principal.clone(), groups, None, None))
    }

    /// Someone who is in exactly these callers, for tests and explanations.
    pub(crate) fn suppose(&self, mut groups: Groups) -> Option<Caller> {
        groups.sort_by_key(|group| group.index);
        groups.dedup_by_key(|group| group.index);
        Some(Caller::new(groups.first()?.key_principal.clone(), groups, None, None))
    }
}
