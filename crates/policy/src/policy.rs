//! A loaded policy.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use foldhash::HashMap;
use gate_identity::{ClientTrust, KeyDigest, Secret};

use crate::digest::PolicyDigest;
use crate::directory::{Accepts, Directory};
use crate::guard_entry::GuardEntry;
use crate::issuer::ClaimsRead;
use crate::mounts::Mounts;
use crate::rate_limit::RateLimit;
use crate::rules::Rule;
use crate::scope::Scoped;
use crate::written::WrittenSettings;
use crate::{Admin, Agent, Audit, Diagnostics, Issuer, Limits, Listen, State, Telemetry};

/// A policy that has passed every check and its own tests. A reload makes a new one.
#[derive(Debug)]
pub struct Policy {
    /// What audit records call this version of the policy.
    pub digest: PolicyDigest,
    /// The main port.
    pub listen: Listen,
    /// The port for probes, metrics and the console, if there is one.
    pub admin: Option<Admin>,
    /// The number of worker threads, or one per core.
    pub workers: Option<usize>,
    /// Where state is kept.
    pub state: State,
    /// The proxy for what lies outside, if there is one.
    pub egress: Option<Arc<crate::Egress>>,
    /// Where audit records go.
    pub audit: Audit,
    /// Where traces go.
    pub telemetry: Telemetry,
    /// Bounds on time, size and number.
    pub limits: Limits,
    /// P-256 keys as PEM, of which the first signs. With none, one is made in the state folder.
    pub signing_key: Vec<Secret>,
    /// Keys for seals, of which the first seals. With none, one is made in the state folder.
    pub secret_key: Vec<Secret>,
    /// The identity providers.
    pub issuers: Vec<Issuer>,
    /// The agents, in the order of their names.
    pub agents: Vec<Arc<Agent>>,
    /// Every file that was read.
    pub sources: Vec<PathBuf>,
    /// The `include` patterns, made absolute. A file that comes to match one changes the policy.
    pub includes: Vec<String>,
    /// What is valid but probably not meant.
    pub warnings: Diagnostics,
    /// How many of its own tests it passed.
    pub tests_passed: usize,
    /// Nothing in a check, which reads no certificate.
    pub(crate) client_trust: Option<ClientTrust>,
    pub(crate) seal_sources: Vec<String>,
    pub(crate) written: BTreeMap<String, WrittenSettings>,
    pub(crate) agents_by_name: HashMap<Arc<str>, Arc<Agent>>,
    pub(crate) mounts: Mounts,
    pub(crate) directory: Directory,
    /// By `iss`. It is worked out when a delegation token first needs it.
    pub(crate) claims_read: OnceLock<HashMap<String, ClaimsRead>>,
    pub(crate) rules: Scoped<Rule>,
    pub(crate) rate_limits: Scoped<RateLimit>,
    pub(crate) guards: Scoped<GuardEntry>,
}

impl Policy {
    /// The agent of that name.
    pub fn agent(&self, name: &str) -> Option<&Arc<Agent>> {
        self.agents_by_name.get(name)
    }

    /// The name of the caller that lists this key, even if the key has expired.
    pub fn key_holder(&self, key: KeyDigest) -> Option<&Arc<str>> {
        self.directory.key_holder(key).map(|group| &group.name)
    }

    /// The kinds of credential that some caller uses.
    pub fn accepts(&self) -> Accepts {
        self.credential_sets().iter().fold(Accepts::default(), |all, one| Accepts {
            jwt: all.jwt || one.jwt,
            api_key: all.api_key || one.api_key,
            mtls: all.mtls || one.mtls,
        })
    }

    /// Each combination of credentials that some caller needs together.
    pub fn credential_sets(&self) -> &[Accepts] {
        &self.directory.combinations
    }

    /// The agent mounted at a request's host (with or without a port) and
    /// [local path](Listen::local_path), and the rest of that path: empty, or `/...`.
    pub fn route<'p>(&self, host: Option<&str>, path: &'p str) -> Option<(&Arc<Agent>, &'p str)> {
        self.mounts.find(host, path)
    }
}
