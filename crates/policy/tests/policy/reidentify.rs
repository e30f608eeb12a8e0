//! Streams and webhooks under a later policy.

use gate_policy::CallerSnapshot;
use gate_protocol::Operation;

use super::*;

const HOUR: Duration = Duration::from_secs(3600);

fn with_issuer(settings: &str, callers: &str) -> Policy {
    let head = HEAD.replace("audience: a2a-gate", settings);
    load_text(&format!("{head}{callers}"), Path::new(""), Mode::Check).unwrap()
}

/// A caller `batch` with these keys, each with its date of expiry.
fn with_keys(keys: &[(&str, &str)]) -> Policy {
    let keys: Vec<_> =
        keys.iter().map(|(key, date)| json!({ "sha256": digest(key), "expires": date })).collect();
    policy(&format!("callers: {{ batch: {{ api_key: {} }} }}", json!(keys)))
}

fn stored(caller: &Caller) -> CallerSnapshot {
    serde_json::from_str(&serde_json::to_string(&caller.snapshot()).unwrap()).unwrap()
}

fn names<E>(caller: Result<Caller, E>) -> Option<String> {
    Some(caller.ok()?.names().cloned().collect::<Vec<_>>().join(" "))
}

#[test]
fn a_token_is_tested_again_on_the_claims_that_it_had() {
    let claims =
        json!({ "sub": "ann", "jti": "t1", "groups": ["temps"], "exp": testing::seconds(now() + HOUR) });
    let caller = identify(&policy(ANYONE), &with_token(claims));
    let usual = "audience: a2a-gate";
    let narrowed = |jwt: &str| format!("callers: {{ a: {{ jwt: {{ issuer: corp, {jwt} }} }} }}");
    let two =
        "callers: { a: { jwt: { issuer: corp } }, b: { jwt: { issuer: corp, claims: { groups: temps } } } }";
    let other_issuer = HEAD.replace("login.", "other.") + ANYONE;
    for (later, expected) in [
        (policy(ANYONE), Some("a")),
        (policy(two), Some("a b")),
        (with_issuer("audience: [a2a-gate, more], revoked: { token_ids: t2 }", ANYONE), Some("a")),
        (with_issuer(&format!("{usual}, revoked: {{ token_ids: t1 }}"), ANYONE), None),
        (with_issuer(&format!("{usual}, revoked: {{ subjects: ann }}"), ANYONE), None),
        (with_issuer(&format!("{usual}, require_binding: true"), ANYONE), None),
        (with_issuer(&format!("{usual}, subject_claim: jti"), ANYONE), None),
        (with_issuer("audience: other", ANYONE), None),
        (load_text(&other_issuer, Path::new(""), Mode::Check).unwrap(), None),
        (policy(&narrowed("subject: bob")), None),
        (policy(&narrowed("claims: { groups: staff }")), None),
        (policy(&narrowed("scopes: write")), None),
    ] {
        assert_eq!(names(gate_policy::reidentify(&later, &caller)).as_deref(), expected);
        assert_eq!(
            names(gate_policy::restore_caller(&later, &stored(&caller), now() + 2 * HOUR)).as_deref(),
            expected
        );
    }
}

#[test]
fn a_webhook_outlasts_a_rotation_but_not_its_key_or_the_last_live_one() {
    let (past, future) = ("2020-01-01", "2100-01-01");
    let caller = identify(&with_keys(&[("old", future)]), &Proven::new(None, Some(digest("old")), None));
    for (keys, webhook, stream) in [
        (&[("old", future)][..], true, true),
        (&[("old", past), ("new", future)], true, false),
        (&[("new", future)], false, false),
        (&[("old", past)], false, false),
        (&[("old", past), ("new", past)], false, false),
    ] {
        let later = with_keys(keys);
        assert_eq!(gate_policy::restore_caller(&later, &stored(&caller), now()).is_ok(), webhook, "{keys:?}");
        assert_eq!(gate_policy::reidentify(&later, &caller).is_ok(), stream, "{keys:?}");
    }
    let expiring = with_keys(&[("old", "2030-01-01")]);
    let expiry = gate_policy::reidentify(&expiring, &caller).unwrap().expires().unwrap();
    assert!(gate_policy::restore_caller(&expiring, &stored(&caller), expiry - HOUR).is_ok());
    assert!(gate_policy::restore_caller(&expiring, &stored(&caller), expiry).is_err());
    let moved = policy(&format!("callers: {{ other: {{ api_key: {{ sha256: {} }} }} }}", digest("old")));
    assert!(
        gate_policy::restore_caller(&moved, &stored(&caller), now()).is_err()
            && gate_policy::reidentify(&moved, &caller).is_err()
    );
}

#[test]
fn an_end_user_stays_only_while_its_service_may_name_users() {
    let portal = policy("callers: { a: { jwt: { issuer: corp }, on_behalf_of: { claim: user } } }");
    let caller = identify(&portal, &with_token(json!({ "user": "bob" })));
    assert_eq!(
        gate_policy::restore_caller(&portal, &stored(&caller), now()).unwrap().principal(),
        caller.principal()
    );
    assert!(gate_policy::restore_caller(&policy(ANYONE), &stored(&caller), now()).is_err());
}

#[test]
fn a_snapshot_without_credentials_goes_by_its_callers() {
    let restores = |policy: &Policy, principal: &str, caller: &str| {
        let snapshot =
            serde_json::from_value(json!({ "principal": principal, "callers": [caller] })).unwrap();
        gate_policy::restore_caller(policy, &snapshot, now()).is_ok()
    };
    assert!(restores(&with_keys(&[("any", "2100-01-01")]), "key:batch", "batch"));
    assert!(!restores(&with_keys(&[("any", "2020-01-01")]), "key:batch", "batch"));
    let mesh = policy("callers: { batch: { mtls: { uri: 'spiffe://mesh/*' } } }");
    assert!(restores(&mesh, "mtls:spiffe://mesh/a", "batch"));
    assert!(!restores(&mesh, "mtls:spiffe://other/a", "batch") && !restores(&mesh, "key:batch", "batch"));
    let ann = format!("jwt:{ISS}#ann");
    assert!(restores(&policy(ANYONE), &ann, "a") && !restores(&policy(ANYONE), &ann, "gone"));
    assert!(!restores(&with_issuer("audience: a2a-gate, revoked: { subjects: ann }", ANYONE), &ann, "a"));
}

#[test]
fn stored_credentials_keep_their_spelling() {
    let stored = json!({
        "principal": "key:batch",
        "callers": ["batch"],
        "credentials": {
            "shown": { "secs_since_epoch": 1_800_000_000, "nanos_since_epoch": 0 },
            "claims": null,
            "key": digest("k").to_string(),
            "chain": [],
        },
    });
    let caller = identify(&with_keys(&[("k", "2100-01-01")]), &Proven::new(None, Some(digest("k")), None));
    assert_eq!(json!(caller.snapshot()), stored);
}

#[test]
fn only_the_answer_to_a_send_outlasts_its_credential() {
    let policy = policy(&format!(
        "callers:
          token: {{ jwt: {{ issuer: corp }} }}
          key: {{ api_key: {{ sha256: {}, expires: 2030-01-01 }} }}
          certificate: {{ mtls: {{ dns: a.example }} }}
agents: {{ x: {{ url: 'http://x:1', timeout: 1h }} }}",
        digest("k")
    ));
    for proven in [
        with_token(json!({})),
        Proven::new(None, Some(digest("k")), None),
        Proven::new(None, None, Some(testing::certificate(&["a.example"]))),
    ] {
        let caller = identify(&policy, &proven);
        let deadline = |operation| caller.stream_deadline(&policy.agents[0], operation).unwrap();
        assert_eq!(deadline(Operation::Subscribe), caller.expires().unwrap());
        assert_eq!(deadline(Operation::Send), caller.expires().unwrap() + HOUR);
    }
}
