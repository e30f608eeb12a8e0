//! The package `lf.a2a.v1`, of A2A 1.0.1.

use super::common::*;
use super::field::Kind::{Bool, Bytes, Enum, Int, Message, Struct, Text, Timestamp, Value};
use super::field::{Fields, choice, list, map, one, optional};
use crate::Method;

/// The path, request and reply of a method.
pub(super) fn rpc(method: Method) -> Option<(&'static str, Fields, Fields)> {
    Some(match method {
        Method::Send => ("/lf.a2a.v1.A2AService/SendMessage", SEND_MESSAGE_REQUEST, SEND_MESSAGE_RESPONSE),
        Method::Stream => {
            ("/lf.a2a.v1.A2AService/SendStreamingMessage", SEND_MESSAGE_REQUEST, STREAM_RESPONSE)
        }
        Method::Get => ("/lf.a2a.v1.A2AService/GetTask", GET_TASK_REQUEST, TASK),
        Method::List => ("/lf.a2a.v1.A2AService/ListTasks", LIST_TASKS_REQUEST, LIST_TASKS_RESPONSE),
        Method::Cancel => ("/lf.a2a.v1.A2AService/CancelTask", CANCEL_TASK_REQUEST, TASK),
        Method::Subscribe => {
            ("/lf.a2a.v1.A2AService/SubscribeToTask", SUBSCRIBE_TO_TASK_REQUEST, STREAM_RESPONSE)
        }
        Method::PushCreate => {
            ("/lf.a2a.v1.A2AService/CreateTaskPushNotificationConfig", TASK_WEBHOOK, TASK_WEBHOOK)
        }
        Method::PushGet => {
            ("/lf.a2a.v1.A2AService/GetTaskPushNotificationConfig", TASK_WEBHOOK_REQUEST, TASK_WEBHOOK)
        }
        Method::PushList => (
            "/lf.a2a.v1.A2AService/ListTaskPushNotificationConfigs",
            LIST_TASK_WEBHOOKS_REQUEST,
            LIST_TASK_WEBHOOKS_RESPONSE,
        ),
        Method::ExtendedCard => {
            ("/lf.a2a.v1.A2AService/GetExtendedAgentCard", GET_EXTENDED_AGENT_CARD_REQUEST, AGENT_CARD)
        }
        Method::PushDelete => {
            ("/lf.a2a.v1.A2AService/DeleteTaskPushNotificationConfig", TASK_WEBHOOK_REQUEST, &[])
        }
        Method::Extension => return None,
    })
}

common_messages!();

const SEND_MESSAGE_REQUEST: Fields = &[
    one(1, "tenant", Text),
    one(2, "message", Message(MESSAGE)),
    one(3, "configuration", Message(SEND_MESSAGE_CONFIGURATION)),
    one(4, "metadata", Struct),
];

const MESSAGE: Fields = &[
    one(1, "messageId", Text),
    one(2, "contextId", Text),
    one(3, "taskId", Text),
    one(4, "role", Enum(ROLES)),
    list(5, "parts", Message(PART)),
    one(6, "metadata", Struct),
    list(7, "extensions", Text),
    list(8, "referenceTaskIds", Text),
];

const PART: Fields = &[
    choice(1, "text", Text),
    choice(2, "raw", Bytes),
    choice(3, "url", Text),
    choice(4, "data", Value),
    one(5, "metadata", Struct),
    one(6, "filename", Text),
    one(7, "mediaType", Text),
];

const SEND_MESSAGE_CONFIGURATION: Fields = &[
    list(1, "acceptedOutputModes", Text),
    one(2, "taskPushNotificationConfig", Message(TASK_WEBHOOK)),
    optional(3, "historyLength", Int),
    one(4, "returnImmediately", Bool),
];

const TASK_WEBHOOK: Fields = &[
    one(1, "tenant", Text),
    one(2, "id", Text),
    one(3, "taskId", Text),
    one(4, "url", Text),
    one(5, "token", Text),
    one(6, "authentication", Message(AUTHENTICATION_INFO)),
];

const AUTHENTICATION_INFO: Fields = &[one(1, "scheme", Text), one(2, "credentials", Text)];

const ARTIFACT: Fields = &[
    one(1, "artifactId", Text),
    one(2, "name", Text),
    one(3, "description", Text),
    list(4, "parts", Message(PART)),
    one(5, "metadata", Struct),
    list(6, "extensions", Text),
];

const TASK_STATUS_UPDATE_EVENT: Fields = &[
    one(1, "taskId", Text),
    one(2, "contextId", Text),
    one(3, "status", Message(TASK_STATUS)),
    one(4, "metadata", Struct),
];

const GET_TASK_REQUEST: Fields =
    &[one(1, "tenant", Text), one(2, "id", Text), optional(3, "historyLength", Int)];

const LIST_TASKS_REQUEST: Fields = &[
    one(1, "tenant", Text),
    one(2, "contextId", Text),
    one(3, "status", Enum(STATES)),
    optional(4, "pageSize", Int),
    one(5, "pageToken", Text),
    optional(6, "historyLength", Int),
    one(7, "statusTimestampAfter", Timestamp),
    optional(8, "includeArtifacts", Bool),
];

const LIST_TASKS_RESPONSE: Fields = &[
    list(1, "tasks", Message(TASK)),
    one(2, "nextPageToken", Text),
    one(3, "pageSize", Int),
    one(4, "totalSize", Int),
];

const CANCEL_TASK_REQUEST: Fields = &[one(1, "tenant", Text), one(2, "id", Text), one(3, "metadata", Struct)];

const TASK_WEBHOOK_REQUEST: Fields = &[one(1, "tenant", Text), one(2, "taskId", Text), one(3, "id", Text)];

const SUBSCRIBE_TO_TASK_REQUEST: Fields = &[one(1, "tenant", Text), one(2, "id", Text)];

const LIST_TASK_WEBHOOKS_REQUEST: Fields =
    &[one(1, "taskId", Text), one(2, "pageSize", Int), one(3, "pageToken", Text), one(4, "tenant", Text)];

const GET_EXTENDED_AGENT_CARD_REQUEST: Fields = &[one(1, "tenant", Text)];

const LIST_TASK_WEBHOOKS_RESPONSE: Fields =
    &[list(1, "configs", Message(TASK_WEBHOOK)), one(2, "nextPageToken", Text)];

const AGENT_CARD: Fields = &[
    one(1, "name", Text),
    one(2, "description", Text),
    list(3, "supportedInterfaces", Message(AGENT_INTERFACE)),
    one(4, "provider", Message(AGENT_PROVIDER)),
    one(5, "version", Text),
    optional(6, "documentationUrl", Text),
    one(7, "capabilities", Message(AGENT_CAPABILITIES)),
    map(8, "securitySchemes", Message(SCHEME)),
    list(9, "securityRequirements", Message(SECURITY_REQUIREMENT)),
    list(10, "defaultInputModes", Text),
    list(11, "defaultOutputModes", Text),
    list(12, "skills", Message(AGENT_SKILL)),
    list(13, "signatures", Message(AGENT_CARD_SIGNATURE)),
    optional(14, "iconUrl", Text),
];

const AGENT_INTERFACE: Fields = &[
    one(1, "url", Text),
    one(2, "protocolBinding", Text),
    one(3, "tenant", Text),
    one(4, "protocolVersion", Text),
];

const AGENT_CAPABILITIES: Fields = &[
    optional(1, "streaming", Bool),
    optional(2, "pushNotifications", Bool),
    list(3, "extensions", Message(AGENT_EXTENSION)),
    optional(4, "extendedAgentCard", Bool),
];

const FLOWS: Fields = &[
    choice(1, "authorizationCode", Message(AUTHORIZATION_CODE_FLOW)),
    choice(2, "clientCredentials", Message(CLIENT_CREDENTIALS_FLOW)),
    choice(3, "implicit", Message(IMPLICIT_FLOW)),
    choice(4, "password", Message(PASSWORD_FLOW)),
    choice(5, "deviceCode", Message(DEVICE_CODE_FLOW)),
];

const AUTHORIZATION_CODE_FLOW: Fields = &[
    one(1, "authorizationUrl", Text),
    one(2, "tokenUrl", Text),
    one(3, "refreshUrl", Text),
    map(4, "scopes", Text),
    one(5, "pkceRequired", Bool),
];

const DEVICE_CODE_FLOW: Fields = &[
    one(1, "deviceAuthorizationUrl", Text),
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
    list(8, "securityRequirements", Message(SECURITY_REQUIREMENT)),
];

const STATES: &[&str] = &[
    "TASK_STATE_UNSPECIFIED",
    "TASK_STATE_SUBMITTED",
    "TASK_STATE_WORKING",
    "TASK_STATE_COMPLETED",
    "TASK_STATE_FAILED",
    "TASK_STATE_CANCELED",
    "TASK_STATE_INPUT_REQUIRED",
    "TASK_STATE_REJECTED",
    "TASK_STATE_AUTH_REQUIRED",
];
