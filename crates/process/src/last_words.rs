//! What a worker says of itself as it crashes or is stopped.

use crate::raw::set_handler;
use crate::signals::die_by;
use nix::sys::signal::{SigHandler, Signal};
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::{Mutex, OnceLock};

/// What a worker gets when it passes a limit.
pub(crate) const PAST_LIMIT: Signal = Signal::SIGXCPU;
const FATAL: [Signal; 5] =
    [Signal::SIGABRT, Signal::SIGSEGV, Signal::SIGILL, Signal::SIGTRAP, PAST_LIMIT];

static SPEAK: OnceLock<fn() -> String> = OnceLock::new();
static DESTINATION: Mutex<Option<File>> = Mutex::new(None);

pub(crate) fn send_to(file: File) {
    if let Ok(mut slot) = DESTINATION.lock() {
        *slot = Some(file);
    }
}

extern "C" fn speak_and_die(signal: i32) {
    // The alarm ends a `speak` that deadlocks.
    nix::unistd::alarm::set(1);
    if let (Some(speak), Ok(Some(file))) = (SPEAK.get(), DESTINATION.lock().as_deref()) {
        let _ = file.write_all_at(speak().as_bytes(), 0);
    }
    die_by(signal);
}

/// If this worker crashes or passes a limit, `speak` is called as it ends. That happens in a
/// signal handler, where it may fail, at the cost of a vaguer message.
pub fn set_last_words(speak: fn() -> String) {
    SPEAK.get_or_init(|| speak);
    FATAL
        .into_iter()
        .for_each(|signal| _ = set_handler(signal, SigHandler::Handler(speak_and_die)));
}
