//! Waits for an agent that answers a send before it has done the work, since some clients cannot poll.

use std::time::Duration;

use gate_protocol::{Call, Method, Reason, TaskState, translate};
use gate_sanitize::Counts;
use tokio::time::{Instant, sleep, timeout_at};

use super::checks::{Checked, Replies};
use super::error::ReplyError;
use super::index::TaskIndex;
use super::path::ReplyPath;
use crate::net::budget::Lease;
use crate::telemetry::Record;

/// The pause before each fetch doubles, so that a quick task is seen soon and a slow one costs little.
const FIRST_PAUSE: Duration = Duration::from_millis(20);
const MAX_PAUSE: Duration = Duration::from_secs(1);

/// A caller's wish to be answered only when its task has ended or paused.
pub(in crate::pipeline) struct Wait {
    history_length: Option<i32>,
}

impl Wait {
    pub(in crate::pipeline) fn of(call: &Call<'_>) -> Option<Self> {
        (call.method() == Method::Send && translate::waits(call))
            .then(|| Self { history_length: translate::history_length(call) })
    }

    /// Whether the agent has answered too soon.
    pub(in crate::pipeline) fn is_needed(replies: &Replies) -> bool {
        matches!(replies.index.status(), Some((TaskState::Submitted | TaskState::Working, _)))
    }

    /// Fetches the task that `sent` gave as `answer`, until it stops. If the agent cannot say by
    /// `deadline`, the last answer stands, which gives the caller an id to ask again with.
    pub(in crate::pipeline) async fn until_stopped(
        self,
        sent: &Replies,
        mut answer: Vec<Checked>,
        deadline: Instant,
        lease: &mut Lease,
        record: &mut Record,
    ) -> Result<Vec<Checked>, ReplyError> {
        let mut pause = FIRST_PAUSE;
        let gave_up = loop {
            lease.shrink_to(answer.iter().map(|checked| checked.json().len()).sum());
            record.forwarded();
            let fetched = timeout_at(deadline, self.fetch_after(pause, sent, lease)).await;
            record.answered();
            let (mut replies, end) = match fetched {
                Ok(Ok(fetched)) => fetched,
                Ok(Err(error)) => break error,
                Err(_late) => break Reason::AgentTimeout.because("the task is still running").into(),
            };
            // The record describes the one answer that leaves.
            (record.stripped_out, record.dropped_parts) = (Counts::default(), 0);
            let (output, end) = replies.finish(end, record).await;
            end?;
            if !Self::is_needed(&replies) {
                return Ok(output);
            }
            (answer, pause) = (output, MAX_PAUSE.min(2 * pause));
        };
        record.detail = Some(match gave_up {
            ReplyError::Refused(refusal) => format!("the wait for the task ended: {refusal}"),
            ReplyError::Agent(checked) => {
                format!("the wait for the task ended: the agent answered error {}", checked.error().code)
            }
        });
        Ok(answer)
    }

    /// Gives the checks of the fetched task, and their outcome. It fails if no task came.
    async fn fetch_after(
        &self,
        pause: Duration,
        sent: &Replies,
        lease: &mut Lease,
    ) -> Result<(Box<Replies>, Result<(), ReplyError>), ReplyError> {
        let Replies { client, translator, ids, path, .. } = sent;
        let (Some(task), ReplyPath::Answer(permit)) = (ids.task(), path) else {
            return Err(Reason::InvalidReply.because("the reply names no task").into());
        };
        sleep(pause).await;
        let (dialect, timeout) = (translator.agent.dialect, client.agent.timeout);
        let (format, mut response) =
            client.ask_for_task(dialect, task, self.history_length, ids.placement(), timeout).await?;
        let mut replies = Replies::new(
            client.clone(),
            translator.of_polled(format),
            ids.clone(),
            TaskIndex::default(),
            ReplyPath::Answer(permit.clone()),
            response.origin(),
            None,
        );
        match replies.process_whole(&mut response, timeout, lease).await {
            Err(error) if !replies.index.has_seen_a_reply() => Err(error),
            end => Ok((replies, end)),
        }
    }
}
