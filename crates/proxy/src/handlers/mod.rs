//! Answers each kind of HTTP request.

pub(crate) mod exchange;
pub(crate) mod respond;
pub(crate) mod router;
