//! Fetches and reads the card of the agent that `init` is for.

use gate_protocol::card::{Card, Site};
use gate_protocol::{Version, clean_document};
use gate_proxy::net::fetch::{FetchError, Fetcher};
use gate_sanitize::{Cleaner, Profile};
use http::{HeaderValue, Request, StatusCode, header};
use serde_json::Value;
use url::Url;

use super::Options;
use crate::Failure;

/// The agent's base URL, from that or from the URL of its card.
pub(super) fn base_url(text: &str) -> Result<Url, &'static str> {
    let base = text.split_once("/.well-known/").map_or(text, |(base, _)| base);
    let url = Url::parse(base).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.ok_or("expected a URL that begins with http:// or https://")
}

pub(super) fn fetch(options: &Options) -> Result<Card, Failure> {
    let url = &options.agent_url;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let read = runtime.block_on(download(options)).and_then(|body| read(url, &body));
    read.map_err(|error| format!("cannot read the card of {url}: {error}").into())
}

async fn download(options: &Options) -> Result<Vec<u8>, Failure> {
    let ca = options
        .ca
        .as_ref()
        .map(|path| std::fs::read(path).map_err(|error| format!("{}: {error}", path.display())));
    let fetcher = Fetcher::new(ca.transpose()?.as_deref())?;
    let bearer =
        options.bearer_env.as_ref().map(|name| std::env::var(name).map_err(|_| format!("{name} is not set")));
    let bearer =
        bearer.transpose()?.map(|token| HeaderValue::try_from(format!("Bearer {token}"))).transpose()?;
    let mut statuses = Vec::new();
    for name in ["agent-card.json", "agent.json"] {
        let base = options.agent_url.as_str().trim_end_matches('/');
        let request =
            Request::get(format!("{base}/.well-known/{name}")).header("a2a-version", Version::V1_0.as_str());
        let mut request = request.header(header::ACCEPT, "application/json").body(Default::default())?;
        request.headers_mut().extend(bearer.clone().map(|value| (header::AUTHORIZATION, value)));
        let response = fetcher.send(request).await?;
        // Many web frameworks answer any path with a page.
        if response.status() == StatusCode::OK && response.body().trim_ascii_start().starts_with(b"{") {
            return Ok(response.into_body().into());
        }
        statuses.push(response.status());
    }
    match statuses.into_iter().find(|status| ![StatusCode::OK, StatusCode::NOT_FOUND].contains(status)) {
        Some(StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) => {
            Err("the agent asks for a credential; name a variable with its token in --bearer-env".into())
        }
        Some(status) => Err(FetchError::Status(status).into()),
        None => Err("there is none at /.well-known/agent-card.json or /.well-known/agent.json".into()),
    }
}

fn read(url: &Url, body: &[u8]) -> Result<Card, Failure> {
    let limits = gate_policy::Limits::default().json();
    let card: Value =
        serde_json::from_str(&clean_document(body, &mut Cleaner::new(Profile::Strip), limits)?)?;
    // Only 0.1 has `authentication`, and only later versions name themselves.
    let oldest = card.get("authentication").is_some_and(Value::is_object)
        && ["protocolVersion", "supportedInterfaces"].iter().all(|field| card.get(field).is_none());
    let protocol = if oldest { &[Version::V0_1][..] } else { &[] };
    let card = Card::read(&card, &Site { url, public_url: url, protocol })?;
    if card.endpoints.is_empty() {
        return Err("it lists no version and binding that the gateway speaks".into());
    }
    Ok(card)
}
