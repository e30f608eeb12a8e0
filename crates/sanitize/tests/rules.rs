//! The rules, case by case. The cases in `data/strip.jsonl` are model-written.
#![cfg(test)]

use gate_sanitize::{
    Class, Cleaner, Profile, Rejected, check_other_file, clean_text_file, findings, has_hidden, is_hidden,
    is_plain_json, names,
};
use icu_properties::props::{
    DefaultIgnorableCodePoint, GeneralCategory, NoncharacterCodePoint, PrependedConcatenationMark,
};
use icu_properties::{CodePointMapData, CodePointSetData};
use serde_json::{Value, json};

fn clean(profile: Profile, text: &str) -> Result<String, Rejected> {
    Ok(Cleaner::new(profile).clean(text)?.unwrap_or_else(|| text.to_owned()))
}

fn strip(text: &str) -> String {
    clean(Profile::Strip, text).unwrap()
}

fn cases(layer: &str) -> Vec<Value> {
    let all =
        include_str!("data/strip.jsonl").lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let cases: Vec<_> = all.filter(|case| case["layer"] == layer).collect();
    assert!(!cases.is_empty());
    cases
}

#[test]
fn smuggled_text_is_stripped_or_rejected() {
    for case in cases("text") {
        let (input, expected) = (case["input"].as_str().unwrap(), case["expected"].as_str().unwrap());
        assert_eq!(strip(input), expected, "{case}");
        assert_eq!(clean(Profile::Reject, input), Err(Rejected::Hidden));
        assert_eq!(clean(Profile::Reject, expected).unwrap(), expected);
        assert!(!has_hidden(&clean(Profile::Strict, input).unwrap()));
    }
}

/// Cases about keys and inline files need the protocol's walk, and are run there.
#[test]
fn json_inside_strings_is_cleaned() {
    let text = |document: &Value| {
        Some(serde_json::from_str::<Value>(document.as_str()?).ok()?["text"].as_str()?.to_owned())
    };
    for case in cases("json") {
        assert!(
            case["class"] == "base64-file" || !is_plain_json(case["input"].as_str().unwrap(), Profile::Strip)
        );
        if let Some(input) = text(&case["input"]).filter(|_| case["class"] != "object-key") {
            assert_eq!(clean(Profile::Strip, &input).ok(), text(&case["expected"]), "{case}");
        }
    }
}

#[test]
fn json_nests_four_levels_and_no_more() {
    let nest = |levels, text: &str| (0..levels).fold(text.to_owned(), |inner, _| json!([inner]).to_string());
    assert_eq!(strip(&nest(4, "a\u{1}b")), nest(4, "ab"));
    assert_eq!(clean(Profile::Strip, &nest(5, "a\nb")), Err(Rejected::TooDeep));
}

#[test]
fn only_the_escapes_of_hidden_characters_are_taken_out() {
    assert_eq!(
        strip(r#"{"a": 1.50, "\u00e9\/": "x\u200b\u00e9",}"#),
        r#"{"a": 1.50, "\u00e9\/": "x\u00e9",}"#
    );
    for prose in [r#"use "\u200b" here"#, r#"[note] "C:\bin" [1]"#, r#"{"regex": "\d+ C:\users"}"#] {
        assert_eq!(strip(prose), prose);
    }
    assert_eq!(strip(r#"["\ud83d\ude00"]"#), r#"["\ud83d\ude00"]"#);
    assert_eq!(clean(Profile::Strip, r#"["\ud83d"]"#), Err(Rejected::LoneSurrogate));
}

#[test]
fn every_code_point_is_classed_and_found_as_unicode_defines() {
    for c in '\0'..=char::MAX {
        let category = CodePointMapData::<GeneralCategory>::new().get(c);
        let listed = CodePointSetData::new::<DefaultIgnorableCodePoint>().contains(c)
            || CodePointSetData::new::<NoncharacterCodePoint>().contains(c)
            || matches!(category, GeneralCategory::Format | GeneralCategory::Control)
            || matches!(c, '\u{FFFC}' | '\u{1D159}');
        let hidden = listed
            && !matches!(c, '\t'..='\r' | '\u{85}')
            && !CodePointSetData::new::<PrependedConcatenationMark>().contains(c);
        assert_eq!(is_hidden(c), hidden, "{c:?}");
        // Past the second plane the search has one rule for everything, so a sample is enough.
        if hidden || c < '\u{20000}' || u32::from(c) % 251 == 0 {
            let undefined = matches!(category, GeneralCategory::PrivateUse | GeneralCategory::Unassigned);
            let text = c.to_string();
            assert_eq!(has_hidden(&text), hidden, "{c:?}");
            assert_eq!(is_plain_json(&text, Profile::Strict), !(hidden || undefined), "{c:?}");
        }
    }
}

#[test]
fn a_hidden_character_is_found_at_every_offset() {
    for (before, after) in (0..140).flat_map(|before| [0, 1, 17, 70].map(|after| (before, after))) {
        let around = |middle| format!("{}{middle}{}", "a".repeat(before), "b".repeat(after));
        for hidden in ["\u{1}", "\u{AD}", "\u{200B}", "\u{E0041}"] {
            assert_eq!(strip(&around(hidden)), around(""));
        }
        assert!(!is_plain_json(&around(r"\u200b"), Profile::Strip));
        assert!(is_plain_json(&around(r"\u2014"), Profile::Strip));
    }
}

#[test]
fn ordinary_json_is_plain() {
    let ordinary =
        r#"{"a":"“é” — 请，Счёт مرحبا 🎉\n\t\"C:\\users\" \u4e2d\u003c\ud83c\udf89 \\ud83c\\udf89"}"#;
    assert!(is_plain_json(ordinary, Profile::Strip));
    for escape in [r"\u200B", r"\b", r"\\u200b", r"\u005cu200b", r"\\\u0075200b", r"\udb40\udc41", r"\udc41"]
    {
        assert!(!is_plain_json(escape, Profile::Strip), "{escape}");
    }
}

#[test]
fn a_direction_mark_needs_right_to_left_text_within_32_characters_on_its_line() {
    for (between, kept) in [("1".repeat(31), true), ("1".repeat(32), false), ("\n".to_owned(), false)] {
        assert_eq!(has_hidden(&strip(&format!("ש{between}\u{200E}!"))), kept);
        assert_eq!(has_hidden(&strip(&format!("!\u{200E}{between}ש"))), kept);
    }
}

#[test]
fn strict_replaces_undefined_characters_and_counts_by_class() {
    let mut cleaner = Cleaner::new(Profile::Strict);
    assert_eq!(cleaner.clean("می\u{200C}رود \u{E000}\u{378}").unwrap().unwrap(), "میرود \u{FFFD}\u{FFFD}");
    assert_eq!(cleaner.counts().iter().collect::<Vec<_>>(), [(Class::ZeroWidth, 1), (Class::Other, 2)]);
    assert_eq!(strip("\u{E000}"), "\u{E000}");
}

#[test]
fn files_are_cleaned_if_utf8_and_otherwise_passed_or_refused() {
    let file = |bytes: &[u8]| clean_text_file(&mut Cleaner::new(Profile::Strip), bytes, None);
    assert_eq!(file("\u{FEFF}a,b".as_bytes()), Ok(None));
    assert_eq!(file("\u{FEFF}a\u{FEFF},b".as_bytes()), Ok(Some("\u{FEFF}a,b".into())));

    let utf16 = |text: &str| text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
    assert_eq!(file(&utf16("\u{FEFF}café,请")), Ok(None));
    assert_eq!(file(&utf16("\u{FEFF}café\u{E0041}")), Err(Rejected::HiddenInFile));
    assert_eq!(file(&[b"\xFF\xFE", "ok\u{E0041}".as_bytes()].concat()), Err(Rejected::HiddenInFile));

    // Windows-1252, then GBK in which a soft hyphen and a noncharacter appear by chance.
    for legacy in
        [&b"caf\xE9,\x80 5"[..], b"\xCD\xB7\xC2\xAD\xB9\xC7,\xB9\xFA\xD3\xEF\xB7\xA2\xD2\xF4\xEF\xB7\xA2"]
    {
        assert_eq!(file(legacy), Ok(None));
        for hidden in ["\u{E0041}", "\u{200B}", "\u{1B}", "a\u{AD}b"] {
            assert_eq!(file(&[legacy, hidden.as_bytes()].concat()), Err(Rejected::HiddenInFile));
        }
    }
}

#[test]
fn findings_say_what_is_kept_and_what_tags_spell() {
    let found = findings("❤\u{FE0F}\u{E0068}\u{E0069}");
    let summary: Vec<_> = found.iter().map(|it| (it.offset, it.class, it.kept, it.spells())).collect();
    assert_eq!(
        summary,
        [
            (3, Class::Selector, true, None),
            (6, Class::Tag, false, Some('h')),
            (10, Class::Tag, false, Some('i'))
        ]
    );
}

#[test]
fn look_alike_and_mixed_names_are_noticed() {
    assert_eq!(names::skeleton("p\u{430}y\u{200B}ments"), names::skeleton("payments"));
    assert_ne!(names::skeleton("payroll"), names::skeleton("payments"));
    for mixed in ["p\u{430}yments", "send \u{3BF}rder", "pay\u{200C}\u{43C}ent"] {
        assert!(names::mixes_scripts(mixed), "{mixed}");
    }
    for ordinary in
        ["check-invoice v2", "PDF翻译", "請求書チェックAPI", "URL\u{200C}ها را می\u{200C}خواند", "PDF-отчёт"]
    {
        assert!(!names::mixes_scripts(ordinary), "{ordinary}");
    }
}

#[test]
fn backslashes_stay_unless_they_spell_a_hidden_character_with_u() {
    for text in [r#""C:\bin\tools\build.exe""#, r#"{"re": "\bcat\b"}"#, r#"{"a":1} then "\u200b""#] {
        assert_eq!(strip(text), text);
    }
    assert_eq!(strip(r#""C:\bin\q\u200b\u0008""#), r#""C:\bin\q""#);
    assert_eq!(strip(r#"{"a":1} and {"b":"\u200b"}"#), r#"{"a":1} and {"b":""}"#);
    assert_eq!(strip(r#"["\u20\u200b0b"]"#), r#"["0b"]"#);
}

#[test]
fn a_piece_that_is_json_by_itself_has_its_escapes_cleaned() {
    let alone = |piece| Cleaner::new(Profile::Strip).clean_alone(piece).unwrap();
    assert_eq!(alone("\u{200C}[\"a\\u20\u{AD}0b\"]").unwrap(), "\u{200C}[\"a\"]");
    assert_eq!(alone(r#""a\u200b" and"#), None);
}

#[test]
fn a_field_separator_stays_alone_in_a_record() {
    for record in
        ["10ABC\u{1D}21123", "\u{1D}0112", "8=FIX.4.2\u{1}35=D\u{1}", r#"{"fix":"35=D\u000110=123\u0001"}"#]
    {
        assert_eq!(clean(Profile::Reject, record).unwrap(), record);
    }
    for (text, expected) in [
        ("pa\u{1D}y", "pay"),
        ("пла\u{1}ти\u{1} ", "плати "),
        ("1\u{1D}a\u{1D}b", "1\u{1D}ab"),
        ("12\u{1D}\u{1}34", "1234"),
        ("12\u{AD}\u{1D}34\u{2}5", "12345"),
    ] {
        assert_eq!(strip(text), expected);
    }
}

#[test]
fn a_joiner_outranks_a_direction_mark_and_two_marks_stay_before_a_sign() {
    for word in ["ش\u{200E}\u{200C}ه", "ش\u{200C}\u{200E}ه"] {
        assert_eq!(strip(word), "ش\u{200C}ه");
    }
    let marks = "\u{200F}\u{200E}";
    assert_eq!(strip(&format!("א {}\u{61C}-1", marks.repeat(8))), format!("א {marks}-1"));
    assert_eq!(strip(&format!("{marks}+1 א")), format!("{marks}+1 א"));
    assert_eq!(strip(&format!("א {marks}1")), "א \u{200F}1");
    assert_eq!(strip(&format!("a {marks}-1")), "a -1");
}

#[test]
fn a_file_is_read_in_its_declared_charset() {
    let file =
        |charset, bytes: &[u8]| clean_text_file(&mut Cleaner::new(Profile::Strip), bytes, Some(charset));
    let big_endian = |text: &str| text.encode_utf16().flat_map(u16::to_be_bytes).collect::<Vec<_>>();
    let utf32 = |text: &str| text.chars().flat_map(|c| u32::from(c).to_le_bytes()).collect::<Vec<_>>();
    for (charset, intact) in [
        ("UTF-16BE", &big_endian("Привет, Anna")[..]),
        ("utf-32le", &utf32("a,é")),
        ("iso-2022-jp", b"\x1B$B@A5a\x1B(B,1"),
        ("gbk", b"\xC2\xAD"),
        ("iso-8859-1", "“mislabelled”".as_bytes()),
        ("cp437", b"caf\x82"),
    ] {
        assert_eq!(file(charset, intact), Ok(None), "{charset}");
    }
    assert_eq!(file("windows-1252", b"caf\xE9\xADs"), Ok(Some(b"caf\xE9s".into())));
    assert_eq!(file("shift_jis", b"\x90\xBF\x07a"), Ok(Some(b"\x90\xBFa".into())));
    for (charset, hiding) in [
        ("utf-16be", &big_endian("请\u{E0041}")[..]),
        ("utf-16", &big_endian("请\u{E0041}")),
        ("utf-32", &utf32("a\u{200B}b")),
        ("shift_jis", "a\u{E0041}".as_bytes()),
        ("iso-2022-jp", b"a\x1B[8mb"),
        ("utf-7", b"a+20DcQQ-"),
    ] {
        assert!(file(charset, hiding).is_err(), "{charset}");
    }
}

#[test]
fn another_file_is_refused_only_for_stray_tags_and_overrides() {
    let check = |text: &str| check_other_file(&mut Cleaner::new(Profile::Strip), text);
    let wales = "🏴\u{E0067}\u{E0062}\u{E0077}\u{E006C}\u{E0073}\u{E007F}";
    assert_eq!(check(&format!("a\u{200B}\0“b” {wales}{wales}")), Ok(()));
    for hiding in [format!("{wales}\u{E0041}"), format!("\u{202E}{wales}"), wales.replace('🏴', "a")] {
        assert_eq!(check(&hiding), Err(Rejected::HiddenInFile));
    }
}

#[test]
fn a_latin_loan_or_a_unit_is_no_mix_of_scripts() {
    for ordinary in ["สรุปPDF", "แปลงPDFเป็นข้อความ", "الـPDF", "בPDF", "latency in \u{3BC}s", "10k\u{3A9}"]
    {
        assert!(!names::mixes_scripts(ordinary), "{ordinary}");
    }
    for mixed in ["paypa\u{627}", "\u{3BC}ser", "\u{3BF}k", "สรุปp\u{430}yments", "كتlب"] {
        assert!(names::mixes_scripts(mixed), "{mixed}");
    }
}
