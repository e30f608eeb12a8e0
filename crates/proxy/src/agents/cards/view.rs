//! What one caller may know of one agent, and the signed card that says it.

use std::time::SystemTime;

use bytes::Bytes;
use gate_policy::{Accepts, Agent, Caller, Permit};
use gate_protocol::card::{Capabilities, Card, Layout, Scheme, Security, View};
use gate_protocol::{Binding, Dialect, Operation, Reason, Refusal, Version};
use http::HeaderValue;
use serde_json::{Value, json};
use url::Url;

use super::Cards;
use crate::agents::KnownCard;

/// Everything in which two callers' cards for one agent can differ under one policy.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct CardViewKey {
    pub(super) dialects: Vec<Dialect>,
    capabilities: Capabilities,
    shows_name: bool,
    /// The places of the skills in the agent's card.
    skills: Vec<usize>,
}

/// A signed card, ready to send.
pub(crate) struct Served {
    pub(super) body: Bytes,
    pub(super) etag: HeaderValue,
    pub(super) modified: HeaderValue,
    /// The tags of its skills, in lower case.
    pub(super) tags: Vec<String>,
}

impl Cards<'_> {
    pub(super) fn sight(
        &self,
        caller: &Caller,
        agent: &Agent,
        permit: &Permit,
        known: &KnownCard,
        card: &Card,
    ) -> Result<CardViewKey, Refusal> {
        let upstream = self.upstreams.of(agent)?;
        // A 0.3 gRPC call has no tenant, so it finds its agent only by host or for want of another.
        let alone = || self.upstreams.only_grpc().is_some_and(|only| only.index == agent.index);
        let routed = |dialect: &Dialect| {
            *dialect != Dialect::new(Version::V0_3, Binding::Grpc) || agent.host.is_some() || alone()
        };
        let dialects: Vec<_> = known.dialects().filter(routed).collect();
        if dialects.is_empty() {
            return Err(Reason::AgentUnreachable
                .because("the agent serves only 0.3 gRPC, and needs a `host` of its own"));
        }
        let may = |operation: Operation| self.policy.authorize(caller, agent, operation.into()).is_ok();
        let capabilities = Capabilities {
            streaming: known.streaming && (may(Operation::Send) || may(Operation::Subscribe)),
            push: known.push && !agent.webhooks.is_empty() && may(Operation::Push),
            extended: known.extended && may(Operation::ExtendedCard),
        };
        let listed = |id: &String| permit.show_skills().is_none_or(|shown| shown.binary_search(id).is_ok());
        let skills = card
            .skills
            .iter()
            .enumerate()
            .filter(|(_, skill)| listed(&skill.id) && upstream.shows_skill(skill));
        Ok(CardViewKey {
            dialects,
            capabilities,
            shows_name: upstream.shows_name(card),
            skills: skills.map(|(place, _)| place).collect(),
        })
    }

    pub(super) fn sign(
        &self,
        agent: &Agent,
        card: &Card,
        sight: &CardViewKey,
        layout: Layout,
    ) -> Result<Value, Refusal> {
        let mount = Url::parse(&agent.public_url).map_err(unmade)?;
        let port = mount.port_or_known_default().unwrap_or_default();
        let view = View {
            name: if sight.shows_name && !card.name.is_empty() { &card.name } else { &agent.name },
            url: &agent.public_url,
            authority: &format!("{}:{port}", mount.host_str().unwrap_or_default()),
            grpc_tenant: &agent.name,
            dialects: &sight.dialects,
            capabilities: sight.capabilities,
            skills: &sight.skills.iter().filter_map(|place| card.skills.get(*place)).collect::<Vec<_>>(),
            security: &Security { requirements: self.policy.credential_sets().iter().map(schemes).collect() },
        };
        let mut written = card.write(&view, layout);
        let jwks_url = format!("{}/.well-known/jwks.json", self.policy.listen.public_url);
        let payloads = layout.signed_forms().iter().filter_map(|form| form.payload(&written));
        let signatures = payloads.map(|payload| self.keys.sign_detached(payload.as_bytes(), &jwks_url));
        let signatures = signatures.collect::<Result<Vec<_>, _>>().map_err(unmade)?;
        if let Some(members) = written.as_object_mut() {
            members.insert("signatures".into(), json!(signatures));
        }
        Ok(written)
    }
}

impl Served {
    pub(super) fn new(card: &Value, since: SystemTime) -> Result<Self, Refusal> {
        // ECDSA signs differently each time. Without those bytes, every gateway gives the same tag.
        let mut stable = card.clone();
        let signatures = stable.get_mut("signatures").and_then(Value::as_array_mut).into_iter().flatten();
        signatures
            .filter_map(|entry| entry.get_mut("signature"))
            .for_each(|signature| *signature = Value::Null);
        let etag = format!("W/\"{:.32}\"", blake3::hash(stable.to_string().as_bytes()).to_hex().as_str());

        let items =
            |object: &'_ Value, name| object.get(name).and_then(Value::as_array).cloned().unwrap_or_default();
        let tags = items(card, "skills").into_iter().flat_map(|skill| items(&skill, "tags"));
        Ok(Self {
            body: card.to_string().into(),
            etag: etag.try_into().map_err(unmade)?,
            modified: httpdate::fmt_http_date(since).try_into().map_err(unmade)?,
            tags: tags.filter_map(|tag| tag.as_str().map(str::to_lowercase)).collect(),
        })
    }
}

fn schemes(needs: &Accepts) -> Vec<Scheme> {
    let all = [(needs.jwt, Scheme::Bearer), (needs.api_key, Scheme::ApiKey), (needs.mtls, Scheme::MutualTls)];
    all.into_iter().filter_map(|(needed, scheme)| needed.then_some(scheme)).collect()
}

fn unmade(error: impl std::fmt::Display) -> Refusal {
    Reason::Unavailable.because(format!("the card could not be made: {error}"))
}
