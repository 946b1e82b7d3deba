//! A simulated pod's status, in the shape that a kubelet reports.

use k8s_openapi::api::core::v1::{Container, PodSpec};
use serde_json::{Value, json};

/// How a container's run ended.
#[derive(Clone, Debug)]
pub struct Exit {
    pub code: i32,
    pub message: Option<String>,
}

#[derive(Clone, Debug)]
enum State {
    Waiting { reason: &'static str },
    Running { since: String },
    Terminated { exit: Exit, started: String, finished: String },
}

#[derive(Clone, Debug)]
pub struct ContainerStatus {
    name: String,
    image: String,
    is_sidecar: bool,
    state: State,
    last: Option<State>,
    starts: u32,
}

#[derive(Clone, Debug)]
pub struct Status {
    uid: String,
    since: String,
    /// Init containers first.
    pub containers: Vec<ContainerStatus>,
    init_count: usize,
    pub has_sandbox: bool,
    /// `Succeeded` or `Failed`, once nothing will run again.
    pub final_phase: Option<&'static str>,
}

/// In whole seconds, as Kubernetes keeps its times.
pub fn now() -> String {
    format!("{:.0}", jiff::Timestamp::now())
}

pub fn is_sidecar(container: &Container) -> bool {
    container.restart_policy.as_deref() == Some("Always")
}

impl Status {
    pub fn new(uid: &str, spec: &PodSpec) -> Self {
        let init = spec.init_containers.as_deref().unwrap_or_default();
        let containers = init.iter().chain(&spec.containers).map(|container| ContainerStatus {
            name: container.name.clone(),
            image: container.image.clone().unwrap_or_default(),
            is_sidecar: is_sidecar(container),
            state: State::Waiting { reason: "" },
            last: None,
            starts: 0,
        });
        Self {
            uid: uid.to_owned(),
            since: now(),
            containers: containers.collect(),
            init_count: init.len(),
            has_sandbox: false,
            final_phase: None,
        }
    }

    /// As after binding, or after the node's reboot.
    pub fn begin(&mut self) {
        let reason = if self.init_count > 0 { "PodInitializing" } else { "ContainerCreating" };
        self.has_sandbox = false;
        for container in &mut self.containers {
            container.exit(Exit { code: 255, message: None });
            container.wait(reason);
        }
    }

    pub fn to_json(&self) -> Value {
        let (init, main) = self.containers.split_at(self.init_count);
        let has_started = main.iter().all(|container| container.starts > 0);
        let is_initialized = has_started || init.iter().all(|container| container.is_ready(true));
        let is_ready = main.iter().all(|container| container.is_ready(false));
        let condition = |kind: &str, holds: bool| json!({"type": kind, "status": if holds { "True" } else { "False" }});
        let list = |containers: &[ContainerStatus], is_init| {
            containers.iter().map(|it| it.to_json(&self.uid, is_init)).collect::<Value>()
        };
        json!({
            "phase": self.final_phase.unwrap_or(if has_started { "Running" } else { "Pending" }),
            "startTime": self.since,
            "conditions": [
                self.dated(condition("PodReadyToStartContainers", self.has_sandbox), &[]),
                self.dated(condition("Initialized", is_initialized), init),
                self.dated(condition("ContainersReady", is_ready), main),
                self.dated(condition("Ready", is_ready), main),
            ],
            "initContainerStatuses": list(init, true),
            "containerStatuses": list(main, false),
        })
    }

    /// Stamps a condition with the latest change among the containers that it rests on.
    fn dated(&self, mut condition: Value, containers: &[ContainerStatus]) -> Value {
        let changes = containers.iter().filter_map(|container| match &container.state {
            State::Waiting { .. } => None,
            State::Running { since: time } | State::Terminated { finished: time, .. } => Some(time),
        });
        condition["lastTransitionTime"] = changes.max().unwrap_or(&self.since).as_str().into();
        condition
    }
}

impl ContainerStatus {
    pub fn wait(&mut self, reason: &'static str) {
        self.replace(State::Waiting { reason });
    }

    pub fn start(&mut self) {
        self.replace(State::Running { since: now() });
        self.starts += 1;
    }

    /// Does nothing unless it runs.
    pub fn exit(&mut self, exit: Exit) {
        if let State::Running { since } = &self.state {
            self.state = State::Terminated { exit, started: since.clone(), finished: now() };
        }
    }

    fn replace(&mut self, state: State) {
        if let ended @ State::Terminated { .. } = std::mem::replace(&mut self.state, state) {
            self.last = Some(ended);
        }
    }

    /// An init container counts as ready once it has succeeded.
    fn is_ready(&self, is_init: bool) -> bool {
        match &self.state {
            State::Running { .. } => !is_init || self.is_sidecar,
            State::Terminated { exit, .. } => is_init && exit.code == 0,
            State::Waiting { .. } => false,
        }
    }

    fn to_json(&self, uid: &str, is_init: bool) -> Value {
        json!({
            "name": self.name,
            "image": self.image,
            "imageID": "",
            "containerID": (self.starts > 0).then(|| format!("simulated://{uid}-{}-{}", self.name, self.starts)),
            "ready": self.is_ready(is_init),
            "started": matches!(self.state, State::Running { .. }),
            "restartCount": self.starts.saturating_sub(1),
            "state": self.state.to_json(),
            "lastState": self.last.as_ref().map_or(json!({}), State::to_json),
        })
    }
}

impl State {
    fn to_json(&self) -> Value {
        match self {
            Self::Waiting { reason } => json!({"waiting": {"reason": reason}}),
            Self::Running { since } => json!({"running": {"startedAt": since}}),
            Self::Terminated { exit, started, finished } => json!({"terminated": {
                "exitCode": exit.code,
                "reason": if exit.code == 0 { "Completed" } else { "Error" },
                "message": exit.message,
                "startedAt": started,
                "finishedAt": finished,
            }}),
        }
    }
}
