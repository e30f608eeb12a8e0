//! An agent's HTTP response, before anything in it is believed.

use std::time::Duration;

use bytes::Bytes;
use gate_identity::ReplicaTag;
use gate_policy::Limits;
use gate_protocol::{A2aError, Answer, Binding, Reason, Refusal, ReplyFormat};
use http::header::{CONTENT_ENCODING, CONTENT_TYPE};
use http::{HeaderMap, Response, StatusCode};
use http_body_util::BodyExt;

use crate::agents::AgentBody;
use crate::net::budget::{BodyError, Lease, inflate, read_body};
use crate::pipeline::agent_client::EXTENSIONS;
use gate_content::text::OwnSecrets;

/// A reply whose headers have arrived.
pub(crate) struct AgentResponse {
    pub(crate) replica: ReplicaTag,
    pub(crate) status: StatusCode,
    pub(crate) headers: HeaderMap,
    pub(crate) body: AgentBody,
    /// The secret that the request carried, which the reply must not repeat.
    pub(crate) presented: OwnSecrets,
}

/// A reply that has been read to its end.
pub(crate) enum Whole {
    Json(Bytes),
    Error(A2aError),
}

impl AgentResponse {
    pub(crate) fn new(replica: ReplicaTag, response: Response<AgentBody>, presented: OwnSecrets) -> Self {
        let (head, body) = response.into_parts();
        Self { replica, status: head.status, headers: head.headers, body, presented }
    }

    pub(crate) fn has_type(&self, prefix: &str) -> bool {
        let start = self.headers.get(CONTENT_TYPE).and_then(|kind| kind.as_bytes().get(..prefix.len()));
        start.is_some_and(|start| start.eq_ignore_ascii_case(prefix.as_bytes()))
    }

    /// Whether events follow. A gRPC call that fails at once has its status among the headers.
    pub(crate) fn is_stream(&self, form: &ReplyFormat) -> bool {
        self.status.is_success()
            && match form.dialect.binding {
                Binding::Grpc => {
                    self.has_type("application/grpc") && !self.headers.contains_key("grpc-status")
                }
                Binding::JsonRpc | Binding::Rest => self.has_type("text/event-stream"),
            }
    }

    /// Copies the only headers that reach a caller: the extensions that the agent activated.
    pub(crate) fn copy_headers(&self, to: &mut HeaderMap) {
        for name in &EXTENSIONS {
            let plain = self.headers.get_all(name).iter().filter(|value| value.to_str().is_ok());
            to.extend(
                plain
                    .filter(|value| self.presented.check(value.as_bytes()).is_ok())
                    .map(|value| (name.clone(), value.clone())),
            );
        }
    }

    /// Some agents compress though they were asked not to.
    pub(crate) fn is_gzipped(&self) -> Result<bool, Refusal> {
        match self
            .headers
            .get(CONTENT_ENCODING)
            .map(|encoding| encoding.as_bytes().to_ascii_lowercase())
            .as_deref()
        {
            None | Some(b"identity") => Ok(false),
            Some(b"gzip" | b"x-gzip") => Ok(true),
            Some(_) => Err(Reason::InvalidReply.because("the reply is compressed, and not with gzip")),
        }
    }

    /// Reads a unary reply.
    pub(crate) async fn read(
        &mut self,
        form: &ReplyFormat,
        limits: &Limits,
        timeout: Duration,
        lease: &mut Lease,
    ) -> Result<Whole, Refusal> {
        let mut trailers = None;
        let body = (&mut self.body).map_frame(|frame| {
            trailers = frame.trailers_ref().cloned().or(trailers.take());
            frame
        });
        let mut bytes =
            read_body(body, limits.message_size, timeout, lease).await.map_err(BodyError::of_reply)?;
        if self.is_gzipped()? {
            bytes = inflate(&bytes, limits.message_size, lease).map_err(BodyError::of_reply)?;
        }
        if !self.status.is_success() {
            return self.error(form, &bytes, limits).map(Whole::Error);
        }
        if form.dialect.binding == Binding::Grpc {
            if let Some(fault) = A2aError::from_grpc(trailers.as_ref().unwrap_or(&self.headers))? {
                return Ok(Whole::Error(fault));
            }
            bytes = form.reply_json(&self.headers, bytes, limits.message_size, limits.json())?;
            lease.charge(bytes.len())?;
        }
        Ok(Whole::Json(bytes))
    }

    /// An HTTP error is relayed only if its body is an error of the protocol.
    fn error(&self, form: &ReplyFormat, body: &[u8], limits: &Limits) -> Result<A2aError, Refusal> {
        let of_protocol = match form.dialect.binding {
            // These are about the gateway's own request, so the caller can do nothing with them.
            _ if matches!(self.status.as_u16(), 300..=399 | 401 | 407) => None,
            Binding::Grpc => None,
            Binding::Rest => A2aError::from_rest(Some(self.status), body).ok(),
            Binding::JsonRpc => match Answer::parse(form, body, limits.json()) {
                Ok(Answer::Error(fault)) => Some(fault),
                Ok(Answer::Result(_)) | Err(_) => None,
            },
        };
        of_protocol.ok_or_else(|| match self.status {
            StatusCode::PAYLOAD_TOO_LARGE => {
                Reason::TooLarge.because("the agent takes no request of this size")
            }
            status => {
                Reason::AgentUnreachable.because(format!("the agent answered HTTP {}", status.as_u16()))
            }
        })
    }
}
