//! W3C Trace Context: a call's place in its caller's trace.

use http::{HeaderMap, HeaderName, HeaderValue};

static TRACEPARENT: HeaderName = HeaderName::from_static("traceparent");
static TRACESTATE: HeaderName = HeaderName::from_static("tracestate");
/// The length of `tracestate` that the specification asks every vendor to carry.
const MAX_STATE_BYTES: usize = 512;
pub(super) const SAMPLED: u8 = 1;
/// The flags that are defined, "sampled" and "random". Others must be sent as zero.
const KNOWN_FLAGS: u8 = 3;

/// A call's place in a trace.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Trace {
    pub(super) id: u128,
    /// The caller's span.
    pub(super) parent: Option<u64>,
    /// Our span, if it will be exported. Otherwise the agent's span hangs from the caller's.
    pub(super) span: Option<u64>,
    pub(super) flags: u8,
}

impl Trace {
    pub(super) fn parse(headers: &HeaderMap) -> Option<Self> {
        let mut values = headers.get_all(&TRACEPARENT).iter();
        let (Some(value), None) = (values.next(), values.next()) else { return None };
        let mut fields = value.to_str().ok()?.split('-');
        let mut number = |digits| {
            let is_hex = |field: &&str| field.bytes().all(|b| matches!(b, b'0'..=b'9' | b'a'..=b'f'));
            u128::from_str_radix(fields.next().filter(|field| field.len() == digits).filter(is_hex)?, 16).ok()
        };
        let (version, id, parent, flags) = (number(2)?, number(32)?, number(16)?, number(2)?);
        // Later versions may add fields, and version ff is reserved.
        let well_formed = version != 0xff && (version > 0 || fields.next().is_none());
        (well_formed && id != 0 && parent != 0).then_some(Self {
            id,
            parent: Some(parent as u64),
            span: None,
            flags: flags as u8 & KNOWN_FLAGS,
        })
    }

    pub(super) fn propagate(&self, from_caller: &HeaderMap, to_agent: &mut HeaderMap) {
        let Some(span) = self.span.or(self.parent) else { return };
        if let Ok(value) =
            HeaderValue::try_from(format!("00-{:032x}-{span:016x}-{:02x}", self.id, self.flags))
        {
            to_agent.insert(&TRACEPARENT, value);
        }
        let state = from_caller.get_all(&TRACESTATE);
        if self.parent.is_some()
            && state.iter().all(|value| value.to_str().is_ok())
            && state.iter().map(HeaderValue::len).sum::<usize>() <= MAX_STATE_BYTES
        {
            for value in state {
                to_agent.append(&TRACESTATE, value.clone());
            }
        }
    }
}
