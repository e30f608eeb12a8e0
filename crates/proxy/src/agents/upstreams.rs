//! The agents of one policy.

use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::join_all;
use gate_policy::{Agent, Policy};
use gate_protocol::{Reason, Refusal};
use gate_state::Store;
use tokio::sync::OnceCell;
use tokio::task::AbortHandle;

use super::cards::Directory;
use super::credentials::Credentials;
use super::health::Health;
use super::upstream::{Shared, Upstream};
use crate::telemetry::Telemetry;

/// Every agent of one policy.
pub struct Upstreams {
    /// In the order of [`Policy::agents`].
    all: Vec<Arc<Upstream>>,
    pub(super) shared: Arc<Shared>,
    monitors: Vec<AbortHandle>,
    surveyed: OnceCell<()>,
}

/// An agent whose TLS settings cannot be used.
#[derive(Debug, thiserror::Error)]
#[error("agent {agent}: {cause}")]
pub struct UpstreamError {
    agent: Arc<str>,
    cause: String,
}

impl Upstreams {
    /// Starts to watch the policy's agents, from the current runtime.
    ///
    /// Replicas, connections and cards carry over from `previous` where the new policy allows.
    /// `previous` then stops watching, so make this the last step of a reload that can fail.
    pub fn new(
        policy: &Policy,
        previous: Option<&Self>,
        credentials: &Arc<Credentials>,
        store: &Store,
        telemetry: &Arc<Telemetry>,
    ) -> Result<Self, UpstreamError> {
        let shared = Arc::new(Shared {
            limits: Arc::new(policy.limits.clone()),
            credentials: credentials.clone(),
            telemetry: telemetry.clone(),
            budget: Arc::default(),
            store: store.clone(),
            directory: Arc::new(Directory::new(&policy.agents)),
        });
        let build = |agent: &Arc<Agent>| {
            let previous = previous.and_then(|previous| previous.named(&agent.name));
            Upstream::new(agent, &shared, previous)
                .map_err(|cause| UpstreamError { agent: agent.name.clone(), cause })
        };
        let all = policy.agents.iter().map(build).collect::<Result<Vec<_>, _>>()?;
        previous.iter().flat_map(|previous| &previous.monitors).for_each(AbortHandle::abort);
        let monitors =
            all.iter().map(|upstream| tokio::spawn(upstream.clone().monitor()).abort_handle()).collect();
        Ok(Self { all, shared, monitors, surveyed: OnceCell::new() })
    }

    /// The upstream of one of this policy's agents.
    pub fn of(&self, agent: &Agent) -> Result<&Arc<Upstream>, Refusal> {
        let found = self.all.get(agent.index).filter(|upstream| std::ptr::eq(&*upstream.agent, agent));
        found.ok_or_else(|| Reason::Unavailable.because("the agent belongs to another policy"))
    }

    /// The agent that takes a gRPC call with no tenant or authority to route by, if just one serves gRPC.
    pub fn only_grpc(&self) -> Option<&Arc<Agent>> {
        Some(&self.all.get(self.directory().only_grpc()?)?.agent)
    }

    /// Waits until each agent has been asked for its card once.
    pub async fn survey(&self) {
        let survey = || join_all(self.all.iter().map(|upstream| upstream.card_if_up())).map(drop);
        self.surveyed.get_or_init(survey).await;
    }

    /// [`Self::only_grpc`], once every card has been asked for. Sooner, one of two could seem alone.
    pub async fn route_grpc(&self) -> Result<Option<&Arc<Agent>>, Refusal> {
        self.survey().await;
        if !self.directory().has_grpc() && self.all.iter().any(|upstream| upstream.card.get().is_none()) {
            return Err(Reason::AgentUnreachable.because("no agent that is up serves gRPC"));
        }
        Ok(self.only_grpc())
    }

    /// How each agent is, in the order of their names.
    pub fn health(&self) -> Vec<Health> {
        self.all.iter().map(|upstream| upstream.health()).collect()
    }

    pub(super) fn directory(&self) -> &Directory {
        &self.shared.directory
    }

    fn named(&self, name: &str) -> Option<&Upstream> {
        let index = self.all.binary_search_by_key(&name, |upstream| &upstream.agent.name).ok()?;
        self.all.get(index).map(Arc::as_ref)
    }
}

impl Drop for Upstreams {
    fn drop(&mut self) {
        self.monitors.iter().for_each(AbortHandle::abort);
    }
}
