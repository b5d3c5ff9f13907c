//! What an operator does to channels and to dead letters.

use super::call::Call;
use super::params::{self, Params};
use super::problem::{Answered, Problem};
use axum::Json;
use serde_json::{Value, json};
use xmitq_core::config::ChannelKey;
use xmitq_core::message::text::joined;
use xmitq_core::message::typed;
use xmitq_core::wire::admin::{ChannelAction, Remedy, Repair, Repaired, Resolution, Selection};

pub async fn channel(mut call: Call) -> Answered<Json<Value>> {
    let plain = call.params.action(&[
        ("start", Some(ChannelAction::Start)),
        ("stop", Some(ChannelAction::Stop)),
        ("ping", Some(ChannelAction::Ping)),
        ("skip", Some(ChannelAction::Skip)),
        ("resolve", None),
    ])?;
    let action =
        plain.map_or_else(|| resolution(&mut call.params).map(ChannelAction::Resolve), Ok)?;
    let (name, partner) =
        (call.params.in_path("channel", str::parse)?, call.params.one("partner", str::parse)?);
    let channel = ChannelKey { name, partner };
    let outcomes =
        call.operate(async move |operator| operator.operate_channel(channel, action).await).await?;
    let refusals: Vec<_> = outcomes.iter().filter_map(|outcome| outcome.as_ref().err()).collect();
    if let Some(first) = refusals.first() {
        let all = joined(refusals.iter().map(|refusal| &refusal.detail), "; and ");
        return Err(Problem::after_change(first.reason.clone().because(all)));
    }
    Ok(Json(json!({ "notes": Vec::from_iter(outcomes.iter().flatten().flatten()) })))
}

fn resolution(params: &mut Params) -> Answered<Resolution> {
    let words = [("resend", Resolution::Resend), ("discard", Resolution::Discard)];
    let chosen = params.one("resolution", |text| params::word(text, &words))?;
    chosen.ok_or_else(|| Problem::bad("give resolution=resend or resolution=discard"))
}

pub async fn dead_letters(mut call: Call) -> Answered<Json<Value>> {
    let params = &mut call.params;
    let remedy = match params.action(&[("replay", true), ("discard", false)])? {
        true => Remedy::Move { to: params.one("to", str::parse)?, force: params.flag("force")? },
        false => Remedy::Discard,
    };
    let dry_run = params.flag("dry_run")?;
    let repair = Repair { queue: None, selection: selection(params)?, remedy, dry_run };
    let Repaired { done, left, missing } =
        call.operate(async move |operator| operator.repair(repair).await).await?;
    let left = left.iter().map(
        |(reason, (count, detail))| json!({ "reason": reason, "count": count, "detail": detail }),
    );
    Ok(Json(
        json!({ "done": done, "left": Vec::from_iter(left), "missing": missing, "dry_run": dry_run }),
    ))
}

/// The last of the parameters to be read.
fn selection(params: &mut Params) -> Answered<Selection> {
    let selection = Selection {
        ids: params.all("id", params::text)?,
        reasons: params.all("reason", typed::reason)?,
        selector: params.one("selector", typed::selector)?,
    };
    let takes_all = params.flag("all")?;
    params.finish()?;
    if takes_all != (selection == Selection::default()) {
        return Err(Problem::bad(
            "choose messages either by id, reason and selector, or with all=true",
        ));
    }
    Ok(selection)
}
