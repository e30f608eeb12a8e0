//! Puts a policy test's sample through the checks that live replies get.

use gate_protocol::{Answer, Binding, Dialect, Reason, Refusal, ReplyFormat, Version};
use gate_sanitize::Cleaner;

use super::{Notes, Screen};
use crate::{Agent, Exposure, Limits};

/// Whether an artifact called `name`, holding one part in A2A 1.0's JSON, would reach a caller.
pub fn judge_sample(agent: &Agent, name: Option<&str>, part: &str) -> Result<(), Refusal> {
    // A paused task has its text judged, and need not have the required artifacts yet.
    let task = format!(
        r#"{{"id":"sample","status":{{"state":"TASK_STATE_INPUT_REQUIRED"}},"artifacts":[{{"artifactId":"sample","name":{},"parts":[{part}]}}]}}"#,
        serde_json::Value::from(name),
    );
    let (limits, form) =
        (Limits::default(), ReplyFormat::bare_task(Dialect::new(Version::V1_0, Binding::JsonRpc)));
    let Answer::Result(envelope) = Answer::parse(&form, task.as_bytes(), limits.json())? else {
        return Err(Reason::InvalidReply.because("the sample is not an artifact"));
    };
    let (mut reply, mut cleaner, mut notes) =
        (envelope.into_reply()?, Cleaner::new(agent.unicode), Notes::default());
    let _ = Screen { agent, limits: &limits, cleaner: &mut cleaner, notes: &mut notes }.reply(
        &mut reply,
        Exposure::ALL,
        None,
    )?;
    // A test says what the contract means, whether or not it is enforced yet.
    match notes.observed.pop() {
        Some(cause) => Err(Reason::ReplyContract.because(cause)),
        None if notes.dropped_parts > 0 => Err(Reason::ReplyContract.because("the part is dropped")),
        None => Ok(()),
    }
}
