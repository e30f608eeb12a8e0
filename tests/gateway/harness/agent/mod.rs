//! An agent that speaks every dialect, records its calls, and keeps no caller apart from another.

mod reading;
mod writing;

use std::collections::{HashMap, VecDeque};
use std::io;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};

pub use reading::Call;
use tokio::sync::{mpsc, oneshot};

use super::*;

/// What the agent does with one call. Ids that are left out are those of the call's task.
pub enum Answer {
    /// This task, which the agent also remembers.
    Task(Value),
    /// A direct message.
    Message(Value),
    /// Any other result, as it stands.
    Result(Value),
    /// A stream of these events.
    Events(Vec<Value>),
    /// A JSON-RPC error, or its equivalent.
    Error(i64, String),
    Raw(Raw),
    /// Cuts the connection without a word.
    HangUp,
    Fed(mpsc::Receiver<Piece>),
    Held(oneshot::Receiver<Answer>),
}

/// One write to a stream.
pub enum Piece {
    Event(Value),
    /// An event with an SSE `id`.
    Numbered(u32, Value),
    Bytes(Vec<u8>),
    /// Breaks the connection, or resets the HTTP/2 stream.
    Cut,
}

/// The agent's end of an open stream, which ends when this is dropped.
pub struct Feed(mpsc::Sender<Piece>);

impl Feed {
    pub fn event(&self, event: Value) {
        self.write(Piece::Event(event));
    }

    pub fn write(&self, piece: Piece) {
        let _ = wait(self.0.send(piece));
    }

    /// Whether the gateway has hung up.
    pub fn is_closed(&self) -> bool {
        self.0.is_closed()
    }
}

#[derive(Default)]
struct Memory {
    calls: Vec<Call>,
    card_fetches: Vec<Seen>,
    card: Value,
    /// Where its card and endpoints lie.
    prefix: String,
    answers: VecDeque<Answer>,
    tasks: HashMap<String, Value>,
    webhooks: HashMap<String, Vec<Value>>,
}

pub struct Agent {
    server: Server,
    memory: Arc<Mutex<Memory>>,
}

impl Agent {
    pub fn start() -> Self {
        Self::start_at("127.0.0.1:0")
    }

    /// Goes down, and keeps its port from anyone else.
    pub fn stop(self) -> Vacancy {
        let address = self.address();
        drop(self);
        Vacancy::at(&address)
    }

    fn start_at(address: &str) -> Self {
        let memory = Arc::new(Mutex::new(Memory::default()));
        let shared = memory.clone();
        let agent = Self { server: Server::start(address, move |seen| serve(shared.clone(), seen)), memory };
        agent.set_card(card(&agent.url()));
        agent
    }

    pub fn address(&self) -> String {
        self.server.address.to_string()
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.server.address)
    }

    pub fn set_card(&self, card: Value) {
        self.memory().card = card;
    }

    /// Changes the usual card by a merge patch.
    pub fn patch_card(&self, patch: Value) {
        self.set_card(patched(card(&self.url()), patch));
    }

    /// Serves its card below `prefix` alone.
    pub fn move_card(&self, prefix: &str) {
        self.memory().prefix = prefix.to_owned();
    }

    /// Queues the answer to a coming call. With none queued, a task completes at once.
    pub fn will(&self, answer: Answer) {
        self.memory().answers.push_back(answer);
    }

    /// Answers the next call with a stream that the test writes.
    pub fn will_feed(&self) -> Feed {
        let (feed, pieces) = mpsc::channel(64);
        self.will(Answer::Fed(pieces));
        Feed(feed)
    }

    /// Leaves the next call waiting for the answer that the test gives.
    pub fn will_hold(&self) -> Hold {
        let (hold, answer) = Hold::new();
        self.will(answer);
        hold
    }

    /// Changes a task, as if work had been done. Null forgets it.
    pub fn update(&self, id: &str, patch: Value) {
        let tasks = &mut self.memory().tasks;
        let task = patched(tasks.remove(id).unwrap(), patch);
        tasks.extend(task.is_object().then(|| (id.to_owned(), task)));
    }

    /// How many calls have arrived, fetches of the public card aside.
    pub fn count(&self) -> usize {
        self.memory().calls.len()
    }

    pub fn calls(&self) -> Vec<Call> {
        self.memory().calls.clone()
    }

    #[track_caller]
    pub fn last(&self) -> Call {
        self.memory().calls.last().cloned().expect("a call to the agent")
    }

    pub fn card_fetches(&self) -> Vec<Seen> {
        self.memory().card_fetches.clone()
    }

    pub fn connections(&self) -> usize {
        self.server.connections()
    }

    fn memory(&self) -> MutexGuard<'_, Memory> {
        self.memory.lock().unwrap()
    }
}

/// A reserved port that refuses connections, as that of an agent that is down.
pub struct Vacancy(tokio::net::TcpSocket);

impl Vacancy {
    pub fn new() -> Self {
        Self::at("127.0.0.1:0")
    }

    fn at(address: &str) -> Self {
        let socket = tokio::net::TcpSocket::new_v4().unwrap();
        socket.set_reuseaddr(true).unwrap();
        socket.bind(address.parse().unwrap()).unwrap();
        Self(socket)
    }

    pub fn address(&self) -> String {
        self.0.local_addr().unwrap().to_string()
    }

    pub fn fill(self) -> Agent {
        let address = self.address();
        drop(self);
        Agent::start_at(&address)
    }
}

/// A call that waits at the agent.
pub struct Hold(oneshot::Sender<Answer>);

impl Hold {
    /// A hold, and the answer that waits for it.
    pub fn new() -> (Self, Answer) {
        let (hold, answer) = oneshot::channel();
        (Self(hold), Answer::Held(answer))
    }

    pub fn release(self, answer: Answer) {
        let _ = self.0.send(answer);
    }

    /// Whether the gateway has hung up.
    pub fn is_closed(&self) -> bool {
        self.0.is_closed()
    }
}

pub fn interface(url: &str, binding: &str, version: &str) -> Value {
    json!({ "url": url, "protocolBinding": binding, "protocolVersion": version })
}

pub fn skill(id: &str, tag: &str) -> Value {
    json!({ "id": id, "name": id, "description": "A skill", "tags": [tag] })
}

fn card(url: &str) -> Value {
    let rpc = format!("{url}/rpc");
    let bindings = [(rpc.as_str(), "JSONRPC"), (url, "HTTP+JSON"), (url, "GRPC")];
    let interfaces = ["1.0", "0.3"].map(|version| bindings.map(|(url, name)| interface(url, name, version)));
    json!({
        "name": "Invoices",
        "description": "Checks invoices",
        "version": "1.0.0",
        "supportedInterfaces": interfaces.concat(),
        "capabilities": { "streaming": true, "pushNotifications": true, "extendedAgentCard": true },
        "defaultInputModes": ["text/plain"],
        "defaultOutputModes": ["text/plain"],
        "skills": [skill("verify", "finance"), skill("pay", "payments")],
    })
}

/// The card of its 0.1 side, which lies below `/old`.
fn old_card(host: &str) -> Value {
    json!({
        "name": "Research",
        "description": "Looks things up",
        "version": "1.0.0",
        "url": format!("http://{host}/old"),
        "capabilities": { "streaming": true, "pushNotifications": true },
        "authentication": { "schemes": ["Basic"] },
        "skills": [{ "id": "search", "name": "search" }],
    })
}

async fn serve(memory: Arc<Mutex<Memory>>, seen: Seen) -> io::Result<Outgoing> {
    let (call, mut answer) = {
        let mut memory = memory.lock().unwrap();
        if let Some((prefix, name)) = seen.target.split_once("/.well-known/") {
            memory.card_fetches.push(seen.clone());
            let card = match (prefix, name) {
                ("/old", "agent.json") => Raw::json(old_card(&seen.header("host"))),
                (_, "agent-card.json") if prefix == memory.prefix => Raw::json(&memory.card),
                (_, "agent-card.json") if let Some(place) = prefix.strip_prefix("/only-") => {
                    let only = &memory.card["supportedInterfaces"][place.parse::<usize>().unwrap()];
                    Raw::json(patched(memory.card.clone(), json!({ "supportedInterfaces": [only] })))
                }
                _ => Raw::empty(404),
            };
            return Ok(card.into_response());
        }
        let mut call = Call::read(seen);
        let usual = memory.act(&mut call);
        memory.calls.push(call.clone());
        (call, memory.answers.pop_front().unwrap_or(usual))
    };
    if let Answer::Held(held) = answer {
        answer = held.await.unwrap_or(Answer::HangUp);
    }
    if let Answer::Task(task) = &mut answer {
        *task = patched(json!({ "id": call.task, "contextId": call.context }), task.take());
        memory.lock().unwrap().tasks.insert(task["id"].text(), task.clone());
    }
    writing::respond(call, answer)
}

fn fresh_id(kind: &str) -> String {
    static MADE: AtomicU64 = AtomicU64::new(100_000);
    format!("{kind}-{}", MADE.fetch_add(1, Ordering::Relaxed))
}

impl Memory {
    /// Does what an SDK agent would, and gives the call the ids of its task.
    fn act(&mut self, call: &mut Call) -> Answer {
        let sends = matches!(call.method, Method::Send | Method::Stream);
        let is_new = call.task.is_empty() || call.dialect.version == Version::V0_1;
        if sends && is_new && !self.tasks.contains_key(&call.task) {
            for (id, kind) in [(&mut call.task, "task"), (&mut call.context, "context")] {
                if id.is_empty() {
                    *id = fresh_id(kind);
                }
            }
            let ids = json!({ "id": call.task, "contextId": call.context });
            self.tasks.insert(call.task.clone(), patched(ids, task("COMPLETED", &[])));
        }
        match call.method {
            Method::ExtendedCard => return Answer::Result(self.card.clone()),
            Method::List => return Answer::Result(json!({ "tasks": Vec::from_iter(self.tasks.values()) })),
            Method::Extension => return Answer::Result(call.params.clone()),
            _ => {}
        }
        let Some(known) = self.tasks.get(&call.task).cloned() else {
            return Answer::Error(-32001, format!("No task {}", call.task));
        };
        call.context = known["contextId"].text();
        let webhooks = self.webhooks.entry(call.task.clone()).or_default();
        webhooks.extend(call.webhook.clone());
        let spelt = |config: &Value| spell_webhook(call.dialect, &call.task, config.clone());
        match (call.method, call.dialect) {
            (Method::Stream | Method::Subscribe, _) => Answer::Events(vec![started(), status("COMPLETED")]),
            (Method::Cancel, _) => Answer::Task(task("CANCELED", &[])),
            (Method::PushCreate | Method::PushGet, _) => match webhooks.last() {
                Some(config) => Answer::Result(spelt(config)),
                None => Answer::Error(-32001, "No webhook".into()),
            },
            (Method::PushList, RPC_03) => Answer::Result(webhooks.iter().map(spelt).collect()),
            (Method::PushList, _) => {
                Answer::Result(json!({ "configs": Value::from_iter(webhooks.iter().map(spelt)) }))
            }
            (Method::PushDelete, dialect) => {
                webhooks.clear();
                Answer::Result(if dialect == RPC_03 { Value::Null } else { json!({}) })
            }
            _ => Answer::Task(known),
        }
    }
}
