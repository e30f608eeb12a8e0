//! How a stream is cut makes no difference, and each event is written as one line.
#![no_main]

use gate_protocol::json::Document;
use gate_protocol::sse::{Event, EventReader};
use gate_protocol::{Binding, Dialect, JsonLimits, Method, ReplyFormat, Version};

fn read(stream: &[u8], piece: usize) -> Option<Vec<Event>> {
    let (mut reader, mut events) = (EventReader::new(1000), Vec::new());
    for mut piece in stream.chunks(piece) {
        while let Some(event) = reader.next(&mut piece).ok()? {
            events.push(event);
        }
    }
    events.extend(reader.finish());
    Some(events)
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((piece, stream)) = input.split_first() else { return };
    let events = read(stream, usize::MAX);
    assert_eq!(events, read(stream, usize::from(*piece) + 1));
    let format = ReplyFormat::of_method(Dialect::new(Version::V1_0, Binding::Rest), Method::Stream);
    for event in
        events.iter().flatten().filter(|event| Document::parse(&event.data, JsonLimits::default()).is_ok())
    {
        let mut out = Vec::new();
        format.write_event(&mut out, &event.data).unwrap();
        let line =
            str::from_utf8(&out).unwrap().strip_prefix("data: ").unwrap().strip_suffix("\n\n").unwrap();
        assert!(!line.contains(['\n', '\r', '\u{85}', '\u{2028}', '\u{2029}']));
        let value = |json| serde_json::from_slice::<serde_json::Value>(json).ok();
        assert_eq!(value(line.as_bytes()), value(&event.data));
    }
});
