//! etcd, the API server, the controller manager and the scheduler.

use std::time::Duration;

use anyhow::{Result, ensure};
use data_encoding::{BASE64, HEXLOWER};
use kube::config::{Config, KubeConfigOptions, Kubeconfig};
use rcgen::KeyPair;
use serde_json::{Value, json};

use super::process::{self, Daemon};
use super::{Sandbox, audit};
use crate::{eventually, tls};

pub const SERVICE_RANGE: &str = "10.96.0.0/16";
const API_SERVICE_IP: &str = "10.96.0.1";
const PROGRAMS: [&str; 6] =
    ["etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubectl", "helm"];

pub struct ControlPlane {
    pub client: kube::Client,
    pub api_server: Daemon,
    pub scheduler: Option<Daemon>,
    url: String,
    ca: String,
    others: Vec<Daemon>,
}

pub fn check_tools() -> Result<()> {
    for program in PROGRAMS {
        ensure!(
            process::is_installed(program),
            "{program} is not on PATH; `cargo xtask test` fetches it"
        );
    }
    Ok(())
}

impl ControlPlane {
    pub async fn start(sandbox: &Sandbox) -> Result<Self> {
        let ([port, etcd_port, peer_port], ip) = (process::free_ports()?, sandbox.ip());
        let (url, etcd_url) =
            (format!("https://{ip}:{port}"), format!("http://127.0.0.1:{etcd_port}"));
        let (ca, token) = write_credentials(sandbox)?;
        sandbox.write("kubeconfig", kubeconfig(&url, &ca, &token))?;
        sandbox.write("audit-policy.json", audit::policy())?;

        let etcd = format!(
            "--data-dir=etcd --unsafe-no-fsync --listen-client-urls={etcd_url} --advertise-client-urls={etcd_url}
             --listen-peer-urls=http://127.0.0.1:{peer_port}"
        );
        let etcd = Daemon::start(sandbox, "etcd", &etcd)?;
        // Endpoints may not be loopback addresses, and without real pods nothing needs them.
        let reconciler = if ip.is_loopback() { "none" } else { "lease" };
        // Aggregator routing calls webhooks at their pods' addresses, as EKS does.
        let api_server = format!(
            "--etcd-servers={etcd_url} --bind-address={ip} --advertise-address={ip} --secure-port={port}
             --tls-cert-file=api.crt --tls-private-key-file=api.key --token-auth-file=tokens.csv
             --authorization-mode=RBAC --service-account-issuer=https://kubernetes.default.svc
             --service-account-key-file=accounts.pub --service-account-signing-key-file=accounts.key
             --service-cluster-ip-range={SERVICE_RANGE} --endpoint-reconciler-type={reconciler}
             --enable-aggregator-routing --kubelet-preferred-address-types=InternalIP
             --disable-admission-plugins=TaintNodesByCondition
             --audit-policy-file=audit-policy.json --audit-log-path={} --audit-log-maxsize=10000",
            audit::LOG
        );
        let api_server = Daemon::start(sandbox, "kube-apiserver", &api_server)?;

        let mut config = Config::from_custom_kubeconfig(
            Kubeconfig::read_from(sandbox.kubeconfig())?,
            &KubeConfigOptions::default(),
        )
        .await?;
        config.proxy_url = None;
        let mut plane = Self {
            client: config.try_into()?,
            api_server,
            scheduler: None,
            url,
            ca,
            others: vec![etcd],
        };
        plane.until_ready(sandbox).await?;

        let common = "--kubeconfig=kubeconfig --leader-elect=false --secure-port=0 --kube-api-qps=200 --kube-api-burst=400";
        // With nobody judging their heartbeats, simulated nodes need send none, and a starved
        // kubelet keeps its pods.
        let controllers = format!(
            "{common} --controllers=*,-nodelifecycle --service-account-private-key-file=accounts.key
             --root-ca-file=ca.crt --flex-volume-plugin-dir=volume-plugins"
        );
        plane.others.push(Daemon::start(sandbox, "kube-controller-manager", &controllers)?);
        plane.scheduler = Some(Daemon::start(sandbox, "kube-scheduler", common)?);
        Ok(plane)
    }

    pub async fn until_ready(&self, sandbox: &Sandbox) -> Result<()> {
        let ready = async || {
            let mut kubectl = sandbox.command("kubectl");
            kubectl.args(["get", "--raw=/readyz"]);
            process::output(kubectl, "").await.map(drop)
        };
        eventually(Duration::from_secs(90), "the API server", ready).await
    }

    /// A kubeconfig for whoever holds `token`.
    pub fn kubeconfig(&self, token: &str) -> Value {
        kubeconfig(&self.url, &self.ca, token)
    }
}

/// Returns the certificate authority and the administrator's token.
fn write_credentials(sandbox: &Sandbox) -> Result<(String, String)> {
    let identity = tls::Identity::new(vec![
        sandbox.ip().to_string(),
        API_SERVICE_IP.into(),
        "kubernetes.default.svc".into(),
    ])?;
    sandbox.write("ca.crt", &identity.ca)?;
    sandbox.write("api.crt", identity.certificate)?;
    sandbox.write("api.key", identity.key)?;
    let accounts = KeyPair::generate()?;
    sandbox.write("accounts.key", accounts.serialize_pem())?;
    sandbox.write("accounts.pub", accounts.public_key_pem())?;
    // On loopback, other users of the machine can reach the port, so the token must be unguessable.
    let secret = ring::digest::digest(&ring::digest::SHA256, KeyPair::generate()?.serialized_der());
    let token = HEXLOWER.encode(secret.as_ref());
    sandbox.write("tokens.csv", format!("{token},admin,admin,system:masters"))?;
    Ok((identity.ca, token))
}

fn kubeconfig(url: &str, ca: &str, token: &str) -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "test", "cluster": {"server": url, "certificate-authority-data": BASE64.encode(ca.as_bytes())}}],
        "users": [{"name": "test", "user": {"token": token}}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        "current-context": "test",
    })
}
