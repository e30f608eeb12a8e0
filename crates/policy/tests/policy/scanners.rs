//! A guard's `scanner`.

use super::*;

fn try_scanner(keys: &str) -> Result<Policy, Diagnostics> {
    try_load(&format!("{CAST}guards: [{{ scanner: {{ {keys} }} }}]"))
}

#[test]
fn the_apis_path_is_added_once() {
    for (api, url, expected) in [
        ("presidio", "http://x:1", "http://x:1/analyze"),
        ("presidio", "http://x:1/pii/analyze/", "http://x:1/pii/analyze"),
        ("litellm", "https://x/v1/?team=a", "https://x/v1/beta/litellm_basic_guardrail_api?team=a"),
        ("http, body: [$text], deny_if: response.bad", "https://x/judge/", "https://x/judge/"),
    ] {
        let policy = try_scanner(&format!("api: {api}, url: '{url}'")).unwrap();
        assert_eq!(
            gate_policy::all_guards(&policy).next().unwrap().scanner.as_ref().unwrap().url.as_str(),
            expected
        );
    }
}

#[test]
fn a_scanner_that_could_not_work_is_refused() {
    for (keys, words) in [
        ("api: lakera", "unknown `api` value"),
        ("api: litellm, entities: [PERSON]", "`entities` goes only with `api: presidio`"),
        ("api: litellm, params: [1]", "`params` takes a map"),
        ("api: presidio, deny_if: 'true'", "`deny_if` goes only with `api: http`"),
        ("api: presidio, threshold: 40", "a number from 0 to 1"),
        ("api: presidio, entities: []", "could mean all or none"),
        ("api: presidio, window: 100 B", "`window` must be from 256"),
        ("api: presidio, concurrency: 1", "`concurrency` must be from 4"),
        ("api: presidio, headers: { x-api-key: sesame }", "is a secret"),
        ("api: presidio, headers: { content-type: { env: TYPE } }", "may not be named here"),
        ("api: http, body: { text: $text }", "needs `deny_if`"),
        ("api: http, deny_if: response.bad", "needs `body`"),
        ("api: http, deny_if: response.bad, body: { $text: 1 }", "`$text` in one of its values"),
        (r#"api: http, deny_if: response.bad, body: '{"text": "$text"}'"#, "not in quotes"),
        ("api: http, deny_if: answer.bad, body: { text: $text }", "unknown name `answer`"),
    ] {
        assert_refused(try_scanner(&format!("url: 'https://x', {keys}")), words);
    }
}
