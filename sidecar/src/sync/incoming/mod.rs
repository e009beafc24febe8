//! The way in: an update is `received`, `landing` finds the files that are behind, they are staged in a `batch`, and
//! `swaps` puts them in place. `arrivals` and `displaced` then watch for writers who did not notice.

pub mod allowance;
pub mod arrivals;
pub mod batch;
mod bulk;
pub mod compare;
pub mod displaced;
pub mod early;
pub mod fill;
pub mod folder_moves;
pub mod inventory;
pub mod landing;
pub mod lenders;
pub mod notices;
pub mod plan;
pub mod received;
pub mod stage;
pub mod strays;
pub mod swaps;
