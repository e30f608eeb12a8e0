//! Issuers at which anyone can get a token.

use super::*;

const GITHUB: &str = "https://token.actions.githubusercontent.com";
const GOOGLE: &str = "https://accounts.google.com";

fn try_caller(issuer: &str, conditions: &str) -> Result<Policy, Diagnostics> {
    let issuer = format!("'{issuer}', jwks_url: 'https://keys.example'");
    let text =
        format!("{}callers: {{ a: {{ jwt: {{ issuer: corp, {conditions} }} }}", HEAD.replace(ISS, &issuer));
    load_text(&text, Path::new(""), Mode::Check)
}

#[test]
fn all_tokens_of_a_public_issuer_are_admitted_only_on_purpose() {
    for open in [
        GITHUB,
        "accounts.google.com",
        "https://GitLab.com/",
        "https://appleid.apple.com",
        "https://www.facebook.com",
        "https://login.microsoftonline.com/common/v2.0",
        "https://sts.windows.net/9188040d-6c67-4c5b-b112-36a304b66dad/",
    ] {
        assert_refused(try_caller(open, "}"), "would admit strangers");
        try_caller(open, "subject: '*' }").unwrap();
        try_caller(open, "}, mtls: { dns: a.example }").unwrap();
    }
    for private in
        [ISS, &format!("{GITHUB}/example"), "https://gitlab.com.example", "https://sts.windows.net/0b1c/"]
    {
        try_caller(private, "}").unwrap();
    }
}

#[test]
fn a_condition_that_a_stranger_can_meet_narrows_nothing() {
    for (issuer, conditions, narrows) in [
        (GITHUB, "subject: 'repo:example/*'", true),
        (GITHUB, "subject: 'repo:example/app:ref:refs/heads/main'", true),
        (GITHUB, "subject: 'repo:*', claims: { repository_owner_id: 42, ref: main }", true),
        (GITHUB, "subject: 'repo:*'", false),
        (GITHUB, "subject: 'repo:example*'", false),
        (GITHUB, "subject: ['repo:example/*', '*:ref:refs/heads/main']", false),
        (GITHUB, "claims: { ref: refs/heads/main }", false),
        (GITHUB, "claims: { repository_owner: [example, '*'] }", false),
        (GITHUB, "claims: { workflow_ref: '*@refs/tags/v1.0' }", false),
        (GITHUB, "scopes: openid", false),
        ("https://gitlab.com", "subject: 'project_path:example/*'", true),
        ("https://gitlab.com", "subject: 'project_path:*'", false),
        (GOOGLE, "claims: { hd: example.com }", true),
        (GOOGLE, "claims: { email: '*@example.iam.gserviceaccount.com' }", true),
        (GOOGLE, "claims: { email: '*.iam.gserviceaccount.com' }", false),
        (GOOGLE, "claims: { email: '*@gmail.com' }", false),
        (GOOGLE, "claims: { email: '*example.com' }", false),
        (GOOGLE, "claims: { email_verified: true }", false),
    ] {
        assert_eq!(try_caller(issuer, &format!("{conditions} }}")).is_ok(), narrows, "{conditions}");
    }
}
