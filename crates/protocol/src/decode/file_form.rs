//! A file part in the other version's form: 1.0 has its fields in the part, and older versions in `file`.

use super::{Decoder, Field, Type, field, malformed};
use crate::dialect::JsonFlavor;
use crate::json::{Kind, New, NodeId};
use crate::{Refusal, Repair};

/// An older version's `file`.
pub(super) const FILE: [Field; 6] = [
    field("bytes", Type::Text),
    field("uri", Type::Exact),
    field("fileWithBytes", Type::Text),
    field("fileWithUri", Type::Exact),
    field("mimeType", Type::Id),
    field("name", Type::Text),
];

/// Moves the fields of an older version's `file` up into its 1.0 part.
#[cold]
pub(super) fn flatten_file(decoder: &mut Decoder<'_, '_>, part: NodeId, file: NodeId) -> Result<(), Refusal> {
    let known_extras = decoder.extras.len();
    let [bytes, uri, proto_bytes, proto_uri, media_type, name] = decoder.read(file, "`file`", &FILE)?;
    // Some SDKs encode `fileWithBytes` twice, and an unknown member has no place to go.
    if proto_bytes.is_some() || decoder.extras.len() > known_extras {
        return Err(malformed("`file` does not belong here in this version"));
    }
    decoder.doc.remove(file);
    let fields =
        [(bytes, "raw"), (uri, "url"), (proto_uri, "url"), (media_type, "mediaType"), (name, "filename")];
    move_fields(decoder, &fields, part)
}

/// Moves 1.0's `raw`, `url`, `mediaType` and `filename` down into an older version's `file`.
#[cold]
pub(super) fn nest_file(
    decoder: &mut Decoder<'_, '_>,
    part: NodeId,
    fields: [Option<NodeId>; 4],
) -> Result<(), Refusal> {
    let [raw, url, media_type, filename] = fields;
    let (bytes, uri) = if decoder.flavor == JsonFlavor::V03Proto {
        ("fileWithBytes", "fileWithUri")
    } else {
        ("bytes", "uri")
    };
    let file = decoder.doc.put(part, "file", New::Json(Kind::Object, "{}"));
    move_fields(decoder, &[(raw, bytes), (url, uri), (media_type, "mimeType"), (filename, "name")], file)
}

fn move_fields(
    decoder: &mut Decoder<'_, '_>,
    fields: &[(Option<NodeId>, &str)],
    object: NodeId,
) -> Result<(), Refusal> {
    for (value, key) in fields.iter().filter_map(|(value, key)| Some(((*value)?, *key))) {
        let present = decoder.doc.member(object, key).filter(|it| decoder.doc.kind(*it) != Kind::Null);
        if present
            .map(|it| decoder.doc.text(it))
            .is_some_and(|it| !it.is_empty() && it != decoder.doc.text(value))
        {
            return Err(malformed(format!("a file's `{key}` is given twice, with two values")));
        }
        decoder.doc.relocate(value, object, key);
    }
    decoder.repairs.insert(Repair::PartForm);
    Ok(())
}
