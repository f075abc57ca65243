//! Loading PTX, and finding its kernels and variables.

use std::collections::HashMap;
use std::ffi::{CStr, c_char, c_void};
use std::sync::Arc;

use super::context::Context;
use super::device::DEFAULT_SHARED;
use super::{Handle, Out, Result, answer, new_handle, unknown_handle, with_context};
use crate::heap::{Heap, Kind};
use crate::machine::Kernel;
use crate::ptx::{self, Operand, Space, Variable};
use crate::status::{Failure, Status};

const MAX_CONSTANT_BYTES: usize = 64 << 10;
const MAX_PARAMETER_BYTES: usize = 32_764;

pub(super) struct Module {
    functions: HashMap<String, Handle>,
    variables: HashMap<String, u64>,
}

pub(super) struct Function {
    pub(super) kernel: Arc<Kernel>,
    pub(super) max_dynamic_shared: u32,
}

fn invalid(reason: String) -> Failure {
    Status::InvalidPtx.because(reason)
}

impl Context {
    fn load(&mut self, image: &[u8]) -> Result<Handle> {
        // A cubin or a fat binary holds machine code, which callers can replace with PTX.
        if image.starts_with(b"\x7fELF") || image.starts_with(&0xba55_ed50u32.to_le_bytes()) {
            return Err(Status::NoBinaryForGpu.into());
        }
        let text = std::str::from_utf8(image).map_err(|_| Status::InvalidImage.because("the image is not PTX"))?;
        let (syntax, source) = (ptx::parse(text).map_err(invalid)?, Arc::from(text));
        if syntax.target > self.sm || (syntax.exact_target && syntax.target != self.sm) {
            let (target, suffix) = (syntax.target, if syntax.exact_target { "a" } else { "" });
            return Err(invalid(format!("the PTX is for sm_{target}{suffix}, but the device is sm_{}", self.sm)));
        }
        let variables = place_variables(&syntax.variables, &mut self.heap)?;
        let mut functions = HashMap::new();
        for function in syntax.functions.iter().filter(|function| function.is_kernel) {
            let kernel = crate::decode::kernel(&syntax, function, &variables, &source).map_err(invalid)?;
            check_size(function.name, "static shared memory", kernel.shared.size, DEFAULT_SHARED as usize)?;
            check_size(function.name, "parameters", kernel.parameters.size, MAX_PARAMETER_BYTES)?;
            let (handle, max_dynamic_shared) = (new_handle(), DEFAULT_SHARED - kernel.shared.size as u32);
            self.functions.insert(handle, Function { kernel: Arc::new(kernel), max_dynamic_shared });
            functions.insert(function.name.into(), handle);
        }
        let handle = new_handle();
        self.modules.insert(handle, Module { functions, variables });
        Ok(handle)
    }

    fn module(&self, module: Handle) -> Result<&Module> {
        self.modules.get(&module).ok_or_else(|| unknown_handle("module", module))
    }

    pub(super) fn function(&mut self, function: Handle) -> Result<&mut Function> {
        self.functions.get_mut(&function).ok_or_else(|| unknown_handle("function", function))
    }
}

fn check_size(owner: &str, what: &str, size: usize, limit: usize) -> Result {
    if size <= limit { Ok(()) } else { Err(invalid(format!("`{owner}` has {size} bytes of {what}, over {limit}"))) }
}

fn place_variables(variables: &[Variable], heap: &mut Heap) -> Result<HashMap<String, u64>> {
    let constants = variables.iter().filter(|variable| variable.space == Space::Const);
    let constant_bytes = constants.fold(0, |sum, variable| variable.size.saturating_add(sum));
    check_size(".const", "variables", constant_bytes, MAX_CONSTANT_BYTES)?;
    let variables = variables.iter().filter(|variable| matches!(variable.space, Space::Global | Space::Const));
    let mut addresses = HashMap::new();
    for variable in variables.clone() {
        let kind = if variable.space == Space::Const { Kind::Constant } else { Kind::Variable };
        addresses.insert(variable.name.to_string(), heap.allocate(variable.size, kind)?);
    }
    for variable in variables {
        let bytes = heap.bytes(addresses[variable.name], variable.size)?;
        bytes.fill(0);
        for (element, value) in bytes.chunks_mut(variable.element.bytes()).zip(&variable.values) {
            let bits = match *value {
                Operand::Name(name, offset) => addresses.get(name).map(|base| base.wrapping_add(offset as u64)),
                _ => value.literal(variable.element),
            };
            let bits = bits.ok_or_else(|| invalid(format!("`{}` cannot start as {value:?}", variable.name)))?;
            element.copy_from_slice(&bits.to_le_bytes()[..element.len()]);
        }
    }
    Ok(addresses)
}

/// # Safety
/// `pointer` is null or a C string that outlives the call.
unsafe fn c_string<'a>(pointer: *const c_char) -> Result<&'a CStr> {
    // SAFETY: the caller's promise, and it is not null.
    if pointer.is_null() { Err(Status::InvalidValue.into()) } else { Ok(unsafe { CStr::from_ptr(pointer) }) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuModuleLoadData(module: Out<Handle>, image: *const c_char) -> Status {
    // SAFETY: PTX is a C string, and the header of a binary image has a zero byte after its magic number.
    with_context(|context| answer(module, context.load(unsafe { c_string(image) }?.to_bytes())?))
}

/// The options steer a compiler, so they mean nothing here.
#[unsafe(no_mangle)]
unsafe extern "C" fn cuModuleLoadDataEx(
    module: Out<Handle>,
    image: *const c_char,
    _: u32,
    _: *mut c_void,
    _: *mut c_void,
) -> Status {
    // SAFETY: the API asks the same of the caller.
    unsafe { cuModuleLoadData(module, image) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuModuleLoad(module: Out<Handle>, path: *const c_char) -> Status {
    with_context(|context| {
        // SAFETY: the API asks for a C string.
        let path = unsafe { c_string(path) }?.to_string_lossy();
        answer(module, context.load(&std::fs::read(&*path).map_err(|_| Status::FileNotFound)?)?)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuModuleUnload(handle: Handle) -> Status {
    with_context(|context| {
        let module = context.modules.remove(&handle).ok_or_else(|| unknown_handle("module", handle))?;
        for function in module.functions.values() {
            context.functions.remove(function);
        }
        context.synchronize()?;
        module.variables.values().try_for_each(|address| context.heap.free(*address, &[Kind::Variable, Kind::Constant]))
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuModuleGetFunction(function: Out<Handle>, module: Handle, name: *const c_char) -> Status {
    with_context(|context| {
        // SAFETY: the API asks for a C string.
        let name = unsafe { c_string(name) }?.to_string_lossy();
        answer(function, *context.module(module)?.functions.get(&*name).ok_or(Status::NotFound)?)
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuModuleGetGlobal_v2(
    address: Out<u64>,
    len: Out<usize>,
    module: Handle,
    name: *const c_char,
) -> Status {
    with_context(|context| {
        // SAFETY: the API asks for a C string.
        let name = unsafe { c_string(name) }?.to_string_lossy();
        let found = *context.module(module)?.variables.get(&*name).ok_or(Status::NotFound)?;
        address.map(|address| address.write(found));
        len.map(|len| len.write(context.heap.holding(found).map_or(0, |extent| extent.len)));
        Ok(())
    })
}
