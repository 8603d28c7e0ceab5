//! One step of a path.

/// A field's name or a key. Nearly all are short enough to need no allocation.
pub(crate) type Step = compact_str::CompactString;
