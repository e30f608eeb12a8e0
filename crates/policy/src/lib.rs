//! The policy file and access decisions. Nothing here uses the network or reads the clock.

mod action;
mod agent;
mod caller;
mod carried_claims;
mod chain;
mod client;
mod condition;
mod decision;
mod delegation;
mod diagnostic;
mod diff;
mod digest;
mod directory;
mod egress;
mod explain;
mod expression;
mod grid;
mod guard_entry;
mod guards;
mod hosts;
mod identify;
mod issuer;
mod limits;
mod load;
mod mounts;
mod pairs;
mod patterns;
mod policy;
mod rate_limit;
mod rates;
mod reidentify;
mod restore;
mod rules;
mod scanner;
mod scope;
mod settings;
mod shape;
mod snapshot;
mod suppose;
mod written;

pub use action::Action;
pub use agent::{
    Agent, CardTrust, ClientCertificate, Credential, Endpoint, ExchangeGrant, FixedHeader, OAuthClient,
    Owner, Ownership, ServerName,
};
pub use caller::Caller;
pub use client::{ClientProof, FreshSecret};
pub use condition::{Arrival, Circumstances, Dependency, Effect};
pub use decision::Denial;
pub use delegation::{delegate, identify_delegated};
pub use diagnostic::{Diagnostic, Diagnostics, Place, Severity, visible};
pub use diff::{Change, Diff};
pub use digest::PolicyDigest;
pub use directory::Accepts;
pub use egress::Egress;
pub use explain::{
    Details, Explanation, SampleMessage, UnknownName, Who, caller_names, explain, explain_call, parse_time,
};
pub use expression::{ConditionFailure, JsonCondition};
pub use gate_content::contract::Exposure;
pub use grid::{Cell, Conditional, grid};
pub use guard_entry::GuardEntry;
pub use guards::{all_guards, built_in_guards, guards_for};
pub use hosts::{Origins, WebhookTarget};
pub use identify::identify;
pub use issuer::{Introspection, Issuer, KeySource, Revoked};
pub use limits::Limits;
pub use load::grammar::json_schema;
pub use load::include::watched_files;
pub use load::{Mode, decode, load, load_agent_into, load_text};
pub use pairs::GridFilter;
pub use patterns::Patterns;
pub use policy::Policy;
pub use rate_limit::{Per, Rate};
pub use rates::{Bucket, Buckets, rate_buckets, stranger_bucket};
pub use reidentify::{reidentify, restore_caller};
pub use rules::Permit;
pub use scanner::{Scanner, ScannerApi};
pub use settings::{Admin, Audit, Cors, Listen, Otlp, Redis, Sentinel, ServerTls, State, Telemetry, Tls};
pub use snapshot::{CallerSnapshot, Delegation};
