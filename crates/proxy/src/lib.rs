//! The running gateway. Each module depends only on those below it:
//!
//! - `server` starts, reloads and stops the process, and serves the admin port.
//! - `handlers` answer each kind of HTTP request.
//! - `pipeline` holds every check on a request and on a reply.
//! - `webhooks` stores callers' webhooks and delivers to them.
//! - `gateway` is the state that all requests share.
//! - `agents` reaches the agents, `auth` verifies callers' credentials, and `scanners` asks outside scanners.
//! - `telemetry` is the audit log, metrics and traces.
//! - `net` has the listeners, the HTTP client and the memory budget, and reads no message.

pub mod agents;
pub mod auth;
mod gateway;
mod handlers;
mod headers;
pub mod net;
pub mod pipeline;
mod scanners;
mod server;
pub mod telemetry;
#[cfg(test)]
mod waiting;
mod webhooks;

pub use gateway::snapshot::Snapshot;
pub use gateway::store::open_store;
pub use gateway::{Gateway, StartError};
pub use server::{ReleaseMemory, Running, ServeError, run, start, start_reloading};
