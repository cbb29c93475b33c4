//! What a fake model does with one request.

use std::sync::{Arc, Condvar, Mutex};
use std::time::Duration;

use serde_json::{Value, json};

use super::{Asked, items};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Wire {
    Messages,
    Chat,
    Responses,
}

#[derive(Clone)]
pub struct Turn {
    pub(super) thinking: Option<String>,
    pub(super) text: Option<String>,
    pub(super) calls: Vec<Call>,
    /// Without the cached part.
    pub(super) input: u64,
    pub(super) output: u64,
    pub(super) cache_read: u64,
    pub(super) cache_write: u64,
    pub(super) truncated: bool,
    /// The category.
    pub(super) refusal: Option<String>,
    pub(super) has_finish_reason: bool,
    pub(super) in_one_piece: bool,
    pub(super) fault: Option<Fault>,
    pub(super) gate: Option<Gate>,
}

#[derive(Clone)]
pub(super) struct Call {
    pub(super) id: String,
    pub(super) name: String,
    pub(super) input: Value,
}

#[derive(Clone)]
pub(super) enum Fault {
    Status(u16, String),
    Body(u16, Value),
    Lost,
    Cut,
    /// With this error object, or else an overload.
    InStream(Option<Value>),
}

/// Stands for whichever shell tool a request offers.
const SHELL: &str = "<shell>";
const RESULT: &str = "submit_result";

impl Default for Turn {
    /// Says nothing, for 100 tokens of input and 20 of output.
    fn default() -> Self {
        Self {
            thinking: None,
            text: None,
            calls: Vec::new(),
            input: 100,
            output: 20,
            cache_read: 0,
            cache_write: 0,
            truncated: false,
            refusal: None,
            has_finish_reason: true,
            in_one_piece: false,
            fault: None,
            gate: None,
        }
    }
}

impl Turn {
    pub fn say(text: &str) -> Self {
        Self { text: Some(text.to_owned()), ..Self::default() }
    }

    pub fn call(tool: &str, input: Value) -> Self {
        Self::default().and_call(tool, input)
    }

    /// Calls whichever shell tool the request offers.
    pub fn bash(command: &str) -> Self {
        Self::call(SHELL, command.into())
    }

    /// Hands in a result by the built-in runtime's tool, or else through the shell.
    pub fn result(result: Value) -> Self {
        Self::call(RESULT, result)
    }

    /// An HTTP error in the provider's own shape, with `retry-after: 0`.
    pub fn error(status: u16, message: &str) -> Self {
        Self { fault: Some(Fault::Status(status, message.to_owned())), ..Self::default() }
    }

    /// An HTTP error with exactly this body.
    pub fn error_body(status: u16, body: Value) -> Self {
        Self { fault: Some(Fault::Body(status, body)), ..Self::default() }
    }

    /// An error object after status 200.
    pub fn error_in_stream(error: Value) -> Self {
        Self { fault: Some(Fault::InStream(Some(error))), ..Self::default() }
    }

    /// A classifier stops the reply. Only Messages names the category.
    pub fn refused(self, category: &str) -> Self {
        Self { refusal: Some(category.to_owned()), ..self }
    }

    /// As some imitations do, it ends the stream properly but never says why.
    pub fn without_finish_reason(self) -> Self {
        Self { has_finish_reason: false, ..self }
    }

    /// As some imitations do, it ignores `stream`.
    pub fn in_one_piece(self) -> Self {
        Self { in_one_piece: true, ..self }
    }

    /// The connection closes with nothing sent.
    pub fn lost() -> Self {
        Self { fault: Some(Fault::Lost), ..Self::default() }
    }

    pub fn and_call(mut self, tool: &str, input: Value) -> Self {
        let id = format!("call_{:016x}", fastrand::u64(..));
        self.calls.push(Call { id, name: tool.to_owned(), input });
        self
    }

    pub fn thinking(self, thought: &str) -> Self {
        Self { thinking: Some(thought.to_owned()), ..self }
    }

    /// `input` is without the cached part.
    pub fn usage(self, input: u64, output: u64) -> Self {
        Self { input, output, ..self }
    }

    /// Only the Messages wire reports writes.
    pub fn cached(self, cache_read: u64, cache_write: u64) -> Self {
        Self { cache_read, cache_write, ..self }
    }

    /// Stops for having reached the output limit.
    pub fn truncated(self) -> Self {
        Self { truncated: true, ..self }
    }

    /// The connection breaks after the content, before the closing events.
    pub fn cut(self) -> Self {
        Self { fault: Some(Fault::Cut), ..self }
    }

    /// An overload event takes the place of the closing events.
    pub fn failing_in_stream(self) -> Self {
        Self { fault: Some(Fault::InStream(None)), ..self }
    }

    /// The closing events wait until the gate opens.
    pub fn held(self, gate: &Gate) -> Self {
        Self { gate: Some(gate.clone()), ..self }
    }

    /// Fits the calls to the tools on offer.
    pub(super) fn bind(&mut self, asked: &Asked) {
        let offers = |name: &str| {
            let mut tools = items(&asked.body["tools"]).iter();
            tools.any(|tool| tool["name"] == name || tool["function"]["name"] == name)
        };
        for call in &mut self.calls {
            let command = match call.name.as_str() {
                SHELL => call.input.as_str().unwrap().to_owned(),
                RESULT if !offers(RESULT) => format!(
                    "cat > \"$HARNESS_OUTPUT_DIR/agent-result.json\" <<'END'\n{}\nEND",
                    call.input
                ),
                _ => continue,
            };
            let name = ["Bash", "exec_command"].into_iter().find(|name| offers(name));
            call.name = name.unwrap_or("bash").to_owned();
            let field = if call.name == "exec_command" { "cmd" } else { "command" };
            call.input = json!({ field: command });
        }
    }
}

/// Holds answers back until a test opens it.
#[derive(Clone, Default)]
pub struct Gate(Arc<(Mutex<GateState>, Condvar)>);

#[derive(Default)]
struct GateState {
    open: bool,
    arrived: usize,
}

impl Gate {
    pub fn open(&self) {
        self.change(|state| state.open = true);
    }

    /// Blocks until `count` answers have reached the gate.
    pub fn wait_for(&self, count: usize) {
        assert!(self.wait(|state| state.arrived >= count), "{count} answers never arrived");
    }

    pub(super) fn pass(&self) {
        self.change(|state| state.arrived += 1);
        self.wait(|state| state.open);
    }

    fn change(&self, change: impl FnOnce(&mut GateState)) {
        change(&mut self.0.0.lock().unwrap());
        self.0.1.notify_all();
    }

    fn wait(&self, until: impl Fn(&GateState) -> bool) -> bool {
        let (state, patience) = (self.0.0.lock().unwrap(), Duration::from_secs(60));
        !self.0.1.wait_timeout_while(state, patience, |state| !until(state)).unwrap().1.timed_out()
    }
}
