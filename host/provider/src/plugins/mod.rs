//! Fetches plugins' code, makes revisions of it, and cuts off those that keep failing.

mod breaker;
mod fetch;
mod host;
mod revision;

pub(crate) use self::{
    breaker::Sample,
    fetch::Sources,
    host::PluginHost,
    revision::{Answer, Parts, Revision},
};
