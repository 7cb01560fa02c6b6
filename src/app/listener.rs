//! The listening socket, which outlives a restart so that no connection is refused meanwhile.

use std::io;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::process::Command;

use anyhow::Context;
use tokio::net::TcpSocket;

use crate::config::PROGRAM;

/// Holds the process id, so that a gateway that a job starts does not take it for its own.
const HANDED_OVER: &str = "OPENCLAW_LISTENER_ON_STDIN";

/// The gateway's socket.
pub struct Listener(TcpListener);

impl Listener {
    /// The socket from before a restart, if it still has the address that is wanted.
    pub fn open(address: SocketAddr) -> anyhow::Result<Self> {
        let is_wanted =
            |held: SocketAddr| held.ip() == address.ip() && (address.port() == 0 || held.port() == address.port());
        if let Some(inherited) = inherited()?.filter(|listener| listener.local_addr().is_ok_and(is_wanted)) {
            return Ok(Self(inherited));
        }
        let listen = || {
            let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
            socket.set_reuseaddr(true)?;
            socket.bind(address)?;
            socket.listen(4096)?.into_std()
        };
        listen().map(Self).with_context(|| {
            format!("cannot listen on {address}; if OpenClaw has that port, choose another with --port")
        })
    }

    pub fn address(&self) -> io::Result<SocketAddr> {
        self.0.local_addr()
    }

    /// Where a client on this machine connects.
    pub fn reachable_at(&self) -> io::Result<SocketAddr> {
        self.address().map(|address| {
            if address.ip().is_unspecified() { (Ipv4Addr::LOCALHOST, address.port()).into() } else { address }
        })
    }

    pub(super) fn for_tokio(&self) -> io::Result<tokio::net::TcpListener> {
        tokio::net::TcpListener::from_std(self.0.try_clone()?)
    }

    /// Replaces this process with a new gateway. Standard input is the one descriptor that can be handed over safely.
    pub fn restart(self) -> io::Error {
        let mut command = Command::new(&*PROGRAM);
        command.args(std::env::args_os().skip(1)).env(HANDED_OVER, std::process::id().to_string());
        command.stdin(OwnedFd::from(self.0)).exec()
    }
}

fn inherited() -> io::Result<Option<TcpListener>> {
    if std::env::var(HANDED_OVER) != Ok(std::process::id().to_string()) {
        return Ok(None);
    }
    let socket = io::stdin().as_fd().try_clone_to_owned()?;
    nix::unistd::dup2_stdin(std::fs::File::open("/dev/null")?)?;
    Ok(Some(socket.into()))
}
