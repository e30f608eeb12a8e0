//! The proof that a reply has passed. Only `checks` can fill one in.

use gate_protocol::{Binding, ReplyFormat, TaskPage, Version};

/// JSON that has passed every check. Results, events and notifications are made of nothing else.
pub struct Checked {
    pub(super) json: Vec<u8>,
    pub(super) event_id: Option<String>,
}

impl Checked {
    /// A page of tasks that have each been checked.
    pub(in crate::pipeline::reply) fn page(
        format: &ReplyFormat,
        page: TaskPage,
        tasks: impl IntoIterator<Item = Self>,
    ) -> Self {
        let page = TaskPage { tasks: tasks.into_iter().map(Self::into_json).collect(), ..page };
        Self { json: format.result(page.to_json()), event_id: None }
    }

    /// The answer to a delete, which holds nothing of the agent's.
    pub(in crate::pipeline) fn acknowledgement(format: &ReplyFormat) -> Self {
        let is_null = format.dialect.binding == Binding::JsonRpc && format.dialect.version != Version::V1_0;
        Self { json: format.result(if is_null { "null" } else { "{}" }.into()), event_id: None }
    }

    pub(in crate::pipeline) fn json(&self) -> &[u8] {
        &self.json
    }

    pub(in crate::pipeline) fn into_json(self) -> Vec<u8> {
        self.json
    }

    pub(in crate::pipeline) fn event_id(&self) -> Option<&str> {
        self.event_id.as_deref()
    }
}
