use gate_identity::testing::{Signer, certificate, claims};
use gate_protocol::Reason::{Forbidden, RateLimited, Unauthenticated};
use gate_protocol::Refusal;
use gate_proxy::auth::{Authenticated, Authenticator};
use gate_proxy::net::listen::Peer;
use serde_json::{Value, json};

use crate::{after, bearer, peer, policy, request, trusting};

const ISSUER: &str = "https://login.example.com";

fn authenticator(issuer: &Signer, previous: Option<&Authenticator>) -> Authenticator {
    let rest =
        "limits: { failed_logins: 3/h }\nagents: { b: { url: 'http://127.0.0.1:9', host: b.example.com } }";
    let text = trusting(ISSUER, "jwks_file: keys.json") + rest;
    Authenticator::new(&policy(&text, &[("keys.json", &issuer.jwks().to_string())]), previous).unwrap()
}

async fn show(auth: &Authenticator, headers: &[(&str, &str)], peer: &Peer) -> Result<Authenticated, Refusal> {
    auth.authenticate(&request("/agents/a?x=1", headers), peer, after(0)).await
}

#[tokio::test]
async fn a_bad_or_doubled_credential_never_falls_back_to_another() {
    let issuer = Signer::new("ES256", "k");
    let auth = authenticator(&issuer, None);
    let good = format!("bearer  {}", issuer.sign(&claims(ISSUER, json!({}))));
    let (token, key) = (("authorization", &*good), ("x-api-key", "k"));
    let certified = Peer::new(peer().address, Some(certificate(&["a.example.com"])));
    let proven = show(&auth, &[token, key], &certified).await.unwrap().proven;
    assert!(proven.token().is_some() && proven.key().is_some() && proven.certificate().is_some());
    for headers in [
        &[token, token][..],
        &[token, key, key],
        &[token, ("x-api-key", "")],
        &[key, ("authorization", "Bearer nonsense")],
        &[key, ("authorization", "Bearer")],
        &[key, ("authorization", "Basic YTpi")],
    ] {
        assert_eq!(
            show(&auth, headers, &certified).await.unwrap_err().reason,
            Unauthenticated,
            "{headers:?}"
        );
    }
    assert_eq!(show(&auth, &[], &peer()).await.unwrap_err().reason, Unauthenticated);
}

#[tokio::test]
async fn binding_is_checked_on_every_use_of_a_cached_token() {
    let (issuer, holder) = (Signer::new("ES256", "k"), Signer::new("ES256", "h"));
    let auth = authenticator(&issuer, None);
    let token = issuer.sign(&claims(ISSUER, json!({ "cnf": { "jkt": holder.thumbprint() } })));
    let scheme = format!("DPoP {token}");
    for (host, signed_for, accepted) in [
        ("internal:8443", "https://gate.example.com/agents/a", true),
        ("B.example.com:8443", "https://b.example.com/agents/a", true),
        ("forged.example.net", "https://forged.example.net/agents/a", false),
    ] {
        let proof = holder.proof(signed_for, &token, after(0), json!({}));
        let shown =
            show(&auth, &[("host", host), ("authorization", &scheme), ("dpop", &proof)], &peer()).await;
        assert_eq!(shown.is_ok_and(|shown| shown.replay.is_some()), accepted, "{host}");
    }
    assert!(show(&auth, &[("authorization", &scheme)], &peer()).await.is_err());
    assert_eq!(bearer(&auth, &token, 0).await, Err(Unauthenticated));

    let own = certificate(&["a.example.com"]);
    let token = issuer.sign(&claims(ISSUER, json!({ "cnf": { "x5t#S256": own.thumbprint() } })));
    let holding = Peer::new(peer().address, Some(own));
    assert!(show(&auth, &[("authorization", &format!("Bearer {token}"))], &holding).await.is_ok());
    assert_eq!(bearer(&auth, &token, 0).await, Err(Unauthenticated));
}

#[tokio::test]
async fn failures_are_throttled_and_valid_callers_at_that_address_are_not() {
    let issuer = Signer::new("ES256", "k");
    let auth = authenticator(&issuer, None);
    let fail =
        |auth: &Authenticator, from: &str| auth.throttle(from.parse().unwrap(), Unauthenticated.because("x"));
    assert!((0..10).all(|_| !auth.is_throttled(peer().address.ip())));
    let reasons = [(); 4].map(|()| fail(&auth, "127.0.0.1").reason);
    assert!(auth.is_throttled(peer().address.ip()));
    assert_eq!(reasons, [Unauthenticated, Unauthenticated, Unauthenticated, RateLimited]);
    assert_eq!(bearer(&auth, &issuer.sign(&claims(ISSUER, json!({}))), 0).await, Ok(()));
    assert_eq!(auth.throttle(peer().address.ip(), Forbidden.because("x")).reason, Forbidden);

    let reasons = [1, 2, 3, 4].map(|host| fail(&auth, &format!("2001:db8::{host}")).reason);
    assert_eq!((reasons[0], reasons[3]), (Unauthenticated, RateLimited));
    assert!(fail(&authenticator(&issuer, Some(&auth)), "127.0.0.1").retry_after.is_some());
}

#[tokio::test]
async fn a_challenge_points_to_metadata_for_the_url_that_was_called() {
    let auth = authenticator(&Signer::new("ES256", "k"), None);
    let challenge = async |path, headers: &[(&str, &str)]| {
        let head = request(path, headers);
        let refusal = auth.authenticate(&head, &peer(), after(0)).await.unwrap_err();
        auth.challenge(&head, &refusal).to_str().unwrap().to_owned()
    };
    let path = "/.well-known/oauth-protected-resource/agents/a";
    let pointer = format!(r#"Bearer resource_metadata="https://gate.example.com{path}""#);
    let anonymous = challenge("/agents/a", &[("host", "forged.example.net")]).await;
    assert!(anonymous.starts_with(&pointer) && !anonymous.contains("error="), "{anonymous}");
    let bad = challenge("/agents/a", &[("authorization", "Bearer x")]).await;
    assert!(bad.starts_with(&format!(r#"{pointer}, error="invalid_token", DPoP algs="#)), "{bad}");
    assert!(challenge("/", &[("authorization", "DPoP x")]).await.ends_with(r#"error="invalid_dpop_proof""#));
    assert!(challenge("/a\",b", &[]).await.contains("/a%22,b\""));

    let metadata: Value = serde_json::from_str(&auth.metadata(&request(path, &[])).unwrap()).unwrap();
    assert_eq!(metadata["resource"], "https://gate.example.com/agents/a");
    assert_eq!(metadata["authorization_servers"], json!([ISSUER]));
    assert_eq!(auth.metadata(&request("/.well-known/oauth-protected-resources", &[])), None);
}
