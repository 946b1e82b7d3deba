//! The quotas that AWS publishes, per account and Region, and how it reports going over them.

use crate::{Limit, SsmThroughput};

type BuiltIn = (&'static str, Limit, &'static [&'static str]);

const GET_PARAMETER: &str = "ssm:GetParameter";
const GET_PARAMETERS: &str = "ssm:GetParameters";
const GET_BY_PATH: &str = "ssm:GetParametersByPath";
const SSM_DELETE: &[&str] = &["ssm:DeleteParameter", "ssm:DeleteParameters"];
const SSM_MANAGE: &[&str] = &[
    "ssm:DescribeParameters",
    "ssm:GetParameterHistory",
    "ssm:LabelParameterVersion",
    "ssm:UnlabelParameterVersion",
    "ssm:PutParameter",
];

const SSM_STANDARD: &[BuiltIn] = &[
    ("ssm-read", Limit::per_second(40), &[GET_PARAMETER, GET_PARAMETERS, GET_BY_PATH]),
    ("ssm-delete", Limit::per_second(3), SSM_DELETE),
    ("ssm-manage", Limit::per_second(3), SSM_MANAGE),
];

const SSM_HIGHER: &[BuiltIn] = &[
    ("ssm-get-parameter", Limit::per_second(10_000), &[GET_PARAMETER]),
    ("ssm-get-parameters", Limit::per_second(1_000), &[GET_PARAMETERS]),
    ("ssm-get-parameters-by-path", Limit::per_second(100), &[GET_BY_PATH]),
    ("ssm-delete", Limit::per_second(5), SSM_DELETE),
    ("ssm-manage", Limit::per_second(10), SSM_MANAGE),
];

const OTHER_SERVICES: &[BuiltIn] = &[
    ("rds", Limit::new(300, 12), &["rds:*"]),
    ("secretsmanager-read", Limit::per_second(10_000), &["secretsmanager:GetSecretValue"]),
    ("secretsmanager-batch", Limit::per_second(100), &["secretsmanager:BatchGetSecretValue"]),
];

pub(crate) fn buckets(throughput: SsmThroughput) -> impl Iterator<Item = &'static BuiltIn> {
    let ssm = match throughput {
        SsmThroughput::Standard => SSM_STANDARD,
        SsmThroughput::Higher => SSM_HIGHER,
    };
    ssm.iter().chain(OTHER_SERVICES)
}

/// Whether an error code, or a message that quotes one, says that AWS throttled a call.
pub fn is_throttling_error(text: &str) -> bool {
    // A bare "Throttling" counts only where SDKs put a code: client-go logs the word in prose.
    const SIGNS: &[&str] = &[
        "ThrottlingException",
        "RateExceeded",
        "Rate exceeded",
        "(Throttling)",
        "Throttling:",
        ">Throttling<",
    ];
    text == "Throttling" || SIGNS.iter().any(|sign| text.contains(sign))
}
