//! What plugins see of the cluster: the real one, or a stand-in.

mod config_maps;
mod fixtures;
mod live;
mod nodes;

pub use self::fixtures::ClusterFixture;
pub(crate) use self::{
    config_maps::{ConfigMaps, MAX_WATCHED},
    live::LiveView,
    nodes::Nodes,
};
