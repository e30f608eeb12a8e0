//! A message of plain text, as each version and binding spells it.

use gate_protocol::card::Extension;
use gate_protocol::{Binding, Dialect, Method, Version};
use serde_json::{Value, json};

/// The parameters of a send that waits for its answer. In 0.1, `id` also names the task.
pub(crate) fn parameters(dialect: Dialect, id: &str, text: &str) -> Value {
    match (dialect.version, dialect.binding) {
        (Version::V1_0, _) => {
            json!({ "message": { "messageId": id, "role": "ROLE_USER", "parts": [{ "text": text }] } })
        }
        (Version::V0_3, Binding::JsonRpc) => json!({
            "message": { "kind": "message", "messageId": id, "role": "user", "parts": [{ "kind": "text", "text": text }] },
            "configuration": { "blocking": true },
        }),
        (Version::V0_3, Binding::Rest | Binding::Grpc) => json!({
            "message": { "messageId": id, "role": "ROLE_USER", "content": [{ "text": text }] },
            "configuration": { "blocking": true },
        }),
        (Version::V0_1, _) => {
            json!({ "id": id, "message": { "role": "user", "parts": [{ "type": "text", "text": text }] } })
        }
    }
}

/// A JSON-RPC request.
pub(crate) fn json_rpc(version: Version, method: Method, parameters: &Value) -> Value {
    json!({ "jsonrpc": "2.0", "id": 1, "method": method.rpc_name(version), "params": parameters })
}

/// The headers that name `version` and activate those of `extensions` that the agent requires.
pub(crate) fn headers(version: Version, extensions: &[Extension]) -> Vec<(&'static str, String)> {
    let required: Vec<_> = extensions.iter().filter(|it| it.required).map(|it| it.uri.as_str()).collect();
    let (mut headers, activate) = match version {
        Version::V1_0 => (vec![("A2A-Version", version.as_str().to_owned())], "A2A-Extensions"),
        Version::V0_3 | Version::V0_1 => (Vec::new(), "X-A2A-Extensions"),
    };
    headers.extend((!required.is_empty()).then(|| (activate, required.join(","))));
    headers
}
