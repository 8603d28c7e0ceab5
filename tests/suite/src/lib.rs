//! The manual's Rust examples, as doctests. The other tests are in `tests/`.

#[cfg(doctest)]
mod manual {
    #[doc = include_str!("../../../README.md")]
    struct Readme;

    #[doc = include_str!("../../../docs/embedding.md")]
    struct Embedding;

    #[doc = include_str!("../../../docs/exec.md")]
    struct Exec;

    #[doc = include_str!("../../../docs/hodei.md")]
    struct Hodei;

    #[doc = include_str!("../../../docs/plugins.md")]
    struct Plugins;

    #[doc = include_str!("../../../docs/pools.md")]
    struct Pools;

    #[doc = include_str!("../../../docs/swapping.md")]
    struct Swapping;
}
