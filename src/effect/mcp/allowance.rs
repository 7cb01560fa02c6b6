//! How much a server may send, so that one that floods is cut off, whether or not a call is waiting.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use bytes::Bytes;
use futures_util::{Stream, StreamExt, future};

/// From one call to the next.
pub const MAX_BYTES: usize = 16 << 20;
/// For one message by streamable HTTP, which the library parses before it can be weighed.
pub const MAX_UNWEIGHED_BYTES: usize = 3 << 20;
/// What a byte counts for when it may begin a value, which takes half a kilobyte of memory.
const VALUE_BYTES: usize = 20;

/// What a server has sent since the latest call began.
#[derive(Clone, Default)]
pub struct Allowance(Arc<AtomicUsize>);

fn weigh(chunk: &[u8]) -> usize {
    chunk.iter().map(|byte| if matches!(byte, b',' | b'[' | b'{') { VALUE_BYTES } else { 1 }).sum()
}

impl Allowance {
    /// The stream ends once that is too much.
    pub fn bound<E, S: Stream<Item = Result<Bytes, E>>>(&self, stream: S) -> impl Stream<Item = S::Item> + use<E, S> {
        let own = self.clone();
        stream.take_while(move |chunk| {
            own.0.fetch_add(chunk.as_deref().map_or(0, weigh), Ordering::Relaxed);
            future::ready(!own.is_spent())
        })
    }

    pub fn is_spent(&self) -> bool {
        self.0.load(Ordering::Relaxed) > MAX_BYTES
    }

    pub fn renew(&self) {
        self.0.store(0, Ordering::Relaxed);
    }
}
