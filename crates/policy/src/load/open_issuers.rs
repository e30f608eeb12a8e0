//! Refuses a caller that would admit strangers, because anyone can get a token from its issuer.

use std::sync::Arc;

use super::keys::caller;
use super::names::Definitions;
use super::reader::{Reader, Report};
use crate::Issuer;
use crate::directory::{ClaimMatch, Group, TokenMatch};

/// The Entra ID tenant that holds every personal Microsoft account.
const PERSONAL_ACCOUNTS: &str = "9188040d-6c67-4c5b-b112-36a304b66dad";

/// Issuers that serve the public, without scheme or final slash. A longer path is a customer's own.
#[rustfmt::skip]
const OPEN: &[&str] = &[
    "token.actions.githubusercontent.com", "github.com/login/oauth", "gitlab.com", "codeberg.org",
    "agent.buildkite.com", "app.terraform.io", "api.pulumi.com/oidc", "oidc.vercel.com", "oauth2.sigstore.dev/auth",
    "accounts.google.com", "appleid.apple.com", "account.apple.com", "login.live.com", "facebook.com",
    "linkedin.com/oauth", "slack.com", "discord.com", "id.twitch.tv/oauth2", "api.login.yahoo.com",
    "access.line.me", "login.salesforce.com", "huggingface.co",
];
const ENTRA_HOSTS: &[&str] = &["login.microsoftonline.com", "login.windows.net", "sts.windows.net"];
const SHARED_TENANTS: &[&str] = &["common", "organizations", "consumers", "{tenantid}", PERSONAL_ACCOUNTS];

/// Claims that name an account or an organization. A stranger can choose the others, such as `ref`,
/// or has them too, such as `email_verified`.
#[rustfmt::skip]
const OWNER_CLAIMS: &[&str] = &[
    "sub", "email", "hd", "oid", "tid", "upn", "owner", "owner_id", "org", "https://slack.com/team_id",
    "repository", "repository_id", "repository_owner", "repository_owner_id", "enterprise", "enterprise_id",
    "actor", "actor_id", "workflow_ref", "job_workflow_ref",
    "namespace_id", "namespace_path", "project_id", "project_path", "user_id", "user_login", "user_email",
    "groups", "groups_direct", "organization_id", "organization_slug", "pipeline_id",
    "terraform_organization_id", "terraform_organization_name", "terraform_workspace_id", "terraform_full_workspace",
];
/// Words that begin everybody's subject, as `repo` does in `repo:OWNER/NAME`.
const LABELS: &[&str] = &["repo", "organization", "pulumi", "deploy", "environments"];
/// Domains in which anyone can get an address.
#[rustfmt::skip]
const PUBLIC_DOMAINS: &[&str] = &[
    "gmail.com", "googlemail.com", "outlook.com", "hotmail.com", "live.com", "icloud.com", "yahoo.com",
    "privaterelay.appleid.com", "onmicrosoft.com", "gserviceaccount.com", "iam.gserviceaccount.com",
    "developer.gserviceaccount.com", "appspot.gserviceaccount.com", "co.uk", "com.au", "co.jp",
];

pub(super) fn check(reader: &Reader, callers: &Definitions, groups: &[Arc<Group>], issuers: &[Issuer]) {
    for (definition, group) in callers.list.iter().zip(groups) {
        // A second credential keeps strangers out.
        let Some(jwt) = group.jwt.as_ref().filter(|_| group.keys.is_empty() && group.mtls.is_none()) else {
            continue;
        };
        let Some(Issuer { rules, .. }) = issuers.get(jwt.issuer) else { continue };
        if is_open(&rules.issuer) && !is_deliberate(jwt) {
            let at = definition.body.entry(caller::JWT).map_or(definition.key.at, |(key, _)| key.at);
            Report::error(at, format!("anyone can get a token from {}, and caller `{}` would admit strangers", rules.issuer, group.name))
                .help("name your own accounts, as in `subject: \"repo:OWNER/*\"` or `claims: { hd: example.com }`; or write `subject: \"*\"` to admit anyone")
                .to(reader);
        }
    }
}

fn is_open(issuer: &str) -> bool {
    let issuer = issuer.trim().to_ascii_lowercase();
    let place = issuer.split_once("://").map_or(&*issuer, |(_, rest)| rest).trim_start_matches("www.");
    let mut segments = place.split('/');
    let is_shared_tenant = segments.next().is_some_and(|host| ENTRA_HOSTS.contains(&host))
        && segments.next().is_some_and(|tenant| SHARED_TENANTS.contains(&tenant));
    is_shared_tenant || OPEN.contains(&place.trim_end_matches('/'))
}

/// Whether the caller either keeps strangers out, or says that it means to admit anyone.
fn is_deliberate(jwt: &TokenMatch) -> bool {
    let subjects: Vec<_> = jwt.subjects.iter().map(ToString::to_string).collect();
    let narrows = |ClaimMatch { path, values, .. }: &ClaimMatch| {
        OWNER_CLAIMS.contains(&&**path)
            && values.iter().filter_map(|value| value.as_str()).all(names_an_owner)
    };
    subjects.iter().any(|subject| subject == "*")
        || (!subjects.is_empty() && subjects.iter().all(|subject| names_an_owner(subject)))
        || jwt.claims.iter().any(narrows)
}

/// Whether a pattern holds a whole name before its first `*`, or a private domain after its last.
/// `repo:example*` has neither, since anyone may register `example-too`.
fn names_an_owner(pattern: &str) -> bool {
    let (Some((head, _)), Some((_, tail))) = (pattern.split_once('*'), pattern.rsplit_once('*')) else {
        return pattern != PERSONAL_ACCOUNTS;
    };
    let whole_words = head.rsplit_once([':', '/']).into_iter().flat_map(|(words, _)| words.split([':', '/']));
    let mut names = whole_words.filter(|word| !LABELS.contains(word) && !OWNER_CLAIMS.contains(word));
    let domain = tail.rsplit_once('@').map(|(_, domain)| domain).or(tail.strip_prefix('.'));
    let is_private = |domain: &str| {
        domain.contains('.')
            && !domain.contains([':', '/'])
            && !PUBLIC_DOMAINS.contains(&&*domain.to_ascii_lowercase())
    };
    names.any(|name| !name.is_empty()) || domain.is_some_and(is_private)
}
