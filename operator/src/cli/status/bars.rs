//! The overview as live progress bars.

use std::collections::BTreeMap;

use anyhow::Result;
use indicatif::{MultiProgress, ProgressBar, ProgressStyle};
use rampmeter_report::safe;

use super::text::outlook;
use super::{Overview, PolicyRow};

/// One bar for each policy that has had pods waiting since the command began.
#[derive(Default)]
pub(super) struct Bars {
    all: MultiProgress,
    summary: Option<ProgressBar>,
    by_policy: BTreeMap<String, ProgressBar>,
}

impl Bars {
    /// They need a terminal.
    pub fn can_show(&self) -> bool {
        !self.all.is_hidden()
    }

    pub fn update(&mut self, overview: &Overview) -> Result<()> {
        let style =
            ProgressStyle::with_template("{prefix:32!} {bar:24} {pos:>5}/{len:5} {wide_msg}")?;
        let summary = self.summary.get_or_insert_with(|| self.all.add(ProgressBar::new_spinner()));
        let waiting: u32 = overview.policies.iter().map(|policy| policy.status.waiting).sum();
        summary.set_message(format!("{waiting} waiting. Press Ctrl-C to stop."));
        summary.tick();
        for PolicyRow { namespace, name, status, .. } in &overview.policies {
            let key = format!("{namespace}/{name}");
            if status.waiting > 0 || self.by_policy.contains_key(&key) {
                let bar = self.by_policy.entry(key).or_insert_with_key(|key| {
                    self.all
                        .add(ProgressBar::new(0).with_style(style.clone()).with_prefix(safe(key)))
                });
                bar.set_length(u64::from(status.waiting) + u64::from(status.released));
                bar.set_position(status.released.into());
                bar.set_message(safe(&outlook(status).unwrap_or_default()));
            }
        }
        Ok(())
    }
}
