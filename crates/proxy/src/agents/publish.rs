//! The cards that callers get: one view for each set of rights, signed by the gateway.

mod discovery;
mod view;

use std::sync::Arc;

use bytes::Bytes;
use gate_identity::SigningKeys;
use gate_policy::{Agent, Caller, Permit, Policy};
use gate_protocol::card::Layout;
use gate_protocol::{Dialect, Refusal};
use gate_sanitize::Cleaner;
use http::header::{CACHE_CONTROL, CONTENT_TYPE, ETAG, IF_NONE_MATCH, LAST_MODIFIED, VARY};
use http::{HeaderMap, HeaderValue, Response, StatusCode};

pub(crate) use view::{CardViewKey, Served};

use crate::agents::{KnownCard, Upstreams};

/// Short, so that callers soon see a new policy. Only the caller's own cache may keep a card.
const CACHING: &str = "private, max-age=60";

/// The parts of one snapshot that cards are made from.
#[derive(Clone, Copy)]
pub struct Cards<'a> {
    /// The policy.
    pub policy: &'a Policy,
    /// Its agents.
    pub upstreams: &'a Upstreams,
    /// The gateway's keys.
    pub keys: &'a SigningKeys,
}

impl Cards<'_> {
    /// Answers a request for `agent`'s public card. Of the request's `headers` only `If-None-Match`
    /// is read: a date cannot tell one caller's view from another's.
    pub async fn serve(
        &self,
        caller: &Caller,
        agent: &Agent,
        permit: &Permit,
        headers: &HeaderMap,
    ) -> Result<Response<Bytes>, Refusal> {
        let known = self.upstreams.of(agent)?.card().await?;
        let served = self.public(caller, agent, permit, &known)?;
        let mut response = json_response(served.body.clone());
        if is_current(headers, &served.etag) {
            *response.status_mut() = StatusCode::NOT_MODIFIED;
            *response.body_mut() = Bytes::new();
            response.headers_mut().remove(CONTENT_TYPE);
        }
        response.headers_mut().insert(ETAG, served.etag.clone());
        response.headers_mut().insert(LAST_MODIFIED, served.modified.clone());
        Ok(response)
    }

    /// Rebuilds an extended card in the shape of `dialect`. `source` is the card alone, as the agent
    /// wrote it, and `cleaner` counts what is removed from it.
    pub async fn extended(
        &self,
        caller: &Caller,
        agent: &Agent,
        permit: &Permit,
        dialect: Dialect,
        source: &[u8],
        cleaner: &mut Cleaner,
    ) -> Result<String, Refusal> {
        let upstream = self.upstreams.of(agent)?;
        let known = upstream.card().await?;
        let card = upstream.judge_extended(&known, source, cleaner)?;
        let sight = self.sight(caller, agent, permit, &known, &card)?;
        Ok(self.sign(agent, &card, &sight, Layout::extended(dialect))?.to_string())
    }

    fn public(
        &self,
        caller: &Caller,
        agent: &Agent,
        permit: &Permit,
        known: &KnownCard,
    ) -> Result<Arc<Served>, Refusal> {
        known.view(self.sight(caller, agent, permit, known, &known.card)?, |sight| {
            Served::new(&self.sign(agent, &known.card, sight, Layout::public(&sight.dialects))?, known.since)
        })
    }
}

fn json_response(body: Bytes) -> Response<Bytes> {
    let mut response = Response::new(body);
    let headers = response.headers_mut();
    headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    headers.insert(CACHE_CONTROL, HeaderValue::from_static(CACHING));
    headers.insert(VARY, HeaderValue::from_static("Authorization, X-API-Key"));
    response
}

/// RFC 9110 §13.1.2: a list of tags or `*`, compared without regard to weakness.
fn is_current(headers: &HeaderMap, etag: &HeaderValue) -> bool {
    let opaque = |tag: &'_ [u8]| tag.strip_prefix(b"W/").unwrap_or(tag).to_vec();
    let lists = headers.get_all(IF_NONE_MATCH).iter();
    let mut tags = lists.flat_map(|list| list.as_bytes().split(|byte| *byte == b',')).map(<[u8]>::trim_ascii);
    tags.any(|tag| tag == b"*" || opaque(tag) == opaque(etag.as_bytes()))
}
