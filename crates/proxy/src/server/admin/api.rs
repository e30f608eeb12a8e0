//! The JSON that the console asks for.

use std::collections::HashMap;
use std::fmt::Display;
use std::sync::Arc;

use gate_policy::{Details, Policy, SampleMessage, Who, parse_time};
use http::{StatusCode, Uri};
use serde::Serialize;
use serde_json::json;
use tokio::sync::Semaphore;

use super::names::{self, NameFilter};
use super::{grid, status};
use crate::server::state::Server;
use crate::telemetry::Query;

const DEFAULT_ROWS: usize = 50;
const MAX_ROWS: usize = 1000;
const MAX_SUGGESTIONS: usize = 50;

/// Searches take turns, so that open consoles can use one core at most.
static SEARCHING: Semaphore = Semaphore::const_new(1);

type ApiError = (StatusCode, String);
type Answer = Result<Vec<u8>, ApiError>;

/// The parameters of a request. One that is missing is empty.
struct Parameters(HashMap<String, String>);

impl Parameters {
    fn text(&self, name: &str) -> &str {
        self.0.get(name).map_or("", |value| value.trim())
    }

    fn given(&self, name: &str) -> Option<&str> {
        Some(self.text(name)).filter(|text| !text.is_empty())
    }

    fn parsed<'p, T, E: Display>(
        &'p self,
        name: &str,
        parse: impl Fn(&'p str) -> Result<T, E>,
    ) -> Result<Option<T>, ApiError> {
        self.given(name).map(parse).transpose().map_err(|error| bad_request(format!("`{name}`: {error}")))
    }

    fn limit(&self) -> usize {
        self.text("limit").parse().unwrap_or(DEFAULT_ROWS).clamp(1, MAX_ROWS)
    }

    /// No name in a policy has a comma.
    fn list(&self, name: &str) -> Vec<String> {
        self.text(name).split(',').map(str::trim).filter(|item| !item.is_empty()).map(str::to_owned).collect()
    }
}

/// All work is done on another thread, since this one also runs probes, health checks and reloads.
pub(super) async fn answer(server: Arc<Server>, uri: &Uri) -> Answer {
    let query = url::form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes());
    let asked = Parameters(query.into_owned().collect());
    let search: fn(&Server, &Parameters) -> Answer = match uri.path() {
        "/api/status" => {
            let stalled = server.stalled_workers().await;
            return off_thread(move || encode(status::read(&server, stalled, asked.text("agent")))).await;
        }
        "/api/records" => records,
        "/api/grid" => |server, asked| access(&server.gateway.snapshot().policy, asked),
        "/api/explain" => |server, asked| explain(&server.gateway.snapshot().policy, asked),
        "/api/names" => |server, asked| suggest(&server.gateway.snapshot().policy, asked),
        _ => return Err((StatusCode::NOT_FOUND, "no such page\n".into())),
    };
    let turn = SEARCHING.acquire().await.map_err(internal)?;
    off_thread(move || {
        let _turn = turn;
        search(&server, &asked)
    })
    .await
}

fn records(server: &Server, asked: &Parameters) -> Answer {
    // A cursor means nothing after a restart.
    let after = asked.text("after").parse().ok().filter(|_| asked.text("run") == server.run);
    let kept = server.telemetry.recent().after(after.unwrap_or(0));
    let found = kept.search(&Query {
        decisions: asked.list("decision"),
        text: asked.text("text").to_owned(),
        limit: asked.limit(),
    });
    encode(json!({ "run": server.run, "found": found }))
}

fn access(policy: &Policy, asked: &Parameters) -> Answer {
    let [caller, agent, operation] = ["caller", "agent", "operation"].map(|name| asked.text(name));
    let from = asked.text("from").parse().unwrap_or(0);
    encode(grid::page(policy, &grid::Question { caller, agent, operation, from, limit: asked.limit() }))
}

fn explain(policy: &Policy, asked: &Parameters) -> Answer {
    let who = match asked.parsed("claims", serde_json::from_str)? {
        Some(claims) => Who::Token { issuer: None, claims },
        None => Who::Callers(asked.list("caller")),
    };
    let details = Details {
        via: asked.list("via"),
        message: asked.given("message").map(SampleMessage::parse),
        at: asked.parsed("at", parse_time)?,
        client: asked.parsed("client", str::parse)?,
    };
    let explained =
        gate_policy::explain_call(policy, &who, asked.text("agent"), asked.text("operation"), &details);
    encode(explained.map_err(bad_request)?)
}

/// Names for a field that is being typed in.
fn suggest(policy: &Policy, asked: &Parameters) -> Answer {
    let names = names::all(policy, asked.text("of"))
        .ok_or_else(|| bad_request("`of` is `callers`, `agents` or `operations`"))?;
    let filter = NameFilter::containing(asked.text("text"));
    encode(Vec::from_iter(names.into_iter().filter(|name| filter.passes(name)).take(MAX_SUGGESTIONS)))
}

async fn off_thread(work: impl FnOnce() -> Answer + Send + 'static) -> Answer {
    tokio::task::spawn_blocking(work).await.map_err(internal)?
}

fn encode(value: impl Serialize) -> Answer {
    serde_json::to_vec(&value).map_err(internal)
}

fn bad_request(error: impl ToString) -> ApiError {
    (StatusCode::BAD_REQUEST, error.to_string())
}

fn internal(error: impl ToString) -> ApiError {
    (StatusCode::INTERNAL_SERVER_ERROR, error.to_string())
}
