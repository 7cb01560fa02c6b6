//! Text for a terminal. Styles are dropped for a pipe, or when NO_COLOR is set.

use std::fmt::Display;
use std::io::{self, Write};
use std::process::ExitCode;

use anstyle::{AnsiColor, Style};
use serde_json::{Map, Value};

use crate::diag::{Problems, Severity};
pub use crate::lang::value::{count, inert, items};

pub const GOOD: Style = AnsiColor::Green.on_default().bold();
pub const BAD: Style = AnsiColor::Red.on_default().bold();
pub const CAUTION: Style = AnsiColor::Yellow.on_default();
pub const NAME: Style = AnsiColor::Cyan.on_default();
pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();

/// `println!` that returns the error of a closed pipe.
macro_rules! say {
    ($($argument:tt)*) => {{
        use std::io::Write as _;
        writeln!(anstream::stdout(), $($argument)*)
    }};
}
pub(super) use say;

pub fn paint(style: Style, text: impl Display) -> String {
    format!("{style}{text}{style:#}")
}

pub fn print_error(error: &anyhow::Error) {
    let _ = writeln!(anstream::stderr(), "{}: {error:#}", paint(BAD, "error"));
}

/// Past the stream that strips styles, which would also touch the data.
pub fn print_json(value: &impl serde::Serialize) -> anyhow::Result<()> {
    Ok(writeln!(io::stdout(), "{}", serde_json::to_string_pretty(value)?)?)
}

/// One field a line; a text of several lines goes under its name.
pub fn print_fields(fields: &Map<String, Value>, indent: &str) -> io::Result<()> {
    for (name, value) in fields.iter().filter(|(_, value)| !value.is_null()) {
        let (name, text) = (paint(DIM, format!("{name}:")), inert(&crate::lang::value::text(value)));
        if text.contains('\n') {
            say!("{indent}{name}")?;
            for line in text.lines() {
                say!("{indent}  {} {line}", paint(DIM, "│"))?;
            }
        } else {
            say!("{indent}{name} {text}")?;
        }
    }
    Ok(())
}

/// [`print_fields`] for a value that may be an object.
pub fn print_object(value: &Value, indent: &str) -> io::Result<()> {
    value.as_object().map_or(Ok(()), |fields| print_fields(fields, indent))
}

/// The named fields of an object, in that order.
pub fn pick(object: &Value, names: &[&str]) -> Map<String, Value> {
    names.iter().map(|name| ((*name).to_owned(), object[name].clone())).collect()
}

pub fn exit_code(is_success: bool) -> ExitCode {
    if is_success { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

pub fn print_table<const N: usize>(header: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> io::Result<()> {
    let rows = Vec::from_iter(rows);
    let width = |column: usize| {
        rows.iter().map(|row| row[column].chars().count()).chain([header[column].len()]).max().unwrap_or(0)
    };
    let widths: [usize; N] = std::array::from_fn(width);
    let line = |cells: [&str; N]| {
        let padded: String = cells.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}  ")).collect();
        padded.trim_end().replace(char::is_control, " ")
    };
    say!("{}", paint(BOLD, line(header)))?;
    rows.iter().try_for_each(|row| say!("{}", line(row.each_ref().map(String::as_str))))
}

/// Such as `2 errors, 1 warning`.
pub fn tally(problems: &Problems) -> String {
    let warnings = problems.of(Severity::Warning).count();
    format!("{}, {}", count(problems.all().len() - warnings, "error"), count(warnings, "warning"))
}

pub fn local_time(time: jiff::Timestamp) -> String {
    time.to_zoned_datetime(jiff::tz::TimeZone::system()).strftime("%m-%d %H:%M:%S").to_string()
}
