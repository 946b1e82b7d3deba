//! Draws calls per second against the quota, one small chart for each approach.

use super::rollout::Rollout;

const QUOTA: f64 = 40.0;
/// Taller bars are cut off, so that the paced ones stay readable.
const TOP: f64 = 120.0;
const WIDTH: f64 = 720.0;
const MARGIN: f64 = 16.0;
const PANEL: f64 = 78.0;
const BARS: f64 = 54.0;

pub struct Series {
    title: String,
    first_second: usize,
    per_second: Vec<u32>,
    is_throttled: bool,
}

impl Series {
    pub fn of(name: &str, Rollout { summary, time, .. }: &Rollout) -> Self {
        let peak = summary.per_second.iter().max().unwrap_or(&0);
        Self {
            title: format!("{name}: {time:.0?}, {} throttled, peak {peak}/s", summary.throttled),
            first_second: (*time - summary.span()).as_secs() as usize,
            per_second: summary.per_second.clone(),
            is_throttled: summary.throttled > 0,
        }
    }
}

pub fn svg(all: &[Series]) -> String {
    let seconds = all.iter().map(|it| it.first_second + it.per_second.len()).max().unwrap_or(1);
    let (step, right) = ((WIDTH - 2.0 * MARGIN) / seconds as f64, WIDTH - MARGIN);
    let height = PANEL * all.len() as f64 + 44.0;
    let mut svg = format!(
        "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 {WIDTH} {height}' font-family='sans-serif' font-size='12'>\n\
         <rect width='100%' height='100%' fill='#fff'/>\n"
    );
    for (index, series) in all.iter().enumerate() {
        let floor = PANEL * (index + 1) as f64;
        let y = |calls: f64| floor - BARS * calls.min(TOP) / TOP;
        let mut path = format!("M{:.1} {floor}", MARGIN + step * series.first_second as f64);
        for &calls in &series.per_second {
            path += &format!("V{:.1}h{step:.2}", y(calls.into()));
        }
        let (colour, quota) = (if series.is_throttled { "#c9503c" } else { "#2b7a9b" }, y(QUOTA));
        svg += &format!(
            "<text x='{MARGIN}' y='{}'>{}</text>\n<path d='{path}V{floor}z' fill='{colour}'/>\n\
             <path d='M{MARGIN} {quota:.1}H{right}' stroke='#222' stroke-dasharray='3 3'/>\n\
             <path d='M{MARGIN} {floor}H{right}' stroke='#999'/>\n",
            floor - BARS - 6.0,
            series.title,
        );
    }
    for second in (0..seconds).step_by(20) {
        let x = MARGIN + step * second as f64;
        svg += &format!("<text x='{x:.0}' y='{}' fill='#555'>{second} s</text>\n", height - 28.0);
    }
    let legend = format!(
        "Calls in each second after apply, cut off at {TOP}. The dashed line is the quota of {QUOTA}."
    );
    svg + &format!("<text x='{MARGIN}' y='{}' fill='#555'>{legend}</text>\n</svg>\n", height - 8.0)
}
