//! An agent's error in another binding. Each binding brings one of three codes, and the caller's needs its own.

use http::StatusCode;
use serde_json::{Value, json};

use super::writer::LeftOut;
use crate::{A2aError, Binding, Method, ReplyFormat, Version, grpc};

/// The JSON-RPC code, HTTP status and gRPC code of one error.
type Codes = (i64, u16, u8);

/// The errors of A2A 1.0.1 and JSON-RPC, each with the class that the Python SDK names in 0.3 gRPC.
const PROTOCOL_ERRORS: [(Codes, &str); 13] = [
    ((-32001, 404, 5), "TaskNotFoundError"),
    ((-32002, 400, 9), "TaskNotCancelableError"),
    ((-32003, 400, 9), "PushNotificationNotSupportedError"),
    ((-32004, 400, 9), "UnsupportedOperationError"),
    ((-32005, 400, 3), "ContentTypeNotSupportedError"),
    ((-32006, 500, 13), "InvalidAgentResponseError"),
    ((-32007, 400, 9), "AuthenticatedExtendedCardNotConfiguredError"),
    ((-32008, 400, 9), "ExtensionSupportRequiredError"),
    ((-32009, 400, 9), "VersionNotSupportedError"),
    ((-32600, 400, 3), "InvalidRequestError"),
    ((-32601, 404, 12), "MethodNotFoundError"),
    ((-32602, 400, 3), "InvalidParamsError"),
    ((-32700, 400, 3), "JSONParseError"),
];

/// Failures that A2A gives no JSON-RPC code. They get those of the gateway's own refusals.
const TRANSPORT_ERRORS: [Codes; 4] =
    [(-31403, 403, 7), (-31429, 429, 8), (-31503, 503, 14), (-31504, 504, 4)];

pub(super) fn translate(error: &mut A2aError, from: Binding, caller: &ReplyFormat, left_out: &mut LeftOut) {
    if from != Binding::JsonRpc && !has_error_info(error) {
        error.code = guess_code(error, from, caller.method).unwrap_or(error.code);
    }
    let mut known = PROTOCOL_ERRORS.iter().map(|row| row.0).chain(TRANSPORT_ERRORS);
    if let Some((_, http, grpc)) = known.find(|codes| codes.0 == error.code) {
        (error.http, error.grpc) = (StatusCode::from_u16(http).unwrap_or(error.http), grpc);
    }
    // In 0.3 JSON-RPC, `data` may be anything.
    if (caller.dialect.version, caller.dialect.binding) != (Version::V0_3, Binding::JsonRpc) {
        type_details(error, caller.dialect.binding, left_out);
    }
}

/// Without an `ErrorInfo`, only the text or the status tells one error from another.
fn guess_code(error: &A2aError, from: Binding, method: Option<Method>) -> Option<i64> {
    let class = error.message.split_once(':').map(|(class, _)| class);
    if let Some((codes, _)) = PROTOCOL_ERRORS.iter().find(|row| Some(row.1) == class) {
        return Some(codes.0);
    }
    let is_push = method.and_then(Method::operation) == Some(crate::Operation::Push);
    let http = (from == Binding::Rest).then_some(error.http.as_u16());
    match (error.code, http) {
        (-32004, Some(409)) if method == Some(Method::Cancel) => Some(-32002),
        (-32004, Some(501)) if is_push => Some(-32003),
        (-32602, Some(415)) => Some(-32005),
        (-32603, Some(502)) => Some(-32006),
        (-32603, _) => {
            let row = TRANSPORT_ERRORS.into_iter().find(|row| Some(row.1) == http || row.2 == error.grpc);
            row.map(|row| row.0)
        }
        _ => None,
    }
}

/// The detail that names this error in A2A 1.0, if it is one of A2A's own.
fn error_info(error: &A2aError) -> Option<Value> {
    let mut bare = error.clone();
    bare.withhold_text();
    bare.details?.get(0).cloned()
}

fn has_error_info(error: &A2aError) -> bool {
    let mut details = error.details.as_ref().and_then(Value::as_array).into_iter().flatten();
    error_info(error).is_some_and(|info| details.any(|detail| detail.get("reason") == info.get("reason")))
}

/// Makes the details a list of typed objects, among them the `ErrorInfo` by which clients know the error.
fn type_details(error: &mut A2aError, to: Binding, left_out: &mut LeftOut) {
    let mut details = Vec::from_iter(error_info(error).filter(|_| !has_error_info(error)));
    match error.details.take() {
        Some(Value::Array(own)) if own.iter().all(|detail| detail.get("@type").is_some()) => {
            details.extend(own)
        }
        Some(data) => {
            details.push(json!({ "@type": "type.googleapis.com/google.protobuf.Value", "value": data }))
        }
        None => {}
    }
    if to == Binding::Grpc && !details.iter().all(grpc::Status::can_carry) {
        left_out.note("error", "details");
    }
    error.details = (!details.is_empty()).then_some(details.into());
}
