//! Providers' keys, JWTs, private keys and passwords in URLs.

use std::collections::BTreeSet;

use regex_syntax::escape;

use super::Builtin::Secret;
use super::before::Anchor;
use super::rule::{END, Rule, at_least};

const SHAPES: &str = include_str!("secrets.txt");
const BASE64: &str = "[0-9A-Za-z+/=]";
const BASE64_URL: &str = r"[0-9A-Za-z_\-]";
/// The short names of alphabets in `secrets.txt`.
const ALPHABETS: [(&str, &str); 5] = [
    ("<alnum>", "[0-9A-Za-z]"),
    ("<hex>", "[0-9A-Fa-f]"),
    ("<word>", "[0-9A-Za-z_]"),
    ("<url>", BASE64_URL),
    ("<base64>", BASE64),
];
/// What stands between a name and its value, in a file of settings, JSON or prose.
const AFTER_NAME: &str = r#"(?: is)?[\s"'`:=>*\\]+"#;
const UNLESS_PRESIGNED: &str = "<unless-presigned>";
/// What follows the id of an AWS key in a presigned URL: the year of its scope, or the next parameter.
const IN_PRESIGNED_URL: [&str; 4] = ["%2F20", "/20", "&Signature=", "&Expires="];

pub(super) fn rules() -> Vec<Rule> {
    let mut rules: Vec<_> = shapes().flat_map(|(_, shape)| key(shape)).collect();
    rules.extend([jwt(Anchor::Word, "", "eyJ"), jwt(Anchor::Anywhere, "ey", "J")]);
    rules.extend([private_key(), url_password()]);
    rules.extend(password_parameters());
    rules
}

/// Each provider's name, and the shape of one of its keys.
fn shapes() -> impl Iterator<Item = (&'static str, &'static str)> {
    SHAPES.lines().filter(|line| !line.starts_with('#')).filter_map(|line| {
        let mut columns = line.split_whitespace();
        Some((columns.next()?, columns.nth(1)?))
    })
}

/// The regular expression that a shape abbreviates.
fn expand(shape: &str) -> String {
    ALPHABETS
        .iter()
        .fold(shape.replace(UNLESS_PRESIGNED, ""), |shape, (name, class)| shape.replace(name, class))
}

/// Inside a word, the letters of a key's prefix are only context. Otherwise a stream would hold back the end of most words.
fn key(shape: &str) -> Vec<Rule> {
    if let Some((name, shape)) = shape.split_once("<is>") {
        return vec![key_after(Anchor::Anywhere, &format!("(?i:{name}){AFTER_NAME}"), shape)];
    } else if let Some(shape) = shape.strip_prefix(r"\b") {
        return vec![key_after(Anchor::Word, "", shape)];
    }
    match shape.split_at(shape.find(|c| !matches!(c, 'a'..='z' | '[' | ']')).unwrap_or_default()) {
        (letters, rest)
            if letters.matches('[').count() == letters.matches(']').count() && !letters.is_empty() =>
        {
            vec![key_after(Anchor::Word, "", shape), key_after(Anchor::Anywhere, letters, rest)]
        }
        _ => vec![key_after(Anchor::Anywhere, "", shape)],
    }
}

fn key_after(anchor: Anchor, context: &str, shape: &str) -> Rule {
    let after = if shape.ends_with(UNLESS_PRESIGNED) { not_before(&IN_PRESIGNED_URL) } else { String::new() };
    let shape = expand(shape);
    // A key of open length is a find once it is long enough, and then grows.
    let open = shape
        .strip_suffix(",}")
        .and_then(|start| Some((start, start.get(start.rfind('[')?..=start.rfind(']')?)?)));
    let regex = match open {
        Some((start, alphabet)) if alphabet.contains('.') => {
            format!(r"{context}(?<find>{start}}})(\.?{})*", alphabet.replace('.', ""))
        }
        Some((start, alphabet)) => format!("{context}(?<find>{start}}})({alphabet})*"),
        None => format!("{context}(?<find>{shape}{END}){after}"),
    };
    Rule::new(Secret, anchor, regex).check(is_no_example).begun(at_least::<12>)
}

/// A signed or an encrypted token. Its header alone looks like any JSON in Base64, such as a page token.
fn jwt(anchor: Anchor, context: &str, start: &str) -> Rule {
    let any = BASE64_URL;
    let regex = format!(
        r"{context}(?<find>{start}{any}{{12,}}={{0,2}}\.(?:e[wy]{any}{{4}}|{any}*\.{any}{{8}}))({any}|={{0,2}}\.{any}{{4}})*"
    );
    Rule { max_length: 4096, ..Rule::new(Secret, anchor, regex).begun(|text| text.contains('.')) }
}

/// Its lines may be quoted, numbered, indented or escaped, and its last ones may be missing.
fn private_key() -> Rule {
    let label = r"[0-9A-Z ]{0,24}PRIVATE KEY(?: BLOCK)? ?-{4,5}";
    let start = format!("(?:-{{4,5}} ?BEGIN {label}|Private-Lines: [0-9]+)");
    let escaped = r"\\[nrt]|<br ?/?>|%0[AD]|&#x[AD];";
    let headers = format!(r"(?:[^A-Za-z]|{escaped}|(?:Proc-Type|DEK-Info|Version|Comment):[^\n]*)*");
    let line_break = format!(r"(?:[^0-9A-Za-z+/=]|{escaped})(?:[^A-Za-z\-]|{escaped})*");
    // A short line is the key's only if the key or the text ends after it. Otherwise it is a word.
    let lines = format!("({BASE64}|{line_break}(?:{BASE64}{{20}}|{BASE64}+$))*");
    let end = format!("((?:{line_break}{BASE64}+){{0,2}}(?:{line_break})?-{{4,5}} ?END {label})?");
    let regex = format!("(?<find>{start}{headers}{BASE64}{{12}}){lines}{end}");
    Rule { max_length: 1024, ..Rule::new(Secret, Anchor::Anywhere, regex) }
}

/// Passwords often hold `/`, `#` or `@` although they should not. One that starts as a port does may hold no `/`.
fn url_password() -> Rule {
    let (user, password) = (r#"[^\s/:?#"<>\[]*"#, r#"[^\s"`<>/?#]+|[0-9]*[A-Za-z!*][^\s"`<>]*"#);
    let regex = format!(
        r":(?://|\\/\\/){user}:(?<find>{password})@(?:[0-9A-Za-rt-z\[$\{{]|s{})",
        not_before(&["ha256:"])
    );
    Rule::new(Secret, Anchor::Anywhere, regex)
        .check(|text| is_password(text) && !is_port_and_more(text))
        .begun(|text| text.len() >= 8 && !text.contains('/'))
}

/// As in the URLs of JDBC, and in connection strings.
fn password_parameters() -> [Rule; 7] {
    let name = "(?i:password|passwd|pwd)";
    let until = |closers: &str| format!(r#"(?<find>[^\s"'`<>\\{closers}]{{4,}})(?:[\s"'`<>\\{closers}]|$)"#);
    let quoted =
        |open: &str, close: &str| format!(r"; ?{name} ?= ?\\?{open}(?<find>[^{close}\\\n]{{4,}})\\?{close}");
    let regexes = [
        // ?user=app&password=…
        format!("[?&]{name}={}", until("&;")),
        // Server=db; Password=…; and the same in quotes or braces
        format!("; ?{name} ?= ?{}", until(";{")),
        quoted("\"", "\""),
        quoted("'", "'"),
        quoted(r"\{", r"\}"),
        // Password=…;Server=db
        format!(r#"{name}=(?<find>[^\s"'`<>\\;{{]{{4,}}); ?(?i:server|host|data|user|uid|initial|persist)"#),
        // host=db user=app password=…
        format!(r"\b(?:user|dbname|host|port)=[^\s,()]+ password={}", until("")),
    ];
    regexes.map(|regex| Rule::new(Secret, Anchor::Anywhere, regex).check(is_password))
}

/// An expression for any text that starts with none of these ASCII `words`. It has to be spelt out, since rules cannot look ahead.
fn not_before(words: &[&str]) -> String {
    let starts =
        BTreeSet::from_iter(words.iter().flat_map(|word| (0..word.len()).filter_map(|end| word.get(..end))));
    let ways = starts.into_iter().map(|start| {
        let next: String = words.iter().filter_map(|word| word.strip_prefix(start)?.get(..1)).collect();
        format!("{}(?:[^{}]|$)", escape(start), escape(&next))
    });
    format!("(?:{})", Vec::from_iter(ways).join("|"))
}

/// As in `http://localhost:3000,ana@example.com`.
fn is_port_and_more(text: &str) -> bool {
    text.split_once([',', ';', ')']).is_some_and(|(port, _)| port.parse::<u16>().is_ok())
}

/// Manuals show keys such as `ghp_xxxx…` and `AKIA…EXAMPLE`.
fn is_no_example(key: &str) -> bool {
    !["xxxxxxxx", "XXXXXXXX", "EXAMPLE", "your-", "your_", "YOUR_", "YOUR-"]
        .iter()
        .any(|sign| key.contains(sign))
}

/// Not a word for one, a variable or a mask.
fn is_password(text: &str) -> bool {
    const WORDS: [&str; 8] =
        ["password", "pass", "passwd", "pwd", "pw", "mypassword", "yourpassword", "token"];
    let is_variable = match text.as_bytes() {
        [b'$', name @ ..] if name.iter().all(|byte| byte.is_ascii_alphabetic() || *byte == b'_') => true,
        // A call, such as `input()` or `getenv("NAME")`.
        [.., b'('] | [.., b'(', b')'] => true,
        [b'{' | b'[', .., b'}' | b']'] | [b'$' | b'#', b'{' | b'(', ..] | [b'%', b's'] | [b'%', b'(', ..] => {
            true
        }
        _ => false,
    };
    !is_variable
        && !WORDS.iter().any(|word| text.eq_ignore_ascii_case(word))
        && !text.chars().all(|c| "*xX.…".contains(c))
        && is_no_example(text)
}

#[cfg(test)]
mod tests {
    use proptest::strategy::{Strategy, ValueTree};
    use proptest::test_runner::TestRunner;

    use super::super::Detectors;
    use super::*;

    #[test]
    fn a_key_of_every_shape_is_found_whole() {
        let (detectors, mut runner) =
            (Detectors::new(&[Secret], &[], &[]).unwrap(), TestRunner::deterministic());
        for (provider, shape) in shapes() {
            let is_at_word_start = shape.starts_with(r"\b");
            let (name, shape) = shape.split_once("<is>").unwrap_or(("", shape.trim_start_matches(r"\b")));
            let mut example = |regex: &str| {
                proptest::string::string_regex(regex).unwrap().new_tree(&mut runner).unwrap().current()
            };
            let (name, key) = (example(name), example(&expand(shape).replace("_.", "_")));
            let text = format!("Use {name}=**{key}**.");
            let found: Vec<_> =
                detectors.find(&text, None).into_iter().map(|find| text.get(find.range)).collect();
            assert_eq!(found, [Some(&*key)], "{provider}");
            if name.is_empty() && !is_at_word_start {
                let found = detectors.find(&format!("use{key}"), None);
                let shown = found.first().and_then(|find| key.get(..find.range.start.saturating_sub(3)));
                assert!(
                    shown.is_some_and(|it| it.bytes().all(|byte| byte.is_ascii_lowercase())),
                    "{provider}"
                );
            }
        }
        assert!(shapes().map(|(provider, _)| provider).collect::<BTreeSet<_>>().len() >= 100);
    }
}
