//! Undelivered notifications in the embedded store. Their bytes are on disk; when each queue is
//! due is kept in memory only, so after a restart every queue is due at once.

use std::collections::{BTreeSet, VecDeque};

use fjall::OwnedWriteBatch;
use foldhash::HashMap;

use super::{keeper::DbWorker, tables::Tables};
use crate::{
    Claim, Delivery, Key, Settings, Unavailable, clock,
    webhook::{self, CLAIM_BYTES},
};

/// A value of the `outbox` keyspace: owner, time queued, notification.
type Value<'a> = (Key, u64, &'a [u8]);

#[derive(Default)]
pub(super) struct Outbox {
    queues: HashMap<Key, Queue>,
    schedule: BTreeSet<(u64, Key)>,
    /// The number of notifications that each owner has waiting, and their bytes.
    owners: HashMap<Key, (usize, usize)>,
}

/// One webhook's notifications; never empty.
struct Queue {
    owner: Key,
    head: u64,
    sizes: VecDeque<usize>,
    due: u64,
    attempts: u32,
}

impl Outbox {
    pub(super) fn load(tables: &Tables) -> Result<Self, Unavailable> {
        let mut outbox = Self::default();
        for item in tables.outbox.iter() {
            let (key, value) = item.into_inner()?;
            let (id, sequence) = postcard::from_bytes(&key)?;
            let (owner, queued, notification): Value<'_> = postcard::from_bytes(&value)?;
            outbox.push(
                id,
                owner,
                u64::from_be_bytes(sequence),
                notification.len(),
                queued.min(clock::now()),
            );
        }
        Ok(outbox)
    }

    pub(super) fn len(&self) -> u64 {
        self.owners.values().map(|(count, _)| *count as u64).sum()
    }

    pub(super) fn has_queue(&self, id: Key) -> bool {
        self.queues.contains_key(&id)
    }

    pub(super) fn has_room(&self, owner: Key, notifications: &[Vec<u8>], settings: &Settings) -> bool {
        let (count, bytes) = self.owners.get(&owner).copied().unwrap_or_default();
        notifications.is_empty()
            || count + notifications.len() <= settings.queued_per_owner
                && bytes + notifications.iter().map(Vec::len).sum::<usize>()
                    <= settings.queued_bytes_per_owner
    }

    fn push(&mut self, id: Key, owner: Key, sequence: u64, size: usize, due: u64) {
        let queue = self.queues.entry(id).or_insert_with(|| {
            self.schedule.insert((due, id));
            Queue { owner, head: sequence, sizes: VecDeque::new(), due, attempts: 0 }
        });
        queue.sizes.push_back(size);
        let (count, bytes) = self.owners.entry(owner).or_default();
        *count += 1;
        *bytes += size;
    }

    /// Removes the head of a queue, if it has one, and makes the next notification due.
    fn pop(&mut self, tables: &Tables, batch: &mut OwnedWriteBatch, id: Key) {
        let Some(queue) = self.queues.get_mut(&id) else { return };
        batch.remove(&tables.outbox, key(id, queue.head));
        let size = queue.sizes.pop_front().unwrap_or(0);
        match self.owners.get_mut(&queue.owner) {
            Some((count @ 2.., bytes)) => (*count, *bytes) = (*count - 1, *bytes - size),
            _ => drop(self.owners.remove(&queue.owner)),
        }
        (queue.head, queue.attempts) = (queue.head + 1, 0);
        if queue.sizes.is_empty() {
            self.schedule.remove(&(queue.due, id));
            self.queues.remove(&id);
        } else {
            let head = queue.head;
            self.postpone(id, head, clock::now());
        }
    }

    pub(super) fn discard(&mut self, tables: &Tables, batch: &mut OwnedWriteBatch, id: Key) {
        while self.queues.contains_key(&id) {
            self.pop(tables, batch, id);
        }
    }

    /// Sets when a queue is due, if `sequence` is still its head.
    pub(super) fn postpone(&mut self, id: Key, sequence: u64, due: u64) {
        if let Some(queue) = self.queues.get_mut(&id).filter(|queue| queue.head == sequence) {
            self.schedule.remove(&(queue.due, id));
            self.schedule.insert((due, id));
            queue.due = due;
        }
    }

    fn due(&self, claim: &Claim, now: u64) -> Vec<Key> {
        let mut busy = HashMap::<Key, usize>::default();
        claim.busy.iter().for_each(|owner| *busy.entry(*owner).or_default() += 1);
        let has_place = |id: &Key| {
            self.queues.get(id).is_some_and(|queue| {
                let taken = busy.entry(queue.owner).or_default();
                *taken += 1;
                *taken <= claim.per_owner
            })
        };
        let due = self.schedule.iter().take_while(|(due, _)| *due <= now).map(|(_, id)| *id);
        due.filter(has_place).take(claim.limit).collect()
    }
}

impl DbWorker {
    /// Commits `batch` with these notifications, each with the time it was queued, from `first` on.
    pub(super) fn commit_queued(
        &mut self,
        mut batch: OwnedWriteBatch,
        id: Key,
        owner: Key,
        first: u64,
        notifications: &[(u64, Vec<u8>)],
    ) -> Result<(), Unavailable> {
        for (sequence, (queued, notification)) in (first..).zip(notifications) {
            let value: Value<'_> = (owner, *queued, notification);
            batch.insert(&self.tables.outbox, key(id, sequence), postcard::to_stdvec(&value)?);
        }
        batch.commit()?;
        for (sequence, (_, notification)) in (first..).zip(notifications) {
            self.outbox.push(id, owner, sequence, notification.len(), clock::now());
        }
        Ok(())
    }

    pub(super) fn claim(&mut self, claim: &Claim) -> Result<Vec<Delivery>, Unavailable> {
        let now = clock::now();
        let (mut deliveries, mut bytes) = (Vec::new(), 0);
        for id in self.outbox.due(claim, now) {
            if bytes >= CLAIM_BYTES {
                break;
            }
            let registration = self.registration(id)?;
            let Some(queue) = self.outbox.queues.get_mut(&id) else { continue };
            queue.attempts += 1;
            let (sequence, attempt) = (queue.head, queue.attempts);
            let Some((registration, value)) = registration.zip(self.tables.outbox.get(key(id, sequence))?)
            else {
                self.unregister(id)?;
                continue;
            };
            self.outbox.postpone(id, sequence, now + clock::span(claim.lease));
            let (owner, queued, notification): Value<'_> = postcard::from_bytes(&value)?;
            let (blob, notification, queued) =
                (registration.blob, notification.to_vec(), clock::system_time(queued));
            bytes += value.len();
            deliveries.push(Delivery { id, owner, blob, notification, queued, attempt, sequence });
        }
        Ok(deliveries)
    }

    pub(super) fn finish(&mut self, id: Key, sequence: u64) -> Result<(), Unavailable> {
        let mut batch = self.tables.batch();
        if self.outbox.queues.get(&id).is_some_and(|queue| queue.head == sequence) {
            self.outbox.pop(&self.tables, &mut batch, id);
        }
        batch.commit()?;
        if !self.outbox.has_queue(id) && self.registration(id)?.is_some_and(|it| it.is_replaced()) {
            self.unregister(id)?;
        }
        Ok(())
    }
}

pub(super) fn read_queue(tables: &Tables, id: Key) -> Result<webhook::Queue, Unavailable> {
    let mut queue = Vec::new();
    for item in tables.outbox.prefix(id.0) {
        let value = item.value()?;
        let (_, queued, notification): Value<'_> = postcard::from_bytes(&value)?;
        queue.push((queued, notification.to_vec()));
    }
    Ok(queue)
}

fn key(id: Key, sequence: u64) -> Vec<u8> {
    [&id.0[..], &sequence.to_be_bytes()].concat()
}
