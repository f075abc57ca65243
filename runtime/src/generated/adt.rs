//! Makes the structs and enums of kernels elements and arguments.
//!
//! The bounds are higher-ranked so that rustc accepts them even when they are false: a struct that
//! holds a reference, or is not `Copy`, is then simply no element.

/// For a `repr(C)` struct, given all of its fields.
#[doc(hidden)]
#[macro_export]
macro_rules! __kernova_structure {
    ([$($params:tt)*] [$name:ty] [$($bounds:tt)*] { $($field:tt: $ty:ty),* }) => {
        $crate::__private::adt! {
            [$($params)*] [$name] [$($bounds)*] [$($ty),*]
            {
                const SMALLEST_SCALAR: usize = $crate::__private::smallest(&[$(<$ty as $crate::__private::Layout>::SMALLEST_SCALAR),*]);
                const DATA_BYTES: usize = 0 $(+ <$ty as $crate::__private::Layout>::DATA_BYTES)*;
                const HAS_INVALID: bool = false $(|| <$ty as $crate::__private::Layout>::HAS_INVALID)*;
                const TEARS: bool = false $(|| <$ty as $crate::__private::Layout>::TEARS)*;

                fn is_valid(_bytes: &[u8]) -> bool {
                    true $(&& <$ty as $crate::__private::Layout>::is_valid(&_bytes[::core::mem::offset_of!(Self, $field)..]))*
                }

                fn write_scalars(&self, _bytes: &mut [u8]) {
                    $($crate::__private::Layout::write_scalars(&self.$field, &mut _bytes[::core::mem::offset_of!(Self, $field)..]);)*
                }
            }
            {
                const SCALARS: usize = 0 $(+ <$ty as $crate::__private::Argument>::SCALARS)*;

                #[inline]
                fn split(&self, _scalars: &mut $crate::__private::Scalars<'_>) -> $crate::Result<()> {
                    $($crate::__private::Argument::split(&self.$field, _scalars)?;)*
                    ::core::result::Result::Ok(())
                }
            }
        }
    };
}

/// For an enum whose tag has this type, given whether it is `repr(C)`, and each variant's tag and fields.
#[doc(hidden)]
#[macro_export]
macro_rules! __kernova_enumeration {
    (
        [$($params:tt)*] [$name:ty] [$($bounds:tt)*] $tag:ty, $is_c:expr;
        $($variant:ident = ($value:expr) { $($field:tt $local:ident: $ty:ty),* })*
    ) => {
        #[allow(dead_code, unreachable_pub, clippy::all, clippy::pedantic)]
        impl<$($params)*> $name where $($bounds)* {
            #[doc(hidden)]
            pub const fn kernova_tag(&self) -> $tag {
                match self { $(Self::$variant { .. } => $value,)* }
            }

            /// Where the fields of each variant start.
            const KERNOVA_START: usize = {
                let mut _start = ::core::mem::size_of::<$tag>();
                $($(if $is_c { _start = _start.next_multiple_of(::core::mem::align_of::<$ty>()); })*)*
                _start
            };
        }

        $crate::__private::adt! {
            [$($params)*] [$name] [$($bounds)*] [$($($ty,)*)* $tag]
            {
                const SMALLEST_SCALAR: usize =
                    $crate::__private::smallest(&[::core::mem::size_of::<$tag>(), $($(<$ty as $crate::__private::Layout>::SMALLEST_SCALAR,)*)*]);
                const DATA_BYTES: usize = ::core::mem::size_of::<$tag>();
                const HAS_INVALID: bool = true;
                const TEARS: bool = false $($(|| <$ty as $crate::__private::Layout>::HAS_INVALID)*)*;

                fn is_valid(bytes: &[u8]) -> bool {
                    let mut _end = Self::KERNOVA_START;
                    $(if bytes.starts_with(&<$tag>::to_ne_bytes($value)) {
                        return true $(&& <$ty as $crate::__private::Layout>::is_valid(&bytes[$crate::__private::next_field::<$ty>(&mut _end)..]))*;
                    })*
                    false
                }

                fn write_scalars(&self, bytes: &mut [u8]) {
                    let mut _end = Self::KERNOVA_START;
                    $crate::__private::Layout::write_scalars(&self.kernova_tag(), bytes);
                    match self {$(Self::$variant { $($field: $local),* } => {
                        $($crate::__private::Layout::write_scalars($local, &mut bytes[$crate::__private::next_field::<$ty>(&mut _end)..]);)*
                    })*}
                }
            }
            {
                const SCALARS: usize = 1 $($(+ <$ty as $crate::__private::Argument>::SCALARS)*)*;

                #[inline]
                #[allow(unreachable_patterns)]
                fn split(&self, scalars: &mut $crate::__private::Scalars<'_>) -> $crate::Result<()> {
                    $crate::__private::Argument::split(&self.kernova_tag(), scalars)?;
                    $(match self {
                        Self::$variant { $($field: $local),* } => { $($crate::__private::Argument::split($local, scalars)?;)* }
                        _ => { $(scalars.skip::<$ty>();)* }
                    })*
                    ::core::result::Result::Ok(())
                }
            }
        }
    };
}

/// The impls for a type with fields of these types, given the insides of `Layout` and `Argument`.
#[doc(hidden)]
#[macro_export]
macro_rules! __kernova_adt {
    ([$($params:tt)*] [$name:ty] [$($bounds:tt)*] [$($ty:ty),*] { $($layout:tt)* } { $($argument:tt)* }) => {
        // SAFETY: the fields are elements, and the type adds only padding and a tag, which is checked.
        #[allow(clippy::all, clippy::pedantic, non_shorthand_field_patterns)]
        unsafe impl<$($params)*> $crate::__private::Layout for $name where $(for<'kernova> $ty: $crate::Element,)* $($bounds)* {
            type Stored = u8;
            $($layout)*
        }

        impl<$($params)*> $crate::Element for $name
        where
            for<'kernova> Self: ::core::marker::Copy + ::core::marker::Send + ::core::marker::Sync + 'static,
            $(for<'kernova> $ty: $crate::Element,)*
            $($bounds)*
        {
        }

        #[allow(clippy::all, clippy::pedantic, non_shorthand_field_patterns)]
        impl<$($params)*> $crate::__private::Argument for $name where $(for<'kernova> $ty: $crate::__private::Argument,)* $($bounds)* {
            $($argument)*
        }
    };
}

/// The offset of a field that follows `end`, which moves past it.
#[inline]
pub const fn next_field<T>(end: &mut usize) -> usize {
    let start = end.next_multiple_of(align_of::<T>());
    *end = start + size_of::<T>();
    start
}
