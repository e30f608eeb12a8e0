//! Webhook registrations in the embedded store.

use fjall::OwnedWriteBatch;
use foldhash::HashMap;

use super::{
    keeper::DbWorker,
    tables::{Kind, Tables},
};
use crate::{
    BindOutcome, Enqueued, Intake, Key, NewWebhook, Registered, Unavailable, Webhook, clock,
    webhook::{REPLACED, Registration},
};

/// For each owner, the webhooks that count against its bound, and until when.
#[derive(Default)]
pub(super) struct Counted(HashMap<Key, HashMap<Key, u64>>);

impl Counted {
    pub(super) fn load(tables: &Tables) -> Result<Self, Unavailable> {
        let mut counted = Self::default();
        tables.each(Kind::Counted, |(owner, id), until, ()| {
            counted.0.entry(owner).or_default().insert(id, until);
            Ok::<_, Unavailable>(())
        })?;
        Ok(counted)
    }

    pub(super) fn sweep(&mut self, now: u64) {
        self.0.retain(|_, webhooks| {
            webhooks.retain(|_, until| *until > now);
            !webhooks.is_empty()
        });
    }

    fn is_full(&mut self, owner: Key, limit: usize, now: u64) -> bool {
        let webhooks = self.0.entry(owner).or_default();
        if webhooks.len() >= limit {
            webhooks.retain(|_, until| *until > now);
        }
        webhooks.len() >= limit
    }
}

impl DbWorker {
    pub(super) fn register(&mut self, webhook: NewWebhook) -> Result<Registered, Unavailable> {
        let (now, settings) = (clock::now(), **self.settings.load());
        let NewWebhook { id, owner, task, blob } = webhook;
        if self.counted.is_full(owner, settings.webhooks_per_owner, now) {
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
        if *registration.task.get_or_insert_with(|| task.clone()) != task {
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
        let Intake { id, task, version, stream, notifications, ended } = intake;
        let Some(mut registration) = self.in_use(id)? else { return Ok(Enqueued::Missing) };
        if *registration.task.get_or_insert_with(|| task.clone()) != task {
            return Ok(Enqueued::OtherTask);
        }
        if registration.version != version {
            return Ok(Enqueued::Stale);
        }
        if !self.outbox.has_room(registration.owner, &notifications, &self.settings.load()) {
            return Ok(Enqueued::Full);
        }
        let (first, now) = (registration.next, clock::now());
        let next = first + notifications.len() as u64;
        let registration = Registration { stream, version: version + 1, ended, next, ..registration };
        let mut batch = self.tables.batch();
        self.save(&mut batch, id, &registration, self.renewal())?;
        let queued: Vec<_> = notifications.into_iter().map(|notification| (now, notification)).collect();
        self.commit_queued(batch, id, registration.owner, first, &queued)?;
        Ok(Enqueued::Stored)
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
        self.outbox.discard(&self.tables, &mut batch, id);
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
        clock::now() + self.settings.load().webhook_life()
    }

    pub(super) fn save(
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
        let until = until.min(clock::now() + clock::span(self.settings.load().slot_idle));
        self.counted.0.entry(owner).or_default().insert(id, until);
        self.tables.put(batch, Kind::Counted, &[&owner.0, &id.0], until, &())
    }

    fn uncount(&mut self, batch: &mut OwnedWriteBatch, owner: Key, id: Key) {
        if self.counted.0.get_mut(&owner).and_then(|webhooks| webhooks.remove(&id)).is_some() {
            batch.remove(&self.tables.records, Kind::Counted.key(&[&owner.0, &id.0]));
        }
    }
}
