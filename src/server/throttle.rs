//! Slows down guessing. Only failures are ever throttled, so a stranger cannot lock out a sender that shares its address.

use std::collections::HashMap;
use std::net::{IpAddr, Ipv6Addr};
use std::time::{Duration, Instant};

use http::HeaderMap;
use ipnet::IpNet;
use parking_lot::Mutex;

const MAX_FAILURES: u32 = 20;
const WINDOW: Duration = Duration::from_secs(60);
const MAX_CLIENTS: usize = 10_000;

/// The recent authentication failures of each client.
#[derive(Default)]
pub struct Throttle(Mutex<HashMap<IpAddr, (Instant, u32)>>);

impl Throttle {
    /// Gives how long the client must wait, once it has failed too often.
    pub fn failed(&self, client: IpAddr) -> Option<Duration> {
        let mut clients = self.0.lock();
        if clients.len() >= MAX_CLIENTS {
            clients.clear();
        }
        let (since, failures) = clients.entry(bucket(client)).or_insert((Instant::now(), 0));
        if since.elapsed() >= WINDOW {
            (*since, *failures) = (Instant::now(), 0);
        }
        *failures = failures.saturating_add(1);
        (*failures > MAX_FAILURES).then(|| WINDOW.saturating_sub(since.elapsed()))
    }

    pub fn succeeded(&self, client: IpAddr) {
        self.0.lock().remove(&bucket(client));
    }
}

/// One IPv6 customer has a whole /64.
fn bucket(client: IpAddr) -> IpAddr {
    match client {
        IpAddr::V6(address) => Ipv6Addr::from(address.to_bits() >> 64 << 64).into(),
        other => other,
    }
}

/// The last address in `X-Forwarded-For` that a trusted proxy vouches for; else the peer itself.
pub fn client_address(peer: IpAddr, headers: &HeaderMap, trusted: &[IpNet]) -> IpAddr {
    let lists = headers.get_all("x-forwarded-for").iter().filter_map(|value| value.to_str().ok());
    let forwarded = lists.flat_map(|list| list.split(','));
    let mut hops = forwarded.rev().map_while(|hop| hop.trim().parse().ok());
    let mut client = peer;
    while trusted.iter().any(|network| network.contains(&client)) {
        let Some(hop) = hops.next() else { break };
        client = hop;
    }
    client
}
