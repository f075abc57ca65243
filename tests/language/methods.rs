//! Inherent impls and operators in a kernel module.

use kernova::prelude::*;

#[kernel]
mod algebra {
    use std::cmp::Ordering;
    use std::iter::Sum;
    use std::marker::PhantomData;
    use std::ops::{Add, AddAssign, Deref, DerefMut, Index, IndexMut, Mul, Neg, Not, Shl, Sub};

    const STEP: Pair = Pair { x: 1, y: -2 };

    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
    pub struct Pair {
        pub x: i32,
        y: i32,
    }

    impl Pair {
        pub const ZERO: Self = Self::new(0, 0);
        pub const AXES: [Pair; 2] = [Pair::new(1, 0), Pair::new(0, 1)];
        pub const RANK: usize = 2;

        pub const fn new(x: i32, y: i32) -> Self {
            Self { x, y }
        }

        pub fn digest(self) -> i32 {
            self.x * 101 + self.y
        }

        pub fn dot(&self, other: &Self) -> i32 {
            self.x * other.x + self.y * other.y
        }

        pub fn advance(&mut self) -> &mut Self {
            *self += STEP;
            self
        }

        pub fn map(self, f: impl Fn(i32) -> i32) -> Self {
            Self::new(f(self.x), f(self.y))
        }

        #[host]
        pub fn describe(&self) -> String {
            format!("{self:?}")
        }
    }

    impl Add for Pair {
        type Output = Self;

        fn add(self, other: Self) -> Self::Output {
            Pair::new(self.x + other.x, self.y + other.y)
        }
    }

    impl Sub<&Pair> for &Pair {
        type Output = Pair;

        fn sub(self, other: &Pair) -> Pair {
            *self + -*other
        }
    }

    impl Mul<i32> for Pair {
        type Output = Pair;

        fn mul(self, factor: i32) -> Pair {
            self.map(|part| part * factor)
        }
    }

    impl Mul<Pair> for i32 {
        type Output = Pair;

        fn mul(self, pair: Pair) -> Pair {
            pair * (self + 1)
        }
    }

    impl Mul for Pair {
        type Output = i32;

        fn mul(self, other: Pair) -> i32 {
            self.dot(&other)
        }
    }

    impl Shl<u8> for Pair {
        type Output = Pair;

        fn shl(self, by: u8) -> Pair {
            self.map(|part| part << by)
        }
    }

    impl Neg for Pair {
        type Output = Pair;

        fn neg(self) -> Pair {
            self * -1
        }
    }

    impl Not for Pair {
        type Output = bool;

        fn not(self) -> bool {
            self == Self::ZERO
        }
    }

    impl AddAssign for Pair {
        fn add_assign(&mut self, other: Self) {
            *self = *self + other;
        }
    }

    impl Index<usize> for Pair {
        type Output = i32;

        fn index(&self, axis: usize) -> &i32 {
            match axis {
                0 => &self.x,
                1 => &self.y,
                _ => panic!("no such axis"),
            }
        }
    }

    impl IndexMut<usize> for Pair {
        fn index_mut(&mut self, axis: usize) -> &mut i32 {
            if axis == 0 { &mut self.x } else { &mut self.y }
        }
    }

    impl From<i32> for Pair {
        fn from(both: i32) -> Self {
            Pair::new(both, both)
        }
    }

    impl From<(i32, i32)> for Pair {
        fn from((x, y): (i32, i32)) -> Self {
            Pair { x, y }
        }
    }

    impl From<Pair> for i64 {
        fn from(pair: Pair) -> i64 {
            pair.digest().into()
        }
    }

    impl Sum for Pair {
        fn sum<I: Iterator<Item = Pair>>(pairs: I) -> Pair {
            pairs.fold(Pair::default(), Add::add)
        }
    }

    impl std::fmt::Display for Pair {
        fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
            formatter.write_str(&self.describe())
        }
    }

    /// Ordered by its size alone.
    #[derive(Clone, Copy)]
    pub struct BySize(pub i32);

    impl PartialEq for BySize {
        fn eq(&self, other: &Self) -> bool {
            self.0.abs() == other.0.abs()
        }
    }

    impl Eq for BySize {}

    impl PartialOrd for BySize {
        fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
            Some(self.cmp(other))
        }
    }

    impl Ord for BySize {
        fn cmp(&self, other: &Self) -> Ordering {
            self.0.abs().cmp(&other.0.abs())
        }
    }

    /// Its `Ord` is the reverse of its operators.
    #[derive(Clone, Copy, PartialEq, Eq, PartialOrd)]
    #[allow(clippy::derive_ord_xor_partial_ord)]
    pub struct Backwards(pub i32);

    #[allow(clippy::derive_ord_xor_partial_ord)]
    impl Ord for Backwards {
        fn cmp(&self, other: &Self) -> Ordering {
            other.0.cmp(&self.0)
        }
    }

    /// Counts how often it has been cloned.
    pub struct Generation(pub i32);

    impl Clone for Generation {
        fn clone(&self) -> Self {
            Self(self.0 + 1)
        }
    }

    impl Default for Generation {
        fn default() -> Self {
            Generation(7)
        }
    }

    #[derive(Clone, Default)]
    pub struct Family {
        pub first: Generation,
        pub rest: [Generation; 2],
        pub guest: Option<Generation>,
    }

    pub struct Unit(pub Pair);

    impl Deref for Unit {
        type Target = Pair;

        fn deref(&self) -> &Pair {
            &self.0
        }
    }

    impl DerefMut for Unit {
        fn deref_mut(&mut self) -> &mut Pair {
            &mut self.0
        }
    }

    #[derive(Clone, Copy)]
    pub struct Vector<T, const N: usize>(pub [T; N]);

    impl<T: Copy + Default + Add<Output = T> + Mul<Output = T>, const N: usize> Vector<T, N> {
        pub const LEN: usize = N;

        pub fn splat(value: T) -> Self {
            Self([value; N])
        }

        pub fn dot(self, other: Self) -> T {
            (0..N).fold(T::default(), |sum, k| sum + self.0[k] * other.0[k])
        }
    }

    impl<T: Copy + Add<Output = T>, const N: usize> Add for Vector<T, N> {
        type Output = Self;

        fn add(self, other: Self) -> Self {
            Vector(std::array::from_fn(|k| self.0[k] + other.0[k]))
        }
    }

    pub struct Metres;

    pub struct Length<U> {
        pub value: i32,
        unit: PhantomData<U>,
    }

    impl<U> Length<U> {
        pub fn new(value: i32, _: U) -> Self {
            Length { value, unit: PhantomData }
        }
    }

    pub struct Grid<'a> {
        pub cells: &'a mut [i32],
        pub width: usize,
    }

    impl Grid<'_> {
        pub fn row(&self, row: usize) -> &[i32] {
            &self.cells[row * self.width..][..self.width]
        }
    }

    impl Index<(usize, usize)> for Grid<'_> {
        type Output = i32;

        fn index(&self, (row, col): (usize, usize)) -> &i32 {
            &self.cells[row * self.width + col]
        }
    }

    impl IndexMut<(usize, usize)> for Grid<'_> {
        fn index_mut(&mut self, (row, col): (usize, usize)) -> &mut i32 {
            &mut self.cells[row * self.width + col]
        }
    }

    pub fn norm(pair: &Pair) -> i32 {
        pair.dot(pair)
    }

    pub fn stretched(pair: impl Into<Pair>) -> Pair {
        pair.into() * 3
    }

    pub fn largest<T: Ord + Copy>(a: T, b: T, c: T) -> T {
        if a.cmp(&c).is_lt() { c.max(b) } else { a.max(b) }
    }

    /// Returns nothing, and is no entry point.
    pub fn reset(pair: &mut Pair) {
        *pair = Pair::ZERO;
    }
}

use algebra::{Backwards, BySize, Family, Generation, Grid, Length, Metres, Pair, Unit, Vector};

const FACTOR: i32 = 5;
const CORNER: Pair = Pair::new(4, 9);

agree! {
    fn methods_take_self_in_every_way(a: i32, b: i32) {
        let mut pair = Pair::new(a, b);
        pair.advance().advance().x += 3;
        let through = &&pair;
        let moved = Pair::new(b, 1).advance().digest();
        through.dot(&Pair::AXES[(a & 1) as usize]) + through.digest() + moved + Pair::digest(pair.map(|x| x + Pair::RANK as i32))
    }

    fn operators_are_chosen_by_both_types(a: i32, b: i32) {
        let (p, q) = (Pair::new(a, b), Pair::new(b, 2));
        let mut sum = p + q * 2 + 3 * -p + (&p - &q) + (q << 2) + p * FACTOR;
        sum += CORNER;
        (sum + CORNER).digest() + p * q + !p as i32
    }

    fn indexing_reads_and_writes(a: i32, b: i32) {
        let (mut pair, axis) = (Pair::new(a, b), (a & 1) as usize);
        pair[axis] += 10;
        pair[1] = pair[1 - axis] * 2;
        let mut cells = [a, b, 3, 4, 5, 6];
        let mut grid = Grid { cells: &mut cells, width: 3 };
        grid[(axis, 2)] += grid[(0, 1)];
        pair.digest() + grid.row(axis).iter().sum::<i32>()
    }

    fn conversions_find_their_impls(a: i32, b: i32) {
        let (p, q): (Pair, Pair) = (a.into(), (a, 2).into());
        let total: Pair = [p, q, Pair::from(b), algebra::stretched(4), algebra::stretched(p)].into_iter().sum();
        i64::from(total) as i32
    }

    fn derives_compare_field_by_field(a: i32, b: i32) {
        let (p, q) = (Pair::new(a & 1, b), Pair::new(b & 1, a));
        (p < q) as i32 + 2 * (p >= q) as i32 + 4 * (p != q) as i32 + 8 * p.cmp(&q) as i32 + 32 * p.max(q).digest()
    }

    fn a_type_may_have_its_own_order(a: i32, b: i32) {
        let (p, q) = (BySize(a), BySize(b));
        let mut all = [q, BySize(-2), p];
        all.sort();
        let ties = ((p, 1) < (q, 2)) as i32 + 2 * (p == q) as i32 + 4 * (Some(p) != Some(q)) as i32 + 8 * (p <= q) as i32;
        ties + 16 * algebra::largest(p, q, BySize(3)).0 + 1000 * all[1].0 + 7 * algebra::largest(a, b, 2)
    }

    fn clone_and_default_run_the_code_of_each_part(a: i32, b: i32) {
        let family = Family { first: Generation(a), guest: (b > 0).then_some(Generation(b)), ..Default::default() };
        let copy = family.clone().clone();
        copy.first.0 + 10 * copy.rest[1].0 + 100 * copy.guest.map_or(0, |guest| guest.clone().0) + family.first.0
    }

    fn what_std_leaves_to_ord_does_not_use_the_operators(a: i32, b: i32) {
        let all = [Backwards(a), Backwards(b)];
        let found = [Backwards(7), Backwards(2), Backwards(0)].binary_search(&all[0]).unwrap_or(9) as i32;
        let orders = (all[0], 1).cmp(&(all[1], 1)) as i32 + 3 * all.cmp(&[Backwards(1); 2]) as i32 + 9 * (all[0] < all[1]) as i32;
        all.iter().max().unwrap().0 + 50 * all.into_iter().min_by_key(|&key| key).unwrap().0 + 5000 * found + 50_000 * orders
    }

    fn the_last_of_a_fill_is_moved(a: i32, b: i32) {
        let mut all = [Generation(0), Generation(0), Generation(0)];
        all.fill(Generation(a));
        all[0].0 + 10 * all[2].0 + 100 * std::iter::repeat_n(Generation(b), 2).map(|each| each.0).sum::<i32>() + std::mem::take(&mut all[2]).0 + all[2].0
    }

    fn a_constant_has_the_only_type_with_its_method(a: i32, b: i32) {
        CORNER.dot(&Pair::new(a, b))
    }

    fn deref_reaches_fields_methods_and_parameters(a: i32, b: i32) {
        let mut unit = Unit(Pair::new(a, b));
        unit.x += 1;
        unit.advance();
        unit[1] += 2;
        let before = algebra::norm(&unit) + unit.digest() + (*unit * 2).x;
        algebra::reset(&mut unit);
        before + unit.x
    }

    fn generic_types_have_methods(a: i32, b: i32) {
        let ints = Vector([a, b, 3]) + Vector::splat(2);
        let floats = Vector::<f32, 2>::splat(b as f32) + Vector([0.5, 1.5]);
        ints.dot(ints) + floats.dot(floats) as i32 + Vector::<i32, 4>::LEN as i32 + Length::new(a, Metres).value
    }

    fn methods_are_values(a: i32, b: i32) {
        let digest = Pair::digest;
        [a, b].map(Pair::from).into_iter().map(Pair::digest).sum::<i32>() + digest(Pair::ZERO.map(|_| b))
    }
}

#[test]
fn the_host_keeps_what_is_only_its_own() {
    assert_eq!(CORNER.to_string(), "Pair { x: 4, y: 9 }");
}
