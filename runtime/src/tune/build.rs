//! Tells one build of the user's program from the next.
//!
//! Which kernels a candidate launches is known only by running it, and its closure may have been edited
//! too. All of them are in the file that holds this code, so a winner is good for as long as that file is.

use std::path::PathBuf;
use std::sync::LazyLock;
use std::time::SystemTime;

/// The path, length and time of the program, and of the library that Kernova is linked into.
type Build = Vec<(PathBuf, u64, SystemTime)>;

/// Nothing, if the program's file cannot be found, as when it has been replaced since it started.
pub(super) fn current() -> Option<&'static Build> {
    static BUILD: LazyLock<Option<Build>> = LazyLock::new(|| {
        let describe = |path: PathBuf| {
            let about = path.metadata().ok()?;
            Some((path.canonicalize().ok()?, about.len(), about.modified().ok()?))
        };
        let program = describe(std::env::current_exe().ok()?)?;
        let library = own_file().and_then(describe).filter(|library| *library != program);
        Some([program].into_iter().chain(library).collect())
    });
    BUILD.as_ref()
}

/// The file of this function. In an extension of Python, say, that is not the program's.
#[cfg(unix)]
fn own_file() -> Option<PathBuf> {
    use std::ffi::{CStr, OsStr, c_char, c_int, c_void};
    use std::os::unix::ffi::OsStrExt;
    unsafe extern "C" {
        fn dladdr(address: *const c_void, info: *mut [*const c_char; 4]) -> c_int;
    }
    let mut info = [std::ptr::null(); 4];
    // SAFETY: a `Dl_info` is four pointers. The first is the name of the file, which lasts while it is loaded.
    unsafe {
        let is_found = dladdr(own_file as *const c_void, &mut info) != 0 && !info[0].is_null();
        is_found.then(|| OsStr::from_bytes(CStr::from_ptr(info[0]).to_bytes()).into())
    }
}

#[cfg(windows)]
fn own_file() -> Option<PathBuf> {
    use std::ffi::{OsString, c_void};
    use std::os::windows::ffi::OsStringExt;
    const FROM_ADDRESS_WITHOUT_REFERENCE: u32 = 0x4 | 0x2;
    #[link(name = "kernel32")]
    unsafe extern "system" {
        fn GetModuleHandleExW(flags: u32, address: *const c_void, module: *mut *mut c_void) -> i32;
        fn GetModuleFileNameW(module: *mut c_void, name: *mut u16, len: u32) -> u32;
    }
    let (mut module, mut name) = (std::ptr::null_mut(), vec![0; 1 << 15]);
    // SAFETY: the module is the one that is running, and the name has the length that is passed.
    let len = unsafe {
        (GetModuleHandleExW(FROM_ADDRESS_WITHOUT_REFERENCE, own_file as *const c_void, &mut module) != 0)
            .then(|| GetModuleFileNameW(module, name.as_mut_ptr(), name.len() as u32))?
    };
    Some(OsString::from_wide(&name[..len as usize]).into())
}

#[cfg(not(any(unix, windows)))]
fn own_file() -> Option<PathBuf> {
    None
}
