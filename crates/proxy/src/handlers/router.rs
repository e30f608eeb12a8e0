//! The main port's front door: the few paths that need no credential, and CORS.

use std::sync::Arc;

use gate_policy::Cors;
use http::header::{
    ACCESS_CONTROL_ALLOW_HEADERS, ACCESS_CONTROL_ALLOW_METHODS, ACCESS_CONTROL_ALLOW_ORIGIN,
    ACCESS_CONTROL_EXPOSE_HEADERS, ACCESS_CONTROL_MAX_AGE, ACCESS_CONTROL_REQUEST_HEADERS,
    ACCESS_CONTROL_REQUEST_METHOD, CACHE_CONTROL, CONNECTION, ORIGIN, VARY,
};
use http::request::Parts;
use http::{HeaderMap, HeaderValue, Method, Request, Response, StatusCode, Version};
use hyper::body::Incoming;

use crate::gateway::Gateway;
use crate::gateway::snapshot::Snapshot;
use crate::handlers::exchange::Exchange;
use crate::handlers::respond::{self, Body, REQUEST_ID};
use crate::net::listen::Peer;
use crate::net::offload::Carrier;
use crate::webhooks;

const KEYS_PATH: &str = "/.well-known/jwks.json";

/// Answers one request.
pub(crate) async fn serve(
    gateway: Arc<Gateway>,
    carrier: Carrier,
    request: Request<Incoming>,
    peer: Arc<Peer>,
) -> Response<Body> {
    let (head, body) = request.into_parts();
    let snapshot = gateway.snapshot();
    if let Some(secret) = webhooks::secret_in(head.uri.path()) {
        return Box::pin(webhooks::receive(&gateway, snapshot, &carrier, secret, &head, body, &peer)).await;
    }
    if gateway.is_relay_only() {
        return turn_away(&head, &peer);
    }
    let cors = snapshot.policy.listen.cors.as_ref().map(|cors| allowed_origin(cors, &head.headers));
    let mut record = gateway.telemetry.begin(&head.headers);
    record.client = Some(snapshot.authenticator.client_address(&head.headers, &peer));
    let request_id = record.request_id();
    let mut response = match public_answer(&snapshot, &head, cors.as_ref().is_some_and(Option::is_some)) {
        Some((name, response)) => {
            (record.method, record.status) = (Some(name.into()), Some(response.status()));
            response
        }
        None => Exchange::new(gateway, snapshot, carrier, record, head).run(body, &peer).await,
    };
    response.headers_mut().insert(REQUEST_ID, request_id);
    if let Some(origin) = cors {
        add_cors(response.headers_mut(), origin);
    }
    response
}

/// Sends a caller to another replica, as a closed port would.
fn turn_away(head: &Parts, peer: &Peer) -> Response<Body> {
    peer.dismiss();
    let mut response = respond::stopping();
    if head.version < Version::HTTP_2 {
        response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
    }
    response
}

/// The answer to a request that needs no credential, with its name in the audit log.
fn public_answer(snapshot: &Snapshot, head: &Parts, cors: bool) -> Option<(&'static str, Response<Body>)> {
    if cors && head.method == Method::OPTIONS && head.headers.contains_key(ACCESS_CONTROL_REQUEST_METHOD) {
        return Some(("preflight", preflight(&head.headers)));
    }
    if head.method != Method::GET {
        return None;
    }
    let (name, json) = match snapshot.policy.listen.local_path(head.uri.path()) {
        KEYS_PATH => ("jwks", snapshot.signing.jwks().to_owned()),
        _ => ("resource_metadata", snapshot.authenticator.metadata(head)?),
    };
    let mut response = respond::json(StatusCode::OK, json);
    response.headers_mut().insert(CACHE_CONTROL, HeaderValue::from_static("public, max-age=60"));
    Some((name, response))
}

fn allowed_origin(cors: &Cors, headers: &HeaderMap) -> Option<HeaderValue> {
    headers
        .get(ORIGIN)
        .filter(|origin| cors.origins.iter().any(|listed| listed == "*" || *origin == listed))
        .cloned()
}

/// The same for every path, so that it shows nothing of which agents exist.
fn preflight(asked: &HeaderMap) -> Response<Body> {
    let mut response = respond::empty(StatusCode::NO_CONTENT);
    let headers = response.headers_mut();
    headers.insert(ACCESS_CONTROL_ALLOW_METHODS, HeaderValue::from_static("GET, POST, DELETE"));
    headers.insert(ACCESS_CONTROL_MAX_AGE, HeaderValue::from_static("600"));
    // Only listed headers ever reach an agent, so a page may send any.
    headers.extend(
        asked.get(ACCESS_CONTROL_REQUEST_HEADERS).map(|names| (ACCESS_CONTROL_ALLOW_HEADERS, names.clone())),
    );
    headers.append(VARY, ACCESS_CONTROL_REQUEST_HEADERS.into());
    response
}

fn add_cors(headers: &mut HeaderMap, origin: Option<HeaderValue>) {
    headers.append(VARY, HeaderValue::from_static("Origin"));
    if let Some(origin) = origin {
        let exposed = "X-Request-Id, Retry-After, WWW-Authenticate, ETag, A2A-Extensions, X-A2A-Extensions";
        headers.insert(ACCESS_CONTROL_ALLOW_ORIGIN, origin);
        headers.insert(ACCESS_CONTROL_EXPOSE_HEADERS, HeaderValue::from_static(exposed));
    }
}
