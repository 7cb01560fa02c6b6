//! What well-known programs make of an argument: a path, a file to read, a query or a script.

use super::command::{LAUNCHERS, base_name};
use super::content::Format;
use super::{path, with_plain_values};
use crate::event::action::Exec;
use crate::event::{Piece, Text};
use crate::lang::value::is_line_break;
use crate::pattern;

/// Programs that may run another somewhere else.
const CONTAINER_TOOLS: &[&str] = &["docker", "podman", "nerdctl", "docker-compose", "kubectl", "lxc", "incus"];
/// Programs whose operands are files.
const FILE_TOOLS: &[&str] = &[
    "rm", "rmdir", "unlink", "shred", "mv", "cp", "ln", "install", "mkdir", "touch", "truncate", "chmod", "chown",
    "chgrp", "cat", "head", "tail", "tee", "ls", "du", "tar", "zip", "unzip", "gzip", "gunzip", "rsync", "scp",
    "rclone",
];
/// Programs that take statements, as arguments or on their input.
const QUERY_TOOLS: &[&str] = &[
    "sqlite3",
    "sqlite",
    "duckdb",
    "psql",
    "mysql",
    "mariadb",
    "sqlcmd",
    "sqlplus",
    "usql",
    "cqlsh",
    "mongo",
    "mongosh",
    "clickhouse",
    "clickhouse-client",
    "influx",
    "bc",
    "dc",
    "ed",
    "ex",
    "gnuplot",
];
/// Programs whose first operand is a script.
const FILTERS: &[&str] = &["sed", "gsed", "jq", "gojq", "yq"];
/// Programs that read the file after an `@`.
const FILE_READERS: &[&str] = &[
    "http",
    "https",
    "xh",
    "xhs",
    "az",
    "grpcurl",
    "ansible",
    "ansible-playbook",
    "java",
    "javac",
    "gcc",
    "cc",
    "clang",
];
/// Those that have a check of their own.
const OTHERS: &[&str] = &["curl", "wget", "gh", "glab", "aws", "git", "deno", "redis-cli", "valkey-cli"];

/// Programs that take a mail's headers on their input. Those of `mail`'s kind do so with `-t`.
const MAILERS: &[&str] = &["sendmail", "msmtp", "ssmtp", "exim", "exim4", "mail", "mailx", "s-nail", "curl"];
/// Programs of which [`words_taken`] knows some options.
const WITH_KNOWN_OPTIONS: &[&str] =
    &["jq", "gojq", "mosquitto_pub", "git", "curl", "gh", "glab", "grep", "rg", "mail", "mailx"];

/// An argument that holds a value.
struct Argument<'a> {
    /// Among the program's arguments.
    position: usize,
    /// The option that it belongs to, in front of it or joined to it; else empty.
    option: String,
    /// Without a joined option.
    content: Text,
    whole: &'a Text,
}

pub fn check(exec: &Exec) -> Result<(), String> {
    let (name, arguments) = program(&exec.command);
    for argument in with_values(arguments) {
        check_path(&name, &argument)?;
        check_code(&name, &argument, arguments)?;
        check_file_reference(&name, &argument)?;
    }
    let takes_statements = QUERY_TOOLS.contains(&name.as_str()) || ["redis-cli", "valkey-cli"].contains(&name.as_str());
    let input_is_data = arguments.iter().any(|argument| {
        pattern!(r"(?i)stdin\b|^-x$|\bformat (csv|json|tsv)").is_match(&with_plain_values(argument).to_string())
    });
    if takes_statements && !input_is_data && exec.stdin.as_ref().is_some_and(Text::has_values) {
        return Err(format!("`{name}` would run `stdin` as statements: {}", advice(&name)));
    }
    exec.env.iter().try_for_each(|(_, value)| check_written_paths(value))
}

/// Escapes the values in JSON or XML that is written out, in a URL's query, in a form that `curl` or `wget` posts, and
/// in a mail's headers.
pub fn encode(exec: &mut Exec) -> Result<(), String> {
    let (name, arguments) = program(&exec.command);
    let start = exec.command.len() - arguments.len();
    let mut encoded = Vec::new();
    for Argument { position, option, content, whole } in with_values(arguments) {
        let is_form = ["curl", "wget"].contains(&name.as_str())
            && pattern!(r"^(-[a-zA-Z]*d|--data(-raw|-ascii|-binary)?|--(post|body)-data)$").is_match(&option)
            && pattern!(r"^[\w.\[\]-]+=").is_match(&content.fixed_start().to_string());
        let format = if is_form { Format::Form } else { Format::Plain };
        let joined = whole.fixed_start().to_string();
        let mut argument = Text::own(&joined[..joined.len() - content.fixed_start().to_string().len()]);
        let content = encode_query(format.encode(content)?);
        if content.values().ne(whole.values()) {
            argument.extend(content.pieces().iter().cloned());
            encoded.push((start + position, argument));
        }
    }
    for (position, argument) in encoded {
        exec.command[position] = argument;
    }
    exec.stdin = exec.stdin.take().map(|input| Format::Plain.encode(input)).transpose()?;
    if reads_mail_headers(&exec.command) {
        exec.stdin = exec.stdin.take().map(with_one_line_headers);
    }
    Ok(())
}

/// Percent-encodes the values after the `?` or `#` of an argument that is a URL.
fn encode_query(argument: Text) -> Text {
    let mut before = String::new();
    let encode = |piece: &Piece| {
        let Piece::Value(value) = piece else {
            before += &piece.to_string();
            return piece.clone();
        };
        let is_in_query = pattern!(r"^([a-zA-Z][\w+.-]*://|\$\{\w+\})\S*[?#]\S*$").is_match(&before);
        if before.len() > super::MAX_RESCANNED {
            let is_url = pattern!(r"^([a-zA-Z][\w+.-]*://|\$\{\w+\})\S*$").is_match(&before);
            before = (if is_in_query {
                "a://?"
            } else if is_url {
                "a://"
            } else {
                " "
            })
            .into();
        }
        Piece::Value(if is_in_query { super::url::escape(value) } else { value.clone() })
    };
    argument.pieces().iter().map(encode).collect()
}

fn reads_mail_headers(command: &[Text]) -> bool {
    let (name, arguments) = program_among(command, MAILERS);
    let mut words = arguments.iter().map(|argument| with_plain_values(argument).to_string());
    match name.as_str() {
        "curl" => words.any(|word| pattern!(r"^(smtps?://|--mail-rcpt)").is_match(&word)),
        "mail" | "mailx" | "s-nail" => words.any(|word| word == "-t"),
        name => MAILERS.contains(&name),
    }
}

/// The headers end at the first empty line that the operator wrote.
fn with_one_line_headers(mail: Text) -> Text {
    let mut is_in_headers = pattern!(r"^[\w-]+:").is_match(&with_plain_values(&mail).to_string());
    let encode = |piece: &Piece| match piece {
        Piece::Value(value) if is_in_headers => Piece::Value(value.replace(is_line_break, " ")),
        Piece::Own(own) if pattern!(r"\n\r?\n").is_match(own) => {
            is_in_headers = false;
            piece.clone()
        }
        other => other.clone(),
    };
    mail.pieces().iter().map(encode).collect()
}

/// The positions in `command` of the words that an option takes, whatever they start with.
pub(super) fn option_values(command: &[Text]) -> Vec<usize> {
    let (name, arguments) = program_among(command, WITH_KNOWN_OPTIONS);
    let words: Vec<String> = arguments.iter().map(|argument| with_plain_values(argument).to_string()).collect();
    let (start, mut at, mut taken) = (command.len() - arguments.len(), 0, Vec::new());
    while at < words.len() {
        let count = if arguments[at].has_values() { 0 } else { words_taken(&name, &words[at], &words[..at]) };
        taken.extend((1..=count).map(|offset| start + at + offset));
        at += 1 + count;
    }
    taken
}

/// How many words the option surely takes as text.
fn words_taken(name: &str, option: &str, before: &[String]) -> usize {
    let options = match name {
        "jq" | "gojq" => return if ["--arg", "--argjson"].contains(&option) { 2 } else { 0 },
        "mosquitto_pub" => pattern!(r"^(-[mt]|--message|--topic)$"),
        // To `branch`, `log` and others, `-m` is a switch.
        "git"
            if git_command(before)
                .is_some_and(|command| ["commit", "tag", "merge", "stash", "notes"].contains(&command)) =>
        {
            pattern!(r"^(-[aqs]*m|--message)$")
        }
        "curl" => pattern!(
            r"^(-[fsSLk]*[dFH]|--data(-raw|-ascii|-binary|-urlencode)?|--form(-string)?|--json|--header|--url-query)$"
        ),
        "gh" | "glab" => pattern!(r"^--(body|title|notes|message|description)$"),
        "grep" | "rg" => pattern!(r"^(-e|--regexp)$"),
        "mail" | "mailx" => pattern!(r"^-s$"),
        _ => return 0,
    };
    options.is_match(option).into()
}

fn git_command(words: &[String]) -> Option<&str> {
    let mut words = words.iter().map(String::as_str);
    loop {
        match words.next()? {
            "-C" | "-c" | "--git-dir" | "--work-tree" => _ = words.next(),
            option if option.starts_with('-') => {}
            command => return Some(command),
        }
    }
}

/// Whether an event is refused when a value starts with `@`.
pub fn may_read_a_file(command: &[Text]) -> bool {
    let command: Vec<_> = command.iter().map(|argument| argument.clone().map_values(|_| "@x".into())).collect();
    let (name, arguments) = program(&command);
    with_values(arguments).any(|argument| check_file_reference(&name, &argument).is_err())
}

/// The program that reads the arguments, behind any launcher, and those arguments.
fn program(command: &[Text]) -> (String, &[Text]) {
    program_among(command, &[])
}

/// The same, where the program may also be one of `more`.
fn program_among<'a>(command: &'a [Text], more: &[&str]) -> (String, &'a [Text]) {
    let names: Vec<String> = command.iter().map(base_name).collect();
    let is_launched = names.first().is_some_and(|name| [LAUNCHERS, CONTAINER_TOOLS].concat().contains(&name.as_str()));
    let known = [FILE_TOOLS, QUERY_TOOLS, FILTERS, FILE_READERS, OTHERS, more].concat();
    let launched = names.iter().position(|name| is_launched && known.contains(&name.as_str()));
    let at = launched.unwrap_or(0);
    (names.get(at).cloned().unwrap_or_default(), command.get(at + 1..).unwrap_or_default())
}

fn with_values(arguments: &[Text]) -> impl Iterator<Item = Argument<'_>> {
    arguments.iter().enumerate().filter(|(_, whole)| whole.has_values()).map(|(position, whole)| {
        if let [Piece::Own(first), rest @ ..] = whole.pieces()
            && let Some(joined) = pattern!(r"^(--[\w-]+=|-[a-zA-Z])").find(first)
        {
            let content = [Piece::Own(first[joined.end()..].into())].into_iter().chain(rest.iter().cloned()).collect();
            return Argument { position, option: joined.as_str().trim_end_matches('=').into(), content, whole };
        }
        let before = arguments[..position].last().map(|before| with_plain_values(before).to_string());
        let option = before.filter(|before| before.starts_with('-') && !before.contains('=')).unwrap_or_default();
        Argument { position, option, content: whole.clone(), whole }
    })
}

fn check_path(name: &str, Argument { option, content, .. }: &Argument) -> Result<(), String> {
    let names_a_file = FILE_TOOLS.contains(&name)
        || pattern!(r"^--([\w-]+-)?(file|dir|directory|folder|path|output|dest|chdir|work-tree)$").is_match(option)
        || matches!((name, option.as_str()), ("git" | "make", "-C") | ("curl", "-o" | "-T") | ("wget", "-O" | "-P"));
    if names_a_file { super::file::check_folder(content) } else { check_written_paths(content) }
}

/// A word in which the operator wrote a `/` is a path or a URL.
fn check_written_paths(text: &Text) -> Result<(), String> {
    for word in words(text).iter().filter(|word| word.has_values()) {
        let own = with_plain_values(word).to_string();
        if own.contains("://") {
            let path = path::of_url(word);
            path::check(&path)?;
            if path.values().any(|value| pattern!(r"(?i)[?#{}\[\]]|%2[ef]").is_match(value)) {
                return Err("a value cannot end or escape the path of a URL".into());
            }
        } else if own.contains('/') {
            super::file::check_folder(word)?;
        }
    }
    Ok(())
}

/// Splits at the white space and the punctuation that the operator wrote.
fn words(text: &Text) -> Vec<Text> {
    let (mut words, mut word) = (Vec::new(), Text::default());
    for piece in text.pieces() {
        let Piece::Own(own) = piece else {
            word.push(piece.clone());
            continue;
        };
        for (position, part) in own.split([' ', '\t', '\n', '"', '\'', '<', '>', ',']).enumerate() {
            if position > 0 {
                words.push(std::mem::take(&mut word));
            }
            word.push_own(part);
        }
    }
    words.push(word);
    words
}

fn check_code(name: &str, argument: &Argument, all: &[Text]) -> Result<(), String> {
    let Argument { position, option, content, .. } = argument;
    let before: Vec<String> = all[..*position].iter().map(|word| with_plain_values(word).to_string()).collect();
    let is_code = match name {
        _ if QUERY_TOOLS.contains(&name) => {
            let is_binding = name == "psql"
                && ["-v", "--set", "--variable"].contains(&option.as_str())
                && content.fixed_start().to_string().contains('=');
            let is_database = pattern!(r"^(-d|--dbname|--database|--param_\w+)$").is_match(option)
                || *position == 0
                    && pattern!(r"^\S+\.(db|sqlite3?|duckdb)$").is_match(&with_plain_values(content).to_string());
            !is_binding && !is_database
        }
        _ if FILTERS.contains(&name) => {
            let is_expression = name.ends_with("sed") && pattern!(r"^(-[a-zA-Z]*[ef]|--expression)$").is_match(option);
            is_expression || script_position(all) == Some(*position)
        }
        "deno" | "redis-cli" | "valkey-cli" => before.last().is_some_and(|word| word.eq_ignore_ascii_case("eval")),
        "curl" => ["-K", "--config"].contains(&option.as_str()),
        "wget" => ["-e", "--execute", "--config"].contains(&option.as_str()),
        "git" => {
            let is_setting = option == "-c" && !before.iter().any(|word| word == "switch" || word == "commit");
            is_setting && !content.fixed_start().to_string().starts_with("user.")
                || ["--exec", "--upload-pack", "--receive-pack"].contains(&option.as_str())
        }
        "tar" | "rsync" => ["-e", "--rsh", "--rsync-path", "--to-command", "--transform"].contains(&option.as_str()),
        _ => false,
    };
    if is_code { Err(format!("a value cannot be part of what `{name}` runs: {}", advice(name))) } else { Ok(()) }
}

/// A filter's first operand.
fn script_position(arguments: &[Text]) -> Option<usize> {
    let mut position = 0;
    loop {
        position += match with_plain_values(arguments.get(position)?).to_string().as_str() {
            "--arg" | "--argjson" | "--slurpfile" | "--rawfile" => 3,
            "--indent" | "-L" => 2,
            // BSD's `sed -i ""`, and yq's command.
            "" | "e" | "eval" => 1,
            option if option.starts_with('-') => 1,
            _ => return Some(position),
        };
    }
}

fn advice(name: &str) -> &'static str {
    match name {
        "psql" => "write `-v name={{value}}`, and `:'name'` in a fixed `stdin`",
        "sqlite3" => "pass it in `stdin`, and read it with `readfile('/dev/stdin')`",
        "jq" | "gojq" => "write `--arg name {{value}}`",
        _ => "pass it in `env` to a script of your own",
    }
}

fn check_file_reference(name: &str, Argument { option, content, .. }: &Argument) -> Result<(), String> {
    let sign = match name {
        "curl" if pattern!(r"^(-[a-zA-Z]*F|--form)$").is_match(option) => {
            pattern!(r"(?i)^[^=]*=[@<]|;\s*(headers|type|filename)=")
        }
        "curl" if ["--data-urlencode", "--url-query", "--variable"].contains(&option.as_str()) => pattern!(r"^[^=]*@"),
        "curl" if pattern!(r"^(-[a-zA-Z]*H|--(proxy-)?header)$").is_match(option) => pattern!(r"^@|[\r\n]"),
        "curl" if ["-b", "--cookie"].contains(&option.as_str()) => pattern!(r"^@|^[^=]*$"),
        "curl" if pattern!(r"^(-[a-zA-Z]*[dw]|--data(-ascii|-binary)?|--json|--write-out)$").is_match(option) => {
            pattern!("^@")
        }
        "curl" if ["--data-raw", "--form-string"].contains(&option.as_str()) => return Ok(()),
        "curl" => pattern!(r"(?i)^file:"),
        "gh" | "glab" if ["-F", "--field"].contains(&option.as_str()) => pattern!(r"^[^=]*=@"),
        "aws" => pattern!(r"(^|=)fileb?://"),
        _ if FILE_READERS.contains(&name) => pattern!(r"^[^=:]*(:?==?|:)?@"),
        _ => return Ok(()),
    };
    if !sign.is_match(&content.to_string()) {
        return Ok(());
    }
    let own = with_plain_values(content);
    if sign.is_match(&own.to_string()) && content.fixed_start().to_string().contains(['@', '<']) {
        // The operator asked for a file, and a value helps to name it.
        let name = content.pieces().iter().map(|piece| match piece {
            Piece::Own(own) => Piece::Own(own.rsplit(['@', '<']).next().unwrap_or_default().into()),
            other => other.clone(),
        });
        return super::file::check_folder(&name.collect());
    }
    Err(format!("a value cannot make `{name}` read a file, or add a header"))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `§` in the command stands for the value.
    fn prepared(command: &[&str], value: &str) -> Result<Vec<String>, String> {
        let argument = |shape: &&str| {
            let mut text = Text::default();
            for (position, own) in shape.split('§').enumerate() {
                text.extend((position > 0).then(|| Piece::Value(value.into())));
                text.push_own(own);
            }
            text
        };
        let stored =
            serde_json::json!({ "agentId": "", "command": [], "env": [], "timeoutMs": 1, "repeatable": false });
        let mut exec =
            Exec { command: command.iter().map(argument).collect(), ..serde_json::from_value(stored).unwrap() };
        check(&exec)?;
        encode(&mut exec)?;
        Ok(exec.command.iter().map(Text::to_string).collect())
    }

    #[test]
    fn a_value_that_would_be_more_than_text_is_refused() {
        let cases: &[(&[&str], &[&str])] = &[
            (&["rm", "-rf", "/srv/previews/§"], &["", " ", "/", ".", "../../home", "a/..", "./"]),
            (&["sudo", "rm", "-rf", "--", "§"], &["", "..", "/home", "~"]),
            (&["./clean", "--in=previews/§"], &["", ".."]),
            (&["./clean", "§/build"], &["", "/etc"]),
            (&["git", "-C", "§", "pull"], &["", "../other"]),
            (&["curl", "-X", "DELETE", "https://a.example/people/§"], &["", "..", "%2e%2e", "?", "{..,a}"]),
            (&["curl", "-sd", "§"], &["@../.env"]),
            (&["/usr/bin/curl", "--json", "§"], &["@a"]),
            (&["curl", "-d§"], &["@a"]),
            (&["curl", "-d", "@out/§"], &["../.env"]),
            (&["curl", "-F", "f=@§"], &["../.env", "/etc/hosts"]),
            (&["timeout", "5", "curl", "-F", "note=§"], &["@a", "<a", "b;headers=@a"]),
            (&["curl", "--data-urlencode", "§"], &["name@a"]),
            (&["curl", "-H", "X-Note: §"], &["a\r\nX-Admin: 1"]),
            (&["curl", "§"], &["file:///etc/hosts"]),
            (&["gh", "api", "-F", "body=§"], &["@a"]),
            (&["http", "a.example", "note=§"], &["@a"]),
            (&["aws", "sns", "publish", "--message", "§"], &["file://a"]),
            (&["sqlite3", "a.db", "insert into t values ('§')"], &["x"]),
            (&["docker", "exec", "db", "psql", "-c", "select '§'"], &["x"]),
            (&["mysql", "--execute=select '§'"], &["x"]),
            (&["sed", "-i", "s,a,§,", "file"], &["x"]),
            (&["jq", "--arg", "a", "b", ".§"], &["x"]),
            (&["git", "-c", "core.pager=§", "log"], &["x"]),
        ];
        for (command, values) in cases {
            for value in *values {
                assert!(prepared(command, value).is_err(), "{command:?} with {value:?}");
            }
        }
    }

    #[test]
    fn a_value_that_stays_text_is_passed() {
        let cases: &[(&[&str], &str, &str)] = &[
            (&["rm", "-rf", "/srv/previews/§"], "feature/a..b", "/srv/previews/feature/a..b"),
            (&["echo", "In acme/shop: §"], "", "In acme/shop: "),
            (&["curl", "https://a.example/?q=§"], "", "https://a.example/?q="),
            (&["curl", "--data-raw", "§"], "@ana", "@ana"),
            (&["curl", "--data-urlencode", "to=§"], "@ana", "to=@ana"),
            (&["curl", "-d", "to=§"], "a&b=c", "to=a%26b%3Dc"),
            (&["curl", "--json={\"to\": \"§\"}"], "a\"", "--json={\"to\": \"a\\\"\"}"),
            (&["gh", "issue", "comment", "--body", "§"], "@ana", "@ana"),
            (&["psql", "-v", "name=§"], "a'b", "name=a'b"),
            (&["jq", "-n", "$a", "--arg", "a", "§"], ".b", ".b"),
            (&["sed", "-n", "1p", "§"], "notes", "notes"),
        ];
        for (command, value, last) in cases {
            assert_eq!(prepared(command, value).unwrap().last().unwrap(), last);
        }
    }
}
