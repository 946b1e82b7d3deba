//! A user's component, and ones that misbehave.

use std::collections::BTreeSet;

use serde_json::json;
use wasmparser::{ExternalKind, Parser, Payload, TypeRef};

use crate::{assert_has, deployment, plan, policy, with};

const UNREACHABLE: u8 = 0x00;
const END: u8 = 0x0b;
const RETURN: u8 = 0x0f;
const I32_CONST: u8 = 0x41;
const I32_STORE: [u8; 3] = [0x36, 2, 0];

fn built_in() -> Vec<u8> {
    std::fs::read(concat!(env!("CARGO_MANIFEST_DIR"), "/../host/embedded/rampmeter.wasm")).unwrap()
}

/// The built-in component, with `code` in place of the exports whose names end in `suffix`.
fn altered(suffix: &str, code: &[u8]) -> Vec<u8> {
    let original = built_in();
    let (mut wasm, mut targets, mut function) = (original.clone(), BTreeSet::new(), 0);
    for payload in Parser::new(0).parse_all(&original) {
        match payload.unwrap() {
            Payload::ImportSection(imports) => {
                function += imports
                    .into_imports()
                    .flatten()
                    .filter(|it| matches!(it.ty, TypeRef::Func(_)))
                    .count() as u32;
            }
            Payload::ExportSection(exports) => {
                let named = exports.into_iter().flatten().filter(|it| it.name.ends_with(suffix));
                targets.extend(named.filter(|it| it.kind == ExternalKind::Func).map(|it| it.index));
            }
            Payload::CodeSectionEntry(body) => {
                if targets.contains(&function) {
                    // The zeros declare no locals, and pad the code with `unreachable`.
                    let body = &mut wasm[body.range()];
                    body.fill(UNREACHABLE);
                    body[1..=code.len()].copy_from_slice(code);
                    *body.last_mut().unwrap() = END;
                }
                function += 1;
            }
            Payload::End(_) if !targets.is_empty() => return wasm,
            Payload::End(_) => function = 0,
            _ => {}
        }
    }
    panic!("no export ends in {suffix}");
}

/// What is said about the component. The report must be the built-in one's.
fn complaints(wasm: &[u8]) -> Vec<String> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(file.path(), wasm).unwrap();
    let objects = [
        with(policy(json!({"rds:DescribeDBClusters": 9})), "spec.jitterSeconds", json!(1)),
        deployment(50),
    ];
    let output = plan(&objects, &["--component", file.path().to_str().unwrap()]).unwrap();
    assert_eq!(output.stdout, plan(&objects, &[]).unwrap().stdout);
    output.stderr
}

#[track_caller]
fn assert_replaced(wasm: &[u8], cause: &str) {
    let complaints = complaints(wasm).join("\n");
    assert_has(&complaints, cause);
    assert_has(&complaints, "using the built-in component instead");
}

#[test]
fn a_sound_component_is_used_without_complaint() {
    assert_eq!(complaints(&built_in()), [""; 0]);
}

#[test]
fn a_file_that_is_no_pacer_is_replaced() {
    assert_replaced(b"hello", "not a usable WebAssembly component");
    assert_replaced(b"\0asm\x0d\0\x01\0", "does not implement");
}

#[test]
fn a_component_that_traps_is_replaced() {
    assert_replaced(&altered("scheduler.release", &[UNREACHABLE]), "trapped");
}

#[test]
fn a_component_that_loops_is_replaced() {
    // loop (br 0)
    assert_replaced(&altered("scheduler.release", &[0x03, 0x40, 0x0c, 0, END]), "time limit");
}

#[test]
fn a_component_that_eats_memory_is_replaced() {
    // loop (drop (memory.grow (i32.const 16))) (br 0)
    let code = [0x03, 0x40, I32_CONST, 16, 0x40, 0, 0x1a, 0x0c, 0, END];
    assert_replaced(&altered("scheduler.release", &code), "out of memory");
}

/// A `release` whose answer is all zeros but for a 1 at `offset`.
fn answering(offset: u8) -> Vec<u8> {
    let store = [&[I32_CONST, offset, I32_CONST, 1], &I32_STORE[..]].concat();
    altered("scheduler.release", &[&store[..], &[I32_CONST, 0, RETURN]].concat())
}

#[test]
fn a_component_that_gives_impossible_answers_is_replaced() {
    let (length_of_pods, has_wake_at, unread) = (4, 8, 32);
    assert_replaced(&answering(length_of_pods), "released a pod that was not waiting");
    assert_replaced(&answering(has_wake_at), "time limit for the whole rollout");
    assert_replaced(&answering(unread), "never released some pods");
    // i64.const -1
    assert_replaced(&altered("#jitter", &[0x42, 0x7f, RETURN]), "more jitter");
}
