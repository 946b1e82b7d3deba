//! The filter as Envoy sees it: one plugin for each thread and configuration, and its timer.

mod exchange;
mod stats;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::{Duration, UNIX_EPOCH};

use proxy_wasm::hostcalls;
use proxy_wasm::traits::{Context, HttpContext, RootContext};
use proxy_wasm::types::{ContextType, LogLevel};
use rampmeter_core::{MILLISECOND, Nanos};

use self::exchange::Exchange;
use self::stats::Stats;
use crate::config::Config;
use crate::response::{Protocol, Refusal};
use crate::store::Host;
use crate::worker::{Place, RequestId, Sent, Verdict, Worker};

#[allow(unsafe_code, reason = "exports the module's entry point")]
mod entry {
    proxy_wasm::main! {{
        // This also sends the message of a panic to Envoy's log.
        proxy_wasm::set_log_level(super::LogLevel::Info);
        proxy_wasm::set_root_context(|_| Box::new(super::Root(None)));
    }}
}

struct Envoy;

impl Host for Envoy {
    fn wall_clock(&self) -> Nanos {
        let now = hostcalls::get_current_time().unwrap_or(UNIX_EPOCH);
        now.duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos() as Nanos
    }

    fn get(&self, key: &str) -> Option<(Vec<u8>, u32)> {
        let (value, version) = hostcalls::get_shared_data(key).ok()?;
        Some((value.unwrap_or_default(), version?))
    }

    fn set(&self, key: &str, value: &[u8], version: u32) -> bool {
        hostcalls::set_shared_data(key, Some(value), Some(version)).is_ok()
    }
}

/// How far a call has got. The timer moves it on as well as the request's own callbacks.
#[derive(Clone, Copy)]
enum Stage {
    Held(Place, Protocol),
    Sent(Sent),
}

/// What the timer and the requests of one thread share.
struct Plugin {
    worker: Worker<Envoy>,
    stats: Stats,
    calls: BTreeMap<RequestId, Stage>,
}

impl Plugin {
    /// Acts on a verdict for the current request, and says whether it goes upstream.
    fn settle(&mut self, request: RequestId, protocol: Protocol, verdict: Verdict) -> bool {
        match verdict {
            Verdict::Send { sent, .. } => {
                self.stats.sent.add(1);
                self.calls.insert(request, Stage::Sent(sent));
                true
            }
            Verdict::Refuse { retry_after } => {
                self.stats.refused.add(1);
                self.calls.remove(&request);
                let Refusal { status, headers, body } = protocol.refusal(retry_after);
                let headers = headers.iter().map(|(name, value)| (*name, value.as_str())).collect();
                let _ = hostcalls::send_http_response(status, headers, Some(body.as_bytes()));
                false
            }
        }
    }
}

/// `None` stops the timer, so that an idle filter costs nothing.
fn set_timer(delay: Option<Nanos>) {
    let _ = hostcalls::set_tick_period(Duration::from_nanos(delay.unwrap_or(0)));
}

struct Root(Option<Rc<RefCell<Plugin>>>);

impl Context for Root {}

impl RootContext for Root {
    fn on_configure(&mut self, _size: usize) -> bool {
        let config = match Config::parse(&self.get_plugin_configuration().unwrap_or_default()) {
            Ok(config) => config,
            Err(cause) => {
                let message = format!("rampmeter: bad configuration: {cause}");
                let _ = hostcalls::log(LogLevel::Critical, &message);
                return false;
            }
        };
        match &self.0 {
            // Requests that are held already still need their timer.
            Some(plugin) => plugin.borrow_mut().worker.config = config,
            None => {
                let (worker, stats) = (Worker::new(config, Envoy), Stats::define());
                let plugin = Plugin { worker, stats, calls: BTreeMap::new() };
                self.0 = Some(Rc::new(RefCell::new(plugin)));
            }
        }
        true
    }

    fn get_type(&self) -> Option<ContextType> {
        Some(ContextType::HttpContext)
    }

    fn create_http_context(&self, request: RequestId) -> Option<Box<dyn HttpContext>> {
        Some(Box::new(Exchange::new(request, Rc::clone(self.0.as_ref()?))))
    }

    fn on_tick(&mut self) {
        let Some(plugin) = &self.0 else { return };
        // Envoy carries out resumptions and replies after this returns, so nothing re-enters.
        let mut plugin = plugin.borrow_mut();
        let (verdicts, next) = plugin.worker.tick();
        set_timer(next);
        for (request, verdict) in verdicts {
            let Some(&Stage::Held(_, protocol)) = plugin.calls.get(&request) else { continue };
            plugin.stats.waiting.add(-1);
            if let Verdict::Send { waited, .. } = verdict {
                plugin.stats.wait_ms.record(waited / MILLISECOND);
            }
            if hostcalls::set_effective_context(request).is_ok()
                && plugin.settle(request, protocol, verdict)
            {
                let _ = hostcalls::resume_http_request();
            }
        }
    }
}
