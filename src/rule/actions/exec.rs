//! `exec`. A shape in which a value could do more than be text is refused at load.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use super::JobTemplate;
use crate::diag::Diagnostic;
use crate::document::{List, Period, Spanned};
use crate::event::Action;
use crate::event::action::Exec;
use crate::event::plan::Fault;
use crate::lang::template::Template;
use crate::pattern;
use crate::rule::compile::Compiler;
use crate::rule::guard::{self, with_plain_values};
use crate::rule::outline::Outline;
use crate::rule::render::Renderer;
use crate::rule::spec::Name;
use crate::rule::target::Target;

const EXEC_TIMEOUT_MS: u64 = 300_000;

/// A program to run.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ExecSpec {
    /// The program and its arguments, one item each.
    pub command: Spanned<List<Name>>,
    /// What the program reads.
    pub stdin: Option<Name>,
    /// Further variables; each value is a template.
    pub env: Option<IndexMap<String, Name>>,
    /// Default: the workspace.
    pub cwd: Option<Name>,
    /// Default 5m.
    pub timeout: Option<Period>,
    /// Running it twice does no harm, so it is tried again after a failure or a crash.
    pub repeatable: Option<bool>,
    /// Cuts a long output. Without it, one over 1 MiB is not kept.
    pub keep: Option<Spanned<super::keep::KeepSpec>>,
}

/// A compiled `exec`.
pub struct ExecTemplate {
    command: Vec<Template>,
    stdin: Option<Template>,
    env: Vec<(String, Template)>,
    cwd: Option<Template>,
    timeout_ms: u64,
    keep: Option<crate::event::action::Keep>,
    repeatable: bool,
}

impl Compiler<'_> {
    pub(super) fn exec(&mut self, spec: ExecSpec) -> Option<ExecTemplate> {
        if matches!(&**spec.command, [line] if line.span.range == spec.command.span.range && line.contains(' ')) {
            let problem =
                Diagnostic::error("bad-value", "`command` is a list, never a shell line").at(&spec.command.span);
            self.problems.push(problem.help("write each word as an item: `[git, pull, --ff-only]`"));
            return None;
        }
        let env = self.named_templates(spec.env, pattern!(r"^[A-Za-z_][A-Za-z0-9_]*$"), "a variable");
        let command: Vec<_> = spec.command.iter().map(|argument| self.template(argument)).collect();
        let template = ExecTemplate {
            stdin: self.optional(&spec.stdin),
            cwd: self.optional(&spec.cwd),
            command: command.into_iter().collect::<Option<_>>()?,
            env,
            timeout_ms: spec.timeout.map_or(EXEC_TIMEOUT_MS, |timeout| timeout.millis()),
            keep: self.keep(spec.keep),
            repeatable: spec.repeatable.unwrap_or(false),
        };
        let sample = |template: &Template| with_plain_values(&template.shape);
        let mut shape = Exec {
            agent_id: String::new(),
            command: template.command.iter().map(sample).collect(),
            stdin: template.stdin.as_ref().map(sample),
            env: template.env.iter().map(|(name, value)| (name.clone(), sample(value))).collect(),
            cwd: template.cwd.as_ref().map(sample),
            timeout_ms: template.timeout_ms,
            keep: template.keep,
            repeatable: template.repeatable,
        };
        let checked = guard::command::check(&shape).and_then(|()| guard::arguments::encode(&mut shape));
        if self.check(checked, "outside-text", &spec.command.span).is_some()
            && guard::arguments::may_read_a_file(&shape.command)
        {
            let warning = Diagnostic::warning(
                "file-argument",
                "a value that starts with `@` would name a file here, so its event is refused",
            );
            let help = "use an option that takes plain text, such as curl's `--data-raw`, or the `http` action";
            self.problems.push(warning.at(&spec.command.span).help(help));
        }
        Some(template)
    }
}

impl ExecTemplate {
    pub(super) fn render(&self, renderer: &mut Renderer) -> Result<Exec, Fault> {
        let env = self.env.iter().map(|(name, value)| Ok((name.clone(), renderer.text(value)?)));
        let mut exec = Exec {
            env: env.collect::<Result<_, _>>()?,
            agent_id: renderer.workspace_owner(),
            command: self.command.iter().map(|argument| renderer.text(argument)).collect::<Result<_, _>>()?,
            stdin: renderer.optional(&self.stdin)?,
            cwd: renderer.optional(&self.cwd)?,
            timeout_ms: self.timeout_ms,
            keep: self.keep,
            repeatable: self.repeatable,
        };
        guard::command::check(&exec).map_err(Fault::Refused)?;
        guard::arguments::encode(&mut exec).map_err(Fault::Refused)?;
        Ok(exec)
    }
}

impl JobTemplate for ExecTemplate {
    fn target(&self) -> Target {
        Target::Program(self.command.first().map(|program| program.source.clone()).unwrap_or_default())
    }

    fn is_repeatable_program(&self) -> bool {
        self.repeatable
    }

    fn job(&self, renderer: &mut Renderer) -> Result<Action, Fault> {
        self.render(renderer).map(Action::Exec)
    }

    fn outline(&self) -> Option<Outline<'_>> {
        let words = self.command.iter().chain(&self.stdin).map(|word| word.source.as_str()).collect();
        Some(Outline::Program { words, variables: self.env.iter().map(|(name, _)| name.as_str()).collect() })
    }
}
