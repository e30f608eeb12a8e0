//! A call's way through the checks. Each stage consumes the one before, and only the last can be sent.

use std::sync::Arc;

use bytes::Bytes;
use gate_content::contract::{Notes, Validation};
use gate_content::guard::Direction;
use gate_content::text::clean_call;
use gate_policy::{Agent, Arrival, Caller, Permit};
use gate_protocol::{Call, Dialect, ListQuery, Method, Outgoing, Refusal, ReplyFormat};
use gate_sanitize::Cleaner;
use gate_state::Slot;
use http::request::Parts;
use tokio::time::Instant;

use super::admission::{self, RateCheck};
use super::authorize::{self, Authorization};
use crate::agents::KnownCard;
use crate::gateway::snapshot::Snapshot;
use crate::net::budget::Lease;
use crate::pipeline::agent_client::AgentClient;
use crate::pipeline::ids::{Ids, Reach};
use crate::pipeline::reply::Wait;
use crate::pipeline::translator::Translator;
use crate::pipeline::webhook_change::WebhookChange;
use crate::telemetry::Record;

/// A call that has one reading, from a known caller to a known agent. Nothing else is known of it.
pub struct Parsed<'j> {
    /// Boxed, like the ids below, since each stage moves it.
    pub(crate) call: Box<Call<'j>>,
    /// What `call` was parsed from.
    pub(crate) json: &'j Bytes,
    pub(crate) format: ReplyFormat,
    pub(crate) head: Arc<Parts>,
    pub(crate) caller: Caller,
    pub(crate) arrival: Arrival,
    pub(crate) agent: Arc<Agent>,
    pub(crate) snapshot: Arc<Snapshot>,
    pub(crate) started: Instant,
}

/// A call with no hidden characters.
pub struct Cleaned<'j>(Parsed<'j>);

/// A call that a rule allows and the agent supports.
pub struct Authorized<'j>(Box<AllowedCall<'j>>);

/// Boxed, since each later stage moves it.
struct AllowedCall<'j> {
    call: Box<Call<'j>>,
    json: &'j Bytes,
    format: ReplyFormat,
    /// What the agent will be called in.
    dialect: Dialect,
    client: AgentClient,
    authorization: Authorization,
    started: Instant,
}

/// A call whose task and context are the caller's to name.
pub struct Opened<'j>(Box<AllowedCall<'j>>, Box<Ids>);

/// A call that is within its rate limits and quotas.
pub struct Admitted<'j>(Opened<'j>, Slot);

/// A call that holds nothing that a guard would stop.
pub struct Guarded<'j>(Admitted<'j>);

/// A call that meets the agent's input contract.
pub struct Validated<'j>(Admitted<'j>);

/// A call as the agent will get it.
pub struct Outbound(Job, Box<OutboundCall>);

/// What forwarding needs of an [`Outbound`].
pub(in crate::pipeline) struct OutboundCall {
    /// A change of webhooks that waits for the agent to accept it.
    pub(in crate::pipeline) change: Option<Box<WebhookChange>>,
    pub(in crate::pipeline) translator: Translator,
    pub(in crate::pipeline) wait: Option<Wait>,
    pub(in crate::pipeline) client: AgentClient,
    pub(in crate::pipeline) permit: Permit,
    pub(in crate::pipeline) ids: Box<Ids>,
    pub(in crate::pipeline) slot: Slot,
    /// When the request arrived, which its deadline counts from.
    pub(in crate::pipeline) started: Instant,
}

/// Who answers a call.
pub(in crate::pipeline) enum Job {
    /// The agent.
    Send(Outgoing),
    /// The gateway, from its own index.
    List(Box<ListQuery>),
}

impl<'j> Parsed<'j> {
    /// Removes hidden characters.
    pub fn clean(mut self, record: &mut Record) -> Result<Cleaned<'j>, Refusal> {
        record.repaired |= self.call.repairs();
        let mut cleaner = Cleaner::new(self.agent.unicode);
        let cleaned = clean_call(&mut self.call, &mut cleaner);
        record.stripped_in = cleaner.counts();
        cleaned.map(|()| Cleaned(self))
    }
}

impl<'j> Cleaned<'j> {
    /// Asks the policy, and then the agent's card.
    pub async fn authorize(self, record: &mut Record) -> Result<Authorized<'j>, Refusal> {
        let Parsed { mut call, json, format, head, caller, arrival, agent, snapshot, started } = self.0;
        if agent.caller_task_ids {
            call.let_caller_name_task();
        }
        let authorization = Authorization::ask(&snapshot.policy, &caller, &agent, &call, arrival, record)
            .map_err(|denial| denial.refusal)?;
        // The gateway signs for this name, so it must be one that the policy or the card knows.
        let known_skill = |card: &KnownCard| {
            let skill = call.declared_skill()?;
            (authorization.permit.show_skills().is_some() || card.has_skill(&skill))
                .then(|| skill.into_owned())
        };
        let client = AgentClient::new(snapshot, agent, caller, head, known_skill).await?;
        let dialect = authorize::support(&client, &call)?;
        record.agent_dialect = Some(dialect);
        Ok(Authorized(Box::new(AllowedCall { call, json, format, dialect, client, authorization, started })))
    }
}

impl<'j> Authorized<'j> {
    /// Verifies the seals on the call's task and context.
    pub fn open_ids(self) -> Result<Opened<'j>, Refusal> {
        // A webhook on another's task would outlast the rule, and reading one would show its token.
        let AllowedCall { call, client, authorization, .. } = &*self.0;
        let any_task = authorization.permit.any_task() && !call.concerns_webhooks();
        let ids = Ids::open(client.sealer(), &client.caller, call, any_task)?;
        Ok(Opened(self.0, Box::new(ids)))
    }
}

impl<'j> Opened<'j> {
    /// Takes what the call needs of the budget, its rate limits and its quotas.
    pub async fn admit(
        mut self,
        rates: &mut RateCheck,
        lease: &mut Lease,
        record: &mut Record,
    ) -> Result<Admitted<'j>, Refusal> {
        let (AllowedCall { call, dialect, client, .. }, ids) = (&mut *self.0, &mut self.1);
        let slot = admission::admit(client, call, dialect.binding, ids, rates, lease, record).await?;
        Ok(Admitted(self, slot))
    }
}

impl<'j> Admitted<'j> {
    /// Has the guards read the request.
    pub async fn guard(mut self, lease: &mut Lease, record: &mut Record) -> Result<Guarded<'j>, Refusal> {
        let Self(Opened(allowed, _), _) = &mut self;
        let AllowedCall { call, client, .. } = &mut **allowed;
        super::guard::built_in(client, call, lease, record)?;
        if let Some(panel) = client.scanners(Direction::Request) {
            Box::pin(super::scan::scan(panel, call, client.agent.unicode, lease, record)).await?;
        }
        Ok(Guarded(self))
    }
}

impl<'j> Guarded<'j> {
    /// Applies the rule's limits on skills, and the agent's input contract. Conditions must still hold after it.
    pub async fn validate(
        mut self,
        lease: &mut Lease,
        record: &mut Record,
    ) -> Result<Validated<'j>, Refusal> {
        let Admitted(Opened(allowed, ids), _) = &mut self.0;
        let AllowedCall { call, dialect, client, authorization, .. } = &mut **allowed;
        let check_skill = |permit: &Permit, call: &Call<'_>| match call.method().sends() {
            true => permit.check_skill(call.declared_skill().as_deref()),
            false => Ok(()),
        };
        check_skill(&authorization.permit, call)?;
        let contracts = &client.agent.contracts;
        let continues = match ids.task().filter(|_| call.method().sends()) {
            // Where every send names a task, only the agent knows whether it exists.
            Some(task) if call.caller_names_task() && contracts.follow_up.is_some() => {
                Box::pin(client.fetch_task(*dialect, task, ids.placement(), lease)).await?.is_some()
            }
            task => task.is_some(),
        };
        let (mut cleaner, mut notes) = (Cleaner::new(client.agent.unicode), Notes::default());
        let limits = client.limits().content();
        let validated =
            Validation { contracts, limits, cleaner: &mut cleaner, notes: &mut notes }.call(call, continues);
        record.stripped_in += cleaner.counts();
        record.note(notes);
        validated?;
        authorization.renew(client, call, ids, record)?;
        // The contract may have dropped the skill, which a rule may require.
        check_skill(&authorization.permit, call)?;
        Ok(Validated(self.0))
    }
}

impl Validated<'_> {
    /// Puts in the agent's own ids and the relay in place of any webhook, and writes the call in the agent's dialect.
    pub async fn encode(self, record: &mut Record) -> Result<Outbound, Refusal> {
        let Admitted(Opened(allowed, mut ids), slot) = self.0;
        let AllowedCall { mut call, json, format, dialect, client, authorization, started } = *allowed;
        record.dropped_references = ids.unseal(client.sealer(), &client.caller, &mut call);
        record.any_task = ids.reach == Reach::Foreign;
        let translates = client.translates(dialect);
        let wait = translates.then(|| Wait::of(&call)).flatten();
        let mut translator = Translator::of_call(&call, format, dialect, translates);
        let mut change = None;
        if call.concerns_webhooks() {
            let begun = WebhookChange::begin(&client, &mut call, dialect.binding, &mut ids);
            change = Some(Box::new(Box::pin(begun).await?));
        }
        let job = match call.list_query().filter(|_| ids.reach != Reach::LeftToAgent) {
            Some(query) => Job::List(Box::new(query.clone())),
            None => {
                let tenant = client.card.route(dialect)?.tenant.as_deref();
                Job::Send(translator.request(&mut call, json, tenant)?)
            }
        };
        translator.audit(record);
        Ok(Outbound(
            job,
            Box::new(OutboundCall {
                change,
                translator,
                wait,
                client,
                permit: authorization.permit,
                ids,
                slot,
                started,
            }),
        ))
    }
}

impl Outbound {
    pub(in crate::pipeline) fn into_parts(self) -> (Job, Box<OutboundCall>) {
        (self.0, self.1)
    }
}

impl OutboundCall {
    pub(in crate::pipeline) fn sends(&self) -> bool {
        self.translator.agent.method.is_some_and(Method::sends)
    }

    pub(in crate::pipeline) fn streams(&self) -> bool {
        self.translator.agent.method.is_some_and(Method::streams)
    }

    pub(in crate::pipeline) fn starts_task(&self) -> bool {
        self.sends() && self.ids.task().is_none()
    }

    pub(in crate::pipeline) fn has_deleted_webhook(&self) -> bool {
        self.change.as_ref().is_some_and(|change| change.has_deleted())
    }
}
