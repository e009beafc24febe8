//! A private certificate authority.

use std::fs;
use std::path::Path;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};

pub struct Authority {
    issuer: CertifiedIssuer<'static, KeyPair>,
    /// With its certificate, for clients to trust.
    pub file: String,
}

impl Authority {
    pub fn new(file: &Path) -> Self {
        let (mut own, file) = (CertificateParams::default(), file.display().to_string());
        own.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        own.distinguished_name.push(DnType::CommonName, &file[file.len().saturating_sub(40)..]);
        let issuer = CertifiedIssuer::self_signed(own, KeyPair::generate().unwrap()).unwrap();
        fs::write(&file, issuer.pem()).unwrap();
        Self { issuer, file }
    }

    /// Writes `cert.pem` and `key.pem` for a server of these names or addresses.
    pub fn issue(&self, names: &[String], folder: &Path) {
        let (wanted, key) = (CertificateParams::new(names).unwrap(), KeyPair::generate().unwrap());
        fs::write(folder.join("key.pem"), key.serialize_pem()).unwrap();
        fs::write(folder.join("cert.pem"), wanted.signed_by(&key, &self.issuer).unwrap().pem()).unwrap();
    }
}
