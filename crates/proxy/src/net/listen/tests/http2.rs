use http_body_util::Empty;
use hyper::client::conn::http2::SendRequest;
use hyper_util::rt::{TokioExecutor, TokioIo};

use super::*;

const FLOW_CONTROL_ERROR: u32 = 3;
const ENHANCE_YOUR_CALM: u32 = 11;

pub(super) async fn client(
    stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
) -> SendRequest<Empty<Bytes>> {
    let (sender, connection) =
        hyper::client::conn::http2::handshake(TokioExecutor::new(), TokioIo::new(stream)).await.unwrap();
    tokio::spawn(connection);
    sender
}

pub(super) fn request(path: &str) -> Request<Empty<Bytes>> {
    Request::get(format!("http://a{path}")).body(Empty::new()).unwrap()
}

/// The preface and an empty SETTINGS frame.
fn preface() -> Vec<u8> {
    [&b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"[..], &frame(4, 0, 0, &[])].concat()
}

fn frame(kind: u8, flags: u8, stream: u32, payload: &[u8]) -> Vec<u8> {
    [&(payload.len() as u32).to_be_bytes()[1..], &[kind, flags], &stream.to_be_bytes(), payload].concat()
}

/// A whole request for `/wait`.
fn headers(stream: u32) -> Vec<u8> {
    frame(1, 5, stream, b"\x82\x86\x04\x05/wait")
}

/// The next frame's kind, stream and payload.
async fn read_frame(stream: &mut TcpStream) -> (u8, u32, Vec<u8>) {
    let length_and_kind = soon(stream.read_u32()).await.unwrap();
    let (_flags, id) = (stream.read_u8().await.unwrap(), stream.read_u32().await.unwrap());
    let mut payload = vec![0; length_and_kind as usize >> 8];
    stream.read_exact(&mut payload).await.unwrap();
    (length_and_kind as u8, id, payload)
}

/// Skips to the next frame of this kind, and returns its stream and payload.
async fn next(stream: &mut TcpStream, kind: u8) -> (u32, Vec<u8>) {
    loop {
        let (found, id, payload) = read_frame(stream).await;
        if found == kind {
            return (id, payload);
        }
    }
}

#[tokio::test]
async fn a_plain_port_speaks_http2_with_trailers() {
    let served = Served::plain(Limits::default());
    let answer = client(served.connect().await).await.send_request(request("/trailers")).await.unwrap();
    let body = answer.into_body().collect().await.unwrap();
    assert_eq!(body.trailers().unwrap()["grpc-status"], "0");
    assert_eq!(body.to_bytes(), "hello");
}

#[tokio::test]
async fn headers_are_bounded_as_in_http1() {
    let served = Served::plain(Limits { header_size: 2000, header_count: 5, ..Limits::default() });
    // Each field counts 32 bytes more than its name and value.
    let fields = [":methodGET", ":schemehttp", ":authoritya", ":path/", "a"];
    let room = 2000 - fields.concat().len() - 32 * fields.len();
    for (count, size, status) in [(5, 1, 200), (6, 1, 431), (1, room, 200), (1, room + 1, 431)] {
        let mut request = request("/");
        (0..count).for_each(|_| _ = request.headers_mut().append("a", "b".repeat(size).parse().unwrap()));
        let answer = client(served.connect().await).await.send_request(request).await.unwrap();
        assert_eq!(answer.status(), status, "{count} of {size} bytes");
    }
}

#[tokio::test]
async fn limits_are_announced_and_a_stream_past_them_is_refused() {
    let served = Served::plain(Limits { http2_streams: 2, http2_stream_window: 70_000, ..Limits::default() });
    let mut stream = served.connect().await;
    stream.write_all(&preface()).await.unwrap();
    let (_, settings) = next(&mut stream, 4).await;
    assert!(settings.chunks(6).any(|setting| setting == [&[0, 4][..], &70_000u32.to_be_bytes()].concat()));
    assert_eq!(next(&mut stream, 8).await, (0, ((2u32 << 20) - 65_535).to_be_bytes().into()));

    stream.write_all(&[frame(4, 1, 0, &[]), headers(1), headers(3), headers(5)].concat()).await.unwrap();
    assert_eq!(next(&mut stream, 3).await, (5, vec![0, 0, 0, 7]));
    served.has_waiting(2).await;
}

/// Sends these frames on a new connection. Gives the code of its GOAWAY, or none if it still answers a ping.
async fn goaway_after(served: &Served, frames: impl IntoIterator<Item = Vec<u8>>) -> Option<u32> {
    let mut stream = served.connect().await;
    stream.write_all(&preface()).await.unwrap();
    // The windows are not open until they have been announced and acknowledged.
    next(&mut stream, 8).await;
    let frames = Vec::from_iter(frames).concat();
    stream.write_all(&[frame(4, 1, 0, &[]), frames, frame(6, 0, 0, &[1; 8])].concat()).await.unwrap();
    loop {
        match read_frame(&mut stream).await {
            (6, ..) => return None,
            (7, _, payload) => {
                closes(&mut stream).await;
                return Some(u32::from_be_bytes(payload[4..8].try_into().unwrap()));
            }
            _ => {}
        }
    }
}

#[tokio::test]
async fn a_flood_of_resets_ends_the_connection() {
    let resets = |count| (0..count).flat_map(|n| [headers(2 * n + 1), frame(3, 0, 2 * n + 1, &[0, 0, 0, 8])]);
    for (limits, max) in
        [(Limits::default(), 20), (Limits { http2_pending_resets: 3, ..Limits::default() }, 3)]
    {
        let served = Served::plain(limits);
        assert_eq!(goaway_after(&served, resets(max)).await, None);
        assert_eq!(goaway_after(&served, resets(max + 1)).await, Some(ENHANCE_YOUR_CALM));
        served.holds(0).await;
    }
}

#[tokio::test]
async fn a_flood_of_errors_that_force_resets_ends_the_connection() {
    // A request with a `:status` is malformed. There is room for every stream, so none is merely refused.
    let errors = |count| (0..count).map(|n| frame(1, 5, 2 * n + 1, b"\x82\x86\x84\x88"));
    let roomy = Limits { http2_streams: 2000, ..Limits::default() };
    for (limits, max) in [(roomy.clone(), 1024), (Limits { http2_error_resets: 3, ..roomy }, 3)] {
        let served = Served::plain(limits);
        assert_eq!(goaway_after(&served, errors(max)).await, None);
        assert_eq!(goaway_after(&served, errors(max + 1)).await, Some(ENHANCE_YOUR_CALM));
    }
}

#[tokio::test]
async fn unread_uploads_may_fill_the_connections_window_and_no_more() {
    let served = Served::plain(Limits { http2_connection_window: 210_000, ..Limits::default() });
    let uploads = |last: usize| {
        let heads = [1, 3].map(|stream| frame(1, 4, stream, b"\x83\x86\x04\x05/wait"));
        let data = [1, 3].repeat(10).into_iter().map(|stream| frame(0, 0, stream, &[0; 10_000]));
        heads.into_iter().chain(data).chain([frame(0, 0, 1, &vec![0; last])])
    };
    assert_eq!(goaway_after(&served, uploads(10_000)).await, None);
    assert_eq!(goaway_after(&served, uploads(10_001)).await, Some(FLOW_CONTROL_ERROR));
}

#[tokio::test]
async fn an_unread_upload_may_fill_its_streams_window_and_no_more() {
    let served = Served::plain(Limits { http2_stream_window: 70_000, ..Limits::default() });
    let mut stream = served.connect().await;
    stream.write_all(&preface()).await.unwrap();
    next(&mut stream, 8).await;
    let upload =
        |id| [frame(1, 4, id, b"\x83\x86\x04\x05/wait"), frame(0, 0, id, &[0; 10_000]).repeat(7)].concat();
    stream
        .write_all(&[frame(4, 1, 0, &[]), upload(1), upload(3), frame(0, 0, 3, &[0])].concat())
        .await
        .unwrap();
    assert_eq!(next(&mut stream, 3).await, (3, FLOW_CONTROL_ERROR.to_be_bytes().into()));
}

#[tokio::test]
async fn an_answer_is_taken_a_buffer_at_a_time() {
    for buffer in [9000, 9001, 20_000] {
        let served = Served::plain(Limits { connection_buffer: buffer, ..Limits::default() });
        let _answer = client(served.connect().await).await.send_request(request("/endless")).await.unwrap();
        let burst = || served.mock.burst.load(Ordering::SeqCst);
        eventually(|| burst() > 0).await;
        // hyper holds one more piece while it waits for room.
        assert_eq!(burst(), buffer + 1);
    }
}

#[tokio::test]
async fn a_stalled_stream_is_reset_and_its_connection_lives_on() {
    let served = Served::plain(Limits::default());
    let mut client = client(served.connect().await).await;
    let silent = tokio::spawn(client.send_request(request("/wait")));
    let unread = client.send_request(request("/big")).await.unwrap();
    // The stream stalls once its window is full, which takes a few exchanges.
    for _ in (0..10_000).take_while(|_| served.count_of(CloseReason::Stalled) == 0) {
        tokio::time::pause();
        tokio::time::advance(Limits::default().stalled_reader).await;
        tokio::time::resume();
    }
    assert_eq!(served.count_of(CloseReason::Stalled), 1);
    assert!(unread.into_body().collect().await.is_err());
    served.mock.gate.add_permits(1);
    assert_eq!(silent.await.unwrap().unwrap().into_body().collect().await.unwrap().to_bytes(), "waited");
}

#[tokio::test]
async fn draining_lets_a_stream_finish_and_does_not_wait_for_a_deaf_peer() {
    let served = Served::plain(Limits::default());
    let mut deaf = served.connect().await;
    deaf.write_all(&preface()).await.unwrap();
    let mut client = client(served.connect().await).await;
    let active = tokio::spawn(client.send_request(request("/wait")));
    served.has_waiting(1).await;

    served.listener.drain();
    next(&mut deaf, 7).await;
    served.mock.gate.add_permits(1);
    assert_eq!(active.await.unwrap().unwrap().status(), 200);
    soon(served.listener.drained()).await;
}
