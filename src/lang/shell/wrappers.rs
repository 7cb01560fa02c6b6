//! Programs that run another command.

use super::command::{Command, is_among};

/// What a wrapper runs.
pub enum Wrapped {
    Words(Vec<String>),
    /// It hands this to a shell.
    Line(String),
}

/// How a wrapper's own arguments end.
enum Shape {
    /// The flags that take a value, and how many operands are its own.
    Words(&'static str, usize),
    /// The same, but what follows is joined into a line.
    Line(&'static str, usize),
    /// One operand is its own, and every flag but these takes a value.
    Container(&'static str),
    AfterDashes,
    /// These flags give a line.
    Flag(&'static str),
}

const CONTAINER_SWITCHES: &str = "--rm --detach --interactive --tty --no-TTY --privileged --init --no-deps --read-only \
    --service-ports --build --quiet --remove-orphans --use-aliases --publish-all";

/// Each with its programs, and the subcommands that it needs, if any.
const WRAPPERS: &[(&str, &str, Shape)] = &[
    ("sudo doas run0 pkexec", "", Shape::Words("-u -g -h -p -C -D -R -T -U --user --group --chdir", 0)),
    ("env", "", Shape::Flag("-S --split-string")),
    ("env", "", Shape::Words("-u -C --unset --chdir", 0)),
    (
        "nohup setsid builtin command busybox caffeinate unbuffer noglob coproc chronic cross-env",
        "",
        Shape::Words("", 0),
    ),
    ("time exec nice ionice stdbuf", "", Shape::Words("-a -c -e -f -i -n -o", 0)),
    ("strace ltrace nsenter unshare systemd-run xvfb-run wsl sshpass", "", Shape::Words("-d -e -o -p -s -t -u", 0)),
    ("flock su runuser script", "", Shape::Flag("-c --command")),
    (
        "timeout gtimeout flock chroot taskset chrt gosu su-exec",
        "",
        Shape::Words("-s -k -w -E --signal --kill-after", 1),
    ),
    ("watch", "", Shape::Line("-n --interval", 0)),
    ("ssh", "", Shape::Line("-b -c -D -e -E -F -i -I -J -l -L -m -o -O -p -Q -R -S -w -W", 1)),
    ("npx bunx pnpx uvx", "", Shape::Words("-p --package --from --with", 0)),
    ("npm pnpm yarn bun bundle", "exec dlx x", Shape::Words("", 0)),
    ("pnpm yarn", "", Shape::Words("-C -F --filter --dir --cwd", 0)),
    (
        "uv poetry pipenv pdm hatch conda mamba pixi pipx heroku railway",
        "run",
        Shape::Words("-n -p -a --with --name --app", 0),
    ),
    ("docker podman nerdctl docker-compose podman-compose", "exec run", Shape::Container(CONTAINER_SWITCHES)),
    ("kubectl oc lxc incus multipass aws-vault doppler op mise infisical", "exec run debug", Shape::AfterDashes),
    ("dotenv runuser vagrant", "", Shape::AfterDashes),
    ("direnv", "exec", Shape::Words("", 1)),
    ("git", "foreach", Shape::Line("", 0)),
    ("git", "rebase", Shape::Flag("-x --exec")),
    ("gcloud fly flyctl vagrant", "ssh", Shape::Flag("--command -C -c")),
    ("nix-shell", "", Shape::Flag("--run --command")),
    ("ansible", "", Shape::Flag("-a --args")),
];

/// Whether what it runs starts in another folder.
pub fn is_remote(program: &str) -> bool {
    is_among(
        program,
        "ssh docker podman nerdctl docker-compose kubectl oc lxc incus gcloud fly flyctl vagrant ansible chroot su wsl",
    )
}

pub fn wrapped(command: &Command) -> Option<Wrapped> {
    let program = command.program.as_str();
    if program == "command" && command.args.first().is_some_and(|flag| is_among(flag, "-v -V")) {
        return None;
    }
    let mut own = WRAPPERS.iter().filter(|(programs, ..)| is_among(program, programs));
    let wrapped = own.find_map(|(_, subcommands, shape)| {
        let start = match *subcommands {
            "" => 0,
            _ => command.args.iter().position(|arg| is_among(arg, subcommands))? + 1,
        };
        let args = &command.args[start..];
        Some(match shape {
            Shape::Words(valued, own) => Wrapped::Words(after_own(args, |flag| is_among(flag, valued), *own).to_vec()),
            Shape::Line(valued, own) => Wrapped::Line(after_own(args, |flag| is_among(flag, valued), *own).join(" ")),
            Shape::Container(switches) => {
                let is_switch =
                    |flag: &str| is_among(flag, switches) || flag[1..].chars().all(|letter| "ditTPq".contains(letter));
                let takes_value =
                    |flag: &str| !is_switch(flag) && !flag.contains('=') && (flag.len() == 2 || flag.starts_with("--"));
                let entry = command.values_of("--entrypoint").map(str::to_owned);
                Wrapped::Words(entry.chain(after_own(args, takes_value, 1).iter().cloned()).collect())
            }
            Shape::AfterDashes => Wrapped::Words(args[args.iter().position(|arg| arg == "--")? + 1..].to_vec()),
            // Past the operands, such a flag is the wrapped command's own.
            Shape::Flag(_) if program == "env" && !args.first()?.starts_with('-') => return None,
            Shape::Flag(_) if program == "flock" && after_own(args, |_| false, 1).len() != 1 => return None,
            Shape::Flag(flags) => Wrapped::Line(command.values_of(flags).next()?.to_owned()),
        })
    })?;
    match &wrapped {
        // A package manager's own `rm` takes out a package.
        Wrapped::Words(words)
            if is_among(program, "pnpm yarn")
                && command.args.iter().all(|arg| arg != "exec")
                && is_among(words.first()?, "rm unlink install") =>
        {
            None
        }
        _ => Some(wrapped),
    }
}

/// Past its flags, its own operands and any `NAME=VALUE`.
pub fn after_own(mut args: &[String], takes_value: impl Fn(&str) -> bool, mut own: usize) -> &[String] {
    while let [arg, rest @ ..] = args {
        let is_assignment =
            arg.split_once('=').is_some_and(|(name, _)| name.chars().all(|it| it.is_alphanumeric() || it == '_'));
        args = if arg.starts_with('-') {
            // In a bundle such as `-Eu`, the last letter takes the value.
            let last = arg
                .chars()
                .last()
                .filter(|_| arg.len() == 3 && !arg.starts_with("--"))
                .map(|letter| format!("-{letter}"));
            let has_value = arg != "--"
                && (takes_value(arg)
                    || !takes_value(arg.get(..2).unwrap_or(arg)) && last.is_some_and(|last| takes_value(&last)));
            rest.get(usize::from(has_value)..).unwrap_or_default()
        } else if is_assignment {
            rest
        } else if own > 0 {
            own -= 1;
            rest
        } else {
            break;
        };
    }
    args
}
