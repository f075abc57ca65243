//! Cooperative groups, as positions in the block and [a warp's functions](super::warp).

use super::types::Type;
use super::value::{Known, Value};
use super::{Symbol, Translator, builtin};
use crate::Result;
use crate::syntax::Scalar::*;

impl Translator<'_> {
    pub fn tile(&self, size: &Value) -> Result<Type> {
        match size.constant {
            Some(size @ (1 | 2 | 4 | 8 | 16 | 32)) => Ok(Type::Group(Some(size as u32))),
            _ => self.fail("a tile must have 1, 2, 4, 8, 16 or 32 threads, which a kernel's template cannot choose"),
        }
    }

    pub fn group_function(&mut self, name: &str, template: &[Symbol], arguments: &[Value]) -> Result<Value> {
        let (tile, arguments) = match arguments {
            [] if name == "this_thread_block" => return Ok(Type::Group(None).zero()),
            [Value { ty: Type::Group(tile), .. }, rest @ ..] => (*tile, rest),
            _ => return self.fail(format!("`{name}` needs a cooperative group; other methods cannot be translated")),
        };
        let [[x, y, z], [width, height, depth]] = [0, 2].map(builtin::axes);
        let rank = z.operate("*", &height).operate("+", &y).operate("*", &width).operate("+", &x);
        let (threads, number) =
            (width.operate("*", &height).operate("*", &depth), |n: u32| Value::integer(n.into(), U32));
        Ok(match (name, tile, template, arguments) {
            ("sync", None, [], []) => self
                .guarded(|it| it.builtin(&"__syncthreads".into(), Vec::new()).map(drop))
                .map(|()| Type::Void.zero())?,
            ("sync", Some(_), [], []) => self.warp_function("__syncwarp", Vec::new())?,
            ("thread_rank", None, [], []) => rank,
            ("size" | "num_threads", None, [], []) => threads,
            ("tiled_partition", None, [Symbol::Constant(size)], []) => self.tile(size)?.zero(),
            ("tiled_partition", ..) => {
                return self.fail("only a block can be cut into tiles, and only as `tiled_partition<size>(block)`");
            }
            ("thread_rank", Some(size), [], []) => rank.operate("%", &number(size)),
            ("size" | "num_threads", Some(size), [], []) => number(size),
            ("meta_group_rank", Some(size), [], []) => rank.operate("/", &number(size)),
            ("meta_group_size", Some(size), [], []) => {
                threads.operate("+", &number(size - 1)).operate("/", &number(size))
            }
            ("shfl" | "shfl_up" | "shfl_down" | "shfl_xor", Some(size), [], [value, source]) => {
                self.shuffle_in_tile(name, size, value, source.clone())?
            }
            ("reduce_plus" | "reduce_greater" | "reduce_less", Some(size), [Symbol::Type(ty)], [value])
                if *ty == value.ty =>
            {
                // The order and the comparisons are CUDA's, which decides the rounding and what becomes of a NaN.
                let mut own = self.spill(Value { known: Known::Nothing, ..value.clone() }, "reduced");
                for step in (0..size.ilog2()).rev() {
                    let other = self.shuffle_in_tile("shfl_xor", size, &own, number(1 << step))?;
                    let both = match name {
                        "reduce_plus" => self.binary("+", own, other).and_then(|sum| self.convert(sum, ty))?,
                        "reduce_greater" => own.operate("<", &other).choose(&other, &own),
                        _ => other.operate("<", &own).choose(&other, &own),
                    };
                    own = self.spill(both, "reduced");
                }
                own
            }
            _ if name.starts_with("reduce_") => {
                return self.fail("`reduce` needs a tile, and a number of the type that its operation names");
            }
            _ => {
                let group = Type::Group(tile).describe();
                return self.fail(format!("`{name}` of {group} cannot be translated, or cannot take these arguments"));
            }
        })
    }

    /// Unlike a warp's shuffle, it promotes nothing.
    fn shuffle_in_tile(&mut self, name: &str, size: u32, value: &Value, source: Value) -> Result<Value> {
        let arguments = vec![value.clone(), source, Value::integer(size.into(), U32)];
        self.warp_function(&format!("__{name}"), arguments).and_then(|moved| self.convert(moved, &value.ty))
    }
}
