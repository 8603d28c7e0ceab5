//! Making, building and testing a plugin's project.

pub mod case;
mod case_file;
mod project;
mod templates;
pub mod workbench;

pub use self::{
    case_file::CaseFile,
    project::{Language, Project},
    templates::scaffold,
};
