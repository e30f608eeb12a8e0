//! Whatever is forwarded or relayed is strict JSON, and is read the same way a second time.
#![no_main]

use gate_content::text::{OwnSecrets, TextChecks, clean_call};
use gate_protocol::json::{Document, NodeId, parse_message};
use gate_protocol::{
    Answer, Binding, Call, Dialect, JsonLimits, MappedId, MappedIds, Method, ReplyFormat, Target, Version,
};
use gate_sanitize::{Cleaner, Profile};

fn forward(target: Target, json: &[u8]) -> Option<(Method, bool, Vec<u8>)> {
    let mut format = ReplyFormat::new(Dialect::new(Version::V1_0, Binding::JsonRpc));
    let mut call = Call::parse(target, &[], json, JsonLimits::default(), &mut format).ok()?;
    clean_call(&mut call, &mut Cleaner::new(Profile::Strip)).ok()?;
    if call.task().is_some() {
        call.set_task("opened");
    }
    call.set_context("opened");
    call.rewrite_references(|_| None);
    call.redirect_webhook("https://relay".into());
    Some((call.method(), call.task().is_some(), call.encode(None).ok()?.body.into_owned()))
}

fn relay(format: &ReplyFormat, json: &[u8]) -> Option<Vec<u8>> {
    let mut cleaner = Cleaner::new(Profile::Strip);
    let mut reply = match Answer::parse(format, json, JsonLimits::default()).ok()? {
        Answer::Result(envelope) => envelope.into_reply().ok()?,
        Answer::Error(mut error) => return error.clean(&mut cleaner).ok().and(None),
    };
    TextChecks::new(Profile::Strip, OwnSecrets::default()).whole(&mut reply).ok()?;
    reply.hide_metadata(true);
    let task = reply.task().map(|task| MappedId { upstream: task.into_owned(), public: "sealed".into() });
    reply.show_ids(&MappedIds { task, context: None }, |_, _| None);
    let relayed = reply.doc.to_bytes(NodeId::ROOT);
    Document::parse(&relayed, JsonLimits::default()).expect("half of a surrogate pair is relayed");
    Some(relayed)
}

libfuzzer_sys::fuzz_target!(|json: &[u8]| {
    if parse_message(json, JsonLimits::default()).is_err() {
        return;
    }
    let targets: [fn() -> Target; 5] = [
        || Target::JsonRpc(Ok(Version::V1_0)),
        || Target::JsonRpc(Ok(Version::V0_3)),
        || Target::JsonRpc(Ok(Version::V0_1)),
        || Target::Grpc(Version::V0_3, Method::Send),
        || Target::Grpc(Version::V0_3, Method::PushCreate),
    ];
    for target in targets {
        if let Some(first) = forward(target(), json) {
            assert_eq!(forward(target(), &first.2).expect("our own request is refused"), first);
        }
    }
    for version in [Version::V1_0, Version::V0_3, Version::V0_1] {
        for binding in [Binding::JsonRpc, Binding::Rest] {
            let format = ReplyFormat::of_method(Dialect::new(version, binding), Method::Stream);
            if let Some(first) = relay(&format, json) {
                relay(&format, &first).expect("our own event is refused");
            }
        }
    }
});
