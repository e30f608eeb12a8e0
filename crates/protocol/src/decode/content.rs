//! Messages, artifacts and their parts.

use smallvec::SmallVec;

use super::file_form::{FILE, flatten_file, nest_file};
use super::spelling::{decode_tag, is_user};
use super::wrapper::Wrapped;
use super::{Decoder, Field, Type, field, forbid, malformed};
use crate::Refusal;
use crate::dialect::JsonFlavor;
use crate::json::{Document, Kind, New, NodeId, write_string};

/// A message from either side.
#[derive(Clone, Debug)]
pub struct Message {
    /// The whole message.
    pub node: NodeId,
    /// Its parts.
    pub parts: Parts,
    pub(crate) id: Option<NodeId>,
    /// Its metadata, as it came. A contract may have emptied it since.
    pub metadata: Option<NodeId>,
    pub(crate) task: Option<NodeId>,
    pub(crate) context: Option<NodeId>,
    pub(crate) references: Option<NodeId>,
    pub(crate) extensions: Option<NodeId>,
    /// Whether its role is the caller's.
    pub from_user: bool,
}

/// An artifact, a chunk of one, or a direct message standing in for one.
#[derive(Clone, Debug)]
pub struct Artifact {
    /// The whole artifact.
    pub node: NodeId,
    /// Its `artifactId`; in 0.1, its `index`.
    pub id: Option<NodeId>,
    /// Its name.
    pub name: Option<NodeId>,
    /// Its parts.
    pub parts: Parts,
    /// The `append` flag, if it is set.
    pub append: Option<NodeId>,
    /// Whether the agent says that this chunk is the last.
    pub last_chunk: bool,
}

/// The parts of a message or artifact.
#[derive(Clone, Debug)]
pub struct Parts {
    list: Option<NodeId>,
    flavor: JsonFlavor,
    items: SmallVec<[Part; 2]>,
    any_removed: bool,
}

/// One part.
#[derive(Clone, Copy, Debug)]
pub struct Part {
    node: NodeId,
    /// What it holds.
    pub content: Content,
    /// Its declared media type.
    pub media_type: Option<NodeId>,
    /// The name of its file.
    pub filename: Option<NodeId>,
    /// Its metadata.
    pub metadata: Option<NodeId>,
}

/// The one thing that a part holds.
#[derive(Clone, Copy, Debug)]
pub enum Content {
    /// A string.
    Text(NodeId),
    /// Any JSON value.
    Data(NodeId),
    /// A file, in base64.
    Bytes(NodeId),
    /// The URL of a file.
    Link(NodeId),
}

const MESSAGE: [Field; 10] = [
    field("messageId", Type::Id),
    field("role", Type::Enum),
    field("parts", Type::List),
    field("contextId", Type::Id),
    field("taskId", Type::Id),
    field("kind", Type::Text),
    field("metadata", Type::Metadata),
    field("content", Type::List),
    field("referenceTaskIds", Type::Names),
    field("extensions", Type::Names),
];

const ARTIFACT: [Field; 9] = [
    field("artifactId", Type::Id),
    field("name", Type::Text),
    field("parts", Type::List),
    field("description", Type::Text),
    field("extensions", Type::Names),
    field("metadata", Type::Metadata),
    field("index", Type::Integer),
    field("append", Type::Bool),
    field("lastChunk", Type::Bool),
];

/// Every dialect's content fields, so that none can ride along unchecked as an unknown member.
const PART: [Field; 10] = [
    field("text", Type::Text),
    field("data", Type::Any),
    field("kind", Type::Text),
    field("mediaType", Type::Id),
    field("metadata", Type::Metadata),
    field("raw", Type::Text),
    field("url", Type::Exact),
    field("file", Type::Object),
    field("filename", Type::Text),
    field("type", Type::Text),
];

pub(crate) fn decode_message(decoder: &mut Decoder<'_, '_>, node: NodeId) -> Result<Message, Refusal> {
    let [id, role, parts, context, task, kind, metadata, content, references, extensions] =
        decoder.read(node, "a message", &MESSAGE)?;
    decode_tag(decoder, node, kind, "message")?;
    decoder.extras.extend(extensions);
    let (parts, foreign) =
        if decoder.flavor == JsonFlavor::V03Proto { (content, parts) } else { (parts, content) };
    forbid(decoder.doc, foreign)?;
    let from_user = role.map(|role| is_user(decoder, role)).transpose()?.unwrap_or(false);
    Ok(Message {
        node,
        parts: decode_parts(decoder, parts)?,
        id,
        metadata,
        task,
        context,
        references,
        extensions,
        from_user,
    })
}

pub(crate) fn decode_artifact(decoder: &mut Decoder<'_, '_>, node: NodeId) -> Result<Artifact, Refusal> {
    let [id, name, parts, description, extensions, _, index, append, last_chunk] =
        decoder.read(node, "an artifact", &ARTIFACT)?;
    decoder.extras.extend(description.into_iter().chain(extensions));
    let name = name.filter(|name| !decoder.doc.literal(*name).is_empty());
    let mut artifact =
        Artifact { node, id, name, parts: decode_parts(decoder, parts)?, append: None, last_chunk: false };
    if decoder.flavor == JsonFlavor::V01 {
        decoder.extras.extend(id);
        // Clients read the index as a number, so `1.0` and `1` must be one artifact here too.
        if let Some((node, number)) = index.zip(decoder.integer(index)) {
            decoder.doc.set(node, New::Json(Kind::Number, &number.to_string()));
        }
        artifact.id = index;
        artifact.append = append.filter(|_| decoder.is_true(append));
        artifact.last_chunk = decoder.is_true(last_chunk);
    } else {
        decoder.extras.extend([index, append, last_chunk].into_iter().flatten());
    }
    Ok(artifact)
}

fn decode_parts(decoder: &mut Decoder<'_, '_>, list: Option<NodeId>) -> Result<Parts, Refusal> {
    Ok(Parts { list, flavor: decoder.flavor, items: decoder.each(list, decode_part)?, any_removed: false })
}

fn decode_part(decoder: &mut Decoder<'_, '_>, node: NodeId) -> Result<Part, Refusal> {
    let known_extras = decoder.extras.len();
    let [text, mut data, kind, mut media_type, metadata, raw, url, file, mut filename, tag] =
        decoder.read(node, "a part", &PART)?;
    let others = text.or(raw).or(url).or(file);
    // Null is a value of `data` in 1.0, so beside other content it reads two ways.
    if let Some(null) = data.take_if(|data| decoder.doc.kind(*data) == Kind::Null && others.is_some()) {
        decoder.doc.remove(null);
    }
    let is_current = decoder.flavor == JsonFlavor::V1;
    let (content, name) = match (text, data, raw, url, file) {
        (Some(text), None, None, None, None) => (Content::Text(text), "text"),
        (None, Some(data), None, None, None) => {
            (Content::Data(decode_data(decoder, data, metadata)?), "data")
        }
        (None, None, Some(raw), None, None) if is_current => (Content::Bytes(raw), "file"),
        (None, None, None, Some(url), None) if is_current => (Content::Link(url), "file"),
        (None, None, Some(_), None, None) | (None, None, None, Some(_), None) => {
            decoder.extras.truncate(known_extras);
            nest_file(decoder, node, [raw, url, media_type, filename])?;
            return decode_part(decoder, node);
        }
        (None, None, None, None, Some(file)) if is_current => {
            decoder.extras.truncate(known_extras);
            flatten_file(decoder, node, file)?;
            return decode_part(decoder, node);
        }
        (None, None, None, None, Some(file)) => {
            forbid(decoder.doc, media_type)?;
            decoder.extras.extend(filename);
            let content;
            (content, media_type, filename) = decode_file(decoder, file)?;
            (content, "file")
        }
        _ => return Err(malformed("a part must hold exactly one of text, data and a file")),
    };
    decode_tag(decoder, node, kind, name)?;
    decoder.expect_tag(tag, name)?;
    if name != "file" {
        decoder.extras.extend(filename);
        // Only 1.0 gives text and data a type. Older clients would not show it.
        decoder.extras.extend(media_type.take_if(|_| !is_current));
    }
    Ok(Part { node, content, media_type, filename, metadata })
}

/// The value that the receiver's SDK will hand on.
fn decode_data(
    decoder: &mut Decoder<'_, '_>,
    data: NodeId,
    metadata: Option<NodeId>,
) -> Result<NodeId, Refusal> {
    let data = match decoder.flavor {
        JsonFlavor::V1 | JsonFlavor::V01 => return Ok(data),
        JsonFlavor::V03JsonRpc => data,
        JsonFlavor::V03Proto => {
            let known_extras = decoder.extras.len();
            let [inner] = decoder.read(data, "`data`", &[field("data", Type::Object)])?;
            // A lenient receiver would take these for the value, which no check had seen as one.
            if decoder.extras.len() > known_extras {
                return Err(malformed("in this version and binding, a part's value belongs in `data.data`"));
            }
            inner.unwrap_or_else(|| decoder.doc.put(data, "data", New::Json(Kind::Object, "{}")))
        }
    };
    let Some(metadata) = metadata else { return Ok(data) };
    let Some(Wrapped { mark, value }) = Wrapped::find(decoder.doc, data, metadata)? else { return Ok(data) };
    // Hiding the mark with the rest of the metadata would change the value.
    if let Some(at) = decoder.extras.iter().rposition(|extra| *extra == metadata) {
        decoder.extras.swap_remove(at);
    }
    decoder.extras.extend(decoder.doc.children(metadata).filter(|entry| *entry != mark));
    Ok(value)
}

/// The content, type and name of an older version's file.
fn decode_file(
    decoder: &mut Decoder<'_, '_>,
    file: NodeId,
) -> Result<(Content, Option<NodeId>, Option<NodeId>), Refusal> {
    let [bytes, uri, proto_bytes, proto_uri, media_type, name] = decoder.read(file, "`file`", &FILE)?;
    let (own, foreign) = match decoder.flavor {
        JsonFlavor::V03Proto => ((proto_bytes, proto_uri), bytes.or(uri)),
        JsonFlavor::V1 | JsonFlavor::V03JsonRpc | JsonFlavor::V01 => {
            ((bytes, uri), proto_bytes.or(proto_uri))
        }
    };
    forbid(decoder.doc, foreign)?;
    match own {
        (Some(bytes), None) => Ok((Content::Bytes(bytes), media_type, name)),
        (None, Some(uri)) => Ok((Content::Link(uri), media_type, name)),
        _ => Err(malformed("a file must have either bytes or a URI")),
    }
}

impl Parts {
    /// The parts, in order.
    pub fn as_slice(&self) -> &[Part] {
        &self.items
    }

    /// The parts, for a check that removes a field of theirs.
    pub fn as_mut_slice(&mut self) -> &mut [Part] {
        &mut self.items
    }

    /// Removes the parts for which `unwanted` holds.
    pub fn remove_if(
        &mut self,
        doc: &mut Document<'_>,
        mut unwanted: impl FnMut(&Document<'_>, &Part) -> bool,
    ) {
        self.items.retain(|part| {
            let remove = unwanted(doc, part);
            if remove {
                doc.remove(part.node);
                self.any_removed = true;
            }
            !remove
        });
    }

    /// Whether there were parts, and none is left.
    pub fn were_all_removed(&self) -> bool {
        self.any_removed && self.items.is_empty()
    }

    /// Adds a text part to the artifact or message `owner`. It is written, but not listed here.
    pub fn push_text(&mut self, doc: &mut Document<'_>, owner: NodeId, text: &str) {
        let mut part = Vec::from(match self.flavor {
            JsonFlavor::V1 | JsonFlavor::V03Proto => r#"{"text":"#,
            JsonFlavor::V03JsonRpc => r#"{"kind":"text","text":"#,
            JsonFlavor::V01 => r#"{"type":"text","text":"#,
        });
        write_string(text, &mut part);
        part.push(b'}');
        let list = *self.list.get_or_insert_with(|| doc.put(owner, "parts", New::Json(Kind::List, "[]")));
        doc.push(list, New::Json(Kind::Object, &String::from_utf8_lossy(&part)));
    }

    pub(crate) fn flavor(&self) -> JsonFlavor {
        self.flavor
    }

    /// The strings of the text parts, in order.
    pub fn texts(&self) -> impl Iterator<Item = NodeId> {
        self.items.iter().filter_map(|part| match part.content {
            Content::Text(text) => Some(text),
            Content::Data(_) | Content::Bytes(_) | Content::Link(_) => None,
        })
    }
}

/// Rewrites each string of a list, or drops it where `rewrite` gives none.
pub(crate) fn rewrite_list(
    doc: &mut Document<'_>,
    list: Option<NodeId>,
    mut rewrite: impl FnMut(&str) -> Option<String>,
) {
    let mut next = list.and_then(|list| doc.first(list));
    while let Some(item) = next {
        match rewrite(&doc.text(item)) {
            Some(text) => doc.set(item, New::Text(&text)),
            None => doc.remove(item),
        }
        next = doc.after(item);
    }
}

impl Artifact {
    /// What tells this artifact from the task's others.
    pub fn key(&self, doc: &Document<'_>) -> String {
        // Only 0.1 may leave it out, and there the index defaults to 0.
        self.id.map_or_else(|| "0".to_owned(), |id| doc.text(id).into_owned())
    }
}
