use std::sync::Arc;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use gate_content::text::OwnSecrets;
use gate_identity::testing::token;
use gate_identity::{KeyDigest, Proven, SigningKeys};
use gate_policy::Policy;
use gate_protocol::Reason::{Forbidden, Unavailable};
use gate_protocol::Refusal;
use gate_proxy::agents::credentials::{Credentials, OnBehalf};
use http::HeaderMap;
use serde_json::{Value, json};
use tokio::task::JoinSet;

use crate::provider::Provider;
use crate::{SECRET, after, eventually, policy, request};

const ISSUER: &str = "https://login.example.com";

/// Credentials for agent `a`, and for `b`, which has no settings.
struct Bench {
    policy: Policy,
    credentials: Credentials,
}

/// One call. `claims` of null means that the caller shows an API key.
struct Call {
    agent: &'static str,
    claims: Value,
    skill: Option<&'static str>,
    seconds: u64,
}

fn call(claims: Value) -> Call {
    Call { agent: "a", claims, skill: None, seconds: 0 }
}

impl Bench {
    fn new(settings: &str, previous: Option<&Self>) -> Self {
        let text = format!(
            "issuers: {{ corp: {{ issuer: '{ISSUER}', audience: a2a-gate }} }}
callers:
  staff: {{ jwt: {{ issuer: corp }} }}
  finance: {{ jwt: {{ issuer: corp, claims: {{ groups: finance }} }} }}
  batch: {{ api_key: {{ sha256: '{}' }} }}
agents:
  a: {{ url: 'http://127.0.0.1:9', {settings} }}
  b: {{ url: 'http://127.0.0.1:9' }}",
            KeyDigest::of(b"callers-api-key")
        );
        let policy = policy(&text, &[]);
        let signing = SigningKeys::from_pems(&[SigningKeys::generate_pem().unwrap()]).unwrap();
        Self {
            credentials: Credentials::new(&policy, &signing, previous.map(|previous| &previous.credentials))
                .unwrap(),
            policy,
        }
    }

    async fn present(&self, call: Call) -> Result<(HeaderMap, OwnSecrets), Refusal> {
        let (proven, shown) = match call.claims {
            Value::Null => (
                Proven::new(None, Some(KeyDigest::of(b"callers-api-key")), None),
                request("/", &[("x-api-key", "callers-api-key")]),
            ),
            claims => {
                let token = token("corp", ISSUER, claims);
                let shown =
                    request("/", &[("authorization", &format!("Bearer token-of-{}", token.subject()))]);
                (Proven::new(Some(token), None, None), shown)
            }
        };
        let now = after(call.seconds);
        let caller = gate_policy::identify(&self.policy, &proven, &shown.headers, now)?;
        let on_behalf = OnBehalf { caller: &caller, headers: &shown.headers, skill: call.skill, now };
        let mut sent = HeaderMap::new();
        let presented = self
            .credentials
            .present(self.policy.agent(call.agent).unwrap(), Some(on_behalf), &mut sent)
            .await?;
        Ok((sent, presented))
    }

    async fn header(&self, name: &str, call: Call) -> String {
        self.present(call).await.unwrap().0[name].to_str().unwrap().to_owned()
    }
}

fn oauth(kind: &str, provider: &Provider) -> String {
    let client =
        "client_id: gate, client_secret: { file: secret }, client_auth: post, scopes: [x, z], audience: a";
    format!("credential: {{ {kind}: {{ token_url: '{}/token', {client} }} }}", provider.url)
}

fn grant(provider: &Provider, token: &str) {
    provider.answer(
        "/token",
        200,
        json!({ "access_token": token, "token_type": "bearer", "expires_in": "1000" }),
    );
}

#[tokio::test]
async fn a_fixed_secret_goes_to_its_agent_alone_and_does_not_come_back() {
    let bench = Bench::new(
        "credential: { header: { name: X-Agent-Key, value: { file: secret } } }, identity: none",
        None,
    );
    let (sent, presented) = bench.present(call(json!({}))).await.unwrap();
    assert_eq!((sent.len(), sent["x-agent-key"].to_str().unwrap()), (1, SECRET));
    assert!(!format!("{sent:?}{presented:?}").contains(SECRET));
    for check in [presented, bench.credentials.held(bench.policy.agent("a").unwrap())] {
        assert!(check.check(b"done").is_ok() && check.check(format!("bad key {SECRET}").as_bytes()).is_err());
    }
    let (to_other, _) = bench.present(Call { agent: "b", ..call(json!({})) }).await.unwrap();
    assert_eq!(to_other.keys().collect::<Vec<_>>(), ["x-gate-caller", "x-gate-identity"]);

    let bench = Bench::new("credential: { bearer: { file: secret } }", None);
    let mut card_fetch = HeaderMap::new();
    bench.credentials.present(bench.policy.agent("a").unwrap(), None, &mut card_fetch).await.unwrap();
    assert_eq!(card_fetch["authorization"], format!("Bearer {SECRET}"));
}

#[tokio::test]
async fn credential_caller_passes_on_the_callers_own() {
    let bench = Bench::new("credential: caller", None);
    assert_eq!(bench.header("authorization", call(json!({}))).await, "Bearer token-of-alice");
    let (sent, presented) = bench.present(call(Value::Null)).await.unwrap();
    assert_eq!(sent["x-api-key"], "callers-api-key");
    assert!(presented.check(b"got callers-api-key").is_err());
}

#[tokio::test]
async fn an_identity_token_does_not_come_back() {
    for (keys, has_secret) in [("", false), ("credential: { bearer: { file: secret } }", true)] {
        let (sent, presented) = Bench::new(keys, None).present(call(json!({}))).await.unwrap();
        let echo = |header: &str| format!("got {}.", sent[header].to_str().unwrap());
        assert!(presented.check(echo("x-gate-identity").as_bytes()).is_err());
        assert!(presented.check(echo("x-gate-caller").as_bytes()).is_ok());
        assert_eq!(presented.check(SECRET.as_bytes()).is_err(), has_secret);
    }
}

#[tokio::test]
async fn an_identity_token_is_reused_only_for_the_same_claims_and_policy() {
    let bench = Bench::new("", None);
    assert_eq!(bench.header("x-gate-caller", call(json!({}))).await, format!("jwt:{ISSUER}#alice"));
    let first = bench.header("x-gate-identity", call(json!({}))).await;
    assert_eq!(bench.header("x-gate-identity", call(json!({}))).await, first);
    for (call, claim, expected) in [
        (call(json!({ "sub": "bob" })), "sub", json!(format!("jwt:{ISSUER}#bob"))),
        (call(json!({ "groups": ["finance"] })), "callers", json!(["finance", "staff"])),
        (call(json!({ "act": { "sub": "planner" } })), "act", json!({ "sub": "planner" })),
        (Call { skill: Some(""), ..call(json!({})) }, "skill", json!("")),
        (Call { agent: "b", ..call(json!({})) }, "aud", json!("b")),
    ] {
        let jwt = bench.header("x-gate-identity", call).await;
        let claims = BASE64_URL_SAFE_NO_PAD.decode(jwt.split('.').nth(1).unwrap()).unwrap();
        assert_eq!(serde_json::from_slice::<Value>(&claims).unwrap()[claim], expected);
    }
    assert_ne!(Bench::new("", Some(&bench)).header("x-gate-identity", call(json!({}))).await, first);
    assert_ne!(bench.header("x-gate-identity", Call { seconds: 60, ..call(json!({})) }).await, first);
}

#[tokio::test]
async fn client_credentials_are_fetched_once_for_all_and_renewed_early() {
    let provider = Provider::start(None).await;
    grant(&provider, "first-token");
    let bench = Arc::new(Bench::new(&oauth("oauth", &provider), None));
    let mut calls = JoinSet::new();
    for bench in std::iter::repeat_n(bench.clone(), 20) {
        calls.spawn(async move { bench.header("authorization", call(Value::Null)).await });
    }
    assert_eq!(calls.join_all().await, ["Bearer first-token"; 20]);
    let bench = Bench::new(&oauth("oauth", &provider), Some(&bench));
    let at = |seconds| Call { seconds, ..call(Value::Null) };
    assert_eq!(bench.header("authorization", at(0)).await, "Bearer first-token");
    let asked = provider.asked("/token");
    let expected = json!({
        "grant_type": "client_credentials", "scope": "x z", "audience": "a", "client_id": "gate", "client_secret": SECRET,
    });
    assert_eq!((asked.len(), json!(asked[0].form)), (1, expected));

    grant(&provider, "second-token");
    assert_eq!(bench.header("authorization", at(600)).await, "Bearer first-token");
    eventually(async || bench.header("authorization", at(600)).await == "Bearer second-token").await;
    assert!(bench.present(at(600)).await.unwrap().1.check(b"first-token").is_err());

    provider.answer("/token", 500, SECRET);
    assert_eq!(bench.header("authorization", at(1300)).await, "Bearer second-token");
    let refusal = bench.present(at(1600)).await.unwrap_err();
    assert!(refusal.reason == Unavailable && !refusal.cause.contains(SECRET));
}

#[tokio::test]
async fn each_callers_token_is_exchanged_for_one_of_its_own() {
    let provider = Provider::start(None).await;
    let bench = Bench::new(&oauth("exchange", &provider), None);
    for subject in ["alice", "bob", "alice"] {
        grant(&provider, &format!("for-{subject}"));
        assert_eq!(
            bench.header("authorization", call(json!({ "sub": subject }))).await,
            format!("Bearer for-{subject}")
        );
    }
    let asked = provider.asked("/token");
    assert_eq!(
        asked.iter().map(|asked| &asked.form["subject_token"]).collect::<Vec<_>>(),
        ["token-of-alice", "token-of-bob"]
    );
    assert_eq!(asked[0].form["grant_type"], "urn:ietf:params:oauth:grant-type:token-exchange");

    assert_eq!(bench.present(call(Value::Null)).await.unwrap_err().reason, Forbidden);
    provider.answer("/token", 400, json!({ "error": "invalid_request" }));
    assert_eq!(bench.present(Call { seconds: 900, ..call(json!({})) }).await.unwrap_err().reason, Forbidden);
}

#[tokio::test]
async fn an_exchanged_token_outlasts_a_reload_but_serves_no_other_client() {
    let (provider, other) = (Provider::start(None).await, Provider::start(None).await);
    let mut bench = None;
    for (server, granted, sent) in
        [(&provider, "one", "one"), (&provider, "two", "one"), (&other, "three", "three")]
    {
        grant(server, granted);
        let next = Bench::new(&oauth("exchange", server), bench.as_ref());
        assert_eq!(next.header("authorization", call(json!({}))).await, format!("Bearer {sent}"));
        bench = Some(next);
    }
}
