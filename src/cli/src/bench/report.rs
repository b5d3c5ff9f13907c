//! Running the cases of a measure in turns, and printing the median of each figure.

use super::cargo::Cargo;
use crate::terminal::say;
use crate::{Outcome, json};
use serde_json::json;
use std::time::Duration;
use xmitq_core::message::text::{count, size};

/// The cases that have this figure are compared by it, with the first.
const RATE: &str = "messages_per_s";

pub struct Case<'a> {
    name: String,
    pub cargo: Cargo,
    /// Follows the count of messages, where that is not the total.
    whose: &'static str,
    run: Box<dyn Fn() -> Outcome<Figures> + 'a>,
}

impl<'a> Case<'a> {
    pub fn new(name: impl ToString, cargo: Cargo, run: impl Fn() -> Outcome<Figures> + 'a) -> Self {
        Self { name: name.to_string(), cargo, whose: "", run: Box::new(run) }
    }

    pub fn counted(self, whose: &'static str) -> Self {
        Self { whose, ..self }
    }
}

#[derive(Clone, Copy)]
pub enum Unit {
    Whole,
    Ratio,
    Seconds,
    Bytes,
}

#[derive(Clone)]
struct Figure {
    key: String,
    label: String,
    unit: Unit,
    value: f64,
}

#[derive(Default)]
pub struct Figures(Vec<Figure>);

impl Figures {
    pub fn of_rate(messages: u64, size: usize, time: Duration) -> Self {
        let rate = messages as f64 / time.as_secs_f64();
        Self::default()
            .with(RATE, "messages a second", Unit::Whole, rate)
            .with("mb_per_s", "MB of bodies a second", Unit::Ratio, rate * size as f64 / 1e6)
            .time("seconds", "time taken", time)
    }

    /// A figure that this system cannot give is left out.
    pub fn with(
        mut self,
        key: &str,
        label: &str,
        unit: Unit,
        value: impl Into<Option<f64>>,
    ) -> Self {
        let figure = |value| Figure { key: key.into(), label: label.into(), unit, value };
        self.0.extend(value.into().map(figure));
        self
    }

    pub fn time(self, key: &str, label: &str, time: Duration) -> Self {
        self.with(key, label, Unit::Seconds, time.as_secs_f64())
    }

    /// Says how many bodies the audit has found changed, if any.
    pub fn audited(self, changed: u64) -> Self {
        let changed = (changed > 0).then_some(changed as f64);
        self.with("changed_bodies", "bodies that the exits changed", Unit::Whole, changed)
    }
}

/// The lower of two that are equally near.
pub fn percentile<T: PartialOrd + Copy + Default>(values: &[T], percent: usize) -> T {
    let mut sorted = values.to_vec();
    sorted.sort_by(|a, b| a.partial_cmp(b).unwrap_or(std::cmp::Ordering::Equal));
    sorted.get((values.len() * percent).div_ceil(100).max(1) - 1).copied().unwrap_or_default()
}

/// In turns, so that a machine that slows down does so for all alike.
pub fn compare(measure: &str, cases: &[Case], runs: u16, json: bool) -> Outcome {
    let mut results: Vec<Vec<Figures>> = cases.iter().map(|_| Vec::new()).collect();
    for _ in 0..runs {
        for (case, results) in cases.iter().zip(&mut results) {
            results.push((case.run)()?);
        }
    }
    let mut first = None;
    for (case, runs) in cases.iter().zip(&results) {
        let mut medians = medians(runs);
        if let Some(rate) = medians.0.iter().find(|figure| figure.key == RATE).map(|it| it.value) {
            let &mut (name, base) = first.get_or_insert((&case.name, rate));
            let share = (*name != case.name).then_some(rate / base);
            medians =
                medians.with("share", &format!("times the rate of: {name}"), Unit::Ratio, share);
        }
        match json {
            true => say(json::line(&to_json(measure, case, &medians, runs)))?,
            false => describe(case, &medians, runs).iter().try_for_each(say)?,
        }
    }
    Ok(())
}

fn values(runs: &[Figures], key: &str) -> Vec<f64> {
    let all = runs.iter().flat_map(|run| &run.0);
    all.filter(|figure| figure.key == key).map(|figure| figure.value).collect()
}

fn medians(runs: &[Figures]) -> Figures {
    let median = |figure: &Figure| Figure {
        value: percentile(&values(runs, &figure.key), 50),
        ..figure.clone()
    };
    Figures(runs.iter().take(1).flat_map(|run| &run.0).map(median).collect())
}

fn to_json(measure: &str, case: &Case, medians: &Figures, runs: &[Figures]) -> serde_json::Value {
    let object = |figures: &Figures| -> serde_json::Map<_, _> {
        let number = |figure: &Figure| match figure.unit {
            Unit::Whole | Unit::Bytes => json!(figure.value.round() as u64),
            Unit::Ratio | Unit::Seconds => json!(figure.value),
        };
        figures.0.iter().map(|figure| (figure.key.clone(), number(figure))).collect()
    };
    let Cargo { size, count, .. } = case.cargo;
    let mut line = json!({ "measure": measure, "case": case.name, "size": size, "count": count });
    object(medians).into_iter().for_each(|(key, value)| line[key] = value);
    line["runs"] = runs.iter().map(object).collect();
    line
}

fn describe(case: &Case, medians: &Figures, runs: &[Figures]) -> Vec<String> {
    let row = |Figure { key, label, unit, value }: &Figure| {
        let range = match values(runs, key) {
            all if all.len() < 2 => String::new(),
            all => {
                let [least, most] = [0, 100].map(|end| unit.show(percentile(&all, end)));
                format!(" ({least} to {most})")
            }
        };
        format!("{:>12}  {label}{range}", unit.show(*value))
    };
    let (messages, each) = (count(case.cargo.count, "message"), size(case.cargo.size));
    let heading = format!("{}: {messages} of {each}{}", case.name, case.whose);
    [heading].into_iter().chain(medians.0.iter().map(row)).collect()
}

impl Unit {
    fn show(self, value: f64) -> String {
        match self {
            Self::Whole => format!("{value:.0}"),
            Self::Ratio => format!("{value:.2}"),
            Self::Seconds if value < 1e-3 => format!("{:.1} us", value * 1e6),
            Self::Seconds if value < 1.0 => format!("{:.2} ms", value * 1e3),
            Self::Seconds => format!("{value:.2} s"),
            Self::Bytes => format!("{:.1} MB", value / 1e6),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn percentiles_are_by_the_nearest_rank() {
        let hundred: Vec<_> = (1..=100).rev().collect();
        assert_eq!([0, 50, 99, 100].map(|percent| percentile(&hundred, percent)), [1, 50, 99, 100]);
        assert_eq!([percentile(&[3, 1, 2], 50), percentile(&[4, 1, 3, 2], 50)], [2, 2]);
    }
}
