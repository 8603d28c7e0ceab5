//! Plugins' histories and code in the cluster, so that every process, old or new, serves the same revisions.

mod code;
mod histories;

pub(crate) use self::{
    code::SharedCode,
    histories::{Published, SharedHistories},
};
