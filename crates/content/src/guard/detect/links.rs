//! URLs in prose, on hosts that are not allowed.

use super::Builtin;
use super::before::Anchor;
use super::hosts::{AllowedHost, is_allowed};
use super::rule::{Check, Rule};

/// The schemes after which a browser finds a host with any number of slashes, or none.
pub(super) const WEB: &str = r"(?i:https?|ftp|wss?)";
/// A letter or digit of a URL. Chinese and Japanese put no space after one, so their letters are left out.
pub(super) const LETTER: &str = r"(?:[0-9A-Za-z]|(?u:[\u{C0}-\u{1FFF}]))";
/// A Chinese, Japanese or Korean letter.
const IDEOGRAPH: &str = r"(?u:[\u{3040}-\u{D7FF}])";
/// What a browser reads as a dot in a host, or the start of an escape that may be one.
pub(super) const DOT: &str = r"(?:\.|。|．|｡|%|&[#a-z])";
/// What may stand between the letters of a host, its port and its user's name.
const JOINTS: &str = r"[.:@%_\-]*";
/// The first byte of anything but those and a letter.
const HOST_END: &str = r"(?:[^0-9A-Za-z.:@%_\-\xC3-\xE1]|$)";
const IPV6: &str = r"\[[0-9A-Fa-f:.]+\](?::[0-9]+\b)?";
/// Characters that a browser maps to letters or digits in a host, or to nothing: `™`, `ｍ`, a soft hyphen.
const LOOKALIKE: &str = concat!(
    r"(?u:[\u{AA}\u{AD}\u{B2}\u{B3}\u{B9}\u{BA}\u{200B}-\u{200D}\u{2060}-\u{217F}\u{2460}-\u{24FF}\u{3250}-\u{33FF}",
    r"\u{A7F2}-\u{A7F4}\u{FB00}-\u{FE0F}\u{FEFF}０-９Ａ-Ｚａ-ｚ\u{1CC00}-\u{1F1AF}\u{1FBF0}-\u{1FBF9}\u{E0100}-\u{E01EF}])",
);
/// Top-level domains that are common, and are not also the endings of files' names.
const DOMAINS: &str = "com|net|org|info|biz|edu|gov|io|co|ai|app|dev|me|ly|gl|gg|tv|xyz|top|site|online|link|cloud\
                       |tk|us|uk|eu|de|fr|nl|ru|cn|jp|br|ca|au";

pub(super) fn rules() -> Vec<Rule> {
    let scheme = r"[A-Za-z][0-9A-Za-z+]*://";
    let web_start = format!(r"(?:{WEB}:[/\\]+|(?i:www)\.)");
    let host = format!("(?:{JOINTS}{LETTER})+");
    // Punctuation belongs to a path only if more follows, and brackets only in pairs.
    let plain = format!(r"(?:{LETTER}|[/#=&%+@$^\-]|\\/)");
    let more = format!(r"([.,;:!?*_~]*(?:{plain}|\({plain}*\)|\[{plain}*\]))*");
    let path = format!(r"(?:{JOINTS}{HOST_END}|(\.?(?:\\?/|[?#]{LETTER})){more})");
    let disguise = disguise(&host);
    let unlisted = |anchor, regex| Rule { check: Check::Hosts(is_unlisted), ..link(anchor, regex) };
    vec![
        // s3://bucket/key
        unlisted(Anchor::Word, format!("(?<find>{scheme}(?<sure>){host}){path}")),
        // https://host, https:\\host and www.host, even in the middle of a word
        unlisted(Anchor::Anywhere, format!("(?<find>{web_start}(?<sure>){host}){path}")),
        // https:host.test
        unlisted(
            Anchor::Word,
            format!(r"(?<find>{WEB}:(?:{LETTER}|%)(?<sure>)[0-9A-Za-z%_\-]*[.:@]{host}){path}"),
        ),
        // //host.test
        unlisted(
            Anchor::NoScheme,
            format!(r"(?<find>//(?:[^\s</?#]*(?:(?:\.|。){host}|[0-9A-Za-z]\.{IDEOGRAPH})|localhost)){path}"),
        ),
        // http://[::1] and //[::1]
        unlisted(Anchor::Word, format!("(?<find>(?:{scheme}|//){IPV6})(?:(/){more})?")),
        // host.com/path. With no path it is only a name.
        unlisted(
            Anchor::Apart,
            format!(r"(?<find>[0-9A-Za-z][0-9A-Za-z.\-]*\.(?:{DOMAINS})(?::[0-9]+)?)(/|\?{LETTER}){more}"),
        ),
        // https://allowed.test"@host, whatever the first host is
        link(Anchor::Anywhere, format!("(?<find>{web_start}(?<sure>){disguise}){more}")),
        // https://例え.test
        link(Anchor::Anywhere, format!(r"(?<find>{WEB}:[/\\]+{IDEOGRAPH})({IDEOGRAPH})*{more}")),
    ]
}

/// A rule for links, which may be long.
pub(super) fn link(anchor: Anchor, regex: String) -> Rule {
    Rule { max_length: 1024, ..Rule::new(Builtin::Link, anchor, regex) }
}

/// A host that seems to end, but does not for a renderer that takes all up to the next space as the URL.
fn disguise(host: &str) -> String {
    // allowed.test)@host
    let user = r"[^\s</?#]*@";
    // allowed.test"x.host, allowed.test。host and allowed.test.中国. After any of `:\[]^|>` no browser would accept the host.
    let punctuation = r"[!\x22$%&'()*+,;=`{}~\xC2\xE2-\xF4]";
    let last_dot = format!(r"{punctuation}[^\s</?#:\\\[\]^|>]*{DOT}|。|．|｡|%|&[#a-z]");
    let label = r"[0-9A-Za-z\xC3-\xE1\xE4-\xED\xEF\xF0]|[\xE2\xE3][^\x80]";
    format!(
        r"(?:{user}|(?:{host})?[.\-_]*(?:(?:{last_dot})(?:{label})|\.{IDEOGRAPH}|{LOOKALIKE})[\x80-\xBF]*)"
    )
}

/// Whether a URL, up to its path, is not plainly on an allowed host. Its scheme may be missing, or any that runs no script.
fn is_unlisted(start: &str, hosts: &[AllowedHost]) -> bool {
    let has_scheme = |(scheme, _): &(&str, &str)| !scheme.contains(['.', '/']);
    let (scheme, rest) = start.split_once(':').filter(has_scheme).unwrap_or(("", start));
    ["javascript", "vbscript", "data"].iter().any(|script| scheme.eq_ignore_ascii_case(script))
        || !is_allowed(rest.trim_start_matches(['/', '\\']), hosts)
}
