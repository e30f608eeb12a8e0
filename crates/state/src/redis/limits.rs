//! Admission in Redis, and in this process while Redis is away.

use std::{sync::Arc, time::Duration};

use redis::Cmd;

use super::{connection::Lane, scripts::PREFIX, server::Server};
use crate::{
    Admission, Alias, Denied, Grant, Key, LimitKind, Slot, Unavailable, admission::Ticket, clock,
    settings::TURNS_LIFE,
};

/// What stopped the call, its position and the wait; the observing buckets that were empty; the
/// aliases; whether a slot was reserved.
type Decision = (String, usize, u64, Vec<usize>, Vec<String>, bool);

pub(crate) async fn admit(server: &Arc<Server>, admission: &Admission<'_>) -> Result<Grant, Denied> {
    let Admission { buckets, slot, turn, chain, aliases, once } = *admission;
    let has_quota = slot.is_some() || turn.is_some() || chain.is_some();
    if buckets.is_empty() && aliases.is_empty() && !has_quota && once.is_none() {
        return Ok(Grant::default());
    }
    if server.connection.connections().is_err() {
        return admit_alone(server, admission);
    }
    // The slot exists before Redis is asked, so it is given back even if nobody waits for the answer.
    let mut slot = slot.map_or_else(Slot::default, |request| {
        Slot::new(server.clone(), request.principal, Ticket::InRedis(server.name_reservation()))
    });
    let decision = server.run::<Decision>(Lane::Quick, &command(server, admission, &slot)).await;
    let Ok((refused, index, wait, observed, aliases, reserved)) = decision else {
        return admit_alone(server, admission);
    };
    if !reserved {
        std::mem::take(&mut slot).dismiss();
    }
    match refused.as_str() {
        "" => {}
        "bucket" => {
            return Err(Denied { kind: LimitKind::Bucket(index), retry_after: Duration::from_micros(wait) });
        }
        "replay" => return Err(LimitKind::Replay.denied()),
        "slot" => return Err(LimitKind::Slot.denied()),
        "paused" => return Err(LimitKind::Paused.denied()),
        "chain" => return Err(LimitKind::Chain.denied()),
        _ => return Err(LimitKind::Turn.denied()),
    }
    for (asked, alias) in admission.aliases.iter().zip(&aliases) {
        server.aliases.insert(asked.forward(), (alias.clone(), ()));
    }
    Ok(Grant { slot, aliases, observed })
}

fn command(server: &Server, admission: &Admission<'_>, reservation: &Slot) -> Cmd {
    let Admission { buckets, slot, turn, chain, aliases, once } = *admission;
    let mut command = server.script("admit");
    command.arg(once.is_some()).arg(once.map(|once| (once.key, clock::span(once.ttl))));
    command.arg(buckets.len());
    for bucket in buckets {
        command.arg(bucket.key).arg(bucket.pace()).arg(bucket.observe);
    }
    command.arg(slot.is_some());
    if let Some(request) = slot {
        let task = request.tag().map(u64::to_be_bytes);
        command.arg(request.principal).arg(reservation.name_in_redis());
        command.arg(task.as_ref().map_or(&[][..], |tag| tag)).arg(request.may_start);
        command.arg(request.max_running).arg(request.max_paused).arg(server.settings.load().slot_idle());
    }
    command.arg(chain.is_some()).arg(chain.map(|(quota, life)| (quota.key, quota.limit, clock::span(life))));
    command.arg(turn.is_some()).arg(turn.map(|quota| (quota.key, quota.limit, TURNS_LIFE)));
    command.arg(aliases.len());
    aliases.iter().for_each(|alias| add_alias(server, &mut command, alias));
    command
}

fn add_alias(server: &Server, command: &mut Cmd, alias: &Alias<'_>) {
    command.arg(alias.forward()).arg(Alias::backward(alias.owner, alias.proposed));
    command.arg(alias.proposed).arg(alias.written).arg(server.settings.load().alias_life());
}

fn admit_alone(server: &Server, admission: &Admission<'_>) -> Result<Grant, Denied> {
    // A mark that other replicas cannot see would not stop a replay.
    if admission.once.is_some() {
        return Err(LimitKind::Unavailable.denied());
    }
    let idle = server.settings.load().slot_idle();
    let mut admitted = server.memory.admit(admission, server.clock.steady(), idle)?;
    for alias in admission.aliases {
        let (known, ()) = server.aliases.get(&alias.forward()).unwrap_or_else(|| (alias.proposed.into(), ()));
        server.aliases.insert(alias.forward(), (known.clone(), ()));
        let only = Admission { aliases: &[Alias { proposed: &known, ..*alias }], ..Admission::default() };
        server.buffer(command(server, &only, &Slot::default()));
        admitted.aliases.push(known);
    }
    Ok(admitted)
}

pub(crate) async fn replace_alias(server: &Server, alias: &Alias<'_>) -> Result<(), Unavailable> {
    server.aliases.insert(alias.forward(), (alias.proposed.to_owned(), ()));
    let mut command = server.script("replace_alias");
    add_alias(server, &mut command, alias);
    server.run_or_buffer(command).await;
    Ok(())
}

pub(crate) async fn written(server: &Server, key: Key) -> Result<Option<String>, Unavailable> {
    server.run(Lane::Quick, redis::cmd("GET").arg(format!("{PREFIX}written:{key}"))).await
}
