//! Atomic operations. WGSL's own work on integers and may fail spuriously, so the rest are loops. A
//! function cannot take a pointer to a buffer, so each memory gets loops of its own.

use super::buffers::Buffers;
use crate::back::gpu::library::PREFIX;
use crate::back::gpu::printer::{Expr, Printer, stem};
use crate::back::gpu::target::Place;
use crate::back::gpu::template::{When, bytes, type_name};
use crate::ir::{AtomicOp, Binary, Format, Ty};

/// The entry of an atomic memory of this format.
pub(super) fn cell_type(format: Option<Format>) -> String {
    format!("atomic<{}>", type_name(integer(format)))
}

fn integer(format: Option<Format>) -> Ty {
    match format {
        Some(Format::I32) => Ty::I32,
        Some(Format::I64) => Ty::I64,
        Some(Format::U64 | Format::F64) => Ty::U64,
        _ => Ty::U32,
    }
}

/// `buffers` is absent for shared memory.
pub(super) fn atomic(
    printer: &mut Printer<'_>,
    buffers: Option<&Buffers>,
    op: AtomicOp,
    place: Place,
    operands: Vec<Expr>,
) -> Option<Expr> {
    let (ty, stored) = (place.format.ty(), integer(printer.body[place.memory].format));
    let native = match op {
        AtomicOp::Load => "atomicLoad",
        AtomicOp::Store(_) => "atomicStore",
        AtomicOp::Swap(_) => "atomicExchange",
        AtomicOp::Update(Binary::And, _) => "atomicAnd",
        AtomicOp::Update(Binary::Or, _) => "atomicOr",
        AtomicOp::Update(Binary::Xor, _) => "atomicXor",
        AtomicOp::Update(Binary::Add, _) if ty == stored => "atomicAdd",
        AtomicOp::Update(Binary::Sub, _) if ty == stored => "atomicSub",
        AtomicOp::Update(Binary::Min, _) if ty == stored => "atomicMin",
        AtomicOp::Update(Binary::Max, _) if ty == stored => "atomicMax",
        AtomicOp::Update(op, _) => return Some(retry(printer, buffers, Some(op), place, operands)),
        AtomicOp::CompareExchange { .. } => return Some(retry(printer, buffers, None, place, operands)),
    };
    let cell = match buffers {
        Some(buffers) => buffers.typed_entries(printer, place, 1).remove(0),
        None => format!("{}[{}]", printer.memory_name(place.memory), place.index),
    };
    let operands = operands.into_iter().map(|operand| reinterpret(operand, ty, stored));
    let call = Expr::call(native, [Expr::loose(format!("&{cell}"))].into_iter().chain(operands));
    if matches!(op, AtomicOp::Store(_)) {
        printer.line(format!("{call};"));
        return None;
    }
    Some(reinterpret(call, stored, ty))
}

/// Calls a loop that updates a cell with `op`, or without one compares and exchanges it.
fn retry(
    printer: &mut Printer<'_>,
    buffers: Option<&Buffers>,
    op: Option<Binary>,
    place: Place,
    operands: Vec<Expr>,
) -> Expr {
    let (ty, stored) = (place.format.ty(), integer(printer.body[place.memory].format));
    let (array, number) = (printer.memory_name(place.memory), type_name(ty));
    let verb = op.map_or("compare_exchange".to_owned(), |op| format!("fetch_{}", stem(op)));
    let name = format!("{PREFIX}{}_{verb}_{number}", array.trim_start_matches("${stage}"));
    if !printer.helpers.is_defined(&name) {
        let cell = match buffers {
            Some(buffers) => {
                format!("&{array}[kn_launch.{} / {}u + at]", buffers.offset_field(place.memory), bytes(place.format))
            }
            None => format!("&{array}[at]"),
        };
        let (old, bits) =
            (reinterpret(Expr::tight("old"), stored, ty), |text| reinterpret(Expr::tight(text), ty, stored));
        let (parameters, first, desired, is_done) = match op {
            Some(op) => (
                format!("value: {number}"),
                format!("atomicLoad({cell})"),
                bits(format!("{PREFIX}{}_{number}({old}, value)", stem(op))),
                "exchange.exchanged".to_owned(),
            ),
            None => (
                format!("expected: {number}, desired: {number}"),
                bits("expected".to_owned()).to_string(),
                bits("desired".to_owned()),
                format!("exchange.exchanged || old != {}", bits("expected".to_owned())),
            ),
        };
        let text = format!(
            "fn {name}(at: u32, {parameters}) -> {number} {{
    var old = {first};
    loop {{
        let exchange = atomicCompareExchangeWeak({cell}, old, {desired});
        old = exchange.old_value;
        if ({is_done}) {{
            break;
        }}
    }}
    return {old};
}}
"
        );
        printer.helpers.define(&name, text);
    }
    printer.require(&name, When::ALWAYS);
    Expr::call(&name, [place.index].into_iter().chain(operands))
}

fn reinterpret(value: Expr, from: Ty, to: Ty) -> Expr {
    if from == to { value } else { Expr::call(&format!("bitcast<{}>", type_name(to)), [value]) }
}
