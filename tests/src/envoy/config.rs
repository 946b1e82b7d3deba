//! `examples/envoy/sidecar.yaml`, with only its names, addresses and paths changed.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde_json::{Value, json};

use crate::aws::{REGION, StandIn};
use crate::repository;

/// Reserved for tests, so that even a mistake cannot reach AWS.
const DOMAIN: &str = "amazonaws.test";

/// The host name that a client signs for `service`.
pub fn host(service: &str) -> String {
    format!("{service}.{REGION}.{DOMAIN}")
}

pub struct Bootstrap {
    config: Value,
    reloadable: bool,
}

impl Bootstrap {
    pub fn documented(dist: &Path, aws: &StandIn, filter: &Value) -> Result<Self> {
        let yaml = fs::read_to_string(repository().join("examples/envoy/sidecar.yaml"))?;
        let mut config: Value = serde_saphyr::from_str(&yaml.replace("amazonaws.com", DOMAIN))?;
        config["admin"]["address"]["socket_address"]["port_value"] = 0.into();
        let resources = &mut config["static_resources"];
        resources["listeners"][0]["address"]["socket_address"]["port_value"] = 0.into();
        for cluster in resources["clusters"].as_array_mut().context("no clusters")? {
            // A static cluster asks no resolver.
            cluster["type"] = "STATIC".into();
            let endpoint = &mut cluster["load_assignment"]["endpoints"][0]["lb_endpoints"][0];
            endpoint["endpoint"]["address"]["socket_address"] =
                json!({"address": aws.address().ip(), "port_value": aws.address().port()});
            let tls = &mut cluster["transport_socket"]["typed_config"]["common_tls_context"];
            tls["validation_context"]["trusted_ca"] = json!({"inline_string": aws.ca_pem()});
        }

        let mut bootstrap = Self { config, reloadable: false };
        let plugin = &mut bootstrap.http()["http_filters"][0]["typed_config"]["config"];
        plugin["vm_config"]["code"]["local"]["filename"] = json!(dist.join("rampmeter-envoy.wasm"));
        plugin["configuration"]["value"] = filter.to_string().into();
        Ok(bootstrap)
    }

    /// Moves the listener to a file that Envoy watches.
    pub fn reloadable(self) -> Self {
        Self { reloadable: true, ..self }
    }

    /// Keeps the router, and puts `filters` in the place of all others.
    pub fn with_filters(mut self, filters: &[Value]) -> Self {
        if let Value::Array(all) = &mut self.http()["http_filters"] {
            all.splice(..all.len() - 1, filters.iter().cloned());
        }
        self
    }

    /// Has Envoy answer SSM calls itself, which leaves little but the filters to measure.
    pub fn without_upstream(mut self) -> Self {
        self.http()["route_config"]["virtual_hosts"][0]["routes"] = json!([{
            "match": {"prefix": "/"},
            "direct_response": {"status": 200, "body": {"inline_string": "{}"}},
        }]);
        self
    }

    fn http(&mut self) -> &mut Value {
        let listener = &mut self.config["static_resources"]["listeners"][0];
        &mut listener["filter_chains"][0]["filters"][0]["typed_config"]
    }

    /// Returns the file to start Envoy with.
    pub(super) fn write(&self, folder: &Path) -> Result<PathBuf> {
        let mut config = self.config.clone();
        if self.reloadable {
            let mut listener = config["static_resources"]["listeners"][0].take();
            listener["@type"] = "type.googleapis.com/envoy.config.listener.v3.Listener".into();
            // Envoy watches for a file that is moved into place.
            let (new, path) = (folder.join("new"), folder.join("listeners.json"));
            fs::write(&new, json!({"resources": [listener]}).to_string())?;
            fs::rename(new, &path)?;
            config["static_resources"]["listeners"] = json!([]);
            config["node"] = json!({"id": "test", "cluster": "test"});
            config["dynamic_resources"]["lds_config"]["path_config_source"]["path"] = json!(path);
        }
        let path = folder.join("bootstrap.json");
        fs::write(&path, config.to_string())?;
        Ok(path)
    }
}
