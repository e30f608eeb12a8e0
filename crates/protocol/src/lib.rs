//! A2A on the wire: every version and binding, read one way. Nothing here does I/O.

mod call;
pub mod card;
mod decode;
mod dialect;
mod error;
mod format;
pub mod grpc;
mod item_kind;
pub mod json;
mod method;
mod refusal;
mod repair;
mod reply;
pub mod sse;
mod state;
pub mod translate;
mod transport;
mod words;

pub use call::{Call, Extras, ListQuery, Outgoing, RestPath, Route, Target, check_path};
pub use decode::{
    Artifact, Authentication, Content, InlineFile, Message, Part, Parts, WebhookConfig, is_json_type,
    is_text_type,
};
pub use dialect::{Binding, Dialect, Version};
pub use error::{A2aError, has_stack_trace};
pub use format::{ErrorBody, ReplyFormat};
pub use item_kind::ItemKind;
pub use json::{JsonLimits, clean_document};
pub use method::{Method, Operation};
pub use refusal::{Reason, Refusal, Wire};
pub use repair::{Repair, Repairs};
pub use reply::{
    Answer, Envelope, EventTemplate, Item, MAX_ARTIFACTS, MappedId, MappedIds, Reply, Status, TaskPage,
    WebhookReply, name_keys,
};
pub use state::{Phase, TaskState};
pub use translate::Translation;
pub use transport::{Events, RawEvent, write_grpc_status};
pub use words::fold_key;
