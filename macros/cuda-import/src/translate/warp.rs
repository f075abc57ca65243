//! Shuffles and votes on warps of 32, whatever the device's subgroups are.
//!
//! A shuffle that stays within a subgroup is the device's own. The others go through shared memory, between barriers.
//! The whole block must reach either. But CUDA lets one warp shuffle while
//! the others skip. So the code around them runs in *lockstep*: every thread goes through each branch and loop, and a
//! *guard* says whether it takes part in a statement.

use std::collections::HashMap;

use super::expression::Operand;
use super::memory::{Place, Space};
use super::statement::Jump;
use super::types::Type;
use super::value::{Known, Value};
use super::{Line, Translator};
use crate::Result;
use crate::namespaces::split;
use crate::syntax::Scalar::{self, *};
use crate::syntax::{Expr, ExprKind, Loop, Name, Stmt, StmtKind};

const FUNCTIONS: [&str; 12] = [
    "__shfl",
    "__shfl_up",
    "__shfl_down",
    "__shfl_xor",
    "__ballot",
    "__any",
    "__all",
    "__reduce_add",
    "__reduce_min",
    "__reduce_max",
    "__activemask",
    "__syncwarp",
];

#[derive(Default)]
pub(super) struct Lockstep {
    /// Those of the branches and loops around.
    conditions: Vec<String>,
    /// Within a guarded statement: its label, and whether anything leaves by it.
    statement: Option<(String, bool)>,
    /// What has been computed ahead of its statement.
    pub results: HashMap<*const Expr, Operand>,
    /// The name of this thread's number in its block, and of the shared array for each type.
    thread: Option<String>,
    arrays: Vec<(Scalar, String)>,
}

pub(super) fn is_warp_function(name: &str) -> bool {
    FUNCTIONS.contains(&name.trim_end_matches("_sync"))
        || [".sync", ".shfl", ".reduce"].iter().any(|start| name.starts_with(start))
}

impl Translator<'_> {
    pub fn calls_warp(&mut self, name: &Name) -> bool {
        if let Some(&known) = self.has_warps.get(name) {
            return known;
        }
        self.has_warps.insert(name.clone(), false);
        let found = is_warp_function(split(name).1)
            || self
                .overloads(name)
                .iter()
                .flat_map(|function| &function.body)
                .any(|stmt| stmt.any_expr(&mut |expr| self.is_warp_call(expr)));
        self.has_warps.insert(name.clone(), found);
        found
    }

    fn is_warp_call(&mut self, expr: &Expr) -> bool {
        matches!(&expr.kind, ExprKind::Call(name, ..) if self.calls_warp(name))
    }

    pub fn is_lockstep(&mut self, body: &[Stmt]) -> bool {
        self.body.lockstep.statement.is_none()
            && body.iter().any(|stmt| stmt.any_expr(&mut |expr| self.is_warp_call(expr)))
    }

    /// Whether this thread takes part, unless all do.
    fn guard(&self) -> Option<String> {
        let flags = self
            .body
            .targets
            .iter()
            .filter(|target| target.is_flag && target.is_used)
            .map(|target| format!("!{}", target.how));
        let all = Vec::from_iter(flags.chain(self.body.lockstep.conditions.iter().cloned()));
        (!all.is_empty() && self.body.lockstep.statement.is_none()).then(|| all.join(" && "))
    }

    fn unguarded<T>(&mut self, write: impl FnOnce(&mut Self) -> Result<T>) -> Result<(Vec<Line>, T, Option<String>)> {
        let label = format!("'statement_{}", self.steps);
        self.body.lockstep.statement = Some((label, false));
        let (lines, result) = self.capture(write)?;
        Ok((
            lines,
            result,
            self.body.lockstep.statement.take().filter(|statement| statement.1).map(|statement| statement.0),
        ))
    }

    /// Writes a statement that holds no warp's function.
    pub fn guarded(&mut self, write: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        if self.body.lockstep.statement.is_some() {
            return write(self);
        }
        let guard = self.guard();
        let (mut lines, (), label) = self.unguarded(write)?;
        for opening in label.map(|label| label + ":").into_iter().chain(guard.map(|guard| format!("if {guard}"))) {
            if !lines.is_empty() {
                (lines, ()) = self.capture(|translator| {
                    translator.braces(&opening, lines);
                    Ok(())
                })?;
            }
        }
        self.body.lines.extend(lines);
        Ok(())
    }

    /// Makes this thread take no part until a jump's target.
    pub fn stop(&mut self, flag: &str) {
        self.line(format!("{flag} = true;"));
        if let Some((label, is_used)) = &mut self.body.lockstep.statement {
            *is_used = true;
            let leave = format!("break {label};");
            self.line(leave);
        }
    }

    /// Computes a value in the threads that take part. The others get zero.
    pub fn settle(&mut self, compute: impl FnOnce(&mut Self) -> Result<Value>) -> Result<Value> {
        let Some(guard) = self.guard() else { return compute(self) };
        let (lines, value, _) = self.unguarded(compute)?;
        if lines.is_empty() && (value.known >= Known::Uniform || value.is_simple()) {
            return Ok(value);
        } else if value.root.as_ref().is_some_and(|root| root.text.contains('[') && !lines.is_empty()) {
            return self.fail("a pointer into a struct cannot be made in a branch that also uses a warp's function");
        }
        let result = self.temporary("value", &value.ty);
        let lines = self.ending_in(lines, &result, value)?;
        self.braces(&format!("if {guard}"), lines);
        self.load(result).map(|value| Value { known: Known::Invariant, ..value })
    }

    /// The same for an expression. A place stays one if it `is_referred` to, or if any thread may read it.
    pub fn settled_operand(&mut self, expr: &Expr, is_referred: bool) -> Result<Operand> {
        self.run_warp_calls(expr)?;
        if self.guard().is_none() {
            return self.operand(expr);
        }
        let (mut place, is_always_there) = (None, |place: &Place| {
            place.offset.constant.is_some() && place.root.space == Space::Local && place.unless.is_none()
        });
        let value = self.settle(|translator| match translator.operand(expr)? {
            Operand::Place(found) if is_referred || is_always_there(&found) || matches!(found.ty, Type::Array(..)) => {
                Ok(Value { root: Some(found.root.clone()), ..place.insert(found).offset.clone() })
            }
            // Any other place may be out of bounds for a thread that takes no part, so it is read here.
            other => translator.read(other),
        })?;
        Ok(place.map_or(Operand::Value(value.clone()), |place| {
            Operand::Place(Place { offset: Value { root: None, ..value }, ..place })
        }))
    }

    /// The same for what a reference is given.
    pub fn settled_referent(&mut self, expr: &Expr, is_referred: bool) -> Result<Operand> {
        if self.guard().is_some() {
            return self.settled_operand(expr, is_referred);
        }
        self.run_warp_calls(expr).and_then(|()| self.referent(expr))
    }

    /// Runs the calls within an expression that all threads must reach, so that the rest can be guarded.
    pub fn run_warp_calls(&mut self, expr: &Expr) -> Result<()> {
        if self.body.lockstep.statement.is_some() || !expr.any(&mut |part| self.is_warp_call(part)) {
            return Ok(());
        }
        let first = |translator: &mut Self, condition: &Expr| {
            let operand = translator.settled_operand(condition, false)?;
            let truth =
                translator.read_as(operand, &Type::Scalar(Bool)).map(|truth| translator.spill(truth, "holds"))?;
            translator.body.lockstep.results.insert(condition, Operand::Value(truth.clone()));
            Ok(truth)
        };
        let done = match &expr.kind {
            ExprKind::Call(name, template, arguments) if self.calls_warp(name) => {
                self.at = expr.at;
                self.call(name, template, arguments)?
            }
            ExprKind::Choice(condition, then, otherwise) => {
                let truth = first(self, condition)?;
                self.only_if(&truth, |translator| translator.run_warp_calls(then))?;
                return self.only_if(&truth.not(), |translator| translator.run_warp_calls(otherwise));
            }
            ExprKind::Binary(sign @ ("&&" | "||"), left, right) => {
                let truth = first(self, left)?;
                return self.only_if(&if *sign == "&&" { truth } else { truth.not() }, |translator| {
                    translator.run_warp_calls(right)
                });
            }
            ExprKind::Binary(",", ..) => return self.fail("a warp's function cannot stand beside a comma operator"),
            _ => return expr.children().into_iter().try_for_each(|child| self.run_warp_calls(child)),
        };
        self.body.lockstep.results.insert(expr, done);
        Ok(())
    }

    pub fn only_if(&mut self, condition: &Value, write: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        self.body.lockstep.conditions.push(condition.within(3));
        write(self)?;
        self.body.lockstep.conditions.pop();
        Ok(())
    }

    fn settled_truth(&mut self, condition: &Expr) -> Result<Value> {
        self.run_warp_calls(condition)?;
        self.settle(|translator| translator.truth(condition))
    }

    /// Writes a statement that holds a warp's function.
    pub fn in_lockstep(&mut self, stmt: &Stmt) -> Result<()> {
        let nested = |translator: &mut Self, body: &[Stmt]| {
            translator.block(body).map(|lines| {
                if lines.is_empty() {
                } else {
                    translator.braces("", lines)
                }
            })
        };
        match &stmt.kind {
            StmtKind::Block(body) => nested(self, body),
            StmtKind::If(condition, then, otherwise) => {
                let condition = self.settled_truth(condition)?;
                if condition.known >= Known::Uniform {
                    return self.branch(&condition, then, otherwise);
                }
                let taken = self.spill(Value { known: Known::Nothing, ..condition }, "taken");
                self.only_if(&taken, |translator| nested(translator, then))?;
                self.only_if(&taken.not(), |translator| nested(translator, otherwise))
            }
            StmtKind::Loop(repeated) => {
                self.scoped(|translator| translator.repeat_in_lockstep(repeated)).map(|lines| self.braces("", lines))
            }
            StmtKind::Switch(value, sections) => self.switch(value, sections, true),
            StmtKind::Expr(expr) | StmtKind::Return(Some(expr)) => {
                self.run_warp_calls(expr).and_then(|()| self.guarded(|it| it.plain(stmt)))
            }
            _ => self.guarded(|translator| translator.plain(stmt)),
        }
    }

    fn repeat_in_lockstep(&mut self, repeated: &Loop) -> Result<()> {
        let counter = self.start_loop(repeated)?;
        let jumps = repeated.body.iter().any(|stmt| {
            stmt.any(&mut |inner| matches!(inner.kind, StmtKind::Break | StmtKind::Continue | StmtKind::Return(_)))
        });
        if let (Some(counter), Some(condition), Some(step), false) =
            (counter, &repeated.condition, &repeated.step, jumps)
        {
            // A loop whose head is the same in the whole block needs no vote.
            let changed = match &step.kind {
                ExprKind::Assign(_, target, _) | ExprKind::Postfix(_, target) => {
                    matches!(&target.kind, ExprKind::Name(name) if *name == counter.name)
                }
                _ => false,
            };
            let mut parts = Vec::new();
            for part in step.children().into_iter().chain([condition]).filter(|_| changed) {
                let is_quiet = !part.any(&mut |inner| {
                    matches!(inner.kind, ExprKind::Call(..) | ExprKind::Assign(..) | ExprKind::Postfix(..))
                });
                parts.push(is_quiet && self.unguarded(|translator| translator.value(part))?.1.known >= Known::Uniform);
            }
            if changed && !parts.contains(&false) {
                let (condition, mut lines) = (self.truth(condition)?, self.block(&repeated.body)?);
                lines.extend(self.unguarded(|translator| translator.step_loop(repeated, Some(counter)))?.0);
                self.braces(&format!("while {}", condition.text), lines);
                return Ok(());
            }
        }
        let going = self.temporary("going", &Type::Scalar(Bool)).text();
        self.line(format!("{going} = {};", self.guard().unwrap_or("true".to_owned())));
        let test = |translator: &mut Self| {
            let holds = repeated.condition.as_ref().map(|condition| translator.settled_truth(condition)).transpose()?;
            let parts = Vec::from_iter(translator.guard().into_iter().chain(holds.map(|holds| holds.within(3))));
            translator.line(format!("{going} = {};", parts.join(" && ")));
            Ok(())
        };
        let left = self.local_name("left_loop");
        let (lines, _) = self.with_target(Jump::Break, &left, true, |translator| {
            translator.only_if(&Value::new(going.clone(), Type::Scalar(Bool), Known::Nothing), |translator| {
                if !repeated.tests_last {
                    test(translator)?;
                }
                translator.line(format!("if !group_any({going}) {{"));
                translator.line("break;");
                translator.line("}");
                translator.until(Jump::Continue, "turn", true, |translator| translator.statements(&repeated.body))?;
                repeated.step.iter().try_for_each(|step| translator.run_warp_calls(step))?;
                // Here the counter is not uniform, so its write counts.
                translator.guarded(|translator| translator.step_loop(repeated, None))?;
                if repeated.tests_last {
                    return test(translator);
                }
                translator.line(format!("{going} = {};", translator.guard().unwrap_or_default()));
                Ok(())
            })
        })?;
        self.braces("loop", lines);
        Ok(())
    }

    fn thread(&mut self) -> String {
        self.body.lockstep.thread.clone().unwrap_or_else(|| {
            let name = self.lasting_name("thread");
            self.body.head.push(Line(
                format!("let {name} = (local_id_z() * BLOCK_Y + local_id_y()) * BLOCK_X + local_id();"),
                self.at,
            ));
            self.body.lockstep.thread.insert(name).clone()
        })
    }

    /// Gives every thread of the block a view of this value in all of them: an array, and its own place there.
    fn publish(&mut self, value: &Value, ty: Scalar) -> (String, String) {
        let thread = self.thread();
        let array =
            self.body.lockstep.arrays.iter().find(|array| array.0 == ty).map(|array| array.1.clone()).unwrap_or_else(
                || {
                    let name = self.lasting_name(&format!("lanes_{}", ty.rust()));
                    self.body.head.push(Line(
                        format!(
                            "let {name} = shared_slice::<{}>((BLOCK_X * BLOCK_Y * BLOCK_Z).div_ceil(32) * 32);",
                            ty.rust()
                        ),
                        self.at,
                    ));
                    self.body.lockstep.arrays.push((ty, name.clone()));
                    name
                },
            );
        self.line(format!("{array}[{thread}] = {};", value.bare()));
        self.line("barrier();");
        (array, thread)
    }

    /// Takes a result from the array, before any thread writes to it again.
    fn collect(&mut self, text: String, ty: Scalar) -> Value {
        let result = self.spill(Value::new(text, Type::Scalar(ty), Known::Nothing), "from_warp");
        self.line("barrier();");
        result
    }

    pub fn warp_function(&mut self, name: &str, mut arguments: Vec<Value>) -> Result<Value> {
        if self.body.lockstep.statement.is_some() {
            return self.fail(format!("`{name}` cannot be translated in this place"));
        }
        let (operation, all) = (name.trim_end_matches("_sync"), Value::integer(u32::MAX.into(), U32));
        let mask = if operation != name && !arguments.is_empty() {
            self.convert(arguments.remove(0), &Type::Scalar(U32))?
        } else {
            all.clone()
        };
        let active = Value {
            level: 2,
            ..Value::new(self.guard().unwrap_or("true".to_owned()), Type::Scalar(Bool), Known::Nothing)
        };
        match (operation, &arguments[..]) {
            ("__syncwarp", _) => Ok((self.line("barrier();"), Type::Void.zero()).1),
            ("__activemask", []) => Ok(self.ballot(&active, &mask)),
            ("__ballot" | "__any" | "__all", [truth]) => {
                let truth = self.convert(truth.clone(), &Type::Scalar(Bool))?;
                let votes =
                    self.ballot(&active.operate("&&", &if operation == "__all" { truth.not() } else { truth }), &mask);
                Ok(match operation {
                    "__ballot" => votes,
                    _ => votes
                        .operate(if operation == "__all" { "==" } else { "!=" }, &Value::integer(0, U32))
                        .convert(I32),
                })
            }
            (_, [value @ Value { ty: Type::Scalar(ty @ (I32 | U32)), .. }]) if operation.starts_with("__reduce") => {
                let (members, (array, thread)) = (self.ballot(&active, &mask).text, self.publish(value, *ty));
                let combined = ["a + b", "a.min(b)", "a.max(b)"]
                    [["add", "min", "max"].iter().position(|end| operation.ends_with(end)).unwrap_or(0)];
                let own = format!(
                    "(0..32).filter(|&lane_| {members} >> lane_ & 1 != 0).map(|lane_| {array}[{thread} / 32 * 32 + lane_])"
                );
                Ok(self.collect(format!("{own}.reduce(|a, b| {combined}).unwrap_or(0)"), *ty))
            }
            (_, [value, source, width @ ..]) if operation.starts_with("__shfl") && width.len() <= 1 => {
                let Some(ty) = value.ty.scalar().map(|ty| ty.common(ty)) else {
                    return self.fail("a shuffle can move only a number");
                };
                let is_uniform = source.known >= Known::Uniform;
                let [source, width] =
                    [source.clone(), width.first().cloned().unwrap_or(Value::integer(32, U32))].map(|number| {
                        self.convert(number, &Type::Scalar(U32))
                            .and_then(|number| self.index(number))
                            .map(|number| self.spill(number, "lane").within(super::value::POSTFIX))
                    });
                let (source, width, thread) = (source?, width?, self.thread());
                // A width is a power of two, but threads that take no part may have zero for it.
                let last = if width == "32usize" { "31".to_owned() } else { format!("(({width} - 1) & 31)") };
                let place = match operation {
                    "__shfl" => format!("({thread} & !{last}) | ({source} & {last})"),
                    "__shfl_up" => format!(
                        "if {thread} & {last} >= {source} & 31 {{ {thread} - ({source} & 31) }} else {{ {thread} }}"
                    ),
                    "__shfl_down" => format!(
                        "if ({thread} & {last}) + ({source} & 31) <= {last} {{ {thread} + ({source} & 31) }} else {{ {thread} }}"
                    ),
                    _ => format!(
                        "if {thread} ^ ({source} & 31) <= {thread} | {last} {{ {thread} ^ ({source} & 31) }} else {{ {thread} }}"
                    ),
                };
                let (value, place) = (
                    value.clone().convert(ty),
                    self.spill(Value::new(place, Type::Offset, Known::Nothing), "from_thread").text,
                );
                let (value, result) = (self.spill(value, "offered"), self.temporary("from_warp", &Type::Scalar(ty)));
                let (shared, ()) = self.capture(|translator| {
                    let (array, _) = translator.publish(&value, ty);
                    translator.line(format!("{} = {array}[{place}];", result.text()));
                    translator.line("barrier();");
                    Ok(())
                })?;
                let farthest =
                    if operation == "__shfl_xor" && is_uniform { format!("{source} & 31") } else { "31".to_owned() };
                let native = Line(format!("{} = subgroup_shuffle({}, {place});", result.text(), value.text), self.at);
                self.if_else(
                    &Value::new(format!("{farthest} < subgroup_size()"), Type::Scalar(Bool), Known::Uniform),
                    vec![native],
                    shared,
                );
                self.load(result)
            }
            _ => self.fail(format!("`{name}` cannot take these arguments")),
        }
    }

    /// A bit for each lane of this warp and of the mask in which something holds.
    fn ballot(&mut self, truth: &Value, mask: &Value) -> Value {
        let (array, thread) = self.publish(&truth.clone().convert(U32), U32);
        let votes = self.collect(
            format!("(0..32).fold(0u32, |votes, lane_| votes | {array}[{thread} / 32 * 32 + lane_] << lane_)"),
            U32,
        );
        if mask.constant == Some(u32::MAX.into()) {
            votes
        } else {
            self.spill(Value { known: Known::Nothing, ..votes.operate("&", mask) }, "votes")
        }
    }
}
