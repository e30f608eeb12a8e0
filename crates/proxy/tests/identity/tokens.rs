use std::sync::Arc;

use gate_identity::testing::{Signer, claims, seconds};
use gate_policy::Caller;
use gate_protocol::Reason::{Unauthenticated, Unavailable};
use gate_proxy::auth::Authenticator;
use http::HeaderMap;
use serde_json::json;
use tokio::task::JoinSet;

use crate::provider::{DISCOVERY, Provider};
use crate::{after, bearer, eventually, peer, policy, request, trusting};

const INTROSPECTION: &str = "introspection: { client_id: gate, client_secret: { file: secret } }";

fn authenticator(
    provider: &Provider,
    settings: &str,
    previous: Option<&Authenticator>,
) -> Arc<Authenticator> {
    Arc::new(Authenticator::new(&policy(&trusting(&provider.url, settings), &[]), previous).unwrap())
}

/// What a stream keeps of the call that opened it.
async fn open_stream(auth: &Authenticator, provider: &Provider, token: &str) -> (Caller, HeaderMap) {
    let head = request("/", &[("authorization", &format!("Bearer {token}"))]);
    let proven = auth.authenticate(&head, &peer(), after(0)).await.unwrap().proven;
    let policy = policy(&trusting(&provider.url, ""), &[]);
    (gate_policy::identify(&policy, &proven, &head.headers, after(0)).unwrap(), head.headers)
}

/// How many of 20 simultaneous calls pass.
async fn burst(auth: &Arc<Authenticator>, token: &str, seconds: u64) -> usize {
    let mut calls = JoinSet::new();
    for _ in 0..20 {
        let (auth, token) = (auth.clone(), token.to_owned());
        calls.spawn(async move { bearer(&auth, &token, seconds).await });
    }
    calls.join_all().await.into_iter().flatten().count()
}

#[tokio::test]
async fn unknown_key_ids_cause_one_shared_fetch_in_ten_seconds() {
    let [old, new, unknown] = ["old", "new", "unknown"].map(|id| Signer::new("ES256", id));
    let provider = Provider::with_key(&old).await;
    let auth = authenticator(&provider, "", None);
    eventually(async || provider.asked("/keys").len() == 1).await;
    assert_eq!(bearer(&auth, &provider.token(&old), 0).await, Ok(()));

    provider.answer("/keys", 200, json!({ "keys": [old.jwk(), new.jwk()] }));
    assert_eq!(burst(&auth, &provider.token(&new), 0).await, 20);
    assert_eq!(burst(&auth, &provider.token(&unknown), 0).await, 0);
    assert_eq!(provider.asked("/keys").len(), 2);
    assert_eq!(burst(&auth, &provider.token(&unknown), 10).await, 0);
    assert_eq!(provider.asked("/keys").len(), 3);
}

#[tokio::test]
async fn the_last_good_keys_serve_through_an_outage_and_a_reload() {
    let signer = Signer::new("ES256", "k");
    let provider = Provider::with_key(&signer).await;
    let (auth, token) = (authenticator(&provider, "", None), provider.token(&signer));
    assert_eq!(bearer(&auth, &token, 0).await, Ok(()));

    provider.answer("/keys", 200, "<html>");
    assert_eq!(bearer(&auth, &provider.token(&Signer::new("ES256", "x")), 20).await, Err(Unauthenticated));
    let auth = authenticator(&provider, "refresh: 10m, max_stale: 1h", Some(&auth));
    assert_eq!(bearer(&auth, &token, 3000).await, Ok(()));
    assert_eq!(bearer(&auth, &token, 3601).await, Err(Unavailable));
}

#[tokio::test]
async fn an_issuer_that_is_down_at_start_is_picked_up() {
    let signer = Signer::new("ES256", "k");
    let provider = Provider::start(None).await;
    let auth = authenticator(&provider, &format!("jwks_url: '{}/keys'", provider.url), None);
    assert_eq!(bearer(&auth, &provider.token(&signer), 0).await, Err(Unavailable));
    provider.answer("/keys", 200, signer.jwks());
    eventually(async || bearer(&auth, &provider.token(&signer), 10).await.is_ok()).await;
}

#[tokio::test]
async fn a_cached_token_does_not_outlive_its_key() {
    let signer = Signer::new("ES256", "k");
    let provider = Provider::with_key(&signer).await;
    let (auth, token) = (authenticator(&provider, "refresh: 1s", None), provider.token(&signer));
    let (caller, headers) = open_stream(&auth, &provider, &token).await;
    assert_eq!(auth.recheck(&caller, &headers, after(0)).await, Ok(()));

    provider.answer("/keys", 200, Signer::new("ES256", "k").jwks());
    eventually(async || bearer(&auth, &token, 0).await == Err(Unauthenticated)).await;
    assert!(auth.recheck(&caller, &headers, after(0)).await.is_err());
}

#[tokio::test]
async fn a_recheck_tells_withdrawal_from_expiry() {
    let signer = Signer::new("ES256", "k");
    let provider = Provider::with_key(&signer).await;
    let auth = authenticator(&provider, INTROSPECTION, None);
    let expiring = claims(&provider.url, json!({ "active": true, "exp": seconds(after(600)) }));
    let (caller, headers) = open_stream(&auth, &provider, &signer.sign(&expiring)).await;
    assert_eq!(auth.recheck(&caller, &headers, after(900)).await, Ok(()));

    provider.answer("/introspect", 200, expiring);
    let (caller, headers) = open_stream(&auth, &provider, "opaque").await;
    assert_eq!(auth.recheck(&caller, &headers, after(100)).await, Ok(()));
    provider.answer("/introspect", 200, json!({ "active": false }));
    assert!(auth.recheck(&caller, &headers, after(200)).await.is_err());
    assert_eq!(auth.recheck(&caller, &headers, after(601)).await, Ok(()));
    let without_introspection = authenticator(&provider, "", Some(&auth));
    assert!(without_introspection.recheck(&caller, &headers, after(601)).await.is_err());
}

#[tokio::test]
async fn a_cached_token_does_not_outlive_its_expiry_or_its_issuer() {
    let signer = Signer::new("ES256", "k");
    let provider = Provider::with_key(&signer).await;
    let auth = authenticator(&provider, "", None);
    let token = signer.sign(&claims(&provider.url, json!({ "exp": seconds(after(600)) })));
    assert_eq!(bearer(&auth, &token, 0).await, Ok(()));
    assert_eq!(bearer(&auth, &token, 631).await, Err(Unauthenticated));

    let stricter = authenticator(&provider, "require_binding: true", Some(&auth));
    assert_eq!(bearer(&stricter, &token, 0).await, Err(Unauthenticated));
    let replaced = authenticator(&Provider::with_key(&signer).await, "", Some(&auth));
    assert_eq!(bearer(&replaced, &token, 0).await, Err(Unauthenticated));
}

#[tokio::test]
async fn discovery_must_name_this_issuer_and_safe_endpoints() {
    let signer = Signer::new("ES256", "k");
    let provider = Provider::with_key(&signer).await;
    let (url, keys) = (&provider.url, format!("{}/keys", provider.url));
    for (configuration, expected) in [
        (json!({ "issuer": url, "jwks_uri": keys }), Ok(())),
        (json!({ "issuer": "https://login.example.com", "jwks_uri": keys }), Err(Unavailable)),
        (
            json!({ "issuer": url, "jwks_uri": keys, "introspection_endpoint": "http://idp.invalid/" }),
            Err(Unavailable),
        ),
    ] {
        provider.answer(DISCOVERY, 200, configuration);
        let auth = authenticator(&provider, INTROSPECTION, None);
        assert_eq!(bearer(&auth, &provider.token(&signer), 0).await, expected);
    }
}

#[tokio::test]
async fn opaque_tokens_are_introspected_once_and_cached_briefly() {
    let signer = Signer::new("ES256", "k");
    let provider = Provider::with_key(&signer).await;
    let auth = authenticator(&provider, INTROSPECTION, None);
    provider.answer("/introspect", 200, claims(&provider.url, json!({ "active": true })));
    assert_eq!(burst(&auth, "opaque+1", 0).await, 20);
    let asked = provider.asked("/introspect");
    assert_eq!((asked.len(), &*asked[0].form["token"]), (1, "opaque+1"));
    // gate:agent-secret-0123456789+%2B%26
    assert_eq!(asked[0].headers["authorization"], "Basic Z2F0ZTphZ2VudC1zZWNyZXQtMDEyMzQ1Njc4OSslMkIlMjY=");

    provider.answer("/introspect", 200, json!({ "active": false }));
    assert_eq!(bearer(&auth, "opaque+1", 0).await, Ok(()));
    assert_eq!(burst(&auth, "opaque+1", 30).await, 0);
    assert_eq!(provider.asked("/introspect").len(), 2);

    // Another issuer's JWT is not shown to this one.
    let foreign = signer.sign(&claims("https://other.example.com", json!({})));
    assert_eq!(bearer(&auth, &foreign, 0).await, Err(Unauthenticated));
    assert_eq!(provider.asked("/introspect").len(), 2);
    provider.answer("/introspect", 500, "");
    assert_eq!(bearer(&auth, "opaque+2", 0).await, Err(Unavailable));
}

#[tokio::test]
async fn caches_count_parsed_claims_and_a_reload_frees_them() {
    let signer = Signer::new("ES256", "k");
    let provider = Provider::with_key(&signer).await;
    let auth = authenticator(&provider, INTROSPECTION, None);
    // 16 KB of text, and more than half a MiB once it is parsed.
    let padding = vec![0; (1 << 19) / size_of::<serde_json::Value>() + 1];
    let heavy =
        |user| claims(&provider.url, json!({ "active": true, "sub": format!("u{user}"), "pad": padding }));
    provider.answer("/introspect", 200, heavy(0));
    let (mut signed, mut opaque) = (Vec::new(), Vec::new());
    for user in 0..160 {
        for (tokens, text) in
            [(&mut signed, signer.sign(&heavy(user))), (&mut opaque, format!("opaque{user}"))]
        {
            let head = request("/", &[("authorization", &format!("Bearer {text}"))]);
            let proven = auth.authenticate(&head, &peer(), after(0)).await.unwrap().proven;
            tokens.push(Arc::downgrade(proven.token().unwrap()));
        }
    }
    let kept = || [&signed, &opaque].map(|tokens| tokens.iter().filter(|it| it.strong_count() > 0).count());
    assert!(matches!(kept(), [0..=128, 0..=64]), "{:?}", kept());
    assert_eq!(bearer(&auth, &signer.sign(&heavy(0)), 0).await, Ok(()));
    let _next = authenticator(&provider, INTROSPECTION, Some(&auth));
    assert_eq!(kept(), [0, 0]);
}
