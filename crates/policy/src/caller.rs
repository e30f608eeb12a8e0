//! A principal with the callers that it belongs to, and the chain of agents that its call came through.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use gate_identity::{Claims, Principal, Proven, Token};
use gate_protocol::Operation;
use serde_json::{Value, json};
use smallvec::SmallVec;
use url::Url;

use crate::directory::Group;
use crate::scope::Selection;
use crate::snapshot::{CallerSnapshot, StoredCredentials};
use crate::{Agent, Delegation, Exposure, Owner, WebhookTarget};

pub(crate) type Groups = SmallVec<[Arc<Group>; 2]>;

/// Proof that a principal belongs to at least one of the policy's callers.
///
/// On a delegated call, the callers are those of the chain's first user, the credentials are the
/// acting agent's, and the principal is that agent for that user.
#[derive(Clone, Debug)]
pub struct Caller {
    principal: Principal,
    /// In the order of their names.
    groups: Groups,
    credentials: Proven,
    /// When it showed them.
    since: SystemTime,
    expires: Option<SystemTime>,
    chain: Option<Arc<Chain>>,
}

impl Caller {
    pub(crate) fn new(
        principal: Principal,
        groups: Groups,
        credentials: Proven,
        since: SystemTime,
        expires: Option<SystemTime>,
    ) -> Self {
        Self { principal, groups, credentials, since, expires, chain: None }
    }

    /// The last agent of `chain`, as it acts for the user. With no agent, it is the user.
    pub(crate) fn of_chain(chain: Chain) -> Self {
        let Some(Hop { actor, principal, .. }) = chain.hops.last().cloned() else { return chain.user };
        let expires = actor.expires.into_iter().chain(chain.expires).min();
        Self { principal, groups: chain.user.groups.clone(), expires, chain: Some(Arc::new(chain)), ..actor }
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

    /// The claims that conditions read. On a delegated call they are the first user's.
    pub fn claims(&self) -> Option<&Claims> {
        self.user().token().map(|token| token.claims())
    }

    /// Whether the issuer of those claims says that it has left this one out.
    pub fn omits_claim(&self, name: &str) -> bool {
        self.user().token().is_some_and(|token| token.omits(name))
    }

    /// Whether an agent makes this call for a user.
    pub fn is_delegated(&self) -> bool {
        self.chain.is_some()
    }

    /// The agents that the call came through, in order.
    pub fn via(&self) -> impl ExactSizeIterator<Item = &Arc<Agent>> + Clone {
        self.hops().iter().map(|hop| &hop.agent)
    }

    /// What its delegation token said, if it showed one.
    pub fn delegation(&self) -> Option<&Delegation> {
        self.chain.as_ref()?.delegation.as_ref()
    }

    /// Those who acted for the user before whoever is calling, the latest outermost (RFC 8693 §4.1).
    pub fn act(&self) -> Option<Cow<'_, Value>> {
        let user = self.user();
        let in_token = user.token().and_then(|token| token.act()).map(Cow::Borrowed);
        let Some((_, earlier)) = self.hops().split_last() else { return in_token };
        let service = Some(&user.principal).filter(|principal| principal.is_end_user());
        let actors = service.into_iter().chain(earlier.iter().map(|hop| &hop.principal));
        actors.fold(in_token, |before, actor| {
            let mut act = json!({ "sub": actor.service() });
            act.as_object_mut()?.extend(before.map(|before| ("act".to_owned(), before.into_owned())));
            Some(Cow::Owned(act))
        })
    }

    /// The names of the callers of the user, and then of each agent that the call came through.
    pub fn party_names(&self) -> impl Iterator<Item = &Arc<str>> {
        self.party_groups().map(|group| &group.name)
    }

    /// When the first of its credentials expires, its delegation token among them.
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
        // An agent that acts for a user must not reach the tasks that the user shares with others.
        let groups = if self.is_delegated() { &[] } else { self.groups.as_slice() };
        let sharing = groups.iter().filter(move |group| all_shared || group.owner == Owner::Caller);
        sharing.map(|group| group.owner_label.as_str()).chain([self.principal.as_str()])
    }

    /// What it sees of `agent`'s replies. What a caller of any party hides stays hidden.
    pub fn exposure(&self, agent: &Agent) -> Exposure {
        self.party_groups().fold(agent.expose, |shown, group| shown.without(group.hide))
    }

    /// Whether its cards must leave out `securityRequirements`. No form of that field suits every SDK.
    pub fn omits_security_requirements(&self) -> bool {
        self.actor().groups().any(|group| group.omit_security_requirements)
    }

    /// Whether `agent` may notify it at `url`. The agent's list must have the URL, and so must the
    /// list of each party's callers that have one. Only the agent's list can open a private address.
    pub fn may_notify(&self, agent: &Agent, url: &Url) -> Option<WebhookTarget> {
        let mut narrowing = self.party_groups().filter_map(|group| group.webhooks.as_ref());
        agent.webhooks.find(url).filter(|_| narrowing.all(|origins| origins.find(url).is_some()))
    }

    /// What [`restore_caller`](crate::restore_caller) needs in order to identify this caller again.
    pub fn snapshot(&self) -> CallerSnapshot {
        if let Some(delegation) = self.delegation() {
            let delegated = Some(Box::new((self.actor().snapshot(), delegation.clone())));
            return CallerSnapshot {
                principal: self.principal.clone(),
                callers: Vec::new(),
                credentials: None,
                delegated,
            };
        }
        // A certificate that nothing asked for, such as a balancer's, must not decide a webhook's fate.
        let needs_certificate = self.groups().any(|group| group.mtls.is_some())
            || self.token().is_some_and(|token| token.is_bound_to_certificate());
        CallerSnapshot {
            principal: self.principal.clone(),
            callers: self.names().map(|name| name.to_string()).collect(),
            credentials: StoredCredentials::of(&self.credentials, needs_certificate, self.since),
            delegated: None,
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

    /// The places of the callers whose restrictions apply: those of every party.
    pub(crate) fn party_indices(&self) -> impl Iterator<Item = usize> {
        self.party_groups().map(|group| group.index)
    }

    /// Whether `except` covers every party.
    pub(crate) fn is_excepted(&self, except: &Selection) -> bool {
        self.parties().all(|party| party.is_in(except))
    }

    /// The user, and then each agent that the call came through.
    pub(crate) fn parties(&self) -> impl Iterator<Item = Party<'_>> + Clone {
        let user = Party { principal: &self.user().principal, groups: &self.groups };
        let agents = self.hops().iter();
        [user]
            .into_iter()
            .chain(agents.map(|hop| Party { principal: &hop.principal, groups: &hop.actor.groups }))
    }

    /// Whoever made the first call.
    pub(crate) fn user(&self) -> &Self {
        self.chain.as_ref().map_or(self, |chain| &chain.user)
    }

    /// Whoever showed the credentials, in its own right.
    pub(crate) fn actor(&self) -> &Self {
        self.hops().last().map_or(self, |hop| &hop.actor)
    }

    pub(crate) fn hops(&self) -> &[Hop] {
        self.chain.as_ref().map_or(&[], |chain| &chain.hops)
    }

    fn party_groups(&self) -> impl Iterator<Item = &Group> {
        self.groups().chain(self.hops().iter().flat_map(|hop| hop.actor.groups()))
    }
}

/// Who is behind a delegated call.
#[derive(Debug)]
pub(crate) struct Chain {
    /// Whoever made the first call.
    pub(crate) user: Caller,
    /// In order. The last is the one that is calling now.
    pub(crate) hops: Vec<Hop>,
    /// What the last agent's token said. A chain that is only supposed has none, and never expires.
    pub(crate) delegation: Option<Delegation>,
    pub(crate) expires: Option<SystemTime>,
}

/// One agent that a call came through.
#[derive(Clone, Debug)]
pub(crate) struct Hop {
    pub(crate) agent: Arc<Agent>,
    /// The agent as it called out, in its own right.
    pub(crate) actor: Caller,
    /// The actor for the chain's user.
    pub(crate) principal: Principal,
}

impl Hop {
    pub(crate) fn new(agent: &Arc<Agent>, actor: Caller, user: &Caller) -> Self {
        let principal = actor.principal().on_behalf_of(user.principal().as_str());
        Self { agent: Arc::clone(agent), actor, principal }
    }
}

/// One of those whose restrictions apply to a call: its user, or an agent that it came through.
#[derive(Clone, Copy)]
pub(crate) struct Party<'c> {
    pub(crate) principal: &'c Principal,
    pub(crate) groups: &'c [Arc<Group>],
}

impl Party<'_> {
    pub(crate) fn is_in(self, callers: &Selection) -> bool {
        self.groups.iter().any(|group| callers.contains(group.index))
    }
}
