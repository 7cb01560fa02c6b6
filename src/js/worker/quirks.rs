//! Rewrites valid JavaScript that Boa 0.22 gets wrong. No line moves, so the lines in errors stay right.
//!
//! `tests/fixtures/js/styles/engine-quirks.mjs` has a case for each.

use oxc::ast::ast::{
    ArrowFunctionExpression, BinaryExpression, BindingPattern, CallExpression, ExportDefaultDeclaration,
    ExportDefaultDeclarationKind, Expression, Function, MethodDefinition, ObjectPattern, Program, PropertyKey,
    SimpleAssignmentTarget, ThisExpression,
};
use oxc::ast_visit::{Visit, walk};
use oxc::semantic::ScopeFlags;
use oxc::span::{GetSpan, Span};

pub fn work_around(program: &Program<'_>) -> String {
    let source = program.source_text;
    let mut finder = Finder { source, edits: Vec::new(), function: Enclosing::default(), assigned: Vec::new() };
    finder.visit_program(program);
    finder.edits.sort_by_key(|(span, _)| (span.start, span.end));
    let mut code = String::with_capacity(source.len());
    let mut copied = 0;
    for (span, text) in &finder.edits {
        code.extend([&source[copied..span.start as usize], text]);
        copied = span.end as usize;
    }
    code + &source[copied..]
}

struct Finder<'a> {
    source: &'a str,
    edits: Vec<(Span, String)>,
    function: Enclosing,
    /// The variables that have been assigned to so far, in order.
    assigned: Vec<&'a str>,
}

/// What has been seen of the innermost function that is no arrow.
#[derive(Default)]
struct Enclosing {
    open_arrows: u32,
    has_distant_this: bool,
}

impl Finder<'_> {
    fn insert(&mut self, offset: u32, text: impl Into<String>) {
        self.edits.push((Span::empty(offset), text.into()));
    }
}

impl<'a> Visit<'a> for Finder<'a> {
    /// Boa keeps a function's `this` only if an arrow directly inside uses it, so an arrow in an arrow loses it.
    fn visit_function(&mut self, function: &Function<'a>, flags: ScopeFlags) {
        let outer = std::mem::take(&mut self.function);
        walk::walk_function(self, function, flags);
        if self.function.has_distant_this
            && let Some(body) = &function.body
        {
            self.insert(body.span.end - 1, ";()=>this;");
        }
        self.function = outer;
    }

    fn visit_arrow_function_expression(&mut self, arrow: &ArrowFunctionExpression<'a>) {
        // It does not parse `of => ...` or `async => ...`.
        if matches!(arrow.params.span.source_text(self.source), "of" | "async") {
            self.insert(arrow.params.span.start, "(");
            self.insert(arrow.params.span.end, ")");
        }
        self.function.open_arrows += 1;
        walk::walk_arrow_function_expression(self, arrow);
        self.function.open_arrows -= 1;
    }

    /// It does not look into a method's computed key, so a function there panics and an outer variable is lost. A
    /// field's key it does look into, so the key is computed as that of a field which is deleted again.
    fn visit_method_definition(&mut self, method: &MethodDefinition<'a>) {
        let key = method.key.span();
        let is_plain = matches!(method.key, PropertyKey::StringLiteral(_) | PropertyKey::NumericLiteral(_))
            || crate::pattern!(r"^Symbol\.\w+$").is_match(key.source_text(self.source));
        let head = Span::new(method.span.start, key.start);
        let is_moved = method.computed && !is_plain;
        if is_moved {
            let breaks = "\n".repeat(head.source_text(self.source).matches('\n').count());
            self.edits.push((head, format!("static [({breaks}globalThis.__key = (")));
        }
        walk::walk_method_definition(self, method);
        if is_moved {
            let kind = match method.kind {
                oxc::ast::ast::MethodDefinitionKind::Get => "get ",
                oxc::ast::ast::MethodDefinitionKind::Set => "set ",
                _ => "",
            };
            let marks = [(method.r#static, "static "), (method.value.r#async, "async "), (method.value.generator, "*")];
            let marks: String = marks.iter().filter(|(is_set, _)| *is_set).map(|(_, mark)| *mark).collect();
            self.insert(
                key.end,
                format!("), '__key')]; static {{ delete this.__key; }} {marks}{kind}[globalThis.__key"),
            );
        }
    }

    fn visit_this_expression(&mut self, _: &ThisExpression) {
        self.function.has_distant_this |= self.function.open_arrows > 1;
    }

    /// After `export default`, it takes `async` for the start of a function declaration.
    fn visit_export_default_declaration(&mut self, export: &ExportDefaultDeclaration<'a>) {
        walk::walk_export_default_declaration(self, export);
        if let ExportDefaultDeclarationKind::ArrowFunctionExpression(arrow) = &export.declaration
            && arrow.r#async
        {
            self.insert(arrow.span.start, "(");
            self.insert(arrow.span.end, ");");
        }
    }

    /// It takes a call of a function named `async` for the start of an arrow.
    fn visit_call_expression(&mut self, call: &CallExpression<'a>) {
        if !call.optional && matches!(&call.callee, Expression::Identifier(callee) if callee.name == "async") {
            self.insert(call.callee.span().end, "?.");
        }
        walk::walk_call_expression(self, call);
    }

    /// Once its inline cache is warm, `array.length = 0` leaves the elements behind. A computed key is not cached.
    fn visit_simple_assignment_target(&mut self, target: &SimpleAssignmentTarget<'a>) {
        match target {
            SimpleAssignmentTarget::AssignmentTargetIdentifier(variable) => self.assigned.push(variable.name.as_str()),
            SimpleAssignmentTarget::StaticMemberExpression(member)
                if member.span.source_text(self.source).ends_with(".length") =>
            {
                let dot = member.property.span.start - 1;
                self.edits.push((Span::new(dot, member.span.end), "[`${'length'}`]".to_owned()));
            }
            _ => {}
        }
        walk::walk_simple_assignment_target(self, target);
    }

    /// In `a + (a = 1)`, it reads the left side after the right has changed it.
    fn visit_binary_expression(&mut self, binary: &BinaryExpression<'a>) {
        let earlier = self.assigned.len();
        walk::walk_binary_expression(self, binary);
        if let Expression::Identifier(left) = binary.left.without_parentheses()
            && self.assigned[earlier..].contains(&left.name.as_str())
        {
            self.edits.push((left.span, format!("[{}][0]", left.name)));
        }
    }

    /// In `{ a: { b }, ...rest }`, it leaves `a` in the rest unless `a` is also bound to a name.
    fn visit_object_pattern(&mut self, pattern: &ObjectPattern<'a>) {
        walk::walk_object_pattern(self, pattern);
        let Some(rest) = &pattern.rest else { return };
        for property in pattern.properties.iter().filter(|property| !property.computed) {
            let target = match &property.value {
                BindingPattern::AssignmentPattern(with_default) => &with_default.left,
                plain => plain,
            };
            if !matches!(target, BindingPattern::BindingIdentifier(_)) {
                let key = property.key.span();
                self.insert(rest.span.start, format!("{}: __taken{}, ", key.source_text(self.source), key.start));
            }
        }
    }
}
