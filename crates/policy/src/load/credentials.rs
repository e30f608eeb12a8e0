//! Reads an agent's `credential`.

use super::headers;
use super::keys::{credential, header, oauth};
use super::reader::Reader;
use super::yaml::Node;
use crate::shape::PolicyKey;
use crate::{ClientCertificate, Credential, OAuthClient};

const IN_HEADERS: [PolicyKey; 4] =
    [credential::BEARER, credential::HEADER, credential::OAUTH, credential::EXCHANGE];

pub(super) fn read(reader: &Reader, section: Option<&Node>) -> (Credential, Option<ClientCertificate>) {
    let Some(section) = section else { return (Credential::None, None) };
    if section.text().is_some() {
        return (Credential::Caller, None);
    }
    let certificate = section.get(credential::MTLS).map(|files| reader.certified_key(files));
    let chosen = if certificate.is_some() {
        reader.choice(section, &IN_HEADERS)
    } else {
        reader.one_of(section, &IN_HEADERS)
    };
    let credential = chosen.and_then(|(kind, node)| match kind {
        _ if kind == credential::BEARER => Some(Credential::Bearer(reader.header_secret(Some(node)))),
        _ if kind == credential::HEADER => Some(Credential::Header {
            value: reader.header_secret(node.get(header::VALUE)),
            name: headers::for_credential(reader, node.get(header::NAME)?)?,
        }),
        _ if kind == credential::OAUTH => oauth_client(reader, node).map(Credential::OAuth),
        _ => oauth_client(reader, node).map(Credential::Exchange),
    });
    (credential.unwrap_or(Credential::None), certificate.map(|(cert, key)| ClientCertificate { cert, key }))
}

fn oauth_client(reader: &Reader, section: &Node) -> Option<OAuthClient> {
    Some(OAuthClient {
        client_secret: reader.secret(section.get(oauth::CLIENT_SECRET)),
        secret_in_body: section.says(oauth::CLIENT_AUTH, "post"),
        scopes: section.strings(oauth::SCOPES),
        audience: section.string(oauth::AUDIENCE),
        resource: section.string(oauth::RESOURCE),
        ca: reader.authority(section),
        token_url: reader.trusted_url(section.get(oauth::TOKEN_URL)?)?,
        client_id: section.string(oauth::CLIENT_ID)?,
    })
}
