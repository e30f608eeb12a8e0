//! Paths and queries: read exactly, and rebuilt from what they meant.

use std::borrow::Cow;
use std::fmt::Write;

use http::Method as Verb;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use url::form_urlencoded;

use super::{Call, Outgoing};
use crate::json::write_string;
use crate::{Method, Reason, Refusal, Version};

/// What lies at a path below an agent's mount.
#[derive(Debug)]
pub enum Route {
    /// The agent's card.
    Card,
    /// The JSON-RPC endpoint.
    JsonRpc,
    /// A REST operation.
    Rest(RestPath),
}

/// A REST operation, and the ids in its path.
#[derive(Debug)]
pub struct RestPath {
    /// The version that has this path.
    pub version: Version,
    /// What is asked.
    pub method: Method,
    pub(crate) verb: Verb,
    pub(crate) tenant: Option<String>,
    pub(crate) task: Option<String>,
    pub(crate) config: Option<String>,
}

const WEBHOOKS: &str = "pushNotificationConfigs";
/// Servers that route before they decode would read an id like these as part of another route.
const ROUTE_WORDS: [&str; 6] = ["tasks", "extendedAgentCard", WEBHOOKS, "v1", ".", ".."];
const QUERY_KEYS: [&str; 7] = [
    "contextId",
    "status",
    "pageSize",
    "pageToken",
    "historyLength",
    "statusTimestampAfter",
    "includeArtifacts",
];
pub(crate) const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

/// Refuses a path that servers resolve in different ways.
pub fn check_path(path: &str) -> Result<(), Refusal> {
    let hides_separator = |segment: &str| {
        let decoded: Vec<u8> = percent_decode_str(segment).collect();
        matches!(decoded.as_slice(), b"." | b"..")
            || decoded.iter().any(|byte| matches!(byte, b'/' | b'\\' | 0))
    };
    let suspect =
        path.contains("//") || (path.contains(['%', '.', '\\']) && path.split('/').any(hides_separator));
    if suspect {
        return Err(
            Reason::BadHttp.because("the path has a dot segment, a doubled slash or an escaped separator")
        );
    }
    Ok(())
}

impl Route {
    /// Finds what `path`, relative to a mount, stands for. `oldest` says that the agent speaks 0.1.
    pub fn find(verb: &Verb, path: &str, oldest: bool) -> Result<Self, Refusal> {
        let only = |allowed: Verb, route: Self| {
            if *verb == allowed {
                Ok(route)
            } else {
                Err(Reason::WrongVerb.because(format!("use {allowed}")))
            }
        };
        match path {
            "" | "/" => only(Verb::POST, Self::JsonRpc),
            "/.well-known/agent-card.json" | "/.well-known/agent.json" => {
                if *verb == Verb::HEAD {
                    Ok(Self::Card)
                } else {
                    only(Verb::GET, Self::Card)
                }
            }
            _ => RestPath::find(verb, path, oldest).map(Self::Rest),
        }
    }
}

impl RestPath {
    fn find(verb: &Verb, path: &str, oldest: bool) -> Result<Self, Refusal> {
        let segments: Vec<&str> = path.split('/').skip(1).take(7).collect();
        let (version, tenant, segments) = match segments.as_slice() {
            all if oldest => (Version::V0_1, None, all),
            ["v1", rest @ ..] => (Version::V0_3, None, rest),
            all @ (["tasks", ..] | [] | [_]) => (Version::V1_0, None, all),
            [tenant, rest @ ..] => (Version::V1_0, Some(*tenant), rest),
        };
        let no_such_path = || Reason::NoSuchPath.because("no operation has this path");
        let (get, post) = (*verb == Verb::GET, *verb == Verb::POST);
        let (method, allowed, task, config) = match (version, segments) {
            (Version::V0_1, ["tasks", "send"]) => (Method::Send, post, None, None),
            (Version::V0_1, ["tasks", "sendSubscribe"]) => (Method::Stream, post, None, None),
            (Version::V0_1, ["tasks", task]) => (Method::Get, get, Some(*task), None),
            (Version::V0_1, _) => return Err(no_such_path()),
            (_, ["message:send"]) => (Method::Send, post, None, None),
            (_, ["message:stream"]) => (Method::Stream, post, None, None),
            (Version::V1_0, ["extendedAgentCard"]) | (Version::V0_3, ["card"]) => {
                (Method::ExtendedCard, get, None, None)
            }
            (Version::V0_3, ["tasks"]) => return Err(Reason::Unsupported.because("lists need A2A 1.0")),
            (_, ["tasks"]) => (Method::List, get, None, None),
            (_, ["tasks", task]) => match task.rsplit_once(':') {
                Some((task, "cancel")) => (Method::Cancel, post, Some(task), None),
                Some((task, "subscribe")) => (Method::Subscribe, get || post, Some(task), None),
                Some(_) if !get => return Err(no_such_path()),
                _ => (Method::Get, get, Some(*task), None),
            },
            (_, ["tasks", task, WEBHOOKS]) if post => (Method::PushCreate, true, Some(*task), None),
            (_, ["tasks", task, WEBHOOKS]) => (Method::PushList, get, Some(*task), None),
            (_, ["tasks", task, WEBHOOKS, config]) if get => {
                (Method::PushGet, true, Some(*task), Some(*config))
            }
            (_, ["tasks", task, WEBHOOKS, config]) => {
                (Method::PushDelete, *verb == Verb::DELETE, Some(*task), Some(*config))
            }
            _ => return Err(no_such_path()),
        };
        if segments.contains(&"") {
            return Err(no_such_path());
        }
        if !allowed {
            return Err(Reason::WrongVerb.because("this path takes another HTTP method"));
        }
        let decode = |segment: Option<&str>| segment.map(decode_id).transpose();
        Ok(Self {
            version,
            method,
            verb: verb.clone(),
            tenant: decode(tenant)?,
            task: decode(task)?,
            config: decode(config)?,
        })
    }

    pub(super) fn lookup(version: Version, task: &str) -> Self {
        Self {
            version,
            method: Method::Get,
            verb: Verb::GET,
            tenant: None,
            task: Some(task.to_owned()),
            config: None,
        }
    }

    /// The parameters as JSON, where they do not come in a body.
    pub fn query_as_json(&self, query: Option<&str>) -> Option<Vec<u8>> {
        if self.verb == Verb::POST {
            return None;
        }
        let mut json = vec![b'{'];
        let pairs = form_urlencoded::parse(query.unwrap_or_default().as_bytes());
        for (index, (key, value)) in pairs.filter(|(_, value)| !value.is_empty()).enumerate() {
            json.extend((index > 0).then_some(b','));
            write_string(&key, &mut json);
            json.push(b':');
            let flag = value.to_ascii_lowercase();
            if key.starts_with("include") && matches!(flag.as_str(), "true" | "false") {
                json.extend_from_slice(flag.as_bytes());
            } else {
                write_string(&value, &mut json);
            }
        }
        json.push(b'}');
        Some(json)
    }
}

fn decode_id(segment: &str) -> Result<String, Refusal> {
    let id = percent_decode_str(segment).decode_utf8();
    let id = id.map_err(|_| Reason::InvalidParams.because("an id in the path is not UTF-8"))?;
    // LangGraph's ids hold a colon, which clients do not escape. Such an id is read, but never put in an agent's path.
    if id.ends_with(":cancel") || id.ends_with(":subscribe") {
        return Err(Reason::InvalidParams.because("an id in a path may not end like an operation"));
    }
    id.split(':').try_for_each(check_id)?;
    Ok(id.into_owned())
}

/// Python decodes a path before it routes, so even an escaped separator would change the operation.
pub(crate) fn check_id(id: &str) -> Result<(), Refusal> {
    let unsafe_char = |c: char| matches!(c, '/' | '\\' | ':' | '%' | '?' | '#') || c.is_control();
    if id.is_empty()
        || id.contains(unsafe_char)
        || ROUTE_WORDS.iter().any(|word| word.eq_ignore_ascii_case(id))
    {
        return Err(Reason::InvalidParams
            .because("an id in a path may not hold / \\ : % ? # or be a word of the route"));
    }
    if gate_sanitize::has_hidden(id) {
        return Err(Reason::HiddenText.because("an id may not hold any"));
    }
    Ok(())
}

pub(super) fn encode<'s>(call: &Call<'s>, tenant: Option<&str>) -> Result<Outgoing<Cow<'s, [u8]>>, Refusal> {
    let segment = |id: Option<&str>| {
        let id = id.unwrap_or_default();
        check_id(id).map(|()| utf8_percent_encode(id, RESERVED).to_string())
    };
    let version = call.dialect.version;
    let mut path = match (version, tenant) {
        (Version::V0_3, _) => "/v1".to_owned(),
        (_, Some(_)) => format!("/{}", segment(tenant)?),
        (_, None) => String::new(),
    };
    let task = || segment(call.task());
    let _ = match (call.method, version) {
        (Method::Send, Version::V0_1) => write!(path, "/tasks/send"),
        (Method::Stream, Version::V0_1) => write!(path, "/tasks/sendSubscribe"),
        (Method::Send, _) => write!(path, "/message:send"),
        (Method::Stream, _) => write!(path, "/message:stream"),
        (Method::Get, _) => write!(path, "/tasks/{}", task()?),
        (Method::List, _) => write!(path, "/tasks"),
        (Method::Cancel, _) => write!(path, "/tasks/{}:cancel", task()?),
        (Method::Subscribe, _) => write!(path, "/tasks/{}:subscribe", task()?),
        (Method::PushCreate | Method::PushList, _) => write!(path, "/tasks/{}/{WEBHOOKS}", task()?),
        (Method::PushGet | Method::PushDelete, _) => {
            write!(path, "/tasks/{}/{WEBHOOKS}/{}", task()?, segment(call.webhook_id())?)
        }
        (Method::ExtendedCard, Version::V1_0) => write!(path, "/extendedAgentCard"),
        (Method::ExtendedCard, _) => write!(path, "/card"),
        (Method::Extension, _) => {
            return Err(Reason::UnknownMethod.because("extension methods need JSON-RPC"));
        }
    };
    // Clients use either verb, but the Python SDK's 0.3 server takes only this one.
    let verb = if (call.method, version) == (Method::Subscribe, Version::V0_3) {
        Verb::GET
    } else {
        call.verb.clone()
    };
    if verb == Verb::POST {
        return Ok(Outgoing { verb, path: path.into(), body: call.doc.whole() });
    }
    let known =
        QUERY_KEYS.iter().filter_map(|key| Some((key, call.doc.text(call.doc.member(call.params, key)?))));
    let query = form_urlencoded::Serializer::new(String::new()).extend_pairs(known).finish();
    if !query.is_empty() {
        path = format!("{path}?{query}");
    }
    Ok(Outgoing { verb, path: path.into(), body: Cow::default() })
}
