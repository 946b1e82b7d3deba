//! One request and its response. Both are only read and paused, so the signature stays valid.

use std::cell::RefCell;
use std::rc::Rc;

use proxy_wasm::traits::{Context, HttpContext};
use proxy_wasm::types::Action;

use super::{Plugin, Stage, set_timer};
use crate::config::{Charge, Coverage};
use crate::request::{self, Scope};
use crate::response::{self, MAX_ERROR_BYTES, Protocol};
use crate::worker::{RequestId, SHORTEST_TICK};

/// SDKs put the action first. A form that has not named it by now counts as an unknown action.
const MAX_FORM_BYTES: usize = 64 << 10;

pub struct Exchange {
    id: RequestId,
    plugin: Rc<RefCell<Plugin>>,
    /// Set while the action is still to come in a form body.
    awaiting_form: Option<Scope>,
    /// Set while a response that may be a throttling error is read.
    error_body: Option<Vec<u8>>,
}

impl Exchange {
    pub fn new(id: RequestId, plugin: Rc<RefCell<Plugin>>) -> Self {
        Self { id, plugin, awaiting_form: None, error_body: None }
    }

    /// As bytes, because the SDK panics on a string that is not UTF-8.
    fn header(&self, name: &str) -> Vec<u8> {
        self.get_http_request_header_bytes(name).unwrap_or_default()
    }

    fn stage(&self) -> Option<Stage> {
        self.plugin.borrow().calls.get(&self.id).copied()
    }

    fn admit_action(&self, scope: &Scope, protocol: Protocol, action: Option<&str>) -> Action {
        let charge = self.plugin.borrow().worker.config.charge(&scope.service, action);
        charge.map_or(Action::Continue, |charge| self.admit(scope, protocol, charge))
    }

    fn admit(&self, scope: &Scope, protocol: Protocol, charge: Charge) -> Action {
        let mut plugin = self.plugin.borrow_mut();
        match plugin.worker.admit(self.id, &scope.region, charge) {
            Ok(verdict) if plugin.settle(self.id, protocol, verdict) => return Action::Continue,
            Ok(_) => {}
            Err(place) => {
                plugin.calls.insert(self.id, Stage::Held(place, protocol));
                plugin.stats.held.add(1);
                plugin.stats.waiting.add(1);
                // Setting a timer that runs would put it off, and arrivals could do so forever.
                if plugin.worker.holding() == 1 {
                    set_timer(Some(SHORTEST_TICK));
                }
            }
        }
        Action::Pause
    }

    /// Continuing on any later part of a held request would let all of it go.
    fn keep_holding(&self) -> Action {
        if let Some(Stage::Held(..)) = self.stage() { Action::Pause } else { Action::Continue }
    }

    fn report_throttled(&self) {
        let Some(Stage::Sent(sent)) = self.stage() else { return };
        let mut plugin = self.plugin.borrow_mut();
        plugin.stats.throttled.add(1);
        if plugin.worker.throttled(sent) {
            plugin.stats.backoffs.add(1);
        }
    }

    /// Envoy may answer a held request itself, as on a timeout, or its client may hang up.
    fn leave(&self) {
        let mut plugin = self.plugin.borrow_mut();
        if let Some(Stage::Held(place, _)) = plugin.calls.remove(&self.id) {
            plugin.worker.abandon(place);
            plugin.stats.abandoned.add(1);
            plugin.stats.waiting.add(-1);
        }
    }
}

impl Context for Exchange {
    fn on_done(&mut self) -> bool {
        self.leave();
        true
    }
}

impl HttpContext for Exchange {
    fn on_http_request_headers(&mut self, _count: usize, is_last: bool) -> Action {
        let scope = Scope::of_authorization(&self.header("authorization"))
            .or_else(|| Scope::of_path(&self.header(":path")));
        let Some(scope) = scope else { return Action::Continue };
        let Some(coverage) = self.plugin.borrow().worker.config.coverage(&scope.service) else {
            return Action::Continue;
        };
        if let Some(action) = request::target_action(&self.header("x-amz-target")) {
            return self.admit_action(&scope, Protocol::Json, Some(action));
        }
        let form = Protocol::of_form(&scope.service);
        if let Some(action) = request::path_action(&self.header(":path")) {
            return self.admit_action(&scope, form, Some(&action));
        }
        if is_last || !request::is_form(&self.header("content-type")) {
            return self.admit_action(&scope, Protocol::Rest, None);
        }
        match coverage {
            Coverage::Uniform(charge) => self.admit(&scope, form, charge),
            // Envoy shows no body while the headers are paused, so the body is held instead.
            Coverage::ByAction => {
                self.awaiting_form = Some(scope);
                Action::Continue
            }
        }
    }

    fn on_http_request_body(&mut self, size: usize, is_last: bool) -> Action {
        let Some(scope) = self.awaiting_form.take() else { return self.keep_holding() };
        let body = self.get_http_request_body(0, size.min(MAX_FORM_BYTES)).unwrap_or_default();
        let action = request::form_action(&body, is_last && size <= MAX_FORM_BYTES);
        if action.is_none() && !is_last && size < MAX_FORM_BYTES {
            self.awaiting_form = Some(scope);
            return Action::Pause;
        }
        self.admit_action(&scope, Protocol::of_form(&scope.service), action.as_deref())
    }

    fn on_http_request_trailers(&mut self, _count: usize) -> Action {
        let Some(scope) = self.awaiting_form.take() else { return self.keep_holding() };
        self.admit_action(&scope, Protocol::of_form(&scope.service), None)
    }

    fn on_http_response_headers(&mut self, _count: usize, _is_last: bool) -> Action {
        let Some(Stage::Sent(_)) = self.stage() else {
            self.leave();
            return Action::Continue;
        };
        let status = self.get_http_response_header_bytes(":status").unwrap_or_default();
        match response::status_throttles(&status) {
            Some(true) => self.report_throttled(),
            Some(false) => {}
            None => self.error_body = Some(Vec::new()),
        }
        Action::Continue
    }

    fn on_http_response_body(&mut self, size: usize, is_last: bool) -> Action {
        let Some(mut body) = self.error_body.take() else { return Action::Continue };
        let wanted = size.min(MAX_ERROR_BYTES.saturating_sub(body.len()));
        if wanted > 0 {
            body.extend(self.get_http_response_body(0, wanted).unwrap_or_default());
        }
        if response::body_throttles(&body) {
            self.report_throttled();
        } else if !is_last && body.len() < MAX_ERROR_BYTES {
            self.error_body = Some(body);
        }
        Action::Continue
    }
}
