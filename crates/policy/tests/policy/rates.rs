//! Which buckets a call draws from.

use gate_policy::Action;

use super::*;

fn with_limits(limits: &str) -> Policy {
    policy(&format!("{CAST}rate_limits: [{limits}]"))
}

fn buckets(
    policy: &Policy,
    subject: &str,
    groups: &[&str],
    call: Option<(&str, &str)>,
) -> Vec<(String, [u8; 16])> {
    let caller = identify(policy, &with_token(json!({ "sub": subject, "groups": groups })));
    let agent = call.map(|(agent, _)| &**policy.agent(agent).unwrap());
    let buckets =
        gate_policy::rate_buckets(policy, &caller, agent, call.map(|(_, action)| Action::named(action)));
    buckets.iter().map(|bucket| (bucket.name.to_owned(), bucket.key)).collect()
}

#[test]
fn every_matching_entry_applies_and_the_default_fills_the_gap() {
    let policy = with_limits(
        "{ name: sends, callers: a, except: c, operations: send, rate: 1/s },
         { name: trial, callers: b, rate: 1/s, mode: observe },
         { name: agent, agents: x, per: agent, rate: 1/s }",
    );
    let names = |groups, call| {
        buckets(&policy, "ann", groups, call).into_iter().map(|bucket| bucket.0).collect::<Vec<_>>()
    };
    assert_eq!(names(&["a"], Some(("x", "send"))), ["sends", "agent"]);
    assert_eq!(names(&["a"], Some(("x", "get"))), ["agent", "default"]);
    assert_eq!(names(&["a", "c"], Some(("y", "send"))), ["default"]);
    assert_eq!(names(&["a", "b"], None), ["trial", "default"]);
}

#[test]
fn a_bucket_is_shared_as_per_says() {
    for (per, across_principals, across_callers, across_agents) in
        [("principal", false, false, true), ("caller", true, false, true), ("agent", true, true, false)]
    {
        let policy = with_limits(&format!("{{ per: {per}, rate: 1/s }}"));
        let key = |subject, group, agent| buckets(&policy, subject, &[group], Some((agent, "send")))[0].1;
        let first = key("ann", "a", "x");
        assert_eq!(first == key("bob", "a", "x"), across_principals, "{per}");
        assert_eq!(first == key("bob", "b", "x"), across_callers, "{per}");
        assert_eq!(first == key("ann", "a", "y"), across_agents, "{per}");
    }
}

#[test]
fn a_bucket_keeps_its_key_when_the_file_changes_around_it() {
    let keys = |limits| {
        buckets(&with_limits(limits), "ann", &["a"], Some(("x", "send")))
            .into_iter()
            .map(|bucket| bucket.1)
            .collect::<Vec<_>>()
    };
    let before = keys("{ callers: [a, b], rate: 5/s }");
    let after = keys(
        "{ callers: [a, b], rate: 9/day },\n { callers: [b, a], rate: 6/s }, { callers: [a, b], rate: 7/s }",
    );
    assert_eq!(before[0], after[1]);
    assert!(after[0] != after[1] && after[1] != after[2]);
}
