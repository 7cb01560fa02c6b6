//! The helpers behind the pre-pass. They read the scope in place, and collect the output piece by piece.

use std::borrow::Cow;
use std::io;
use std::sync::{Arc, LazyLock};

use handlebars::{
    Context, Handlebars, Helper, HelperDef, HelperResult, JsonTruthy, Output, RenderContext, RenderError,
    RenderErrorReason, Renderable, ScopedJson,
};
use parking_lot::Mutex;
use serde_json::Value;

use super::handles::{Handles, Item};
use super::{Field, MAX_OUTPUT_BYTES, Operand, Rendered, Root, Template};
use crate::event::Piece;
use crate::lang::script::Library;
use crate::lang::{FieldPath, Scope, functions, value};

/// Counts against the limit for each look-up, so that nested loops that print nothing end too.
const LOOKUP_COST: usize = 16;
const HELPERS: [&str; 7] = ["$get", "$each", "$with", "$call", "$truthy", "$put", "$verbatim"];

static REGISTRY: LazyLock<Handlebars<'static>> = LazyLock::new(Handlebars::new);

struct Render<'a> {
    template: &'a Template,
    scope: &'a Scope<'a>,
    library: &'a Library,
    progress: Mutex<Progress>,
    handles: Mutex<Handles<'a>>,
}

#[derive(Default)]
struct Progress {
    rendered: Rendered,
    spent: usize,
    /// The first field of the current tag that had nothing in it.
    empty_field: Option<Arc<str>>,
}

pub fn run(
    template: &Template,
    compiled: &handlebars::Template,
    scope: &Scope,
    library: &Library,
) -> Result<Rendered, String> {
    let render = Render { template, scope, library, progress: Mutex::default(), handles: Mutex::default() };
    let no_data = Context::null();
    let mut context = RenderContext::new(None);
    for name in HELPERS {
        context.register_local_helper(name, Box::new(&render));
    }
    let outcome = compiled.render(&REGISTRY, &no_data, &mut context, &mut &render);
    drop(context);
    outcome.map_err(|error| match error.reason() {
        RenderErrorReason::Other(why) => why.clone(),
        RenderErrorReason::IOError(why) => why.to_string(),
        other => other.to_string(),
    })?;
    Ok(render.progress.into_inner().rendered)
}

impl Progress {
    fn spend(&mut self, bytes: usize) -> io::Result<()> {
        self.spent += bytes;
        let fits = self.spent <= MAX_OUTPUT_BYTES;
        if fits {
            Ok(())
        } else {
            Err(io::Error::other("the template renders more than 32 MiB, or takes over a million rounds"))
        }
    }
}

impl<'a> Render<'a> {
    fn operand(&self, helper: &Helper) -> Option<&'a Operand> {
        self.template.operands.get(argument(helper, 0).as_u64()? as usize)
    }

    fn take(&self, helper: &Helper, position: usize) -> Cow<'a, Value> {
        self.handles.lock().take(argument(helper, position))
    }

    /// What a helper's first two arguments stand for: an operand and what is passed to it, or null and a value.
    fn subject(&self, helper: &Helper, context: &RenderContext) -> io::Result<Cow<'a, Value>> {
        let field = match self.operand(helper) {
            Some(Operand::Field(field)) => field,
            Some(Operand::Literal(literal)) => return Ok(Cow::Borrowed(literal)),
            _ => return Ok(self.take(helper, 1)),
        };
        let item = context.block().and_then(|block| block.base_value());
        let found = self.look_up(field, item, argument(helper, 1)).unwrap_or_default();
        let mut progress = self.progress.lock();
        // A loop that prints nothing must end too.
        progress.spend(found.as_array().map_or(0, Vec::len))?;
        if found.is_null() || *found == "" {
            progress.empty_field.get_or_insert_with(|| field.written.clone());
        }
        Ok(found)
    }

    fn look_up(&self, field: &Field, item: Option<&Value>, passed: &Value) -> Option<Cow<'a, Value>> {
        // Inside `{{#each @batch}}`, `passed` is the position of the event that `headers` and `@vars` belong to.
        let position = if field.root == Root::Passed { None } else { passed.as_u64() };
        let scope = position.and_then(|position| self.scope.batch.get(position as usize)).unwrap_or(self.scope);
        let (path, format) = (&field.path, scope.event.payload.format);
        let item = || self.handles.lock().get(item?);
        let made = |value: Value| Some(Cow::Owned(value));
        // Inside a loop over files, `{{path}}` can only mean the file's.
        let of_item = |name: &str| item()?.part(|item| item.get(name).map(Cow::Borrowed));
        match field.root {
            Root::Payload => path.get_in(scope.payload, format),
            Root::Headers => path.get(scope.headers()),
            Root::Query => path.get(scope.query()),
            Root::Path => of_item("path").or_else(|| made(scope.event.path().into())),
            Root::Now => of_item("now").or_else(|| made(scope.now().into())),
            Root::Vars => path.get(&scope.vars),
            Root::Event => made(path.get(&scope.event.summary())?.into_owned()),
            Root::Steps => path.get(self.scope.steps),
            Root::Errors => path.get(self.scope.errors),
            Root::Batch => self.in_batch(path),
            Root::Item => item()?.part(|item| path.get_in(item, format)),
            Root::Passed => {
                let item = self.handles.lock().get(passed).unwrap_or_else(|| Item::Made(passed.clone().into()));
                item.part(|item| path.get_in(item, format))
            }
        }
    }

    fn in_batch(&self, path: &FieldPath) -> Option<Cow<'a, Value>> {
        let members = self.scope.members();
        let Some((first, rest)) = path.0.split_first() else {
            return Some(Cow::Owned(members.iter().map(|member| Value::clone(member.payload)).collect()));
        };
        let member = first.parse::<isize>().ok().and_then(|index| {
            members.get(if index < 0 { members.len().checked_add_signed(index)? } else { index as usize })
        });
        match member {
            Some(member) => FieldPath(rest.to_vec()).get_in(member.payload, member.event.payload.format),
            None => (first == "length" && rest.is_empty()).then(|| Cow::Owned(members.len().into())),
        }
    }

    /// What Handlebars' `each` or `with` ranges over.
    fn open_block(&self, helper: &Helper, context: &RenderContext) -> io::Result<Value> {
        let depth = helper.hash_get("depth").and_then(|depth| depth.value().as_u64()).unwrap_or_default() as usize;
        let is_each = helper.name() == "$each";
        self.handles.lock().close(depth);
        if let Some(Operand::Field(Field { root: Root::Batch, path, .. })) = self.operand(helper)
            && path.0.is_empty()
            && is_each
        {
            let members = Vec::from_iter(self.scope.members().iter().map(|member| Item::Borrowed(member.payload)));
            self.progress.lock().spend(members.len())?;
            return Ok(self.handles.lock().open(depth, members).into());
        }
        let (subject, mut handles) = (self.subject(helper, context)?, self.handles.lock());
        // A map is one element of XML only where it is a part of the body.
        let is_part = matches!((self.operand(helper), &subject), (Some(Operand::Field(field)), Cow::Borrowed(_))
            if !field.path.0.is_empty() && matches!(field.root, Root::Payload | Root::Item | Root::Passed | Root::Batch));
        let is_lone = self.scope.event.payload.is_lone_item(&subject) && (is_part || !subject.is_object());
        Ok(match is_each {
            true if is_lone => handles.open(depth, vec![subject.into()]).into(),
            true => handles.open_each(depth, subject),
            false if subject.is_truthy(false) => handles.open(depth, vec![subject.into()]).remove(0),
            false => Value::Null,
        })
    }

    fn call_function(&self, helper: &Helper) -> Result<Value, String> {
        let name = argument(helper, 0).as_str().unwrap_or_default();
        let mut arguments =
            Vec::from_iter((1..helper.params().len()).rev().map(|position| self.take(helper, position)));
        arguments.reverse();
        let is_users = self.library.functions().any(|function| function == (name, arguments.len()));
        match functions::find(name) {
            Some(function) if !is_users => {
                (function.call)(&Vec::from_iter(arguments.iter().map(Cow::as_ref)), self.scope.timezone)
            }
            _ => self.library.call(name, arguments.into_iter().map(Cow::into_owned).collect(), self.scope.timezone),
        }
        .map_err(|why| format!("{name}: {why}"))
    }
}

fn argument<'a>(helper: &'a Helper, position: usize) -> &'a Value {
    helper.param(position).map_or(&Value::Null, |param| param.value())
}

impl HelperDef for &Render<'_> {
    fn call_inner<'reg: 'rc, 'rc>(
        &self,
        helper: &Helper<'rc>,
        _: &'reg Handlebars<'reg>,
        _: &'rc Context,
        context: &mut RenderContext<'reg, 'rc>,
    ) -> Result<ScopedJson<'rc>, RenderError> {
        self.progress.lock().spend(LOOKUP_COST)?;
        let pass = |value| self.handles.lock().pass(value);
        let value = match helper.name() {
            "$call" => pass(Cow::Owned(self.call_function(helper).map_err(RenderErrorReason::Other)?)),
            "$each" | "$with" => self.open_block(helper, context)?,
            "$truthy" => {
                self.progress.lock().empty_field = None;
                value::is_truthy(&self.take(helper, 0)).into()
            }
            _ => pass(self.subject(helper, context)?),
        };
        self.handles.lock().check_size().map_err(RenderErrorReason::Other)?;
        Ok(ScopedJson::Derived(value))
    }

    fn call<'reg: 'rc, 'rc>(
        &self,
        helper: &Helper<'rc>,
        _: &'reg Handlebars<'reg>,
        _: &'rc Context,
        _: &mut RenderContext<'reg, 'rc>,
        _: &mut dyn Output,
    ) -> HelperResult {
        let mut progress = self.progress.lock();
        if let ("$verbatim", Some(Operand::Verbatim(text))) = (helper.name(), self.operand(helper)) {
            progress.rendered.text.extend(text.pieces().iter().cloned());
            return Ok(progress.spend(LOOKUP_COST)?);
        }
        let value = self.take(helper, 0);
        let printed = value::text(&value).into_owned();
        progress.spend(printed.len())?;
        if let Some(field) =
            progress.empty_field.take().filter(|field| printed.is_empty() && !progress.rendered.empty.contains(field))
        {
            progress.rendered.empty.push(field);
        }
        // With a separator, each part is a value of its own, and gets a value's guards.
        match argument(helper, 1).as_str() {
            Some(separator) => {
                for (position, part) in printed.split(separator).enumerate() {
                    progress.rendered.text.push_own(if position > 0 { separator } else { "" });
                    progress.rendered.text.push(Piece::Value(part.to_owned()));
                }
            }
            None => progress.rendered.text.push(Piece::Value(printed)),
        }
        progress.rendered.value = self.template.is_one_expression.then(|| value.into_owned());
        Ok(())
    }
}

/// Handlebars writes only the template's own text; values go through `$put`.
impl Output for &Render<'_> {
    fn write(&mut self, text: &str) -> io::Result<()> {
        let mut progress = self.progress.lock();
        progress.rendered.text.push_own(text);
        progress.spend(text.len())
    }
}
