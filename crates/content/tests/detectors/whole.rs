use gate_content::guard::detect::{AllowedHost, Builtin};

use crate::{ALL, cases, detectors, marked, unmarked};

#[test]
fn each_detector_finds_its_values_and_leaves_the_rest() {
    let mut wrong = Vec::new();
    for builtin in Builtin::ALL {
        let detectors = detectors(&[builtin]);
        for expected in cases::of(builtin) {
            let text = unmarked(&expected);
            let finds = detectors.find(&text, None);
            assert!(finds.iter().all(|find| find.kind == builtin.name() && !find.continues));
            wrong.extend(Some(marked(&text, &finds)).filter(|found| *found != expected));
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn matches_that_overlap_are_one_find_of_the_first_kind() {
    let text = "https://evil.test/?c=4111 1111 1111 1111 E-123456E-123456";
    let finds: Vec<_> = ALL.find(text, None).into_iter().map(|find| (find.range, find.kind)).collect();
    assert_eq!(finds, [(0..40, "link"), (41..49, "employee_id"), (49..57, "employee_id")]);
}

#[test]
fn a_key_names_bare_digits() {
    let kind = |text, key| ALL.find(text, Some(key)).first().map(|find| find.kind);
    assert_eq!(kind("123456789", "ssn"), Some("ssn"));
    assert_eq!(kind("123456789", "Social Security Number"), Some("ssn"));
    assert_eq!(kind("2125550100", "billing.homePhone"), Some("phone"));
    assert_eq!(kind("2125550100", "phone_2"), Some("phone"));
    assert_eq!(kind("2125550100", "text"), None);
    assert_eq!(kind("123456789", "id"), None);
    assert_eq!(kind("plain", "4111111111111111"), None);
    assert_eq!(kind(&cases::noise(40), "SecretAccessKey"), Some("secret"));
}

#[test]
fn a_number_is_read_only_where_its_key_names_the_kind() {
    assert_eq!(ALL.find_in_number("4111111111111111", "creditCardNumber"), Some("card"));
    assert_eq!(ALL.find_in_number("4111111111111112", "card_number"), None);
    assert_eq!(ALL.find_in_number("4111111111111111", "order_id"), None);
    assert_eq!(ALL.find_in_number("123456789", "SSN"), Some("ssn"));
    assert_eq!(ALL.find_in_number("2125550100", "mobile"), Some("phone"));
    assert_eq!(ALL.find_in_number("2125550100.0", "mobile"), Some("phone"));
    assert_eq!(ALL.find_in_number("123456789.00", "ssn"), Some("ssn"));
    assert_eq!(ALL.find_in_number("4111111111111111.000000", "card_number"), Some("card"));
    assert_eq!(ALL.find_in_number("1.23456789E8", "ssn"), Some("ssn"));
    assert_eq!(ALL.find_in_number("4.111111111111111e+15", "card_number"), Some("card"));
    assert_eq!(ALL.find_in_number("1.23456789E8", "total"), None);
    assert_eq!(ALL.find_in_number("1.2345678925E8", "mobile"), None);
    assert_eq!(ALL.find_in_number("1e999", "mobile"), None);
    assert_eq!(ALL.find_in_number("123456789.25", "mobile"), None);
    assert_eq!(ALL.find_in_number("123456789.05", "mobile"), None);
    assert_eq!(ALL.find_in_number("2125550100", "What is your phone number?"), Some("phone"));
    assert_eq!(ALL.find_in_number("1700000000", "phone_verified_at"), None);
}

#[test]
fn a_name_may_be_a_url_but_not_a_secret() {
    assert_eq!(ALL.find_in_name("https://extensions.test/v1"), []);
    assert_eq!(
        ALL.find_in_name(&format!("https://extensions.test/{}", cases::github_key()))[0].kind,
        "secret"
    );
}

#[test]
fn a_file_may_be_only_on_an_allowed_host() {
    for url in ["https://ok.test", "https://cdn.ok.test/a b?c=\"d\"", "a/b.png"] {
        assert!(ALL.allows_url(url), "{url}");
    }
    let hostile =
        [" //evil", "https://ok.test\"@evil.test", "https://ok.test\n.evil.test", "file:///a", "data:,a"];
    for url in hostile.into_iter().chain(["https://evil.test/a", "https:evil", "gs://ok.test/a"]) {
        assert!(!ALL.allows_url(url), "{url}");
        assert!(detectors(&[Builtin::Card]).allows_url(url));
    }
}

#[test]
fn an_allowed_host_is_only_a_host() {
    assert_eq!(AllowedHost::parse("*.Bücher.test.").unwrap().to_string(), "*.xn--bcher-kva.test");
    for text in
        ["", "*", "a.*.test", "https://a.test", "a.test/b", "a.test:80", "a..test", "*.10.0.0.1", "a b"]
    {
        assert!(AllowedHost::parse(text).is_err(), "{text}");
    }
}

#[test]
fn detectors_that_share_what_they_learn_each_keep_their_own_hosts() {
    let first = detectors(&[Builtin::Link]);
    let second = first.allowing(&[AllowedHost::parse("no.test").unwrap()]);
    let text = "See https://ok.test/a and https://no.test/a now";
    for _ in 0..2 {
        assert_eq!(
            marked(text, &first.find(text, None)),
            "See https://ok.test/a and «https://no.test/a» now"
        );
        assert_eq!(
            marked(text, &second.find(text, None)),
            "See «https://ok.test/a» and https://no.test/a now"
        );
    }
}
