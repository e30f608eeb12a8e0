//! The policy's callers, indexed by the credentials that lead to them.

use std::sync::Arc;
use std::time::SystemTime;

use foldhash::HashMap;
use gate_content::contract::Glob;
use gate_identity::{Certificate, KeyDigest, Principal, Token};
use http::HeaderName;
use serde_json::Value;
use smallvec::SmallVec;

use crate::patterns::PatternIndex;
use crate::{Exposure, Origins, Owner};

/// Places of callers that a credential may belong to.
pub(crate) type Candidates = SmallVec<[usize; 8]>;

/// Kinds of credential.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Accepts {
    /// A bearer token.
    pub jwt: bool,
    /// An API key.
    pub api_key: bool,
    /// A client certificate.
    pub mtls: bool,
}

/// One entry of `callers`: a named set of principals.
#[derive(Debug)]
pub(crate) struct Group {
    pub(crate) index: usize,
    pub(crate) name: Arc<str>,
    /// `caller:NAME`, which seals are bound to under `owner: caller`.
    pub(crate) owner_label: String,
    pub(crate) key_principal: Principal,
    pub(crate) jwt: Option<TokenMatch>,
    pub(crate) keys: Vec<ApiKey>,
    pub(crate) mtls: Option<CertificateMatch>,
    pub(crate) on_behalf_of: Option<EndUser>,
    /// The place of the agent that these principals are, when it calls out.
    pub(crate) agent: Option<usize>,
    pub(crate) hide: Exposure,
    pub(crate) omit_security_requirements: bool,
    pub(crate) webhooks: Option<Origins>,
    pub(crate) owner: Owner,
}

impl Group {
    pub(crate) fn needs(&self) -> Accepts {
        Accepts { jwt: self.jwt.is_some(), api_key: !self.keys.is_empty(), mtls: self.mtls.is_some() }
    }

    pub(crate) fn has_live_key(&self, now: SystemTime) -> bool {
        self.keys.iter().any(|key| key.expires.is_none_or(|expires| now < expires))
    }

    /// A claim that `token` leaves out, and without which its place in this caller is not known.
    fn omitted_claim(&self, token: &Token) -> Option<&str> {
        let jwt = self.jwt.as_ref().filter(|jwt| jwt.has_subject(token.subject()))?;
        let unmet_claims = jwt.claims.iter().filter(|claim| !claim.admits(token)).map(|claim| &*claim.path);
        let unmet_scopes = jwt.scopes.iter().filter(|scope| !token.has_scope(scope));
        let scope_claim = if token.omits("scp") { "scp" } else { "scope" };
        let mut omitted = None;
        for path in unmet_claims.chain(unmet_scopes.map(|_| scope_claim)) {
            // One condition that plainly fails settles it.
            omitted = Some(token.omits(path).then_some(path)?);
        }
        omitted.or(match &self.on_behalf_of {
            Some(EndUser::Claim(path)) if token.omits(path) => Some(path),
            _ => None,
        })
    }
}

#[derive(Debug)]
pub(crate) struct TokenMatch {
    pub(crate) issuer: usize,
    /// Any of these; empty admits every subject.
    pub(crate) subjects: Vec<Glob>,
    /// All of these.
    pub(crate) claims: Vec<ClaimMatch>,
    /// All of these.
    pub(crate) scopes: Vec<String>,
}

impl TokenMatch {
    pub(crate) fn has_subject(&self, subject: &str) -> bool {
        self.subjects.is_empty() || self.subjects.iter().any(|glob| glob.matches(subject))
    }

    pub(crate) fn admits(&self, token: &Token) -> bool {
        self.has_subject(token.subject())
            && self.claims.iter().all(|claim| claim.admits(token))
            && self.scopes.iter().all(|scope| token.has_scope(scope))
    }
}

/// A claim that must have one of these values.
#[derive(Debug)]
pub(crate) struct ClaimMatch {
    pub(crate) path: String,
    pub(crate) values: Vec<Value>,
    /// Those of the values that have a `*`.
    patterns: Vec<Glob>,
}

impl ClaimMatch {
    pub(crate) fn new(path: &str, values: Vec<Value>) -> Self {
        let patterns = values.iter().filter_map(Value::as_str).filter(|text| text.contains('*'));
        Self { path: path.to_owned(), patterns: patterns.map(Glob::new).collect(), values }
    }

    fn admits(&self, token: &Token) -> bool {
        let is_listed = |text: &str| {
            self.values.iter().any(|value| value == text)
                || self.patterns.iter().any(|glob| glob.matches(text))
        };
        texts(token, &self.path).any(is_listed)
            || self.values.iter().any(|value| !value.is_string() && token.has_claim(&self.path, value))
    }
}

/// A claim's text, or each text in its list. A text of scopes also counts as a list of its words.
fn texts<'t>(token: &'t Token, path: &str) -> impl Iterator<Item = &'t str> + use<'t> {
    let values = match token.claim(path) {
        Some(Value::Array(values)) => values.as_slice(),
        value => value.map(std::slice::from_ref).unwrap_or_default(),
    };
    let (texts, is_scope) = (values.iter().filter_map(Value::as_str), matches!(path, "scope" | "scp"));
    texts.clone().chain(texts.take_while(move |_| is_scope).flat_map(str::split_ascii_whitespace))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct ApiKey {
    pub(crate) digest: KeyDigest,
    pub(crate) expires: Option<SystemTime>,
}

#[derive(Debug)]
pub(crate) struct CertificateMatch {
    pub(crate) uris: Vec<Glob>,
    pub(crate) dns_names: Vec<Glob>,
}

impl CertificateMatch {
    pub(crate) fn lists(&self, name: &str) -> bool {
        self.uris.iter().chain(&self.dns_names).any(|glob| glob.matches(name))
    }

    /// The first of the certificate's names that is listed, with its place among them.
    pub(crate) fn first_name<'c>(&self, certificate: &'c Certificate) -> Option<(usize, &'c str)> {
        let uris = certificate.uris().iter().map(|name| (name, &self.uris));
        let dns_names = certificate.dns_names().iter().map(|name| (name, &self.dns_names));
        let mut names = uris.chain(dns_names).enumerate();
        names.find_map(|(place, (name, globs))| {
            globs.iter().any(|glob| glob.matches(name)).then_some((place, &**name))
        })
    }
}

/// Where a trusted service names the user that it acts for.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum EndUser {
    Header(HeaderName),
    Claim(String),
}

#[derive(Debug, Default)]
pub(crate) struct Directory {
    /// In the order of their names.
    pub(crate) groups: Vec<Arc<Group>>,
    /// The distinct combinations that callers need.
    pub(crate) combinations: Vec<Accepts>,
    by_issuer: HashMap<Arc<str>, TokenIndex>,
    by_key: HashMap<KeyDigest, usize>,
    by_certificate_name: PatternIndex,
}

#[derive(Debug, Default)]
struct TokenIndex {
    issuer: usize,
    by_subject: PatternIndex,
    /// Callers with no subject, under the first claim whose values are all text.
    by_claim: HashMap<String, PatternIndex>,
    others: Vec<usize>,
}

impl Directory {
    pub(crate) fn new(groups: Vec<Arc<Group>>, issuers: impl Iterator<Item = Arc<str>>) -> Self {
        let mut indexes: Vec<_> = issuers
            .enumerate()
            .map(|(issuer, name)| (name, TokenIndex { issuer, ..TokenIndex::default() }))
            .collect();
        let mut directory = Self::default();
        for group in &groups {
            directory.by_key.extend(group.keys.iter().map(|key| (key.digest, group.index)));
            if let Some(jwt) = &group.jwt {
                if let Some((_, index)) = indexes.get_mut(jwt.issuer) {
                    index.insert(jwt, group.index);
                }
            } else if let Some(mtls) = group.mtls.as_ref().filter(|_| group.keys.is_empty()) {
                for glob in mtls.uris.iter().chain(&mtls.dns_names) {
                    directory.by_certificate_name.insert(&glob.to_string(), group.index);
                }
            }
            if let Err(place) = directory.combinations.binary_search(&group.needs()) {
                directory.combinations.insert(place, group.needs());
            }
        }
        Self { groups, by_issuer: indexes.into_iter().collect(), ..directory }
    }

    pub(crate) fn group(&self, name: &str) -> Option<&Arc<Group>> {
        self.groups.get(self.groups.binary_search_by(|group| (*group.name).cmp(name)).ok()?)
    }

    pub(crate) fn key_holder(&self, key: KeyDigest) -> Option<&Arc<Group>> {
        self.groups.get(*self.by_key.get(&key)?)
    }

    /// Whether `group` is one of these, so that its place means what it says.
    pub(crate) fn has(&self, group: &Group) -> bool {
        self.groups.get(group.index).is_some_and(|own| std::ptr::eq(&**own, group))
    }

    /// The place of the token's issuer, and the callers that the token may belong to.
    pub(crate) fn for_token(&self, token: &Token) -> Option<(usize, Candidates)> {
        let index = self.by_issuer.get(token.issuer_name())?;
        let mut found = Candidates::from_slice(&index.others);
        index.by_subject.candidates(token.subject(), &mut found);
        for (path, by_value) in &index.by_claim {
            texts(token, path).for_each(|text| by_value.candidates(text, &mut found));
        }
        Some((index.issuer, found))
    }

    /// A claim that the token leaves out, and that one of its issuer's callers depends on.
    pub(crate) fn omitted_claim(&self, issuer: usize, token: &Token) -> Option<&str> {
        let groups = if token.omits_claims() { self.groups.as_slice() } else { &[] };
        let of_issuer = |group: &&Arc<Group>| group.jwt.as_ref().is_some_and(|jwt| jwt.issuer == issuer);
        groups.iter().filter(of_issuer).find_map(|group| group.omitted_claim(token))
    }

    /// The callers that a certificate alone may belong to.
    pub(crate) fn for_certificate(&self, certificate: &Certificate) -> Candidates {
        let mut found = Candidates::new();
        for name in certificate.uris().iter().chain(certificate.dns_names()) {
            self.by_certificate_name.candidates(name, &mut found);
        }
        found
    }
}

impl TokenIndex {
    fn insert(&mut self, jwt: &TokenMatch, caller: usize) {
        if !jwt.subjects.is_empty() {
            jwt.subjects.iter().for_each(|glob| self.by_subject.insert(&glob.to_string(), caller));
        } else if let Some(ClaimMatch { path, values, .. }) =
            jwt.claims.iter().find(|claim| claim.values.iter().all(Value::is_string))
        {
            let by_value = self.by_claim.entry(path.clone()).or_default();
            for value in values.iter().filter_map(Value::as_str) {
                by_value.insert(value, caller);
            }
        } else {
            self.others.push(caller);
        }
    }
}
