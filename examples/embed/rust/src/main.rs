//! Paces 100 Parameter Store reads in virtual time, then carries the bucket over a restart.
//!
//! Usage: `embed-rust rampmeter.wasm`

use std::time::Duration;

use wasmtime::component::{Component, Linker, bindgen};
use wasmtime::{Engine, Error, Result, Store};

use crate::exports::rampmeter::pacing::buckets::SsmThroughput;

bindgen!({ path: "../../../policy-wasm/component/wit", world: "pacer" });

fn main() -> Result<()> {
    let path = std::env::args().nth(1).ok_or(Error::msg("usage: embed-rust rampmeter.wasm"))?;
    let engine = Engine::default();
    let store = &mut Store::new(&engine, ());
    // The component imports nothing, so the linker stays empty.
    let component = Component::from_file(&engine, path)?;
    let pacer = Pacer::instantiate(&mut *store, &component, &Linker::new(&engine))?;
    let buckets = pacer.rampmeter_pacing_buckets();
    let api = buckets.bucket();

    // The outer error is wasmtime's; the inner one is the component's answer to a bad argument.
    let quota = buckets.call_built_in(&mut *store, "ssm:GetParameter", SsmThroughput::Standard)?;
    let quota = quota.map_err(Error::msg)?;
    let bucket = api.call_create(&mut *store, quota.limit)?.map_err(Error::msg)?;

    let (mut now, mut calls) = (0, 0);
    while calls < 100 {
        match api.call_take(&mut *store, bucket, now, 1)?.map_err(Error::msg)? {
            0 => calls += 1,
            wait => now += wait,
        }
    }
    println!("{calls} calls on {} take {:?}", quota.name, Duration::from_nanos(now));

    let saved = api.call_save(&mut *store, bucket)?;
    let restored = api.call_restore(&mut *store, &saved)?.map_err(Error::msg)?;
    println!("restored with {} tokens", api.call_tokens(&mut *store, restored, now)?);
    Ok(())
}
