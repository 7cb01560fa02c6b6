//! Turns a source file into JavaScript that Boa can run, and tells an ES module from CommonJS by its syntax.

use std::collections::HashMap;
use std::path::Path;

use oxc::allocator::Allocator;
use oxc::codegen::{Codegen, CodegenOptions};
use oxc::diagnostics::Diagnostics;
use oxc::parser::{ParseOptions, Parser, ParserReturn};
use oxc::semantic::{Semantic, SemanticBuilder};
use oxc::span::SourceType;
use oxc::syntax::module_record::{ExportImportName, ImportImportName, ModuleRecord};
use oxc::transformer::{TransformOptions, Transformer};

use super::quirks;

/// What CommonJS has in scope and some ES modules use all the same.
const COMMONJS_NAMES: [(&str, &str); 5] = [
    ("__dirname", "import.meta.dirname"),
    ("__filename", "import.meta.filename"),
    ("require", "import.meta.module.require"),
    ("module", "import.meta.module"),
    ("exports", "import.meta.module.exports"),
];
const COMMONJS_HEAD: &str = "(function (exports, require, module, __filename, __dirname) { ";

/// A line and a column, both from 1.
pub type Position = (u32, u32);

/// A syntax error.
pub struct Problem {
    pub message: String,
    pub position: Position,
}

/// A file that is ready for Boa.
pub struct Compiled {
    /// An ES module, or a function expression that takes what CommonJS provides.
    pub code: String,
    pub is_module: bool,
    pub outline: Outline,
}

/// The facts about a file that are needed after Boa has compiled it.
#[derive(Default)]
pub struct Outline {
    pub imports: HashMap<String, Import>,
    /// Positions in the generated code and in the TypeScript that it came from, in order.
    mappings: Vec<(Position, Position)>,
    /// How much was put in front of the first line.
    head_columns: u32,
    /// Where each name that the file does not declare is used in the generated code.
    free_names: HashMap<String, Vec<u32>>,
    line_starts: Vec<u32>,
}

/// The names that a file takes from one module.
#[derive(Default)]
pub struct Import {
    pub position: Position,
    pub names: Vec<String>,
    /// More than `names` may be read, as through `import * as`.
    pub whole: bool,
}

impl Outline {
    pub fn original(&self, (line, column): Position) -> Position {
        let column = if line == 1 { column.saturating_sub(self.head_columns).max(1) } else { column };
        self.before_stripping((line, column))
    }

    /// Boa records positions only at calls and property reads, so an undefined name is looked for from there on.
    pub fn next_use(&self, name: &str, from: Position) -> Option<Position> {
        let start = self.line_starts.get((from.0 as usize).checked_sub(1)?)?;
        let uses = self.free_names.get(name)?;
        let offset = uses.iter().filter(|offset| *offset >= start).min().or(uses.last())?;
        let line = self.line_starts.partition_point(|start| start <= offset);
        Some(self.before_stripping((u32::try_from(line).ok()?, offset - self.line_starts.get(line - 1)? + 1)))
    }

    fn before_stripping(&self, position: Position) -> Position {
        let after = self.mappings.partition_point(|(generated, _)| *generated <= position);
        let on_line = |index: usize| self.mappings.get(index).filter(|(generated, _)| generated.0 == position.0);
        let before = after.saturating_sub(1);
        on_line(before).or(on_line(after)).or(self.mappings.get(before)).map_or(position, |(_, original)| *original)
    }
}

pub fn compile(path: &Path, text: &str) -> Result<Compiled, Problem> {
    let text = text.trim_start_matches('\u{feff}');
    let mut code = text.strip_prefix("#!").map_or_else(|| text.to_owned(), |rest| format!("//{rest}"));
    let extension = path.extension().and_then(|extension| extension.to_str()).unwrap_or_default();
    let mut outline = Outline::default();
    if matches!(extension, "ts" | "mts" | "cts") {
        (code, outline.mappings) = strip_types(path, &code)?;
    }

    let allocator = Allocator::default();
    let source_type = if matches!(extension, "mjs" | "mts") { SourceType::mjs() } else { SourceType::unambiguous() };
    let locate = |problem: Problem| Problem { position: outline.before_stripping(problem.position), ..problem };
    let parsed = parse(&allocator, &code, source_type).map_err(locate)?;
    let analysis = SemanticBuilder::new().with_build_nodes(true).with_check_syntax_error(true).build(&parsed.program);
    first_problem(&analysis.diagnostics, &code).map_err(locate)?;

    let free_names = free_names(&analysis.semantic);
    let is_module = parsed.program.source_type.is_module() || parsed.module_record.has_module_syntax;
    let (head, tail) = if is_module {
        // Boa wants a semicolon after a last `export { ... }`.
        let used = COMMONJS_NAMES.iter().filter(|(name, _)| free_names.contains_key(*name));
        (used.map(|(name, value)| format!("var {name} = {value}; ")).collect(), "\n;")
    } else {
        (COMMONJS_HEAD.to_owned(), "\n})")
    };
    outline.imports = imports(&parsed.module_record, |offset| outline.before_stripping(position_at(&code, offset)));
    outline.free_names = free_names;
    let breaks = code.match_indices('\n').filter_map(|(offset, _)| u32::try_from(offset + 1).ok());
    outline.line_starts = std::iter::once(0).chain(breaks).collect();
    outline.head_columns = u32::try_from(head.len()).unwrap_or_default();
    Ok(Compiled { code: format!("{head}{}{tail}", quirks::work_around(&parsed.program)), is_module, outline })
}

/// The function that runs one of the runtime's own modules, which need no checking.
pub fn compile_builtin(text: &str) -> Result<String, Problem> {
    let allocator = Allocator::default();
    let code = quirks::work_around(&parse(&allocator, text, SourceType::cjs())?.program);
    Ok(format!("(function (exports, require, module) {{ 'use strict'; {code}\n}})"))
}

fn strip_types(path: &Path, text: &str) -> Result<(String, Vec<(Position, Position)>), Problem> {
    let allocator = Allocator::default();
    let mut program = parse(&allocator, text, SourceType::ts().with_unambiguous(true))?.program;
    // Without evaluation, an enum member that names another gets a wrong reverse mapping.
    let scoping = SemanticBuilder::new().with_enum_eval(true).build(&program).semantic.into_scoping();
    let transformed =
        Transformer::new(&allocator, path, &TransformOptions::default()).build_with_scoping(scoping, &mut program);
    first_problem(&transformed.diagnostics, text)?;
    let options = CodegenOptions { source_map_path: Some(path.to_owned()), ..CodegenOptions::default() };
    let generated = Codegen::new().with_options(options).build(&program);
    let mappings = generated.map.iter().flat_map(|map| map.get_tokens()).map(|token| {
        ((token.get_dst_line() + 1, token.get_dst_col() + 1), (token.get_src_line() + 1, token.get_src_col() + 1))
    });
    let mappings = mappings.collect();
    Ok((generated.code, mappings))
}

fn parse<'a>(allocator: &'a Allocator, text: &'a str, source_type: SourceType) -> Result<ParserReturn<'a>, Problem> {
    let options = ParseOptions { allow_return_outside_function: true, ..ParseOptions::default() };
    let parsed = Parser::new(allocator, text, source_type).with_options(options).parse();
    first_problem(&parsed.diagnostics, text)?;
    Ok(parsed)
}

fn first_problem(diagnostics: &Diagnostics, text: &str) -> Result<(), Problem> {
    let Some(error) = diagnostics.errors().next() else { return Ok(()) };
    let offset = error.labels.iter().map(|label| label.offset()).max().unwrap_or_default();
    Err(Problem { message: error.message.to_string(), position: position_at(text, offset) })
}

fn position_at(text: &str, offset: u32) -> Position {
    let before = text.get(..offset as usize).unwrap_or(text);
    let line = before.split('\n').count();
    let column = before.rsplit('\n').next().unwrap_or_default().chars().count() + 1;
    (u32::try_from(line).unwrap_or(u32::MAX), u32::try_from(column).unwrap_or(u32::MAX))
}

fn free_names(semantic: &Semantic<'_>) -> HashMap<String, Vec<u32>> {
    let scoping = semantic.scoping();
    let names = scoping.root_unresolved_references().iter().map(|(name, references)| {
        let offsets = references.iter().map(|id| semantic.reference_span(scoping.get_reference(*id)).start);
        (name.as_str().to_owned(), offsets.collect())
    });
    names.collect()
}

fn imports(record: &ModuleRecord<'_>, locate: impl Fn(u32) -> Position) -> HashMap<String, Import> {
    let mut imports = HashMap::new();
    for (specifier, requests) in record.requested_modules.iter() {
        let position = locate(requests.first().map_or(0, |request| request.span.start));
        // Boa answers `import()` with the module that a static import of the same specifier got.
        let whole = !record.dynamic_imports.is_empty();
        imports.insert(specifier.to_string(), Import { position, names: Vec::new(), whole });
    }
    let imported = record.import_entries.iter().map(|entry| {
        let name = match &entry.import_name {
            ImportImportName::Name(name) => Some(name.name.as_str()),
            ImportImportName::Default(_) => Some("default"),
            ImportImportName::NamespaceObject => None,
        };
        (entry.module_request.name.as_str(), name)
    });
    let passed_on =
        record.indirect_export_entries.iter().chain(record.star_export_entries.iter()).filter_map(|entry| {
            let name = match &entry.import_name {
                ExportImportName::Name(name) => Some(name.name.as_str()),
                _ => None,
            };
            Some((entry.module_request.as_ref()?.name.as_str(), name))
        });
    for (specifier, name) in imported.chain(passed_on) {
        let import = imports.entry(specifier.to_owned()).or_default();
        import.whole |= name.is_none();
        import.names.extend(name.map(str::to_owned));
    }
    imports
}
