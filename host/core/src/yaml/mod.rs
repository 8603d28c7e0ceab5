//! Reads YAML and JSON files into typed values, and points at the line when they are wrong.
//!
//! The wanted type decides what a bare scalar is, so `NO` and `1.10` arrive as typed where text is
//! meant. Errors never repeat a text value, since it may be a secret.

mod de;
mod decode;
mod error;
mod tree;

pub use error::{Position, ReadError};
pub use tree::Node;

use serde::de::DeserializeOwned;

/// The largest file that is read, in bytes.
pub const MAX_FILE: usize = 16 << 20;

/// The documents in a file. Empty ones are dropped, and a `kind: List` stands for its items.
pub fn documents(bytes: &[u8]) -> Result<Vec<Node>, ReadError> {
    if bytes.len() > MAX_FILE {
        return Err(ReadError::new(None, format!("the file is over {} MiB: split it", MAX_FILE >> 20)));
    }
    let documents = tree::parse(&decode::text(bytes)?)?;
    Ok(documents.into_iter().filter(|node| !node.is_null()).flat_map(Node::into_items).collect())
}

/// The one document in a file.
pub fn document(bytes: &[u8]) -> Result<Node, ReadError> {
    let mut documents = documents(bytes)?.into_iter();
    match (documents.next(), documents.next()) {
        (Some(document), None) => Ok(document),
        (None, _) => Err(ReadError::new(None, "the file is empty")),
        (_, Some(second)) => Err(second.error("a second document begins here: give one per file")),
    }
}

/// The one document in a file, as a `T`.
pub fn read<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, ReadError> {
    document(bytes)?.read()
}

#[cfg(test)]
mod tests;
