//! What the launchers of graphs call: checks of sizes, temporaries, and the choice of a schedule.

mod constant;
pub mod forced;
mod saved;
mod specialize;
mod stage;

use std::cell::Cell;

pub use constant::{class, constant, convert};
pub use saved::Saved;

pub use crate::__kernova_items as items;
use crate::descriptor::{GroupSize, Kernel};
use crate::launch::{dimension_mismatch, invalid, same_device, usize_bits};
pub use crate::tensor::{FromFields, compounds, compounds_mut, field_name};
use crate::tensor::{Sealed, Shape, uninit};
use crate::{Device, Element, Error, Result, Tensor};

/// Lets one attribute apply to several items.
#[doc(hidden)]
#[macro_export]
macro_rules! __kernova_items {
    ($($items:tt)*) => { $($items)* };
}

/// How many 32-bit words hold the type that a `T` is computed in.
pub const fn words<T>() -> u32 {
    if size_of::<T>() == 8 { 2 } else { 1 }
}

/// A float as the scalar of a kernel that computes it in so many [`words`].
pub fn float_bits(value: f64, words: u32) -> u64 {
    if words == 2 { value.to_bits() } else { (value as f32).to_bits().into() }
}

/// One axis of the group size that an entry point states.
pub const fn group_axis(kernel: &Kernel, axis: usize) -> u64 {
    if let GroupSize::Fixed(size) = kernel.group_size { size[axis] as u64 } else { 1 }
}

/// One call of a graph.
pub struct Call {
    name: &'static str,
    device: Device,
    /// Some argument is a `Vec` or the like, so the results should be able to become one without a copy.
    pub gives_vecs: bool,
    /// What `..` stands for, and the argument that said so.
    leading: Option<(&'static str, Shape)>,
    /// The first argument that is declared with a `?`, and whether it lacks that axis. The others must agree.
    optional: Option<(&'static str, bool)>,
    /// What the last stage has added up for the next.
    inherited: Cell<Option<stage::Partials>>,
}

impl Call {
    /// `devices` has each tensor's name and device, and is not empty.
    pub fn new(name: &'static str, devices: &[(&'static str, &Device)]) -> Result<Call> {
        Ok(Call {
            name,
            device: same_device(name, devices)?.clone(),
            gives_vecs: false,
            leading: None,
            optional: None,
            inherited: Cell::new(None),
        })
    }

    /// The size of each declared axis of an argument. That of `..` is the product of its axes.
    pub fn axes<const N: usize>(
        &mut self,
        argument: &'static str,
        shape: &[usize],
        names: [&str; N],
    ) -> Result<[u32; N]> {
        let mut sizes = [0; N];
        self.read_axes(argument, shape, &names, &mut sizes)?;
        Ok(sizes)
    }

    fn read_axes(&mut self, argument: &'static str, shape: &[usize], names: &[&str], sizes: &mut [u32]) -> Result<()> {
        let has_dots = names.contains(&"..");
        let mut named = names.len() - usize::from(has_dots);
        let lacks_axis = names.iter().any(|name| name.ends_with('?')) && self.lacks_axis(argument, shape, named)?;
        named -= usize::from(lacks_axis);
        if shape.len() < named || (shape.len() > named && !has_dots) {
            let (wanted, least) = (names.join(", "), if has_dots { "at least " } else { "" });
            let axes = if named == 1 { "axis" } else { "axes" };
            let reason =
                format!("`{argument}` is declared as [{wanted}], with {least}{named} {axes}, but has shape {shape:?}");
            return Err(invalid(self.name, reason));
        }
        let mut rest = shape;
        for (&name, size) in names.iter().zip(sizes) {
            let axes;
            let own = usize::from(!(lacks_axis && name.ends_with('?')));
            (axes, rest) = rest.split_at(if name == ".." { shape.len() - named } else { own });
            *size = count(axes.iter().map(|&axis| axis as u64))
                .ok_or_else(|| self.too_large(format!("`{name}` of `{argument}`, whose shape is {shape:?},")))?;
            match &self.leading {
                _ if name != ".." => {}
                None => self.leading = Some((argument, axes.iter().copied().collect())),
                Some((_, leading)) if **leading == *axes => {}
                Some((first, leading)) => {
                    let leading = &**leading;
                    let reason =
                        format!("the leading shape `..` is {leading:?} in `{first}` but {axes:?} in `{argument}`");
                    return Err(invalid(self.name, reason));
                }
            }
        }
        Ok(())
    }

    #[inline]
    fn lacks_axis(&mut self, argument: &'static str, shape: &[usize], named: usize) -> Result<bool> {
        let lacks = shape.len() + 1 == named;
        match *self.optional.get_or_insert((argument, lacks)) {
            (first, other) if other != lacks => {
                let verb = if other { "lacks" } else { "has" };
                let reason = format!("`{first}` {verb} its optional axis, so `{argument}` cannot have shape {shape:?}");
                Err(invalid(self.name, reason))
            }
            _ => Ok(lacks),
        }
    }

    /// A result without the axis that has a `?` among these names, if the arguments lack theirs.
    #[inline]
    pub fn without_optional_axis<T: Element>(&self, result: Tensor<T>, names: &[&str]) -> Result<Tensor<T>> {
        let Some((_, true)) = self.optional else { return Ok(result) };
        let dots = self.leading.as_ref().map_or(0, |leading| leading.1.len());
        let before = names.iter().take_while(|name| !name.ends_with('?'));
        let axis: usize = before.map(|&name| if name == ".." { dots } else { 1 }).sum();
        let shape = [&result.shape()[..axis], &result.shape()[axis + 1..]].concat();
        result.reshape(shape)
    }

    /// Two sizes of one dimension, each with where it comes from, must agree.
    #[inline]
    pub fn same(
        &self,
        dimension: &'static str,
        first: (&'static str, u32, &[usize]),
        second: (&'static str, u32, &[usize]),
    ) -> Result<()> {
        if first.1 == second.1 {
            return Ok(());
        }
        Err(dimension_mismatch(self.name, dimension, first, second))
    }

    /// A size, which an argument may have given, must be the one that `wanted` names a reason for.
    #[inline]
    pub fn demand(&self, dimension: &str, wanted: (&str, u32), argument: Option<&str>, size: u32) -> Result<()> {
        if size == wanted.1 {
            return Ok(());
        }
        let (place, (reason, wanted)) = (argument.map(|name| format!(" in `{name}`")).unwrap_or_default(), wanted);
        Err(invalid(self.name, format!("dimension `{dimension}` is {size}{place}, but {reason} needs {wanted}")))
    }

    /// A value that was worked out from these named numbers, unless its arithmetic failed.
    #[inline]
    pub fn computed<T>(&self, what: &str, value: Option<T>, inputs: &[(&str, i128)]) -> Result<T> {
        value.ok_or_else(|| self.not_computable(what, inputs))
    }

    #[cold]
    fn not_computable(&self, what: &str, inputs: &[(&str, i128)]) -> Error {
        let inputs: Vec<String> = inputs.iter().map(|(name, value)| format!("`{name}` is {value}")).collect();
        let when = if inputs.is_empty() { String::new() } else { format!(" when {}", inputs.join(", ")) };
        invalid(self.name, format!("{what} underflows, overflows or divides by zero{when}"))
    }

    /// `argmax` or `argmin` has no answer for an empty dimension, unless no answer is asked for.
    pub fn has_choice(&self, method: &str, dimension: &str, size: u32, others: &[u32]) -> Result<()> {
        if size == 0 && !others.contains(&0) {
            return Err(invalid(self.name, format!("`{method}` needs an element, but dimension `{dimension}` is 0")));
        }
        Ok(())
    }

    /// A tensor or a loop over these sizes must fit a kernel's 32-bit positions.
    #[inline]
    pub fn fits(&self, names: &str, sizes: &[u32]) -> Result<()> {
        match count(sizes.iter().map(|&size| size.into())) {
            Some(_) => Ok(()),
            None => Err(self.too_large(format!("{names}, which is {sizes:?},"))),
        }
    }

    pub fn usize(&self, argument: &'static str, value: usize) -> Result<u64> {
        usize_bits(self.name, argument, value)
    }

    pub fn isize(&self, argument: &'static str, value: isize) -> Result<u64> {
        let value = i32::try_from(value).map_err(|_| self.too_large(format!("`{argument}`, which is {value},")))?;
        Ok(u64::from(value as u32))
    }

    #[cold]
    fn too_large(&self, what: String) -> Error {
        Error::TooLarge { operation: self.name, what }
    }

    /// A new tensor. The size at position `leading` stands for the axes of `..`.
    pub fn allocate<T: Element>(&self, sizes: &[u32], leading: Option<usize>, zeroed: bool) -> Result<Tensor<T>> {
        let shape = self.shape(sizes, leading);
        if zeroed { Tensor::zeros(&self.device, &*shape) } else { uninit(&self.device, &shape) }
    }

    /// The same, for a tensor that the graph returns.
    pub fn allocate_result<T: Element>(
        &self,
        sizes: &[u32],
        leading: Option<usize>,
        zeroed: bool,
    ) -> Result<Tensor<T>> {
        if !self.gives_vecs {
            return self.allocate(sizes, leading, zeroed);
        }
        let result = Tensor::plain(&self.device, &self.shape(sizes, leading))?;
        if zeroed {
            // SAFETY: nobody else has the tensor yet.
            unsafe { self.device.queue.fill(&[0], result.kernova_region().span)? };
        }
        Ok(result)
    }

    /// Stands for an argument of an entry point whose adjoint is launched.
    pub fn placeholder<T: Element>(&self, sizes: &[u32], leading: Option<usize>) -> Result<Tensor<T>> {
        Tensor::placeholder(&self.device, &self.shape(sizes, leading))
    }

    fn shape(&self, sizes: &[u32], leading: Option<usize>) -> Shape {
        let (before, after) = leading.map_or((sizes, &[][..]), |position| (&sizes[..position], &sizes[position + 1..]));
        let middle = self.leading.iter().filter(|_| leading.is_some()).flat_map(|leading| leading.1.iter().copied());
        let widen = |&size: &u32| size as usize;
        before.iter().map(widen).chain(middle).chain(after.iter().map(widen)).collect()
    }
}

/// The product, if it fits 32 bits.
#[inline]
fn count(sizes: impl Iterator<Item = u64>) -> Option<u32> {
    sizes.fold(1, u64::saturating_mul).try_into().ok()
}
