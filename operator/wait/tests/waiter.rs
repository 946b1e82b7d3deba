//! The waiter as a process, with a folder in place of its downward API volume.

use std::io::{BufRead, BufReader, Read};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::Duration;
use std::{fs, thread};

use proptest::prelude::*;
use rampmeter_wait::{Grant, PROGRAM, file};
use tempfile::TempDir;

const WAITER: &str = env!("CARGO_BIN_EXE_rampmeter-wait");

struct Waiter {
    folder: TempDir,
    child: Child,
    log: BufReader<ChildStdout>,
}

impl Waiter {
    fn start(grant: &str, deadline: &str) -> Self {
        let folder = TempDir::new().unwrap();
        let files = [
            (file::UID, "me"),
            (file::GRANT, grant),
            (file::DEADLINE, deadline),
            (file::REASON, "Why\x1b[2J"),
        ];
        for (name, text) in files {
            fs::write(folder.path().join(name), text).unwrap();
        }
        let mut child = Command::new(WAITER)
            .arg("wait")
            .arg(folder.path())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        Self { log: BufReader::new(child.stdout.take().unwrap()), folder, child }
    }

    fn set(&self, name: &str, text: &str) {
        let partial = self.folder.path().join("partial");
        fs::write(&partial, text).unwrap();
        fs::rename(partial, self.folder.path().join(name)).unwrap();
    }

    fn line(&mut self) -> String {
        let mut line = String::new();
        self.log.read_line(&mut line).unwrap();
        line
    }

    fn still_waits(&mut self) -> bool {
        thread::sleep(Duration::from_millis(300));
        self.child.try_wait().unwrap().is_none()
    }

    fn last_words(mut self) -> String {
        let mut rest = String::new();
        self.log.read_to_string(&mut rest).unwrap();
        assert!(self.child.wait().unwrap().success());
        rest
    }
}

#[test]
fn takes_only_a_new_grant_for_its_own_pod() {
    let mut waiter = Waiter::start("me/1/1", "60000");
    assert_eq!(waiter.line(), "Why [2J\n");
    assert!(waiter.still_waits());
    waiter.set(file::GRANT, "other/2/1");
    assert!(waiter.still_waits());
    waiter.set(file::GRANT, "me/2/1");
    assert!(waiter.last_words().starts_with("Released"));
}

#[test]
fn a_final_grant_holds_for_every_run() {
    assert!(Waiter::start("me/final/1", "60000").last_words().contains("Released"));
}

#[test]
fn frees_itself_at_a_deadline_that_can_be_pushed_back() {
    let mut waiter = Waiter::start("", "1900");
    waiter.line();
    waiter.set(file::DEADLINE, "3000");
    assert_eq!(waiter.last_words(), "Starting at its own deadline, after 3 s.\n");
}

#[test]
fn never_waits_on_a_deadline_that_it_cannot_read() {
    assert!(Waiter::start("", "soon").last_words().contains("own deadline"));
    assert!(
        Command::new(WAITER).args(["wait", "/no/such/folder"]).output().unwrap().status.success()
    );
}

#[test]
fn installs_over_an_earlier_copy() {
    let folder = TempDir::new().unwrap();
    for _ in 0..2 {
        assert!(Command::new(WAITER).arg("install").arg(folder.path()).status().unwrap().success());
    }
    assert_eq!(fs::read(folder.path().join(PROGRAM)).unwrap(), fs::read(WAITER).unwrap());
}

proptest! {
    #[test]
    fn a_grant_reads_back_only_for_its_own_pod(uid in "[a-f0-9-]{1,36}", run: Option<u64>, attempt: u32, junk: String) {
        let grant = Grant { uid: &uid, run, attempt };
        let text = grant.to_string();
        prop_assert_eq!(Grant::parse(&text, &uid), Some(grant));
        prop_assert_eq!(Grant::parse(&text, &format!("{uid}0")), None);
        prop_assert_eq!(Grant::parse(&junk, "not in the junk"), None);
    }
}
