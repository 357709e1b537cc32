//! What is released about a holdout, and what that costs. `docs/guarantees.md` has the proofs.
//!
//! Each mechanism takes values that were evaluated on the holdout, and an [`accounting::Account`].
//! It returns what may be released, and charges the account for it.

pub mod accounting;
pub mod betting;
pub mod confirmation;
pub mod disclosures;
pub mod estimand;
pub mod figures;
pub mod forecast;
pub mod independence;
pub mod interval;
mod lanes;
pub mod noise;
pub mod planning;
pub mod privacy;
pub mod ratio;
pub mod report;
pub mod thresholdout;
