//! Webhook registrations in the embedded store.

use std::collections::VecDeque;

use fjall::OwnedWriteBatch;

use super::{
    outbox::Outbox,
    tables::{Kind, Tables},
};
use crate::{
    BindOutcome, Claim, Delivery, Enqueued, Intake, Key, NewWebhook, Registered, Route, Unavailable, Webhook,
    clock,
    memory::{Deadlines, Table},
    shares::InFlight,
    webhook::{REPLACED, Registration, Undelivered},
};

pub(super) struct Registry {
    tables: Tables,
    /// For each owner, the webhooks that count against its bound.
    counted: Table<Deadlines>,
    pub(super) outbox: Outbox,
}

impl Registry {
    pub(super) fn load(tables: Tables) -> Result<Self, Unavailable> {
        let counted = Table::<Deadlines>::default();
        tables.each(Kind::Counted, |(owner, id), until, ()| {
            counted.update(owner, |webhooks| webhooks.set(short(id), until));
            Ok::<_, Unavailable>(())
        })?;
        Ok(Self { outbox: Outbox::load(tables.clone())?, tables, counted })
    }

    pub(super) fn sweep(&self) {
        self.counted.sweep(self.tables.clock.now());
    }

    pub(super) fn register(&mut self, webhook: NewWebhook) -> Result<Registered, Unavailable> {
        let (now, settings) = (self.tables.clock.now(), **self.tables.settings.load());
        let NewWebhook { id, owner, task, blob } = webhook;
        if self.counted.update(owner, |webhooks| webhooks.has_at_least(settings.webhooks_per_owner, now)) {
            return Ok(Registered::Full);
        }
        let registration = Registration {
            owner,
            task,
            config: None,
            blob,
            stream: Vec::new(),
            version: 0,
            ended: false,
            next: 0,
        };
        let mut batch = self.tables.batch();
        self.save(&mut batch, id, &registration, now + clock::span(settings.unbound_webhook))?;
        batch.commit()?;
        Ok(Registered::Stored)
    }

    pub(super) fn bind(
        &mut self,
        id: Key,
        task: String,
        config: Option<String>,
    ) -> Result<BindOutcome, Unavailable> {
        let Some(mut registration) = self.in_use(id)? else { return Ok(BindOutcome::Missing) };
        if !registration.bind(&task) {
            return Ok(BindOutcome::OtherTask);
        }
        if config.is_some() {
            for other in self.webhook_ids(registration.owner, registration.owner.tag(&task))? {
                if let Some(known) = self.in_use(other)?.filter(|known| other != id && known.config == config)
                {
                    self.retire(other, known)?;
                }
            }
            registration.config = config;
        }
        let mut batch = self.tables.batch();
        self.save(&mut batch, id, &registration, self.renewal())?;
        batch.commit()?;
        Ok(BindOutcome::Bound)
    }

    /// The agent was told that what is queued had arrived, so a replaced webhook stays to deliver it.
    fn retire(&mut self, id: Key, registration: Registration) -> Result<(), Unavailable> {
        if !self.outbox.has_queue(id) {
            return self.unregister(id);
        }
        let mut batch = self.tables.batch();
        self.unlist(&mut batch, id, &registration);
        let retired =
            Registration { task: Some(REPLACED.into()), stream: Vec::new(), ended: true, ..registration };
        self.save(&mut batch, id, &retired, self.renewal())?;
        Ok(batch.commit()?)
    }

    pub(super) fn amend(&mut self, id: Key, blob: Vec<u8>) -> Result<bool, Unavailable> {
        let Some(registration) = self.in_use(id)? else { return Ok(false) };
        let mut batch = self.tables.batch();
        self.save(&mut batch, id, &Registration { blob, ..registration }, self.renewal())?;
        batch.commit()?;
        Ok(true)
    }

    pub(super) fn release_webhook(&mut self, owner: Key, id: Key) -> Result<(), Unavailable> {
        let mut batch = self.tables.batch();
        self.uncount(&mut batch, owner, id);
        Ok(batch.commit()?)
    }

    pub(super) fn enqueue(&mut self, intake: Intake) -> Result<Enqueued, Unavailable> {
        let Some(mut registration) = self.in_use(intake.id)? else { return Ok(Enqueued::Missing) };
        if intake.task.as_ref().is_some_and(|task| !registration.bind(task)) {
            return Ok(Enqueued::OtherTask);
        }
        if registration.version != intake.version {
            return Ok(Enqueued::Stale);
        }
        if !self.outbox.admit(registration.owner, &intake) {
            return Ok(Enqueued::Full { draining: !self.outbox.is_failing(intake.id) });
        }
        let Intake { id, route, version, stream, notifications, ended, .. } = intake;
        let (next, now) = (registration.next + notifications.len() as u64, self.tables.clock.now());
        let registration = Registration { stream, version: version + 1, ended, next, ..registration };
        let queued = notifications.into_iter().map(|notification| (now, notification)).collect();
        self.store(id, &registration, self.renewal(), route, &queued)?;
        Ok(Enqueued::Stored)
    }

    /// Stores a registration and the notifications before its `next` in one commit.
    pub(super) fn store(
        &mut self,
        id: Key,
        registration: &Registration,
        until: u64,
        route: Route,
        notifications: &Undelivered,
    ) -> Result<(), Unavailable> {
        let mut batch = self.tables.batch();
        self.save(&mut batch, id, registration, until)?;
        self.outbox.commit(batch, (id, registration.owner, route), registration.next, notifications)
    }

    pub(super) fn claim(&mut self, claim: &Claim) -> Result<Vec<Delivery>, Unavailable> {
        let (mut in_flight, mut deliveries) = (InFlight::of(claim), Vec::new());
        let mut turns = VecDeque::from(self.outbox.due_routes());
        while let Some(route) = turns.pop_front() {
            let Some(id) = self.outbox.first_due(route).filter(|_| in_flight.has_room(route)) else {
                continue;
            };
            let leased = self.registration(id)?.map(|it| self.outbox.lease(id, it.blob, claim.lease));
            match leased.transpose()?.flatten() {
                Some(delivery) => {
                    in_flight.add(route, delivery.weight());
                    deliveries.push(delivery);
                }
                // Its webhook has expired.
                None => self.unregister(id)?,
            }
            turns.push_back(route);
        }
        Ok(deliveries)
    }

    pub(super) fn finish(&mut self, id: Key, sequence: u64, bytes: usize) -> Result<(), Unavailable> {
        self.outbox.finish(id, sequence, bytes)?;
        if !self.outbox.has_queue(id) && self.registration(id)?.is_some_and(|it| it.is_replaced()) {
            self.unregister(id)?;
        }
        Ok(())
    }

    pub(super) fn webhook(&self, id: Key) -> Result<Option<Webhook>, Unavailable> {
        Ok(self.in_use(id)?.map(|registration| registration.into_webhook(id)))
    }

    pub(super) fn webhook_ids(&self, owner: Key, task: u64) -> Result<Vec<Key>, Unavailable> {
        let mut ids = Vec::new();
        for item in self.tables.records.prefix(Kind::TaskWebhooks.key(&[&owner.0, &task.to_be_bytes()])) {
            ids.extend(item.key()?.last_chunk().copied().map(Key));
        }
        Ok(ids)
    }

    pub(super) fn unregister(&mut self, id: Key) -> Result<(), Unavailable> {
        let mut batch = self.tables.batch();
        if let Some(registration) = self.registration(id)? {
            batch.remove(&self.tables.records, Kind::Webhook.key(&[&id.0]));
            self.unlist(&mut batch, id, &registration);
            self.uncount(&mut batch, registration.owner, id);
        }
        self.outbox.discard(&mut batch, id);
        Ok(batch.commit()?)
    }

    pub(super) fn registration(&self, id: Key) -> Result<Option<Registration>, Unavailable> {
        self.tables.get(Kind::Webhook, &[&id.0])
    }

    fn in_use(&self, id: Key) -> Result<Option<Registration>, Unavailable> {
        Ok(self.registration(id)?.filter(|registration| !registration.is_replaced()))
    }

    fn unlist(&self, batch: &mut OwnedWriteBatch, id: Key, registration: &Registration) {
        if let Registration { owner, task: Some(task), .. } = registration {
            let key = Kind::TaskWebhooks.key(&[&owner.0, &owner.tag(task).to_be_bytes(), &id.0]);
            batch.remove(&self.tables.records, key);
        }
    }

    fn renewal(&self) -> u64 {
        self.tables.clock.now() + self.tables.settings.load().webhook_life()
    }

    fn save(
        &mut self,
        batch: &mut OwnedWriteBatch,
        id: Key,
        registration: &Registration,
        until: u64,
    ) -> Result<(), Unavailable> {
        let owner = registration.owner;
        self.tables.put(batch, Kind::Webhook, &[&id.0], until, registration)?;
        if let Some(task) = &registration.task {
            // A scan reads every version of a key, so this one is renewed an hour ahead and seldom.
            let key = [&owner.0[..], &owner.tag(task).to_be_bytes(), &id.0];
            if self.tables.record::<()>(Kind::TaskWebhooks, &key)?.is_none_or(|(listed, ())| listed < until) {
                self.tables.put(batch, Kind::TaskWebhooks, &key, until.saturating_add(clock::HOUR), &())?;
            }
        }
        if registration.ended {
            self.uncount(batch, owner, id);
            return Ok(());
        }
        let until = until.min(self.tables.clock.now() + self.tables.settings.load().slot_idle());
        self.counted.update(owner, |webhooks| webhooks.set(short(id), until));
        self.tables.put(batch, Kind::Counted, &[&owner.0, &id.0], until, &())
    }

    fn uncount(&mut self, batch: &mut OwnedWriteBatch, owner: Key, id: Key) {
        if self.counted.update(owner, |webhooks| webhooks.remove(short(id))) {
            batch.remove(&self.tables.records, Kind::Counted.key(&[&owner.0, &id.0]));
        }
    }
}

/// Half of an id is enough to count by.
fn short(id: Key) -> u64 {
    u128::from_le_bytes(id.0) as u64
}
