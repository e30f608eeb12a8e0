use gate_protocol::{A2aError, Answer, Dialect, JsonLimits, Method, grpc, write_grpc_status};
use http::{HeaderMap, StatusCode};
use serde_json::{Value, json};

use crate::support::*;

fn of_json_rpc(error: Value) -> A2aError {
    let json = json!({ "jsonrpc": "2.0", "id": 1, "error": error }).to_string();
    let format = translation(Method::Get, OLD, NEW).agent_format();
    let Ok(Answer::Error(error)) = Answer::parse(&format, json.as_bytes(), JsonLimits::default()) else {
        panic!()
    };
    error
}

fn of_rest(status: u16) -> A2aError {
    A2aError::from_rest(StatusCode::from_u16(status).ok(), br#"{"message":"No"}"#).unwrap()
}

fn of_grpc(code: u8, message: &str) -> A2aError {
    let mut trailers = HeaderMap::new();
    grpc::Status { code, message: message.into(), details: Value::Null }.write(&mut trailers);
    A2aError::from_grpc(&trailers).unwrap().unwrap()
}

/// The error's JSON-RPC code, HTTP status, gRPC code and `ErrorInfo` reason, as callers of 1.0 get them.
fn seen(method: Method, agent: Dialect, error: &A2aError) -> (i64, u16, u8, String) {
    let [rpc, rest, grpc] = [NEW, NEW_REST, NEW_GRPC].map(|caller| {
        let (mut translation, mut error) = (translation(method, agent, caller), error.clone());
        translation.error(&mut error);
        (translation.caller().error(&error), error)
    });
    let mut trailers = HeaderMap::new();
    write_grpc_status(Some(&grpc.1), &mut trailers);
    let (status, error) = (grpc::Status::read(&trailers).unwrap(), &parse(&rpc.0.body)["error"]);
    let reason = &status.details[0]["reason"];
    assert_eq!(
        [&error["data"][0]["reason"], &parse(&rest.0.body)["error"]["details"][0]["reason"]],
        [reason; 2]
    );
    (
        error["code"].as_i64().unwrap(),
        rest.0.status.as_u16(),
        status.code,
        reason.as_str().unwrap_or("").into(),
    )
}

#[test]
fn a_json_rpc_code_gives_the_status_and_details_of_the_other_bindings() {
    for (code, http, grpc, reason) in [
        (-32001, 404, 5, "TASK_NOT_FOUND"),
        (-32002, 400, 9, "TASK_NOT_CANCELABLE"),
        (-32005, 400, 3, "CONTENT_TYPE_NOT_SUPPORTED"),
        (-32006, 500, 13, "INVALID_AGENT_RESPONSE"),
        (-32601, 404, 12, ""),
        (-32602, 400, 3, ""),
        (-32603, 500, 13, ""),
        (42, 500, 13, ""),
    ] {
        let error = of_json_rpc(json!({ "code": code, "message": "No" }));
        assert_eq!(seen(Method::Get, OLD, &error), (code, http, grpc, reason.into()));
    }
}

#[test]
fn an_error_without_a_code_is_known_by_its_status_or_text() {
    for (method, agent, error, expected) in [
        (Method::Cancel, OLD_REST, of_rest(409), (-32002, 400, 9)),
        (Method::PushCreate, OLD_REST, of_rest(501), (-32003, 400, 9)),
        (Method::Send, OLD_REST, of_rest(501), (-32004, 400, 9)),
        (Method::Send, OLD_REST, of_rest(415), (-32005, 400, 3)),
        (Method::Send, NEW_REST, of_rest(429), (-31429, 429, 8)),
        (Method::Cancel, OLD_GRPC, of_grpc(12, "TaskNotCancelableError: done"), (-32002, 400, 9)),
        (Method::Get, OLD_GRPC, of_grpc(5, "Task not found"), (-32001, 404, 5)),
        (Method::Get, NEW_GRPC, of_grpc(10, "No"), (-32603, 500, 10)),
        (Method::Get, NEW_GRPC, of_grpc(7, "No"), (-31403, 403, 7)),
    ] {
        let (code, http, grpc, _) = seen(method, agent, &error);
        assert_eq!((code, http, grpc), expected);
    }
}

#[test]
fn free_form_data_becomes_a_typed_detail() {
    let given = of_json_rpc(json!({ "code": -32602, "message": "No", "data": { "field": "city" } }));
    let (mut rest, mut error) = (translation(Method::Send, OLD, NEW_REST), given.clone());
    rest.error(&mut error);
    let detail =
        json!({ "@type": "type.googleapis.com/google.protobuf.Value", "value": { "field": "city" } });
    assert_eq!(parse(&rest.caller().error(&error).body)["error"]["details"], json!([detail]));
    let mut grpc = translation(Method::Send, OLD, NEW_GRPC);
    grpc.error(&mut given.clone());
    assert_eq!(grpc.take_left_out(), ["error.details"]);
}
