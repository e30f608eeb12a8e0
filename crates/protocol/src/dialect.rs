//! Versions and bindings, and the four JSON shapes that they come down to.

use serde::{Deserialize, Serialize};

/// A version of A2A. 0.2 has 0.3's methods and shapes, so it counts as 0.3.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Version {
    /// `tasks/send`, with ids that the client chooses.
    V0_1,
    /// `message/send`.
    V0_3,
    /// `SendMessage`.
    V1_0,
}

impl Version {
    /// Reads `Major.Minor`, with or without a patch number.
    pub fn parse(text: &str) -> Option<Self> {
        let mut numbers = text.trim().split('.');
        match (numbers.next()?, numbers.next()?) {
            ("1", "0") => Some(Self::V1_0),
            ("0", "2" | "3") => Some(Self::V0_3),
            ("0", "1") => Some(Self::V0_1),
            _ => None,
        }
    }

    /// `Major.Minor`, as the `A2A-Version` header has it.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::V0_1 => "0.1",
            Self::V0_3 => "0.3",
            Self::V1_0 => "1.0",
        }
    }
}

/// How calls travel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Binding {
    /// JSON-RPC 2.0 over HTTP POST.
    JsonRpc,
    /// HTTP+JSON. In 0.1, the plain paths such as `POST /tasks/send`.
    Rest,
    /// gRPC.
    Grpc,
}

impl Binding {
    /// The name that cards use.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::JsonRpc => "JSONRPC",
            Self::Rest => "HTTP+JSON",
            Self::Grpc => "GRPC",
        }
    }
}

/// One version over one binding.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Dialect {
    /// The version.
    pub version: Version,
    /// The binding.
    pub binding: Binding,
}

impl Dialect {
    /// `version` over `binding`.
    pub const fn new(version: Version, binding: Binding) -> Self {
        Self { version, binding }
    }

    /// Whether a task in this dialect is the same JSON as in `other`.
    pub fn shares_json_with(self, other: Self) -> bool {
        self.flavor() == other.flavor()
    }

    pub(crate) fn flavor(self) -> JsonFlavor {
        match (self.version, self.binding) {
            (Version::V1_0, _) => JsonFlavor::V1,
            (Version::V0_3, Binding::JsonRpc) => JsonFlavor::V03JsonRpc,
            (Version::V0_3, Binding::Rest | Binding::Grpc) => JsonFlavor::V03Proto,
            (Version::V0_1, _) => JsonFlavor::V01,
        }
    }
}

/// How a dialect spells its objects in JSON.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum JsonFlavor {
    /// ProtoJSON of 1.0, in every binding.
    V1,
    /// 0.3 JSON-RPC, tagged by `kind`.
    V03JsonRpc,
    /// ProtoJSON of 0.3, in REST and gRPC.
    V03Proto,
    /// 0.1, tagged by `type`.
    V01,
}

impl JsonFlavor {
    pub(crate) fn is_proto(self) -> bool {
        matches!(self, Self::V1 | Self::V03Proto)
    }
}
