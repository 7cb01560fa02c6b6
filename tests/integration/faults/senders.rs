//! Senders of signed webhooks. Each sends a delivery again, to any node, until it is acknowledged.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::sync::Arc;
use std::sync::atomic::{AtomicU16, Ordering};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::record::Acknowledged;
use super::traffic::{Event, SECRET, SENDERS};
use crate::support::hmac_sha256;

const TIMEOUT: Duration = Duration::from_secs(2);
const BETWEEN_TRIES: Duration = Duration::from_millis(20);
/// With no acknowledgement for so long, the gateway is taken to be stuck.
const STALL: Duration = Duration::from_secs(90);

/// A node's port as a load balancer knows it: 0 while the node is out of service.
pub type Address = Arc<AtomicU16>;

pub struct Senders {
    shared: Arc<Shared>,
    threads: Vec<JoinHandle<()>>,
}

#[derive(Default)]
struct Shared {
    progress: Mutex<Progress>,
    allowed: Condvar,
    acknowledged: Condvar,
}

#[derive(Default)]
struct Progress {
    /// Only events with a lower id may be sent.
    allowance: usize,
    acknowledged: Vec<Acknowledged>,
    /// How often a node has answered 503.
    refusals: usize,
    /// An answer that a gateway must never give to these requests.
    wrong_answer: Option<String>,
    is_over: bool,
}

impl Senders {
    pub fn start(start: Instant, seed: u64, events: &[Event], addresses: &[Address]) -> Self {
        let shared = Arc::new(Shared::default());
        let spawn = |number| {
            let own: Vec<_> = events.iter().filter(|event| event.sender() == number).copied().collect();
            let lines = addresses.iter().map(|address| Line { address: address.clone(), open: None }).collect();
            let (shared, random) = (shared.clone(), StdRng::seed_from_u64(seed ^ ((number as u64 + 1) << 32)));
            std::thread::spawn(move || send_all(&shared, start, own, lines, random))
        };
        Self { threads: (0..SENDERS).map(spawn).collect(), shared }
    }

    pub fn allow(&self, count: usize) {
        self.shared.progress.lock().allowance = count;
        self.shared.allowed.notify_all();
    }

    pub fn wait_for(&self, count: usize) {
        let mut progress = self.shared.progress.lock();
        while progress.acknowledged.len() < count && progress.wrong_answer.is_none() {
            let has_stalled = self.shared.acknowledged.wait_for(&mut progress, STALL).timed_out();
            assert!(!has_stalled, "nothing is acknowledged any more, after {} events", progress.acknowledged.len());
        }
        assert_eq!(progress.wrong_answer, None);
    }

    pub fn refusals(&self) -> usize {
        self.shared.progress.lock().refusals
    }

    pub fn acknowledged(&self) -> Vec<Acknowledged> {
        let mut all = self.shared.progress.lock().acknowledged.clone();
        all.sort_by_key(|acknowledged| acknowledged.event.id);
        all
    }
}

impl Drop for Senders {
    fn drop(&mut self) {
        self.shared.progress.lock().is_over = true;
        self.shared.allowed.notify_all();
        self.threads.drain(..).for_each(|thread| drop(thread.join()));
    }
}

fn send_all(shared: &Shared, start: Instant, events: Vec<Event>, mut lines: Vec<Line>, mut random: StdRng) {
    for event in events {
        shared.allowed.wait_while(&mut shared.progress.lock(), |now| event.id >= now.allowance && !now.is_over);
        let (request, first_sent, mut resends) = (delivery(&event), start.elapsed(), 0);
        loop {
            let chosen = random.random_range(0..lines.len());
            let answer = lines[chosen].exchange(&request);
            let mut progress = shared.progress.lock();
            resends += u32::from(!matches!(answer, None | Some(Ok((200, _)))));
            match answer {
                _ if progress.is_over => return,
                Some(Ok((200, _))) => break progress.acknowledged.push(Acknowledged { event, first_sent, resends }),
                Some(Ok((503, _))) => progress.refusals += 1,
                Some(Ok((status, body))) => progress.wrong_answer = Some(format!("{status} for {event:?}: {body}")),
                Some(Err(_)) | None => {}
            }
            drop(progress);
            std::thread::sleep(BETWEEN_TRIES / lines.len() as u32);
        }
        shared.acknowledged.notify_one();
    }
}

fn delivery(event: &Event) -> String {
    let body = event.body();
    format!(
        "POST /hooks/in HTTP/1.1\r\nhost: 127.0.0.1\r\ncontent-type: application/json\r\ncontent-length: {}\r\n\
         x-github-delivery: delivery-{}\r\nx-hub-signature-256: sha256={}\r\n\r\n{body}",
        body.len(),
        event.id,
        hex::encode(hmac_sha256(SECRET, &body)),
    )
}

/// A connection to one node, kept open between requests.
struct Line {
    address: Address,
    open: Option<(u16, BufReader<TcpStream>)>,
}

impl Line {
    /// The status and the body; `None` when the node is out of service.
    fn exchange(&mut self, request: &str) -> Option<io::Result<(u16, String)>> {
        let port = Some(self.address.load(Ordering::SeqCst)).filter(|port| *port != 0)?;
        let kept = self.open.take().filter(|(known, _)| *known == port).map(|(_, stream)| Ok(stream));
        Some(kept.unwrap_or_else(|| connect(port)).and_then(|mut stream| {
            stream.get_mut().write_all(request.as_bytes())?;
            let answer = read_answer(&mut stream)?;
            self.open = Some((port, stream));
            Ok(answer)
        }))
    }
}

fn connect(port: u16) -> io::Result<BufReader<TcpStream>> {
    let stream = TcpStream::connect_timeout(&([127, 0, 0, 1], port).into(), TIMEOUT)?;
    stream.set_read_timeout(Some(TIMEOUT))?;
    Ok(BufReader::new(stream))
}

fn read_answer(stream: &mut BufReader<TcpStream>) -> io::Result<(u16, String)> {
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        if stream.read_line(&mut head)? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
    }
    let status = head.split(' ').nth(1).and_then(|status| status.parse().ok());
    let length = head.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    let mut body = vec![0; length.unwrap_or(0)];
    stream.read_exact(&mut body)?;
    Ok((status.unwrap_or(0), String::from_utf8_lossy(&body).into_owned()))
}
