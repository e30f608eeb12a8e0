//! A caller's side of the webhook relay: registering, reading and deleting.

use gate_protocol::{Call, Method, Phase, Reason, Refusal, Reply, WebhookConfig, WebhookReply};
use gate_state::{BindOutcome, Key, NewWebhook, Registered, Webhook};

use crate::gateway::store::unavailable;
use crate::pipeline::agent_client::AgentClient;
use crate::pipeline::ids::Ids;
use crate::pipeline::inspect::Inspector;
use crate::webhooks::{self, Registration};

/// What is left to do about a webhook once the agent has answered.
pub(super) struct Pending {
    method: Method,
    /// The config's id at the agent.
    config: Option<String>,
    /// The registration that this call made or reused.
    registered: Option<Key>,
    /// It is new, so it goes if the agent refuses it.
    fresh: bool,
    /// What a create call changes it to, if the agent accepts.
    update: Option<Vec<u8>>,
    /// The reply shows that no task is left to report on.
    over: bool,
}

/// Registers, updates or deletes the call's webhook, and points the call at the relay.
pub(super) async fn prepare(
    access: &AgentClient,
    call: &mut Call<'_>,
    ids: &mut Ids,
) -> Result<Pending, Refusal> {
    let mut pending = Pending {
        method: call.method(),
        config: call.webhook_id().map(str::to_owned),
        registered: None,
        fresh: false,
        update: None,
        over: false,
    };
    if let (Method::PushDelete, Some(task)) = (pending.method, &ids.shown.task) {
        // Whatever the agent will say, the caller wants no more of these.
        let deleted = access.snapshot.store.delete_webhook(ids.owner_key, &task.agent, call.webhook_id());
        deleted.await.map_err(unavailable)?;
    }
    let Some(config) = call.webhook() else { return Ok(pending) };
    webhooks::check_config(&access.caller, &access.agent, config)?;
    // A notification may come before the reply, and must seal the task as the reply will.
    let replica = access.upstream.pick_connected(ids.placement(), call.dialect().binding).await?.tag();
    ids.place(access.sealer(), replica);
    let (existing, version) = (task_webhooks(access, ids).await?, call.dialect().version);
    let secret = match predecessor(access, &existing, call.webhook_id(), config) {
        Some(known) if known.config == *config && known.standing == access.caller.snapshot() => known.secret,
        Some(known) => {
            let updated = known.updated(access, version, config.clone());
            let blob = updated.close(&access.snapshot.secrets)?;
            match pending.method.sends() {
                // This turn's notifications may come before its reply.
                true => amend(access, webhooks::id_of(&updated.secret), blob).await?,
                false => pending.update = Some(blob),
            }
            updated.secret
        }
        None => {
            let others =
                existing.iter().filter(|stored| pending.config.is_none() || stored.config != pending.config);
            if others.count() >= access.limits().webhooks_per_task {
                return Err(over_quota("the task has too many webhooks"));
            }
            pending.fresh = true;
            register(access, Registration::new(access, ids, replica, version, config.clone())?, ids).await?
        }
    };
    pending.registered = Some(webhooks::id_of(&secret));
    call.redirect_webhook(webhooks::relay_url(&access.snapshot.policy.listen, &secret));
    Ok(pending)
}

/// The webhook that `config` repeats or updates. Keeping its secret keeps its queue, in order.
/// Another principal's is never taken over: its queue holds what that principal may see.
fn predecessor(
    access: &AgentClient,
    existing: &[Webhook],
    name: Option<&str>,
    config: &WebhookConfig,
) -> Option<Registration> {
    let principal = access.caller.principal().clone();
    let candidates = existing.iter().filter_map(|stored| {
        let known = Registration::open(&access.snapshot.secrets, stored.id, &stored.blob)?;
        let repeats = name.is_none() && known.config == *config;
        let named = stored.is_named(name.or(stored.task.as_deref())?);
        (known.standing.principal == principal && (repeats || named)).then_some(known)
    });
    candidates.max_by_key(|known| known.config == *config)
}

async fn amend(access: &AgentClient, id: Key, blob: Vec<u8>) -> Result<(), Refusal> {
    match access.snapshot.store.amend(id, blob).await.map_err(unavailable)? {
        true => Ok(()),
        false => Err(Reason::Unavailable.because("the webhook was deleted while it was being updated")),
    }
}

async fn register(access: &AgentClient, registration: Registration, ids: &Ids) -> Result<String, Refusal> {
    let (id, task) =
        (webhooks::id_of(&registration.secret), ids.shown.task.as_ref().map(|task| task.agent.clone()));
    let new =
        NewWebhook { id, owner: ids.owner_key, task, blob: registration.close(&access.snapshot.secrets)? };
    match access.snapshot.store.register(new).await.map_err(unavailable)? {
        Registered::Stored => Ok(registration.secret),
        Registered::Full => Err(over_quota("too many webhooks on unfinished tasks")),
    }
}

async fn task_webhooks(access: &AgentClient, ids: &Ids) -> Result<Vec<Webhook>, Refusal> {
    match &ids.shown.task {
        Some(task) => access.snapshot.store.webhooks(ids.owner_key, &task.agent).await.map_err(unavailable),
        None => Ok(Vec::new()),
    }
}

fn over_quota(cause: &'static str) -> Refusal {
    Reason::OverQuota.because(cause).retry_after(std::time::Duration::from_secs(60))
}

impl Pending {
    /// Notes whether a send's reply leaves a task that may go on.
    pub(super) fn notice(&mut self, reply: &Reply<'_>) {
        self.over = reply.phase() == Some(Phase::Ended) || reply.task().is_none();
    }

    /// Applies an update that the agent accepted, and shows the caller its own configs in place of the relay's.
    pub(super) async fn restore(
        &mut self,
        inspector: &mut Inspector,
        reply: WebhookReply<'_>,
    ) -> Result<Vec<u8>, Refusal> {
        if let Some((id, blob)) = self.registered.zip(self.update.take()) {
            amend(&inspector.access, id, blob).await?;
        }
        let (snapshot, ids) = (&inspector.access.snapshot, &inspector.ids);
        let task =
            ids.shown.task.as_ref().ok_or_else(|| Reason::TaskNotFound.because("the call names no task"))?;
        let mut configs: Vec<Option<WebhookConfig>> = Vec::new();
        for (url, config_id) in reply.configs().take(MAX_READ_BACK) {
            let stored = match webhooks::secret_in(url) {
                Some(secret) => snapshot.store.webhook(webhooks::id_of(secret)).await.map_err(unavailable)?,
                None => None,
            };
            let own = stored.filter(|stored| {
                stored.owner == ids.owner_key && stored.task.as_ref().is_none_or(|bound| *bound == task.agent)
            });
            match &own {
                Some(own) if Some(own.id) == self.registered => self.config = config_id.map(str::to_owned),
                // The agent chose this id, and a delete will use it.
                Some(own) if own.config.as_deref() != config_id => {
                    let _known_by_id =
                        snapshot.store.bind(own.id, &task.agent, config_id).await.map_err(unavailable)?;
                }
                _ => {}
            }
            configs.push(
                own.and_then(|own| Registration::open(&snapshot.secrets, own.id, &own.blob))
                    .map(|known| known.config),
            );
        }
        let mut answer = reply.restore(task, &configs, &mut inspector.cleaner)?;
        gate_content::text::mask_relay_secrets(&mut answer);
        Ok(answer)
    }

    /// Brings the store in line with what the agent `accepted`.
    pub(super) async fn conclude(self, inspector: &Inspector, accepted: bool) {
        if let Err(refusal) = self.try_conclude(&inspector.access, &inspector.ids, accepted).await {
            tracing::warn!("a webhook's registration could not be updated: {}", refusal.cause);
        }
    }

    async fn try_conclude(self, access: &AgentClient, ids: &Ids, accepted: bool) -> Result<(), Refusal> {
        let (store, task) = (&access.snapshot.store, ids.shown.task.as_ref().map(|task| task.agent.as_str()));
        match (self.registered, task) {
            (Some(id), Some(task)) if accepted => {
                let binding = store.bind(id, task, self.config.as_deref()).await.map_err(unavailable)?;
                if binding == BindOutcome::OtherTask {
                    store.unregister(id).await.map_err(unavailable)?;
                }
            }
            // A send that fails may have made a task all the same, whose notifications still count.
            (Some(id), _) if self.fresh && !self.method.sends() => {
                store.unregister(id).await.map_err(unavailable)?
            }
            _ => {}
        }
        if let Some(id) = self.registered.filter(|_| self.over) {
            store.release_webhook(ids.owner_key, id).await.map_err(unavailable)?;
        }
        Ok(())
    }
}

/// Each config costs a read of the store. Any past this many are left out of the answer.
const MAX_READ_BACK: usize = 1000;
