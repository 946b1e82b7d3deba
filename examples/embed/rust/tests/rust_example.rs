//! Runs the example on the committed component.

use std::process::Command;

#[test]
fn paces_calls_and_restores_an_empty_bucket() {
    let output = Command::new(env!("CARGO_BIN_EXE_embed-rust"))
        .arg("../../../operator/host/embedded/rampmeter.wasm")
        .output()
        .unwrap();
    let printed = String::from_utf8_lossy(&output.stdout);
    assert_eq!(printed, "100 calls on ssm-read take 1.5s\nrestored with 0 tokens\n", "{output:?}");
}
