//! The injected init container. `install DIR` copies this program into a shared volume, and
//! `wait DIR` runs until the pod's turn or its own deadline.

// Rust's own entry point would make the static binary an eighth larger, for nothing that it needs.
#![no_main]

use std::ffi::c_int;
use std::io::Write;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::{Duration, Instant};
use std::{env, fs, io, thread};

use rampmeter_wait::{Grant, PROGRAM, file};

/// Polling needs no inotify instance, of which a node has only 128 for each user.
const POLL: Duration = Duration::from_millis(40);
/// The deadline and the reason rarely change.
const POLLS_PER_REREAD: u32 = 10;

#[allow(unsafe_code, reason = "the C runtime calls it by name")]
#[unsafe(no_mangle)]
extern "C" fn main() -> c_int {
    let args: Vec<_> = env::args_os().collect();
    match args.as_slice() {
        [program, verb, folder] if verb == "install" => {
            if let Err(error) = install(Path::new(program), Path::new(folder)) {
                say(format_args!("cannot install the waiter: {error}"));
                return 1;
            }
        }
        [_, verb, folder] if verb == "wait" => wait(Path::new(folder)),
        _ => {
            say(format_args!("usage: {PROGRAM} install|wait FOLDER"));
            return 1;
        }
    }
    0
}

fn install(program: &Path, folder: &Path) -> io::Result<()> {
    // Renaming replaces the copy of an earlier run, whatever its owner and mode.
    let partial = folder.join(".partial");
    fs::copy(program, &partial)?;
    fs::rename(partial, folder.join(PROGRAM))
}

fn wait(folder: &Path) {
    // Process 1 ignores SIGTERM unless it handles it, and deleting the pod would then take 30 s.
    let always = Arc::new(AtomicBool::new(true));
    let _ =
        signal_hook::flag::register_conditional_shutdown(signal_hook::consts::SIGTERM, 0, always);

    let read = |name| fs::read_to_string(folder.join(name)).unwrap_or_default();
    let started = Instant::now();
    let uid = read(file::UID);
    // A grant is written only after the waiter is seen running, so this one is for an earlier run.
    let stale = read(file::GRANT);
    let (mut deadline, mut reason) = (Duration::ZERO, String::new());
    for poll in (0..POLLS_PER_REREAD).cycle() {
        let text = read(file::GRANT);
        if Grant::parse(&text, &uid).is_some_and(|grant| grant.run.is_none() || text != stale) {
            return say(format_args!("Released after {} s.", started.elapsed().as_secs()));
        }
        if poll == 0 || started.elapsed() >= deadline {
            deadline = read(file::DEADLINE).trim().parse().map_or(deadline, Duration::from_millis);
            let latest = read(file::REASON).replace(char::is_control, " ");
            if latest != reason {
                reason = latest;
                say(format_args!("{reason}"));
            }
        }
        if started.elapsed() >= deadline {
            return say(format_args!(
                "Starting at its own deadline, after {} s.",
                deadline.as_secs()
            ));
        }
        thread::sleep(POLL);
    }
}

/// Unlike `println!`, this does not panic if the log cannot be written.
fn say(line: std::fmt::Arguments) {
    let _ = writeln!(io::stdout(), "{line}");
}
