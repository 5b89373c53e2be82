//! A certificate authority for tests.

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};

pub struct Authority(CertifiedIssuer<'static, KeyPair>);

impl Authority {
    pub fn create() -> Authority {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.distinguished_name.push(DnType::CommonName, "test authority");
        Authority(CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap())
    }

    pub fn pem(&self) -> String {
        self.0.pem()
    }

    /// A certificate for loopback, and its key.
    pub fn issue(&self) -> [String; 2] {
        let (key, params) = (
            KeyPair::generate().unwrap(),
            CertificateParams::new(["localhost".to_owned(), "127.0.0.1".to_owned()]).unwrap(),
        );
        [params.signed_by(&key, &self.0).unwrap().pem(), key.serialize_pem()]
    }
}
