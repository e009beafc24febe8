//! Small documents, made to order.

use std::io::{Cursor, Write};

use flate2::Compression;
use flate2::write::ZlibEncoder;
use zip::ZipWriter;
use zip::write::SimpleFileOptions;

/// One line of ASCII on each page.
pub fn pdf(pages: &[&str]) -> Vec<u8> {
    pdf_drawing(&Vec::from_iter(pages.iter().map(|line| format!("BT /F1 12 Tf 72 700 Td ({line}) Tj ET"))))
}

/// From each page's drawing commands.
pub fn pdf_drawing(pages: &[String]) -> Vec<u8> {
    pdf_annotated(pages, "")
}

/// Each page has the annotation, given as the entries of its dictionary.
pub fn pdf_annotated(pages: &[String], annotation: &str) -> Vec<u8> {
    let annotations =
        if annotation.is_empty() { String::new() } else { format!("/Annots [{} 0 R]", 4 + 2 * pages.len()) };
    let kids: String = (0..pages.len()).map(|at| format!("{} 0 R ", 4 + 2 * at)).collect();
    let mut objects = vec![
        b"<< /Type /Catalog /Pages 2 0 R >>".to_vec(),
        format!("<< /Type /Pages /Kids [{kids}] /Count {} >>", pages.len()).into(),
        b"<< /Type /Font /Subtype /Type1 /BaseFont /Helvetica >>".to_vec(),
    ];
    for commands in pages {
        let mut packer = ZlibEncoder::new(Vec::new(), Compression::fast());
        packer.write_all(commands.as_bytes()).unwrap();
        let (packed, own) = (packer.finish().unwrap(), objects.len() + 2);
        objects.push(format!("<< /Type /Page /Parent 2 0 R /MediaBox [0 0 612 792] /Resources << /Font << /F1 3 0 R >> >> /Contents {own} 0 R {annotations} >>").into());
        objects.push(
            [
                format!("<< /Filter /FlateDecode /Length {} >>\nstream\n", packed.len()).as_bytes(),
                &packed,
                b"\nendstream",
            ]
            .concat(),
        );
    }
    objects.push(format!("<< /Type /Annot /Rect [300 600 400 620] {annotation} >>").into());
    let (mut file, size) = (b"%PDF-1.4\n".to_vec(), objects.len() + 1);
    let mut table = format!("xref\n0 {size}\n0000000000 65535 f \n");
    for (number, object) in (1..).zip(objects) {
        table += &format!("{:010} 00000 n \n", file.len());
        file.extend([format!("{number} 0 obj\n").as_bytes(), &object, b"\nendobj\n"].concat());
    }
    let end = format!("{table}trailer\n<< /Size {size} /Root 1 0 R >>\nstartxref\n{}\n%%EOF\n", file.len());
    [file, end.into()].concat()
}

pub fn zipped(parts: &[(&str, &str)]) -> Vec<u8> {
    let mut archive = ZipWriter::new(Cursor::new(Vec::new()));
    for (name, content) in parts {
        archive.start_file(*name, SimpleFileOptions::default().compression_level(Some(1))).unwrap();
        archive.write_all(content.as_bytes()).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

/// One paragraph.
pub fn docx(words: &str) -> Vec<u8> {
    let space = "http://schemas.openxmlformats.org/wordprocessingml/2006/main";
    let body = format!(
        r#"<w:document xmlns:w="{space}"><w:body><w:p><w:r><w:t>{words}</w:t></w:r></w:p></w:body></w:document>"#
    );
    zipped(&[("word/document.xml", &body)])
}

/// One paragraph on each slide, or none for an empty one.
pub fn odp(slides: &[&str]) -> Vec<u8> {
    let spaces = [("office", "office"), ("draw", "drawing"), ("text", "text")]
        .map(|(prefix, name)| format!(r#" xmlns:{prefix}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0""#))
        .concat();
    let slide = |words| {
        format!(
            r#"<draw:page draw:name="a"><draw:frame><draw:text-box><text:p>{words}</text:p></draw:text-box></draw:frame></draw:page>"#
        )
    };
    let slides: String = slides.iter().map(slide).collect();
    let content = format!(
        "<office:document-content{spaces}><office:body><office:presentation>{slides}</office:presentation></office:body></office:document-content>"
    );
    zipped(&[("mimetype", "application/vnd.oasis.opendocument.presentation"), ("content.xml", &content)])
}

/// With a byte order mark, as Windows saves it.
pub fn utf16(text: &str) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect()
}
