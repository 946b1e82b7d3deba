//! One self-signed certificate and its key, as a Secret holds them.

use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use x509_parser::extensions::GeneralName;

/// An API server's clock may be behind ours.
const BACKDATING: Duration = Duration::from_secs(3_600);

#[derive(Clone, PartialEq)]
pub struct Pair {
    pub certificate: Vec<u8>,
    pub key: Vec<u8>,
    issued: SystemTime,
    pub expires: SystemTime,
    pub hosts: Vec<String>,
}

impl Pair {
    pub fn generate(hosts: &[String], lifetime: Duration) -> Result<Self> {
        let now = SystemTime::now();
        let mut params = rcgen::CertificateParams::new(hosts)?;
        // Some verifiers try only the first trusted certificate that has the right name.
        params
            .distinguished_name
            .push(rcgen::DnType::CommonName, format!("rampmeter {:x}", fastrand::u64(..)));
        params.extended_key_usages = vec![rcgen::ExtendedKeyUsagePurpose::ServerAuth];
        (params.not_before, params.not_after) =
            ((now - BACKDATING).into(), (now + lifetime).into());
        let key = rcgen::KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)?;
        let certificate = params.self_signed(&key)?.pem().into_bytes();
        Self::parse(certificate, key.serialize_pem().into_bytes()).context("made a bad certificate")
    }

    fn parse(certificate: Vec<u8>, key: Vec<u8>) -> Option<Self> {
        let (_, pem) = x509_parser::pem::parse_x509_pem(&certificate).ok()?;
        let parsed = pem.parse_x509().ok()?;
        let names = parsed.subject_alternative_name().ok()??.value.general_names.iter();
        let hosts = names.filter_map(|name| match name {
            GeneralName::DNSName(host) => Some((*host).to_owned()),
            GeneralName::IPAddress([a, b, c, d]) => Some(format!("{a}.{b}.{c}.{d}")),
            _ => None,
        });
        let [from, expires] = [parsed.validity().not_before, parsed.validity().not_after]
            .map(|it| SystemTime::from(it.to_datetime()));
        Some(Self { hosts: hosts.collect(), certificate, key, issued: from + BACKDATING, expires })
    }

    pub fn read(secret: Option<&Secret>, [certificate, key]: [&str; 2]) -> Option<Self> {
        let data = secret?.data.as_ref()?;
        Self::parse(data.get(certificate)?.0.clone(), data.get(key)?.0.clone())
    }

    pub fn entries(&self, [certificate, key]: [&str; 2]) -> [(String, ByteString); 2] {
        [(certificate, &self.certificate), (key, &self.key)]
            .map(|(name, it)| (name.to_owned(), ByteString(it.clone())))
    }

    /// Its own lifetime counts too, so that replicas with different settings do not fight.
    pub fn rotate_in(&self, lifetime: Duration) -> Option<Duration> {
        let lifetime = self.expires.duration_since(self.issued).ok()?.min(lifetime);
        (self.issued + lifetime / 2).duration_since(SystemTime::now()).ok()
    }
}
