//! Implements MQGMO_CONVERT for text, and for the two headers that xmitq writes.

use crate::failure::{Outcome, warning};
use xmitq_core::message::Charset;
use xmitq_ibm_structures::descriptor::{DataFormat, UTF_8};
use xmitq_ibm_structures::*;
use zerocopy::IntoBytes;

/// The most headers that are converted in front of one body.
const MAX_HEADERS: usize = 8;

/// Converts data to the requested format. Returns `None` if the data already has that format. An
/// error is a warning, after which the program gets the data unconverted.
pub fn convert(
    data_format: DataFormat,
    data: &[u8],
    requested: DataFormat,
) -> Outcome<Option<(DataFormat, Vec<u8>)>> {
    let ccsid = if [MQCCSI_Q_MGR, MQCCSI_APPL].contains(&requested.ccsid) {
        UTF_8
    } else {
        requested.ccsid
    };
    convert_nested(data_format, data, DataFormat { ccsid, ..requested }, MAX_HEADERS)
}

/// Converts data that may begin with up to `headers_left` more headers.
fn convert_nested(
    data_format: DataFormat,
    data: &[u8],
    requested: DataFormat,
    headers_left: usize,
) -> Outcome<Option<(DataFormat, Vec<u8>)>> {
    let target = DataFormat { format: data_format.format, ..requested };
    let can_convert_headers = requested.encoding == MQENC_NATIVE
        && requested.charset().is_some_and(Charset::extends_ascii);
    let converted = match &*data_format.format.get() {
        rfh::FORMAT if headers_left > 0 && can_convert_headers => {
            let (mut header, rest) = rfh::Header::read(data_format, data)
                .map_err(|why| warning(MQRC_FORMAT_ERROR, why.1))?;
            let inner = convert_nested(header.data_format, rest, requested, headers_left - 1)?;
            if inner.is_none() && data_format == target {
                return Ok(None);
            }
            if requested.ccsid != UTF_8 && !rfh::text(&header.pairs).is_ascii() {
                return Err(warning(
                    MQRC_NOT_CONVERTED,
                    "the message's MQRFH contains non-ASCII text, which can be converted only to \
                     UTF-8 (CCSID 1208)",
                ));
            }
            header.data_format = inner.as_ref().map_or(header.data_format, |inner| inner.0);
            header.write(inner.as_ref().map_or(rest, |inner| &inner.1))
        }
        dead_letter::FORMAT
            if headers_left > 0
                && can_convert_headers
                && data_format.encoding == MQENC_NATIVE
                && data.starts_with(b"DLH ") =>
        {
            let mut header = MQDLH::from_prefix(data);
            let rest = data.get(size_of::<MQDLH>()..).unwrap_or_default();
            let ccsid =
                if header.CodedCharSetId > 0 { header.CodedCharSetId } else { data_format.ccsid };
            let inner_format =
                DataFormat { encoding: header.Encoding, ccsid, format: header.Format };
            let (inner_format, rest) =
                convert_nested(inner_format, rest, requested, headers_left - 1)?
                    .unwrap_or((inner_format, rest.into()));
            header.Encoding = inner_format.encoding;
            header.CodedCharSetId = inner_format.ccsid;
            [header.as_bytes(), &rest].concat()
        }
        _ if data_format == target => return Ok(None),
        _ if data.is_empty() => Vec::new(),
        descriptor::STRING => convert_text(data_format, data, requested)?,
        _ => {
            return Err(warning(
                MQRC_FORMAT_ERROR,
                "the message was not converted, because xmitq cannot convert data of the message's \
                 Format",
            ));
        }
    };
    Ok(Some((target, converted)))
}

fn convert_text(data_format: DataFormat, data: &[u8], requested: DataFormat) -> Outcome<Vec<u8>> {
    let from = data_format.charset().ok_or_else(|| {
        warning(
            MQRC_SOURCE_CCSID_ERROR,
            "the message was not converted, because its CodedCharSetId is not supported",
        )
    })?;
    let to = requested.charset().ok_or_else(|| {
        warning(
            MQRC_TARGET_CCSID_ERROR,
            "the message was not converted, because the CodedCharSetId that the program asked for \
             is not supported",
        )
    })?;
    let converted = if from == to {
        Some(data.into())
    } else {
        from.decode_for(data, to).and_then(|text| to.encode(&text))
    };
    converted.ok_or_else(|| {
        warning(
            MQRC_NOT_CONVERTED,
            format!(
                "the message was not converted from {from} to {to}: either its text is not valid \
                 {from}, or it contains a character that {to} does not have"
            ),
        )
    })
}
