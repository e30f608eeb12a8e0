//! `when` and `via` as their author meets them: in `check`, `tests`, `explain` and `diff`.

use gate_policy::{Details, Diff, Explanation, GridFilter, SampleMessage, Who, parse_time};

use super::*;

/// Two lines: [`CAST`], and agents `p` and `q` that call out as callers of the same names.
const CHAIN: &str = "callers: { a: { jwt: { issuer: corp, claims: { groups: a } } }, b: { jwt: { issuer: corp, claims: { groups: b } } }, p: { jwt: { issuer: corp, subject: p }, agent: p }, q: { jwt: { issuer: corp, subject: q }, agent: q } }
agents: { x: { url: 'http://x:1' }, p: { url: 'http://p:1' }, q: { url: 'http://q:1' } }
";

fn sends_when(condition: &str) -> String {
    format!(
        "{CAST}rules:\n  - name: r\n    callers: '*'\n    agents: '*'\n    allow: send\n    when: {condition}\n"
    )
}

fn ask(policy: &Policy, caller: &str, details: Details) -> Explanation {
    gate_policy::explain_call(policy, &Who::Callers(vec![caller.into()]), "x", "send", &details).unwrap()
}

fn saying(message: &str) -> Details {
    Details { message: Some(SampleMessage::parse(message)), ..Details::default() }
}

#[test]
fn a_fault_in_a_condition_is_reported_at_its_place() {
    for (condition, words, marked) in [
        ("size(mesage.data) == 1", "did you mean `message`?", "mesage"),
        ("message.txt == 'é'", "did you mean `message.text`?", "message"),
        ("skill == 'é' && now.getHour() > 1", "did you mean `getHours`?", "("),
        ("size(claims) > 0", "by a literal key", "claims"),
        ("claims[skill] == 1", "by a literal key", "claims"),
        ("skill.matches(claims.pattern)", "must be a literal", "."),
        ("skill.matches('(')", "invalid pattern: unclosed group", "'('"),
        ("now.getHours('Europe/Berln') > 1", "invalid argument `Europe/Berln`", "("),
        ("now < timestamp('tomorrow')", "invalid argument `tomorrow`", "("),
        ("message.data.amount < 5", "does not work on list and string", "."),
        ("message.files.all(f, f.type == '')", "unknown key `type`", "."),
        ("agent == 5", "does not work on string and int", "=="),
        ("principal", "expected true or false", "principal"),
        ("skill == 'é' && && true", "invalid condition", "&"),
        ("skill.contains()", "not called in this way", "("),
    ] {
        let faults = try_load(&sends_when(condition)).unwrap_err();
        let fault = faults.iter().next().unwrap();
        assert!(fault.message.contains(words), "{condition}: {faults}");
        assert_eq!((fault.place.line, &*fault.place.text), (11, marked), "{condition}: {faults}");
    }
    let faults = try_load(&sends_when(">\n      skill == 'a'\n      && agnt == 'x'")).unwrap_err();
    assert_eq!(
        faults.iter().map(|fault| (fault.place.line, fault.place.column)).collect::<Vec<_>>(),
        [(13, 10)]
    );
    for empty in ["", "''", "~", "[true]"] {
        assert!(try_load(&sends_when(empty)).is_err(), "{empty}");
    }
}

#[test]
fn what_is_probably_not_meant_draws_a_warning() {
    let rule = |keys: &str| {
        format!(
            "{CHAIN}rules: [{{ callers: '*', agents: '*', allow: card }}, {{ name: r, callers: a, agents: x, {keys} }}]"
        )
    };
    for (keys, words) in [
        ("deny: send, when: operation == 'sned'", "did you mean `send`?"),
        (r#"deny: send, when: "'d' in callers""#, "no caller `d`"),
        ("allow: [send, get], when: size(message.data) == 1", "never allows get"),
        ("deny: [send, get], when: 'message.data[0].a > 1'", "always denies get"),
        ("allow: send, when: 1 > 2", "can never apply"),
        ("allow: get, via: p, any_task: true", "no effect with `via`"),
        ("allow: send, via: x", "no call can come through `x`"),
    ] {
        let warnings = policy(&rule(keys)).warnings.to_string();
        assert!(warnings.contains(words), "{keys}: {warnings}");
    }
    for keys in [
        "allow: [send, get], when: claims.rank > 1",
        "allow: send, via: p",
        r#"allow: send, via: [p, q], when: "via == ['q', 'p']""#,
        r#"allow: send, when: "'b' in callers""#,
        "deny: all, when: size(message.text) > 9",
    ] {
        assert_eq!(policy(&rule(keys)).warnings.iter().count(), 0, "{keys}");
    }
}

#[test]
fn explain_answers_as_far_as_it_is_told() {
    let policy = policy(&sends_when("message.data[0].n < 5 && now.getHours() < 18"));
    let at = |time: &str, details: Details| Details { at: parse_time(time).ok(), ..details };
    let (noon, night) = ("2027-03-01T12:00:00Z", "2027-03-01T18:00:00-01:00");
    for (details, verdict) in [
        (Details::default(), "depends"),
        (saying(r#"{"n": 1}"#), "depends"),
        (at(noon, Details::default()), "depends"),
        (at(night, Details::default()), "deny"),
        (saying(r#"{"n": 5}"#), "deny"),
        (at(noon, saying("pay 1")), "deny"),
        (at(noon, saying(r#"{"n": 1}"#)), "allow"),
        (at(noon, saying(r#"{"data": {"n": 1}}"#)), "allow"),
    ] {
        let explanation = ask(&policy, "a", details);
        let text = explanation.to_string();
        assert!(text.starts_with(verdict) && text.contains("`message.data[0].n < 5 && "), "{text}");
        assert_eq!(
            (explanation.allowed, explanation.depends_on.len()),
            (verdict == "allow", usize::from(verdict == "depends"))
        );
    }
}

#[test]
fn prose_and_files_pass_only_a_condition_that_reads_them() {
    let allows =
        |condition| ask(&policy(&sends_when(condition)), "a", saying(r#"{"text": "hi", "data": 1}"#)).allowed;
    assert!(allows("message.data == [1] && size(message.text) < 9"));
    assert!(!allows("message.data == [1]"));
    assert!(!allows("message.data == [1] && size(message.files) < 9"));
}

#[test]
fn a_test_that_leaves_out_what_a_condition_reads_is_an_error() {
    let tested = |condition: &str, keys: &str| {
        try_load(&format!("{}tests: [{{ agent: x, operation: send, {keys} }}]", sends_when(condition)))
    };
    for (condition, enough) in [
        ("skill == 's'", "caller: a, message: { metadata: { skillId: s } }"),
        ("now.getHours() == 9", "caller: a, at: 2027-03-01T09:00:00Z"),
        ("client.startsWith('10.')", "caller: a, client: 10.0.0.1"),
        ("claims.rank == 1", "claims: { groups: a, rank: 1 }"),
        ("principal.endsWith('#u')", "claims: { groups: a, sub: u }"),
    ] {
        assert_refused(tested(condition, "caller: a, expect: deny"), "cannot be decided");
        assert_refused(tested(condition, &format!("{enough}, expect: deny")), "is allowed");
        tested(condition, &format!("{enough}, expect: allow")).unwrap();
    }
    assert_refused(tested("true", "caller: a, at: noon, expect: allow"), "invalid time");
}

#[test]
fn a_message_tests_the_input_contract_even_before_it_is_enforced() {
    for mode in ["enforce", "observe"] {
        let test = |message: &str| {
            try_load(&format!(
                "{ANYONE}agents: {{ x: {{ url: 'http://x:1', input: {{ media_types: text/plain, mode: {mode} }} }} }}
rules: [{{ callers: a, agents: x, allow: send }}]
tests: [{{ caller: a, agent: x, operation: send, message: {message}, expect: allow }}]"
            ))
        };
        test("{ text: hello }").unwrap();
        assert_refused(test("{ data: { a: 1 } }"), "not among `media_types`");
    }
}

#[test]
fn a_delegated_call_needs_a_rule_that_covers_its_whole_chain() {
    let direct = "{ callers: '*', agents: x, allow: send }";
    let (one, both) = (
        "{ callers: a, via: p, agents: x, allow: send }",
        "{ callers: a, via: [p, q], agents: x, allow: send }",
    );
    // Whether `a` may call directly, via p, via q, and via p and q.
    for (rules, expected) in [
        (direct.to_owned(), [true, false, false, false]),
        (one.to_owned(), [false, true, false, false]),
        (format!("{one}, {{ callers: a, via: q, agents: x, allow: send }}"), [false, true, true, false]),
        (both.to_owned(), [false, true, true, true]),
        ("{ callers: [b, p, q], via: '*', agents: x, allow: send }".to_owned(), [false; 4]),
        (format!("{direct}, {both}, {{ callers: a, agents: x, deny: send }}"), [false; 4]),
        (format!("{direct}, {both}, {{ callers: p, agents: x, deny: send }}"), [true, false, true, false]),
        (
            format!("{direct}, {both}, {{ callers: a, via: q, agents: x, deny: send }}"),
            [true, true, false, false],
        ),
        (both.replace(" }", ", when: \"via == ['p', 'q']\" }"), [false, false, false, true]),
    ] {
        let policy = policy(&format!("{CHAIN}rules: [{rules}]"));
        let allowed = [&[][..], &["p"], &["q"], &["p", "q"]].map(|via| {
            ask(
                &policy,
                "a",
                Details { via: via.iter().map(ToString::to_string).collect(), ..Details::default() },
            )
            .allowed
        });
        assert_eq!(allowed, expected, "{rules}");
    }
}

#[test]
fn a_diff_tells_conditional_access_from_unconditional() {
    let with =
        |rules: &str| policy(&format!("{CHAIN}rules: [{{ callers: a, agents: x, allow: get }}, {rules}]"));
    let (free, bound) = (
        "{ callers: a, agents: x, allow: send }",
        "{ callers: a, agents: x, allow: send, when: skill == 's' }",
    );
    let access = |new: &str| {
        let lines = Diff::between(&with(bound), &with(new)).to_string();
        lines.lines().filter(|line| line.starts_with(['+', '-'])).collect::<Vec<_>>().join("\n")
    };
    assert_eq!(access(free), "+ a on x gains send\n- a on x loses send (if `skill == 's'`)");
    assert_eq!(access(&format!("{bound}, {free}")), access(free));
    let curfew = format!("{bound}, {{ callers: a, agents: x, deny: send, when: now.getHours() > 18 }}");
    assert!(
        access(&curfew).starts_with("+ a on x gains send (if `skill == 's'`, unless `now.getHours() > 18`)")
    );
    assert!(
        access(&format!("{bound}, {{ callers: b, via: p, agents: x, allow: send }}"))
            .starts_with("+ b via p on x gains send")
    );
}

#[test]
fn a_diff_shows_the_condition_of_a_wider_grant_and_ignores_its_layout() {
    let with = |when: &str| {
        policy(&format!(
            "{CAST}rules: [{{ callers: a, agents: x, allow: get }}, {{ name: r, callers: a, agents: x, allow: get, any_task: true, when: \"{when}\" }}]"
        ))
    };
    let old = with("claims.n > 1 ? true : false");
    assert!(Diff::between(&old, &with("claims.n > 1\\n  ? true : false\\n")).is_empty());
    assert_eq!(
        Diff::between(&old, &with("true")).to_string(),
        "+ a on x gains get (may name anyone's task)
- a on x loses get (may name anyone's task if `claims.n > 1 ? true : false`)
~ rule r changes `when` from claims.n > 1 ? true : false to true
"
    );
}

#[test]
fn the_grid_tells_conditional_access_from_unconditional() {
    let rules = "{ callers: a, agents: x, allow: get }, { callers: a, via: p, agents: x, allow: get }, { name: r, callers: a, agents: x, allow: send, when: skill == 's' }";
    let policy = policy(&format!("{CHAIN}rules: [{rules}]"));
    let cells: Vec<_> = gate_policy::grid(&policy, GridFilter::ALL, 0).filter_map(|(_, cell)| cell).collect();
    let conditional = json!([
        { "operation": "send", "via": [], "depends_on": [{ "rule": "r", "effect": "allow", "when": "skill == 's'" }] },
        { "operation": "get", "via": ["p"], "depends_on": [] },
    ]);
    assert_eq!(
        json!(cells),
        json!([{ "caller": "a", "agent": "x", "allowed": ["get"], "conditional": conditional }])
    );
}

#[test]
fn the_conditions_of_a_call_share_their_work_in_any_order() {
    let cheap = "{ callers: a, agents: x, allow: send, when: size(message.data) == 1 }";
    let costly = "callers: a, agents: x, when: 'message.data[0].all(i, message.data[0].all(j, i == j))'";
    let allows = |rules: String, items| {
        let message = saying(&json!(vec![1; items]).to_string());
        ask(&policy(&format!("{CAST}rules: [{rules}]")), "a", message).allowed
    };
    for rules in
        [format!("{cheap}, {{ {costly}, allow: send }}"), format!("{{ {costly}, allow: send }}, {cheap}")]
    {
        assert!(allows(rules.clone(), 10) && !allows(rules, 1000));
    }
    assert!(allows(format!("{{ {costly}, deny: send, mode: observe }}, {cheap}"), 1000));
}

#[test]
fn the_manuals_example_passes_its_test_and_allows_a_small_payment() {
    let manual = include_str!("../../../../docs/conditions.md");
    let example = manual.split("```").nth(1).unwrap().trim_start_matches("yaml");
    let cast = "callers: { staff: { jwt: { issuer: corp, claims: { groups: staff } } }, contractors: { jwt: { issuer: corp, claims: { groups: contractors } } } }
agents: { payments: { url: 'http://x:1' } }";
    let loaded = policy(&format!("{cast}{example}"));
    assert_eq!((loaded.tests_passed, loaded.warnings.iter().count()), (1, 0));
    assert_refused(try_load(&format!("{cast}{}", example.replace("20000", "200"))), "is allowed");
}

#[test]
fn the_policy_knows_which_claims_its_conditions_read() {
    let policy = policy(&sends_when("has(claims.a) && claims['b.c'].d == 1 && 'e' in claims"));
    assert_eq!(policy.condition_claims().collect::<Vec<_>>(), ["a", "b.c", "e"]);
}
