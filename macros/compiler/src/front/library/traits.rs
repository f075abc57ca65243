// A body here serves the types for which no impl is in sight: numbers, glam's, and those that derive the trait.

trait Add<R = Self> { type Output; fn add(self, rhs: R) -> Self::Output { self + rhs } }
trait Sub<R = Self> { type Output; fn sub(self, rhs: R) -> Self::Output { self - rhs } }
trait Mul<R = Self> { type Output; fn mul(self, rhs: R) -> Self::Output { self * rhs } }
trait Div<R = Self> { type Output; fn div(self, rhs: R) -> Self::Output { self / rhs } }
trait Rem<R = Self> { type Output; fn rem(self, rhs: R) -> Self::Output { self % rhs } }
trait BitAnd<R = Self> { type Output; fn bitand(self, rhs: R) -> Self::Output { self & rhs } }
trait BitOr<R = Self> { type Output; fn bitor(self, rhs: R) -> Self::Output { self | rhs } }
trait BitXor<R = Self> { type Output; fn bitxor(self, rhs: R) -> Self::Output { self ^ rhs } }
trait Shl<R = Self> { type Output; fn shl(self, rhs: R) -> Self::Output { self << rhs } }
trait Shr<R = Self> { type Output; fn shr(self, rhs: R) -> Self::Output { self >> rhs } }
trait Neg { type Output; fn neg(self) -> Self::Output { -self } }
trait Not { type Output; fn not(self) -> Self::Output { !self } }

trait AddAssign<R = Self> { fn add_assign(&mut self, rhs: R) { *self += rhs } }
trait SubAssign<R = Self> { fn sub_assign(&mut self, rhs: R) { *self -= rhs } }
trait MulAssign<R = Self> { fn mul_assign(&mut self, rhs: R) { *self *= rhs } }
trait DivAssign<R = Self> { fn div_assign(&mut self, rhs: R) { *self /= rhs } }
trait RemAssign<R = Self> { fn rem_assign(&mut self, rhs: R) { *self %= rhs } }
trait BitAndAssign<R = Self> { fn bitand_assign(&mut self, rhs: R) { *self &= rhs } }
trait BitOrAssign<R = Self> { fn bitor_assign(&mut self, rhs: R) { *self |= rhs } }
trait BitXorAssign<R = Self> { fn bitxor_assign(&mut self, rhs: R) { *self ^= rhs } }
trait ShlAssign<R = Self> { fn shl_assign(&mut self, rhs: R) { *self <<= rhs } }
trait ShrAssign<R = Self> { fn shr_assign(&mut self, rhs: R) { *self >>= rhs } }

trait Index<I> { type Output; fn index(&self, index: I) -> &Self::Output { &self[index] } }
trait IndexMut<I>: Index<I> { fn index_mut(&mut self, index: I) -> &mut Self::Output { &mut self[index] } }
trait Deref { type Target; fn deref(&self) -> &Self::Target { &**self } }
trait DerefMut: Deref { fn deref_mut(&mut self) -> &mut Self::Target { &mut **self } }

trait Clone { fn clone(&self) -> Self { support::clone(*self) } }
trait Copy: Clone {}
trait Default { fn default() -> Self { number::default() } }
trait From<T> { fn from(value: T) -> Self { number::from(value) } }
trait Into<T> { fn into(self) -> T { number::into(self) } }
trait TryFrom<T> { type Error; fn try_from(value: T) -> Result<Self, Self::Error>; }
trait Sum<A = Self> { fn sum<I>(items: impl Iterator<Item = A>) -> Self { iterator::fold(items, support::zero(), |sum, item| sum + support::peeled::<A, Self>(item)) } }
trait Product<A = Self> { fn product<I>(items: impl Iterator<Item = A>) -> Self { iterator::fold(items, support::one(), |all, item| all * support::peeled::<A, Self>(item)) } }

trait PartialEq<R = Self> { fn eq(&self, other: &R) -> bool { *self == *other } fn ne(&self, other: &R) -> bool { *self != *other } }
trait PartialOrd<R = Self>: PartialEq<R> { fn partial_cmp(&self, other: &R) -> Option<Ordering> { support::derived_order(self, other) } fn lt(&self, other: &R) -> bool { *self < *other } fn le(&self, other: &R) -> bool { *self <= *other } fn gt(&self, other: &R) -> bool { *self > *other } fn ge(&self, other: &R) -> bool { *self >= *other } }
trait Ord: PartialOrd { fn cmp(&self, other: &Self) -> Ordering { support::derived_total_order(self, other).unwrap_or(0) } fn max(self, other: Self) -> Self { std::max(self, other) } fn min(self, other: Self) -> Self { std::min(self, other) } fn clamp(self, min: Self, max: Self) -> Self { assert!(min <= max); if self < min { min } else if self > max { max } else { self } } }

// glam's `FloatExt`, under a name that no trait of a user's has.
trait _FloatExt { fn lerp(self, to: Self, share: Self) -> Self { self + (to - self) * share } fn inverse_lerp(from: Self, to: Self, at: Self) -> Self { (at - from) / (to - from) } fn remap(self, a: Self, b: Self, from: Self, to: Self) -> Self { from + (to - from) * ((self - a) / (b - a)) } }
