//! What operators are told of an agent's health.

use std::sync::Arc;
use std::time::SystemTime;

use gate_protocol::Reason;

use super::cards::KnownCard;
use super::replica::ReplicaHealth;
use crate::telemetry::{Event, Telemetry};

/// How one agent is, for the console and metrics.
#[derive(Clone, Debug)]
pub struct Health {
    /// Its name in the policy.
    pub agent: Arc<str>,
    /// Whether it has a card and a replica that answers.
    pub up: bool,
    /// Its replicas.
    pub replicas: Vec<ReplicaHealth>,
    /// The card in use.
    pub card: Option<Arc<KnownCard>>,
    /// Why it or its gRPC is down, or why its latest card is not the one in use.
    pub problem: Option<String>,
    /// When its card was last asked for.
    pub checked: Option<SystemTime>,
}

/// What the last check found.
#[derive(Clone, Default)]
pub(super) struct Status {
    pub(super) checked: Option<SystemTime>,
    /// Why no replica answers.
    pub(super) outage: Option<String>,
}

impl Status {
    /// Takes the outcome of a check, and reports it if the agent has gone down or come back.
    pub(super) fn update(&mut self, outage: Option<String>, agent: &Arc<str>, telemetry: &Arc<Telemetry>) {
        match (&self.outage, &outage) {
            (Some(_), None) => {
                tracing::info!("agent {agent} is up");
                telemetry.event(Event::AgentUp).agent = Some(agent.clone());
            }
            (None, Some(cause)) => {
                tracing::warn!("agent {agent} is down: {cause}");
                let mut record = telemetry.event(Event::AgentDown);
                record.agent = Some(agent.clone());
                record.refusal = Some(Reason::AgentUnreachable.because(cause.clone()));
            }
            _ => {}
        }
        *self = Self { checked: Some(SystemTime::now()), outage };
    }
}
