//! Hidden characters go, by the agent's profile, and honest text stays as it was written.

use crate::harness::*;

const FAMILY: &str = "👨\u{200D}👩\u{200D}👧";
const PERSIAN: &str = "می\u{200C}خواهم";

fn received(gate: &Gate, part: Value) -> Value {
    gate.alice().send(&[part]).ok();
    gate.agent.last().message["parts"][0].clone()
}

fn returned(gate: &Gate, part: Value) -> Reply {
    gate.agent.will(Answer::Task(task("COMPLETED", &[artifact("notes", &[part])])));
    gate.alice().hello()
}

#[test]
fn strip_keeps_what_a_script_or_an_emoji_needs() {
    let gate = Gate::start(json!({}));
    let honest = format!("{FAMILY} {PERSIAN} ❤\u{FE0F}\n");
    assert_eq!(received(&gate, text(&honest)), text(&honest));
    let reply = returned(&gate, text(&format!("{honest}o\u{200D}\u{E0041}\u{E0042}k")));
    assert_eq!(reply.prose(), honest + "ok");
    let counts = gate.record(&reply)["stripped_out"].clone();
    assert_eq!(counts.as_object().unwrap().values().map(|count| count.as_u64().unwrap()).sum::<u64>(), 3);
}

#[test]
fn strict_removes_every_hidden_character() {
    let gate = Gate::start(json!({ "agent": { "unicode": "strict" } }));
    let (written, cleaned) = (format!("{FAMILY}\u{E000}"), "👨👩👧\u{FFFD}");
    assert_eq!(received(&gate, text(&written)), text(cleaned));
    assert_eq!(returned(&gate, text(&written)).prose(), cleaned);
}

#[test]
fn reject_refuses_what_strip_would_change() {
    let gate = Gate::start(json!({ "agent": { "unicode": "reject" } }));
    assert_eq!(received(&gate, text(PERSIAN)), text(PERSIAN));
    assert_eq!(returned(&gate, text(PERSIAN)).prose(), PERSIAN);
    for hiding in [text("a\u{200B}b"), data(json!({ "a\u{200B}": 1 })), file("text/csv", "a\u{202E}b")] {
        returned(&gate, hiding.clone()).is(INVALID_REPLY);
        gate.refuses(INVALID_PARAMS, || gate.alice().send(&[hiding]));
    }
}

#[test]
fn json_inside_a_string_is_cleaned_to_four_levels() {
    let gate = Gate::start(json!({}));
    let nested =
        |core: &str, levels| (1..levels).fold(core.to_owned(), |inner, _| json!([inner]).to_string());
    let hiding = r#"["a\u202eb"]"#;
    assert_eq!(received(&gate, text(&nested(hiding, 4))), text(&nested(r#"["ab"]"#, 4)));
    gate.refuses(INVALID_PARAMS, || gate.alice().send(&[text(&nested(hiding, 5))]));
}

#[test]
fn files_are_cleaned_if_they_are_text() {
    let gate = Gate::start(json!({}));
    let hiding = "\u{FEFF}a\u{202E}b";
    for media_type in [
        "text/csv; charset=utf-8",
        "TEXT/plain",
        "application/json",
        "application/xml",
        "application/yaml",
        "application/x-sh",
        "application/sql",
        "application/javascript",
        "application/toml",
    ] {
        assert_eq!(received(&gate, file(media_type, hiding)), file(media_type, "\u{FEFF}ab"));
    }
    let utf_16 =
        |words: &str| file("text/csv", Vec::from_iter(words.encode_utf16().flat_map(u16::to_le_bytes)));
    for untouched in [file("text/csv", b"caf\xE9"), utf_16("\u{FEFF}café")] {
        assert_eq!(received(&gate, untouched.clone()), untouched);
        assert_eq!(returned(&gate, untouched.clone()).parts(), [untouched]);
    }
    gate.refuses(INVALID_PARAMS, || gate.alice().send(&[utf_16(hiding)]));
    returned(&gate, utf_16(hiding)).is(INVALID_REPLY);
}

#[test]
fn a_file_is_read_in_its_declared_charset() {
    let gate = Gate::start(json!({}));
    let utf_16 = |words: &str| {
        file(
            r#"text/csv; Charset="UTF-16BE""#,
            Vec::from_iter(words.encode_utf16().flat_map(u16::to_be_bytes)),
        )
    };
    for intact in [utf_16("Привет, Anna"), file("text/plain;charset=iso-2022-jp", b"\x1B$B@A5a\x1B(B")]
    {
        assert_eq!(received(&gate, intact.clone()), intact);
        assert_eq!(returned(&gate, intact.clone()).parts(), [intact]);
    }
    let western = |bytes: &[u8]| file("text/csv; charset=windows-1252", bytes);
    assert_eq!(received(&gate, western(b"caf\xE9\xADs")), western(b"caf\xE9s"));
    for hiding in [utf_16("请\u{E0041}"), file("text/csv; charset=utf-8; charset=utf-16", "ab")] {
        gate.refuses(INVALID_PARAMS, || gate.alice().send(std::slice::from_ref(&hiding)));
        returned(&gate, hiding).is(INVALID_REPLY);
    }
}

#[test]
fn any_other_file_is_never_changed_and_is_refused_for_tags_and_overrides() {
    let gate = Gate::start(json!({}));
    // The tag lies across two of the blocks in which a file is decoded.
    let tagged = format!("{}\u{E0041}", "a".repeat(766));
    let untyped = |content: &[u8]| json!({ "raw": base64(content) });
    let binary = [b"\x89PNG", tagged.as_bytes()].concat();
    for intact in [untyped(b"a\xE2\x80\x8Bb\0\x1B"), untyped(&binary), file("image/png", &binary)] {
        assert_eq!(received(&gate, intact.clone()), intact);
        assert_eq!(returned(&gate, intact.clone()).parts(), [intact]);
    }
    let sloppy = json!({ "raw": format!(" {}", base64(&tagged)) });
    for hiding in
        [untyped(tagged.as_bytes()), file("message/rfc822", &tagged), file("image/png", "a\u{202E}b"), sloppy]
    {
        gate.refuses(INVALID_PARAMS, || gate.alice().send(std::slice::from_ref(&hiding)));
        returned(&gate, hiding).is(INVALID_REPLY);
    }
}

#[test]
fn paths_separators_and_marks_keep_their_meaning() {
    let gate = Gate::start(json!({}));
    let intact = [
        r#""C:\bin\tools\build.exe""#,
        "10ABC\u{1D}21123",
        "8=FIX.4.2\u{1}10=123\u{1}",
        "א \u{200F}\u{200E}-1",
    ];
    let changed =
        [(r#""\bpa\u200by""#, r#""\bpay""#), ("pa\u{1D}y", "pay"), ("ش\u{200E}\u{200C}ه", "ش\u{200C}ه")];
    for (written, expected) in intact.map(|it| (it, it)).into_iter().chain(changed) {
        assert_eq!(received(&gate, text(written)), text(expected));
        assert_eq!(received(&gate, data(json!({ "a": written }))), data(json!({ "a": expected })));
        assert_eq!(returned(&gate, text(written)).prose(), expected);
    }
}

#[test]
fn a_split_between_chunks_neither_damages_text_nor_lets_more_through() {
    let gate = Gate::start(json!({}));
    let doubled = PERSIAN.replace('\u{200C}', "\u{200C}\u{200C}\u{200D}");
    for (written, expected) in
        [(FAMILY, FAMILY), (PERSIAN, PERSIAN), (&doubled, PERSIAN), ("a\u{200D}\u{200C}b", "ab")]
    {
        for (cut, _) in written.char_indices().skip(1) {
            let (head, tail) = written.split_at(cut);
            let piece = |words, flags| chunk(artifact("notes", &[text(words)]), flags);
            gate.agent.will(Answer::Events(vec![
                started(),
                piece(head, &[]),
                piece(tail, &["append"]),
                status("COMPLETED"),
            ]));
            assert_eq!(gate.alice().stream().finish().prose(), expected, "cut at {cut}");
        }
    }
}

#[test]
fn a_large_message_is_cleaned_whole_and_a_larger_one_refused() {
    let gate = Gate::start(json!({}));
    for size in [65 << 10, 3 << 20, 12 << 20] {
        let filler = "a".repeat(size);
        gate.alice().send(&[text(&format!("\u{202E}{filler}\u{E0041}!"))]).ok();
        assert!(gate.agent.last().message["parts"][0]["text"] == filler + "!");
    }
    let head = request_head("alice");
    let answer = gate.alice().bytes(&format!("{head}Content-Length: {}\r\n\r\n{{", (16 << 20) + 1));
    assert_has(answer, "HTTP/1.1 413");
    assert_eq!(gate.agent.count(), 3);
}
