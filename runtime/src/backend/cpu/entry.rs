//! The instances of a kernel, one for each instruction set, and the choice between them.
//!
//! Unoptimised vector code is slow to compile, and slower to run than a plain loop. So with debug
//! assertions only the one-lane instance exists, unless the `debug-simd` feature is on.

use std::sync::LazyLock;

use super::grid::Walk;
use super::sanitizer::Site;
use super::simd::Simd;
use super::simd::one::One;
use super::worker::Worker;
use crate::descriptor::Launch;

/// The code of a kernel.
pub trait Program {
    /// How many vectors it runs side by side: 1 or 2, or 0 if it is faster with one lane.
    const VECTORS: u32;
    /// It takes dot products of bytes, so it is also built for the processors that have an instruction for them.
    const HAS_DOTS: bool;

    /// Runs threads until the worker has no more, or one faults.
    ///
    /// # Safety
    /// The processor has `S`, and if `DOTS` its extension for dot products. The worker holds this kernel's arguments.
    unsafe fn run<S: Simd, const DOTS: bool>(worker: &Worker<'_>);
}

/// The bits of a kernel's specialization constants and tables.
pub trait Constants {
    const NUMBERS: &'static [u64];
    const TABLES: &'static [&'static [u64]];
}

impl Constants for () {
    const NUMBERS: &'static [u64] = &[];
    const TABLES: &'static [&'static [u64]] = &[];
}

/// Gives its block if this build has vectors. Otherwise rustc need not check it.
#[cfg(any(not(debug_assertions), feature = "debug-simd"))]
#[doc(hidden)]
#[macro_export]
macro_rules! __kernova_with_vectors {
    ($block:tt) => {
        $block
    };
}

#[cfg(not(any(not(debug_assertions), feature = "debug-simd")))]
#[doc(hidden)]
#[macro_export]
macro_rules! __kernova_with_vectors {
    ($block:tt) => {};
}

/// A kernel compiled for the CPU.
pub struct Entry {
    pub(super) outline: Outline,
    one: Option<Instance>,
    /// The widest first.
    vectors: &'static [Instance],
}

/// What the runtime must know about a kernel's code.
pub struct Outline {
    pub walk: Walk,
    /// A guess at the operations of one thread.
    pub operations: u32,
    /// Its threads have loops, whose length does not depend on data.
    pub is_even: bool,
    /// It asks about subgroups, or uses their operations.
    pub uses_subgroups: bool,
    pub sites: &'static [Site],
}

#[derive(Clone, Copy)]
pub(super) struct Instance {
    pub lanes: u32,
    /// The lanes of one register.
    pub width: u32,
    pub run: unsafe fn(&Worker<'_>),
    is_detected: fn() -> bool,
}

impl Instance {
    /// It is never chosen.
    #[allow(dead_code, reason = "some builds have no vectors")]
    const ABSENT: Instance = Instance { lanes: 1, width: 1, run: |_| (), is_detected: || false };
}

impl Entry {
    /// Unless `has_one_lane`, an optimized build with vectors has no one-lane instance.
    pub const fn new<P: Program>(has_one_lane: bool, outline: Outline) -> Entry {
        let (one, vectors) =
            (Instance { lanes: 1, width: 1, run: P::run::<One, false>, is_detected: || true }, vectors::<P>());
        Entry {
            outline,
            one: if has_one_lane || cfg!(debug_assertions) || vectors.is_empty() { Some(one) } else { None },
            vectors,
        }
    }

    /// The widest instance that the processor has and that `suits` accepts; else that of one lane.
    pub(super) fn widest(&self, suits: impl Fn(&Instance) -> bool) -> Option<Instance> {
        static MOST_LANES: LazyLock<usize> =
            LazyLock::new(|| super::setting("KERNOVA_CPU_LANES").unwrap_or(usize::MAX));
        let usable = |instance: &&Instance| {
            instance.width as usize <= *MOST_LANES && suits(instance) && (instance.is_detected)()
        };
        self.vectors.iter().find(usable).copied().or(self.one)
    }
}

impl Outline {
    /// A vector never spans two rows of threads.
    pub(super) fn suits(&self, launch: &Launch<'_>, instance: &Instance) -> bool {
        let [width, height, depth] = if self.walk == Walk::Rows { launch.threads } else { launch.group_size };
        // A subgroup is a run of consecutive threads, which does span rows.
        let holds_subgroups = !self.uses_subgroups || width % instance.lanes == 0 || (height, depth) == (1, 1);
        let is_half_empty = instance.width == 16 && width <= 8;
        holds_subgroups && !is_half_empty
    }
}

macro_rules! instances {
    ($($architecture:meta => $module:ident::$simd:ident, $features:literal, $dots:literal, $doubled:ty;)*) => {
        #[cfg(any(not(debug_assertions), feature = "debug-simd"))]
        #[allow(clippy::extra_unused_type_parameters, reason = "some architectures have no vectors")]
        const fn vectors<P: Program>() -> &'static [Instance] {
            &const {
                [$(
                    #[cfg($architecture)]
                    {
                        use super::simd::$module::$simd;

                        #[target_feature(enable = $features, enable = $dots)]
                        unsafe fn $module<P: Program, S: Simd>(worker: &Worker<'_>) {
                            // SAFETY: the caller has detected the features.
                            unsafe { P::run::<S, true>(worker) }
                        }

                        let (width, is_detected) = ($simd::LANES as u32, $simd::has_dots);
                        if !P::HAS_DOTS || P::VECTORS == 0 {
                            Instance::ABSENT
                        } else if P::VECTORS == 2 {
                            Instance { lanes: <$doubled>::LANES as u32, width, run: $module::<P, $doubled>, is_detected }
                        } else {
                            Instance { lanes: width, width, run: $module::<P, $simd>, is_detected }
                        }
                    },
                    #[cfg($architecture)]
                    {
                        use super::simd::$module::$simd;

                        #[target_feature(enable = $features)]
                        unsafe fn $module<P: Program, S: Simd>(worker: &Worker<'_>) {
                            // SAFETY: the caller has detected the features.
                            unsafe { P::run::<S, false>(worker) }
                        }

                        let (width, is_detected) = ($simd::LANES as u32, $simd::is_detected);
                        if P::VECTORS == 0 {
                            Instance { lanes: 1, width: 1, run: $module::<P, One>, is_detected }
                        } else if P::VECTORS == 2 {
                            Instance { lanes: <$doubled>::LANES as u32, width, run: $module::<P, $doubled>, is_detected }
                        } else {
                            Instance { lanes: width, width, run: $module::<P, $simd>, is_detected }
                        }
                    },
                )*]
            }
        }

        #[cfg(not(any(not(debug_assertions), feature = "debug-simd")))]
        #[expect(clippy::extra_unused_type_parameters, reason = "it stands in for the function above")]
        const fn vectors<P: Program>() -> &'static [Instance] {
            &[]
        }
    };
}

instances! {
    target_arch = "x86_64" => avx512::Avx512, "avx512f,avx512bw,avx512cd,avx512dq,avx512vl", "avx512vnni", Avx512;
    target_arch = "x86_64" => avx2::Avx2, "avx2,fma,f16c", "avxvnni", super::simd::twice::Twice<Avx2>;
    all(target_arch = "aarch64", target_endian = "little") => neon::Neon, "neon", "dotprod", super::simd::twice::Twice<Neon>;
}
