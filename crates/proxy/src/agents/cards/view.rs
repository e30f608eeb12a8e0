//! What one caller may know of one agent, and the signed card that says it.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::SystemTime;

use bytes::Bytes;
use foldhash::HashMap;
use gate_identity::SigningKeys;
use gate_policy::{Accepts, Agent, Policy};
use gate_protocol::card::{Capabilities, Card, Layout, Scheme, Security, View};
use gate_protocol::{Dialect, Reason, Refusal};
use http::HeaderValue;
use parking_lot::Mutex;
use serde_json::{Value, json};
use url::Url;

/// The signed views that are kept of one card. A typical one takes a few kilobytes.
const MAX_CACHED_BYTES: usize = 1 << 20;

/// Everything in which two callers' cards for one agent can differ under one policy.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct CardView {
    pub(crate) dialects: Vec<Dialect>,
    pub(crate) capabilities: Capabilities,
    /// The caller's own scheme is listed first, since some clients read no other.
    pub(crate) first_scheme: Scheme,
    pub(crate) omits_requirements: bool,
    pub(crate) shows_name: bool,
    /// The places of the skills in the agent's card.
    pub(crate) skills: Vec<usize>,
}

/// A signed card, ready to send.
pub(crate) struct SignedCard {
    pub(crate) body: Bytes,
    pub(crate) etag: HeaderValue,
    pub(crate) modified: HeaderValue,
    /// The tags of its skills, in lower case.
    pub(crate) tags: BTreeSet<String>,
}

impl CardView {
    /// Writes this view of `agent`'s card, with the gateway's addresses and signatures.
    pub(crate) fn sign(
        &self,
        policy: &Policy,
        keys: &SigningKeys,
        agent: &Agent,
        card: &Card,
        layout: Layout,
    ) -> Result<Value, Refusal> {
        let mount = Url::parse(&agent.public_url).map_err(unavailable)?;
        let port = mount.port_or_known_default().unwrap_or_default();
        let mut requirements: Vec<_> = policy.credential_sets().iter().map(schemes).collect();
        requirements.sort_by_key(|needed| !needed.contains(&self.first_scheme));
        let view = View {
            name: if self.shows_name && !card.name.is_empty() { &card.name } else { &agent.name },
            url: &agent.public_url,
            authority: &format!("{}:{port}", mount.host_str().unwrap_or_default()),
            grpc_tenant: &agent.name,
            dialects: &self.dialects,
            capabilities: self.capabilities,
            skills: &self.skills.iter().filter_map(|place| card.skills.get(*place)).collect::<Vec<_>>(),
            security: &Security { requirements },
            omits_requirements: self.omits_requirements,
        };
        let mut written = view.write(card, layout);
        let jwks_url = format!("{}/.well-known/jwks.json", policy.listen.public_url);
        let payloads = layout.signed_forms().iter().filter_map(|form| form.payload(&written));
        let signatures = payloads.map(|payload| keys.sign_detached(payload.as_bytes(), &jwks_url));
        let signatures = signatures.collect::<Result<Vec<_>, _>>().map_err(unavailable)?;
        if let Some(members) = written.as_object_mut() {
            members.insert("signatures".into(), json!(signatures));
        }
        Ok(written)
    }
}

impl SignedCard {
    pub(crate) fn new(card: &Value, since: SystemTime) -> Result<Self, Refusal> {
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
            etag: etag.try_into().map_err(unavailable)?,
            modified: httpdate::fmt_http_date(since).try_into().map_err(unavailable)?,
            tags: tags.filter_map(|tag| tag.as_str().map(str::to_lowercase)).collect(),
        })
    }
}

/// The signed views of one card, with the bytes that they take.
#[derive(Default)]
pub(crate) struct ViewCache(Mutex<(HashMap<CardView, Arc<SignedCard>>, usize)>);

impl ViewCache {
    /// Views are few in practice, so a cache that fills up simply starts again.
    pub(crate) fn get_or_sign(
        &self,
        view: CardView,
        sign: impl FnOnce(&CardView) -> Result<SignedCard, Refusal>,
    ) -> Result<Arc<SignedCard>, Refusal> {
        if let Some(signed) = self.0.lock().0.get(&view) {
            return Ok(signed.clone());
        }
        let signed = Arc::new(sign(&view)?);
        let size = signed.body.len()
            + signed.tags.iter().map(|tag| 2 * size_of::<String>() + tag.len()).sum::<usize>();
        let (views, bytes) = &mut *self.0.lock();
        if *bytes + size > MAX_CACHED_BYTES {
            (*views, *bytes) = Default::default();
        }
        views.insert(view, signed.clone());
        *bytes += size;
        Ok(signed)
    }
}

fn schemes(needs: &Accepts) -> Vec<Scheme> {
    let all = [(needs.jwt, Scheme::Bearer), (needs.api_key, Scheme::ApiKey), (needs.mtls, Scheme::MutualTls)];
    all.into_iter().filter_map(|(needed, scheme)| needed.then_some(scheme)).collect()
}

fn unavailable(error: impl std::fmt::Display) -> Refusal {
    Reason::Unavailable.because(format!("the card could not be made: {error}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn large_views_push_each_other_out_and_small_ones_do_not() {
        for (length, kept) in [(100, 8), (MAX_CACHED_BYTES / 3, 2), (2 * MAX_CACHED_BYTES, 1)] {
            let (cache, card) = (ViewCache::default(), json!({ "description": "a".repeat(length) }));
            for skill in 0..8 {
                let view = CardView {
                    dialects: Vec::new(),
                    capabilities: Capabilities::default(),
                    first_scheme: Scheme::Bearer,
                    omits_requirements: false,
                    shows_name: true,
                    skills: vec![skill],
                };
                cache.get_or_sign(view.clone(), |_| SignedCard::new(&card, SystemTime::now())).unwrap();
                cache.get_or_sign(view, |_| panic!("signed twice")).unwrap();
            }
            assert_eq!(cache.0.lock().0.len(), kept);
        }
    }
}
