//! Walks an object of one flavor by its table, and writes it in another.

use super::objects::{Field, Object, Value};
use super::part;
use super::writer::{Direction, Writer, integer};
use crate::decode::malformed;
use crate::dialect::JsonFlavor;
use crate::json::{Kind, NodeId};
use crate::{Reason, Refusal, TaskState};

/// Writes the object `node` as the member `name`.
pub(super) fn write_object(
    writer: &mut Writer<'_>,
    name: &str,
    node: NodeId,
    object: &Object,
) -> Result<(), Refusal> {
    writer.key(name);
    writer.raw("{");
    write_members(writer, node, object).map(|()| writer.raw("}"))
}

/// Writes the members of the object `node`, without its braces.
pub(super) fn write_members(writer: &mut Writer<'_>, node: NodeId, object: &Object) -> Result<(), Refusal> {
    writer.enter(node, |writer, node| write_fields(writer, node, object))
}

fn write_fields(writer: &mut Writer<'_>, node: NodeId, object: &Object) -> Result<(), Refusal> {
    let (doc, is_tagged) = (writer.doc, writer.to == JsonFlavor::V03JsonRpc);
    object.tag.into_iter().for_each(|tag| writer.tag(tag));
    let mut written = 0u32;
    for member in doc.children(node).filter(|member| doc.kind(*member) != Kind::Null) {
        let key = doc.key_bytes(member);
        let is_its = |(_, field): &(_, &Field)| !key.is_empty() && name(field, writer.from).as_bytes() == key;
        let before = writer.out.len();
        match object.fields.iter().enumerate().find(is_its) {
            Some((index, field)) => {
                write_field(writer, member, field, object)?;
                written |= u32::from(writer.out.len() > before) << index;
            }
            // At the top of a REST body, `error` would make the answer one.
            None if writer.keeps_unknown && key != b"error" => writer.copy_member(member),
            None => writer.left_out.note(object.name, doc.key(member)),
        }
    }
    if is_tagged && writer.direction == Direction::Reply {
        for (index, field) in object.fields.iter().enumerate() {
            if let Some(default) = field.default.filter(|_| written & (1 << index) == 0) {
                writer.key(name(field, writer.to));
                writer.raw(default);
            }
        }
    }
    Ok(())
}

fn write_field(writer: &mut Writer<'_>, node: NodeId, field: &Field, object: &Object) -> Result<(), Refusal> {
    let (doc, name) = (writer.doc, name(field, writer.to));
    match field.value {
        Value::Elsewhere => {}
        Value::Id if doc.literal(node).is_empty() => {}
        Value::References if doc.first(node).is_none() => {}
        Value::References if name.is_empty() && writer.direction == Direction::Request => {
            return Err(Reason::Unsupported.because(
                "the agent speaks A2A 0.3 over HTTP+JSON or gRPC, which has no `referenceTaskIds`",
            ));
        }
        _ if name.is_empty() => writer.left_out.note(object.name, doc.key(node)),
        Value::Copied | Value::Id | Value::References => writer.copy(name, node),
        Value::HistoryLength if writer.from != JsonFlavor::V1 && integer(doc, node) == Some(0) => {}
        Value::Integer | Value::HistoryLength => {
            writer.key(name);
            writer.raw(&integer(doc, node).unwrap_or_default().to_string());
        }
        Value::Role => write_role(writer, name, node),
        Value::State => write_state(writer, name, node)?,
        Value::Timestamp => write_timestamp(writer, name, node),
        Value::Schemes => write_schemes(writer, name, node),
        Value::Parts if writer.keeps_unknown => writer.copy(name, node),
        Value::Parts => write_list(writer, name, node, |writer, part| writer.enter(part, part::write))?,
        Value::List(item) => {
            write_list(writer, name, node, |writer, node| write_members(writer, node, item))?
        }
        Value::Nested(inner) => write_object(writer, name, node, inner)?,
    }
    Ok(())
}

/// Writes a list of objects. `members` writes the inside of one.
fn write_list(
    writer: &mut Writer<'_>,
    name: &str,
    list: NodeId,
    members: impl Fn(&mut Writer<'_>, NodeId) -> Result<(), Refusal>,
) -> Result<(), Refusal> {
    writer.key(name);
    writer.raw("[");
    writer.enter(list, |writer, list| {
        writer.doc.children(list).try_for_each(|item| {
            writer.separate();
            writer.raw("{");
            members(writer, item).map(|()| writer.raw("}"))
        })
    })?;
    writer.raw("]");
    Ok(())
}

fn write_role(writer: &mut Writer<'_>, name: &str, node: NodeId) {
    let (proto, tagged) = match &*writer.doc.text(node) {
        "ROLE_USER" | "user" => ("ROLE_USER", "user"),
        "ROLE_AGENT" | "agent" => ("ROLE_AGENT", "agent"),
        _ => return,
    };
    writer.word(name, if writer.to.is_proto() { proto } else { tagged });
}

fn write_state(writer: &mut Writer<'_>, name: &str, node: NodeId) -> Result<(), Refusal> {
    let state = TaskState::parse(&writer.doc.text(node), writer.from);
    let state = state.ok_or_else(|| malformed("the task state is unknown"))?;
    writer.word(name, &state.spelling(writer.to));
    Ok(())
}

/// 0.3 JSON-RPC takes any string, but a ProtoJSON client rejects the whole reply unless it is RFC 3339.
fn write_timestamp(writer: &mut Writer<'_>, name: &str, node: NodeId) {
    if !writer.to.is_proto() {
        return writer.copy(name, node);
    }
    let text = writer.doc.text(node);
    let is_usual = matches!(text.as_bytes().get(10..), Some([b'T', _, _, b':', _, _, b':', .., b'Z']));
    match text.parse::<jiff::Timestamp>() {
        Ok(_) if is_usual && !text.contains(',') => writer.copy(name, node),
        Ok(time) => writer.text(name, &time.to_string()),
        Err(_) => writer.left_out.note("status", name),
    }
}

fn write_schemes(writer: &mut Writer<'_>, name: &str, node: NodeId) {
    match (writer.doc.kind(node), writer.to) {
        (Kind::List, JsonFlavor::V1) => {
            let mut schemes = writer.doc.children(node);
            schemes.next().into_iter().for_each(|first| writer.copy(name, first));
            if schemes.next().is_some() {
                writer.left_out.note("authentication", "schemes");
            }
        }
        (Kind::List, _) | (_, JsonFlavor::V1) => writer.copy(name, node),
        _ => {
            writer.key(name);
            writer.raw("[");
            writer.doc.write(node, writer.out);
            writer.raw("]");
        }
    }
}

fn name(field: &Field, flavor: JsonFlavor) -> &'static str {
    let [current, tagged, proto] = field.names;
    match flavor {
        JsonFlavor::V1 => current,
        JsonFlavor::V03JsonRpc | JsonFlavor::V01 => tagged,
        JsonFlavor::V03Proto => proto,
    }
}
