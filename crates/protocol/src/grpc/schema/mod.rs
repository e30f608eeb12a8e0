//! The protocol's protobuf messages, as tables that drive transcoding.
//!
//! Tests compare them, field by field, with the descriptors of the official Python SDKs.

mod common;
mod field;
mod v0_3;
mod v1_0;

use self::field::Kind::{Message, Text};
pub(super) use self::field::{Field, Fields, Kind, Rule, Seen};
use self::field::{list, map, one};
use crate::{Method, Version};

/// One method of a service.
pub(super) struct Rpc {
    pub(super) path: &'static str,
    pub(super) request: Fields,
    pub(super) reply: Fields,
}

pub(super) fn rpc(version: Version, method: Method) -> Option<Rpc> {
    let (path, request, reply) = match version {
        Version::V1_0 => v1_0::rpc(method),
        Version::V0_3 => v0_3::rpc(method),
        Version::V0_1 => None,
    }?;
    Some(Rpc { path, request, reply })
}

/// `google.rpc.ErrorInfo`.
pub(super) const ERROR_INFO: Fields =
    &[one(1, "reason", Text), one(2, "domain", Text), map(3, "metadata", Text)];

/// `google.rpc.BadRequest`.
pub(super) const BAD_REQUEST: Fields = &[list(1, "fieldViolations", Message(FIELD_VIOLATION))];

const FIELD_VIOLATION: Fields = &[one(1, "field", Text), one(2, "description", Text), one(3, "reason", Text)];
