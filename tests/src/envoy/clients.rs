//! Callers that go through Envoy: real boto3 clients, and single requests that a test controls.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use reqwest::{Proxy, RequestBuilder};
use serde::{Deserialize, Serialize};
use tokio::process::Command;

use super::{Envoy, host};
use crate::aws::{ACCESS_KEY, REGION, StandIn};
use crate::{repository, tls};

/// Clients that start together, each with its own connection.
#[derive(Clone, Copy, Serialize)]
pub struct Boto3 {
    pub action: &'static str,
    pub region: &'static str,
    pub clients: u32,
    /// By each client, one after another.
    pub calls: u32,
    /// For each call; 1 turns retries off.
    pub attempts: u32,
}

#[derive(Debug, Deserialize)]
pub struct Outcome {
    pub succeeded: u32,
    /// Failed calls by the error code that boto3 parsed.
    pub errors: BTreeMap<String, u32>,
    /// The `x-amz-retry-after` of each failure that had one.
    pub retry_after: Vec<u64>,
    /// From the common start to the last answer.
    pub seconds: f64,
}

impl Boto3 {
    /// One client that calls `action` once.
    pub fn once(action: &'static str) -> Self {
        Self { action, region: REGION, clients: 1, calls: 1, attempts: 1 }
    }

    /// Sets the environment as `sidecar.yaml` tells an application to.
    pub async fn run(self, envoy: &Envoy, aws: &StandIn) -> Result<Outcome> {
        let mut python = Command::new("python");
        python.arg(repository().join("tests/envoy/clients.py")).arg(serde_json::to_string(&self)?);
        python.env_clear().env("PATH", std::env::var_os("PATH").unwrap_or_default());
        python.envs(aws.client_env()).env("HTTP_PROXY", format!("http://{}", envoy.address()));
        for (name, service) in
            [("SSM", "ssm"), ("RDS", "rds"), ("SECRETS_MANAGER", "secretsmanager")]
        {
            python.env(format!("AWS_ENDPOINT_URL_{name}"), format!("http://{}", host(service)));
        }
        Ok(serde_json::from_str(&output(&mut python).await?)?)
    }
}

/// What a command prints. A failure carries its error output.
pub async fn output(command: &mut Command) -> Result<String> {
    let program = command.as_std().get_program().display().to_string();
    let output = command.kill_on_drop(true).output().await.with_context(|| program.clone())?;
    ensure!(output.status.success(), "{program}: {}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stdout)?)
}

/// An `Authorization` header of the right form, for a stand-in that does not verify it.
pub fn signature_for(service: &str) -> String {
    format!(
        "AWS4-HMAC-SHA256 Credential={ACCESS_KEY}/20270101/{REGION}/{service}/aws4_request, \
         SignedHeaders=host;x-amz-date;x-amz-target, Signature={:064}",
        0
    )
}

impl Envoy {
    /// An unsigned POST on a connection of its own, which any worker may get.
    pub fn post(&self, service: &str) -> Result<RequestBuilder> {
        let client = tls::client(&[])?.proxy(Proxy::http(format!("http://{}", self.address()))?);
        Ok(client.build()?.post(format!("http://{}/", host(service))))
    }

    /// An SSM call that the stand-in records under the name `caller`.
    pub fn ssm(&self, action: &str, caller: &str) -> Result<RequestBuilder> {
        let request = self.post("ssm")?.header("authorization", signature_for("ssm"));
        let request = request.header("x-amz-target", format!("AmazonSSM.{action}"));
        Ok(request.header("x-caller", caller).body("{}"))
    }
}
