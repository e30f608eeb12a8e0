//! An agent's HTTP response, before anything in it is believed.

use std::time::{Duration, Instant, SystemTime};

use bytes::Bytes;
use gate_identity::ReplicaTag;
use gate_policy::Limits;
use gate_protocol::json::{Document, NodeId};
use gate_protocol::{A2aError, Answer, Binding, Reason, Refusal, Repairs, ReplyFormat, name_keys};
use http::header::{CONTENT_ENCODING, CONTENT_TYPE, LOCATION, RETRY_AFTER};
use http::{HeaderMap, HeaderValue, Response, StatusCode, Uri};
use http_body_util::BodyExt;

use crate::agents::AgentBody;
use crate::headers::EXTENSIONS;
use crate::net::budget::{BodyError, Lease, inflate, read_body};
use crate::net::offload;
use gate_content::text::OwnSecrets;

/// An agent must not be able to send its callers away for good.
const MAX_RETRY_AFTER: Duration = Duration::from_secs(24 * 60 * 60);

/// A reply whose headers have arrived.
pub(crate) struct AgentResponse {
    pub(crate) replica: ReplicaTag,
    pub(crate) status: StatusCode,
    pub(crate) headers: HeaderMap,
    pub(crate) body: AgentBody,
    /// The secret that the request carried, which the reply must not repeat.
    secrets: OwnSecrets,
    /// When the last of its body was read.
    pub(crate) ended: Option<Instant>,
    /// What had to be put right to get it.
    pub(crate) repairs: Repairs,
}

/// A reply that has been read to its end.
pub(crate) enum UnaryBody {
    Json(Bytes),
    Error(A2aError),
}

impl AgentResponse {
    pub(crate) fn new(replica: ReplicaTag, response: Response<AgentBody>, secrets: OwnSecrets) -> Self {
        let (head, body) = response.into_parts();
        Self {
            replica,
            status: head.status,
            headers: head.headers,
            body,
            secrets,
            ended: None,
            repairs: Repairs::default(),
        }
    }

    pub(crate) fn has_type(&self, prefix: &str) -> bool {
        let start = self.headers.get(CONTENT_TYPE).and_then(|kind| kind.as_bytes().get(..prefix.len()));
        start.is_some_and(|start| start.eq_ignore_ascii_case(prefix.as_bytes()))
    }

    /// Whether the agent has done nothing, and wants the same request at another URL.
    pub(crate) fn is_redirect(&self) -> bool {
        matches!(self.status, StatusCode::TEMPORARY_REDIRECT | StatusCode::PERMANENT_REDIRECT)
    }

    /// `asked` with its final slash added or removed, if that is all that a redirect wants. `addresses` are the agent's own.
    pub(crate) fn slash_redirect(&self, asked: &Uri, addresses: &[String]) -> Option<Uri> {
        let location: Uri = self.headers.get(LOCATION)?.to_str().ok()?.parse().ok()?;
        // Behind a proxy that ends TLS an agent gets its scheme wrong, and so its default port.
        let is_own = |authority: &str| {
            addresses.iter().any(|own| {
                own == authority || own.rsplit_once(':').is_some_and(|(host, _)| host == authority)
            })
        };
        let (from, to) = (asked.path(), location.path());
        let only_slash = to.strip_suffix('/') == Some(from) || from.strip_suffix('/') == Some(to);
        let is_same =
            location.query() == asked.query() && location.authority().is_none_or(|it| is_own(it.as_str()));
        location.path_and_query().filter(|_| only_slash && is_same).cloned().map(Uri::from)
    }

    /// Whether events follow. A gRPC call that fails at once has its status among the headers.
    pub(crate) fn is_stream(&self, format: &ReplyFormat) -> bool {
        self.status.is_success()
            && self.is_gzipped().is_ok()
            && match format.dialect.binding {
                Binding::Grpc => {
                    self.has_type("application/grpc") && !self.headers.contains_key("grpc-status")
                }
                Binding::JsonRpc | Binding::Rest => self.has_type("text/event-stream"),
            }
    }

    /// The replica that answered, and the secrets that its reply must not repeat.
    pub(crate) fn origin(&self) -> (Option<ReplicaTag>, OwnSecrets) {
        (Some(self.replica), self.secrets.clone())
    }

    /// The only headers that reach a caller: the extensions that the agent activated, and when to retry.
    pub(crate) fn headers_for_caller(&self, format: &ReplyFormat) -> HeaderMap {
        let mut headers = HeaderMap::new();
        for name in &EXTENSIONS {
            for value in self.headers.get_all(name).iter().filter(|value| value.to_str().is_ok()) {
                let mut bytes = value.as_bytes().to_vec();
                let concealed = self.secrets.clone().with_relay(true).conceal(&mut bytes).ok();
                if let Some(value) = concealed.and(HeaderValue::try_from(bytes).ok()) {
                    headers.append(name, value);
                }
            }
        }
        let wait = self.retry_after().filter(|_| format.dialect.binding != Binding::Grpc);
        headers.extend(wait.map(|wait| (RETRY_AFTER, wait.as_secs().into())));
        headers
    }

    /// How long a busy agent asks its callers to wait, in seconds or until a date.
    fn retry_after(&self) -> Option<Duration> {
        let is_busy = matches!(self.status, StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE);
        let text = is_busy.then(|| self.headers.get(RETRY_AFTER))??.to_str().ok()?;
        let until_date = || {
            let date = jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(text).ok()?;
            SystemTime::try_from(date).ok()?.duration_since(SystemTime::now()).ok()
        };
        Some(text.parse().ok().map(Duration::from_secs).or_else(until_date)?.min(MAX_RETRY_AFTER))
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
        format: &ReplyFormat,
        limits: &Limits,
        timeout: Duration,
        lease: &mut Lease,
    ) -> Result<UnaryBody, Refusal> {
        let (is_gzipped, mut trailers) = (self.is_gzipped()?, None);
        let body = (&mut self.body).map_frame(|frame| {
            trailers = frame.trailers_ref().cloned().or(trailers.take());
            frame
        });
        let mut bytes =
            read_body(body, limits.message_size, timeout, lease).await.map_err(BodyError::of_reply)?;
        self.ended = Some(Instant::now());
        offload::before_checking(&self.headers, bytes.len()).await;
        if is_gzipped {
            bytes = inflate(&bytes, limits.message_size, lease).map_err(BodyError::of_reply)?;
        }
        if !self.status.is_success() {
            return self.error(format, &bytes, limits).map(UnaryBody::Error);
        }
        if format.dialect.binding == Binding::Grpc {
            if let Some(error) = A2aError::from_grpc(trailers.as_ref().unwrap_or(&self.headers))? {
                return Ok(UnaryBody::Error(error));
            }
            bytes = format.reply_json(&self.headers, bytes, limits.message_size, limits.json())?;
            lease.charge(bytes.len())?;
        }
        Ok(UnaryBody::Json(bytes))
    }

    /// An HTTP error is relayed only if its body is an error of the protocol.
    fn error(&self, format: &ReplyFormat, body: &[u8], limits: &Limits) -> Result<A2aError, Refusal> {
        let of_protocol = match format.dialect.binding {
            // These are about the gateway's own request, so the caller can do nothing with them.
            _ if matches!(self.status.as_u16(), 300..=399 | 401 | 407) => None,
            Binding::Grpc => None,
            Binding::Rest => A2aError::from_rest(Some(self.status), body).ok(),
            Binding::JsonRpc => match Answer::parse(format, body, limits.json()) {
                Ok(Answer::Error(error)) => Some(error),
                Ok(Answer::Result(_)) | Err(_) => None,
            },
        };
        of_protocol.ok_or_else(|| self.plain_error(body, limits))
    }

    /// What an HTTP error means when its body is not A2A's. None of its words reach the caller.
    fn plain_error(&self, body: &[u8], limits: &Limits) -> Refusal {
        let reason = match self.status {
            // The caller is told the cause of these two.
            StatusCode::PAYLOAD_TOO_LARGE => {
                return Reason::TooLarge.because("the agent takes no request of this size");
            }
            StatusCode::METHOD_NOT_ALLOWED | StatusCode::NOT_IMPLEMENTED => {
                return Reason::Unsupported
                    .because(format!("the agent answered HTTP {}", self.status.as_u16()));
            }
            StatusCode::TOO_MANY_REQUESTS => Reason::AgentRateLimited,
            StatusCode::INTERNAL_SERVER_ERROR => Reason::AgentFailed,
            _ => Reason::AgentUnreachable,
        };
        let more = match Document::parse(body, limits.json()) {
            _ if self.status.is_redirection() => {
                "; redirects are not followed, but `endpoints` can set the path".into()
            }
            Ok(json) => format!("; {}", name_keys(&json, NodeId::ROOT)),
            Err(_) => String::new(),
        };
        let refusal = reason.because(format!("the agent answered HTTP {}{more}", self.status.as_u16()));
        Refusal { retry_after: self.retry_after(), ..refusal }
    }
}
