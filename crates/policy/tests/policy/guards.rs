//! `guards`: what is refused at load, whom each applies to, and what `explain`, `diff` and `tests` make of them.

use gate_policy::{Details, Diff, SampleMessage, Who};

use super::*;

fn try_guards(guards: &str, more: &str) -> Result<Policy, Diagnostics> {
    try_load(&format!(
        "{CAST}rules: [{{ callers: '*', agents: '*', allow: all }}]\nguards: [{guards}]\n{more}"
    ))
}

#[test]
fn a_guard_that_could_not_work_is_refused() {
    for (guard, words) in [
        ("{ name: g }", "a guard needs something to look for"),
        ("{ patterns: {} }", "a guard needs something to look for"),
        ("{ detect: [secrets] }", "did you mean `secret`"),
        ("{ detect: card, allow_hosts: example.com }", "`allow_hosts` goes with"),
        ("{ detect: link, allow_hosts: 'https://example.com' }", "give only the host"),
        ("{ patterns: { id: '(' } }", "pattern `id`"),
        ("{ patterns: { id: 'E-.*;' } }", "pattern `id`"),
        ("{ name: g, detect: card }, { name: g, detect: iban }", "guard `g` is defined twice"),
        ("{ detect: card, agents: z }", "unknown agent `z`"),
    ] {
        assert_refused(try_guards(guard, ""), words);
    }
    let idle = try_guards("{ detect: card, callers: a, except: a }", "").unwrap();
    assert!(idle.warnings.to_string().contains("this guard can never apply"));
}

#[test]
fn explain_lists_the_guards_that_apply_and_what_they_find() {
    let guards = "{ name: cards, detect: card, except: b }, { name: ids, patterns: { id: 'E-[0-9]{6}' }, action: deny, direction: request, agents: x }";
    let policy = try_guards(guards, "").unwrap();
    let explain = |caller: &str, agent, text: &str| {
        let details = Details { message: Some(SampleMessage::parse(text)), ..Details::default() };
        gate_policy::explain_call(&policy, &Who::Callers(vec![caller.into()]), agent, "send", &details)
            .unwrap()
    };
    let masked = explain("a", "y", "4111 1111 1111 1111 E-123456");
    assert!(masked.allowed);
    assert_eq!(
        masked.guards,
        ["cards: masks card in requests and replies", "cards finds 1 `card` in this message"]
    );
    assert_eq!(explain("b", "x", "4111 1111 1111 1111").guards, ["ids: denies id in requests"]);
    let denied = explain("b", "x", "E-123456");
    assert_eq!((denied.allowed, denied.reason.as_str()), (false, "guard `ids` found `id`"));
}

#[test]
fn a_tests_message_and_artifact_pass_the_guards() {
    let guard = "{ name: cards, detect: card, action: deny }";
    for sample in ["caller: a, operation: send, message", "artifact"] {
        let test = |text, expect| {
            format!("tests: [{{ agent: x, {sample}: {{ text: '{text}' }}, expect: {expect} }}]")
        };
        try_guards(guard, &test("hello", "allow")).unwrap();
        try_guards(guard, &test("4111 1111 1111 1111", "deny")).unwrap();
        assert_refused(try_guards(guard, &test("4111 1111 1111 1111", "allow")), "found `card`");
    }
}

#[test]
fn diff_shows_each_change_to_a_guard_and_no_respelling() {
    let diff =
        |old, new| Diff::between(&try_guards(old, "").unwrap(), &try_guards(new, "").unwrap()).settings;
    let old = "{ name: g, detect: [card, iban] }";
    assert!(diff(old, "{ name: g, detect: [iban, card], action: mask, direction: both }").is_empty());
    assert_eq!(diff(old, ""), ["guard g is removed"]);
    assert_eq!(
        diff(old, "{ name: g, detect: card, mode: observe }"),
        ["guard g changes `detect`: removes iban", "guard g sets `mode` to observe"]
    );
}
