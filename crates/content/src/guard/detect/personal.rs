//! Card numbers, IBANs, social security numbers, email addresses and phone numbers.

use std::ops::RangeInclusive;

use smallvec::SmallVec;

use super::Builtin::{self, Card, Email, Iban, Phone, Ssn};
use super::before::Anchor;
use super::rule::{END, Rule, at_least};

/// With the full-width digits of Chinese and Japanese.
const DIGIT: &str = "(?u:[0-9０-９])";
const SPACE: &str = r"(?u:[ \u{A0}\u{2009}\u{202F}\u{3000}])";
const DASH: &str = r"(?u:[\-\u{2010}-\u{2015}\u{2212}\u{FF0D}])";
/// No more of a number follows, not even after `.` or `-`.
const NUMBER_END: &str = r"(?:[.\-]?(?:[^0-9A-Za-z.\-]|$)|[.\-][^0-9])";
/// Nor does the last group of a UUID.
const NO_UUID: &str = r"(?:[.\-]?(?:[^0-9A-Za-z.\-]|$)|\.[^0-9]|-[^0-9a-f]|-[a-f]+[g-z ])";
/// Nor does another number.
const LONE_END: &str = r"(?:[^0-9A-Za-z .\-]|[ .\-]?$|[ .\-][^0-9])";

/// What may stand between a value and the word or key that names it.
const AFTER_NAME: &str = concat!(
    // phone_number, phone2
    r"(?i:s|[ _\-]?(?:numbers?|num|no|nr|value|digits|home|work|mobile|primary|e164)){0,2}(?:_?[1-3][\x22':=])?",
    // SSN (primary)
    r"(?: \([A-Za-z ]+\))?",
    // "card": {"number, or a label's end and the next key: "SSN:", "value in JSON, and the like in Python, YAML and HTML
    r"(?:(?:[\x22']: ?\{|(?: ?[:*?]){0,2}[\x22']?[,\s])\s*[\x22']?(?i:number|value))?",
    // SSN of the applicant is
    r"(?:(?: [A-Za-z']+){0,5} (?i:is|was|as|at|on|to))?",
    // Punctuation and colour codes, but no comma, which would end a JSON member.
    r"(?:[\s\x22'`:=#.*?|>(\[_\\\-]|：|是|为|は|\[[0-9;]*m)*",
    // The values before it in a list.
    r"(?:\+?[0-9]{7,19}[\x22']?,\s*[\x22']?\b)*",
);

/// Issuers' ranges of first four digits, and the lengths of their numbers.
const ISSUERS: &[(RangeInclusive<u16>, &[usize])] = &[
    (2200..=2204, &[16, 19]),         // Mir
    (2221..=2720, &[16]),             // Mastercard
    (3000..=3059, &[14, 16]),         // Diners Club
    (3400..=3499, &[15]),             // American Express
    (3528..=3589, &[16, 19]),         // JCB
    (3600..=3699, &[14, 16]),         // Diners Club
    (3700..=3799, &[15]),             // American Express
    (3800..=3999, &[14, 16]),         // Diners Club
    (4000..=4999, &[13, 16, 19]),     // Visa
    (5000..=5099, &[16, 18, 19]),     // Maestro, Dankort, Elo, Verve
    (5100..=5899, &[16]),             // Mastercard, Maestro
    (6000..=6199, &[16]),             // Discover, RuPay, Hipercard
    (6011..=6011, &[19]),             // Discover
    (6200..=6299, &[16, 17, 18, 19]), // UnionPay
    (6300..=6799, &[16, 19]),         // Discover, Elo, Maestro, RuPay
    (8100..=8299, &[16]),             // UnionPay, RuPay
    (9792..=9792, &[16]),             // Troy
];

/// The countries' calling codes.
const COUNTRY: &str = "1|7|2[07]|21[12368]|2[2-6][0-9]|29[01789]|3[0-469]|3[578][0-9]|4[013-9]|42[013]|5[1-8]|5[09][0-9]\
                       |6[0-6]|6[7-9][0-9]|8[1246]|85[02356]|88[06]|9[0-58]|9[679][0-9]";

pub(super) fn cards() -> Vec<Rule> {
    let card =
        |anchor, shape: String| Rule::new(Card, anchor, format!("(?<find>(?:{shape}){END})")).check(is_card);
    let gap = format!(r"(?:{SPACE}{{1,2}}| ?{DASH} ?|[._+]|%20|\r?\n)");
    let first_four = format!("(?:2[2-7]|[3-6][0-9]|8[12]|97|(?u:[２-６][０-９])){DIGIT}{{2}}");
    let fours = format!("(?:{gap}{DIGIT}{{4}}){{2}}{gap}(?:{DIGIT}{{1,4}}|{DIGIT}{{4}}{gap}{DIGIT}{{1,3}})");
    let uneven =
        format!("{gap}{DIGIT}{{6}}{gap}{DIGIT}{{4,5}}|{DIGIT}{{2}} {DIGIT}{{13}}|{DIGIT}{{4}} {DIGIT}{{8}}");
    let names = r"(?i:(?:credit|debit|payment)?card|cc|ccn|pan|visa|mastercard|amex)|卡号|カード番号";
    vec![
        // 4111111111111111. Other issuers' longer numbers are far rarer than 64-bit ids.
        card(Anchor::Number, format!("{first_four}{DIGIT}{{9,12}}|(?:4[0-9]|62)[0-9]{{15,17}}"))
            .begun(at_least::<11>),
        // 4111 1111 1111 1111 and 3782 822463 10005
        card(Anchor::Word, format!("{first_four}(?:{fours}|{uneven})"))
            .begun(|text| text.len() >= 9 && text.contains([' ', '-'])),
        // card number: 41 11 11 11 11 11 11 11
        named(Card, names, &format!("{DIGIT}(?:{gap}?{DIGIT}){{12,18}}")).check(is_card).begun(at_least::<7>),
    ]
}

pub(super) fn ibans() -> Vec<Rule> {
    let iban = |regex| Rule::new(Iban, Anchor::Word, regex).check(is_iban);
    let (gap, any) = (format!(r"(?:{SPACE}{{1,2}}|[\-.])"), "[0-9A-Za-z]");
    let compact = "(?:[a-z]{4}|[a-z])?[0-9]{10,26}";
    let fours = format!("(?:{gap}{any}{{4}}){{2,7}}{gap}{any}{{1,4}}");
    vec![
        // GB82 WEST 1234 5698 7654 32, in any groups or none
        iban(format!("(?:IBAN)?(?<find>[A-Z]{{2}} ?[0-9]{{2}}(?:{gap}?[0-9A-Z]){{11,30}}{END})"))
            .begun(|text| digits(text).len() >= 8),
        // gb82west12345698765432, in fours or mostly digits, since hashes and words would otherwise look the same
        iban(format!("(?<find>[A-Za-z][a-z][0-9]{{2}}(?:{compact}|{fours}){END})")),
    ]
}

pub(super) fn ssns() -> Vec<Rule> {
    let shape = |gap: &str| format!("[0-9]{{3}}{gap}[0-9]{{2}}{gap}[0-9]{{4}}");
    let ssn = |anchor, gap, end| Rule::new(Ssn, anchor, format!("(?<find>{}){end}", shape(gap)));
    let names = r"(?i:ssn|ss ?#|social[ _\-]?security|soc\.? ?sec|social|tax[ _\-]?id)";
    let rules = [
        // 123-45-6789, 123.45.6789 and 123 45 6789
        ssn(Anchor::Number, DASH, NUMBER_END).begun(at_least::<8>),
        ssn(Anchor::Number, r"\.", NUMBER_END),
        ssn(Anchor::LoneNumber, SPACE, LONE_END),
        // SSN: 123456789, and 123456789 is my SSN
        named(Ssn, names, &shape(&format!("(?:{SPACE}|{DASH})?"))).begun(at_least::<5>),
        named_after(Ssn, "[0-9]{9}", "SSN|ssn|[Ss]ocial [Ss]ecurity"),
    ];
    rules.map(|rule| rule.check(is_ssn)).into()
}

pub(super) fn emails() -> Vec<Rule> {
    let letter = r"(?:[0-9A-Za-z]|(?u:[À-ÖØ-öø-ɏΑ-ωЀ-ӿḀ-ỿ]))";
    let user = format!(r"{letter}(?:{letter}|[._%+'\-]|’|\\_)*");
    let at = r"(?:@|%40|＠|\\u0040)";
    let domain = format!(r"(?:{letter}(?:{letter}|-)*\.)+(?:[A-Za-z]{{2,24}}|xn--[0-9a-z\-]+|рф)");
    let rule = Rule::new(Email, Anchor::Token, format!(r"[_\-]*(?<find>{user}{at}{domain}{END})"));
    let is_begun = |text: &str| text.split_once('@').is_some_and(|(_, it)| !it.starts_with(char::is_numeric));
    vec![rule.check(is_email).begun(is_begun)]
}

pub(super) fn phones() -> Vec<Rule> {
    let extension = "[xX][0-9]";
    let phone = |shape: String| {
        Rule::new(Phone, Anchor::Number, format!("(?<find>{shape})(?:{NUMBER_END}|{extension})"))
    };
    let spaced = |shape: String| Rule::new(Phone, Anchor::LoneNumber, format!("(?<find>{shape}){LONE_END}"));
    let gap = format!(r"(?:{SPACE}|{DASH}|\.)");
    let next_digit = format!(r"(?:(?:{gap}|[(/]|\){gap}?| \(| - )?[0-9])");
    let national = |gap: &str| format!(r"0[1-9][0-9]{{0,3}}(?:{gap}[0-9]{{2,8}}){{1,4}}");
    let any = |least: usize| format!(r"[+(]{{0,2}}[0-9]{next_digit}{{{},14}}", least - 1);
    let names = "(?i:(?:tele|cell|mobile|home|work)?phone|tel(?:efon[eo]?|éfono)?|téléphone|fax|msisdn)\
                 |电话|手机(?:号)?|電話(?:番号)?";
    let vague_names =
        "(?i:mobile?|cell|whatsapp|sms|call|dial|(?:call|text|reach|ring|contact) (?:me|us|him|her|them))";
    vec![
        // +44 (0)20 7946 0123
        Rule::new(
            Phone,
            Anchor::Word,
            format!(r"(?<find>(?:\(?\+|%2B)(?:{COUNTRY}){next_digit}{{6,13}})(?:{END}|{extension})"),
        )
        .check(is_international)
        .begun(at_least::<9>),
        // 0044 20 7946 0123 and 011 44 20 7946 0123
        spaced(format!("(?:00|011 )(?:{COUNTRY}) [1-9](?: ?[0-9]){{7,10}}")),
        // North America: (212) 555-0100, 1-212-555-0100, 212.555.0100 and 212 555 0100
        phone(format!(r"(?:1{gap}?)?\([0-9]{{3}}\){gap}?[0-9]{{3}}{gap}?[0-9]{{4}}")).begun(at_least::<9>),
        phone(format!(r"(?:1{DASH})?[0-9]{{3}}(?:{DASH}|[ /])[0-9]{{3}}{DASH}[0-9]{{4}}")),
        phone(r"(?:1\.)?[0-9]{3}\.[0-9]{3}\.[0-9]{4}".into()),
        spaced(format!("(?:1 )?[2-9][0-9]{{2}}{SPACE}[2-9][0-9]{{2}}{SPACE}[0-9]{{4}}")),
        // Brazil: (11) 91234-5678. China: 138 0013 8000
        phone(r"\([1-9]{2}\) ?9?[0-9]{4}-[0-9]{4}".into()),
        spaced("1[3-9][0-9](?: [0-9]{4} |-[0-9]{4}-)[0-9]{4}".into()),
        // Most other countries dial 0 first: 020 7946 0123, 03-1234-5678, 01.99.00.12.34 and (02) 5550 1234
        spaced(national(SPACE)).check(is_national),
        Rule::new(Phone, Anchor::Number, format!("(?<find>{})(?:{NO_UUID}|{extension})", national(DASH)))
            .check(is_national),
        phone(r"0[1-9](?:\.[0-9]{2}){4}".into()),
        // Germany and Austria: 030/23125123
        Rule::new(Phone, Anchor::Apart, format!("(?<find>0[1-9][0-9]{{1,3}} ?/ ?[0-9]{{5,8}}){NUMBER_END}"))
            .check(is_national),
        phone(format!(r"\(0[1-9][0-9]{{0,3}}\) ?[0-9]{next_digit}{{5,8}}")).check(is_national),
        // Phone: 5550100, call me at 2125550100, and 2125550100 is my phone
        named(Phone, names, &any(7)).check(is_no_date).begun(at_least::<6>),
        named(Phone, vague_names, &any(10)).check(is_no_date).begun(at_least::<8>),
        named_after(Phone, "[0-9]{10,12}", "phone|mobile|cell"),
    ]
}

/// A value after a word or key that names it.
fn named(kind: Builtin, names: &str, value: &str) -> Rule {
    Rule::new(kind, Anchor::Name, format!("(?:{names}){AFTER_NAME}(?<find>{value}{END})"))
}

/// A value such as that in "123456789 is my SSN".
fn named_after(kind: Builtin, value: &str, names: &str) -> Rule {
    let regex = format!(r"(?<find>{value}) (?:\(|is (?:my|your|his|her|their|the) )(?:{names}){END}");
    Rule::new(kind, Anchor::Number, regex)
}

fn digits(text: &str) -> SmallVec<[u8; 32]> {
    let value = |c: char| match c {
        '0'..='9' => u8::try_from(u32::from(c) - u32::from('0')).ok(),
        '０'..='９' => u8::try_from(u32::from(c) - u32::from('０')).ok(),
        _ => None,
    };
    // The digits of an escape are not the value's.
    let mut pieces = text.split('%');
    let first = pieces.next().into_iter();
    first.chain(pieces.filter_map(|piece| piece.get(2..))).flat_map(str::chars).filter_map(value).collect()
}

fn is_card(text: &str) -> bool {
    let digits = digits(text);
    let first = digits.iter().take(4).fold(0, |number, &digit| number * 10 + u16::from(digit));
    let luhn =
        |(index, &digit): (usize, &u8)| if index % 2 == 0 { digit } else { digit * 2 % 10 + digit / 5 };
    ISSUERS.iter().any(|(range, lengths)| range.contains(&first) && lengths.contains(&digits.len()))
        && digits.iter().rev().enumerate().map(luhn).map(u32::from).sum::<u32>() % 10 == 0
}

fn is_iban(text: &str) -> bool {
    let compact: SmallVec<[u8; 40]> = text.bytes().filter(u8::is_ascii_alphanumeric).collect();
    // The library would check this too, but slowly.
    let append = |rest: u32, &byte: &u8| match char::from(byte).to_digit(36).unwrap_or(0) {
        digit @ ..10 => (rest * 10 + digit) % 97,
        letter => (rest * 100 + letter) % 97,
    };
    compact.iter().skip(4).chain(compact.iter().take(4)).fold(0, append) == 1
        && String::from_utf8_lossy(&compact).to_ascii_uppercase().parse::<iban::Iban>().is_ok()
}

/// No number is issued with a group of zeros, or in the areas 666 and 900 to 999.
fn is_ssn(text: &str) -> bool {
    !matches!(*digits(text), [0, 0, 0, ..] | [6, 6, 6, ..] | [9, ..] | [_, _, _, 0, 0, ..] | [.., 0, 0, 0, 0])
}

/// Not Git's user, a package's version or an image's scale.
fn is_email(text: &str) -> bool {
    const FILES: [&str; 20] = [
        "png", "jpg", "jpeg", "gif", "svg", "webp", "avif", "heic", "ico", "pdf", "js", "ts", "css", "json",
        "html", "txt", "tgz", "git", "service", "socket",
    ];
    let domain = text.rsplit('@').next().unwrap_or_default();
    let is_version = matches!(
        domain.as_bytes(),
        [b'0'..=b'9', b'.', b'0'..=b'9' | b'x', ..] | [b'0'..=b'9', b'0'..=b'9', b'.', b'0'..=b'9', ..]
    );
    !text.starts_with("git@")
        && !is_version
        && !domain.rsplit('.').next().is_some_and(|end| FILES.contains(&end))
}

/// Of a length that the country has, and not a signed decimal or the start of a pair of coordinates.
fn is_international(text: &str) -> bool {
    let digits = digits(text);
    let is_decimal = text.matches('.').count() == 1 && digits.len() + 2 == text.len() && digits.len() != 11;
    let is_latitude = text
        .split_once(' ')
        .and_then(|(first, _)| first.split_once('.'))
        .is_some_and(|(whole, fraction)| whole.len() <= 3 && fraction.len() >= 5 && !fraction.contains('.'));
    !is_decimal
        && !is_latitude
        && match *digits {
            [1, area, ..] => digits.len() == 11 && area >= 2,
            [7, ..] => digits.len() == 11,
            // France, Spain, Britain, Brazil, Japan, China and India have no short numbers.
            [3, 3 | 4, ..] | [4, 4, ..] | [5, 5, ..] | [8, 1 | 6, ..] | [9, 1, ..] => {
                (11..=13).contains(&digits.len())
            }
            _ => (9..=13).contains(&digits.len()),
        }
}

fn is_national(text: &str) -> bool {
    let most = if text.contains('-') { 12 } else { 11 };
    (10..=most).contains(&digits(text).len()) && is_no_date(text)
}

fn is_no_date(text: &str) -> bool {
    let mut lengths = text.split(['-', '/', '.', ' ']).map(str::len);
    !matches!(
        [lengths.next(), lengths.next(), lengths.next()],
        [Some(4), Some(2), Some(2)] | [Some(2), Some(2), Some(4)]
    )
}
