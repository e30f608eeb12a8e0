//! Health checks on the main port, for balancers that can ask no other. They say yes or no, and never why.

use std::time::Duration;

use http::header::CONTENT_TYPE;
use http::request::Parts;
use http::{Method, Response, StatusCode};
use http_body_util::{BodyExt, Limited};
use hyper::body::Incoming;

use crate::gateway::Gateway;
use crate::gateway::snapshot::Snapshot;
use crate::pipeline::response::{self, Body};

/// A gRPC check holds only the name of a service.
const MAX_REQUEST_BYTES: usize = 1 << 10;
const REQUEST_TIMEOUT: Duration = Duration::from_secs(1);

#[derive(Clone, Copy)]
pub(super) enum Check {
    Alive,
    Ready,
    Grpc,
}

impl Check {
    pub(super) fn of(head: &Parts, snapshot: &Snapshot) -> Option<Self> {
        let is_grpc = || {
            head.headers.get(CONTENT_TYPE).is_some_and(|it| it.as_bytes().starts_with(b"application/grpc"))
        };
        let path = head.uri.path();
        match head.method {
            Method::POST => (path == "/grpc.health.v1.Health/Check" && is_grpc()).then_some(Self::Grpc),
            Method::GET | Method::HEAD => match snapshot.policy.listen.local_path(path) {
                "/healthz" => Some(Self::Alive),
                "/readyz" => Some(Self::Ready),
                _ => None,
            },
            _ => None,
        }
    }

    pub(super) async fn answer(self, gateway: &Gateway, body: &mut Incoming) -> Response<Body> {
        match (self, gateway.unready()) {
            (Self::Alive, _) | (Self::Ready, None) => response::empty(StatusCode::OK),
            (Self::Ready, Some(_)) => response::empty(StatusCode::SERVICE_UNAVAILABLE),
            (Self::Grpc, unready) => {
                // Every service gets one answer, so that no name can be tried. The request is read only
                // because some clients fail a call that is answered before it is sent.
                let _ =
                    tokio::time::timeout(REQUEST_TIMEOUT, Limited::new(body, MAX_REQUEST_BYTES).collect())
                        .await;
                response::grpc_health(unready.is_none())
            }
        }
    }
}
