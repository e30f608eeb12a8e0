//! Every check on a request and on a reply.

pub(crate) mod agent_client;
pub(crate) mod ids;
pub(crate) mod inspect;
