//! Reads a body within its limits of size and time, and within a limit that all bodies share.

use std::time::Duration;

use axum::body::{Body, HttpBody};
use bytes::Bytes;
use http_body_util::BodyExt;
use tokio::sync::{Semaphore, SemaphorePermit};

use crate::inbound::Refusal;

const TIMEOUT: Duration = Duration::from_secs(30);
/// Every request may hold this much, so that ordinary deliveries pass whatever strangers do with the rest.
const FREE_BYTES: usize = 64 << 10;
const SHARED_BYTES: usize = 64 << 20;

/// The memory that bodies share as they arrive. Senders that are still unproven have their own.
pub struct Budget {
    unproven: Semaphore,
    proven: Semaphore,
}

impl Default for Budget {
    fn default() -> Self {
        Self { unproven: Semaphore::new(SHARED_BYTES), proven: Semaphore::new(SHARED_BYTES) }
    }
}

/// A whole body, with its share of the budget.
pub struct Read<'a> {
    pub bytes: Bytes,
    _held: Option<SemaphorePermit<'a>>,
}

impl Budget {
    /// A stranger's body gets room only as it arrives, so that announcing one takes none.
    pub async fn read_unproven(&self, body: Body, limit: u64) -> Result<Read<'_>, Refusal> {
        read(body, limit, &self.unproven, None).await
    }

    /// A body whose length is announced waits for its room.
    pub async fn read_proven(&self, body: Body, limit: u64) -> Result<Read<'_>, Refusal> {
        let announced = body.size_hint().lower();
        let mut held = None;
        if (FREE_BYTES as u64..=limit).contains(&announced) {
            let room = self.proven.acquire_many(announced.min(SHARED_BYTES as u64) as u32);
            held = tokio::time::timeout(TIMEOUT, room).await.map_err(|_| crowded())?.ok();
        }
        read(body, limit, &self.proven, held).await
    }
}

fn crowded() -> Refusal {
    Refusal::new(503, "too many large bodies are arriving at once")
}

async fn read<'a>(
    body: Body,
    limit: u64,
    shared: &'a Semaphore,
    held: Option<SemaphorePermit<'a>>,
) -> Result<Read<'a>, Refusal> {
    let read = tokio::time::timeout(TIMEOUT, collect(body, limit, shared, held)).await;
    read.map_err(|_| Refusal::new(408, "the body did not arrive within 30 s"))?
}

async fn collect<'a>(
    mut body: Body,
    limit: u64,
    shared: &'a Semaphore,
    mut held: Option<SemaphorePermit<'a>>,
) -> Result<Read<'a>, Refusal> {
    let too_large = || Refusal::too_large(limit);
    let announced = body.size_hint().lower();
    if announced > limit {
        return Err(too_large());
    }
    let mut bytes =
        Vec::with_capacity(held.as_ref().map_or(FREE_BYTES, SemaphorePermit::num_permits).min(announced as usize));
    while let Some(frame) = body.frame().await {
        let frame = frame.map_err(|_| Refusal::new(400, "the body was cut off"))?;
        let Some(chunk) = frame.data_ref() else { continue };
        let length = bytes.len() + chunk.len();
        if length as u64 > limit {
            return Err(too_large());
        }
        let lacking = length.min(SHARED_BYTES).saturating_sub(held.as_ref().map_or(0, SemaphorePermit::num_permits));
        if length > FREE_BYTES && lacking > 0 {
            let more = shared.try_acquire_many(lacking as u32).map_err(|_| crowded())?;
            match &mut held {
                Some(held) => held.merge(more),
                None => held = Some(more),
            }
        }
        bytes.extend_from_slice(chunk);
    }
    Ok(Read { bytes: bytes.into(), _held: held })
}
