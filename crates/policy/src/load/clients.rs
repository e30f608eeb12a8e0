//! Reads how the gateway proves itself to an issuer or a token endpoint.

use std::time::UNIX_EPOCH;

use gate_identity::{ClientKey, Secret};

use super::Mode;
use super::keys::{self, client_assertion, oauth, secret};
use super::reader::Reader;
use super::secrets;
use super::secrets::is_plainly_a_name;
use super::yaml::Node;
use crate::{ClientProof, FreshSecret};

/// The `client_secret` or `client_assertion` of `section`. `send` says where a secret goes.
pub(super) fn proof(reader: &Reader, section: &Node, send: fn(Secret) -> ClientProof) -> ClientProof {
    match reader.one_of(section, &[keys::CLIENT_SECRET, keys::CLIENT_ASSERTION]) {
        Some((key, node)) if key == keys::CLIENT_ASSERTION => {
            if let Some((key, _)) = section.entry(oauth::CLIENT_AUTH) {
                reader.error(key, "this key goes with `client_secret`");
            }
            assertion(reader, node)
        }
        chosen => send(secrets::secret(reader, chosen.map(|(_, node)| node))),
    }
}

fn assertion(reader: &Reader, section: &Node) -> ClientProof {
    use client_assertion::{AUDIENCE, CERT, FILE, KEY, KEY_ID};
    let Some((_, node)) = reader.one_of(section, &[KEY, FILE]).filter(|(key, _)| *key == KEY) else {
        for (key, _) in [CERT, KEY_ID, AUDIENCE].into_iter().filter_map(|key| section.entry(key)) {
            reader.error(key, "this key goes with `key`");
        }
        return ClientProof::Federated(fresh_file(reader, section.get(FILE).unwrap_or(section)));
    };
    let key = ClientKey {
        key: secrets::private_key(reader, node),
        cert: section.get(CERT).map(|node| secrets::certificates(reader, node)),
        key_id: section.string(KEY_ID),
    };
    if reader.mode == Mode::Serve && !reader.has_errors() {
        reader.ok(node, "cannot use this key", key.assertion("", "", UNIX_EPOCH));
    }
    ClientProof::Signed { key, audience: section.string(AUDIENCE) }
}

pub(super) fn fresh_secret(reader: &Reader, node: &Node) -> FreshSecret {
    match reader.choice(node, secret::ALL) {
        Some((kind, file)) if kind == secret::FILE => fresh_file(reader, file),
        _ => FreshSecret::Fixed(secrets::header_secret(reader, Some(node))),
    }
}

/// The file is tried now, so that a wrong path stops the load. It is not watched, since it needs no reload.
fn fresh_file(reader: &Reader, node: &Node) -> FreshSecret {
    let secret = FreshSecret::File(reader.path(node).unwrap_or_default());
    if node.text().is_some_and(|name| !is_plainly_a_name(secret::FILE, name)) {
        reader.conceal(node);
    }
    if reader.mode == Mode::Serve && node.text().is_some() {
        reader.ok(node, "cannot read the token's file", secret.read());
    }
    secret
}
