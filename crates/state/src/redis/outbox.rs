//! Undelivered notifications in Redis.

use std::time::Duration;

use super::{
    connection::Lane,
    scripts::{parse_key, parse_route, task_arguments},
    server::Server,
};
use crate::{Claim, Delivery, Enqueued, Intake, Unavailable, clock, webhook::WEIGHT_BYTES};

/// Webhook, route, blob, notification, age, attempt, sequence number.
type Claimed = (String, String, Vec<u8>, Vec<u8>, u64, u32, u64);

pub(crate) async fn enqueue(server: &Server, intake: Intake) -> Result<Enqueued, Unavailable> {
    let Intake { id, task, route, version, stream, notifications, ended, urgent } = intake;
    let settings = **server.settings.load();
    let mut command = server.script("enqueue");
    command.arg(id).arg(task.is_some()).arg(task.as_deref().map(task_arguments));
    command.arg(settings.webhook_life()).arg(settings.slot_idle());
    command.arg(route).arg(version).arg(stream).arg(ended).arg(urgent);
    command.arg(settings.queued_per_owner).arg(settings.queued_bytes_per_owner).arg(notifications);
    Ok(match server.run::<String>(Lane::Bulk, &command).await?.as_str() {
        "stored" => Enqueued::Stored,
        "stale" => Enqueued::Stale,
        "full" => Enqueued::Full { draining: false },
        "draining" => Enqueued::Full { draining: true },
        "other task" => Enqueued::OtherTask,
        _ => Enqueued::Missing,
    })
}

pub(crate) async fn claim(server: &Server, claim: Claim) -> Result<Vec<Delivery>, Unavailable> {
    let mut command = server.script("claim");
    command.arg(claim.capacity).arg(clock::span(claim.lease)).arg(WEIGHT_BYTES);
    for (route, weight) in claim.busy {
        command.arg(route).arg(weight);
    }
    let delivery = |(id, route, blob, notification, age, attempt, sequence): Claimed| {
        let (id, route, age) = (parse_key(&id)?, parse_route(&route)?, Duration::from_micros(age));
        Ok(Delivery { id, route, blob, notification: notification.into(), age, attempt, sequence })
    };
    server.run::<Vec<Claimed>>(Lane::Bulk, &command).await?.into_iter().map(delivery).collect()
}

pub(crate) async fn finish(server: &Server, delivery: &Delivery) -> Result<(), Unavailable> {
    server.run(Lane::Bulk, server.script("finish").arg(delivery.id).arg(delivery.sequence)).await
}

pub(crate) async fn retry(server: &Server, delivery: &Delivery, delay: Duration) -> Result<(), Unavailable> {
    let mut command = server.script("retry");
    server.run(Lane::Bulk, command.arg(delivery.id).arg(delivery.sequence).arg(clock::span(delay))).await
}
