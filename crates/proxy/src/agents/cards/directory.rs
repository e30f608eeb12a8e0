//! What the cards of one policy's agents say when taken together.

use std::collections::BTreeSet;
use std::sync::Arc;

use gate_policy::Agent;
use gate_protocol::Binding;
use parking_lot::{Mutex, RwLock};

use super::known::KnownCard;
use super::names::Names;

/// The names that are in use, and the agents that serve gRPC.
pub(crate) struct Directory {
    names: Mutex<Names>,
    /// Agents' indices in the policy.
    grpc: RwLock<BTreeSet<usize>>,
}

impl Directory {
    pub(crate) fn new(agents: &[Arc<Agent>]) -> Self {
        let with_grpc = agents.iter().filter(|agent| !agent.grpc_urls.is_empty());
        Self {
            names: Mutex::new(Names::of_agents(agents)),
            grpc: RwLock::new(with_grpc.map(|agent| agent.index).collect()),
        }
    }

    /// Takes in `agent`'s new card. Returns why each name is newly withheld, with the agent that it is of.
    pub(super) fn update(&self, agent: &Agent, card: &KnownCard) -> Vec<(Arc<str>, String)> {
        if card.dialects().any(|dialect| dialect.binding == Binding::Grpc) {
            self.grpc.write().insert(agent.index);
        } else {
            self.grpc.write().remove(&agent.index);
        }
        self.names.lock().replace(agent, &card.card)
    }

    /// Why `agent` may not show the name `text`, if it may not.
    pub(crate) fn objection(&self, agent: &Agent, text: &str) -> Option<String> {
        self.names.lock().objection(agent, text)
    }

    pub(crate) fn serves_grpc(&self, agent: &Agent) -> bool {
        self.grpc.read().contains(&agent.index)
    }

    pub(crate) fn has_grpc(&self) -> bool {
        !self.grpc.read().is_empty()
    }

    /// The index of the agent that serves gRPC, if exactly one does.
    pub(crate) fn only_grpc(&self) -> Option<usize> {
        let serving = self.grpc.read();
        serving.first().copied().filter(|_| serving.len() == 1)
    }
}
