//! The streams of a document that opens without a password, which may still be encrypted to restrict its use.

use pdf_oxide::PdfDocument;
use pdf_oxide::encryption::EncryptionHandler;
use pdf_oxide::object::{Object, ObjectRef};

pub struct Cipher(Option<EncryptionHandler>);

impl Cipher {
    pub fn of(document: &PdfDocument) -> Option<Self> {
        let trailer = document.trailer().as_dict()?;
        let Some(scheme) = trailer.get("Encrypt") else { return Some(Self(None)) };
        let id = trailer.get("ID")?.as_array()?.first()?.as_string()?;
        let mut handler = EncryptionHandler::new(&document.resolve_object(scheme).ok()?, id.to_vec()).ok()?;
        handler.authenticate(b"").ok()?.then_some(Self(Some(handler)))
    }

    pub fn decode(&self, stream: &Object, at: ObjectRef) -> Option<Vec<u8>> {
        let Some(handler) = &self.0 else { return stream.decode_stream_data().ok() };
        let decrypt = |data: &[u8]| handler.decrypt_stream(data, at.id, at.r#gen.into());
        stream.decode_stream_data_with_decryption(Some(&decrypt), at.id, at.r#gen.into()).ok()
    }
}
