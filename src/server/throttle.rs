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

#[cfg(test)]
mod tests {
    use super::*;

    fn ip(text: &str) -> IpAddr {
        text.parse().unwrap()
    }

    #[test]
    fn a_network_waits_after_too_many_failures_until_it_succeeds() {
        let throttle = Throttle::default();
        for _ in 0..MAX_FAILURES {
            assert_eq!(throttle.failed(ip("2001:db8::1")), None);
        }
        assert!(throttle.failed(ip("2001:db8::2")).is_some());
        assert_eq!(throttle.failed(ip("2001:db8:0:1::1")), None);
        throttle.succeeded(ip("2001:db8::1"));
        assert_eq!(throttle.failed(ip("2001:db8::1")), None);
    }

    #[test]
    fn only_trusted_proxies_name_the_client() {
        let mut headers = HeaderMap::new();
        headers.insert("x-forwarded-for", "192.0.2.1, 192.0.2.2, 10.0.0.2".parse().unwrap());
        let trusted = ["10.0.0.0/8".parse().unwrap()];
        assert_eq!(client_address(ip("10.0.0.1"), &headers, &trusted), ip("192.0.2.2"));
        assert_eq!(client_address(ip("192.0.2.9"), &headers, &trusted), ip("192.0.2.9"));
    }
}
