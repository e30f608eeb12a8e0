//! Destinations in Markdown, HTML and CSS that are not plainly relative or on an allowed host.
//!
//! Nothing here parses those, since renderers disagree. A destination is looked for after all that any of them could take
//! to introduce one, code blocks included, and must be allowed however it is read.

use super::before::Anchor;
use super::hosts::{AllowedHost, is_allowed};
use super::links::{DOT, LETTER, WEB, link};
use super::rule::{Check, Rule};

/// A byte that is in no text. The machine is given it after a link whose mask takes away a quote or `>`, since a renderer
/// may then be inside a tag where the text itself was not.
pub(super) const MARKS_LOST: u8 = 0xFF;
const AFTER_MARKS_LOST: &str = r"\xFF(?s:.)*";

/// White space, and the marks of the block quotes that a renderer takes out of it.
const SPACE: &str = r"(?:[\x00-\x20]|[\r\n][ \t>]*|(?u:\s)|\xEF\xBB\xBF)*";
const EQUALS: &str = r"[\s>]*=[\s>]*";
/// The inside of a quoted value. Another detector's mask may take away an apostrophe, or anything in a private key.
const QUOTED: &str = r#""[^"]*|'(?:[^']|'[^\s>])*|["'][^"']*PRIVATE KEY(?s:.)*"#;
const URL_ATTRIBUTE: &str = "(?i:(?:xlink:)?href|(?:low|dyn)?src|(?:form)?action|poster|background|data|cite|codebase|longdesc|manifest)";
/// Attributes that may hold a URL anywhere in their value.
const LIST_ATTRIBUTE: &str = "(?i:(?:image)?srcset|srcdoc|style|content|ping|values|to|from)";
/// The inside of a `style` element: anything but its end tag.
const STYLE: &str =
    r"(?i:<style[\s/>](?:[^<]|<[^/]|</[^s]|</s[^t]|</st[^y]|</sty[^l]|</styl[^e]|</style[^\s/>])*)";

pub(super) fn rules() -> Vec<Rule> {
    // Up to an attribute's name. A quoted value may hold `>`, and so may the start of a line.
    let inside_tag = format!(r#"[^>]|[\r\n][ \t>]*|=[\s>]*(?:{QUOTED})["']|PRIVATE KEY(?s:.)*"#);
    let tag = format!(r#"(?:<[A-Za-z](?:{inside_tag})*[\s/"'>]|{AFTER_MARKS_LOST})"#);
    let (double, single, bare) = (destination("\""), destination("'"), destination(r"\s>"));
    let url = format!(r#"{URL_ATTRIBUTE}{EQUALS}(?:"{SPACE}{double}|'{SPACE}{single}|[\x00-\x1F]*{bare})"#);
    let list = format!(r#"{LIST_ATTRIBUTE}{EQUALS}(?:{QUOTED}|[^\s"'>][^\s>]*)?{}"#, listed(r#"[^"']"#));
    let string = listed(r"[\s/\\0-9A-Fa-fHh]");
    let spaced = r#"(?: [^/?#)]*[@(]|[\t\r\n]+[^\s"')])"#;
    let regexes = [
        // [a](URL), [a]: URL, and either with <URL>
        format!(r"\]\({SPACE}{}", destination(r"\s)")),
        format!(r"\]:{SPACE}{}", destination(r"\s")),
        format!(r"\][(:]{SPACE}<{SPACE}{}", destination(">")),
        // [a](https://allowed.test @host), for the renderers that let a destination go on after white space
        format!(r"\]\({SPACE}(?<find>(?:{WEB}:)?//(?<sure>)[^\s/?#)]*{spaced})([^\s)])*"),
        // <https:host> and <https::@host>, but not Vec<http::Request>
        format!(r"<(?<find>{WEB}:(?:[^\s/:>]|/[^\s/>]|:(?<sure>)[^\s<>]*@))([^\s<>])*"),
        // <javascript:code>. Other schemes name no host without `//`, and look like the names of XML.
        r"<(?<find>(?i:javascript|vbscript|data|blob|file|mailto|xmpp|sms|tel):)([^\s<>])+".into(),
        // <img src="URL">, with either quote or none, and <img srcset="a.png 1x, URL 2x">
        format!("{tag}(?:{url}|{list})"),
        // <style>@import "URL"; p { background: url(URL) }
        format!(r#"(?:{STYLE}["'(]|{AFTER_MARKS_LOST}["'(,;=\s]){SPACE}(?:[0-9A-Za-z+.\-]+:)?{string}"#),
    ];
    regexes.map(|regex| Rule { check: Check::Hosts(is_unlisted), ..link(Anchor::Anywhere, regex) }).into()
}

/// A destination that ends at one of `closers`.
///
/// Only one that starts with a scheme, two slashes or an escape is looked at. Any other is relative.
fn destination(closers: &str) -> String {
    let scheme = r"[A-Za-z][0-9A-Za-z+.\-\\]*";
    // Some renderers undo Markdown's escapes and then leave the entity to the browser.
    let entity = r"&\\?(?:#|[A-Za-z][0-9A-Za-z]{1,31}\\?;)";
    let mut head = format!(r"{scheme}:(?://|/[^/]|[^/{closers}])|[/\\]{{2}}|(?:[/\\]|{scheme})?{entity}");
    if !closers.contains(r"\s") {
        // A browser takes tabs and line breaks out of a URL.
        head += &format!(r"|(?:[/\\]|{scheme})[\t\r\n]");
    }
    format!(r"(?<find>(?:{head})(?<sure>)[^/?#{closers}]*)(?:[{closers}]|$|([/?#])([^{closers}<\s])*)")
}

/// A URL in a list or a style sheet, where any character may be an escape. `escaped` is what counts after a backslash.
fn listed(escaped: &str) -> String {
    let closers = r#"\s"'<>),;"#;
    let (host, more) = (format!("(?:{WEB}:)?//(?<sure>)[^/?#{closers}]*"), format!("([^{closers}])*"));
    // //allowed.test'@host
    let disguised = format!(r#"{host}(?:[{closers}][^/?#]*@|[\t\r\n"'),;][^ /?#:<>]*{DOT}{LETTER})"#);
    // Any character by its number but the quotes, and the names of those that matter.
    let entity = "&(?:#[^3x]|#x[^2]|#x2[^27]|#3[^49]|sol;|bsol;|colon;|Tab;|NewLine;)";
    // \2f\2f host, &#47;/host and ht\tps:host
    let obscure = format!(r"\\{escaped}|{entity}|(?:/|(?i:h[tps]*|j[avscript]*))(?:[\\\t\r\n]|{entity})");
    // https:host and javascript:code
    let scheme = format!(r"{WEB}:(?:[^/]|/[^/])|(?i:javascript|vbscript|data):\S");
    format!(
        "(?:(?<find>{host})(?:[{closers}]|$|([/?#]){more})|(?<find>{disguised}|{obscure}|{scheme}){more})"
    )
}

/// Whether a destination, up to its path, is anything but a plain web URL on an allowed host.
fn is_unlisted(start: &str, hosts: &[AllowedHost]) -> bool {
    let Some((scheme, authority)) = start.split_once("//") else { return true };
    !["", "https:", "http:"].iter().any(|web| scheme.eq_ignore_ascii_case(web))
        || !is_allowed(authority, hosts)
}
