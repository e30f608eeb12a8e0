//! Admission in Redis, and in this process while Redis is away.

use std::{sync::Arc, time::Duration};

use super::{
    Redis,
    link::Lane,
    scripts::{PREFIX, Script},
};
use crate::{
    Admission, Admitted, Alias, Denied, Key, LimitKind, Slot, Unavailable, admission::Reservation, clock,
    settings::QUIET,
};

/// What stopped the call, its position and the wait; the observing buckets that were empty; the
/// aliases; the reservation.
type Verdict = (String, usize, u64, Vec<usize>, Vec<String>, Option<String>);

impl Redis {
    pub(crate) async fn admit(self: &Arc<Self>, admission: &Admission<'_>) -> Result<Admitted, Denied> {
        let Ok((refused, index, wait, observed, aliases, reservation)) = self.ask(admission).await else {
            return self.admit_alone(admission);
        };
        match refused.as_str() {
            "" => {}
            "bucket" => {
                return Err(Denied {
                    which: LimitKind::Bucket(index),
                    retry_after: Duration::from_micros(wait),
                });
            }
            "replay" => return Err(LimitKind::Replay.for_now()),
            "slot" => return Err(LimitKind::Slot.for_now()),
            _ => return Err(LimitKind::Turn.for_now()),
        }
        for (asked, alias) in admission.aliases.iter().zip(&aliases) {
            self.aliases.insert(asked.forward(), alias.clone());
        }
        let held = admission.slot.zip(reservation);
        let slot = Slot(held.map(|(quota, name)| Reservation::Redis(Arc::clone(self), quota.key, name)));
        Ok(Admitted { slot, aliases, observed })
    }

    async fn ask(&self, admission: &Admission<'_>) -> Result<Verdict, Unavailable> {
        let Admission { buckets, slot, turn, aliases, once } = *admission;
        if buckets.is_empty() && aliases.is_empty() && slot.is_none() && turn.is_none() && once.is_none() {
            return Ok(Verdict::default());
        }
        self.link.run(Lane::Quick, &self.question(admission)).await
    }

    fn question(&self, admission: &Admission<'_>) -> redis::Cmd {
        let Admission { buckets, slot, turn, aliases, once } = *admission;
        let settings = **self.settings.load();
        let mut command = Script::Admit.call();
        command.arg(once.is_some()).arg(once.map(|once| (once.key, clock::span(once.ttl))));
        command.arg(buckets.len());
        for bucket in buckets {
            command.arg(bucket.key).arg(bucket.pace()).arg(bucket.observe);
        }
        command
            .arg(slot.is_some())
            .arg(slot.map(|quota| (quota.key, quota.limit, clock::span(settings.slot_idle))));
        command.arg(turn.is_some()).arg(turn.map(|quota| (quota.key, quota.limit, QUIET)));
        command.arg(aliases.len());
        aliases.iter().for_each(|alias| self.add_alias(&mut command, alias));
        command
    }

    fn add_alias(&self, command: &mut redis::Cmd, alias: &Alias<'_>) {
        command.arg(alias.forward()).arg(Alias::backward(alias.owner, alias.proposed));
        command.arg(alias.proposed).arg(alias.written).arg(self.settings.load().alias_life());
    }

    pub(crate) async fn replace_alias(&self, alias: &Alias<'_>) -> Result<(), Unavailable> {
        self.aliases.insert(alias.forward(), alias.proposed.to_owned());
        let mut command = Script::Realias.call();
        self.add_alias(&mut command, alias);
        if self.link.run::<()>(Lane::Quick, &command).await.is_err() {
            self.waiting.lock().push(command, alias.written.len());
        }
        Ok(())
    }

    fn admit_alone(&self, admission: &Admission<'_>) -> Result<Admitted, Denied> {
        // A mark that other replicas cannot see would not stop a replay.
        if admission.once.is_some() {
            return Err(LimitKind::Unavailable.for_now());
        }
        let mut admitted = self.local.admit(admission, clock::now())?;
        for alias in admission.aliases {
            let known = self.aliases.get(&alias.forward()).unwrap_or_else(|| alias.proposed.to_owned());
            self.aliases.insert(alias.forward(), known.clone());
            let only = Admission { aliases: &[Alias { proposed: &known, ..*alias }], ..Admission::default() };
            self.waiting.lock().push(self.question(&only), alias.written.len());
            admitted.aliases.push(known);
        }
        Ok(admitted)
    }

    /// Gives a reservation back in the background. If that fails, it lapses.
    pub(crate) fn release(self: Arc<Self>, principal: Key, name: String) {
        self.runtime.clone().spawn(async move {
            self.link.run::<()>(Lane::Quick, Script::Release.call().arg(principal).arg(name)).await.ok();
        });
    }

    pub(crate) async fn written(&self, key: Key) -> Result<Option<String>, Unavailable> {
        self.link.run(Lane::Quick, redis::cmd("GET").arg(format!("{PREFIX}written:{key}"))).await
    }
}
