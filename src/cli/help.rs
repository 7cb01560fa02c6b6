//! Keeps a group's flags off the help pages of the commands on which they have no effect.

use clap::Command;

/// A group, a flag's id, and the commands of that group that use it.
const USES: [(&str, &str, &str); 9] = [
    ("gateway", "port", "run"),
    ("gateway", "never_lead", "run"),
    ("gateway", "verbose", "run"),
    ("gateway", "paths", "run"),
    ("hooks", "eligible", "list"),
    ("hooks", "verbose", "list"),
    ("hooks", "json", "list info check test"),
    ("hooks", "agent", "list info check enable disable test"),
    ("rules", "paths", "test check audit backtest list"),
];

/// They are still taken, so that a script that gives one keeps working.
pub fn hide_unused_flags(program: Command) -> Command {
    USES.into_iter().fold(program, |program, (group, id, users)| {
        program.mut_subcommand(group, |group| {
            let flag = group.get_arguments().find(|flag| flag.get_id() == id).cloned();
            group.mut_subcommands(|command| {
                let is_user = users.split(' ').any(|user| user == command.get_name());
                let has_own = command.get_arguments().any(|own| own.get_id() == id);
                command.args(flag.clone().filter(|_| !is_user && !has_own).map(|flag| flag.hide(true)))
            })
        })
    })
}
