use gate_protocol::json::NodeId;
use gate_protocol::translate::{history_length, is_untagged, waits};
use gate_protocol::{Method, Reason, Translation};
use serde_json::{Value, json};

use crate::support::*;

fn message(parts: Value) -> Value {
    json!({ "messageId": "m", "role": "ROLE_USER", "parts": parts })
}

fn old_send(parts: Value) -> Request {
    Request::new(
        OLD,
        Method::Send,
        json!({ "message": { "messageId": "m", "role": "user", "parts": parts } }),
    )
}

fn configured(configuration: Value) -> Request {
    let params = json!({ "message": message(json!([{ "text": "a" }])), "configuration": configuration });
    Request::new(NEW, Method::Send, params)
}

#[test]
fn every_method_names_the_same_things_between_any_two_dialects() {
    let webhook = json!({
        "taskId": "t", "id": "w", "url": "https://hooks.example/a", "token": "k",
        "authentication": { "scheme": "Bearer", "credentials": "c" },
    });
    let send = json!({
        "message": { "messageId": "m", "role": "ROLE_USER", "taskId": "t", "contextId": "c", "parts": [{ "text": "a" }] },
        "configuration": { "returnImmediately": true, "historyLength": 2, "taskPushNotificationConfig": webhook },
    });
    let meaning = |request: &Request| {
        request.read(|call, _| {
            let ids =
                [call.task(), call.webhook_id(), call.context().as_deref()].map(|id| id.map(str::to_owned));
            (ids, call.webhook().cloned(), history_length(call), waits(call))
        })
    };
    for (method, params) in [
        (Method::Send, send.clone()),
        (Method::Stream, send),
        (Method::Get, json!({ "id": "t", "historyLength": 3 })),
        (Method::Cancel, json!({ "id": "t" })),
        (Method::Subscribe, json!({ "id": "t" })),
        (Method::PushCreate, webhook),
        (Method::PushGet, json!({ "taskId": "t", "id": "w" })),
        (Method::PushList, json!({ "taskId": "t" })),
        (Method::PushDelete, json!({ "taskId": "t", "id": "w" })),
        (Method::ExtendedCard, json!({})),
    ] {
        let original = Request::new(NEW, method, params);
        for (from, to) in DIALECTS.into_iter().flat_map(|from| DIALECTS.map(|to| (from, to))) {
            let translated = original.to(from).to(to);
            assert_eq!(meaning(&translated), meaning(&original), "{translated:?} from {from:?}");
            assert!(translated.left_out.is_empty(), "{translated:?} from {from:?}");
        }
    }
}

#[test]
fn each_kind_of_part_takes_the_shape_of_its_flavor() {
    let parts = json!([
        { "text": "a", "metadata": { "kind": "file" } },
        { "data": { "raw": 1 } },
        { "data": [1], "metadata": { "a": 1 } },
        { "raw": "-_8", "mediaType": "image/png", "filename": "a.png" },
        { "url": "https://files.example/a" },
    ]);
    let request = Request::new(NEW, Method::Send, json!({ "message": message(parts) }));
    let marked = json!({ "a": 1, "data_part_compat": true });
    let tagged = json!([
        { "kind": "text", "text": "a", "metadata": { "kind": "file" } },
        { "kind": "data", "data": { "raw": 1 } },
        { "kind": "data", "data": { "value": [1] }, "metadata": marked },
        { "kind": "file", "file": { "bytes": "+/8=", "mimeType": "image/png", "name": "a.png" } },
        { "kind": "file", "file": { "uri": "https://files.example/a" } },
    ]);
    let expected = json!({ "kind": "message", "messageId": "m", "role": "user", "parts": tagged });
    assert_eq!(request.to(OLD).params(), json!({ "message": expected }));
    let proto = json!([
        { "text": "a", "metadata": { "kind": "file" } },
        { "data": { "data": { "raw": 1 } } },
        { "data": { "data": { "value": [1] } }, "metadata": marked },
        { "file": { "fileWithBytes": "+/8=", "mimeType": "image/png", "name": "a.png" } },
        { "file": { "fileWithUri": "https://files.example/a" } },
    ]);
    assert_eq!(request.to(OLD_REST).params()["message"]["content"], proto);
}

#[test]
fn what_the_checks_did_not_read_stays_behind_and_is_named() {
    let part =
        json!({ "kind": "text", "text": "a", "mediaType": "text/html", "filename": "f", "bytes": "AA==" });
    let file = json!({ "kind": "file", "file": { "uri": "https://a.example", "raw": "AA==", "text": "b" } });
    let params = json!({
        "message": { "messageId": "m", "role": "user", "parts": [part, file], "task": { "id": "t" }, "s3cret": 1 },
        "configuration": { "returnImmediately": true },
    });
    let translated = Request::new(OLD, Method::Send, params).to(NEW);
    let parts = json!([{ "text": "a" }, { "url": "https://a.example" }]);
    let expected = json!({ "message": message(parts), "configuration": { "returnImmediately": false } });
    assert_eq!(translated.params(), expected);
    let mut left_out = translated.left_out;
    left_out.sort();
    let named = "configuration.returnImmediately file.raw file.text message.? message.task part.bytes \
                 part.filename part.mediaType";
    assert_eq!(left_out.join(" "), named);
}

#[test]
fn an_unknown_member_cannot_name_another_task_or_a_webhook() {
    let params = json!({ "id": "t", "name": "tasks/other", "parent": "tasks/other" });
    assert_eq!(Request::new(NEW, Method::Cancel, params).to(OLD_GRPC).params(), json!({ "name": "tasks/t" }));
    let params =
        json!({ "taskId": "t", "url": "https://a.example", "config": {}, "pushNotificationConfig": {} });
    let expected = json!({ "taskId": "t", "pushNotificationConfig": { "url": "https://a.example" } });
    assert_eq!(Request::new(NEW, Method::PushCreate, params).to(OLD).params(), expected);
    let nested = Request::new(NEW, Method::Get, json!({ "id": "other/pushNotificationConfigs/a" }));
    assert_eq!(nested.translate(OLD_GRPC, None).unwrap_err().reason, Reason::InvalidParams);
}

#[test]
fn unknown_members_survive_between_bindings_that_share_their_json() {
    let params = json!({ "message": message(json!([{ "text": "a", "weight": 2 }])), "trace": "x" });
    assert_eq!(Request::new(NEW, Method::Send, params.clone()).to(NEW_REST).params(), params);
}

#[test]
fn what_the_other_version_would_read_differently_is_refused_by_name() {
    let send = |message| Request::new(NEW, Method::Send, json!({ "message": message }));
    let marked = json!([{ "data": { "value": "unchecked" }, "metadata": { "data_part_compat": true } }]);
    let referring = json!({ "messageId": "m", "parts": [{ "text": "a" }], "referenceTaskIds": ["t"] });
    for (request, refused, allowed, name) in [
        (send(message(marked)), OLD, NEW_GRPC, "data_part_compat"),
        (send(referring), OLD_REST, OLD, "referenceTaskIds"),
        (send(message(json!([{ "raw": "YUdWc2JHOD0=" }]))), OLD_GRPC, OLD, "base64"),
        (Request::new(NEW, Method::List, json!({})), OLD, NEW_REST, "lists"),
        (Request::new(NEW, Method::Extension, json!({})), NEW_REST, OLD, "extension"),
    ] {
        assert!(request.translate(refused, None).unwrap_err().message().contains(name), "{name}");
        assert!(request.translate(allowed, None).is_ok(), "{name}");
    }
}

#[test]
fn a_file_that_the_python_sdk_encoded_twice_arrives_as_it_was() {
    for (sent, media_type, file) in [
        ("YUdWc2JHOD0=", "text/plain", "aGVsbG8="),
        ("aGVsbG8=", "text/plain", "aGVsbG8="),
        ("Ky84PQ==", "image/png", "+/8="),
        ("+/8=", "image/png", "+/8="),
        ("dGVzdA==", "text/plain", "dGVzdA=="),
    ] {
        let content = json!([{ "file": { "fileWithBytes": sent, "mimeType": media_type } }]);
        let request = Request::new(OLD_GRPC, Method::Send, json!({ "message": { "content": content } }));
        assert_eq!(request.to(NEW).params()["message"]["parts"][0]["raw"], file);
    }
}

#[test]
fn each_flavor_is_told_in_its_own_way_whether_to_wait() {
    assert_eq!(configured(json!({})).to(OLD_REST).params()["configuration"], json!({ "blocking": true }));
    assert_eq!(old_send(json!([])).to(OLD_GRPC).params()["configuration"], json!({ "blocking": true }));
    let at_once = configured(json!({ "returnImmediately": true })).to(OLD).params();
    assert_eq!(at_once["configuration"], json!({ "blocking": false, "acceptedOutputModes": [] }));
    for (dialect, returns) in [(OLD, false), (OLD_GRPC, true)] {
        let request = Request::new(dialect, Method::Send, json!({ "message": {}, "configuration": {} }));
        assert_eq!(request.to(NEW).params()["configuration"], json!({ "returnImmediately": returns }));
    }
}

#[test]
fn a_history_length_of_zero_keeps_its_meaning() {
    let get = |dialect| Request::new(dialect, Method::Get, json!({ "id": "t", "historyLength": 0 }));
    assert_eq!(get(OLD).to(NEW_REST).sent.path, "/tasks/t");
    assert_eq!(get(NEW).to(NEW_REST).sent.path, "/tasks/t?historyLength=0");
    let task = json!({ "id": "t", "status": {}, "history": [{ "messageId": "m" }] });
    for (length, has_history) in [(0, false), (1, true)] {
        Request::new(NEW, Method::Get, json!({ "id": "t", "historyLength": length })).read(|call, format| {
            let mut translation = Translation::new(format, OLD);
            translation.request(call, None).unwrap();
            let json = answer(&translation, &task);
            let written = parse(&translation.reply(&decode(&translation.agent_format(), &json)).unwrap());
            assert_eq!(
                (&written["id"], written["result"].get("history").is_some()),
                (&json!(7), has_history)
            );
        });
    }
}

#[test]
fn a_list_keeps_its_filters_between_bindings() {
    let params = json!({
        "contextId": "c", "status": "TASK_STATE_FAILED", "pageSize": 5, "pageToken": "a b", "historyLength": 0,
        "statusTimestampAfter": "2026-01-01T00:00:00Z", "includeArtifacts": true,
    });
    let request = Request::new(NEW, Method::List, params.clone());
    assert_eq!(request.to(NEW_REST).to(NEW_GRPC).to(NEW).params(), params);
}

#[test]
fn the_agents_tenant_replaces_the_callers() {
    let mut params =
        configured(json!({ "taskPushNotificationConfig": { "url": "u", "tenant": "theirs" } })).params();
    params["tenant"] = "theirs".into();
    let get = json!({ "id": "t", "tenant": "theirs" });
    for request in [Request::new(NEW, Method::Send, params), Request::new(NEW, Method::Get, get)] {
        for dialect in DIALECTS {
            let translated = request.translate(dialect, Some("our own")).unwrap();
            let tenant = translated.read(|call, _| call.tenant().map(str::to_owned));
            assert_eq!(tenant.as_deref(), dialect.shares_json_with(NEW).then_some("our own"));
            assert!(!format!("{:?}", translated.sent).contains("theirs"));
        }
    }
}

#[test]
fn the_edits_of_the_checks_cross_and_untouched_values_keep_their_bytes() {
    let mut request = old_send(json!([]));
    request.sent.body = r#"{"jsonrpc":"2.0","id":"a","method":"message/send","params":{
        "message":{"taskId":"sealed","parts":[{"text":"gone"},{"data":{"n": 1.50,"s":"\u0041"}}]},
        "configuration":{"pushNotificationConfig":{"url":"https://caller.example","token":"k"}}}}"#
        .into();
    let body = request.read(|call, format| {
        call.set_task("t");
        call.redirect_webhook("https://relay.example".into());
        let (doc, message) = call.message().unwrap();
        message.parts.remove_if(doc, |_, part| matches!(part.content, gate_protocol::Content::Text(_)));
        message.parts.push_text(doc, message.node, "added");
        assert!(doc.to_json(NodeId::ROOT).contains("added"));
        Translation::new(format, NEW).request(call, None).unwrap().body
    });
    let expected = concat!(
        r#"{"jsonrpc":"2.0","id":"a","method":"SendMessage","params":{"#,
        r#""message":{"taskId":"t","parts":[{"data":{"n": 1.50,"s":"\u0041"}},{"text":"added"}]},"#,
        r#""configuration":{"taskPushNotificationConfig":{"url":"https://relay.example"},"returnImmediately":false}}}"#
    );
    assert_eq!(body, expected);
}

#[test]
fn a_send_is_untagged_only_without_any_kind() {
    assert!(old_send(json!([{ "text": "a" }])).read(|call, _| is_untagged(call)));
    assert!(
        !old_send(json!([{ "text": "a" }, { "kind": "text", "text": "b" }]))
            .read(|call, _| is_untagged(call))
    );
    assert!(!configured(json!({})).read(|call, _| is_untagged(call)));
}

#[test]
fn the_agent_never_gets_a_null_id() {
    let mut request = Request::new(OLD, Method::Get, json!({}));
    request.sent.body = r#"{"jsonrpc":"2.0","id":null,"method":"tasks/get","params":{"id":"t"}}"#.into();
    assert_eq!(parse(&request.to(NEW).sent.body)["id"], 1);
}
