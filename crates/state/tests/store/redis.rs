//! What is particular to the store in Redis, and a server of the test's own.

use std::{
    fs,
    net::TcpListener,
    process::{Child, Command, Stdio},
};

use gate_state::*;
use tempfile::TempDir;

use crate::{place::eventually, samples::*};

const PASSWORD: &str = "open: sesame";

pub(crate) struct Server {
    command: Command,
    child: Option<Child>,
    folder: TempDir,
    port: u16,
}

impl Server {
    /// In `arguments`, `PORT` stands for the server's port.
    pub(crate) async fn start(arguments: &[&str]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let mut command = Command::new(std::env::var_os("REDIS_SERVER").unwrap_or("redis-server".into()));
        let common =
            ["--bind", "127.0.0.1", "--port", "PORT", "--appendonly", "yes", "--requirepass", PASSWORD];
        command.args(common.iter().chain(arguments).map(|it| it.replace("PORT", &port.to_string())));
        command.args(["--logfile", "log"]).current_dir(folder.path()).stdout(Stdio::null());
        let mut server = Self { command, child: None, folder, port };
        server.run().await;
        server
    }

    async fn run(&mut self) {
        let log = self.folder.path().join("log");
        fs::write(&log, "").unwrap();
        self.child =
            Some(self.command.spawn().expect("these tests need redis-server on the PATH, or REDIS_SERVER"));
        eventually(async || fs::read_to_string(&log).unwrap().contains("Ready to accept connections")).await;
    }

    fn kill(&mut self) {
        if let Some(mut child) = self.child.take() {
            child.kill().unwrap();
            child.wait().unwrap();
        }
    }

    pub(crate) fn options(&self) -> RedisOptions {
        RedisOptions {
            url: format!("redis://127.0.0.1:{}", self.port),
            password: Some(PASSWORD.into()),
            ca: None,
        }
    }

    async fn open(&self) -> Result<Store, OpenError> {
        Store::redis(self.options(), Settings::default()).await
    }

    fn ask<T: ::redis::FromRedisValue>(&self, words: &[&str]) -> T {
        let mut connection = ::redis::Client::open(self.options().url).unwrap().get_connection().unwrap();
        ::redis::cmd("AUTH").arg(PASSWORD).exec(&mut connection).unwrap();
        ::redis::Cmd::new().arg(words).query(&mut connection).unwrap()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.kill();
    }
}

#[tokio::test]
async fn replicas_share_limits_lists_and_the_outbox() {
    let server = Server::start(&[]).await;
    let (one, two) = (server.open().await.unwrap(), server.open().await.unwrap());
    assert_eq!(spend(&one, &[daily("day", 1)]).await, None);
    assert_eq!(spend(&two, &[daily("day", 1)]).await, Some(LimitKind::Bucket(0)));
    record(&one, done("a", 1)).await;
    assert_eq!(listed(&two).await, ["a"]);
    register(&one, "hook", ANN).await;
    enqueue(&two, "hook", 0, &["news"]).await;
    assert_eq!(one.claim(claim()).await.unwrap().len(), 1);
    assert!(two.claim(claim()).await.unwrap().is_empty());
}

#[tokio::test]
async fn known_aliases_hold_while_redis_is_away() {
    let mut server = Server::start(&[]).await;
    let store = server.open().await.unwrap();
    assert_eq!(alias(&store, ANN, 0, "before").await, "before");
    server.kill();
    assert_eq!(alias(&store, ANN, 0, "during").await, "before");
    assert_eq!(alias(&store, BOB, 0, "first").await, "first");
    assert_eq!(alias(&store, BOB, 0, "second").await, "first");
}

#[tokio::test]
async fn calls_go_on_while_redis_is_away_and_service_resumes() {
    // By default, a Redis on a busy disk answers before it has written.
    let mut server = Server::start(&["--appendfsync", "always"]).await;
    let store = server.open().await.unwrap();
    record(&store, done("before", 1)).await;
    register(&store, "hook", ANN).await;
    enqueue(&store, "hook", 0, &["acknowledged"]).await;
    server.kill();

    assert_eq!(spend(&store, &[daily("day", 1)]).await, None);
    assert_eq!(spend(&store, &[daily("day", 1)]).await, Some(LimitKind::Bucket(0)));
    assert_eq!(alias(&store, ANN, 0, "proposed").await, "proposed");
    record(&store, done("during", 2)).await;
    assert_eq!(refusal(&store, proof("fresh")).await, Some(LimitKind::Unavailable));
    assert!(store.list(&[ANN], Filter::default(), None, 1).await.is_err());
    assert!(store.register(new_webhook("new", ANN)).await.is_err());
    assert!(matches!(store.health(), Health { fault: Some(_), buffered: 2, .. }));

    server.run().await;
    eventually(async || store.health().fault.is_none()).await;
    assert_eq!(listed(&store).await, ["during", "before"]);
    assert_eq!(drain(&store).await, ["acknowledged"]);
    assert_eq!(refusal(&store, proof("fresh")).await, None);
    assert_eq!(server.open().await.unwrap().written(ANN, "proposed").await.as_deref(), Some("session 1"));
}

#[tokio::test]
async fn the_buffer_is_bounded() {
    let mut server = Server::start(&[]).await;
    let store = server.open().await.unwrap();
    server.kill();
    for number in 0..12_000 {
        record(&store, done(&format!("{number:01024}"), number)).await;
    }
    let Health { buffered, dropped, .. } = store.health();
    assert!(buffered > 9_000 && dropped > 0 && buffered + dropped == 12_000);
}

#[tokio::test]
async fn a_full_server_takes_nothing_new_but_its_outbox_empties() {
    let server = Server::start(&[]).await;
    let store = server.open().await.unwrap();
    register(&store, "hook", ANN).await;
    enqueue(&store, "hook", 0, &["one", "two"]).await;
    server.ask::<()>(&["CONFIG", "SET", "maxmemory", "1"]);
    assert!(store.enqueue(intake("hook", 1, &["three"])).await.is_err());
    record(&store, done("waits", 1)).await;
    assert_eq!(drain(&store).await, ["one", "two"]);
    server.ask::<()>(&["CONFIG", "SET", "maxmemory", "0"]);
    eventually(async || total(&store).await == 1).await;
}

#[tokio::test]
async fn an_unfit_server_is_refused() {
    let server = Server::start(&["--maxmemory-policy", "volatile-lru"]).await;
    assert!(matches!(server.open().await, Err(OpenError::MayEvict(policy)) if policy == "volatile-lru"));
    server.ask::<()>(&["CONFIG", "SET", "maxmemory-policy", "noeviction"]);
    assert!(server.open().await.is_ok());

    let wrong = RedisOptions { password: Some("mistyped".into()), ..server.options() };
    let error = Store::redis(wrong, Settings::default()).await.err().unwrap().to_string();
    assert!(error.contains("WRONGPASS") && !error.contains("mistyped"), "{error}");
    server.ask::<()>(&["SET", "a2a-gate:format", "2"]);
    assert!(matches!(server.open().await, Err(OpenError::Version(_))));
}

#[tokio::test]
async fn tls_needs_a_trusted_certificate() {
    let files = tempfile::tempdir().unwrap();
    let [own, other] = [(); 2].map(|()| rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap());
    let [cert, key] = ["cert.pem", "key.pem"].map(|name| files.path().join(name).display().to_string());
    fs::write(&cert, own.cert.pem()).unwrap();
    fs::write(&key, own.signing_key.serialize_pem()).unwrap();
    let tls = ["--port", "0", "--tls-port", "PORT", "--tls-auth-clients", "no"];
    let server =
        Server::start(&[&tls[..], &["--tls-cert-file", &cert, "--tls-key-file", &key]].concat()).await;
    let open = |ca: String| {
        let url = format!("rediss://127.0.0.1:{}", server.port);
        Store::redis(RedisOptions { url, ca: Some(ca.into()), ..server.options() }, Settings::default())
    };
    assert_eq!(total(&open(own.cert.pem()).await.unwrap()).await, 0);
    assert!(open(other.cert.pem()).await.is_err());
}

#[tokio::test]
async fn no_key_holds_a_user_s_text() {
    let server = Server::start(&[]).await;
    let store = server.open().await.unwrap();
    record(&store, working("TASK", 1)).await;
    alias(&store, ANN, 0, "ALIAS").await;
    register(&store, "hook", ANN).await;
    assert_eq!(store.bind(key("hook"), "TASK", Some("CONFIG")).await, Ok(BindOutcome::Bound));
    let keys: Vec<String> = server.ask(&["KEYS", "*"]);
    let is_opaque =
        |key: &String| key.starts_with("a2a-gate:") && !key.contains(|c: char| c == ' ' || c.is_uppercase());
    assert!(keys.len() > 8 && keys.iter().all(is_opaque), "{keys:?}");
}
