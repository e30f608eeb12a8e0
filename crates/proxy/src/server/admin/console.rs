//! The console's files, and the JSON that its script asks for.

use gate_policy::Who;
use http::{StatusCode, Uri};
use serde::Serialize;
use serde_json::{Value, json};

use crate::server::state::Server;

/// The media type and text of one of the page's files.
pub(super) fn file(path: &str) -> Option<(&'static str, &'static str)> {
    const SCRIPT: &str = "text/javascript; charset=utf-8";
    Some(match path {
        "/" => ("text/html; charset=utf-8", include_str!("page/index.html")),
        "/console.css" => ("text/css; charset=utf-8", include_str!("page/console.css")),
        "/icon.svg" => ("image/svg+xml", include_str!("page/icon.svg")),
        "/console.js" => (SCRIPT, include_str!("page/console.js")),
        "/access.js" => (SCRIPT, include_str!("page/access.js")),
        "/api.js" => (SCRIPT, include_str!("page/api.js")),
        "/charts.js" => (SCRIPT, include_str!("page/charts.js")),
        "/decisions.js" => (SCRIPT, include_str!("page/decisions.js")),
        "/dom.js" => (SCRIPT, include_str!("page/dom.js")),
        _ => return None,
    })
}

type ApiError = (StatusCode, String);

pub(super) async fn data(server: &Server, uri: &Uri) -> Result<Vec<u8>, ApiError> {
    let query = url::form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes());
    let all =
        |name: &'static str| query.filter(move |(key, _)| key == name).map(|(_, value)| value.into_owned());
    let one = |name| all(name).next().unwrap_or_default();
    let snapshot = server.gateway.snapshot();
    match uri.path() {
        "/api/status" => encode(status(server)),
        "/api/activity" => encode(server.telemetry.activity(one("after").parse().unwrap_or(0))),
        "/api/grid" => {
            tokio::task::spawn_blocking(move || encode(snapshot.policy.grid())).await.map_err(internal)?
        }
        "/api/explain" => {
            let who = Who::Callers(all("caller").collect());
            let explained = snapshot.policy.explain(&who, &one("agent"), &one("operation"));
            encode(explained.map_err(|unknown| (StatusCode::BAD_REQUEST, unknown.to_string()))?)
        }
        _ => Err((StatusCode::NOT_FOUND, "no such page\n".into())),
    }
}

fn status(server: &Server) -> Value {
    let snapshot = server.gateway.snapshot();
    let agents = snapshot.upstreams.health().into_iter().map(|health| {
        let dialects = health.card.iter().flat_map(|card| card.dialects());
        let dialects =
            dialects.map(|dialect| format!("{} {}", dialect.binding.as_str(), dialect.version.as_str()));
        let replicas =
            health.replicas.iter().map(|replica| json!({"address": replica.address, "up": replica.up}));
        json!({
            "name": health.agent,
            "url": snapshot.policy.agent(&health.agent).map(|agent| &agent.public_url),
            "up": health.up,
            "problem": health.problem,
            "dialects": Value::from_iter(dialects),
            "replicas": Value::from_iter(replicas),
        })
    });
    json!({
        "version": env!("CARGO_PKG_VERSION"),
        "url": snapshot.policy.listen.public_url,
        "unready": server.unready(),
        "reloads": *server.reloads.lock(),
        "connections": server.listener.connections(),
        "streams": server.telemetry.metrics().open_streams.get(),
        "outbox": snapshot.store.health().queued,
        "agents": Value::from_iter(agents),
    })
}

fn encode(value: impl Serialize) -> Result<Vec<u8>, ApiError> {
    serde_json::to_vec(&value).map_err(internal)
}

fn internal(error: impl ToString) -> ApiError {
    (StatusCode::INTERNAL_SERVER_ERROR, error.to_string())
}
