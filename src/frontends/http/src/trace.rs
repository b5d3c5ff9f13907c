//! Handles the request that traces a message.

use crate::params::parse_text;
use crate::problem::{ApiResult, Problem};
use crate::request::ApiRequest;
use axum::Json;
use xmitq_core::wire::trace::{Trace, TraceQuery};

pub async fn trace(mut request: ApiRequest) -> ApiResult<Json<Trace>> {
    let id = request.params.optional("id", parse_text)?;
    let correlation_id = request.params.optional("correlation_id", parse_text)?;
    request.params.finish()?;
    let query = match (id, correlation_id) {
        (Some(id), None) => TraceQuery::Id(id),
        (None, Some(id)) => TraceQuery::CorrelationId(id),
        _ => {
            return Err(Problem::bad_request(
                "give exactly one of the parameters `id` and `correlation_id`",
            ));
        }
    };
    Ok(Json(xmitq_admin::trace(&request.agent, &request.principal, &query).await?))
}
