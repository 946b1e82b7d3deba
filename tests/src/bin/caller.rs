//! A workload that calls the AWS stand-in as it starts. Told nothing it sleeps, as a pod's sandbox must.
//!
//! Its settings are environment variables, or `NAME=VALUE` arguments: those of [`Script`],
//! `CALLER_ENDPOINT` (`http://IP:PORT`) and `CALLER_REGION`. Hundreds start at once on a small
//! machine, so it uses only `std`.

#[path = "../workload/script.rs"]
mod script;

use std::error::Error;
use std::hash::{BuildHasher, RandomState};
use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::process::ExitCode;
use std::{env, fs, thread};

use script::{Script, Then};

fn main() -> Result<ExitCode, Box<dyn Error>> {
    exit_on_signals();
    let script = Script::read(setting)?;
    let access_key = format!("caller-{:016x}", random());
    thread::sleep(script.delay_at(random() as f64 / u64::MAX as f64));
    for action in script.actions() {
        let endpoint = setting("CALLER_ENDPOINT").ok_or("CALLER_ENDPOINT is not set")?;
        let answer = call(endpoint.trim_start_matches("http://"), action, &access_key)?;
        if answer.starts_with("HTTP/1.1 200") {
            continue;
        }
        if !answer.contains("Throttling") {
            return Err(format!("{action} failed: {answer}").into());
        }
        let message = script::throttling_message(action);
        eprintln!("{message}");
        if script.crash_on_throttle {
            // The kubelet makes this file. Outside a pod there is none, and none should appear.
            if let Ok(mut log) = fs::File::options().write(true).open("/dev/termination-log") {
                log.write_all(message.as_bytes())?;
            }
            return Ok(ExitCode::FAILURE);
        }
    }
    match script.then {
        Then::Exit => Ok(ExitCode::SUCCESS),
        Then::Crash => Ok(ExitCode::FAILURE),
        Then::Sleep => loop {
            thread::park();
        },
    }
}

fn setting(name: &str) -> Option<String> {
    let argument = env::args()
        .find_map(|argument| Some(argument.strip_prefix(name)?.strip_prefix('=')?.to_owned()));
    argument.or_else(|| env::var(name).ok())
}

fn random() -> u64 {
    RandomState::new().hash_one(())
}

/// Sends one request in AWS's format, with an empty signature, and returns the whole response.
fn call(host: &str, action: &str, access_key: &str) -> io::Result<String> {
    let (service, operation) = action.split_once(':').unwrap_or_default();
    let region = setting("CALLER_REGION").unwrap_or("us-east-1".to_owned());
    let pod = setting("HOSTNAME").unwrap_or_default();
    let json = |target: &str| {
        let headers = format!(
            "Content-Type: application/x-amz-json-1.1\r\nX-Amz-Target: {target}.{operation}"
        );
        (headers, "{}".to_owned())
    };
    let (headers, body) = match service {
        "rds" => (
            "Content-Type: application/x-www-form-urlencoded".to_owned(),
            format!("Action={operation}&Version=2014-10-31"),
        ),
        "ssm" => json("AmazonSSM"),
        other => json(other),
    };
    let request = format!(
        "POST / HTTP/1.1\r\nHost: {host}\r\nConnection: close\r\nUser-Agent: caller\r\nX-Caller: {pod}\r\n\
         Authorization: AWS4-HMAC-SHA256 Credential={access_key}/20270101/{region}/{service}/aws4_request, \
         SignedHeaders=host, Signature=\r\n{headers}\r\nContent-Length: {}\r\n\r\n{body}",
        body.len()
    );
    let mut stream = TcpStream::connect(host)?;
    stream.write_all(request.as_bytes())?;
    let mut answer = String::new();
    stream.read_to_string(&mut answer)?;
    Ok(answer)
}

/// A container's first process ignores the signals that it has no handler for.
#[allow(unsafe_code)]
fn exit_on_signals() {
    const SIGINT: i32 = 2;
    const SIGTERM: i32 = 15;
    unsafe extern "C" {
        fn signal(signal: i32, handler: extern "C" fn(i32)) -> usize;
        safe fn _exit(status: i32) -> !;
    }
    extern "C" fn exit(_signal: i32) {
        _exit(0)
    }
    for number in [SIGINT, SIGTERM] {
        // SAFETY: the handler calls only `_exit`, which is async-signal-safe.
        unsafe { signal(number, exit) };
    }
}
