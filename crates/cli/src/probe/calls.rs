//! The probe's calls to its gateway, in any version and binding.

use gate_policy::Limits;
use gate_protocol::card::Extension;
use gate_protocol::grpc::{self, Frames, Status};
use gate_protocol::sse::EventReader;
use gate_protocol::{Binding, Dialect, Method, Version};
use http::Request;
use http::header::{CONTENT_TYPE, TE};
use serde_json::{Value, json};

use super::gateway::{Exchange, Gateway};
use crate::{Failure, greeting};

/// A caller of one version and binding.
pub(super) struct Caller<'a> {
    pub(super) gateway: &'a Gateway,
    pub(super) dialect: Dialect,
    pub(super) extensions: &'a [Extension],
}

/// The JSON of an answer or of each event, and the gateway's record of the call.
pub(super) struct Answer {
    pub(super) documents: Vec<Value>,
    pub(super) record: Value,
}

impl Caller<'_> {
    /// `method` is a send or a stream.
    pub(super) async fn say(&self, method: Method, text: &str) -> Result<Answer, Failure> {
        let parameters = greeting::parameters(self.dialect, &gate_identity::random_token()?, text);
        self.call(method, &[if method.streams() { "message:stream" } else { "message:send" }], parameters)
            .await
    }

    pub(super) async fn get(&self, task: &str) -> Result<Answer, Failure> {
        let by_name = self.dialect == Dialect::new(Version::V0_3, Binding::Grpc);
        let parameters =
            if by_name { json!({ "name": format!("tasks/{task}") }) } else { json!({ "id": task }) };
        self.call(Method::Get, &["tasks", task], parameters).await
    }

    async fn call(&self, method: Method, rest_path: &[&str], parameters: Value) -> Result<Answer, Failure> {
        let Dialect { version, binding } = self.dialect;
        let (mut url, mut body) = (self.gateway.mount().clone(), Vec::new());
        let mut below = |steps: &[&str]| {
            if let Ok(mut path) = url.path_segments_mut() {
                path.pop_if_empty().extend(steps);
            }
        };
        let mut head = Request::builder().method("POST");
        match (binding, version) {
            (Binding::JsonRpc, _) => {
                serde_json::to_writer(&mut body, &greeting::json_rpc(version, method, &parameters))?
            }
            (Binding::Rest, Version::V0_1) => {
                below(&Vec::from_iter(method.rpc_name(version).unwrap_or_default().split('/')));
                serde_json::to_writer(&mut body, &parameters)?;
            }
            (Binding::Rest, _) => {
                below(&[if version == Version::V0_3 { &["v1"][..] } else { &[] }, rest_path].concat());
                if method.sends() {
                    serde_json::to_writer(&mut body, &parameters)?;
                } else {
                    head = head.method("GET");
                }
            }
            // The agent is alone on this gateway, so the call needs no tenant.
            (Binding::Grpc, _) => {
                url.set_path(grpc::path(version, method).unwrap_or_default());
                grpc::write_frame(&mut body, |out| {
                    grpc::request_from_json(version, method, &parameters.to_string(), out)
                })?;
                head = head.version(http::Version::HTTP_2).header(TE, "trailers");
            }
        }
        head = head.header(
            CONTENT_TYPE,
            if binding == Binding::Grpc { "application/grpc" } else { "application/json" },
        );
        for (name, value) in greeting::headers(version, self.extensions) {
            head = head.header(name, value);
        }
        let exchange = self.gateway.send(head, url.path(), body).await?;
        let documents = match binding {
            Binding::Grpc => grpc_documents(&exchange, version, method)?,
            Binding::JsonRpc | Binding::Rest => http_documents(&exchange)?,
        };
        Ok(Answer { documents, record: exchange.record })
    }
}

fn http_documents(Exchange { headers, body, .. }: &Exchange) -> Result<Vec<Value>, Failure> {
    if !headers.get(CONTENT_TYPE).is_some_and(|it| it.as_bytes().starts_with(b"text/event-stream")) {
        return Ok(vec![serde_json::from_slice(body)?]);
    }
    let (mut events, mut rest, mut documents) = (EventReader::new(body.len()), &body[..], Vec::new());
    while let Some(event) = events.next(&mut rest)? {
        documents.push(serde_json::from_slice(&event.data)?);
    }
    Ok(documents)
}

/// A status other than OK becomes an error in JSON-RPC's form.
fn grpc_documents(
    Exchange { headers, body, .. }: &Exchange,
    version: Version,
    method: Method,
) -> Result<Vec<Value>, Failure> {
    let (mut frames, mut documents) = (Frames::new(headers, body.len()), Vec::new());
    frames.push(body.clone());
    while let Some(message) = frames.next_message()? {
        documents.push(serde_json::from_slice(&grpc::reply_to_json(
            version,
            method,
            &message,
            Limits::default().json(),
        )?)?);
    }
    let failure = Status::read(headers).filter(|status| status.code != 0);
    documents.extend(failure.map(|status| json!({ "error": { "message": status.message } })));
    Ok(documents)
}
