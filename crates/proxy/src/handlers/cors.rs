//! Lets pages on the listed origins call the gateway from a browser.

use gate_policy::Cors;
use http::header::{
    ACCESS_CONTROL_ALLOW_HEADERS, ACCESS_CONTROL_ALLOW_METHODS, ACCESS_CONTROL_ALLOW_ORIGIN,
    ACCESS_CONTROL_EXPOSE_HEADERS, ACCESS_CONTROL_MAX_AGE, ACCESS_CONTROL_REQUEST_HEADERS,
    ACCESS_CONTROL_REQUEST_METHOD, ORIGIN, VARY,
};
use http::request::Parts;
use http::{HeaderMap, HeaderValue, Method, Response, StatusCode};

use crate::pipeline::response::{self, Body};

const EXPOSED: &str = "X-Request-Id, Retry-After, WWW-Authenticate, ETag, A2A-Extensions, X-A2A-Extensions";

/// A request's origin, if it is listed.
pub(super) struct CrossOrigin(Option<HeaderValue>);

impl CrossOrigin {
    pub(super) fn of(cors: &Cors, headers: &HeaderMap) -> Self {
        let is_listed =
            |origin: &&HeaderValue| cors.origins.iter().any(|listed| listed == "*" || *origin == listed);
        Self(headers.get(ORIGIN).filter(is_listed).cloned())
    }

    /// The answer, if the request is a preflight. It is the same for every path, so that it shows nothing of which agents exist.
    pub(super) fn preflight(&self, head: &Parts) -> Option<Response<Body>> {
        if self.0.is_none()
            || head.method != Method::OPTIONS
            || !head.headers.contains_key(ACCESS_CONTROL_REQUEST_METHOD)
        {
            return None;
        }
        let mut response = response::empty(StatusCode::NO_CONTENT);
        let headers = response.headers_mut();
        headers.insert(ACCESS_CONTROL_ALLOW_METHODS, HeaderValue::from_static("GET, POST, DELETE"));
        headers.insert(ACCESS_CONTROL_MAX_AGE, HeaderValue::from_static("600"));
        // Only listed headers ever reach an agent, so a page may send any.
        let asked = head.headers.get(ACCESS_CONTROL_REQUEST_HEADERS);
        headers.extend(asked.map(|names| (ACCESS_CONTROL_ALLOW_HEADERS, names.clone())));
        headers.append(VARY, ACCESS_CONTROL_REQUEST_HEADERS.into());
        Some(response)
    }

    pub(super) fn add_headers(self, headers: &mut HeaderMap) {
        headers.append(VARY, HeaderValue::from_static("Origin"));
        if let Some(origin) = self.0 {
            headers.insert(ACCESS_CONTROL_ALLOW_ORIGIN, origin);
            headers.insert(ACCESS_CONTROL_EXPOSE_HEADERS, HeaderValue::from_static(EXPOSED));
        }
    }
}
