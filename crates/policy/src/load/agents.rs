//! Reads `agents`.

use std::sync::Arc;

use foldhash::HashSet;
use gate_content::Origin;
use gate_content::contract::{ArtifactContracts, Contracts};
use gate_protocol::{Binding, Method, Version};
use gate_sanitize::Profile;
use http::HeaderName;
use url::Url;

use super::contracts::ContractLoader;
use super::keys::{self, agent, card, credential, endpoints, origin, webhooks};
use super::mounts::{self, Mount};
use super::names::{Definition, Definitions};
use super::reader::{Reader, Report};
use super::scalars::is_loopback;
use super::secrets;
use super::yaml::Node;
use super::{connection, credentials, headers};
use crate::directory::Group;
use crate::{
    Action, Agent, CardTrust, Credential, Egress, Endpoint, Exposure, Limits, Listen, Origins, Owner,
    Ownership,
};

pub(super) fn read(
    reader: &Reader,
    names: &Definitions,
    callers: &[Arc<Group>],
    listen: &Listen,
    limits: &Limits,
    egress: Option<&Arc<Egress>>,
) -> Vec<Arc<Agent>> {
    let mut contracts = ContractLoader::new(reader);
    let delegating: HashSet<_> = callers.iter().filter_map(|caller| caller.agent).collect();
    let mounted = names.list.iter().zip(mounts::read(reader, &names.list, listen)).enumerate();
    let agent = |(index, (Definition { name, body, .. }, Mount { host, path, public_url })): (
        _,
        (&Definition, _),
    )| {
        let (urls, grpc_urls) = replicas(reader, body);
        let (credential, client_certificate) = credentials::read(reader, body.get(agent::CREDENTIAL), egress);
        let protocol = body.get(agent::PROTOCOL).map(|list| versions(reader, list)).unwrap_or_default();
        let translate = translate(reader, body, &protocol);
        check_combinations(reader, body, &urls);
        let artifacts = contracts.artifacts(body);
        // Observing changes no reply.
        let enforced = artifacts.as_ref().is_some_and(|ArtifactContracts { entries, .. }| {
            entries.is_empty() || entries.iter().any(|entry| !entry.contract.observe)
        });
        let exposed = if enforced { Exposure::NONE } else { Exposure::ALL };
        let on_loopback = urls.iter().all(is_loopback);
        Arc::new(Agent {
            index,
            name: (*name).into(),
            public_url,
            path,
            host,
            urls,
            card_url: body.get(agent::CARD_URL).and_then(|node| reader.url(node)),
            grpc_urls,
            endpoints: body
                .get(agent::ENDPOINTS)
                .map(|section| endpoints(reader, section))
                .unwrap_or_default(),
            protocol,
            translate,
            tenant: body.get(agent::TENANT).and_then(|node| tenant(reader, node)),
            ca: secrets::authority(reader, body),
            server_name: connection::server_name(reader, body),
            egress: connection::egress(reader, body, egress),
            client_certificate,
            forward_headers: forward_headers(reader, body, &credential),
            credential,
            card_credential: body
                .get(agent::CARD_CREDENTIAL)
                .map(|section| credentials::for_card(reader, section, egress)),
            headers: connection::fixed_headers(reader, body),
            health_interval: body
                .get(agent::HEALTH_INTERVAL)
                .and_then(|node| reader.duration(node))
                .unwrap_or(limits.health_interval),
            identity: !body.says(agent::IDENTITY, "none"),
            delegates: delegating.contains(&index),
            timeout: body
                .get(agent::TIMEOUT)
                .and_then(|node| reader.duration(node))
                .unwrap_or(limits.response_timeout),
            unicode: match body.get(agent::UNICODE).and_then(Node::text) {
                Some("strict") => Profile::Strict,
                Some("reject") => Profile::Reject,
                _ => Profile::Strip,
            },
            ownership: if body.says(agent::OWNERSHIP, "agent") {
                Ownership::Agent
            } else {
                Ownership::Gateway
            },
            owner: owner(body),
            caller_task_ids: reader.flag(body, agent::CALLER_TASK_IDS),
            webhooks: body.get(agent::WEBHOOKS).map(|section| webhooks(reader, section)).unwrap_or_default(),
            extension_methods: body
                .list(agent::EXTENSION_METHODS)
                .iter()
                .filter_map(|node| extension_method(reader, node))
                .collect(),
            card: body.get(agent::CARD).map(|section| card_trust(reader, section)).unwrap_or_default(),
            contracts: Contracts {
                local_links: reader.flag(body, agent::LOCAL_LINKS),
                on_loopback,
                drop_parts: contracts.part_filters(body),
                input: body.get(agent::INPUT).map(|section| contracts.contract(section)),
                follow_up: body.get(agent::FOLLOW_UP).map(|section| contracts.contract(section)),
                artifacts,
            },
            expose: body.get(agent::EXPOSE).map_or(exposed, |list| reply_parts(list.items())),
        })
    };
    mounted.map(agent).collect()
}

fn replicas(reader: &Reader, body: &Node) -> (Vec<Url>, Vec<Url>) {
    let mut urls = Vec::new();
    for node in body.list(agent::URL) {
        let Some(url) = reader.base_url(node) else { continue };
        if urls.contains(&url) {
            reader.error(node, "this replica is listed twice");
        } else if url.path().contains("/.well-known/") {
            Report::error(node.at, "`url` is the agent's base URL, not its card's")
                .help("remove `/.well-known/...`")
                .to(reader);
        }
        urls.push(url);
    }
    if let Some(list) =
        body.get(agent::GRPC_URL).filter(|list| list.items().len() != body.list(agent::URL).len())
    {
        reader.error(list, "`grpc_url` needs one URL for each entry of `url`, in the same order");
    }
    (urls, body.list(agent::GRPC_URL).iter().filter_map(|node| reader.base_url(node)).collect())
}

/// Reports keys that the agent's other keys leave without effect.
fn check_combinations(reader: &Reader, body: &Node, urls: &[Url]) {
    let certificate = body.get(agent::CREDENTIAL).and_then(|section| section.entry(credential::MTLS));
    if let Some((key, _)) = certificate.filter(|_| urls.iter().any(|url| url.scheme() == "http")) {
        reader.error(key, "a client certificate needs `https://` in `url`");
    }
    if let Some((key, _)) = body.entry(agent::OWNER).filter(|_| body.says(agent::OWNERSHIP, "agent")) {
        reader.error(key, "`owner` has no effect with `ownership: agent`");
    }
    if let Some((key, _)) = body.entry(agent::UNMATCHED).filter(|_| body.get(agent::ARTIFACTS).is_none()) {
        reader.error(key, "`unmatched` needs `artifacts`");
    }
}

fn endpoints(reader: &Reader, section: &Node) -> Vec<Endpoint> {
    let path = |text: &str| {
        text.parse::<http::uri::PathAndQuery>()
            .ok()
            .filter(|path| text.starts_with('/') && path.path() == text)
    };
    let endpoint = |(key, binding)| {
        let path = reader.scalar(section.get(key)?, "a path on the agent's origin, such as `/a2a`", path)?;
        Some(Endpoint { binding, path: path.to_string() })
    };
    [(endpoints::JSONRPC, Binding::JsonRpc), (endpoints::REST, Binding::Rest)]
        .into_iter()
        .filter_map(endpoint)
        .collect()
}

fn versions(reader: &Reader, list: &Node) -> Vec<Version> {
    // Tools that rewrite YAML turn an unquoted 1.0 into 1.
    let parse = |text: &str| Version::parse(if text == "1" { "1.0" } else { text });
    let mut versions: Vec<_> =
        list.items().iter().filter_map(|node| reader.scalar(node, "0.1, 0.2, 0.3 or 1.0", parse)).collect();
    versions.sort_by_key(|version| std::cmp::Reverse(*version));
    versions.dedup();
    if versions.len() > 1 && versions.contains(&Version::V0_1) {
        reader.error(
            list,
            "0.1 cannot go with other versions, since they give its method names other meanings",
        );
    }
    versions
}

/// Only a warning for 0.1, so that `protocol: 0.1` can be added to a policy that `init` wrote.
fn translate(reader: &Reader, body: &Node, protocol: &[Version]) -> bool {
    let (wanted, possible) = (reader.flag(body, agent::TRANSLATE), protocol != [Version::V0_1]);
    if let Some((key, _)) = body.entry(agent::TRANSLATE).filter(|_| wanted && !possible) {
        Report::warning(key.at, "`translate` has no effect, since 0.1 is not translated").to(reader);
    }
    wanted && possible
}

fn tenant(reader: &Reader, node: &Node) -> Option<String> {
    if let Some(word @ ("v1" | "tasks")) = node.text() {
        reader.error(
            node,
            format!("`{word}` may not be a tenant, since a REST path could then be read two ways"),
        );
    }
    reader.scalar(node, "a tenant of ASCII letters, digits and `-._~`", |text| {
        mounts::is_segment(text).then(|| text.to_owned())
    })
}

fn forward_headers(reader: &Reader, body: &Node, credential: &Credential) -> Vec<HeaderName> {
    let mut names = Vec::new();
    for node in body.list(agent::FORWARD_HEADERS) {
        let Some(name) = headers::from_caller(reader, node) else { continue };
        if matches!(credential, Credential::Header { name: ours, .. } if ours.as_str().replace('_', "-") == name.as_str().replace('_', "-"))
        {
            reader
                .error(node, format!("`{name}` carries this agent's credential, so callers may not set it"));
        }
        if !names.contains(&name) {
            names.push(name);
        }
    }
    names
}

fn extension_method(reader: &Reader, node: &Node) -> Option<String> {
    let name = node.text().map(|_| reader.name(node))?;
    let versions = [Version::V0_1, Version::V0_3, Version::V1_0];
    let mut standard = Method::STANDARD
        .into_iter()
        .flat_map(|method| versions.map(|version| method.rpc_name(version)))
        .flatten();
    if name == "all"
        || Action::named(name) != Action::Extension(name)
        || standard.any(|known| known.eq_ignore_ascii_case(name))
    {
        reader.error(node, format!("`{name}` belongs to the protocol, so it cannot be an extension method"));
    }
    Some(name.to_owned())
}

fn card_trust(reader: &Reader, section: &Node) -> CardTrust {
    let digest =
        |text: &str| data_encoding::HEXLOWER_PERMISSIVE.decode(text.as_bytes()).ok()?.try_into().ok();
    CardTrust {
        keys: section.get(card::KEYS).and_then(|node| secrets::key_set(reader, node)).map(|(_, keys)| keys),
        sha256: section
            .list(card::SHA256)
            .iter()
            .filter_map(|node| reader.scalar(node, "a digest of 64 hexadecimal digits", digest))
            .collect(),
    }
}

pub(super) fn webhooks(reader: &Reader, section: &Node) -> Origins {
    let origin = |entry: &Node| {
        let node = entry.get(origin::ORIGIN).unwrap_or(entry);
        let text = node.text()?;
        let origin = reader.ok(
            node,
            &format!("`{text}` is not an origin"),
            Origin::parse(text, reader.flag(entry, origin::PRIVATE)),
        )?;
        if !matches!(origin.scheme(), "http" | "https") {
            reader.error(node, "a webhook's origin begins with `https://` or `http://`");
        }
        Some(origin)
    };
    Origins(section.list(webhooks::ALLOW).iter().filter_map(origin).collect())
}

pub(super) fn owner(body: &Node) -> Owner {
    if body.says(keys::OWNER, "caller") { Owner::Caller } else { Owner::Principal }
}

pub(super) fn reply_parts(list: &[Node]) -> Exposure {
    let has = |word| list.iter().any(|node| node.text() == Some(word));
    Exposure { progress: has("progress"), history: has("history"), metadata: has("metadata") }
}
