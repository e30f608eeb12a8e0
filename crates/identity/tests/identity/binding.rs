use std::time::Duration;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use gate_identity::testing::{Signer, certificate};
use gate_identity::{CredentialError, Proof, ReplayMark, Token, TokenRules};
use jsonwebtoken::jwk::{Jwk, ThumbprintHash};
use serde_json::json;

use crate::{NOW, at, rules, validate};

const URL: &str = "https://gate.example.com/agents/a";

fn bound_to(holder: &Signer) -> Token {
    validate(json!({ "cnf": { "jkt": holder.thumbprint() } }), rules()).unwrap()
}

fn prove(token: &Token, jwt: &str) -> Result<ReplayMark, CredentialError> {
    let proof = Proof { jwt, access_token: "the-token", method: "POST", url: &URL.parse().unwrap() };
    token.check_use(None, Some(proof), at(NOW)).map(Option::unwrap)
}

#[test]
fn a_certificate_bound_token_needs_that_certificate() {
    let (own, other) = (certificate(&["a.example.com"]), certificate(&["a.example.com"]));
    let token = validate(json!({ "cnf": { "x5t#S256": own.thumbprint() } }), rules()).unwrap();
    assert_eq!(token.check_use(Some(&own), None, at(NOW)), Ok(None));
    assert_eq!(token.check_use(Some(&other), None, at(NOW)), Err(CredentialError::WrongCertificate));
    assert_eq!(token.check_use(None, None, at(NOW)), Err(CredentialError::WrongCertificate));
}

#[test]
fn a_bound_token_is_never_a_bearer_token() {
    let holder = Signer::new("ES256", "k");
    assert_eq!(bound_to(&holder).check_use(None, None, at(NOW)), Err(CredentialError::BoundAsBearer));
    for cnf in [json!({ "jwk": holder.jwk() }), json!({ "jkt": 1 }), json!("x")] {
        assert_eq!(validate(json!({ "cnf": cnf }), rules()).err(), Some(CredentialError::Claim("cnf")));
    }
    let strict = TokenRules { require_binding: true, ..rules() };
    assert_eq!(validate(json!({}), strict.clone()).err(), Some(CredentialError::Unbound));
    assert!(validate(json!({ "cnf": { "jkt": "x", "kc-jkt-type": "DPoP" } }), strict).is_ok());
}

#[test]
fn a_proofs_key_may_have_a_leading_zero_whichever_thumbprint_the_issuer_took() {
    let holder = Signer::new("RS256", "k");
    let mut jwk = holder.jwk();
    let modulus = BASE64_URL_SAFE_NO_PAD.decode(jwk["n"].as_str().unwrap()).unwrap();
    jwk["n"] = BASE64_URL_SAFE_NO_PAD.encode([&[0][..], &modulus].concat()).into();
    let as_spelt =
        serde_json::from_value::<Jwk>(jwk.clone()).unwrap().thumbprint(ThumbprintHash::SHA256).unwrap();
    let usual = holder.proof(URL, "the-token", at(NOW), json!({}));
    let claims = BASE64_URL_SAFE_NO_PAD.decode(usual.split('.').nth(1).unwrap()).unwrap();
    let proof =
        holder.sign_with(json!({ "typ": "dpop+jwt", "jwk": jwk }), &serde_json::from_slice(&claims).unwrap());
    for (jkt, accepted) in [(holder.thumbprint(), true), (as_spelt, true), ("other".to_owned(), false)] {
        let token = validate(json!({ "cnf": { "jkt": jkt } }), rules()).unwrap();
        assert_eq!(prove(&token, &proof).is_ok(), accepted);
    }
}

#[test]
fn a_proof_must_describe_this_request() {
    let holder = Signer::new("ES256", "k");
    let token = bound_to(&holder);
    for (changes, expected) in [
        (json!({}), None),
        (json!({ "htu": "HTTPS://Gate.example.com:443/agents/a?x=1#y" }), None),
        (json!({ "htu": "https://gate.example.com/agents/b" }), Some("is for another URL")),
        (json!({ "htm": "GET" }), Some("is for another HTTP method")),
        (json!({ "ath": null }), Some("is for another token")),
        (json!({ "jti": null }), Some("has no jti")),
        (json!({ "iat": NOW - 90 }), None),
        (json!({ "iat": NOW - 91 }), Some("is too old")),
        (json!({ "iat": NOW + 30 }), None),
        (json!({ "iat": NOW + 31 }), Some("is dated in the future")),
    ] {
        let proof = holder.proof(URL, "the-token", at(NOW), changes.clone());
        assert_eq!(prove(&token, &proof).err(), expected.map(CredentialError::Proof), "{changes}");
    }
}

#[test]
fn a_proof_must_come_from_the_holder() {
    let (holder, thief) = (Signer::new("EdDSA", "k"), Signer::new("EdDSA", "k"));
    let token = bound_to(&holder);
    let [own, thiefs] = [&holder, &thief].map(|signer| signer.proof(URL, "the-token", at(NOW), json!({})));
    assert!(prove(&token, &own).is_ok());
    assert_eq!(prove(&token, &thiefs), Err(CredentialError::Proof("is from another key than the token's")));
    let spliced = format!("{}.{}", own.rsplit_once('.').unwrap().0, thiefs.rsplit_once('.').unwrap().1);
    assert_eq!(prove(&token, &spliced), Err(CredentialError::Proof("has a bad signature")));
    assert_eq!(prove(&token, &holder.sign(&json!({}))), Err(CredentialError::Proof("has the wrong typ")));
    assert!(prove(&validate(json!({}), rules()).unwrap(), &own).is_err());
}

#[test]
fn a_mark_names_one_proof_of_one_key_and_outlasts_it() {
    let mark = |holder: &Signer, jti: &str| {
        prove(&bound_to(holder), &holder.proof(URL, "the-token", at(NOW), json!({ "jti": jti }))).unwrap()
    };
    let (holder, other) = (Signer::new("ES256", "k"), Signer::new("ES256", "k"));
    assert_eq!(mark(&holder, "1"), mark(&holder, "1"));
    assert_ne!(mark(&holder, "1"), mark(&holder, "2"));
    assert_ne!(mark(&holder, "1"), mark(&other, "1"));
    assert!(mark(&holder, "1").ttl > Duration::from_secs(30 + 90));
}
