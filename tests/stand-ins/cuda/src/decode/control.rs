//! Branches and calls.

use super::builder::Symbol;
use super::{Decoder, Result};
use crate::machine::{Fault, Op};
use crate::ptx::{Operand, Type};
use crate::status::Status;

pub(super) fn jump(d: &mut Decoder) -> Result {
    d.flag("uni");
    let op = match d.name {
        "bra" => {
            let target = name(d.operand()?)?;
            Op::Branch(d.builder.label_named(target)?)
        }
        "brx" => {
            d.one_of(&["idx"])?;
            let (index, list) = (d.source(Type::U32)?, name(d.operand()?)?);
            let Symbol::Targets(targets) = d.builder.look_up(list)? else {
                return Err(format!("`{list}` is no list of targets"));
            };
            let labels = targets.iter().map(|target| d.builder.label_named(name(target)?));
            Op::BranchIndexed(index, labels.collect::<Result<_>>()?)
        }
        "ret" => d.builder.leave(),
        "exit" => Op::Exit,
        _ => Op::Effect(Box::new(|_, _, active| {
            Err(Fault::new(active.trailing_zeros() as usize, Status::LaunchFailed, "the kernel trapped".into()))
        })),
    };
    d.emit(op)
}

pub(super) fn call(d: &mut Decoder) -> Result {
    d.flag("uni");
    let (results, callee) = match d.operand()? {
        Operand::List(results) => (&results[..], name(d.operand()?)?),
        callee => (&[][..], name(callee)?),
    };
    let parameters = if d.has_operand() { d.elements()? } else { &[] };
    let function = d.builder.module.functions.iter().find(|function| function.name == callee && !function.is_kernel);
    let function = function.ok_or_else(|| format!("the module does not define `{callee}`"))?;
    let arguments = results.iter().chain(parameters).map(|argument| d.builder.look_up(name(argument)?));
    let arguments = arguments.collect::<Result<_>>()?;
    let after = d.builder.label();
    if let Some((predicate, wanted)) = d.guard {
        d.builder.push(Op::Branch(after), Some((predicate, !wanted)));
    }
    d.builder.inline(function, arguments)?;
    d.builder.bind(after);
    Ok(())
}

fn name<'a>(operand: &Operand<'a>) -> Result<&'a str> {
    match *operand {
        Operand::Name(name, 0) => Ok(name),
        _ => Err("expected a name".into()),
    }
}
