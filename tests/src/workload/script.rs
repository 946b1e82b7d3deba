//! What a test pod does when it starts, as told by its environment.
//!
//! Real pods (`caller`) and simulated nodes both read it. It is compiled into `caller` with no
//! dependencies, so it may use only `std`.

use std::time::Duration;

/// The termination message of a start that throttling ended, in botocore's words.
pub fn throttling_message(action: &str) -> String {
    let operation = action.rsplit(':').next().unwrap_or(action);
    format!(
        "An error occurred (ThrottlingException) when calling the {operation} operation: Rate exceeded"
    )
}

/// What a container does after its calls.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Then {
    #[default]
    Sleep,
    /// With status 0, as a Job does.
    Exit,
    /// With status 1 and no sign of throttling.
    Crash,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Script {
    /// `CALLER_CALLS`, as in `ssm:GetParametersByPath=3,rds:DescribeDBClusters=1`.
    pub calls: Vec<(String, u32)>,
    /// `CALLER_DELAY`, as in `5-15`: the calls come after a random number of seconds in this range.
    pub delay: (Duration, Duration),
    /// `CALLER_THEN`: `sleep`, `exit` or `crash`.
    pub then: Then,
    /// `CALLER_ON_THROTTLE`: `continue`, or `crash` at once with a termination message.
    pub crash_on_throttle: bool,
}

impl Script {
    /// Reads the variables through `get`. All are optional.
    pub fn read(get: impl Fn(&str) -> Option<String>) -> Result<Self, String> {
        fn setting<T: Default>(
            get: impl Fn(&str) -> Option<String>,
            name: &str,
            parse: fn(&str) -> Option<T>,
        ) -> Result<T, String> {
            get(name).map_or(Ok(T::default()), |text| {
                parse(&text).ok_or(format!("{name} cannot be {text:?}"))
            })
        }
        Ok(Self {
            calls: setting(&get, "CALLER_CALLS", parse_calls)?,
            delay: setting(&get, "CALLER_DELAY", parse_range)?,
            then: setting(&get, "CALLER_THEN", |text| match text {
                "sleep" => Some(Then::Sleep),
                "exit" => Some(Then::Exit),
                "crash" => Some(Then::Crash),
                _ => None,
            })?,
            crash_on_throttle: setting(&get, "CALLER_ON_THROTTLE", |text| match text {
                "continue" => Some(false),
                "crash" => Some(true),
                _ => None,
            })?,
        })
    }

    /// The action of each call, in order.
    pub fn actions(&self) -> impl Iterator<Item = &str> {
        self.calls.iter().flat_map(|(action, count)| (0..*count).map(|_| action.as_str()))
    }

    /// The delay that lies at `fraction` of its range.
    pub fn delay_at(&self, fraction: f64) -> Duration {
        self.delay.0 + (self.delay.1 - self.delay.0).mul_f64(fraction)
    }
}

fn parse_calls(text: &str) -> Option<Vec<(String, u32)>> {
    let parse = |call: &str| {
        let (action, count) = call.trim().split_once('=')?;
        action.contains(':').then_some((action.to_owned(), count.parse().ok()?))
    };
    text.split_terminator(',').map(parse).collect()
}

fn parse_range(text: &str) -> Option<(Duration, Duration)> {
    let seconds = |text: &str| Duration::try_from_secs_f64(text.parse().ok()?).ok();
    let (least, most) = text.split_once('-').unwrap_or((text, text));
    Some((seconds(least)?, seconds(most)?)).filter(|(least, most)| least <= most)
}
