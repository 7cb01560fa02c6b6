//! Files. Every operation blocks; `fs/promises` only defers the answer.
//!
//! In a dry run a change is reported and skipped, and the script goes on as if it had been made.

use std::cell::RefCell;
use std::collections::HashMap;
use std::fs::{self, DirBuilder, File, FileTimes, Metadata, OpenOptions, Permissions};
use std::io::{self, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{DirBuilderExt, FileExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::Path;
use std::time::{Duration, UNIX_EPOCH};

use boa_engine::{JsResult, JsValue};
use nix::errno::Errno;
use nix::fcntl::OFlag;
use nix::unistd::AccessFlags;
use serde_json::json;

use super::{NOTHING, Op, Table};

pub const TABLE: Table = &[
    ("openFlags", open_flags),
    ("openFile", open),
    ("close", close),
    ("read", read),
    ("write", write),
    ("fsync", |op| on_file(op, "fsync", File::sync_all).and(NOTHING)),
    ("ftruncate", ftruncate),
    ("fchmod", fchmod),
    ("fstat", |op| on_file(op, "fstat", File::metadata).and_then(|found| give_stats(op, &found))),
    ("stat", |op| on_path(op, "stat", |path| fs::metadata(path)).and_then(|found| give_stats(op, &found))),
    ("lstat", |op| on_path(op, "lstat", |path| fs::symlink_metadata(path)).and_then(|found| give_stats(op, &found))),
    ("exists", |op| Ok(Path::new(&op.string(0)?).exists().into())),
    ("access", access),
    ("readdir", readdir),
    ("realpath", |op| on_path(op, "realpath", Path::canonicalize).and_then(|path| op.give_path(&path))),
    ("readlink", |op| on_path(op, "readlink", Path::read_link).and_then(|path| op.give_path(&path))),
    ("glob", glob),
    ("mkdir", mkdir),
    ("unlink", |op| change(op, "delete", "unlink", |path| fs::remove_file(path))),
    ("rmdir", |op| change(op, "delete", "rmdir", |path| fs::remove_dir(path))),
    ("removeTree", |op| change(op, "delete", "rm", |path| fs::remove_dir_all(path))),
    ("rename", |op| change_pair(op, "rename", "rename", |from, to| fs::rename(from, to))),
    ("copyFile", |op| change_pair(op, "copy", "copyfile", copy)),
    ("link", |op| change_pair(op, "link", "link", |from, to| fs::hard_link(from, to))),
    ("symlink", |op| change_pair(op, "link", "symlink", |from, to| std::os::unix::fs::symlink(from, to))),
    ("chmod", chmod),
    ("utimes", utimes),
];

/// The files that the script opened. No other descriptor can be named, which keeps the worker's pipes out of reach.
#[derive(Default)]
pub struct OpenFiles(RefCell<HashMap<i32, File>>);

impl OpenFiles {
    pub fn with<T>(&self, descriptor: i32, action: impl FnOnce(&File) -> io::Result<T>) -> io::Result<T> {
        action(self.0.borrow().get(&descriptor).ok_or(Errno::EBADF)?)
    }
}

fn on_file<T>(op: &mut Op, syscall: &str, action: impl FnOnce(&File) -> io::Result<T>) -> JsResult<T> {
    let result = op.state.resources.files.with(op.parsed(0)?, action);
    op.check(result, syscall, &[])
}

fn on_path<T>(op: &mut Op, syscall: &str, action: impl FnOnce(&Path) -> io::Result<T>) -> JsResult<T> {
    let path = op.string(0)?;
    op.check(action(Path::new(&path)), syscall, &[&path])
}

fn shown(path: &str) -> String {
    std::path::absolute(path).map_or_else(|_| path.to_owned(), |path| path.display().to_string())
}

fn change(op: &mut Op, verb: &str, syscall: &str, action: impl FnOnce(&Path) -> io::Result<()>) -> JsResult<JsValue> {
    let path = op.string(0)?;
    if !op.state.refuses(|| format!("{verb} {}", shown(&path))) {
        on_path(op, syscall, action)?;
    }
    NOTHING
}

fn change_pair(op: &mut Op, verb: &str, syscall: &str, action: fn(&str, &str) -> io::Result<()>) -> JsResult<JsValue> {
    let (from, to) = (op.string(0)?, op.string(1)?);
    if !op.state.refuses(|| format!("{verb} {} to {}", shown(&from), shown(&to))) {
        op.check(action(&from, &to), syscall, &[&from, &to])?;
    }
    NOTHING
}

fn copy(from: &str, to: &str) -> io::Result<()> {
    let source = fs::metadata(from)?;
    // Copying a file onto itself would empty it.
    if fs::metadata(to).is_ok_and(|target| (target.dev(), target.ino()) == (source.dev(), source.ino())) {
        return Ok(());
    }
    fs::copy(from, to).map(drop)
}

fn open_flags(op: &mut Op) -> JsResult<JsValue> {
    let names = "O_RDONLY O_WRONLY O_RDWR O_CREAT O_EXCL O_TRUNC O_APPEND O_SYNC O_DIRECTORY O_NOFOLLOW O_NONBLOCK";
    op.give_json(&names.split(' ').map(|name| (name, OFlag::from_name(name).map(|flag| flag.bits()))).collect())
}

fn open(op: &mut Op) -> JsResult<JsValue> {
    let (path, flags, mode) = (op.string(0)?, OFlag::from_bits_truncate(op.parsed(1)?), op.parsed(2)?);
    let writes = flags.intersects(OFlag::O_WRONLY | OFlag::O_RDWR);
    let changes = writes || flags.intersects(OFlag::O_CREAT | OFlag::O_TRUNC);
    let verb = if flags.contains(OFlag::O_APPEND) { "append to" } else { "write" };
    let mut options = OpenOptions::new();
    options.read(!flags.contains(OFlag::O_WRONLY)).write(writes).mode(mode);
    let file = if changes && op.state.refuses(|| format!("{verb} {}", shown(&path))) {
        options.open("/dev/null")
    } else {
        options.custom_flags(flags.bits()).open(&path)
    };
    let file = op.check(file, "open", &[&path])?;
    let descriptor = file.as_raw_fd();
    op.state.resources.files.0.borrow_mut().insert(descriptor, file);
    Ok(descriptor.into())
}

fn close(op: &mut Op) -> JsResult<JsValue> {
    let file = op.state.resources.files.0.borrow_mut().remove(&op.parsed(0)?);
    op.check(file.ok_or(Errno::EBADF.into()), "close", &[]).and(NOTHING)
}

fn optional_offset(op: &mut Op, index: usize) -> JsResult<Option<u64>> {
    if op.value(index).is_null_or_undefined() { Ok(None) } else { Ok(Some(op.number(index)? as u64)) }
}

fn read(op: &mut Op) -> JsResult<JsValue> {
    let (length, position) = (optional_offset(op, 1)?, optional_offset(op, 2)?);
    let bytes = on_file(op, "read", |mut file| {
        let mut bytes = vec![0; length.unwrap_or_default() as usize];
        let count = match (length, position) {
            (None, _) => file.read_to_end(&mut bytes)?,
            (Some(_), None) => file.read(&mut bytes)?,
            (Some(_), Some(position)) => file.read_at(&mut bytes, position)?,
        };
        bytes.truncate(count);
        Ok(bytes)
    })?;
    op.give_bytes(&bytes)
}

fn write(op: &mut Op) -> JsResult<JsValue> {
    let (bytes, position) = (op.bytes(1)?, optional_offset(op, 2)?);
    on_file(op, "write", |mut file| match position {
        Some(position) => file.write_all_at(&bytes, position),
        None => file.write_all(&bytes),
    })?;
    Ok(bytes.len().into())
}

fn ftruncate(op: &mut Op) -> JsResult<JsValue> {
    let length = op.number(1)? as u64;
    // In a dry run, opening the file for writing was already reported.
    if !op.state.process.setup.refuse_io {
        on_file(op, "ftruncate", |file| file.set_len(length))?;
    }
    NOTHING
}

fn fchmod(op: &mut Op) -> JsResult<JsValue> {
    let permissions = Permissions::from_mode(op.parsed(1)?);
    if !op.state.refuses(|| "change the mode of an open file".to_owned()) {
        on_file(op, "fchmod", |file| file.set_permissions(permissions))?;
    }
    NOTHING
}

fn give_stats(op: &mut Op, found: &Metadata) -> JsResult<JsValue> {
    let millis = |seconds: i64, nanos: i64| seconds as f64 * 1e3 + nanos as f64 / 1e6;
    let born = found.created().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok()).unwrap_or_default();
    op.give_json(&json!({
        "dev": found.dev(),
        "mode": found.mode(),
        "nlink": found.nlink(),
        "uid": found.uid(),
        "gid": found.gid(),
        "rdev": found.rdev(),
        "blksize": found.blksize(),
        "ino": found.ino(),
        "size": found.size(),
        "blocks": found.blocks(),
        "atimeMs": millis(found.atime(), found.atime_nsec()),
        "mtimeMs": millis(found.mtime(), found.mtime_nsec()),
        "ctimeMs": millis(found.ctime(), found.ctime_nsec()),
        "birthtimeMs": born.as_secs_f64() * 1e3,
    }))
}

fn access(op: &mut Op) -> JsResult<JsValue> {
    let wanted = AccessFlags::from_bits_truncate(op.parsed(1)?);
    on_path(op, "access", |path| Ok(nix::unistd::access(path, wanted)?)).and(NOTHING)
}

fn readdir(op: &mut Op) -> JsResult<JsValue> {
    let mut names = on_path(op, "scandir", |path| {
        let names = fs::read_dir(path)?.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()));
        names.collect::<io::Result<Vec<_>>>()
    })?;
    names.sort();
    op.give_json(&json!(names))
}

fn glob(op: &mut Op) -> JsResult<JsValue> {
    let (directory, pattern) = (op.string(0)?, op.string(1)?);
    let pattern = Path::new(&glob::Pattern::escape(&directory)).join(pattern);
    let options = glob::MatchOptions { require_literal_leading_dot: true, ..glob::MatchOptions::new() };
    // A malformed pattern matches nothing, as in Node.
    let found = glob::glob_with(&pattern.to_string_lossy(), options).into_iter().flatten().flatten();
    op.give_json(&json!(found.map(|path| path.to_string_lossy().into_owned()).collect::<Vec<_>>()))
}

fn mkdir(op: &mut Op) -> JsResult<JsValue> {
    let mut builder = DirBuilder::new();
    builder.recursive(op.flag(1)).mode(op.parsed(2)?);
    change(op, "create the directory", "mkdir", |path| builder.create(path))
}

fn chmod(op: &mut Op) -> JsResult<JsValue> {
    let permissions = Permissions::from_mode(op.parsed(1)?);
    change(op, "change the mode of", "chmod", |path| fs::set_permissions(path, permissions))
}

fn utimes(op: &mut Op) -> JsResult<JsValue> {
    let time = |seconds| {
        let since_epoch = Duration::try_from_secs_f64(seconds).unwrap_or_default();
        UNIX_EPOCH.checked_add(since_epoch).unwrap_or(UNIX_EPOCH)
    };
    let times = FileTimes::new().set_accessed(time(op.number(1)?)).set_modified(time(op.number(2)?));
    change(op, "change the times of", "utime", |path| File::open(path)?.set_times(times))
}
