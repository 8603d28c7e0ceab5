//! The kubelet's `$(NAME)`.

/// Keeps the kubelet from expanding `$(NAME)` and `$$` in `text`.
pub(crate) fn literal(text: &str) -> String {
    text.replace('$', "$$")
}

/// The names that the kubelet would look up to expand `text`.
pub(crate) fn references(mut text: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        loop {
            text = text.split_once('$')?.1;
            if let Some(inner) = text.strip_prefix('(') {
                let name;
                (name, text) = inner.split_once(')')?;
                return Some(name);
            }
            text = text.strip_prefix('$').unwrap_or(text);
        }
    })
}

#[test]
fn only_an_unescaped_and_closed_name_is_a_reference() {
    let found: Vec<_> = references("$(A)/$$(B)/$$$(C)/$x$(D$(E))/$(F").collect();
    assert_eq!(found, ["A", "C", "D$(E"]);
}
