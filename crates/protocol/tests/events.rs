//! The event parser, under every way of cutting and ending lines.

use gate_protocol::sse::{Event, EventReader};
use gate_protocol::{Binding, Dialect, Method, Refusal, ReplyFormat, Version};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

fn read<'a>(pieces: impl IntoIterator<Item = &'a [u8]>, limit: usize) -> Result<Vec<Event>, Refusal> {
    let (mut reader, mut events) = (EventReader::new(limit), Vec::new());
    for mut piece in pieces {
        while let Some(event) = reader.next(&mut piece)? {
            events.push(event);
        }
    }
    events.extend(reader.finish());
    Ok(events)
}

fn event(data: &str, id: Option<&str>) -> Event {
    Event { data: data.into(), id: id.map(Into::into), ..Event::default() }
}

#[test]
fn comments_names_and_a_byte_order_mark_are_passed_over() {
    let stream = "\u{feff}data:1\n\n: ping\n\nevent: x\nid: 7\nretry: 5\ndata: 2\ndata\ndata: 3\n\nid: \u{202e}\ndata: 4";
    let expected = [event("1", None), event("2\n\n3", Some("7")), event("4", None)];
    assert_eq!(read([stream.as_bytes()], 100).unwrap(), expected);
}

#[test]
fn an_event_may_be_as_large_as_the_limit_and_no_larger() {
    assert_eq!(read([&b"data: 12345\n\n"[..]], 5).unwrap(), [event("12345", None)]);
    assert!(read([&b"data: 123456\n\n"[..]], 5).is_err());
    assert!(read([&b"data: 123\ndata: 456\n\n"[..]], 5).is_err());
    assert!(read(std::iter::repeat_n(&b":endless"[..], 10), 5).is_err());
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(11), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_line_end_and_any_cut_give_the_same_events(
        lines in proptest::collection::vec(proptest::collection::vec(proptest::sample::select(&["{", "a: b", "é\u{2028}", "data: x"][..]), 1..4), 0..5),
        end in proptest::sample::select(&["\n", "\r\n", "\r"][..]),
        size in 1usize..40,
    ) {
        let write = |data: &Vec<&str>| data.iter().map(|line| format!(": note{end}data: {line}{end}")).collect::<String>() + end;
        let stream: String = lines.iter().map(write).collect();
        let expected: Vec<Event> = lines.iter().map(|data| event(&data.join("\n"), None)).collect();
        prop_assert_eq!(read(stream.as_bytes().chunks(size), 1000).unwrap(), expected);
    }

    #[test]
    fn arbitrary_bytes_read_the_same_however_they_are_cut(
        stream in proptest::collection::vec(proptest::sample::select(vec![&b"data"[..], b"id", b":", b" ", b"\r", b"\n", b"x", b"\xff"]), 0..60),
        size in 1usize..9,
    ) {
        let stream = stream.concat();
        prop_assert_eq!(read(stream.chunks(size), 1000), read([&stream[..]], 1000));
    }

    #[test]
    fn a_written_event_is_one_line_for_every_client(
        text in proptest::collection::vec(proptest::sample::select(&['a', '\n', '\r', '\u{85}', '\u{2028}', '\u{2029}', '…', '£'][..]), 0..12),
    ) {
        let value = json!({ "text": String::from_iter(text), "list": [1] });
        let (form, mut out) = (ReplyFormat::of_method(Dialect::new(Version::V1_0, Binding::Rest), Method::Stream), Vec::new());
        form.write_event(&mut out, format!("{value:#}").replace('\n', "\r\n").as_bytes()).unwrap();
        let line = str::from_utf8(&out).unwrap().strip_prefix("data: ").unwrap().strip_suffix("\n\n").unwrap();
        let line_ends = ['\n', '\r', '\u{85}', '\u{2028}', '\u{2029}'];
        prop_assert!(!line.contains(line_ends));
        prop_assert_eq!(serde_json::from_str::<Value>(line).unwrap(), value);
    }
}
