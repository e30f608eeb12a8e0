//! The names and values of headers that both callers and agents meet.

use http::{HeaderMap, HeaderName, HeaderValue};

pub(crate) const VERSION: HeaderName = HeaderName::from_static("a2a-version");
/// The header that lists extensions, as 1.0 and 0.3 spell it.
pub(crate) const EXTENSIONS: [HeaderName; 2] =
    [HeaderName::from_static("a2a-extensions"), HeaderName::from_static("x-a2a-extensions")];
pub(crate) const REQUEST_ID: HeaderName = HeaderName::from_static("x-request-id");

pub(crate) const JSON: HeaderValue = HeaderValue::from_static("application/json");
pub(crate) const A2A_JSON: HeaderValue = HeaderValue::from_static("application/a2a+json");
pub(crate) const EVENT_STREAM: HeaderValue = HeaderValue::from_static("text/event-stream");
pub(crate) const GRPC: HeaderValue = HeaderValue::from_static("application/grpc");

/// Repeats a list of extensions that has only one version's spelling under the other's.
pub(crate) fn spell_extensions_both_ways(headers: &mut HeaderMap) {
    let [current, old] = &EXTENSIONS;
    for (from, to) in [(current, old), (old, current)] {
        if !headers.contains_key(to) {
            for value in Vec::from_iter(headers.get_all(from).iter().cloned()) {
                headers.append(to, value);
            }
        }
    }
}
