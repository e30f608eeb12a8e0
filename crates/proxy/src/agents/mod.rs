//! The agents behind the gateway. Each module depends only on those below it:
//!
//! - `publish` gives callers their cards.
//! - `upstreams` has all the agents of a policy, and `upstream` has one.
//! - `probe` checks an agent's replicas, and `health` reports the outcome.
//! - `replica` picks where a call goes, and `client` carries it there.
//! - `cards` verifies and keeps what agents say of themselves.
//! - `credentials` is what the gateway shows to agents.

mod cards;
mod client;
pub mod credentials;
mod health;
mod probe;
mod publish;
mod replica;
pub(crate) mod response;
#[cfg(test)]
mod tests;
mod upstream;
mod upstreams;

pub use self::cards::{Endpoint, KnownCard};
pub use self::client::{AgentBody, AgentRequest, Failure};
pub use self::health::Health;
pub use self::publish::Cards;
pub use self::replica::{Placement, Replica, ReplicaHealth};
pub use self::upstream::Upstream;
pub use self::upstreams::{UpstreamError, Upstreams};
