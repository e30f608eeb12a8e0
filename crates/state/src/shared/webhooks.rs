//! Webhook registrations and the outbox in Redis.

use std::time::Duration;

use super::{
    Redis,
    link::Lane,
    scripts::{PREFIX, Script, parse_key},
};
use crate::{
    BindOutcome, Claim, Delivery, Enqueued, Intake, Key, NewWebhook, Registered, Unavailable, Webhook, clock,
    webhook::{CLAIM_BYTES, Queue, Registration},
};

/// Owner, task, config, blob, stream, version, ended, next; its expiry; its queue, if asked for.
type Stored = (String, Option<String>, Option<String>, Vec<u8>, Vec<u8>, u64, bool, u64, u64, Queue);
/// Webhook, owner, blob, notification, time queued, attempt, sequence number.
type Claimed = (String, String, Vec<u8>, Vec<u8>, u64, u32, u64);

impl Redis {
    pub(crate) async fn register(&self, webhook: NewWebhook) -> Result<Registered, Unavailable> {
        let settings = **self.settings.load();
        let mut command = Script::Register.call();
        command.arg(webhook.id).arg(webhook.owner).arg(webhook.blob).arg(settings.webhooks_per_owner);
        command.arg(clock::span(settings.unbound_webhook)).arg(self.webhook_lapse());
        command.arg(webhook.task.as_deref().map(task_arguments));
        let stored = self.link.run(Lane::Bulk, &command).await?;
        Ok(if stored { Registered::Stored } else { Registered::Full })
    }

    pub(crate) async fn bind(
        &self,
        id: Key,
        task: &str,
        config: Option<&str>,
    ) -> Result<BindOutcome, Unavailable> {
        let mut command = Script::Bind.call();
        command
            .arg(id)
            .arg(task_arguments(task))
            .arg(self.settings.load().webhook_life())
            .arg(self.webhook_lapse())
            .arg(config);
        Ok(match self.link.run::<String>(Lane::Bulk, &command).await?.as_str() {
            "bound" => BindOutcome::Bound,
            "other task" => BindOutcome::OtherTask,
            _ => BindOutcome::Missing,
        })
    }

    pub(crate) async fn amend(&self, id: Key, blob: Vec<u8>) -> Result<bool, Unavailable> {
        let mut command = Script::Amend.call();
        command.arg(id).arg(blob).arg(self.settings.load().webhook_life()).arg(self.webhook_lapse());
        self.link.run(Lane::Bulk, &command).await
    }

    pub(crate) async fn release_webhook(&self, owner: Key, id: Key) -> Result<(), Unavailable> {
        self.link.run(Lane::Bulk, Script::ReleaseWebhook.call().arg(owner).arg(id)).await
    }

    /// How long a silent webhook counts against its owner.
    pub(super) fn webhook_lapse(&self) -> u64 {
        clock::span(self.settings.load().slot_idle)
    }

    pub(crate) async fn webhook(&self, id: Key) -> Result<Option<Webhook>, Unavailable> {
        let stored = self.read_webhook(id, false).await?.map(|(registration, ..)| registration);
        Ok(stored.filter(|it| !it.is_replaced()).map(|it| it.into_webhook(id)))
    }

    /// A registration, its expiry, and if `with_queue` its notifications.
    pub(super) async fn read_webhook(
        &self,
        id: Key,
        with_queue: bool,
    ) -> Result<Option<(Registration, u64, Queue)>, Unavailable> {
        let stored: Option<Stored> =
            self.link.run(Lane::Bulk, Script::ReadWebhook.call().arg(id).arg(with_queue)).await?;
        let Some((owner, task, config, blob, stream, version, ended, next, until, queue)) = stored else {
            return Ok(None);
        };
        let owner = parse_key(&owner)?;
        Ok(Some((Registration { owner, task, config, blob, stream, version, ended, next }, until, queue)))
    }

    pub(crate) async fn webhook_ids(&self, owner: Key, task: &str) -> Result<Vec<Key>, Unavailable> {
        let key = format!("{PREFIX}task-webhooks:{owner}:{}", task_arguments(task).1);
        let ids: Vec<String> = self.link.run(Lane::Bulk, redis::cmd("SMEMBERS").arg(key)).await?;
        ids.iter().map(|id| parse_key(id)).collect()
    }

    pub(crate) async fn unregister(&self, id: Key) -> Result<(), Unavailable> {
        self.link.run(Lane::Bulk, Script::Unregister.call().arg(id)).await
    }

    pub(crate) async fn enqueue(&self, intake: Intake) -> Result<Enqueued, Unavailable> {
        let settings = **self.settings.load();
        let mut command = Script::Enqueue.call();
        command
            .arg(intake.id)
            .arg(task_arguments(&intake.task))
            .arg(settings.webhook_life())
            .arg(self.webhook_lapse());
        command.arg(intake.version).arg(intake.stream).arg(intake.ended);
        command.arg(settings.queued_per_owner).arg(settings.queued_bytes_per_owner).arg(intake.notifications);
        Ok(match self.link.run::<String>(Lane::Bulk, &command).await?.as_str() {
            "stored" => Enqueued::Stored,
            "stale" => Enqueued::Stale,
            "full" => Enqueued::Full,
            "other task" => Enqueued::OtherTask,
            _ => Enqueued::Missing,
        })
    }

    pub(crate) async fn claim(&self, claim: Claim) -> Result<Vec<Delivery>, Unavailable> {
        let mut command = Script::Claim.call();
        command
            .arg(claim.limit)
            .arg(claim.per_owner)
            .arg(clock::span(claim.lease))
            .arg(CLAIM_BYTES)
            .arg(claim.busy);
        let claimed: Vec<Claimed> = self.link.run(Lane::Bulk, &command).await?;
        let delivery = |(id, owner, blob, notification, queued, attempt, sequence): Claimed| {
            let (id, owner, queued) = (parse_key(&id)?, parse_key(&owner)?, clock::system_time(queued));
            Ok(Delivery { id, owner, blob, notification, queued, attempt, sequence })
        };
        claimed.into_iter().map(delivery).collect()
    }

    pub(crate) async fn finish(&self, id: Key, sequence: u64) -> Result<(), Unavailable> {
        self.link.run(Lane::Bulk, Script::Finish.call().arg(id).arg(sequence)).await
    }

    pub(crate) async fn retry(&self, id: Key, sequence: u64, delay: Duration) -> Result<(), Unavailable> {
        self.link.run(Lane::Bulk, Script::Retry.call().arg(id).arg(sequence).arg(clock::span(delay))).await
    }
}

/// A task's id, and the name by which its owner's webhooks for it are found.
pub(super) fn task_arguments(task: &str) -> (&str, Key) {
    (task, Key::of(&[task.as_bytes()]))
}
