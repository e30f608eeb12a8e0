//! Works out an agent's settings from its card and its answers, and says what was a guess.

use gate_protocol::{Binding, Dialect, Version};
use url::{Host, Url};

use super::card::{Found, interfaces};
use super::client::Client;
use crate::extensions;
use crate::files::yaml_text;

/// What `init` makes of an agent.
pub(super) struct Settings {
    /// The lines of its entry in the policy.
    pub(super) lines: Vec<String>,
    /// Guesses and advice, which may quote the card.
    pub(super) notes: Vec<String>,
    /// The version in which the gateway will take a JSON-RPC call.
    pub(super) version: Version,
}

impl Settings {
    pub(super) async fn work_out(client: &Client, found: &Found, has_token: bool) -> Self {
        let Found { place, json, card } = found;
        let json_rpc = card.endpoints.iter().filter(|it| it.dialect.binding == Binding::JsonRpc);
        let json_rpc = json_rpc.max_by_key(|it| it.dialect).map(|endpoint| {
            let mut url = place.base.clone();
            url.set_path(&endpoint.path);
            url.set_query(endpoint.query.as_deref());
            (url, endpoint.dialect.version)
        });
        let version = json_rpc.as_ref().map_or(Version::V1_0, |(_, version)| *version);
        let mut settings = Self { lines: Vec::new(), notes: Vec::new(), version };

        let mut url = place.base.clone();
        if let Some((here, _)) = &json_rpc
            && let Some(named) = other_origin(found)
            && client.finds_no_agent(here, version).await
        {
            url = settings.choose_origin(url, named, has_token);
        }
        settings.set("url", &url);
        if !place.is_usual || url != place.base {
            settings.lines.push(format!("card_url: {}", yaml_text(place.card_url.as_str())));
            settings.notes.push(format!("The card is at {}, so `url` is a guess: {url}", place.card_url));
        }
        settings.grpc(found, &url);

        // 0.1 and early 0.2 cards look alike, so only the agent's answers can tell.
        let is_unversioned = json.get("supportedInterfaces").is_none()
            && json
                .get("protocolVersion")
                .and_then(|it| Version::parse(it.as_str()?))
                .is_none_or(|it| it == Version::V0_1);
        match json_rpc.filter(|_| is_unversioned) {
            Some((here, _)) if client.finds_only_0_1(&here).await => {
                settings.version = Version::V0_1;
                settings.lines.push("protocol: \"0.1\" # it knows only that version's methods".into());
                settings
                    .notes
                    .push("The agent knows only the methods of A2A 0.1, so `protocol` says so.".into());
            }
            unversioned => {
                settings
                    .lines
                    .push("translate: true # callers may use 0.3 or 1.0, whatever it speaks".into());
                settings.notes.extend(unversioned.map(|_| {
                    "The card names no later version than 0.1, and 0.3 is a guess. If the agent has only `tasks/send`, \
                     put `protocol: \"0.1\"` in place of `translate`."
                        .into()
                }));
            }
        }
        let has_schemes =
            json.get("securitySchemes").and_then(|it| it.as_object()).is_some_and(|it| !it.is_empty());
        if has_schemes && !has_token {
            settings
                .notes
                .push("The card names security schemes, so the agent may need a `credential`.".into());
        }
        settings.notes.extend(extensions::advice(&card.extensions, &[]));
        settings
    }

    fn set(&mut self, key: &str, url: &Url) {
        self.lines.push(line(key, url));
    }

    /// For a card that is hosted apart from its agent. A card alone may not direct a token, or
    /// lead from another host to a local address.
    fn choose_origin(&mut self, base: Url, named: Url, has_token: bool) -> Url {
        let is_followed = named.host() == base.host() && named.scheme() == base.scheme()
            || !has_token && is_public_name(&named);
        let outcome = if is_followed {
            "It was not tried; check it"
        } else {
            "If that is right, make it `url`, and set `card_url`"
        };
        self.notes
            .push(format!("No agent answers at {base}, and the card says that it is at {named}. {outcome}."));
        if is_followed { named } else { base }
    }

    /// Cards often give the address that the agent binds, so only the port is taken from one.
    fn grpc(&mut self, found: &Found, url: &Url) {
        let is_grpc = |dialect: Dialect| dialect.binding == Binding::Grpc;
        let endpoints = &found.card.endpoints;
        if !endpoints.iter().any(|it| is_grpc(it.dialect) && it.elsewhere) {
            return;
        }
        let written =
            interfaces(&found.json).find(|(binding, _)| binding.eq_ignore_ascii_case(Binding::Grpc.as_str()));
        let Some(grpc_url) = written.and_then(|(_, address)| on_host_of(url, address)) else { return };
        if endpoints.iter().all(|it| is_grpc(it.dialect) || it.elsewhere) {
            self.set("grpc_url", &grpc_url);
            self.notes.push(format!(
                "The agent serves only gRPC. `grpc_url` is a guess, with the card's port: {grpc_url}"
            ));
        } else {
            // With it the gateway's card lists a bare `host:port`, and some clients refuse such a card.
            self.lines.push(format!("# {}", line("grpc_url", &grpc_url)));
            self.notes
                .push("The card lists gRPC on another port. To offer it too, uncomment `grpc_url`.".into());
        }
    }
}

fn line(key: &str, url: &Url) -> String {
    format!("{key}: {}", yaml_text(url.as_str().trim_end_matches('/')))
}

/// The origin of the card's JSON-RPC interface, if the card came from another.
fn other_origin(found: &Found) -> Option<Url> {
    let (_, written) = interfaces(&found.json)
        .find(|(binding, _)| binding.eq_ignore_ascii_case(Binding::JsonRpc.as_str()))?;
    let origin =
        Some(Url::parse(written).ok()?.origin()).filter(|origin| *origin != found.place.base.origin())?;
    Url::parse(&origin.ascii_serialization()).ok()
}

fn is_public_name(url: &Url) -> bool {
    let is_local = |name: &str| [".localhost", ".local", ".internal"].iter().any(|end| name.ends_with(end));
    matches!(url.host(), Some(Host::Domain(name)) if name.trim_end_matches('.').contains('.') && !is_local(name.trim_end_matches('.')))
}

/// `host:port`, `dns:///host:port` and `https://host` are all in use.
fn on_host_of(url: &Url, address: &str) -> Option<Url> {
    let (scheme, rest) = address.split_once("://").unwrap_or(("", address));
    let scheme = if matches!(scheme, "http" | "https") { scheme } else { url.scheme() };
    let port =
        Url::parse(&format!("{scheme}://{}", rest.trim_start_matches('/'))).ok()?.port_or_known_default()?;
    Url::parse(&format!("{scheme}://{}:{port}", url.host_str()?)).ok()
}
