//! The policy file, access decisions and contracts. Nothing here uses the network or reads the clock.

mod agent;
mod caller;
mod contract;
mod diagnostic;
mod diff;
mod directory;
mod explain;
mod grid;
mod hosts;
mod identify;
mod issuer;
mod limits;
mod load;
mod mounts;
mod patterns;
mod policy;
mod rates;
mod rules;
mod scope;
pub mod screen;
mod settings;

pub use agent::{
    Agent, CardTrust, ClientCertificate, Credential, Endpoint, Exposure, OAuthClient, Owner, Ownership,
};
pub use caller::{Caller, CallerSnapshot};
pub use contract::{
    ArtifactContracts, ArtifactEntry, Contract, Glob, MediaTypes, PartFilter, Schema, Validator,
};
pub use diagnostic::{Diagnostic, Diagnostics, Place, Severity, visible};
pub use diff::{Change, Diff};
pub use directory::Accepts;
pub use explain::{Explanation, UnknownName, Who};
pub use grid::{Cell, Grid};
pub use hosts::{HostPatterns, Origin, Origins, WebhookTarget};
pub use issuer::{Introspection, Issuer, KeySource, Revoked};
pub use limits::Limits;
pub use load::grammar::json_schema;
pub use load::{Mode, decode, load, load_text};
pub use patterns::Patterns;
pub use policy::Policy;
pub use rates::{Bucket, Buckets, Per, Rate};
pub use rules::{Action, Denial, Permit};
pub use settings::{Admin, Audit, Cors, Listen, Otlp, Redis, ServerTls, State, Telemetry, Tls};
