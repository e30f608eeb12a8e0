//! Asks one replica for its card.

use std::net::SocketAddr;
use std::time::Duration;

use bytes::Bytes;
use gate_protocol::{Reason, Version};
use http::header::{ACCEPT, ACCEPT_ENCODING, CONTENT_ENCODING};
use http::{HeaderMap, HeaderValue, Request, StatusCode};
use url::{Host, Position, Url};

use super::target::{Failure, Target};
use super::{AgentBody, Replica, Upstream, http1};
use crate::net::budget::{inflate, read_body};

/// Real cards are a few kilobytes, and each one stays in memory.
pub(super) const CARD_SIZE: usize = 1 << 20;

/// Time for an agent to send its card, once connected.
const CARD_TIMEOUT: Duration = Duration::from_secs(5);

impl Upstream {
    /// The addresses of `url`'s host, in a fixed order.
    pub(super) async fn resolve(&self, url: &Url) -> Result<Vec<SocketAddr>, String> {
        let port = url.port_or_known_default().unwrap_or_default();
        let name = match url.host() {
            Some(Host::Ipv4(address)) => return Ok(vec![(address, port).into()]),
            Some(Host::Ipv6(address)) => return Ok(vec![(address, port).into()]),
            _ => url.host_str().unwrap_or_default(),
        };
        let lookup =
            tokio::time::timeout(self.shared.limits.connect_timeout, tokio::net::lookup_host((name, port)));
        let found = lookup.await.unwrap_or_else(|elapsed| Err(elapsed.into()));
        let mut addresses: Vec<_> = found.map_err(|error| format!("resolving {name}: {error}"))?.collect();
        addresses.sort_unstable();
        addresses.dedup();
        Ok(addresses)
    }

    /// The card's bytes, not yet judged.
    pub(super) async fn probe(&self, replica: &Replica) -> Result<Bytes, Failure> {
        let limit = self.shared.limits.connect_timeout + CARD_TIMEOUT;
        let fetched = tokio::time::timeout(limit, self.fetch(replica)).await;
        fetched.unwrap_or_else(|_| Err(unanswered("the card did not arrive in time")))
    }

    async fn fetch(&self, replica: &Replica) -> Result<Bytes, Failure> {
        let agent = &self.agent;
        let Some(card_url) = &agent.card_url else { return self.fetch_well_known(replica).await };
        let path = &card_url[Position::BeforePath..Position::AfterQuery];
        if agent.urls.iter().any(|url| url.origin() == card_url.origin()) {
            return self.get(&replica.http, path, self.credential().await?).await;
        }
        // The card says nothing of this replica's health, so at least see that it takes connections.
        let connected = replica.http.connect(async |_| Ok::<_, String>(())).await;
        connected.map_err(|refusal| Failure { maybe_sent: false, refusal, unsent: None })?;
        let own_host = agent.urls.iter().any(|url| url.host() == card_url.host());
        let headers = if own_host { self.credential().await? } else { HeaderMap::new() };
        let target =
            self.link.target(card_url, None).ok_or_else(|| unanswered("card_url has no usable host"))?;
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

    async fn credential(&self) -> Result<HeaderMap, Failure> {
        let mut headers = HeaderMap::new();
        let presented = self.shared.credentials.present(&self.agent, None, &mut headers).await;
        presented.map_err(|refusal| unanswered(refusal.cause))?;
        Ok(headers)
    }

    async fn get(&self, target: &Target, path: &str, mut headers: HeaderMap) -> Result<Bytes, Failure> {
        let fault = |what: &dyn std::fmt::Display| unanswered(format!("GET {path}: {what}"));
        // A JavaScript agent signs only the card that it serves for 1.0.
        let version = self.agent.protocol.iter().max().unwrap_or(&Version::V1_0);
        headers.insert("a2a-version", HeaderValue::from_static(version.as_str()));
        headers.insert(ACCEPT, HeaderValue::from_static("application/json"));
        headers.insert(ACCEPT_ENCODING, HeaderValue::from_static("identity"));
        let mut request = Request::get(path).body(Default::default()).map_err(|error| fault(&error))?;
        *request.headers_mut() = headers;

        let (head, body) = http1::probe(target, request).await?.into_parts();
        if head.status == StatusCode::UNAUTHORIZED {
            self.shared.credentials.rejected(&self.agent);
        }
        if head.status != StatusCode::OK {
            return Err(fault(&head.status));
        }
        let mut lease =
            self.shared.budget.admit(&self.shared.limits, &self.agent.name).map_err(|it| fault(&it))?;
        let mut card = read_body(AgentBody::http1(body), CARD_SIZE, CARD_TIMEOUT, &mut lease).await;
        if head
            .headers
            .get(CONTENT_ENCODING)
            .is_some_and(|coding| coding.as_bytes().eq_ignore_ascii_case(b"gzip"))
        {
            card = card.and_then(|packed| inflate(&packed, CARD_SIZE, &mut lease));
        }
        let card = card.map_err(|error| fault(&error.of_reply().cause))?;
        // Many web frameworks answer any path with a page.
        if !card.trim_ascii_start().starts_with(b"{") {
            return Err(fault(&"the answer is not a JSON object"));
        }
        // A copy, so that a kept card does not keep the connection's buffer.
        Ok(Bytes::copy_from_slice(&card))
    }
}

/// A replica that takes connections, but gave no card.
fn unanswered(cause: impl Into<std::borrow::Cow<'static, str>>) -> Failure {
    Failure { maybe_sent: true, refusal: Reason::AgentUnreachable.because(cause), unsent: None }
}
