//! The ways in which replies reach a caller.

use gate_policy::Permit;
use gate_protocol::Reply;

use super::stream_state::StreamState;

/// How the replies to one call reach the caller.
pub(in crate::pipeline) enum ReplyPath {
    /// As its one answer. An extended card shows only what the permit allows.
    Answer(Permit),
    /// As one task of a list.
    Listed { with_artifacts: bool, with_history: bool },
    /// As events, of a stream or to a webhook.
    Events(StreamState),
}

impl ReplyPath {
    /// What is remembered between events, if there are events.
    pub(super) fn state(&mut self) -> Option<&mut StreamState> {
        match self {
            Self::Events(state) => Some(state),
            Self::Answer(_) | Self::Listed { .. } => None,
        }
    }

    /// Leaves out what a list did not ask for.
    pub(super) fn hide_unwanted(&self, reply: &mut Reply<'_>) {
        if let Self::Listed { with_artifacts: false, .. } = self {
            reply.hide_artifacts();
        }
        if let Self::Listed { with_history: false, .. } = self {
            reply.hide_history();
        }
    }
}
