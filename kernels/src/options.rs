//! Option structs. They are `#[non_exhaustive]`, which rules out struct literals in other crates, so
//! each field has a method that sets it.

use kernova::{Error, Result};

/// Declares a struct whose fields are written `name: Type = default`. It may be generic over a number of axes.
macro_rules! options {
    (
        $(#[$attribute:meta])*
        $name:ident $(<$axes:ident>)? { $($(#[$doc:meta])* $field:ident: $ty:ty = $default:expr,)* }
    ) => {
        $(#[$attribute])*
        #[derive(Clone, Copy, Debug, PartialEq)]
        #[non_exhaustive]
        pub struct $name $(<const $axes: usize>)? {
            $(
                $(#[$doc])*
                #[doc = concat!("\n\nThe default is `", stringify!($default), "`.")]
                pub $field: $ty,
            )*
        }

        impl $(<const $axes: usize>)? Default for $name $(<$axes>)? {
            fn default() -> Self {
                $name { $($field: $default),* }
            }
        }

        impl $(<const $axes: usize>)? $name $(<$axes>)? {$(
            #[doc = concat!("These options, with another [`", stringify!($field), "`](field@Self::", stringify!($field), ").")]
            #[must_use]
            pub fn $field(mut self, $field: $ty) -> Self {
                self.$field = $field;
                self
            }
        )*}
    };
}

pub(crate) use options;

/// Refuses an option unless it `is_valid`, which `rule` puts in words.
pub(crate) fn require(operation: &'static str, name: &str, value: f64, is_valid: bool, rule: &str) -> Result<()> {
    if is_valid {
        return Ok(());
    }
    Err(Error::invalid_argument(operation, format!("`{name}` must be {rule}, but is {value}")))
}

pub(crate) fn require_not_negative(operation: &'static str, options: &[(&str, f64)]) -> Result<()> {
    options.iter().try_for_each(|&(name, value)| require(operation, name, value, value >= 0.0, "zero or more"))
}
