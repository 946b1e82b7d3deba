//! Action names such as `ssm:GetParameter`, which ignore letter case as they do in IAM.

/// A regular expression for one action.
pub const ACTION_SYNTAX: &str = "^[A-Za-z0-9._-]+:[A-Za-z0-9._-]+$";
/// A regular expression for an entry in a bucket's `actions`, which may end in `*`.
pub const ACTION_PATTERN: &str = "^[A-Za-z0-9._-]+:([A-Za-z0-9._-]+[*]?|[*])$";

/// Whether `pattern` has the form that [`ACTION_PATTERN`] describes.
pub(crate) fn is_pattern(pattern: &str) -> bool {
    let plain = |part: &str| part.bytes().all(|c| c.is_ascii_alphanumeric() || b"._-".contains(&c));
    pattern.split_once(':').is_some_and(|(service, name)| {
        !service.is_empty()
            && !name.is_empty()
            && plain(service)
            && plain(name.strip_suffix('*').unwrap_or(name))
    })
}

pub(crate) fn covers(pattern: &str, action: &str) -> bool {
    match pattern.strip_suffix('*') {
        Some(prefix) => {
            action.get(..prefix.len()).is_some_and(|it| it.eq_ignore_ascii_case(prefix))
        }
        None => action.eq_ignore_ascii_case(pattern),
    }
}

/// The known name that is closest to a misspelled one.
pub fn nearest<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let name = name.to_ascii_lowercase();
    known.into_iter().min_by_key(|candidate| {
        let candidate = candidate.to_ascii_lowercase();
        match candidate.strip_suffix('*') {
            // Only the prefix can be misspelled, but a close full name is the better hint.
            Some(prefix) => {
                let typed = name.get(..prefix.len()).unwrap_or(&name);
                1 + 3 * strsim::osa_distance(typed, prefix)
            }
            None => strsim::osa_distance(&name, &candidate),
        }
    })
}
