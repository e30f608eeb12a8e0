//! Reads an agent's `credential` and `card_credential`.

use std::sync::Arc;

use super::keys::{card_credential, credential, exchange, header, oauth};
use super::reader::Reader;
use super::secrets;
use super::yaml::Node;
use super::{clients, headers};
use crate::shape::PolicyKey;
use crate::{ClientCertificate, ClientProof, Credential, Egress, ExchangeGrant, OAuthClient};

const IN_HEADERS: [PolicyKey; 4] =
    [credential::BEARER, credential::HEADER, credential::OAUTH, credential::EXCHANGE];

pub(super) fn read(
    reader: &Reader,
    section: Option<&Node>,
    egress: Option<&Arc<Egress>>,
) -> (Credential, Option<ClientCertificate>) {
    let Some(section) = section else { return (Credential::None, None) };
    if section.text().is_some() {
        return (Credential::Caller, None);
    }
    let certificate = section.get(credential::MTLS).map(|files| secrets::certified_key(reader, files));
    let chosen = if certificate.is_some() {
        reader.choice(section, &IN_HEADERS)
    } else {
        reader.one_of(section, &IN_HEADERS)
    };
    let credential = chosen.and_then(|(kind, node)| in_headers(reader, kind, node, egress));
    (credential.unwrap_or(Credential::None), certificate.map(|(cert, key)| ClientCertificate { cert, key }))
}

pub(super) fn for_card(reader: &Reader, section: &Node, egress: Option<&Arc<Egress>>) -> Credential {
    let chosen = reader.one_of(section, card_credential::ALL);
    chosen.and_then(|(kind, node)| in_headers(reader, kind, node, egress)).unwrap_or(Credential::None)
}

fn in_headers(
    reader: &Reader,
    kind: PolicyKey,
    node: &Node,
    egress: Option<&Arc<Egress>>,
) -> Option<Credential> {
    Some(match kind {
        _ if kind == credential::BEARER => Credential::Bearer(secrets::header_secret(reader, Some(node))),
        _ if kind == credential::HEADER => Credential::Header {
            value: secrets::header_secret(reader, node.get(header::VALUE)),
            name: headers::for_credential(reader, node.get(header::NAME)?)?,
        },
        _ if kind == credential::OAUTH => Credential::OAuth(oauth_client(reader, node, egress)?),
        _ => {
            let grant = exchange_grant(reader, node);
            Credential::Exchange(oauth_client(reader, node, egress)?, grant)
        }
    })
}

fn exchange_grant(reader: &Reader, section: &Node) -> ExchangeGrant {
    let Some(node) = section.get(exchange::GRANT).filter(|_| is_on_behalf_of(section)) else {
        return ExchangeGrant::TokenExchange;
    };
    if section.list(oauth::SCOPES).is_empty() && section.get(oauth::RESOURCE).is_none() {
        reader.error(node, "`on_behalf_of` needs `scopes`, such as `api://AGENT/.default`");
    }
    if section.says(oauth::CLIENT_AUTH, "basic") {
        reader.error(node, "`on_behalf_of` sends the secret in the form, so leave `client_auth` out");
    }
    ExchangeGrant::OnBehalfOf
}

fn is_on_behalf_of(section: &Node) -> bool {
    section.says(exchange::GRANT, "on_behalf_of")
}

fn oauth_client(reader: &Reader, section: &Node, egress: Option<&Arc<Egress>>) -> Option<OAuthClient> {
    let in_form = section.says(oauth::CLIENT_AUTH, "post") || is_on_behalf_of(section);
    Some(OAuthClient {
        proof: clients::proof(reader, section, if in_form { ClientProof::Post } else { ClientProof::Basic }),
        scopes: section.strings(oauth::SCOPES),
        audience: section.string(oauth::AUDIENCE),
        resource: section.string(oauth::RESOURCE),
        ca: secrets::authority(reader, section),
        egress: egress.cloned(),
        token_url: reader.trusted_url(section.get(oauth::TOKEN_URL)?)?,
        client_id: section.string(oauth::CLIENT_ID)?,
    })
}
