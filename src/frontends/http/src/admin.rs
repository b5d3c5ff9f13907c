//! Handles an operator's commands for channels, queues and dead letters.

use crate::params::{Params, Position, parse_choice, parse_text};
use crate::problem::{ApiResult, Problem};
use crate::request::ApiRequest;
use axum::Json;
use axum::http::StatusCode;
use axum::response::IntoResponse;
use serde::Serialize;
use xmitq_core::config::ChannelKey;
use xmitq_core::message::text::joined;
use xmitq_core::message::{Name, Reason, user_input};
use xmitq_core::wire::admin::{
    ChannelAction, Inhibits, Repair, RepairAction, Resolution, Selection,
};

/// `resolve` has no action here, because its action depends on the parameter `resolution`.
pub const CHANNEL_ACTIONS: [(&str, Option<ChannelAction>); 5] = [
    ("start", Some(ChannelAction::Start)),
    ("stop", Some(ChannelAction::Stop)),
    ("ping", Some(ChannelAction::Ping)),
    ("skip", Some(ChannelAction::Skip)),
    ("resolve", None),
];

pub const RESOLUTIONS: [(&str, Resolution); 2] =
    [("resend", Resolution::Resend), ("discard", Resolution::Discard)];

pub const DEAD_LETTER_ACTIONS: [(&str, RepairKind); 2] =
    [("replay", RepairKind::Move), ("discard", RepairKind::Discard)];

pub const QUEUE_ACTIONS: [(&str, QueueAction); 4] = [
    ("move", QueueAction::Repair(RepairKind::Move)),
    ("clear", QueueAction::Repair(RepairKind::Discard)),
    ("inhibit", QueueAction::SetInhibited(true)),
    ("allow", QueueAction::SetInhibited(false)),
];

pub const OPERATIONS: [(&str, Inhibits); 2] =
    [("put", Inhibits { puts: true, gets: false }), ("get", Inhibits { puts: false, gets: true })];

#[derive(Clone, Copy)]
pub enum RepairKind {
    Move,
    Discard,
}

#[derive(Clone, Copy)]
pub enum QueueAction {
    Repair(RepairKind),
    SetInhibited(bool),
}

/// The result of a channel command.
#[derive(Serialize)]
#[cfg_attr(test, derive(utoipa::ToSchema))]
pub struct Notes {
    /// What the command did, with one note for each partner that has something to report.
    notes: Vec<String>,
}

/// The result of moving or discarding messages.
#[derive(Serialize)]
#[cfg_attr(test, derive(utoipa::ToSchema), schema(as = Repaired))]
pub struct RepairResponse {
    /// How many messages were moved or discarded.
    done: u64,
    /// The selected messages that could not be moved or discarded, grouped by reason.
    left: Vec<LeftBehind>,
    /// The requested ids that match no message.
    missing: Vec<String>,
    /// Whether this was a dry run, which changes nothing.
    dry_run: bool,
    /// After a dry run, send this as the parameter `through` to leave out any message that arrives
    /// later.
    through: String,
}

/// A group of messages that could not be moved or discarded, all for the same reason.
#[derive(Serialize)]
#[cfg_attr(test, derive(utoipa::ToSchema))]
struct LeftBehind {
    #[cfg_attr(test, schema(value_type = String))]
    reason: Reason,
    count: u64,
    /// Why the first message in the group could not be moved or discarded.
    detail: String,
}

pub async fn operate_channel(mut request: ApiRequest) -> ApiResult<Json<Notes>> {
    let params = &mut request.params;
    let action = match params.action(&CHANNEL_ACTIONS)? {
        Some(action) => action,
        None => ChannelAction::Resolve(read_resolution(params)?),
    };
    let channel = ChannelKey {
        name: params.path("channel", str::parse)?,
        partner: params.optional("partner", str::parse)?,
    };
    let results = request
        .run_as_operator(async move |operator| operator.operate_channel(channel, action).await)
        .await?;
    let mut notes = Vec::new();
    let mut refusals = Vec::new();
    for result in results {
        match result {
            Ok(note) => notes.extend(note),
            Err(refusal) => refusals.push(refusal),
        }
    }
    if let Some(first) = refusals.first() {
        let details = joined(refusals.iter().map(|refusal| &refusal.detail), "; and ");
        return Err(Problem::from_attempted_change(first.reason.clone().because(details)));
    }
    Ok(Json(Notes { notes }))
}

fn read_resolution(params: &mut Params) -> ApiResult<Resolution> {
    let resolution = params.optional("resolution", |text| parse_choice(text, &RESOLUTIONS))?;
    resolution.ok_or_else(|| {
        Problem::bad_request(
            "the parameter `resolution` is required; use `resolution=resend` or \
             `resolution=discard`",
        )
    })
}

pub async fn operate_queue(mut request: ApiRequest) -> ApiResult {
    let action = request.params.action(&QUEUE_ACTIONS)?;
    let queue: Name = request.params.path("queue", str::parse)?;
    match action {
        QueueAction::Repair(kind) => Ok(repair(request, Some(queue), kind).await?.into_response()),
        QueueAction::SetInhibited(inhibited) => {
            let which =
                request.params.optional("operation", |text| parse_choice(text, &OPERATIONS))?;
            let which = which.ok_or_else(|| {
                Problem::bad_request(
                    "the parameter `operation` is required; use `operation=put` or `operation=get`",
                )
            })?;
            request
                .run_as_operator(async move |operator| {
                    operator.inhibit(queue, which, inhibited).await
                })
                .await?;
            Ok(StatusCode::NO_CONTENT.into_response())
        }
    }
}

pub async fn repair_dead_letters(request: ApiRequest) -> ApiResult<Json<RepairResponse>> {
    let kind = request.params.action(&DEAD_LETTER_ACTIONS)?;
    repair(request, None, kind).await
}

/// With no `queue`, this repairs the dead-letter queue.
async fn repair(
    mut request: ApiRequest,
    queue: Option<Name>,
    kind: RepairKind,
) -> ApiResult<Json<RepairResponse>> {
    let params = &mut request.params;
    let action = match kind {
        RepairKind::Move => RepairAction::Move {
            to: params.optional("to", str::parse)?,
            force: params.flag("force")?,
        },
        RepairKind::Discard => RepairAction::Discard,
    };
    let dry_run = params.flag("dry_run")?;
    let repair = Repair { queue, selection: read_selection(params)?, action, dry_run };
    let report =
        request.run_as_operator(async move |operator| operator.repair(repair).await).await?;
    let left = report
        .left
        .into_iter()
        .map(|(reason, (count, detail))| LeftBehind { reason, count, detail })
        .collect();
    let through = report.through.to_string();
    Ok(Json(RepairResponse { done: report.done, left, missing: report.missing, dry_run, through }))
}

/// Reads the last of the request's parameters.
fn read_selection(params: &mut Params) -> ApiResult<Selection> {
    let selection = Selection {
        ids: params.repeated("id", parse_text)?,
        positions: params
            .repeated("position", |text| text.parse().map(|position: Position| position.n))?,
        selector: params.optional("selector", user_input::selector)?,
        ..params.dead_letter_group()?
    };
    let selects_all = params.flag("all")?;
    let through = params.optional("through", str::parse)?;
    // Unknown parameters are checked before the selection, so that a misspelled parameter is
    // reported as such.
    params.finish()?;
    if selects_all != (selection == Selection::default()) {
        return Err(Problem::bad_request(
            "the request must select messages in exactly one way; either use `all=true`, or use \
             one or more of the parameters `id`, `position`, `reason`, `destination` and `selector`",
        ));
    }
    Ok(Selection { through, ..selection })
}
