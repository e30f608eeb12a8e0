//! A record's fields, by the names and in the order that the audit log gives them.

use std::net::IpAddr;

use gate_protocol::{Binding, Repair};

use super::line::{Line, Shown, hex};
use super::record::Record;

/// Writes every field after the time and the event.
pub(super) fn write(record: &Record, line: &mut Line<'_>, addresses: &mut Shown<IpAddr>) {
    line.plain("request_id", &hex::<32>(record.id));
    if let Some(trace) = &record.trace {
        line.plain("trace_id", &hex::<32>(trace.id));
    }
    if let Some(chain) = &record.chain {
        line.plain("chain_id", &hex::<32>(chain.id));
        if let Some(parent) = chain.parent {
            line.plain("parent_request_id", &hex::<32>(parent));
        }
        line.texts("via", chain.via.iter().map(|agent| &**agent));
    }
    record.who.write(line);
    if let Some(client) = record.client {
        line.plain("client", addresses.of(client));
    }
    if let Some((method, path)) = record.target.as_deref() {
        line.text("http_method", Some(method.as_str()));
        line.text("path", Some(path));
    }
    line.text("agent", record.agent.as_deref());
    if let Some(operation) = record.operation {
        line.word("operation", operation.as_str());
    }
    line.text("method", record.method.as_deref());
    if let Some(dialect) = record.dialect {
        line.word("version", dialect.version.as_str());
        line.word("binding", dialect.binding.as_str());
        let agent = record.agent_dialect.unwrap_or(dialect);
        if agent.version != dialect.version {
            line.word("agent_version", agent.version.as_str());
        }
        if agent.binding != dialect.binding {
            line.word("agent_binding", agent.binding.as_str());
        }
    }
    line.texts("untranslated", record.untranslated.iter().map(String::as_str));
    line.id("task", &record.task);
    line.id("context", &record.context);
    line.id("message_id", &record.message_id);

    let outcome = record.outcome();
    line.word("decision", outcome.decision().as_str());
    line.plain("policy", &hex::<8>(record.policy.0.into()));
    line.text("rule", record.rule.as_deref());
    line.text("reason", outcome.reason());
    if let Some(refusal) = &record.refusal {
        line.text("refused_by", refusal.refused_by.as_deref());
        line.text("cause", Some(&refusal.cause));
        // JSON-RPC gives most refusals HTTP 200, so the code is all that their callers have.
        let is_json_rpc = record.dialect.is_none_or(|dialect| dialect.binding == Binding::JsonRpc);
        if is_json_rpc && record.status == Some(http::StatusCode::OK) {
            line.number("code", refusal.reason.wire().json_rpc);
        }
    }
    line.count("status", record.status.map_or(0, |status| status.as_u16().into()));
    if let Some(code) = record.agent_error {
        line.number("agent_error", code);
    }
    line.text("task_state", record.task_state);
    line.texts("observed", record.observed.iter().map(String::as_str));
    line.tables("guarded", &record.guarded);
    line.texts("repaired", record.repaired.iter().map(Repair::as_str));
    for (key, counts) in [("stripped_in", &record.stripped_in), ("stripped_out", &record.stripped_out)] {
        line.counts(key, counts.iter().map(|(class, count)| (class.as_str(), count)));
    }
    line.count("dropped_references", record.dropped_references.into());
    line.count("dropped_parts", record.dropped_parts.into());
    line.count("dropped_members", record.dropped_members.into());
    line.flag("any_task", record.any_task);
    line.count("events", record.events);
    line.count("attempts", record.attempts.into());
    line.text("detail", record.detail.as_deref());
}
