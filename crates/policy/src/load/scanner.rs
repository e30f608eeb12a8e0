//! Reads a guard's `scanner`.

use std::ops::RangeInclusive;
use std::time::Duration;

use serde_json::Value;
use url::Url;

use super::keys::scanner;
use super::reader::{Reader, Report};
use super::secrets;
use super::yaml::Node;
use super::{conditions, headers};
use crate::shape::PolicyKey;
use crate::{Scanner, ScannerApi};

const TIMEOUT: Duration = Duration::from_secs(5);
const CACHE: Duration = Duration::from_secs(600);
/// Within Azure's 10,000 characters, and a moment's work for Presidio.
const WINDOW: usize = 8 << 10;
/// A rewritten window must fit in an answer, however it is escaped.
const WINDOWS: RangeInclusive<usize> = 256..=128 << 10;
const CONCURRENCY: usize = 64;
/// A principal's share is a quarter.
const CONCURRENCIES: RangeInclusive<usize> = 4..=4096;

/// The keys that only one API has.
const OWN_KEYS: [(&str, &[PolicyKey]); 3] = [
    ("litellm", &[scanner::PARAMS]),
    ("presidio", &[scanner::ENTITIES, scanner::THRESHOLD, scanner::LANGUAGE]),
    ("http", &[scanner::BODY, scanner::DENY_IF]),
];

pub(super) fn read(reader: &Reader, section: &Node) -> Option<Scanner> {
    let api = api(reader, section);
    let headers = section.get(scanner::HEADERS).map_or(&[][..], Node::entries).iter();
    let headers = headers
        .filter_map(|(name, value)| {
            Some((headers::for_credential(reader, name)?, secrets::header_secret(reader, Some(value))))
        })
        .collect();
    let within = |key: PolicyKey, range: RangeInclusive<usize>, read: fn(&Reader, &Node) -> Option<usize>| {
        let node = section.get(key)?;
        read(reader, node).inspect(|value| {
            if !range.contains(value) {
                reader.error(node, format!("`{key}` must be from {} to {}", range.start(), range.end()));
            }
        })
    };
    Some(Scanner {
        headers,
        ca: secrets::authority(reader, section),
        timeout: section.get(scanner::TIMEOUT).and_then(|node| reader.duration(node)).unwrap_or(TIMEOUT),
        window: within(scanner::WINDOW, WINDOWS, Reader::size).unwrap_or(WINDOW),
        concurrency: within(scanner::CONCURRENCY, CONCURRENCIES, Reader::count).unwrap_or(CONCURRENCY),
        cache: section.get(scanner::CACHE).and_then(|node| reader.delay(node)).unwrap_or(CACHE),
        allow_on_error: section.says(scanner::ON_ERROR, "allow"),
        url: endpoint(reader.url(section.get(scanner::URL)?)?, api.as_ref()?),
        api: api?,
    })
}

fn api(reader: &Reader, section: &Node) -> Option<ScannerApi> {
    let (api, _) = OWN_KEYS.into_iter().find(|(api, _)| section.says(scanner::API, api))?;
    for (owner, keys) in OWN_KEYS.into_iter().filter(|(owner, _)| *owner != api) {
        for (key, (name, _)) in keys.iter().filter_map(|key| Some((key, section.entry(*key)?))) {
            reader.error(name, format!("`{key}` goes only with `api: {owner}`"));
        }
    }
    let score = |text: &str| text.parse().ok().filter(|score| (0.0..=1.0).contains(score));
    match api {
        "litellm" => Some(ScannerApi::LiteLlm { params: section.get(scanner::PARAMS).map(Node::json) }),
        "presidio" => Some(ScannerApi::Presidio {
            entities: section.strings(scanner::ENTITIES),
            threshold: section
                .get(scanner::THRESHOLD)
                .and_then(|node| reader.scalar(node, "a number from 0 to 1", score)),
            language: section.string(scanner::LANGUAGE).unwrap_or_else(|| "en".to_owned()),
        }),
        _ => http(reader, section),
    }
}

fn http(reader: &Reader, section: &Node) -> Option<ScannerApi> {
    let [body, deny_if] = [scanner::BODY, scanner::DENY_IF].map(|key| {
        if section.get(key).is_none() {
            Report::error(section.at, format!("`api: http` needs `{key}`")).help(key.about).to(reader);
        }
        section.get(key)
    });
    if let Some(body) = body.filter(|body| body.text().is_some() || !mentions_text(&body.json())) {
        Report::error(
            body.at,
            format!("`body` must be a map or list with `{}` in one of its values", ScannerApi::TEXT),
        )
        .help("write it as YAML, not in quotes: `body: { inputs: $text }`")
        .to(reader);
    }
    Some(ScannerApi::Http {
        deny_if: conditions::over_json(reader, deny_if?, "response")?,
        body: body?.json(),
    })
}

fn mentions_text(body: &Value) -> bool {
    match body {
        Value::String(text) => text.contains(ScannerApi::TEXT),
        Value::Array(items) => items.iter().any(mentions_text),
        Value::Object(members) => members.values().any(mentions_text),
        Value::Null | Value::Bool(_) | Value::Number(_) => false,
    }
}

/// Adds the API's own path, unless it was written out.
fn endpoint(mut url: Url, api: &ScannerApi) -> Url {
    let path = match api {
        ScannerApi::LiteLlm { .. } => "/beta/litellm_basic_guardrail_api",
        ScannerApi::Presidio { .. } => "/analyze",
        ScannerApi::Http { .. } => return url,
    };
    let base = url.path().trim_end_matches('/');
    url.set_path(&format!("{}{path}", base.strip_suffix(path).unwrap_or(base)));
    url
}
