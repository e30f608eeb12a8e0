//! From credentials to principals and callers.

use gate_protocol::Reason;

use super::*;

fn proven(subject: Option<&str>, key: Option<&str>, names: &[&str]) -> Proven {
    let token = subject.map(|subject| testing::token("corp", ISS, json!({ "sub": subject })));
    Proven::new(token, key.map(digest), (!names.is_empty()).then(|| testing::certificate(names)))
}

fn names(policy: &Policy, proven: &Proven) -> Result<String, Reason> {
    let caller =
        gate_policy::identify(policy, proven, &HeaderMap::new(), now()).map_err(|refusal| refusal.reason)?;
    Ok(caller.names().cloned().collect::<Vec<_>>().join(" "))
}

#[test]
fn a_token_is_in_every_caller_whose_conditions_it_meets() {
    let policy = policy(
        "callers:
          exact: { jwt: { issuer: corp, subject: [ann, bob] } }
          prefix: { jwt: { issuer: corp, subject: 'svc:*' } }
          suffix: { jwt: { issuer: corp, subject: 's*@example.com' } }
          nested: { jwt: { issuer: corp, claims: { realm.roles: [x, y], tier: 2 }, scopes: [read, write] } }",
    );
    let of = |claims| names(&policy, &with_token(claims));
    assert_eq!(of(json!({ "sub": "bob" })).unwrap(), "exact");
    assert_eq!(of(json!({ "sub": "svc:1@example.com" })).unwrap(), "prefix suffix");
    let full = json!({ "realm": { "roles": ["y"] }, "tier": 2, "scope": "write read" });
    assert_eq!(of(full.clone()).unwrap(), "nested");
    assert_eq!(of(testing::with(full.clone(), json!({ "tier": "2" }))).unwrap(), "nested");
    for lacking in [json!({ "scope": "read" }), json!({ "tier": 3 }), json!({ "realm": { "roles": ["z"] } })]
    {
        assert_eq!(of(testing::with(full.clone(), lacking)), Err(Reason::Forbidden));
    }
    for subject in ["Bob", "bobby", "x@example.com", "*"] {
        assert_eq!(of(json!({ "sub": subject })), Err(Reason::Forbidden), "{subject}");
    }
}

#[test]
fn keys_overlap_and_expire_under_one_principal() {
    let (old, new) = (digest("old"), digest("new"));
    let policy = policy(&format!(
        "callers: {{ batch: {{ api_key: [{{ sha256: {old}, expires: 2030-01-01 }}, {{ sha256: {new} }}] }} }}"
    ));
    let [old, new] = ["old", "new"].map(|key| proven(None, Some(key), &[]));
    assert_eq!(identify(&policy, &old).principal(), identify(&policy, &new).principal());
    let expires = identify(&policy, &old).expires().unwrap();
    assert_eq!(expires, UNIX_EPOCH + Duration::from_secs(1_893_456_000));
    assert_eq!(
        gate_policy::identify(&policy, &old, &HeaderMap::new(), expires).unwrap_err().reason,
        Reason::Unauthenticated
    );
    assert!(gate_policy::identify(&policy, &new, &HeaderMap::new(), expires).is_ok());
    assert_eq!(names(&policy, &proven(None, Some("other"), &[])), Err(Reason::Unauthenticated));
    assert_eq!(names(&policy, &Proven::default()), Err(Reason::Unauthenticated));
}

#[test]
fn two_kinds_of_credential_are_both_needed_and_none_falls_back() {
    let policy = policy(&format!(
        "callers:
          both: {{ jwt: {{ issuer: corp, subject: ann }}, mtls: {{ dns: ann.example }} }}
          keyed: {{ jwt: {{ issuer: corp, subject: bob }}, api_key: {{ sha256: {} }} }}
          mesh: {{ mtls: {{ uri: 'spiffe://mesh/*' }} }}",
        digest("k"),
    ));
    let both = identify(&policy, &proven(Some("ann"), None, &["ann.example"]));
    assert_eq!(both.principal(), both.token().unwrap().principal());
    assert_eq!(names(&policy, &proven(Some("bob"), Some("k"), &[])).unwrap(), "keyed");
    assert_eq!(names(&policy, &proven(None, None, &["spiffe://mesh/a"])).unwrap(), "mesh");
    for half in [
        proven(Some("ann"), None, &[]),
        proven(Some("ann"), None, &["other.example"]),
        proven(None, None, &["ann.example"]),
        proven(Some("bob"), None, &[]),
        proven(None, Some("k"), &[]),
        proven(Some("stranger"), None, &["spiffe://mesh/a"]),
    ] {
        assert_eq!(names(&policy, &half), Err(Reason::Forbidden));
        assert!(gate_policy::stranger_bucket(&policy, &half).is_some());
    }
    assert_eq!(
        names(&policy, &proven(None, Some("bad"), &["spiffe://mesh/a"])),
        Err(Reason::Unauthenticated)
    );
}

#[test]
fn a_certificate_is_known_by_the_name_that_is_listed() {
    let policy = policy("callers: { a: { mtls: { dns: '*.Apps.example' } } }");
    let principal =
        |name| identify(&policy, &proven(None, None, &["shared.example", name])).principal().to_string();
    assert_eq!(principal("one.apps.example"), "mtls:one.apps.example");
    assert_eq!(principal("two.apps.example"), "mtls:two.apps.example");
}

#[test]
fn only_a_trusted_service_names_end_users() {
    let policy = policy(
        "callers:
          portal: { jwt: { issuer: corp, subject: portal }, on_behalf_of: { header: X-End-User } }
          app: { jwt: { issuer: corp, subject: app }, on_behalf_of: { claim: user } }
          plain: { jwt: { issuer: corp, subject: plain } }",
    );
    let principal = |claims, users: &[&str]| {
        let headers = users
            .iter()
            .map(|user| ("x-end-user".parse().unwrap(), user.as_bytes().try_into().unwrap()))
            .collect();
        gate_policy::identify(&policy, &with_token(claims), &headers, now())
            .ok()
            .map(|caller| caller.principal().as_str().replace(ISS, ""))
    };
    assert_eq!(principal(json!({ "sub": "portal" }), &["bob"]).unwrap(), "jwt:#portal;for=bob");
    assert_eq!(principal(json!({ "sub": "portal" }), &[]).unwrap(), "jwt:#portal");
    assert_eq!(principal(json!({ "sub": "plain" }), &["bob"]).unwrap(), "jwt:#plain");
    assert_eq!(principal(json!({ "sub": "app", "user": "eve" }), &["bob"]).unwrap(), "jwt:#app;for=eve");
    assert_eq!(principal(json!({ "sub": "app", "user": ["eve"] }), &[]), None);
    assert!(principal(json!({ "sub": "portal" }), &["علی\u{200c}رضا"]).is_some());
    assert!(principal(json!({ "sub": "portal" }), &[&"u".repeat(256)]).is_some());
    for unusable in [&["bob", "eve"][..], &[""], &["b\u{200b}ob"], &[&"u".repeat(257)]] {
        assert_eq!(principal(json!({ "sub": "portal" }), unusable), None);
    }
}

#[test]
fn a_claim_that_the_issuer_left_out_refuses_the_token_if_a_caller_depends_on_it() {
    let left_out = |name: &str| json!({ "_claim_names": { name: "src1" } });
    for (condition, claims, refused) in [
        ("claims: { groups: x } }", left_out("groups"), true),
        ("claims: { groups: x } }", json!({ "hasgroups": true }), true),
        ("claims: { groups: 'x*' } }", json!({ "hasgroups": "true" }), true),
        ("claims: { roles: x } }", left_out("roles"), true),
        ("claims: { realm.roles: x } }", left_out("realm"), true),
        ("claims: { tier: 1, groups: x } }", testing::with(left_out("groups"), json!({ "tier": 1 })), true),
        ("scopes: x }", left_out("scp"), true),
        ("}, on_behalf_of: { claim: user }", left_out("user"), true),
        ("claims: { groups: x } }", json!({ "hasgroups": false }), false),
        ("claims: { groups: x } }", left_out("group"), false),
        ("claims: { roles: x } }", left_out("groups"), false),
        ("claims: { tier: 1, groups: x } }", left_out("groups"), false),
        ("subject: bob, claims: { groups: x } }", left_out("groups"), false),
    ] {
        let policy = policy(&format!(
            "callers: {{ all: {{ jwt: {{ issuer: corp }} }}, some: {{ jwt: {{ issuer: corp, {condition} }} }}
agents: {{ x: {{ url: 'http://x:1' }} }}
rules: [{{ callers: all, agents: x, allow: all }}]"
        ));
        let expected = if refused { Err(Reason::Forbidden) } else { Ok("all".to_owned()) };
        assert_eq!(names(&policy, &with_token(claims.clone())), expected, "{condition} {claims}");
        let who = gate_policy::Who::Token { issuer: None, claims: claims.as_object().unwrap().clone() };
        assert_eq!(
            gate_policy::explain(&policy, &who, "x", "send").unwrap().reason.contains("overage"),
            refused
        );
    }
}

#[test]
fn sharing_hiding_and_webhook_lists_follow_the_callers() {
    let policy = policy(
        "callers:
          a: { jwt: { issuer: corp, claims: { groups: a } }, owner: caller, hide: history, webhooks: { allow: 'https://a.hooks.example' } }
          b: { jwt: { issuer: corp, claims: { groups: b } } }
agents:
          x: { url: 'http://x:1', webhooks: { allow: ['https://*.hooks.example', 'http://127.0.0.1:*', { origin: 'http://inside', private: true }] } }
          y: { url: 'http://y:1', owner: caller, artifacts: [], expose: [history, progress] }",
    );
    let (x, y) = (&policy.agents[0], &policy.agents[1]);
    let (both, b) = (member(&policy, &["a", "b"]), member(&policy, &["b"]));
    let own = b.principal().as_str();
    assert_eq!(both.owners(x).collect::<Vec<_>>(), ["caller:a", own]);
    assert_eq!(b.owners(x).collect::<Vec<_>>(), [own]);
    assert_eq!(b.owners(y).collect::<Vec<_>>(), ["caller:b", own]);
    assert_eq!(both.exposure(x).names(), ["progress", "metadata"]);
    assert_eq!(both.exposure(y).names(), ["progress"]);

    let private =
        |caller: &Caller, url: &str| caller.may_notify(x, &url.parse().unwrap()).map(|target| target.private);
    assert_eq!(private(&both, "https://A.hooks.example:443/in"), Some(false));
    assert_eq!(private(&both, "https://b.hooks.example/in"), None);
    assert_eq!(private(&b, "https://b.hooks.example/in"), Some(false));
    assert_eq!(private(&b, "http://127.0.0.1:8123/"), Some(true));
    assert_eq!(private(&b, "http://inside/"), Some(true));
    for unlisted in [
        "https://hooks.example/",
        "https://evilhooks.example/",
        "http://b.hooks.example/",
        "https://b.hooks.example:444/",
        "https://b.hooks.example.evil.example/",
        "https://user@b.hooks.example/",
    ] {
        assert_eq!(private(&b, unlisted), None, "{unlisted}");
    }
}

#[test]
fn claim_values_and_revocations_are_patterns() {
    let head = HEAD.replace("a2a-gate }", "a2a-gate, revoked: { subjects: ['temp-*', eve] } }");
    let callers = "callers: { all: { jwt: { issuer: corp } }, outside: { jwt: { issuer: corp, claims: { email: '*@contractor.com' } } } }";
    let policy = load_text(&format!("{head}{callers}"), Path::new(""), Mode::Check).unwrap();
    let count = |claims| {
        gate_policy::identify(&policy, &with_token(claims), &HeaderMap::new(), now())
            .ok()
            .map(|caller| caller.names().count())
    };
    assert_eq!(count(json!({ "email": "bo@contractor.com" })), Some(2));
    assert_eq!(count(json!({ "email": ["bo@example.com", "bo@contractor.com"] })), Some(2));
    assert_eq!(count(json!({ "email": "bo@contractor.com.example" })), Some(1));
    for (subject, expected) in [("temp-7", None), ("eve", None), ("evelyn", Some(1)), ("a-temp-7", Some(1))] {
        assert_eq!(count(json!({ "sub": subject })), expected, "{subject}");
    }
}

#[test]
fn a_scope_that_is_tested_as_a_claim_is_found_among_the_others() {
    let policy = policy(
        "callers: { a: { jwt: { issuer: corp, claims: { scope: guest } } }, b: { jwt: { issuer: corp, claims: { name: guest } } } }",
    );
    assert_eq!(
        names(&policy, &with_token(json!({ "scope": "openid guest", "name": "a guest" }))).unwrap(),
        "a"
    );
    assert_eq!(names(&policy, &with_token(json!({ "scope": "openid guests" }))), Err(Reason::Forbidden));
}

#[test]
fn quotes_and_case_do_not_change_what_a_number_or_flag_matches() {
    for (written, matching, other) in [
        ("'1200'", [json!(1200), json!("1200")], json!(120)),
        ("'true'", [json!(true), json!("true")], json!(false)),
        ("True", [json!(true), json!("true")], json!("false")),
        ("007", [json!("007"), json!(["007"])], json!(7)),
    ] {
        let policy =
            policy(&format!("callers: {{ a: {{ jwt: {{ issuer: corp, claims: {{ x: {written} }} }} }} }}"));
        let admits = |value: &Value| names(&policy, &with_token(json!({ "x": value }))).is_ok();
        assert!(matching.iter().all(admits) && !admits(&other), "{written}");
    }
}
