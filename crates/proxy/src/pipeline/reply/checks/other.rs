//! The answers that are neither a task nor a message.

use gate_content::guard::guard_json;
use gate_protocol::{Envelope, MappedIds, Method, Refusal, ReplyFormat, TaskPage};

use super::{Checked, Replies};
use crate::net::budget::Lease;
use crate::pipeline::reply::catch_up;
use crate::pipeline::reply::error::fails_a_list;
use crate::pipeline::reply::path::ReplyPath;

/// Checks an answer that was parsed from `json`.
pub(super) async fn check(
    replies: &mut Replies,
    envelope: Envelope<'_>,
    json: &[u8],
    lease: &mut Lease,
) -> Result<(), Refusal> {
    let (client, cleaner) = (&replies.client, &mut replies.text.cleaner);
    match (replies.translator.agent.method, &replies.path, &mut replies.change) {
        (Some(Method::List), ..) => check_page(replies, envelope.into_page()?, lease).await,
        (Some(Method::ExtendedCard), ReplyPath::Answer(permit), _) => {
            let (cards, source, format) =
                (client.snapshot.cards(), envelope.into_json()?, replies.translator.caller());
            let card =
                cards.extended(&client.caller, &client.agent, permit, format.dialect, &source, cleaner);
            let answer = format.result(card.await?.into_bytes());
            replies.conceal_secrets(answer)
        }
        (Some(Method::PushDelete), ..) => {
            replies.push(Checked::acknowledgement(replies.translator.caller()));
            Ok(())
        }
        (Some(Method::PushCreate | Method::PushGet | Method::PushList), _, Some(change)) => {
            // The answer will hold the caller's webhook token, which may equal a secret that the agent was sent. So
            // the agent's own bytes are searched for secrets, and not the answer.
            replies.text.secrets.check(json)?;
            let json = change.restore(client, &replies.ids, envelope.into_webhooks()?, cleaner).await?;
            let task = replies.ids.mapped.task.as_ref().map_or("", |task| &task.public);
            let mut json = replies.translator.webhooks(json, task, client.limits().json())?;
            gate_content::text::mask_relay_secrets(&mut json);
            replies.push(Checked { json, event_id: None });
            Ok(())
        }
        _ => {
            let answer = guard_json(envelope.into_cleaned(cleaner)?, &mut replies.text.guards)?;
            replies.conceal_secrets(answer)
        }
    }
}

/// The agent's own list, under `ownership: agent`. One failing task never fails a list.
async fn check_page(replies: &mut Replies, mut page: TaskPage, lease: &mut Lease) -> Result<(), Refusal> {
    let bare = ReplyFormat::bare_task(replies.translator.agent.dialect);
    for json in std::mem::take(&mut page.tasks) {
        let checked = async {
            let reply = &mut catch_up::parse(&replies.client, &bare, &json)?;
            // The agent has already left out artifacts that were not asked for.
            replies.path =
                ReplyPath::Listed { with_artifacts: !reply.item.artifacts.is_empty(), with_history: true };
            replies.check_item(reply, lease).await
        };
        match checked.await {
            Err(refusal) if fails_a_list(&refusal) => return Err(refusal),
            Err(refusal) => replies.left_out = Some(format!("a task was left out: {refusal}")),
            Ok(()) => {}
        }
        replies.ids.mapped = MappedIds::default();
    }
    let page = Checked::page(replies.translator.caller(), page, replies.output.drain(..));
    replies.conceal_secrets(page.json)
}
