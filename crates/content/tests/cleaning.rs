//! Cleaning of whole documents and requests.
#![expect(clippy::unwrap_used, reason = "a test fails by panicking")]

use gate_content::text::clean_call;
use gate_protocol::{
    Binding, Call, Dialect, JsonLimits, Refusal, ReplyFormat, Target, Version, clean_document,
};
use gate_sanitize::{Cleaner, Profile};
use serde_json::Value;

#[test]
fn the_json_cases_of_the_hidden_character_data_pass() {
    let cases = include_str!("../../sanitize/tests/data/strip.jsonl")
        .lines()
        .map(|line| serde_json::from_str::<Value>(line).unwrap());
    let mut run = 0;
    for case in cases.filter(|case| case["layer"] == "json") {
        let (input, mut cleaner) = (case["input"].as_str().unwrap(), Cleaner::new(Profile::Strip));
        let cleaned = match case["class"] == "base64-file" {
            true => clean_part(input, &mut cleaner),
            false => clean_document(input.as_bytes(), &mut cleaner, JsonLimits::default())
                .map(|json| serde_json::from_str(&json).unwrap()),
        };
        // A field comes out in its usual spelling.
        let expected = case["expected"]
            .as_str()
            .map(|json| serde_json::from_str::<Value>(&json.replace("media_type", "mediaType")).unwrap());
        assert_eq!(cleaned.ok(), expected, "{input}");
        run += 1;
    }
    assert!(run > 15);
}

fn clean_part(part: &str, cleaner: &mut Cleaner) -> Result<Value, Refusal> {
    let (version, method) = if part.contains("\"file\"") {
        (Version::V0_3, "message/send")
    } else {
        (Version::V1_0, "SendMessage")
    };
    let request = format!(
        r#"{{"jsonrpc":"2.0","id":1,"method":"{method}","params":{{"message":{{"parts":[{part}]}}}}}}"#
    );
    let mut format = ReplyFormat::new(Dialect::new(version, Binding::JsonRpc));
    let mut call = Call::parse(
        Target::JsonRpc(Ok(version)),
        &[],
        request.as_bytes(),
        JsonLimits::default(),
        &mut format,
    )?;
    clean_call(&mut call, cleaner)?;
    let mut sent: Value = serde_json::from_slice(&call.encode(None)?.body).unwrap();
    let mut part = sent.pointer_mut("/params/message/parts/0").unwrap().take();
    // A repair adds it, and the cases have none.
    part.as_object_mut().unwrap().remove("kind");
    Ok(part)
}
