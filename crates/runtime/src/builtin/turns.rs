//! The loop: ask the model, run what it calls, and go on until it has handed in its work.

use futures_util::{StreamExt, stream};
use harness_model::activity::Action;

use super::conversation::Conversation;
use super::limits::Pressure;
use super::spec::Role;
use super::tools::{Call, Output, Toolbox, submit};
use super::wire::Stop;
use super::{Reporter, Session};

const MAX_PARALLEL_CALLS: usize = 8;
/// Replies in a row that may stop short with no call, before the agent counts as stuck.
const MAX_UNFINISHED: u32 = 3;

pub(super) struct Agent<'a> {
    session: &'a Session,
    role: &'a Role,
    /// A sub-agent's name.
    name: Option<&'a str>,
}

impl<'a> Agent<'a> {
    pub(super) fn main(session: &'a Session) -> Self {
        Self { session, role: &session.spec.main, name: None }
    }

    pub(super) fn sub(session: &'a Session, name: &'a str, role: &'a Role) -> Self {
        Self { session, role, name: Some(name) }
    }

    /// Returns the agent's last words, which are a sub-agent's report.
    pub(super) async fn work(&self, task: &str) -> Result<String, String> {
        let (session, is_sub) = (self.session, self.name.is_some());
        let toolbox = Toolbox::new(session, self.role, is_sub);
        let mut conversation =
            Conversation::new(session, self.role, Reporter(self.name), &toolbox.definitions, task);
        let mut words = String::new();
        let (mut warned, mut reminded, mut unfinished) = (Pressure::None, false, 0);
        loop {
            if is_sub && session.limits.reserved() {
                return Err(format!(
                    "stopped early, as the run's time or budget is ending. {words}"
                ));
            }
            let reply = conversation.next().await.map_err(|fault| fault.to_string())?;
            if unfinished == 0 {
                words.clear();
            }
            words.push_str(&reply.text);
            match reply.stop {
                Stop::Refused => return Err("the model refused to go on with this task".into()),
                _ if !reply.calls.is_empty() => {
                    unfinished = 0;
                    let lacks_result = || submit::reminder(&session.spec).is_some();
                    // After the last warning there is no turn left to say that the file is final.
                    let is_due = !is_sub && warned == Pressure::Now && lacks_result();
                    let outputs = self.run_calls(&toolbox, reply.calls).await;
                    if outputs.iter().any(|(call, out)| call.name == submit::NAME && out.is_ok())
                        || (is_due && !lacks_result())
                    {
                        return Ok(words);
                    }
                    conversation.answer(&outputs, self.warning(&mut warned).as_deref());
                }
                Stop::Unfinished if unfinished == MAX_UNFINISHED => {
                    return Err("the model's replies keep stopping at its output limit".into());
                }
                Stop::Unfinished => {
                    unfinished += 1;
                    conversation
                        .answer(&[], Some("Your reply stopped short. Go on, in smaller steps."));
                }
                // After one reminder, the supervisor's further attempt takes over.
                Stop::Finished if is_sub || reminded => return Ok(words),
                Stop::Finished => {
                    let Some(reminder) = submit::reminder(&session.spec) else { return Ok(words) };
                    reminded = true;
                    conversation.answer(&[], Some(&reminder));
                }
            }
        }
    }

    /// Calls run side by side, but one that changes a file waits for those before it and holds up
    /// those after it.
    async fn run_calls(&self, toolbox: &Toolbox<'_>, calls: Vec<Call>) -> Vec<(Call, Output)> {
        let mut outputs = Vec::new();
        for group in calls.chunk_by(|a, b| !a.runs_alone() && !b.runs_alone()) {
            let running = stream::iter(group).map(|call| self.run_call(toolbox, call));
            outputs.extend(running.buffered(MAX_PARALLEL_CALLS).collect::<Vec<_>>().await);
        }
        calls.into_iter().zip(outputs).collect()
    }

    async fn run_call(&self, toolbox: &Toolbox<'_>, call: &Call) -> Output {
        let Call { id, name, input, .. } = call.clone();
        let reporter = Reporter(self.name);
        reporter.tell(Action::ToolCall { id: id.clone(), name, input });
        let output = toolbox.run(call).await;
        let (Ok(text) | Err(text)) = &output;
        reporter.tell(Action::ToolResult { id, output: text.clone(), is_error: output.is_err() });
        output
    }

    /// Each degree of pressure is announced once.
    fn warning(&self, warned: &mut Pressure) -> Option<String> {
        let pressure = self.session.limits.pressure(self.name.is_some());
        if pressure <= *warned {
            return None;
        }
        *warned = pressure;
        let hand_in = if self.name.is_some() { "write your report" } else { "submit your result" };
        let when = match pressure {
            Pressure::Now => "in your very next turn",
            _ => "within three turns",
        };
        let warning = format!(
            "The run's time or budget is nearly spent. Start nothing new: save your work and \
             {hand_in} {when}, saying what is left undone."
        );
        Reporter(self.name).notice(format!("time or budget is nearly spent; asked to {hand_in}"));
        Some(warning)
    }
}
