//! Listeners, the HTTP client and the memory budget. Nothing here knows A2A.

pub mod budget;
pub(crate) mod coalesce;
pub mod fetch;
pub mod listen;
pub(crate) mod offload;
