//! Parts, which have another shape in each flavor.

use std::borrow::Cow;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::writer::Writer;
use crate::decode::{COMPAT_MARK, decode_loosely, hides_tags_in_base64, is_text_type, malformed};
use crate::dialect::JsonFlavor;
use crate::json::{Document, Kind, NodeId};
use crate::{Reason, Refusal};

/// The members of a part, or of the `file` in it.
#[derive(Default)]
struct Members {
    text: Option<NodeId>,
    data: Option<NodeId>,
    bytes: Option<NodeId>,
    link: Option<NodeId>,
    media_type: Option<NodeId>,
    filename: Option<NodeId>,
    metadata: Option<NodeId>,
    file: Option<NodeId>,
}

/// What a flavor calls a file's bytes, link, media type and name.
fn file_names(flavor: JsonFlavor) -> [&'static str; 4] {
    match flavor {
        JsonFlavor::V1 => ["raw", "url", "mediaType", "filename"],
        JsonFlavor::V03JsonRpc | JsonFlavor::V01 => ["bytes", "uri", "mimeType", "name"],
        JsonFlavor::V03Proto => ["fileWithBytes", "fileWithUri", "mimeType", "name"],
    }
}

/// Writes the members of the part `node`.
pub(super) fn write(writer: &mut Writer<'_>, node: NodeId) -> Result<(), Refusal> {
    let part = read(writer, node, false);
    match (part.text, part.data, part.file) {
        (Some(text), ..) => {
            writer.tag("text");
            writer.copy("text", text);
            describe(writer, &part, writer.to == JsonFlavor::V1);
        }
        (_, _, Some(nested)) => writer.enter(nested, |writer, nested| {
            let members = read(writer, nested, true);
            file(writer, &members)
        })?,
        (_, Some(value), _) if part.bytes.or(part.link).is_none() => {
            describe(writer, &part, writer.to == JsonFlavor::V1);
            return data(writer, value, part.metadata);
        }
        _ => file(writer, &part)?,
    }
    part.metadata.into_iter().for_each(|metadata| writer.copy("metadata", metadata));
    Ok(())
}

fn read(writer: &mut Writer<'_>, node: NodeId, is_file: bool) -> Members {
    let (doc, is_flat) = (writer.doc, writer.from == JsonFlavor::V1);
    let mut found = Members::default();
    for member in doc.children(node) {
        let (key, is_null) = (doc.key(member), doc.kind(member) == Kind::Null);
        let slot = match (key, is_file) {
            ("data", false) => &mut found.data,
            _ if is_null => continue,
            ("text", false) => &mut found.text,
            ("kind" | "type", false) => continue,
            ("metadata", false) => &mut found.metadata,
            ("file", false) if !is_flat => &mut found.file,
            _ => match file_names(writer.from).iter().position(|name| *name == key && (is_flat || is_file)) {
                Some(0) => &mut found.bytes,
                Some(_) if doc.literal(member).is_empty() => continue,
                Some(1) => &mut found.link,
                Some(2) => &mut found.media_type,
                Some(_) => &mut found.filename,
                None => {
                    writer.left_out.note(if is_file { "file" } else { "part" }, key);
                    continue;
                }
            },
        };
        *slot = Some(member);
    }
    found
}

/// Writes the media type and file name, if there is a place for them. In 0.3 only a file has one.
fn describe(writer: &mut Writer<'_>, part: &Members, has_place: bool) {
    let [.., media_type, filename] = file_names(writer.to);
    for (name, node) in [(media_type, part.media_type), (filename, part.filename)] {
        match node {
            Some(node) if has_place => writer.copy(name, node),
            Some(node) => writer.left_out.note("part", writer.doc.key(node)),
            None => {}
        }
    }
}

fn data(writer: &mut Writer<'_>, data: NodeId, metadata: Option<NodeId>) -> Result<(), Refusal> {
    let doc = writer.doc;
    let is_current = (writer.from == JsonFlavor::V1, writer.to == JsonFlavor::V1);
    let mark = metadata
        .and_then(|metadata| doc.member(metadata, COMPAT_MARK))
        .filter(|_| is_current != (true, true));
    let is_marked = mark.is_some_and(|mark| doc.kind(mark) != Kind::Null && !is_false(doc, mark));
    if is_marked && writer.from == JsonFlavor::V1 {
        // The receiver would unwrap the data, and so read another value than the checks did.
        return Err(Reason::Unsupported
            .because(format!("`{COMPAT_MARK}` in a part's metadata has a meaning in A2A 0.3")));
    }
    let inside = |node, key| doc.member(node, key).ok_or_else(|| malformed(format!("`{key}` is required")));
    let data = if writer.from == JsonFlavor::V03Proto {
        let others = doc.children(data).map(|member| doc.key(member)).filter(|key| *key != "data");
        others.for_each(|key| writer.left_out.note("data", key));
        inside(data, "data")?
    } else {
        data
    };
    let value = if is_marked { inside(data, "value")? } else { data };
    let wraps = writer.to != JsonFlavor::V1 && doc.kind(value) != Kind::Object;
    let layers = [(writer.to == JsonFlavor::V03Proto).then_some("data"), wraps.then_some("value")];

    writer.tag("data");
    writer.key("data");
    for name in layers.into_iter().flatten() {
        writer.raw("{");
        writer.key(name);
    }
    doc.write(value, writer.out);
    layers.into_iter().flatten().for_each(|_| writer.raw("}"));

    if mark.is_none() && !wraps {
        metadata.into_iter().for_each(|metadata| writer.copy("metadata", metadata));
        return Ok(());
    }
    let entries = metadata.into_iter().flat_map(|metadata| doc.children(metadata));
    let mut entries = entries.filter(|entry| Some(*entry) != mark).peekable();
    if wraps || entries.peek().is_some() {
        writer.key("metadata");
        writer.raw("{");
        entries.for_each(|entry| writer.copy_member(entry));
        if wraps {
            writer.flag(COMPAT_MARK, true);
        }
        writer.raw("}");
    }
    Ok(())
}

fn is_false(doc: &Document<'_>, node: NodeId) -> bool {
    doc.kind(node) == Kind::Bool && doc.literal(node) == "false"
}

fn file(writer: &mut Writer<'_>, file: &Members) -> Result<(), Refusal> {
    let ([bytes_name, link_name, ..], is_nested) = (file_names(writer.to), writer.to != JsonFlavor::V1);
    writer.tag("file");
    if is_nested {
        writer.key("file");
        writer.raw("{");
    }
    match (file.bytes, file.link) {
        (Some(bytes), _) => {
            let base64 = base64(writer, bytes, file.media_type)?;
            writer.key(bytes_name);
            ["\"", &base64, "\""].into_iter().for_each(|piece| writer.raw(piece));
        }
        (None, Some(link)) => writer.copy(link_name, link),
        (None, None) => return Err(malformed("a part must hold exactly one of text, data and a file")),
    }
    describe(writer, file, true);
    if is_nested {
        writer.raw("}");
    }
    Ok(())
}

/// A file's bytes in standard, padded base64, which is all that 0.3 JSON-RPC reads reliably.
fn base64<'d>(
    writer: &Writer<'d>,
    node: NodeId,
    media_type: Option<NodeId>,
) -> Result<Cow<'d, str>, Refusal> {
    let (doc, text) = (writer.doc, writer.doc.text(node));
    let layers = (writer.from == JsonFlavor::V03Proto, writer.to == JsonFlavor::V03Proto);
    if layers.0 == layers.1 && is_standard(&text) {
        return Ok(text);
    }
    let mut bytes = decode_loosely(&text).ok_or_else(|| malformed("a file's bytes are not base64"))?;
    // The Python SDK encodes a file twice in 0.3's proto bindings, and the other SDKs once.
    let inner = || str::from_utf8(&bytes).ok().and_then(decode_loosely).filter(|inner| !inner.is_empty());
    let is_utf8 = |bytes: &[u8]| simdutf8::basic::from_utf8(bytes).is_ok();
    match layers {
        (true, false) => {
            let is_text = media_type.is_some_and(|media_type| is_text_type(&doc.text(media_type)));
            let is_binary = || !is_text && str::from_utf8(&bytes).is_ok_and(is_standard);
            bytes = inner().filter(|inner| is_utf8(inner) || is_binary()).unwrap_or(bytes);
        }
        (false, true) if inner().is_some_and(|inner| is_utf8(&inner)) || hides_tags_in_base64(&bytes) => {
            return Err(Reason::Unsupported.because(
                "a file that itself holds base64 has two readings in A2A 0.3 over HTTP+JSON or gRPC",
            ));
        }
        _ => {}
    }
    Ok(STANDARD.encode(bytes).into())
}

fn is_standard(base64: &str) -> bool {
    let digits = base64.strip_suffix("==").or_else(|| base64.strip_suffix('=')).unwrap_or(base64);
    // Without an early exit, this compiles to vector instructions.
    let is_digit = |byte: u8| byte.is_ascii_alphanumeric() | (byte == b'+') | (byte == b'/');
    base64.len().is_multiple_of(4) && digits.bytes().fold(true, |all, byte| all & is_digit(byte))
}
