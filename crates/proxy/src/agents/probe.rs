//! The health check of one agent: resolves its hosts, and asks each replica for its card.

use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use bytes::Bytes;
use foldhash::HashMap;
use futures_util::{StreamExt, stream};
use gate_policy::{Agent, Limits};
use gate_protocol::{Reason, Version};
use http::header::{ACCEPT, ACCEPT_ENCODING, CONTENT_ENCODING};
use http::{HeaderMap, HeaderValue, Request, StatusCode};
use url::{Host, Position, Url};

use super::cards::MAX_CARD_BYTES;
use super::client::{self, ClientTls, Failure, Target};
use super::credentials::Credentials;
use super::replica::{Replica, Replicas};
use crate::net::budget::{Budget, inflate, read_body};

/// Time for an agent to send its card, once connected.
const CARD_TIMEOUT: Duration = Duration::from_secs(5);
/// Replicas that are checked at a time. A name may resolve to thousands.
const MAX_CONCURRENT: usize = 32;
/// Different cards that one check keeps. Even during a rollout there are two or three.
const MAX_DISTINCT_CARDS: usize = 8;

/// What one check of an agent needs.
pub(super) struct Prober<'a> {
    pub(super) agent: &'a Agent,
    pub(super) tls: &'a Arc<ClientTls>,
    pub(super) limits: &'a Limits,
    pub(super) credentials: &'a Credentials,
    pub(super) budget: &'a Arc<Budget>,
}

impl Prober<'_> {
    /// Resolves each URL again. One that fails keeps its last addresses, and the failure is returned.
    pub(super) async fn find_replicas(&self, replicas: &ArcSwap<Replicas>) -> Option<String> {
        let before = replicas.load_full();
        let (mut found, mut failure) = (HashMap::default(), None);
        for url in self.agent.urls.iter().filter(|url| !self.tls.is_proxied(url)) {
            match self.resolve(url).await {
                Ok(addresses) if addresses.is_empty() || addresses == before.addresses_of(url) => {}
                Ok(addresses) => drop(found.insert(url, addresses)),
                Err(cause) => failure = Some(cause),
            }
        }
        if !found.is_empty() {
            let addresses = |url: &_| found.get(url).cloned().unwrap_or_else(|| before.addresses_of(url));
            replicas.store(Arc::new(before.with(self.agent, self.tls, addresses)));
        }
        failure
    }

    /// The different cards that arrived, in the replicas' order and not yet verified, and the most
    /// telling failure.
    pub(super) async fn fetch_cards(&self, replicas: &Replicas) -> (Vec<Bytes>, Option<String>) {
        let probes = Vec::from_iter(replicas.iter().map(|replica| self.probe(replica)));
        let mut outcomes = pin!(stream::iter(probes).buffered(MAX_CONCURRENT));
        let (mut cards, mut failures) = (Vec::new(), Vec::new());
        while let Some(outcome) = outcomes.next().await {
            match outcome {
                Ok(card) if cards.len() < MAX_DISTINCT_CARDS && !cards.contains(&card) => cards.push(card),
                Ok(_) => {}
                Err(failure) => failures.push(failure),
            }
        }
        let failure = failures.into_iter().max_by_key(|failure| failure.maybe_sent);
        (cards, failure.map(|failure| failure.refusal.cause.into_owned()))
    }

    /// The addresses of `url`'s host, in a fixed order.
    async fn resolve(&self, url: &Url) -> Result<Vec<SocketAddr>, String> {
        let port = url.port_or_known_default().unwrap_or_default();
        let name = match url.host() {
            Some(Host::Ipv4(address)) => return Ok(vec![(address, port).into()]),
            Some(Host::Ipv6(address)) => return Ok(vec![(address, port).into()]),
            _ => url.host_str().unwrap_or_default(),
        };
        let lookup = tokio::time::timeout(self.limits.connect_timeout, tokio::net::lookup_host((name, port)));
        let found = lookup.await.unwrap_or_else(|elapsed| Err(elapsed.into()));
        let mut addresses: Vec<_> = found.map_err(|error| format!("resolving {name}: {error}"))?.collect();
        addresses.sort_unstable();
        addresses.dedup();
        Ok(addresses)
    }

    async fn probe(&self, replica: &Replica) -> Result<Bytes, Failure> {
        let limit = self.limits.connect_timeout + CARD_TIMEOUT;
        let fetched = tokio::time::timeout(limit, self.fetch(replica)).await;
        let outcome = fetched.unwrap_or_else(|_| Err(unanswered("the card did not arrive in time")));
        replica.record_http(outcome.as_ref().map(drop));
        outcome
    }

    async fn fetch(&self, replica: &Replica) -> Result<Bytes, Failure> {
        let agent = self.agent;
        let Some(card_url) = &agent.card_url else { return self.fetch_well_known(replica).await };
        let path = &card_url[Position::BeforePath..Position::AfterQuery];
        if agent.urls.iter().any(|url| url.origin() == card_url.origin()) {
            return self.get(&replica.http, path, self.credential().await?).await;
        }
        // The card says nothing of this replica's health, so at least see that it takes connections.
        replica.http.connect(async |_| Ok::<_, String>(())).await.map_err(Failure::unconnected)?;
        let own_host = agent.urls.iter().any(|url| url.host() == card_url.host());
        let (target, headers) = match own_host {
            true => (self.tls.target(card_url, None), self.credential().await?),
            false => (self.tls.target_elsewhere(card_url), self.credential_elsewhere().await?),
        };
        let target = target.ok_or_else(|| unanswered("card_url has no usable host"))?;
        self.get(&target, path, headers).await.map_err(|failure| Failure { maybe_sent: true, ..failure })
    }

    async fn fetch_well_known(&self, replica: &Replica) -> Result<Bytes, Failure> {
        let at = |name| format!("{}/.well-known/{name}", replica.url.path().trim_end_matches('/'));
        let (mut first, mut second) = (at("agent-card.json"), at("agent.json"));
        if self.agent.protocol == [Version::V0_1] {
            (first, second) = (second, first);
        }
        let headers = self.credential().await?;
        match self.get(&replica.http, &first, headers.clone()).await {
            Err(failure) if failure.maybe_sent => {
                self.get(&replica.http, &second, headers).await.or(Err(failure))
            }
            outcome => outcome,
        }
    }

    /// Another host gets nothing of the agent's, but only what the policy names for the card.
    async fn credential_elsewhere(&self) -> Result<HeaderMap, Failure> {
        if self.agent.card_credential.is_none() {
            return Ok(HeaderMap::new());
        }
        let mut headers = self.credential().await?;
        self.agent.headers.iter().for_each(|(name, _)| drop(headers.remove(name)));
        Ok(headers)
    }

    async fn credential(&self) -> Result<HeaderMap, Failure> {
        let mut headers = HeaderMap::new();
        let presented = self.credentials.present(self.agent, None, &mut headers).await;
        presented.map_err(|refusal| unanswered(refusal.cause))?;
        Ok(headers)
    }

    async fn get(&self, target: &Target, path: &str, mut headers: HeaderMap) -> Result<Bytes, Failure> {
        let failed = |what: &dyn std::fmt::Display| unanswered(format!("GET {path}: {what}"));
        // A JavaScript agent signs only the card that it serves for 1.0.
        let version = self.agent.protocol.iter().max().unwrap_or(&Version::V1_0);
        headers.insert("a2a-version", HeaderValue::from_static(version.as_str()));
        headers.insert(ACCEPT, HeaderValue::from_static("application/json"));
        headers.insert(ACCEPT_ENCODING, HeaderValue::from_static("identity"));
        let mut request = Request::get(path).body(Default::default()).map_err(|error| failed(&error))?;
        *request.headers_mut() = headers;

        let (head, body) = client::send_on_new(target, Box::new(request)).await?.into_parts();
        if head.status == StatusCode::UNAUTHORIZED {
            self.credentials.rejected(self.agent);
        }
        if head.status != StatusCode::OK {
            return Err(failed(&head.status));
        }
        let mut lease = self.budget.admit(self.limits, &self.agent.name).map_err(|it| failed(&it))?;
        let mut card = read_body(body, MAX_CARD_BYTES, CARD_TIMEOUT, &mut lease).await;
        if head
            .headers
            .get(CONTENT_ENCODING)
            .is_some_and(|coding| coding.as_bytes().eq_ignore_ascii_case(b"gzip"))
        {
            card = card.and_then(|packed| inflate(&packed, MAX_CARD_BYTES, &mut lease));
        }
        let card = card.map_err(|error| failed(&error.of_reply().cause))?;
        // Many web frameworks answer any path with a page.
        if !card.trim_ascii_start().starts_with(b"{") {
            return Err(failed(&"the answer is not a JSON object"));
        }
        // A copy, so that a kept card does not keep the connection's buffer.
        Ok(Bytes::copy_from_slice(&card))
    }
}

/// Sees whether each replica's gRPC port answers.
pub(super) async fn check_grpc(replicas: &Replicas) {
    let checks = Vec::from_iter(replicas.iter().map(|replica| replica.check_grpc()));
    stream::iter(checks).buffer_unordered(MAX_CONCURRENT).collect().await
}

/// A replica that takes connections, but gave no card.
fn unanswered(cause: impl Into<std::borrow::Cow<'static, str>>) -> Failure {
    Failure { maybe_sent: true, refusal: Reason::AgentUnreachable.because(cause), unsent: None }
}
