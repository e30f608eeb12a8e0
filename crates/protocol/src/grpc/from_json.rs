//! ProtoJSON to protobuf, straight from the parser's tokens to the wire.

use base64::Engine;
use base64::engine::general_purpose::STANDARD_PAD_INDIFFERENT;
use jiff::Timestamp;
use jiter::{Jiter, JiterError, Peek};

use super::schema::{Field, Fields, Kind, Rule, Seen};
use super::wire::{WireError, Writer};

/// Guards the stack. The text has already been held to the policy's own limit.
const MAX_DEPTH: usize = 512;

/// Appends the message to `out`, which is left as it was if that fails.
pub(super) fn transcode(fields: Fields, json: &str, out: &mut Vec<u8>) -> Result<(), WireError> {
    let start = out.len();
    out.reserve(json.len());
    let mut encoder =
        Encoder { tokens: Jiter::new(json.as_bytes()), wire: Writer::new(out), depth: MAX_DEPTH };
    let result = encoder.message(fields).and_then(|()| Ok(encoder.tokens.finish()?));
    match result {
        Ok(()) => encoder.wire.finish(),
        Err(_) => out.truncate(start),
    }
    result
}

impl From<JiterError> for WireError {
    fn from(_: JiterError) -> Self {
        Self::Unfit
    }
}

struct Encoder<'a> {
    tokens: Jiter<'a>,
    wire: Writer<'a>,
    depth: usize,
}

impl Encoder<'_> {
    fn message(&mut self, fields: Fields) -> Result<(), WireError> {
        let find = |key: &str| fields.iter().enumerate().find(|(_, field)| field.name == key);
        let mut seen = Seen::default();
        let mut member = self.tokens.next_object()?.map(find);
        while let Some(known) = member {
            let peek = self.tokens.peek()?;
            // Null means absent, except in the one type that can hold it.
            match known.filter(|(_, field)| peek != Peek::Null || matches!(field.kind, Kind::Value)) {
                Some((index, field)) if seen.insert(index, field) => self.field(field)?,
                Some(_) => return Err(WireError::Ambiguous),
                None => self.tokens.known_skip(peek)?,
            }
            member = self.tokens.next_key()?.map(find);
        }
        Ok(())
    }

    fn field(&mut self, &Field { number, kind, rule, .. }: &Field) -> Result<(), WireError> {
        match rule {
            Rule::One => self.value(number, kind, false),
            Rule::Optional | Rule::Choice => self.value(number, kind, true),
            Rule::List => self.list(number, kind),
            Rule::Map => self.map(number, kind),
        }
    }

    /// Without `always`, a scalar at its default value is left out.
    fn value(&mut self, number: u64, kind: Kind, always: bool) -> Result<(), WireError> {
        let varint = match kind {
            Kind::Text => {
                let text = self.tokens.next_str()?;
                if always || !text.is_empty() {
                    self.wire.bytes(number, text.as_bytes());
                }
                return Ok(());
            }
            Kind::Bytes => {
                let bytes = STANDARD_PAD_INDIFFERENT
                    .decode(self.tokens.next_bytes()?)
                    .map_err(|_| WireError::Unfit)?;
                self.wire.bytes(number, &bytes);
                return Ok(());
            }
            Kind::Message(fields) => return self.nested(number, |this| this.message(fields)),
            Kind::Timestamp => return self.nested(number, Self::timestamp),
            Kind::Struct => return self.nested(number, |this| this.map(1, Kind::Value)),
            Kind::Value => return self.nested(number, Self::dynamic),
            Kind::Bool => self.tokens.next_bool()?.into(),
            Kind::Enum(names) if self.tokens.peek()? == Peek::String => {
                let written = self.tokens.known_str()?;
                names.iter().position(|&name| name == written).ok_or(WireError::Unfit)? as u64
            }
            Kind::Int | Kind::Enum(_) => i64::from(self.integer()?).cast_unsigned(),
        };
        if always || varint != 0 {
            self.wire.varint(number, varint);
        }
        Ok(())
    }

    fn list(&mut self, number: u64, kind: Kind) -> Result<(), WireError> {
        let mut more = self.tokens.next_array()?;
        while more.is_some() {
            self.value(number, kind, true)?;
            more = self.tokens.array_step()?;
        }
        Ok(())
    }

    fn map(&mut self, number: u64, kind: Kind) -> Result<(), WireError> {
        let mut key = self.tokens.next_object()?;
        while let Some(name) = key {
            let entry = self.wire.open(number);
            self.wire.bytes(1, name.as_bytes());
            self.value(2, kind, true)?;
            self.wire.close(entry);
            key = self.tokens.next_key()?;
        }
        Ok(())
    }

    /// The inside of a `google.protobuf.Value`.
    fn dynamic(&mut self) -> Result<(), WireError> {
        match self.tokens.peek()? {
            Peek::Null => {
                self.tokens.known_null()?;
                self.wire.varint(1, 0);
            }
            Peek::String => self.value(3, Kind::Text, true)?,
            Peek::True | Peek::False => self.value(4, Kind::Bool, true)?,
            Peek::Object => self.value(5, Kind::Struct, true)?,
            Peek::Array => self.nested(6, |this| this.list(1, Kind::Value))?,
            peek => match self.tokens.known_float(peek)? {
                number if number.is_finite() => self.wire.double(2, number),
                _ => return Err(WireError::NotFinite),
            },
        }
        Ok(())
    }

    fn timestamp(&mut self) -> Result<(), WireError> {
        let timestamp: Timestamp = self.tokens.next_str()?.parse().map_err(|_| WireError::BadTimestamp)?;
        // Before 1970 jiff counts the fraction backwards, and protobuf always counts it forwards.
        let nanos = timestamp.subsec_nanosecond();
        let seconds = timestamp.as_second() - i64::from(nanos < 0);
        for (number, value) in [(1, seconds), (2, nanos.rem_euclid(1_000_000_000).into())] {
            if value != 0 {
                self.wire.varint(number, value.cast_unsigned());
            }
        }
        Ok(())
    }

    /// An `int32`, which ProtoJSON may also write as `"5"` or `5.0`.
    fn integer(&mut self) -> Result<i32, WireError> {
        let number = match self.tokens.peek()? {
            Peek::String => self.tokens.known_str()?.parse().map_err(|_| WireError::Unfit)?,
            peek => self.tokens.known_float(peek)?,
        };
        Some(number as i32).filter(|&whole| f64::from(whole) == number).ok_or(WireError::Unfit)
    }

    fn nested(
        &mut self,
        number: u64,
        inside: impl FnOnce(&mut Self) -> Result<(), WireError>,
    ) -> Result<(), WireError> {
        self.depth = self.depth.checked_sub(1).ok_or(WireError::TooDeep)?;
        let open = self.wire.open(number);
        inside(self)?;
        self.wire.close(open);
        self.depth += 1;
        Ok(())
    }
}
