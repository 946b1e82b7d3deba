//! Certificates for the servers that tests start, and a client to call them with.

use anyhow::Result;
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair, KeyUsagePurpose,
};

/// A server's certificate and key, and the new authority that signed it, all in PEM.
pub struct Identity {
    pub ca: String,
    pub certificate: String,
    pub key: String,
}

impl Identity {
    /// `hosts` are DNS names or IP addresses.
    pub fn new(hosts: Vec<String>) -> Result<Self> {
        let mut authority = CertificateParams::default();
        authority.distinguished_name.push(DnType::CommonName, "rampmeter test CA");
        authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        authority.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate()?)?;

        let key = KeyPair::generate()?;
        let mut leaf = CertificateParams::new(hosts)?;
        // Python's default checks, from 3.13 on, insist on it.
        leaf.use_authority_key_identifier_extension = true;
        Ok(Self {
            certificate: leaf.signed_by(&key, &authority)?.pem(),
            key: key.serialize_pem(),
            ca: authority.pem(),
        })
    }
}

/// The start of an HTTP client that ignores proxy settings and trusts only `ca_pems`.
pub fn client(ca_pems: &[&str]) -> Result<reqwest::ClientBuilder> {
    // ring is the provider that kube brings, and reqwest wants one installed. An error means that one is.
    #[allow(deprecated, reason = "tests on loopback need no post-quantum key exchange")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let roots: Result<Vec<_>, _> =
        ca_pems.iter().map(|pem| reqwest::Certificate::from_pem(pem.as_bytes())).collect();
    Ok(reqwest::Client::builder().no_proxy().tls_certs_only(roots?))
}
