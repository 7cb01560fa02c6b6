//! One command, and how its arguments divide into flags and operands.

use std::fmt;
use std::sync::Arc;

/// A program with its arguments, after the shell has done its part.
#[derive(Debug, Clone, Default)]
pub struct Command {
    /// In lower case, without its folder. Empty for a redirection that stands alone.
    pub program: String,
    pub args: Vec<String>,
    /// Its standard input, if the line spells that out.
    pub input: Option<Arc<str>>,
    /// The programs whose output it gets, by a pipe or a substitution.
    pub from: Vec<String>,
    pub files: Files,
    /// Where `cd` has led. Empty is where the line starts.
    pub cwd: String,
}

/// The paths that a command touches.
#[derive(Debug, Clone, Default)]
pub struct Files {
    pub reads: Vec<String>,
    /// Replaced or deleted.
    pub writes: Vec<String>,
    /// Added to, or changed in place.
    pub edits: Vec<String>,
}

/// An argument that is no flag.
pub struct Operand<'a> {
    pub text: &'a str,
    /// It may be that flag's value.
    pub follows_flag: bool,
}

/// The programs whose flags start with a slash.
const SLASH_FLAG_PROGRAMS: [&str; 8] = ["rd", "rmdir", "del", "erase", "robocopy", "xcopy", "format", "findstr"];

/// Whether a list with spaces between its words has this one.
pub fn is_among(word: &str, list: &str) -> bool {
    list.split(' ').any(|known| known == word)
}

impl Command {
    fn is_flag(&self, arg: &str) -> bool {
        let is_switch =
            |name: &str| name.split(':').next().is_some_and(|name| name.chars().all(|it| it.is_ascii_alphabetic()));
        arg.len() > 1 && arg.starts_with('-')
            || SLASH_FLAG_PROGRAMS.contains(&&*self.program)
                && arg.strip_prefix('/').is_some_and(|name| name.split('/').all(is_switch))
    }

    /// For the flags whose value would pass for a path or a subcommand.
    fn takes_value(&self, flag: &str) -> bool {
        let known = match &*self.program {
            "git" => "-C -c -m -s -e -o --git-dir --work-tree --source --message",
            "grep" | "egrep" | "fgrep" | "rg" | "ag" => "-A -B -C -m -e -g -t --glob --include --exclude --exclude-dir",
            "sed" | "perl" => "-e --expression",
            "awk" | "gawk" => "-F -v",
            "tar" | "zip" | "rsync" => "--exclude --filter -e",
            "scp" => "-i -P -o -F -J",
            "install" => "-m -o -g",
            "truncate" => "-s --size",
            "head" | "tail" => "-n -c",
            _ => "",
        };
        is_among(flag, known)
            || self.program == "zip" && flag == "-x"
            || is_among(&flag.to_lowercase(), "-erroraction -ea -exclude -filter -include -value -encoding -itemtype")
    }

    pub fn operands(&self) -> Vec<Operand<'_>> {
        let (mut operands, mut follows_flag, mut args) = (Vec::new(), false, self.args.iter());
        while let Some(arg) = args.next() {
            if arg == "--" {
                operands.extend(args.by_ref().map(|text| Operand { text, follows_flag: false }));
            } else if !self.is_flag(arg) {
                operands.push(Operand { text: arg, follows_flag: std::mem::take(&mut follows_flag) });
            } else if self.takes_value(arg) {
                follows_flag = false;
                // In `git stash -s --hard`, say, the flag has another meaning.
                if args.as_slice().first().is_some_and(|next| !self.is_flag(next)) {
                    args.next();
                }
            } else {
                follows_flag = !arg.contains('=');
            }
        }
        operands
    }

    pub fn has_flag(&self, wanted: &str) -> bool {
        let end = self.args.iter().position(|arg| arg == "--").map_or(self.args.len(), |position| position + 1);
        match wanted.split_once('=') {
            Some((flag, value)) => self.values_of(flag).any(|given| given == value),
            None => self.args[..end].iter().any(|arg| self.is_flag(arg) && spells(arg, wanted)),
        }
    }

    /// The values of these flags, as `-f VALUE` or `--flag=VALUE`.
    pub fn values_of<'a>(&'a self, flags: &'a str) -> impl Iterator<Item = &'a str> {
        self.args.iter().enumerate().filter_map(move |(position, arg)| match arg.split_once('=') {
            Some((flag, value)) if is_among(flag, flags) => Some(value),
            _ => self
                .args
                .get(position + 1)
                .filter(|_| flags.split(' ').any(|flag| is_same_flag(arg, flag)))
                .map(String::as_str),
        })
    }

    /// From where the line starts, without `.` and `..` where they can be taken out.
    pub fn resolve(&self, path: &str) -> String {
        resolve(&self.cwd, path)
    }
}

/// PowerShell's long flags ignore case.
fn is_same_flag(arg: &str, flag: &str) -> bool {
    arg == flag || flag.len() > 2 && arg.eq_ignore_ascii_case(flag)
}

/// Whether an argument sets this flag: alone, in a bundle, abbreviated, or with a value that does not switch it off.
fn spells(arg: &str, wanted: &str) -> bool {
    let (name, value) = arg.split_once(['=', ':']).unwrap_or((arg, ""));
    if is_among(&value.to_lowercase(), "false $false none") {
        return false;
    }
    if let Some(switch) = wanted.strip_prefix('/') {
        return name.starts_with('/') && name.split('/').any(|given| given.eq_ignore_ascii_case(switch));
    }
    if let Some(letter) = wanted.strip_prefix('-').filter(|letter| letter.len() == 1 && *letter != "-") {
        let letters = name.strip_prefix('-').unwrap_or_default();
        // Such as PowerShell's `-Force`.
        let is_word = letters.len() > 4
            && letters.starts_with(char::is_uppercase)
            && !letters.chars().skip(1).any(char::is_uppercase);
        return letters.contains(letter) && letters.chars().all(char::is_alphanumeric) && !is_word;
    }
    let abbreviates = |(start, rest): (&str, &str)| start.eq_ignore_ascii_case(name) && !rest.starts_with('-');
    arg == wanted
        || is_same_flag(name, wanted)
        // Go's programs take one dash or two.
        || name.strip_prefix('-') == Some(wanted)
        || name.len() >= 4 && wanted.split_at_checked(name.len()).is_some_and(abbreviates)
}

pub fn resolve(cwd: &str, path: &str) -> String {
    let is_rooted = path.starts_with(['/', '~', '$']) || path.as_bytes().get(1) == Some(&b':');
    let whole = if is_rooted || cwd.is_empty() { path.to_owned() } else { format!("{cwd}/{path}") };
    let mut parts: Vec<&str> = Vec::new();
    for part in whole.split('/').filter(|part| !["", "."].contains(part)) {
        if part != ".." || parts.pop_if(|last| !last.starts_with(['$', '~']) && *last != "..").is_none() {
            parts.push(part);
        }
    }
    match (whole.starts_with('/'), parts.join("/")) {
        (true, rest) => format!("/{rest}"),
        (false, rest) if rest.is_empty() => ".".into(),
        (false, rest) => rest,
    }
}

impl fmt::Display for Command {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let quoted = |arg: &String| {
            if arg.is_empty() || arg.contains(char::is_whitespace) { format!("{arg:?}") } else { arg.clone() }
        };
        let words = [self.program.clone()].into_iter().chain(self.args.iter().map(quoted));
        f.write_str(&Vec::from_iter(words).join(" "))
    }
}
