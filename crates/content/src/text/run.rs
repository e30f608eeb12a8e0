//! One run of text, and the readers that it passes in turn.

use std::borrow::Cow;

use gate_protocol::json::{Document, Halves, New, NodeId};
use gate_protocol::{Parts, Refusal};
use gate_sanitize::{Cleaner, Flow, Pieces, Profile, Rejected, Seam, Tail};
use serde::{Deserialize, Serialize};

use super::TextChecks;
use super::echo::Echo;

/// Each reader has a tail of text that it has not decided, and reads what the one before it has decided.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Run {
    /// The first half of a surrogate pair, which the last piece ended in.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    half: Option<u16>,
    cleaning: (Tail, Seam),
    secrets: (Tail, Echo),
}

/// The text parts of one message or chunk.
#[derive(Default)]
pub(super) struct Texts<'d> {
    pub(super) pieces: Pieces<'d>,
    /// Some part starts or ends with half of a surrogate pair.
    has_halves: bool,
    /// The run ended in half of a pair, and these parts do not start with the other half.
    pub(super) drops_half: bool,
}

impl Run {
    /// Collects the text of `parts`. A character that was cut in two goes to the part that completes it.
    pub(super) fn gather<'d>(&mut self, doc: &'d Document<'_>, parts: &Parts) -> Result<Texts<'d>, Refusal> {
        let mut texts = Texts::default();
        for node in parts.texts() {
            let (halves, mut text) = (Halves::of(doc, node), doc.text(node));
            let is_cut = halves != Halves::default();
            if is_cut || !text.is_empty() {
                match (std::mem::replace(&mut self.half, halves.trailing), halves.leading) {
                    (None, None) => {}
                    (Some(high), Some(low)) => {
                        text.to_mut().insert_str(0, &String::from_utf16_lossy(&[high, low]))
                    }
                    (Some(_), None) if !texts.has_halves => texts.drops_half = true,
                    _ => return Err(Rejected::LoneSurrogate.into()),
                }
            }
            texts.has_halves |= is_cut;
            texts.pieces.push(text);
        }
        Ok(texts)
    }

    /// Reads the next pieces, and gives all that is now decided. `None` means exactly those pieces.
    pub(super) fn read(
        &mut self,
        texts: &Texts<'_>,
        flow: Flow,
        checks: &mut TextChecks,
    ) -> Result<Option<Pieces<'static>>, Refusal> {
        if texts.drops_half || (flow == Flow::End && self.half.is_some()) {
            return Err(Rejected::LoneSurrogate.into());
        }
        let pieces = clean_each_alone(&texts.pieces, &mut checks.cleaner)?;
        let pieces = self.clean(pieces, flow, &mut checks.cleaner)?;
        let Pieces { text, ends } = self.watch_secrets(pieces, flow, checks)?;
        let is_intact = matches!(text, Cow::Borrowed(_)) && !texts.has_halves;
        Ok((!is_intact).then(|| Pieces { text: text.into_owned().into(), ends }))
    }

    /// Decides what is held, because the next piece replaces the text so far.
    ///
    /// Cleaning starts afresh only if `is_certain`, or if that cannot lose its place in JSON.
    pub(super) fn restart(
        &mut self,
        is_certain: bool,
        checks: &TextChecks,
    ) -> Result<Pieces<'static>, Refusal> {
        let mut pieces = Pieces::default();
        if is_certain || !self.cleaning.1.is_inside_json() {
            // What the replaced text ends in is no reason to refuse, and will be counted when it comes again.
            pieces = self.clean(pieces, Flow::Pause, &mut Cleaner::new(Profile::Strip))?;
            self.cleaning.1 = Seam::default();
        }
        self.watch_secrets(pieces, Flow::Pause, checks)
    }

    pub(super) fn holds_text(&self) -> bool {
        !self.cleaning.0.is_empty() || !self.secrets.0.is_empty()
    }

    /// Whether a new run would let no more of what follows through than this one.
    pub(super) fn is_idle(&self) -> bool {
        !self.holds_text() && self.half.is_none() && self.cleaning.1.is_idle() && self.secrets.1.is_idle()
    }

    /// Lets the held text join the next piece.
    pub(super) fn forget_ends(&mut self) {
        self.cleaning.0.forget_ends();
        self.secrets.0.forget_ends();
    }

    pub(super) fn heap_size(&self) -> usize {
        let Self { half: _, cleaning, secrets } = self;
        cleaning.0.heap_size() + cleaning.1.heap_size() + secrets.0.heap_size() + secrets.1.heap_size()
    }

    fn clean<'a>(
        &mut self,
        pieces: Pieces<'a>,
        flow: Flow,
        cleaner: &mut Cleaner,
    ) -> Result<Pieces<'a>, Refusal> {
        let (tail, seam) = &mut self.cleaning;
        Ok(tail.read(pieces, flow, |step| cleaner.read(seam, step))?)
    }

    fn watch_secrets<'a>(
        &mut self,
        pieces: Pieces<'a>,
        flow: Flow,
        checks: &TextChecks,
    ) -> Result<Pieces<'a>, Refusal> {
        let (tail, echo) = &mut self.secrets;
        if checks.secrets.is_empty() && tail.is_empty() {
            return Ok(pieces);
        }
        tail.read(pieces, flow, |step| echo.read(&checks.secrets, step))
    }
}

impl<'d> Texts<'d> {
    /// Text from outside any document.
    pub(super) fn of(text: &'d str) -> Self {
        Self { pieces: Pieces::of(text), ..Self::default() }
    }
}

/// Cleans each piece that a receiver could parse as JSON without the others.
fn clean_each_alone<'a>(pieces: &'a Pieces<'_>, cleaner: &mut Cleaner) -> Result<Pieces<'a>, Rejected> {
    let mut rebuilt: Option<Pieces<'a>> = None;
    for (index, piece) in pieces.iter().enumerate() {
        let cleaned = cleaner.clean_alone(piece)?;
        if cleaned.is_some() && rebuilt.is_none() {
            let earlier = rebuilt.insert(Pieces::default());
            pieces.iter().take(index).for_each(|piece| earlier.push(piece.into()));
        }
        if let Some(rebuilt) = &mut rebuilt {
            rebuilt.push(cleaned.map_or(piece.into(), Cow::Owned));
        }
    }
    Ok(rebuilt.unwrap_or_else(|| Pieces { text: Cow::Borrowed(&pieces.text), ends: pieces.ends.clone() }))
}

/// Gives the text parts their decided texts, as far as there are any, and marks them all as cleaned.
pub(crate) fn write_texts(
    doc: &mut Document<'_>,
    parts: &Parts,
    texts: impl IntoIterator<Item = impl AsRef<str>>,
) {
    parts.texts().for_each(|node| doc.mark_cleaned(node));
    parts.texts().zip(texts).for_each(|(node, text)| write_text(doc, node, text.as_ref()));
}

pub(super) fn write_text(doc: &mut Document<'_>, node: NodeId, text: &str) {
    if Halves::of(doc, node) != Halves::default() || doc.text(node) != text {
        doc.set(node, New::Text(text));
    }
}
