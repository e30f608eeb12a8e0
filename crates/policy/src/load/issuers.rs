//! Reads `issuers`.

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use gate_identity::TokenRules;

use super::clients;
use super::keys::{introspection, issuer, revoked};
use super::names::{Definition, Definitions};
use super::reader::{Reader, Report};
use super::secrets;
use super::yaml::Node;
use crate::{ClientProof, Egress, Introspection, Issuer, KeySource, Revoked};

const CLOCK_SKEW: Duration = Duration::from_secs(30);
const REFRESH: Duration = Duration::from_secs(300);
const MAX_STALE: Duration = Duration::from_secs(86_400);
const INTROSPECTION_CACHE: Duration = Duration::from_secs(30);

pub(super) fn read(reader: &Reader, names: &Definitions, egress: Option<&Arc<Egress>>) -> Vec<Issuer> {
    let mut by_iss = HashMap::default();
    let mut introspecting = None;
    for Definition { body, .. } in &names.list {
        if let Some(node) = body.get(issuer::ISSUER)
            && let Some(first) = by_iss.insert(node.text(), node.at)
        {
            Report::error(node.at, "two entries have the same `issuer`")
                .related(first)
                .help("`audience` takes a list")
                .to(reader);
        }
        if let Some((key, _)) = body.entry(issuer::INTROSPECTION)
            && let Some(first) = introspecting.replace(key.at)
        {
            Report::error(key.at, "only one issuer may have `introspection`")
                .related(first)
                .help("an opaque token does not say whose it is, and must not be shown to another issuer")
                .to(reader);
        }
    }
    names.list.iter().map(|definition| issuer(reader, definition, egress)).collect()
}

fn issuer(
    reader: &Reader,
    Definition { name, body, .. }: &Definition,
    egress: Option<&Arc<Egress>>,
) -> Issuer {
    let keys = match reader.choice(body, &[issuer::JWKS_FILE, issuer::JWKS_URL]) {
        Some((key, node)) if key == issuer::JWKS_FILE => {
            KeySource::File(secrets::key_set(reader, node).map(|(bytes, _)| bytes).unwrap_or_default())
        }
        Some((_, node)) => reader.trusted_url(node).map_or(KeySource::File(Vec::new()), KeySource::Url),
        None => KeySource::Discovery,
    };
    let introspection = body.get(issuer::INTROSPECTION).map(|section| introspection(reader, section));
    let discovers =
        keys == KeySource::Discovery || introspection.as_ref().is_some_and(|asking| asking.url.is_none());
    if let Some(node) = body.get(issuer::ISSUER).filter(|_| discovers) {
        reader.trusted_url(node);
    }
    let fetches = discovers || matches!(keys, KeySource::Url(_));
    if let Some((key, _)) = body.entry(issuer::BEARER).filter(|_| !fetches) {
        reader.error(key, "`bearer` has no effect, since nothing is fetched");
    }
    let duration = |key, default| body.get(key).and_then(|node| reader.duration(node)).unwrap_or(default);
    let (refresh, max_stale) = (duration(issuer::REFRESH, REFRESH), duration(issuer::MAX_STALE, MAX_STALE));
    if max_stale < refresh {
        reader.error(
            body.get(issuer::MAX_STALE).unwrap_or(body),
            "`max_stale` is shorter than `refresh`, so the keys would lapse between fetches",
        );
    }
    let revoked =
        |key| body.get(issuer::REVOKED).into_iter().flat_map(|section| section.strings(key)).collect();
    Issuer {
        rules: TokenRules {
            name: (*name).into(),
            issuer: body.string(issuer::ISSUER).unwrap_or_default(),
            audiences: body.strings(issuer::AUDIENCE),
            audience_claim: body.string(issuer::AUDIENCE_CLAIM).unwrap_or_else(|| "aud".to_owned()),
            subject_claim: body.string(issuer::SUBJECT_CLAIM).unwrap_or_else(|| "sub".to_owned()),
            clock_skew: body
                .get(issuer::CLOCK_SKEW)
                .and_then(|node| reader.delay(node))
                .unwrap_or(CLOCK_SKEW),
            require_binding: reader.flag(body, issuer::REQUIRE_BINDING),
        },
        keys,
        ca: secrets::authority(reader, body),
        bearer: body.get(issuer::BEARER).map(|node| clients::fresh_secret(reader, node)),
        egress: egress.cloned(),
        refresh,
        max_stale,
        introspection,
        revoked: Revoked { subjects: revoked(revoked::SUBJECTS), token_ids: revoked(revoked::TOKEN_IDS) },
    }
}

fn introspection(reader: &Reader, section: &Node) -> Introspection {
    Introspection {
        url: section.get(introspection::URL).and_then(|node| reader.trusted_url(node)),
        client_id: section.string(introspection::CLIENT_ID).unwrap_or_default(),
        proof: clients::proof(reader, section, ClientProof::Basic),
        cache: section
            .get(introspection::CACHE)
            .and_then(|node| reader.delay(node))
            .unwrap_or(INTROSPECTION_CACHE),
    }
}
