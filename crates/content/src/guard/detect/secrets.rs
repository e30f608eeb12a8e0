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
/// What stands between a name and its value, in settings, code, a table, a terminal or prose.
const AFTER_NAME: &str = r#"(?: is)?(?:[\s"'`:=>*\\\]|,\-]|[Vv]alue["':=]|\[None|\[[0-9;]*m)+"#;
const UNLESS_PRESIGNED: &str = "<unless-presigned>";
/// What follows the id of an AWS key in a presigned URL: the year of its scope, or the next parameter.
const IN_PRESIGNED_URL: [&str; 4] = ["%2F20", "/20", "&Signature=", "&Expires="];

pub(super) fn rules() -> Vec<Rule> {
    let mut rules: Vec<_> = shapes().flat_map(|(_, shape)| key(shape)).collect();
    rules.extend([jwt(Anchor::Word, "", "e(?:yJ|yAi|wo[gJ])"), jwt(Anchor::Anywhere, "ey", "J")]);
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
    match split_prefix(shape) {
        Some((letters, rest)) => {
            vec![key_after(Anchor::Word, "", shape), key_after(Anchor::Anywhere, letters, rest)]
        }
        None => vec![key_after(Anchor::Anywhere, "", shape)],
    }
}

/// The small letters that a shape starts with, such as `gh[pousr]`, and the rest. It never cuts a class in two.
fn split_prefix(shape: &str) -> Option<(&str, &str)> {
    let (letters, rest) = shape.split_at(shape.find(|c| !matches!(c, 'a'..='z' | '[' | ']'))?);
    let is_in_class = letters.rfind('[') > letters.rfind(']');
    (!letters.is_empty() && !is_in_class).then_some((letters, rest))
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
    let is_begun = if context.is_empty() { starts_a_key } else { at_least::<12> };
    Rule::new(Secret, anchor, regex).check(is_no_example).begun(is_begun)
}

/// Some shapes begin as a hash, a number or a word does, and a text may well end in one of those.
fn starts_a_key(text: &str) -> bool {
    at_least::<12>(text)
        && !text.bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b'-')
        && !text.bytes().all(|byte| byte.is_ascii_lowercase())
}

/// A signed or an encrypted token. Its header alone looks like any JSON in Base64, such as a page token.
fn jwt(anchor: Anchor, context: &str, start: &str) -> Rule {
    let any = BASE64_URL;
    let regex = format!(
        r"{context}(?<find>{start}{any}{{12,}}={{0,2}}\.(?:e[wy]{any}{{4}}|{any}*\.{any}{{8}}))({any}|={{0,2}}\.{any}{{4}})*"
    );
    Rule { max_length: 4096, ..Rule::new(Secret, anchor, regex).begun(|text| text.contains('.')) }
}

/// Its lines may be quoted, numbered, indented, escaped or logged one by one, and its last ones may be missing.
fn private_key() -> Rule {
    let label = r"[0-9A-Z ]{0,24}PRIVATE KEY(?: BLOCK)? ?-{4,5}";
    let start = format!("(?:-{{4,5}} ?BEGIN {label}|Private-Lines: [0-9]+)");
    let escaped = r"\\[nrt]|<br ?/?>|%0[AD]|&#x[AD];";
    let headers = format!(r"(?:[^A-Za-z]|{escaped}|(?:Proc-Type|DEK-Info|Version|Comment):[^\n]*)*");
    let line_break = format!(r"(?:[^0-9A-Za-z+/=]|{escaped})(?:[^A-Za-z\-]|{escaped})*");
    // Any text on one line short of a key's first or last mark, such as a log's time and level.
    let margin = r"(?:-{0,3}[^\n\-])*-{0,3}";
    // The more that stands before a line, the longer it must be to count as the key's and not as a word.
    let first = format!(r"(?:{headers}{BASE64}{{12}}|(?:{margin}\n){{1,4}}{margin}{BASE64}{{60}})");
    let logged = format!(r"{margin}\n{margin}(?:{BASE64}{{44}}|{BASE64}{{16}}$)");
    let lines = format!("({BASE64}|{line_break}(?:{BASE64}{{20}}|{BASE64}+$)|{logged})*");
    let end = format!(r"((?:{margin}\n+){{0,3}}{margin}-{{4,5}} ?END {label})?");
    let regex = format!("(?<find>{start}{first}){lines}{end}");
    Rule { max_length: 1024, ..Rule::new(Secret, Anchor::Anywhere, regex) }
}

/// Passwords often hold `/`, `#` or `@` although they should not. One that starts as a port does may hold no `/`.
fn url_password() -> Rule {
    let (user, password) = (r#"[^\s/:?#"<>\[]*"#, r#"[^\s"`<>/?#]+|[0-9]*[A-Za-z!*][^\s"`<>]*"#);
    let regex = format!(
        r":(?://|\\/\\/){user}:(?<find>{password})@(?:[0-9A-Za-rt-z/\[$\{{]|s{})",
        not_before(&["ha256:"])
    );
    Rule::new(Secret, Anchor::Anywhere, regex)
        .check(|text| is_password(text) && !is_port_and_more(text))
        .begun(|text| text.len() >= 8 && !text.contains('/'))
}

/// As in the URLs of JDBC, and in connection strings.
fn password_parameters() -> [Rule; 11] {
    let name = "(?i:password|passwd|pwd)";
    let value = |closers: &str| {
        let any = format!(r#"[^\s"'`<>\\{closers}]"#);
        format!("(?<find>{any}(?:{any}|'[0-9A-Za-z]){{3,}})")
    };
    let until = |closers: &str| format!(r#"{}(?:[\s"`<>\\{closers}]|'?$|'[^0-9A-Za-z])"#, value(closers));
    let quoted = |open: &str, close: &str| format!(r"\\?{open}(?<find>[^{close}\\\n]{{4,}})\\?{close}");
    let (ado, libpq) = ("(?i:server|host|data|user|uid|initial|persist)", "(?:user|dbname|host|port)");
    let after_libpq = format!(r"\b{libpq} ?= ?[^\s,;()]+ password ?= ?");
    let regexes = [
        // ?user=app&password=…
        format!("[?&]{name}={}", until("&;")),
        // Server=db; Password=…; and the same in quotes or braces
        format!("; ?{name} ?= ?{}", until(";{")),
        format!("; ?{name} ?= ?{}", quoted("\"", "\"")),
        format!("; ?{name} ?= ?{}", quoted("'", "'")),
        format!("; ?{name} ?= ?{}", quoted(r"\{", r"\}")),
        // The same, with a line for each setting
        format!(r"\b{ado}[A-Za-z ]*=[^;\n]*;\s+{name}={}", until(";{")),
        // Password=…;Server=db
        format!("{name}={}; ?{ado}", value(";{")),
        // cache:6380,password=…,ssl=true
        format!(":[0-9]+,{name}={}", until(",")),
        // host=db user=app password=…, in quotes, and with the password first
        format!("{after_libpq}{}", until("")),
        format!("{after_libpq}{}", quoted("'", "'")),
        format!(r"\bpassword={} {libpq}=", value(",()")),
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

/// Not a word for one, a variable, a mask, or the folder in a shell's `PWD`.
fn is_password(text: &str) -> bool {
    const WORDS: [&str; 8] =
        ["password", "pass", "passwd", "pwd", "pw", "mypassword", "yourpassword", "token"];
    const FOLDERS: [&str; 10] = ["home", "root", "Users", "usr", "var", "tmp", "opt", "srv", "etc", "app"];
    let is_variable = match text.as_bytes() {
        [b'$', name @ ..] if name.iter().all(|byte| byte.is_ascii_alphabetic() || *byte == b'_') => true,
        // A call that a quote has cut, such as `getenv("NAME")`.
        [.., b'('] => true,
        [b'{' | b'[', .., b'}' | b']'] | [b'$' | b'#', b'{' | b'(', ..] | [b'%', b's'] | [b'%', b'(', ..] => {
            true
        }
        _ => false,
    };
    let is_name = |text: &str| text.bytes().all(|byte| byte.is_ascii_alphabetic() || b"_.".contains(&byte));
    let is_call = text
        .strip_suffix(')')
        .and_then(|it| it.split_once('('))
        .is_some_and(|(f, x)| is_name(f) && is_name(x));
    let folder = text.strip_prefix('/').and_then(|path| path.split('/').next());
    !is_variable
        && !is_call
        && !folder.is_some_and(|folder| FOLDERS.contains(&folder))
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
            let (name, key) = (example(name), example(&expand(shape).replace("_.", "_").replace("=.", "=")));
            let text = format!("Use {name}=**{key}**.");
            let found: Vec<_> =
                detectors.find(&text, None).into_iter().map(|find| text.get(find.range)).collect();
            // A name may be a key too.
            assert!(
                found.ends_with(&[Some(&*key)]) && found.len() <= 1 + usize::from(!name.is_empty()),
                "{provider}"
            );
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
