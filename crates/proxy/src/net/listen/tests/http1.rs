use super::*;

#[tokio::test]
async fn headers_may_reach_their_size_and_count_and_no_more() {
    let served = Served::plain(Limits { header_size: 1000, header_count: 5, ..Limits::default() });
    let sized = |size: usize| get(&format!("/{}", "a".repeat(size - get("/").len())));
    let counted = |count| format!("GET / HTTP/1.1\r\n{}\r\n", "a: b\r\n".repeat(count));
    for (request, status) in [(sized(1000), 200), (sized(1001), 431), (counted(5), 200), (counted(6), 431)] {
        let answer = ask(&mut served.connect().await, &request).await;
        assert!(answer.starts_with(&format!("HTTP/1.1 {status}")), "{answer}");
    }
}

#[tokio::test]
async fn a_length_beside_chunks_is_refused() {
    let served = Served::plain(Limits::default());
    let (length, chunked) = ("content-length: 5\r\n", "transfer-encoding: chunked\r\n");
    let post = |headers: &[&str]| format!("POST / HTTP/1.1\r\nhost: a\r\n{}\r\n0\r\n\r\n", headers.concat());
    for both in [[length, chunked], [chunked, length]] {
        let mut stream = served.connect().await;
        assert!(ask(&mut stream, &post(&[length])).await.ends_with("hello"));
        assert!(ask(&mut stream, &post(&[chunked])).await.ends_with("hello"));
        assert!(ask(&mut served.connect().await, &post(&both)).await.starts_with("HTTP/1.1 400"));
    }
}

#[tokio::test]
async fn the_time_for_headers_runs_only_while_a_head_is_arriving() {
    let served = Served::plain(Limits::default());
    let mut resting = served.connect().await;
    assert!(ask(&mut resting, &get("/")).await.ends_with("hello"));
    let (limit, mut silent) = (Limits::default().header_timeout, served.connect().await);
    served.cuts_after(limit, CloseReason::HeaderTimeout).await;
    closes(&mut silent).await;
    assert!(ask(&mut resting, &get("/")).await.ends_with("hello"));
    resting.write_all(b"GET / HTTP/1.1\r\nhos").await.unwrap();
    served.cuts_after(limit, CloseReason::HeaderTimeout).await;
    closes(&mut resting).await;
}

#[tokio::test]
async fn a_connection_must_authenticate_to_stay() {
    let served = Served::plain(Limits::default());
    let (mut known, mut stranger) = (served.connect().await, served.connect().await);
    assert!(ask(&mut known, &get("/login")).await.ends_with("hello"));
    assert!(ask(&mut stranger, &get("/")).await.ends_with("hello"));
    served.sweep_after(Limits::default().unauthenticated_timeout);
    closes(&mut stranger).await;
    assert!(ask(&mut known, &get("/")).await.ends_with("hello"));

    served.sweep_after(Limits::default().idle_connection);
    closes(&mut known).await;
}

#[tokio::test]
async fn only_so_many_connections_stay_open_with_a_large_buffer() {
    let limits = Limits::default();
    let served = Served::plain(Limits { memory_budget: 16 * limits.connection_buffer, ..limits });
    let body = "x".repeat(4 << 20);
    let upload = format!("POST /largest-piece HTTP/1.1\r\ncontent-length: {}\r\n\r\n{body}", body.len());
    let stays = async |stream: &mut TcpStream, request: &str| {
        let answer = ask(stream, request).await;
        assert!(answer.starts_with("HTTP/1.1 200"), "{answer}");
        !answer.contains("connection: close")
    };
    let (mut first, mut second) = (served.connect().await, served.connect().await);
    assert!(stays(&mut first, &upload).await && stays(&mut first, &upload).await);
    assert!(stays(&mut second, &get("/")).await && !stays(&mut second, &upload).await);
    closes(&mut second).await;

    drop((first, second));
    eventually(|| served.listener.connections() == 0).await;
    assert!(stays(&mut served.connect().await, &upload).await);
}

#[tokio::test]
async fn silent_sockets_cannot_lock_a_caller_out() {
    let served = Served::plain(Limits { connections: 2, ..Limits::default() });
    let _silent = (served.connect().await, served.connect().await);
    let (mut first, mut second) = (served.connect().await, served.connect().await);
    assert!(ask(&mut first, &get("/login")).await.ends_with("hello"));
    assert!(ask(&mut second, &get("/login")).await.ends_with("hello"));
    assert_eq!(ask(&mut served.connect().await, &get("/login")).await, "");
    served.has_cut(CloseReason::Full).await;
}

#[tokio::test]
async fn a_body_is_held_until_it_is_read_or_its_reader_stalls() {
    let served = Served::plain(Limits::default());
    let (mut reader, mut staller) = (served.connect().await, served.connect().await);
    let head = ask(&mut reader, "GET /big HTTP/1.1\r\nconnection: close\r\n\r\n").await;
    ask(&mut staller, &get("/big")).await;
    served.holds(2).await;
    let rest = tokio::io::copy(&mut reader, &mut tokio::io::sink()).await.unwrap();
    assert_eq!(head.split_once("\r\n\r\n").unwrap().1.len() + rest as usize, BIG);
    served.holds(1).await;

    served.cuts_after(Limits::default().stalled_reader, CloseReason::Stalled).await;
    served.holds(0).await;
}

#[tokio::test]
async fn a_client_that_leaves_ends_its_request() {
    let served = Served::plain(Limits::default());
    let mut stream = served.connect().await;
    stream.write_all(get("/wait").as_bytes()).await.unwrap();
    served.holds(1).await;
    drop(stream);
    served.holds(0).await;
}

#[tokio::test]
async fn an_early_answer_reaches_a_client_that_is_still_uploading() {
    let served = Served::plain(Limits::default());
    let mut stream = served.connect().await;
    let upload = format!("POST / HTTP/1.1\r\ncontent-length: {BIG}\r\n\r\n{}", "x".repeat(BIG));
    stream.write_all(upload.as_bytes()).await.unwrap();
    assert!(ask(&mut stream, "").await.ends_with("hello"));
}

#[tokio::test]
async fn draining_answers_what_is_in_progress_and_closes_the_rest() {
    let served = Served::plain(Limits::default());
    let (mut idle, mut active) = (served.connect().await, served.connect().await);
    ask(&mut idle, &get("/")).await;
    active.write_all(get("/wait").as_bytes()).await.unwrap();
    served.has_waiting(1).await;

    served.listener.drain();
    closes(&mut idle).await;
    served.mock.gate.add_permits(1);
    let answer = ask(&mut active, "").await;
    assert!(answer.contains("connection: close") && answer.ends_with("waited"), "{answer}");
    soon(served.listener.drained()).await;
    assert!(served.listener.accepting.is_finished());
}

#[tokio::test]
async fn an_upload_is_read_a_buffer_at_a_time() {
    let body = "x".repeat(2 << 20);
    let upload =
        format!("POST /largest-piece HTTP/1.1\r\nhost: a\r\ncontent-length: {}\r\n\r\n{body}", body.len());
    for buffer in [8 << 10, 64 << 10] {
        let served =
            Served::plain(Limits { connection_buffer: buffer, header_size: 8 << 10, ..Limits::default() });
        let answer = ask(&mut served.connect().await, &upload).await;
        let largest: usize = answer.rsplit('\n').next().unwrap().parse().unwrap();
        // hyper fills whatever its allocation holds, and that grows by doubling.
        assert!((buffer / 2..=2 * buffer).contains(&largest), "{largest} bytes with a buffer of {buffer}");
    }
}
