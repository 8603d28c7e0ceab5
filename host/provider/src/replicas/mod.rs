//! Several processes with one provider id: the election, and the quota that they share.

mod election;
mod quota;

pub(crate) use self::quota::{Desk, Promise};
