//! Webhook registrations in Redis.

use super::{
    connection::Lane,
    scripts::{PREFIX, parse_key, task_arguments},
    server::Server,
};
use crate::{
    BindOutcome, Key, NewWebhook, Registered, Unavailable, Webhook, clock,
    webhook::{Registration, Undelivered},
};

/// Owner, task, config, blob, stream, version, ended, next; its expiry; its queue, if asked for.
type Stored = (String, Option<String>, Option<String>, Vec<u8>, Vec<u8>, u64, bool, u64, u64, Undelivered);

pub(crate) async fn register(server: &Server, webhook: NewWebhook) -> Result<Registered, Unavailable> {
    let settings = **server.settings.load();
    let mut command = server.script("register");
    command.arg(webhook.id).arg(webhook.owner).arg(webhook.blob).arg(settings.webhooks_per_owner);
    command.arg(clock::span(settings.unbound_webhook)).arg(server.settings.load().slot_idle());
    command.arg(webhook.task.as_deref().map(task_arguments));
    let stored = server.run(Lane::Bulk, &command).await?;
    Ok(if stored { Registered::Stored } else { Registered::Full })
}

pub(crate) async fn bind(
    server: &Server,
    id: Key,
    task: &str,
    config: Option<&str>,
) -> Result<BindOutcome, Unavailable> {
    let mut command = server.script("bind");
    command
        .arg(id)
        .arg(task_arguments(task))
        .arg(server.settings.load().webhook_life())
        .arg(server.settings.load().slot_idle())
        .arg(config);
    Ok(match server.run::<String>(Lane::Bulk, &command).await?.as_str() {
        "bound" => BindOutcome::Bound,
        "other task" => BindOutcome::OtherTask,
        _ => BindOutcome::Missing,
    })
}

pub(crate) async fn amend(server: &Server, id: Key, blob: Vec<u8>) -> Result<bool, Unavailable> {
    let mut command = server.script("amend");
    command
        .arg(id)
        .arg(blob)
        .arg(server.settings.load().webhook_life())
        .arg(server.settings.load().slot_idle());
    server.run(Lane::Bulk, &command).await
}

pub(crate) async fn release_webhook(server: &Server, owner: Key, id: Key) -> Result<(), Unavailable> {
    server.run(Lane::Bulk, server.script("release_webhook").arg(owner).arg(id)).await
}

pub(crate) async fn webhook(server: &Server, id: Key) -> Result<Option<Webhook>, Unavailable> {
    let stored = read_webhook(server, id, false).await?.map(|(registration, ..)| registration);
    Ok(stored.filter(|it| !it.is_replaced()).map(|it| it.into_webhook(id)))
}

/// A registration, its expiry, and if `with_queue` its notifications.
pub(super) async fn read_webhook(
    server: &Server,
    id: Key,
    with_queue: bool,
) -> Result<Option<(Registration, u64, Undelivered)>, Unavailable> {
    let stored: Option<Stored> =
        server.run(Lane::Bulk, server.script("read_webhook").arg(id).arg(with_queue)).await?;
    let Some((owner, task, config, blob, stream, version, ended, next, until, queue)) = stored else {
        return Ok(None);
    };
    let owner = parse_key(&owner)?;
    Ok(Some((Registration { owner, task, config, blob, stream, version, ended, next }, until, queue)))
}

pub(crate) async fn webhook_ids(server: &Server, owner: Key, task: &str) -> Result<Vec<Key>, Unavailable> {
    let key = format!("{PREFIX}task-webhooks:{owner}:{}", task_arguments(task).1);
    let ids: Vec<String> = server.run(Lane::Bulk, redis::cmd("SMEMBERS").arg(key)).await?;
    ids.iter().map(|id| parse_key(id)).collect()
}

pub(crate) async fn unregister(server: &Server, id: Key) -> Result<(), Unavailable> {
    server.run(Lane::Bulk, server.script("unregister").arg(id)).await
}
