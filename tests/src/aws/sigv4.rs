//! Reads and checks AWS Signature Version 4.

use axum::http::request::Parts;
use data_encoding::HEXLOWER;
use ring::{digest, hmac};

use super::wire::header;

const ALGORITHM: &str = "AWS4-HMAC-SHA256";

/// The parts of an `Authorization` header.
pub struct Authorization<'a> {
    pub access_key: &'a str,
    pub region: &'a str,
    pub service: &'a str,
    /// `date/region/service/aws4_request`.
    scope: &'a str,
    signed_headers: &'a str,
    signature: &'a str,
}

impl<'a> Authorization<'a> {
    pub fn of(request: &'a Parts) -> Option<Self> {
        let fields = header(request, "authorization")?.strip_prefix(ALGORITHM)?;
        let field =
            |name: &str| fields.split(',').find_map(|field| field.trim().strip_prefix(name));
        let (access_key, scope) = field("Credential=")?.split_once('/')?;
        let mut parts = scope.split('/').skip(1);
        Some(Self {
            access_key,
            region: parts.next()?,
            service: parts.next()?,
            scope,
            signed_headers: field("SignedHeaders=").unwrap_or_default(),
            signature: field("Signature=").unwrap_or_default(),
        })
    }

    /// Whether `secret` signed exactly this request, its host included.
    pub fn verifies(&self, request: &Parts, body: &[u8], secret: &str) -> bool {
        let date = header(request, "x-amz-date").unwrap_or_default();
        let canonical = sha256(self.canonical_request(request, body).as_bytes());
        let text = format!("{ALGORITHM}\n{date}\n{}\n{canonical}", self.scope);
        // The key is derived through each part of the scope, and then signs the text.
        let signature = self.scope.split('/').chain([text.as_str()]).fold(
            format!("AWS4{secret}").into_bytes(),
            |key, part| {
                hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &key), part.as_bytes())
                    .as_ref()
                    .to_vec()
            },
        );
        self.signed_headers.split(';').any(|name| name == "host")
            && HEXLOWER.encode(&signature) == self.signature
    }

    /// These services are all called at `/`, so the path needs no normalizing.
    fn canonical_request(&self, request: &Parts, body: &[u8]) -> String {
        let mut query: Vec<_> = request.uri.query().unwrap_or_default().split('&').collect();
        query.sort_by_key(|pair| pair.split_once('='));
        let mut lines =
            vec![request.method.to_string(), request.uri.path().to_owned(), query.join("&")];
        for name in self.signed_headers.split(';') {
            // HTTP/2 carries the host in the URI.
            let authority =
                request.uri.authority().filter(|_| name == "host").map(|host| host.as_str());
            let words: Vec<_> = header(request, name)
                .or(authority)
                .unwrap_or_default()
                .split_whitespace()
                .collect();
            lines.push(format!("{name}:{}", words.join(" ")));
        }
        lines.extend([String::new(), self.signed_headers.to_owned(), sha256(body)]);
        lines.join("\n")
    }
}

fn sha256(bytes: &[u8]) -> String {
    HEXLOWER.encode(digest::digest(&digest::SHA256, bytes).as_ref())
}
