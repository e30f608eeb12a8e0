//! Finishes a task's artifacts before the caller is told that the task has paused or ended.

use gate_protocol::{Answer, Reason, Refusal, Reply, ReplyFormat, TaskState};

use super::{Inspector, Sink};
use crate::net::budget::Lease;

impl Inspector {
    pub(super) async fn settle_artifacts(
        &mut self,
        state: TaskState,
        lease: &mut Lease,
        sink: &mut impl Sink,
    ) -> Result<(), Refusal> {
        let (Some(following), Some(task)) = (&self.following, &self.ids.shown.task) else { return Ok(()) };
        let (task, context) =
            (task.agent.clone(), self.ids.shown.context.as_ref().map(|context| context.agent.clone()));
        for key in following.assemblies.due(state) {
            self.replay(&self.form.closing_event(&task, context.as_deref(), &key), sink)?;
        }
        if self
            .following
            .as_ref()
            .is_some_and(|it| it.assemblies.needs_snapshot(&self.access.agent.contracts, state))
        {
            for artifact in self.missed_artifacts(&task, lease).await? {
                self.replay(&self.form.artifact_event(&task, context.as_deref(), &artifact), sink)?;
            }
        }
        Ok(())
    }

    /// The artifacts that began before we joined. Their later chunks could not be judged alone, so
    /// they are fetched whole.
    async fn missed_artifacts(&mut self, task: &str, lease: &mut Lease) -> Result<Vec<Vec<u8>>, Refusal> {
        let unusable = |cause| {
            Reason::ReplyContract.because(format!("the task's earlier artifacts cannot be checked: {cause}"))
        };
        let own = self.form.dialect;
        let alike = self.access.card.dialects().filter(|dialect| dialect.shares_json_with(own));
        let dialect = alike
            .min_by_key(|dialect| *dialect != own)
            .ok_or_else(|| unusable("the agent serves no such version"))?;
        let json = self.access.fetch_task(dialect, task, self.ids.placement(), lease).await?;
        let json = json.ok_or_else(|| unusable("the agent no longer has the task"))?;
        let snapshot = self.read(&ReplyFormat::bare_task(dialect), &json)?;
        let Some(following) = self.following.as_mut().filter(|_| snapshot.task().as_deref() == Some(task))
        else {
            return Err(unusable("the agent answered with another task"));
        };
        following.assemblies.caught_up();
        let missed = snapshot
            .item
            .artifacts
            .iter()
            .filter(|artifact| !following.assemblies.has_followed(&artifact.key(&snapshot.doc)));
        Ok(missed.map(|artifact| snapshot.doc.to_bytes(artifact.node)).collect())
    }

    /// Checks an event that the gateway wrote in the agent's name.
    fn replay(&mut self, event: &[u8], sink: &mut impl Sink) -> Result<(), Refusal> {
        self.emit(&mut self.read(&self.form, event)?, sink)
    }

    /// Reads JSON that must be a task or an event, and not an error.
    pub(crate) fn read<'j>(&self, form: &ReplyFormat, json: &'j [u8]) -> Result<Reply<'j>, Refusal> {
        match Answer::parse(form, json, self.access.limits().json())? {
            Answer::Result(envelope) => envelope.into_reply(),
            Answer::Error(_) => Err(Reason::InvalidReply.because("an error stands in place of a task")),
        }
    }
}
