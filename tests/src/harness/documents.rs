//! Small documents, made to order.

use std::io::{Cursor, Write};

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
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

/// One sheet, as a program writes it that cannot calculate. A cell is a number, a formula, or words. Each formula has
/// `stored` as its result, unless that is empty.
pub fn xlsx(rows: impl IntoIterator<Item = Vec<String>>, stored: &str) -> Vec<u8> {
    let (base, package) = ("http://schemas.openxmlformats.org", "package/2006/relationships");
    let (main, links) =
        (format!("{base}/spreadsheetml/2006/main"), format!("{base}/officeDocument/2006/relationships"));
    let mut cells = String::new();
    for (number, row) in (1..).zip(rows) {
        cells += &format!("<row r=\"{number}\">");
        for (column, cell) in ('A'..).zip(row) {
            cells += &match cell.strip_prefix('=') {
                Some(formula) if stored.is_empty() => format!("<c r=\"{column}{number}\"><f>{formula}</f></c>"),
                Some(formula) => format!("<c r=\"{column}{number}\"><f>{formula}</f><v>{stored}</v></c>"),
                None if cell.parse::<f64>().is_ok() => format!("<c r=\"{column}{number}\"><v>{cell}</v></c>"),
                None => format!("<c r=\"{column}{number}\" t=\"inlineStr\"><is><t>{cell}</t></is></c>"),
            };
        }
        cells += "</row>";
    }
    let linking = |all: &[(&str, &str)]| {
        let link = |(kind, target): &(&str, &str)| {
            format!(r#"<Relationship Id="{kind}" Type="{links}/{kind}" Target="{target}"/>"#)
        };
        format!(
            r#"<Relationships xmlns="{base}/{package}">{}</Relationships>"#,
            String::from_iter(all.iter().map(link))
        )
    };
    let styles = r#"<fonts><font/></fonts><fills><fill><patternFill/></fill></fills><borders><border/></borders>
        <cellStyleXfs><xf/></cellStyleXfs><cellXfs><xf xfId="0"/></cellXfs><cellStyles><cellStyle name="Normal" xfId="0"/></cellStyles>"#;
    let comment = r#"<authors><author>Cat</author></authors><commentList><comment ref="B1" authorId="0"><text><t>Net</t></text></comment></commentList>"#;
    let margins =
        "<headerFooter><oddHeader>&amp;CLarkspur</oddHeader><oddFooter>&amp;RPage &amp;P</oddFooter></headerFooter>";
    zipped(&[
        ("[Content_Types].xml", &format!(r#"<Types xmlns="{base}/package/2006/content-types"/>"#)),
        ("_rels/.rels", &linking(&[("officeDocument", "xl/workbook.xml")])),
        (
            "xl/workbook.xml",
            &format!(
                r#"<workbook xmlns="{main}" xmlns:r="{links}"><sheets><sheet name="Costs" sheetId="1" r:id="worksheet"/></sheets></workbook>"#
            ),
        ),
        ("xl/_rels/workbook.xml.rels", &linking(&[("worksheet", "worksheets/sheet1.xml"), ("styles", "styles.xml")])),
        ("xl/styles.xml", &format!(r#"<styleSheet xmlns="{main}">{styles}</styleSheet>"#)),
        (
            "xl/worksheets/sheet1.xml",
            &format!(r#"<worksheet xmlns="{main}"><sheetData>{cells}</sheetData>{margins}</worksheet>"#),
        ),
        ("xl/worksheets/_rels/sheet1.xml.rels", &linking(&[("comments", "/xl/comments/comment1.xml")])),
        ("xl/comments/comment1.xml", &format!(r#"<comments xmlns="{main}">{comment}</comments>"#)),
    ])
}

/// `kind` is text, spreadsheet or presentation. Its pages have the header "Larkspur".
pub fn open_document(kind: &str, body: &str) -> Vec<u8> {
    let spaces = [("office", "office"), ("draw", "drawing"), ("text", "text"), ("table", "table"), ("style", "style")]
        .map(|(prefix, name)| format!(r#" xmlns:{prefix}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0""#))
        .concat()
        + r#" xmlns:dc="http://purl.org/dc/elements/1.1/""#;
    let page =
        "<style:master-page><style:header><text:p>Larkspur</text:p></style:header></style:master-page>".repeat(2);
    zipped(&[
        ("mimetype", &format!("application/vnd.oasis.opendocument.{kind}")),
        (
            "content.xml",
            &format!(
                "<office:document-content{spaces}><office:body><office:{kind}>{body}</office:{kind}></office:body></office:document-content>"
            ),
        ),
        (
            "styles.xml",
            &format!(
                "<office:document-styles{spaces}><office:master-styles>{page}</office:master-styles></office:document-styles>"
            ),
        ),
    ])
}

/// With CRLF, and every part in Base64.
pub fn eml(subject: &str, body: &str, attachments: &[(&str, &[u8])]) -> Vec<u8> {
    let part = |headers: &str, content: &[u8]| {
        format!("--part\r\n{headers}\r\nContent-Transfer-Encoding: base64\r\n\r\n{}\r\n", BASE64.encode(content))
    };
    let attached = attachments.iter().map(|(name, content)| {
        part(
            &format!("Content-Type: application/octet-stream\r\nContent-Disposition: attachment; filename=\"{name}\""),
            content,
        )
    });
    let (body, attached) =
        (part("Content-Type: text/plain; charset=utf-8", body.as_bytes()), String::from_iter(attached));
    format!(
        "From: Ana <ana@example.com>\r\nSubject: =?utf-8?B?{}?=\r\nContent-Type: multipart/mixed; boundary=part\r\n\r\n{body}{attached}--part--\r\n",
        BASE64.encode(subject)
    )
    .into()
}

/// As Outlook saves a mail, with one attachment.
pub fn msg(subject: &str, body: &str, (name, content): (&str, &[u8])) -> Vec<u8> {
    let mut file = cfb::CompoundFile::create_with_version(cfb::Version::V3, Cursor::new(Vec::new())).unwrap();
    let (wide, inner) = (|text: &str| utf16(text).split_off(2), "__attach_version1.0_#00000000");
    file.create_storage(inner).unwrap();
    for (stream, bytes) in [
        ("__properties_version1.0".into(), vec![0; 32]),
        ("__substg1.0_0037001F".into(), wide(subject)),
        ("__substg1.0_1000001F".into(), wide(body)),
        (format!("{inner}/__substg1.0_3707001F"), wide(name)),
        (format!("{inner}/__substg1.0_37010102"), content.to_vec()),
    ] {
        file.create_stream(stream).unwrap().write_all(&bytes).unwrap();
    }
    file.into_inner().into_inner()
}
