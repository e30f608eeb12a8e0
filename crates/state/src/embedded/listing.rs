//! Reads one page of one owner's tasks.

use std::ops::ControlFlow;

use foldhash::HashSet;

use super::{
    index::{context_name, read_row},
    keeper::DbWorker,
    tables::{Kind, context_key, context_prefix, task_key},
};
use crate::{Cursor, Filter, Key, Page, Unavailable, clock, task::SCAN_LIMIT};

/// A page being filled from rows in descending order.
struct Reader<'a> {
    owner: Key,
    filter: Filter<'a>,
    limit: usize,
    /// Rows seen at or before this have expired, though they may not be swept yet.
    horizon: u64,
    scanned: usize,
    page: Page,
}

impl DbWorker {
    pub(super) fn list(
        &self,
        owner: Key,
        filter: Filter<'_>,
        before: Cursor,
        limit: usize,
    ) -> Result<Page, Unavailable> {
        let horizon = clock::now().saturating_sub(self.settings.load().retention());
        let mut reader = Reader { owner, filter, limit, horizon, scanned: 0, page: Page::default() };
        let floor = filter.floor().min(before);
        if let Some(context) = filter.context {
            self.list_context(&mut reader, owner.tag(context), floor, before)?;
            return Ok(reader.page);
        }
        reader.page.total = self.tables.get(Kind::Count, &[&owner.0])?.unwrap_or(0);
        for item in self.tables.tasks.range(task_key(owner, floor)..task_key(owner, before)).rev() {
            if reader.read(&item.value()?)?.is_break() {
                break;
            }
        }
        Ok(reader.page)
    }

    fn list_context(
        &self,
        reader: &mut Reader<'_>,
        context: u64,
        floor: Cursor,
        before: Cursor,
    ) -> Result<(), Unavailable> {
        let owner = reader.owner;
        let mut posted = self.posted(owner, context)?;
        let keyed: u64 = self.tables.get(Kind::Count, &[&context_prefix(owner, context)])?.unwrap_or(0);
        reader.page.total = keyed + posted.len() as u64;
        posted.retain(|cursor| (floor..before).contains(cursor));
        posted.sort_unstable();

        let range = context_key(owner, context, floor)..context_key(owner, context, before);
        let mut keys = self.tables.contexts.range(range).rev();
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
            if let Some(value) = self.tables.tasks.get(task_key(owner, cursor))?
                && reader.read(&value)?.is_break()
            {
                break;
            }
        }
        Ok(())
    }

    /// The tasks of a context that only a posting leads to: about one for each write-out at most.
    fn posted(&self, owner: Key, context: u64) -> Result<Vec<Cursor>, Unavailable> {
        let (mut tasks, mut newest) = (HashSet::default(), Vec::new());
        self.postings.search(&self.tables, context_name(context), |cursor| {
            newest.extend(tasks.insert(cursor.tag()).then_some(cursor));
            ControlFlow::<()>::Continue(())
        })?;
        let mut live = Vec::new();
        for cursor in newest {
            let Some(value) = self.tables.tasks.get(task_key(owner, cursor))? else { continue };
            let (keyed, row) = read_row(&value)?;
            live.extend((!keyed && owner.tag(row.context) == context).then_some(cursor));
        }
        Ok(live)
    }
}

impl Reader<'_> {
    fn read(&mut self, value: &[u8]) -> Result<ControlFlow<()>, Unavailable> {
        let (_, row) = read_row(value)?;
        if row.status.seen > self.horizon && self.filter.state.is_none_or(|state| state == row.status.state) {
            self.page.entries.push(row.entry(self.owner));
        }
        self.scanned += 1;
        if self.page.entries.len() < self.limit && self.scanned < SCAN_LIMIT {
            return Ok(ControlFlow::Continue(()));
        }
        self.page.next = Some(row.cursor(self.owner));
        Ok(ControlFlow::Break(()))
    }
}
