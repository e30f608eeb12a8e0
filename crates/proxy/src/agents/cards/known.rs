//! A card that passed its checks, with the policy's overrides applied.

use std::cmp::Reverse;
use std::fmt;
use std::time::SystemTime;

use bytes::Bytes;
use foldhash::HashSet;
use gate_policy::Agent;
use gate_protocol::card::{self, Card};
use gate_protocol::{Binding, Dialect, Reason, Refusal, Version};
use gate_sanitize::Counts;
use http::Uri;
use parking_lot::Mutex;

use super::view::ViewCache;

/// An agent whose extended card fails in ever new ways must not flood the logs.
const MAX_MENTIONS: usize = 64;

/// What an agent with `translate` is offered in, beside what it serves. Every known client speaks one of these.
const TRANSLATED: [Dialect; 3] = [
    Dialect::new(Version::V1_0, Binding::JsonRpc),
    Dialect::new(Version::V1_0, Binding::Rest),
    Dialect::new(Version::V0_3, Binding::JsonRpc),
];

/// What the gateway knows of an agent. It is made anew for each policy and each change of card.
pub struct KnownCard {
    /// Whether the agent streams.
    pub streaming: bool,
    /// Whether the agent sends notifications. Its policy may still allow no webhook.
    pub push: bool,
    /// Whether the agent has an extended card.
    pub extended: bool,
    /// The hidden characters that were removed from the card.
    pub stripped: Counts,
    pub(crate) card: Card,
    pub(crate) since: SystemTime,
    pub(super) sha256: [u8; 32],
    pub(super) source: Bytes,
    /// What operators should know about interfaces that are left out.
    pub(super) notes: Vec<String>,
    endpoints: Vec<Endpoint>,
    offered: Vec<Dialect>,
    pub(crate) views: ViewCache,
    /// Hashes of what has been reported about the extended card.
    mentioned: Mutex<HashSet<blake3::Hash>>,
}

/// Where each of an agent's replicas takes one dialect.
#[derive(Clone, Debug)]
pub struct Endpoint {
    /// The dialect.
    pub dialect: Dialect,
    /// The JSON-RPC path, or the prefix of REST paths with no final slash. Empty for gRPC.
    pub path: String,
    /// The query that every call carries.
    pub query: Option<String>,
    /// The path and query, ready for a JSON-RPC request.
    pub uri: Uri,
    /// The tenant that the agent expects.
    pub tenant: Option<String>,
}

impl KnownCard {
    pub(super) fn new(
        agent: &Agent,
        card: Card,
        sha256: [u8; 32],
        source: Bytes,
        stripped: Counts,
    ) -> Result<Self, Refusal> {
        let (reachable, elsewhere): (Vec<_>, Vec<_>) =
            overridden(agent, &card).into_iter().partition(|it| !it.elsewhere);
        let notes: Vec<_> = elsewhere.iter().map(|endpoint| left_out(endpoint.dialect)).collect();
        let endpoints: Vec<_> =
            reachable.into_iter().filter_map(|endpoint| Endpoint::new(agent, endpoint)).collect();
        if endpoints.is_empty() {
            let why = match (notes.first(), &agent.tenant) {
                (Some(note), _) => note,
                (None, Some(_)) => "`tenant` needs an interface of A2A 1.0",
                (None, None) => "set `protocol` or `endpoints`",
            };
            return Err(Reason::InvalidReply.because(format!("the card lists no usable interface: {why}")));
        }
        Ok(Self {
            streaming: card.capabilities.streaming,
            push: card.capabilities.push,
            extended: card.capabilities.extended,
            stripped,
            card,
            since: SystemTime::now(),
            sha256,
            source,
            notes,
            offered: offered(agent, &endpoints),
            endpoints,
            views: ViewCache::default(),
            mentioned: Mutex::default(),
        })
    }

    /// The dialects that callers may use, the preferred one first.
    pub fn offered(&self) -> &[Dialect] {
        &self.offered
    }

    /// Where a call that came in `dialect` goes: to that dialect if the agent serves it, else to
    /// another binding of that version, else to the other version.
    pub fn route(&self, dialect: Dialect) -> Result<&Endpoint, Refusal> {
        let nearest = || {
            let usable = self.endpoints.iter().filter(|endpoint| is_translatable(endpoint));
            // JSON-RPC sorts first, and is the binding that can say the most.
            usable.min_by_key(|it| (it.dialect.version != dialect.version, it.dialect.binding))
        };
        let found = self.endpoint(dialect).or_else(|| nearest().filter(|_| self.offered.contains(&dialect)));
        found.ok_or_else(|| {
            let name = |it: &Dialect| format!("{} over {}", it.version.as_str(), it.binding.as_str());
            let (asked, offered) = (name(&dialect), Vec::from_iter(self.offered.iter().map(name)).join(", "));
            Reason::VersionUnsupported
                .because(format!("the agent does not serve A2A {asked}; it serves {offered}"))
        })
    }

    /// Whether the card lists a skill with this id.
    pub fn has_skill(&self, id: &str) -> bool {
        self.card.skills.iter().any(|skill| skill.id == id)
    }

    /// Where the agent takes `dialect`.
    pub fn endpoint(&self, dialect: Dialect) -> Option<&Endpoint> {
        self.endpoints.iter().find(|endpoint| endpoint.dialect == dialect)
    }

    /// The dialects that the agent serves, its preferred one first.
    pub fn dialects(&self) -> impl Iterator<Item = Dialect> {
        self.endpoints.iter().map(|endpoint| endpoint.dialect)
    }

    /// The value for `card.sha256` that pins this card.
    pub fn digest(&self) -> String {
        hex(&self.sha256)
    }

    /// Whether `cause` is still to be reported.
    pub(super) fn first_mention(&self, cause: &str) -> bool {
        let mut mentioned = self.mentioned.lock();
        mentioned.len() < MAX_MENTIONS && mentioned.insert(blake3::hash(cause.as_bytes()))
    }
}

impl fmt::Debug for KnownCard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("KnownCard").field("sha256", &self.digest()).finish_non_exhaustive()
    }
}

impl Endpoint {
    fn new(agent: &Agent, endpoint: card::Endpoint) -> Option<Self> {
        let card::Endpoint { dialect, path, query, tenant, .. } = endpoint;
        // Older versions cannot carry a tenant, so they would be a way around it.
        if agent.tenant.is_some() && dialect.version != Version::V1_0 {
            return None;
        }
        let rooted = if path.is_empty() { "/" } else { &path };
        let uri = query.as_ref().map_or_else(|| rooted.to_owned(), |query| format!("{rooted}?{query}"));
        let uri = Uri::builder().path_and_query(uri).build().ok()?;
        Some(Self { dialect, path, query, uri, tenant: agent.tenant.clone().or(tenant) })
    }
}

fn offered(agent: &Agent, endpoints: &[Endpoint]) -> Vec<Dialect> {
    let mut dialects: Vec<_> = endpoints.iter().map(|endpoint| endpoint.dialect).collect();
    if agent.translate && endpoints.iter().any(is_translatable) {
        dialects.extend(TRANSLATED);
        // Some clients look no further than the first interface, and speak only JSON-RPC in 1.0.
        dialects.sort_unstable_by_key(|dialect| (Reverse(dialect.version), dialect.binding));
        dialects.dedup();
    }
    dialects
}

fn is_translatable(endpoint: &Endpoint) -> bool {
    endpoint.dialect.version != Version::V0_1
}

/// The card's endpoints after `endpoints` and `grpc_url`. A binding that the card lacks is added
/// in each version that it has.
fn overridden(agent: &Agent, card: &Card) -> Vec<card::Endpoint> {
    let mut endpoints = card.endpoints.clone();
    endpoints.retain(|endpoint| !(agent.translate && endpoint.doubtful));
    let mut versions: Vec<_> = endpoints.iter().map(|endpoint| endpoint.dialect.version).collect();
    versions.sort_unstable_by(|a, b| b.cmp(a));
    versions.dedup();
    if versions.is_empty() {
        versions.push(Version::V0_3);
    }
    let grpc = (!agent.grpc_urls.is_empty()).then_some((Binding::Grpc, ""));
    for (binding, path) in agent.endpoints.iter().map(|it| (it.binding, it.path.as_str())).chain(grpc) {
        if endpoints.iter().all(|endpoint| endpoint.dialect.binding != binding) {
            let versions =
                versions.iter().filter(|version| (**version, binding) != (Version::V0_1, Binding::Grpc));
            endpoints.extend(
                versions.map(|version| card::Endpoint::new(Dialect::new(*version, binding), path, None)),
            );
        }
        for endpoint in endpoints.iter_mut().filter(|endpoint| endpoint.dialect.binding == binding) {
            *endpoint = card::Endpoint {
                tenant: endpoint.tenant.take(),
                ..card::Endpoint::new(endpoint.dialect, path, None)
            };
        }
    }
    endpoints
}

fn left_out(dialect: Dialect) -> String {
    let (binding, version) = (dialect.binding.as_str(), dialect.version.as_str());
    let key = if dialect.binding == Binding::Grpc { "grpc_url" } else { "endpoints" };
    format!("{binding} {version} is left out, as the card puts it on another port; `{key}` turns it on")
}

pub(super) fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}
