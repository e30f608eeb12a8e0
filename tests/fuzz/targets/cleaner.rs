//! Cutting a text changes nothing, the fast skip is never wrong, and ASCII hides nothing but field separators.
#![no_main]

use gate_sanitize::{
    Cleaner, Flow, Pieces, Profile, Rejected, Seam, Tail, check_other_file, clean_text_file, has_hidden,
    is_hidden, is_plain_json,
};

const CHARSETS: [Option<&str>; 6] =
    [None, Some("utf-16"), Some("utf-32"), Some("iso-2022-jp"), Some("gbk"), Some("latin1")];

fn in_pieces(profile: Profile, mut text: &str, length: usize) -> Result<String, Rejected> {
    let (mut cleaner, mut seam, mut tail) = (Cleaner::new(profile), Seam::default(), Tail::default());
    let mut output = String::new();
    while !text.is_empty() {
        let piece;
        (piece, text) = text.split_at(text.ceil_char_boundary(length));
        let flow = if text.is_empty() { Flow::End } else { Flow::More };
        output += &tail.read(Pieces::of(piece), flow, |step| cleaner.read(&mut seam, step))?.text;
    }
    Ok(output)
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((&choice, bytes)) = input.split_first() else { return };
    let choice = usize::from(choice);
    let _ = clean_text_file(&mut Cleaner::new(Profile::Strip), bytes, CHARSETS[choice % CHARSETS.len()]);
    let Ok(text) = str::from_utf8(bytes) else { return };
    let _ = check_other_file(&mut Cleaner::new(Profile::Strip), text);
    assert_eq!(has_hidden(text), text.chars().any(is_hidden));
    for profile in [Profile::Strip, Profile::Strict] {
        let whole =
            Cleaner::new(profile).clean(text).map(|cleaned| cleaned.unwrap_or_else(|| text.to_owned()));
        assert_eq!(in_pieces(profile, text, choice + 1).ok(), whole.clone().ok());
        let Ok(cleaned) = whole else { continue };
        assert!(cleaned == text || !is_plain_json(&serde_json::to_string(text).unwrap(), profile));
        if profile == Profile::Strict {
            assert!(!has_hidden(&cleaned));
            assert_eq!(Cleaner::new(profile).clean(&cleaned), Ok(None));
        } else if text.chars().all(|c| c.is_ascii() || is_hidden(c)) {
            assert!(!has_hidden(&cleaned.replace(['\x01', '\x1C', '\x1D', '\x1E', '\x1F'], "")));
        }
    }
});
