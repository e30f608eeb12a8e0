//! Files as people save them, includes and secrets.

use gate_policy::{Credential, load};
use gate_protocol::Version;

use super::*;

fn load_bytes(bytes: &[u8]) -> Result<Policy, Diagnostics> {
    let folder = folder(&[]);
    fs::write(folder.path().join("p.yaml"), bytes).unwrap();
    load(&folder.path().join("p.yaml"), Mode::Check)
}

#[test]
fn encodings_anchors_and_spellings_load_the_same() {
    let text = format!(
        "---\n{HEAD}x-base: &base {{ url: 'http://x:1', timeout: 2 minutes, protocol: 1.0 }} # shared é
callers: {{ no: {{ api_key: {{ sha256: {} }} }} }}
agents: {{ x: {{ <<: *base, protocol: 0.1 }}, 007: *base }}
rules: {{ callers: no, agents: [x, 007], allow: all, any_task: Yes }}
limits: {{ message_size: 4 MiB, header_size: 8kB, connections: 10_000, default_rate: 60/minute, failed_logins: 5 per 10s }}
",
        digest("k").to_string().to_uppercase(),
    );
    let utf16: Vec<_> = format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in
        [text.clone().into_bytes(), format!("\u{feff}{}", text.replace('\n', "\r\n")).into_bytes(), utf16]
    {
        let policy = load_bytes(&bytes).unwrap();
        let (x, limits) = (policy.agent("x").unwrap(), &policy.limits);
        assert_eq!((x.timeout.as_secs(), &x.protocol[..]), (120, &[Version::V0_1][..]));
        assert_eq!(policy.agent("007").unwrap().protocol, [Version::V1_0]);
        assert_eq!((limits.message_size, limits.header_size, limits.connections), (4 << 20, 8000, 10_000));
        assert_eq!(
            [limits.default_rate, limits.failed_logins].map(|rate| rate.to_string()),
            ["60/min", "5/10s"]
        );
        assert_eq!(
            identify(&policy, &Proven::new(None, Some(digest("k")), None)).principal().as_str(),
            "key:no"
        );
    }
}

#[test]
fn what_is_ambiguous_names_its_cause() {
    for (text, words) in [
        ("limits: { message_size: 4M }", "such as `512 KiB`"),
        ("limits: { connections: '1,000' }", "digits alone"),
        ("limits: { header_timeout: 10 }", "with a unit"),
        ("limits: { default_rate: 0/s }", "above zero"),
        ("limits: { json_depth: 5000 }", "must be from"),
        ("workers: 1\nworkers: 2", "defined twice"),
        ("workers:\u{a0}1\nlimits: {}", "line 5 has a no-break space"),
        ("workers: !env N", "the tag `!env`"),
        ("---\nworkers: 1", "second YAML document"),
        ("rules: { callers: *, agents: x }", "put quotes around"),
        ("agents: { x: { url: '${URL}' } }", "variables are not filled in"),
        (
            "agents: { x: { url: 'http://x:1' } }\nrules: { callers: 'a, b', agents: x, allow: all }",
            "in brackets",
        ),
    ] {
        assert_refused(try_load(&format!("{ANYONE}{text}")), words);
    }
    assert_refused(load_bytes(b"version: 1 # caf\xe9"), "not UTF-8");
    assert_refused(load_bytes(b"# nothing\n"), "the file is empty");
    assert_refused(load_bytes(b"version: 2"), "reads version 1");
}

#[test]
fn bombs_are_refused() {
    let doubling: String = (1..40).map(|n| format!("x-{n}: &a{n} [*a{0}, *a{0}]\n", n - 1)).collect();
    assert_refused(try_load(&format!("{ANYONE}x-0: &a0 lol\n{doubling}")), "aliases written out");
    let nested = |depth| format!("{ANYONE}x-deep: {}{}", "[".repeat(depth), "]".repeat(depth));
    assert!(try_load(&nested(63)).is_ok());
    assert_refused(try_load(&nested(64)), "nested more than 64");
    assert_refused(try_load("x-loop: &a [*a]"), "its own anchor");
    assert_refused(load_bytes(&vec![b' '; (16 << 20) + 1]), "larger than 16 MiB");
}

#[test]
fn each_team_owns_a_file() {
    let main = format!("{HEAD}{ANYONE}include: [teams/*.yaml, teams/one.yaml]");
    let one = "agents: { x: { url: 'http://x:1', input: { schema: s.json } } }";
    let root = folder(&[
        ("[a]/p.yaml", &main),
        ("[a]/teams/one.yaml", one),
        ("[a]/teams/s.json", "{}"),
        ("[a]/teams/.draft.yaml", "["),
    ]);
    let (path, added) = (root.path().join("[a]/p.yaml"), root.path().join("[a]/teams/two.yaml"));
    let policy = load(&path, Mode::Check).unwrap();
    assert_eq!((policy.agents.len(), gate_policy::watched_files(&policy).len()), (1, 3));

    fs::write(&added, "# nothing yet").unwrap();
    assert!(load(&path, Mode::Check).is_ok());
    fs::write(&added, "\nagents: { x: { url: 'http://y:1' } }\nlisten: {}").unwrap();
    assert!(gate_policy::watched_files(&policy).contains(&added));
    let faults = load(&path, Mode::Check).unwrap_err();
    assert!(faults.files().contains(&added));
    for words in
        ["agent `x` is defined twice", "one.yaml:1:", "two.yaml:2:", "only the main file may set `listen`"]
    {
        assert!(faults.to_string().contains(words), "{faults}");
    }
    assert_refused(try_load(&format!("{ANYONE}include: absent.yaml")), "cannot read `absent.yaml`");
}

#[test]
fn secrets_are_read_to_serve_and_not_to_check() {
    let folder = folder(&[
        ("token", "s3cret\r\n"),
        ("short", "too short\n"),
        ("lines", "a\nb\n"),
        ("word", "رمز\n"),
        ("hidden", "a\u{200b}b"),
    ]);
    let loading = |secret: &str, more: &str, mode| {
        let agents = format!("agents: {{ x: {{ url: 'http://x:1', credential: {{ bearer: {secret} }} }} }}");
        let callers = format!("callers: {{ a: {{ api_key: {{ sha256: {} }} }} }}", digest("k"));
        load_text(
            &format!("version: 1\nlisten: {{ address: 127.0.0.1:1 }}\n{callers}\n{agents}\n{more}"),
            folder.path(),
            mode,
        )
    };
    let policy = loading("{ file: token }", "", Mode::Serve).unwrap();
    assert!(
        matches!(&policy.agents[0].credential, Credential::Bearer(secret) if secret.expose() == b"s3cret")
    );
    assert!(
        policy.sources.contains(&folder.path().join("token")) && !format!("{policy:?}").contains("s3cret")
    );
    assert!(
        loading("{ file: token }", "admin: { address: 127.0.0.1:2, token: { file: word } }", Mode::Serve)
            .is_ok()
    );
    for (secret, more, words) in [
        ("{ file: absent }", "", "cannot read `absent`"),
        ("{ env: A2A_GATE_TEST_UNSET }", "", "not set"),
        ("{ file: lines }", "", "one line"),
        ("{ file: token }", "secret_key: { file: short }", "cannot use this key"),
        ("{ file: token }", "signing_key: short", "private key"),
        ("{ file: token }", "admin: { address: 127.0.0.1:2, token: { file: hidden } }", "visible UTF-8"),
    ] {
        assert!(loading(secret, more, Mode::Check).is_ok());
        assert_refused(loading(secret, more, Mode::Serve), words);
    }
}

#[test]
fn a_mistyped_key_and_decomposed_text_draw_warnings() {
    let jwk = testing::Signer::new("ES256", "k").jwk();
    let keys = ["sig", "enc", "SIG"].map(|purpose| testing::with(jwk.clone(), json!({ "use": purpose })));
    let files = folder(&[("keys.json", &json!({ "keys": keys }).to_string())]);
    let head = HEAD.replace(
        "a2a-gate }",
        "a2a-gate, jwks_file: keys.json, revoked: { subjects: [Jos\u{e9}, Zoe\u{308}] } }",
    );
    let said = load_text(&format!("{head}{ANYONE}"), files.path(), Mode::Check).unwrap().warnings.to_string();
    assert!(said.contains("key 3 of") && !said.contains("key 2 of"), "{said}");
    assert_eq!(said.matches("(NFC)").count(), 1);
}
