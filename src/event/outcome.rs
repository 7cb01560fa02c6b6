//! The one word for what became of an event.

/// How an event ended, as the history names it.
#[derive(Debug, Clone, Copy, PartialEq, strum::IntoStaticStr, strum::VariantNames)]
#[strum(serialize_all = "lowercase")]
pub enum Outcome {
    Fired,
    Held,
    /// A limit or a `singleton` dropped it.
    Dropped,
    Duplicate,
    /// A rule matched, and had nothing to do.
    Ignored,
    Unmatched,
    Refused,
    Error,
}

/// The facts that decide an outcome. The rules find the first five, and the store the rest.
#[derive(Debug, Clone, Copy, Default)]
pub struct Evidence {
    pub is_refused: bool,
    /// A rule's error turned the whole event away.
    pub is_rejected: bool,
    pub has_match: bool,
    pub has_fault: bool,
    /// It asks for a job, an answer or a decision.
    pub has_effect: bool,
    pub has_new_jobs: bool,
    pub is_held: bool,
    pub is_duplicate: bool,
    /// A flow with its `singleton` key is under way.
    pub is_skipped: bool,
}

impl Evidence {
    pub fn outcome(self) -> Outcome {
        match self {
            Self { has_new_jobs: false, is_held: true, .. } => Outcome::Held,
            Self { has_new_jobs: false, is_duplicate: true, .. } => Outcome::Duplicate,
            Self { has_new_jobs: false, is_skipped: true, .. } => Outcome::Dropped,
            Self { is_refused: true, .. } => Outcome::Refused,
            Self { is_rejected: true, .. } => Outcome::Error,
            Self { has_match: true, has_effect: true, .. } => Outcome::Fired,
            Self { has_match: true, .. } => Outcome::Ignored,
            Self { has_fault: true, .. } => Outcome::Error,
            _ => Outcome::Unmatched,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn new_work_outweighs_a_hold_a_duplicate_and_a_bad_item() {
        let matched = Evidence { has_match: true, has_effect: true, is_duplicate: true, ..Evidence::default() };
        assert_eq!(matched.outcome(), Outcome::Duplicate);
        assert_eq!(Evidence { is_held: true, ..matched }.outcome(), Outcome::Held);
        assert_eq!(
            Evidence { is_held: true, has_fault: true, has_new_jobs: true, ..matched }.outcome(),
            Outcome::Fired
        );
        assert_eq!(Evidence { has_fault: true, ..Evidence::default() }.outcome(), Outcome::Error);
    }
}
