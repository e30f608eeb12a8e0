//! Answers each kind of HTTP request on the main port.

mod call;
mod cors;
mod health;
mod notification;
mod stream;
mod target;

use std::future::ready;
use std::sync::Arc;

use http::header::CONNECTION;
use http::request::Parts;
use http::{HeaderValue, Request, Response, StatusCode, Version};
use hyper::body::Incoming;

use self::cors::CrossOrigin;
use crate::gateway::Gateway;
use crate::headers::REQUEST_ID;
use crate::net::listen::{Handler, Peer, Upload};
use crate::net::offload::Movable;
use crate::pipeline::response::{self, Body};
use crate::webhooks;

/// The main port's handler.
pub(crate) struct Router(pub(crate) Arc<Gateway>);

impl Handler for Router {
    type Body = Body;

    fn handle(
        &self,
        request: Request<Incoming>,
        peer: Arc<Peer>,
    ) -> impl Future<Output = Response<Body>> + Send {
        let routed = route(Arc::clone(&self.0), request, peer);
        async { routed.await.unwrap_or_else(|| response::empty(StatusCode::SERVICE_UNAVAILABLE)) }
    }
}

fn route(gateway: Arc<Gateway>, request: Request<Incoming>, peer: Arc<Peer>) -> Movable<Response<Body>> {
    let ((head, body), snapshot) = (request.into_parts(), gateway.snapshot());
    let mut upload = Upload::new(&head, body);
    if let Some(secret) = webhooks::secret_in(head.uri.path()).map(str::to_owned) {
        return Movable::new(async move {
            let response =
                notification::handle(&gateway, snapshot, &secret, &head, &mut upload.body, &peer).await;
            upload.answer(response).await
        });
    }
    // A balancer asks every few seconds, so this leaves no audit record.
    if let Some(check) = health::Check::of(&head, &snapshot) {
        return Movable::new(async move {
            let response = check.answer(&gateway, &mut upload.body).await;
            upload.answer(response).await
        });
    }
    if gateway.is_relay_only() {
        return Movable::new(ready(turn_away(&head, &peer)));
    }
    let cors = snapshot.policy.listen.cors.as_ref().map(|cors| CrossOrigin::of(cors, &head.headers));
    let mut record = gateway.telemetry.begin(&head.headers);
    let client = snapshot.authenticator.client_address(&head.headers, &peer);
    record.client = Some(client);
    let preflight = cors.as_ref().and_then(|cors| Some(("preflight", cors.preflight(&head)?)));
    let request_id = record.request_id();
    let finish = move |mut response: Response<Body>| {
        response.headers_mut().insert(REQUEST_ID, request_id);
        cors.into_iter().for_each(|cors| cors.add_headers(response.headers_mut()));
        response
    };
    // Nothing else is answered without a credential.
    if let Some((name, response)) = preflight.or_else(|| response::public_document(&snapshot, &head)) {
        (record.method, record.status) = (Some(name.into()), Some(response.status()));
        return Movable::new(upload.answer(finish(response)));
    }
    let exchange = call::Exchange::new(gateway, snapshot, head, client, record);
    Movable::new(async move {
        let response = finish(exchange.run(&mut upload.body, &peer).await);
        upload.answer(response).await
    })
}

/// Sends a caller to another replica, as a closed port would.
fn turn_away(head: &Parts, peer: &Peer) -> Response<Body> {
    peer.dismiss();
    let mut response = response::empty(StatusCode::SERVICE_UNAVAILABLE);
    if head.version < Version::HTTP_2 {
        response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
    }
    response
}
