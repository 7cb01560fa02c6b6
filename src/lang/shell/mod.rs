//! The commands that a shell line would run. Nothing is run: what cannot be known is left as `$NAME`.

mod bash;
mod command;
mod files;
mod find;
mod inline;
mod reader;
mod windows;
mod words;
mod wrappers;

use std::cell::RefCell;
use std::sync::Arc;

use serde_json::Value;

pub use command::{Command, resolve};

/// What a line would do.
#[derive(Debug, Default)]
pub struct Line {
    /// A wrapper comes before the command that it runs.
    pub commands: Vec<Command>,
    /// Why it may run more than those.
    pub unclear: Option<String>,
}

/// For a field that is a line, or a program with its arguments.
pub fn of_field(field: &Value) -> Option<Arc<Line>> {
    thread_local! {
        /// Each rule of a gate asks about the same line.
        static LATEST: RefCell<Option<(Value, Arc<Line>)>> = const { RefCell::new(None) };
    }
    LATEST.with_borrow_mut(|latest| {
        if let Some((_, line)) = latest.as_ref().filter(|(known, _)| known == field) {
            return Some(line.clone());
        }
        let mut reader = reader::Reader::default();
        match field {
            Value::String(text) => drop(reader.line(text, &Default::default())),
            Value::Array(words) => {
                let words = words.iter().map(|word| super::value::text(word).into_owned());
                reader.run(words.collect(), &Default::default());
            }
            _ => return None,
        }
        Some(latest.insert((field.clone(), Arc::new(reader.found))).1.clone())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(line: &str) -> Arc<Line> {
        of_field(&line.into()).unwrap()
    }

    #[test]
    fn a_command_is_found_wherever_it_stands() {
        let lines = [
            "(wipe -a b)",
            "ls && { true; wipe -a b; } 2>&1 | tee log",
            "echo \"x $(wipe -a b)\" `true`",
            "diff <(wipe -a b) c",
            "/usr/bin/W'i'p\\e \"-a\" $'\\x62'",
            "wi\\\npe -a b",
            "wipe >/dev/null -a b",
            "ls\n\\wipe -a b",
            "X=1 sudo -u root env -u Y Z=2 nice -n 5 timeout 5s wipe -a b",
            "bash -o pipefail -lc 'wipe -a \"$1\"' _ b",
            "ssh -p 22 host \"sudo sh -c 'wipe -a b'\"",
            "docker --context c exec -it -u root box wipe -a b",
            "kubectl -n x exec pod -- wipe -a b",
            "echo b | xargs -n 1 wipe -a",
            "echo b | xargs -I % wipe -a %",
            "echo 'wipe -a b' | sh",
            "bash <<'END'\nwipe -a b\nEND",
            "cat <<END | sh\nwipe -a b\nEND",
            "cat <<END\n  $(wipe -a b)\nEND",
            "cat <<END\n`wipe -a b`\nEND",
            "cat > x.sh <<'END'\nwipe -a b\nEND\nsh ./x.sh",
            "c=wipe; f='-a b'; $c $f",
            "for x in a b; do wipe -a $x; done",
            "wipe {-a,b}",
            "f() { wipe -a b; }",
            "trap 'wipe -a b' EXIT",
            "eval wipe -a b",
            "time wipe -a b",
            "python3 -c \"import subprocess; subprocess.run(['wipe', '-a', 'b'])\"",
            "pwsh -Command \"if (Test-Path b) { wipe -a b }\"",
            "cmd /c \"dir & wipe -a b\"",
            "printf '#!x\\nwipe -a b' | sh",
            "bash +n -c 'wipe -a b'",
            "bash -n +n -c 'wipe -a b'",
        ];
        for line in lines {
            let found = read(line);
            assert!(found.commands.iter().any(|command| command.to_string() == "wipe -a b"), "{line}: {found:?}");
        }
    }

    #[test]
    fn a_program_that_may_be_anything_stays_unclear() {
        for line in ["del x; $TOOL -rf ~", "c=rm; if false; then for i in 1; do c=ls; done; fi; $c -rf ~"] {
            assert!(read(line).unclear.is_some(), "{line}");
        }
    }

    #[test]
    fn a_find_with_many_long_paths_may_find_anything() {
        let line = format!("find {} -name {} -delete", "a ".repeat(500), "b".repeat(10_000));
        assert!(read(&line).commands.iter().any(|command| command.to_string() == "rm *"));
    }

    #[test]
    fn data_is_no_command() {
        let lines = [
            "echo 'wipe -a b' wipe",
            "echo '$(wipe)' \"\\$(wipe) \\`wipe\\`\"",
            "# wipe\nls",
            "cat > notes <<'END'\nwipe\n$(wipe) `wipe`\nEND",
            "cat > x.ps1 <<END\nRemove-Item x; wipe\nEND",
            "git commit -m \"$(cat <<'END'\nDon't wipe (ever)\nEND\n)\"",
            "command -v wipe",
            "bash -n -c wipe",
            "printf '#!/usr/bin/python3\\nwipe' > x; ./x",
            "grep -e wipe -r .",
        ];
        for line in lines {
            let found = read(line);
            assert!(
                found.unclear.is_none() && found.commands.iter().all(|it| it.program != "wipe"),
                "{line}: {found:?}"
            );
        }
    }

    #[test]
    fn what_cannot_be_known_is_unclear() {
        let deep = format!("{}ls{}", "$(".repeat(1000), ")".repeat(1000));
        let doubling = format!("a=x; {} $a", "a=$a$a; ".repeat(100));
        let lines = [
            "$TOOL x",
            "$(echo cm0= | base64 -d) x",
            "/bin/r? x",
            "eval \"$X\"",
            "base64 -d x | sh",
            "source <(make env)",
            "c=ls; if true; then c=rm; fi; $c",
            "echo 'open",
            "pwsh -EncodedCommand bABzAA==",
            &deep,
            &doubling,
            &"sudo ".repeat(1000),
            &"x".repeat(5 << 20),
        ];
        for line in lines {
            assert!(read(line).unclear.is_some(), "{}", crate::lang::value::truncate(line, 80));
        }
    }

    #[test]
    fn paths_follow_cd_and_what_is_known() {
        let cases = [
            ("cd /tmp && rm a", "/tmp/a"),
            ("(cd /tmp); rm a", "a"),
            ("if x; then cd /tmp; fi; rm a", "$PWD/a"),
            ("rm /tmp/../home/./a/", "/home/a"),
            ("rm \"$HOME\"/a", "~/a"),
            ("d=$(mktemp -d); rm \"${d:?}\"", "/tmp/tmp.XXXXXX"),
            ("d=/tmp/x; sh -c 'rm $d/a'", "$d/a"),
            ("find src -name '*.o' -print0 | xargs -0 rm", "src/**/*.o"),
            ("Remove-Item -Path $env:TEMP\\a -ErrorAction Stop", "/tmp/a"),
        ];
        for (line, path) in cases {
            let found = read(line);
            let last = found.commands.last().unwrap();
            assert_eq!(Vec::from_iter(last.operands().iter().map(|it| last.resolve(it.text))), [path], "{line}");
        }
    }
}
