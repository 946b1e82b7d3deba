//! Throttling errors: how to recognize AWS's, and how to write one that its SDKs will retry.

use std::collections::HashMap;

use rampmeter_core::{MILLISECOND, Nanos};

/// A throttling error is far shorter. Of a longer body, only this much is read.
pub const MAX_ERROR_BYTES: usize = 2_048;
const MESSAGE: &str = "Rate exceeded (refused by rampmeter)";

/// How a service encodes its errors.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protocol {
    /// `X-Amz-Target` names the action, as in SSM and Secrets Manager.
    Json,
    /// An `Action` field names it and answers are XML, as in RDS.
    Query,
    /// The same, with an envelope of its own.
    Ec2,
    /// The method and path imply it.
    Rest,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Refusal {
    pub status: u32,
    pub headers: Vec<(&'static str, String)>,
    pub body: String,
}

impl Protocol {
    /// The protocol of a request that has an `Action` field.
    pub fn of_form(service: &str) -> Self {
        if service == "ec2" { Self::Ec2 } else { Self::Query }
    }

    pub fn refusal(self, retry_after: Nanos) -> Refusal {
        let (status, content_type, code) = match self {
            Self::Json => (400, "application/x-amz-json-1.1", "ThrottlingException"),
            Self::Rest => (429, "application/json", "ThrottlingException"),
            Self::Query => (400, "text/xml", "Throttling"),
            Self::Ec2 => (503, "text/xml", "RequestLimitExceeded"),
        };
        let error = format!("<Code>{code}</Code><Message>{MESSAGE}</Message>");
        let body = match self {
            Self::Json | Self::Rest => format!(r#"{{"__type":"{code}","message":"{MESSAGE}"}}"#),
            Self::Query => {
                format!("<ErrorResponse><Error><Type>Sender</Type>{error}</Error></ErrorResponse>")
            }
            Self::Ec2 => format!("<Response><Errors><Error>{error}</Error></Errors></Response>"),
        };
        let headers = vec![
            ("content-type", content_type.to_owned()),
            ("x-amzn-errortype", code.to_owned()),
            ("x-amz-retry-after", retry_after.div_ceil(MILLISECOND).max(1).to_string()),
        ];
        Refusal { status, headers, body }
    }
}

/// Whether a response with this status was throttled, or `None` if only its body can tell.
pub fn status_throttles(status: &[u8]) -> Option<bool> {
    match status {
        b"429" => Some(true),
        b"400" | b"503" => None,
        _ => Some(false),
    }
}

/// Whether an error's code is one of throttling. Its message may quote the caller, so it is not read.
pub fn body_throttles(body: &[u8]) -> bool {
    error_code(body).is_some_and(|code| {
        let code = code.rsplit('#').next().unwrap_or_default();
        // Services that only custom buckets cover have more names for it.
        rampmeter_quota::is_throttling_error(code)
            || matches!(code, "RequestLimitExceeded" | "TooManyRequestsException" | "SlowDown")
    })
}

fn error_code(body: &[u8]) -> Option<String> {
    if body.trim_ascii_start().starts_with(b"<") {
        let xml = String::from_utf8_lossy(body);
        return Some(xml.split_once("<Code>")?.1.split_once("</Code>")?.0.to_owned());
    }
    let fields: HashMap<String, &serde_json::value::RawValue> =
        serde_json::from_slice(body).ok()?;
    serde_json::from_str(fields.get("__type")?.get()).ok()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn its_own_refusals_read_as_throttling() {
        for protocol in [Protocol::Json, Protocol::Query, Protocol::Ec2, Protocol::Rest] {
            let Refusal { status, headers, body } = protocol.refusal(1_500_001);
            assert_ne!(status_throttles(status.to_string().as_bytes()), Some(false));
            assert!(body_throttles(body.as_bytes()), "{body}");
            assert!(headers.contains(&("x-amz-retry-after", "2".to_owned())));
        }
    }

    proptest! {
        #[test]
        fn only_the_code_decides(
            (code, throttles) in prop_oneof![
                ("Throttling|ThrottlingException|RateExceeded|TooManyRequestsException", Just(true)),
                ("ValidationException|ParameterNotFound|[A-Q][a-z]{0,10}", Just(false)),
            ],
            namespace in "(com\\.amazonaws\\.ssm#)?",
            message in "Rate exceeded|ThrottlingException|[a-z ]{0,20}",
        ) {
            let json = format!(r#"{{"message": "{message}", "__type": "{namespace}{code}"}}"#);
            let xml = format!("<Error>\n<Code>{code}</Code><Message>{message}</Message></Error>");
            prop_assert_eq!(body_throttles(json.as_bytes()), throttles);
            prop_assert_eq!(body_throttles(xml.as_bytes()), throttles);
        }

        #[test]
        fn arbitrary_bytes_are_not_throttling(
            start in "|<Code>|\\{\"__type\":",
            bytes in any::<Vec<u8>>(),
        ) {
            prop_assert!(!body_throttles(&[start.as_bytes(), &bytes].concat()));
        }
    }
}
