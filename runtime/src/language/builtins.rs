//! Positions, shared memory, the operations of groups and subgroups, and the dot product of bytes.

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

/// The thread's position in the grid, as an index of an [`NdSlice`](crate::NdSlice). The last axis is along x, the one
/// before it along y, and all the others along z.
///
/// # Panics
///
/// On the host. It works only inside a launched kernel.
#[track_caller]
pub fn global_index<const N: usize>() -> [usize; N] {
    kernel_only("global_index")
}

/// The sum of four products of bytes. It is exact, uses the device's instruction for it, and works on the host too.
///
/// It is fastest on the bytes of a `u32`, which a kernel loads at once and never takes apart.
///
/// ```
/// use kernova::prelude::*;
///
/// #[kernel]
/// fn dots(a: &[u32], b: &[u32], sums: &mut [i32]) {
///     let bytes = |word: u32| word.to_le_bytes().map(|byte| byte as i8);
///     sums[global_id()] += dot4_i8(bytes(a[global_id()]), bytes(b[global_id()]));
/// }
///
/// let mut sums = [100];
/// dots(&[0x0403_02ffu32], &[0x0101_0105u32], &mut sums)?;
/// assert_eq!(sums, [100 + dot4_i8([-1, 2, 3, 4], [5, 1, 1, 1])]);
/// # kernova::Result::<()>::Ok(())
/// ```
#[inline]
pub fn dot4_i8(a: [i8; 4], b: [i8; 4]) -> i32 {
    (0..4).map(|at| i32::from(a[at]) * i32::from(b[at])).sum()
}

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
    ///
    /// ```
    /// use kernova::prelude::*;
    ///
    /// #[kernel(groups = 2, group_size = 2)]
    /// fn positions(x: &mut [u32]) {
    ///     assert_eq!(global_id(), group_id() * group_size() + local_id());
    ///     x[global_id()] = (10 * group_id() + local_id()) as u32;
    /// }
    ///
    /// let mut x = Tensor::from_slice(&Device::cpu(), &[0, 0, 0, 0], [4])?;
    /// positions(&mut x)?;
    /// assert_eq!(x.to_vec()?, [0, 1, 10, 11]);
    /// # kernova::Result::<()>::Ok(())
    /// ```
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
    ///
    /// ```
    /// use kernova::prelude::*;
    ///
    /// #[kernel(groups = 1, group_size = 4)]
    /// fn reverse(x: &mut [u32]) {
    ///     let mut tile = shared::<[u32; 4]>();
    ///     tile[local_id()] = x[local_id()];
    ///     barrier();
    ///     x[local_id()] = tile[3 - local_id()];
    /// }
    ///
    /// let mut x = Tensor::from_slice(&Device::cpu(), &[1, 2, 3, 4], [4])?;
    /// reverse(&mut x)?;
    /// assert_eq!(x.to_vec()?, [4, 3, 2, 1]);
    /// # kernova::Result::<()>::Ok(())
    /// ```
    fn shared<T>() -> T;
    /// Like [`shared`], for a slice whose length is any constant expression:
    /// `let mut ring = shared_slice::<f32>(N * (N + 1));`.
    fn shared_slice<T>(len: usize) -> &'static mut [T];
    /// A thread's own array of zeros, for a length that Rust allows in no array's type:
    /// `let sums = local_slice::<f32>(ROWS * COLUMNS);`.
    fn local_slice<T>(len: usize) -> &'static mut [T];
    /// Waits for all threads of the group, and orders their accesses to shared memory and tensors.
    ///
    /// Every thread of the group must reach it, or the build fails. The same goes for group and subgroup
    /// operations. [`shared`] has an example.
    fn barrier();

    /// The sum of `value` over the group. Every thread gets the result.
    ///
    /// ```
    /// use kernova::prelude::*;
    ///
    /// #[kernel(groups = 2, group_size = 2)]
    /// fn percent(x: &mut [u32]) {
    ///     let own = x[global_id()];
    ///     x[global_id()] = 100 * own / group_sum(own);
    /// }
    ///
    /// let mut x = Tensor::from_slice(&Device::cpu(), &[1, 3, 5, 5], [4])?;
    /// percent(&mut x)?;
    /// assert_eq!(x.to_vec()?, [25, 75, 50, 50]);
    /// # kernova::Result::<()>::Ok(())
    /// ```
    fn group_sum<T: Number>(value: T) -> T;
    /// The least `value` in the group. It skips NaN.
    fn group_min<T: Number>(value: T) -> T;
    /// The greatest `value` in the group. It skips NaN.
    fn group_max<T: Number>(value: T) -> T;
    /// The sum of `value` over the threads of the group that come before this one, x fastest.
    ///
    /// ```
    /// use kernova::prelude::*;
    ///
    /// #[kernel(groups = 1, group_size = 4)]
    /// fn offsets(x: &mut [u32]) {
    ///     x[local_id()] = group_prefix_sum(x[local_id()]);
    /// }
    ///
    /// let mut x = Tensor::from_slice(&Device::cpu(), &[3, 1, 4, 1], [4])?;
    /// offsets(&mut x)?;
    /// assert_eq!(x.to_vec()?, [0, 3, 4, 8]);
    /// # kernova::Result::<()>::Ok(())
    /// ```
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
    ///
    /// ```
    /// use kernova::prelude::*;
    ///
    /// /// One atomic for each subgroup, whatever its size.
    /// #[kernel(groups = 1, group_size = 64)]
    /// fn add_ids(sum: &[Atomic<u32>]) {
    ///     let partial = subgroup_sum(global_id() as u32);
    ///     if subgroup_lane() == 0 {
    ///         sum[0].fetch_add(partial);
    ///     }
    /// }
    ///
    /// let mut sum = Tensor::zeros(&Device::cpu(), [1])?;
    /// add_ids(&mut sum)?;
    /// assert_eq!(sum.to_vec()?, [(0..64).sum::<u32>()]);
    /// # kernova::Result::<()>::Ok(())
    /// ```
    fn subgroup_sum<T: Number>(value: T) -> T;
    /// The least `value` in the subgroup. It skips NaN.
    fn subgroup_min<T: Number>(value: T) -> T;
    /// The greatest `value` in the subgroup. It skips NaN.
    fn subgroup_max<T: Number>(value: T) -> T;
    /// The `value` of the thread in `lane`, modulo the subgroup size.
    fn subgroup_shuffle<T: Copy>(value: T, lane: usize) -> T;
    /// The `value` of the thread in lane `subgroup_lane() ^ mask`, modulo the subgroup size.
    ///
    /// ```
    /// use kernova::prelude::*;
    ///
    /// #[kernel(groups = 1, group_size = 4)]
    /// fn swap_pairs(x: &mut [u32]) {
    ///     x[local_id()] = subgroup_shuffle_xor(x[local_id()], 1);
    /// }
    ///
    /// let mut x = Tensor::from_slice(&Device::cpu(), &[1, 2, 3, 4], [4])?;
    /// swap_pairs(&mut x)?;
    /// assert_eq!(x.to_vec()?, [2, 1, 4, 3]);
    /// # kernova::Result::<()>::Ok(())
    /// ```
    fn subgroup_shuffle_xor<T: Copy>(value: T, mask: usize) -> T;
}
