//! Names the objects that a call is about.

use hodei_k8s_core::value::Name;

/// The objects of one kind in one namespace, or in the cluster. Its parts must be valid names.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Collection {
    pub(crate) api_version: String,
    pub(crate) plural: String,
    pub(crate) namespace: Option<Name>,
    pub(crate) labels: String,
    pub(crate) fields: String,
}

impl Collection {
    /// Objects of the core group, such as `pods`, in `namespace`.
    pub fn core(plural: &str, namespace: &Name) -> Self {
        Self::new("v1", plural, Some(namespace))
    }

    /// Objects of any group.
    pub fn new(api_version: &str, plural: &str, namespace: Option<&Name>) -> Self {
        let (labels, fields) = Default::default();
        Self {
            api_version: api_version.into(),
            plural: plural.into(),
            namespace: namespace.cloned(),
            labels,
            fields,
        }
    }

    /// Narrows lists and watches by a label selector.
    #[must_use]
    pub fn labelled(self, labels: String) -> Self {
        Self { labels, ..self }
    }

    /// Narrows lists and watches by a field selector.
    #[must_use]
    pub fn with_fields(self, fields: String) -> Self {
        Self { fields, ..self }
    }
}
