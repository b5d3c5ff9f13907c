//! Implements MQGMO_CONVERT for text, and for the two headers that xmitq writes.

use crate::failure::{Outcome, warning};
use xmitq_core::message::Charset;
use xmitq_ibm_structures::descriptor::{DataFormat, UTF_8};
use xmitq_ibm_structures::*;
use zerocopy::IntoBytes;

/// The most headers that are converted in front of one body.
const MAX_HEADERS: usize = 8;

/// Converts data to the requested form. Returns `None` if it already has that form. An error is a
/// warning, after which the program gets the data unconverted.
pub fn convert(
    form: DataFormat,
    data: &[u8],
    requested: DataFormat,
) -> Outcome<Option<(DataFormat, Vec<u8>)>> {
    let ccsid = if [MQCCSI_Q_MGR, MQCCSI_APPL].contains(&requested.ccsid) {
        UTF_8
    } else {
        requested.ccsid
    };
    convert_nested(form, data, DataFormat { ccsid, ..requested }, MAX_HEADERS)
}

/// Converts data that may begin with up to `headers` more headers.
fn convert_nested(
    form: DataFormat,
    data: &[u8],
    requested: DataFormat,
    headers: usize,
) -> Outcome<Option<(DataFormat, Vec<u8>)>> {
    let target = DataFormat { format: form.format, ..requested };
    let can_convert_headers = requested.encoding == MQENC_NATIVE
        && requested.charset().is_some_and(Charset::extends_ascii);
    let converted = match &*form.format.get() {
        rfh::FORMAT if headers > 0 && can_convert_headers => {
            let (mut header, rest) =
                rfh::Header::read(form, data).map_err(|why| warning(MQRC_FORMAT_ERROR, why.1))?;
            let inner = convert_nested(header.form, rest, requested, headers - 1)?;
            if inner.is_none() && form == target {
                return Ok(None);
            }
            if requested.ccsid != UTF_8 && !rfh::text(&header.pairs).is_ascii() {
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
                && can_convert_headers
                && form.encoding == MQENC_NATIVE
                && data.starts_with(b"DLH ") =>
        {
            let mut header = MQDLH::from_prefix(data);
            let rest = data.get(size_of::<MQDLH>()..).unwrap_or_default();
            let ccsid = if header.CodedCharSetId > 0 { header.CodedCharSetId } else { form.ccsid };
            let inner_form = DataFormat { encoding: header.Encoding, ccsid, format: header.Format };
            let (inner_form, rest) = convert_nested(inner_form, rest, requested, headers - 1)?
                .unwrap_or((inner_form, rest.into()));
            header.Encoding = inner_form.encoding;
            header.CodedCharSetId = inner_form.ccsid;
            [header.as_bytes(), &rest].concat()
        }
        _ if form == target => return Ok(None),
        _ if data.is_empty() => Vec::new(),
        descriptor::STRING => convert_text(form, data, requested)?,
        _ => return Err(warning(MQRC_FORMAT_ERROR, "its Format cannot be converted")),
    };
    Ok(Some((target, converted)))
}

fn convert_text(form: DataFormat, data: &[u8], requested: DataFormat) -> Outcome<Vec<u8>> {
    let from = form
        .charset()
        .ok_or_else(|| warning(MQRC_SOURCE_CCSID_ERROR, "its CodedCharSetId is not known"))?;
    let to = requested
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
