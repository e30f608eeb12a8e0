//! One page of `ListTasks`.

use crate::Refusal;
use crate::decode::{Decoder, Field, Type, field, owned_text};
use crate::json::{NodeId, write_string};

/// A page of tasks, each as its own JSON text.
#[derive(Debug, Default)]
pub struct TaskPage {
    /// The tasks.
    pub tasks: Vec<Vec<u8>>,
    /// The token for the next page, empty on the last.
    pub next_page_token: String,
    /// The page size that was applied.
    pub page_size: usize,
    /// How many tasks there are in all.
    pub total_size: u64,
}

const PAGE: [Field; 4] = [
    field("tasks", Type::List),
    field("nextPageToken", Type::Exact),
    field("pageSize", Type::Integer),
    field("totalSize", Type::Integer),
];

pub(super) fn decode_page(decoder: &mut Decoder<'_, '_>, node: NodeId) -> Result<TaskPage, Refusal> {
    let [tasks, next, page_size, total_size] = decoder.read(node, "a page", &PAGE)?;
    let count = |node| decoder.integer(node).unwrap_or_default().max(0).unsigned_abs();
    Ok(TaskPage {
        page_size: count(page_size) as usize,
        total_size: count(total_size).into(),
        next_page_token: owned_text(decoder, next).unwrap_or_default(),
        tasks: decoder.each(tasks, |decoder, task| Ok(decoder.doc.to_bytes(task)))?,
    })
}

impl TaskPage {
    /// The page as a `ListTasksResponse`.
    pub fn to_json(&self) -> Vec<u8> {
        let mut json = br#"{"tasks":["#.to_vec();
        for (index, task) in self.tasks.iter().enumerate() {
            json.extend((index > 0).then_some(b','));
            json.extend_from_slice(task);
        }
        json.extend_from_slice(br#"],"nextPageToken":"#);
        write_string(&self.next_page_token, &mut json);
        let total = self.total_size.min(i32::MAX.unsigned_abs().into());
        json.extend_from_slice(format!(r#","pageSize":{},"totalSize":{total}}}"#, self.page_size).as_bytes());
        json
    }
}
