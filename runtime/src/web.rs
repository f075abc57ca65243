//! A page has no stdout or stderr, and the standard macros drop their text there without a word.
//! These take their place in the whole crate, and write to the console.

macro_rules! print {
    ($($arguments:tt)*) => {
        $crate::web::log(&format!($($arguments)*))
    };
}

macro_rules! eprint {
    ($($arguments:tt)*) => {
        print!($($arguments)*)
    };
}

macro_rules! eprintln {
    ($($arguments:tt)*) => {
        web_sys::console::warn_1(&format!($($arguments)*).into())
    };
}

/// The console ends each entry with a line break of its own.
pub(crate) fn log(text: &str) {
    if !text.is_empty() {
        web_sys::console::log_1(&text.strip_suffix('\n').unwrap_or(text).into());
    }
}
