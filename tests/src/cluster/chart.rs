//! Installing the product with Helm, as a user does.

use std::sync::atomic::Ordering;
use std::time::Duration;

use anyhow::{Result, ensure};

use super::{Cluster, OPERATOR_NAMESPACE, Operator, RELEASE, dist};
use crate::eventually;
use crate::workload::Workload;

impl Cluster {
    /// Installs or upgrades the chart with these `--set` values and no others, and waits until
    /// there is a leader and the API server reaches the webhook.
    ///
    /// With no real kubelet the chart's pods cannot run, so one local process takes their place.
    pub async fn install_chart(&self, values: &[&str]) -> Result<()> {
        if !self.has_kubelet() {
            return self.install_chart_with_local_operator(values).await.map(drop);
        }
        self.import_operator_images().await?;
        self.upgrade(values, "--wait").await?;
        self.until_serving(values).await
    }

    /// Like [`Cluster::install_chart`], but always with one fresh local process in place of the pods.
    pub async fn install_chart_with_local_operator(&self, values: &[&str]) -> Result<Operator> {
        if self.has_kubelet() {
            self.import_operator_images().await?;
        }
        self.upgrade(values, "--no-hooks").await?;
        self.kubectl(&["scale", "deployment", RELEASE, "--replicas=0", "-n", OPERATOR_NAMESPACE])
            .await?;
        eventually(Duration::from_secs(60), "the operator's pods to end", async || {
            ensure!(self.pods(OPERATOR_NAMESPACE).await?.is_empty(), "some remain");
            Ok(())
        })
        .await?;
        // Its holder is gone, so there is no need to wait for it to expire.
        self.kubectl(&["delete", "leases", "--all", "-n", OPERATOR_NAMESPACE]).await?;
        let operator = self.start_local_operator().await?;
        self.until_serving(values).await?;
        Ok(operator)
    }

    /// Loads the operator's and the waiter's images into the real node, once.
    pub async fn import_operator_images(&self) -> Result<()> {
        if !self.has_images.load(Ordering::Relaxed) {
            self.import_image(&dist()?.join("operator-image.tar")).await?;
            self.import_image(&dist()?.join("wait-image.tar")).await?;
            self.has_images.store(true, Ordering::Relaxed);
        }
        Ok(())
    }

    async fn upgrade(&self, values: &[&str], flag: &str) -> Result<()> {
        if self.local_operators().drain(..).count() > 0 {
            // It holds a local replica's URL, which cannot be merged with the chart's Service.
            self.kubectl(&[
                "delete",
                "mutatingwebhookconfiguration",
                RELEASE,
                "--ignore-not-found",
            ])
            .await?;
        }
        let mut args =
            vec!["upgrade", "--install", RELEASE, "charts/rampmeter", "-n", OPERATOR_NAMESPACE];
        args.extend(["--create-namespace", "--reset-values", "--timeout=90s", flag]);
        // Helm 4 applies on the server, and would refuse to undo what a test did with kubectl.
        if !self.helm(&["version", "--short"]).await?.starts_with("v3.") {
            args.push("--force-conflicts");
        }
        args.extend(values.iter().flat_map(|value| ["--set", value]));
        self.helm(&args).await.map(drop)
    }

    /// The webhook fails open, so pods made a moment too early would slip past it unseen.
    async fn until_serving(&self, values: &[&str]) -> Result<()> {
        eventually(Duration::from_secs(45), "a leader", async || self.leader().await).await?;
        let (before, probe) =
            (self.admissions().await?, Workload::new("default", "probe").pod("probe"));
        let reached = eventually(
            Duration::from_secs(15),
            "the API server to reach the webhook",
            async || {
                self.kubectl_with_input(
                    &["create", "--dry-run=server", "--validate=false", "--filename=-"],
                    &probe.to_string(),
                )
                .await?;
                ensure!(self.admissions().await? > before, "it has had no answer");
                Ok(())
            },
        );
        match reached.await {
            // Values may put the probe's namespace out of the webhook's scope.
            Err(error) if !values.is_empty() => eprintln!("warning: {error:#}"),
            outcome => outcome?,
        }
        Ok(())
    }

    /// How many answers the API server has had from our webhook.
    async fn admissions(&self) -> Result<f64> {
        let metrics = self.kubectl(&["get", "--raw=/metrics"]).await?;
        let ours = metrics.lines().filter(|line| {
            line.starts_with("apiserver_admission_webhook_request_total{code=\"200\"")
                && line.contains(RELEASE)
        });
        Ok(ours.filter_map(|line| line.rsplit(' ').next()?.parse::<f64>().ok()).sum())
    }
}
