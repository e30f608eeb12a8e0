//! Callers that agents make for users: what their tokens carry, and what restricts them.

use gate_policy::{CallerSnapshot, Delegation, Diff};
use gate_protocol::{Operation, Reason, Refusal};

use super::*;

const HOUR: Duration = Duration::from_secs(3600);

/// Callers `staff` and `planner`, which is agent `x`, then `callers`. `rest` follows the agents `x`, `y` and `z`.
fn text(callers: &str, rest: &str) -> String {
    format!(
        "callers: {{ staff: {{ jwt: {{ issuer: corp, claims: {{ groups: staff }} }} }}, \
         planner: {{ api_key: {{ sha256: '{}' }}, agent: x }}, {callers} }}
agents: {{ x: {{ url: 'http://x:1' }}, y: {{ url: 'http://y:1' }}, z: {{ url: 'http://z:1' }} }}
{rest}",
        digest("planner")
    )
}

fn cast(callers: &str, rest: &str) -> Policy {
    policy(&text(callers, rest))
}

fn with_key(key: &str) -> Proven {
    Proven::new(None, Some(digest(key)), None)
}

/// What the token says that `x` gets with a send from this user.
fn delegation(policy: &Policy, user: &Proven) -> Delegation {
    let delegation =
        gate_policy::delegate(policy, &identify(policy, user), policy.agent("x").unwrap(), 7, now());
    serde_json::from_str(&serde_json::to_string(&delegation).unwrap()).unwrap()
}

fn planner(policy: &Policy, delegation: &Delegation, at: SystemTime) -> Result<Caller, Refusal> {
    gate_policy::identify_delegated(policy, &with_key("planner"), delegation.clone(), at)
}

fn names(caller: Result<Caller, Refusal>) -> Result<String, Reason> {
    caller.map(|caller| Vec::from_iter(caller.names().cloned()).join(" ")).map_err(|refusal| refusal.reason)
}

fn by_claims(name: &str, claims: &str) -> String {
    format!("{name}: {{ jwt: {{ issuer: corp, claims: {claims} }} }}")
}

const REFUSED: Result<&str, Reason> = Err(Reason::Unauthenticated);

#[test]
fn a_chain_lasts_its_lifetime_from_the_first_call_however_it_is_passed_on() {
    let policy = cast("", "");
    let user = with_token(json!({ "groups": ["staff"], "exp": testing::seconds(now()) + 5 }));
    let (first, late) = (delegation(&policy, &user), now() + HOUR - Duration::from_secs(1));
    let second = gate_policy::delegate(
        &policy,
        &planner(&policy, &first, late).unwrap(),
        policy.agent("x").unwrap(),
        8,
        late,
    );
    assert_eq!((second.chain_id, second.parent_request_id), (7, 8));
    for token in [first, second] {
        for (lifetime, at, expected) in [
            ("1h", late, Ok("staff")),
            ("1h", now() + HOUR, REFUSED),
            ("2h", now() + HOUR, REFUSED),
            ("10m", late, REFUSED),
        ] {
            let later = cast("", &format!("limits: {{ chain_lifetime: {lifetime} }}"));
            assert_eq!(names(planner(&later, &token, at)), expected.map(str::to_owned), "{lifetime}");
        }
    }
}

#[test]
fn a_chain_ends_when_the_key_that_began_it_expires() {
    let keys =
        json!([{ "sha256": digest("old"), "expires": "2027-01-15T08:30:00Z" }, { "sha256": digest("new") }]);
    let policy = cast(&format!("batch: {{ api_key: {keys} }}"), "");
    let token = delegation(&policy, &with_key("old"));
    assert_eq!(names(planner(&policy, &token, now())).as_deref(), Ok("batch"));
    assert_eq!(names(planner(&policy, &token, now() + HOUR * 3 / 4)), Err(Reason::Unauthenticated));
}

#[test]
fn a_claim_that_was_not_carried_is_never_taken_to_be_absent() {
    let nested = by_claims("admins", "{ realm.roles: admin }");
    let earlier = cast(&format!("{nested}, {}", by_claims("temps", "{ temp: true }")), "");
    let user =
        json!({ "groups": ["staff", "sales"], "realm": { "roles": ["admin"] }, "email": "a@example.com" });
    let token = delegation(&earlier, &with_token(user));
    assert!(!serde_json::to_string(&token).unwrap().contains("a@example.com"));
    for (callers, expected) in [
        (nested.clone(), Ok("admins staff")),
        (by_claims("sales", "{ groups: sales }"), Ok("sales staff")),
        (by_claims("temps", "{ temp: yes }"), Ok("staff")),
        (by_claims("mailed", "{ email: '*@example.com' }"), REFUSED),
        (by_claims("blocked", "{ blocked: true }"), REFUSED),
        ("writers: { jwt: { issuer: corp, scopes: write } }".to_owned(), REFUSED),
    ] {
        assert_eq!(
            names(planner(&cast(&callers, ""), &token, now())),
            expected.map(str::to_owned),
            "{callers}"
        );
    }
}

#[test]
fn conditions_read_the_first_users_claims() {
    let rule =
        |when: &str| format!("rules: [{{ callers: staff, via: x, agents: y, allow: get, when: '{when}' }}]");
    let policy = cast("", &rule(r#"claims.tenant == "a" && !has(claims.blocked)"#));
    let token = |tenant: &str| {
        delegation(&policy, &with_token(json!({ "groups": ["staff"], "tenant": tenant, "level": 1 })))
    };
    let claims = |tenant| planner(&policy, &token(tenant), now()).unwrap().claims().unwrap().clone();
    assert_eq!([claims("a").get("tenant"), claims("a").get("level")], [Some(&json!("a")), None]);
    assert_eq!(
        names(planner(&cast("", &rule("claims.level == 1")), &token("a"), now())),
        Err(Reason::Unauthenticated)
    );
}

#[test]
fn a_long_list_keeps_what_callers_ask_for_until_they_ask_for_something_else() {
    let teams = by_claims("teams", "{ groups: 'team-*' }");
    let groups =
        (0..200).map(|number| format!("{number:036}")).chain(["staff", "team-a", "temps"].map(str::to_owned));
    let token = delegation(&cast(&teams, ""), &with_token(json!({ "groups": Vec::from_iter(groups) })));
    assert!(serde_json::to_string(&token).unwrap().len() < 1024);
    assert_eq!(names(planner(&cast(&teams, ""), &token, now())).as_deref(), Ok("staff teams"));
    let asks_more = cast(&format!("{teams}, {}", by_claims("temps", "{ groups: temps }")), "");
    let reads_all = cast(
        &teams,
        r#"rules: [{ callers: staff, agents: y, deny: all, when: '"temps" in claims.groups' }]"#,
    );
    for later in [asks_more, reads_all] {
        assert_eq!(names(planner(&later, &token, now())), Err(Reason::Unauthenticated));
    }
}

#[test]
fn a_rate_limit_counts_a_call_once_for_each_party_and_except_must_cover_them_all() {
    let user = with_token(json!({ "groups": ["staff"] }));
    // How many of the limit's buckets a delegated call takes from, and whether the user's own is among them.
    for (limit, count, is_users) in [
        ("callers: staff", 1, true),
        ("callers: planner", 1, false),
        ("callers: '*'", 2, true),
        ("per: caller", 2, true),
        ("per: agent", 1, true),
        ("except: planner", 1, true),
        ("except: staff", 1, false),
        ("except: [staff, planner]", 0, false),
    ] {
        let policy = cast("", &format!("rate_limits: [{{ name: limit, rate: 1/s, {limit} }}]"));
        let keys = |caller: &Caller| {
            let buckets = gate_policy::rate_buckets(
                &policy,
                caller,
                policy.agent("y").map(|it| &**it),
                Some(Operation::Send.into()),
            );
            Vec::from_iter(buckets.iter().filter(|bucket| bucket.name == "limit").map(|bucket| bucket.key))
        };
        let once = planner(&policy, &delegation(&policy, &user), now()).unwrap();
        let twice = planner(
            &policy,
            &gate_policy::delegate(&policy, &once, policy.agent("x").unwrap(), 8, now()),
            now(),
        )
        .unwrap();
        let own = keys(&identify(&policy, &user));
        assert_eq!(
            (keys(&once).len(), own.iter().any(|key| keys(&once).contains(key))),
            (count, is_users),
            "{limit}"
        );
        assert_eq!(keys(&twice), keys(&once), "{limit}");
    }
}

#[test]
fn a_stored_delegated_caller_of_format_1_is_read_and_written_back_whole() {
    let time = |seconds: u64| json!({ "secs_since_epoch": seconds, "nanos_since_epoch": 0 });
    let shown = |claims: Value, key: Value| json!({ "shown": time(1_800_000_000), "claims": claims, "key": key, "chain": [] });
    let actor = json!({ "principal": "key:planner", "callers": ["planner"], "credentials": shown(Value::Null, json!(digest("planner"))) });
    let claims =
        json!({ "iss": ISS, "aud": "a2a-gate", "sub": "ann", "exp": 1_800_000_060, "groups": ["staff"] });
    let user = json!({
        "caller": { "principal": format!("jwt:{ISS}#ann"), "callers": ["staff"], "credentials": shown(claims, Value::Null) },
        "absent": ["_claim_names", "act", "cnf", "hasgroups", "jti", "uti"],
        "cut": {},
    });
    let delegation = json!({
        "format": "1",
        "chain_id": 7,
        "parent_request_id": 8,
        "started": time(1_800_000_000),
        "expires": time(1_800_003_600),
        "user": user,
        "actors": [{ "caller": actor, "absent": [], "cut": {} }],
        "earlier": [["x", 0]],
        "agent": "x",
    });
    let principal = format!("key:planner;for=jwt:{ISS}%23ann");
    let stored =
        json!({ "principal": principal, "callers": [], "delegated": [actor, delegation] }).to_string();
    let (policy, snapshot) = (cast("", ""), serde_json::from_str::<CallerSnapshot>(&stored).unwrap());
    let caller = gate_policy::restore_caller(&policy, &snapshot, now() + 48 * HOUR).unwrap();
    assert_eq!((caller.principal().as_str(), caller.via().len()), (&*principal, 2));
    assert_eq!(serde_json::to_string(&caller.snapshot()).unwrap(), stored);

    assert!(
        serde_json::from_str::<CallerSnapshot>(&stored.replace(r#""format":"1""#, r#""format":"2""#))
            .is_err()
    );
    // This is what an earlier release reads of it.
    let unaware = serde_json::from_str(&stored.replace("delegated", "unknown")).unwrap();
    assert!(gate_policy::restore_caller(&policy, &unaware, now()).is_err());
}

#[test]
fn check_warns_of_agents_that_may_call_each_other_in_their_own_right() {
    let others = ["y", "z"]
        .map(|name| format!("{name}: {{ api_key: {{ sha256: '{}' }}, agent: {name} }}", digest(name)));
    for (rules, expected) in [
        ("{ callers: planner, agents: y, allow: send }, { callers: y, agents: z, allow: send }", &[][..]),
        ("{ callers: planner, agents: y, allow: send }, { callers: y, agents: x, allow: get }", &[]),
        ("{ callers: '*', via: '*', agents: '*', allow: send }", &[]),
        ("{ callers: planner, agents: x, allow: send }", &["x -> x"]),
        (
            "{ callers: planner, agents: y, allow: send }, { callers: y, agents: x, allow: send, when: 'skill == \"a\"' }",
            &["x -> y -> x"],
        ),
        (
            "{ callers: planner, agents: y, allow: send }, { callers: y, agents: z, allow: send }, { callers: z, agents: x, allow: send }",
            &["x -> y -> z -> x"],
        ),
    ] {
        let policy = cast(
            &others.join(", "),
            &format!("rules: [{{ callers: staff, agents: '*', allow: all }}, {rules}]"),
        );
        let warnings = policy.warnings.iter().map(|warning| warning.message.as_str());
        let cycles =
            warnings.map(|message| message.trim_start_matches("agents may call each other in a cycle: "));
        assert_eq!(Vec::from_iter(cycles), expected, "{rules}");
    }
}

#[test]
fn the_agent_of_a_caller_must_exist_and_shows_in_a_diff() {
    assert_refused(try_load(&text("", "").replace("agent: x", "agent: w")), "unknown agent `w`");
    let diff =
        Diff::between(&cast("", ""), &policy(&text("", "").replace("agent: x", "agent: y"))).to_string();
    assert!(diff.contains("+ caller planner gains acting for the users of agent y"), "{diff}");
    assert!(diff.contains("- caller planner loses acting for the users of agent x"), "{diff}");
}
