//! Secrets, certificates and keys. A check reads none of them but public key sets.

use gate_identity::{KeySet, Secret};
use gate_sanitize::names::hides_characters;
use http::HeaderValue;
use rustls_pki_types::pem::PemObject;
use rustls_pki_types::{CertificateDer, PrivateKeyDer};

use super::Mode;
use super::keys::{self, secret};
use super::reader::{Reader, Report};
use super::yaml::Node;
use crate::shape::PolicyKey;

/// The secret that `node` points to. It is empty after a fault, and in a check.
pub(super) fn secret(reader: &Reader, node: Option<&Node>) -> Secret {
    Secret::new(node.and_then(|node| secret_bytes(reader, node)).unwrap_or_default())
}

/// A secret that travels in a header.
pub(super) fn header_secret(reader: &Reader, node: Option<&Node>) -> Secret {
    let secret = secret(reader, node);
    if let Some(node) = node
        && (HeaderValue::from_bytes(secret.expose()).is_err()
            || secret.expose().trim_ascii() != secret.expose())
    {
        reader.error(node, "the secret goes in a header, so it must be one line with no space at either end");
    }
    secret
}

/// A secret that a person types into a browser, which sends it in a header.
pub(super) fn typed_secret(reader: &Reader, node: &Node) -> Secret {
    let secret = secret(reader, Some(node));
    let can_be_typed =
        |text: &str| text.trim() == text && !text.contains(char::is_control) && !hides_characters(text);
    if !str::from_utf8(secret.expose()).is_ok_and(can_be_typed) {
        reader.error(
            node,
            "the secret is typed, so it must be one line of visible UTF-8 with no space at either end",
        );
    }
    secret
}

fn secret_bytes(reader: &Reader, node: &Node) -> Option<Vec<u8>> {
    let (kind, source) = reader.one_of(node, &[secret::FILE, secret::ENV])?;
    let name = source.text()?;
    let shown = if is_plainly_a_name(kind, name) {
        format!("`{name}`")
    } else {
        reader.conceal(source);
        format!("what `{kind}` names")
    };
    if reader.mode != Mode::Serve {
        return None;
    }
    let bytes = if kind == secret::FILE {
        let bytes = reader.ok(source, &format!("cannot read {shown}"), reader.read(&reader.path(source)?))?;
        let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes);
        bytes.strip_suffix(b"\r\n").or(bytes.strip_suffix(b"\n")).unwrap_or(bytes).to_vec()
    } else {
        let value = std::env::var_os(name).ok_or("the environment variable is not set");
        reader.ok(source, &format!("cannot read {shown}"), value)?.into_encoded_bytes()
    };
    if bytes.is_empty() {
        reader.error(source, format!("the secret in {shown} is empty"));
    }
    Some(bytes)
}

/// The text of a PEM file that has at least one `T`. It is empty after a fault, and in a check.
pub(super) fn pem<T: PemObject>(reader: &Reader, node: &Node, holds: &str) -> Vec<u8> {
    let (Some(path), Mode::Serve) = (reader.path(node), reader.mode) else { return Vec::new() };
    let Some(text) = reader.ok(node, &format!("cannot read `{}`", path.display()), reader.read_text(&path))
    else {
        return Vec::new();
    };
    if T::pem_slice_iter(text.as_bytes()).collect::<Result<Vec<_>, _>>().unwrap_or_default().is_empty() {
        reader.error(node, format!("`{}` does not hold {holds} in PEM", path.display()));
    }
    text.into_bytes()
}

pub(super) fn certificates(reader: &Reader, node: &Node) -> Vec<u8> {
    pem::<CertificateDer>(reader, node, "a certificate")
}

pub(super) fn private_key(reader: &Reader, node: &Node) -> Secret {
    Secret::new(pem::<PrivateKeyDer>(reader, node, "an unencrypted private key"))
}

/// The `cert` and `key` of `section`.
pub(super) fn certified_key(reader: &Reader, section: &Node) -> (Vec<u8>, Secret) {
    let key = section.get(keys::KEY).map_or_else(|| secret(reader, None), |node| private_key(reader, node));
    (section.get(keys::CERT).map(|node| certificates(reader, node)).unwrap_or_default(), key)
}

/// The `ca` of `section`.
pub(super) fn authority(reader: &Reader, section: &Node) -> Option<Vec<u8>> {
    section.get(keys::CA).map(|node| certificates(reader, node))
}

/// A JWKS file. A check goes on without it, since it may be mounted only where the gateway runs.
pub(super) fn key_set(reader: &Reader, node: &Node) -> Option<(Vec<u8>, KeySet)> {
    let path = reader.path(node)?;
    if reader.mode == Mode::Check && !path.exists() {
        Report::warning(node.at, format!("`{}` does not exist here, so it was not checked", path.display()))
            .to(reader);
        return None;
    }
    let text = reader.ok(node, &format!("cannot read `{}`", path.display()), reader.read_text(&path))?;
    let keys =
        reader.ok(node, &format!("cannot use `{}`", path.display()), KeySet::parse(text.as_bytes()))?;
    for place in KeySet::unusable(text.as_bytes()) {
        Report::warning(
            node.at,
            format!("key {place} of `{}` cannot verify signatures, so it is skipped", path.display()),
        )
        .help("check its `use`, `kty`, `crv` and `alg`, its size, and that it has no private part")
        .to(reader);
    }
    Some((text.into_bytes(), keys))
}

/// People paste the secret where its variable or file belongs, so only what looks like
/// `AGENT_TOKEN` or `secrets/agent.txt` is repeated in messages.
pub(super) fn is_plainly_a_name(kind: PolicyKey, name: &str) -> bool {
    const MAX_WORD_LENGTH: usize = 15;
    let is_word = |word: &str, is_letter: fn(&u8) -> bool| {
        let letters = word.trim_end_matches(|c: char| c.is_ascii_digit());
        word.len() <= MAX_WORD_LENGTH && letters.as_bytes().iter().all(is_letter)
    };
    if kind == secret::ENV {
        name.split('_').all(|word| is_word(word, u8::is_ascii_uppercase))
    } else {
        (name.contains(['/', '.']) || name.bytes().all(|byte| byte.is_ascii_lowercase()))
            && name.split(['/', '.', '-', '_']).all(|word| is_word(word, u8::is_ascii_lowercase))
    }
}
