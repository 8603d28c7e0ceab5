//! A list of things that each have a path, which can be searched without reading all of it.

use std::{collections::BTreeMap, ops::Bound};

use super::{Path, Step};

/// Entries in the order in which they were added.
#[derive(Debug, Clone, PartialEq)]
pub(super) struct PathIndex<T>(BTreeMap<Vec<Step>, Vec<(usize, T)>>, usize);

/// An entry's place in that order, its path's steps, and itself.
pub(super) type Entry<'a, T> = (usize, &'a [Step], &'a T);

impl<T> Default for PathIndex<T> {
    fn default() -> Self {
        Self(BTreeMap::new(), 0)
    }
}

impl<T> Extend<(Path, T)> for PathIndex<T> {
    fn extend<I: IntoIterator<Item = (Path, T)>>(&mut self, entries: I) {
        for (path, value) in entries {
            self.0.entry(path.0).or_insert_with(|| Vec::with_capacity(1)).push((self.1, value));
            self.1 += 1;
        }
    }
}

impl<T> FromIterator<(Path, T)> for PathIndex<T> {
    fn from_iter<I: IntoIterator<Item = (Path, T)>>(entries: I) -> Self {
        let mut index = Self::default();
        index.extend(entries);
        index
    }
}

fn entries<'a, T>((steps, all): (&'a Vec<Step>, &'a Vec<(usize, T)>)) -> impl Iterator<Item = Entry<'a, T>> {
    all.iter().map(move |(order, value)| (*order, &steps[..], value))
}

impl<T> PathIndex<T> {
    pub fn len(&self) -> usize {
        self.1
    }

    /// Keeps the first `len` that were added.
    pub fn truncate(&mut self, len: usize) {
        self.hide_from(len);
        self.1 = self.1.min(len);
    }

    /// As [`truncate`](Self::truncate), but later entries get the places that they would have had.
    pub fn hide_from(&mut self, len: usize) {
        self.0.retain(|_, all| {
            all.retain(|(order, _)| *order < len);
            !all.is_empty()
        });
    }

    /// Those at `path` or below it.
    pub fn within<'a>(&'a self, path: &'a Path) -> impl Iterator<Item = Entry<'a, T>> {
        let from = self.0.range::<[Step], _>((Bound::Included(&path.0[..]), Bound::Unbounded));
        from.take_while(|(steps, _)| steps.starts_with(&path.0)).flat_map(entries)
    }

    /// Those above `path`, at it or below it.
    pub fn overlapping<'a>(&'a self, path: &'a Path) -> impl Iterator<Item = Entry<'a, T>> {
        let above = (0..path.0.len()).filter_map(|len| self.0.get_key_value(&path.0[..len]));
        above.flat_map(entries).chain(self.within(path))
    }

    /// All of them, in order.
    pub fn in_order(&self) -> Vec<Entry<'_, T>> {
        let mut all: Vec<_> = self.0.iter().flat_map(entries).collect();
        all.sort_by_key(|(order, ..)| *order);
        all
    }
}
