//! Durations and numbers as people read them.

/// `0.4 s`, `31 s`, `5 min 10 s`, `2 h 5 min` or `3 d 4 h`.
pub fn duration(seconds: f64) -> String {
    if seconds < 9.95 {
        return format!("{} s", (seconds.max(0.0) * 10.0).round() / 10.0);
    }
    let seconds = seconds.round() as u64;
    let (large, large_unit, small, small_unit) = match seconds {
        ..120 => (seconds, "s", 0, ""),
        120..3_600 => (seconds / 60, "min", seconds % 60, "s"),
        3_600..172_800 => (seconds / 3_600, "h", seconds / 60 % 60, "min"),
        172_800.. => (seconds / 86_400, "d", seconds / 3_600 % 24, "h"),
    };
    match small {
        0 => format!("{large} {large_unit}"),
        _ => format!("{large} {large_unit} {small} {small_unit}"),
    }
}

/// With at most two decimals.
pub fn number(value: f64) -> String {
    ((value * 100.0).round() / 100.0).to_string()
}

/// `1,234,567`.
pub fn count(value: u64) -> String {
    match value {
        ..1_000 => value.to_string(),
        _ => format!("{},{:03}", count(value / 1_000), value % 1_000),
    }
}

/// `1 pod` or `1,200 pods`, for a noun whose plural takes an s.
pub fn counted(value: u64, noun: &str) -> String {
    format!("{} {noun}{}", count(value), if value == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_duration_has_at_most_two_units() {
        let seconds = [0.0, 0.44, 9.96, 119.4, 119.6, 310.0, 7_500.0, 273_600.0];
        let expected =
            ["0 s", "0.4 s", "10 s", "119 s", "2 min", "5 min 10 s", "2 h 5 min", "3 d 4 h"];
        assert_eq!(seconds.map(duration), expected);
    }

    #[test]
    fn counts_are_grouped_in_thousands() {
        assert_eq!([0, 999, 1_000, 1_002_030].map(count), ["0", "999", "1,000", "1,002,030"]);
        assert_eq!([counted(1, "pod"), counted(1_200, "pod")], ["1 pod", "1,200 pods"]);
    }
}
