//! The bounds on a connection to an agent, each at its value and one past it.

use super::*;
use crate::agents::cards::MAX_CARD_BYTES;
use crate::agents::client::{Target, send};

fn target(address: SocketAddr, grpc: bool, limits: Limits) -> Target {
    Target::new(&format!("http://{address}").parse().unwrap(), Some(address), grpc, None, &Arc::new(limits))
        .unwrap()
}

#[tokio::test]
async fn a_replys_headers_may_reach_their_size_and_no_more() {
    let mock = Mock::start(&card(&[])).await;
    // HTTP/1.1 counts the bytes of the head. HTTP/2 counts 32 more than each name and value.
    for (grpc, status, each) in
        [(false, "HTTP/1.1 200 OK\r\n\r\n".len(), 4), (true, ":status200".len() + 32, 32)]
    {
        let target = target(mock.address, grpc, Limits { header_size: 9000, ..Limits::default() });
        let padded = async |length: usize| send(&target, post("/padded", "a".repeat(length))).await;
        let bare = padded(0).await.unwrap();
        let fields = bare.headers().iter().map(|(name, value)| name.as_str().len() + value.len() + each);
        let room = 9000 - status - fields.sum::<usize>();
        assert!(padded(room).await.is_ok(), "gRPC: {grpc}");
        assert!(padded(room + 1).await.is_err(), "gRPC: {grpc}");
    }
}

#[tokio::test]
async fn a_reply_is_read_a_buffer_at_a_time() {
    let mock = Mock::start(&card(&[])).await;
    for buffer in [8 << 10, 64 << 10] {
        let limits = Limits { connection_buffer: buffer, header_size: 8 << 10, ..Limits::default() };
        let reply = send(&target(mock.address, false, limits), post("/", vec![b'x'; 2 << 20])).await;
        let (mut body, mut largest) = (reply.unwrap().into_body(), 0);
        while let Some(frame) = body.frame().await {
            largest = largest.max(frame.unwrap().into_data().unwrap().len());
        }
        // hyper fills whatever its allocation holds, and that grows by doubling.
        assert!((buffer / 2..=2 * buffer).contains(&largest), "{largest} bytes with a buffer of {buffer}");
    }
}

#[tokio::test]
async fn a_stream_past_our_own_limit_gets_another_connection() {
    for (http2_streams, connections) in [(2, 1), (1, 2)] {
        let mock = Mock::start(&card(&[])).await;
        let target = target(mock.address, true, Limits { http2_streams, ..Limits::default() });
        let _first = send(&target, post("/", "a")).await.unwrap();
        let _second = send(&target, post("/", "b")).await.unwrap();
        assert_eq!(mock.accepted(), connections);
    }
}

#[tokio::test]
async fn an_agent_is_granted_the_stream_window_up_to_256_kib() {
    for (http2_stream_window, granted) in
        [(70_000, 70_000), (256 << 10, 256 << 10), ((256 << 10) + 1, 256 << 10)]
    {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let target =
            target(listener.local_addr().unwrap(), true, Limits { http2_stream_window, ..Limits::default() });
        let agent = async {
            let mut connection = h2::server::handshake(listener.accept().await.unwrap().0).await.unwrap();
            let (_, mut respond) = connection.accept().await.unwrap().unwrap();
            let mut stream = respond.send_response(Response::new(()), false).unwrap();
            stream.reserve_capacity(1 << 20);
            stream.capacity()
        };
        assert_eq!(tokio::join!(agent, send(&target, post("/", ""))).0, granted);
    }
}

#[tokio::test]
async fn a_card_may_be_1_mib_long() {
    let mock = Mock::start(&card(&[])).await;
    for (size, fits) in [(MAX_CARD_BYTES, true), (MAX_CARD_BYTES + 1, false)] {
        let mut padded = card(&[]).to_string().into_bytes();
        padded.resize(size, b' ');
        mock.state.card.lock().1 = padded.into();
        let gate = Gate::start(json!({ "a": { "url": mock.url() } })).await;
        assert_eq!(gate.upstream("a").card().await.is_ok(), fits);
    }
}

#[tokio::test]
async fn a_card_may_have_only_so_many_skills_and_values() {
    let with_skills = |count| Value::from_iter((0..count).map(|n: usize| json!({ "id": format!("s{n}") })));
    for (member, value, fits) in [
        ("skills", with_skills(4096), true),
        ("skills", with_skills(4097), false),
        ("padding", json!(vec![0; 99_000]), true),
        ("padding", json!(vec![0; 100_000]), false),
    ] {
        let mut large = card(&[]);
        large[member] = value;
        let mock = Mock::start(&large).await;
        let gate = Gate::start(json!({ "a": { "url": mock.url() } })).await;
        assert_eq!(gate.upstream("a").card().await.is_ok(), fits, "{member}");
    }
}
