//! Finds the card of the agent that `init` is for, from the agent's URL or the card's.

use gate_protocol::card::{Card, Site};
use gate_protocol::{Version, clean_document};
use gate_proxy::net::fetch::FetchError;
use gate_sanitize::{Cleaner, Profile};
use http::header::LOCATION;
use http::{Request, StatusCode};
use serde_json::Value;
use url::Url;

use super::client::Client;
use crate::Failure;

/// In the order in which the gateway tries them.
const WELL_KNOWN: [&str; 2] = ["/.well-known/agent-card.json", "/.well-known/agent.json"];

/// A card, and where it was.
pub(super) struct Found {
    pub(super) place: CardAddress,
    pub(super) json: Value,
    pub(super) card: Card,
}

/// Where a card may be.
pub(super) struct CardAddress {
    pub(super) card_url: Url,
    /// The agent's `url`, if its card is here.
    pub(super) base: Url,
    /// Whether the gateway looks here by itself.
    pub(super) is_usual: bool,
    /// A path that the card must list, since a card here may be another agent's.
    must_list: Option<String>,
}

pub(super) fn parse_url(text: &str) -> Result<Url, &'static str> {
    let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let mut url = url.ok_or("expected a URL that begins with http:// or https://")?;
    url.set_fragment(None);
    Ok(url)
}

pub(super) async fn find(client: &Client, given: &Url) -> Result<Found, Failure> {
    let (places, mut problem) = (places(given), None);
    let tried = Vec::from_iter(places.iter().map(|place| place.card_url.path())).join(" or ");
    for place in places {
        let response = client.send(Request::get(place.card_url.as_str()), Version::V1_0, None).await?;
        let failure = match (response.status(), response.headers().get(LOCATION)) {
            // Many web frameworks answer any path with a page.
            (StatusCode::OK, _) if !response.body().trim_ascii_start().starts_with(b"{") => continue,
            (StatusCode::OK, _) => match read(place, response.body()) {
                Ok(Some(found)) => return Ok(found),
                Ok(None) => continue,
                Err(failure) => failure,
            },
            (StatusCode::NOT_FOUND | StatusCode::METHOD_NOT_ALLOWED, _) => continue,
            (StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN, _) => {
                "the agent asks for a credential; name a variable with its token in --bearer-env".into()
            }
            (status, Some(to)) if status.is_redirection() => {
                format!("it redirects to {to:?}; give that URL if it is the agent's").into()
            }
            (status, _) => FetchError::Status(status).into(),
        };
        problem.get_or_insert(failure);
    }
    Err(problem.unwrap_or_else(|| format!("there is none at {tried}; give the card's own URL").into()))
}

/// The likeliest place first.
fn places(given: &Url) -> Vec<CardAddress> {
    let (path, query) = (given.path().trim_end_matches('/'), given.query());
    let at = |path: &str, query| {
        let mut url = given.clone();
        url.set_path(path);
        url.set_query(query);
        url
    };
    let below = |base: &str, query: Option<_>, must_list: Option<&str>| {
        WELL_KNOWN.map(|name| CardAddress {
            card_url: at(&format!("{base}{name}"), query),
            base: at(base, None),
            is_usual: query.is_none(),
            must_list: must_list.map(str::to_owned),
        })
    };
    let base = path.split_once("/.well-known/").map(|(base, _)| base);
    let itself = CardAddress {
        card_url: given.clone(),
        base: at(base.unwrap_or_default(), None),
        is_usual: false,
        must_list: None,
    };
    match base {
        Some(base) if WELL_KNOWN.iter().any(|name| path.strip_prefix(base) == Some(name)) => {
            below(base, query, None).into()
        }
        Some(_) => vec![itself],
        None if path.ends_with(".json") => vec![itself],
        None => {
            let at_root = below("", None, Some(path)).into_iter().filter(|_| !path.is_empty());
            below(path, query, None).into_iter().chain([itself]).chain(at_root).collect()
        }
    }
}

/// Nothing if the card is another agent's.
fn read(place: CardAddress, body: &[u8]) -> Result<Option<Found>, Failure> {
    let limits = gate_policy::Limits::default().json();
    let json: Value =
        serde_json::from_str(&clean_document(body, &mut Cleaner::new(Profile::Strip), limits)?)?;
    let card = Card::read(&json, &Site { url: &place.base, public_url: &place.base, protocol: &[] })?;
    let lists = |path: &String| card.endpoints.iter().any(|it| it.path.trim_end_matches('/') == path);
    if !place.must_list.as_ref().is_none_or(lists) {
        return Ok(None);
    }
    if card.endpoints.is_empty() {
        let named = Vec::from_iter(interfaces(&json).map(|(binding, _)| format!("{binding:?}")));
        let named = if named.is_empty() { "no URL".to_owned() } else { named.join(", ") };
        return Err(
            format!("it lists no version and binding that the gateway speaks; it names {named}").into()
        );
    }
    Ok(Some(Found { place, json, card }))
}

/// The binding and URL of each interface, as written. [`Card`] keeps no host or port.
pub(super) fn interfaces(card: &Value) -> impl Iterator<Item = (&str, &str)> {
    let listed = |name| card.get(name).and_then(Value::as_array).into_iter().flatten();
    listed("supportedInterfaces").chain([card]).chain(listed("additionalInterfaces")).filter_map(|entry| {
        let binding = ["protocolBinding", "transport", "preferredTransport"]
            .iter()
            .find_map(|key| entry.get(key)?.as_str());
        Some((binding.unwrap_or("JSONRPC"), entry.get("url")?.as_str()?))
    })
}
