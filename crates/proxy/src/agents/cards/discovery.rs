//! `GET /agents`: the cards that one caller may read.

use std::time::Duration;

use bytes::Bytes;
use gate_policy::Caller;
use gate_protocol::{Operation, Refusal};
use http::Response;
use tokio::time::{Instant, timeout_at};

use super::{Cards, json_response};

/// How long a listing just after a start waits, in all, for agents' first cards.
const PATIENCE: Duration = Duration::from_secs(2);

impl Cards<'_> {
    /// Lists the cards, in the order of the agents' names. Each `tag` in `query` must be on a skill
    /// that the caller sees. An agent with no card yet is left out.
    pub async fn discover(&self, caller: &Caller, query: Option<&str>) -> Result<Response<Bytes>, Refusal> {
        let pairs = url::form_urlencoded::parse(query.unwrap_or_default().as_bytes());
        let mut wanted: Vec<_> =
            pairs.filter(|(key, _)| key == "tag").map(|(_, tag)| tag.to_lowercase()).collect();
        wanted.sort_unstable();
        wanted.dedup();

        let deadline = Instant::now() + PATIENCE;
        let mut cards = Vec::new();
        for agent in &self.policy.agents {
            // With many agents this is long work, on a thread that other calls share.
            tokio::task::coop::consume_budget().await;
            if let Ok(permit) = self.policy.authorize(caller, agent, Operation::Card.into())
                && let Ok(Some(known)) = timeout_at(deadline, self.upstreams.of(agent)?.card_if_up()).await
                && let Ok(served) = self.public(caller, agent, &permit, &known)
                && wanted.iter().all(|tag| served.tags.contains(tag))
            {
                cards.push(served.body.clone());
            }
        }
        Ok(json_response([b"{\"agents\":[", cards.join(&b',').as_slice(), b"]}"].concat().into()))
    }
}
