//! Takes internal addresses out of a card.

use std::collections::HashSet;
use std::net::Ipv4Addr;

use serde_json::{Map, Value};
use url::{Host, Url};

use super::endpoint::{self, Site};
use super::{Card, Skill};

/// What stands in a text where an internal address stood.
const MARK: &str = "[internal]";

/// Endings of names that the public DNS does not resolve.
const PRIVATE_ENDINGS: [&str; 7] =
    [".localhost", ".local", ".localdomain", ".internal", ".svc", ".lan", ".home.arpa"];

/// The hosts of one agent, which callers must not learn.
#[derive(Clone, Debug, Default)]
pub struct Internal {
    hosts: HashSet<String>,
}

impl Internal {
    /// The hosts in `known`, and those that `card` gives for its interfaces, the gateway's aside.
    pub fn new(known: impl IntoIterator<Item = String>, card: &Value, site: &Site<'_>) -> Self {
        let named = endpoint::interfaces(card, site.url).into_iter();
        let named = named.filter(|interface| interface.url.host() != site.public_url.host());
        let named = named.filter_map(|interface| interface.url.host_str().map(str::to_owned));
        let hosts = known.into_iter().chain(named);
        Self { hosts: hosts.map(|host| host.trim_matches(['[', ']']).to_ascii_lowercase()).collect() }
    }

    /// Drops links to internal hosts, and blanks such addresses in text. An identifier cannot be
    /// changed, so a skill or an extension that is named after the agent's host is dropped whole.
    pub fn conceal(&self, card: &mut Card) {
        let provider_url = card.provider.as_mut().map(|provider| &mut provider.url);
        for link in [&mut card.documentation_url, &mut card.icon_url].into_iter().chain(provider_url) {
            link.take_if(|link| !self.is_public(link));
        }
        card.skills.retain(|skill| !self.is_named_in(&skill.id));
        card.extensions.retain(|extension| !self.is_named_in(&extension.uri));
        card.extensions.iter_mut().for_each(|extension| self.conceal_members(&mut extension.params));

        [&mut card.name, &mut card.description, &mut card.version]
            .into_iter()
            .chain(card.provider.as_mut().map(|provider| &mut provider.organization))
            .chain(card.extensions.iter_mut().map(|extension| &mut extension.description))
            .chain(&mut card.input_modes)
            .chain(&mut card.output_modes)
            .chain(card.skills.iter_mut().flat_map(texts))
            .for_each(|text| self.conceal_text(text));
    }

    /// Whether a caller may be sent to `link`: a web address that is not an internal one.
    fn is_public(&self, link: &str) -> bool {
        Url::parse(link).is_ok_and(|url| {
            matches!(url.scheme(), "http" | "https")
                && url.username().is_empty()
                && url.password().is_none()
                && url.host().is_some_and(|host| !is_private(&host))
                && !self.is_named_in(url.as_str())
        })
    }

    /// Whether `word` holds one of the agent's hosts.
    fn is_named_in(&self, word: &str) -> bool {
        let word = word.to_ascii_lowercase();
        let in_name = |c: char| c.is_ascii_alphanumeric() || matches!(c, '.' | '-' | '_');
        let mut rest = word.as_str();
        let mut after_scheme = false;
        while !rest.is_empty() {
            let (name, tail) = rest.split_at(rest.find(|c| !in_name(c)).unwrap_or(rest.len()));
            let name = name.trim_matches('.');
            let before_port =
                tail.strip_prefix(':').is_some_and(|port| port.starts_with(|c: char| c.is_ascii_digit()));
            // A host of one label, such as `invoices`, is also an ordinary word.
            if self.hosts.contains(name) && (name.contains('.') || after_scheme || before_port) {
                return true;
            }
            after_scheme = tail.starts_with("://");
            rest = tail.trim_start_matches(|c| !in_name(c));
        }
        let mut numeric = word.split(|c: char| !c.is_ascii_hexdigit() && c != ':');
        numeric.any(|address| address.contains(':') && self.hosts.contains(address))
    }

    fn reveals(&self, word: &str) -> bool {
        let mut authorities = word.split("://").skip(1).filter_map(|rest| rest.split(['/', '?', '#']).next());
        let private = |authority| {
            let url = Url::parse(&format!("http://{authority}"));
            url.is_ok_and(|url| url.host().is_some_and(|host| is_private(&host)))
        };
        // Other schemes, such as `s3://bucket`, put names that are not hosts in that place.
        let on_the_web = ["http://", "https://", "ws://", "wss://", "grpc://"];
        let lower = word.to_ascii_lowercase();
        self.is_named_in(word) || (on_the_web.iter().any(|it| lower.contains(it)) && authorities.any(private))
    }

    fn conceal_text(&self, text: &mut String) {
        let ends_word =
            |c: char| !c.is_ascii_graphic() || matches!(c, '"' | '\'' | '`' | '<' | '>' | '(' | ')' | ',');
        let mut concealed = String::with_capacity(text.len());
        for piece in text.split_inclusive(ends_word) {
            let word = piece.trim_end_matches(ends_word).trim_end_matches(['.', ';', ':', '!', '?']);
            concealed.push_str(if self.reveals(word) { MARK } else { word });
            concealed.push_str(piece.strip_prefix(word).unwrap_or_default());
        }
        *text = concealed;
    }

    fn conceal_members(&self, members: &mut Map<String, Value>) {
        members.retain(|key, _| !self.is_named_in(key));
        members.values_mut().for_each(|value| self.conceal_value(value));
    }

    fn conceal_value(&self, value: &mut Value) {
        match value {
            Value::String(text) => self.conceal_text(text),
            Value::Array(items) => items.iter_mut().for_each(|item| self.conceal_value(item)),
            Value::Object(members) => self.conceal_members(members),
            Value::Null | Value::Bool(_) | Value::Number(_) => {}
        }
    }
}

fn texts(skill: &mut Skill) -> impl Iterator<Item = &mut String> {
    let Skill { id: _, name, description, tags, examples, input_modes, output_modes } = skill;
    [name, description].into_iter().chain(tags).chain(examples).chain(input_modes).chain(output_modes)
}

fn is_private(host: &Host<&str>) -> bool {
    match *host {
        Host::Domain(name) => {
            let name = name.trim_end_matches('.');
            !name.contains('.') || PRIVATE_ENDINGS.iter().any(|ending| name.ends_with(ending))
        }
        Host::Ipv4(address) => is_private_v4(address),
        Host::Ipv6(address) => {
            address.is_unique_local()
                || address.is_unicast_link_local()
                || address.to_ipv4().is_some_and(is_private_v4)
        }
    }
}

fn is_private_v4(address: Ipv4Addr) -> bool {
    // 0.0.0.0/8 also covers `::` and `::1`; 100.64.0.0/10 is RFC 6598's shared space.
    address.is_private()
        || address.is_loopback()
        || address.is_link_local()
        || matches!(address.octets(), [0, ..] | [100, 64..128, ..])
}
