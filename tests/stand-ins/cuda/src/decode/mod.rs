//! Turns a kernel's PTX into steps, once, when its module is loaded.
//!
//! Calls are inlined. An opcode, modifier or operand that nothing here asks for is an error, so nothing is ever
//! skipped in silence.

mod access;
mod atomic;
mod bits;
mod builder;
mod collective;
mod compare;
mod control;
mod convert;
mod float;
mod instruction;
mod integer;
mod matrix;
mod order;
mod special;
mod warpgroup;

use std::collections::HashMap;
use std::sync::Arc;

use crate::machine::Kernel;
use crate::ptx::{Function, Module};
use builder::Builder;
use instruction::Decoder;

type Result<T = (), E = String> = std::result::Result<T, E>;

/// `globals` has the address of each `.global` and `.const` variable of the module.
pub(crate) fn kernel<'a>(
    module: &'a Module<'a>,
    function: &'a Function<'a>,
    globals: &HashMap<String, u64>,
    source: &Arc<str>,
) -> Result<Kernel> {
    let build = |dynamic_offset| -> Result<_> {
        let mut builder = Builder::new(module, globals);
        let built = builder.entry(function, dynamic_offset);
        built.map_err(|problem| format!("{problem} (kernel `{}`, PTX line {})", function.name, builder.line))?;
        Ok((builder.dynamic_alignment.is_some(), builder.finish()))
    };
    // Dynamic shared memory follows the static, whose size is known only after a first pass.
    let mut kernel = match build(0)? {
        (true, first) if first.shared.size > 0 => build(first.shared.size)?.1,
        (_, only) => only,
    };
    kernel.steps = order::for_reconvergence(kernel.steps);
    Ok(Kernel {
        name: function.name.into(),
        source: source.clone(),
        max_threads: function.max_threads,
        required_threads: function.required_threads,
        ..kernel
    })
}

fn instruction(d: &mut Decoder) -> Result {
    match d.name {
        "add" | "sub" | "mul" | "mad" | "div" | "min" | "max" | "abs" | "neg" if d.has_float_type() => float::decode(d),
        "fma" | "rcp" | "sqrt" | "rsqrt" | "sin" | "cos" | "ex2" | "lg2" | "tanh" | "copysign" => float::decode(d),
        "add" | "sub" | "mul" | "mad" | "div" | "min" | "max" | "abs" | "neg" => integer::decode(d),
        "addc" | "subc" | "madc" | "rem" | "sad" | "mul24" | "mad24" => integer::decode(d),
        "dp2a" => integer::two_way_dot_product(d),
        "dp4a" => integer::dot_product(d),
        "and" | "or" | "xor" | "not" | "cnot" | "lop3" | "shl" | "shr" | "shf" => bits::logic(d),
        "popc" | "clz" | "bfind" | "brev" | "bfe" | "bfi" | "bmsk" | "szext" | "prmt" => bits::field(d),
        "setp" | "set" => compare::set(d),
        "selp" | "slct" => compare::select(d),
        "testp" => compare::classify(d),
        "mov" => convert::copy(d),
        "cvt" => convert::convert(d),
        "cvta" | "isspacep" => convert::address(d),
        "ld" | "ldu" | "st" => access::load_or_store(d),
        "cp" => access::copy_async(d),
        "membar" | "fence" | "prefetch" | "prefetchu" | "nanosleep" => access::hint(d),
        "atom" | "red" => atomic::decode(d),
        "shfl" => collective::shuffle(d),
        "vote" => collective::vote(d),
        "redux" => collective::reduce(d),
        "match" => collective::matching(d),
        "activemask" => collective::active_mask(d),
        "bar" | "barrier" => collective::barrier(d),
        "mma" => matrix::multiply(d),
        "wgmma" => warpgroup::decode(d),
        "ldmatrix" => matrix::load(d),
        "bra" | "brx" | "ret" | "exit" | "trap" => control::jump(d),
        "call" => control::call(d),
        _ => Err("unknown instruction".into()),
    }
}
