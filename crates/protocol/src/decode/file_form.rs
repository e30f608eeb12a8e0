//! A file part in the other version's form: 1.0 has its fields in the part, and older versions in `file`.

use super::content::FILE;
use super::{Decoder, malformed};
use crate::dialect::JsonFlavor;
use crate::json::{Kind, New, NodeId};
use crate::{Refusal, Repair};

impl Decoder<'_, '_> {
    /// Moves the fields of an older version's `file` up into its 1.0 part.
    #[cold]
    pub(super) fn flatten_file(&mut self, part: NodeId, file: NodeId) -> Result<(), Refusal> {
        let known_extras = self.extras.len();
        let [bytes, uri, proto_bytes, proto_uri, media_type, name] = self.read(file, "`file`", &FILE)?;
        // Some SDKs encode `fileWithBytes` twice, and an unknown member has no place to go.
        if proto_bytes.is_some() || self.extras.len() > known_extras {
            return Err(malformed("`file` does not belong here in this version"));
        }
        self.doc.remove(file);
        let fields =
            [(bytes, "raw"), (uri, "url"), (proto_uri, "url"), (media_type, "mediaType"), (name, "filename")];
        self.move_fields(&fields, part)
    }

    /// Moves 1.0's `raw`, `url`, `mediaType` and `filename` down into an older version's `file`.
    #[cold]
    pub(super) fn nest_file(&mut self, part: NodeId, fields: [Option<NodeId>; 4]) -> Result<(), Refusal> {
        let [raw, url, media_type, filename] = fields;
        let (bytes, uri) = if self.flavor == JsonFlavor::V03Proto {
            ("fileWithBytes", "fileWithUri")
        } else {
            ("bytes", "uri")
        };
        let file = self.doc.put(part, "file", New::Json(Kind::Object, "{}"));
        self.move_fields(&[(raw, bytes), (url, uri), (media_type, "mimeType"), (filename, "name")], file)
    }

    fn move_fields(&mut self, fields: &[(Option<NodeId>, &str)], object: NodeId) -> Result<(), Refusal> {
        for (value, key) in fields.iter().filter_map(|(value, key)| Some(((*value)?, *key))) {
            let present = self.doc.member(object, key).filter(|it| self.doc.kind(*it) != Kind::Null);
            if present
                .map(|it| self.doc.text(it))
                .is_some_and(|it| !it.is_empty() && it != self.doc.text(value))
            {
                return Err(malformed(format!("a file's `{key}` is given twice, with two values")));
            }
            self.doc.relocate(value, object, key);
        }
        self.repairs.insert(Repair::PartForm);
        Ok(())
    }
}
