//! The JavaScript runtime, through its public API, with the real binary as the worker.

mod faults;
mod loading;
mod node_api;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use openclaw::js::{DEFAULT_MEMORY_BYTES, HandlerEvent, Io, Reply, Script, ScriptError, ScriptSpec, TransformInput};
use serde_json::{Value, json};
use tempfile::TempDir;

/// Long enough that no test meets it by accident on a busy machine.
const PATIENT: Duration = Duration::from_secs(120);

/// A script with a directory of its own, which is its home and its working directory.
struct Sandbox {
    script: Arc<Script>,
    directory: TempDir,
}

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/js").join(name)
}

#[cfg(test)]
impl Sandbox {
    fn new(name: &str) -> Self {
        Self::with(name, |_| {})
    }

    fn with(name: &str, adjust: impl FnOnce(&mut ScriptSpec)) -> Self {
        let directory = tempfile::tempdir().unwrap();
        let home = directory.path().canonicalize().unwrap();
        let env = [("PATH", std::env::var("PATH").unwrap()), ("HOME", home.display().to_string())];
        let mut spec = ScriptSpec {
            program: env!("CARGO_BIN_EXE_openclaw").into(),
            module: fixture(name),
            label: name.to_owned(),
            env: BTreeMap::from(env.map(|(name, value)| (name.to_owned(), value))),
            cwd: home,
            memory_bytes: DEFAULT_MEMORY_BYTES,
            io: Io::Allowed,
        };
        adjust(&mut spec);
        Self { script: Arc::new(Script::new(spec)), directory }
    }

    /// The first file is the module.
    fn of_files(files: &[(&str, &str)]) -> Self {
        let sandbox = Self::with(files[0].0, |spec| spec.module = spec.cwd.join(files[0].0));
        files.iter().for_each(|(name, text)| sandbox.write(name, text));
        sandbox
    }

    fn path(&self, name: &str) -> PathBuf {
        self.directory.path().canonicalize().unwrap().join(name)
    }

    fn write(&self, name: &str, text: &str) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), text).unwrap();
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_default()
    }

    async fn wait_for(&self, name: &str) -> String {
        eventually(|| !self.read(name).is_empty()).await;
        self.read(name)
    }

    async fn handle(&self, export: &str, context: Value) -> Result<Reply, ScriptError> {
        self.script.handle(Some(export), event(context), PATIENT).await
    }

    async fn value(&self, export: &str) -> Value {
        self.handle(export, json!({})).await.unwrap().value.unwrap()
    }

    async fn error(&self, export: &str) -> ScriptError {
        self.handle(export, json!({})).await.unwrap_err()
    }

    async fn transform(&self, export: Option<&str>, payload: Value) -> Result<Reply, ScriptError> {
        let input = TransformInput { payload_json: payload.to_string(), ..TransformInput::default() };
        self.script.transform(export, input, PATIENT).await
    }

    fn start(&self, export: &'static str, deadline: Duration) -> tokio::task::JoinHandle<Result<Reply, ScriptError>> {
        let script = Arc::clone(&self.script);
        tokio::spawn(async move { script.handle(Some(export), event(json!({})), deadline).await })
    }
}

fn event(context: Value) -> HandlerEvent {
    HandlerEvent {
        shares_context: true,
        cause: String::new(),
        kind: "command".into(),
        action: "new".into(),
        session_key: "agent:main:main".into(),
        timestamp_ms: 1_767_366_245_000,
        context: context.into(),
        request: None,
    }
}

async fn eventually(condition: impl Fn() -> bool) {
    let poll = async {
        while !condition() {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    assert!(tokio::time::timeout(PATIENT, poll).await.is_ok(), "the condition never came true");
}

#[track_caller]
fn assert_mentions(error: &ScriptError, text: &str) {
    assert!(error.to_string().contains(text), "`{error}` does not mention `{text}`");
}

#[cfg(test)]
async fn serve() -> String {
    use axum::http::{HeaderMap, Method};
    use axum::routing::any;
    let echo = |method: Method, headers: HeaderMap, body: String| async move {
        axum::Json(json!([method.as_str(), headers.get("authorization").map(|value| value.to_str().unwrap()), body]))
    };
    let routes = axum::Router::new()
        .route("/echo", any(echo))
        .route("/moved", any(async || axum::response::Redirect::temporary("/echo")))
        .route("/never", any(std::future::pending::<()>));
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    tokio::spawn(axum::serve(listener, routes).into_future());
    format!("http://{address}")
}
