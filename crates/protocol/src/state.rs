//! The states of a task.

use std::borrow::Cow;

use crate::dialect::JsonFlavor;
use crate::words::is_variant;

/// A task's state. The discriminants are the protobuf numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum TaskState {
    /// The agent does not say.
    Unknown = 0,
    /// Accepted, not started.
    Submitted = 1,
    /// Under way.
    Working = 2,
    /// Finished with a result.
    Completed = 3,
    /// Finished with an error.
    Failed = 4,
    /// Stopped on request.
    Canceled = 5,
    /// Waiting for the caller's answer.
    InputRequired = 6,
    /// Declined by the agent.
    Rejected = 7,
    /// Waiting for a credential.
    AuthRequired = 8,
}

/// The three classes of state that checks tell apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    /// More output may follow.
    Running,
    /// Paused for the caller.
    Interrupted,
    /// Over.
    Ended,
}

/// Each state with its ProtoJSON name (after `TASK_STATE_`) and its older JSON-RPC name.
const NAMES: [(TaskState, &str, &str); 9] = [
    (TaskState::Working, "WORKING", "working"),
    (TaskState::Completed, "COMPLETED", "completed"),
    (TaskState::Submitted, "SUBMITTED", "submitted"),
    (TaskState::Failed, "FAILED", "failed"),
    (TaskState::Canceled, "CANCELED", "canceled"),
    (TaskState::InputRequired, "INPUT_REQUIRED", "input-required"),
    (TaskState::Rejected, "REJECTED", "rejected"),
    (TaskState::AuthRequired, "AUTH_REQUIRED", "auth-required"),
    (TaskState::Unknown, "UNSPECIFIED", "unknown"),
];

impl TaskState {
    /// The state with this protobuf number.
    pub fn from_number(number: u8) -> Option<Self> {
        NAMES.iter().map(|row| row.0).find(|state| *state as u8 == number)
    }

    pub(crate) fn parse(text: &str, flavor: JsonFlavor) -> Option<Self> {
        if !flavor.is_proto() {
            return NAMES.iter().find(|row| row.2 == text).map(|row| row.0);
        }
        match text.strip_prefix("TASK_STATE_") {
            // The 0.3 proto spells it with two Ls.
            Some("CANCELLED") => Some(Self::Canceled),
            Some(name) => NAMES.iter().find(|row| row.1 == name).map(|row| row.0),
            None => Self::from_number(text.parse().ok()?),
        }
    }

    /// Reads a name in any version's spelling, or a mixture of them.
    pub(crate) fn parse_loosely(text: &str) -> Option<Self> {
        let names = NAMES.iter().flat_map(|(state, proto, older)| [(*state, *proto), (*state, *older)]);
        let mut names = names.chain([(Self::Canceled, "cancelled")]);
        names.find(|(_, name)| is_variant(text, "task state", name)).map(|(state, _)| state)
    }

    /// The state's name in `flavor`.
    pub(crate) fn spelling(self, flavor: JsonFlavor) -> Cow<'static, str> {
        let (proto, older) = NAMES.iter().find(|row| row.0 == self).map_or(("", ""), |row| (row.1, row.2));
        match flavor {
            JsonFlavor::V03Proto if self == Self::Canceled => "TASK_STATE_CANCELLED".into(),
            JsonFlavor::V1 | JsonFlavor::V03Proto => format!("TASK_STATE_{proto}").into(),
            JsonFlavor::V03JsonRpc | JsonFlavor::V01 => older.into(),
        }
    }

    /// The class of this state.
    pub fn phase(self) -> Phase {
        match self {
            Self::Unknown | Self::Submitted | Self::Working => Phase::Running,
            Self::InputRequired | Self::AuthRequired => Phase::Interrupted,
            Self::Completed | Self::Failed | Self::Canceled | Self::Rejected => Phase::Ended,
        }
    }
}
