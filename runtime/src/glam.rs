//! The [glam](https://docs.rs/glam) crate, with its vectors, matrices and quaternions made ready for kernels.
//!
//! Kernels can use `Vec2`, `Vec3` and `Vec4`, their `DVec`, `IVec`, `UVec` and `BVec` forms, `Mat2`, `Mat3`, `Mat4`, `Quat`,
//! and their constructor functions. Tensors can hold them. Import them from here.
//!
//! ```
//! use kernova::glam::{Vec3, vec3};
//! use kernova::prelude::*;
//!
//! #[kernel]
//! fn bounce(normal: Vec3, rays: &mut [Vec3]) {
//!     rays[global_id()] = rays[global_id()].reflect(normal);
//! }
//!
//! let mut rays = Tensor::from_slice(&Device::cpu(), &[vec3(1.0, -2.0, 0.0)], [1])?;
//! bounce(Vec3::Y, &mut rays)?;
//! assert_eq!(rays.to_vec()?, [vec3(1.0, 2.0, 0.0)]);
//! # kernova::Result::<()>::Ok(())
//! ```

#[doc(no_inline)]
pub use ::glam::*;

use crate::element::Layout;
use crate::generated::arguments::{Argument, Scalars};
use crate::generated::constant::Components;
use crate::{Element, Result};

/// Defines the macro through which `#[kernel]` finds a name. `$d` is a dollar sign.
macro_rules! carrier {
    ($d:tt $id:tt $name:ident $carrier:ident) => {
        #[doc(hidden)]
        #[macro_export]
        macro_rules! $carrier {
            ({ $d($d next:tt)* } $d($d state:tt)*) => { $d($d next)*! { $d($d state)* [{ $id Glam $name {} "" [] [] {} }] } };
        }
        #[doc(hidden)]
        pub use $carrier as $name;
    };
}

macro_rules! types {
    ($d:tt $($name:ident $id:tt $carrier:ident, $function:ident $function_id:tt $function_carrier:ident: [$number:ty; $len:literal] $align:literal;)*) => {$(
        carrier!($d $id $name $carrier);
        carrier!($d $function_id $function $function_carrier);

        // Kernels lay a type out without seeing it.
        const _: () = assert!(
            size_of::<$name>() == size_of::<[$number; $len]>() && align_of::<$name>() <= $align && ($align < 16 || align_of::<$name>() == 16),
            "Kernova needs glam's usual layout, which its features `scalar-math` and `cuda` change"
        );

        // SAFETY: the type is its numbers, in order, and nothing else.
        #[diagnostic::do_not_recommend]
        unsafe impl Components<$name> for $name {
            type Number = $number;
            const STRIDE: usize = 1;
        }

        // SAFETY: as for the array that it is.
        unsafe impl Layout for $name {
            type Stored = u8;
            const SMALLEST_SCALAR: usize = size_of::<$number>();
            const DATA_BYTES: usize = size_of::<$name>();
            const HAS_INVALID: bool = <$number>::HAS_INVALID;

            fn is_valid(bytes: &[u8]) -> bool {
                <[$number; $len]>::is_valid(bytes)
            }

            fn write_scalars(&self, bytes: &mut [u8]) {
                numbers::<_, $len>(self).write_scalars(bytes);
            }
        }

        impl Element for $name {}

        // SAFETY: as above.
        unsafe impl crate::Flatten for $name {
            type Part = $number;
            const PARTS: usize = $len;
        }

        impl Argument for $name {
            const SCALARS: usize = $len;

            #[inline]
            fn split(&self, scalars: &mut Scalars<'_>) -> Result<()> {
                numbers::<_, $len>(self).split(scalars)
            }
        }
    )*};
}

macro_rules! splats {
    ($($number:ty: $($vector:ty)*;)*) => {$($(
        // SAFETY: with no stride, each component is the number itself.
        #[diagnostic::do_not_recommend]
        unsafe impl Components<$vector> for $number {
            type Number = $number;
            const STRIDE: usize = 0;
        }
    )*)*};
}

#[inline]
fn numbers<T: Components<T>, const N: usize>(value: &T) -> [T::Number; N] {
    std::array::from_fn(|position| crate::generated::constant::component::<T, T>(value, position))
}

types! {
    $
    Vec2 16 __kernova_Vec2, vec2 17 __kernova_vec2: [f32; 2] 4;
    Vec3 18 __kernova_Vec3, vec3 19 __kernova_vec3: [f32; 3] 4;
    Vec4 20 __kernova_Vec4, vec4 21 __kernova_vec4: [f32; 4] 16;
    DVec2 22 __kernova_DVec2, dvec2 23 __kernova_dvec2: [f64; 2] 8;
    DVec3 24 __kernova_DVec3, dvec3 25 __kernova_dvec3: [f64; 3] 8;
    DVec4 26 __kernova_DVec4, dvec4 27 __kernova_dvec4: [f64; 4] 8;
    IVec2 28 __kernova_IVec2, ivec2 29 __kernova_ivec2: [i32; 2] 4;
    IVec3 30 __kernova_IVec3, ivec3 31 __kernova_ivec3: [i32; 3] 4;
    IVec4 32 __kernova_IVec4, ivec4 33 __kernova_ivec4: [i32; 4] 4;
    UVec2 34 __kernova_UVec2, uvec2 35 __kernova_uvec2: [u32; 2] 4;
    UVec3 36 __kernova_UVec3, uvec3 37 __kernova_uvec3: [u32; 3] 4;
    UVec4 38 __kernova_UVec4, uvec4 39 __kernova_uvec4: [u32; 4] 4;
    BVec2 40 __kernova_BVec2, bvec2 41 __kernova_bvec2: [bool; 2] 1;
    BVec3 42 __kernova_BVec3, bvec3 43 __kernova_bvec3: [bool; 3] 1;
    BVec4 44 __kernova_BVec4, bvec4 45 __kernova_bvec4: [bool; 4] 1;
    Mat2 46 __kernova_Mat2, mat2 47 __kernova_mat2: [f32; 4] 16;
    Mat3 48 __kernova_Mat3, mat3 49 __kernova_mat3: [f32; 9] 4;
    Mat4 50 __kernova_Mat4, mat4 51 __kernova_mat4: [f32; 16] 16;
    Quat 52 __kernova_Quat, quat 53 __kernova_quat: [f32; 4] 16;
}

splats! {
    f32: Vec2 Vec3 Vec4;
    f64: DVec2 DVec3 DVec4;
    i32: IVec2 IVec3 IVec4;
    u32: UVec2 UVec3 UVec4;
    bool: BVec2 BVec3 BVec4;
}
