//! Writing a plugin, and the ones that come with the product.

mod authoring;
mod containers;
mod stock;
