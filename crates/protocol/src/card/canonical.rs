//! The bytes that a card's signatures cover.
//!
//! The specification asks for RFC 8785, but each SDK first reads the card into its own types and
//! drops what is empty. A signature verifies there only if it covers what is left.

use std::fmt::Write;

use serde_json::{Map, Value, json};

use super::fields::Fields;
use Kind::{Any, Each, Entries, Object, Unless};

/// One way to turn a card into the payload of a signature.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CanonicalForm {
    /// As the 1.0 SDKs for Python and JavaScript do.
    Current,
    /// As the 0.3 SDK for Python does.
    Old,
    /// The whole card but its signatures, in RFC 8785.
    Whole,
}

impl CanonicalForm {
    /// Every form.
    pub const ALL: [Self; 3] = [Self::Current, Self::Old, Self::Whole];

    /// The payload for `card`, if it is an object. The payload is itself a card, and holds exactly
    /// what a signature vouches for.
    pub fn payload(self, card: &Value) -> Option<String> {
        let mut members = card.as_object()?.clone();
        match self {
            Self::Current => {
                lift(card, &mut members);
                serde_json_canonicalizer::to_string(&CURRENT.keep(&members.into())?).ok()
            }
            Self::Old => {
                let mut kept = OLD.keep(card)?;
                kept.sort_all_objects();
                Some(escape_to_ascii(&kept.to_string()))
            }
            Self::Whole => {
                members.shift_remove("signatures");
                serde_json_canonicalizer::to_string(&members).ok()
            }
        }
    }
}

/// Adds the 1.0 fields that a 1.0 SDK derives from a card's 0.3 fields.
fn lift(card: &Value, members: &mut Map<String, Value>) {
    if let (Some(url), None) = (card.text("url"), card.field("supportedInterfaces")) {
        let version = card.text("protocolVersion").unwrap_or("0.3.0");
        let main = (Some(url), card.text("preferredTransport").or(Some("JSONRPC")));
        let others =
            card.items("additionalInterfaces").iter().map(|it| (it.text("url"), it.text("transport")));
        let interfaces = [main].into_iter().chain(others);
        let interfaces = interfaces.map(
            |(url, binding)| json!({ "url": url, "protocolBinding": binding, "protocolVersion": version }),
        );
        members.insert("supportedInterfaces".into(), interfaces.collect());
    }
    if card.flag("supportsAuthenticatedExtendedCard")
        && let Some(capabilities) = members.entry("capabilities").or_insert(json!({})).as_object_mut()
    {
        capabilities.entry("extendedAgentCard").or_insert(true.into());
    }
    let schemes = members.get_mut("securitySchemes").and_then(Value::as_object_mut);
    for scheme in schemes.into_iter().flat_map(Map::values_mut) {
        let wrapper = match scheme.text("type") {
            Some("apiKey") => "apiKeySecurityScheme",
            Some("http") => "httpAuthSecurityScheme",
            Some("oauth2") => "oauth2SecurityScheme",
            Some("openIdConnect") => "openIdConnectSecurityScheme",
            Some("mutualTLS") => "mtlsSecurityScheme",
            _ => continue,
        };
        if let Some(flat) = scheme.as_object_mut()
            && let Some(location) = flat.shift_remove("in")
        {
            flat.insert("location".into(), location);
        }
        *scheme = json!({ wrapper: scheme.take() });
    }
}

/// Python's `json.dumps` writes everything past `~` as UTF-16 escapes.
fn escape_to_ascii(json: &str) -> String {
    let mut ascii = String::with_capacity(json.len());
    for unit in json.encode_utf16() {
        match u8::try_from(unit) {
            Ok(byte @ ..=b'~') => ascii.push(byte.into()),
            // Writing to a string cannot fail.
            _ => _ = write!(ascii, "\\u{unit:04x}"),
        }
    }
    ascii
}

/// What an SDK's types keep of a value.
enum Kind {
    Any,
    /// Anything but the default, given as JSON.
    Unless(&'static str),
    /// The members named in the first list whatever they hold, and those in the second by kind.
    Object(&'static [&'static str], &'static [(&'static str, Kind)]),
    Each(&'static Kind),
    Entries(&'static Kind),
}

impl Kind {
    /// What is known and not empty.
    fn keep(&self, value: &Value) -> Option<Value> {
        let kept: Value = match (self, value) {
            (Any, Value::Array(_)) => return Each(&Any).keep(value),
            (Any, Value::Object(_)) => return Entries(&Any).keep(value),
            (Unless(default), _) if serde_json::from_str::<Value>(default).is_ok_and(|it| it == *value) => {
                return None;
            }
            (Any | Unless(_), _) => value.clone(),
            (Object(plain, shaped), _) => {
                let shaped = shaped.iter().map(|(name, kind)| (*name, kind));
                let members = plain.iter().map(|name| (*name, &Any)).chain(shaped);
                members.filter_map(|(name, kind)| Some((name, kind.keep(value.field(name)?)?))).collect()
            }
            (Each(kind), _) => value.as_array()?.iter().filter_map(|item| kind.keep(item)).collect(),
            (Entries(kind), _) => {
                value.as_object()?.iter().filter_map(|(key, value)| Some((key, kind.keep(value)?))).collect()
            }
        };
        let empty = match &kept {
            Value::Null => true,
            Value::String(text) => text.is_empty(),
            Value::Array(items) => items.is_empty(),
            Value::Object(members) => members.is_empty(),
            Value::Bool(_) | Value::Number(_) => false,
        };
        (!empty).then_some(kept)
    }
}

const ABOUT: &[&str] = &[
    "name",
    "description",
    "version",
    "documentationUrl",
    "iconUrl",
    "defaultInputModes",
    "defaultOutputModes",
];
const SKILL: &[&str] = &["id", "name", "description", "tags", "examples", "inputModes", "outputModes"];
const PROVIDER: Kind = Object(&["organization", "url"], &[]);
const REQUIREMENTS: Kind = Each(&Object(&[], &[("schemes", Entries(&Object(&["list"], &[])))]));
const FLOWS: Kind = Entries(&Object(
    &["authorizationUrl", "deviceAuthorizationUrl", "tokenUrl", "refreshUrl", "scopes"],
    &[("pkceRequired", Unless("false"))],
));
const WRAPPED_SCHEME: Kind = Object(
    &[],
    &[
        ("apiKeySecurityScheme", Object(&["description", "location", "name"], &[])),
        ("httpAuthSecurityScheme", Object(&["description", "scheme", "bearerFormat"], &[])),
        ("oauth2SecurityScheme", Object(&["description", "oauth2MetadataUrl"], &[("flows", FLOWS)])),
        ("openIdConnectSecurityScheme", Object(&["description", "openIdConnectUrl"], &[])),
        ("mtlsSecurityScheme", Object(&["description"], &[])),
    ],
);
const FLAT_SCHEME: Kind = Object(
    &["description", "in", "name", "scheme", "bearerFormat", "oauth2MetadataUrl", "openIdConnectUrl"],
    &[("flows", FLOWS)],
);
const EXTENSIONS: Kind = Each(&Object(&["uri", "description", "params"], &[("required", Unless("false"))]));

const CURRENT: Kind = Object(
    ABOUT,
    &[
        ("supportedInterfaces", Each(&Object(&["url", "protocolBinding", "protocolVersion", "tenant"], &[]))),
        ("provider", PROVIDER),
        (
            "capabilities",
            Object(&["streaming", "pushNotifications", "extendedAgentCard"], &[("extensions", EXTENSIONS)]),
        ),
        ("securitySchemes", Entries(&WRAPPED_SCHEME)),
        ("securityRequirements", REQUIREMENTS),
        ("skills", Each(&Object(SKILL, &[("securityRequirements", REQUIREMENTS)]))),
    ],
);

const OLD: Kind = Object(
    ABOUT,
    &[
        ("url", Any),
        ("protocolVersion", Unless("\"0.3.0\"")),
        ("preferredTransport", Unless("\"JSONRPC\"")),
        ("additionalInterfaces", Each(&Object(&["url", "transport"], &[]))),
        ("provider", PROVIDER),
        (
            "capabilities",
            Object(&["streaming", "pushNotifications", "stateTransitionHistory", "extensions"], &[]),
        ),
        ("supportsAuthenticatedExtendedCard", Any),
        ("securitySchemes", Entries(&FLAT_SCHEME)),
        ("security", Any),
        ("skills", Each(&Object(SKILL, &[("security", Any)]))),
    ],
);
