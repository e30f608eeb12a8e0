//! `init`'s requests to an agent. None of them holds a message.

use bytes::Bytes;
use gate_protocol::{Method, Version};
use gate_proxy::net::fetch::Fetcher;
use http::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE};
use http::{HeaderValue, Request, Response, StatusCode, request};
use serde_json::{Value, json};
use url::Url;

use crate::{Failure, greeting};
use std::path::Path;

const INVALID_REQUEST: i64 = -32600;
const METHOD_NOT_FOUND: i64 = -32601;

pub(super) struct Client {
    fetcher: Fetcher,
    bearer: Option<HeaderValue>,
}

impl Client {
    pub(super) fn new(ca: Option<&Path>, bearer_env: Option<&str>) -> Result<Self, Failure> {
        let ca = ca.map(|path| std::fs::read(path).map_err(|error| format!("{}: {error}", path.display())));
        let token = bearer_env.map(|name| std::env::var(name).map_err(|_| format!("{name} is not set")));
        let bearer = token.transpose()?.map(|token| HeaderValue::try_from(format!("Bearer {token}")));
        Ok(Self { fetcher: Fetcher::new(ca.transpose()?.as_deref())?, bearer: bearer.transpose()? })
    }

    pub(super) async fn send(
        &self,
        mut head: request::Builder,
        version: Version,
        body: Option<Value>,
    ) -> Result<Response<Bytes>, Failure> {
        for (name, value) in greeting::headers(version, &[]) {
            head = head.header(name, value);
        }
        let body = body.map(|body| body.to_string()).unwrap_or_default();
        let mut request = head.header(ACCEPT, "application/json").body(body.into())?;
        request.headers_mut().extend(self.bearer.clone().map(|value| (AUTHORIZATION, value)));
        Ok(self.fetcher.send(request).await?)
    }

    /// Whether `url` answers a call as a host of plain files would.
    pub(super) async fn finds_no_agent(&self, url: &Url, version: Version) -> bool {
        self.call(url, version, Method::Get).await.is_some_and(|(status, answer)| {
            matches!(status.as_u16(), 200 | 404 | 405 | 501) && answer.get("jsonrpc").is_none()
        })
    }

    /// Whether the agent knows a method by its name in 0.1, and not by its later one.
    pub(super) async fn finds_only_0_1(&self, url: &Url) -> bool {
        // Some agents have no webhook methods, and others call a send with no message an invalid request.
        for method in [Method::PushGet, Method::Send] {
            match (self.knows(url, Version::V0_1, method).await, self.knows(url, Version::V0_3, method).await)
            {
                (Some(true), Some(false)) => return true,
                (_, Some(true)) => return false,
                _ => {}
            }
        }
        false
    }

    async fn knows(&self, url: &Url, version: Version, method: Method) -> Option<bool> {
        let (_, answer) = self.call(url, version, method).await?;
        Some(!matches!(answer.pointer("/error/code")?.as_i64()?, INVALID_REQUEST | METHOD_NOT_FOUND))
    }

    async fn call(&self, url: &Url, version: Version, method: Method) -> Option<(StatusCode, Value)> {
        let body = greeting::json_rpc(version, method, &json!({ "id": "a2a-gate-init-no-such-task" }));
        let head = Request::post(url.as_str()).header(CONTENT_TYPE, "application/json");
        let response = self.send(head, version, Some(body)).await.ok()?;
        Some((response.status(), serde_json::from_slice(response.body()).unwrap_or_default()))
    }
}
