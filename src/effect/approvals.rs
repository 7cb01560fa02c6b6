//! The questions that are waiting for the owner's `/approve` or `/deny`.

use std::collections::HashMap;

use parking_lot::Mutex;
use tokio::sync::oneshot;

#[derive(Default)]
pub struct Approvals(Mutex<HashMap<String, oneshot::Sender<bool>>>);

/// Dropping it closes the question, so that a late answer approves nothing.
pub struct Pending<'a> {
    pub id: String,
    pub answer: oneshot::Receiver<bool>,
    approvals: &'a Approvals,
}

impl Approvals {
    pub fn open(&self) -> Pending<'_> {
        let (id, (asker, answer)) = (hex::encode(rand::random::<[u8; 4]>()), oneshot::channel());
        self.0.lock().insert(id.clone(), asker);
        Pending { id, answer, approvals: self }
    }

    /// False when no such question is open.
    pub fn answer(&self, id: &str, approves: bool) -> bool {
        self.0.lock().remove(&id.to_lowercase()).is_some_and(|asker| asker.send(approves).is_ok())
    }
}

impl Drop for Pending<'_> {
    fn drop(&mut self) {
        self.approvals.0.lock().remove(&self.id);
    }
}
