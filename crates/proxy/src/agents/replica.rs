//! An agent's replicas, and which of them a call goes to.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, AtomicUsize, Ordering::Relaxed};

use gate_identity::ReplicaTag;
use gate_policy::Agent;
use http::Response;
use pingora_ketama::{Bucket, Continuum, DEFAULT_POINT_MULTIPLE};
use url::Url;

use super::target::{AgentRequest, Failure, Target};
use super::tls::ClientTls;
use super::{AgentBody, http1, http2};

/// A busy agent may miss one check. One that cannot be connected to is ejected at once.
const MISSES_TO_EJECT: u8 = 2;

/// What decides a call's replica.
#[derive(Clone, Copy, Debug)]
pub enum Placement<'a> {
    /// The replica that made the call's task or context.
    Sealed(ReplicaTag),
    /// A context that the caller named, as the agent knows it.
    Context(&'a str),
    /// Such a context, and the replica that has it for as long as that one is up.
    Settled(&'a str, ReplicaTag),
    /// Nothing: the call starts something new.
    Any,
}

/// One address of one of the agent's URLs.
pub struct Replica {
    tag: ReplicaTag,
    pub(super) url: Url,
    address: SocketAddr,
    pub(super) http: Target,
    grpc_url: Url,
    grpc: Target,
    link: Arc<ClientTls>,
    /// Checks missed in a row. A replica counts as ejected until it has passed one.
    misses: AtomicU8,
}

/// How one replica is.
#[derive(Clone, Debug)]
pub struct ReplicaHealth {
    /// Its address.
    pub address: SocketAddr,
    /// Whether it gets new work.
    pub up: bool,
}

impl Replica {
    fn new(
        url: &Url,
        grpc_url: &Url,
        address: SocketAddr,
        link: &Arc<ClientTls>,
        misses: u8,
    ) -> Option<Self> {
        let same_host = grpc_url.host() == url.host();
        let grpc_address = SocketAddr::new(address.ip(), grpc_url.port_or_known_default()?);
        // Seals carry the tag, so this text must never change. It has the host, since several
        // replicas may be virtual hosts on one address.
        let tag = ReplicaTag::of(&format!("{}@{address}", url.host_str()?));
        Some(Self {
            tag,
            url: url.clone(),
            address,
            http: link.target(url, Some(address))?,
            grpc_url: grpc_url.clone(),
            grpc: link.grpc_target(grpc_url, same_host.then_some(grpc_address))?,
            link: link.clone(),
            misses: misses.into(),
        })
    }

    /// What seals call this replica.
    pub fn tag(&self) -> ReplicaTag {
        self.tag
    }

    /// Sends a request once, in HTTP/2 for gRPC and HTTP/1.1 otherwise. There is no time limit on
    /// the reply; dropping the future or the body hangs up.
    pub async fn send(&self, request: AgentRequest, grpc: bool) -> Result<Response<AgentBody>, Failure> {
        let outcome = if grpc {
            http2::send(&self.grpc, request).await.map(|response| response.map(AgentBody::http2))
        } else {
            http1::send(&self.http, request).await.map(|response| response.map(AgentBody::http1))
        };
        if let Err(failure @ Failure { maybe_sent: false, .. }) = &outcome {
            self.checked(Err(failure));
        }
        outcome
    }

    /// Connects ahead of a [`send`](Self::send), and is ejected if that fails. Says whether it worked.
    pub(super) async fn prepare(&self, grpc: bool) -> bool {
        let outcome = if grpc { http2::prepare(&self.grpc).await } else { http1::prepare(&self.http).await };
        outcome
            .map_err(|refusal| self.checked(Err(&Failure { maybe_sent: false, refusal, unsent: None })))
            .is_ok()
    }

    pub(super) fn address(&self) -> SocketAddr {
        self.address
    }

    /// Whether it gets new work.
    pub fn is_up(&self) -> bool {
        self.misses.load(Relaxed) < MISSES_TO_EJECT
    }

    /// Records the outcome of a health check.
    pub(super) fn checked(&self, outcome: Result<(), &Failure>) {
        let before = self.misses.load(Relaxed);
        let misses = match outcome {
            Ok(()) => 0,
            Err(failure) if failure.maybe_sent => MISSES_TO_EJECT.min(before + 1),
            Err(_) => MISSES_TO_EJECT,
        };
        let was_up = self.misses.swap(misses, Relaxed) < MISSES_TO_EJECT;
        if let (Err(failure), true, MISSES_TO_EJECT) = (outcome, was_up, misses) {
            tracing::warn!("replica {} is ejected: {}", self.address, failure.refusal.cause);
        }
    }
}

/// The replicas of one agent at one time.
#[derive(Default)]
pub(super) struct Replicas {
    all: Vec<Arc<Replica>>,
    /// Absent for a lone replica.
    ring: Option<Continuum>,
    turn: AtomicUsize,
}

impl Replicas {
    /// The replicas at the `addresses` of each of `agent`'s URLs. Those that are here already keep
    /// their health, and their connections too unless the link has changed.
    pub(super) fn with(
        &self,
        agent: &Agent,
        link: &Arc<ClientTls>,
        addresses: impl Fn(&Url) -> Vec<SocketAddr>,
    ) -> Self {
        let mut all = Vec::new();
        for (index, url) in agent.urls.iter().enumerate() {
            let grpc_url = agent.grpc_urls.get(index).unwrap_or(url);
            all.extend(addresses(url).into_iter().filter_map(|address| {
                match self.iter().find(|known| known.address == address && known.url == *url) {
                    Some(known) if Arc::ptr_eq(&known.link, link) && known.grpc_url == *grpc_url => {
                        Some(known.clone())
                    }
                    known => {
                        let misses = known.map_or(MISSES_TO_EJECT, |known| known.misses.load(Relaxed));
                        Replica::new(url, grpc_url, address, link, misses).map(Arc::new)
                    }
                }
            }));
        }
        let buckets: Vec<_> = all.iter().map(|replica| Bucket::new(replica.address, 1)).collect();
        Self {
            ring: (all.len() > 1).then(|| Continuum::new(&buckets)),
            all,
            turn: self.turn.load(Relaxed).into(),
        }
    }

    /// With every replica ejected one is picked anyway, so an agent that is back is used at once.
    pub(super) fn pick(&self, placement: Placement<'_>) -> Option<&Arc<Replica>> {
        let Some(ring) = &self.ring else { return self.all.first() };
        let place = |key: &[u8]| {
            let points = ring.node_iter(key).take(self.all.len() * DEFAULT_POINT_MULTIPLE as usize);
            let at = |address: &SocketAddr| {
                let address = *address;
                self.iter().filter(move |replica| replica.address == address)
            };
            let mut candidates = points.flat_map(at).peekable();
            let first = *candidates.peek()?;
            candidates.find(|replica| replica.is_up()).or(Some(first))
        };
        match placement {
            Placement::Sealed(tag) => self
                .iter()
                .find(|replica| replica.tag == tag)
                .or_else(|| place(&BuildHasherDefault::<DefaultHasher>::new().hash_one(tag).to_le_bytes())),
            Placement::Context(context) => place(context.as_bytes()),
            Placement::Settled(context, tag) => {
                let home = self.iter().find(|replica| replica.tag == tag);
                let stays = |home: &&Arc<Replica>| home.is_up() || !self.iter().any(|other| other.is_up());
                home.filter(stays).or_else(|| place(context.as_bytes()))
            }
            Placement::Any => {
                let turn = self.turn.fetch_add(1, Relaxed);
                let up = || self.iter().filter(|replica| replica.is_up());
                let in_turn = turn.checked_rem(up().count()).and_then(|nth| up().nth(nth));
                in_turn.or_else(|| self.all.get(turn % self.all.len()))
            }
        }
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &Arc<Replica>> {
        self.all.iter()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    pub(super) fn addresses_of(&self, url: &Url) -> Vec<SocketAddr> {
        self.iter().filter(|replica| replica.url == *url).map(|replica| replica.address).collect()
    }

    /// Leaves out the silent half of a name such as `localhost`, whose agent listens on one IP version.
    pub(super) fn health(&self) -> Vec<ReplicaHealth> {
        let up_on = |url: &Url, v4: bool| {
            self.iter().any(|it| it.url == *url && it.address.is_ipv4() == v4 && it.is_up())
        };
        let unused =
            |it: &Replica| !up_on(&it.url, it.address.is_ipv4()) && up_on(&it.url, it.address.is_ipv6());
        let shown = self.iter().filter(|replica| !unused(replica));
        shown.map(|replica| ReplicaHealth { address: replica.address, up: replica.is_up() }).collect()
    }
}
