//! Handles an operator's commands for channels and for dead letters.

use crate::params::{Params, parse_choice, parse_text};
use crate::problem::{ApiResult, Problem};
use crate::request::ApiRequest;
use axum::Json;
use serde::Serialize;
use xmitq_core::config::ChannelKey;
use xmitq_core::message::text::joined;
use xmitq_core::message::{Reason, user_input};
use xmitq_core::wire::admin::{ChannelAction, Repair, RepairAction, Resolution, Selection};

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

pub const DEAD_LETTER_ACTIONS: [(&str, DeadLetterAction); 2] =
    [("replay", DeadLetterAction::Replay), ("discard", DeadLetterAction::Discard)];

#[derive(Clone, Copy)]
pub enum DeadLetterAction {
    Replay,
    Discard,
}

/// The result of a channel command.
#[derive(Serialize)]
#[cfg_attr(test, derive(utoipa::ToSchema))]
pub struct Notes {
    /// What the command did, with one note for each partner that has something to report.
    notes: Vec<String>,
}

/// The result of replaying or discarding dead letters.
#[derive(Serialize)]
#[cfg_attr(test, derive(utoipa::ToSchema), schema(as = Repaired))]
pub struct RepairResponse {
    /// How many dead letters were replayed or discarded.
    done: u64,
    /// The selected dead letters that could not be replayed or discarded, grouped by reason.
    left: Vec<LeftBehind>,
    /// The requested ids that match no dead letter.
    missing: Vec<String>,
    /// Whether this was a dry run, which changes nothing.
    dry_run: bool,
}

/// A group of dead letters that could not be replayed or discarded, all for the same reason.
#[derive(Serialize)]
#[cfg_attr(test, derive(utoipa::ToSchema))]
struct LeftBehind {
    #[cfg_attr(test, schema(value_type = String))]
    reason: Reason,
    count: u64,
    /// Why the first dead letter in the group could not be replayed or discarded.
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

pub async fn repair_dead_letters(mut request: ApiRequest) -> ApiResult<Json<RepairResponse>> {
    let params = &mut request.params;
    let action = match params.action(&DEAD_LETTER_ACTIONS)? {
        DeadLetterAction::Replay => RepairAction::Move {
            to: params.optional("to", str::parse)?,
            force: params.flag("force")?,
        },
        DeadLetterAction::Discard => RepairAction::Discard,
    };
    let dry_run = params.flag("dry_run")?;
    let selection = Selection {
        ids: params.repeated("id", parse_text)?,
        reasons: params.repeated("reason", user_input::reason)?,
        selector: params.optional("selector", user_input::selector)?,
    };
    let selects_all = params.flag("all")?;
    // Unknown parameters are checked before the selection, so that a misspelled parameter is
    // reported as such.
    params.finish()?;
    if selects_all != (selection == Selection::default()) {
        return Err(Problem::bad_request(
            "the request must select dead letters in exactly one way; either use `all=true`, or \
             use one or more of the parameters `id`, `reason` and `selector`",
        ));
    }

    let repair = Repair { queue: None, selection, action, dry_run };
    let report =
        request.run_as_operator(async move |operator| operator.repair(repair).await).await?;
    let left = report
        .left
        .into_iter()
        .map(|(reason, (count, detail))| LeftBehind { reason, count, detail })
        .collect();
    Ok(Json(RepairResponse { done: report.done, left, missing: report.missing, dry_run }))
}
