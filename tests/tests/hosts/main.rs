//! The component in each host that embeds it, and components that users bring.

mod cases;
mod custom;
mod native;
mod wasmtime;

use std::path::PathBuf;

use anyhow::{Context, Result};
use rampmeter_tests::aws::{Options, StandIn};
use rampmeter_tests::envoy::{dist, output};
use rampmeter_tests::repository;
use tokio::process::Command;

use self::cases::Cases;

fn component() -> PathBuf {
    repository().join("operator/host/embedded/rampmeter.wasm")
}

fn script(interpreter: &str, path: &str) -> Command {
    let mut command = Command::new(interpreter);
    command.arg(repository().join(path));
    command.env_clear().env("PATH", std::env::var_os("PATH").unwrap_or_default());
    command.env("PYTHONPATH", repository().join("examples/embed/python"));
    command
}

#[test]
fn the_component_is_under_150_kb() -> Result<()> {
    let size = component().metadata()?.len();
    assert!(size < 150_000, "it has {size} bytes");
    Ok(())
}

#[test]
fn rust_gets_the_native_answers() -> Result<()> {
    let (cases, mut host) = (Cases::load()?, wasmtime::Host::new()?);
    let answers: Result<Vec<_>> = cases.calls().map(|call| host.answer(&call)).collect();
    cases.check(&answers?.join("\n"));
    Ok(())
}

#[tokio::test]
async fn python_gets_the_native_answers() -> Result<()> {
    let Some(_) = dist::folder()? else { return Ok(()) };
    let cases = Cases::load()?;
    let (mut python, calls) = (script("python", "tests/hosts/cases.py"), cases.file()?);
    cases.check(&output(python.arg(component()).arg(calls.path())).await?);
    Ok(())
}

#[tokio::test]
async fn node_gets_the_native_answers() -> Result<()> {
    let Some(_) = dist::folder()? else { return Ok(()) };
    let cases = Cases::load()?;
    let calls = cases.file()?;
    cases.check(&output(script("node", "tests/hosts/cases.mjs").arg(calls.path())).await?);
    Ok(())
}

#[tokio::test]
async fn the_python_example_keeps_boto3_inside_the_quota() -> Result<()> {
    let Some(_) = dist::folder()? else { return Ok(()) };
    let aws = StandIn::start(Options { verify_signatures: true, ..Options::default() })?;
    let mut python = script("python", "examples/embed/python/paced_boto3.py");
    let printed =
        output(python.arg(component()).arg("/shop/setting").envs(aws.client_env())).await?;
    assert_eq!(printed, "100 reads, 0 retries\n");
    assert_eq!((aws.summary().calls, aws.summary().throttled), (100, 0));
    Ok(())
}

#[tokio::test]
async fn the_node_example_waits_for_its_tokens() -> Result<()> {
    let Some(_) = dist::folder()? else { return Ok(()) };
    let printed = output(&mut script("node", "examples/embed/node/pace.mjs")).await?;
    let took = printed.strip_prefix("60 calls on ssm-read took ").context(printed.clone())?;
    // 28 calls beyond a burst of 32, at 32 a second.
    assert!(took.trim_end_matches(" ms\n").parse::<u32>()? >= 875, "{printed}");
    Ok(())
}
