//! The filters of `ListTasks`.

use std::time::SystemTime;

use crate::decode::{Decoder, Field, Subject, Type, decode_state, field, malformed, owned_text, parse_time};
use crate::json::NodeId;
use crate::{Refusal, TaskState};

/// What a list asks for, apart from its context.
#[derive(Clone, Debug)]
pub struct ListQuery {
    /// Only tasks in this state.
    pub state: Option<TaskState>,
    /// Only tasks whose status is at least this recent.
    pub after: Option<SystemTime>,
    /// Most tasks to return.
    pub page_size: usize,
    /// Where the previous page ended.
    pub page_token: Option<String>,
    /// Most messages of history in each task.
    pub history_length: Option<i32>,
    /// Whether tasks keep their artifacts.
    pub include_artifacts: bool,
}

const LIST: [Field; 8] = [
    field("tenant", Type::Id),
    field("contextId", Type::Id),
    field("status", Type::Enum),
    field("pageSize", Type::Integer),
    field("pageToken", Type::Exact),
    field("historyLength", Type::Integer),
    field("statusTimestampAfter", Type::Id),
    field("includeArtifacts", Type::Bool),
];

// Both are the specification's, in `ListTasksRequest`.
const DEFAULT_PAGE_SIZE: i32 = 50;
const MAX_PAGE_SIZE: i32 = 100;

pub(super) fn decode_list(
    decoder: &mut Decoder<'_, '_>,
    node: NodeId,
    subject: &mut Subject,
) -> Result<(ListQuery, Option<NodeId>), Refusal> {
    let [tenant, context, state, page_size, page_token, history_length, after, include_artifacts] =
        decoder.read(node, "the parameters", &LIST)?;
    subject.tenant = tenant;
    let page_size = decoder.integer(page_size).unwrap_or(DEFAULT_PAGE_SIZE);
    if !(1..=MAX_PAGE_SIZE).contains(&page_size) {
        return Err(malformed(format!("`pageSize` must be from 1 to {MAX_PAGE_SIZE}")));
    }
    let history_length = decoder.integer(history_length);
    if history_length.is_some_and(i32::is_negative) {
        return Err(malformed("`historyLength` must not be negative"));
    }
    let after = after.map(|after| parse_time(&decoder.doc.text(after)).ok_or(())).transpose();
    let query = ListQuery {
        state: Some(decode_state(decoder, state)?).filter(|state| *state != TaskState::Unknown),
        after: after.map_err(|()| malformed("`statusTimestampAfter` must be an RFC 3339 time"))?,
        page_size: page_size.unsigned_abs() as usize,
        page_token: owned_text(decoder, page_token),
        history_length,
        include_artifacts: decoder.is_true(include_artifacts),
    };
    Ok((query, context))
}
