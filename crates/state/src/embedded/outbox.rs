//! Undelivered notifications in the embedded store. Their bytes are on disk; when each queue is
//! due is kept in memory only, so after a restart every queue is due at once.

use std::{collections::BTreeSet, time::Duration};

use fjall::OwnedWriteBatch;
use foldhash::HashMap;

use super::tables::{Added, Tables};
use crate::{Delivery, Intake, Key, Route, Unavailable, clock, shares::Queued, webhook::Undelivered};

/// Webhooks with something queued. Each takes up to about 600 bytes of memory.
const MAX_QUEUES: usize = 131_072;

/// A value of the `outbox` keyspace: owner, time queued, notification, route.
type Value<'a> = (Key, u64, &'a [u8], Added<Route>);

pub(super) struct Outbox {
    tables: Tables,
    queues: HashMap<Key, Queue>,
    /// The queues of each route, by the steady time at which each is due.
    routes: HashMap<Route, BTreeSet<(u64, Key)>>,
    /// What is queued for each owner, and for each owner and receiver.
    accounts: HashMap<(Key, Option<Key>), Size>,
    count: usize,
}

#[derive(Clone, Copy, Default, PartialEq)]
struct Size {
    count: usize,
    bytes: usize,
}

/// One webhook's notifications.
#[derive(Clone, Copy)]
struct Queue {
    owner: Key,
    route: Route,
    /// The sequence number of the oldest.
    head: u64,
    size: Size,
    due: u64,
    attempts: u32,
    /// An attempt at the oldest has failed.
    failing: bool,
}

impl Queue {
    fn accounts(&self) -> [(Key, Option<Key>); 2] {
        [(self.owner, None), (self.owner, Some(self.route.receiver))]
    }
}

impl Outbox {
    pub(super) fn load(tables: Tables) -> Result<Self, Unavailable> {
        let (items, (queues, routes, accounts)) = (tables.outbox.iter(), Default::default());
        let mut outbox = Self { tables, queues, routes, accounts, count: 0 };
        for item in items {
            let (key, value) = item.into_inner()?;
            let (id, sequence) = postcard::from_bytes(&key)?;
            let (owner, _, notification, Added(route)): Value<'_> = postcard::from_bytes(&value)?;
            let route = route.unwrap_or(Route::unknown(owner));
            outbox.push(id, owner, route, u64::from_be_bytes(sequence), notification.len());
        }
        Ok(outbox)
    }

    pub(super) fn len(&self) -> u64 {
        self.count as u64
    }

    pub(super) fn has_queue(&self, id: Key) -> bool {
        self.queues.contains_key(&id)
    }

    pub(super) fn is_failing(&self, id: Key) -> bool {
        self.queues.get(&id).is_some_and(|queue| queue.failing)
    }

    /// Whether the intake's notifications fit. Its webhook's queue moves to its route in any case.
    pub(super) fn admit(&mut self, owner: Key, intake: &Intake) -> bool {
        let &Intake { id, route, urgent, ref notifications, .. } = intake;
        self.change(id, |queue| queue.route = route);
        let (settings, queue) = (self.tables.settings.load(), self.queues.get(&id));
        let used = |receiver| self.accounts.get(&(owner, receiver)).copied().unwrap_or_default();
        let sizes = [used(None), used(Some(route.receiver)), queue.map(|it| it.size).unwrap_or_default()];
        let fits = |[owner, receiver, webhook]: [usize; 3], added, limit| {
            let queued = Queued { owner, receiver, webhook };
            if urgent {
                queued.has_urgent_room(limit)
            } else {
                queued.has_room(added, limit, self.is_failing(id))
            }
        };
        let bytes = notifications.iter().map(Vec::len).sum();
        // A route may have as many queues as are left for the others.
        let on_route = self.routes.get(&route).map_or(0, BTreeSet::len);
        notifications.is_empty()
            || (queue.is_some() || on_route + self.queues.len() < MAX_QUEUES)
                && fits(sizes.map(|size| size.count), notifications.len(), settings.queued_per_owner)
                && fits(sizes.map(|size| size.bytes), bytes, settings.queued_bytes_per_owner)
    }

    /// Commits `batch` with these notifications, of which the last comes before sequence number `next`.
    pub(super) fn commit(
        &mut self,
        mut batch: OwnedWriteBatch,
        (id, owner, route): (Key, Key, Route),
        next: u64,
        notifications: &Undelivered,
    ) -> Result<(), Unavailable> {
        let first = next.saturating_sub(notifications.len() as u64);
        for (sequence, (queued, notification)) in (first..).zip(notifications) {
            let value = (owner, queued, AsBytes(notification), route);
            batch.insert(&self.tables.outbox, key(id, sequence), postcard::to_stdvec(&value)?);
        }
        batch.commit()?;
        for (sequence, (_, notification)) in (first..).zip(notifications) {
            self.push(id, owner, route, sequence, notification.len());
        }
        Ok(())
    }

    /// The routes on which a queue is due, the longest waiting first.
    pub(super) fn due_routes(&self) -> Vec<Route> {
        let now = self.tables.clock.steady();
        let firsts = self.routes.iter().filter_map(|(route, queues)| Some((queues.first()?.0, *route)));
        let mut due: Vec<_> = firsts.filter(|(due, _)| *due <= now).collect();
        due.sort_unstable_by_key(|(due, _)| *due);
        due.into_iter().map(|(_, route)| route).collect()
    }

    /// The webhook on `route` whose queue has been due for longest.
    pub(super) fn first_due(&self, route: Route) -> Option<Key> {
        let (due, id) = self.routes.get(&route)?.first()?;
        (*due <= self.tables.clock.steady()).then_some(*id)
    }

    /// Hands out the head of a queue, which is not due again until `lease` has passed.
    pub(super) fn lease(
        &mut self,
        id: Key,
        blob: Vec<u8>,
        lease: Duration,
    ) -> Result<Option<Delivery>, Unavailable> {
        let due = self.tables.clock.steady() + clock::span(lease);
        self.change(id, |queue| (queue.due, queue.attempts) = (due, queue.attempts + 1));
        let Some(&Queue { route, head: sequence, attempts: attempt, .. }) = self.queues.get(&id) else {
            return Ok(None);
        };
        let Some(value) = self.tables.outbox.get(key(id, sequence))? else { return Ok(None) };
        let (_, queued, notification, _): Value<'_> = postcard::from_bytes(&value)?;
        let age = Duration::from_micros(self.tables.clock.certain().saturating_sub(queued));
        Ok(Some(Delivery {
            id,
            route,
            blob,
            notification: notification.to_vec().into(),
            age,
            attempt,
            sequence,
        }))
    }

    /// Removes a notification of this size, if it is still the head of its queue.
    pub(super) fn finish(&mut self, id: Key, sequence: u64, bytes: usize) -> Result<(), Unavailable> {
        let Some(&old) = self.queues.get(&id).filter(|queue| queue.head == sequence) else { return Ok(()) };
        let mut batch = self.tables.batch();
        batch.remove(&self.tables.outbox, key(id, sequence));
        batch.commit()?;
        let size = Size { count: old.size.count - 1, bytes: old.size.bytes.saturating_sub(bytes) };
        let due = self.tables.clock.steady();
        self.change(id, |queue| {
            *queue = Queue { head: sequence + 1, size, due, attempts: 0, failing: false, ..old }
        });
        Ok(())
    }

    pub(super) fn retry(&mut self, id: Key, sequence: u64, delay: Duration) {
        let due = self.tables.clock.steady() + clock::span(delay);
        self.change(id, |queue| {
            if queue.head == sequence {
                (queue.due, queue.failing) = (due, true);
            }
        });
    }

    pub(super) fn discard(&mut self, batch: &mut OwnedWriteBatch, id: Key) {
        for sequence in self.take(id).map_or(0..0, |queue| queue.head..queue.head + queue.size.count as u64) {
            batch.remove(&self.tables.outbox, key(id, sequence));
        }
    }

    fn push(&mut self, id: Key, owner: Key, route: Route, sequence: u64, bytes: usize) {
        let (size, due) = (Size::default(), self.tables.clock.steady());
        let new = Queue { owner, route, head: sequence, size, due, attempts: 0, failing: false };
        let queue = self.take(id).unwrap_or(new);
        let size = Size { count: queue.size.count + 1, bytes: queue.size.bytes + bytes };
        self.put(id, Queue { route, size, ..queue });
    }

    /// Queues change only by `take` and `put`, which keep the routes and accounts in step.
    fn change(&mut self, id: Key, change: impl FnOnce(&mut Queue)) {
        if let Some(mut queue) = self.take(id) {
            change(&mut queue);
            self.put(id, queue);
        }
    }

    fn take(&mut self, id: Key) -> Option<Queue> {
        let queue = self.queues.remove(&id)?;
        if self.routes.get_mut(&queue.route).is_some_and(|due| due.remove(&(queue.due, id)) && due.is_empty())
        {
            self.routes.remove(&queue.route);
        }
        for name in queue.accounts() {
            match self.accounts.get_mut(&name).filter(|account| **account != queue.size) {
                Some(Size { count, bytes }) => {
                    (*count, *bytes) = (*count - queue.size.count, *bytes - queue.size.bytes)
                }
                None => drop(self.accounts.remove(&name)),
            }
        }
        self.count -= queue.size.count;
        Some(queue)
    }

    fn put(&mut self, id: Key, queue: Queue) {
        if queue.size.count == 0 {
            return;
        }
        self.routes.entry(queue.route).or_default().insert((queue.due, id));
        for name in queue.accounts() {
            let Size { count, bytes } = self.accounts.entry(name).or_default();
            (*count, *bytes) = (*count + queue.size.count, *bytes + queue.size.bytes);
        }
        self.count += queue.size.count;
        self.queues.insert(id, queue);
    }
}

/// Writes what a slice writes, but at once and not byte by byte.
struct AsBytes<'a>(&'a [u8]);

impl serde::Serialize for AsBytes<'_> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(self.0)
    }
}

pub(super) fn read_queue(tables: &Tables, id: Key) -> Result<Undelivered, Unavailable> {
    let mut queue = Vec::new();
    for item in tables.outbox.prefix(id.0) {
        let value = item.value()?;
        let (_, queued, notification, _): Value<'_> = postcard::from_bytes(&value)?;
        queue.push((queued, notification.to_vec()));
    }
    Ok(queue)
}

fn key(id: Key, sequence: u64) -> Vec<u8> {
    [&id.0[..], &sequence.to_be_bytes()].concat()
}
