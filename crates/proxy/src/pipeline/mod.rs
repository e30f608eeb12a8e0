//! Every check on a request and on a reply. Only code in here sends a call to an agent, makes a
//! response's body, or writes to the outbox.
//!
//! [`request`] takes a call through its stages, [`forward`] sends it, [`reply`] checks all that the
//! agent says, and [`response`] writes the result in the caller's binding. Each pipeline ends in
//! `translator`, so no check knows whether the caller and the agent speak alike.
//!
//! The compiler holds a handler to that order. This is a whole call:
//!
//! ```no_run
//! # use gate_proxy::pipeline::{forward::*, reply::*, request::*};
//! # async fn call(call: Parsed<'_>, rates: &mut RateCheck, mut lease: gate_proxy::net::budget::Lease,
//! #     record: &mut gate_proxy::telemetry::Record) -> Result<Answered, ReplyError> {
//! let call = call.clean(record)?.authorize(record).await?.open_ids()?;
//! let call = call.admit(rates, &mut lease, record).await?.guard(&mut lease, record).await?;
//! let call = call.validate(&mut lease, record).await?;
//! forward(call.encode(record).await?, lease, record).await
//! # }
//! ```
//!
#![doc = include_str!("compile_fail.md")]

mod agent_client;
pub mod forward;
mod ids;
mod reauthorize;
pub mod reply;
pub mod request;
pub mod response;
mod translator;
mod webhook_change;
