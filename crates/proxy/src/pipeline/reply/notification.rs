//! Takes an agent's notification through the checks and into the outbox. It is stored before the agent
//! hears that it arrived, since SDK agents never try twice.

use std::sync::Arc;
use std::time::Duration;

use gate_content::guard::Direction;
use gate_content::scan::Sentences;
use gate_content::text::Runs;
use gate_protocol::{Phase, Reason, Refusal, ReplyFormat};
use gate_state::{Enqueued, Intake, Key, Route, Webhook};
use http::Request;
use tokio::time::{Instant, sleep, timeout};

use super::checks::Replies;
use super::error::ReplyError;
use super::index::TaskIndex;
use super::path::ReplyPath;
use super::stream_state::{MAX_MESSAGE_WAIT, StreamState};
use crate::gateway::snapshot::Snapshot;
use crate::gateway::store::unavailable;
use crate::net::budget::Lease;
use crate::pipeline::agent_client::AgentClient;
use crate::pipeline::ids::Ids;
use crate::pipeline::translator::Translator;
use crate::telemetry::{Event, Record, Telemetry};
use crate::webhooks::{self, Entitled, Notification, Registration};

/// An agent sends one task's notifications in turn, so a race is rare and short.
const MAX_RACES: usize = 64;

/// How long an agent is kept waiting for room in a queue that is draining. The Python SDK gives up after 5 s.
const MAX_QUEUE_WAIT: Duration = Duration::from_secs(4);

/// How often to look for room that another replica has made.
const QUEUE_POLL: Duration = Duration::from_millis(50);

/// One webhook, open for a notification.
pub(crate) struct Inbox {
    client: AgentClient,
    registration: Registration,
    stored: Webhook,
    route: Route,
    /// The agent sends `application/a2a+json`.
    a2a_json: bool,
}

impl Inbox {
    pub(crate) async fn new(
        snapshot: Arc<Snapshot>,
        registration: Registration,
        stored: Webhook,
        Entitled { caller, agent, destination, .. }: Entitled,
        a2a_json: bool,
    ) -> Result<Self, Refusal> {
        let route = webhooks::route(&caller, &destination.url);
        let no_request = Arc::new(Request::new(()).into_parts().0);
        let client = AgentClient::new(snapshot, agent, caller, no_request, |_| None).await?;
        Ok(Self { client, registration, stored, route, a2a_json })
    }

    /// Checks and stores one notification.
    pub(crate) async fn accept(
        mut self,
        json: &[u8],
        lease: &mut Lease,
        telemetry: &Arc<Telemetry>,
        record: &mut Record,
    ) -> Result<(), Refusal> {
        let format =
            ReplyFormat::of_notification(json, self.registration.version, self.client.limits().json())?;
        for _ in 0..MAX_RACES {
            lease.shrink_to(json.len());
            let mut replies = self.replies(&format);
            let checked = replies.process(json, lease).await.map_err(|error| match error {
                ReplyError::Refused(refusal) => refusal,
                ReplyError::Agent(_) => Reason::InvalidReply.because("a notification is an error"),
            });
            if !replies.index.has_seen_a_reply() {
                return checked;
            }
            if checked.is_err() {
                replies.refuse_notification()?;
            }
            // A refusal changes the state too: it drops the text that was held for what was refused.
            let (intake, waits) = self.intake(&mut replies, record).await?;
            if self.enqueue(intake).await? {
                if waits {
                    tokio::spawn(self.release_later(format, Arc::clone(telemetry)));
                }
                return checked;
            }
            self.stored = Self::find(&self.client.snapshot, self.stored.id).await?;
        }
        Err(Reason::Overloaded.because("too many notifications came at once"))
    }

    /// The webhook as it is stored now.
    pub(crate) async fn find(snapshot: &Snapshot, id: Key) -> Result<Webhook, Refusal> {
        snapshot.store.webhook(id).await.map_err(unavailable)?.ok_or_else(webhooks::unknown)
    }

    /// The checks, as the last notification left them.
    fn replies(&self, format: &ReplyFormat) -> Box<Replies> {
        let (client, stored) = (&self.client, &self.stored);
        let ids = Ids::of_webhook(client.sealer(), &self.registration, stored.task.as_deref());
        let exists = self.registration.task.is_some() || stored.version > 0;
        let state = StreamState::of_webhook(&client.snapshot.secrets, stored.id, &stored.stream, exists)
            .under(&client.guards(Direction::Reply), exists);
        let origin = (None, client.snapshot.credentials.held(&client.agent));
        let version = if client.translates(format.dialect) {
            self.registration.version
        } else {
            format.dialect.version
        };
        Replies::new(
            client.clone(),
            Translator::of_notification(format.clone(), version),
            ids,
            TaskIndex::default(),
            ReplyPath::Events(state),
            origin,
            None,
        )
    }

    /// What to store, and whether a status message waits in it.
    async fn intake(&self, replies: &mut Replies, record: &mut Record) -> Result<(Intake, bool), Refusal> {
        let shrunk =
            replies.release(Runs::shrink).await.and(replies.release_sentences(Sentences::shrink).await);
        let output = replies.flush(record).await;
        shrunk?;
        record.events = output.len() as u64;
        let (phase, id, task) =
            (replies.index.phase(), self.stored.id, replies.ids.task().map(str::to_owned));
        let (stream, waits) = match &mut replies.path {
            ReplyPath::Events(state) => {
                let waits = state.runs.has_waiting_message() || replies.scanning.waiting_since.is_some();
                (state.store(&self.client.snapshot.secrets, id)?, waits)
            }
            ReplyPath::Answer(_) | ReplyPath::Listed { .. } => Default::default(),
        };
        let a2a_json =
            self.a2a_json && replies.translator.caller().dialect == replies.translator.agent.dialect;
        let notifications =
            output.iter().map(|checked| Notification { a2a_json, json: checked.json() }.store());
        let intake = Intake {
            id,
            task,
            route: self.route,
            version: self.stored.version,
            stream,
            notifications: notifications.collect(),
            ended: phase == Some(Phase::Ended),
            urgent: phase.is_some_and(|phase| phase != Phase::Running),
        };
        Ok((intake, waits))
    }

    /// Stores `intake`, unless another came first. An agent that outruns a healthy receiver is slowed to its pace.
    #[expect(clippy::disallowed_methods, reason = "`intake` makes each notification from a `Checked`")]
    async fn enqueue(&self, intake: Intake) -> Result<bool, Refusal> {
        let (store, deadline) = (self.client.store(), Instant::now() + MAX_QUEUE_WAIT);
        loop {
            let dequeued = store.dequeued();
            match store.enqueue(intake.clone()).await.map_err(unavailable)? {
                Enqueued::Stored => return Ok(true),
                Enqueued::Stale => return Ok(false),
                Enqueued::Full { draining: true } if Instant::now() < deadline => {
                    drop(timeout(QUEUE_POLL, dequeued).await)
                }
                Enqueued::Full { .. } => {
                    return Err(Reason::OverQuota.because("too many notifications are waiting"));
                }
                Enqueued::OtherTask => {
                    return Err(Reason::InvalidReply
                        .because("the notification is about another task than its webhook's"));
                }
                Enqueued::Missing => return Err(webhooks::unknown()),
            }
        }
    }

    /// Lets a status message that waits go on as it stands, unless a notification has come since.
    async fn release_later(mut self, format: ReplyFormat, telemetry: Arc<Telemetry>) {
        sleep(MAX_MESSAGE_WAIT).await;
        match Self::find(&self.client.snapshot, self.stored.id).await {
            Ok(stored) if stored.version == self.stored.version + 1 => self.stored = stored,
            _ => return,
        }
        let mut record = telemetry.event(Event::Notification);
        self.registration.describe(&self.client.snapshot.policy, &mut record);
        record.detail = Some("a status message has waited long enough".into());
        let mut replies = self.replies(&format);
        let released = replies.release(Runs::release_messages).await;
        let released = released.and(replies.release_sentences(Sentences::release_waiting).await);
        let stored = async { self.enqueue(self.intake(&mut replies, &mut record).await?.0).await };
        record.refusal = stored.await.and(released).err();
    }
}
