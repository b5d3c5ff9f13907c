//! MQGMO_CONVERT, for text and for the two headers that xmitq writes.

use super::failure::{Outcome, warning};
use xmitq_core::message::Charset;
use xmitq_ibm_structures::descriptor::{Form, UTF_8};
use xmitq_ibm_structures::*;
use zerocopy::IntoBytes;

/// Headers before one body.
const MAX_HEADERS: usize = 8;

/// None if it is as it is wanted. After a warning, the program gets it unconverted.
pub fn convert(form: Form, data: &[u8], asked: Form) -> Outcome<Option<(Form, Vec<u8>)>> {
    let ccsid =
        if [MQCCSI_Q_MGR, MQCCSI_APPL].contains(&asked.ccsid) { UTF_8 } else { asked.ccsid };
    within(form, data, Form { ccsid, ..asked }, MAX_HEADERS)
}

fn within(
    form: Form,
    data: &[u8],
    asked: Form,
    headers: usize,
) -> Outcome<Option<(Form, Vec<u8>)>> {
    let wanted = Form { format: form.format, ..asked };
    let is_plain =
        asked.encoding == MQENC_NATIVE && asked.charset().is_some_and(Charset::extends_ascii);
    let converted = match &*form.format.get() {
        rfh::FORMAT if headers > 0 && is_plain => {
            let (mut header, rest) =
                rfh::Header::read(form, data).map_err(|why| warning(MQRC_FORMAT_ERROR, why.1))?;
            let inner = within(header.form, rest, asked, headers - 1)?;
            if inner.is_none() && form == wanted {
                return Ok(None);
            }
            if asked.ccsid != UTF_8 && !rfh::text(&header.pairs).is_ascii() {
                return Err(warning(
                    MQRC_NOT_CONVERTED,
                    "an MQRFH that is not ASCII is converted only to UTF-8",
                ));
            }
            header.form = inner.as_ref().map_or(header.form, |inner| inner.0);
            header.write(inner.as_ref().map_or(rest, |inner| &inner.1))
        }
        dead_letter::FORMAT
            if headers > 0
                && is_plain
                && form.encoding == MQENC_NATIVE
                && data.starts_with(b"DLH ") =>
        {
            let (mut header, rest) =
                (MQDLH::from_prefix(data), data.get(size_of::<MQDLH>()..).unwrap_or_default());
            let ccsid = if header.CodedCharSetId > 0 { header.CodedCharSetId } else { form.ccsid };
            let own = Form { encoding: header.Encoding, ccsid, format: header.Format };
            let (own, rest) = within(own, rest, asked, headers - 1)?.unwrap_or((own, rest.into()));
            (header.Encoding, header.CodedCharSetId) = (own.encoding, own.ccsid);
            [header.as_bytes(), &rest].concat()
        }
        _ if form == wanted => return Ok(None),
        _ if data.is_empty() => Vec::new(),
        descriptor::STRING => text(form, data, asked)?,
        _ => return Err(warning(MQRC_FORMAT_ERROR, "its Format cannot be converted")),
    };
    Ok(Some((wanted, converted)))
}

fn text(form: Form, data: &[u8], asked: Form) -> Outcome<Vec<u8>> {
    let from = form
        .charset()
        .ok_or_else(|| warning(MQRC_SOURCE_CCSID_ERROR, "its CodedCharSetId is not known"))?;
    let to = asked
        .charset()
        .ok_or_else(|| warning(MQRC_TARGET_CCSID_ERROR, "that CodedCharSetId is not known"))?;
    let converted = if from == to {
        Some(data.into())
    } else {
        from.decode_for(data, to).and_then(|text| to.encode(&text))
    };
    converted.ok_or_else(|| {
        warning(
            MQRC_NOT_CONVERTED,
            format!("it is not valid {from}, or {to} lacks one of its characters"),
        )
    })
}
