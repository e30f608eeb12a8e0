//! Issuers, proofs and certificates for tests. Every key is made afresh.

#![expect(clippy::unwrap_used, reason = "a broken fixture should fail its test")]

use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use aws_lc_rs::encoding::AsDer;
use aws_lc_rs::rsa::{KeyPair, KeySize};
use aws_lc_rs::signature::{
    ECDSA_P256_SHA256_FIXED_SIGNING, ECDSA_P384_SHA384_FIXED_SIGNING, EcdsaKeyPair, Ed25519KeyPair,
};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use jsonwebtoken::jwk::{Jwk, ThumbprintHash};
use jsonwebtoken::{Algorithm, EncodingKey};
use serde_json::{Value, json};
use x509_parser::der_parser::parse_der;

use crate::api_key::sha256;
use crate::signing::encode;
use crate::{Certificate, KeySet, Token, TokenRules, Unverified, random_token};

/// The audience that [`rules`] asks for.
pub const AUDIENCE: &str = "a2a-gate";

/// A private key that signs as an issuer or as a DPoP client would.
pub struct Signer {
    id: String,
    algorithm: Algorithm,
    key: EncodingKey,
}

impl Signer {
    /// A new key for the named JWS algorithm.
    pub fn new(algorithm: &str, id: &str) -> Self {
        let algorithm = algorithm.parse().unwrap();
        let curve = |curve| {
            EncodingKey::from_ec_der(EcdsaKeyPair::generate(curve).unwrap().to_pkcs8v1().unwrap().as_ref())
        };
        let key = match algorithm {
            Algorithm::ES256 => curve(&ECDSA_P256_SHA256_FIXED_SIGNING),
            Algorithm::ES384 => curve(&ECDSA_P384_SHA384_FIXED_SIGNING),
            Algorithm::EdDSA => {
                EncodingKey::from_ed_der(Ed25519KeyPair::generate().unwrap().to_pkcs8v1().unwrap().as_ref())
            }
            _ => {
                // The signer wants PKCS#1, which is the third field of PKCS#8.
                let pkcs8 = KeyPair::generate(KeySize::Rsa2048).unwrap().as_der().unwrap();
                let (_, fields) = parse_der(pkcs8.as_ref()).unwrap();
                EncodingKey::from_rsa_der(fields[2].as_slice().unwrap())
            }
        };
        Self { id: id.to_owned(), algorithm, key }
    }

    /// The public key, with `kid` and `alg`.
    pub fn jwk(&self) -> Value {
        with(json!(self.public()), json!({ "kid": self.id }))
    }

    /// A JWK set of this key alone.
    pub fn jwks(&self) -> Value {
        json!({ "keys": [self.jwk()] })
    }

    /// The `jkt` of a token bound to this key.
    pub fn thumbprint(&self) -> String {
        self.public().thumbprint(ThumbprintHash::SHA256).unwrap()
    }

    /// A JWT with these claims.
    pub fn sign(&self, claims: &Value) -> String {
        self.sign_with(json!({}), claims)
    }

    /// A JWT whose usual header is changed as by [`with`].
    pub fn sign_with(&self, header: Value, claims: &Value) -> String {
        let header = with(json!({ "alg": self.algorithm, "kid": self.id }), header);
        let signed = format!("{}.{}", encode(&header), encode(claims));
        format!(
            "{signed}.{}",
            jsonwebtoken::crypto::sign(signed.as_bytes(), &self.key, self.algorithm).unwrap()
        )
    }

    /// A DPoP proof for a POST to `url`, with its claims changed as by [`with`].
    pub fn proof(&self, url: &str, access_token: &str, now: SystemTime, changes: Value) -> String {
        let claims = json!({
            "jti": random_token().unwrap(),
            "htm": "POST",
            "htu": url,
            "iat": seconds(now),
            "ath": BASE64_URL_SAFE_NO_PAD.encode(sha256(access_token.as_bytes())),
        });
        self.sign_with(json!({ "typ": "dpop+jwt", "jwk": self.jwk(), "kid": null }), &with(claims, changes))
    }

    fn public(&self) -> Jwk {
        Jwk::from_encoding_key(&self.key, self.algorithm).unwrap()
    }
}

/// `base` with the fields of `changes` set, or removed where they are null.
pub fn with(mut base: Value, changes: Value) -> Value {
    let fields = base.as_object_mut().unwrap();
    fields.extend(changes.as_object().unwrap().clone());
    fields.retain(|_, value| !value.is_null());
    base
}

/// A time as a JWT writes it.
pub fn seconds(time: SystemTime) -> u64 {
    time.duration_since(UNIX_EPOCH).unwrap().as_secs()
}

/// The default rules for an issuer.
pub fn rules(name: &str, issuer: &str) -> TokenRules {
    TokenRules {
        name: name.into(),
        issuer: issuer.to_owned(),
        audiences: vec![AUDIENCE.to_owned()],
        audience_claim: "aud".to_owned(),
        subject_claim: "sub".to_owned(),
        clock_skew: Duration::from_secs(30),
        require_binding: false,
    }
}

/// Valid claims until the year 2100, changed as by [`with`].
pub fn claims(issuer: &str, changes: Value) -> Value {
    with(json!({ "iss": issuer, "aud": AUDIENCE, "sub": "alice", "exp": 4_102_444_800_u64 }), changes)
}

/// A verified token with these [`claims`].
pub fn token(name: &str, issuer: &str, changes: Value) -> Arc<Token> {
    let signer = Signer::new("ES256", "test");
    let keys = KeySet::parse(signer.jwks().to_string().as_bytes()).unwrap();
    let jwt = signer.sign(&claims(issuer, changes));
    let rules = Arc::new(rules(name, issuer));
    Arc::new(Token::verify(&Unverified::parse(&jwt).unwrap(), &keys, &rules, UNIX_EPOCH).unwrap())
}

/// A certificate with these names. One that holds `://` is a URI.
pub fn certificate(names: &[&str]) -> Arc<Certificate> {
    let mut params = rcgen::CertificateParams::default();
    params.subject_alt_names.extend(names.iter().map(|&name| match name.contains("://") {
        true => rcgen::SanType::URI(name.try_into().unwrap()),
        false => rcgen::SanType::DnsName(name.try_into().unwrap()),
    }));
    let certificate = params.self_signed(&rcgen::KeyPair::generate().unwrap()).unwrap();
    Arc::new(Certificate::from_verified_der(certificate.der()).unwrap())
}
