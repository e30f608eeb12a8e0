//! Only an agent's own TaskNotFound says that a task is gone.

#![cfg(test)]

use gate_protocol::A2aError;
use http::{HeaderMap, StatusCode};
use serde_json::{Value, json};

fn of_404(body: &Value) -> Option<A2aError> {
    A2aError::from_rest(Some(StatusCode::NOT_FOUND), body.to_string().as_bytes()).ok()
}

fn with_reason(reason: &str) -> Value {
    let details = [json!({ "reason": reason, "domain": "a2a-protocol.org" })];
    json!({ "error": { "code": 404, "status": "NOT_FOUND", "message": "Gone", "details": details } })
}

#[test]
fn each_sdks_404_for_a_missing_task_is_recognised() {
    for body in [
        with_reason("TASK_NOT_FOUND"),
        json!({ "message": "Task not found" }),
        json!({ "code": -32001, "message": "Gone" }),
        json!({ "error": "io.a2a.spec.TaskNotFoundError", "message": "Task not found" }),
    ] {
        assert!(of_404(&body).unwrap().is_task_not_found(), "{body}");
    }
}

#[test]
fn an_agents_other_404s_are_errors_of_their_own() {
    assert_eq!(of_404(&with_reason("METHOD_NOT_FOUND")).unwrap().code, -32601);
    let no_card = json!({ "message": "Authenticated Extended Card is not configured" });
    assert_eq!(of_404(&no_card).unwrap().code, -32007);
}

#[test]
fn a_proxys_404_is_no_error_of_the_protocol() {
    for body in [
        json!({ "message": "no Route matched with those values" }),
        json!({ "detail": "Not Found" }),
        json!({ "message": "Route GET:/tasks/task not found", "error": "Not Found", "statusCode": 404 }),
        json!({ "error": { "code": 404, "status": "NOT_FOUND", "message": "Requested entity was not found." } }),
    ] {
        assert!(of_404(&body).is_none(), "{body}");
    }
}

#[test]
fn grpcs_not_found_must_be_about_a_task() {
    for (message, is_gone) in [
        ("TaskNotFoundError: Task not found", true),
        ("failed to get task: task not found", true),
        ("MethodNotFoundError: Method not found", false),
        ("Not Found", false),
    ] {
        let mut trailers = HeaderMap::new();
        trailers.insert("grpc-status", 5.into());
        trailers.insert("grpc-message", message.parse().unwrap());
        assert_eq!(
            A2aError::from_grpc(&trailers).unwrap().unwrap().is_task_not_found(),
            is_gone,
            "{message}"
        );
    }
}
