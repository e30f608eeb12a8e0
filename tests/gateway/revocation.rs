//! Streams and webhooks end with the credential that began them, but not merely because it expires.

use std::time::{Duration, SystemTime};

use gate_identity::testing::seconds;

use crate::harness::*;

/// Starts a task with a webhook at `path`, and gives the call that the agent got.
fn watched(gate: &Gate, client: &Client, path: &str) -> Call {
    gate.agent.will(Answer::Task(task("WORKING", &[])));
    client.send_with_webhook(gate.webhook(path)).ok();
    gate.agent.last()
}

/// Whether a notification is taken and delivered.
fn delivers(gate: &Gate, call: &Call, path: &str) -> bool {
    let earlier = gate.hooks.awaits(path, 0).len();
    let taken = gate.notify(call, status("WORKING")).is_ok();
    gate.hooks.awaits(path, earlier + usize::from(taken)).len() > earlier
}

#[test]
fn a_webhook_stops_when_its_key_or_token_is_withdrawn() {
    let gate = Gate::start(json!({}));
    let carol = gate.staff(json!({ "jti": "one", "employment": "temporary" }));
    let entry = |name: &str, expires: &str| {
        patched(key_holder(name)["api_key"].clone(), json!({ "expires": expires }))
    };
    let keys = |keys: Value| json!({ "callers": { "alice": { "api_key": keys } } });
    let (expired, live) = (entry("alice", "2020-01-01"), entry("next", "2100-01-01"));
    let temps_denied = json!({
        "callers": { "temps": { "jwt": { "issuer": "corp", "claims": { "employment": "temporary" } } } },
        "rules": [rule("staff", "allow", &["all"]), rule("temps", "deny", &["all"])],
    });
    for (path, client, patch, goes_on) in [
        ("/rotated", gate.alice(), keys(json!([expired, live])), true),
        ("/removed", gate.alice(), keys(json!([live])), false),
        ("/expired", gate.alice(), keys(json!([expired])), false),
        (
            "/other-id",
            carol.clone(),
            json!({ "issuers": { "corp": { "revoked": { "token_ids": "two" } } } }),
            true,
        ),
        (
            "/own-id",
            carol.clone(),
            json!({ "issuers": { "corp": { "revoked": { "token_ids": "one" } } } }),
            false,
        ),
        ("/denied", carol, temps_denied, false),
    ] {
        let call = watched(&gate, &client, path);
        assert!(delivers(&gate, &call, path));
        gate.reload(patch);
        assert_eq!(delivers(&gate, &call, path), goes_on, "{path}");
        gate.reload(json!({}));
    }
}

#[test]
fn a_webhook_stops_when_its_certificate_its_name_or_its_authority_is_withdrawn() {
    let gate = Gate::start_tls(json!({}));
    let issued = gate.authority.issue("spiffe://example.com/ledger/1");
    let call = watched(&gate, &gate.anonymous().tls(gate.authority.client(Some(&issued))), "/hook");
    gate.write("empty.crl", gate.authority.revoke(&[]));
    gate.write("revoked.crl", gate.authority.revoke(&[&issued.1]));
    gate.write("other-ca.pem", Authority::new().pem());
    for (trust, name, goes_on) in [
        (json!({ "crl": "empty.crl" }), "ledger", true),
        (json!({ "crl": "revoked.crl" }), "ledger", false),
        (json!({ "client_ca": "other-ca.pem" }), "ledger", false),
        (json!({}), "payroll", false),
        (json!({ "client_ca": ["other-ca.pem", "ca.pem"] }), "ledger", true),
    ] {
        let tls = patched(json!({ "cert": "server.pem", "key": "server.key", "client_ca": "ca.pem" }), trust);
        let ledger = json!({ "mtls": { "uri": format!("spiffe://example.com/{name}/*") } });
        gate.reload(json!({ "listen": { "tls": tls }, "callers": { "ledger": ledger } }));
        assert_eq!(delivers(&gate, &call, "/hook"), goes_on, "{tls} {name}");
    }
}

#[test]
fn a_stream_ends_when_its_key_is_removed() {
    let gate = Gate::start(json!({}));
    let [(_feed, removed), (feed, mut kept)] = [gate.alice(), gate.bob()].map(|it| gate.open_stream(&it));
    gate.reload(json!({ "callers": { "alice": key_holder("next") } }));
    removed.finish().is(UNAUTHENTICATED);
    feed.event(status("COMPLETED"));
    kept.awaits("COMPLETED");
}

#[test]
fn the_answer_to_a_send_outlasts_its_token_until_that_is_revoked() {
    let issuer =
        |revoked: Value| json!({ "issuers": { "corp": { "clock_skew": "0s", "revoked": revoked } } });
    let gate = Gate::start(issuer(json!({ "subjects": "nobody" })));
    let id = gate.staff(json!({})).start_task();
    let carol = gate.staff(json!({ "exp": seconds(SystemTime::now()) + 5 }));
    let [(feed, mut answer), (rest_feed, mut rest_answer)] =
        [RPC, REST_03].map(|it| gate.open_stream(&carol.via(it)));
    let _following = gate.agent.will_feed();
    carol.open(Method::Subscribe, json!({ "id": id })).finish().is(UNAUTHENTICATED);
    gate.refuses(UNAUTHENTICATED, || carol.hello());

    gate.reload(issuer(json!({ "subjects": "somebody" })));
    rest_feed.event(status("COMPLETED"));
    rest_answer.awaits("COMPLETED");
    feed.event(chunk(artifact("notes", &[text("after expiry")]), &["lastChunk"]));
    answer.awaits("after expiry");
    gate.reload(issuer(json!({ "subjects": "carol" })));
    answer.finish().is(UNAUTHENTICATED);
}

#[test]
fn the_answer_to_a_send_and_a_webhook_outlast_their_certificate() {
    let gate = Gate::start_tls(json!({}));
    let mut params = rcgen::CertificateParams::default();
    params.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
    let authority = rcgen::CertifiedIssuer::self_signed(params, rcgen::KeyPair::generate().unwrap()).unwrap();
    gate.write("brief-ca.pem", authority.pem());
    gate.reload(json!({
        "listen": { "tls": { "cert": "server.pem", "key": "server.key", "client_ca": "brief-ca.pem" } },
        "callers": { "ledger": { "mtls": { "dns": "ledger.example" } } },
    }));
    let mut params = rcgen::CertificateParams::new(["ledger.example".to_owned()]).unwrap();
    params.not_after = rcgen::date_time_ymd(1970, 1, 1) + Duration::from_secs(seconds(SystemTime::now()) + 5);
    let key = rcgen::KeyPair::generate().unwrap();
    let issued = (params.signed_by(&key, &authority).unwrap(), key);
    let ledger = gate.anonymous().tls(gate.authority.client(Some(&issued)));
    let call = watched(&gate, &ledger, "/hook");
    let (feed, mut answer) = gate.open_stream(&ledger);

    eventually("the listener to notice the expiry", || {
        gate.admin("/metrics")
            .body
            .lines()
            .any(|line| line.contains("certificate_expired") && !line.ends_with(" 0"))
    });
    assert!(!ledger.try_open(Method::Send, hello_with(json!({}))).is_ok_and(|reply| reply.finish().is_ok()));
    assert!(delivers(&gate, &call, "/hook"));
    feed.event(status("COMPLETED"));
    answer.awaits("COMPLETED");
}

#[test]
fn a_token_that_leaves_out_a_tested_claim_is_refused_with_that_cause() {
    let gate = Gate::start(json!({ "callers": { "anyone": { "jwt": { "issuer": "corp" } } } }));
    let lacking = |claim: &str| gate.staff(json!({ "groups": [], "_claim_names": { claim: "src1" } }));
    let reply = gate.refuses(FORBIDDEN, || lacking("groups").hello());
    assert_has(&gate.record(&reply)["cause"], "groups");
    lacking("wids").hello().ok();
}
