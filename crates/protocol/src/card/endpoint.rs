//! Where an agent takes each dialect. A card gives paths; hosts come from the policy alone.

use gate_sanitize::has_hidden;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use url::Url;

use super::fields::Fields;
use crate::{Binding, Dialect, Version};

/// What cards call each binding, in lower case and without punctuation.
const BINDINGS: [(Binding, &[&str]); 3] = [
    (Binding::JsonRpc, &["jsonrpc", "jsonrpc2", "jsonrpc20", "jsonrpchttp", "httpjsonrpc"]),
    (Binding::Rest, &["httpjson", "rest", "httprest", "httpjsonrest"]),
    (Binding::Grpc, &["grpc"]),
];

/// What the policy says of the agent whose card is read.
#[derive(Clone, Copy, Debug)]
pub struct Site<'a> {
    /// The agent's `url`.
    pub url: &'a Url,
    /// The agent's mount on the gateway.
    pub public_url: &'a Url,
    /// The versions to speak, whatever the card says. Empty leaves it to the card.
    pub protocol: &'a [Version],
}

/// Where an agent takes one dialect.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Endpoint {
    /// The dialect.
    pub dialect: Dialect,
    /// The JSON-RPC path, or the prefix of REST paths with no final slash. Empty for gRPC.
    pub path: String,
    /// The query that every call carries.
    pub query: Option<String>,
    /// The agent's own tenant. Only 1.0 has one.
    pub tenant: Option<String>,
    /// Whether the card puts it on another port than the one that served the card.
    pub elsewhere: bool,
    /// Whether the card may list it only because an SDK added it, so that the agent may not serve it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub doubtful: bool,
}

impl Endpoint {
    /// The endpoint at `path`, on the origin of the agent's `url`.
    pub fn new(dialect: Dialect, path: &str, query: Option<&str>) -> Self {
        let path = match dialect.binding {
            Binding::JsonRpc if path.is_empty() => "/",
            Binding::JsonRpc => path,
            // Some 0.1 cards give the plain send path as their URL.
            Binding::Rest => path.strip_suffix("/tasks/send").unwrap_or(path).trim_end_matches('/'),
            Binding::Grpc => "",
        };
        Self {
            dialect,
            path: path.to_owned(),
            query: query.map(str::to_owned),
            tenant: None,
            elsewhere: false,
            doubtful: false,
        }
    }
}

/// One entry of a card's lists of interfaces.
#[derive(Clone)]
pub(super) struct Interface<'a> {
    dialect: Dialect,
    pub(super) url: Url,
    tenant: Option<&'a str>,
}

/// The first endpoint of each dialect that the card lists and the gateway speaks.
pub(super) fn read(card: &Value, site: &Site<'_>) -> Vec<Endpoint> {
    let interfaces = speaking(site, interfaces(card, site.url));
    // Behind a port mapping the card knows its port by another number than the policy does.
    let own = || interfaces.iter().filter(|interface| site.below_mount(&interface.url).is_none());
    let http_ports = || own().filter(|it| it.dialect.binding != Binding::Grpc).map(|it| port(&it.url));
    let home = http_ports().find(|found| *found == port(site.url)).or_else(|| http_ports().next());

    // For interfaces with no version the Python SDK 1.x adds 0.3's fields, even if its agent speaks only 1.0.
    let entries = card.items("supportedInterfaces");
    let is_padded = site.protocol.is_empty()
        && card.text("protocolVersion") == Some("0.3")
        && entries.iter().all(|entry| stated_version(entry).is_none())
        && interfaces.iter().any(|interface| interface.dialect.version == Version::V1_0);

    let mut endpoints = Vec::<Endpoint>::new();
    for Interface { dialect, url, tenant } in &interfaces {
        let (path, elsewhere) = match site.below_mount(url) {
            Some(rest) => (site.on_agent(rest), false),
            None => (url.path().to_owned(), port(url) != port(site.url) && Some(port(url)) != home),
        };
        let endpoint = Endpoint {
            tenant: tenant.filter(|_| dialect.version == Version::V1_0).map(str::to_owned),
            elsewhere,
            doubtful: is_padded && dialect.version == Version::V0_3,
            ..Endpoint::new(*dialect, &path, url.query())
        };
        match endpoints.iter_mut().find(|earlier| earlier.dialect == *dialect) {
            Some(earlier) if earlier.elsewhere && !elsewhere => *earlier = endpoint,
            Some(_) => {}
            None => endpoints.push(endpoint),
        }
    }
    endpoints
}

/// The interfaces in 1.0's list, then those in 0.3's fields.
pub(super) fn interfaces<'a>(card: &'a Value, base: &Url) -> Vec<Interface<'a>> {
    let stated = stated_version(card).flatten();
    let current = card.items("supportedInterfaces").iter().filter_map(|entry| {
        // The card's own version is that of its `url`. Only with none can it be meant for the list.
        let inherited = stated.filter(|_| card.text("url").is_none() || entry.text("transport").is_some());
        let version = stated_version(entry).unwrap_or(inherited.or(Some(Version::V1_0)));
        let binding = entry.text("protocolBinding").or_else(|| entry.text("transport"));
        interface(entry, version.filter(|version| *version != Version::V0_1)?, binding, base)
    });
    // 0.1 and early 0.2 cards look alike, so only the policy can say that an agent speaks 0.1.
    let old = stated.filter(|version| *version == Version::V1_0).unwrap_or(Version::V0_3);
    let main = interface(card, old, card.text("preferredTransport"), base);
    let additional = card.items("additionalInterfaces").iter();
    let additional = additional.filter_map(|entry| interface(entry, old, entry.text("transport"), base));
    current.chain(main).chain(additional).collect()
}

/// The `protocolVersion`, if there is one, and whether the gateway knows it. Cards also write `v1.0`, `1` and `0.3`, unquoted.
fn stated_version(object: &Value) -> Option<Option<Version>> {
    let number = || object.field("protocolVersion")?.as_number().map(ToString::to_string);
    let text = object.text("protocolVersion").map(str::to_owned).or_else(number)?;
    Some(Version::parse(&format!("{}.0", text.trim().trim_start_matches(['v', 'V']))))
}

fn interface<'a>(
    entry: &'a Value,
    version: Version,
    binding: Option<&str>,
    base: &Url,
) -> Option<Interface<'a>> {
    let named = binding.unwrap_or(Binding::JsonRpc.as_str()).to_ascii_lowercase();
    let named = named.replace(|c: char| c.is_ascii_punctuation() || c == ' ', "");
    let (binding, _) = BINDINGS.into_iter().find(|(_, names)| names.contains(&named.as_str()))?;
    let (url, tenant) = (entry.text("url")?, entry.text("tenant"));
    if has_hidden(url) || tenant.is_some_and(has_hidden) {
        return None;
    }
    let url = match binding {
        // `host:port`, `dns:///host:port` and `http://host:port` are all in use.
        Binding::Grpc if !url.starts_with("https://") => {
            let authority = url.split_once("://").map_or(url, |(_, rest)| rest.trim_start_matches('/'));
            Url::parse(&format!("http://{authority}"))
        }
        _ if starts_with_host_and_port(url) => Url::parse(&format!("http://{url}")),
        _ => base.join(url),
    };
    let url = url.ok().filter(|url| matches!(url.scheme(), "http" | "https"))?;
    Some(Interface { dialect: Dialect::new(version, binding), url, tenant })
}

/// Whether a URL is like `localhost:9000/a2a`, whose host would be read as a scheme.
fn starts_with_host_and_port(url: &str) -> bool {
    let authority = url.split('/').next().unwrap_or_default();
    authority.rsplit_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_ok())
}

/// Applies the policy's `protocol`. A version that the card lacks is sought where the others are.
fn speaking<'a>(site: &Site<'_>, listed: Vec<Interface<'a>>) -> Vec<Interface<'a>> {
    if site.protocol.is_empty() {
        return listed;
    }
    let mut interfaces = listed.clone();
    interfaces.retain(|interface| site.protocol.contains(&interface.dialect.version));
    let json_rpc = listed.iter().find(|interface| interface.dialect.binding == Binding::JsonRpc);
    let main = json_rpc.map_or(site.url, |interface| &interface.url);
    for &version in site.protocol {
        let at = |url: &Url, binding| Interface {
            dialect: Dialect::new(version, binding),
            url: url.clone(),
            tenant: None,
        };
        if version == Version::V0_1 {
            interfaces.extend([at(main, Binding::JsonRpc), at(main, Binding::Rest)]);
        } else if listed.is_empty() {
            interfaces.push(at(main, Binding::JsonRpc));
        } else if listed.iter().all(|interface| interface.dialect.version != version) {
            interfaces.extend(listed.iter().map(|interface| at(&interface.url, interface.dialect.binding)));
        }
    }
    interfaces
}

impl Site<'_> {
    /// The rest of the path, if the card already names the agent's mount on the gateway.
    fn below_mount<'u>(&self, url: &'u Url) -> Option<&'u str> {
        let on_gateway = url.origin() == self.public_url.origin();
        below(url.path(), self.public_url.path()).filter(|_| on_gateway)
    }

    /// The agent's path for one below its mount, with the prefix of its `url` written once.
    fn on_agent(&self, rest: &str) -> String {
        match self.url.path() {
            prefix if rest.is_empty() => prefix.to_owned(),
            prefix if below(rest, prefix).is_some() => rest.to_owned(),
            prefix => format!("{}{rest}", prefix.trim_end_matches('/')),
        }
    }
}

fn below<'p>(path: &'p str, prefix: &str) -> Option<&'p str> {
    path.strip_prefix(prefix.trim_end_matches('/')).filter(|rest| rest.is_empty() || rest.starts_with('/'))
}

fn port(url: &Url) -> u16 {
    url.port_or_known_default().unwrap_or_default()
}
