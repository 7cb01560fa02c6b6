//! The files that common programs read and write.

use super::command::{Command, Files, is_among};

const READERS: &str = "cat tac bat nl less more head tail cut sort uniq diff cmp strings xxd od hexdump base64 base32 \
    rev paste column tar zip 7z gzip get-content gc";
/// Their first operand is a pattern or a program, unless a flag gives that.
const SEARCHERS: &str = "grep egrep fgrep rg ag sed awk gawk jq yq findstr";
const COPIERS: &str = "cp scp rsync install ln copy-item copy";
const MOVERS: &str = "mv move-item move rename-item";
const WRITERS: &str =
    "rm unlink shred truncate tee sponge remove-item ri del erase rd set-content out-file clear-content";

/// Beside those of its redirections.
pub fn of(command: &Command) -> Files {
    let program = command.program.as_str();
    let operands = || Vec::from_iter(command.operands().iter().map(|operand| operand.text.to_owned()));
    let values = |flags| Vec::from_iter(command.values_of(flags).map(str::to_owned));
    let searched = || {
        operands().split_off(usize::from(command.values_of("-e --expression").next().is_none()).min(operands().len()))
    };
    let mut files = Files::default();
    match program {
        "sed" | "yq"
            if command.has_flag("-i")
                || command.has_flag("--in-place")
                || command.args.iter().any(|arg| arg.starts_with("-i.")) =>
        {
            files.edits = searched()
        }
        "perl" if command.has_flag("-i") => files.edits = operands(),
        "tee" if command.has_flag("-a") || command.has_flag("--append") => files.edits = operands(),
        "add-content" => files.edits = operands(),
        "select-string" | "sls" => files.reads = values("-Path -LiteralPath"),
        "dd" => (files.reads, files.writes) = (values("if"), values("of")),
        "curl" | "wget" => {
            let uploads = command
                .args
                .iter()
                .filter_map(|arg| arg.strip_prefix('@').or(arg.split_once("=@").map(|(_, path)| path)));
            files.reads = uploads.map(str::to_owned).chain(values("-T --upload-file --post-file")).collect();
            files.writes = values(if program == "curl" { "-o --output" } else { "-O --output-document" });
        }
        _ if is_among(program, READERS) => files.reads = operands(),
        _ if is_among(program, SEARCHERS) => {
            let globs = values("-g --glob --include").into_iter().filter(|glob| !glob.starts_with('!'));
            files.reads = searched().into_iter().chain(globs).collect();
        }
        _ if is_among(program, WRITERS) => files.writes = operands(),
        _ if is_among(program, COPIERS) || is_among(program, MOVERS) => {
            files.reads = operands();
            files.writes.extend(files.reads.pop());
            if is_among(program, MOVERS) {
                files.writes.extend(files.reads.clone());
            }
        }
        _ => {}
    }
    files
}
