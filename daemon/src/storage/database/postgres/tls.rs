//! Whether the server's certificate is checked. sqlx takes libpq's parameters, but checks less often than libpq.

use std::path::Path;

use reqwest::Url;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use sqlx::postgres::{PgConnectOptions, PgSslMode};
use ws_shared::problem::Problem;

/// In place of a file: the system's authorities.
const SYSTEM: &str = "system";

fn mode_with(given: PgSslMode, authorities: &str) -> PgSslMode {
    match given {
        PgSslMode::Disable => given,
        // Anyone can get a certificate from those, for a name of their own.
        _ if authorities == SYSTEM => PgSslMode::VerifyFull,
        PgSslMode::Require => PgSslMode::VerifyCa,
        _ => given,
    }
}

/// From where libpq takes them, in its order.
fn authorities(url: &Url) -> Option<String> {
    let in_url = url.query_pairs().filter(|(name, _)| name == "sslrootcert").last().map(|(_, file)| file.into_owned());
    let usual = || Some(std::env::home_dir()?.join(".postgresql/root.crt")).filter(|file| file.is_file());
    let named = in_url.or_else(|| std::env::var("PGSSLROOTCERT").ok()).filter(|file| !file.is_empty());
    named.or_else(|| usual()?.into_os_string().into_string().ok())
}

pub fn as_libpq_would(options: PgConnectOptions, url: &Url) -> Result<PgConnectOptions, Problem> {
    let Some(authorities) = authorities(url) else { return Ok(options) };
    let mode = mode_with(options.get_ssl_mode(), &authorities);
    let pem = match mode {
        PgSslMode::Disable | PgSslMode::Require => return Ok(options),
        PgSslMode::Allow | PgSslMode::Prefer => {
            tracing::warn!("the database's certificate is not checked: add sslmode=verify-full to its URL");
            return Ok(options);
        }
        _ if authorities == SYSTEM => Vec::new(),
        // sqlx lets the variable hold the certificates themselves.
        _ if authorities.trim_start().starts_with("-----BEGIN") => authorities.into_bytes(),
        _ => read(authorities.as_ref())?,
    };
    Ok(options.ssl_mode(mode).ssl_root_cert_from_pem(pem))
}

fn read(file: &Path) -> Result<Vec<u8>, Problem> {
    let unusable = |why: String| {
        let hint = "give sslrootcert the PEM file of the CA that signed the database's certificate";
        Problem::invalid(format!("cannot use sslrootcert, {}: {why}", file.display()), hint)
    };
    let pem = std::fs::read(file).map_err(|error| unusable(error.to_string()))?;
    let has_certificate = CertificateDer::pem_slice_iter(&pem).any(|certificate| certificate.is_ok());
    if has_certificate { Ok(pem) } else { Err(unusable("it holds no certificate".into())) }
}

#[cfg(test)]
mod tests {
    #[test]
    fn naming_authorities_makes_require_verify() {
        for (given, authorities, expected) in [
            ("require", "ca.pem", "VerifyCa"),
            ("verify-ca", "ca.pem", "VerifyCa"),
            ("verify-full", "ca.pem", "VerifyFull"),
            ("prefer", "ca.pem", "Prefer"),
            ("disable", "ca.pem", "Disable"),
            ("prefer", "system", "VerifyFull"),
            ("require", "system", "VerifyFull"),
            ("disable", "system", "Disable"),
        ] {
            let mode = super::mode_with(given.parse().unwrap(), authorities);
            assert_eq!(format!("{mode:?}"), expected, "{given} with {authorities}");
        }
    }
}
