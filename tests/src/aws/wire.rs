//! AWS's two wire formats: JSON for SSM and Secrets Manager, and form requests with XML answers for RDS.

use axum::http::{StatusCode, request::Parts};
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};

use super::ACCOUNT_ID;

pub const RATE_EXCEEDED: &str = "Rate exceeded";
const REQUEST_ID: &str = "00000000-0000-4000-8000-000000000000";
const RDS_XMLNS: &str = "http://rds.amazonaws.com/doc/2014-10-31/";

pub fn header<'a>(request: &'a Parts, name: &str) -> Option<&'a str> {
    request.headers.get(name)?.to_str().ok()
}

pub fn throttling_code(service: &str) -> &'static str {
    if service == "rds" { "Throttling" } else { "ThrottlingException" }
}

/// What a request asks for, and so how to answer it.
pub struct Operation {
    pub name: String,
    /// The input of a JSON request; `None` for a form.
    input: Option<Value>,
}

impl Operation {
    pub fn of(request: &Parts, body: &[u8]) -> Option<Self> {
        if let Some(target) = header(request, "x-amz-target") {
            let input = Some(serde_json::from_slice(body).unwrap_or_default());
            return Some(Self { name: target.rsplit_once('.')?.1.to_owned(), input });
        }
        let query = request.uri.query().unwrap_or_default().as_bytes();
        let (_, name) = form_urlencoded::parse(body)
            .chain(form_urlencoded::parse(query))
            .find(|(key, _)| key == "Action")?;
        Some(Self { name: name.into_owned(), input: None })
    }

    pub fn success(&self) -> Response {
        let name = &self.name;
        let body = match &self.input {
            Some(input) => json_result(name, input).to_string(),
            None => format!(
                "<{name}Response xmlns=\"{RDS_XMLNS}\"><{name}Result>{}</{name}Result>\
                 <ResponseMetadata><RequestId>{REQUEST_ID}</RequestId></ResponseMetadata></{name}Response>",
                xml_result(name)
            ),
        };
        self.respond(StatusCode::OK, body)
    }

    pub fn error(&self, status: StatusCode, code: &str, message: &str) -> Response {
        let body = match self.input {
            Some(_) => json!({"__type": code, "message": message}).to_string(),
            None => format!(
                "<ErrorResponse xmlns=\"{RDS_XMLNS}\"><Error><Type>Sender</Type><Code>{code}</Code>\
                 <Message>{message}</Message></Error><RequestId>{REQUEST_ID}</RequestId></ErrorResponse>"
            ),
        };
        self.respond(status, body)
    }

    fn respond(&self, status: StatusCode, body: String) -> Response {
        let content_type =
            if self.input.is_some() { "application/x-amz-json-1.1" } else { "text/xml" };
        (status, [("content-type", content_type), ("x-amzn-requestid", REQUEST_ID)], body)
            .into_response()
    }
}

/// Every parameter and secret exists, and holds `value of <its name>`.
fn json_result(operation: &str, input: &Value) -> Value {
    let text = |key: &str| input[key].as_str().unwrap_or_default();
    let list = |key: &str| input[key].as_array().into_iter().flatten().filter_map(Value::as_str);
    let parameter = |name: &str| json!({"Name": name, "Type": "String", "Value": format!("value of {name}"), "Version": 1});
    let secret = |name: &str| {
        let arn = format!("arn:aws:secretsmanager::{ACCOUNT_ID}:secret:{name}");
        json!({"ARN": arn, "Name": name, "SecretString": format!("value of {name}")})
    };
    match operation {
        "GetParameter" => json!({"Parameter": parameter(text("Name"))}),
        "GetParameters" => {
            json!({"Parameters": list("Names").map(parameter).collect::<Value>(), "InvalidParameters": []})
        }
        "GetParametersByPath" => {
            json!({"Parameters": [parameter(&format!("{}/setting", text("Path").trim_end_matches('/')))]})
        }
        "DescribeParameters" | "GetParameterHistory" => json!({"Parameters": []}),
        "PutParameter" => json!({"Version": 1, "Tier": "Standard"}),
        "GetSecretValue" => secret(text("SecretId")),
        "BatchGetSecretValue" => {
            json!({"SecretValues": list("SecretIdList").map(secret).collect::<Value>(), "Errors": []})
        }
        _ => json!({}),
    }
}

fn xml_result(operation: &str) -> &'static str {
    match operation {
        "DescribeDBClusters" => {
            "<DBClusters><DBCluster><DBClusterIdentifier>orders</DBClusterIdentifier>\
             <Status>available</Status></DBCluster></DBClusters>"
        }
        "DescribeDBInstances" => {
            "<DBInstances><DBInstance><DBInstanceIdentifier>orders-1</DBInstanceIdentifier>\
             <DBInstanceStatus>available</DBInstanceStatus></DBInstance></DBInstances>"
        }
        _ => "",
    }
}
