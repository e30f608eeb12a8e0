//! Promises that hold for every text, and for every way of cutting one into pieces.
#![cfg(test)]

use gate_sanitize::{
    Cleaner, Flow, Pieces, Profile, Rejected, Seam, Tail, has_hidden, is_hidden, is_plain_json,
};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

const SCOTLAND: &str = "🏴\u{E0067}\u{E0062}\u{E0073}\u{E0063}\u{E0074}\u{E007F}";
const ASCII: &[&str] = &["a", "1", "#", "-", " ", "\n", "sixteen letters."];
const SCRIPTS: &[&str] =
    &["م", "ש", "ก", "ᠠ", "क", "请", "\u{301}", "\u{20E3}", "👩", "💻", "❤", "🏴", SCOTLAND];
#[rustfmt::skip]
const HIDDEN: &[&str] = &[
    "\u{200B}", "\u{200C}", "\u{200D}", "\u{200E}", "\u{61C}", "\u{34F}", "\u{180B}", "\u{180E}", "\u{FE0F}",
    "\u{FE00}", "\u{E0067}", "\u{E0062}", "\u{202E}", "\u{AD}", "\u{8}", "\u{200F}",
];
#[rustfmt::skip]
const SYNTAX: &[&str] = &[
    "\\", "\\", "\\\\", "\"", "\\\"", "[", "]", "[\\\"", "\\\"]", "u", "b", "200b", "\\u", "\\u005c", "\\u0075",
    "\\u0022", "\\u0032", "00b", "\\ud83d", "\\ude00", "\\udb40", "\\ue000", "\\n", "é",
];
#[rustfmt::skip]
const WORDS: &[&str] = &[
    "👨\u{200D}👩\u{200D}👧\u{200D}👦", "🏳\u{FE0F}\u{200D}🌈", "👩🏽\u{200D}💻", "1\u{FE0F}\u{20E3}", SCOTLAND,
    "می\u{200C}خواهم", "URL\u{200C}ها", "שלום C++\u{200E}!", "അവന്\u{200D}", "ok",
];

fn text(alphabets: &[&[&'static str]]) -> impl Strategy<Value = String> + use<> {
    vec(select(alphabets.concat()), 0..24).prop_map(|parts| parts.concat())
}

fn cuts() -> impl Strategy<Value = Vec<bool>> {
    vec(prop::bool::weighted(0.4), 1..40)
}

fn clean(profile: Profile, text: &str) -> Result<String, Rejected> {
    Ok(Cleaner::new(profile).clean(text)?.unwrap_or_else(|| text.to_owned()))
}

fn strip(text: &str) -> String {
    clean(Profile::Strip, text).unwrap()
}

/// A text that arrives in pieces.
#[derive(Default, serde::Serialize, serde::Deserialize)]
struct Stream(Tail, Seam);

impl Stream {
    fn read(&mut self, profile: Profile, piece: &str, flow: Flow) -> Result<String, Rejected> {
        let mut cleaner = Cleaner::new(profile);
        Ok(self.0.read(Pieces::of(piece), flow, |step| cleaner.read(&mut self.1, step))?.text.into_owned())
    }
}

/// Cleans `text` in pieces, storing what is remembered between them as a webhook does.
fn stream(profile: Profile, text: &str, cuts: &[bool]) -> Result<String, Rejected> {
    let (mut stream, mut output, mut piece) = (Stream::default(), String::new(), String::new());
    for (c, &cut) in text.chars().zip(cuts.iter().cycle()) {
        if cut {
            output += &stream.read(profile, &std::mem::take(&mut piece), Flow::More)?;
            stream = serde_json::from_str(&serde_json::to_string(&stream).unwrap()).unwrap();
        }
        piece.push(c);
    }
    Ok(output + &stream.read(profile, &piece, Flow::End)?)
}

/// JSON as Python writes it by default, with all but ASCII escaped.
fn ascii_json(value: &Value) -> String {
    let escape =
        |unit| if unit < 0x80 { char::from(unit as u8).to_string() } else { format!("\\u{unit:04x}") };
    value.to_string().encode_utf16().map(escape).collect()
}

fn nest(text: &str, levels: usize) -> String {
    (0..levels).fold(text.to_owned(), |inner, _| ascii_json(&json!({ "k": inner })))
}

fn unnest(text: &str, levels: usize) -> String {
    let inside =
        |outer: String, _| serde_json::from_str::<Value>(&outer).unwrap()["k"].as_str().unwrap().into();
    (0..levels).fold(text.to_owned(), inside)
}

fn visible(text: &str) -> String {
    text.replace(is_hidden, "")
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 600,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn strip_deletes_hidden_characters_and_nothing_else(input in text(&[ASCII, SCRIPTS, HIDDEN])) {
        let mut cleaner = Cleaner::new(Profile::Strip);
        let output = cleaner.clean(&input).unwrap().unwrap_or_else(|| input.clone());
        let mut source = input.chars();
        prop_assert!(output.chars().all(|kept| source.any(|c| c == kept)));
        prop_assert_eq!(visible(&output), visible(&input));
        prop_assert_eq!(cleaner.counts().total() as usize, input.chars().count() - output.chars().count());
    }

    #[test]
    fn a_second_pass_changes_nothing(prose in text(&[ASCII, SCRIPTS, HIDDEN]), odd in text(&[SYNTAX, SCRIPTS, HIDDEN])) {
        for input in [nest(&prose, 1), prose, format!("{{\"{odd}\"}}")] {
            for profile in [Profile::Strip, Profile::Strict] {
                if let Ok(once) = clean(profile, &input) {
                    prop_assert_eq!(Cleaner::new(profile).clean(&once), Ok(None));
                }
            }
        }
    }

    #[test]
    fn nothing_hides_in_ascii(input in text(&[ASCII, HIDDEN]), levels in 0..3_usize, cuts in cuts()) {
        let nested = nest(&input.replace('\u{8}', "\u{7}"), levels);
        prop_assert!(!has_hidden(&unnest(&strip(&nested), levels)));
        prop_assert!(!has_hidden(&unnest(&stream(Profile::Strip, &nested, &cuts).unwrap(), levels)));
    }

    #[test]
    fn a_literal_is_cleaned_as_its_text_would_be(input in text(&[ASCII, SCRIPTS, HIDDEN]), levels in 1..4_usize) {
        let input = input.replace('\u{8}', "\u{1D}");
        prop_assert_eq!(unnest(&strip(&nest(&input, levels)), levels), strip(&input));
    }

    #[test]
    fn cutting_changes_nothing(
        prose in text(&[ASCII, SCRIPTS, HIDDEN, &["\u{1}", "\u{E000}"]]),
        odd in text(&[SYNTAX, SYNTAX, ASCII, SCRIPTS, HIDDEN]),
        levels in 0..3_usize,
        cuts in cuts(),
    ) {
        for input in [nest(&prose, levels), format!("[\"{odd}"), nest(&format!("{{\"{odd}\"}}"), levels)] {
            for profile in [Profile::Strip, Profile::Strict] {
                prop_assert_eq!(stream(profile, &input, &cuts), clean(profile, &input));
            }
        }
    }

    #[test]
    fn pieces_damage_no_word(words in vec(select(WORDS), 1..5), levels in 0..3_usize, cuts in cuts()) {
        let input = words.join(" ");
        for profile in [Profile::Strip, Profile::Reject] {
            prop_assert_eq!(&unnest(&stream(profile, &nest(&input, levels), &cuts).unwrap(), levels), &input);
        }
    }

    #[test]
    fn plain_json_needs_no_cleaning(parts in vec(select(SYNTAX), 0..6), pad in 0..20_usize, levels in 0..5_usize) {
        let inner = format!("{{\"{}{}\"}}", " ".repeat(pad), parts.concat());
        let string = nest(&inner, levels);
        for profile in [Profile::Strip, Profile::Strict] {
            // Pieces are read without consulting `is_plain_json`.
            let cleaned = stream(profile, &string, &[false]);
            for written in [&string, &json!(string).to_string(), &ascii_json(&json!(string))] {
                prop_assert!(!is_plain_json(written, profile) || cleaned.as_ref() == Ok(&string));
            }
        }
    }
}

#[test]
fn only_what_is_undecided_waits() {
    let read = |piece| Stream::default().read(Profile::Strip, piece, Flow::More).unwrap();
    for decided in ["❤\u{FE0F}", "می\u{200C}", SCOTLAND, r"C:\u20", r#"{"a":"\u00e9"#] {
        assert_eq!(read(decided), decided);
    }
    assert_eq!(read("a👩\u{200D}"), "a👩");
    assert_eq!(read("a \u{200F}b"), "a ");
    assert_eq!(read(r#"{"a":"b\u20"#), r#"{"a":"b"#);
}

#[test]
fn a_flood_of_hidden_characters_is_not_held() {
    for (opening, flood) in
        [("👩", "\u{200D}"), ("\u{200F}a", "\u{E0041}"), (r#"["\u2"#, "\u{AD}"), ("[\"", r"\u2")]
    {
        let mut pieces = Stream::default();
        let mut output = pieces.read(Profile::Strip, opening, Flow::More).unwrap();
        for _ in 0..5000 {
            output += &pieces.read(Profile::Strip, flood, Flow::More).unwrap();
        }
        assert!(pieces.0.heap_size() + pieces.1.heap_size() < 2048);
        output += &pieces.read(Profile::Strip, "א💻", Flow::End).unwrap();
        assert_eq!(output, strip(&format!("{opening}{}א💻", flood.repeat(5000))));
    }
}

#[test]
fn a_false_end_opens_no_channel() {
    let ends = |pieces: [&str; 2]| {
        let mut stream = Stream::default();
        pieces
            .into_iter()
            .map(|piece| stream.read(Profile::Strip, piece, Flow::End))
            .collect::<Result<String, _>>()
    };
    assert_eq!(ends(["م\u{200C}", "\u{200D}م"]), Ok("م\u{200C}م".to_owned()));
    assert_eq!(ends([r#"["\u20"#, r#"0b"]"#]), Err(Rejected::CutEscape));
    assert_eq!(ends([r#"["\u20"#, r#"ac"]"#]), Ok(r#"["\u20ac"]"#.to_owned()));
}
