//! `diff` tells every change that alters behaviour, no other, and no secret.

use gate_identity::testing::Signer;
use gate_policy::Diff;

use super::review::RULES;
use super::*;

const UNCHANGED: &str = "No caller gains or loses access.\n";

const FULL: &str = "version: 1
listen: { address: 127.0.0.1:8443, tls: { cert: c.pem, key: c.key, client_ca: ca.pem }, trusted_proxies: [10.0.0.1, 10.0.0.2] }
admin: { address: 127.0.0.1:9901 }
audit: { file: audit.jsonl }
state: { dir: data }
secret_key: [{ env: ONE }, { env: TWO }, { env: THREE }]
limits: { message_size: 1 MiB }
issuers: { corp: { issuer: https://login.example.com, audience: a2a-gate, jwks_file: keys.json, revoked: { subjects: eve } } }
callers:
  a: { jwt: { issuer: corp, claims: { groups: [a, b] } } }
  temps: { jwt: { issuer: corp, claims: { groups: temps } } }
  mesh: { mtls: { dns: mesh } }
agents:
  x: { url: ['http://x:1', 'http://x:2'], grpc_url: ['http://g:1', 'http://g:2'], timeout: 60s, input: { schema: order.json } }
rules:
  - { name: use, callers: [a, mesh], agents: x, allow: [send, get] }
  - { callers: temps, agents: x, deny: send }
rate_limits:
  - { name: fair-use, rate: 60/min }
  - { operations: get, rate: 5/s }
";

fn pem(base64: &str) -> String {
    format!("-----BEGIN CERTIFICATE-----\n{base64}\n-----END CERTIFICATE-----\n")
}

/// The policy and its files, with each `(from, to)` replaced wherever it occurs.
fn edited(keys: &[Value; 2], edits: &[(&str, &str)]) -> Policy {
    let edit = |text: &str| edits.iter().fold(text.to_owned(), |text, (from, to)| text.replace(from, to));
    let schema = edit(r#"{"type": "object", "properties": {"total": {"$ref": "money.json"}}}"#);
    let files = folder(&[
        ("order.json", &schema),
        ("moved.json", &schema),
        ("money.json", &edit(r#"{"type": "integer"}"#)),
        ("keys.json", &edit(&json!({ "keys": keys }).to_string())),
        ("ca.pem", &edit(&(pem("AAAA") + &pem("BBBB")))),
    ]);
    load_text(&edit(FULL), files.path(), Mode::Check).unwrap()
}

fn diff_after(edits: &[(&str, &str)]) -> String {
    let keys = ["first", "second"].map(|id| Signer::new("ES256", id).jwk());
    let reversed = [keys[1].clone(), keys[0].clone()];
    Diff::between(&edited(&keys, &[]), &edited(&reversed, edits)).to_string()
}

#[test]
fn every_kind_of_setting_is_compared() {
    for (from, to, expected) in [
        ("  - { name: fair-use, rate: 60/min }\n", "", "~ rate limit fair-use is removed"),
        ("60/min", "60/min, mode: observe", "~ rate limit fair-use sets `mode` to observe"),
        ("5/s", "6/s", "`rate_limits` from { operations: get, rate: 5/s } to { operations: get, rate: 6/s }"),
        (
            "  - { callers: temps, agents: x, deny: send }\n",
            "",
            "drops `rules`, which was { agents: x, callers: temps, deny: send }",
        ),
        ("10.0.0.2", "0.0.0.0/0", "`listen.trusted_proxies`: adds 0.0.0.0/0; removes 10.0.0.2"),
        ("1 MiB", "2 MiB", "`limits.message_size` from 1048576 to 2097152"),
        ("9901", "9902", "`admin.address`"),
        ("audit: { file: audit.jsonl }", "workers: 2", "drops `audit.file`"),
        ("dir: data", "dir: other", "`state.dir` from data to other"),
        ("{ env: ONE }, { env: TWO }", "{ env: TWO }, { env: ONE }", "changes `secret_key`"),
        ("subjects: eve", "token_ids: eve", "loses the revocation of subject eve"),
        ("a2a-gate,", "a2a-gate, audience_claim: client_id,", "sets `audience_claim`"),
        ("dns: mesh", "uri: mesh", "gains certificates for the URI mesh"),
        ("groups: temps } }", "groups: temps } }, hide: history", "~ caller temps sets `hide`"),
        ("'http://g:1', 'http://g:2'", "'http://g:2', 'http://g:1'", "changes `grpc_url`"),
        ("timeout: 60s", "timeout: 60s, follow_up: {}", "sets `follow_up` to {}"),
        ("timeout: 60s", "timeout: 60s, artifacts: []", "sets `artifacts` to []"),
        ("schema: order.json", "schema: order.json, keep: '*'", "sets `input.keep` to *"),
        ("integer", "number", "`input.schema`: new content in order.json"),
        ("second", "third", "`jwks_file`: new content in keys.json"),
        ("BBBB", "CCCC", "`listen.tls.client_ca`: new content in ca.pem"),
        ("ca.pem", "absent.pem", "`listen.tls.client_ca` from ca.pem to absent.pem"),
    ] {
        let said = diff_after(&[(from, to)]);
        assert!(said.contains(expected), "{to}: {said}");
    }
}

#[test]
fn layout_spelling_order_and_stated_defaults_change_nothing() {
    let edits = [
        ("[10.0.0.1, 10.0.0.2]", "[10.0.0.2, '10.0.0.1']"),
        ("{ env: TWO }, { env: THREE }", "{ env: THREE }, { env: TWO }"),
        ("1 MiB", "1024 KiB, retries: 1"),
        ("[a, b]", "[b, a]"),
        ("[send, get]", "[get, send], any_task: no"),
        (":1'", ":9'"),
        (":2'", ":1'"),
        (":9'", ":2'"),
        (
            "60s",
            "1m, unicode: strip, identity: signed, ownership: gateway, owner: principal, forward_headers: []",
        ),
        ("a2a-gate,", "[a2a-gate], audience_claim: aud, clock_skew: 30s, refresh: 300s, max_stale: 24h,"),
        ("order.json", "moved.json, mode: enforce"),
        (r#"{"type": "integer"}"#, "{\n  \"type\": \"integer\"\n}"),
        (
            "{ operations: get, rate: 5/s }",
            "{ rate: 5 per second, per: principal, callers: '*', operations: [get] }",
        ),
        (
            "rules:",
            "# Who may do what\ntests: { caller: a, agent: x, operation: get, expect: allow }\nrules:",
        ),
        ("AAAA", "ZZZZ"),
        ("BBBB", "AAAA"),
        ("ZZZZ", "BBBB"),
    ];
    assert_eq!(diff_after(&edits), UNCHANGED);
    let keys = ["first", "second"].map(|id| Signer::new("ES256", id).jwk());
    let (plain, stated) = (edited(&keys, &[]), edited(&keys, &edits));
    assert_eq!((plain.issuers, plain.limits), (stated.issuers, stated.limits));
}

#[test]
fn a_pasted_secret_is_never_shown() {
    let keys = ["first", "second"].map(|id| Signer::new("ES256", id).jwk());
    for edit in [
        ("ONE", "sk-Hunter2"),
        ("c.key", "Hunter2"),
        ("9901", "9901, token: { env: Hunter2 }"),
        ("jwks_file: keys.json", "jwks_url: 'https://keys.example/?key=Hunter2'"),
        ("version: 1", "version: 1\nsigning_key: Hunter2"),
        (
            "version: 1",
            "version: 1\ntelemetry: { otlp: { endpoint: 'http://c', headers: { key: { file: Hunter2 } } } }",
        ),
        ("60s", "60s, credential: { header: { name: x-key, value: { env: Hunter2 } } }"),
    ] {
        let (plain, pasted) = (edited(&keys, &[]), edited(&keys, &[edit]));
        for diff in [Diff::between(&plain, &pasted), Diff::between(&pasted, &plain)] {
            assert!(!diff.is_empty() && !json!(diff).to_string().contains("Hunter2"), "{diff}");
        }
    }
}

#[test]
fn a_diff_lists_gains_losses_and_orphans() {
    let text = format!("{CAST}{RULES}");
    let after = |changed: String| Diff::between(&policy(&text), &policy(&changed)).to_string();
    assert_eq!(after(format!("# a comment\n{RULES}{CAST}")), "No caller gains or loses access.\n");
    assert_eq!(
        after(text.replace("keep, callers: b", "keep, callers: a")),
        "- a on x loses cancel\n+ b on x gains cancel\n~ rule keep changes `callers` from b to a\n"
    );
    assert!(
        after(text.replace("cancel] }", "cancel], any_task: true }"))
            .contains("+ b on x gains send (may name anyone's task)")
    );
    assert!(
        after(text.replace(", claims: { groups: a }", "")).contains("+ caller a gains all tokens of corp\n")
    );
    assert!(after(text.replace("y: {", "z: {")).contains("agent y is removed or renamed, which orphans"));

    let keyed = |keys: &str| policy(&format!("{text}secret_key: {keys}"));
    assert!(
        Diff::between(&keyed("{ env: OLD }"), &keyed("[{ env: NEW }, { env: OLD }]")).warnings.is_empty()
    );
    assert!(
        Diff::between(&keyed("{ env: OLD }"), &keyed("{ env: NEW }")).warnings[0]
            .contains("no longer has env OLD")
    );
}

#[test]
fn a_diff_lists_changed_settings_without_their_secrets() {
    let text = format!(
        "{HEAD}{ANYONE}agents: {{ x: {{ url: 'http://x:1', credential: {{ bearer: {{ env: OLD }} }}, \
         artifacts: [{{ name: verdict, media_types: text/plain }}] }} }}"
    );
    let load = |text: &str| load_text(text, Path::new(""), Mode::Check).unwrap();
    for (from, to, expected) in [
        ("'http://x:1'", "['http://x:1']", "No caller gains or loses access."),
        ("x:1", "z:2", "~ agent x changes `url` from http://x:1 to http://z:2"),
        ("OLD", "sk-hunter2", "~ agent x changes `credential.bearer.env`"),
        ("text/plain", "text/plain, mode: observe", "~ agent x sets `artifacts[verdict].mode` to observe"),
        ("a2a-gate }", "a2a-gate, clock_skew: 1h }", "~ issuer corp sets `clock_skew` to 1h"),
    ] {
        assert_eq!(
            Diff::between(&load(&text), &load(&text.replace(from, to))).to_string().trim_end(),
            expected
        );
    }
}
