//! Requests: each method's parameters, and the envelope or path that carries them.

use bytes::Bytes;
use http::Method as Verb;
use percent_encoding::utf8_percent_encode;

use super::walk::write_members;
use super::writer::{self, Direction, LeftOut, Writer, integer, present};
use super::{objects, webhooks};
use crate::call::rest::{RESERVED, check_id};
use crate::dialect::JsonFlavor;
use crate::json::{JsonLimits, Kind, New, NodeId};
use crate::{Binding, Call, Method, Outgoing, Reason, Refusal, ReplyFormat, RestPath, Target, Version};

/// Whether a send asks to be answered only once its task has ended or paused.
pub fn waits(call: &Call<'_>) -> bool {
    let Some(configuration) = present(&call.doc, call.params, "configuration") else { return true };
    let flag = |key| present(&call.doc, configuration, key).map(|flag| call.doc.literal(flag) == "true");
    match call.dialect().flavor() {
        JsonFlavor::V1 => flag("returnImmediately") != Some(true),
        JsonFlavor::V03JsonRpc | JsonFlavor::V01 => flag("blocking") != Some(false),
        // ProtoJSON leaves out a false.
        JsonFlavor::V03Proto => flag("blocking") == Some(true),
    }
}

/// The `historyLength` that the caller wrote.
pub fn history_length(call: &Call<'_>) -> Option<i32> {
    integer(&call.doc, present(&call.doc, history_holder(call)?, "historyLength")?)
}

/// Puts `length`, or nothing, in place of any `historyLength` that the caller wrote, and gives the limit that it had set.
pub fn ask_for_history(call: &mut Call<'_>, length: Option<i32>) -> Option<usize> {
    let node = present(&call.doc, history_holder(call)?, "historyLength")?;
    let written = integer(&call.doc, node);
    match length {
        Some(length) => call.doc.set(node, New::Json(Kind::Number, &length.to_string())),
        None => call.doc.remove(node),
    }
    // In 0.3, zero means no limit.
    written.filter(|written| *written != 0 || call.dialect().version != Version::V0_3)?.try_into().ok()
}

fn history_holder(call: &Call<'_>) -> Option<NodeId> {
    match call.method() {
        Method::Extension => None,
        method if method.sends() && call.dialect().version != Version::V0_1 => {
            present(&call.doc, call.params, "configuration")
        }
        _ => Some(call.params),
    }
}

/// Whether a send in 0.3 JSON-RPC came with no `kind` on its message or any part. A client that writes
/// 1.0's shapes under 0.3's method names does that, and so does a careless one of 0.3.
pub fn is_untagged(call: &Call<'_>) -> bool {
    call.dialect().flavor() == JsonFlavor::V03JsonRpc && call.method().sends() && !call.has_tags()
}

pub(super) fn translate(
    call: &mut Call<'_>,
    agent: &ReplyFormat,
    tenant: Option<&str>,
    left_out: &mut LeftOut,
) -> Result<Outgoing, Refusal> {
    let (method, to) = (call.method(), agent.dialect);
    let tenant = tenant.filter(|_| to.version == Version::V1_0);
    if method == Method::Extension {
        return extension(call, agent, tenant);
    }
    let name =
        method.rpc_name(to.version).ok_or_else(|| Reason::Unsupported.because("lists need A2A 1.0"))?;
    let mut body = writer::buffer(&call.doc);
    let mut writer = Writer::new(&call.doc, (call.dialect(), to), Direction::Request, &mut body, left_out)?;
    // A query has no place for them.
    writer.keeps_unknown &= method.sends();
    if agent.has_envelope() {
        writer.open_envelope(&agent.id);
        writer.text("method", name);
        writer.key("params");
    }
    writer.raw("{");
    tenant.into_iter().for_each(|tenant| writer.text("tenant", tenant));
    params(&mut writer, call)?;
    writer.raw(if agent.has_envelope() { "}}" } else { "}" });
    match to.binding {
        Binding::JsonRpc | Binding::Grpc => {
            Ok(Outgoing { verb: Verb::POST, path: "".into(), body: body.into() })
        }
        Binding::Rest => rest(call, agent, tenant, body.into()),
    }
}

/// The protocol gives an extension method's parameters no shape, so they go as they came.
fn extension(call: &mut Call<'_>, agent: &ReplyFormat, tenant: Option<&str>) -> Result<Outgoing, Refusal> {
    let is_standard = |name| Method::from_rpc_name(name, agent.dialect.version).is_some();
    if !agent.has_envelope() || call.extension().is_some_and(is_standard) {
        return Err(
            Reason::Unsupported.because("this extension method cannot be sent in the agent's dialect")
        );
    }
    call.subject.tenant.into_iter().for_each(|written| call.doc.remove(written));
    if let Some(tenant) = tenant {
        call.doc.put(call.params, "tenant", New::Text(tenant));
    }
    Ok(Outgoing { verb: Verb::POST, path: "".into(), body: call.doc.to_bytes(NodeId::ROOT).into() })
}

fn params(writer: &mut Writer<'_>, call: &Call<'_>) -> Result<(), Refusal> {
    let (method, task) = (call.method(), call.task().unwrap_or_default());
    let own_fields = match method {
        Method::Send | Method::Stream => {
            return write_members(writer, call.params, &objects::SEND)
                .and_then(|()| configuration(writer, call));
        }
        Method::List => &objects::LIST,
        Method::ExtendedCard | Method::Extension => &objects::IDS_ONLY,
        Method::Get | Method::Cancel | Method::Subscribe => {
            match writer.to {
                JsonFlavor::V03Proto => writer.text("name", &webhooks::resource_name(task, None)?),
                _ => writer.text("id", task),
            }
            match method {
                Method::Get => &objects::GET,
                Method::Cancel => &objects::CANCEL,
                _ => &objects::IDS_ONLY,
            }
        }
        Method::PushCreate => {
            webhooks::create(writer, task, &call.subject)?;
            if writer.from == JsonFlavor::V1 {
                // There the parameters are the webhook itself.
                return Ok(());
            }
            &objects::IDS_ONLY
        }
        Method::PushList => {
            webhooks::address(writer, task, None)?;
            &objects::WEBHOOK_LIST
        }
        Method::PushGet | Method::PushDelete => {
            webhooks::address(writer, task, config_id(call, writer.to))?;
            &objects::IDS_ONLY
        }
    };
    write_members(writer, call.params, own_fields)
}

/// Only 0.3 JSON-RPC can ask for a webhook without its id. SDKs give an unnamed one the id of its task.
fn config_id<'c>(call: &'c Call<'_>, to: JsonFlavor) -> Option<&'c str> {
    call.webhook_id().or(call.task().filter(|_| to != JsonFlavor::V03JsonRpc))
}

fn configuration(writer: &mut Writer<'_>, call: &Call<'_>) -> Result<(), Refusal> {
    let given = present(&call.doc, call.params, "configuration");
    // In 0.3's proto, some servers read no configuration as `blocking: false`.
    if given.is_none() && writer.to != JsonFlavor::V03Proto {
        return Ok(());
    }
    writer.key("configuration");
    writer.raw("{");
    given.map_or(Ok(()), |node| write_members(writer, node, &objects::CONFIGURATION))?;
    let modes = given.and_then(|node| present(&call.doc, node, "acceptedOutputModes"));
    if writer.to == JsonFlavor::V03JsonRpc && modes.is_none() {
        // 0.2 requires the list.
        writer.key("acceptedOutputModes");
        writer.raw("[]");
    }
    let (name, flag) = match (writer.to, waits(call)) {
        (JsonFlavor::V1, waits) => ("returnImmediately", !waits),
        (_, waits) => ("blocking", waits),
    };
    writer.flag(name, flag);
    writer.raw("}");
    Ok(())
}

fn rest(
    call: &Call<'_>,
    agent: &ReplyFormat,
    tenant: Option<&str>,
    body: Bytes,
) -> Result<Outgoing, Refusal> {
    let (method, version) = (call.method(), agent.dialect.version);
    if method.sends() {
        let prefix = match tenant {
            Some(tenant) => {
                check_id(tenant).map(|()| format!("/{}", utf8_percent_encode(tenant, RESERVED)))?
            }
            None => if version == Version::V0_3 { "/v1" } else { "" }.to_owned(),
        };
        let path = prefix + if method.streams() { "/message:stream" } else { "/message:send" };
        return Ok(Outgoing { verb: Verb::POST, path: path.into(), body });
    }
    // The other requests are a few ids, so reading one back to get its path and query costs little.
    let verb = match method {
        Method::Cancel | Method::Subscribe | Method::PushCreate => Verb::POST,
        Method::PushDelete => Verb::DELETE,
        _ => Verb::GET,
    };
    let target = Target::Rest(RestPath { version, method, verb, tenant: None, task: None, config: None });
    // The caller's request has been held to the policy's limits.
    let limits = JsonLimits::unbounded();
    Ok(Call::parse(target, &[], &body, limits, &mut agent.clone())?.encode(tenant)?.sharing(&body))
}
