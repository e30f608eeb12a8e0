//! Protobuf to ProtoJSON, straight from the wire to the text with no tree between.

use std::collections::TryReserveError;

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use jiff::fmt::temporal::DateTimePrinter;
use jiter::JsonWriter;

use super::schema::{Field, Fields, Kind, Rule, Seen};
use super::wire::{Payload, Reader, WireError};
use crate::json::JsonLimits;

/// The first second of the year 1, before which protobuf has no timestamps.
const EARLIEST_SECOND: i64 = -62_135_596_800;
/// Doubles hold every whole number up to here.
const EXACT_INTEGERS: f64 = (1_u64 << 53) as f64;
/// JSON spells most control characters in six bytes. A message may have this many and a quarter of its
/// length more, which keeps its text within three times its size and 1 MB.
const SPARE_ESCAPES: usize = 200_000;

pub(super) fn transcode(fields: Fields, message: &[u8], limits: JsonLimits) -> Result<Vec<u8>, WireError> {
    let mut out = Vec::with_capacity(message.len() + message.len().min(4096) + 128);
    let escapes = (message.len() > SPARE_ESCAPES).then_some(SPARE_ESCAPES + message.len() / 4);
    let mut printer =
        Printer { json: JsonWriter::new(&mut out), depth: limits.depth, values: limits.values, escapes };
    printer.value(Kind::Message(fields), Payload::Delimited(message))?;
    printer.json.finish();
    Ok(out)
}

impl From<TryReserveError> for WireError {
    fn from(_: TryReserveError) -> Self {
        Self::TooManyValues
    }
}

/// The limits count down, and are met exactly where the JSON parser would meet them.
struct Printer<'a> {
    json: JsonWriter<'a>,
    depth: usize,
    values: usize,
    /// `None` if the message is too short to have too many.
    escapes: Option<usize>,
}

impl Printer<'_> {
    fn value(&mut self, kind: Kind, payload: Payload<'_>) -> Result<(), WireError> {
        self.count()?;
        match kind {
            Kind::Text => self.string(payload)?,
            Kind::Bytes => self.json.write_str(&BASE64_STANDARD.encode(payload.bytes()?))?,
            Kind::Bool => self.json.write_bool(payload.varint()? != 0)?,
            // Protobuf reads an `int32` or an enum from the low 32 bits.
            Kind::Int => self.json.write_i64((payload.varint()? as i32).into())?,
            Kind::Enum(names) => {
                let number = payload.varint()? as i32;
                match usize::try_from(number).ok().and_then(|index| names.get(index)) {
                    Some(name) => self.json.write_str(name)?,
                    None => self.json.write_i64(number.into())?,
                }
            }
            Kind::Message(fields) => self.message(fields, payload.message()?)?,
            Kind::Timestamp => self.timestamp(payload.message()?)?,
            Kind::Struct => self.map(1, Kind::Value, payload.message()?)?,
            Kind::Value => self.dynamic(payload.message()?)?,
        }
        Ok(())
    }

    fn message(&mut self, fields: Fields, mut rest: Reader<'_>) -> Result<(), WireError> {
        self.descend()?;
        self.json.start_object()?;
        let mut seen = Seen::default();
        loop {
            let from_here = rest;
            let Some((number, payload)) = rest.field()? else { break };
            let Some((index, field)) = fields.iter().enumerate().find(|(_, field)| field.number == number)
            else {
                continue;
            };
            // Elements may lie anywhere in the message. The first one gathers them all.
            let gathered = matches!(field.rule, Rule::List | Rule::Map) && seen.contains(index);
            if gathered {
                continue;
            }
            if !seen.insert(index, field) {
                return Err(WireError::Ambiguous);
            }
            if is_unset(field, payload) {
                continue;
            }
            self.json.write_key(field.name)?;
            match field.rule {
                Rule::One | Rule::Optional | Rule::Choice => self.value(field.kind, payload)?,
                Rule::List => self.count().and_then(|()| self.list(number, field.kind, from_here))?,
                Rule::Map => self.count().and_then(|()| self.map(number, field.kind, from_here))?,
            }
        }
        self.depth += 1;
        Ok(self.json.end_object()?)
    }

    fn list(&mut self, number: u64, kind: Kind, mut rest: Reader<'_>) -> Result<(), WireError> {
        self.descend()?;
        self.json.start_array()?;
        while let Some(element) = rest.element(number)? {
            self.value(kind, element)?;
        }
        self.depth += 1;
        Ok(self.json.end_array()?)
    }

    fn map(&mut self, number: u64, kind: Kind, mut rest: Reader<'_>) -> Result<(), WireError> {
        self.descend()?;
        self.json.start_object()?;
        while let Some(entry) = rest.element(number)? {
            let [key, value] = entry.message()?.singular([1, 2])?;
            let key = self.text(key.unwrap_or(Payload::EMPTY))?;
            self.json.write_key(key)?;
            self.value(kind, value.unwrap_or(Payload::EMPTY))?;
        }
        self.depth += 1;
        Ok(self.json.end_object()?)
    }

    /// A `google.protobuf.Value`. One with nothing set reads as null.
    fn dynamic(&mut self, mut rest: Reader<'_>) -> Result<(), WireError> {
        let mut chosen = None;
        while let Some(field) = rest.field()? {
            if field.0 <= 6 && chosen.replace(field).is_some() {
                return Err(WireError::Ambiguous);
            }
        }
        match chosen {
            Some((2, number)) => self.number(number.double()?),
            Some((3, text)) => self.string(text),
            Some((4, flag)) => Ok(self.json.write_bool(flag.varint()? != 0)?),
            Some((5, object)) => self.map(1, Kind::Value, object.message()?),
            Some((6, list)) => self.list(1, Kind::Value, list.message()?),
            _ => Ok(self.json.write_null()?),
        }
    }

    fn string(&mut self, payload: Payload<'_>) -> Result<(), WireError> {
        let text = self.text(payload)?;
        Ok(self.json.write_str(text)?)
    }

    /// The text of a string or a key, whose long escapes are counted.
    fn text<'p>(&mut self, payload: Payload<'p>) -> Result<&'p str, WireError> {
        let text = payload.text()?;
        if let Some(left) = &mut self.escapes {
            let escapes =
                text.bytes().filter(|byte| *byte < b' ' && !matches!(byte, b'\t' | b'\n' | b'\r')).count();
            *left = left.checked_sub(escapes).ok_or(WireError::TooManyEscapes)?;
        }
        Ok(text)
    }

    fn number(&mut self, number: f64) -> Result<(), WireError> {
        let whole = number as i64;
        if !number.is_finite() {
            Err(WireError::NotFinite)
        } else if (whole as f64).to_bits() == number.to_bits() && number.abs() <= EXACT_INTEGERS {
            Ok(self.json.write_i64(whole)?)
        } else {
            Ok(self.json.write_f64(number)?)
        }
    }

    fn timestamp(&mut self, message: Reader<'_>) -> Result<(), WireError> {
        let [seconds, nanos] = message.singular([1, 2])?.map(|field| field.map_or(Ok(0), Payload::varint));
        let (seconds, nanos) = (seconds?.cast_signed(), nanos? as i32);
        if seconds < EARLIEST_SECOND || !(0..1_000_000_000).contains(&nanos) {
            return Err(WireError::BadTimestamp);
        }
        let digits =
            [(1_000_000_000, 0), (1_000_000, 3), (1_000, 6)].into_iter().find(|(unit, _)| nanos % unit == 0);
        let printer = DateTimePrinter::new().precision(Some(digits.map_or(9, |(_, digits)| digits)));
        let timestamp = Timestamp::new(seconds, nanos).map_err(|_| WireError::BadTimestamp)?;
        Ok(self.json.write_str(&printer.timestamp_to_string(&timestamp))?)
    }

    fn count(&mut self) -> Result<(), WireError> {
        self.values = self.values.checked_sub(1).ok_or(WireError::TooManyValues)?;
        Ok(())
    }

    fn descend(&mut self) -> Result<(), WireError> {
        self.depth = self.depth.checked_sub(1).ok_or(WireError::TooDeep)?;
        Ok(())
    }
}

/// Whether the field is a scalar at its default value, which protobuf cannot tell from an absent one.
fn is_unset(field: &Field, payload: Payload<'_>) -> bool {
    field.rule == Rule::One
        && match (field.kind, payload) {
            (Kind::Text | Kind::Bytes, Payload::Delimited(bytes)) => bytes.is_empty(),
            (Kind::Bool, Payload::Varint(value)) => value == 0,
            (Kind::Int | Kind::Enum(_), Payload::Varint(value)) => value as u32 == 0,
            _ => false,
        }
}
