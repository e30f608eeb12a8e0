//! The checks on a caller's request. `stages` has them in order.

mod admission;
mod authorize;
mod cards;
mod guard;
mod scan;
mod stages;

pub use admission::RateCheck;
pub(crate) use authorize::{may_know, no_such_agent};
pub(crate) use cards::{card, discovery};
pub use stages::{Admitted, Authorized, Cleaned, Guarded, Opened, Outbound, Parsed, Validated};
pub(super) use stages::{Job, OutboundCall};
