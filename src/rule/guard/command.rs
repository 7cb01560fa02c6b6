use crate::event::action::Exec;
use crate::event::{Piece, Text};
use crate::pattern;

/// Programs that run the program named among their arguments.
pub(super) const LAUNCHERS: &[&str] = &[
    "env", "sudo", "doas", "nohup", "nice", "ionice", "time", "timeout", "xargs", "setsid", "stdbuf", "busybox", "npx",
    "uvx",
];
/// Programs that make a shell line of their arguments.
const SHELL_LINES: &[&str] = &[
    "ssh", "su", "runuser", "sg", "flock", "script", "watch", "eval", "parallel", "tmux", "screen", "at", "cmd",
    "cmd.exe",
];
/// Interpreters' options whose argument is the next word.
const TAKES_A_WORD: &[&str] = &["-o", "+o", "-O", "-F", "-W", "-X", "-I", "--require", "--import"];
const PASS_AS_DATA: &str = "pass it in `env` or as a further argument, and read it there as \"$NAME\" or \"$1\"";

pub fn check(exec: &Exec) -> Result<(), String> {
    let [program, arguments @ ..] = exec.command.as_slice() else { return Err("`command` is empty".into()) };
    if program.has_values() || program.is_blank() {
        return Err("a value cannot pick the program: write the first item of `command` out".into());
    }
    check_options(&exec.command)?;
    check_scripts(&exec.command, exec.stdin.as_ref().is_some_and(Text::has_values))?;
    for (name, value) in exec.env.iter().filter(|(_, value)| value.has_values()) {
        if pattern!(r"^(PATH|ENV|IFS|BASH_ENV|SHELLOPTS|PS4|LD_\w+|DYLD_\w+|NODE_OPTIONS|PYTHON\w+|PERL5\w+|RUBYOPT|GIT_SSH\w*)$").is_match(name) {
            return Err(format!("a value cannot set `{name}`, which decides what code runs"));
        }
        check_no_nul(value)?;
    }
    arguments.iter().try_for_each(check_no_nul)?;
    super::arguments::check(exec)?;
    exec.cwd.iter().try_for_each(super::file::check_folder)
}

fn check_no_nul(text: &Text) -> Result<(), String> {
    if text.values().any(|value| value.contains('\0')) {
        Err("a value for a program cannot hold a NUL".into())
    } else {
        Ok(())
    }
}

fn check_options(command: &[Text]) -> Result<(), String> {
    let taken = super::arguments::option_values(command);
    let free = command.iter().enumerate().filter(|(at, _)| !taken.contains(at)).map(|(_, argument)| argument);
    let is_end_of_options = |argument: &&Text| matches!(argument.pieces(), [Piece::Own(own)] if own == "--");
    let mut before_end = free.take_while(|argument| !is_end_of_options(argument));
    let is_option = |argument: &Text| {
        let (fixed, whole) = (argument.fixed_start().to_string(), argument.to_string());
        let is_number = pattern!(r"^-[0-9]+(\.[0-9]+)?(e[-+]?[0-9]+)?$").is_match(&whole);
        argument.has_values() && whole.starts_with('-') && !fixed.contains(['=', ' ']) && !is_number
    };
    if before_end.any(is_option) {
        return Err(
            "a value cannot become an option: write `--name={{value}}`, put `--` before it, or pass it in `stdin`"
                .into(),
        );
    }
    Ok(())
}

fn check_scripts(command: &[Text], stdin_has_values: bool) -> Result<(), String> {
    let [program, arguments @ ..] = command else { return Ok(()) };
    let name = base_name(program);
    let operand = first_operand(arguments);
    if SHELL_LINES.contains(&name.as_str()) && arguments.iter().any(Text::has_values) {
        return Err(format!(
            "`{name}` hands its arguments to a shell, so they cannot hold a value: pass it in `stdin`"
        ));
    }
    if LAUNCHERS.contains(&name.as_str()) {
        return check_launcher(&name, arguments, stdin_has_values);
    }
    if is_interpreter(&name) {
        let is_code_flag = |argument: &Text| {
            pattern!(r"^(-\w*[ceE]|-r|--eval|--print|--command)(=|$)").is_match(&argument.to_string())
        };
        let leading = &arguments[..operand.map_or(arguments.len(), |at| at + 1)];
        let more_code = arguments.windows(2).any(|pair| is_code_flag(&pair[0]) && pair[1].has_values());
        let is_inline = leading.iter().any(is_code_flag);
        if leading.iter().any(Text::has_values) || is_inline && more_code {
            return Err(format!("a value cannot be part of the script that `{name}` runs: {PASS_AS_DATA}"));
        }
        let reads_script_from_stdin =
            operand.is_none() || leading.iter().any(|flag| matches!(flag.to_string().as_str(), "-" | "-s"));
        if stdin_has_values && reads_script_from_stdin {
            return Err(format!("`{name}` would run `stdin` as its script: {PASS_AS_DATA}"));
        }
        return Ok(());
    }
    // As in `docker exec app sh -c ...` or `find . -exec sh -c ...`.
    let starts_script = |pair: &[Text]| {
        is_interpreter(&base_name(&pair[0])) && !pair[1].has_values() && pair[1].to_string().starts_with('-')
    };
    arguments.windows(2).position(starts_script).map_or(Ok(()), |at| check_scripts(&arguments[at..], stdin_has_values))
}

pub(super) fn base_name(program: &Text) -> String {
    super::with_plain_values(program).to_string().rsplit('/').next().unwrap_or_default().to_lowercase()
}

fn is_interpreter(name: &str) -> bool {
    pattern!(r"^((ba|da|z|k|a|c|tc|fi|mk)?sh|python[\d.]*|node(js)?|bun|perl|ruby|php|lua|[gm]?awk|pwsh|powershell|osascript|rscript|julia|tclsh|expect|\$\{shell\})$")
        .is_match(name)
}

/// Whether the word is an option, an assignment or a duration.
fn is_option_or_setting(word: &str) -> bool {
    pattern!(r"^([-+]|\w+=|[\d.]+[smhd]?$)").is_match(word)
}

/// The first argument that is not an option, an option's word, an assignment or a duration.
fn first_operand(arguments: &[Text]) -> Option<usize> {
    let plain: Vec<String> = arguments.iter().map(|argument| super::with_plain_values(argument).to_string()).collect();
    (0..plain.len()).find(|&at| {
        let follows = |flags: &[&str]| at > 0 && flags.contains(&plain[at - 1].as_str());
        let follows_cluster = at > 0 && pattern!(r"^-[a-z]+o$").is_match(&plain[at - 1]);
        follows(&["-c", "-e"]) && !plain[at].starts_with('-')
            || !follows(TAKES_A_WORD) && !follows_cluster && !is_option_or_setting(&plain[at])
    })
}

/// Each launcher has its own options, so only a word that follows none is surely the program.
fn check_launcher(name: &str, arguments: &[Text], stdin_has_values: bool) -> Result<(), String> {
    let fixed: Vec<String> =
        arguments.iter().take_while(|argument| !argument.has_values()).map(Text::to_string).collect();
    let is_program = |at: usize| {
        let follows_option = at > 0 && fixed[at - 1].starts_with('-') && fixed[at - 1] != "--";
        !follows_option && !is_option_or_setting(&fixed[at])
    };
    if fixed.len() < arguments.len() && !(0..fixed.len()).any(is_program) {
        return Err(format!(
            "a value cannot pick the program that `{name}` runs: write it out, after `--` if options stand before it"
        ));
    }
    let is_known = |at: &usize| {
        let name = base_name(&arguments[*at]);
        is_interpreter(&name) || LAUNCHERS.iter().chain(SHELL_LINES).any(|known| *known == name)
    };
    let first = (0..fixed.len()).find(|at| is_known(at) || is_program(*at));
    first.map_or(Ok(()), |at| check_scripts(&arguments[at..], stdin_has_values))
}
