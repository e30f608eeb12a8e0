//! Takes guards to every string of a request or reply but the protocol's ids, and the text that continues a run.

use std::borrow::Cow;
use std::iter;

use gate_protocol::json::{Document, JsonLimits, Kind, New, NodeId};
use gate_protocol::{Call, Content, Part, Parts, Refusal, Reply};
use gate_sanitize::{Flow, Pieces};

use super::{Guards, Watch};

/// Keys that say nothing of their value, which another key or member must then name.
const VAGUE_KEYS: [&str; 2] = ["number", "value"];
/// Keys whose text may name a vague member beside them, as in Kubernetes' variables, AWS's tags and FHIR's contacts.
const LABEL_KEYS: [&str; 6] = ["name", "key", "type", "system", "label", "field"];
/// A label is read again for each item of a list that it names.
const MAX_LABEL_BYTES: usize = 128;

/// Masks a request.
pub fn guard_call(call: &mut Call<'_>, guards: &mut Guards) -> Result<(), Refusal> {
    if let Some((doc, message)) = call.message() {
        guard_parts(doc, &message.parts, Flow::End, guards)?;
        Walk { doc, guards }.parts(&message.parts)?;
    }
    let (doc, extras) = call.extras();
    let mut walk = Walk { doc, guards };
    extras.members.iter().try_for_each(|extra| walk.extra(*extra))?;
    extras.output_modes.iter().flatten().try_for_each(|modes| walk.names(*modes))
}

/// Masks JSON that the protocol gives no shape, but for the top-level member `id`, which is the caller's own.
pub fn guard_json(json: Vec<u8>, guards: &mut Guards) -> Result<Vec<u8>, Refusal> {
    if guards.is_empty() {
        return Ok(json);
    }
    // It met the policy's limits when it came.
    let mut doc = Document::parse(&json, JsonLimits::unbounded())?;
    let members: Vec<_> = doc.children(NodeId::ROOT).filter(|member| doc.key(*member) != "id").collect();
    let mut walk = Walk { doc: &mut doc, guards };
    members.into_iter().try_for_each(|member| walk.extra(member))?;
    Ok(doc.to_bytes(NodeId::ROOT))
}

/// Masks a reply, but for its text parts. A message of the history that would deny is left out instead.
pub(crate) fn guard_fields(reply: &mut Reply<'_>, guards: &mut Guards) -> Result<(), Refusal> {
    let (item, mut walk) = (&reply.item, Walk { doc: &mut reply.doc, guards });
    for artifact in &item.artifacts {
        artifact.name.into_iter().try_for_each(|name| walk.value(name, None))?;
        walk.parts(&artifact.parts)?;
    }
    item.timestamp().into_iter().try_for_each(|timestamp| walk.names(timestamp))?;
    let spare_history = |doc: &mut Document<'_>, node, refusal| {
        item.history_message_around(doc, node).map(|message| doc.remove(message)).ok_or(refusal)
    };
    for message in item.messages() {
        walk.parts(&message.parts).or_else(|refusal| spare_history(walk.doc, message.node, refusal))?;
    }
    for extra in item.extras() {
        walk.extra(extra).or_else(|refusal| spare_history(walk.doc, extra, refusal))?;
    }
    reply.forget_removed_history();
    Ok(())
}

/// Masks text parts that are a run by themselves. If more may follow, an undecided tail is left out.
pub(crate) fn guard_parts(
    doc: &mut Document<'_>,
    parts: &Parts,
    flow: Flow,
    guards: &mut Guards,
) -> Result<(), Refusal> {
    let texts: Vec<String> = match (flow, parts.texts().next(), parts.texts().nth(1)) {
        (_, None, _) => return Ok(()),
        (Flow::End, Some(only), None) => return Walk { doc, guards }.value(only, None),
        _ => {
            let decided = Watch::default().read_parts(gather(doc, parts), flow, guards)?;
            let texts = decided.iter().chain([decided.incomplete()]).chain(iter::repeat(""));
            texts.take(parts.texts().count()).map(str::to_owned).collect()
        }
    };
    for (node, text) in parts.texts().zip(texts) {
        if doc.text(node) != text {
            doc.set(node, New::Text(&text));
        }
    }
    Ok(())
}

/// The texts of parts that have been cleaned.
pub(crate) fn gather<'d>(doc: &'d Document<'_>, parts: &Parts) -> Pieces<'d> {
    let mut pieces = Pieces::default();
    parts.texts().for_each(|node| pieces.push(doc.text(node)));
    pieces
}

/// What says which kind of value a node holds.
#[derive(Clone, Copy)]
enum Name {
    /// The key of this member.
    Key(NodeId),
    /// The text of this member.
    Label(NodeId),
}

impl Name {
    fn text<'d>(self, doc: &'d Document<'_>) -> Cow<'d, str> {
        match self {
            Self::Key(member) => doc.key(member).into(),
            Self::Label(member) => doc.text(member),
        }
    }
}

struct Walk<'a, 's> {
    doc: &'a mut Document<'s>,
    guards: &'a mut Guards,
}

impl Walk<'_, '_> {
    fn parts(&mut self, parts: &Parts) -> Result<(), Refusal> {
        parts.as_slice().iter().try_for_each(|part| self.part(parts, part))
    }

    fn part(&mut self, parts: &Parts, part: &Part) -> Result<(), Refusal> {
        match part.content {
            Content::Text(_) => {}
            Content::Data(data) => self.value(data, None)?,
            Content::Link(url) => self.guards.check_url(&self.doc.text(url))?,
            Content::Bytes(_) => {
                parts.edit_file_text(self.doc, part, |text, can_change| match can_change {
                    true => self.guards.mask(text, None),
                    false => self.guards.check(text).map(|()| None),
                })?
            }
        }
        part.media_type.into_iter().try_for_each(|media_type| self.names(media_type))?;
        part.filename.into_iter().try_for_each(|name| self.value(name, None))
    }

    /// Metadata, a description or an unknown member, unless it is hidden from the receiver.
    fn extra(&mut self, member: NodeId) -> Result<(), Refusal> {
        if !self.doc.is_attached(member) {
            return Ok(());
        }
        let is_names = || {
            self.doc.kind(member) == Kind::List
                && self.doc.children(member).all(|it| self.doc.kind(it) == Kind::Text)
        };
        if self.doc.key(member) == "extensions" && is_names() {
            self.names(member)
        } else {
            self.guards.check_name(self.doc.key(member))?;
            self.value(member, Some(Name::Key(member)))
        }
    }

    /// A name, or a list of them.
    fn names(&mut self, node: NodeId) -> Result<(), Refusal> {
        let names = self.doc.children(node).chain([node]).filter(|name| self.doc.kind(*name) == Kind::Text);
        names.into_iter().try_for_each(|name| self.guards.check_name(&self.doc.text(name)))
    }

    /// The value is named by a label in `{"type": "card", "number": …}`, and by the `outer` key in `{"card": {"number": …}}`.
    fn member(&mut self, object: NodeId, member: NodeId, outer: Option<Name>) -> Result<(), Refusal> {
        let key = self.doc.key(member);
        self.guards.check_name(key)?;
        let borrowed = is_one_of(key, &VAGUE_KEYS).then(|| self.borrowed_name(object, outer)).flatten();
        self.value(member, borrowed.or(Some(Name::Key(member))))
    }

    /// A label counts only if `outer` says nothing, since `{"card": {"type": "mobile", …}}` is still a card.
    fn borrowed_name(&self, object: NodeId, outer: Option<Name>) -> Option<Name> {
        let is_telling = |name: Name| self.guards.names_a_kind(&name.text(self.doc));
        self.label(object).filter(|_| !outer.is_some_and(is_telling)).or(outer)
    }

    fn label(&self, object: NodeId) -> Option<Name> {
        let doc = &*self.doc;
        let is_label =
            |member: &NodeId| doc.kind(*member) == Kind::Text && is_one_of(doc.key(*member), &LABEL_KEYS);
        let names_a_kind =
            |text: Cow<'_, str>| text.len() <= MAX_LABEL_BYTES && self.guards.names_a_kind(&text);
        doc.children(object).filter(is_label).find(|label| names_a_kind(doc.text(*label))).map(Name::Label)
    }

    /// `named_by` comes from the nearest member that the value is or lies in.
    fn value(&mut self, node: NodeId, named_by: Option<Name>) -> Result<(), Refusal> {
        let name = named_by.map(|name| name.text(self.doc));
        let masked = match (self.doc.kind(node), name.as_deref()) {
            (Kind::Text, key) => self.guards.mask(&self.doc.text(node), key)?,
            (Kind::Number, Some(key)) => self.guards.mask_number(self.doc.literal(node), key)?,
            (kind @ (Kind::List | Kind::Object), _) => {
                let mut next = self.doc.first(node);
                while let Some(child) = next {
                    if kind == Kind::Object {
                        self.member(node, child, named_by)?
                    } else {
                        self.value(child, named_by)?
                    }
                    next = self.doc.after(child);
                }
                None
            }
            (Kind::Number | Kind::Bool | Kind::Null, _) => None,
        };
        masked.into_iter().for_each(|masked| self.doc.set(node, New::Text(&masked)));
        Ok(())
    }
}

fn is_one_of(key: &str, keys: &[&str]) -> bool {
    keys.iter().any(|known| key.eq_ignore_ascii_case(known))
}
