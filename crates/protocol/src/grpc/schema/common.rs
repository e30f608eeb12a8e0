//! Definitions that are the same in 1.0 and 0.3.

use super::field::Kind::{Bool, Message, Struct, Text};
use super::field::{Fields, list, map, one};

/// Defines the messages that have the same fields in both versions, but nest each version's own messages.
macro_rules! common_messages {
    () => {
        const SEND_MESSAGE_RESPONSE: Fields =
            &[choice(1, "task", Message(TASK)), choice(2, "message", Message(MESSAGE))];

        const STREAM_RESPONSE: Fields = &[
            choice(1, "task", Message(TASK)),
            choice(2, "message", Message(MESSAGE)),
            choice(3, "statusUpdate", Message(TASK_STATUS_UPDATE_EVENT)),
            choice(4, "artifactUpdate", Message(TASK_ARTIFACT_UPDATE_EVENT)),
        ];

        const TASK: Fields = &[
            one(1, "id", Text),
            one(2, "contextId", Text),
            one(3, "status", Message(TASK_STATUS)),
            list(4, "artifacts", Message(ARTIFACT)),
            list(5, "history", Message(MESSAGE)),
            one(6, "metadata", Struct),
        ];

        const TASK_STATUS: Fields = &[
            one(1, "state", Enum(STATES)),
            one(2, "message", Message(MESSAGE)),
            one(3, "timestamp", Timestamp),
        ];

        const TASK_ARTIFACT_UPDATE_EVENT: Fields = &[
            one(1, "taskId", Text),
            one(2, "contextId", Text),
            one(3, "artifact", Message(ARTIFACT)),
            one(4, "append", Bool),
            one(5, "lastChunk", Bool),
            one(6, "metadata", Struct),
        ];

        const SCHEME: Fields = &[
            choice(1, "apiKeySecurityScheme", Message(API_KEY_SCHEME)),
            choice(2, "httpAuthSecurityScheme", Message(HTTP_AUTH_SCHEME)),
            choice(3, "oauth2SecurityScheme", Message(OAUTH2_SCHEME)),
            choice(4, "openIdConnectSecurityScheme", Message(OPEN_ID_CONNECT_SCHEME)),
            choice(5, "mtlsSecurityScheme", Message(MUTUAL_TLS_SCHEME)),
        ];

        const OAUTH2_SCHEME: Fields = &[
            one(1, "description", Text),
            one(2, "flows", Message(FLOWS)),
            one(3, "oauth2MetadataUrl", Text),
        ];
    };
}
pub(super) use common_messages;

pub(super) const ROLES: &[&str] = &["ROLE_UNSPECIFIED", "ROLE_USER", "ROLE_AGENT"];

pub(super) const AGENT_PROVIDER: Fields = &[one(1, "url", Text), one(2, "organization", Text)];

pub(super) const AGENT_EXTENSION: Fields =
    &[one(1, "uri", Text), one(2, "description", Text), one(3, "required", Bool), one(4, "params", Struct)];

pub(super) const AGENT_CARD_SIGNATURE: Fields =
    &[one(1, "protected", Text), one(2, "signature", Text), one(3, "header", Struct)];

pub(super) const SECURITY_REQUIREMENT: Fields = &[map(1, "schemes", Message(STRING_LIST))];

const STRING_LIST: Fields = &[list(1, "list", Text)];

pub(super) const API_KEY_SCHEME: Fields =
    &[one(1, "description", Text), one(2, "location", Text), one(3, "name", Text)];

pub(super) const HTTP_AUTH_SCHEME: Fields =
    &[one(1, "description", Text), one(2, "scheme", Text), one(3, "bearerFormat", Text)];

pub(super) const OPEN_ID_CONNECT_SCHEME: Fields =
    &[one(1, "description", Text), one(2, "openIdConnectUrl", Text)];

pub(super) const MUTUAL_TLS_SCHEME: Fields = &[one(1, "description", Text)];

pub(super) const CLIENT_CREDENTIALS_FLOW: Fields =
    &[one(1, "tokenUrl", Text), one(2, "refreshUrl", Text), map(3, "scopes", Text)];

pub(super) const IMPLICIT_FLOW: Fields =
    &[one(1, "authorizationUrl", Text), one(2, "refreshUrl", Text), map(3, "scopes", Text)];

pub(super) const PASSWORD_FLOW: Fields =
    &[one(1, "tokenUrl", Text), one(2, "refreshUrl", Text), map(3, "scopes", Text)];
