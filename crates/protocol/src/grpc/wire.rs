//! Protobuf's wire format, one field at a time.

/// Why a message cannot be transcoded.
#[derive(Clone, Copy, Debug, thiserror::Error)]
pub(super) enum WireError {
    #[error("the message is not valid protobuf")]
    Malformed,
    #[error("a string is not UTF-8")]
    NotUtf8,
    #[error("a field occurs twice, or a oneof has two members")]
    Ambiguous,
    #[error("a number is not finite")]
    NotFinite,
    #[error("a timestamp is out of range")]
    BadTimestamp,
    #[error("the message is nested too deeply")]
    TooDeep,
    #[error("the message has too many values")]
    TooManyValues,
    #[error("the message has too many control characters")]
    TooManyEscapes,
    #[error("a value does not fit its protobuf field")]
    Unfit,
}

const VARINT: u64 = 0;
const FIXED_64: u64 = 1;
const DELIMITED: u64 = 2;
const FIXED_32: u64 = 5;

/// A field's value, before its type is known.
#[derive(Clone, Copy)]
pub(super) enum Payload<'a> {
    Varint(u64),
    Fixed64([u8; 8]),
    Delimited(&'a [u8]),
    /// No field of A2A has this type, so it is only ever skipped.
    Fixed32,
}

impl<'a> Payload<'a> {
    /// Stands for an absent string or message.
    pub(super) const EMPTY: Self = Self::Delimited(&[]);

    pub(super) fn varint(self) -> Result<u64, WireError> {
        if let Self::Varint(value) = self { Ok(value) } else { Err(WireError::Malformed) }
    }

    pub(super) fn double(self) -> Result<f64, WireError> {
        if let Self::Fixed64(bytes) = self {
            Ok(f64::from_le_bytes(bytes))
        } else {
            Err(WireError::Malformed)
        }
    }

    pub(super) fn bytes(self) -> Result<&'a [u8], WireError> {
        if let Self::Delimited(bytes) = self { Ok(bytes) } else { Err(WireError::Malformed) }
    }

    pub(super) fn text(self) -> Result<&'a str, WireError> {
        simdutf8::basic::from_utf8(self.bytes()?).map_err(|_| WireError::NotUtf8)
    }

    pub(super) fn message(self) -> Result<Reader<'a>, WireError> {
        self.bytes().map(Reader::new)
    }
}

/// The fields of one message that are still to be read.
#[derive(Clone, Copy)]
pub(super) struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    pub(super) fn new(message: &'a [u8]) -> Self {
        Self(message)
    }

    /// The next field's number and value.
    #[inline]
    pub(super) fn field(&mut self) -> Result<Option<(u64, Payload<'a>)>, WireError> {
        if self.0.is_empty() {
            return Ok(None);
        }
        let key = self.varint()?;
        if !(1 << 3..=u64::from(u32::MAX)).contains(&key) {
            return Err(WireError::Malformed);
        }
        let payload = match key & 7 {
            VARINT => Payload::Varint(self.varint()?),
            FIXED_64 => Payload::Fixed64(*self.take(8)?.first_chunk().ok_or(WireError::Malformed)?),
            DELIMITED => {
                let length = self.varint()?;
                Payload::Delimited(self.take(length)?)
            }
            FIXED_32 => self.take(4).map(|_| Payload::Fixed32)?,
            // Groups, which proto3 does not have.
            _ => return Err(WireError::Malformed),
        };
        Ok(Some((key >> 3, payload)))
    }

    /// The next value of the field with this number.
    pub(super) fn element(&mut self, wanted: u64) -> Result<Option<Payload<'a>>, WireError> {
        while let Some((number, payload)) = self.field()? {
            if number == wanted {
                return Ok(Some(payload));
            }
        }
        Ok(None)
    }

    /// The values of the fields with these numbers, none of which may occur twice.
    pub(super) fn singular<const N: usize>(
        mut self,
        numbers: [u64; N],
    ) -> Result<[Option<Payload<'a>>; N], WireError> {
        let mut values = [None; N];
        while let Some((number, payload)) = self.field()? {
            let slot = values.iter_mut().zip(numbers).find(|&(_, wanted)| wanted == number);
            if slot.is_some_and(|(value, _)| value.replace(payload).is_some()) {
                return Err(WireError::Ambiguous);
            }
        }
        Ok(values)
    }

    #[inline]
    fn varint(&mut self) -> Result<u64, WireError> {
        let mut value = 0;
        for shift in (0..64).step_by(7) {
            let byte = *self.0.split_off_first().ok_or(WireError::Malformed)?;
            value |= u64::from(byte & 0x7F) << shift;
            // The tenth byte has room for one bit.
            if byte < if shift < 63 { 0x80 } else { 2 } {
                return Ok(value);
            }
        }
        Err(WireError::Malformed)
    }

    #[inline]
    fn take(&mut self, length: u64) -> Result<&'a [u8], WireError> {
        usize::try_from(length).ok().and_then(|length| self.0.split_off(..length)).ok_or(WireError::Malformed)
    }
}

/// Writes a message in one pass, although each nested message is preceded by its length.
///
/// One byte is left for every length. Those that need more are inserted at the end, all together, so that no
/// byte moves twice however deep it lies.
pub(super) struct Writer<'a> {
    out: &'a mut Vec<u8>,
    /// The position and value of each length that did not fit.
    long: Vec<(usize, u64)>,
    /// How many bytes those lengths will add.
    growth: usize,
}

impl<'a> Writer<'a> {
    pub(super) fn new(out: &'a mut Vec<u8>) -> Self {
        Self { out, long: Vec::new(), growth: 0 }
    }

    pub(super) fn varint(&mut self, number: u64, value: u64) {
        self.push(number << 3 | VARINT);
        self.push(value);
    }

    pub(super) fn double(&mut self, number: u64, value: f64) {
        self.push(number << 3 | FIXED_64);
        self.out.extend_from_slice(&value.to_le_bytes());
    }

    pub(super) fn bytes(&mut self, number: u64, value: &[u8]) {
        self.push(number << 3 | DELIMITED);
        self.push(value.len() as u64);
        self.out.extend_from_slice(value);
    }

    /// Starts a nested message.
    pub(super) fn open(&mut self, number: u64) -> Open {
        self.bytes(number, &[]);
        Open { start: self.out.len(), growth: self.growth }
    }

    pub(super) fn close(&mut self, open: Open) {
        let length = (self.out.len() - open.start + self.growth - open.growth) as u64;
        match self.out.get_mut(open.start - 1) {
            Some(byte) if length < 0x80 => *byte = length as u8,
            _ => {
                self.long.push((open.start - 1, length));
                self.growth += varint_bytes(length).len() - 1;
            }
        }
    }

    pub(super) fn finish(mut self) {
        let mut end = self.out.len();
        self.out.resize(end + self.growth, 0);
        self.long.sort_unstable();
        for &(at, length) in self.long.iter().rev() {
            self.out.copy_within(at + 1..end, at + 1 + self.growth);
            self.growth -= varint_bytes(length).len() - 1;
            self.out
                .iter_mut()
                .skip(at + self.growth)
                .zip(varint_bytes(length))
                .for_each(|(to, byte)| *to = byte);
            end = at;
        }
    }

    #[inline]
    fn push(&mut self, value: u64) {
        if value < 0x80 { self.out.push(value as u8) } else { self.out.extend(varint_bytes(value)) }
    }
}

/// Seven bits to a byte, the lowest first. The top bit says that another byte follows.
fn varint_bytes(value: u64) -> impl ExactSizeIterator<Item = u8> {
    let last = value.max(1).ilog2() / 7;
    (0..last + 1).map(move |place| (value >> (7 * place)) as u8 & 0x7F | u8::from(place < last) << 7)
}

/// A nested message whose length is not known yet.
#[must_use]
pub(super) struct Open {
    start: usize,
    growth: usize,
}
