//! Reads one page of one owner's tasks.

use std::ops::ControlFlow;

use foldhash::HashSet;

use super::{
    index::{Index, context_name, read_row},
    tables::{Kind, context_key, context_prefix, task_key},
};
use crate::{Cursor, Key, Page, Unavailable, task::MAX_SCANNED_ROWS};

/// A page being filled from rows in descending order.
struct PageBuilder {
    owner: Key,
    limit: usize,
    /// Rows seen at or before this have expired, though they may not be swept yet.
    horizon: u64,
    scanned: usize,
    page: Page,
}

/// Where every list ends.
const FLOOR: Cursor = Cursor([0; 16]);

pub(super) fn list(
    index: &Index,
    owner: Key,
    context: Option<&str>,
    before: Cursor,
    limit: usize,
) -> Result<Page, Unavailable> {
    let horizon = index.tables.horizon();
    let mut builder = PageBuilder { owner, limit, horizon, scanned: 0, page: Page::default() };
    if let Some(context) = context {
        list_context(index, &mut builder, owner.tag(context), before)?;
        return Ok(builder.page);
    }
    builder.page.total = index.tables.get(Kind::Count, &[&owner.0])?.unwrap_or(0);
    for item in index.tables.tasks.range(task_key(owner, FLOOR)..task_key(owner, before)).rev() {
        if builder.read(&item.value()?)?.is_break() {
            break;
        }
    }
    Ok(builder.page)
}

fn list_context(
    index: &Index,
    builder: &mut PageBuilder,
    context: u64,
    before: Cursor,
) -> Result<(), Unavailable> {
    let owner = builder.owner;
    let mut posted = posted(index, owner, context)?;
    let keyed: u64 = index.tables.get(Kind::Count, &[&context_prefix(owner, context)])?.unwrap_or(0);
    builder.page.total = keyed + posted.len() as u64;
    posted.retain(|cursor| *cursor < before);
    posted.sort_unstable();

    let range = context_key(owner, context, FLOOR)..context_key(owner, context, before);
    let mut keys = index.tables.contexts.range(range).rev();
    let mut next_keyed = || -> Result<_, Unavailable> {
        let key = keys.next().map(|item| item.key()).transpose()?;
        Ok(key.and_then(|key| key.last_chunk().copied().map(Cursor)))
    };
    let mut waiting = next_keyed()?;
    while let Some(cursor) = waiting.max(posted.last().copied()) {
        if waiting == Some(cursor) {
            waiting = next_keyed()?;
        } else {
            posted.pop();
        }
        if let Some(value) = index.tables.tasks.get(task_key(owner, cursor))?
            && builder.read(&value)?.is_break()
        {
            break;
        }
    }
    Ok(())
}

/// The tasks of a context that only a posting leads to: about one for each write-out at most.
fn posted(index: &Index, owner: Key, context: u64) -> Result<Vec<Cursor>, Unavailable> {
    let (mut tasks, mut newest) = (HashSet::default(), Vec::new());
    index.postings.search(&index.tables, context_name(context), |cursor| {
        newest.extend(tasks.insert(cursor.tag()).then_some(cursor));
        ControlFlow::<()>::Continue(())
    })?;
    let mut live = Vec::new();
    for cursor in newest {
        let Some(value) = index.tables.tasks.get(task_key(owner, cursor))? else { continue };
        let (keyed, row) = read_row(&value)?;
        live.extend((!keyed && owner.tag(row.context) == context).then_some(cursor));
    }
    Ok(live)
}

impl PageBuilder {
    fn read(&mut self, value: &[u8]) -> Result<ControlFlow<()>, Unavailable> {
        let (_, row) = read_row(value)?;
        if row.status.seen > self.horizon {
            self.page.entries.push(row.entry(self.owner));
        }
        self.scanned += 1;
        if self.page.entries.len() < self.limit && self.scanned < MAX_SCANNED_ROWS {
            return Ok(ControlFlow::Continue(()));
        }
        self.page.next = Some(row.cursor(self.owner));
        Ok(ControlFlow::Break(()))
    }
}
