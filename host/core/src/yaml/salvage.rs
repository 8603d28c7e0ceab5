//! Finds every mistake in a document. Serde stops at the first, so that value is struck out and the rest read again.

use std::sync::Arc;

use serde::de::DeserializeOwned;

use super::{Node, ReadError, error::MAX_MISTAKES, tree::Kind};

/// What could be read, and what was wrong. Where something was, the value is good only for finding more.
#[derive(Debug)]
pub struct Salvaged<T> {
    /// The value, without the parts that were wrong.
    pub value: Option<T>,
    /// Never empty if there is no value.
    pub errors: Vec<ReadError>,
}

impl<T> Salvaged<T> {
    /// The value, if nothing was wrong.
    pub fn whole(self) -> Result<T, ReadError> {
        match (ReadError::join(self.errors), self.value) {
            (None, Some(value)) => Ok(value),
            (error, _) => Err(error.unwrap_or_else(|| ReadError::new(None, "it can't be read"))),
        }
    }
}

impl Node {
    /// This value as a `T`.
    pub fn read<T: DeserializeOwned>(&self) -> Result<T, ReadError> {
        self.salvage().whole()
    }

    /// As much of this value as is a `T`.
    pub fn salvage<T: DeserializeOwned>(&self) -> Salvaged<T> {
        // Fields that will be missed only because they were struck out or misspelt.
        let (mut rest, mut errors, mut excused) = (self.clone(), Vec::new(), Vec::new());
        for _ in 0..MAX_MISTAKES {
            let error = match T::deserialize(&rest) {
                Ok(value) => return Salvaged { value: Some(value), errors },
                Err(error) => error.near(self.position),
            };
            let Some(mistake) = error.0.first().cloned() else { break };
            let is_excused = |name: &String| excused.contains(&(mistake.trail.clone(), name.clone()));
            if !(mistake.is_missing && mistake.about.iter().any(is_excused)) {
                errors.push(error);
            }
            let Some((_, parent)) = mistake.trail.split_first() else {
                return Salvaged { value: None, errors };
            };
            let names =
                rest.strike(&mistake.trail).into_iter().chain(mistake.about.filter(|_| !mistake.is_missing));
            excused.extend(names.map(|name| (parent.to_vec(), name)));
        }
        errors.push(self.error("there may be more mistakes in this document: fix the others first"));
        Salvaged { value: None, errors }
    }

    /// As much of the field `name` as is a `T`. An absent field reads as an empty one.
    pub fn salvage_field<T: DeserializeOwned>(&self, name: &str) -> Salvaged<T> {
        let empty = || Self::new(self.position, Kind::Scalar { text: String::new(), bare: true });
        let Salvaged { value, errors } = self.get(name).cloned().unwrap_or_else(empty).salvage();
        Salvaged { value, errors: errors.into_iter().map(|error| error.under(name)).collect() }
    }

    /// Returns the key of what was struck out, if it had one.
    fn strike(&mut self, trail: &[usize]) -> Option<String> {
        let Some((index, inner)) = trail.split_last() else {
            self.kind = Arc::new(Kind::Struck);
            return None;
        };
        match Arc::make_mut(&mut self.kind) {
            Kind::List(items) => items.get_mut(*index)?.strike(inner),
            Kind::Map(fields) => {
                let (key, (_, value)) = fields.get_index_mut(*index)?;
                value.strike(inner).or_else(|| inner.is_empty().then(|| key.clone()))
            }
            _ => None,
        }
    }

    pub(super) fn is_struck(&self) -> bool {
        matches!(*self.kind, Kind::Struck)
    }
}
