use std::sync::Arc;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use gate_identity::testing::{Signer, claims, with};
use gate_identity::{CredentialError, KeyError, KeySet, Token, TokenRules};
use jsonwebtoken::{EncodingKey, Header};
use serde_json::{Value, json};

use crate::{ISSUER, NOW, at, key_set, rules, validate, verify};

fn valid() -> Value {
    claims(ISSUER, json!({}))
}

fn error_of(jwt: &str, jwks: &Value) -> Option<CredentialError> {
    verify(jwt, jwks, rules()).err()
}

#[test]
fn each_algorithm_verifies_and_covers_the_claims() {
    let forged = BASE64_URL_SAFE_NO_PAD.encode(claims(ISSUER, json!({ "sub": "root" })).to_string());
    for algorithm in ["RS256", "RS512", "PS256", "PS384", "ES256", "ES384", "EdDSA"] {
        let signer = Signer::new(algorithm, "k");
        let jwt = signer.sign(&valid());
        assert_eq!(verify(&jwt, &signer.jwks(), rules()).unwrap().subject(), "alice", "{algorithm}");
        let parts: Vec<_> = jwt.split('.').collect();
        assert_eq!(
            error_of(&[parts[0], &forged, parts[2]].join("."), &signer.jwks()),
            Some(CredentialError::Signature)
        );
    }
}

#[test]
fn a_token_cannot_choose_its_algorithm() {
    let signer = Signer::new("RS256", "k");
    assert_eq!(error_of(&signer.sign(&valid()), &signer.jwks()), None);
    for none in ["none", "None", ""] {
        let jwt = signer.sign_with(json!({ "alg": none }), &valid());
        let unsigned = format!("{}.", jwt.rsplit_once('.').unwrap().0);
        assert_eq!(error_of(&unsigned, &signer.jwks()), Some(CredentialError::Algorithm));
    }
    let public_key_as_secret = EncodingKey::from_secret(signer.jwk().to_string().as_bytes());
    let hmac = jsonwebtoken::encode(&Header::default(), &valid(), &public_key_as_secret.unwrap()).unwrap();
    assert_eq!(error_of(&hmac, &signer.jwks()), Some(CredentialError::Algorithm));

    let declaring = |alg: Value| json!({ "keys": [with(signer.jwk(), json!({ "alg": alg }))] });
    assert_eq!(
        error_of(&signer.sign(&valid()), &declaring(json!("PS256"))),
        Some(CredentialError::Signature)
    );
    assert_eq!(error_of(&signer.sign(&valid()), &declaring(Value::Null)), None);
    let critical = signer.sign_with(json!({ "crit": ["b64"] }), &valid());
    assert_eq!(error_of(&critical, &signer.jwks()), Some(CredentialError::Critical));
}

#[test]
fn a_token_cannot_choose_its_key() {
    let (issuer, stranger) = (Signer::new("ES256", "k"), Signer::new("ES256", "k"));
    let own_key = json!({ "jwk": stranger.jwk(), "jku": "https://keys.example.net/" });
    assert_eq!(error_of(&issuer.sign_with(own_key.clone(), &valid()), &issuer.jwks()), None);
    assert_eq!(
        error_of(&stranger.sign_with(own_key, &valid()), &issuer.jwks()),
        Some(CredentialError::Signature)
    );
    assert_eq!(
        error_of(&Signer::new("ES256", "new").sign(&valid()), &issuer.jwks()),
        Some(CredentialError::UnknownKey)
    );
    assert_eq!(error_of(&issuer.sign_with(json!({ "kid": null }), &valid()), &issuer.jwks()), None);
}

#[test]
fn what_is_not_three_parts_of_base64url_is_refused() {
    let signer = Signer::new("ES256", "k");
    let jwt = signer.sign(&valid());
    for broken in ["", ".", "..", "a.b.c", &format!("{jwt}.x"), &format!(" {jwt}")] {
        assert_eq!(error_of(broken, &signer.jwks()), Some(CredentialError::Malformed), "{broken}");
    }
    assert_eq!(error_of(&format!("{jwt}="), &signer.jwks()), Some(CredentialError::Signature));
}

#[test]
fn required_claims_and_times_are_checked() {
    for (changes, expected) in [
        (json!({ "iss": null }), Some(CredentialError::Claim("iss"))),
        (json!({ "iss": format!("{ISSUER}/") }), Some(CredentialError::Issuer)),
        (json!({ "aud": null }), Some(CredentialError::Claim("aud"))),
        (json!({ "aud": "account" }), Some(CredentialError::Audience)),
        (json!({ "aud": ["account", "a2a-gate"] }), None),
        (json!({ "sub": null }), Some(CredentialError::Claim("subject"))),
        (json!({ "sub": "" }), Some(CredentialError::Claim("subject"))),
        (json!({ "sub": "x".repeat(1024) }), None),
        (json!({ "sub": "x".repeat(1025) }), Some(CredentialError::Claim("subject"))),
        (json!({ "exp": null }), Some(CredentialError::Claim("exp"))),
        (json!({ "exp": "never" }), Some(CredentialError::Claim("exp"))),
        (json!({ "exp": -1 }), Some(CredentialError::Claim("exp"))),
        (json!({ "exp": 1e300 }), None),
        (json!({ "exp": NOW as f64 - 29.5 }), None),
        (json!({ "exp": NOW - 30 }), Some(CredentialError::Expired)),
        (json!({ "nbf": NOW + 30 }), None),
        (json!({ "nbf": NOW + 31 }), Some(CredentialError::Early)),
        (json!({ "nbf": "now" }), Some(CredentialError::Claim("nbf"))),
    ] {
        assert_eq!(validate(changes.clone(), rules()).err(), expected, "{changes}");
    }
}

#[test]
fn claims_are_read_as_providers_shape_them() {
    let shapes = json!({
        "oid": "0b1c", "uti": "u1",
        "scope": "openid invoice:verify", "scp": ["invoice:read"],
        "realm_access": { "roles": ["finance"] },
        "kubernetes.io": { "serviceaccount": { "name": "ledger" } },
        "https://example.com/roles": ["auditor"],
    });
    let token = validate(shapes, TokenRules { subject_claim: "oid".into(), ..rules() }).unwrap();
    assert_eq!(token.principal().as_str(), "jwt:https://login.example.com#0b1c");
    assert_eq!(token.id(), Some("u1"));
    assert!(
        token.has_scope("invoice:verify") && token.has_scope("invoice:read") && !token.has_scope("invoice")
    );
    assert!(token.has_claim("realm_access.roles", &json!("finance")));
    assert!(token.has_claim("kubernetes.io.serviceaccount.name", &json!("ledger")));
    assert!(token.has_claim("https://example.com/roles", &json!("auditor")));
    assert!(!token.has_claim("realm_access.roles", &json!("fin")) && token.claim("realm_access.x").is_none());
}

#[test]
fn unusable_keys_are_skipped() {
    let signer = Signer::new("ES256", "k");
    let changed = |changes| with(signer.jwk(), changes);
    let unusable = vec![
        changed(json!({ "use": "enc" })),
        changed(json!({ "key_ops": ["encrypt"] })),
        changed(json!({ "alg": "ECDH-ES" })),
        changed(json!({ "crv": "secp256k1" })),
        changed(json!({ "d": "AQAB" })),
        json!({ "kty": "oct", "k": "c2VjcmV0" }),
        json!({ "kty": "RSA", "e": "AQAB", "n": BASE64_URL_SAFE_NO_PAD.encode([0xc1; 128]) }),
        json!({ "kty": "AKP" }),
        json!(7),
    ];
    assert_eq!(KeySet::parse(json!({ "keys": unusable }).to_string().as_bytes()), Err(KeyError::NoUsableKey));
    assert_eq!(KeySet::parse(b"<html>"), Err(KeyError::NotAKeySet));

    let usable = changed(json!({ "use": "jwt-svid", "x5c": ["MIIB"], "issuer": ISSUER }));
    let mixed = json!({ "keys": ([unusable, vec![usable]].concat()), "spiffe_sequence": 1 });
    assert_eq!(error_of(&signer.sign(&valid()), &mixed), None);
    assert_eq!(KeySet::parse(format!("\u{feff}{mixed}").as_bytes()), Ok(key_set(&signer.jwks())));
}

#[test]
fn an_introspected_token_must_be_an_active_access_token_for_us() {
    for (changes, expected) in [
        (json!({}), None),
        (json!({ "iss": null, "token_type": "bearer" }), None),
        (json!({ "active": false }), Some(CredentialError::Inactive)),
        (json!({ "active": "true" }), Some(CredentialError::Inactive)),
        (json!({ "token_use": "refresh_token" }), Some(CredentialError::Inactive)),
        (json!({ "iss": "https://other.example.com" }), Some(CredentialError::Issuer)),
        (json!({ "aud": null }), Some(CredentialError::Claim("aud"))),
        (json!({ "token_type": "DPoP" }), Some(CredentialError::Claim("cnf"))),
    ] {
        let answer = with(claims(ISSUER, json!({ "active": true })), changes.clone());
        assert_eq!(Token::introspected(answer, &Arc::new(rules()), at(NOW)).err(), expected, "{changes}");
    }
}

#[test]
fn a_token_of_another_kind_is_no_access_token() {
    let signer = Signer::new("ES256", "k");
    let typed = |typ: &str| error_of(&signer.sign_with(json!({ "typ": typ }), &valid()), &signer.jwks());
    for typ in ["JWT", "JOSE", "at+jwt", "application/AT+JWT"] {
        assert_eq!(typed(typ), None, "{typ}");
    }
    for typ in ["logout+jwt", "application/secevent+jwt", "dpop+jwt"] {
        assert_eq!(typed(typ), Some(CredentialError::Kind), "{typ}");
    }
    for (changes, expected) in [
        (json!({ "typ": "Bearer" }), None),
        (json!({ "typ": "Refresh" }), Some(CredentialError::Kind)),
        (json!({ "typ": "ID" }), Some(CredentialError::Kind)),
        (
            json!({ "events": { "http://schemas.openid.net/event/backchannel-logout": {} } }),
            Some(CredentialError::Kind),
        ),
    ] {
        assert_eq!(validate(changes.clone(), rules()).err(), expected, "{changes}");
        let answer = with(claims(ISSUER, json!({ "active": true })), changes);
        assert_eq!(Token::introspected(answer, &Arc::new(rules()), at(NOW)).err(), expected);
    }
}

#[test]
fn a_null_in_an_introspection_answer_counts_as_absent() {
    for (field, expected) in
        [("nbf", None), ("cnf", None), ("token_type", None), ("exp", Some(CredentialError::Claim("exp")))]
    {
        let mut answer = claims(ISSUER, json!({ "active": true }));
        answer[field] = Value::Null;
        assert_eq!(Token::introspected(answer, &Arc::new(rules()), at(NOW)).err(), expected, "{field}");
    }
}

#[test]
fn each_providers_mark_of_an_id_or_refresh_token_refuses_it() {
    for (claim, access, others) in [
        ("token_use", "access", ["id", "refresh"]),
        ("tokenName", "access_token", ["id_token", "refresh_token"]),
        ("token_type", "Bearer", ["ID_TOKEN", "urn:ietf:params:oauth:token-type:refresh_token"]),
        ("tokenType", "access-token", ["id-token", "refresh-token"]),
        ("type", "user", ["IdToken", "refresh"]),
    ] {
        assert!(validate(json!({ claim: access }), rules()).is_ok(), "{claim}");
        for other in others {
            assert_eq!(
                validate(json!({ claim: other }), rules()).err(),
                Some(CredentialError::Kind),
                "{other}"
            );
        }
    }
}

#[test]
fn another_claim_may_take_the_place_of_aud() {
    let cognito = || TokenRules { audience_claim: "client_id".into(), ..rules() };
    let access = |client| json!({ "token_use": "access", "aud": null, "client_id": client });
    assert!(validate(access("a2a-gate"), cognito()).is_ok());
    assert_eq!(validate(access("other"), cognito()).err(), Some(CredentialError::Audience));
    assert_eq!(validate(json!({}), cognito()).err(), Some(CredentialError::Claim("audience")));
    assert_eq!(validate(access("a2a-gate"), rules()).err(), Some(CredentialError::Claim("aud")));
    let answer = with(claims(ISSUER, access("a2a-gate")), json!({ "active": true }));
    assert!(Token::introspected(answer, &Arc::new(cognito()), at(NOW)).is_ok());
}

#[test]
fn a_keys_numbers_are_read_however_they_are_padded() {
    let number =
        |jwk: &Value, name: &str| BASE64_URL_SAFE_NO_PAD.decode(jwk[name].as_str().unwrap()).unwrap();
    for (algorithm, names) in [("RS256", ["n", "e"]), ("ES256", ["x", "y"]), ("ES384", ["x", "y"])] {
        let (signer, stranger) = (Signer::new(algorithm, "k"), Signer::new(algorithm, "k"));
        for name in names {
            let (jwk, bytes) = (signer.jwk(), number(&signer.jwk(), name));
            let signed = BASE64_URL_SAFE_NO_PAD.encode([&[0][..], &bytes].concat());
            for spelling in [signed, base64::prelude::BASE64_STANDARD.encode(&bytes)] {
                let jwks = json!({ "keys": [with(jwk.clone(), json!({ name: spelling }))] });
                assert_eq!(key_set(&jwks), key_set(&signer.jwks()));
                assert_eq!(error_of(&signer.sign(&valid()), &jwks), None);
                assert_eq!(error_of(&stranger.sign(&valid()), &jwks), Some(CredentialError::Signature));
            }
        }
    }
    let mut signers = std::iter::repeat_with(|| Signer::new("ES256", "k"));
    let signer = signers.find(|signer| number(&signer.jwk(), "x")[0] == 0).unwrap();
    let short = BASE64_URL_SAFE_NO_PAD.encode(&number(&signer.jwk(), "x")[1..]);
    assert_eq!(
        error_of(&signer.sign(&valid()), &json!({ "keys": [with(signer.jwk(), json!({ "x": short }))] })),
        None
    );

    let weak = BASE64_URL_SAFE_NO_PAD.encode([[0; 128], [0xc1; 128]].concat());
    let weak = json!({ "keys": [{ "kty": "RSA", "e": "AQAB", "n": weak }] });
    assert_eq!(KeySet::parse(weak.to_string().as_bytes()), Err(KeyError::NoUsableKey));
}
