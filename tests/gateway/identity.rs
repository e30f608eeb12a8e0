//! Only a sound credential names a caller, and agents get the gateway's word and their own secret.

use std::time::SystemTime;

use aws_lc_rs::{digest, hmac, signature};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use gate_identity::testing::{Signer, claims, seconds};

use crate::harness::*;

fn encode(bytes: impl AsRef<[u8]>) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(bytes)
}

fn decode(text: &str) -> Vec<u8> {
    BASE64_URL_SAFE_NO_PAD.decode(text).unwrap()
}

fn staff_claims(issuer: &str) -> Value {
    claims(issuer, json!({ "groups": ["staff"] }))
}

fn now() -> u64 {
    seconds(SystemTime::now())
}

/// Checks `X-Gate-Identity` as an agent would, and gives its claims.
fn verified_identity(gate: &Gate) -> Value {
    let token = gate.agent.last().seen.header("x-gate-identity");
    let (signed, signature) = token.rsplit_once('.').unwrap();
    let [header, claims] = [0, 1]
        .map(|at| serde_json::from_slice::<Value>(&decode(signed.split('.').nth(at).unwrap())).unwrap());
    let jwks = gate.anonymous().fetch("/.well-known/jwks.json").ok();
    let key = jwks["keys"].items().iter().find(|key| key["kid"] == header["kid"]).unwrap();
    assert!(header["alg"] == "ES256" && key.get("d").is_none());
    let point = [vec![4], decode(&key["x"].text()), decode(&key["y"].text())].concat();
    let key = signature::UnparsedPublicKey::new(&signature::ECDSA_P256_SHA256_FIXED, point);
    key.verify(signed.as_bytes(), &decode(signature)).unwrap();
    claims
}

#[test]
fn a_token_needs_its_issuer_audience_subject_and_a_current_lifetime() {
    let gate = Gate::start(json!({}));
    for changes in [
        json!({ "sub": "" }),
        json!({ "aud": "account" }),
        json!({ "iss": "https://other.example" }),
        json!({ "exp": now() - 3600 }),
        json!({ "nbf": now() + 3600 }),
    ] {
        gate.refuses(UNAUTHENTICATED, || gate.staff(changes).hello());
    }
    for claim in ["sub", "aud", "iss", "exp"] {
        let token = gate.issuer.sign(&patched(staff_claims(ISSUER), json!({ claim: null })));
        gate.refuses(UNAUTHENTICATED, || gate.anonymous().bearer(&token).hello());
    }
    gate.staff(json!({ "aud": ["account", "a2a-gate"] })).hello().ok();
}

#[test]
fn each_algorithm_verifies_and_none_can_pose_as_another() {
    let (setup, key_server) = (Setup::new(), Site::start());
    let signers = ["RS256", "PS256", "ES256", "EdDSA"].map(|algorithm| Signer::new(algorithm, algorithm));
    setup.write("jwks.json", json!({ "keys": signers.each_ref().map(Signer::jwk) }));
    let gate = setup.start(json!({}));
    let (claims, outsider) = (staff_claims(ISSUER), Signer::new("ES256", "ES256"));
    for signer in &signers {
        gate.anonymous().bearer(&signer.sign(&claims)).hello().ok();
    }

    let unsigned = |algorithm: &str| {
        format!(
            "{}.{}",
            encode(json!({ "alg": algorithm, "kid": "RS256" }).to_string()),
            encode(claims.to_string())
        )
    };
    let keyed_by = |public: &[u8]| {
        let mac = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, public), unsigned("HS256").as_bytes());
        format!("{}.{}", unsigned("HS256"), encode(mac))
    };
    let own_keys = outsider.jwks();
    key_server.answers(move |_| Raw::json(&own_keys));
    for token in [
        unsigned("none") + ".",
        unsigned("None") + ".",
        keyed_by(&decode(&signers[0].jwk()["n"].text())),
        keyed_by(signers[0].jwk().to_string().as_bytes()),
        outsider.sign(&claims),
        outsider.sign_with(json!({ "jwk": outsider.jwk(), "kid": null }), &claims),
        outsider
            .sign_with(json!({ "jku": key_server.url(), "x5u": key_server.url(), "kid": "own" }), &claims),
    ] {
        gate.refuses(UNAUTHENTICATED, || gate.anonymous().bearer(&token).hello());
    }
    assert!(key_server.seen().is_empty());
}

#[test]
fn a_bad_credential_never_falls_back_and_two_kinds_need_both() {
    let both = patched(key_holder("vault"), json!({ "jwt": { "issuer": "corp", "subject": "vault" } }));
    let gate = Gate::start(json!({ "callers": { "vault": both } }));
    gate.refuses(UNAUTHENTICATED, || gate.alice().bearer("a.b.c").hello());
    gate.refuses(UNAUTHENTICATED, || gate.staff(json!({})).header("x-api-key", key("mallory")).hello());

    let token = gate.token(json!({ "sub": "vault", "groups": [] }));
    gate.stops(|| gate.caller("vault").hello());
    gate.stops(|| gate.anonymous().bearer(&token).hello());
    gate.caller("vault").bearer(&token).hello().ok();
    assert_eq!(gate.agent.last().seen.header("x-gate-caller"), format!("jwt:{ISSUER}#vault"));
}

#[test]
fn a_certificate_from_another_authority_names_nobody() {
    let gate = Gate::start_tls(json!({}));
    let showing = |authority: &Authority| {
        let client = gate
            .anonymous()
            .tls(gate.authority.client(Some(&authority.issue("spiffe://example.com/ledger/1"))));
        client.try_open(Method::Send, hello_with(json!({}))).is_ok_and(|reply| reply.finish().is_ok())
    };
    assert_eq!([showing(&Authority::new()), showing(&gate.authority)], [false, true]);
    assert_eq!(gate.agent.count(), 1);
}

#[test]
fn a_cached_token_dies_with_its_key_its_caller_or_its_revocation() {
    let gate = Gate::start(json!({}));
    let carol = gate.staff(json!({ "jti": "one" }));
    let revoked = |revoked: Value| json!({ "issuers": { "corp": { "revoked": revoked } } });
    gate.write("other.json", Signer::new("ES256", "first").jwks());
    for (patch, expected) in [
        (json!({ "issuers": { "corp": { "jwks_file": "other.json" } } }), UNAUTHENTICATED),
        (json!({ "issuers": { "corp": { "audience": "another" } } }), UNAUTHENTICATED),
        (json!({ "callers": { "staff": null } }), FORBIDDEN),
        (revoked(json!({ "subjects": ["carol"] })), UNAUTHENTICATED),
        (revoked(json!({ "token_ids": ["one"] })), UNAUTHENTICATED),
    ] {
        carol.hello().ok();
        gate.reload(patch);
        gate.refuses(expected, || carol.hello());
        gate.reload(json!({}));
    }
}

#[test]
fn api_keys_rotate_without_losing_tasks() {
    let gate = Gate::start(json!({}));
    let id = gate.alice().start_task();
    let keys = |expires: &str| {
        let old = patched(key_holder("alice")["api_key"].clone(), json!({ "expires": expires }));
        json!({ "callers": { "alice": { "api_key": [old, key_holder("renewed")["api_key"]] } } })
    };
    gate.reload(keys("2100-01-01T00:00:00Z"));
    gate.alice().get(&id).ok();
    gate.reload(keys("2020-01-01T00:00:00Z"));
    gate.refuses(UNAUTHENTICATED, || gate.alice().get(&id));
    gate.caller("renewed").get(&id).ok();
}

#[test]
fn a_stream_ends_when_its_token_is_revoked_or_has_been_expired_for_the_agents_timeout() {
    let gate =
        Gate::start(json!({ "issuers": { "corp": { "clock_skew": "0s" } }, "agent": { "timeout": "5s" } }));
    let (lasting_feed, mut lasting) = gate.open_stream(&gate.staff(json!({ "sub": "dave" })));
    let (_feed, revoked) = gate.open_stream(&gate.staff(json!({})).via(GRPC));
    let feed = gate.agent.will_feed();
    feed.event(started());
    let expiring = found("a token that is still good on arrival", || {
        Some(gate.staff(json!({ "exp": now() + 2 })).stream()).filter(|stream| stream.reply.status == 200)
    });
    expiring.finish().is(UNAUTHENTICATED);
    eventually("the agent's stream to close", || feed.is_closed());

    gate.reload(json!({ "issuers": { "corp": { "revoked": { "subjects": ["carol"] } } } }));
    revoked.finish().is(UNAUTHENTICATED);
    lasting_feed.event(status("COMPLETED"));
    lasting.awaits("COMPLETED");
}

#[test]
fn a_new_key_id_causes_one_shared_refetch_and_the_last_good_keys_stay() {
    let provider = Site::start();
    let (issuer, signers) = (provider.url(), ["old", "new"].map(|id| Signer::new("ES256", id)));
    let publish = |keys: Value| {
        let configuration = json!({ "issuer": issuer, "jwks_uri": format!("{issuer}/keys") });
        provider.answers(move |seen| Raw::json(if seen.target == "/keys" { &keys } else { &configuration }));
    };
    publish(signers[0].jwks());
    let gate = Gate::start(json!({ "issuers": { "corp": { "issuer": issuer, "jwks_file": null } } }));
    let [old, new] =
        signers.each_ref().map(|signer| gate.anonymous().bearer(&signer.sign(&staff_claims(&issuer))));
    old.hello().ok();

    let start = std::time::Instant::now();
    publish(json!({ "keys": signers.each_ref().map(Signer::jwk) }));
    eventually("the new key to be accepted", || new.hello().is_ok());
    provider.answers(|_| Raw::empty(500));
    let asked = provider.seen().len();
    for unknown in 0..30 {
        let token = signers[0].sign_with(json!({ "kid": unknown.to_string() }), &staff_claims(&issuer));
        gate.refuses(UNAUTHENTICATED, || gate.anonymous().bearer(&token).hello());
    }
    assert_eq!(provider.awaits("/keys", 2).len(), 2 + provider.seen().len() - asked);
    assert!(provider.seen().len() - asked <= start.elapsed().as_secs() as usize / 10);
    old.hello().ok();
    new.hello().ok();
}

#[test]
fn an_opaque_token_is_introspected_once() {
    let (setup, provider) = (Setup::new(), Site::start());
    setup.write("client-secret", "introspection-secret");
    provider.answers(|seen| {
        Raw::json(patched(staff_claims(ISSUER), json!({ "active": seen.to_string().contains("token=live") })))
    });
    let introspection = json!({
        "url": provider.url(),
        "client_id": "gate",
        "client_secret": { "file": "client-secret" },
        "cache": "1h",
    });
    let gate = setup.start(json!({ "issuers": { "corp": { "introspection": introspection } } }));
    (0..3).for_each(|_| drop(gate.anonymous().bearer("live").hello().ok()));
    assert_eq!(provider.seen().len(), 1);
    gate.refuses(UNAUTHENTICATED, || gate.anonymous().bearer("dead").hello());
}

#[test]
fn a_dpop_token_needs_a_fresh_proof_of_its_own_key() {
    let gate = Gate::start(json!({}));
    let (holder, thief) = (Signer::new("ES256", "holder"), Signer::new("ES256", "thief"));
    let token = gate.token(json!({ "cnf": { "jkt": holder.thumbprint() } }));
    let proving = |signer: &Signer, path: &str, changes: Value| {
        let proof = signer.proof(&format!("{PUBLIC_URL}{path}"), &token, SystemTime::now(), changes);
        gate.anonymous().header("authorization", format!("DPoP {token}")).header("dpop", proof)
    };
    gate.refuses(UNAUTHENTICATED, || gate.anonymous().bearer(&token).hello());
    gate.refuses(UNAUTHENTICATED, || proving(&thief, "/agents/agent", json!({})).hello());
    gate.refuses(UNAUTHENTICATED, || proving(&holder, "/agents/other", json!({})).hello());
    let once = proving(&holder, "/agents/agent", json!({}));
    once.hello().ok();
    gate.refuses(UNAUTHENTICATED, || once.hello());
    for path in ["/agents/agent/.well-known/agent-card.json", "/agents"] {
        let once = proving(&holder, path, json!({ "htm": "GET" }));
        once.fetch(path).ok();
        once.fetch(path).is(UNAUTHENTICATED);
    }
}

#[test]
fn a_certificate_bound_token_needs_its_certificate() {
    let gate = Gate::start_tls(json!({}));
    let [own, other] = [(); 2].map(|()| gate.authority.issue("workload.example"));
    let bound =
        gate.staff(json!({ "cnf": { "x5t#S256": encode(digest::digest(&digest::SHA256, own.0.der())) } }));
    gate.refuses(UNAUTHENTICATED, || bound.hello());
    gate.refuses(UNAUTHENTICATED, || bound.tls(gate.authority.client(Some(&other))).hello());
    bound.tls(gate.authority.client(Some(&own))).hello().ok();
}

#[test]
fn a_401_says_where_to_log_in_and_repeated_failures_lock_no_valid_caller_out() {
    let gate = Gate::start(json!({ "limits": { "failed_logins": "3/h" } }));
    let challenge = gate.anonymous().card().is(UNAUTHENTICATED).header("www-authenticate");
    let url = challenge.split("resource_metadata=\"").nth(1).unwrap().split('"').next().unwrap();
    assert_eq!(
        gate.anonymous().fetch(url.strip_prefix(PUBLIC_URL).unwrap()).ok()["authorization_servers"],
        json!([ISSUER])
    );

    let statuses = [(); 6].map(|()| gate.caller("mallory").hello().status);
    assert_eq!((statuses[0], statuses[5]), (401, 429));
    gate.alice().hello().ok();
    gate.staff(json!({})).hello().ok();
}

#[test]
fn the_identity_token_verifies_against_the_published_keys() {
    let gate = Gate::start(json!({ "agents": { "old": { "identity": "none" } } }));
    gate.alice().hello().ok();
    assert_eq!(verified_identity(&gate)["sub"], "key:alice");
    gate.staff(json!({ "act": { "sub": "planner" } })).hello().ok();
    let claims = verified_identity(&gate);
    assert_eq!(claims["sub"], gate.agent.last().seen.header("x-gate-caller"));
    assert_eq!(
        [&claims["aud"], &claims["callers"], &claims["act"]["sub"]],
        [&json!("agent"), &json!(["staff"]), &json!("planner")]
    );
    assert!(claims["exp"].as_u64().unwrap() < now() + 3600);

    gate.alice().via(RPC_01).hello().ok();
    assert_lacks(gate.agent.last().seen, "x-gate-");
}

#[test]
fn require_skill_makes_a_send_declare_one_that_it_may_see() {
    let rule = patched(
        rule("alice", "allow", &["all"]),
        json!({ "show_skills": ["verify", "audit"], "require_skill": true }),
    );
    let gate = Gate::start(json!({ "rules": [rule] }));
    for dialect in EVERY {
        let alice = gate.alice().via(dialect);
        let declaring =
            |skill: &str| alice.call(Method::Send, hello_with(json!({ "metadata": { "skillId": skill } })));
        gate.stops(|| alice.hello());
        gate.stops(|| declaring("pay"));
        for skill in ["verify", "audit"] {
            declaring(skill).ok();
            assert_eq!(verified_identity(&gate)["skill"], skill);
        }
    }
}

#[test]
fn an_agents_secret_goes_to_it_alone_even_if_it_echoes_it() {
    let (setup, secret) = (Setup::new(), "agent-secret-0123456789");
    setup.write("secret", format!("{secret}\n"));
    let gate = setup.start(json!({ "agent": { "credential": { "bearer": { "file": "secret" } } } }));
    for dialect in EVERY {
        let carol = gate.staff(json!({})).via(dialect);
        carol.hello().ok();
        assert_eq!(gate.agent.last().seen.header("authorization"), format!("Bearer {secret}"));
        for echo in [secret.to_owned(), secret.replacen('-', "\u{200B}-", 1)] {
            let notes = artifact("notes", &[text(&echo)]);
            gate.agent.will(Answer::Task(task("COMPLETED", std::slice::from_ref(&notes))));
            assert_lacks(carol.hello(), secret);
            gate.agent.will(Answer::Events(vec![started(), chunk(notes, &[]), status("COMPLETED")]));
            assert_lacks(carol.stream().finish(), secret);
            gate.agent.will(Answer::Error(-32603, format!("bad token {echo}")));
            assert_lacks(carol.hello(), secret);
        }
    }
    gate.agent.card_fetches().iter().for_each(|fetch| assert_has(fetch.header("authorization"), secret));
    gate.record(&gate.alice().hello());
    assert_lacks(gate.read("log") + &gate.read("audit.jsonl") + &gate.admin("/metrics").body, secret);
}

#[test]
fn an_agent_may_get_a_header_a_granted_token_or_the_callers_own() {
    let (setup, provider) = (Setup::new(), Site::start());
    setup.write("secret", "agent-secret-0123456789");
    provider.answers(|seen| {
        let token = if seen.to_string().contains("subject_token") {
            "exchanged-0123456789"
        } else {
            "granted-0123456789"
        };
        Raw::json(json!({ "access_token": token, "token_type": "Bearer", "expires_in": 3600 }))
    });
    let gate = setup.start(json!({}));
    let (token, secret) = (gate.token(json!({})), json!({ "file": "secret" }));
    let client = json!({ "token_url": provider.url(), "client_id": "gate", "client_secret": secret });
    for (credential, header, expected) in [
        (json!({ "header": { "name": "X-Agent-Key", "value": secret } }), "x-agent-key", "agent-secret"),
        (json!({ "oauth": client }), "authorization", "Bearer granted"),
        (json!({ "exchange": client }), "authorization", "Bearer exchanged"),
        (json!("caller"), "authorization", &token),
    ] {
        gate.reload(json!({ "agents": { "agent": { "credential": credential } } }));
        let asked = [(); 2].map(|()| {
            gate.anonymous().bearer(&token).hello().ok();
            assert_has(gate.agent.last().seen.header(header), expected);
            provider.seen().len()
        });
        assert_eq!(asked[0], asked[1], "a token was not reused");
    }
}
