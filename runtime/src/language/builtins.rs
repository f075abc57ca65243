//! Positions, shared memory, and the operations of groups and subgroups.

use super::Float;

#[track_caller]
pub(super) fn kernel_only(name: &str) -> ! {
    panic!("`{name}` works only inside a launched kernel, and was called on the host")
}

/// A number that groups and subgroups can combine: a primitive integer or a [`Float`].
#[diagnostic::on_unimplemented(message = "groups combine integers and floats, not `{Self}`")]
pub trait Number: Copy + sealed::Number {}

mod sealed {
    pub trait Number {}
}

impl<T: Float> sealed::Number for T {}
impl<T: Copy + sealed::Number> Number for T {}

macro_rules! integers {
    ($($ty:ty)*) => { $(impl sealed::Number for $ty {})* };
}

integers!(u8 i8 u16 i16 u32 i32 u64 i64 usize isize);

macro_rules! builtins {
    ($($(#[$doc:meta])* fn $name:ident $(<$param:ident $(: $bound:ident)?>)? ($($argument:ident: $ty:ty),*) $(-> $output:ty)?;)*) => {$(
        $(#[$doc])*
        ///
        /// # Panics
        ///
        /// On the host. It works only inside a launched kernel.
        #[track_caller]
        pub fn $name $(<$param $(: $bound)?>)? ($($argument: $ty),*) $(-> $output)? {
            $(let _ = $argument;)*
            kernel_only(stringify!($name))
        }
    )*};
}

builtins! {
    /// The thread's position in the grid, along x.
    fn global_id() -> usize;
    /// The thread's position in the grid, along y.
    fn global_id_y() -> usize;
    /// The thread's position in the grid, along z.
    fn global_id_z() -> usize;
    /// The thread's position in its group, along x.
    fn local_id() -> usize;
    /// The thread's position in its group, along y.
    fn local_id_y() -> usize;
    /// The thread's position in its group, along z.
    fn local_id_z() -> usize;
    /// The group's position in the grid, along x.
    fn group_id() -> usize;
    /// The group's position in the grid, along y.
    fn group_id_y() -> usize;
    /// The group's position in the grid, along z.
    fn group_id_z() -> usize;
    /// The number of threads of a group along x.
    fn group_size() -> usize;
    /// The number of threads of a group along y.
    fn group_size_y() -> usize;
    /// The number of threads of a group along z.
    fn group_size_z() -> usize;
    /// The number of groups along x.
    fn group_count() -> usize;
    /// The number of groups along y.
    fn group_count_y() -> usize;
    /// The number of groups along z.
    fn group_count_z() -> usize;

    /// Memory that all threads of a group share, which starts at zero. Give it a name
    /// at once: `let mut tile = shared::<[[f32; 16]; 16]>();`.
    fn shared<T>() -> T;
    /// Like [`shared`], for a slice whose length is any constant expression.
    fn shared_slice<T>(len: usize) -> &'static mut [T];
    /// Waits for all threads of the group, and orders their shared and buffer accesses.
    fn barrier();

    /// The sum of `value` over the group.
    fn group_sum<T: Number>(value: T) -> T;
    /// The least `value` in the group. It skips NaN.
    fn group_min<T: Number>(value: T) -> T;
    /// The greatest `value` in the group. It skips NaN.
    fn group_max<T: Number>(value: T) -> T;
    /// The sum of `value` over the threads of the group that come before this one, x fastest.
    fn group_prefix_sum<T: Number>(value: T) -> T;
    /// Whether `condition` holds in any thread of the group.
    fn group_any(condition: bool) -> bool;
    /// Whether `condition` holds in every thread of the group.
    fn group_all(condition: bool) -> bool;

    /// The number of lanes of a subgroup: a power of two that depends on the device. The last
    /// subgroup of a group may have fewer threads.
    fn subgroup_size() -> usize;
    /// The subgroup's position in its group.
    fn subgroup_id() -> usize;
    /// The number of subgroups of a group.
    fn subgroup_count() -> usize;
    /// The thread's position in its subgroup.
    fn subgroup_lane() -> usize;
    /// The sum of `value` over the subgroup.
    fn subgroup_sum<T: Number>(value: T) -> T;
    /// The least `value` in the subgroup. It skips NaN.
    fn subgroup_min<T: Number>(value: T) -> T;
    /// The greatest `value` in the subgroup. It skips NaN.
    fn subgroup_max<T: Number>(value: T) -> T;
    /// The `value` of the thread in `lane`, modulo the subgroup size.
    fn subgroup_shuffle<T: Copy>(value: T, lane: usize) -> T;
    /// The `value` of the thread in lane `subgroup_lane() ^ mask`, modulo the subgroup size.
    fn subgroup_shuffle_xor<T: Copy>(value: T, mask: usize) -> T;
}
