//! The judge on the real clock, and behind HTTP.

use std::net::{IpAddr, Ipv4Addr, SocketAddr, TcpListener};
use std::ops::Deref;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use anyhow::Result;
use axum::body::Bytes;
use axum::http::{StatusCode, request::Parts};
use axum::response::{IntoResponse, Response};
use axum_server::tls_rustls::{RustlsAcceptor, RustlsConfig};
use jiff::Timestamp;
use tokio::runtime::{Builder, Runtime};

use super::sigv4::Authorization;
use super::wire::{self, Operation, header};
use super::{ACCESS_KEY, Account, Call, Quotas, REGION, Request, SECRET_KEY, Summary, Verdict};
use crate::tls::Identity;

/// An [`Account`] that runs on the real clock. Clones share it.
#[derive(Clone)]
pub struct LiveAccount {
    account: Arc<Mutex<Account>>,
    epoch: Timestamp,
    started: Instant,
    /// How far into a clock second it started, so that its seconds are the wall clock's.
    head_start: Duration,
}

impl LiveAccount {
    pub fn new(quotas: Quotas) -> Self {
        let now = Timestamp::now();
        let head_start = Duration::from_nanos(now.subsec_nanosecond().unsigned_abs().into());
        let account = Arc::new(Mutex::new(Account::new(quotas)));
        Self { account, epoch: now - head_start, started: Instant::now(), head_start }
    }

    /// The time on the clock of [`Call::at`].
    pub fn now(&self) -> Duration {
        self.head_start + self.started.elapsed()
    }

    pub fn call(&self, request: impl Into<Request>) -> Verdict {
        // The clock is read under the lock, which keeps the record in order.
        self.account().call(self.now(), request)
    }

    /// From now on a neighbour calls `action` at this rate; 0 stops it.
    pub fn set_neighbour(&self, action: &str, per_second: f64) {
        self.account().set_neighbour(self.now(), action, per_second);
    }

    pub fn call_count(&self) -> usize {
        self.account().calls().len()
    }

    pub fn calls(&self) -> Vec<Call> {
        self.account().calls().to_vec()
    }

    pub fn summary(&self) -> Summary {
        self.account().summary()
    }

    pub fn summary_of(&self, keep: impl Fn(&Call) -> bool) -> Summary {
        self.account().summary_of(keep)
    }

    pub fn write_cloudtrail(&self, folder: &Path) -> Result<()> {
        self.account().write_cloudtrail(folder, self.epoch)
    }

    fn account(&self) -> MutexGuard<'_, Account> {
        self.account.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub struct Options {
    pub quotas: Quotas,
    /// Where to listen, on a free port. Loopback by default.
    pub ip: IpAddr,
    /// Serve TLS with a certificate for these names; if there are none, plain HTTP.
    pub tls_hosts: Vec<String>,
    /// Refuse, and leave out of the record, requests that [`SECRET_KEY`] did not sign.
    pub verify_signatures: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            quotas: Quotas::standard(),
            ip: Ipv4Addr::LOCALHOST.into(),
            tls_hosts: Vec::new(),
            verify_signatures: false,
        }
    }
}

/// A fresh account that answers on its own port until it is dropped.
///
/// It has its own thread, so it serves blocking tests too, and a busy test cannot bunch its calls.
pub struct StandIn {
    account: LiveAccount,
    address: SocketAddr,
    ca_pem: Option<String>,
    runtime: Option<Runtime>,
}

impl StandIn {
    pub fn start(options: Options) -> Result<Self> {
        let listener = TcpListener::bind((options.ip, 0))?;
        let (address, account) = (listener.local_addr()?, LiveAccount::new(options.quotas));
        let tls =
            (!options.tls_hosts.is_empty()).then(|| certify(options.tls_hosts)).transpose()?;
        let (tls, ca_pem) = tls.unzip();
        let mut stand_in = Self { account: account.clone(), address, ca_pem, runtime: None };

        let handler = move |request: Parts, body: Bytes| async move {
            answer(&account, options.verify_signatures, &request, &body)
        };
        let service = axum::Router::new().fallback(handler).into_make_service();
        let runtime = stand_in
            .runtime
            .insert(Builder::new_multi_thread().worker_threads(1).enable_all().build()?);
        let context = runtime.enter();
        let server = axum_server::from_tcp(listener)?;
        match tls {
            Some(tls) => runtime.spawn(server.acceptor(RustlsAcceptor::new(tls)).serve(service)),
            None => runtime.spawn(server.serve(service)),
        };
        drop(context);
        Ok(stand_in)
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// The URL to give a client, such as `http://127.0.0.1:40123`.
    pub fn endpoint(&self) -> String {
        let scheme = if self.ca_pem.is_some() { "https" } else { "http" };
        format!("{scheme}://{}", self.address)
    }

    /// The authority that signed its certificate, if it serves TLS.
    pub fn ca_pem(&self) -> Option<&str> {
        self.ca_pem.as_deref()
    }

    /// Variables that point a real AWS client here and keep it from the user's own account.
    pub fn client_env(&self) -> Vec<(&'static str, String)> {
        let fixed = [
            ("AWS_ACCESS_KEY_ID", ACCESS_KEY),
            ("AWS_SECRET_ACCESS_KEY", SECRET_KEY),
            ("AWS_SESSION_TOKEN", ""),
            ("AWS_REGION", REGION),
            ("AWS_DEFAULT_REGION", REGION),
            ("AWS_EC2_METADATA_DISABLED", "true"),
            ("AWS_CONFIG_FILE", "/dev/null"),
            ("AWS_SHARED_CREDENTIALS_FILE", "/dev/null"),
        ];
        let endpoints = [
            "AWS_ENDPOINT_URL",
            "AWS_ENDPOINT_URL_SSM",
            "AWS_ENDPOINT_URL_RDS",
            "AWS_ENDPOINT_URL_SECRETS_MANAGER",
        ];
        let fixed = fixed.into_iter().map(|(name, value)| (name, value.to_owned()));
        fixed.chain(endpoints.map(|name| (name, self.endpoint()))).collect()
    }
}

impl Deref for StandIn {
    type Target = LiveAccount;

    fn deref(&self) -> &LiveAccount {
        &self.account
    }
}

impl Drop for StandIn {
    fn drop(&mut self) {
        // A plain drop blocks, which panics inside another runtime.
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}

fn answer(account: &LiveAccount, verify: bool, request: &Parts, body: &[u8]) -> Response {
    let Some(operation) = Operation::of(request, body) else {
        return (StatusCode::NOT_FOUND, "<UnknownOperationException/>").into_response();
    };
    let Some(authorization) = Authorization::of(request) else {
        return operation.error(
            StatusCode::FORBIDDEN,
            "MissingAuthenticationToken",
            "Missing Authentication Token",
        );
    };
    if verify && !authorization.verifies(request, body, SECRET_KEY) {
        return operation.error(
            StatusCode::FORBIDDEN,
            "SignatureDoesNotMatch",
            "The signature does not match the request",
        );
    }
    let verdict = account.call(Request {
        action: format!("{}:{}", authorization.service, operation.name),
        region: authorization.region.to_owned(),
        caller: header(request, "x-caller").unwrap_or_default().to_owned(),
        access_key: authorization.access_key.to_owned(),
        user_agent: header(request, "user-agent").unwrap_or_default().to_owned(),
    });
    if verdict.throttled {
        operation.error(
            StatusCode::BAD_REQUEST,
            wire::throttling_code(authorization.service),
            wire::RATE_EXCEEDED,
        )
    } else {
        operation.success()
    }
}

/// A server configuration for `hosts`, and the PEM of the authority that vouches for it.
fn certify(hosts: Vec<String>) -> Result<(RustlsConfig, String)> {
    let Identity { ca, certificate, key } = Identity::new(hosts)?;
    let config =
        futures::executor::block_on(RustlsConfig::from_pem(certificate.into(), key.into()))?;
    Ok((config, ca))
}
