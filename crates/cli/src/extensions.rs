//! Points to `forward_headers` where a card's extensions may need it.

use gate_protocol::card::Extension;
use http::HeaderName;
use serde_json::Value;

/// A sentence for each extension that may read a header which is not among those `forwarded`.
pub(crate) fn advice(extensions: &[Extension], forwarded: &[HeaderName]) -> Vec<String> {
    let advise = |extension: &Extension| {
        let named = named_headers(extension);
        let missing: Vec<_> =
            named.iter().filter(|name| !forwarded.contains(name)).map(HeaderName::as_str).collect();
        let remedy = match (named.is_empty(), missing.is_empty()) {
            (true, _) => "If it reads headers of its own, list them in `forward_headers`".to_owned(),
            (false, false) => {
                format!("To pass its header on, set `forward_headers: [{}]`", missing.join(", "))
            }
            (false, true) => return None,
        };
        Some(format!("The card names the extension {}. {remedy}.", extension.uri))
    };
    extensions.iter().filter_map(advise).collect()
}

/// A2A has no field for these, so this goes by parameters with `header` in their name.
fn named_headers(extension: &Extension) -> Vec<HeaderName> {
    let about_headers = extension.params.iter().filter(|(key, _)| key.to_lowercase().contains("header"));
    let values = about_headers
        .flat_map(|(_, value)| value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice));
    values.filter_map(Value::as_str).filter_map(|name| name.parse().ok()).collect()
}
