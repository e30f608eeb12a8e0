//! gRPC, as a transcoding at each edge: messages become ProtoJSON, are checked as any other call is, and are
//! encoded afresh. So nothing that the checks did not see, such as an unknown field, reaches the other side.

mod frames;
mod from_json;
mod schema;
mod status;
#[cfg(test)]
mod tests;
mod timeout;
mod to_json;
mod wire;

pub use frames::{Frames, write_frame};
pub use status::Status;
pub use timeout::{format_timeout, parse_timeout};

use self::schema::Rpc;
use self::wire::WireError;
use crate::json::JsonLimits;
use crate::{Method, Reason, Refusal, Version};

/// The version and method that an HTTP/2 path names.
pub fn route(request_path: &str) -> Option<(Version, Method)> {
    let version = if request_path.starts_with("/lf.") { Version::V1_0 } else { Version::V0_3 };
    let method = Method::STANDARD.into_iter().find(|&method| path(version, method) == Some(request_path))?;
    Some((version, method))
}

/// The HTTP/2 path of a method, if that version has it in gRPC.
pub fn path(version: Version, method: Method) -> Option<&'static str> {
    schema::rpc(version, method).map(|rpc| rpc.path)
}

/// A request message as ProtoJSON.
///
/// A singular field that occurs twice is refused, as are two members of a `oneof`. A map key that occurs twice
/// is written twice, for the JSON parser to refuse.
pub fn request_to_json(
    version: Version,
    method: Method,
    message: &[u8],
    limits: JsonLimits,
) -> Result<Vec<u8>, Refusal> {
    to_json::transcode(rpc(version, method)?.request, message, limits).map_err(bad_request)
}

/// Appends the request message for this ProtoJSON to `out`, unframed. Unknown members are left out.
pub fn request_from_json(
    version: Version,
    method: Method,
    json: &str,
    out: &mut Vec<u8>,
) -> Result<(), Refusal> {
    from_json::transcode(rpc(version, method)?.request, json, out).map_err(bad_request)
}

/// A reply message, or one event of a stream, as ProtoJSON. It is read as strictly as a request.
pub fn reply_to_json(
    version: Version,
    method: Method,
    message: &[u8],
    limits: JsonLimits,
) -> Result<Vec<u8>, Refusal> {
    to_json::transcode(rpc(version, method)?.reply, message, limits).map_err(bad_reply)
}

/// Appends the reply message for this ProtoJSON to `out`, unframed. Unknown members are left out.
pub fn reply_from_json(
    version: Version,
    method: Method,
    json: &str,
    out: &mut Vec<u8>,
) -> Result<(), Refusal> {
    from_json::transcode(rpc(version, method)?.reply, json, out).map_err(bad_reply)
}

fn rpc(version: Version, method: Method) -> Result<Rpc, Refusal> {
    schema::rpc(version, method).ok_or_else(|| Reason::UnknownMethod.because("gRPC has no such method"))
}

fn bad_request(error: WireError) -> Refusal {
    let reason = match error {
        WireError::TooManyValues | WireError::TooManyEscapes => Reason::TooLarge,
        WireError::Malformed | WireError::NotUtf8 | WireError::Ambiguous | WireError::TooDeep => {
            Reason::InvalidRequest
        }
        WireError::NotFinite | WireError::BadTimestamp | WireError::Unfit => Reason::InvalidParams,
    };
    reason.because(error.to_string())
}

fn bad_reply(error: WireError) -> Refusal {
    Reason::InvalidReply.because(error.to_string())
}
