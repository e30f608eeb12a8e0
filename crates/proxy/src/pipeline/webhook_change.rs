//! A call that registers, reads or deletes a webhook: what is done before the agent is asked, and after it has answered.

use std::time::Duration;

use gate_protocol::{Binding, Call, Method, Reason, Refusal, WebhookConfig, WebhookReply};
use gate_sanitize::Cleaner;
use gate_state::{BindOutcome, Key, NewWebhook, Registered, Store, Unavailable, Webhook};

use super::agent_client::AgentClient;
use super::ids::Ids;
use crate::gateway::store::unavailable;
use crate::webhooks::{self, Registration};

/// Each config costs a read of the store. Any past this many are left out of an answer.
const MAX_READ_BACK: usize = 1000;

/// A webhook that is not bound lasts a quarter of an hour, so that is how long binding is tried.
const BIND_ATTEMPTS: usize = 180;
const BIND_INTERVAL: Duration = Duration::from_secs(5);

/// What became of a call at the agent.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum AgentOutcome {
    Accepted,
    /// It answered with an error of the protocol.
    Rejected,
    /// There was no answer that could be used.
    Failed {
        maybe_sent: bool,
    },
}

/// What is left to do about a webhook once the agent has answered.
pub(super) struct WebhookChange {
    method: Method,
    /// The config's id at the agent.
    config_id: Option<String>,
    effect: Effect,
}

enum Effect {
    None,
    /// It is stored, but replaces no other and soon expires unless the agent accepts it.
    Added(Key),
    /// It was there before.
    Kept(Key),
    /// It was there before, and becomes this if the agent accepts.
    Updated(Key, Box<Registration>),
    Deleted,
}

impl WebhookChange {
    /// Registers, updates or deletes the call's webhook, and points the call at the relay. `binding` is the agent's.
    pub(super) async fn begin(
        client: &AgentClient,
        call: &mut Call<'_>,
        binding: Binding,
        ids: &mut Ids,
    ) -> Result<Self, Refusal> {
        let (method, config_id) = (call.method(), call.webhook_id().map(str::to_owned));
        let effect = match (call.webhook().cloned(), &config_id) {
            (Some(config), _) => register(client, call, binding, ids, config).await?,
            (None, Some(config_id)) if method == Method::PushDelete => delete(client, ids, config_id).await?,
            (None, _) => Effect::None,
        };
        Ok(Self { method, config_id, effect })
    }

    pub(super) fn has_deleted(&self) -> bool {
        matches!(self.effect, Effect::Deleted)
    }

    fn id(&self) -> Option<Key> {
        match self.effect {
            Effect::Added(id) | Effect::Kept(id) | Effect::Updated(id, _) => Some(id),
            Effect::None | Effect::Deleted => None,
        }
    }

    /// Writes the agent's answer with the caller's own configs in place of the relay's.
    pub(super) async fn restore(
        &mut self,
        client: &AgentClient,
        ids: &Ids,
        reply: WebhookReply<'_>,
        cleaner: &mut Cleaner,
    ) -> Result<Vec<u8>, Refusal> {
        let task =
            ids.mapped.task.as_ref().ok_or_else(|| Reason::TaskNotFound.because("the call names no task"))?;
        let is_own = |stored: &Webhook| {
            stored.owner == ids.owner_key && stored.task.as_ref().is_none_or(|bound| *bound == task.upstream)
        };
        let mut configs = Vec::new();
        for (url, config_id) in reply.configs().take(MAX_READ_BACK) {
            let stored = match webhooks::secret_in(url) {
                Some(secret) => client.store().webhook(webhooks::id_of(secret)).await.map_err(unavailable)?,
                None => None,
            };
            let Some(stored) = stored.filter(is_own) else {
                configs.push(None);
                continue;
            };
            // The agent may have chosen the id, and a delete will use it.
            if Some(stored.id) == self.id() {
                self.config_id = config_id.map(str::to_owned);
            } else if stored.config.as_deref() != config_id {
                let _ =
                    client.store().bind(stored.id, &task.upstream, config_id).await.map_err(unavailable)?;
            }
            configs.push(match &self.effect {
                Effect::Updated(id, updated) if *id == stored.id => Some(updated.config.clone()),
                _ => Registration::open(&client.snapshot.secrets, stored.id, &stored.blob)
                    .map(|known| known.config),
            });
        }
        reply.restore(task, &configs, cleaner)
    }

    /// Binds the webhook that came with a message, now that the agent has replied. `goes_on` says that there is a task to report on.
    pub(super) async fn accept_with_send(self, client: &AgentClient, ids: &Ids, goes_on: bool) {
        let Some(id) = self.id() else { return };
        let (store, owner, task) = (client.store().clone(), ids.owner_key, ids.task().map(str::to_owned));
        let attempt = async move || {
            if let Some(task) = &task {
                bind(&store, id, task, self.config_id.as_deref()).await?;
            }
            if goes_on { Ok(()) } else { store.release_webhook(owner, id).await }
        };
        // The agent has done the work, so its reply must not wait for a store that is away.
        if let Err(error) = attempt().await {
            tracing::warn!("a webhook could not be bound to its task yet: {error}");
            tokio::spawn(async move {
                for _ in 0..BIND_ATTEMPTS {
                    tokio::time::sleep(BIND_INTERVAL).await;
                    if attempt().await.is_ok() {
                        break;
                    }
                }
            });
        }
    }

    /// Brings the store in line with any other outcome. It fails if the agent accepted a webhook that the store does not keep.
    pub(super) async fn conclude(
        self,
        client: &AgentClient,
        ids: &Ids,
        outcome: AgentOutcome,
    ) -> Result<(), Refusal> {
        let store = client.store();
        match (self.id(), ids.task(), outcome) {
            (Some(id), Some(task), AgentOutcome::Accepted) => {
                if let Effect::Updated(_, updated) = &self.effect {
                    amend(client, updated).await?;
                }
                bind(store, id, task, self.config_id.as_deref()).await.map_err(unavailable)
            }
            // A send that failed may have reached its task all the same, whose notifications still count.
            _ if self.method.sends() && outcome != (AgentOutcome::Failed { maybe_sent: false }) => Ok(()),
            _ => {
                if let Effect::Added(id) = self.effect {
                    // If this fails, it expires by itself.
                    drop(store.unregister(id).await);
                }
                Ok(())
            }
        }
    }
}

async fn register(
    client: &AgentClient,
    call: &mut Call<'_>,
    binding: Binding,
    ids: &mut Ids,
    config: WebhookConfig,
) -> Result<Effect, Refusal> {
    webhooks::check_config(&client.caller, &client.agent, &config)?;
    // A notification may come before the reply, and must seal the task as the reply will.
    let replica = client.upstream.pick_connected(ids.placement(), binding).await?.tag();
    ids.place(client.sealer(), replica);
    let (existing, name) = (task_webhooks(client, ids).await?, call.webhook_id());
    let (caller, version) = (client.caller.snapshot(), call.dialect().version);
    let (secret, effect) = match predecessor(client, &existing, name, &config) {
        Some(known) if known.config == config && known.caller == caller && known.version == version => {
            (known.secret.clone(), Effect::Kept(known.id()))
        }
        Some(known) => {
            let updated = Registration { config, caller, version, ..known };
            let (secret, id) = (updated.secret.clone(), updated.id());
            if call.method().sends() {
                // This turn's notifications may come before its reply.
                amend(client, &updated).await?;
                (secret, Effect::Kept(id))
            } else {
                (secret, Effect::Updated(id, Box::new(updated)))
            }
        }
        None => {
            let others = existing.iter().filter(|stored| name.is_none() || stored.config.as_deref() != name);
            if others.count() >= client.limits().webhooks_per_task {
                return Err(over_quota("the task has too many webhooks"));
            }
            let new = Registration {
                secret: webhooks::new_secret(&client.snapshot.secrets)?,
                config,
                caller,
                agent: client.agent.name.to_string(),
                owner: ids.owner.clone(),
                version,
                task: ids.mapped.task.clone(),
                context: ids.mapped.context.clone(),
                affinity_token: ids.affinity_token(client.sealer(), replica),
            };
            let (id, blob) = (new.id(), new.encrypt(&client.snapshot.secrets)?);
            let stored = NewWebhook { id, owner: ids.owner_key, task: ids.task().map(str::to_owned), blob };
            match client.store().register(stored).await.map_err(unavailable)? {
                Registered::Stored => (new.secret, Effect::Added(id)),
                Registered::Full => return Err(over_quota("too many webhooks on unfinished tasks")),
            }
        }
    };
    call.redirect_webhook(webhooks::relay_url(&client.snapshot.policy.listen, &secret));
    Ok(effect)
}

/// The webhook that `config` repeats or updates. Keeping its secret keeps its queue, in order.
/// Another principal's is never taken over: its queue holds what that principal may see.
fn predecessor(
    client: &AgentClient,
    existing: &[Webhook],
    name: Option<&str>,
    config: &WebhookConfig,
) -> Option<Registration> {
    let candidates = existing.iter().filter_map(|stored| {
        let known = Registration::open(&client.snapshot.secrets, stored.id, &stored.blob)?;
        let repeats = name.is_none() && known.config == *config;
        let named = stored.is_named(name.or(stored.task.as_deref())?);
        (known.caller.principal == *client.caller.principal() && (repeats || named)).then_some(known)
    });
    candidates.max_by_key(|known| known.config == *config)
}

/// The caller wants no more of these, so they stop before the agent is asked.
async fn delete(client: &AgentClient, ids: &Ids, config_id: &str) -> Result<Effect, Refusal> {
    let mut effect = Effect::None;
    for stored in task_webhooks(client, ids).await?.iter().filter(|stored| stored.is_named(config_id)) {
        client.store().unregister(stored.id).await.map_err(unavailable)?;
        effect = Effect::Deleted;
    }
    Ok(effect)
}

async fn bind(store: &Store, id: Key, task: &str, config_id: Option<&str>) -> Result<(), Unavailable> {
    match store.bind(id, task, config_id).await? {
        // The agent has used it for two tasks.
        BindOutcome::OtherTask => store.unregister(id).await,
        BindOutcome::Bound | BindOutcome::Missing => Ok(()),
    }
}

async fn amend(client: &AgentClient, updated: &Registration) -> Result<(), Refusal> {
    let exists = client
        .store()
        .amend(updated.id(), updated.encrypt(&client.snapshot.secrets)?)
        .await
        .map_err(unavailable)?;
    exists
        .then_some(())
        .ok_or_else(|| Reason::Unavailable.because("the webhook was deleted while it was being updated"))
}

async fn task_webhooks(client: &AgentClient, ids: &Ids) -> Result<Vec<Webhook>, Refusal> {
    match ids.task() {
        Some(task) => client.store().webhooks(ids.owner_key, task).await.map_err(unavailable),
        None => Ok(Vec::new()),
    }
}

fn over_quota(cause: &'static str) -> Refusal {
    Reason::OverQuota.because(cause).retry_after(Duration::from_secs(60))
}
