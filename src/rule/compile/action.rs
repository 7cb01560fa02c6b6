//! Compiles the actions that talk to an agent, a chat or the sender. `effect` has those that reach the machine.

use super::gate::{INJECT_EVENTS, REPLY_EVENTS};
use super::rule::Compiler;
use crate::diag::{Diagnostic, Severity, Span};
use crate::document::{Kind, Node, Spanned};
use crate::event::action::{LAST, SessionMode, Thinking, WakeMode, WriteMode};
use crate::event::call::ScriptCall;
use crate::event::{Text, names};
use crate::lang::template::{Dialect, Template};
use crate::pattern;
use crate::rule::render::{ContentTemplate, JsonTemplate};
use crate::rule::spec::{ActionSpec, AgentSpec, EmitSpec, IfExists, Name, RespondSpec, SendSpec, WakeSpec};
use crate::rule::step::{AgentStep, RespondStep, SendStep, Step, WakeStep, parse_status};

impl Compiler<'_> {
    pub fn step(&mut self, Spanned { value: action, span }: Spanned<ActionSpec>, events: &[String]) -> Option<Step> {
        let step = match action {
            ActionSpec::Agent(spec) => Some(self.agent(*spec, &span)),
            ActionSpec::Wake(spec) => self.wake(spec, &span),
            ActionSpec::Send(spec) => self.send(spec),
            ActionSpec::Http(spec) => self.http(*spec, &span).map(|step| Step::Http(Box::new(step))),
            ActionSpec::Exec(spec) => self.exec(spec).map(|step| Step::Exec(Box::new(step))),
            ActionSpec::Append(spec) => self.file(&spec.file, (spec.text, spec.json), WriteMode::Append, &span),
            ActionSpec::Write(spec) => {
                let mode = if matches!(spec.if_exists, Some(IfExists::Number)) {
                    WriteMode::Number
                } else {
                    WriteMode::Replace
                };
                self.file(&spec.file, (spec.text, spec.json), mode, &span)
            }
            ActionSpec::Emit(spec) => self.emit(spec),
            ActionSpec::Respond(spec) => Some(self.respond(spec, events, &span)),
            ActionSpec::Js(spec) => Some(Step::Script(ScriptCall::Handler(self.script(spec)?))),
            ActionSpec::Reply(line) => Some(Step::Reply(Box::new(self.template(&line)?))),
            ActionSpec::Inject(spec) => Some(self.inject(spec, &span)),
            ActionSpec::Block(reason) => Some(Step::Block(Box::new(self.template(&reason)?))),
            ActionSpec::Ask(question) => Some(Step::Ask(Box::new(self.template(&question)?))),
            ActionSpec::Set(fields) => Some(self.set(&fields, events)),
            ActionSpec::Redact(spec) => self.redact(spec, events),
            ActionSpec::Consult(spec) => self.consult(*spec, &span),
        }?;
        match step {
            Step::Reply(_) => self.only_on("reply", REPLY_EVENTS, events, &span),
            Step::Inject { .. } => self.only_on("inject", INJECT_EVENTS, events, &span),
            Step::Block(_) | Step::Ask(_) | Step::Change(_) | Step::Consult(_) => {
                self.only_on(step.name(), names::GATES, events, &span)
            }
            _ => {}
        }
        Some(step)
    }

    pub fn optional(&mut self, source: &Option<Name>) -> Option<Template> {
        self.template(source.as_ref()?)
    }

    fn optional_word(&mut self, source: &Option<Name>) -> Option<Template> {
        self.word(source.as_ref()?)
    }

    /// An error in a rule, but only a warning in a mapping, which OpenClaw would start with.
    fn report(&mut self, problem: Diagnostic) {
        let severity = if self.dialect == Dialect::Mapping { Severity::Warning } else { problem.severity };
        self.problems.push(Diagnostic { severity, ..problem });
    }

    pub fn refuse_with_upstream(&mut self, key: &str, help: &str, span: &Span) {
        let problem = || {
            Diagnostic::error("upstream", format!("`{key}` cannot be enforced under `settings.upstream`"))
                .at(span)
                .help(help)
        };
        self.problems.extend(self.context.policy.has_upstream.then(problem));
    }

    fn agent(&mut self, spec: AgentSpec, span: &Span) -> Step {
        if spec.message.is_none() && spec.instructions.is_none() && spec.files.is_none() {
            self.problems
                .push(Diagnostic::error("missing-key", "`agent` needs `message`, `instructions` or `files`").at(span));
        }
        for tool in spec.tools.iter().flat_map(|tools| tools.iter()).filter(|tool| !tool.contains([':', '*'])) {
            let known = &self.context.sources.tools;
            if !known.contains(tool) && !known.is_empty() {
                let warning = Diagnostic::warning("unknown-name", format!("there is no tool `{}`", **tool));
                self.problems.push(warning.at(&tool.span).suggest(tool, known.iter().map(String::as_str)));
            }
        }
        let unenforceable = [
            (spec.tools.is_some(), "tools", "name an `agentId` whose tools OpenClaw restricts"),
            (spec.files.is_some(), "files", "put their text in `instructions`"),
            (
                spec.allow_unsafe_external_content == Some(true),
                "allowUnsafeExternalContent",
                "OpenClaw fences every request",
            ),
        ];
        for (_, key, help) in unenforceable.into_iter().filter(|(is_given, ..)| *is_given) {
            self.refuse_with_upstream(key, help, span);
        }
        let instructions = self.optional(&spec.instructions);
        if let Some(written) =
            spec.instructions.as_ref().filter(|_| instructions.as_ref().is_some_and(Template::reads_event))
        {
            let problem =
                Diagnostic::error("outside-text", "`instructions` may hold nothing from the event").at(&written.span);
            self.problems.push(problem.help("move the placeholders to `message`, which the model gets as data"));
        }
        let files: Vec<_> =
            spec.files.iter().flat_map(|files| files.iter()).filter_map(|glob| self.workspace_glob(glob)).collect();
        let thinking = self.optional_word(&spec.thinking);
        if let (Some(written), Some(level)) = (&spec.thinking, thinking.as_ref().filter(|level| level.is_fixed()))
            && let Err(why) = level.source.parse::<Thinking>()
        {
            self.report(Diagnostic::error("bad-value", why).at(&written.span));
        }
        let session_mode = spec.session_mode.unwrap_or_default();
        if session_mode == SessionMode::Persistent
            && spec.session_key.is_none()
            && self.context.policy.default_session_key.is_none()
        {
            self.report(Diagnostic::error("missing-key", "a persistent session needs a `sessionKey`").at(span));
        }
        let deliver = spec.deliver.unwrap_or(true);
        let (channel, to) = if deliver { self.destination(&spec.channel, &spec.to, true) } else { (None, None) };
        Step::Agent(Box::new(AgentStep {
            message: self.optional(&spec.message),
            instructions,
            files,
            tools: spec.tools.as_ref().map(|tools| tools.iter().map(|tool| tool.value.clone()).collect()),
            name: self.optional_word(&spec.name),
            agent_id: self.agent_id(&spec.agent_id, span),
            session_key: self.session_key(&spec.session_key),
            session_mode,
            model: self.optional_word(&spec.model),
            thinking,
            timeout_seconds: spec.timeout_seconds.map(|seconds| seconds.get().into()),
            deliver,
            channel,
            to,
            wake_mode: spec.wake_mode.unwrap_or_default(),
            fenced: spec.allow_unsafe_external_content != Some(true),
        }))
    }

    pub fn workspace_glob(&mut self, written: &Name) -> Option<String> {
        let glob = self.expand(written);
        let checked = if glob.contains("{{") {
            Err("`files` are read as the operator's text, so a value cannot pick them".to_owned())
        } else if glob.starts_with(['/', '~']) || glob.split('/').any(|step| step == "..") {
            Err("`files` must stay inside the workspace".to_owned())
        } else {
            glob::Pattern::new(&glob).map_err(|error| error.to_string())
        };
        self.check(checked, "bad-value", &written.span).map(|_| glob)
    }

    fn wake(&mut self, spec: WakeSpec, span: &Span) -> Option<Step> {
        let (agent_id, session_key) = (self.agent_id(&spec.agent_id, span), self.session_key(&spec.session_key));
        if let Some(key) = spec.session_key.as_ref().filter(|_| spec.mode == Some(WakeMode::NextHeartbeat)) {
            self.report(Diagnostic::error("bad-value", "a wake with a `sessionKey` needs mode `now`").at(&key.span));
        }
        let text = self.template(&spec.text)?;
        Some(Step::Wake(Box::new(WakeStep { text, mode: spec.mode.unwrap_or_default(), agent_id, session_key })))
    }

    fn send(&mut self, spec: SendSpec) -> Option<Step> {
        let (channel, to) = self.destination(&spec.channel, &spec.to, false);
        Some(Step::Send(Box::new(SendStep { channel, to, text: self.template(&spec.text)? })))
    }

    fn agent_id(&mut self, written: &Option<Name>, action: &Span) -> Option<Template> {
        let policy = self.context.policy;
        let template = self.optional_word(written);
        let span = written.as_ref().map_or(action, |written| &written.span);
        let id = template.as_ref().map_or_else(|| policy.default_agent.clone(), |id| id.source.trim().to_lowercase());
        let problem = match &template {
            Some(chosen) if chosen.shape.has_values() && self.hears_webhooks && policy.allowed_agents.is_none() => {
                Diagnostic::broken("unknown-agent", "an `agentId` from a request needs hooks.allowedAgentIds")
                    .help("list there the agents that a sender may choose")
            }
            Some(chosen) if !chosen.is_fixed() => return template,
            _ if !policy.knows_agent(&id) => Diagnostic::broken("unknown-agent", format!("there is no agent `{id}`"))
                .suggest(&id, policy.agents.iter().map(String::as_str)),
            _ if self.hears_webhooks && !policy.allows_agent(&id) => Diagnostic::warning(
                "policy",
                format!("the agent `{id}` is not in hooks.allowedAgentIds, so webhooks get 400"),
            ),
            _ => return template,
        };
        self.problems.push(problem.at(span));
        template
    }

    fn session_key(&mut self, written: &Option<Name>) -> Option<Template> {
        let (written, policy) = (written.as_ref()?, self.context.policy);
        let template = self.word(written)?;
        let fixed = template.shape.fixed_start().to_string();
        let is_callers = template.shape.has_values() && !pattern!(r"(?i)^hook:[^:\s]+:").is_match(&fixed);
        let could_have_prefix = !template.is_fixed()
            && policy.session_prefixes.iter().any(|prefix| prefix.starts_with(&fixed.to_lowercase()));
        let warning = |message| Diagnostic::warning("policy", message).at(&written.span);
        if self.hears_webhooks && is_callers && !policy.allow_request_session_key {
            let help = "start it with `hook:NAME:`, or set hooks.allowRequestSessionKey";
            self.problems.push(warning("a sender could choose this `sessionKey`, so webhooks get 400").help(help));
        } else if self.hears_webhooks && !policy.has_allowed_prefix(&fixed) && !could_have_prefix {
            self.problems
                .push(warning("this `sessionKey` is outside hooks.allowedSessionKeyPrefixes, so webhooks get 400"));
        }
        Some(template)
    }

    fn destination(
        &mut self,
        channel: &Option<Name>,
        to: &Option<Name>,
        is_reply: bool,
    ) -> (Option<Template>, Option<Template>) {
        let (name, recipient) = (self.optional_word(channel), self.optional(to));
        let fixed =
            name.as_ref().map_or(Some(LAST.into()), |name| name.is_fixed().then(|| name.source.trim().to_lowercase()));
        match (fixed, channel, to) {
            (Some(fixed), _, Some(to)) if fixed == LAST => {
                self.report(
                    Diagnostic::error("missing-key", "`to` needs a `channel`")
                        .at(&to.span)
                        .help("add `channel: telegram`"),
                );
            }
            (Some(fixed), Some(written), _) => {
                let policy = self.context.policy;
                let (is_upstreams, someone) =
                    (is_reply && policy.has_upstream, to.as_ref().map(|_| Text::own("someone")));
                if let Err(why) = if is_reply {
                    policy.reply_destination(&fixed, someone)
                } else {
                    policy.destination(&fixed, someone)
                } {
                    let problem = if is_upstreams {
                        Diagnostic::error("upstream", why)
                    } else {
                        Diagnostic::broken("unknown-channel", why)
                    };
                    self.problems.push(problem.at(&written.span));
                } else if !is_upstreams && policy.channels.get(&fixed).is_some_and(|info| info.is_unconfigured) {
                    let message = format!("the channel `{fixed}` is not set up, so its messages will wait");
                    let help = format!(
                        "set {}_BOT_TOKEN in .env, or channels.{fixed}.{} in openclaw.json",
                        fixed.to_uppercase(),
                        if fixed == "discord" { "token" } else { "botToken" }
                    );
                    self.problems
                        .push(Diagnostic::warning("unconfigured-channel", message).at(&written.span).help(help));
                }
            }
            _ => {}
        }
        (name, recipient)
    }

    fn emit(&mut self, spec: EmitSpec) -> Option<Step> {
        if !names::is_custom(&spec.event) || spec.event.contains("{{") {
            let problem = Diagnostic::error("bad-value", "`emit` takes a fixed name that starts with `custom:`");
            self.problems.push(problem.at(&spec.event.span).help("write `custom:NAME`"));
            return None;
        }
        // The payload is read as data from here on, so a reference in it would never be filled.
        let payload = spec.payload.map(|payload| payload.map_texts(&|text| self.expand(text)));
        Some(Step::Emit(spec.event.value, payload.map(|payload| Box::new(self.json(&payload)))))
    }

    fn respond(&mut self, spec: RespondSpec, events: &[String], span: &Span) -> Step {
        if !events.iter().any(|name| name == names::WEBHOOK) {
            self.problems.push(Diagnostic::error("bad-value", "`respond` works only in a rule for webhooks").at(span));
        }
        let status = self.optional_word(&spec.status);
        if let (Some(written), Some(fixed)) = (&spec.status, status.as_ref().filter(|status| status.is_fixed())) {
            self.check(parse_status(&fixed.source), "bad-value", &written.span);
        }
        Step::Respond(Box::new(RespondStep { status, content: self.content((spec.body, spec.json), "body") }))
    }

    /// The text under `text_key`, or the `json`.
    pub fn content(&mut self, given: (Option<Name>, Option<Node>), text_key: &str) -> Option<ContentTemplate> {
        match given {
            (Some(text), Some(_)) => {
                self.problems.push(
                    Diagnostic::error("bad-value", format!("give `{text_key}` or `json`, not both")).at(&text.span),
                );
                None
            }
            (Some(text), None) => self.template(&text).map(ContentTemplate::Text),
            (None, json) => json.map(|json| ContentTemplate::Json(self.json(&json))),
        }
    }

    pub fn json(&mut self, node: &Node) -> JsonTemplate {
        match node.kind() {
            Kind::Text(text) => self
                .template(&Spanned { value: text.clone(), span: node.span.clone() })
                .map_or(JsonTemplate::Fixed(serde_json::Value::Null), JsonTemplate::Text),
            Kind::List(items) => JsonTemplate::List(items.iter().map(|item| self.json(item)).collect()),
            Kind::Map(entries) => JsonTemplate::Map(
                entries.iter().map(|entry| (entry.key.value.clone(), self.json(&entry.value))).collect(),
            ),
            _ => JsonTemplate::Fixed(node.to_json()),
        }
    }
}
