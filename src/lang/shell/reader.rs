//! Follows commands into those that they run, and keeps what the shell would know on the way.

use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;

use super::command::{Command, Files, is_among, resolve};
use super::wrappers::{self, Wrapped};
use super::{Line, files, find, inline, windows};
use crate::lang::value::truncate;

const MAX_DEPTH: usize = 64;
/// In bytes that are parsed or copied. A node or a command counts as [`STEP`].
const MAX_WORK: usize = 8 << 20;
pub const STEP: usize = 32;
const MAX_VARIABLES: usize = 256;
const MAX_SOURCES: usize = 16;
/// Stands for what a command prints.
pub const OUTPUT: &str = "$OUTPUT";
const SHELLS: &str = "sh bash zsh dash ksh ash mksh fish csh tcsh";
/// What they print for `eval` only sets up the shell.
const ENVIRONMENT_TOOLS: &str =
    "ssh-agent pyenv rbenv nodenv conda mamba micromamba direnv brew fnm mise opam minikube";

/// What flows down a pipe.
#[derive(Clone, Default)]
pub struct Stream {
    /// If it is known.
    pub text: Option<Arc<str>>,
    /// The programs that it has come through.
    pub from: Vec<String>,
}

/// What a shell knows. A subshell gets a copy.
#[derive(Clone, Default)]
pub struct Shell {
    pub variables: Rc<HashMap<String, Rc<str>>>,
    pub cwd: String,
    /// What is being read may not run.
    pub is_conditional: bool,
}

/// One line being read.
#[derive(Default)]
pub struct Reader {
    pub found: Line,
    pub shell: Shell,
    /// The files that the line writes with a known text, in case it runs one.
    written: HashMap<String, Arc<str>>,
    /// The programs in the arguments of the command that is being put together.
    pub substituted: Vec<String>,
    /// The redirections of that command.
    pub redirected: Files,
    depth: usize,
    work: usize,
}

impl Reader {
    pub fn unclear(&mut self, why: impl Into<String>) {
        self.found.unclear.get_or_insert_with(|| why.into());
    }

    /// Whether there is room for so much more work.
    pub fn spend(&mut self, work: usize) -> bool {
        self.work = self.work.saturating_add(work);
        if self.work > MAX_WORK {
            self.unclear("it is too long");
        }
        self.work <= MAX_WORK
    }

    /// One level further in, unless that is too much.
    pub fn nested<T: Default>(&mut self, read: impl FnOnce(&mut Self) -> T) -> T {
        if self.depth >= MAX_DEPTH {
            self.unclear("it is nested too deeply");
        } else if self.spend(STEP) {
            self.depth += 1;
            let result = read(self);
            self.depth -= 1;
            return result;
        }
        T::default()
    }

    pub fn in_subshell<T>(&mut self, read: impl FnOnce(&mut Self) -> T) -> T {
        let outer = self.shell.clone();
        let result = read(self);
        self.shell = outer;
        result
    }

    /// `None` is a value that cannot be known. So is one that may or may not have changed.
    pub fn assign(&mut self, name: &str, value: Option<String>) {
        let variables = Rc::make_mut(&mut self.shell.variables);
        let is_in_doubt =
            self.shell.is_conditional && variables.get(name).is_some_and(|old| Some(&**old) != value.as_deref());
        let value = value.filter(|_| !is_in_doubt).unwrap_or_else(|| OUTPUT.into());
        if variables.len() < MAX_VARIABLES || variables.contains_key(name) {
            variables.insert(name.to_owned(), value.into());
        }
    }

    /// A line for a shell that is not named, which may be PowerShell or cmd.
    pub fn line(&mut self, text: &str, input: &Stream) -> Stream {
        let (start, was_unclear, shell) = (self.found.commands.len(), self.found.unclear.clone(), self.shell.clone());
        let (output, is_bash) = self.bash(text, input);
        let is_windows = if is_bash {
            self.found.commands[start..].iter().any(windows::is_native)
        } else {
            windows::resembles(text)
        };
        if is_windows && self.spend(text.len()) {
            // What bash would run stays, so that a cmdlet cannot hide it.
            let of_bash = self.found.commands.split_off(start);
            self.found.commands.extend(of_bash.into_iter().filter(|command| !windows::is_native(command) && is_bash));
            (self.found.unclear, self.shell) = (was_unclear, shell);
            if let Some(hidden) = self.found.commands[start..].iter().find(|it| windows::is_only_bashs(it)) {
                self.unclear(format!("its program `{}` is computed", hidden.program));
            }
            self.windows(text);
        }
        output
    }

    /// A line for a new shell, which has none of this one's variables.
    fn child_line(&mut self, text: &str, arguments: &[String], input: &Stream) -> Stream {
        self.in_subshell(|reader| {
            reader.shell.variables = Rc::default();
            reader.shell.is_conditional = false;
            for (position, argument) in arguments.iter().enumerate() {
                reader.assign(&position.to_string(), Some(argument.clone()));
            }
            if let [_, rest @ ..] = arguments {
                reader.assign("@", Some(rest.join(" ")));
            }
            reader.line(text, input)
        })
    }

    /// A program with its arguments, and with what [`Self::substituted`] and [`Self::redirected`] hold.
    pub fn run(&mut self, words: Vec<String>, input: &Stream) -> Stream {
        let (substituted, redirected) = (std::mem::take(&mut self.substituted), std::mem::take(&mut self.redirected));
        let size = words.iter().map(|word| word.len() + STEP).sum::<usize>() + self.shell.cwd.len() * (words.len() + 1);
        if !self.spend(size + 8 * STEP + input.text.as_ref().map_or(0, |text| text.len())) {
            return Stream::default();
        }
        let mut words = words.into_iter();
        let path = words.next().unwrap_or_default();
        let name = path.rsplit('/').next().unwrap_or_default().to_lowercase();
        if name.contains(['$', '*', '?']) || name.contains('[') && name.len() > 2 {
            self.unclear(format!("its program `{}` is computed", truncate(&path, 60)));
        }
        let program = truncate(
            [".exe", ".cmd", ".bat"].iter().find_map(|ending| name.strip_suffix(ending)).unwrap_or(&name),
            100,
        )
        .into_owned();
        let mut from = Vec::from_iter(input.from.iter().cloned().chain(substituted));
        from.sort();
        from.dedup();
        from.truncate(MAX_SOURCES);
        let (cwd, text) = (self.shell.cwd.clone(), input.text.clone());
        let mut command = Command { program, args: words.collect(), input: text, from, files: Files::default(), cwd };
        let own = files::of(&command);
        let calls = if inline::is_interpreter(&command.program) { inline::calls(&command) } else { Default::default() };
        let resolved =
            |lists: &[&Vec<String>]| lists.iter().copied().flatten().map(|path| command.resolve(path)).collect();
        command.files = Files {
            reads: resolved(&[&own.reads, &redirected.reads, &calls.opened]),
            writes: resolved(&[&own.writes, &redirected.writes]),
            edits: resolved(&[&own.edits, &redirected.edits]),
        };
        self.found.commands.push(command.clone());
        let inner = self.nested(|reader| {
            for line in &calls.lines {
                reader.child_line(line, &[], &Stream::default());
            }
            for words in calls.commands {
                reader.run(words, &Stream::default());
            }
            reader.follow(&command, &path)
        });
        let text = inner.text.or_else(|| printed(&command));
        if let Some((text, path)) = text.as_ref().zip(command.files.writes.last()) {
            self.written.insert(path.clone(), text.clone());
        }
        Stream { text, from: inner.from.into_iter().chain(command.from).chain([command.program]).collect() }
    }

    /// Reads what the command runs, and notes what it does to the shell.
    fn follow(&mut self, command: &Command, path: &str) -> Stream {
        let Command { program, args, .. } = command;
        let input = &Stream { text: command.input.clone(), from: command.from.clone() };
        let first = || command.operands().first().map(|operand| operand.text.to_owned());
        match program.as_str() {
            "cd" | "pushd" | "set-location" | "push-location" | "chdir" => {
                self.shell.cwd = resolve(
                    &self.shell.cwd,
                    &first().map_or("~".into(), |to| if to == "-" { "$OLDPWD".into() } else { to }),
                )
            }
            "popd" | "pop-location" => self.shell.cwd = "$OLDPWD".into(),
            "read" | "mapfile" | "readarray" => {
                let one_line = command.input.as_deref().map(str::trim).filter(|text| !text.contains('\n'));
                for name in command.operands() {
                    self.assign(name.text, one_line.map(str::to_owned));
                }
            }
            "eval"
                if args == &[OUTPUT]
                    && command.from.iter().all(|tool| is_among(tool, ENVIRONMENT_TOOLS))
                    && !command.from.is_empty() => {}
            "eval" => return self.line(&args.join(" "), input),
            "trap" if args.len() > 1 => {
                drop(self.in_subshell(|reader| reader.line(&first().unwrap_or_default(), &Stream::default())))
            }
            "source" | "." => return self.script(command, first().as_deref(), &[]),
            "xargs" | "parallel" => return self.xargs(command),
            "find" => {
                let paths = find::paths(command).unwrap_or_default();
                find::actions(command).iter().for_each(|action| self.for_each(action, "{}", &paths));
            }
            "fd" | "fdfind" => {
                let action = args.split(|arg| is_among(arg, "-x -X --exec --exec-batch")).nth(1);
                action.iter().for_each(|action| self.for_each(action, "{}", &["./**/*".into()]));
            }
            "pwsh" | "powershell" | "cmd" | "invoke-expression" | "iex" => {
                self.in_subshell(|reader| reader.windows_shell(command))
            }
            _ if is_among(program, SHELLS) => return self.new_shell(command, input),
            _ if inline::is_interpreter(program) && args.first().is_some_and(|flag| flag == "-m") => {
                return self.run(args[1..].to_vec(), input);
            }
            _ if let Some(text) = self.written.get(&command.resolve(path)).filter(|_| path.contains('/')) => {
                // Only here does `#!` choose the interpreter. To a shell that is given the file, it is a comment.
                let first = text.lines().next().unwrap_or_default();
                if !first.starts_with("#!") || first.contains("sh") {
                    return self.script(command, Some(path), args);
                }
            }
            _ => {
                let Some(wrapped) = wrappers::wrapped(command) else { return Stream::default() };
                return self.in_subshell(|reader| {
                    if wrappers::is_remote(program) {
                        reader.shell.cwd.clear();
                    }
                    match wrapped {
                        Wrapped::Line(line) if line.is_empty() && program == "ssh" => reader.script(command, None, &[]),
                        Wrapped::Line(line) => reader.child_line(&line, &[], input),
                        Wrapped::Words(words) if words.is_empty() && is_among(program, "sudo doas") => {
                            reader.script(command, None, &[])
                        }
                        Wrapped::Words(words) if words.is_empty() => Stream::default(),
                        Wrapped::Words(words) => reader.run(words, input),
                    }
                });
            }
        }
        Stream::default()
    }

    fn new_shell(&mut self, command: &Command, input: &Stream) -> Stream {
        let takes_value =
            |flag: &str| is_among(flag, "-o -O --rcfile --init-file") || !flag.starts_with("--") && flag.ends_with('o');
        let (mut own, mut rest) = (Vec::new(), command.args.as_slice());
        while let [flag, after @ ..] = rest
            && flag.starts_with(['-', '+'])
        {
            own.push(flag);
            rest = after.get(usize::from(takes_value(flag))..).unwrap_or_default();
        }
        let last = |letter| own.iter().rfind(|flag| !flag.starts_with("--") && flag.contains(letter));
        let has = |letter| last(letter).is_some();
        match rest {
            _ if last('n').is_some_and(|flag| flag.starts_with('-')) => Stream::default(),
            [line, arguments @ ..] if has('c') => self.child_line(line, arguments, input),
            [file, ..] if !has('s') => self.script(command, Some(file), rest),
            _ => self.script(command, None, &[]),
        }
    }

    /// A file of commands, or standard input. A file that is on the disk already is not read.
    fn script(&mut self, command: &Command, file: Option<&str>, arguments: &[String]) -> Stream {
        let file = file.filter(|file| !is_among(file, "- /dev/stdin"));
        let text = file.map_or(command.input.clone(), |file| self.written.get(&command.resolve(file)).cloned());
        match text {
            Some(text) => return self.child_line(&text, arguments, &Stream::default()),
            None if file.is_none_or(|file| file == OUTPUT) && !command.from.is_empty() => {
                self.unclear(format!("`{}` runs what `{}` prints", command.program, command.from.join("`, `")))
            }
            None => {}
        }
        Stream::default()
    }

    fn xargs(&mut self, command: &Command) -> Stream {
        let takes_value =
            |flag: &str| is_among(flag, "-I -J -n -P -d -L -s -E -a -j --max-args --max-procs --delimiter");
        let words = wrappers::after_own(&command.args, takes_value, 0);
        let own = &command.args[..command.args.len() - words.len()];
        let mark =
            own.iter().enumerate().find_map(|(at, flag)| match flag.strip_prefix("-I").or(flag.strip_prefix("-J"))? {
                "" => own.get(at + 1).map(String::as_str),
                attached => Some(attached),
            });
        let mut parts = words.split(|word| word == ":::");
        let (action, mut items) = (parts.next().unwrap_or_default(), parts.flatten().cloned().collect::<Vec<_>>());
        if items.is_empty() {
            items = command.input.as_deref().unwrap_or(OUTPUT).split_whitespace().map(str::to_owned).collect();
        }
        match action {
            [] => {}
            [line] if command.program == "parallel" => {
                self.for_each(&["sh".into(), "-c".into(), format!("{line} {{}}")], "{}", &items)
            }
            _ => self.for_each(action, mark.unwrap_or("{}"), &items),
        }
        Stream::default()
    }

    /// Runs the words with each item in place of the mark. Without a mark, with all of them at the end.
    fn for_each(&mut self, words: &[String], mark: &str, items: &[String]) {
        let marks = words.iter().map(|word| word.matches(mark).count()).sum::<usize>();
        if marks == 0 {
            self.in_subshell(|reader| reader.run([words, items].concat(), &Stream::default()));
            return;
        }
        for item in items {
            if self.spend(marks * item.len() + words.len()) {
                let filled = words.iter().map(|word| word.replace(mark, item)).collect();
                self.in_subshell(|reader| reader.run(filled, &Stream::default()));
            }
        }
    }
}

/// What a command prints, where that follows from the line.
fn printed(command: &Command) -> Option<Arc<str>> {
    let operands = || Vec::from_iter(command.operands().iter().map(|operand| operand.text));
    let text = match command.program.as_str() {
        "echo" | "write-output" => {
            let words = command.args.iter().skip_while(|arg| is_among(arg, "-n -e -E -ne -en"));
            Vec::from_iter(words.map(String::as_str)).join(" ").replace("\\n", "\n")
        }
        "printf" => {
            let (format, values) = command.args.split_first()?;
            let mut values = values.iter();
            let filled = crate::pattern!("%[sbdq]")
                .replace_all(format, |_: &regex::Captures| values.next().cloned().unwrap_or_default());
            Vec::from_iter([filled.replace("\\n", "\n")].into_iter().chain(values.cloned())).join("\n")
        }
        "cat" | "sort" | "uniq" | "head" | "tail" if operands().is_empty() => return command.input.clone(),
        "grep" if operands().len() == 1 && !command.has_flag("-o") => return command.input.clone(),
        "tee" | "where-object" => return command.input.clone(),
        "mktemp" if operands().is_empty() || command.has_flag("-t") => "/tmp/tmp.XXXXXX".into(),
        "mktemp" if !command.has_flag("-p") => operands().join("/"),
        "which" | "command" => (*operands().first()?).to_owned(),
        "pwd" => resolve(&command.cwd, "."),
        _ => find::paths(command)?.join("\n"),
    };
    Some(text.into())
}
