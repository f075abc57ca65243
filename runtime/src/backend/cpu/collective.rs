//! Group and subgroup operations. Each combines numbers in one fixed order for a given lane count.
//!
//! Those of a [`Group`] work on slots that hold an operand for each of its vectors, which is their one
//! condition for safety. With one lane, a subgroup is a run of vectors.

#![expect(clippy::missing_safety_doc, reason = "the module states the one condition")]

use kernova_macros::inline_in_release;

use super::grid::{EMULATED_SUBGROUP, Group};
use super::lanes::linear;
use super::scratch::Slots;
use super::simd::{Integer, Number, Scalar, Simd, U32Of, from_fn, lane, optimized, reinterpret};

/// A way to combine numbers.
#[inline_in_release]
pub trait Reduction {
    /// Its place in [`Scalar::NEUTRAL`].
    const NUMBER: usize;

    fn apply<V: Number>(a: V, b: V) -> V;

    fn neutral<V: Number>() -> V {
        V::splat(V::Scalar::NEUTRAL[Self::NUMBER])
    }

    /// Combines all lanes, as a tree.
    fn of_lanes<V: Number>(a: V) -> V::Scalar {
        optimized!(V::Simd, {
            let (mut a, mut distance) = (a, V::Simd::LANES as u32 / 2);
            while distance > 0 {
                a = Self::apply(a, shuffle(a, Integer::xor(linear(0, 1), Number::splat(distance))));
                distance /= 2;
            }
            lane(a, 0)
        })
    }
}

macro_rules! reductions {
    ($($name:ident: $number:literal, $operation:ident;)*) => {$(
        pub struct $name;

        #[inline_in_release]
        impl Reduction for $name {
            const NUMBER: usize = $number;

            fn apply<V: Number>(a: V, b: V) -> V {
                V::$operation(a, b)
            }
        }
    )*};
}

reductions! { Sum: 0, add; Min: 1, min; Max: 2, max; Product: 3, mul; }

/// Gives each lane the lane of `a` that `from` names, modulo the lane count.
#[inline_in_release]
pub fn shuffle<V: Number>(a: V, from: U32Of<V>) -> V {
    if size_of::<V::Scalar>() == 4 {
        reinterpret(V::Simd::permute(reinterpret(a), from))
    } else {
        from_fn(|at| lane(a, lane(from, at) as usize))
    }
}

/// Gives each lane the sum of those before it.
#[inline_in_release]
pub fn prefix_sum<V: Number>(a: V) -> V {
    optimized!(V::Simd, {
        let (mut sums, mut distance) = (moved_up(a, 1), 1);
        while distance < V::Simd::LANES as u32 {
            sums = V::add(moved_up(sums, distance), sums);
            distance *= 2;
        }
        sums
    })
}

/// Moves each lane up, and fills with zeros.
#[inline_in_release]
fn moved_up<V: Number>(a: V, distance: u32) -> V {
    let is_filled = U32Of::<V>::less(linear(0, 1), Number::splat(distance));
    V::select(is_filled, V::splat(Scalar::from_wide_bits(0)), shuffle(a, linear(distance.wrapping_neg(), 1)))
}

#[inline_in_release]
impl<S: Simd> Group<'_, S> {
    pub unsafe fn reduce<R: Reduction, V: Number<Simd = S>>(&self, operands: Slots<V>) -> V::Scalar {
        let mut total = R::neutral();
        for place in self.vectors() {
            // SAFETY: each vector has its operand.
            let operand = V::select(place.mask, unsafe { operands.get(place.index) }, R::neutral());
            total = R::apply(total, operand);
        }
        R::of_lanes(total)
    }

    /// This and the next two replace the operands with the results.
    pub unsafe fn prefix_sum<V: Number<Simd = S>>(&self, operands: Slots<V>) {
        let zero = V::splat(Scalar::from_wide_bits(0));
        let mut before = zero;
        for place in self.vectors() {
            // SAFETY: each vector has its operand.
            let operand = V::select(place.mask, unsafe { operands.get(place.index) }, zero);
            let sums = V::add(before, prefix_sum(operand));
            // SAFETY: as above.
            unsafe { operands.set(place.index, sums) };
            before = V::splat(lane(V::add(sums, operand), S::LANES - 1));
        }
    }

    pub unsafe fn reduce_subgroups<R: Reduction, V: Number<Simd = S>>(&self, operands: Slots<V>) {
        // SAFETY: each vector has its operand.
        unsafe {
            if const { S::LANES == 1 } {
                for subgroup in self.emulated(operands).chunks_mut(EMULATED_SUBGROUP as usize) {
                    subgroup.fill(subgroup.iter().fold(R::neutral(), |total, &a| R::apply(total, a)));
                }
                return;
            }
            for place in self.vectors() {
                let operand = V::select(place.mask, operands.get(place.index), R::neutral());
                operands.set(place.index, V::splat(R::of_lanes(operand)));
            }
        }
    }

    pub unsafe fn shuffle<V: Number<Simd = S>>(&self, operands: Slots<V>, from: Slots<S::U32>) {
        const SIZE: usize = EMULATED_SUBGROUP as usize;
        // SAFETY: each vector has both operands.
        unsafe {
            if const { S::LANES == 1 } {
                for (subgroup, from) in self.emulated(operands).chunks_mut(SIZE).zip(self.emulated(from).chunks(SIZE)) {
                    let old: [V; SIZE] = std::array::from_fn(|at| subgroup[at % subgroup.len()]);
                    subgroup.iter_mut().zip(from).for_each(|(new, &from)| *new = old[lane(from, 0) as usize % SIZE]);
                }
                return;
            }
            for place in self.vectors() {
                operands.set(place.index, shuffle(operands.get(place.index), from.get(place.index)));
            }
        }
    }

    unsafe fn emulated<'slots, T>(&self, slots: Slots<T>) -> &'slots mut [T] {
        // SAFETY: with one lane there is a slot for each thread, and nothing else uses them now.
        unsafe { std::slice::from_raw_parts_mut(slots.0, self.threads()) }
    }
}
