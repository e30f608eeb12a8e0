//! A path that is accepted is rebuilt as one that means the same.
#![no_main]

use bytes::Bytes;
use gate_protocol::{
    Binding, Call, Dialect, JsonLimits, Method, Outgoing, ReplyFormat, Route, Target, Version, check_path,
};

fn read(verb: &http::Method, uri: &str, oldest: bool) -> Option<(Method, Option<String>, Outgoing)> {
    let (path, query) = uri.split_once('?').map_or((uri, None), |(path, query)| (path, Some(query)));
    check_path(path).ok()?;
    let Route::Rest(rest) = Route::find(verb, path, oldest).ok()? else { return None };
    let json: Bytes = rest.query_as_json(query).unwrap_or_else(|| b"{}".to_vec()).into();
    let mut format = ReplyFormat::new(Dialect::new(Version::V1_0, Binding::Rest));
    let mut call = Call::parse(Target::Rest(rest), &[], &json, JsonLimits::default(), &mut format).ok()?;
    Some((call.method(), call.task().map(str::to_owned), call.encode(None).ok()?.sharing(&json)))
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((choice, Ok(uri))) =
        input.split_first().map(|(choice, rest)| (choice % 4, str::from_utf8(rest)))
    else {
        return;
    };
    let verb = [http::Method::GET, http::Method::POST, http::Method::DELETE][usize::from(choice % 3)].clone();
    if let Some((method, task, outgoing)) = read(&verb, uri, choice == 3) {
        assert!(outgoing.path.parse::<http::Uri>().is_ok());
        let (again, same_task, rebuilt) =
            read(&outgoing.verb, &outgoing.path, choice == 3).expect("our own path is refused");
        // A task that is named beside an extended card is checked, and then left out.
        let task = task.filter(|_| method != Method::ExtendedCard);
        assert_eq!((again, same_task, rebuilt.path), (method, task, outgoing.path));
    }
});
