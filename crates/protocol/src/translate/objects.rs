//! The protocol's objects, and what each flavor of JSON calls their fields.

use self::Value::{
    Copied, Elsewhere, HistoryLength, Id, Integer, List, Nested, Parts, References, Role, Schemes, State,
    Timestamp,
};

/// One kind of object.
pub(super) struct Object {
    /// What it is called where something of it is left out.
    pub(super) name: &'static str,
    /// Its `kind` in 0.3 JSON-RPC.
    pub(super) tag: Option<&'static str>,
    pub(super) fields: &'static [Field],
}

/// One field of an object.
pub(super) struct Field {
    /// Its name in 1.0, in 0.3 JSON-RPC and in 0.3's proto; empty where it does not exist.
    pub(super) names: [&'static str; 3],
    pub(super) value: Value,
    /// ProtoJSON leaves out a default, which 0.3 JSON-RPC wants written.
    pub(super) default: Option<&'static str>,
}

/// How a field's value crosses.
#[derive(Clone, Copy)]
pub(super) enum Value {
    /// Byte for byte, whatever it holds.
    Copied,
    /// Likewise, but empty counts as absent.
    Id,
    Integer,
    /// Zero means none in 1.0, and no limit in 0.3.
    HistoryLength,
    Role,
    State,
    Timestamp,
    /// Tasks that a message refers to. A request would mean something else without them.
    References,
    /// One scheme in 1.0, and a list in 0.3.
    Schemes,
    Parts,
    Nested(&'static Object),
    List(&'static Object),
    /// Whoever writes the object says this in the other dialect's way.
    Elsewhere,
}

const fn field(name: &'static str, value: Value) -> Field {
    renamed([name; 3], value)
}

const fn renamed(names: [&'static str; 3], value: Value) -> Field {
    Field { names, value, default: None }
}

impl Field {
    const fn or(self, default: &'static str) -> Self {
        Self { default: Some(default), ..self }
    }
}

const KIND: Field = field("kind", Elsewhere);
const METADATA: Field = field("metadata", Copied);
const CONTEXT: Field = field("contextId", Id).or(r#""""#);
const TENANT: Field = field("tenant", Elsewhere);

pub(super) const MESSAGE: Object = Object {
    name: "message",
    tag: Some("message"),
    fields: &[
        field("messageId", Id).or(r#""""#),
        field("role", Role).or(r#""agent""#),
        renamed(["parts", "parts", "content"], Parts).or("[]"),
        field("contextId", Id),
        field("taskId", Id),
        KIND,
        METADATA,
        field("extensions", Copied),
        renamed(["referenceTaskIds", "referenceTaskIds", ""], References),
    ],
};

pub(super) const ARTIFACT: Object = Object {
    name: "artifact",
    tag: None,
    fields: &[
        field("artifactId", Id),
        field("parts", Parts).or("[]"),
        field("name", Copied),
        field("description", Copied),
        METADATA,
        field("extensions", Copied),
    ],
};

pub(super) const STATUS: Object = Object {
    name: "status",
    tag: None,
    fields: &[
        field("state", State).or(r#""unknown""#),
        field("message", Nested(&MESSAGE)),
        field("timestamp", Timestamp),
    ],
};

const fn task_fields([status, artifacts]: [Value; 2], history: Value) -> [Field; 7] {
    [
        field("id", Id),
        CONTEXT,
        field("status", status),
        field("artifacts", artifacts),
        field("history", history),
        KIND,
        METADATA,
    ]
}

const OUTCOME: [Value; 2] = [Nested(&STATUS), List(&ARTIFACT)];

pub(super) const TASK: Object =
    Object { name: "task", tag: Some("task"), fields: &task_fields(OUTCOME, List(&MESSAGE)) };

pub(super) const TASK_WITHOUT_HISTORY: Object = Object { fields: &task_fields(OUTCOME, Elsewhere), ..TASK };

/// A task whose status and artifacts follow as updates.
pub(super) const STARTED_TASK: Object =
    Object { fields: &task_fields([Elsewhere; 2], List(&MESSAGE)), ..TASK };
pub(super) const STARTED_TASK_WITHOUT_HISTORY: Object =
    Object { fields: &task_fields([Elsewhere; 2], Elsewhere), ..TASK };

pub(super) const STATUS_UPDATE: Object = Object {
    name: "statusUpdate",
    tag: Some("status-update"),
    fields: &[
        field("taskId", Id),
        CONTEXT,
        field("status", Nested(&STATUS)),
        field("final", Elsewhere),
        KIND,
        METADATA,
    ],
};

pub(super) const ARTIFACT_UPDATE: Object = Object {
    name: "artifactUpdate",
    tag: Some("artifact-update"),
    fields: &[
        field("taskId", Id),
        CONTEXT,
        field("artifact", Nested(&ARTIFACT)),
        field("append", Copied).or("false"),
        field("lastChunk", Copied).or("false"),
        KIND,
        METADATA,
    ],
};

const AUTHENTICATION: Object = Object {
    name: "authentication",
    tag: None,
    fields: &[renamed(["scheme", "schemes", "schemes"], Schemes).or("[]"), field("credentials", Id)],
};

const fn webhook_fields(id: Value) -> [Field; 6] {
    [
        field("id", id),
        field("url", Copied),
        field("token", Id),
        field("authentication", Nested(&AUTHENTICATION)),
        field("taskId", Elsewhere),
        TENANT,
    ]
}

/// A webhook that comes with a message.
const INLINE_WEBHOOK: Object = Object { name: "webhook", tag: None, fields: &webhook_fields(Id) };

/// A webhook on its own, whose id may also stand outside it.
pub(super) const WEBHOOK: Object = Object { fields: &webhook_fields(Elsewhere), ..INLINE_WEBHOOK };

pub(super) const CONFIGURATION: Object = Object {
    name: "configuration",
    tag: None,
    fields: &[
        field("acceptedOutputModes", Copied),
        renamed(["returnImmediately", "blocking", "blocking"], Elsewhere),
        field("historyLength", HistoryLength),
        renamed(
            ["taskPushNotificationConfig", "pushNotificationConfig", "pushNotification"],
            Nested(&INLINE_WEBHOOK),
        ),
    ],
};

const fn params(fields: &'static [Field]) -> Object {
    Object { name: "params", tag: None, fields }
}

pub(super) const SEND: Object =
    params(&[field("message", Nested(&MESSAGE)), field("configuration", Elsewhere), METADATA, TENANT]);

pub(super) const LIST: Object = params(&[
    field("contextId", Id),
    field("status", State),
    field("pageSize", Integer),
    field("pageToken", Id),
    field("historyLength", Integer),
    field("statusTimestampAfter", Id),
    field("includeArtifacts", Copied),
    TENANT,
]);

/// The parameters of a method about one task: its own fields, and the places where ids and a webhook stand.
macro_rules! about_task {
    ($($own:expr),*) => {
        params(&[
            $($own,)*
            field("id", Elsewhere),
            field("taskId", Elsewhere),
            renamed(["", "", "name"], Elsewhere),
            renamed(["", "", "parent"], Elsewhere),
            field("configId", Elsewhere),
            field("pushNotificationConfigId", Elsewhere),
            field("pushNotificationConfig", Elsewhere),
            field("config", Elsewhere),
            TENANT,
        ])
    };
}

pub(super) const GET: Object = about_task!(field("historyLength", HistoryLength));
pub(super) const CANCEL: Object = about_task!(renamed(["metadata", "metadata", ""], Copied));
pub(super) const WEBHOOK_LIST: Object =
    about_task!(renamed(["pageSize", "", "pageSize"], Integer), renamed(["pageToken", "", "pageToken"], Id));
pub(super) const IDS_ONLY: Object = about_task!();
