//! The package `a2a.v1`, of A2A 0.3.0.
//!
//! It has three fields more, which the Python SDK sends: a part's `metadata`, a file's `name` and a card's
//! `iconUrl`. The fields `request`, `msg` and `update` are all called `message` in JSON.

use super::common::*;
use super::field::Kind::{Bool, Bytes, Enum, Int, Message, Struct, Text, Timestamp};
use super::field::{Fields, choice, list, map, one};
use crate::Method;

/// The path, request and reply of a method.
pub(super) fn rpc(method: Method) -> Option<(&'static str, Fields, Fields)> {
    Some(match method {
        Method::Send => ("/a2a.v1.A2AService/SendMessage", SEND_MESSAGE_REQUEST, SEND_MESSAGE_RESPONSE),
        Method::Stream => ("/a2a.v1.A2AService/SendStreamingMessage", SEND_MESSAGE_REQUEST, STREAM_RESPONSE),
        Method::Get => ("/a2a.v1.A2AService/GetTask", GET_TASK_REQUEST, TASK),
        Method::Cancel => ("/a2a.v1.A2AService/CancelTask", NAME_REQUEST, TASK),
        Method::Subscribe => ("/a2a.v1.A2AService/TaskSubscription", NAME_REQUEST, STREAM_RESPONSE),
        Method::PushCreate => {
            ("/a2a.v1.A2AService/CreateTaskPushNotificationConfig", CREATE_TASK_WEBHOOK_REQUEST, TASK_WEBHOOK)
        }
        Method::PushGet => ("/a2a.v1.A2AService/GetTaskPushNotificationConfig", NAME_REQUEST, TASK_WEBHOOK),
        Method::PushList => (
            "/a2a.v1.A2AService/ListTaskPushNotificationConfig",
            LIST_TASK_WEBHOOK_REQUEST,
            LIST_TASK_WEBHOOK_RESPONSE,
        ),
        Method::ExtendedCard => ("/a2a.v1.A2AService/GetAgentCard", &[], AGENT_CARD),
        Method::PushDelete => ("/a2a.v1.A2AService/DeleteTaskPushNotificationConfig", NAME_REQUEST, &[]),
        Method::List | Method::Extension => return None,
    })
}

common_messages!();

const SEND_MESSAGE_REQUEST: Fields = &[
    one(1, "message", Message(MESSAGE)),
    one(2, "configuration", Message(SEND_MESSAGE_CONFIGURATION)),
    one(3, "metadata", Struct),
];

const MESSAGE: Fields = &[
    one(1, "messageId", Text),
    one(2, "contextId", Text),
    one(3, "taskId", Text),
    one(4, "role", Enum(ROLES)),
    list(5, "content", Message(PART)),
    one(6, "metadata", Struct),
    list(7, "extensions", Text),
];

const PART: Fields = &[
    choice(1, "text", Text),
    choice(2, "file", Message(FILE_PART)),
    choice(3, "data", Message(DATA_PART)),
    one(4, "metadata", Struct),
];

const FILE_PART: Fields = &[
    choice(1, "fileWithUri", Text),
    choice(2, "fileWithBytes", Bytes),
    one(3, "mimeType", Text),
    one(4, "name", Text),
];

const DATA_PART: Fields = &[one(1, "data", Struct)];

const SEND_MESSAGE_CONFIGURATION: Fields = &[
    list(1, "acceptedOutputModes", Text),
    one(2, "pushNotification", Message(WEBHOOK)),
    one(3, "historyLength", Int),
    one(4, "blocking", Bool),
];

const WEBHOOK: Fields = &[
    one(1, "id", Text),
    one(2, "url", Text),
    one(3, "token", Text),
    one(4, "authentication", Message(AUTHENTICATION_INFO)),
];

const AUTHENTICATION_INFO: Fields = &[list(1, "schemes", Text), one(2, "credentials", Text)];

const ARTIFACT: Fields = &[
    one(1, "artifactId", Text),
    one(3, "name", Text),
    one(4, "description", Text),
    list(5, "parts", Message(PART)),
    one(6, "metadata", Struct),
    list(7, "extensions", Text),
];

const TASK_STATUS_UPDATE_EVENT: Fields = &[
    one(1, "taskId", Text),
    one(2, "contextId", Text),
    one(3, "status", Message(TASK_STATUS)),
    one(4, "final", Bool),
    one(5, "metadata", Struct),
];

const GET_TASK_REQUEST: Fields = &[one(1, "name", Text), one(2, "historyLength", Int)];

/// A request that only names a task or a webhook.
const NAME_REQUEST: Fields = &[one(1, "name", Text)];

const CREATE_TASK_WEBHOOK_REQUEST: Fields =
    &[one(1, "parent", Text), one(2, "configId", Text), one(3, "config", Message(TASK_WEBHOOK))];

const TASK_WEBHOOK: Fields = &[one(1, "name", Text), one(2, "pushNotificationConfig", Message(WEBHOOK))];

const LIST_TASK_WEBHOOK_REQUEST: Fields =
    &[one(1, "parent", Text), one(2, "pageSize", Int), one(3, "pageToken", Text)];

const LIST_TASK_WEBHOOK_RESPONSE: Fields =
    &[list(1, "configs", Message(TASK_WEBHOOK)), one(2, "nextPageToken", Text)];

const AGENT_CARD: Fields = &[
    one(1, "name", Text),
    one(2, "description", Text),
    one(3, "url", Text),
    one(4, "provider", Message(AGENT_PROVIDER)),
    one(5, "version", Text),
    one(6, "documentationUrl", Text),
    one(7, "capabilities", Message(AGENT_CAPABILITIES)),
    map(8, "securitySchemes", Message(SCHEME)),
    list(9, "security", Message(SECURITY_REQUIREMENT)),
    list(10, "defaultInputModes", Text),
    list(11, "defaultOutputModes", Text),
    list(12, "skills", Message(AGENT_SKILL)),
    one(13, "supportsAuthenticatedExtendedCard", Bool),
    one(14, "preferredTransport", Text),
    list(15, "additionalInterfaces", Message(AGENT_INTERFACE)),
    one(16, "protocolVersion", Text),
    list(17, "signatures", Message(AGENT_CARD_SIGNATURE)),
    one(18, "iconUrl", Text),
];

const AGENT_INTERFACE: Fields = &[one(1, "url", Text), one(2, "transport", Text)];

const AGENT_CAPABILITIES: Fields = &[
    one(1, "streaming", Bool),
    one(2, "pushNotifications", Bool),
    list(3, "extensions", Message(AGENT_EXTENSION)),
];

const FLOWS: Fields = &[
    choice(1, "authorizationCode", Message(AUTHORIZATION_CODE_FLOW)),
    choice(2, "clientCredentials", Message(CLIENT_CREDENTIALS_FLOW)),
    choice(3, "implicit", Message(IMPLICIT_FLOW)),
    choice(4, "password", Message(PASSWORD_FLOW)),
];

const AUTHORIZATION_CODE_FLOW: Fields = &[
    one(1, "authorizationUrl", Text),
    one(2, "tokenUrl", Text),
    one(3, "refreshUrl", Text),
    map(4, "scopes", Text),
];

const AGENT_SKILL: Fields = &[
    one(1, "id", Text),
    one(2, "name", Text),
    one(3, "description", Text),
    list(4, "tags", Text),
    list(5, "examples", Text),
    list(6, "inputModes", Text),
    list(7, "outputModes", Text),
    list(8, "security", Message(SECURITY_REQUIREMENT)),
];

const STATES: &[&str] = &[
    "TASK_STATE_UNSPECIFIED",
    "TASK_STATE_SUBMITTED",
    "TASK_STATE_WORKING",
    "TASK_STATE_COMPLETED",
    "TASK_STATE_FAILED",
    "TASK_STATE_CANCELLED",
    "TASK_STATE_INPUT_REQUIRED",
    "TASK_STATE_REJECTED",
    "TASK_STATE_AUTH_REQUIRED",
];
