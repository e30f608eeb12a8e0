//! Reads the keys that say how an agent is reached: its name in TLS, its proxy and its fixed headers.

use std::sync::Arc;

use foldhash::HashSet;
use http::{HeaderName, HeaderValue};
use rustls_pki_types::DnsName;
use url::Url;

use super::headers;
use super::keys::{agent, credential, header};
use super::reader::{Reader, Report};
use super::secrets;
use super::yaml::Node;
use crate::{Egress, FixedHeader, ServerName};

pub(super) fn server_name(reader: &Reader, body: &Node) -> Option<ServerName> {
    let (key, node) = body.entry(agent::SERVER_NAME)?;
    let urls = body.list(agent::URL).iter().chain(body.list(agent::GRPC_URL));
    if urls.filter_map(|node| Url::parse(node.text()?).ok()).any(|url| url.scheme() == "http") {
        reader.error(key, "`server_name` needs `https://` in `url` and `grpc_url`");
    }
    let name =
        reader.scalar(node, "a DNS name, or a SPIFFE id such as `spiffe://example.org/agent`", |text| {
            match text.strip_prefix("spiffe://") {
                Some(id) => {
                    (id.contains('/') && !id.contains(['*', ' '])).then(|| ServerName::Spiffe(text.into()))
                }
                None => DnsName::try_from(text.to_owned()).ok().map(ServerName::Dns),
            }
        })?;
    if matches!(name, ServerName::Spiffe(_)) && body.get(agent::CA).is_none() {
        reader.error(key, "a SPIFFE id needs `ca`, with its trust domain's authorities");
    }
    Some(name)
}

pub(super) fn egress(reader: &Reader, body: &Node, egress: Option<&Arc<Egress>>) -> Option<Arc<Egress>> {
    let (key, _) = body.entry(agent::EGRESS).filter(|_| reader.flag(body, agent::EGRESS))?;
    if egress.is_none() {
        Report::error(key.at, "the policy has no usable proxy")
            .help("add `egress: { proxy: URL }` at the top level")
            .to(reader);
    }
    egress.cloned()
}

pub(super) fn fixed_headers(reader: &Reader, body: &Node) -> Vec<(HeaderName, FixedHeader)> {
    let Some(section) = body.get(agent::HEADERS) else { return Vec::new() };
    // People write secrets here.
    reader.conceal(section);
    let mut taken = set_otherwise(body);
    let entry = |(key, node): &(Node, Node)| {
        let name = headers::for_credential(reader, key)?;
        if !taken.insert(read_as(name.as_str())) {
            reader.error(key, format!("`{name}` is already set for this agent"));
        }
        let value = match node.text() {
            None => FixedHeader::Secret(secrets::header_secret(reader, Some(node))),
            Some(_) if headers::carries_credentials(&name) => {
                Report::error(
                    key.at,
                    format!("`{name}` is a secret, which may not be written in the policy"),
                )
                .help("write `{ file: PATH }` or `{ env: NAME }`")
                .to(reader);
                return None;
            }
            Some(text) => FixedHeader::Plain(reader.ok(
                key,
                "cannot use its value",
                HeaderValue::from_str(text.trim()),
            )?),
        };
        Some((name, value))
    };
    section.entries().iter().filter_map(entry).collect()
}

/// The headers that the agent gets from its credentials or from callers.
fn set_otherwise(body: &Node) -> HashSet<String> {
    let mut names = Vec::from_iter(body.list(agent::FORWARD_HEADERS).iter().filter_map(Node::text));
    for section in [agent::CREDENTIAL, agent::CARD_CREDENTIAL].into_iter().filter_map(|key| body.get(key)) {
        let has = |key| section.get(key).is_some();
        if section.text().is_some() {
            names.extend(["authorization", "x-api-key"]);
        } else if has(credential::BEARER) || has(credential::OAUTH) || has(credential::EXCHANGE) {
            names.push("authorization");
        }
        names.extend(section.get(credential::HEADER).and_then(|it| it.get(header::NAME)?.text()));
    }
    names.into_iter().map(read_as).collect()
}

/// CGI and WSGI servers read an underscore as a hyphen.
fn read_as(name: &str) -> String {
    name.trim().to_ascii_lowercase().replace('_', "-")
}
