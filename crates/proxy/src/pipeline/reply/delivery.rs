//! The ways in which replies reach a caller.

use gate_policy::Permit;

use super::stream_state::StreamState;

/// How the replies to one call reach the caller.
pub(in crate::pipeline) enum Delivery {
    /// As its one answer. An extended card shows only what the permit allows.
    Answer(Permit),
    /// As one task of a list.
    Listed { with_artifacts: bool, with_history: bool },
    /// As events, of a stream or to a webhook.
    Events(StreamState),
}
