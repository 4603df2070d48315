//! The Python process that holds the configs, and the lines of JSON between it, its workers and rlit.

use super::described::FormatScript;
use super::interpreter::{self, Interpreter};
use crate::config::{Exit, Options};
use anyhow::{Context, Result, anyhow, bail};
use parking_lot::Mutex;
use rlit_base::diag::{self, Level, Location};
use rlit_inputs::{HelperRecorder, Scope};
use rlit_os::Tree;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::collections::{BTreeMap, HashMap};
use std::io::{BufRead, BufReader, PipeReader, PipeWriter, Write};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::Duration;

const BOOT: &str = include_str!("rlit_bridge/__init__.py");
const MODULES: [(&str, &str); 11] = [
    ("rlit_bridge", ""),
    ("rlit_bridge.wire", include_str!("rlit_bridge/wire.py")),
    ("rlit_bridge.session", include_str!("rlit_bridge/session.py")),
    ("rlit_bridge.patches", include_str!("rlit_bridge/patches.py")),
    ("rlit_bridge.running", include_str!("rlit_bridge/running.py")),
    ("rlit_bridge.expressions", include_str!("rlit_bridge/expressions.py")),
    ("rlit_bridge.scripts", include_str!("rlit_bridge/scripts.py")),
    ("rlit_bridge.processes", include_str!("rlit_bridge/processes.py")),
    ("rlit_bridge.describe", include_str!("rlit_bridge/describe.py")),
    ("rlit_bridge.server", include_str!("rlit_bridge/server.py")),
    ("rlit_bridge.worker", include_str!("rlit_bridge/worker.py")),
];

/// How long the configs' exit hooks may take.
const EXIT_HOOKS: Duration = Duration::from_secs(30);

/// What the bridge or a worker says.
#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Event {
    Reply(Value),
    Error(String),
    /// A config called `sys.exit`.
    Exit(u8),
    Message {
        level: String,
        at: Option<Location>,
        text: String,
    },
    /// A worker waits for the value of a measured feature, such as `gpu-mem>=8GiB`.
    Feature(String),
    /// A worker waits for rlit to run a script. With `None`, it waits for leave to run one in lit's own shell.
    Script(Option<Box<FormatScript>>),
    /// A worker waits for leave to start a process with these words. They are empty if any code may run.
    Process(Vec<String>),
    /// A process that a worker started itself has ended. `output` is given only if it failed.
    Exited {
        words: Vec<String>,
        failed: bool,
        output: String,
    },
    /// Under `--live`: lines from a process that a worker started itself.
    Output(String),
    /// A worker is gone, with this status.
    Ended(i32),
}

/// Who waits for the lines of each number. `None` once Python is gone.
type Routes = Mutex<Option<HashMap<u32, Sender<Event>>>>;

pub struct Bridge {
    tree: Tree,
    /// Set if the run observes what its tests read.
    pub recorder: Option<HelperRecorder>,
    /// The Python, and the options that it was given.
    pub settings: String,
    input: Mutex<Option<PipeWriter>>,
    routes: Arc<Routes>,
    replies: Mutex<Receiver<Event>>,
    workers_started: AtomicU32,
    idle: Mutex<Vec<Worker>>,
}

pub struct Worker {
    number: u32,
    pub pid: u32,
    pub events: Receiver<Event>,
}

impl Bridge {
    /// Starts the first Python that has lit, and returns lit's major version too.
    pub fn start(config: &Path, options: &Options) -> Result<(Bridge, u32)> {
        // A config that hangs must not outlive an rlit that is killed.
        rlit_os::prepare();
        let mut tried = String::new();
        for interpreter in interpreter::candidates(config, options) {
            match Bridge::start_with(&interpreter, options) {
                Ok((bridge, version)) => {
                    if options.debug {
                        diag::note(format_args!("using lit {version} of {interpreter}"));
                    }
                    return Ok((bridge, version));
                }
                Err(cause) => tried += &format!("\n  tried {interpreter}: {cause:#}"),
            }
        }
        if tried.is_empty() {
            tried += "\n  there is no python3 or python on PATH";
        }
        bail!(
            "{} is a Python config, so it needs a Python that has the lit package{tried}\n\
             Install lit (python3 -m pip install lit), or choose another Python, or an llvm-lit script, \
             with --python PATH or RLIT_PYTHON.",
            config.display()
        )
    }

    fn start_with(interpreter: &Interpreter, options: &Options) -> Result<(Bridge, u32)> {
        let read_boot = format!("import sys; exec(sys.stdin.buffer.read({}))", BOOT.len());
        let argv = [interpreter.program.clone().into(), "-c".into(), read_boot.into()];
        let tree = Tree::default();
        let env = rlit_os::own_variables().collect();
        let recorder = options.observe.then(|| HelperRecorder::new(Scope::new(None, None, &env)));
        let start = || tree.converse(&argv, &env, None);
        let mut python = recorder.as_ref().map_or_else(start, |recorder| recorder.start(start))?;
        let (sender, replies) = mpsc::channel();
        let routes = Arc::new(Mutex::new(Some(HashMap::from([(0, sender)]))));
        let shared = routes.clone();
        std::thread::Builder::new().spawn(move || listen(python.output, &shared))?;

        let sources = BTreeMap::from(MODULES);
        let (script, options) = (serde_json::to_value(&interpreter.script)?, serde_json::to_value(options)?);
        let arguments: Vec<_> = (std::env::args_os().skip(1)).map(|it| it.to_string_lossy().into_owned()).collect();
        let request = json!({ "sources": sources, "script": script, "arguments": arguments, "options": options });
        // If this fails, the program has ended, which the reply will show.
        let _ = python.input.write_all(format!("{BOOT}{request}\n").as_bytes());
        let bridge = Bridge {
            tree,
            recorder,
            settings: format!("{interpreter} {options}"),
            input: Mutex::new(Some(python.input)),
            routes,
            replies: Mutex::new(replies),
            workers_started: AtomicU32::new(0),
            idle: Mutex::default(),
        };
        let event = bridge.replies.lock().recv();
        let version = reply(event.map_err(|_| anyhow!("it gave no answer; it must be Python 3.8 or later"))?)?;
        Ok((bridge, version))
    }

    /// A line that cannot be written is not an error here: whoever waits for its answer sees that Python is gone.
    fn write(&self, number: u32, body: &impl Serialize) {
        if let (Ok(text), Some(input)) = (serde_json::to_string(body), &mut *self.input.lock()) {
            let _ = input.write_all(format!("{number} {text}\n").as_bytes());
        }
    }

    /// Calls a method of the bridge's `Requests`.
    pub fn request<T: DeserializeOwned>(&self, name: &str, arguments: Value) -> Result<T> {
        let replies = self.replies.lock();
        self.write(0, &(name, arguments));
        reply(replies.recv().map_err(|_| anyhow!("Python ended without an answer"))?)
    }

    /// An idle worker, or a new one.
    pub fn take_worker(&self) -> Result<Worker> {
        while let Some(worker) = { self.idle.lock().pop() } {
            // An idle worker says nothing, unless it has died.
            if worker.events.try_recv().is_err() {
                return Ok(worker);
            }
        }
        let number = self.workers_started.fetch_add(1, Ordering::Relaxed) + 1;
        let (sender, events) = mpsc::channel();
        let gone = "the Python that loaded the config has ended";
        self.routes.lock().as_mut().context(gone)?.insert(number, sender);
        self.write(number, &"start");
        let pid = reply(events.recv().ok().context(gone)?)?;
        Ok(Worker { number, pid, events })
    }

    pub fn tell(&self, worker: &Worker, body: &impl Serialize) {
        self.write(worker.number, body);
    }

    /// Keeps a worker that has answered for the next test.
    pub fn keep_idle(&self, worker: Worker) {
        self.idle.lock().push(worker);
    }

    /// Kills a worker, and waits for at most `patience` until it is gone.
    pub fn end_worker(&self, worker: Worker, patience: Duration) {
        self.write(worker.number, &"end");
        while worker.events.recv_timeout(patience).is_ok() {}
    }

    /// Lets Python run its exit hooks, and ends whatever the configs left running.
    pub fn close(&self) {
        if self.input.lock().take().is_some() {
            let replies = self.replies.lock();
            if let Err(RecvTimeoutError::Timeout) = replies.recv_timeout(EXIT_HOOKS) {
                diag::warn("the Python that loaded the configs did not exit, and was ended");
            }
            self.tree.end();
        }
    }
}

impl Drop for Bridge {
    fn drop(&mut self) {
        self.close();
    }
}

fn reply<T: DeserializeOwned>(event: Event) -> Result<T> {
    match event {
        Event::Reply(value) => Ok(serde_json::from_value(value)?),
        Event::Error(text) => Err(anyhow!(text)),
        Event::Exit(status) => Err(Exit(status).into()),
        _ => bail!("Python ended without an answer"),
    }
}

/// Prints messages, and hands every other line to whoever waits for it.
fn listen(output: PipeReader, routes: &Routes) {
    for line in BufReader::with_capacity(1 << 16, output).split(b'\n').map_while(Result::ok) {
        let text = String::from_utf8_lossy(&line);
        let numbered =
            text.split_once(" {").and_then(|(number, _)| Some((number.parse().ok()?, &text[number.len()..])));
        let Some((number, body)) = numbered else {
            // Printed by a start-up hook, before the bridge could move standard output.
            diag::print(&format!("{text}\n"));
            continue;
        };
        let event = serde_json::from_str(body)
            .unwrap_or_else(|error| Event::Error(format!("cannot read Python's answer: {error}")));
        if let Event::Message { level, at, text } = event {
            let level = Level::from_name(&level).unwrap_or(Level::Note);
            diag::emit(level, at.as_ref(), text);
        } else if let Some(routes) = &mut *routes.lock() {
            let is_last = matches!(event, Event::Ended(_));
            let unheard = routes.get(&number).is_none_or(|route| route.send(event).is_err());
            if is_last || unheard {
                routes.remove(&number);
            }
        }
    }
    routes.lock().take();
}
