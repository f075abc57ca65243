//! Compiles and runs the code in the README and in `docs/`, as documentation tests.

macro_rules! pages {
    ($($name:ident: $path:literal,)*) => {$(
        #[cfg(doctest)]
        #[doc = include_str!($path)]
        mod $name {}
    )*};
}

pages! {
    readme: "../README.md",
    graphs: "../docs/graphs.md",
    language: "../docs/language.md",
    runtime: "../docs/runtime.md",
    tutorial: "../docs/tutorial.md",
}
