//! Listeners, the request path, fetching and telemetry.
//!
//! A request comes in through `listen` and `front`, and is checked in `exchange`. `access` sends it
//! on through `upstream`, and `inspect` checks what comes back.

mod access;
mod admin;
mod arrival;
pub mod auth;
pub mod budget;
pub mod cards;
mod carrier;
mod exchange;
pub mod fetch;
mod front;
mod gateway;
mod inspect;
pub mod listen;
mod ownership;
mod reload;
mod respond;
mod serve;
mod snapshot;
mod state;
#[cfg(test)]
mod stored_forms;
pub mod telemetry;
mod turns;
pub mod upstream;
pub mod vault;
mod webhook;

pub use gateway::{Gateway, StartError};
pub use respond::Body;
pub use serve::{Running, ServeError, run, start};
pub use snapshot::Snapshot;
pub use state::open_store;
