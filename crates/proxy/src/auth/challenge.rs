//! The gateway as an OAuth protected resource: its URLs, its challenges and its metadata (RFC 9728).

use foldhash::HashMap;
use gate_identity::PROOF_ALGORITHMS;
use gate_policy::{Accepts, Listen, Policy, Tls};
use gate_protocol::{Reason, Refusal};
use http::HeaderValue;
use http::header::{AUTHORIZATION, HOST};
use http::request::Parts;
use http::uri::Authority;
use serde_json::json;
use url::Url;

const METADATA_PATH: &str = "/.well-known/oauth-protected-resource";
/// Balancers refuse answers with large headers, so a longer path is not quoted back.
const MAX_PATH_LENGTH: usize = 512;

pub(super) struct Resource {
    listen: Listen,
    /// What stands for `public_url` on the host names that agents are mounted at.
    hosts: HashMap<String, String>,
    issuers: Vec<String>,
    accepts: Accepts,
}

impl Resource {
    pub(super) fn new(policy: &Policy) -> Self {
        let hosts = policy.agents.iter().filter_map(|agent| {
            Some((agent.host.clone()?, agent.public_url.strip_suffix(&agent.path)?.to_owned()))
        });
        let issuers = policy.issuers.iter().map(|issuer| &issuer.rules.issuer);
        Self {
            listen: policy.listen.clone(),
            hosts: hosts.collect(),
            issuers: issuers.filter(|issuer| Url::parse(issuer).is_ok()).cloned().collect(),
            accepts: policy.accepts(),
        }
    }

    /// The URL that the caller used. Its origin comes from the policy, never from the request.
    pub(super) fn url_of(&self, head: &Parts) -> Option<Url> {
        Url::parse(&format!("{}{}", self.base(head), self.path(head))).ok()
    }

    pub(super) fn challenge(&self, head: &Parts, refusal: &Refusal) -> HeaderValue {
        // A client accepts metadata only if it names the very URL that was called (§3.3).
        let path = Some(self.path(head)).filter(|path| *path != "/" && path.len() <= MAX_PATH_LENGTH);
        let metadata = Url::parse(&format!("{}{METADATA_PATH}{}", self.base(head), path.unwrap_or_default()));
        let metadata = metadata.map(String::from).unwrap_or_default();

        // The error goes with the scheme that was tried (RFC 9449 §7.2), and none if none was.
        let scheme = head.headers.get(AUTHORIZATION).and_then(|value| value.as_bytes().first_chunk::<5>());
        let (bearer_error, dpop_error) = match scheme {
            None => ("", ""),
            Some(scheme) if !scheme.eq_ignore_ascii_case(b"DPoP ") => (r#", error="invalid_token""#, ""),
            Some(_) if refusal.reason == Reason::InvalidProof => ("", r#", error="invalid_dpop_proof""#),
            Some(_) => ("", r#", error="invalid_token""#),
        };
        let mut challenge = format!(r#"Bearer resource_metadata="{metadata}"{bearer_error}"#);
        if self.accepts.jwt {
            challenge += &format!(r#", DPoP algs="{}"{dpop_error}"#, PROOF_ALGORITHMS.join(" "));
        }
        if self.accepts.api_key {
            challenge += r#", ApiKey header="X-API-Key""#;
        }
        HeaderValue::try_from(challenge).unwrap_or(HeaderValue::from_static("Bearer"))
    }

    /// Every path has metadata, so it shows nothing of which agents exist.
    pub(super) fn metadata(&self, head: &Parts) -> Option<String> {
        let rest = self
            .path(head)
            .strip_prefix(METADATA_PATH)
            .filter(|rest| rest.is_empty() || rest.starts_with('/'))?;
        // A client that derives this URL itself puts the path of `public_url` after the well-known name.
        let rest = if rest == self.listen.base_path { "" } else { self.listen.local_path(rest) };
        let mut metadata = json!({ "resource": format!("{}{rest}", self.base(head)) });
        let fields = metadata.as_object_mut()?;
        let mut set = |name: &str, value| fields.insert(name.to_owned(), value);
        set("bearer_methods_supported", if self.accepts.jwt { json!(["header"]) } else { json!([]) });
        if !self.issuers.is_empty() {
            set("authorization_servers", json!(self.issuers));
        }
        if self.accepts.jwt {
            let asks_for_certificates =
                matches!(&self.listen.tls, Tls::Own(tls) if !tls.client_ca.is_empty());
            set("dpop_signing_alg_values_supported", json!(PROOF_ALGORITHMS));
            set("tls_client_certificate_bound_access_tokens", json!(asks_for_certificates));
        }
        Some(metadata.to_string())
    }

    fn base(&self, head: &Parts) -> &str {
        let from_header = || Authority::try_from(head.headers.get(HOST)?.as_bytes()).ok();
        let authority = head.uri.authority().cloned().or_else(from_header);
        let hosted = authority.and_then(|authority| self.hosts.get(&authority.host().to_ascii_lowercase()));
        hosted.unwrap_or(&self.listen.public_url)
    }

    /// The path below `public_url`. A target such as `*` counts as the root.
    fn path<'a>(&self, head: &'a Parts) -> &'a str {
        Some(self.listen.local_path(head.uri.path())).filter(|path| path.starts_with('/')).unwrap_or("/")
    }
}
